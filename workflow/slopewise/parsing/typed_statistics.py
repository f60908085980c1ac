"""The format statistics of typed cells. The numbers of all columns are examined as one matrix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import date_statistics, digit_dates, numbers, serial_dates, typed_cells
from slopewise.parsing.cell_counts import (
    CellCount,
    CellCounts,
    add_count,
    count_distinct_cells,
    count_keys,
    stack_columns,
)
from slopewise.parsing.typed_cells import Column
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray

_NUMBER_KEYS = ("filled", "number", "typed:number")
_BARE_KEYS = {*_NUMBER_KEYS, "zero"}
_KEYS_BY_KIND = {"number": ["number"], "percent": ["number", "unit:|%"], "boolean": ["boolean"]}
_DATE_SAMPLE_SIZE = 16


def has_only_typed_numbers(counts: CellCounts) -> bool:
    """Return whether the column has typed numbers and nothing else to interpret, as most columns of a frame do."""
    return "typed:number" in counts and counts.keys() <= _BARE_KEYS


def compute_typed_statistics(
    columns: Mapping[int, Column], lines: IntArray, file: str, config: ReaderConfig
) -> dict[int, CellCounts]:
    """Return the statistics of the typed cells of numeric or `MIXED` `columns`, whose rows are at `lines` of `file`."""
    statistics = defaultdict[int, CellCounts](dict)

    def count_cells(index: int, keys: Iterable[str], mask: BoolArray) -> None:
        if cell_count := int(np.count_nonzero(mask)):
            column, row = columns[index], int(mask.argmax())
            text = typed_cells.to_display_text(column[row : row + 1])[0] if index in mixed else str(column.item(row))
            for key in keys:
                add_count(statistics[index], key, CellCount(cell_count, file, int(lines[row]), text))

    def count_mixed_cells(index: int, cells: pl.Series) -> FloatArray:
        """Return the cells of the kind `number`, with NaN for the others."""
        counts, kinds, values = statistics[index], cells.struct.field("kind"), cells.struct.field("value").to_numpy()
        for kind in kinds.drop_nulls().unique(maintain_order=True):
            keys = ["filled", f"typed:{kind}", *_KEYS_BY_KIND.get(kind, [])]
            count_cells(index, keys, kinds.eq_missing(kind).to_numpy())
        for bucket in serial_dates.list_buckets(values[kinds.eq_missing("date").to_numpy()]):
            counts[f"span:typed:{bucket}"] = counts["typed:date"]
        values = np.where(kinds.eq_missing("number").to_numpy(), values, np.nan)
        if count := counts.get("typed:number"):
            distinct_values = np.unique(values[np.isfinite(values)])
            digit_count = len(f"{abs(distinct_values).max(initial=0):.0f}".lstrip("0"))
            counts[f"digits:{digit_count}:|"] = count
            counts["distinct"] = count._replace(cell_count=len(distinct_values))
            count_cells(index, ["decimals"], values > np.floor(values))
            count_cells(index, ["negative"], values < 0)
            count_cells(index, ["small"], abs(values) <= 1)
        return values

    mixed = {index: column for index, column in columns.items() if typed_cells.is_mixed(column)}
    values = np.empty((len(columns), len(lines)))
    for row, (index, column) in enumerate(columns.items()):
        values[row] = count_mixed_cells(index, mixed[index]) if index in mixed else column
        if index not in mixed and (cell_count := len(column) if isinstance(column, np.ndarray) else column.count()):
            first = CellCount(cell_count, file, lines.item(0), str(column.item(0)))
            statistics[index] = dict.fromkeys(_NUMBER_KEYS, first)
    indices = np.array(list(columns), int)
    zero_codes = {f"zero:{code:g}": code for code in numbers.parse_setting_values(config.zero_values)}
    for key, code in {"zero": 0, **zero_codes}.items():
        is_code = values == code
        for row in np.flatnonzero(is_code.any(axis=1)).tolist():
            count_cells(indices.item(row), [key], is_code[row])
    date_indices = list(columns) if config.date_format else [*mixed, *indices[_may_be_digit_dates(values)].tolist()]
    date_columns = {index: columns[index] for index in date_indices if "typed:number" in statistics[index]}
    for index, counts in count_keys(_classify_dates(date_columns, lines, config), file).items():
        statistics[index] |= counts
    return statistics


def _may_be_digit_dates(values: FloatArray) -> BoolArray:
    """Return which of the columns `values` (columns, rows) match a digit date in a quarter of a sample of rows."""
    sample = values[:, :: max(1, values.shape[1] // _DATE_SAMPLE_SIZE)]
    text = typed_cells.to_digit_text(pl.Series(sample.ravel()))
    is_match = text.str.contains(digit_dates.PATTERN).cast(pl.Float64).to_numpy().reshape(sample.shape)
    return np.asarray(np.nansum(is_match - 0.25, axis=1) >= 0)


def _classify_dates(columns: Mapping[int, Column], lines: IntArray, config: ReaderConfig) -> Iterator[pl.DataFrame]:
    """Classify the dates that the typed cells of `columns` can be, with one call for all columns of a type."""
    by_type = defaultdict[pl.DataType, dict[int, pl.Series]](dict)
    for index, series in zip(columns, map(typed_cells.to_series, columns.values()), strict=True):
        by_type[series.dtype][index] = series
    for group in by_type.values():
        cells = stack_columns(group, lines)
        cells = cells.filter(typed_cells.extract_text(cells["text"]).is_null())
        digits = cells.with_columns(text=typed_cells.to_digit_text(cells["text"])).drop_nulls("text")
        yield from date_statistics.classify_numeric_dates(count_distinct_cells(digits), config.date_format)
