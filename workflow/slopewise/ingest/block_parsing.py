"""Parsing a block of cells into values. Columns are identified by their index in the source."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.parsing import typed_cells
from slopewise.parsing.column_parser import parse_cells
from slopewise.parsing.format_statistics import SPREADSHEET_ERROR, is_missing_word
from slopewise.parsing.numbers import parse_setting_values
from slopewise.readers.blocks import CellBlock, FlagArray, PlainColumns, RowFlag
from slopewise.readers.head_rows import HeadRow
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils.serialization import FloatArray, IntArray

IDENTIFIER_SUFFIX = "\x1fid"
"""Appended to the name of a numeric id column, it addresses the ids as written. No header can contain it."""

_NO_UNPARSED_CELLS = pl.DataFrame(schema={"column": pl.Int64, "text": pl.String, "line": pl.Int64})


class NumberSummary(NamedTuple):
    """For each numeric column, statistics of its non-missing values. Without any, the minimum and maximum are NaN."""

    counts: IntArray
    sums: FloatArray
    minima: FloatArray
    maxima: FloatArray


@dataclass(frozen=True)
class ParsedBlock:
    lines: IntArray
    flags: FlagArray
    numbers: FloatArray
    """(numeric columns, rows), with NaN for missing."""
    offsets: Mapping[int, int]
    """By column index, each numeric column's position in `numbers`."""
    text: dict[int, pl.Series]
    """The trimmed cells of the text columns, and the ids of numeric id columns as they are written."""
    unparsed: pl.DataFrame
    """`column`, `text` and `line` of the non-empty cells that became null."""
    shared_numbers: Sequence[FloatArray] = ()
    """If not empty, arrays that equal `numbers` and share the source's memory, so that storing them takes none."""

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def labels(self) -> dict[int, pl.Series]:
        """The text columns, without the numeric id columns."""
        return {index: column for index, column in self.text.items() if index not in self.offsets}

    @cached_property
    def summary(self) -> NumberSummary:
        with np.errstate(all="ignore"):
            counts, sums = np.full(len(self.numbers), len(self)), self.numbers.sum(axis=1)
            if (has_missing := np.isnan(sums)).any():
                is_present = ~np.isnan(incomplete := self.numbers[has_missing])
                counts[has_missing] = np.count_nonzero(is_present, axis=1)
                sums[has_missing] = np.where(is_present, incomplete, 0).sum(axis=1)
        minima, maxima = (extremum.reduce(self.numbers, axis=1, initial=np.nan) for extremum in (np.fmin, np.fmax))
        return NumberSummary(counts, sums, minima, maxima)

    def drop_lines(self, lines: Sequence[int] | IntArray) -> "ParsedBlock":
        if not len(lines):
            return self
        rows = np.flatnonzero(~np.isin(self.lines, lines))
        text = {index: column[rows] for index, column in self.text.items()}
        unparsed = self.unparsed.filter(~np.isin(self.unparsed["line"], lines))
        return ParsedBlock(self.lines[rows], self.flags[rows], self.numbers.take(rows, 1), self.offsets, text, unparsed)


def concatenate_blocks(blocks: Sequence[ParsedBlock]) -> ParsedBlock:
    if len(blocks) == 1:
        return blocks[0]
    return ParsedBlock(
        lines=np.concatenate([block.lines for block in blocks]),
        flags=np.concatenate([block.flags for block in blocks]),
        numbers=np.hstack([block.numbers for block in blocks]),
        offsets=blocks[0].offsets,
        text={index: pl.concat(block.text[index].cast(pl.String) for block in blocks) for index in blocks[0].text},
        unparsed=pl.concat(block.unparsed for block in blocks),
    )


def is_declared_missing(text: pl.Expr, missing_values: Sequence[str]) -> pl.Expr:
    """Match the cells that equal one of `missing_values`, as text or as a number."""
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    return text.is_in(list(missing_values)) | number.is_in(parse_setting_values(missing_values))


def flag_repeated_headers(cells: CellBlock, header_rows: list[HeadRow]) -> FlagArray:
    """Return the flags of `cells`, with `RowFlag.HEADER` for the rows that repeat one of `header_rows`."""
    flags = cells.flags.copy()
    for header in header_rows:
        names = {index: text for index, text in enumerate(header.cells[: len(cells.columns)]) if text}
        if any(typed_cells.is_numeric(cells.columns[index]) and not header.is_value[index] for index in names):
            continue  # a column with a numeric type cannot contain its name
        if all(header.is_value[index] and len(text) < 4 for index, text in names.items()):
            continue  # 0, 1, 2 may also be an observation
        rows = np.arange(len(cells))
        for index, text in names.items():
            column = typed_cells.to_series(cells.columns[index][rows])
            if column.dtype.is_numeric():
                is_name = column == pl.Series([text]).cast(pl.Float64, strict=False)
            else:
                to_text = typed_cells.to_display_text if header.is_value[index] else typed_cells.extract_text
                is_name = to_text(column).str.strip_chars(" \t\ufeff").str.to_lowercase() == text.lower()
            if not len(rows := rows[is_name.arg_true()]):
                break
        flags[rows] = RowFlag.HEADER
    return flags


