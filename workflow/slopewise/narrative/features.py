"""Findings on the features: leakage, collinearity, imputed values, and numbers that may be labels."""

import re

from slopewise.diagnostics.checks import PERFECT_FIT_TOLERANCE
from slopewise.inference.coefficient_table import compute_importance
from slopewise.narrative.context import FindingContext
from slopewise.narrative.formatting import create_finding, format_number, format_r_squared, join_sentences
from slopewise.schemas.results import Finding
from slopewise.utils.strings import format_count, format_list, match_names, quote, suggest_name

_TIME_NAME = re.compile(r"(?<![a-z])(t|time|trend|year|yr|quarter|month|week|day|date|period)(?![a-z])", re.IGNORECASE)


def _suggest_exclusion(context: FindingContext, names: list[str], action: str) -> str | None:
    """Return `action` with the settings that exclude the features `names`, or None if they must stay in the model."""
    is_any_required = any(_is_required_feature(context, name) for name in names)
    variables, parents = context.model.variables, context.model.features.parents
    names = [*names, *(variables[index].name for index, parent in parents.items() if variables[parent].name in names)]
    if is_any_required or set(context.model.columns.features) <= set(names):
        return None
    return context.suggest_terms(action, context.model.columns.terms.remove_columns(names))


def _is_required_feature(context: FindingContext, name: str) -> bool:
    """Return whether `name` is, or is derived from, a `focus` feature or a time trend, which advice must retain."""
    columns = context.model.columns
    return any(
        source == columns.order_by
        or any(match_names(focus, [source]) for focus in context.config.report.focus)
        or (source in context.data.columns and context.data.columns[source].format.kind == "date")
        or _TIME_NAME.search(source)
        for source in {name, *columns.get_sources(name)}
    )


def suggest_alternative_to_filling(context: FindingContext) -> str:
    """Say how to get standard errors where missing values were imputed, and which rows that drops."""
    is_explicit, names = context.config.rows.missing == "fill", list(context.model.imputed_counts)
    dropping = "set `missing: drop`, which loses every row with a gap in any feature"
    exclusion = _suggest_exclusion(context, names, "leave the filled features out")
    if not exclusion:
        return f"For standard errors and p-values, {dropping}{'' if is_explicit else ': over half of them'}."
    if is_explicit:
        return f"For standard errors and p-values, {exclusion}, which loses no row. Or {dropping}."
    # Without those features, `missing: auto` might drop the rows that lack a label.
    return f"For standard errors and p-values, {exclusion}, and set `missing: fill`. That loses no row."


def _report_imputation(context: FindingContext) -> Finding | None:
    if not (counts := context.model.imputed_counts):
        return None
    cell_count = sum(counts.values())
    return create_finding(
        "filled",
        "warning",
        "Gaps were filled, so there are no p-values",
        f"{format_count(cell_count, 'missing number')} in {format_list(counts, 4)} took the training mean. "
        "That predicts well, but biases the coefficients.",
        suggest_alternative_to_filling(context),
        cells=cell_count,
    )


def _report_constant_target(context: FindingContext) -> Finding | None:
    if not context.diagnostics.is_constant:
        return None
    return create_finding(
        "constant-target",
        "warning",
        "The target never changes",
        f"{context.model.spec.target.name} has one value in all training rows, so there is nothing to explain and R² "
        "is undefined.",
        "Check that `target` names the right column.",
    )


def _report_perfect_fit(context: FindingContext) -> Finding | None:
    model = context.model
    if not context.diagnostics.is_perfect:
        return None
    if model.ols.df_resid:
        importance = compute_importance(model)
        sources = [name for name, loss in importance.items() if loss > 1e3 * PERFECT_FIT_TOLERANCE] or list(importance)
        cause = f"the target seems to be computed from {format_list(sources, 4)}, and such a model predicts nothing"
        action = _suggest_exclusion(context, sources, "leave it out" if len(sources) == 1 else "leave them out")
        action = action or "find features that are known before the target"
        next_step = f"Unless that is an exact law or made-up data, {action}."
    else:
        cause = "with as many terms as rows, any target would fit"
        next_step = context.advice.describe_penalty_advice() or "Use fewer terms or more rows."
        if model.headline_name in model.penalised:
            next_step = f"That concerns least squares. Judge the {model.headline_name} fit on unseen rows."
    r2 = model.get_scores("ols").metrics["train"].r2
    message = f"In training, the R² of least squares is {format_r_squared(r2)}: {cause}."
    return create_finding("perfect-fit", "warning", "The fit is too good to be true", message, next_step, r2=r2)


def _report_leak(context: FindingContext) -> Finding | None:
    leak, target = context.diagnostics.leak, context.model.spec.target.name
    if not (leak and leak.detected):
        return None
    return create_finding(
        "leak",
        "warning",
        f"{leak.feature} may give the target away",
        f"Alone, it has an R² of {format_r_squared(leak.r2)} with {target}. If it is worked out from {target}, or "
        "known only afterwards, the scores will not hold in use.",
        f"If so, {_suggest_exclusion(context, [leak.feature], 'leave it out') or 'find other features'}.",
        r2=leak.r2,
    )


