"""`FixedEffects`: the level effects of every design column, whose subtraction demeans a batch of rows."""

from functools import reduce
from operator import iadd

import numpy as np

from slopewise.design.array_store import ArrayStore
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray, Record

_CPU_CACHE_ROWS = 4_096


class FixedEffects(Record):
    """Effects are estimated on all training rows (`fold` is None), and on the training rows of each scored fold."""

    store: ArrayStore
    key: str
    """Distinguishes this design's arrays from those of other designs in `store`."""
    factors: list[int]
    """Indices into `LevelCodes.expressions`."""
    absorbed_columns: dict[int, list[int]] = {}
    """By fold, or −1 for all training rows: the columns with no variation left, which are set to exactly 0."""

    def format_key(self, name: str, position: int = 0, fold: int | None = None) -> str:
        return f"{name}-{self.key}-{position}-{fold}"

    def read_effects(self, position: int, fold: int | None = None) -> FloatArray:
        """Return (levels + 1, terms + 1) for the factor `factors[position]`. Column 0 is zero.

        A level without a training row, such as the last, has the mean effect of the training rows.
        """
        return self.store.read_array(self.format_key("effects", position, fold))

    def read_level_weights(self, position: int) -> FloatArray:
        """Return (levels + 1,): `Σ w` of each level's training rows."""
        return self.store.read_array(self.format_key("weights", position))

    def demean(self, matrix: FloatArray, codes: IntArray, fold: int | None = None) -> FloatArray:
        """Subtract the effects of `codes` (factors, rows) from `[1 | terms | y]` in place, and return it."""
        effects = [self.read_effects(position, fold) for position in range(len(codes))]
        for start in range(0, len(matrix), _CPU_CACHE_ROWS):  # the two memory layouts differ
            rows = slice(start, start + _CPU_CACHE_ROWS)
            parts = (table.take(levels[rows], axis=0) for table, levels in zip(effects, codes, strict=True))
            matrix.T[:, rows] -= reduce(iadd, parts).T
        matrix[:, self.absorbed_columns.get(-1 if fold is None else fold, [])] = 0
        return matrix

    def compute_leverages(self, codes: IntArray, weights: FloatArray | None) -> FloatArray:
        """Return (rows,): the effects' part of each training row's leverage, `w / Σ w`. NaN for several factors."""
        if len(codes) > 1:
            return np.full(codes.shape[1], np.nan)
        totals = self.read_level_weights(0)[codes[0]]
        return np.asarray((1 if weights is None else weights) / np.where(totals > 0, totals, np.inf))

    def find_unseen_rows(self, codes: IntArray) -> BoolArray:
        """Return (rows,): whether a row has a level that no training row has."""
        is_unseen = [self.read_level_weights(position)[levels] == 0 for position, levels in enumerate(codes)]
        return np.asarray(np.any(is_unseen, axis=0))
