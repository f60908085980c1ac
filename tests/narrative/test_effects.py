"""Each effect sentence is parsed, and its numbers are compared with the model's predictions or with statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from analyses import analyse, predict
from sentences import NOISE, NUMBER, SHOP, X, Z, parse_number
from simulation import make_misspecified_case
from slopewise.inference.coefficient_table import build_stated_inference
from slopewise.narrative.effects import describe_effect_assumptions, describe_effects
from slopewise.schemas.results import Results


def parse_changes(text):
    """Return the signed value of each `3 more` and `2% less` outside parentheses."""
    matches = re.findall(rf"({NUMBER})(?:%| percentage points)? (more|less)", re.sub(r"\(.*?\)|^10% more", "", text))
    return [parse_number(size) * (1 if direction == "more" else -1) for size, direction in matches]


def parse_interval(text):
    return list(map(parse_number, re.search(rf"interval ({NUMBER}) to ({NUMBER})", text).groups()))


def describe(table, **settings):
    """Return the `ModelAnalysis` and its effect texts. The results omit the advice, whose search is slow."""
    analysis = analyse(table, **settings).chosen_model
    diagnostics, fits = analysis.diagnostics, analysis.fits
    if diagnostics.robust_reason:
        stated = build_stated_inference(diagnostics.stated_covariance, diagnostics.robust_reason)
        fits = fits.replace_fields(ols=fits.ols.replace_fields(stated=stated))
    return analysis, describe_effects(
        diagnostics, Results.model_construct(models=fits, headline=analysis.model.headline_name)
    )


def find_text(name, texts):
    return next(text for text in texts if re.search(rf"\b{name} (is|goes)", text.partition(". ")[0]))


@pytest.mark.parametrize("seed", range(12))
def test_average_effects_equal_changes_in_predictions(seed):
    table, settings = make_misspecified_case(seed)
    table, settings = table.dropna(), {key: settings[key] for key in settings.keys() - {"test", "validation", "where"}}
    analysis, texts = describe(table, **settings | ({"descent": {}} if settings.get("headline") == "gd" else {}))
    is_logged, weights = "y" in settings.get("log", []), table["w"] if "weights" in settings else None

    def predict_mean(**columns):
        predictions = predict(analysis, table.assign(**columns))
        return np.average(np.log(predictions) if is_logged else predictions, weights=weights)

    assert len(texts) >= 6
    baseline = predict_mean()
    for text in texts:
        if match := re.match(r"Rows whose (\w+) is (\w+)( \(1\))?, rather than (\w+)", text):
            name, level, is_binary, reference = match.groups()
            change = predict_mean(**{name: 1 if is_binary else level}) - predict_mean(
                **{name: 0 if is_binary else reference}
            )
        elif match := re.match(rf"A rise of ({NUMBER}) in (\w+)", text):
            change = (predict_mean(**{match[2]: table[match[2]] + 1e-5}) - baseline) / 1e-5 * parse_number(match[1])
        elif match := re.match(r"10% more (\w+)", text):
            change = predict_mean(**{match[1]: table[match[1]] * 1.1}) - baseline
        else:
            assert text.startswith("Each year later in sold on")
            change = (predict_mean(**{"sold on": table["sold on"] + pd.Timedelta(days=1461)}) - baseline) / 4
        assert parse_changes(text)[0] == pytest.approx(100 * np.expm1(change) if is_logged else change, rel=0.006), text


def test_interaction_states_conditional_effects_with_intervals():
    table = pd.DataFrame({"x": X, "shop": SHOP, "y": X + 4 * (X - 2) * (SHOP == "north") + NOISE})
    _, texts = describe(table, interactions=[["x", "shop"]])
    oracle = smf.ols("y ~ x * shop", table).fit()
    cases = re.findall(rf"({NUMBER}) more \(({NUMBER}) to ({NUMBER})\) where \w+ is (\w+)", find_text("x", texts))
    assert [level for *_, level in cases] == ["east", "north"]
    for (*numbers, _), contrast in zip(cases, ["x = 0", "x + x:shop[T.north] = 0"], strict=True):
        test = oracle.t_test(contrast)
        assert list(map(parse_number, numbers)) == pytest.approx([test.effect[0], *test.conf_int()[0]], rel=0.005)
    text = find_text("shop", texts)
    x_values = [X.mean(), *map(parse_number, re.findall(rf"where \w+ is ({NUMBER})", text))]
    expected = [oracle.params["shop[T.north]"] + x * oracle.params["x:shop[T.north]"] for x in x_values]
    assert parse_changes(text) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("slope_difference", [0, 0.03, 0.1, 0.15, 3])
@pytest.mark.parametrize(("errors", "covariance_type"), [("classical", "nonrobust"), ("hc1", "HC1")])
def test_dependence_is_claimed_only_if_the_interaction_is_significant(slope_difference, errors, covariance_type):
    table = pd.DataFrame({"x": X, "shop": SHOP, "y": X + slope_difference * X * (SHOP == "north") + NOISE})
    _, texts = describe(table, interactions=[["x", "shop"]], errors=errors)
    test = smf.ols("y ~ x * shop", table).fit(cov_type=covariance_type, use_t=True).t_test("x:shop[T.north] = 0")
    assert len(texts) == 2
    for text in texts:
        assert ("depends on" in text) == (test.pvalue < 0.05)
        estimate, interval = re.search(rf"x:shop\[north\] is ({NUMBER}) (.*)", text).groups()
        expected = [test.effect[0], *test.conf_int()[0]]
        assert [parse_number(estimate), *parse_interval(interval)] == pytest.approx(expected, rel=0.005)
        if test.pvalue > 0.001:
            assert parse_number(re.search(rf"p = ({NUMBER})", text)[1]) == pytest.approx(test.pvalue, rel=0.05)


def test_dependence_is_not_claimed_without_a_test():
    table = pd.DataFrame({"x": X, "z": Z, "y": X * Z + NOISE})
    _, texts = describe(table, interactions=[["x", "z"]], ridge=1, headline="ridge")
    assert [("depends on" in text, len(parse_changes(text))) for text in texts] == [(False, 3)] * 2


@pytest.mark.parametrize("settings", [{"degree": {"x": 3}}, {"derive": {"square": "x ** 2", "cube": "x ** 3"}}])
def test_turning_points_are_stated(settings):
    y = (X - 3) * (X - 5) * (X - 9) + NOISE
    _, [text] = describe(pd.DataFrame({"x": X, "y": y}), **settings)
    peak, trough = re.search(rf"peaks at about ({NUMBER}) and bottoms out at about ({NUMBER})", text).groups()
    expected = np.polynomial.Polynomial.fit(X, y, 3).deriv().roots()
    assert [parse_number(peak), parse_number(trough)] == pytest.approx(expected, abs=0.006)


def test_binary_target_is_described_in_percentage_points():
    table = pd.DataFrame({"x": X, "y": np.where(X + 2 * NOISE > 6, "won", "lost")})
    _, [text] = describe(table)
    oracle = smf.ols("I(1 * (y == 'won')) ~ x", table).fit(cov_type="HC3", use_t=True)
    assert "percentage points more probability that y is won" in text
    expected = [100 * oracle.params["x"], *100 * oracle.conf_int().loc["x"]]
    assert [*parse_changes(text), *parse_interval(text)] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("frequency", "unit", "expected"), [("5D", "year", 73.05), ("D", "month", 30.4375), ("min", "hour", 60)]
)
def test_date_slope_uses_a_unit_within_the_range(frequency, unit, expected):
    days = pd.date_range("2020-01-01", periods=300, freq=frequency)
    _, [text] = describe(pd.DataFrame({"day": days, "y": np.arange(300) + NOISE}))
    assert text.startswith(f"Each {unit} later in day")
    assert parse_changes(text) == pytest.approx([expected], rel=0.005)


@pytest.mark.parametrize(
    ("errors", "covariance_type", "name"), [(None, "HC3", "HC3"), ("classical", "nonrobust", "classical")]
)
def test_intervals_use_the_standard_errors_that_the_preface_names(errors, covariance_type, name):
    table = pd.DataFrame({"x": X, "y": 3 * X + X**2 * NOISE / 5})
    analysis = analyse(table, errors=errors)
    arguments = analysis.chosen_model.diagnostics, analysis.results
    expected = smf.ols("y ~ x", table).fit(cov_type=covariance_type, use_t=True).conf_int().loc["x"]
    assert parse_interval(describe_effects(*arguments)[0]) == pytest.approx(list(expected), abs=0.006)
    assert f"{name} standard errors" in describe_effect_assumptions(*arguments)


def test_narrow_interval_has_enough_digits():
    _, [text] = describe(pd.DataFrame({"x": X, "y": 51.509 * X + 0.001 * NOISE}))
    lower, upper = parse_interval(text)
    assert lower < parse_changes(text)[0] < upper


def test_step_is_described_separately_from_its_source():
    table = pd.DataFrame({"x": X, "z": Z, "y": X + Z + 3 * (X > 5) + NOISE})
    _, texts = describe(table, derive={"large": "x > 5", "square": "x ** 2"})
    assert len(texts) == 3
    assert "includes the change in square" in find_text("x", texts)
    assert "large changes with it" in find_text("x", texts)
    assert "x and square change with it" in find_text("large", texts)
    assert "with it" not in find_text("z", texts)


def test_aliased_copy_is_named_and_inestimable_focus_has_no_number():
    table = pd.DataFrame({"x": X, "double": 2 * X, "shop": SHOP, "y": X + NOISE})
    _, texts = describe(table, focus=["double"])
    assert "double" in texts[0]
    assert not parse_changes(texts[0])
    assert "double changes with it" in find_text("x", texts)


def test_focus_precedes_the_strongest_features():
    _, texts = describe(pd.DataFrame({"x": X, "z": Z, "shop": SHOP, "y": X + 9 * Z + NOISE}), focus=["shop"])
    assert texts == [find_text(name, texts) for name in ("shop", "z", "x")]


def test_features_dropped_by_the_lasso_share_one_sentence():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 8))).add_prefix("noise")
    analysis, (*texts, last) = describe(table.assign(x=X, y=X + NOISE), lasso=1, headline="lasso")
    slopes = list(analysis.fits.lasso.coefficients.values())[1:]
    assert len(texts) == np.count_nonzero(slopes)
    assert last.count("noise") + int(re.search(r"(\d+) more no weight", last)[1]) == slopes.count(0)
