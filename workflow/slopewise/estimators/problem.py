"""The inputs of the estimators: the least-squares problems of all training rows and of each fold."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from slopewise.design.batches import BatchSource, DesignBatch, FoldIds
from slopewise.design.fold_statistics import FoldStatistics, compute_value_range
from slopewise.design.splits import MAX_REFIT_FOLDS, Split
from slopewise.design.statistics import SufficientStatistics, iter_fold_complements, merge_statistics
from slopewise.estimators.unseen_levels import impute_unseen_levels
from slopewise.linalg.products import compute_norm, compute_squared_norm
from slopewise.linalg.qr import compute_r_factor, get_max_threads, is_upper_triangular
from slopewise.schemas.model_spec import Factor, ModelSpec
from slopewise.utils.serialization import FloatArray
from slopewise.utils.threads import run_each

_MAX_CACHED_CELLS = 4_000_000


@dataclass(frozen=True)
class LeastSquaresProblem:
    """The problem of minimising `Σ w·(y − X·coef)²` over a set of rows.

    `statistics` describes the *stored* columns, in which a missing value is the mean of all training rows. With
    `reimputes`, the problem uses the mean of its own rows instead, so that a scored fold does not leak into its fit.
    """

    spec: ModelSpec
    statistics: SufficientStatistics
    folds: FoldIds | None = None
    """The folds that the rows come from; None for all training rows."""
    reimputes: bool = True

    @property
    def row_count(self) -> int:
        return self.statistics.row_count

    @property
    def total_weight(self) -> float:
        return self.statistics.total_weight

    @cached_property
    def imputation_transform(self) -> FloatArray | None:
        """(terms + 1, terms + 1): maps the stored columns to this problem's columns; None if they are the same."""
        if not self.reimputes or self.spec.absorption or all(variable.fill is None for variable in self.spec.variables):
            return None
        return self.spec.build_imputation_transform(_compute_observed_means(self.spec, self.statistics))

    @cached_property
    def r_factor(self) -> FloatArray:
        """(at most terms + 1, terms + 1): the R factor of the weighted `[1 | terms | y]`."""
        stored = self.statistics.r_factor
        if self.imputation_transform is not None:
            return compute_r_factor(stored @ self.imputation_transform)
        return stored if is_upper_triangular(stored) else compute_r_factor(stored)  # a lazy merge leaves it unfactored

    @cached_property
    def means(self) -> FloatArray:
        """(terms + 1,): the weighted means of the centred `[1 | terms | y]`."""
        return np.asarray(self.r_factor[0] / self.r_factor[0, 0])

    @cached_property
    def column_norms(self) -> FloatArray:
        """(terms + 1,)."""
        return compute_norm(self.r_factor.T)

    @property
    def user_slopes(self) -> FloatArray:
        """The term columns of `r_factor` in the user's basis, without the constants that uncentring would add."""
        return self.spec.to_user_slope_columns(self.r_factor[:, :-1])

    @cached_property
    def ss_tot(self) -> float:
        return float(np.sum(self.r_factor[1:, -1] ** 2))

    def to_stored_coef(self, coef: FloatArray) -> FloatArray:
        """Convert this problem's `coef` (terms, …) to those that predict other rows from the stored columns."""
        coef = impute_unseen_levels(self.spec, self.statistics.level_weights, coef)
        if self.spec.absorption:  # the effects absorb any constant
            return np.concatenate([np.zeros_like(coef[:1]), coef[1:]])
        return coef if self.imputation_transform is None else self.imputation_transform[:-1, :-1] @ coef


def _compute_observed_means(spec: ModelSpec, statistics: SufficientStatistics) -> dict[int, float]:
    """Return, by index of each imputed variable, the centred mean of its non-missing values."""
    column_sums, means = statistics.r_factor[:, 0] @ statistics.r_factor, {}
    for index, variable in enumerate(spec.variables):
        if variable.fill is not None:
            missing_weight = column_sums[spec.find_column(Factor(index))]
            observed_weight = statistics.total_weight - missing_weight
            if observed_weight > 1e-12 * statistics.total_weight:
                imputed_sum = missing_weight * (variable.fill - variable.centre)
                means[index] = (column_sums[spec.find_column(Factor(index, 1))] - imputed_sum) / observed_weight
    return means


def compute_squared_error(r_factor: FloatArray, coef: FloatArray) -> FloatArray:
    """Return `Σ w·(y − X·coef)²` over the rows that `r_factor` summarises, for `coef` (terms,) or (fits, terms)."""
    return compute_squared_norm(coef @ r_factor[:, :-1].T - r_factor[:, -1])


def iter_training_statistics(
    folds: Sequence[SufficientStatistics], is_ordered: bool
) -> Iterator[tuple[int, SufficientStatistics]]:
    """Yield each fold's index with its training rows: the earlier folds if `is_ordered`, otherwise all the others."""
    if not is_ordered:
        yield from enumerate(iter_fold_complements(folds))
        return
    earlier = folds[0]
    for fold in range(1, len(folds)):
        yield fold, earlier
        earlier = merge_statistics([earlier, folds[fold]])