def _report_aliased_terms(context: FindingContext) -> Finding | None:
    term_names, sources = context.model.spec.names, context.diagnostics.alias_sources
    if not sources:
        return None
    names, first_sources = [term_names[column] for column in sources], next(iter(sources.values()))
    removal = "remove another from the formula" if context.has_formula else "exclude another"
    cause = "does not vary among the training rows"
    next_step = f"Nothing is needed. To choose which of the dependent columns stays, {removal}."
    if context.model.spec.absorption and not first_sources:
        cause = "does not vary once the fixed effects are removed"
        next_step = f"Nothing is needed: the effects control for {names[0]}. To estimate it, absorb fewer factors."
    if first_sources:
        cause = f"follows exactly from {format_list((term_names[column] for column in first_sources), 4)}"
        cause += " and the fixed effects" if context.model.spec.absorption else ""
    return create_finding(
        "aliased",
        "note",
        f"{format_count(len(names), 'term')} cannot be estimated",
        f"Left out of least squares: {format_list(names)}. {'The first' if names[1:] else 'It'} {cause}. The fitted "
        "values are the same without.",
        next_step,
        terms=len(names),
    )


def _suggest_collinearity_correction(context: FindingContext, names: list[str]) -> str:
    name = next((name for name in names if not _is_required_feature(context, name)), None)
    if name is None:
        return f"Keep {format_list(names, 4)} in the model: the intervals already show how unsure the effects are."
    action = _suggest_exclusion(context, [name], f"leave out {name}") or "leave one out"
    return f"To read the others' effects more surely, {action}."


def _report_collinearity(context: FindingContext) -> Finding | None:
    model, collinearity = context.model, context.diagnostics.collinearity
    if not (collinearity and collinearity.detected):
        return None
    names, max_vif = list(collinearity.high_vifs), max(collinearity.high_vifs.values())
    next_step = f"The headline's {model.headline_name} penalty already steadies them."
    if not (is_penalised := model.headline_name in model.penalised):
        correction = _suggest_collinearity_correction(context, names)
        next_step = join_sentences(correction, context.advice.describe_penalty_advice())
    return create_finding(
        "collinear",
        "note" if is_penalised else "warning",
        "Some features say nearly the same thing",
        f"The other features all but determine {format_list(names, 5)} (variance inflation up to "
        f"{format_number(max_vif, 3)}). Predictions for rows like these are unharmed, but those least-squares "
        "coefficients are unstable, and may even have the wrong sign.",
        next_step,
        vif=max_vif,
    )


def _report_numeric_codes(context: FindingContext) -> Finding | None:
    codes = context.diagnostics.codes
    if not (codes and codes.detected):
        return None
    value_counts = {context.model.spec.variables[index].name: count for index, count in codes.counts.items()}
    names, descriptions = list(value_counts), (f"{name} ({count} values)" for name, count in value_counts.items())
    terms = context.model.columns.terms.set_transform(names, categorical=True, powers=(1,))
    return create_finding(
        "codes",
        "note",
        f"{format_list(names, 3)} may be {'codes' if names[1:] else 'a code'} for labels",
        f"There are only a few whole numbers in {format_list(descriptions, 4)}. The model takes them for amounts, so "
        "that each step up has the same effect.",
        f"If they are labels, {context.suggest_terms('give each value a level', terms)}.",
        columns=len(names),
    )


def _report_absent_labels(context: FindingContext) -> Finding | None:
    if not (absent_labels := context.data.absent_labels):
        return None
    first_column, first_label = absent_labels[0]
    descriptions = format_list(f"{quote(label)} in {column}" for column, label in absent_labels)
    return create_finding(
        "absent-label",
        "warning",
        f"No row has the label {quote(first_label)}",
        f"An expression asks for {descriptions}, which no row has. So that comparison comes out the same on every row.",
        f"Check the spelling. {suggest_name(first_label, context.data.columns[first_column].levels)}",
        labels=len(absent_labels),
    )


def _report_target_expression(context: FindingContext) -> Finding | None:
    target = context.model.spec.target
    if not context.model.columns.terms.target.expression or context.diagnostics.has_binary_target:
        return None
    sources = format_list(target.input_formats)
    return create_finding(
        "target-expression",
        "note",
        f"Scores and predictions are of {target.name}",
        f"The target is an expression, and nothing is converted back to the units of {sources}. So its R² and RMSE "
        "cannot be compared with those of a model of another target.",
        "For the original units, apply the inverse of the expression to a prediction and to its bounds.",
    )


FINDINGS = (
    _report_target_expression,
    _report_constant_target,
    _report_perfect_fit,
    _report_leak,
    _report_imputation,
    _report_aliased_terms,
    _report_collinearity,
    _report_numeric_codes,
    _report_absent_labels,
)
