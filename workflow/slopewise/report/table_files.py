"""The coefficient table and the model comparison table, for the page and as LaTeX, Markdown and CSV files."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.narrative.answer import MODEL_NAMES
from slopewise.narrative.choice import describe_scoring_rows
from slopewise.narrative.equation import describe_absorption
from slopewise.narrative.formatting import (
    describe_standard_errors,
    format_number,
    format_number_to_margin,
    format_p_value,
    format_r_squared,
    format_test_columns,
)
from slopewise.narrative.groups import describe_chow_test, describe_group_errors
from slopewise.report.latex import escape_latex, format_latex_table
from slopewise.report.markdown import escape_markdown, format_markdown_table
from slopewise.schemas.fits import FitResult, FitResults, OlsResult
from slopewise.schemas.results import Comparison, Results
from slopewise.utils.csv_output import write_csv
from slopewise.utils.strings import format_list


class ComparisonRow(NamedTuple):
    """`values` and `texts` have one entry for each model. `term` is empty for a statistic of the entire model."""

    term: str
    statistic: str
    label: str
    values: Sequence[int | float | str | None]
    texts: Sequence[str]


class ComparisonTable(NamedTuple):
    term_rows: list[ComparisonRow]
    model_rows: list[ComparisonRow]
    footnote: str


def format_coefficients_latex(results: Results) -> str:
    """Return the least-squares coefficients and tests, preceded by the headline fit's coefficients if it is another."""
    ols, errors = results.models.ols, results.models.ols.chosen_errors
    columns = {"Term": list(ols.coefficients)}
    if results.headline != "ols":
        coefficients = results.headline_fit.coefficients.values()
        columns[MODEL_NAMES[results.headline]] = [format_number(value, 6) for value in coefficients]
    estimates = [format_number_to_margin(value, errors[term], 6) for term, value in ols.coefficients.items()]
    columns["Estimate" if results.headline == "ols" else MODEL_NAMES["ols"]] = estimates
    if not ols.withheld:
        kind = f" ({describe_standard_errors(ols.errors)})" if ols.errors and ols.errors.kind != "classical" else ""
        tests = format_test_columns(results, ols, ols.coefficients)
        columns |= {f"Std. error{kind}": tests.pop("Std. error"), "t": tests.pop("t"), "p": tests.pop("p"), **tests}
    table = format_latex_table(list(columns), list(zip(*columns.values(), strict=True)))
    if not ols.absorbed:
        return table
    return f"{table}\n{escape_latex(describe_absorption(ols.replace_fields(stated=None)))}\n"


def format_groups_latex(results: Results) -> str:
    """Return the stacked table of the groups under `by`, with a rule after each group."""
    groups = results.groups
    assert groups
    blocks, notes = [], [describe_group_errors(results), describe_chow_test(groups)]
    if absorbed := results.models.ols.absorbed:
        notes.insert(0, f"Each group has its own fixed effects of {format_list(absorbed)}, which R² includes.")
    for label, fit in groups.fits.items():
        cells = [
            [
                term,
                format_number_to_margin(value, error, 6),
                format_number(error, 3),
                format_p_value(fit.p_values[term]),
            ]
            for (term, value), error in zip(fit.coefficients.items(), fit.standard_errors.values(), strict=True)
        ] or [["not fitted", "", "", ""]]
        first = [label, *cells[0], f"{fit.rows:,}", format_r_squared(fit.r2)]
        blocks.append([first, *(["", *row, "", ""] for row in cells[1:])])
        notes += [f"{label}: {note}" for note in (fit.reason, fit.note) if note]
    table = format_latex_table([groups.by, "Term", "Estimate", "Std. error", "p", "Rows", "R²"], *blocks)
    return f"{table}\n{'\n'.join(map(escape_latex, notes))}\n"


def build_comparison_table(comparison: Comparison, fits: Mapping[str, FitResults]) -> ComparisonTable:
    """Tabulate the headline fit of each model. `fits` has the fits of every model in `comparison`, by name."""
    headlines = [fits[name].to_dict()[model.headline] for name, model in comparison.models.items()]
    model_rows = _build_model_rows(comparison, headlines, [fits[name].ols.absorbed or {} for name in comparison.models])
    return ComparisonTable(_build_term_rows(headlines), model_rows, _format_footnote(comparison, fits))


def format_comparison_file(results: Results, fits: Mapping[str, FitResults], file_format: str) -> str:
    """Return the comparison table in `file_format`: `csv` with all digits, or `md` or `tex` rounded."""
    comparison = results.comparison
    assert comparison
    table, header = build_comparison_table(comparison, fits), [comparison.varied or "", *comparison.models]
    term_cells, model_cells = (
        [[row.label, *row.texts] for row in rows] for rows in (table.term_rows, table.model_rows)
    )
    if file_format == "md":
        text = format_markdown_table(header, term_cells + model_cells, 1)
        return f"{text}\n\n{escape_markdown(table.footnote)}\n" if table.footnote else f"{text}\n"
    if file_format == "tex":
        text = format_latex_table(header, term_cells, model_cells)
        return f"{text}\n{escape_latex(table.footnote)}\n" if table.footnote else text
    rows = [[row.term, row.statistic, *map(_format_csv_cell, row.values)] for row in table.term_rows + table.model_rows]
    keys = [f"{key}_" if key in comparison.models else key for key in ("term", "statistic")]
    buffer = io.BytesIO()
    write_csv(buffer, pl.DataFrame(rows, dict.fromkeys([*keys, *comparison.models], pl.String), orient="row"))
    return buffer.getvalue().decode()


