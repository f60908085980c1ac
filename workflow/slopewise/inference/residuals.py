"""One pass over the rows that accumulates every statistic of the least-squares residuals.

With weights, each row and its residual are multiplied by the square root of the row's weight.
"""

from collections.abc import Iterable
from enum import IntEnum
from functools import reduce
from itertools import chain
from operator import add
from typing import NamedTuple

import numpy as np

from slopewise.design.fold_statistics import compute_value_range
from slopewise.design.rows import Design, RowBatch
from slopewise.estimators.problem import TrainingStatistics
from slopewise.inference.baselines import MeanBaseline
from slopewise.inference.covariances import (
    FULL_LEVERAGE,
    CovarianceEstimator,
    MeatSums,
    ScoreBlock,
    create_covariance_estimator,
)
from slopewise.inference.effects import EffectAccumulator
from slopewise.inference.estimability import Estimability
from slopewise.inference.feature_graph import FeatureGraph
from slopewise.inference.leave_one_out import compute_loo_residuals
from slopewise.inference.metrics import BlockScorer, ErrorSums, TargetMoments, predict_block
from slopewise.inference.probes import ProbeAccumulator, ProbeSums
from slopewise.inference.replicates import ReplicateAccumulator, ReplicateSums, merge_replicates
from slopewise.linalg.products import compute_cross_product
from slopewise.linalg.qr import apply_weights
from slopewise.schemas.estimates import OlsFit
from slopewise.schemas.variable import UNSEEN
from slopewise.utils.serialization import Array, FloatArray, IntArray, Record

SAMPLE_ROWS = 2_000
EXTREME_ROWS = 25
_CPU_CACHE_CELLS = 200_000
_MIN_SLICE_ROWS = 2_048
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


class SampleColumn(IntEnum):
    """The columns of `ResidualStatistics.sample`. The variables start at VALUES. RESIDUAL is unweighted."""

    SHARD, LINE, FOLD, DRAW, TARGET, RESIDUAL, LEVERAGE, STANDARDISED, COOK, WEIGHT, TIME, VALUES = range(12)


class SeriesColumn(IntEnum):
    """The columns of `ResidualStatistics.series`."""

    TIME, FOLD, TARGET, RESIDUAL, WEIGHT = range(5)


class ResidualStatistics(Record):
    """Mergeable sums, and a sample of rows. The fields from `meats` on cover only the training rows."""

    target_moments: TargetMoments
    errors: dict[str, ErrorSums]
    """The error sums of `ols` and of the baseline `mean`."""
    unseen_level_count: int
    """The number of held-out rows with a level that no training row has."""
    series: Array
    """With `order_by`: the rows up to `Split.max_sampled_key`, in file order."""
    meats: dict[str, list[Array]]
    """By covariance kind: `hc3`, and the configured one."""
    gradient_sums: Array
    """See `EffectAccumulator.sum_block`."""
    probes: ProbeSums
    replicates: ReplicateSums | None
    lag_product_sum: float
    """`Σ eᵢ·eᵢ₋₁`, in file order."""
    boundary_residuals: list[float]
    """The first and the last residual, which continue `lag_product_sum` across blocks."""
    full_leverage_count: int
    out_of_range_count: int
    """With a 0/1 target: the number of fitted values outside [0, 1]."""
    imputed_counts: Array
    """The number of missing values of each variable that has a `fill`."""
    sample: Array
    """A seeded uniform sample, which has DRAW < 1, and the most extreme rows."""
    auxiliary_sample: Array
    """(sample rows, auxiliary variables): see `FeatureGraph.variables`."""
    demeaned_sample: Array
    """(sample rows, terms + 1): the demeaned `[1 | terms | y]`. It has no columns without fixed effects."""
    auxiliary_range: Array
    """(2, auxiliary variables): the minima and the negated maxima."""


_ADDITIVE_FIELDS = (
    "target_moments",
    "unseen_level_count",
    "gradient_sums",
    "probes",
    "full_leverage_count",
    "out_of_range_count",
    "imputed_counts",
)


class _Sample(NamedTuple):
    """The fields of `ResidualStatistics` that have one row for each sampled row."""

    sample: FloatArray
    auxiliary_sample: FloatArray
    demeaned_sample: FloatArray


