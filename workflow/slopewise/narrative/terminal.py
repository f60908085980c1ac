"""The summary that the command prints, and that is the `repr` of a run."""

import math
import textwrap

from slopewise.narrative.answer import MAX_EXPANDED_WARNINGS, MODEL_NAMES, SPLIT_NAMES, get_target_name
from slopewise.narrative.choice import describe_model_choice
from slopewise.narrative.descent import format_descent_lines
from slopewise.narrative.equation import format_equation, get_equation_note
from slopewise.narrative.formatting import (
    SPLIT_PHRASES,
    describe_standard_errors,
    format_config,
    format_number,
    format_number_to_margin,
    format_p_clause,
    format_r_squared,
    format_test_columns,
    join_sentences,
)
from slopewise.narrative.groups import format_group_lines
from slopewise.narrative.linear_tests import describe_requested_tests
from slopewise.schemas.fits import DescentResult, PenalisedResult
from slopewise.schemas.model_spec import INTERCEPT
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_count, format_list, normalize_text

_MAX_PRINTED_TERMS = 20
"""A model with more terms prints its intercept and its leading terms."""
_MAX_NAME_LENGTH = 40
_MAX_FORMULA_LENGTH = 500
_ALWAYS_EXPANDED_CODES = ("encoding-guessed", "sentinel")  # these findings may have changed the values that were read


def _elide_name(name: str) -> str:
    """Shorten the middle of a long name, as the levels of one feature differ only at the end."""
    name, half = normalize_text(name), _MAX_NAME_LENGTH // 2
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: half - 3]}...{name[-half:]}"


def _format_coefficient_lines(results: Results) -> list[str]:
    """Return a title and the aligned table. Its errors and intervals are those that the sentences use."""
    ols = results.models.ols
    inference, terms = ols.stated or ols, list(ols.coefficients)
    title = "Coefficients" if results.headline == "ols" else "Coefficients of the closed form"
    if len(terms) > _MAX_PRINTED_TERMS:
        terms = [term for term in terms if term == INTERCEPT or term in ols.leading_terms] or terms[:_MAX_PRINTED_TERMS]
        title += f" (the leading {len(terms)} of {len(ols.coefficients):,})"
    errors = (inference.errors or ols).standard_errors
    estimates = {term: format_number_to_margin(ols.coefficients[term], errors[term]) for term in terms}
    columns = {"Estimate": ["aliased" if math.isnan(ols.coefficients[term]) else estimates[term] for term in terms]}
    if any(map(math.isfinite, inference.p_values.values())):
        title += f", with {describe_standard_errors(inference.errors)} standard errors"
        columns |= format_test_columns(results, inference, terms)
    if results.headline != "ols":
        headline = results.headline_fit.coefficients
        columns[MODEL_NAMES[results.headline]] = [format_number(headline[term]) for term in terms]
    table = [["Term", *map(_elide_name, terms)], *([heading, *cells] for heading, cells in columns.items())]
    name_width, *widths = (max(map(len, cells)) for cells in table)
    rows = (
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in zip(*table, strict=True)
    )
    return [f"  {title}:", *(f"      {row}" for row in rows), *_format_summary_lines(results)]


def _format_summary_lines(results: Results) -> list[str]:
    """Return the statistics that follow the coefficients in R's `summary`. Both are classical."""
    ols = results.models.ols
    if ols.withheld or not ols.anova or not any(map(math.isfinite, ols.p_values.values())):
        return []
    parts = [f"Residual standard error {format_number(ols.sigma)} on {ols.residual_df:,} df"]
    test = ols.anova.regression
    if math.isfinite(test.f):
        parts.append(f"classical F({test.df}, {ols.residual_df}) = {format_number(test.f)}, {format_p_clause(test.p)}")
    return [f"  {'; '.join(parts)}."]


