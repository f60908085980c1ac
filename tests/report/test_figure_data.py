"""The numbers that the figures draw, and their captions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from helpers import get_finding_codes, make_table
from reporting import analyse_table, select_sections
from slopewise.report.plotting.chart import Line


def draw_section(section_id, table, **settings):
    """Return the figures of one section, and the results as a dictionary."""
    report = select_sections(analyse_table(table, **settings), section_id)
    return report.figures, report.results.model_dump()


def get_lines(figure):
    return {line.label: figure.chart.get_points(line) for line in figure.chart.layers if isinstance(line, Line)}


def get_row_labels(figure):
    return [label.get_text() for label in figure.matplotlib_figure.axes[0].get_yticklabels()]


def make_smoker_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"bmi": rng.normal(30, 5, 300), "age": rng.uniform(20, 60, 300)}).round(1)
    table["smoker"] = rng.choice(["no", "yes"], 300)
    return table.assign(y=(table["smoker"] == "yes") * (14 * table["bmi"] - 200) + table["age"] + rng.normal(0, 9, 300))


def test_features_are_ranked_by_their_average_effects():
    figures, results = draw_section("fit", make_smoker_table(), interactions=[["bmi", "smoker"]])
    assert results["models"]["ols"]["coefficients"]["smoker[yes]"] < 0
    assert get_row_labels(figures["coefficients"])[0] == "smoker[yes]"
    assert figures["coefficients"].chart.layers[-1].x[0] > 0.8


def test_an_interaction_has_one_line_per_level_and_focus_is_first():
    table = make_smoker_table()
    figures, _ = draw_section("fit", table, interactions=[["bmi", "smoker"], ["bmi", "age"]], focus=["bmi"])
    assert figures["effect-1"].title == "y by bmi"
    assert get_row_labels(figures["coefficients"])[0] == "bmi"
    fit = smf.ols("y ~ bmi * smoker + bmi * age", table).fit()
    for level in ("no", "yes"):
        for bmi, prediction in get_lines(figures["effect-1"])[f"smoker = {level}"][::20]:
            assert prediction == pytest.approx(fit.predict(table.assign(bmi=bmi, smoker=level)).mean())


def test_a_derived_column_varies_with_its_source():
    table = make_smoker_table()
    figures, _ = draw_section("fit", table, derive={"obese": "bmi >= 30"}, focus=["bmi"])
    fit = smf.ols("y ~ bmi + I(bmi >= 30) + age + smoker", table).fit()
    [curve] = get_lines(figures["effect-1"]).values()
    assert curve[::30, 1] == pytest.approx([fit.predict(table.assign(bmi=bmi)).mean() for bmi in curve[::30, 0]])


def test_the_headline_is_the_fit_that_is_drawn():
    figures, results = draw_section("fit", make_table()[["a", "y"]], lasso=2, headline="lasso")
    x, y = get_lines(figures["fit"])["Lasso"].T
    assert np.polyfit(x, y, 1)[::-1] == pytest.approx(list(results["models"]["lasso"]["coefficients"].values()))
    assert {"lasso-path", "lasso-error"} <= figures.keys()


def test_vary_draws_both_errors_against_the_value():
    figures, results = draw_section("comparison", make_table(), vary={"degree": {"a": [3, 1, 2]}}, validation=0.3)
    models = results["comparison"]["models"]
    for label, key in (("Validation rows", "rmse"), ("Training rows", "train_rmse")):
        assert get_lines(figures["vary"])[label].tolist() == [[value, models[str(value)][key]] for value in (1, 2, 3)]


@pytest.mark.parametrize("outlier_shift", [0, 200])
def test_the_leverage_caption_follows_the_finding(outlier_shift):
    table = make_table()
    table.loc[0, "y"] += outlier_shift
    figures, results = draw_section("checks", table)
    assert ("influential" in get_finding_codes(results)) == bool(outlier_shift)
    assert any(finding["title"] in figures["leverage"].caption for finding in results["findings"]) == bool(
        outlier_shift
    )


def test_the_learning_curve_of_an_overfit_model_reports_overfitting():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 20)).round(2)).add_prefix("x")
    figures, results = draw_section("metrics", table.rename(columns={"x0": "y"}))
    assert "overfit" in get_finding_codes(results)
    assert "It overfits" in figures["learning-curve"].caption


def test_residuals_over_time():
    table = make_table().assign(day=pd.date_range("2020-01-01", periods=60, freq="MS"))
    figures, _ = draw_section("checks", table.sample(frac=1, random_state=0), order_by="day", exclude=["day"], test=0.2)
    figure = figures["residuals-over-time"]
    held_out = figure.chart.get_points(figure.chart.layers[-1])
    assert held_out[:, 0] == pytest.approx((table["day"][48:] - pd.Timestamp(0)).dt.days)
    fit = smf.ols("y ~ a + b + shop", table[:48]).fit()
    assert held_out[:, 1] == pytest.approx(table["y"][48:] - fit.predict(table[48:]))
    assert ">2022<" in figure.svg


def test_a_penalised_descent_has_a_separate_line():
    figures, results = draw_section("fit", make_table(), features=["a"], descent={"penalty": 50})
    x, y = get_lines(figures["fit"])["Gradient descent"].T
    assert np.polyfit(x, y, 1)[0] == pytest.approx(results["models"]["gd"]["coefficients"]["a"])


def test_the_penalty_caption_distinguishes_tuning_error_from_nested_cv_error():
    figures, results = draw_section("fit", make_table(14), degree={"a": 6}, ridge="auto")
    drawn, score = (
        get_lines(figures["ridge-error"])["Cross-validation"][:, 1].min(),
        results["models"]["ridge"]["metrics"],
    )
    assert score["cv"]["rmse"] > 1.05 * drawn
    assert f"here, {drawn:.3g}, is" in figures["ridge-error"].caption
    assert f"give {score['cv']['rmse']:.3g}." in figures["ridge-error"].caption
