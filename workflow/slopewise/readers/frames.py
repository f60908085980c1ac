"""A pandas or Polars frame as a cell source."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import typed_cells
from slopewise.parsing.typed_cells import Column
from slopewise.readers.layout import make_named_layout
from slopewise.readers.polars_unstable import get_storage_type, unwrap_extension
from slopewise.readers.source import CellSource, InMemorySource

if TYPE_CHECKING:
    import pandas as pd

type AnyFrame = "pd.DataFrame | pl.DataFrame"

_NESTED_REASON = "it holds lists, records or bytes, not single values"
_MAX_COPIED_ROWS = 10_000  # copying a shorter column takes less time than creating a pandas Series for it
_ARRAY_TYPES = (np.dtype(np.float64), np.dtype(np.int64))
_NESTED_TYPES = (list, tuple, dict, set, frozenset, np.ndarray)


def open_frame(frame: AnyFrame, name: str, read: ReaderConfig) -> CellSource:
    """A row's line number is its one-based position. A pandas index is not a column."""
    layout = make_named_layout([_format_column_name(label) for label in frame.columns], read, name)
    if isinstance(frame, pl.DataFrame):
        columns, buffer_owner = list(map(from_polars, frame)), None
        categorical_columns, non_feature_columns = classify_columns(layout.names, frame.dtypes)
    else:
        buffer_owner = frame.copy(deep=False)  # while it exists, copy-on-write protects the shared buffers
        columns, categorical_columns, non_feature_columns = [], [], {}
        dtypes = frame.dtypes.tolist()
        arrays = dict(_iter_number_arrays(frame, dtypes) if len(frame) <= _MAX_COPIED_ROWS else ())
        for index, (column_name, dtype) in enumerate(zip(layout.names, dtypes, strict=True)):
            if (cells := arrays[index] if index in arrays else _from_pandas(frame.iloc[:, index])) is None:
                non_feature_columns[column_name] = _NESTED_REASON
                cells = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
            elif not isinstance(dtype, np.dtype) and dtype.name.startswith(("category", "dictionary")):
                categorical_columns.append(column_name)
            columns.append(cells)
    source = InMemorySource(name, layout, columns, "a frame (a row's line number is its position, from 1)")
    source.is_frame, source.buffer_owner = True, buffer_owner
    source.categorical_columns, source.non_feature_columns = categorical_columns, non_feature_columns
    return source


def _iter_number_arrays(frame: "pd.DataFrame", dtypes: list[Any]) -> Iterator[tuple[int, Column]]:
    """Yield the index and the array of each column of `_ARRAY_TYPES`, with one pandas call for each type."""
    for array_type in _ARRAY_TYPES:
        if indices := [index for index, dtype in enumerate(dtypes) if dtype == array_type]:
            yield from zip(indices, frame.take(indices, axis=1).to_numpy().T, strict=True)


def classify_columns(names: Sequence[str], dtypes: Sequence[pl.DataType]) -> tuple[list[str], dict[str, str]]:
    """Return the categorical columns, and the columns that cannot be features with the reason for each."""
    types = dict(zip(names, map(get_storage_type, dtypes), strict=True))
    nested_columns = [
        name
        for name, dtype in types.items()
        if (dtype.is_nested() or dtype == pl.Binary) and dtype != typed_cells.MIXED
    ]
    categorical_columns = [name for name, dtype in types.items() if dtype in (pl.Categorical, pl.Enum)]
    return categorical_columns, dict.fromkeys(nested_columns, _NESTED_REASON)


def from_polars(column: pl.Series) -> Column:
    """Convert a column of any type to cells. A pandas period, stored as its ordinal, becomes its first day."""
    column, extension_name, extension_metadata = unwrap_extension(column)
    if extension_name == "pandas.period":
        import pandas as pd

        frequency = json.loads(extension_metadata)["freq"]
        periods = pd.PeriodIndex.from_ordinals(column.fill_null(0).to_numpy(), freq=frequency)
        column = pl.Series(periods.start_time.to_numpy("M8[us]")).set(column.is_null(), None)
    cells = typed_cells.from_column(column)
    return cells.to_numpy() if cells.dtype in (pl.Float64, pl.Int64) and not cells.has_nulls() else cells


def _format_column_name(label: object) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _from_pandas(column: "pd.Series[Any]") -> Column | None:
    """Convert `column` to cells without pyarrow, or return None if it holds containers. Numbers are not copied."""
    import pandas as pd

    dtype = column.dtype
    if dtype in _ARRAY_TYPES:
        return column.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        codes, categories = pl.Series(column.cat.codes.to_numpy()), dtype.categories.to_series()
        cells = _from_pandas(categories)
        return pl.Series(categories.map(str).tolist() if cells is None else cells).gather(codes.set(codes < 0, None))
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(column.dt.start_time)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_pandas(column.dt.tz_convert(None))
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return typed_cells.from_column(pl.Series(column.to_numpy(f"{dtype.kind}8[us]")))
    if dtype.kind == "f":
        return column.to_numpy(float, na_value=np.nan)
    if dtype.kind in "biu":
        numpy_type = {"b": bool, "i": np.int64, "u": np.uint64}[dtype.kind]
        values = column.to_numpy(numpy_type, na_value=False if dtype.kind == "b" else 0)
        return typed_cells.from_column(pl.Series(values).set(pl.Series(column.isna().to_numpy()), None))
    objects = np.where(column.isna(), np.array(None), column.astype(object)).tolist()
    if isinstance(dtype, pd.StringDtype):
        return pl.Series(objects, dtype=pl.String)
    if any(issubclass(cell_type, _NESTED_TYPES) for cell_type in set(map(type, objects))):
        return None
    return typed_cells.from_objects(objects)
