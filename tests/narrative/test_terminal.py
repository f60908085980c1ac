"""The contents of the terminal summary."""

import numpy as np
import pandas as pd
import pytest
import yaml

import slopewise
from slopewise.narrative.equation import split_equation
from slopewise.narrative.formatting import format_number
from slopewise.narrative.terminal import format_terminal_summary

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.uniform(20, 40, 300), RNG.uniform(1, 10, 300), RNG.normal(size=300)
SHOP = RNG.choice(["east", "north"], 300)
CROSSED = pd.DataFrame({"x": X, "z": Z, "shop": SHOP, "y": Z + (SHOP == "north") * (2 * X - 30) + NOISE})


def fit_and_summarize(rows, **settings):
    results = slopewise.fit(rows, "y", **settings).results
    return results, " ".join(format_terminal_summary(results).split())


def test_effect_is_printed_if_coefficient_has_opposite_sign():
    results, text = fit_and_summarize(CROSSED, interactions=[["x", "shop"]])
    assert results.models.ols.coefficients["shop[north]"] < 0
    stated = text.partition("rather than east, go with ")[2].partition(" more y on average")[0]
    assert float(stated) == pytest.approx(2 * X.mean() - 30, abs=0.3)
    assert len(results.key_effects) == 1
    assert fit_and_summarize(CROSSED)[0].key_effects == []


def test_focus_effect_is_printed():
    results, text = fit_and_summarize(CROSSED, interactions=[["x", "shop"]], focus=["z"])
    [sentence] = results.key_effects
    assert sentence.startswith("A rise of 1 in z goes with")
    assert sentence in text


@pytest.mark.parametrize("headline", ["ols", "ridge"])
def test_penalties_and_other_scores_are_printed(headline):
    results, text = fit_and_summarize(CROSSED, ridge=[0.5, 3, 700], lasso=0.25, validation=0.3, headline=headline)
    assert f"Ridge: penalty {results.models.ridge.penalty:g}, chosen on the validation rows" in text
    assert "Lasso: penalty 0.25; RMSE" in text
    for name in {"ols", "ridge", "lasso"} - {headline}:
        assert (
            f"{format_number(results.models.to_dict()[name].metrics['validation'].rmse)} on the validation rows" in text
        )


def test_comparison_advice_is_yaml_without_anchors():
    rows = CROSSED.assign(y=(X - 25) ** 2 + X * Z + NOISE)
    results, text = fit_and_summarize(rows, compare={"one": {"features": ["z"]}, "two": {"features": ["x", "z"]}})
    config = [
        line[6:] for line in format_terminal_summary(results).partition("settings:\n")[2].splitlines() if line[2] == " "
    ]
    assert yaml.safe_load("\n".join(config)) == results.advice[0].settings
    assert config[:2] == ["compare:", "  one: {features: [z]}"]
    assert "&" not in text
    assert results.get_finding("nonlinear").next_step.startswith("With a curve")


def test_overflowed_descent_has_no_equation():
    descent = {"learning_rate": 0.1, "steps": 1500}
    results, text = fit_and_summarize(
        CROSSED[["x", "y"]], scaling="none", descent=descent, headline="gd", predict=[{"x": 30}]
    )
    assert "y = undefined" in text
    assert results.get_finding("overflow")
    assert not results.get_finding("unpredicted")


def test_truncated_equation_has_largest_lasso_terms():
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 16))).add_prefix("x")
    rows["x0"] = rows["x1"] + 0.01 * rows["x0"]  # least squares gives this pair large, opposite coefficients
    y = rows.iloc[:, 2:] @ np.linspace(1, 3, 14) + 100 * (rows["x0"] - rows["x1"]) + 0.1 * NOISE
    results, _ = fit_and_summarize(rows.assign(y=y), lasso=0.1, headline="lasso")
    sizes = pd.Series(results.models.lasso.coefficients).abs() * rows.std()
    parts, omitted_count = split_equation(results)
    assert [name for _, _, name in parts[1:]] == list(sizes.nlargest(5).index)
    assert omitted_count == (sizes > 0).sum() - 5
