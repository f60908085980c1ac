"""Findings on the headline fit's scores on unseen rows, and on the validity of those scores."""

import math

from slopewise.diagnostics.generalisation import BaselineComparison, is_last_fold_early
from slopewise.narrative.context import FindingContext
from slopewise.narrative.descent import describe_convergence_fix
from slopewise.narrative.formatting import (
    SPLIT_PHRASES,
    create_finding,
    format_number,
    format_p_clause,
    format_r_squared,
    join_sentences,
)
from slopewise.schemas.results import Finding
from slopewise.utils.strings import format_count, format_list

_MIN_LOG_R2 = 0.05
_DOMINANT_ERROR_SHARE = 0.2
_SPLIT_OPENINGS = {split: phrase.capitalize() for split, phrase in SPLIT_PHRASES.items()}
_SPLIT_OPENINGS["train"] = "Even on the training rows"


def _get_headline_descent_status(context: FindingContext) -> str | None:
    """Return descent's status if it is the headline fit. A diverged fit has its own finding, and no usable scores."""
    descent = context.model.descent
    return descent.run.status if descent and context.model.headline_name == "gd" else None


def _report_back_transformed_error(context: FindingContext, baseline: BaselineComparison) -> Finding | None:
    """Report a log target that beats the mean on the log scale, but not after exponentiation."""
    model, target = context.model, context.model.spec.target
    log_metrics, log_baseline = (model.get_scores(fit).metrics[baseline.split] for fit in (model.headline_name, "mean"))
    if not (baseline.max_error_location and log_metrics.mse < log_baseline.mse and log_metrics.r2 > _MIN_LOG_R2):
        return None
    title = f"The model predicts {target.label} better than the mean, but not {target.name} itself"
    cause = "Undoing the log magnifies the misses on large values"
    next_step = f"Use it for relative errors, not for totals or large values of {target.name}."
    if baseline.max_error_share >= _DOMINANT_ERROR_SHARE:
        cause += f": {baseline.max_error_location} alone has {baseline.max_error_share:.0%} of that squared error"
        next_step = f"Check {baseline.max_error_location}. {next_step}"
    return create_finding(
        "no-better-than-mean",
        "warning",
        title,
        f"{_SPLIT_OPENINGS[baseline.split]} its R² is {format_r_squared(log_metrics.r2)} on the log scale. In the "
        f"units of {target.name}, its RMSE is {format_number(baseline.rmse)}, against "
        f"{format_number(baseline.baseline_rmse)} for always predicting the mean. {cause}.",
        next_step,
        rmse=baseline.rmse,
        baseline_rmse=baseline.baseline_rmse,
        log_r2=log_metrics.r2,
        max_error_share=baseline.max_error_share,
    )


def _report_mean_baseline(context: FindingContext) -> Finding | None:
    model, baseline, status = context.model, context.diagnostics.baseline, _get_headline_descent_status(context)
    if not (baseline and baseline.detected and model.spec.variables) or status == "diverged":  # y ~ 1 is the mean
        return None
    if finding := _report_back_transformed_error(context, baseline):
        return finding
    title, opening = "The model does no better than the mean", _SPLIT_OPENINGS[baseline.split]
    message = (
        f"{opening} its RMSE is {format_number(baseline.rmse)}, against {format_number(baseline.baseline_rmse)} for "
        "always predicting the mean."
    )
    if not math.isfinite(baseline.rmse):
        message = f"{opening} its errors are too large to be summed."
    elif baseline.p_value is not None:
        title, p_clause = "The fit could be chance", format_p_clause(baseline.p_value)
        message = f"Features with no bearing on the target could fit these rows as well (overall F test: {p_clause})."
    mean_metrics = model.get_scores("mean").in_units
    next_step = context.advice.describe_recommendation(lambda trial: trial.rmse < mean_metrics["cv"].rmse)
    ols_rmse = model.get_scores("ols").in_units[baseline.split].rmse
    if status == "unconverged" and baseline.p_value is None and ols_rmse < baseline.baseline_rmse:
        message += " Gradient descent stopped short of the minimum: "
        message += f"the closed form's RMSE is {format_number(ols_rmse)}."
        fix = context.sweep.convergence_fix if context.sweep else None
        next_step = describe_convergence_fix(fix) if fix else "Use the closed form, with `headline: ols`."
    return create_finding(
        "no-better-than-mean",
        "warning",
        title,
        message,
        f"Do not predict with it as it is. {next_step or 'Look for features that bear on the target, or use fewer.'}",
        rmse=baseline.rmse,
        baseline_rmse=baseline.baseline_rmse,
    )


def _report_last_value_baseline(context: FindingContext) -> Finding | None:
    scores = context.model.get_scores(context.model.headline_name)
    split = scores.select_split()
    rmse, last_value_rmse = scores.in_units[split].rmse, context.model.last_value_rmse.get(split, math.inf)
    if not last_value_rmse < rmse < math.inf:
        return None
    if context.diagnostics.is_perfect or _get_headline_descent_status(context) == "diverged":
        return None
    return create_finding(
        "no-better-than-last-value",
        "warning",
        "Repeating the last value does better",
        f"{_SPLIT_OPENINGS[split]} the model's RMSE is {format_number(rmse)}, against {format_number(last_value_rmse)} "
        "for predicting each row by the one before it.",
        "To predict one step ahead, add the previous value to the table as a feature. Further ahead it is not known, "
        "and this comparison does not apply.",
        rmse=rmse,
        last_value_rmse=last_value_rmse,
    )


