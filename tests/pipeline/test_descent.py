"""Gradient descent through `slopewise.fit`."""

import numpy as np
import pandas as pd
import pytest

import slopewise
from helpers import build_design_matrix, make_table, solve_least_squares, to_array
from slopewise import InputError
from textbook_descent import (
    TABLE,
    X,
    Y,
    compute_mse,
    get_shift_and_scale,
    list_batches,
    run_textbook_loop,
)


def test_defaults_converge_and_sweep_has_every_status():
    results = slopewise.fit(TABLE, "y", degree={"a": 3}).results
    assert results.models.gd.coefficients == pytest.approx(results.models.ols.coefficients, rel=1e-5)
    assert results.models.gd.is_automatic
    assert {run.status for run in results.sweep.runs} == {"converged", "unconverged", "diverged"}


def test_results_have_scaled_weights_and_history():
    run = slopewise.fit(TABLE, "y", scaling="standard_sample", descent={"learning_rate": 0.1, "steps": 9})
    gd, (shift, scale) = run.results.models.gd, get_shift_and_scale(X, "standard_sample")
    path = run_textbook_loop((X - shift) / scale, Y, 0.1, 9)
    for by_term, expected in ((gd.shifts, shift), (gd.scales, scale), (gd.scaled_weights, path[-1])):
        assert to_array(by_term) == pytest.approx(expected)
    assert run.loss_history["loss"].tolist() == pytest.approx(compute_mse(path, (X - shift) / scale))
    assert (gd.first_loss, gd.is_automatic) == (pytest.approx(np.mean(Y**2)), False)


@pytest.mark.parametrize("steps", [3, 400, "auto"])
def test_diverged_run_is_reported(steps):
    descent, rows = {"learning_rate": 50, "steps": steps}, [{"a": 1, "b": 1, "shop": "east"}]
    run = slopewise.fit(TABLE, "y", descent=descent, predict=rows)
    run.save("output")
    assert run.results.models.gd.status == "diverged"
    assert "diverged" in [finding.code for finding in run.results.findings]


@pytest.mark.parametrize("batch_size", [1, 7])
def test_mini_batches_follow_seeded_shuffle(batch_size):
    descent = {"batch_size": batch_size, "steps": 30, "learning_rate": 0.01}
    gd = slopewise.fit(TABLE, "y", scaling="none", descent=descent, folds=0).results.models.gd
    generator = np.random.default_rng(0)
    order = np.concatenate([generator.permutation(len(Y)) for _ in range(5)])
    path = run_textbook_loop(X, Y, 0.01, batches=order[: 30 * batch_size].reshape(30, batch_size))
    assert to_array(gd.coefficients) == pytest.approx(path[-1], rel=1e-10)


def test_unshuffled_batches_span_files_chunks_and_folds(small_blocks):
    table = make_table(700).assign(b=lambda table: table["b"] / 20)
    table[:333].to_csv("1.csv", index=False)
    table[333:].to_csv("2.csv", index=False)
    descent = {"learning_rate": 0.01, "epochs": 2, "batch_size": 32, "shuffle": False}
    settings = {"scaling": "none", "descent": descent, "folds": {"count": 2, "shuffle": False}}
    gd = slopewise.fit(["1.csv", "2.csv"], "y", **settings).results.models.gd
    x, y = build_design_matrix(table), table["y"].to_numpy()
    expected = run_textbook_loop(x, y, 0.01, batches=list_batches(2, 32, 700))[-1]
    assert to_array(gd.coefficients) == pytest.approx(expected, rel=1e-9)
    for is_scored, rmse in zip([np.arange(700) < 350, np.arange(700) >= 350], gd.fold_rmse, strict=True):
        path = run_textbook_loop(x[~is_scored], y[~is_scored], 0.01, batches=list_batches(2, 32, 350))
        assert rmse**2 == pytest.approx(compute_mse(path, x[is_scored], y[is_scored])[-1], rel=1e-9)


def test_shuffled_chunks_approach_minimum(small_blocks):
    table = make_table(1000)
    gd = slopewise.fit(table, "y", descent={"batch_size": 32}, folds=2).results.models.gd
    expected = solve_least_squares(build_design_matrix(table), table["y"])
    assert to_array(gd.coefficients) == pytest.approx(expected, rel=0.1)
    assert gd.metrics["cv"].rmse < 1.1


@pytest.mark.parametrize(
    "descent", [{}, {"learning_rate": 0.1}, {"optimiser": "adam"}, {"batch_size": 2, "steps": 50}, {"penalty": 1}]
)
def test_fold_with_all_zero_features_and_no_intercept(descent):
    table = pd.DataFrame({"x": [0] * 9 + [2], "z": 0, "y": range(10)})
    run = slopewise.fit(table, "y", features=["x", "z"], intercept=False, descent=descent)
    assert run.results.models.gd.metrics["cv"].mse == pytest.approx(np.mean(np.arange(10) ** 2))
    if not descent:
        assert "loss" in run.figures


def test_disabled_descent_omits_fit_and_sweep():
    results = slopewise.fit(TABLE, "y", descent=False).results
    assert (results.models.gd, results.sweep) == (None, None)
    assert results.models.ols == slopewise.fit(TABLE, "y", descent=True).results.models.ols


@pytest.mark.parametrize(
    "settings",
    [{"headline": "gd"}, {"require": {"gd.steps": {"max": 9}}}, {"sweep": {"learning_rates": [0.1]}}],
)
def test_disabled_descent_rejects_dependent_settings(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))}.*descent: false"):
        slopewise.fit(TABLE, "y", descent=False, **settings)
