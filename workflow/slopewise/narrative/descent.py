"""The sentences about gradient descent, shared by the report, the terminal and the findings."""

import json
import math
from collections.abc import Mapping
from decimal import ROUND_DOWN, Context

from slopewise.config.estimators import DEFAULT_MOMENTUM, DescentConfig, OptimiserName
from slopewise.narrative.context import FindingContext
from slopewise.narrative.formatting import count_distinguishing_digits, create_finding, format_number, join_sentences
from slopewise.schemas.descent import STABILITY_TOLERANCE, ConvergenceFix, DescentFit, DescentRun
from slopewise.schemas.fits import DescentResult
from slopewise.schemas.model_spec import INTERCEPT
from slopewise.schemas.results import Finding, Results
from slopewise.utils.strings import format_count

BEHAVIOUR_LABELS = {
    "converged": "Converged",
    "slow": "Still descending",
    "overshooting": "Overshooting",
    "hovering": "Hovering",
    "stalled": "Stalled",
    "bouncing": "Bouncing",
    "unstable": "Will diverge",
    "diverged": "Diverged",
}
_STOP_REASONS = {
    "steps": "it had taken the steps that were asked for",
    "epochs": "it had made the passes that were asked for",
    "minimum": "it had arrived at the minimum",
    "step_limit": "that is the most that `steps: auto` takes here",
    "divergence": "its cost had blown up",
    "gradient_norm": "the gradient's norm had fallen under `stop.gradient_norm`",
    "weight_change": "a step had moved the weights by less than `stop.weight_change`",
    "loss_change": "a step had changed the cost by less than `stop.loss_change`",
    "patience": "the validation cost had not fallen for as long as `stop.patience` allows",
}
_OPTIMISER_LABELS: dict[OptimiserName, str] = {
    "plain": "plain descent",
    "nesterov": "Nesterov",
    "adagrad": "Adagrad",
    "rmsprop": "RMSprop",
    "adam": "Adam",
}
_UPDATE_RULES: dict[OptimiserName, list[str]] = {
    "plain": ["v ← β v + g", "w ← w − α v"],
    "nesterov": ["v ← β v + g", "w ← w − α (g + β v)"],
    "adagrad": ["s ← s + g²", "w ← w − α g ÷ (√s + 10⁻¹⁰)"],
    "rmsprop": ["s ← 0.99 s + 0.01 g²", "v ← β v + g ÷ (√s + 10⁻⁸)", "w ← w − α v"],
    "adam": [
        "v ← β v + (1 − β) g",
        "s ← 0.999 s + 0.001 g²",
        "w ← w − α [v ÷ (1 − βᵗ⁺¹)] ÷ (√[s ÷ (1 − 0.999ᵗ⁺¹)] + 10⁻⁸)",
    ],
}
_DECAY_FORMATS = {"inverse_time": " ÷ (1 + {:g} t)", "power": " ÷ (t + 1)^{:g}", "exponential": " × {:g}^t"}
_MAX_TERMINAL_TERMS = 12
_TERMINAL_DIGITS = 7


def format_stability_limit(limit: float, digits: int = 4) -> str:
    """Format `limit` rounded down, so that a learning rate typed from the text does not diverge."""
    # The tolerance shows a limit of 1 that was computed as 0.9999999999999998 as 1.
    rounded = Context(digits, ROUND_DOWN).create_decimal_from_float(limit * (1 + STABILITY_TOLERANCE / 2))
    return format_number(float(rounded), digits)


def _describe_minimum(penalty: float) -> str:
    return "the exact minimum of its penalised cost" if penalty else "the closed form's answer"


def describe_descent_status(results: Results) -> str:
    """Return one sentence on how descent ended, or '' under `descent: false`."""
    if not (gd := results.models.gd):
        return ""
    run = f"{format_count(gd.steps, 'step')} at a learning rate of {format_number(gd.learning_rate, 3)}"
    return {
        "converged": f"Gradient descent reached {_describe_minimum(gd.penalty)} after {run}.",
        "unconverged": f"Gradient descent had not reached {_describe_minimum(gd.penalty)} after {run}.",
        "diverged": f"Gradient descent diverged, in {run}.",
    }[gd.status]


