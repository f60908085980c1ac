"""Counts of cells by category, each with its first example. They merge across blocks and files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.utils.serialization import IntArray
from slopewise.utils.strings import quote

MAX_STRAY_FRACTION = 0.1
"""Cells in another format are typing errors below this fraction of a column, and a conflict from it."""
_MIN_PATTERN_CELLS = 3


class CellCount(NamedTuple):
    """A number of cells, with the location and text of the first."""

    cell_count: int
    file: str
    line: int
    text: str

    @property
    def location(self) -> str:
        return f"{self.file}, line {self.line}"


CellCounts = dict[str, CellCount]


def add_count(counts: CellCounts, key: str, count: CellCount) -> None:
    """Add `count` to `counts[key]`, keeping the earlier example."""
    if existing := counts.get(key):
        first = count if count.file == existing.file and count.line < existing.line else existing
        count = CellCount(existing.cell_count + count.cell_count, *first[1:])
    counts[key] = count


def merge_counts(parts: Iterable[CellCounts]) -> CellCounts:
    merged: CellCounts = {}
    for part in parts:
        for key, count in part.items():
            add_count(merged, key, count)
    return merged


def get_cell_count(counts: CellCounts, key: str) -> int:
    return counts[key].cell_count if key in counts else 0


def sum_cell_counts(counts: CellCounts) -> int:
    return sum(count.cell_count for count in counts.values())


def is_majority(counts: CellCounts, key: str) -> bool:
    """Return whether `key` counts over half of the filled cells."""
    return 2 * get_cell_count(counts, key) > get_cell_count(counts, "filled")


def is_pattern(cell_count: int, total_count: int) -> bool:
    """Return whether `cell_count` cells among `total_count` are too many to be typing errors."""
    return cell_count >= min(_MIN_PATTERN_CELLS, MAX_STRAY_FRACTION * total_count)


def select_by_prefix(counts: CellCounts, prefix: str) -> CellCounts:
    """Return the counts whose key starts with `prefix`, without the prefix, in descending order."""
    matches = [(key.removeprefix(prefix), count) for key, count in counts.items() if key.startswith(prefix)]
    return dict(sorted(matches, key=lambda match: -match[1].cell_count)) if matches else {}


def stack_columns(columns: Mapping[int, pl.Series], lines: IntArray) -> pl.DataFrame:
    """Return the non-null cells of `columns`, keyed by index, in long format: `column`, `text` and `line`."""
    stacked = {
        "column": np.array(list(columns), np.int64).repeat(len(lines)),
        "text": pl.concat(columns.values(), rechunk=True) if columns else pl.Series(dtype=pl.String),
        "line": np.tile(lines, len(columns)),
    }
    return pl.DataFrame(stacked).drop_nulls("text")


def count_distinct_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Group stacked `cells` into `column`, `text`, the number of `cells` and the first `line`, in row order."""
    return cells.group_by("column", "text", maintain_order=True).agg(
        cells=pl.len().cast(pl.Int64), line=pl.col("line").first()
    )


def count_keys(keyed_frames: Iterable[pl.DataFrame], file: str) -> dict[int, CellCounts]:
    """Return the counts by column index of frames of distinct cells that have a `key` column."""
    counts = defaultdict[int, CellCounts](dict)
    if frames := [frame for frame in keyed_frames if frame.height]:
        groups = pl.concat(frames, how="diagonal").drop_nulls("key").group_by("column", "key", maintain_order=True)
        example = pl.col("text").get(pl.col("line").arg_min())
        for column, key, cell_count, line, text in groups.agg(pl.sum("cells"), pl.min("line"), example).rows():
            counts[column][key] = CellCount(cell_count, file, line, text[:200])
    return counts


def format_conflict_error(name: str, dominant: CellCount, other: CellCount, advice: str) -> str:
    """Return the error for column `name` when its cells are written in two ways, with an example of each."""
    return (
        f"{other.location}: column {quote(name)} has {quote(other.text)} here and {quote(dominant.text)} "
        f"on line {dominant.line}{'' if dominant.file == other.file else f' of {dominant.file}'}. {advice}"
    )
