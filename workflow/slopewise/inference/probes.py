"""Probes: auxiliary regressors that are not in the model, and against which its residuals are tested.

The curvature probes are the next power of each numeric variable, fitted² and fitted³, each times the square root of
the row's weight. The variance probes follow them, unweighted: 1, the fitted value, and `e² / mean(e²) − 1`.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.estimators.problem import TrainingStatistics
from slopewise.linalg.products import compute_cross_product, compute_gram_matrix
from slopewise.linalg.qr import apply_weights
from slopewise.schemas.estimates import OlsFit
from slopewise.schemas.model_spec import Factor, ModelSpec
from slopewise.utils.index_ranges import as_index
from slopewise.utils.serialization import Array, FloatArray, Record

VARIANCE_PROBE_COUNT = 3


class Moment(IntEnum):
    """The axes of `ProbeSums.moments`: the variance probes, the centred fitted value squared, and `e / √mean(e²)`."""

    ONE, FITTED, VARIANCE, FITTED_SQUARED, RESIDUAL = range(5)


class NextPower(NamedTuple):
    """The power `degree + 1` of a variable, as the product of two design columns.

    A spline has one for each column of its basis, with `degree` 1: the square, which is a narrower function.
    """

    variable: int
    degree: int
    highest_column: int
    linear_column: int


def list_next_powers(spec: ModelSpec, ols: OlsFit) -> list[NextPower]:
    """Return the next power of each variable whose first power, or spline, is retained."""
    powers, retained = [], set(ols.retained_columns)
    for index in range(len(spec.variables)):
        columns: list[int] = []
        while (column := spec.find_column(Factor(index, len(columns) + 1))) is not None and column in retained:
            columns.append(column)
        if columns:
            powers.append(NextPower(index, len(columns), columns[-1], columns[0]))
        elif spline := spec.variables[index].spline:
            basis_columns = (spec.find_column(Factor(index, 1, basis=basis + 1)) for basis in range(spline.df))
            powers += [NextPower(index, 1, column, column) for column in basis_columns if column and column in retained]
    return powers


class ProbeSums(Record):
    """Inner products of the probes, over the training rows."""

    cross: Array
    """(terms + 1, probes): with the weighted design columns."""
    squares: Array
    """(probes,): with themselves."""
    residuals: Array
    """(probes,): with the weighted residuals."""
    square_cube_product: float
    """Of the probes fitted² and fitted³."""
    moments: Array
    """(5, 5): the Gram matrix of the vectors in `Moment`."""

    def __add__(self, other: "ProbeSums") -> "ProbeSums":
        return ProbeSums(**{name: sums + getattr(other, name) for name, sums in self})


@dataclass(frozen=True)
class ProbeAccumulator:
    training: TrainingStatistics
    ols: OlsFit

    @cached_property
    def _column_scales(self) -> FloatArray:
        """(terms + 1,): each column's root mean square. Dividing by it keeps the probes' squares from overflowing."""
        scales = self.training.raw_problem.column_norms / math.sqrt(self.training.total_weight)
        return np.where(scales > 0, scales, 1)

    @cached_property
    def _power_factors(self) -> tuple[slice | list[int], slice | list[int], FloatArray]:
        """The highest-power columns, the linear columns, and the (powers, 1) scales of their products."""
        powers = list_next_powers(self.training.spec, self.ols)
        highest = as_index([power.highest_column for power in powers])
        linear = as_index([power.linear_column for power in powers])
        return highest, linear, 1 / (self._column_scales[highest] * self._column_scales[linear])[:, None]

    def sum_block(self, matrix: FloatArray, residuals: FloatArray, weights: FloatArray | None) -> ProbeSums:
        """Return the sums of training rows, from their unweighted `[1 | terms | y]` and unweighted `residuals`."""
        ols, (highest, linear, scales), target_scale = self.ols, self._power_factors, self._column_scales[-1]
        vectors = np.empty((len(scales) + 2 + len(Moment), len(matrix)))
        probes, moments = vectors[: len(scales) + 2 + VARIANCE_PROBE_COUNT], vectors[-len(Moment) :]
        powers, (squares, cubes) = vectors[: len(scales)], vectors[len(scales) : -len(Moment)]
        np.multiply(matrix.T[highest], scales, out=powers)
        powers *= matrix.T[linear]
        fitted = (matrix[:, -1] - residuals) / target_scale
        np.subtract(fitted, self.training.full_problem.means[-1] / target_scale, out=moments[Moment.FITTED])
        np.square(moments[Moment.FITTED], out=moments[Moment.FITTED_SQUARED])
        if self.training.spec.intercept:  # the powers of a nearly constant value would cancel
            fitted = moments[Moment.FITTED]
        np.square(fitted, out=squares)
        np.multiply(squares, fitted, out=cubes)
        if weights is not None:
            probes[:-VARIANCE_PROBE_COUNT] *= np.sqrt(weights)
            residuals = residuals * np.sqrt(weights)
        residual_rms = ols.residual_scale * math.sqrt(max(ols.df_resid, 1) / ols.row_count)
        np.multiply(residuals, 1 / residual_rms, out=moments[Moment.RESIDUAL])
        np.square(moments[Moment.RESIDUAL], out=moments[Moment.VARIANCE])
        moments[Moment.VARIANCE] -= 1
        moments[Moment.ONE] = 1
        return ProbeSums(
            cross=compute_cross_product(probes.T, apply_weights(matrix, weights)).T,
            squares=np.vecdot(probes, probes),
            residuals=np.dot(probes, residuals),
            square_cube_product=squares @ cubes,
            moments=compute_gram_matrix(moments.T),
        )
