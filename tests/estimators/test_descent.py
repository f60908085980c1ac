"""Gradient descent on R factors, against a textbook loop over the rows."""

import numpy as np
import pytest

from arrays import build_training
from helpers import build_design_matrix, make_table
from slopewise import InputError
from slopewise.config.estimators import DescentConfig, RidgeSettings, SweepSettings
from slopewise.estimators.gradient_descent import scaled_problem
from slopewise.estimators.gradient_descent.estimate import fit_descent
from slopewise.estimators.gradient_descent.objective import Objective, iter_batches
from slopewise.estimators.gradient_descent.optimisers import create_optimiser
from slopewise.estimators.gradient_descent.rate_sweep import sweep_learning_rates
from slopewise.estimators.gradient_descent.spectrum import HessianSpectrum
from slopewise.estimators.gradient_descent.steppers import ClosedFormStepper, IterativeStepper
from slopewise.estimators.ols import fit_ols
from slopewise.estimators.ridge import fit_ridge
from textbook_descent import (
    X,
    Y,
    compute_mse,
    get_shift_and_scale,
    list_batches,
    run_textbook_loop,
    unscale_weights,
)

LINEAR_OPTIMISERS = [("plain", 0), ("plain", 0.7), ("nesterov", 0.8)]
OPTIMISERS = [*LINEAR_OPTIMISERS, ("adagrad", 0), ("rmsprop", 0), ("rmsprop", 0.5), ("adam", 0)]


def build_data(x=X, y=Y, folds=0, **options):
    return build_training(x[:, 1:], y, folds=folds, **options)


def fit_arrays(data=None, scaling="none", **descent):
    data = data or build_data()
    return fit_descent(data, fit_ols(data), SweepSettings(scaling=scaling, descent=descent))


def sweep_arrays(rates="auto", data=None, scaling="none", **descent):
    data, settings = (
        data or build_data(),
        SweepSettings(scaling=scaling, descent=descent, sweep={"learning_rates": rates}),
    )
    return sweep_learning_rates(data, fit_ols(data), settings)


@pytest.mark.parametrize("scaling", ["none", "standard", "standard_sample", "minmax"])
@pytest.mark.parametrize(
    ("descent", "cost_factor"),
    [
        ({"cost": "mse", "learning_rate": 0.01}, 1),
        ({"cost": "half_mse", "learning_rate": 0.02}, 0.5),
        ({"cost": "sse", "learning_rate": 0.0002, "momentum": 0.8}, len(Y)),
        ({"cost": "half_sse", "learning_rate": 0.0005}, len(Y) / 2),
    ],
)
def test_costs_and_scalings_match_loop(scaling, descent, cost_factor):
    actual, (shift, scale) = fit_arrays(None, scaling, steps=50, **descent), get_shift_and_scale(X, scaling)
    path = run_textbook_loop((X - shift) / scale, Y, steps=50, **descent)
    assert actual.scaled_weights == pytest.approx(path[-1], rel=1e-10)
    assert actual.coefficients == pytest.approx(unscale_weights(path[-1], shift, scale), rel=1e-10)
    assert actual.run.history.loss == pytest.approx(cost_factor * compute_mse(path, (X - shift) / scale), rel=1e-10)


@pytest.mark.parametrize("schedule", [None, {"inverse_time": 0.05}, {"power": 0.25}, {"exponential": 0.97}])
@pytest.mark.parametrize(("optimiser", "momentum"), OPTIMISERS)
def test_optimisers_and_schedules_match_loop_at_each_rate(optimiser, momentum, schedule):
    descent = {"optimiser": optimiser, "momentum": momentum, "schedule": schedule}
    config, rates = DescentConfig(**descent), np.array([0.002, 0.01])
    gradient = Objective(X, Y, 1 / len(Y), np.array([0, 3, 3, 3, 3])).compute_gradient
    paths = IterativeStepper(create_optimiser(config), gradient, np.ones(5), rates, config.schedule).take_steps(40, 1)
    for index, rate in enumerate(rates):
        expected = run_textbook_loop(X, Y, rate, 40, penalty=3, start=np.ones(5), **descent)
        np.testing.assert_allclose(paths[:, index], expected, rtol=1e-9)


