"""A block of cells: consecutive rows of a source, with their line numbers and flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.parsing.typed_cells import Column
from slopewise.utils.serialization import FloatArray, IntArray

type FlagArray = NDArray[np.int8]
type PlainColumns = Mapping[int, str | None]
"""By index, the columns that are expected to hold plain numbers, each with its decimal mark (None for integers)."""


class RowFlag(IntEnum):
    """From EXTRA_FIELDS on, the row's cells may be in the wrong columns."""

    NONE = 0
    EMPTY = 1
    HEADER = 2
    TRAILING_COMMENT = 3
    EXTRA_FIELDS = 4
    MISSING_FIELDS = 5
    TRUNCATED = 6
    UNBALANCED_QUOTES = 7


@dataclass(frozen=True)
class CellBlock:
    columns: Sequence[Column]
    lines: IntArray
    flags: FlagArray
    numbers: FloatArray | None = None
    """The matrix whose rows are the `PlainColumns`, if the reader has parsed them."""
    records: pl.Series | None = None
    """Each row's source text, if that was requested and is unquoted CSV."""

    def __len__(self) -> int:
        return len(self.lines)

    def select_rows(self, rows: slice | IntArray) -> "CellBlock":
        records = None if self.records is None else self.records[rows]
        return CellBlock([column[rows] for column in self.columns], self.lines[rows], self.flags[rows], None, records)


def make_block(columns: Sequence[Column], first_line: int) -> CellBlock:
    """Return `columns` as a block with consecutive line numbers and no row flags."""
    row_count = len(columns[0])
    columns = [np.ascontiguousarray(column) if isinstance(column, np.ndarray) else column for column in columns]
    return CellBlock(columns, np.arange(first_line, first_line + row_count), np.zeros(row_count, np.int8))