def _report_overfit(context: FindingContext) -> Finding | None:
    overfit, advice = context.diagnostics.overfit, context.advice
    if not (overfit and overfit.detected):
        return None
    fallback = "Use fewer terms, or more rows."
    if order_by := context.model.columns.order_by:
        fallback = f"The relation may change with {order_by}: look at the residuals over time. Or use fewer terms."
    if context.model.spec.absorption and context.model.residuals.unseen_level_count:
        fallback = "Some of those rows have a level whose effect is unknown, which may be the cause."
    simplifications = join_sentences(
        advice.describe_recommendation(lambda trial: trial.modifications[0].kind == "lower degree"),
        advice.describe_recommendation(lambda trial: trial.is_penalty),
    )
    train, unseen = overfit.train, overfit.unseen
    return create_finding(
        "overfit",
        "warning",
        "The model fits its own rows far better than new ones",
        f"R² is {format_r_squared(train.r2)} on the training rows. {_SPLIT_OPENINGS[overfit.split]} it is "
        f"{format_r_squared(unseen.r2)}, and the RMSE is {format_number(unseen.rmse)} instead of "
        f"{format_number(train.rmse)}.",
        simplifications
        or advice.describe_recommendation(lambda _: True)
        or join_sentences(fallback, advice.describe_penalty_advice()),
        train_r2=train.r2,
        unseen_r2=unseen.r2,
    )


def _report_early_folds(context: FindingContext) -> Finding | None:
    model = context.model
    skipped_count, fold_count = len(model.ols.rank_deficient_folds), model.split.fold_count
    is_last_rank_deficient = is_last_fold_early(model)
    if not (skipped_count or is_last_rank_deficient):
        return None
    cause = "The rows before them cannot yet fit every term, as when a level first comes later."
    if is_last_rank_deficient:
        cause = (
            "Even the rows before the last fold cannot fit every term, as when a level first comes later. That fold is "
            "scored all the same, and may understate the model."
        )
    title = "The fold in time cannot yet fit the model"
    if skipped_count:
        scored_count = fold_count - skipped_count
        verb = "is" if scored_count == 1 else "are"
        title = f"Only the last {scored_count} of {format_count(fold_count, 'fold')} in time {verb} scored"
    return create_finding(
        "early-folds",
        "warning" if is_last_rank_deficient else "note",
        title,
        cause,
        "For scores on more of the rows, use fewer levels and terms, or a longer history.",
        folds=skipped_count,
    )


def _report_reused_training_file(context: FindingContext) -> Finding | None:
    training_hashes = {file.input.sha256 for file in context.data.data_files if file.input.sha256}
    roles = [file.input.role for file in context.data.holdout_files if file.input.sha256 in training_hashes]
    if not roles:
        return None
    return create_finding(
        "test-is-training",
        "warning",
        f"The {format_list(roles)} file is a training file",
        f"The model has seen these rows, so the {format_list(roles)} scores flatter it.",
        f"Give another file, or hold rows out with {format_list(f'`{role}: 0.2`' for role in roles)}.",
    )


def _report_divided_groups(context: FindingContext) -> Finding | None:
    if not (group_count := context.model.split.divided_group_count):
        return None
    return create_finding(
        "divided-groups",
        "note",
        "Held-out rows share groups with other rows",
        f"The condition holds out only a part of {format_count(group_count, 'group')} of "
        f"{context.model.columns.group_by}. The scores on those rows do not show how the model does on new groups.",
        "To score new groups, use a condition that is the same for all rows of a group.",
        groups=group_count,
    )


def _report_unseen_levels(context: FindingContext) -> Finding | None:
    if not (row_count := context.model.residuals.unseen_level_count):
        return None
    removal = "remove the column from the formula" if context.has_formula else "exclude the column"
    detail = "The model has no term for it, so the scores give it the average effect of the other levels."
    next_step = f"Merge rare levels, or {removal}."
    if context.model.spec.absorption:
        detail = "Its effect is unknown, so the scores use the training rows' average effect in its place."
        next_step = "The coefficients are unaffected. To score known levels only, hold out rows within each level."
    return create_finding(
        "unseen-level",
        "warning",
        f"{format_count(row_count, 'held-out row')} with a level that training lacks",
        detail,
        next_step,
        rows=row_count,
    )


def _report_unconverged_fits(context: FindingContext) -> Finding | None:
    model = context.model
    names = [name for name, fit in model.penalised.items() if not fit.converged]
    if model.huber and not model.huber.converged:
        names.append("huber")
    if not names:
        return None
    return create_finding(
        "unsettled",
        "warning" if model.headline_name in names else "note",
        f"The {format_list('Huber' if name == 'huber' else name for name in names)} fit did not settle",
        "Its iterations ended short of the minimum, so its coefficients are only approximate.",
        "Terms that nearly repeat each other, or that rest on a few rows, are the usual cause. Leave some out.",
    )


FINDINGS = (
    _report_mean_baseline,
    _report_last_value_baseline,
    _report_overfit,
    _report_early_folds,
    _report_reused_training_file,
    _report_divided_groups,
    _report_unseen_levels,
    _report_unconverged_fits,
)
