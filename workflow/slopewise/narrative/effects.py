"""The average effect of each leading feature as a sentence, in the data's units. They state association, not cause."""

from itertools import islice

from slopewise.config.methods import METHODS
from slopewise.diagnostics.checks import Diagnostics
from slopewise.narrative.feature_effect import FeatureDescriber, describe_dropped, is_dropped_by_lasso
from slopewise.narrative.formatting import describe_standard_errors, join_sentences
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_list

_MAX_SENTENCES = 10
_MAX_KEY_FEATURES = 3
_ROBUST_REASONS = {
    "autocorrelation": "neighbouring rows' errors are related",
    "variance": "the errors are not equally spread",
    "influence": "a few rows steer the fit",
}


def describe_effects(diagnostics: Diagnostics, results: Results) -> list[str]:
    """Return one text for each leading effect, then one for the features that a headline lasso drops."""
    model, features = diagnostics.model, _list_leading_features(diagnostics, results)
    texts = list(islice((text for feature in features for text in feature.iter_texts()), _MAX_SENTENCES))
    unfocused = (index for index in model.features.indices if index not in diagnostics.ranking.focus)
    dropped = [index for index in unfocused if is_dropped_by_lasso(model, index)]
    return [*texts, describe_dropped(model, dropped)] if dropped else texts


def describe_key_effects(diagnostics: Diagnostics, results: Results) -> list[str]:
    """Return the texts of the `focus` features; without any, of leading effects whose coefficient misleads."""
    features = _list_leading_features(diagnostics, results)
    if focused := [feature for feature in features if feature.is_focused]:
        return [text for feature in focused for text in islice(feature.iter_texts(), _MAX_SENTENCES)]
    return [text for feature in features[:_MAX_KEY_FEATURES] for text in feature.iter_sign_reversals()]


def describe_effect_assumptions(diagnostics: Diagnostics, results: Results) -> str:
    """Return the preface of the effects: what is held constant, and which standard errors the intervals use."""
    model, ols = diagnostics.model, results.models.ols
    preface = "These are associations, not proof of cause."
    if ols.absorbed:
        preface = f"Differences between the levels of {format_list(ols.absorbed)} are removed. {preface}"
    if len(model.features.indices) > 1:
        has_linked = any(feature.linked_names for feature in _list_leading_features(diagnostics, results))
        exception = ", but for those that are said to change with it" if has_linked else ""
        preface = f"Each compares rows that are alike in the model's other features{exception}. {preface}"
    if results.headline != "ols":
        return f"{preface} They are of the headline fit ({METHODS[results.headline].label}), which has no intervals."
    if ols.withheld or model.is_exact or not ols.errors:
        return preface
    if ols.stated:
        kind = describe_standard_errors(ols.stated.errors)
        return f"{preface} As {_ROBUST_REASONS[ols.stated.because]}, the intervals use {kind} standard errors."
    check = diagnostics.autocorrelation
    is_too_narrow = check and check.detected and check.correlation > 0 and not diagnostics.allows_dependence
    caveat = f"As {_ROBUST_REASONS['autocorrelation']}, they are likely too narrow." if is_too_narrow else ""
    return join_sentences(preface, f"The intervals use {describe_standard_errors(ols.errors)} standard errors.", caveat)


def _list_leading_features(diagnostics: Diagnostics, results: Results) -> list[FeatureDescriber]:
    if diagnostics.is_constant or results.has_diverged:
        return []
    model, ranking = diagnostics.model, diagnostics.ranking
    indices = (index for index in ranking.features if index in ranking.focus or not is_dropped_by_lasso(model, index))
    return [FeatureDescriber(diagnostics, results, index) for index in islice(indices, _MAX_SENTENCES)]
