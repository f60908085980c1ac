"""The `Run` that `slopewise.fit` and `slopewise.load` return."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import slopewise
from driving import run_file
from helpers import make_table
from slopewise.prediction import new_rows

TABLE = make_table(90)


@pytest.fixture(scope="module")
def run():
    return slopewise.fit(TABLE, "y")


def test_predict_accepts_rows_in_any_form(run):
    row, columns = TABLE.iloc[0], TABLE[:1].to_dict("list")
    forms = [row, row.to_dict(), [row.to_dict()], columns, pl.DataFrame(columns)]
    expected = smf.ols("y ~ a + b + shop", TABLE).fit().fittedvalues[0]
    assert [run.predict(form)["prediction"].item() for form in forms] == pytest.approx([expected] * 5)


def test_loaded_tables_match_results(run):
    run.save("saved")
    loaded, results = slopewise.load("saved"), run.results
    assert loaded.coefficients["estimate"].to_dict() == results.models.ols.coefficients
    assert loaded.metrics.equals(run.metrics) and loaded.dropped.empty and loaded.comparison is None
    assert loaded.findings["code"].tolist() == [finding.code for finding in results.findings]
    assert len(loaded.sweep) == len(results.sweep.runs)
    assert loaded.loss_history["step"].iloc[-1] == results.models.gd.steps
    for attribute in ("residuals", "figures"):
        with pytest.raises(slopewise.InputError, match=r"slopewise\.fit"):
            getattr(loaded, attribute)


def test_descent_tables_and_column_are_absent_without_descent():
    run = slopewise.fit(TABLE, "y", descent=False)
    assert (run.sweep, run.sweep_history, run.loss_history) == (None, None, None)
    assert "prediction_gd" not in run.predict(TABLE[:1])


def test_save_replaces_only_tracked_files(run):
    run.save("saved")
    run.save("saved")
    Path("other").mkdir()
    Path("other/model.json").write_text("user data")
    with pytest.raises(slopewise.InputError, match=r"other/model\.json"):
        run.save("other")
    assert [path.read_text() for path in Path("other").iterdir()] == ["user data"]


def test_load_warns_if_last_run_failed(recwarn):
    TABLE.to_csv("table.csv", index=False)
    run_file("table.csv", "--no-report")
    recwarn.clear()
    expected = slopewise.load("reports/table").coefficients
    assert not recwarn
    TABLE.drop(columns="y").to_csv("table.csv", index=False)
    run_file("table.csv", "--no-report", expect=2)
    with pytest.warns(UserWarning, match="Not built.*no column 'y'") as warnings:
        loaded = slopewise.load("reports/table")
    assert warnings[0].filename == __file__
    assert loaded.coefficients.equals(expected) and "Not built" in repr(loaded) and "Not built" in loaded._repr_html_()


def test_models_compare_by_value():
    model = slopewise.fit(TABLE, "y").model
    assert model == slopewise.fit(TABLE, "y").model
    assert model != model.replace_fields(r_inverse=2 * model.r_inverse)


def test_text_and_html_representations():
    run = slopewise.fit(TABLE.rename(columns={"a": "<b>"}), "y")
    assert "shop[north]" in str(run) and "&lt;b&gt;" in run._repr_html_()


def test_figures_are_matplotlib_figures(run):
    assert run.figures["loss"].axes


@pytest.mark.parametrize(("encoding", "minus_sign"), [("utf-8", "−"), ("cp1252", "-")])
def test_print_works_in_any_stdout_encoding(encoding, minus_sign):
    run = slopewise.fit(TABLE.rename(columns={"a": "数"}), "y")
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stdout:
        print(run, flush=True)
    assert f" {minus_sign} 0." in stdout.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("row_count", [0, 2000])
def test_predictions_for_frames_of_many_blocks_follow_the_coefficients(small_blocks, monkeypatch, row_count):
    monkeypatch.setattr(new_rows, "_MIN_BATCH_ROWS", 800)  # three blocks form two batches
    run, rows = slopewise.fit(make_table(), "y", features=["a", "b"]), make_table(2000, seed=1)[:row_count]
    expected = run.coefficients["estimate"] @ [np.ones(row_count), rows["a"], rows["b"]]
    actual = run.predict(pl.DataFrame({name: rows[name].to_numpy() for name in ("a", "b")}))
    assert actual["prediction"].to_numpy() == pytest.approx(expected)
    pd.testing.assert_frame_equal(actual, run.predict(rows[["a", "b"]]))