def describe_stop_reason(run: DescentResult | DescentRun) -> str:
    if not run.stopped_by:
        return ""
    reason = f"It stopped because {_STOP_REASONS[run.stopped_by]}."
    if run.kept_step == run.steps:
        return reason
    return f"{reason} It kept the weights of step {run.kept_step:,}, the best in validation."


def format_optimiser_name(config: DescentConfig) -> str:
    """Return a name such as "Adam" or "plain descent with momentum 0.9"."""
    label, momentum = _OPTIMISER_LABELS[config.optimiser], config.effective_momentum
    if momentum != DEFAULT_MOMENTUM.get(config.optimiser, 0) or config.optimiser == "nesterov":
        return f"{label} with momentum {momentum:g}"
    return label


def describe_descent_config(fit: DescentFit, row_count: int) -> str:
    """Return one sentence on the settings of the run on `row_count` training rows."""
    config, scaling = fit.config, fit.scaling
    start = {"zeros": "zero", "random": "random weights"}.get(str(config.start), "the given weights")
    clauses = [f"It ran {format_optimiser_name(config)} from {start}", f"on the cost `{config.cost}`"]
    if config.penalty:
        clauses[-1] += f" with a penalty of {format_number(config.penalty, 6)}"
    clauses.append("with unscaled terms" if scaling == "none" else f"with the scaling `{scaling}`")
    if batch_size := config.get_batch_size(row_count):
        order = "shuffled" if config.shuffle else "unshuffled"
        clauses.append(f"in {order} batches of {format_count(batch_size, 'row')}")
    if config.schedule:
        kind, value = config.schedule.kind_and_value
        clauses.append(f"and lowered the rate by the schedule `{kind}: {value:g}`")
    return f"{', '.join(clauses)}."


def format_update_rule(config: DescentConfig, rate: float) -> list[str]:
    """Return the equations of one step, with the gradient g after t steps. All operations are elementwise."""
    momentum = config.effective_momentum
    equations = _UPDATE_RULES[config.optimiser] if momentum or config.optimiser != "plain" else ["w ← w − α g"]
    constants = f"α = {format_number(rate, 6)}"
    if config.schedule:
        kind, value = config.schedule.kind_and_value
        constants += _DECAY_FORMATS[kind].format(value)
    return [*equations, f"{constants}, β = {momentum:g}" if "β" in "".join(equations) else constants]


def explain_missing_stability_limit(config: DescentConfig) -> str:
    if config.optimiser not in ("plain", "nesterov"):
        return f"{_OPTIMISER_LABELS[config.optimiser]} sizes its own steps, so it has no stability limit."
    cause = "Under a schedule" if config.schedule else "With mini-batches"
    return f"{cause}, no single rate separates the runs that converge from those that diverge."


def _format_term_values(by_term: Mapping[str, float], omitted_term: str | None = None) -> str:
    entries = [
        f"{term} {format_number(value, _TERMINAL_DIGITS)}"
        for term, value in by_term.items()
        if term != omitted_term and not math.isnan(value)
    ]
    if len(entries) > _MAX_TERMINAL_TERMS:
        entries[_MAX_TERMINAL_TERMS:] = [f"and {len(entries) - _MAX_TERMINAL_TERMS:,} more in results.json"]
    return "; ".join(entries)


def format_descent_lines(results: Results) -> list[str]:
    """Return the terminal's lines. If any descent setting was changed, they include the costs and the weights."""
    if not (gd := results.models.gd):
        return []
    if gd.is_automatic:
        return [describe_descent_status(results)]
    first, last, least = (format_number(loss, _TERMINAL_DIGITS) for loss in (gd.first_loss, gd.loss, gd.least_loss))
    lines = [
        f"{describe_descent_status(results)} {describe_stop_reason(gd)}",
        f"Its cost ({gd.cost}): {first} at the start, {last if math.isfinite(gd.loss) else 'overflowed'} at the end;"
        f" the least possible is {least}.",
    ]
    if math.isfinite(gd.loss):
        lines.append(f"Its coefficients: {_format_term_values(gd.coefficients)}")
        if gd.scaling != "none":
            lines.append(f"Its scaled weights: {_format_term_values(gd.scaled_weights)}")
            lines.append(f"Shifts: {_format_term_values(gd.shifts, INTERCEPT)}")
            lines.append(f"Scales: {_format_term_values(gd.scales, INTERCEPT)}")
    return lines


