"""Findings on splines whose knots or degrees of freedom the data does not support."""

import numpy as np

from slopewise.narrative.context import FindingContext
from slopewise.narrative.formatting import create_finding
from slopewise.schemas.results import Finding
from slopewise.utils.strings import format_list


def _report_too_few_values(context: FindingContext) -> Finding | None:
    model, value_counts = context.model, dict[str, int]()
    for index, variable in enumerate(model.spec.variables):
        if variable.spline and not set(model.spec.columns_by_variable[index]) <= set(model.ols.retained_columns):
            value_count = len(np.unique(model.get_sampled_values(index)))
            if value_count <= variable.spline.df:
                value_counts[variable.name] = value_count
    if not value_counts:
        return None
    terms = model.columns.terms.set_transform(value_counts, spline=None, log=False, categorical=True)
    return create_finding(
        "spline-values",
        "warning",
        "A spline has more terms than the data can determine",
        f"A spline needs more distinct values than its df, which {format_list(value_counts, 4)} "
        f"{'lack' if len(value_counts) > 1 else 'lacks'}. Between those values the curve is arbitrary.",
        f"Lower the df, or {context.suggest_terms('give each value a level', terms)}.",
        values=min(value_counts.values()),
    )


def _report_tied_knots(context: FindingContext) -> Finding | None:
    variables = context.model.spec.variables
    if not (names := [variable.name for variable in variables if variable.spline and variable.spline.has_tied_knots]):
        return None
    return create_finding(
        "tied-knots",
        "note",
        "Some knots of a spline coincide",
        f"Many rows share one value of {format_list(names, 4)}, so some of the quantiles that give the knots are "
        "equal. As in R, a knot at a boundary was moved inwards, and the curve is less smooth at a repeated knot.",
        "Lower the df, or choose the knots with the argument knots of ns() or bs() in a formula.",
        columns=len(names),
    )


FINDINGS = (_report_too_few_values, _report_tied_knots)