@pytest.mark.parametrize(("optimiser", "momentum"), LINEAR_OPTIMISERS)
def test_closed_form_steps_equal_iterative_steps(optimiser, momentum):
    config, objective = DescentConfig(optimiser=optimiser, momentum=momentum), Objective(X, Y, 1 / len(Y), np.zeros(5))
    spectrum, rates, start = HessianSpectrum.from_objective(objective, 5), np.array([1e-6, 0.003]), np.arange(5.0)
    closed_form = ClosedFormStepper(create_optimiser(config), spectrum, start @ spectrum.axes, rates)
    iterative = IterativeStepper(create_optimiser(config), objective.compute_gradient, start, rates)
    for count, stride in [(0, 1), (5, 1), (7, 11), (3, 256)]:
        actual = closed_form.take_steps(count, stride) @ spectrum.axes.T
        assert actual == pytest.approx(iterative.take_steps(count, stride), abs=1e-10)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize(("optimiser", "momentum"), OPTIMISERS)
def test_weighted_penalised_epochs_match_loop(optimiser, momentum, batch_size):
    weights = np.random.default_rng(1).integers(1, 6, len(Y)).astype(float)
    descent = {"optimiser": optimiser, "momentum": momentum, "schedule": {"power": 0.3}, "learning_rate": 0.004}
    descent |= {"penalty": 7, "start": [1, 0, 2, 0, -1]}
    actual = fit_arrays(build_data(weights=weights), epochs=6, batch_size=batch_size, shuffle=False, **descent)
    path = run_textbook_loop(X, Y, batches=list_batches(6, batch_size or len(Y)), row_weights=weights, **descent)
    losses = ((path @ X.T - Y) ** 2 @ weights + 7 * np.sum(path[:, 1:] ** 2, axis=1)) / weights.sum()
    assert actual.coefficients == pytest.approx(path[-1], rel=1e-8)
    np.testing.assert_allclose(actual.run.history.loss, losses, rtol=1e-8)
    assert actual.run.stopped_by == "epochs"


def test_random_start_is_seeded():
    expected = run_textbook_loop(X, Y, 0.01, 9, start=np.random.default_rng(0).normal(size=5))
    assert fit_arrays(learning_rate=0.01, steps=9, start="random").coefficients == pytest.approx(expected[-1])


@pytest.mark.parametrize("scaling", ["standard", "minmax"])
def test_scaling_without_intercept_does_not_shift(scaling):
    actual = fit_arrays(build_data(intercept=False), scaling, learning_rate=0.01, steps=50)
    scale = get_shift_and_scale(X, scaling)[1][1:]
    assert actual.coefficients[1:] == pytest.approx(run_textbook_loop(X[:, 1:] / scale, Y, 0.01, 50)[-1] / scale)


@pytest.mark.parametrize("rule", ["gradient_norm", "weight_change", "loss_change"])
def test_stop_rule_ends_at_first_step_below_tolerance(rule):
    actual = fit_arrays(None, "standard", learning_rate=0.05, steps=1000, stop={rule: 1e-3})
    shift, scale = get_shift_and_scale(X, "standard")
    path = run_textbook_loop(x := (X - shift) / scale, Y, 0.05, 1000)
    measures = {
        "gradient_norm": np.linalg.norm(2 / len(Y) * (path @ x.T - Y) @ x, axis=1),
        "weight_change": np.linalg.norm(np.diff(path, axis=0, prepend=np.inf), axis=1),
        "loss_change": abs(np.diff(compute_mse(path, x), prepend=np.inf)),
    }
    expected_steps = np.flatnonzero(measures[rule] < 1e-3)[0]
    assert (actual.run.steps, actual.run.stopped_by) == (expected_steps, rule)
    assert actual.scaled_weights == pytest.approx(path[expected_steps], rel=1e-10)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_patience_keeps_step_with_lowest_validation_loss(batch_size):
    table = make_table(30, noise=6, seed=2).assign(b=lambda table: table["b"] / 20)
    x, y, steps_per_epoch = build_design_matrix(table), table["y"].to_numpy(), 4 if batch_size else 1
    data = build_data(x[:14], y[:14], validation=(x[14:, 1:], y[14:]))
    descent = {"learning_rate": 0.01, "epochs": 2000, "batch_size": batch_size, "shuffle": False}
    actual = fit_arrays(data, stop={"patience": 70}, **descent)
    path = run_textbook_loop(x[:14], y[:14], 0.01, batches=list_batches(2000, batch_size or 14, 14))
    losses, best_step = compute_mse(path, x[14:], y[14:]), 0
    for step in range(0, len(path), steps_per_epoch):
        best_step = step if losses[step] < losses[best_step] else best_step
        if step - best_step == 70 * steps_per_epoch:
            break
    assert (actual.run.stopped_by, actual.run.steps, actual.run.kept_step) == ("patience", step, best_step)
    assert actual.coefficients == pytest.approx(path[best_step])
    np.testing.assert_allclose(actual.run.history.validation_loss, losses[: step + 1])


