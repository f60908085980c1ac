"""Profiling the blocks of a source. Most numeric columns need only a count and a range, which are kept in arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.ingest.block_parsing import ParsedBlock, is_declared_missing
from slopewise.ingest.profile import (
    IDENTIFIER_NAME_PATTERN,
    MAX_DISTINCT_LABELS,
    ROW_NUMBER_NAME_PATTERN,
    ColumnProfile,
)
from slopewise.parsing import sentinels
from slopewise.parsing.cell_counts import (
    CellCount,
    CellCounts,
    count_distinct_cells,
    count_keys,
    stack_columns,
    sum_cell_counts,
)
from slopewise.parsing.format_statistics import compute_text_statistics, is_missing_word, merge_format_statistics
from slopewise.readers.layout import Layout
from slopewise.utils.serialization import FloatArray, IntArray
from slopewise.utils.strings import format_exact_number

_OFF_SCALE_DIGITS = (7, 8)
_SUSPICIOUS_ENDS = sentinels.CANDIDATES.union(_OFF_SCALE_DIGITS)
_EMPTY_RANGE = np.array([[0], [np.nan], [np.nan]])


class BlockProfile(NamedTuple):
    row_count: int
    ranges: FloatArray
    """(3, numeric columns): the count, minimum and maximum of the values that `details` does not cover."""
    details: list[tuple[int, ColumnProfile]]
    """Further parts of the profiles, each with its column index."""
    unparsed_statistics: dict[int, CellCounts]
    """The format statistics of the text columns, and of the unreadable cells in numeric columns."""

    @property
    def recurring_labels(self) -> dict[int, list[str]]:
        """The distinct labels of the text columns that have over four rows for each."""
        labels = {index: list(profile.label_counts) for index, profile in self.details if profile.label_counts}
        return {index: distinct for index, distinct in labels.items() if 4 * len(distinct) < self.row_count}


class Profiler:
    """`profile_block` may run concurrently. `add` accumulates its results, in row order."""

    def __init__(self, layout: Layout, offsets: Mapping[int, int], file: str, read: ReaderConfig) -> None:
        self._layout, self._offsets, self._file, self._read = layout, offsets, file, read
        unnamed, names = set(layout.unnamed), (layout.names[index] for index in offsets)
        self._may_be_id = [
            bool(name in unnamed or IDENTIFIER_NAME_PATTERN.search(name) or ROW_NUMBER_NAME_PATTERN.match(name))
            for name in names
        ]
        self._ranges = _EMPTY_RANGE.repeat(len(offsets), axis=1)
        self._details: dict[int, ColumnProfile] = {}
        self.block_row_counts: list[int] = []
        self.unparsed_statistics: dict[int, CellCounts] = {}

    def profile_block(self, block: ParsedBlock) -> BlockProfile:
        counts, _, minima, maxima = block.summary
        ranges, details = np.array([counts, minima, maxima]), []
        columns = zip(block.offsets.items(), minima.tolist(), maxima.tolist(), self._may_be_id, strict=True)
        for (index, offset), minimum, maximum, may_be_id in columns:
            if may_be_id or minimum in _SUSPICIOUS_ENDS or maximum in _SUSPICIOUS_ENDS:
                details.append((index, self._profile_numbers(block.numbers[offset], block.lines, may_be_id)))
                ranges[:, [offset]] = _EMPTY_RANGE
        if not (block.labels or block.unparsed.height):
            return BlockProfile(len(block), ranges, details, {})
        labels = count_distinct_cells(stack_columns(block.labels, block.lines))
        for (index,), distinct in labels.partition_by("column", as_dict=True).items():
            label_counts = None
            if distinct.height <= MAX_DISTINCT_LABELS:
                label_counts = {
                    text: CellCount(count, self._file, line, "") for _, text, count, line in distinct.rows()
                }
            details.append((index, ColumnProfile(block.labels[index].count(), label_counts=label_counts)))
        unparsed = count_distinct_cells(block.unparsed)
        details += [(index, ColumnProfile(nullified=counts)) for index, counts in self._count_reasons(unparsed).items()]
        statistics = compute_text_statistics(pl.concat([labels, unparsed]), self._file, self._read)
        return BlockProfile(len(block), ranges, details, statistics)

    def add(self, block: BlockProfile) -> None:
        self.block_row_counts.append(block.row_count)
        for total, part, combine in zip(self._ranges, block.ranges, (np.add, np.fmin, np.fmax), strict=True):
            combine(total, part, out=total)
        for index, profile in block.details:
            self._details[index] = self._details[index] + profile if index in self._details else profile
        self.unparsed_statistics = merge_format_statistics([self.unparsed_statistics, block.unparsed_statistics])

    def list_profiles(self) -> list[ColumnProfile]:
        profiles = [ColumnProfile()] * len(self._layout.names)
        for index, (count, minimum, maximum) in zip(self._offsets, self._ranges.T.tolist(), strict=True):
            profiles[index] = ColumnProfile(int(count), minimum, maximum, minimum, maximum)
        for index, profile in self._details.items():
            profiles[index] += profile
        return profiles

    def _count_reasons(self, unparsed: pl.DataFrame) -> dict[int, CellCounts]:
        """Return `ColumnProfile.nullified` by column index, from the distinct `unparsed` cells."""
        text = pl.col("text")
        reasons = (
            pl.when(is_declared_missing(text, self._read.missing_values))
            .then(pl.lit("declared"))
            .when(is_missing_word(text))
            .then("word:" + text.str.to_lowercase())
            .otherwise(pl.lit("unreadable"))
        )
        return count_keys([unparsed.with_columns(key=reasons)], self._file)

    def _profile_numbers(self, values: FloatArray, lines: IntArray, may_be_id: bool) -> ColumnProfile:
        """Profile `values`, which are NaN where missing."""

        def count_value(value: float) -> CellCount:
            is_equal = values == value
            return CellCount(int(np.count_nonzero(is_equal)), self._file, int(lines[is_equal.argmax()]), "")

        regular = present = values[~np.isnan(values)]
        regular_extent = extent = _compute_range(present)
        candidates = {}
        while (candidate := next((end for end in regular_extent if end in sentinels.CANDIDATES), None)) is not None:
            candidates[format_exact_number(candidate)] = count_value(candidate)
            regular = regular[regular != candidate]
            regular_extent = _compute_range(regular)
        profile = ColumnProfile(len(present), *extent, *regular_extent, sentinel_candidates=candidates)
        low, high = regular_extent
        may_exceed_scale = low in (0, 1) and (high in _OFF_SCALE_DIGITS or ("9" in candidates and high in range(9)))
        # If the first rows have every digit from 6 up, there is no gap above a rating scale.
        if may_exceed_scale and not set(range(6, int(min(extent[1], 9)) + 1)) <= set(present[:200]):
            digit_counts = {str(digit): count for digit in range(10) if (count := count_value(digit)).cell_count}
            if sum_cell_counts(digit_counts | candidates) == len(present):
                profile = replace(profile, digit_counts=digit_counts)
        if not (may_be_id and np.array_equal(present, present.round())):
            return profile
        steps = np.diff(present)
        return replace(
            profile,
            increase_count=int(np.sum(steps > 0)),
            unit_step_count=int(np.sum(steps == 1)),
            distinct_integer_count=pl.Series(present).n_unique(),
        )


def _compute_range(values: FloatArray) -> tuple[float, float]:
    return (float(values.min()), float(values.max())) if len(values) else (np.nan, np.nan)
