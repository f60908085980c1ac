"""Findings on the residuals of least squares."""

from slopewise.diagnostics.assumptions import VARIANCE_TEST_COUNT
from slopewise.inference.residuals import EXTREME_ROWS
from slopewise.model_selection.advice.modifications import Modification
from slopewise.model_selection.advice.search import TrialResult
from slopewise.narrative.context import FindingContext
from slopewise.narrative.formatting import (
    create_finding,
    format_errors_setting,
    format_inline_config,
    format_number,
    format_p_clause,
    join_sentences,
)
from slopewise.schemas.results import Finding
from slopewise.utils.strings import format_count, format_list

_WARNING_COOKS_DISTANCE = 0.1


def _describe_correction(p_value: float, corrected_p_value: float, test_count: int) -> str:
    """Return the p-value as a textbook prints it, and the corrected one that the check uses if that reads otherwise."""
    clause, corrected_clause = format_p_clause(p_value), format_p_clause(corrected_p_value)
    if test_count == 1:
        return clause
    if clause == corrected_clause:
        return f"{clause}, also with Bonferroni's correction for {test_count} tests"
    return f"{clause}; with Bonferroni's correction for {test_count} tests, {corrected_clause}"


def _report_nonlinearity(context: FindingContext) -> Finding | None:
    spec, curvature, advice = context.model.spec, context.diagnostics.curvature, context.advice
    if not (curvature and curvature.detected):
        return None
    variable = spec.target if curvature.variable is None else spec.variables[curvature.variable]
    subject = "the fitted value" if curvature.variable is None else variable.label
    term = "that lets its spline bend more" if variable.spline else f"in its power {curvature.power}"

    def is_curve_correction(trial: TrialResult) -> bool:
        if curvature.lacks_intercept:
            return Modification("intercept") in trial.modifications
        return any(
            modification.kind != "interaction" and not modification.simplifies and variable.name in modification.columns
            for modification in trial.modifications
        )

    def is_extension(trial: TrialResult) -> bool:
        return not trial.modifications[0].simplifies

    options = "`log`, `degree`, `spline` or `interactions`"
    if context.has_formula:
        options = "formulas with `log()`, `ns()` or `*`"
    fallback = f"Look at the residuals for the shape, and try {options} under `compare`."
    if trial_count := sum(map(is_extension, advice.search.trials)):
        fallback = (
            f"No remedy for it clearly lowered the error on unseen rows, in {format_count(trial_count, 'trial')}. "
            "Look at the shape of the residuals."
        )
    elif curvature.lacks_intercept:
        setting = context.format_settings(context.model.columns.terms.add_term())
        fallback = f"An intercept would do as much: set {setting}."
    p_clause = _describe_correction(curvature.uncorrected_p_value, curvature.p_value, curvature.test_count)
    return create_finding(
        "nonlinear",
        "warning",
        "The model misses a curve",
        f"The residuals curve with {subject}: a term {term} would remove {curvature.share:.0%} of the squared error in "
        f"training (F test of that term: {p_clause}). Predictions run too high in some ranges and too low in others.",
        advice.describe_recommendation(is_curve_correction) or advice.describe_recommendation(is_extension) or fallback,
        share=curvature.share,
        p_value=curvature.p_value,
        uncorrected_p_value=curvature.uncorrected_p_value,
    )


def _describe_stated_errors(context: FindingContext) -> str:
    """Name the standard errors that replace the classical ones in sentences, and the setting that selects them."""
    covariance = context.diagnostics.stated_covariance
    name = "Newey–West" if covariance.kind == "newey_west" else f"robust {covariance.kind.upper()}"
    setting = format_errors_setting(covariance.kind, covariance.lags)
    return f"The report uses {name} errors; to have them in the saved tables too, set {setting}."


def _report_unequal_variance(context: FindingContext) -> Finding | None:
    model, diagnostics, variance = context.model, context.diagnostics, context.diagnostics.variance
    if not (variance and variance.detected):
        return None

    def is_log_of_target(trial: TrialResult) -> bool:
        return any(change.kind == "log" and model.spec.target.name in change.columns for change in trial.modifications)

    has_robust_errors, affected, next_step = model.covariance_kind != "classical", "classical prediction intervals", ""
    if has_robust_errors:
        next_step = "The chosen standard errors allow for it."
    elif not model.imputed_counts:
        affected = "classical standard errors and prediction intervals"
        if diagnostics.robust_reason == "variance":
            next_step = _describe_stated_errors(context)
        elif not diagnostics.robust_reason:
            next_step = f"For standard errors that allow for it, set `errors: {diagnostics.robust_kind}`."
    if weights := model.columns.weights:
        next_step = join_sentences(next_step, f"Check that {weights} is the inverse of each row's variance.")
    interval_step = "Treat prediction intervals as rough."
    if not context.config.model.terms.errors:
        interval_step = "For predictions, `robust_lower` and `robust_upper` allow for it."
    advice = context.advice
    log_trial = advice.describe_recommendation(is_log_of_target) or advice.describe_failed_trial(is_log_of_target)
    trend = f"{variance.trend} with the fitted value" if variance.trend else "changes with the features"
    test = variance.test
    assert test.p is not None
    test_clause = (
        f"Koenker's Breusch–Pagan test on the {'fitted value' if variance.trend else 'terms'}: "
        f"χ²({test.df}) = {format_number(test.statistic, 3)}, "
        + _describe_correction(test.p, variance.p_value, VARIANCE_TEST_COUNT)
    )
    return create_finding(
        "unequal-variance",
        "note" if has_robust_errors else "warning",
        "The errors are not equally spread",
        f"The errors' variance {trend}, swinging by {variance.variation:.0%} of its mean "
        f"({test_clause}). The coefficients stand, but {affected} are too narrow in some places "
        "and too wide in others.",
        join_sentences(next_step, interval_step, log_trial),
        swing=variance.variation,
        p_value=variance.p_value,
        uncorrected_p_value=test.p,
    )