def test_each_fold_is_scaled_by_its_training_rows():
    actual = fit_arrays(build_data(folds=3), "minmax", learning_rate=0.01, steps=50)
    for fold in range(3):
        x, y = X[np.arange(len(Y)) % 3 != fold], Y[np.arange(len(Y)) % 3 != fold]
        shift, scale = get_shift_and_scale(x, "minmax")
        expected = unscale_weights(run_textbook_loop((x - shift) / scale, y, 0.01, 50)[-1], shift, scale)
        assert actual.fold_coef[fold] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("optimiser", "momentum"), LINEAR_OPTIMISERS)
def test_loop_diverges_just_above_stability_limit(optimiser, momentum):
    descent = {"optimiser": optimiser, "momentum": momentum, "penalty": 400}
    limit = fit_arrays(**descent).stability_limit
    below, above = (abs(run_textbook_loop(X, Y, ratio * limit, 600, **descent)[-1]).max() for ratio in (0.99, 1.01))
    assert below < 100 < above


@pytest.mark.parametrize("momentum", [0, 0.6])
def test_sweep_statuses_follow_stability_limit(momentum):
    limit = 2 * (1 + momentum) / np.linalg.eigvalsh(2 * X.T @ X / len(Y))[-1]
    sweep = sweep_arrays([0.5 * limit, 0.99 * limit, 1.01 * limit], momentum=momentum, learning_rate=0.5 * limit)
    assert sweep.stability_limit == pytest.approx(limit, rel=1e-12)
    assert [run.status for run in sweep.runs] == ["converged", "converged", "diverged"]


@pytest.mark.parametrize("momentum", [0, 0.6])
def test_predicted_steps_is_first_converged_step(momentum):
    descent = {"momentum": momentum, "learning_rate": 0.01}
    predicted = int(fit_arrays(steps=5, **descent).run.predicted_steps)
    statuses = [fit_arrays(steps=steps, **descent).run.status for steps in (predicted - 1, predicted)]
    assert statuses == ["unconverged", "converged"]


def test_run_stopped_at_minimum_has_one_step_count():
    run, sweep = fit_arrays(None, "standard").run, sweep_arrays(scaling="standard")
    [sweep_run] = (other for other in sweep.runs if other.learning_rate == run.learning_rate)
    runs = [run, sweep_run, sweep.scaling_trials[1].run]
    assert {count for other in runs for count in (other.steps, other.predicted_steps)} == {run.steps}


def test_sweep_histories_match_loop():
    columns = sweep_arrays([0.003, 0.02], optimiser="adam", steps=300).get_history_columns()
    for rate in (0.003, 0.02):
        expected = compute_mse(run_textbook_loop(X, Y, rate, 300, optimiser="adam"))
        np.testing.assert_allclose(columns["loss"][columns["learning_rate"] == rate], expected, rtol=1e-7)


@pytest.mark.parametrize(
    "schedule", [{"exponential": 0.5}, {"exponential": 0.95}, {"power": 2}, {"power": 0.3}, {"inverse_time": 0.01}]
)
@pytest.mark.parametrize("batch_size", [None, 8])
def test_run_is_stalled_only_if_more_steps_do_not_help(schedule, batch_size):
    descent = {"learning_rate": 0.01, "schedule": schedule, "batch_size": batch_size}
    short, long = (fit_arrays(None, "standard", steps=steps, **descent) for steps in (100, 2000))
    remaining_fraction = (long.run.loss - long.least_loss) / (short.run.loss - short.least_loss)
    assert short.run.behaviour == ("stalled" if remaining_fraction > 0.9 else "slow")


@pytest.mark.parametrize("steps", [20, 60, "auto"])
def test_schedule_with_exploding_loss_is_diverged(steps):
    run = fit_arrays(None, "standard", learning_rate=5, steps=steps, schedule={"inverse_time": 0.05}).run
    assert (run.status, run.behaviour) == ("diverged", "diverged")
    assert run.loss > 1e12


def test_large_intercept_does_not_mask_slope_error():
    data = build_data(y=Y + 5e9)
    assert fit_arrays(data, "standard", learning_rate=0.2, steps=30).run.status == "unconverged"
    assert fit_arrays(data, "standard").run.status == "converged"


