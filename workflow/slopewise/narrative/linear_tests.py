"""Sentences on the ANOVA, the pairwise contrasts and the hypotheses. They test at the level 1 − confidence."""

import math

from slopewise.config.inference import format_confidence
from slopewise.narrative.formatting import (
    describe_standard_errors,
    format_errors_setting,
    format_estimate,
    format_number,
    format_p_clause,
    join_sentences,
)
from slopewise.schemas.linear_tests import HypothesisTest, PairwiseContrast
from slopewise.schemas.model_spec import INTERCEPT
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_count, format_list, quote

_MAX_DESCRIBED_PAIRS = 3


def _format_level(results: Results) -> str:
    return f"at the {format_confidence(round(1 - results.confidence, 15))} level"


def _format_f_test(f: float, df: int, residual_df: int, p: float) -> str:
    return f"F({df}, {residual_df}) = {format_number(f, 3)}, {format_p_clause(p)}"


def _explain_missing_test(results: Results) -> str:
    ols = results.models.ols
    if ols.withheld:
        return "there are no standard errors"
    if math.isnan(ols.f_statistic) and not any(map(math.isfinite, ols.t_values.values())):
        return "the residuals give no estimate of the error"
    return f"the {describe_standard_errors((ols.stated or ols).errors)} covariance is degenerate for it"


def _describe_lack_of_fit(results: Results) -> str:
    """Return a sentence on the test of lack of fit, or an empty string if there is none."""
    anova = results.models.ols.anova
    if not (anova and anova.lack_of_fit and anova.pure_error and math.isfinite(anova.lack_of_fit.p)):
        return ""
    test = anova.lack_of_fit
    statistic = _format_f_test(test.f, test.df, anova.pure_error.df, test.p)
    if test.p < 1 - results.confidence:
        outcome = f"The model lacks fit {_format_level(results)}: it misses their means by more than chance would"
    else:
        outcome = f"There is no sign of a lack of fit {_format_level(results)}"
    return f"Pure error is the variation among rows with equal features. {outcome} ({statistic})."


def describe_anova(results: Results) -> str:
    """Return the note under the ANOVA tables: the lack of fit, and what the tests assume or omit."""
    ols, sentences = results.models.ols, [_describe_lack_of_fit(results)]
    errors = (ols.stated or ols).errors
    if ols.withheld:
        sentences.append("There are no F tests, as there are no standard errors.")
    elif errors and errors.kind != "classical":
        sentences.append(
            "These F tests are classical: they assume independent errors of equal spread, which the coefficients'"
            f" {describe_standard_errors(errors)} standard errors do not."
        )
    if ols.absorbed:
        sentences.append(f"Every row is after the fixed effects of {format_list(ols.absorbed)}.")
    elif INTERCEPT not in ols.coefficients:
        sentences.append("Without an intercept, the sums of squares are about zero, and not about the mean.")
    if ols.anova and not all(test.df for test in ols.anova.terms.values()):
        sentences.append("A term with 0 df adds nothing to the terms that it is taken after.")
    return join_sentences(*sentences)


def _describe_pair(results: Results, pair: PairwiseContrast) -> str:
    """Put the higher level first."""
    higher, lower_level, bounds = pair.level, pair.baseline, (pair.lower, pair.upper)
    if pair.estimate < 0:
        higher, lower_level, bounds = pair.baseline, pair.level, (-pair.upper, -pair.lower)
    size, interval = format_estimate(abs(pair.estimate), *bounds, results.confidence)
    return f"{quote(higher)} is {size} above {quote(lower_level)} ({interval}, {format_p_clause(pair.p)})"


