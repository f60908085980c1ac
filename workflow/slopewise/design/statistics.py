"""Mergeable sufficient statistics for least squares."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import iadd

import numpy as np

from slopewise.linalg.products import WIDE_COLUMN_COUNT, compute_gram_matrix
from slopewise.linalg.qr import compute_r_factor, should_compress
from slopewise.utils.serialization import Array, FloatArray, Record

_MAX_DIRECT_FOLDS = 5


class SufficientStatistics(Record):
    """A summary of a set of rows, from which least squares can be solved and scored."""

    r_factor: Array
    """(k, terms + 1): a matrix `R` with `RᵀR = MᵀWM` for `M = [1 | terms | y]`. Triangular unless merged lazily."""
    row_count: int
    total_weight: float
    """`Σ w`, which is `row_count` for unweighted rows."""
    raw_target_sum: float = 0.0
    """`Σ w·y`, with `y` in its original units even if the model takes its log."""
    level_weights: Array
    """`Σ w` for each level of each categorical variable, indexed by `ModelSpec.level_slices`."""


def merge_statistics(
    parts: Sequence[SufficientStatistics], lazy: bool = False, gram: FloatArray | None = None
) -> SufficientStatistics:
    """Return the statistics of the union of the rows of `parts`. With `lazy`, a short stack is not factorized.

    `gram` is the sum of their Gram matrices, if that is known.
    """
    if lazy and len(parts) == 1:
        return parts[0]
    blocks = [part.r_factor for part in parts]
    is_deferred = lazy and not should_compress(sum(map(len, blocks)), blocks[0].shape[1])
    return SufficientStatistics(
        r_factor=np.concatenate(blocks) if is_deferred else compute_r_factor(*blocks, gram=gram),
        row_count=sum(part.row_count for part in parts),
        total_weight=sum(part.total_weight for part in parts),
        raw_target_sum=sum(part.raw_target_sum for part in parts),
        level_weights=sum(part.level_weights for part in parts),
    )


def iter_fold_complements(
    folds: Sequence[SufficientStatistics], outside: Sequence[SufficientStatistics] = ()
) -> Iterator[SufficientStatistics]:
    """Yield, for each of k `folds`, the statistics of the other folds and `outside`, in O(k log k) merges.

    Subtracting a fold from the total would be cheaper, but one huge value would then cancel every significant digit.
    """
    if len(folds) > _MAX_DIRECT_FOLDS:
        left, right = folds[: len(folds) // 2], folds[len(folds) // 2 :]
        yield from iter_fold_complements(left, [merge_statistics([*outside, *right], lazy=True)])
        yield from iter_fold_complements(right, [merge_statistics([*outside, *left], lazy=True)])
        return
    parts, column_count = [*folds, *outside], folds[0].r_factor.shape[1]
    is_tall = sum(len(part.r_factor) for part in parts[1:]) > column_count >= WIDE_COLUMN_COUNT
    grams = [compute_gram_matrix(part.r_factor) for part in parts if is_tall]
    for index in range(len(folds)):
        gram = reduce(iadd, grams[:index] + grams[index + 1 :], np.zeros_like(grams[0])) if grams else None
        yield merge_statistics(parts[:index] + parts[index + 1 :], gram=gram)
