"""Predictions for rows passed to `Run.predict`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import polars as pl

from slopewise.prediction.new_rows import predict_frame, rename_input_columns
from slopewise.schemas.model import StoredModel
from slopewise.utils.strings import normalize_text


def _to_pandas(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pl.DataFrame):
        # `to_pandas` would need pyarrow.
        array_types = (pl.Float32, pl.Float64, pl.Int32, pl.Int64)
        return pd.DataFrame(
            {item.name: item.to_numpy() if item.dtype in array_types else item.to_list() for item in rows}
        )
    if isinstance(rows, pd.Series) or (
        isinstance(rows, Mapping) and not any(map(pd.api.types.is_list_like, rows.values()))
    ):
        return pd.DataFrame([rows])
    return rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows)


def predict_table(model: StoredModel, rows: Any) -> pd.DataFrame:
    """Append the output columns to `rows`: a frame, one row as a mapping, a mapping of columns, or a list of rows."""
    frame = _to_pandas(rows)
    names = [normalize_text(str(name)) for name in frame.columns]
    blocks = predict_frame(model, rows if isinstance(rows, pl.DataFrame) else frame, "the frame")
    outputs = pl.concat(block_outputs for block_outputs, _ in blocks)
    output_arrays = {column.name: column.to_numpy() for column in outputs.with_columns(pl.col("note").fill_null(""))}
    new_names = {
        name: new_name
        for name, new_name in zip(frame.columns, rename_input_columns(model, names), strict=True)
        if name in output_arrays
    }
    return frame.rename(columns=new_names).assign(**output_arrays)