@pytest.mark.parametrize("optimiser", ["plain", "nesterov", "adagrad", "rmsprop", "adam"])
@pytest.mark.parametrize(("batch_size", "tolerance"), [(None, 0.01), (8, 0.1)])
def test_auto_rate_and_steps_approach_minimum(optimiser, batch_size, tolerance):
    table = make_table(200)
    data = build_data(build_design_matrix(table), table["y"].to_numpy())
    actual = fit_arrays(data, "standard", optimiser=optimiser, batch_size=batch_size)
    assert actual.run.slope_error < tolerance
    assert np.isfinite(actual.stability_limit) == (optimiser in ("plain", "nesterov") and not batch_size)


@pytest.mark.parametrize("optimiser", ["plain", "adam"])
@pytest.mark.parametrize("penalty", [0, 2])
def test_more_terms_than_rows(optimiser, penalty):
    rng = np.random.default_rng(3)
    x, y = np.column_stack([np.ones(4), rng.normal(size=(4, 9))]), rng.normal(size=4)
    descent = {"optimiser": optimiser, "penalty": penalty, "start": list(rng.normal(size=10)), "learning_rate": 0.05}
    descent["steps"] = 1500 if optimiser == "plain" else 50
    actual = fit_arrays(build_data(x, y), **descent)
    assert actual.coefficients == pytest.approx(run_textbook_loop(x, y, **descent)[-1], rel=1e-8)
    assert actual.run.status == ("converged" if optimiser == "plain" else "unconverged")


def test_gram_decomposition_of_many_terms_matches_loop():
    rng = np.random.default_rng(4)
    x, y = np.column_stack([np.ones(300), rng.normal(size=(300, 220))]), rng.normal(size=300)
    actual = fit_arrays(build_data(x, y), learning_rate=0.1, steps=20)
    assert actual.coefficients == pytest.approx(run_textbook_loop(x, y, 0.1, 20)[-1])


def test_wide_folds_in_krylov_subspace_match_loop(monkeypatch):
    """The common factor keeps descent from converging, and the subspace has about 240 of the 401 dimensions."""
    monkeypatch.setattr(scaled_problem, "_MIN_KRYLOV_TERMS", 400)
    rng = np.random.default_rng(5)
    x = np.column_stack([np.ones(640), rng.normal(size=(640, 400)) + 4 * rng.normal(size=(640, 1))])
    y = x @ rng.normal(size=401) + rng.normal(size=640)
    subspaces, span = [], scaled_problem.span_matrix_powers
    monkeypatch.setattr(scaled_problem, "span_matrix_powers", lambda *args: subspaces.append(1) or span(*args))
    actual = fit_arrays(build_data(x, y, folds=3), "standard")
    assert (actual.run.status, len(subspaces)) == ("unconverged", 3)
    is_training = np.arange(640) % 3 != 1
    shift, scale = get_shift_and_scale(x[is_training], "standard")
    scaled = (x[is_training] - shift) / scale
    curvatures = np.linalg.eigvalsh(2 * scaled.T @ scaled / len(scaled))
    path = run_textbook_loop(scaled, y[is_training], 1.8 / (curvatures[0] + curvatures[-1]), 1000)
    assert actual.fold_coef[1] == pytest.approx(unscale_weights(path[-1], shift, scale), abs=1e-8)


def test_explicit_rate_fits_aliased_terms():
    x = np.column_stack([X[:, :3], X[:, 1] + X[:, 2]])
    actual = fit_arrays(build_data(x), learning_rate=0.005, steps=30_000)
    assert actual.run.status == "converged"
    assert actual.coefficients == pytest.approx(np.linalg.pinv(x, 1e-10) @ Y)
    assert np.isnan(fit_arrays(build_data(x)).coefficients[3])


def test_penalised_descent_converges_to_ridge():
    data = build_data(folds=4)
    actual, expected = fit_arrays(data, "standard", penalty=30), fit_ridge(data, fit_ols(data), RidgeSettings(ridge=30))
    assert (actual.run.status, actual.least_loss) == ("converged", pytest.approx(actual.run.loss))
    assert actual.coefficients == pytest.approx(expected.coefficients)
    assert actual.fold_coef == pytest.approx(expected.fold_coef)


def test_batches_span_block_boundaries():
    rows = np.arange(46.0).reshape(23, 2)
    batches = list(iter_batches(np.split(rows, [1, 1, 12, 15]), 5))
    assert [len(batch) for batch in batches] == [5, 5, 5, 5, 3]
    assert (np.concatenate(batches) == rows).all()


@pytest.mark.parametrize(
    ("descent", "message"), [({"start": [1, 2]}, "descent.start"), ({"epochs": 10**6, "batch_size": 1}, "43,000,000")]
)
def test_settings_that_do_not_suit_the_data_are_rejected(descent, message):
    with pytest.raises(InputError, match=message):
        fit_arrays(**descent)