def explain_non_convergence(fit: DescentFit) -> str:
    """Return why the run has not converged, or '' if it has."""
    run, rate, limit = fit.run, fit.run.learning_rate, fit.stability_limit
    if run.behaviour == "diverged" and not rate > limit:  # the limit can be NaN
        transient = "The rate is within the stability limit, so this is a swing that would die down."
        return join_sentences("Its cost ended above its start.", transient if rate < limit else "")
    digits = count_distinguishing_digits([rate, limit], 4) if run.is_diverging else 4
    limit_text = format_stability_limit(limit, digits)
    past_limit = f"The rate {format_number(rate, digits)} is past the stability limit of {limit_text}"
    return {
        "converged": "",
        "slow": "The cost is still falling." if run.steps else "",
        "overshooting": "The rate is stable, but the steps overshoot the minimum and have to swing back.",
        "hovering": "The cost has stopped falling steadily: steps of this size keep the weights moving about.",
        "stalled": "The schedule has lowered the rate so far that more steps would bring it little nearer.",
        "bouncing": f"The rate is exactly the stability limit of {limit_text}, so the weights bounce for ever.",
        "unstable": f"{past_limit}. The weights have a lower cost than the start, but more steps would raise it"
        " without end.",
        "diverged": f"{past_limit}, so each step overshoots further than the last.",
    }[run.behaviour]


def describe_convergence_fix(fix: ConvergenceFix | None) -> str:
    """Return the changes as config to paste, and how the run ended with them."""
    if not fix:
        return "None of the simple changes that could be tried made it converge. The closed form is exact."
    changes = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fix.changes.items()}
    entries = [f"{key.removeprefix('descent.')}: {value}" for key, value in changes.items() if key != "scaling"]
    settings = [f"`scaling: {changes['scaling']}`"] if "scaling" in changes else []
    settings += [f"`descent: {{{', '.join(entries)}}}`"] if entries else []
    outcome = f"it ends {_format_percent(fix.slope_error)} away"
    if fix.status == "converged":
        sets_length = any(isinstance(fix.changes.get(f"descent.{key}"), int) for key in ("steps", "epochs"))
        outcome = "it converges" if sets_length else f"it has converged after {format_count(fix.steps, 'step')}"
    return f"With {' and '.join(settings)}, and all else as it is, {outcome}."


def _format_percent(fraction: float) -> str:
    return f"{format_number(100 * fraction, 2)}%"


def _report_non_convergence(context: FindingContext) -> Finding | None:
    fit = context.model.descent
    if not fit or fit.run.status == "converged":
        return None
    next_step = describe_convergence_fix(context.sweep.convergence_fix if context.sweep else None)
    if fit.run.status == "unconverged":
        return _build_unconverged_finding(fit, next_step, is_headline=context.model.headline_name == "gd")
    return create_finding(
        "diverged",
        "warning",
        "Gradient descent diverged",
        f"{explain_non_convergence(fit)} The closed form is not affected.",
        next_step,
        learning_rate=fit.run.learning_rate,
        stability_limit=fit.stability_limit,
    )


def _build_unconverged_finding(fit: DescentFit, next_step: str, is_headline: bool) -> Finding:
    run, title = fit.run, "Gradient descent stopped short of the minimum"
    message = (
        f"After {format_count(run.kept_step, 'step')} at the rate {format_number(run.learning_rate, 3)}, its slopes are"
        f" {_format_percent(run.slope_error)} away from {_describe_minimum(fit.config.penalty)}, and its cost is"
        f" {format_number(run.loss - fit.least_loss, 3)} above the least possible."
    )
    if run.stopped_by not in ("steps", "epochs", "step_limit") or run.kept_step < run.steps:
        message = join_sentences(message, describe_stop_reason(run).replace("`", ""))  # a message is plain text
    if run.is_stopped_early:
        title = "Gradient descent stopped early, by design"
        next_step = "Nothing is needed: that is what `patience` is for."
    else:
        message = join_sentences(message, explain_non_convergence(fit))
    is_relied_on = is_headline or fit.config.learning_rate != "auto"
    is_warning = run.is_diverging or (run.stopped_by == "step_limit" and is_relied_on)
    return create_finding(
        "unconverged",
        "warning" if is_warning else "note",
        title,
        message,
        next_step,
        slope_error=run.slope_error,
        predicted_steps=run.predicted_steps,
    )


FINDINGS = (_report_non_convergence,)