@dataclass(frozen=True)
class TrainingStatistics:
    """The sufficient statistics of the training folds and of the validation rows. No method reads a row."""

    spec: ModelSpec
    split: Split
    fold_statistics: FoldStatistics

    @cached_property
    def full_problem(self) -> LeastSquaresProblem:
        """The problem of all training rows. With fixed effects, its columns are demeaned."""
        demeaned = self.fold_statistics.demeaned
        return LeastSquaresProblem(self.spec, demeaned[0], reimputes=False) if demeaned else self.raw_problem

    @cached_property
    def raw_problem(self) -> LeastSquaresProblem:
        """The same rows, with no fixed effects removed."""
        return LeastSquaresProblem(self.spec, merge_statistics(self.fold_statistics.folds), reimputes=False)

    @property
    def total_weight(self) -> float:
        return sum(fold.total_weight for fold in self.fold_statistics.folds)

    @property
    def validation(self) -> SufficientStatistics | None:
        return self.fold_statistics.validation if self.fold_statistics.validation.row_count else None

    @property
    def can_refit(self) -> bool:
        """Whether there are folds, and few enough to refit a penalised or iterative estimator on each."""
        return 0 < self.split.fold_count <= MAX_REFIT_FOLDS

    def get_training_folds(self, fold: int) -> FoldIds:
        """Return the folds from which `fold` is predicted."""
        end = fold if self.split.kind == "order" else self.split.stored_fold_count
        return tuple(other for other in range(end) if other != fold)

    def iter_fold_problems(self) -> Iterator[tuple[int, LeastSquaresProblem]]:
        """Yield the index of each fold that can be scored, with the problem of its training rows."""
        if not self.split.fold_count or self.split.uses_leverages:
            return iter(())
        is_small = self.split.stored_fold_count * self.full_problem.r_factor.size <= _MAX_CACHED_CELLS
        return iter(self._cached_fold_problems) if is_small else self._build_fold_problems()

    def _build_fold_problems(self) -> Iterator[tuple[int, LeastSquaresProblem]]:
        by_fold = iter_training_statistics(self.fold_statistics.folds, self.split.kind == "order")
        if self.fold_statistics.demeaned:
            by_fold = zip(self.split.scored_folds, self.fold_statistics.demeaned_training_parts, strict=True)
        for fold, statistics in by_fold:
            yield fold, LeastSquaresProblem(self.spec, statistics, self.get_training_folds(fold))

    @cached_property
    def _cached_fold_problems(self) -> list[tuple[int, LeastSquaresProblem]]:
        return list(self._build_fold_problems())

    def fit_folds(self, fit_problem: Callable[[LeastSquaresProblem], FloatArray], folds: Sequence[int]) -> FloatArray:
        """Return `Estimate.fold_coef` for `folds`. `fit_problem` returns the `coef` (terms,) of one problem."""
        fold_coef = np.full((self.split.stored_fold_count, self.spec.width), np.nan)

        @np.errstate(**np.geterr())  # a thread does not inherit the caller's
        def fit_fold(item: tuple[int, LeastSquaresProblem]) -> None:
            fold_coef[item[0]] = item[1].to_stored_coef(fit_problem(item[1]))

        problems = (item for item in (self.iter_fold_problems() if folds else ()) if item[0] in folds)
        run_each(fit_fold, problems, get_max_threads(self.spec.width))
        return fold_coef


@dataclass(frozen=True)
class TrainingData:
    """The input of an estimator: the sufficient statistics, and the rows for what those cannot give."""

    statistics: TrainingStatistics
    batches: BatchSource
    cache: dict[Hashable, object] = field(default_factory=dict)
    """Results on all training rows that estimators reuse."""

    def get_term_range(self, problem: LeastSquaresProblem) -> FloatArray:
        """Return (2, terms): the minima and negated maxima of `problem.user_slopes`. The first call reads the rows."""
        ranges = self._term_ranges_by_fold
        return np.asarray((ranges if problem.folds is None else ranges[list(problem.folds)]).min(axis=0))

    @cached_property
    def _term_ranges_by_fold(self) -> FloatArray:
        spec, fold_count = self.statistics.spec, self.statistics.split.stored_fold_count

        def compute_ranges(batch: DesignBatch) -> FloatArray:
            terms = spec.to_user_slope_columns(batch.matrix[:, :-1])
            return np.array([compute_value_range(terms[batch.fold_ids == fold].T) for fold in range(fold_count)])

        ranges = np.full((fold_count, 2, spec.width), np.inf)
        for batch_ranges in self.batches.map(compute_ranges):
            ranges = np.minimum(ranges, batch_ranges)
        return ranges
