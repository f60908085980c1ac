"""Feature scaling, applied to an R factor as a change of basis."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.config.estimators import Scaling
from slopewise.estimators.problem import LeastSquaresProblem, TrainingData
from slopewise.linalg.products import compute_norm
from slopewise.utils.serialization import FloatArray, IntArray

_CONSTANT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ScaledTerms:
    """The columns `(term − shift) / scale` of a problem. The target is neither scaled nor centred."""

    problem: LeastSquaresProblem
    columns: IntArray
    """The indices of the terms."""
    offset: FloatArray
    """(columns,): `shift` minus the constant that centring subtracted. It is stored apart to avoid cancellation."""
    scale: FloatArray

    @property
    def shift(self) -> FloatArray:
        return np.asarray(self.problem.spec.to_centred.constants[self.columns] + self.offset)

    @cached_property
    def coef_transform(self) -> FloatArray:
        """(terms, columns): the scaled columns are the centred columns times this matrix."""
        transform = self.problem.spec.to_centred @ np.eye(self.problem.spec.width)[:, self.columns]
        transform[0] = -self.offset
        return transform / self.scale

    @cached_property
    def matrix(self) -> FloatArray:
        """The scaled columns of the R factor. With `target`, it replaces the weighted rows."""
        matrix = self.problem.user_slopes.take(self.columns, axis=1)
        matrix[0] -= self.problem.r_factor[0, 0] * self.offset
        return np.divide(matrix, self.scale, out=matrix)

    @property
    def target(self) -> FloatArray:
        r_factor = self.problem.r_factor
        return np.asarray(r_factor[:, -1] + self.problem.spec.target.centre * r_factor[:, 0])

    def to_centred_coef(self, weights: FloatArray) -> FloatArray:
        """Convert scaled `weights` (…, columns) to `coef` (…, terms) on the centred columns."""
        spec, unscaled = self.problem.spec, weights / self.scale
        user_slopes = np.zeros((*weights.shape[:-1], spec.width))
        user_slopes[..., self.columns] = unscaled
        coef = (spec.to_centred @ user_slopes.T).T
        coef[..., 0] = -unscaled @ self.offset - spec.target.centre
        return coef

    def to_user_coefficients(self, weights: FloatArray) -> FloatArray:
        """Convert scaled `weights` (columns,) to (terms,) in the user's units, with NaN for the other terms."""
        coefficients = np.full(self.problem.spec.width, np.nan)
        coefficients[self.columns] = weights / self.scale
        coefficients[0] -= self.shift @ (weights / self.scale)
        return coefficients


def compute_term_deviations(problem: LeastSquaresProblem) -> FloatArray:
    """Return (terms,): `√(Σ w·(term − mean)² / Σ w)` of the user's terms, and exactly 0 for a constant term."""
    columns = problem.user_slopes
    norms = compute_norm(columns[1:].T)
    return np.where(norms > _CONSTANT_TOLERANCE * abs(columns[0]), norms / math.sqrt(problem.total_weight), 0)


def compute_term_means(problem: LeastSquaresProblem) -> FloatArray:
    """Return (terms,): the weighted means of the user's terms."""
    return np.asarray(problem.means[:-1] @ problem.spec.to_centred)


def scale_terms(data: TrainingData, problem: LeastSquaresProblem, columns: list[int], scaling: Scaling) -> ScaledTerms:
    """Scale `columns` by the statistics of `problem`'s rows. Only `minmax` reads rows from `data`.

    Without an intercept no term is shifted, because that would change the model.
    """
    indices = np.array(columns, int)
    constants = problem.spec.to_centred.constants[indices]
    offset, scale = -constants, np.ones(len(columns))
    if scaling == "minmax":
        offset, negated_maximum = data.get_term_range(problem)[:, indices]
        scale = -negated_maximum - offset
    elif scaling != "none":
        offset = problem.spec.to_user_slope_columns(problem.means[None, :-1])[0, indices]
        scale = compute_term_deviations(problem)[indices]
        if scaling == "standard_sample":
            scale = scale * math.sqrt(problem.row_count / max(1, problem.row_count - 1))
    offset = np.where(problem.spec.intercept & (indices > 0), offset, -constants)
    return ScaledTerms(problem, indices, offset, np.where(scale > 0, scale, 1))
