"""The cost of gradient descent against the step: for one run, for other rates and scalings, and for other models."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.ticker import MaxNLocator

from slopewise.narrative.descent import (
    BEHAVIOUR_LABELS,
    explain_missing_stability_limit,
    explain_non_convergence,
    format_stability_limit,
)
from slopewise.narrative.formatting import count_distinguishing_digits, format_number
from slopewise.report.figures.contours import RUN_COLOURS
from slopewise.report.plotting.chart import Chart, Line
from slopewise.report.plotting.curve_labels import add_curve_labels
from slopewise.report.plotting.style import BLUE, FOREGROUND, GREEN, HEIGHT, MUTED, ORANGE, RED, TICK_STEPS
from slopewise.schemas.descent import DescentFit, DescentRun, SweepResult
from slopewise.utils.serialization import FloatArray, IntArray
from slopewise.utils.strings import format_count

_STATUS_COLOURS = {"converged": BLUE, "unconverged": ORANGE, "diverged": RED}
_MAX_SWEEP_CURVES = 10
_MIN_RATE_RATIO = 1.5
_MIN_DRAWN_STEPS = 50
_MIN_RELATIVE_EXCESS, _MAX_RELATIVE_EXCESS = 1e-12, 1e4  # a smaller excess cost is rounding error


def draw_loss_curve(fit: DescentFit) -> Chart:
    run, history = fit.run, fit.run.history
    indices = _subsample_steps(len(history.step))
    indices = indices[history.loss[indices] < 1e30 * history.loss[0]]
    chart, steps = _create_cost_chart("Cost against iteration", fit), history.step[indices]
    chart.add_caption("The cost after each step; the dashed line is the least possible.")
    create_line = partial(Line, steps, marker="o" if len(indices) < 40 else "", marker_size=4)
    label = "Descent" if history.validation_loss is None else "Training"
    chart.add_layer(create_line(history.loss[indices], _STATUS_COLOURS[run.status], label=label))
    if history.validation_loss is not None:
        chart.add_layer(create_line(history.validation_loss[indices], GREEN, label="Validation"))
        best = np.nanargmin(history.validation_loss)
        lowest_loss = format_number(history.validation_loss[best])
        chart.add_caption(f"The lowest validation cost recorded is {lowest_loss}, at step {history.step[best]:,}.")
    chart.add_layer(Line(None, fit.least_loss, FOREGROUND, "--", width=1, label="Least possible"))
    if run.kept_step < run.steps:
        chart.add_layer(Line(run.kept_step, None, MUTED, ":", width=1.2, label="Weights kept"))
    else:
        chart.add_caption(explain_non_convergence(fit))
    if 0 < 100 * fit.least_loss < history.loss[indices].max():
        chart.y.set_log_scale()
        chart.add_caption("The cost is on a log scale.")
    return chart


def draw_sweep_curves(fit: DescentFit, sweep: SweepResult, has_auto_rates: bool) -> Chart:
    main_rate, min_loss = fit.run.learning_rate, fit.least_loss
    runs = _select_sweep_runs(sweep, main_rate, min_rate_ratio=_MIN_RATE_RATIO if has_auto_rates else 1)
    step_count, initial_loss = _count_drawn_steps(runs, min_loss, has_auto_rates), runs[0].history.loss[0]
    has_diverged = any(run.is_diverging for run in runs)
    loss_range = max(initial_loss - min_loss, 1e-6 * initial_loss)
    low = 0 if min_loss < initial_loss / 2 else min_loss - 0.05 * loss_range
    high = initial_loss + (0.6 if has_diverged else 0.15) * loss_range

    chart, curves = _create_cost_chart("The cost at each learning rate", fit, HEIGHT + 30), []
    chart.x.set_limits(-0.02 * step_count, step_count)
    chart.y.set_limits(low - 0.02 * loss_range, high)
    chart.add_layer(Line(None, min_loss, MUTED, ":", width=1, label="Least possible"))
    digits = count_distinguishing_digits([run.learning_rate for run in runs], 3)
    other_colours = [colour for colour in RUN_COLOURS if colour != BLUE]
    for index, run in enumerate(runs):
        indices = _subsample_steps(int(np.searchsorted(run.history.step, step_count, side="right")))
        x, y = run.history.step[indices], np.fmin(run.history.loss[indices], high + 100 * loss_range)
        is_main = run.learning_rate == main_rate
        colour = RED if run.is_diverging else BLUE if is_main else other_colours[index % len(other_colours)]
        style = "--" if run.is_diverging else "-"
        curves.append(Line(x, y, colour, style, width=2.6 if is_main else 1.3, z_order=3 if is_main else 2))
        chart.add_layer(curves[-1])
    add_curve_labels(chart, curves, [f"α = {format_number(run.learning_rate, digits)}" for run in runs], floor=min_loss)

    if len(runs) < len(sweep.runs):
        chart.add_caption(f"One curve each for {len(runs)} of the {len(sweep.runs)} learning rates α.")
    else:
        chart.add_caption("One curve for each learning rate α.")
    if any(run.learning_rate == main_rate for run in runs):
        chart.add_caption("The thick one is this report's own run.")
    if has_diverged:
        chart.add_caption("The dashed red ones diverge.")
    if step_count < (max_steps := max(run.steps for run in runs)):
        chart.add_caption(f"These are the first {step_count:,} of up to {format_count(max_steps, 'iteration')}.")
    return chart


def draw_sweep_outcomes(fit: DescentFit, sweep: SweepResult) -> Chart:
    chart = _create_excess_chart("Where each rate ended", "learning rate")
    chart.y.set_limits(_MIN_RELATIVE_EXCESS / 10, 10 * _MAX_RELATIVE_EXCESS)
    for (behaviour, label), marker in zip(BEHAVIOUR_LABELS.items(), "os^Dpv+x", strict=True):
        if runs := [run for run in sweep.runs if run.behaviour == behaviour]:
            x = [run.learning_rate for run in runs]
            y = [_compute_relative_excess(run, fit.least_loss)[-1] for run in runs]
            chart.add_layer(Line(x, y, _STATUS_COLOURS[runs[0].status], "", marker=marker, label=label))
    if math.isfinite(sweep.stability_limit):
        chart.add_layer(Line(sweep.stability_limit, None, FOREGROUND, "--", width=1, label="Limit"))
        limit, best_rate = format_stability_limit(sweep.stability_limit), format_number(sweep.best_rate)
        if best_rate == format_number(sweep.stability_limit):
            best_rate = "just under that"
        chart.add_caption(
            f"Past the stability limit, {limit}, each step overshoots by more than it corrects. In the long run the"
            f" fastest rate is {best_rate}."
        )
    else:
        chart.add_caption(explain_missing_stability_limit(fit.config))
    chart.add_caption("Runs beyond the chart are drawn at its edge.")
    return chart


def draw_scaling_trials(sweep: SweepResult, note: str) -> Chart:
    chart, outcomes = _create_excess_chart("Unscaled against scaled", "iteration + 1"), []
    chart.y.set_limits(2 * _MIN_RELATIVE_EXCESS, 10)
    for trial, label, colour in zip(sweep.scaling_trials, ("Unscaled", "Scaled"), (ORANGE, BLUE), strict=True):
        chart.add_layer(_create_excess_line(trial.run, trial.least_loss, colour, label))
        step_count = trial.run.predicted_steps
        steps = format_count(int(step_count), "step") if math.isfinite(step_count) else "over a trillion steps"
        outcomes.append(f"{steps} {label.lower()}, at the rate {format_number(trial.run.learning_rate, 3)}")
    chart.add_caption(f"From zero, plain descent converges in {outcomes[0]}; and in {outcomes[1]}.")
    chart.add_caption("Each rate was chosen for it.", note)
    return chart


def draw_compared_losses(fits: Mapping[str, DescentFit]) -> Chart:
    chart, outcomes = _create_excess_chart("The race, step by step", "iteration + 1"), []
    for (name, fit), colour in zip(fits.items(), RUN_COLOURS, strict=False):
        chart.add_layer(_create_excess_line(fit.run, fit.least_loss, colour, name))
        behaviour = BEHAVIOUR_LABELS[fit.run.behaviour].lower()
        outcomes.append(f"{name}: {behaviour} after {format_count(fit.run.steps, 'step')}")
    chart.add_caption(f"Both scales are logarithmic. How each ended – {'; '.join(outcomes)}.")
    return chart


def _subsample_steps(count: int) -> IntArray:
    """Return up to 300 indices below `count`, dense enough for both a linear and a log axis."""
    indices = np.concatenate([np.geomspace(1, count, 150) - 1, np.linspace(0, count - 1, 150)])
    return np.unique(indices.round()).astype(int)


def _select_sweep_runs(sweep: SweepResult, main_rate: float, min_rate_ratio: float) -> list[DescentRun]:
    """Return the run at `main_rate` and evenly spaced others, whose rates differ by more than `min_rate_ratio`."""
    runs = sorted(sweep.runs, key=lambda run: run.learning_rate)
    selected = [run for run in runs if run.learning_rate == main_rate][:1]
    for index in np.unique(np.linspace(0, len(runs) - 1, _MAX_SWEEP_CURVES).round()).astype(int):
        run = runs[index]
        rates = (other.learning_rate for other in selected if other.is_diverging == run.is_diverging)
        if all(max(run.learning_rate / rate, rate / run.learning_rate) > min_rate_ratio for rate in rates):
            selected.append(run)
    return sorted(selected, key=lambda run: run.learning_rate)


def _count_drawn_steps(runs: list[DescentRun], min_loss: float, has_auto_rates: bool) -> int:
    """Return all steps if the user set the rates and the length, otherwise about 3× the median steps to a 90% fall."""
    max_steps = max(1, *(run.steps for run in runs))
    if not has_auto_rates and any(run.stopped_by in ("steps", "epochs") for run in runs):
        return max_steps
    step_counts = []
    for run in (run for run in runs if not run.is_diverging):
        has_fallen = _compute_relative_excess(run, min_loss) < 0.1
        step_counts.append(run.history.step[has_fallen.argmax()] if has_fallen.any() else run.steps)
    median = sorted(step_counts)[len(step_counts) // 2] if step_counts else 0
    return min(max_steps, max(_MIN_DRAWN_STEPS, int(float(f"{3 * median:.1g}"))))


def _compute_relative_excess(run: DescentRun, min_loss: float) -> FloatArray:
    """Return `(loss − min_loss) / (initial loss − min_loss)` at each recorded step, clipped to the drawable range."""
    losses = run.history.loss
    excess = (losses - min_loss) / max(losses[0] - min_loss, _MIN_RELATIVE_EXCESS * losses[0], 1e-300)
    return np.asarray(np.clip(np.nan_to_num(excess, nan=np.inf), _MIN_RELATIVE_EXCESS, _MAX_RELATIVE_EXCESS))


def _create_cost_chart(title: str, fit: DescentFit, height: int = HEIGHT) -> Chart:
    chart = Chart(title, "iteration", f"cost ({fit.config.cost})", height)
    chart.x.locator = MaxNLocator(6, steps=TICK_STEPS, integer=True)
    return chart


def _create_excess_chart(title: str, x_label: str) -> Chart:
    chart = Chart(title, x_label, "share of the way down still to go")
    chart.x.set_log_scale()
    chart.y.set_log_scale()
    return chart


def _create_excess_line(run: DescentRun, min_loss: float, colour: str, label: str) -> Line:
    indices = _subsample_steps(len(run.history.step))
    excess = _compute_relative_excess(run, min_loss)[indices]
    return Line(run.history.step[indices] + 1, excess, colour, width=1.5, label=label)
