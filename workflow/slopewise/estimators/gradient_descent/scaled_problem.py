"""A least-squares problem in the form that descent solves: the scaled terms, the start, the cost and its minimum."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import cast

import numpy as np

from slopewise.config.estimators import DescentConfig, Scaling
from slopewise.estimators.gradient_descent.objective import (
    Gradient,
    Objective,
    create_batch_gradient,
    get_cost_factor,
    iter_batches,
)
from slopewise.estimators.gradient_descent.optimisers import LinearOptimiser, create_optimiser
from slopewise.estimators.gradient_descent.spectrum import ConvergenceTarget, HessianSpectrum
from slopewise.estimators.problem import LeastSquaresProblem, TrainingData
from slopewise.estimators.scaling import ScaledTerms, scale_terms
from slopewise.linalg.krylov import span_matrix_powers
from slopewise.linalg.qr import apply_weights, is_upper_triangular
from slopewise.schemas.descent import ContourPlane
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import format_count, format_list

UNREACHABLE_MINIMUM_STEPS = 1_000
"""The length of an automatic run that would not reach the minimum."""
_MIN_KRYLOV_TERMS = 1_000  # with fewer, all eigenvectors take no longer
_KRYLOV_POWER_COUNT = round(math.sqrt(2 * UNREACHABLE_MINIMUM_STEPS * math.log(2e9)))
_KRYLOV_INVERSE_COUNT = 30


@dataclass(frozen=True)
class DescentProblem:
    data: TrainingData
    least_squares: LeastSquaresProblem
    retained_columns: list[int]
    """The terms that are not aliased."""
    scaling: Scaling
    config: DescentConfig
    ols_coefficients: FloatArray | None = None
    """If given, they determine the minimum more accurately than `spectrum` does."""

    @cached_property
    def terms(self) -> ScaledTerms:
        columns = self.least_squares.spec.fitted_columns if self.config.keeps_aliased else self.retained_columns
        return scale_terms(self.data, self.least_squares, columns, self.scaling)

    @cached_property
    def start(self) -> FloatArray:
        start, columns = self.config.start, self.terms.columns
        if start == "zeros":
            return np.zeros(len(columns))
        if start == "random":
            return np.random.default_rng(self.data.statistics.split.seed).normal(size=len(columns))
        if len(start) != len(columns):
            names = format_list([self.least_squares.spec.names[column] for column in columns])
            raise InputError(
                f"descent.start has {format_count(len(start), 'number')}, but the model has"
                f" {format_count(len(columns), 'term')}: {names}. Give one number for each, in that order."
            )
        return np.array(start, float)

    @cached_property
    def objective(self) -> Objective:
        penalties = np.where(self.terms.columns > 0, self.config.penalty, 0.0)
        factor = get_cost_factor(self.config.cost, self.least_squares.total_weight)
        return Objective(self.terms.matrix, self.terms.target, factor, penalties)

    @cached_property
    def validation_objective(self) -> Objective | None:
        """The same cost on the validation rows, without the penalty."""
        if not (validation := self.data.statistics.validation):
            return None
        r_factor = validation.r_factor
        return Objective(
            r_factor[:, :-1] @ self.least_squares.to_stored_coef(self.terms.coef_transform),
            r_factor[:, -1] + self.least_squares.spec.target.centre * r_factor[:, 0],
            get_cost_factor(self.config.cost, validation.total_weight),
            np.zeros_like(self.start),
        )

    @cached_property
    def spectrum(self) -> HessianSpectrum:
        # The fit, the sweep and the laboratory share the decomposition, which takes O(terms³) operations.
        cache, directions = self.data.cache if self.least_squares.folds is None else {}, self._span_iterates()
        key = (self.scaling, self.config.cost, self.config.penalty, self.start.tobytes(), directions is None)
        if key not in cache:
            cache[key] = HessianSpectrum.from_objective(self.objective, len(self.retained_columns), directions)
        return cast(HessianSpectrum, cache[key])

    def _span_iterates(self) -> FloatArray | None:
        """Return (terms, count): few directions that span every point of the run with the intercept, if there are any.

        With fewer rows than terms, those are the rows and the start. In a fold of a wide model, plain descent is a
        polynomial in the Hessian H times the first gradient g. For t steps, its terms beyond the degree d are below
        `2·exp(−d² / 2t)`, so few powers `Hʲg` are needed. Negative powers give the minimum and the least curvature.
        """
        matrix, config = self.objective.matrix, self.config
        row_count, term_count = matrix.shape
        if row_count + 2 < term_count:
            # An adaptive optimiser leaves the span of the rows. That affects the cost only if there is a penalty.
            leaves_span = config.penalty and not isinstance(create_optimiser(config), LinearOptimiser)
            return None if leaves_span else np.column_stack([matrix.T, self.start])
        if self.least_squares.folds is None or term_count < _MIN_KRYLOV_TERMS or config != DescentConfig():
            return None
        if not is_upper_triangular(matrix) or term_count < self.least_squares.spec.width:
            return None
        gradient = self.objective.compute_gradient(self.start)
        return span_matrix_powers(matrix[:term_count], gradient, _KRYLOV_POWER_COUNT, _KRYLOV_INVERSE_COUNT)

    @property
    def has_ols_minimum(self) -> bool:
        """Whether the minimum equals the OLS solution, term for term."""
        return not self.config.penalty and len(self.terms.columns) == len(self.retained_columns)

    @cached_property
    def convergence_target(self) -> ConvergenceTarget:
        """On scaled terms a slope is `coefficient · scale`, and the intercept gains `Σ coefficient · shift`."""
        minimum = self.spectrum.axes @ self.spectrum.minimum
        if self.has_ols_minimum and self.ols_coefficients is not None:
            coefficients = self.ols_coefficients[self.retained_columns]
            minimum = coefficients * self.terms.scale
            minimum[:1] += coefficients @ self.terms.shift
        has_intercept = self.least_squares.spec.intercept
        return ConvergenceTarget(self.spectrum, has_intercept, minimum, math.sqrt(self.least_squares.ss_tot))

    @cached_property
    def plane_axes(self) -> FloatArray | None:
        """(terms, 2): the coordinate axes of `plane`."""
        if self.spectrum.rank < 2:
            return None
        if len(self.start) == 2:
            return np.eye(2)
        axes = self.spectrum.axes[:, [self.spectrum.rank - 1, 0]]
        # The signs put the minimum above and to the right of the start.
        return np.asarray(axes * np.where((self.convergence_target.minimum - self.start) @ axes < 0, -1, 1))

    @property
    def plane(self) -> ContourPlane | None:
        if self.plane_axes is None:
            return None
        extreme_axes = [0, self.spectrum.rank - 1]
        return ContourPlane(
            spans_all_weights=len(self.start) == 2,
            minimum=self.convergence_target.minimum @ self.plane_axes,
            axes=self.plane_axes.T @ self.spectrum.axes[:, extreme_axes],
            curvatures=self.spectrum.curvatures[extreme_axes],
        )

    @property
    def batch_size(self) -> int | None:
        return self.config.get_batch_size(self.least_squares.row_count)

    def create_gradient(self) -> Gradient:
        """Return the gradient function of a new run. With mini-batches, each call consumes the next batch."""
        if not self.batch_size:
            return self.objective.compute_gradient
        batches, row_count = self.iter_mini_batches(self.batch_size), self.least_squares.row_count
        return create_batch_gradient(self.objective, row_count, "mse" in self.config.cost, batches)

    def iter_mini_batches(self, batch_size: int) -> Iterator[FloatArray]:
        """Yield batches indefinitely. With `epochs` a batch ends with its epoch; otherwise it continues in the next."""
        generator = np.random.default_rng(self.data.statistics.split.seed) if self.config.shuffle else None
        epochs = map(self.iter_epoch, repeat(generator))
        if self.config.epochs is None:
            return iter_batches(chain.from_iterable(epochs), batch_size)
        return chain.from_iterable(iter_batches(epoch, batch_size) for epoch in epochs)

    def iter_epoch(self, generator: np.random.Generator | None) -> Iterator[FloatArray]:
        """Yield each training row once, in blocks of the weighted `[scaled terms | y]`."""
        spec, transform, terms = self.least_squares.spec, self.least_squares.imputation_transform, self.terms
        for batch in self.data.batches.iter_epoch(self.least_squares.folds, generator):
            matrix = batch.matrix if transform is None else batch.matrix @ transform
            rows = np.empty((len(matrix), len(terms.columns) + 1))
            rows[:, :-1] = (spec.to_user_slope_columns(matrix[:, :-1])[:, terms.columns] - terms.offset) / terms.scale
            rows[:, -1] = batch.target
            yield apply_weights(rows, batch.weights)
