"""The cost in the eigenbasis of its Hessian. Descent acts independently along each eigenvector, or *axis*."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from slopewise.estimators.gradient_descent.objective import Objective
from slopewise.linalg.products import compute_norm, compute_squared_norm
from slopewise.linalg.svd import decompose_problem
from slopewise.utils.serialization import BoolArray, FloatArray


@dataclass(frozen=True)
class HessianSpectrum:
    """With `X = U·diag(s)·Vᵀ` and `point = weights @ V`, the cost is `factor · (‖s · point − Uᵀy‖² + ss_res)`.

    A penalty λ is represented by further rows of X, with √λ on the diagonal and a target of 0.
    """

    axes: FloatArray
    """(terms, axes): V, by descending curvature."""
    singular_values: FloatArray
    """(axes,): s, which is exactly 0 in the null space."""
    rotated_target: FloatArray
    """(axes,): Uᵀy."""
    ss_res: float
    factor: float

    @classmethod
    def from_objective(cls, objective: Objective, rank: int, directions: FloatArray | None = None) -> Self:
        """Decompose `objective`, whose matrix has this `rank` without the penalty.

        If descent stays in the span of the intercept and `directions` (terms, count), only those axes are computed.
        """
        matrix, target, penalty_roots = objective.matrix, objective.target, np.sqrt(objective.penalties)
        row_count, term_count = matrix.shape
        span = None
        if directions is not None:
            span = np.linalg.qr(np.column_stack([np.eye(term_count, 1), directions]))[0]
            penalty_rows = penalty_roots[:, None] * span if penalty_roots.any() else np.zeros((2, span.shape[1]))
            matrix = np.vstack([matrix @ span, penalty_rows])
        elif penalty_roots.any() or row_count < term_count:
            matrix = np.vstack([matrix, np.diag(penalty_roots)])
        target = np.concatenate([target, np.zeros(len(matrix) - row_count)])
        axes, singular_values, rotated_target, ss_res = decompose_problem(matrix, target)
        if not penalty_roots.any():
            singular_values[rank:] = 0
        return cls(axes if span is None else span @ axes, singular_values, rotated_target, ss_res, objective.factor)

    @cached_property
    def curvatures(self) -> FloatArray:
        """(axes,): the eigenvalues of the Hessian."""
        return 2 * self.factor * self.singular_values**2

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(self.curvatures))

    @property
    def max_curvature(self) -> float:
        return float(self.curvatures[0]) if self.rank else 1.0

    @property
    def min_curvature(self) -> float:
        """The smallest non-zero eigenvalue."""
        return float(self.curvatures[self.rank - 1]) if self.rank else 1.0

    @property
    def condition(self) -> float:
        return self.max_curvature / self.min_curvature

    @cached_property
    def minimum(self) -> FloatArray:
        """(axes,): the minimiser with the smallest norm."""
        zeros = np.zeros_like(self.rotated_target)
        return np.divide(self.rotated_target, self.singular_values, out=zeros, where=self.curvatures > 0)

    @property
    def least_loss(self) -> float:
        return self.factor * (self.ss_res + float(compute_squared_norm(self.rotated_target[self.rank :])))

    def compute_loss(self, points: FloatArray) -> FloatArray:
        return self.factor * (compute_squared_norm(points * self.singular_values - self.rotated_target) + self.ss_res)

    def compute_gradient(self, points: FloatArray) -> FloatArray:
        return 2 * self.factor * self.singular_values * (points * self.singular_values - self.rotated_target)


@dataclass(frozen=True)
class ConvergenceTarget:
    """Measures distances from the minimum. `errors` (…, axes) are weights minus the minimum, in the eigenbasis."""

    spectrum: HessianSpectrum
    has_intercept: bool
    minimum: FloatArray
    """(terms,), on the scaled terms."""
    target_norm: float
    """`√ss_tot`."""

    def _remove_null_space(self, errors: FloatArray) -> FloatArray:
        """Zero the components that do not affect the cost."""
        rank, axis_count = self.spectrum.rank, errors.shape[-1]
        return errors if rank == axis_count else np.where(np.arange(axis_count) < rank, errors, 0)

    @cached_property
    def _minimum_norm(self) -> float:
        return math.sqrt(compute_squared_norm(self.minimum))

    @cached_property
    def _slope_norm(self) -> float:
        """The norm of the optimal slopes, with a floor so that slopes of 0 can be reached despite rounding error."""
        slopes = self.minimum[1:] if self.has_intercept else self.minimum
        return max(math.sqrt(compute_squared_norm(slopes)), 1e-7 * self._minimum_norm, 1e-150)

    def compute_slope_error(self, errors: FloatArray) -> FloatArray:
        """Return `‖slopes − optimal slopes‖ / ‖optimal slopes‖`."""
        errors = self._remove_null_space(errors)
        if self.has_intercept:
            intercept = self.spectrum.axes[0]
            errors = errors - (errors @ intercept)[..., None] * intercept
        return compute_norm(errors) / self._slope_norm

    def is_within(self, errors: FloatArray, tolerance: float) -> BoolArray:
        """Return whether the relative errors of both the slopes and the fitted values are at most `tolerance`."""
        divisor = max(self.target_norm, 1e-7 * math.sqrt(compute_squared_norm(self.spectrum.rotated_target)), 1e-150)
        fit_error = compute_norm(errors * self.spectrum.singular_values) / divisor
        return np.asarray(np.maximum(self.compute_slope_error(errors), fit_error) <= tolerance)

    def is_rounding_error(self, errors: FloatArray) -> BoolArray:
        """Return whether `errors` are at the precision of the weights, which a huge intercept can limit."""
        return np.asarray(compute_norm(self._remove_null_space(errors)) <= 2e-15 * self._minimum_norm)