def _report_influential_rows(context: FindingContext) -> Finding | None:
    model, influence = context.model, context.diagnostics.influence
    if not (influence and influence.detected):
        return None
    row_count, full_leverage_count = len(influence.influential_rows), influence.full_leverage_count
    messages, next_step = [], "Check those rows; merge rare levels, or collect more rows like them."
    if row_count:
        rows = f"At least {row_count} rows" if row_count >= EXTREME_ROWS else format_count(row_count, "row")
        locations = format_list(map(model.format_location, influence.influential_rows), 4)
        messages.append(
            f"{rows} far from the rest {'moves' if row_count == 1 else 'move'} the fit: {locations} "
            f"(Cook's distance up to {format_number(influence.max_cooks_distance, 2)})."
        )
        robust_fit = "the Huber fit" if model.huber else "a fit that resists outliers: `huber: true`"
        if model.spec.absorption:
            robust_fit = f"a fit without {'it' if row_count == 1 else 'them'}, by `where`"
        next_step = f"Check {'that row' if row_count == 1 else 'those rows'} for slips, and compare with {robust_fit}."
        if model.headline_name == "huber":
            next_step = (
                "Check for slips. That concerns least squares: the headline, Huber's fit, resists large residuals."
            )
    if influence.first_full_leverage_row is not None:
        messages.append(
            f"{format_count(full_leverage_count, 'row')} {'sets' if full_leverage_count == 1 else 'each set'} a "
            f"coefficient alone (leverage 1), such as {model.format_location(influence.first_full_leverage_row)}. "
            "Nothing checks such a coefficient, and HC3 errors are undefined."
        )
    if context.diagnostics.robust_reason == "influence":
        next_step = join_sentences(next_step, _describe_stated_errors(context))
    is_severe = full_leverage_count or influence.max_cooks_distance > _WARNING_COOKS_DISTANCE
    return create_finding(
        "influential",
        "warning" if is_severe else "note",
        "A few rows steer the fit" if is_severe else "A few outliers nudge the fit",
        join_sentences(*messages),
        next_step,
        rows=row_count + full_leverage_count,
        cooks_distance=influence.max_cooks_distance,
    )


def _suggest_serial_errors(context: FindingContext, lag_count: int) -> str:
    model = context.model
    if context.diagnostics.allows_dependence or model.imputed_counts:
        return ""
    if context.diagnostics.robust_reason == "autocorrelation":
        return _describe_stated_errors(context)
    if not model.is_in_time_order:
        return f"Sort the file by {model.columns.order_by}, so that Newey–West errors can be had."
    setting = format_errors_setting("newey_west", lag_count)
    if model.columns.order_by:
        return f"For standard errors that allow for it, set {setting}."
    return f"If the file is in time order, {setting} gives standard errors that allow for it."


def _suggest_split(context: FindingContext) -> str:
    rows, columns = context.config.rows, context.model.columns
    if columns.split_by:
        return ""
    if rows.uses_sklearn_splits or any(holdout.last for holdout in rows.holdouts.values()):
        return "If the rows are in time order or come in groups, split them with `order_by` or `group_by` instead."
    if columns.clusters:
        return f"To keep a cluster's rows in one fold, set {format_inline_config({'group_by': columns.clusters[0]})}."
    formats = {name: column.format for name, column in context.data.columns.items()}
    dates = [name for name, format_ in formats.items() if format_.kind == "date" and not format_.ambiguity_error]
    setting = format_inline_config({"order_by": dates[0]}) if dates else "`order_by`"
    return f"If the rows are in time order, set {setting}; if they come in groups, set `group_by`."


def _report_autocorrelation(context: FindingContext) -> Finding | None:
    model, autocorrelation = context.model, context.diagnostics.autocorrelation
    if not (autocorrelation and autocorrelation.detected):
        return None
    affected = []
    if not context.diagnostics.allows_dependence and not model.imputed_counts:
        affected.append(f"{'classical' if model.covariance_kind == 'classical' else 'the chosen'} standard errors")
    if not model.columns.split_by and model.split.fold_count:
        affected.append("scores on folds that mix neighbours")
    is_positive = autocorrelation.correlation > 0
    consequence = f"So {format_list(affected)} {'claim more certainty than there is' if is_positive else 'are off'}."

    def has_season(trial: TrialResult) -> bool:
        return any(modification.kind == "season" for modification in trial.modifications)

    next_step = join_sentences(
        _suggest_serial_errors(context, autocorrelation.lags),
        _suggest_split(context),
        context.advice.describe_recommendation(has_season),
    )
    return create_finding(
        "autocorrelated",
        "warning" if affected else "note",
        "Neighbouring rows err together" if is_positive else "Neighbouring rows err in opposite ways",
        f"In the order of {model.columns.order_by or 'the file'}, each residual has a correlation of "
        f"{format_number(autocorrelation.correlation, 2)} with the one before "
        f"(Ljung–Box test at lag 1: Q = {format_number(autocorrelation.statistic, 3)}, "
        f"{format_p_clause(autocorrelation.p_value)}). {consequence if affected else 'The rows are not independent.'}",
        next_step or "Nothing more is needed. A feature that tells what neighbours share would predict better.",
        correlation=autocorrelation.correlation,
        p_value=autocorrelation.p_value,
    )


FINDINGS = (_report_nonlinearity, _report_unequal_variance, _report_influential_rows, _report_autocorrelation)