def _build_term_rows(fits: list[FitResult]) -> list[ComparisonRow]:
    """Return a row of estimates for each term, and one of standard errors if a least-squares model has the term."""
    standard_errors, rows = [fit.chosen_errors if isinstance(fit, OlsResult) else {} for fit in fits], []
    for term in dict.fromkeys(term for fit in fits for term in fit.coefficients):
        estimates = [fit.coefficients.get(term) for fit in fits]
        errors = [by_term.get(term, math.nan) for by_term in standard_errors]
        texts = [
            "" if estimate is None else format_number_to_margin(estimate, 10 * error)
            for estimate, error in zip(estimates, errors, strict=True)
        ]
        rows.append(ComparisonRow(term, "estimate", term, estimates, texts))
        if any(map(math.isfinite, errors)):
            texts = [f"({format_number(error, 3)})" if math.isfinite(error) else "" for error in errors]
            rows.append(ComparisonRow(term, "standard_error", "", errors, texts))
    return rows


def _build_model_rows(
    comparison: Comparison, fits: list[FitResult], absorbed: list[dict[str, int]]
) -> list[ComparisonRow]:
    models, training, rows = list(comparison.models.values()), [fit.metrics["train"] for fit in fits], []

    def add_row(key: str, label: str, values: list[float], formatter: Callable[[float], str] = format_number) -> None:
        if any(map(math.isfinite, values)):
            texts = [formatter(value) if math.isfinite(value) else "" for value in values]
            rows.append(ComparisonRow("", key, label, values, texts))

    def get_ols_values(field: str) -> list[float]:
        return [getattr(model, field) if model.headline == "ols" else math.nan for model in models]

    for key, label, names in (
        ("target", "Target", [model.target for model in models]),
        ("fit", "Fit", [MODEL_NAMES[model.headline] for model in models]),
    ):
        if len(set(names)) > 1:
            rows.append(ComparisonRow("", key, label, names, names))
    for factor in dict.fromkeys(factor for factors in absorbed for factor in factors):
        answers = ["yes" if factor in factors else "no" for factors in absorbed]
        rows.append(ComparisonRow(factor, "absorbed", f"Fixed effects of {factor}", answers, answers))
    add_row("rows", "Training rows", [metrics.rows for metrics in training])
    add_row("terms", "Terms", [model.terms for model in models])
    add_row("r2", "R²", [metrics.r2 for metrics in training], format_r_squared)
    add_row("adjusted_r2", "Adjusted R²", [metrics.adjusted_r2 for metrics in training], format_r_squared)
    within = [fit.within_r2 if isinstance(fit, OlsResult) else None for fit in fits]
    add_row("within_r2", "Within R²", [math.nan if value is None else value for value in within], format_r_squared)
    add_row("aic", "AIC", get_ols_values("aic"), lambda value: format_number_to_margin(value, 10))
    add_row("bic", "BIC", get_ols_values("bic"), lambda value: format_number_to_margin(value, 10))
    add_row("f_statistic", "F, against the model before", get_ols_values("f_statistic"))
    add_row("f_p_value", "p of that F", get_ols_values("f_p_value"), format_p_value)
    add_row("train_rmse", "RMSE on the training rows", [model.train_rmse for model in models])
    add_row("rmse", f"RMSE {describe_scoring_rows(comparison)}", [model.rmse for model in models])
    add_row("lowest_fold_rmse", "RMSE in the best fold", [min(model.fold_rmse, default=math.nan) for model in models])
    add_row("highest_fold_rmse", "RMSE in the worst fold", [max(model.fold_rmse, default=math.nan) for model in models])
    flags = ["yes" if name == comparison.chosen else "" for name in comparison.models]
    return [*rows, ComparisonRow("", "chosen", "Chosen", flags, flags)]


def _format_footnote(comparison: Comparison, fits: Mapping[str, FitResults]) -> str:
    models = comparison.models
    ols_fits = {name: fits[name].ols for name, model in models.items() if model.headline == "ols"}
    error_kinds = {
        name: describe_standard_errors(ols.errors) for name, ols in ols_fits.items() if ols.errors and not ols.withheld
    }
    sentences = []
    if len(set(error_kinds.values())) == 1:
        sentences.append(f"Standard errors, {next(iter(error_kinds.values()))}, are in parentheses.")
    elif error_kinds:
        kinds_by_model = "; ".join(f"{name}, {kind}" for name, kind in error_kinds.items())
        sentences.append(f"Standard errors are in parentheses ({kinds_by_model}).")
    if any(math.isfinite(models[name].f_statistic) for name in ols_fits):
        sentences.append("F tests the added terms, where a model holds all those of the model before it.")
    if len({model.target for model in models.values()}) > 1:
        sentences.append("RMSE is in the target's own units; R², AIC and BIC compare only models of the same target.")
    if len(headlines := {model.headline for model in models.values()}) == 1 and not ols_fits:
        sentences.append(f"Method of every model: {MODEL_NAMES[headlines.pop()]}.")
    return " ".join(sentences)


def _format_csv_cell(value: float | str | None) -> str | None:
    if isinstance(value, str) or value is None:
        return value or None
    return str(value) if math.isfinite(value) else None
