"""Cells that a workbook, frame or binary file has typed. They keep their value: marks and patterns apply to text.

A column of cells is text, numbers, or a struct of `text`, `kind` and `value`, in which a cell has a kind and a value
if it was typed. Dates are days from 1970-01-01, and times and durations are hours.
"""

import datetime as dt
import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
import polars as pl
from numpy.typing import NDArray

KINDS = pl.Enum(["number", "percent", "boolean", "date", "hours"])
MIXED = pl.Struct({"text": pl.String, "kind": KINDS, "value": pl.Float64})
MICROSECONDS_PER_DAY = 86_400_000_000
_MICROSECONDS_PER_HOUR = 3_600_000_000
_EPOCH = dt.datetime(1970, 1, 1)

type Column = pl.Series | NDArray[Any]
"""Numbers may also be an array, with NaN for missing: a NumPy call costs a small fraction of a Polars call."""
Cell = tuple[str | None, str | None, float | None]
"""Text, kind and value."""


class Percent(float):
    """A number with a percent format, in percentage points: 51 for 51%."""


def to_series(column: Column) -> pl.Series:
    return pl.Series(column, nan_to_null=True) if isinstance(column, np.ndarray) else column


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) or column.dtype.is_numeric()


def is_text(column: Column) -> TypeGuard[pl.Series]:
    return not isinstance(column, np.ndarray) and column.dtype == pl.String


def is_mixed(column: Column) -> TypeGuard[pl.Series]:
    return not isinstance(column, np.ndarray) and column.dtype == MIXED


def build_typed_cells(kind: str, values: pl.Series, text: pl.Series | None = None) -> pl.Series:
    value = pl.col("value").cast(pl.Float64)
    cell = pl.struct(
        text=pl.lit(text, pl.String), kind=pl.when(value.is_not_null()).then(pl.lit(kind, KINDS)), value=value
    )
    return values.to_frame("value").select(cell).to_series()


def from_column(column: pl.Series) -> pl.Series:
    """Convert a Polars column of any type to cells. Nested values, such as lists, become null."""
    dtype = column.dtype
    if dtype in (pl.Float64, pl.String, MIXED) or dtype.is_integer():
        return column
    if dtype.is_numeric():
        return column.cast(pl.Float64)
    if dtype == pl.Boolean:
        return build_typed_cells("boolean", column)
    if dtype in (pl.Date, pl.Datetime):
        return build_typed_cells("date", column.dt.epoch("us") / MICROSECONDS_PER_DAY)
    if dtype in (pl.Duration, pl.Time):
        return build_typed_cells("hours", column.cast(pl.Duration("us")).to_physical() / _MICROSECONDS_PER_HOUR)
    if dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if dtype == pl.Object:
        return from_objects(column.to_list())
    return pl.repeat(None, len(column), dtype=pl.String, eager=True)


def _to_cell(item: object) -> Cell:
    if item is None or isinstance(item, str):
        return item, None, None
    if isinstance(item, Percent):
        return None, "percent", item
    if isinstance(item, np.datetime64 | np.timedelta64):
        return _to_cell(item.astype(f"{item.dtype.char}8[us]").item())
    if isinstance(item, bool | np.bool_):
        return None, "boolean", float(item)
    if isinstance(item, float | Real | Decimal):
        return (None, None, None) if math.isnan(item) else (None, "number", float(item))
    if isinstance(item, dt.datetime):
        moment = item.replace(tzinfo=None) - (item.utcoffset() or dt.timedelta())
        return None, "date", (moment - _EPOCH) / dt.timedelta(days=1)
    if isinstance(item, dt.date):
        return None, "date", float((item - _EPOCH.date()).days)
    if isinstance(item, dt.time):
        return _to_cell(dt.datetime.combine(_EPOCH, item, None) - _EPOCH)
    if isinstance(item, dt.timedelta):
        return None, "hours", item / dt.timedelta(hours=1)
    return str(item), None, None


def from_objects(items: Sequence[object]) -> pl.Series:
    """Convert Python values to cells. Integral floats become integers, so that the label 2 is not spelt 2.0."""
    types = set(map(type, items)) - {type(None)}
    if types <= {str}:
        return pl.Series(items, dtype=pl.String)
    if types <= {int, float}:
        numbers = pl.Series(np.array(items, dtype=float), nan_to_null=True)
        if types == {int} and (numbers.abs() < 2.0**63).all():
            return pl.Series(items, dtype=pl.Int64)
        return numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2.0**53)).all() else numbers
    text, kinds, values = zip(*map(_to_cell, items), strict=True)
    return pl.DataFrame({"text": text, "kind": kinds, "value": values}, MIXED.to_schema()).to_struct()


def extract_text(cells: pl.Series) -> pl.Series:
    """Return the text cells, with null for each typed cell."""
    if cells.dtype == MIXED:
        return cells.struct.field("text").set(cells.struct.field("kind").is_not_null(), None)
    return cells if cells.dtype == pl.String else pl.repeat(None, len(cells), dtype=pl.String, eager=True)


def to_digit_text(cells: pl.Series) -> pl.Series:
    """Return all cells as text for parsing digit dates. Single precision stores 2021.01 as 2021.01001."""
    if cells.dtype == pl.Float64 and (is_single := (cells < 1e4) & (cells.cast(pl.Float32) == cells)).any():
        cells = cells.round_sig_figs(7).zip_with(is_single, cells)
    return to_display_text(cells)


def to_display_text(column: Column) -> pl.Series:
    """Return all cells as text for labels, names and messages. The result must not be parsed as numbers."""
    cells = to_series(column)
    if cells.dtype != MIXED:
        return (cells.fill_nan(None) if cells.dtype == pl.Float64 else cells).cast(pl.String)
    kind, value = pl.col("kind"), pl.col("value")
    number = value.cast(pl.String).str.strip_suffix(".0")
    milliseconds = (pl.when(kind == "date").then(value) * 86_400_000).round().cast(pl.Int64, strict=False)
    moment = milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    seconds = (pl.when(kind == "hours").then(value.abs()) * 3600).round().cast(pl.Int64, strict=False)
    parts = [part.cast(pl.String).str.zfill(2) for part in (seconds // 3600, seconds // 60 % 60, seconds % 60)]
    text = pl.coalesce(
        "text",
        moment.str.strip_suffix(" 00:00:00"),
        pl.when(value < 0).then(pl.lit("-")).otherwise(pl.lit("")) + pl.concat_str(parts, separator=":"),
        pl.when(kind == "boolean").then((value != 0).cast(pl.String).str.to_titlecase()),
        pl.when(kind == "percent").then(number + "%").otherwise(number),
    )
    return cells.struct.unnest().select(text).to_series().alias(cells.name)
