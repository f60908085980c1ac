"""Collecting and ordering a model's findings.

A finding is a function from a `FindingContext` to a `Finding` or None, listed in the `FINDINGS` of its module.
Its code is listed in `config/finding_codes.py`.
"""

from collections.abc import Iterable

from slopewise.config.finding_codes import FINDING_CODES
from slopewise.inference.fitted_model import FittedModel
from slopewise.narrative import (
    absorption,
    assumptions,
    descent,
    features,
    generalisation,
    groups,
    splines,
    standard_errors,
)
from slopewise.narrative.context import FindingContext
from slopewise.narrative.reading import check_data
from slopewise.schemas.results import Finding
from slopewise.utils.strings import format_list

_MODULES = (absorption, features, generalisation, assumptions, splines, standard_errors, groups, descent)
_RANKS: dict[str, int] = {code: rank for rank, code in enumerate(FINDING_CODES)}


def collect_findings(context: FindingContext, prediction_findings: Iterable[Finding]) -> list[Finding]:
    """Return the warnings and then the notes, each in the order of `FINDING_CODES`."""
    model_findings = [report(context) for module in _MODULES for report in module.FINDINGS]
    data_findings = check_data(context.data, context.config.reader, context.has_formula)
    findings = [*data_findings, *filter(None, model_findings), *prediction_findings]
    return sorted(findings, key=lambda finding: (finding.severity != "warning", _RANKS[finding.code]))


def explain_withheld_errors(model: FittedModel) -> str | None:
    """Return the reason for which `model` has no standard errors, or None if it has them."""
    if model.imputed_counts:
        return (
            f"Gaps in {format_list(model.imputed_counts, 4)} were filled with the mean. That predicts well but biases "
            "the coefficients, so standard errors and p-values would mislead."
        )
    if not model.ols.df_resid:
        return "There are as many terms as rows, so nothing is left to estimate the error from."
    return None
