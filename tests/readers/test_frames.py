"""pandas and Polars frames: typed cells keep their values, and text is parsed as in a file."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import slopewise
from helpers import make_table
from ingestion import write_table
from reader_helpers import get_columns, make_input, read_columns, read_shard
from slopewise.ingest.file_ingestion import ingest_file
from slopewise.ingest.table import merge_shards


def test_frame_matches_its_csv_and_writes_no_file(small_blocks):
    frame = make_table(2000).assign(day=pd.date_range("2024-01-01", periods=2000), flag=np.arange(2000) % 3 == 0)
    frame = frame.assign(price=[f"${number},000.50" for number in range(1, 501)] * 4).set_axis(range(2000, 0, -1))
    frame.loc[7, "a"] = np.nan
    frame.to_csv("table.csv", index=False)
    assert read_columns(frame) == read_columns("table.csv")
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([Decimal("1.125"), "2,5", 6.093]), [1.125, 2.5, 6.093]),
        (pd.Series([1, None, 3], dtype="Int64"), [1, None, 3]),
        (pd.Series([1.5, None, 3], dtype="Float32"), [1.5, None, 3]),
        (pd.Series([True, None, False], dtype="boolean"), [1, None, 0]),
        (pd.Series([True, None, False]), [1, None, 0]),
        (pd.to_timedelta(["36h", None, "90min"]), [36, None, 1.5]),
        (pd.to_datetime(["1970-01-02 06:00+06:00", None, "1970-01-03 18:00+06:00"]), [1, None, 2.5]),
        (pd.period_range("1970-01", periods=3, freq="M"), [0, 31, 59]),
        (pd.Series([dt.date(1970, 1, 3), pd.NaT, dt.datetime(1970, 1, 1, 12)], dtype=object), [2, None, 0.5]),
        (pd.Series([dt.time(6), dt.time(18, 30), None]), [6, 18.5, None]),
        (pd.Series(["06:00", "", "18:30"]), [6, None, 18.5]),
        (pd.Categorical([4, None, 6]), ["4", None, "6"]),
        (pd.Categorical(["1,5", "2,5", "1,5"]), ["1,5", "2,5", "1,5"]),
        (pd.cut([1, 7, 2], [0, 5, 10]), ["(0, 5]", "(5, 10]", "(0, 5]"]),
        (pl.Series([Decimal("1.125"), None, Decimal("2")]), [1.125, None, 2]),
        (pl.Series([dt.time(6), dt.time(18, 30), None]), [6, 18.5, None]),
        (pl.Series([dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)]), [2, None, -1]),
        (pl.Series(["1", "2", None], dtype=pl.Categorical), ["1", "2", None]),
    ],
)
def test_typed_columns_keep_their_values(column, expected):
    frame_type = pl.DataFrame if isinstance(column, pl.Series) else pd.DataFrame
    columns = read_columns(frame_type({"x": column, "share": ["55,7 %", "1,5 %", "3 %"], "y": [1.0, 5.0, 2.0]}))
    assert (columns["x"], columns["share"]) == (expected, [55.7, 1.5, 3])


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("bool", [True, None, False], [1, None, 0]),
        ("int8", [1, None, 3], [1, None, 3]),
        ("uint64", [1, None, 3], [1, None, 3]),
        ("float", [1.5, None, 3], [1.5, None, 3]),
        ("string", ["a", None, "b"], ["a", None, "b"]),
        ("date32", [dt.date(1970, 1, 3), None, dt.date(1970, 1, 1)], [2, None, 0]),
        ("timestamp[us, tz=UTC]", [dt.datetime(1970, 1, 3, 6), None, dt.datetime(1970, 1, 1)], [2.25, None, 0]),
        ("duration[s]", [dt.timedelta(hours=36), None, dt.timedelta(minutes=90)], [36, None, 1.5]),
        ("null", [None] * 3, [None] * 3),
    ],
)
def test_arrow_columns_with_nulls(dtype, values, expected):
    pytest.importorskip("pyarrow", reason="pyarrow is no dependency; only users who have it can pass these types")
    frame = pd.DataFrame({"x": pd.Series(values, dtype=f"{dtype}[pyarrow]"), "y": [1.0, 5.0, 2.0]})
    assert read_columns(frame)["x"] == expected


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([[1], [2], None]),
        pd.Series([np.arange(2), np.arange(2), np.ones(2)]),
        pd.Series([{"a": 1}, {"a": 2}, "none"]),
        pl.Series([[1], [2], None]),
        pl.Series([{"a": 1}, {"a": 2}, None]),
        pl.Series([[1, 2], [2, 3], None], dtype=pl.Array(pl.Int64, 2)),
    ],
)
def test_nested_columns_are_not_features(column):
    frame_type = pl.DataFrame if isinstance(column, pl.Series) else pd.DataFrame
    frame = frame_type({"tags": column, "x": [1.0, 2.0, 4.0], "y": [1.0, 5.0, 2.0]})
    assert list(read_shard(frame).non_feature_columns) == ["tags"]
    run = slopewise.fit(frame, "y", folds=0, descent=False)
    assert list(run.coefficients.index) == ["(intercept)", "x"]
    assert run.predict(frame)["prediction"].notna().all()


def test_categorical_target_is_numeric():
    assert read_columns(pd.DataFrame({"x": [1.5, 2, 4], "y": pd.Categorical([3, 1, 5])}))["y"] == [3, 1, 5]


def test_typed_test_rows_ignore_training_decimal_comma():
    training = pd.DataFrame({"x": ["1,5", "2.000,5", "3,25"], "y": [1.5, 2000.5, 3.25]})
    run = slopewise.fit(training, "y", folds=0, test=pd.DataFrame({"Y": [1.125, 2], "x": [1.125, 2]}))
    assert run.metrics.loc[("ols", "test"), "rmse"] == pytest.approx(0, abs=1e-9)


def test_later_change_to_frame_does_not_affect_blocks():
    frame = make_table()
    expected, shard = frame["a"].tolist(), read_shard(frame)
    frame.loc[3, "a"] = 1000.0
    assert get_columns(shard)["a"] == expected


def test_single_precision_sentinel_is_missing_in_parquet_but_not_in_frame():
    frame = pl.DataFrame({"x": np.float32([*np.linspace(0.5, 1.5, 20), -9.99]), "y": np.arange(21.0) ** 0.5})
    frame.write_parquet("table.parquet")
    assert read_columns("table.parquet")["x"][20] is None
    assert read_columns(frame)["x"][20] == pytest.approx(-9.99)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, lambda columns: write_table(pd.DataFrame(columns))])
def test_profiles_of_many_blocks_match_numpy(convert, small_blocks):
    values = np.random.default_rng(0).normal(500, 100, (30, 700)).round(3)
    values[3, :300], values[4, 650], values[5, 10], values[6, 420] = np.nan, np.inf, -np.inf, -999
    columns = {f"x{index}": column for index, column in enumerate(values)} | {"y": np.arange(700) * 3}
    table_input = make_input(convert(columns))
    profiles = ingest_file(table_input).profiles
    for name, column in columns.items():
        finite, profile = column[np.isfinite(column)], profiles[name]
        assert (profile.non_null_count, profile.minimum, profile.maximum) == (len(finite), min(finite), max(finite))
        assert profile.unreadable_count == np.isinf(column).sum()
        assert list(profile.sentinel_candidates) == (["-999"] if name == "x6" else [])


def test_duplicate_rows_may_have_nans_with_different_bits():
    frame = pd.DataFrame({"x": [np.nan, -np.nan, 1.0, 2.0], "y": [5.0, 5.0, 5.0, 7.0]})
    table_input = make_input(frame)
    assert merge_shards([ingest_file(table_input)], [table_input]).count_duplicates() == (1, False)


def test_typed_digit_dates_are_found_after_leading_placeholders():
    days = pd.date_range("2024-01-01", periods=150).strftime("%Y%m%d").astype(int).tolist()
    pl.DataFrame({"date": [0] * 6 + days, "y": np.arange(156.0)}).write_parquet("table.parquet")
    assert read_columns("table.parquet")["date"][5:8] == [None, 19_723, 19_724]
