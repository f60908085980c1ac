"""The sentences about the modifications that were tried, for `advice` and for the next steps of findings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from slopewise.inference.fitted_model import FittedModel
from slopewise.model_selection.advice.modifications import CALENDAR_PERIODS, YEARLY, ConfigChanges, Modification
from slopewise.model_selection.advice.search import AdviceSearchResult, TrialResult
from slopewise.narrative.formatting import format_inline_config, format_number_to_margin
from slopewise.schemas.results import Advice
from slopewise.utils.strings import format_list

_MAX_INLINE_CONFIG_LENGTH = 160
_MAX_INLINE_FORMULA_LENGTH = 600


def _describe_modification(modification: Modification) -> str:
    names, period = format_list(modification.columns, 9), modification.period
    if modification.kind == "season":
        if period == YEARLY:
            return f"a yearly wave in {names}"
        if period in CALENDAR_PERIODS:
            return f"a level for each {period} of {names}"
        return f"a season of {period} steps in {names}"
    return {
        "log": f"the log of {names}",
        "no log": f"{names} in place of its log",
        "degree": f"a curve of degree {modification.degree} in {names}",
        "lower degree": f"the degree of {names} lowered to {modification.degree}",
        "spline": f"a natural spline of {modification.degree} degrees of freedom in {names}",
        "lower df": f"the degrees of freedom of {names} lowered to {modification.degree}",
        "interaction": f"an interaction of {' with '.join(modification.columns)}",
        "categorical": f"a level for each value of {names}",
        "intercept": "an intercept",
    }.get(modification.kind, f"a {modification.kind} penalty")


def _describe_trial(trial: TrialResult) -> str:
    return format_list(map(_describe_modification, trial.modifications))


@dataclass(frozen=True)
class AdviceDescriber:
    """Describes the result of the advice search. A `describe_` method returns '' if it has nothing to report."""

    model: FittedModel
    search: AdviceSearchResult = field(default_factory=AdviceSearchResult)
    to_comparison_changes: Callable[[ConfigChanges], ConfigChanges] | None = None
    """Set for a compared model: converts changes to that model into changes to the data set."""

    def build_advice(self) -> list[Advice]:
        """Return the `advice` of results.json."""
        return [
            Advice(
                settings=self.to_comparison_changes(trial.changes) if self.to_comparison_changes else trial.changes,
                reason=self._describe_outcome(_describe_trial(trial), trial),
                rmse=trial.rmse,
                sample_rows=self.search.sample_row_count,
            )
            for trial in self.search.recommendations
        ]

    def describe_recommendation(self, predicate: Callable[[TrialResult], bool]) -> str:
        """Describe the best of the recommendations that satisfy `predicate` with the fewest modifications."""
        matches = filter(predicate, self.search.recommendations)
        trial = min(matches, key=lambda match: len(match.modifications), default=None)
        if not trial:
            return ""
        changes = dict(trial.changes)
        if changes.get("headline") == self.model.headline_name:
            del changes["headline"]
        config = format_inline_config(changes)
        max_length = _MAX_INLINE_FORMULA_LENGTH if "formula" in changes else _MAX_INLINE_CONFIG_LENGTH
        use_words = self.to_comparison_changes or len(config) > max_length
        return self._describe_outcome(_describe_trial(trial) if use_words else config, trial)

    def describe_failed_trial(self, predicate: Callable[[TrialResult], bool]) -> str:
        """Describe the first trial that satisfies `predicate`, if it is worse than the unmodified model."""
        trial = next(filter(predicate, self.search.trials), None)
        if not (trial and 1.001 * self.search.rmse < trial.rmse < math.inf):
            return ""
        return self._describe_outcome(f"{_describe_trial(trial)}, which was tried", trial)

    def describe_penalty_advice(self) -> str:
        """Describe a recommended penalty, or one that might help but exceeded the search's budget."""
        if any(trial.is_penalty for trial in self.search.trials):
            return self.describe_recommendation(lambda trial: trial.is_penalty)
        if self.model.penalised or not self.search.penalties:
            return ""
        return "A penalty was not tried, and may predict better: `ridge: auto` shows its scores beside these."

    def _describe_outcome(self, change: str, trial: TrialResult) -> str:
        baseline_rmse, row_count = self.search.rmse, self.search.sample_row_count
        margin = 10 * abs(baseline_rmse - trial.rmse)
        before, after = (format_number_to_margin(rmse, margin, 3) for rmse in (baseline_rmse, trial.rmse))
        if not self.search.is_headline_rmse:
            before = f"the closed form's {before}"
        if row_count:
            after = f"about {after}, judging by a sample of {row_count:,} rows"
        direction = "falls" if trial.rmse < baseline_rmse else "rises"
        return f"With {change}, the cross-validated RMSE {direction} from {before} to {after}."
