"""The cost that gradient descent minimises, on an R factor or on mini-batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from slopewise.config.estimators import Cost
from slopewise.linalg.products import compute_squared_norm
from slopewise.utils.serialization import FloatArray

type Gradient = Callable[[FloatArray], FloatArray]


def get_cost_factor(cost: Cost, total_weight: float) -> float:
    """Return the ratio of `cost` to the sum of squares. Without weights, `total_weight` is the row count."""
    return (0.5 if cost.startswith("half") else 1.0) / (total_weight if cost.endswith("mse") else 1)


@dataclass(frozen=True)
class Objective:
    """`J(w) = factor · (‖Xw − y‖² + Σ λⱼwⱼ²)`, for weights w of shape (…, terms)."""

    matrix: FloatArray
    """(rows, terms): X, or its R factor."""
    target: FloatArray
    factor: float
    penalties: FloatArray
    """(terms,): λ for each slope, and 0 for the intercept."""

    def compute_loss(self, weights: FloatArray) -> FloatArray:
        flat = weights.reshape(int(np.prod(weights.shape[:-1])), weights.shape[-1])  # one product, not many small ones
        squares = compute_squared_norm(flat @ self.matrix.T - self.target) + flat**2 @ self.penalties
        return np.asarray(self.factor * squares.reshape(weights.shape[:-1]))

    def compute_gradient(self, weights: FloatArray) -> FloatArray:
        """Return `2 · factor · (Xᵀ(Xw − y) + λw)`."""
        residuals = weights @ self.matrix.T - self.target
        return np.asarray(2 * self.factor * (residuals @ self.matrix + self.penalties * weights))


def iter_batches(blocks: Iterable[FloatArray], batch_size: int) -> Iterator[FloatArray]:
    """Yield the rows of `blocks` in batches that span block boundaries. Only the last batch can be shorter."""
    remainder: FloatArray | None = None
    for block in blocks:
        rows = block if remainder is None else np.concatenate([remainder, block])
        end = len(rows) - len(rows) % batch_size
        yield from rows[:end].reshape(-1, batch_size, rows.shape[1])
        remainder = rows[end:]
    if remainder is not None and len(remainder):
        yield remainder


def create_batch_gradient(
    objective: Objective, row_count: int, is_mean: bool, batches: Iterator[FloatArray]
) -> Gradient:
    """Return a gradient function that consumes the next `[X | y]` of `batches` at each call.

    A batch of b of the n rows has b/n of the penalty. If `is_mean`, its cost is divided by b/n of the total weight.
    Dividing by the batch's own weight would cancel the weight of a single row.
    """
    is_penalised = objective.penalties.any()

    def compute_gradient(weights: FloatArray) -> FloatArray:
        batch = next(batches)
        terms, fraction = batch[:, :-1], len(batch) / row_count
        sums = (weights @ terms.T - batch[:, -1]) @ terms
        if is_penalised:
            sums += fraction * objective.penalties * weights
        return np.asarray(2 * objective.factor / (fraction if is_mean else 1) * sums)

    return compute_gradient
