"""The results as tables, for the CSV files and the Python API."""

import math
from collections.abc import Mapping

from slopewise.schemas.fits import FitResults, Interval, OlsResult, Scores
from slopewise.schemas.groups import GroupFit, Groups
from slopewise.schemas.linear_tests import Anova, HypothesisTest, PairwiseContrast, SumOfSquares
from slopewise.schemas.results import Results

type TableRows = list[dict[str, str | float]]

_METRICS_IN_UNITS = ("rmse", "mae", "r2")
_OLS_COLUMNS = {
    "estimate": "coefficients",
    "standard_error": "standard_errors",
    "robust_standard_error": "robust_standard_errors",
    "t": "t_values",
    "p": "p_values",
    "lower": "lower",
    "upper": "upper",
    "standardised": "standardised",
    "vif": "vif",
}


def build_coefficient_rows(models: FitResults) -> TableRows:
    ols = models.ols
    columns = {column: getattr(ols, field) for column, field in _OLS_COLUMNS.items()}
    if ols.errors and ols.errors.kind not in ("classical", "hc3"):
        columns[f"{ols.errors.kind}_standard_error"] = ols.errors.standard_errors
    columns |= {name: fit.coefficients for name, fit in models.to_dict().items() if name != "ols"}
    return [
        {"term": term} | {column: by_term.get(term, math.nan) for column, by_term in columns.items()}
        for term in ols.coefficients
    ]


def build_metric_rows(models: FitResults, baseline: Scores) -> TableRows:
    """Return one row for each fit and split. A log target adds the metrics in its original units."""
    return [
        {"model": name, "split": split, **dict(metrics)}
        | {
            f"{key}_in_units": getattr(scores.in_units[split], key)
            for key in _METRICS_IN_UNITS
            if scores.metrics_in_units
        }
        for name, scores in {**models.to_dict(), "mean": baseline}.items()
        for split, metrics in scores.metrics.items()
    ]


def build_group_rows(groups: Groups) -> TableRows:
    """Return one row for each group and term. A group that is not fitted has one row, with its reason as `note`."""
    fields = {column: field for column, field in _OLS_COLUMNS.items() if field in GroupFit.model_fields}
    return [
        {"group": label, "term": term}
        | {column: getattr(fit, field).get(term, math.nan) for column, field in fields.items()}
        | {"rows": fit.rows, "r2": fit.r2, "errors": groups.errors, "note": fit.reason or fit.note or ""}
        for label, fit in groups.fits.items()
        for term in fit.coefficients or [""]
    ]


def build_sweep_rows(results: Results) -> TableRows:
    return [dict(run) for run in results.sweep.runs] if results.sweep else []


def _build_anova_rows(anova: Anova) -> TableRows:
    """Return each term's type II and sequential tests, then the rows in parentheses, which both types share."""
    total = SumOfSquares(df=anova.regression.df + anova.residual.df, ss=anova.regression.ss + anova.residual.ss)
    shared = {"(regression)": anova.regression, "(residual)": anova.residual}
    if anova.lack_of_fit and anova.pure_error:
        shared |= {"(lack of fit)": anova.lack_of_fit, "(pure error)": anova.pure_error}

    def get_cells(row: SumOfSquares, prefix: str = "") -> dict[str, float]:
        return {prefix + key: getattr(row, key, math.nan) for key in ("df", "ss", "ms", "f", "p")}

    return [
        {"term": term, **get_cells(row), **get_cells(anova.sequential.get(term, row), "sequential_")}
        for term, row in {**anova.terms, **shared, "(total)": total}.items()
    ]


def _build_level_rows(by_factor: Mapping[str, Mapping[str, Interval | PairwiseContrast]], key: str) -> TableRows:
    """Return one row for each marginal mean or contrast, with its name in the column `key`."""
    return [
        {"factor": factor, key: name, **record.model_dump(exclude={"level", "baseline"})}
        for factor, records in by_factor.items()
        for name, record in records.items()
    ]


def _build_hypothesis_rows(hypotheses: Mapping[str, HypothesisTest]) -> TableRows:
    return [
        {"hypothesis": name, "restrictions": "; ".join(test.restrictions)}
        | {key: math.nan if value is None else value for key, value in test if key != "restrictions"}
        for name, test in hypotheses.items()
    ]


def build_test_rows(ols: OlsResult, name: str, is_stated: bool = False) -> TableRows:
    """Return the rows of `tables/{name}.csv`: `anova`, `marginal_means`, `contrasts` or `hypotheses`.

    If `is_stated`, the last three have the standard errors that sentences use.
    """
    tests = ols.stated if is_stated and ols.stated else ols
    if name == "anova":
        return _build_anova_rows(ols.anova) if ols.anova else []
    if name == "hypotheses":
        return _build_hypothesis_rows(tests.hypotheses or {})
    return _build_level_rows(getattr(tests, name) or {}, "contrast" if name == "contrasts" else "level")