@dataclass(frozen=True)
class BlockParser:
    formats: Sequence[ColumnFormat]
    header_rows: list[HeadRow]
    missing_values: Sequence[str]
    identifier_indices: Collection[int]
    """The numeric columns whose cells are also kept as they are written."""
    plain_columns: PlainColumns
    """The columns that the reader may convert to numbers itself."""

    @cached_property
    def offsets(self) -> dict[int, int]:
        indices = (index for index, column_format in enumerate(self.formats) if column_format.is_numeric)
        return {index: offset for offset, index in enumerate(indices)}

    @cached_property
    def _sentinels(self) -> list[float]:
        return parse_setting_values(self.missing_values)

    @cached_property
    def _keeps_numbers(self) -> list[bool]:
        """For each column, whether a finite typed number is its own value."""
        return [entry.kind == "number" and not (self._sentinels or entry.zero_values) for entry in self.formats]

    def parse(self, cells: CellBlock) -> ParsedBlock:
        columns, row_count = list(cells.columns), len(cells)
        batches: dict[object, dict[int, pl.Series]] = {}  # one call parses all columns of a format and type
        for index, (column, keeps_numbers) in enumerate(zip(columns, self._keeps_numbers, strict=True)):
            if not (keeps_numbers and isinstance(column, np.ndarray)):
                series = typed_cells.to_series(column)
                batches.setdefault((self.formats[index], series.dtype), {})[index] = series
        text: dict[int, pl.Series] = {}
        unparsed, numbers = [_NO_UNPARSED_CELLS], cells.numbers
        for batch in batches.values():
            indices = list(batch)
            raw, values = self._parse_column(pl.concat(batch.values()), self.formats[indices[0]])
            if values.null_count() > raw.null_count():
                unparsed.append(_list_unparsed_cells(raw, values, indices, cells.lines))
            if indices[0] in self.offsets:
                numbers = None
                for index, array in zip(indices, values.to_numpy().reshape(len(indices), row_count), strict=True):
                    columns[index] = array
            else:
                text |= {index: values.slice(position * row_count, row_count) for position, index in enumerate(indices)}
        arrays = [np.asarray(columns[index]) for index in self.offsets]
        if numbers is None:
            numbers = np.array(arrays, float).reshape(len(arrays), row_count)
        for index in self.identifier_indices:
            text[index] = self._parse_identifiers(
                typed_cells.to_series(cells.columns[index]), numbers[self.offsets[index]]
            )
        flags = flag_repeated_headers(cells, self.header_rows)
        block = ParsedBlock(cells.lines, flags, numbers, self.offsets, text, pl.concat(unparsed), arrays)
        if np.isinf(np.append(block.summary.minima, block.summary.maxima)).any():
            # Arrays bypass `_parse_column`, which lists an infinity as an unparsed cell. Series do not.
            return self.parse(replace(cells, columns=list(map(typed_cells.to_series, cells.columns))))
        return block

    def _parse_column(self, cells: pl.Series, column_format: ColumnFormat) -> tuple[pl.Series, pl.Series]:
        """Return `cells` with null for NaN, and their values."""
        if column_format.is_numeric:
            values = parse_cells(cells, column_format)
            if not math.isfinite(values.sum()):
                cells = cells.fill_nan(None) if cells.dtype == pl.Float64 else cells  # frames write NaN for missing
                values = values.set(~values.is_finite(), None)
        else:
            cells = typed_cells.to_display_text(cells)
            values = cells.str.strip_chars()
            values = values.set((values == "") | values.str.contains(SPREADSHEET_ERROR), None)
        if self.missing_values and not cells.dtype.is_numeric():
            is_declared = typed_cells.to_display_text(cells).str.strip_chars().is_in(list(self.missing_values))
            values = values.set(is_declared.fill_null(False), None)
        if self._sentinels and column_format.kind == "number":
            values = values.set(values.is_in(self._sentinels).fill_null(False), None)
        return cells, values

    def _parse_identifiers(self, cells: pl.Series, numbers: FloatArray) -> pl.Series:
        """Return the ids as integers or trimmed text. Where `numbers` are NaN, `12A` is an id and `NA` is null."""
        ids = cells if cells.dtype.is_integer() else typed_cells.to_display_text(cells).str.strip_chars()
        if cells.dtype == pl.Float64:
            ids = ids.str.strip_suffix(".0")  # another file may store the same ids as integers
        if not len(rows := np.flatnonzero(np.isnan(numbers))):
            return ids
        text = pl.first().cast(pl.String)
        is_missing = is_missing_word(text) | is_declared_missing(text, self.missing_values)
        is_missing |= text.str.contains(f"^$|{SPREADSHEET_ERROR}")
        return ids.clone().scatter(rows[ids[rows].to_frame().select(is_missing.arg_true()).to_series()], None)


def _list_unparsed_cells(cells: pl.Series, values: pl.Series, indices: list[int], lines: IntArray) -> pl.DataFrame:
    """Return `ParsedBlock.unparsed` for the concatenated `cells` and `values` of the columns `indices`."""
    positions = (values.is_null() & cells.is_not_null()).arg_true()
    columns, rows = np.divmod(positions.to_numpy(), len(lines))
    text = typed_cells.to_display_text(cells[positions]).str.strip_chars()
    return pl.DataFrame({"column": np.array(indices)[columns], "text": text, "line": lines[rows]}).filter(text != "")