def _create_covariance_estimators(design: Design) -> dict[str, CovarianceEstimator]:
    return {kind: create_covariance_estimator(kind, design.lags) for kind in dict.fromkeys(["hc3", design.errors])}


def compute_q_and_leverage(
    design: Design, ols: OlsFit, rows: RowBatch, matrix: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return `Qᵀ` (retained terms, rows) and the leverages (rows,), from the weighted `[1 | terms | y]`."""
    q = compute_cross_product(ols.r_inverse, matrix.T[:-1])
    leverage = np.einsum("ij,ij->j", q, q)
    if design.fixed_effects and len(rows):
        leverage += design.fixed_effects.compute_leverages(rows.codes, rows.weights)
    return q, leverage


def sum_scores(design: Design, ols: OlsFit, estimator: CovarianceEstimator) -> MeatSums:
    """Return the sums of `estimator`, in a separate pass over the training rows."""

    def sum_block(rows: RowBatch) -> MeatSums:
        rows = rows.select_training()
        matrix = apply_weights(design.build_matrix(rows), rows.weights)
        q, leverage = compute_q_and_leverage(design, ols, rows, matrix)
        return estimator.sum_block(ScoreBlock(q, matrix @ np.append(-ols.coef, 1), leverage, rows.clusters))

    return reduce(estimator.merge, design.map(sum_block))


class _SliceProducts(NamedTuple):
    """The results that need the design matrix of a slice of rows."""

    by_row: FloatArray
    """(3, rows): the in-sample prediction, the out-of-sample prediction and the leverage."""
    meats: dict[str, MeatSums]
    probes: ProbeSums
    singleton_count: int


class ResidualAccumulator:
    def __init__(self, design: Design, training: TrainingStatistics, ols: OlsFit) -> None:
        self.design, self.ols = design, ols
        self._has_binary_target = training.fold_statistics.has_binary_target
        self._baseline, self._probes = MeanBaseline(training), ProbeAccumulator(training, ols)
        self._effects = EffectAccumulator(FeatureGraph(design.spec), Estimability(training.full_problem, ols))
        self._estimators = _create_covariance_estimators(design)
        self._replicates = ReplicateAccumulator()

    def accumulate(self, shard_index: int) -> ResidualStatistics:
        """Return the statistics of one file's rows."""
        variables, reader = self._effects.features.variables, self.design
        if len(variables) > len(reader.spec.variables):  # read the auxiliary variables too
            reader = reader.replace_fields(spec=reader.spec.replace_fields(variables=variables))
        blocks = reader.map(self._process_block, shard_index)
        empty = np.empty(0, np.int64)
        empty_rows = RowBatch(0, empty, np.empty((len(variables), 0)), np.empty(0), empty, empty, clusters=empty[None])
        # An exhausted iterator releases the first block's statistics; a list would keep them.
        first_block = iter([next(blocks, None) or self._process_block(empty_rows)])
        return merge_residuals(self.design, chain(first_block, blocks))

    def _compute_products(self, rows: RowBatch) -> _SliceProducts:
        matrix = self.design.build_matrix(rows)
        fitted, predicted = predict_block(self.design, self.ols, rows, matrix)
        q, leverage = compute_q_and_leverage(self.design, self.ols, rows, apply_weights(matrix, rows.weights))
        target = self.design.spec.target.transform(rows.target) if self.design.fixed_effects else matrix[:, -1]
        by_row, residuals = np.array([fitted, predicted, leverage]), target - fitted
        if (training := rows.find_training_indices()) is not None:
            rows, matrix, q = rows[training], matrix.T.take(training, axis=1).T, q.take(training, axis=1)
            residuals, leverage = residuals[training], leverage[training]
        clusters = np.empty((1, 0), np.int64) if rows.clusters is None else rows.clusters
        block = ScoreBlock(q, apply_weights(residuals, rows.weights), leverage, clusters)
        meats = {kind: estimator.sum_block(block) for kind, estimator in self._estimators.items()}
        singleton_count = len(block.singleton_indices)
        del q, block  # a wide model's probes need as much memory
        return _SliceProducts(by_row, meats, self._probes.sum_block(matrix, residuals, rows.weights), singleton_count)

    def _process_block(self, rows: RowBatch) -> ResidualStatistics:
        spec, scorer = self.design.spec, BlockScorer(self.design, rows)
        step = max(_CPU_CACHE_CELLS // spec.width, _MIN_SLICE_ROWS)
        slices = [self._compute_products(rows[start : start + step]) for start in range(0, len(rows) or 1, step)]
        fitted, predicted, leverage = np.concatenate([products.by_row for products in slices], axis=1)
        residuals = scorer.target - fitted
        if self.design.split.uses_leverages:
            predicted = scorer.target - compute_loo_residuals(self.ols, rows, residuals, leverage)
        with np.errstate(over="ignore", invalid="ignore"):  # exp() of an extreme prediction overflows
            errors = {
                "ols": scorer.sum_errors(scorer.to_scales(fitted), scorer.to_scales(predicted)),
                "mean": scorer.sum_errors(*self._baseline.predict(rows, scorer.target)),
            }
        series, unseen_level_count = self._build_series(rows, residuals), 0
        if (training := rows.find_training_indices()) is not None:
            is_unseen = (rows.values[list(spec.level_slices)] == UNSEEN).any(axis=0)
            if self.design.fixed_effects:
                is_unseen |= self.design.fixed_effects.find_unseen_rows(rows.codes)
            unseen_level_count = int(is_unseen.sum())
            rows, residuals, leverage = rows[training], residuals[training], leverage[training]
        weighted_residuals = apply_weights(residuals, rows.weights)
        sample, demeaned_sample = self._build_sample(rows, residuals, weighted_residuals, leverage)
        imputed = [index for index, variable in enumerate(spec.variables) if variable.fill is not None]
        is_out_of_range = self._has_binary_target and abs(rows.target - residuals - 0.5) > 0.5 + 1e-9
        return ResidualStatistics(
            target_moments=scorer.compute_target_moments(),
            errors=errors,
            unseen_level_count=unseen_level_count,
            series=series,
            meats={
                kind: reduce(estimator.merge, (products.meats[kind] for products in slices))
                for kind, estimator in self._estimators.items()
            },
            gradient_sums=self._effects.sum_block(rows),
            probes=reduce(add, (products.probes for products in slices)),
            replicates=self._replicates.sum_block(rows.values[: len(spec.variables)], residuals, rows.weights),
            lag_product_sum=weighted_residuals[1:] @ weighted_residuals[:-1],
            boundary_residuals=[*weighted_residuals[:1], *weighted_residuals[-1:]],
            full_leverage_count=np.count_nonzero(leverage > FULL_LEVERAGE)
            - sum(part.singleton_count for part in slices),
            out_of_range_count=np.count_nonzero(is_out_of_range),
            imputed_counts=np.isnan(rows.values[imputed]).sum(axis=1),
            sample=sample[:, : SampleColumn.VALUES + len(spec.variables)],
            auxiliary_sample=sample[:, SampleColumn.VALUES + len(spec.variables) :],
            demeaned_sample=demeaned_sample,
            auxiliary_range=compute_value_range(rows.values[len(spec.variables) :]),
        )

    def _build_series(self, rows: RowBatch, residuals: FloatArray) -> FloatArray:
        if rows.times is None or self.design.split.max_sampled_key is None:
            return np.empty((0, len(SeriesColumn)))
        series = np.column_stack([rows.times, rows.fold_ids, rows.target, residuals, rows.weights_or_ones])
        return np.asarray(series[rows.times <= self.design.split.max_sampled_key])

    def _build_sample(
        self, rows: RowBatch, residuals: FloatArray, weighted_residuals: FloatArray, leverage: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the sampled rows, with the columns of `SampleColumn`, and their `demeaned_sample`.

        The standardised residual is `r = e / (σ·√(1 − h))`, and Cook's distance is `r²·h / ((1 − h)·terms)`. Both are
        0 where the leverage h is 1. If h is unknown, r uses its mean.
        """
        complement = np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
        complement[np.isnan(leverage)] = max(self.ols.df_resid, 1) / self.ols.row_count
        standardised = weighted_residuals / (self.ols.residual_scale * np.sqrt(complement))
        cooks_distances = standardised**2 * leverage / (complement * max(self.ols.parameter_count, 1))
        # The fractional parts of these multiples are equidistributed, and independent of the fold ids.
        multiples = rows.shuffle_ranks * _GOLDEN_RATIO_CONJUGATE
        draws = (multiples - np.floor(multiples)) * self.ols.row_count / SAMPLE_ROWS
        indices = _select_sample_indices(draws, standardised, leverage, cooks_distances)
        selected, ones = rows[indices], np.ones(len(indices))
        demeaned = self.design.build_matrix(selected) if self.design.fixed_effects else np.empty((len(indices), 0))
        sample = np.column_stack(
            [
                *(ones * rows.shard_index, selected.lines, selected.fold_ids, draws[indices], selected.target),
                *(column[indices] for column in (residuals, leverage, standardised, cooks_distances)),
                selected.weights_or_ones,
                ones * np.nan if selected.times is None else selected.times,
                selected.values.T,
            ]
        )
        return sample, demeaned


def _select_sample_indices(
    draws: FloatArray, standardised: FloatArray, leverage: FloatArray, cooks_distances: FloatArray
) -> IntArray:
    """Return the indices of the rows with `draws < 1`, and of the `EXTREME_ROWS` largest by each measure."""
    is_selected = draws < 1
    if len(draws) <= EXTREME_ROWS or is_selected.all():
        return np.arange(len(draws))
    for measure in (standardised, -standardised, leverage, cooks_distances):
        threshold = np.partition(measure, -EXTREME_ROWS)[-EXTREME_ROWS]
        candidates = np.flatnonzero(measure >= threshold)
        is_selected[candidates[np.argsort(-measure[candidates], kind="stable")[:EXTREME_ROWS]]] = True
    return np.flatnonzero(is_selected)


def _merge_samples(parts: list[_Sample]) -> _Sample:
    """Join the samples of consecutive blocks, without the rows that are extreme only within their block."""
    if len(parts) == 1:
        return parts[0]
    measures = [SampleColumn.DRAW, SampleColumn.STANDARDISED, SampleColumn.LEVERAGE, SampleColumn.COOK]
    indices = _select_sample_indices(*np.hstack([part.sample.T[measures] for part in parts]))
    return _Sample(*(np.concatenate(arrays)[indices] for arrays in zip(*parts, strict=True)))


def merge_residuals(design: Design, parts: Iterable[ResidualStatistics]) -> ResidualStatistics:
    """Merge the statistics of consecutive blocks or files. `parts` must be in row order, and not empty."""
    iterator, estimators = iter(parts), _create_covariance_estimators(design)
    total = next(iterator)
    series, samples = [total.series], [_Sample(total.sample, total.auxiliary_sample, total.demeaned_sample)]
    for part in iterator:
        series.append(part.series)
        samples.append(_Sample(part.sample, part.auxiliary_sample, part.demeaned_sample))
        if sum(len(pending.sample) for pending in samples) > 2 * SAMPLE_ROWS:
            samples = [_merge_samples(samples)]
        boundaries = total.boundary_residuals + part.boundary_residuals
        boundary_product = boundaries[1] * boundaries[2] if len(boundaries) == 4 else 0
        total = total.replace_fields(
            **{name: getattr(total, name) + getattr(part, name) for name in _ADDITIVE_FIELDS},
            errors={name: errors + part.errors[name] for name, errors in total.errors.items()},
            meats={
                kind: estimator.merge(total.meats[kind], part.meats[kind]) for kind, estimator in estimators.items()
            },
            replicates=merge_replicates(total.replicates, part.replicates),
            lag_product_sum=total.lag_product_sum + part.lag_product_sum + boundary_product,
            boundary_residuals=boundaries[:1] + boundaries[-1:],
            auxiliary_range=np.minimum(total.auxiliary_range, part.auxiliary_range),
        )
        del part  # release a wide model's arrays before the next part is computed
    return total.replace_fields(series=np.concatenate(series), **_merge_samples(samples)._asdict())
