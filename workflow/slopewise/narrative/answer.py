"""The answer in plain sentences, for the page, the summaries and the terminal."""

import math

from slopewise.config.methods import METHODS
from slopewise.narrative.formatting import (
    count_distinguishing_digits,
    format_number,
)
from slopewise.schemas.fits import Metrics
from slopewise.schemas.results import Requirement, Results
from slopewise.utils.strings import format_count, format_list

MODEL_NAMES = {
    "ols": "Closed form",
    **{name: method.label for name, method in METHODS.items()},
    "mean": "Always the mean",
}
SPLIT_NAMES = {"train": "Training rows", "cv": "Cross-validation", "validation": "Validation rows", "test": "Test rows"}
_CHECK_DESCRIPTIONS = {
    "curvature": "a missed curve",
    "variance": "unequal spread",
    "influence": "rows that steer the fit",
    "autocorrelation": "related neighbours",
    "collinearity": "overlapping features",
    "leak": "a leak",
    "overfit": "overfitting",
}
MAX_EXPANDED_WARNINGS = 3
"""The number of warnings that are printed with their messages. The others are listed by title."""


def get_headline_metrics(results: Results) -> tuple[str, Metrics, Metrics]:
    """Return the split that the answer quotes, and the headline fit's and the mean's metrics in target units."""
    split = results.headline_fit.select_split()
    return split, results.headline_fit.in_units[split], results.baseline.in_units[split]


def get_target_name(results: Results) -> str:
    """Return the name of the quantity that `get_headline_metrics` scores: the target without its log, if possible."""
    return results.target[len("log(") : -1] if results.baseline.metrics_in_units else results.target


def describe_validation(results: Results) -> str:
    validation = results.validation
    if validation.kind == "order":
        return f"validation forward in {validation.by}"
    if validation.kind == "group":
        return f"{validation.folds}-fold cross-validation by {validation.by}"
    is_leave_one_out = validation.folds == results.models.ols.metrics["train"].rows
    return f"{'leave-one-out' if is_leave_one_out else f'{validation.folds}-fold'} cross-validation"


def _describe_split(results: Results, split: str, row_count: int) -> str:
    if split == "train":
        unscored = "it was scored on no others" if "cv" in results.models.ols.metrics else "none were held back"
        return f"On its own training rows ({unscored}, so this flatters it)"
    if split == "cv":
        skipped_count, fold_count = results.validation.early_folds, results.validation.folds
        scored = (
            f" (the last {fold_count - skipped_count} of {fold_count} folds; before, it cannot yet be fitted)"
            if skipped_count
            else ""
        )
        return f"On rows that it had not seen, in {describe_validation(results)}{scored}"
    if split == "test":
        return f"On {format_count(row_count, 'test row')} that it never saw"
    stop = (results.provenance.settings.get("descent") or {}).get("stop") or {}
    is_tuned = getattr(results.headline_fit, "chosen_by", None) or (results.headline == "gd" and stop.get("patience"))
    selection_clause = ", but which helped to choose it" if is_tuned or results.comparison else ""
    return f"On {format_count(row_count, 'validation row')} that it was not fitted to{selection_clause}"


def _format_share(share: float) -> str:
    """Format `share` as a percentage that is never rounded up to 100%."""
    return f"{share:.0%}" if share < 0.99 else f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def describe_quality(results: Results) -> str:
    """Describe the headline scores. The share of error removed is relative to the training mean, unlike R²."""
    split, metrics, baseline = get_headline_metrics(results)
    if not math.isfinite(metrics.rmse) or results.has_diverged:
        cause = "Gradient descent diverged" if results.headline == "gd" else "Some predictions overflow"
        return f"{cause}, so the model is of no use."
    scores = (
        f"{_describe_split(results, split, metrics.rows)}, the model misses {get_target_name(results)} by"
        f" {format_number(metrics.mae, 3)} on average. Its RMSE, in which large misses count for more, is"
        f" {format_number(metrics.rmse, 3)}, against {format_number(baseline.rmse, 3)} for always guessing the"
        " training mean"
    )
    share = 1 - metrics.mse / baseline.mse if baseline.mse else 0
    if share < 0.005 or results.get_finding("no-better-than-mean"):
        scores += "."
    elif abs(share - metrics.r2) < 0.01:
        scores += f": it accounts for {_format_share(metrics.r2)} of the variation."
    else:
        scores += f": {_format_share(share)} less squared error."
        if abs(share - metrics.r2) > 0.05:
            scores += " R² differs, as it compares with the scored rows' own mean."
    last_value = (results.last_value_rmse or {}).get(split)
    return scores if last_value is None else f"{scores} Repeating the last value gives {format_number(last_value, 3)}."


def describe_passed_checks(results: Results) -> str:
    """Describe the checks that were run, for `results` without a warning."""
    if results.checks is None:
        return "There are no warnings."
    notes_sentence = " The notes have lesser points." if results.findings else ""
    if results.models.ols.absorbed:
        return "There are no warnings, but with fixed effects some checks cannot be run. The notes say which."
    if "influence" not in results.checks:
        return f"There are no warnings, but there are too few rows to check the residuals.{notes_sentence}"
    checks = format_list((_CHECK_DESCRIPTIONS[name] for name in results.checks), 9)
    return f"The checks for {checks} raised no warning.{notes_sentence}"


def describe_requirement(requirement: Requirement) -> str:
    """Describe `requirement`, with enough digits to distinguish its value from its bounds."""
    opening = f"requirement {'met' if requirement.met else 'not met'}: {requirement.metric} is"
    limits = {
        "at least": requirement.min,
        "at most": requirement.max,
        f"within {requirement.within or 0:.15g} of": requirement.near,
    }
    active_limits = {words: limit for words, limit in limits.items() if limit is not None}
    bounds = requirement.status or " and ".join(f"{words} {limit:.15g}" for words, limit in active_limits.items())
    if isinstance(requirement.value, str):
        return f"{opening} {requirement.value}, and must be {bounds}."
    thresholds = list(active_limits.values())
    if requirement.near is not None and requirement.within:
        thresholds += [requirement.near - requirement.within, requirement.near + requirement.within]
    integer_digits = min(len(f"{abs(requirement.value):.0f}"), 15)
    digits = count_distinguishing_digits([requirement.value, *thresholds], max(6, integer_digits))
    value = "undefined" if math.isnan(requirement.value) else f"{requirement.value:.{digits}g}"
    return f"{opening} {value}, and must be {bounds}."