def describe_contrasts(results: Results, factor: str, contrasts: dict[str, PairwiseContrast]) -> str:
    """Count the pairs of `factor` that differ, and describe those with the largest |t|."""
    tested = sorted((pair for pair in contrasts.values() if math.isfinite(pair.p)), key=lambda pair: -abs(pair.t))
    inestimable_count = sum(math.isnan(pair.estimate) for pair in contrasts.values())
    cause = "an empty cell or an aliased term leaves the difference undetermined"
    if not tested:
        cause = cause if inestimable_count == len(contrasts) else _explain_missing_test(results)
        return f"No pair of levels of {factor} can be tested: {cause}."
    differing = [pair for pair in tested if pair.p < 1 - results.confidence]
    subject, level = f"in mean {results.target}", _format_level(results)
    if len(contrasts) == 1:
        opening = f"The two levels of {factor} {'differ' if differing else 'do not clearly differ'} {subject} {level}"
    else:
        count = "all" if 1 < len(differing) == len(tested) else len(differing) or "none"
        outcome = f"{count} {'differ' if differing[1:] else 'differs'}"
        opening = f"Of {format_count(len(tested), 'pair')} of levels of {factor}, {outcome} {subject} {level}"
        opening += ", with Tukey's adjustment"
    described = (differing or tested[:1])[:_MAX_DESCRIBED_PAIRS]
    lead = ". The clearest: " if len(described) < len(differing or tested) else ": "
    untested_count = len(contrasts) - len(tested)
    cause = cause if inestimable_count == untested_count else "it is not estimable, or has no standard error"
    return join_sentences(
        f"{opening}{lead}{'; '.join(_describe_pair(results, pair) for pair in described)}.",
        f"For {format_count(untested_count, 'more pair')}, {cause}." if untested_count else "",
        _describe_interactions(results, factor),
    )


def _describe_interactions(results: Results, factor: str) -> str:
    """Name the significant interactions of `factor` over which its means are averaged."""
    anova, parts = results.models.ols.anova, set(factor.split(":"))
    names = [
        name
        for name, test in (anova.terms if anova else {}).items()
        if parts < set(name.split(":")) and test.p < 1 - results.confidence
    ]
    return (
        f"These are averages, which can mislead: the ANOVA finds the interaction {format_list(names)}." if names else ""
    )


def describe_hypothesis(results: Results, name: str, test: HypothesisTest) -> str:
    claim = format_list(test.restrictions)
    claim = claim if name == claim else f"{name} ({claim})"
    if math.isnan(test.p):
        return f"The hypothesis {claim} cannot be tested: {_explain_missing_test(results)}."
    ols, is_rejected = results.models.ols, test.p < 1 - results.confidence
    statistic = _format_f_test(test.f, test.df, ols.errors.df if ols.errors else ols.residual_df, test.p)
    outcome = "is rejected" if is_rejected else "is not rejected"
    sentence = f"The hypothesis {claim} {outcome} {_format_level(results)}: {statistic}."
    if test.estimate is None or test.lower is None or test.upper is None:
        return sentence
    estimate, interval = format_estimate(test.estimate, test.lower, test.upper, results.confidence)
    return f"{sentence} Left minus right is {estimate} ({interval})."


def describe_requested_tests(results: Results) -> list[str]:
    """Return one text for each entry of `contrasts` and `hypotheses`, then one that names their standard errors."""
    ols = results.models.ols
    tests = ols.stated or ols
    texts = [describe_contrasts(results, factor, pairs) for factor, pairs in (tests.contrasts or {}).items()]
    texts += [describe_hypothesis(results, name, test) for name, test in (tests.hypotheses or {}).items()]
    if texts and tests.errors and not ols.withheld:
        fit = "" if results.headline == "ols" else "are of the closed form, and "
        text = f"These tests {fit}use {describe_standard_errors(tests.errors)} standard errors."
        if ols.stated:
            errors = ols.stated.errors
            setting = format_errors_setting(errors.kind, errors.lags)
            text += f" The saved tables have classical ones, unless you set {setting}."
        texts.append(text)
    return texts + [f"{setting} does not apply to this model: {why}" for setting, why in (ols.untested or {}).items()]