def _format_score_lines(results: Results) -> list[str]:
    lines = [f"In the units of {get_target_name(results)}:"] if results.baseline.metrics_in_units else []
    for split, metrics in results.headline_fit.in_units.items():
        baselines = f"the mean alone: {format_number(results.baseline.in_units[split].rmse)}"
        if split in (last_value := results.last_value_rmse or {}):
            baselines += f"; the last value: {format_number(last_value[split])}"
        scores = f"R² {format_r_squared(metrics.r2)}, RMSE {format_number(metrics.rmse)}"
        lines.append(f"{SPLIT_NAMES[split] + ':':<17} {scores} ({baselines})")
    return lines


def _format_fit_lines(results: Results) -> list[str]:
    """Format each penalty, and the scores of the other fits. Descent with default settings is omitted."""
    lines = []
    for name, fit in results.models.to_dict().items():
        facts = []
        if isinstance(fit, PenalisedResult):
            chosen = f", chosen {SPLIT_PHRASES[fit.chosen_by]}" if fit.chosen_by else ""
            facts.append(f"penalty {format_number(fit.penalty, 6)}{chosen}")
        is_omitted = isinstance(fit, DescentResult) and (fit.is_automatic or fit.status == "diverged")
        if name != results.headline and not is_omitted:
            scores = (
                f"{format_number(metrics.rmse)} {SPLIT_PHRASES[split]}" for split, metrics in fit.in_units.items()
            )
            facts.append(f"RMSE {format_list(scores)}")
        if facts:
            lines.append(f"{MODEL_NAMES[name]}: {'; '.join(facts)}.")
    return lines


def _format_finding_lines(results: Results) -> list[str]:
    leading = results.warnings[:MAX_EXPANDED_WARNINGS]
    expanded = [finding for finding in results.findings if finding in leading or finding.code in _ALWAYS_EXPANDED_CODES]
    lines = [
        f"{finding.severity.capitalize()}: {finding.title}. {join_sentences(finding.message, finding.next_step)}"
        for finding in expanded
    ]
    if titles := [finding.title for finding in results.findings if finding not in expanded]:
        lines.append(f"Also: {'; '.join(titles)}.")
    return lines


def _format_formula_lines(results: Results) -> list[str]:
    """Format the formula as a setting, on one line so that it can be pasted."""
    if results.formula and len(results.formula) > _MAX_FORMULA_LENGTH:
        return [f"  The formula has {len(results.formula):,} characters: see `formula` in the results."]
    return [f"  {line}" for line in format_config({"formula": results.formula})] if results.formula else []


def _wrap_lines(lines: list[str]) -> list[str]:
    return [
        textwrap.fill(line, 110, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False)
        for line in lines
        if line
    ]


def _format_advice_lines(results: Results) -> list[str]:
    """Format the best advice. Its settings are not wrapped, so that they can be pasted."""
    if not results.advice:
        return []
    best, *others = results.advice
    lines = _wrap_lines([f"Advice: {best.reason} Its settings:"])
    lines += [f"      {line}" for line in format_config(best.settings)]
    if others:
        lines.append(f"  The report has {format_count(len(others), 'more piece')} of advice, with settings to paste.")
    return lines


def format_terminal_summary(results: Results) -> str:
    rows = results.rows
    fit = "" if results.headline == "ols" else f"{MODEL_NAMES[results.headline]}: "
    opening = [
        join_sentences(*describe_model_choice(results)),
        fit + format_equation(results),
        get_equation_note(results),
    ]
    lines = [*results.key_effects, *describe_requested_tests(results)]
    lines += [*_format_score_lines(results), *_format_fit_lines(results)]
    lines += [*format_group_lines(results), *format_descent_lines(results), *_format_finding_lines(results)]
    return "\n".join(
        [
            f"{results.name}: {rows.used:,} of {format_count(rows.read, 'row')} used",
            *_format_formula_lines(results),
            *_wrap_lines(opening),
            *_format_coefficient_lines(results),
            *_wrap_lines(lines),
            *_format_advice_lines(results),
        ]
    )
