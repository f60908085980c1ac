"""One pass that reduces the rows to the sufficient statistics of each fold."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from slopewise.design.rows import Design, RowBatch
from slopewise.design.splits import VALIDATION
from slopewise.design.statistics import SufficientStatistics, merge_statistics
from slopewise.linalg.qr import apply_weights, compress_rows, get_max_threads, should_compress
from slopewise.schemas.model_spec import ModelSpec
from slopewise.utils.serialization import Array, FloatArray, Record
from slopewise.utils.threads import map_ordered

_MAX_WEIGHT = float(np.finfo(float).max)  # JSON cannot store infinity


class FoldStatistics(Record):
    folds: list[SufficientStatistics]
    """Never demeaned."""
    validation: SufficientStatistics
    demeaned: list[SufficientStatistics] = []
    """With fixed effects: all training rows, then for each of `Split.scored_folds` its training rows and its own rows.

    Both parts of a fold are demeaned by the effects of its training rows, and `validation` by those of all.
    """
    log_weight_sum: float
    """`Σ log w` over the training rows, for the likelihood."""
    min_weight: float
    variable_range: Array
    """(2, variables + 1): `compute_value_range` of the training rows' untransformed variables and target."""
    has_binary_target: bool = False
    """Whether the target is 0 or 1 in every training row."""

    @property
    def demeaned_training_parts(self) -> list[SufficientStatistics]:
        return self.demeaned[1::2]

    @property
    def demeaned_scored_parts(self) -> list[SufficientStatistics]:
        return self.demeaned[2::2]

    def get_range(self, variable: int) -> tuple[float, float]:
        """Return the training minimum and maximum of the variable at this index, or of the target at −1."""
        minimum, negated_maximum = self.variable_range[:, variable]
        return float(minimum), float(-negated_maximum)


def compute_statistics(spec: ModelSpec, rows: RowBatch, matrix: FloatArray) -> SufficientStatistics:
    """Return the statistics of `rows`, whose `[1 | terms | y]` is `matrix`. A short matrix is not factorized."""
    weights, level_weights = rows.weights, [np.empty(0)]
    for index, levels in spec.level_slices.items():
        values = rows.values[index]
        bins = np.where(values >= 0, values + 1, 0).astype(int)  # bin 0 collects missing and unseen levels
        level_weights.append(np.bincount(bins, weights, levels.stop - levels.start + 1)[1:].astype(float))
    return SufficientStatistics(
        r_factor=compress_rows(apply_weights(matrix, weights)),
        row_count=len(rows),
        total_weight=len(rows) if weights is None else weights.sum(),
        raw_target_sum=rows.target.sum() if weights is None else weights @ rows.target,
        level_weights=np.concatenate(level_weights),
    )


def compute_fold_statistics(design: Design, shard_index: int) -> FoldStatistics:
    """Return the statistics of one file's rows."""
    return merge_fold_statistics(design, design.map(lambda rows: _compute_batch_statistics(design, rows), shard_index))


def _compute_batch_statistics(design: Design, rows: RowBatch) -> FoldStatistics:
    if np.ptp(rows.fold_ids):
        rows = rows[np.argsort(rows.fold_ids.astype(np.int16), kind="stable")]  # NumPy radix-sorts 16-bit integers
    starts = np.searchsorted(rows.fold_ids, np.arange(VALIDATION, design.split.stored_fold_count + 1))
    validation, _test, *folds = (rows[start:end] for start, end in pairwise(starts))

    def summarise_rows(subset: RowBatch) -> SufficientStatistics:
        return compute_statistics(design.spec, subset, design.spec.build_matrix(subset.values, subset.target))

    def summarise_demeaned(subset: RowBatch, fold: int | None = None) -> SufficientStatistics:
        return compute_statistics(design.spec, subset, design.build_matrix(subset, fold))

    training, demeaned = rows[starts[-VALIDATION] :], []
    if design.fixed_effects:
        demeaned.append(summarise_demeaned(training))
        for fold in design.split.scored_folds:
            masks = design.split.find_training_rows(rows.fold_ids, fold), rows.fold_ids == fold
            demeaned += [summarise_demeaned(rows[mask], fold) for mask in masks]
    return FoldStatistics(
        folds=list(map(summarise_rows, folds)),
        validation=summarise_demeaned(validation),
        demeaned=demeaned,
        log_weight_sum=0 if training.weights is None else np.log(training.weights).sum(),
        min_weight=1 if training.weights is None else training.weights.min(initial=_MAX_WEIGHT),
        variable_range=np.hstack([compute_value_range(training.values), compute_value_range(training.target[None])]),
        has_binary_target=bool(((training.target == 0) | (training.target == 1)).all()),
    )


def compute_value_range(columns: FloatArray) -> FloatArray:
    """Reduce (columns, rows) to (2, columns): minima and negated maxima, which `np.minimum` merges. Ignores NaN."""
    return np.array([np.fmin.reduce(columns, 1, initial=np.inf), -np.fmax.reduce(columns, 1, initial=-np.inf)])


def merge_fold_statistics(design: Design, parts: Iterable[FoldStatistics]) -> FoldStatistics:
    """Merge `parts`, which must be in row order for the result to be reproducible bit for bit."""
    spec = design.spec
    level_count = sum(len(variable.levels or ()) for variable in spec.variables)
    empty = SufficientStatistics(
        r_factor=np.empty((0, spec.width + 1)), row_count=0, total_weight=0, level_weights=np.zeros(level_count)
    )
    fold_count = design.split.stored_fold_count
    group_count = fold_count + 1 + (1 + 2 * len(design.split.scored_folds) if design.fixed_effects else 0)
    pending = [[empty] for _ in range(group_count)]
    log_weight_sum, min_weight, has_binary_target = 0.0, _MAX_WEIGHT, True
    variable_range = np.full((2, len(spec.variables) + 1), np.inf)

    def count_rows(group: list[SufficientStatistics]) -> int:
        return sum(len(statistics.r_factor) for statistics in group)

    def merge_group(group: list[SufficientStatistics]) -> SufficientStatistics:
        merged = merge_statistics(group, lazy=count_rows(group) <= spec.width + 1)
        group[:] = [merged]
        return merged

    def merge_groups() -> list[SufficientStatistics]:
        return list(map_ordered(merge_group, pending, get_max_threads(spec.width)))

    for part in parts:
        for group, statistics in zip(pending, [*part.folds, part.validation, *part.demeaned], strict=False):
            if statistics.row_count:
                group[:] = [*group, statistics] if group[0].row_count else [statistics]
        if any(should_compress(count_rows(group), spec.width + 1) for group in pending):
            merge_groups()
        log_weight_sum += part.log_weight_sum
        min_weight = min(min_weight, part.min_weight)
        variable_range = np.minimum(variable_range, part.variable_range)
        has_binary_target &= part.has_binary_target
    totals = merge_groups()
    return FoldStatistics(
        folds=totals[:fold_count],
        validation=totals[fold_count],
        demeaned=totals[fold_count + 1 :],
        log_weight_sum=log_weight_sum,
        min_weight=min_weight,
        variable_range=variable_range,
        has_binary_target=has_binary_target,
    )
