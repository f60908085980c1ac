"""What the default page has in view, and what it collapses or omits."""

import html
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from helpers import make_table
from reporting import analyse_table, render_sections
from slopewise.report.diff import render_diff
from slopewise.report.plotting.fonts import wrap_text


def render_visible(table, *sections, **settings):
    page = render_sections(analyse_table(table, sections=sections, **settings))
    return re.sub(r"(?s)<(details|style|script).*?</\1>", "", page)


def read_rows(page, label):
    """Return the cells of the table `label`, by row heading."""
    table = re.search(rf'(?s)aria-label="{label}.*?<tbody>(.*?)</tbody>', page)[1]
    rows = [re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row) for row in re.findall(r"(?s)<tr.*?</tr>", table)]
    rows = [[html.unescape(re.sub("<[^>]*>|,", "", cell)).replace("−", "-") for cell in row] for row in rows]
    return {row[0]: row[1:] for row in rows}


def test_answer_has_training_and_held_out_r2_and_one_figure():
    table = make_table(noise=9)
    analysis = analyse_table(table, sections=["answer"], test=0.3, descent=False)
    page, metrics = render_sections(analysis), analysis.results.models.ols.metrics
    expected = [("training rows", f"{metrics['train'].r2:.3f}"), ("test rows", f"{metrics['test'].r2:.3f}")]
    assert re.findall("<dt>R² on (.*?)</dt><dd>(.*?)<", page) == expected
    assert list(analysis.report.figures) == ["fit"]


@pytest.mark.parametrize("sections", [["fit", "answer"], ["fit"]])
def test_focus_leads_and_is_not_repeated(sections):
    analysis = analyse_table(make_table(), sections=sections, focus=["b"], descent=False)
    page, [sentence] = html.unescape(render_sections(analysis)), analysis.results.key_effects
    assert page.count(sentence) == 1
    assert sorted(re.findall('<figure id="figure-(.*?)"', page)) == sorted(analysis.report.figures)
    if "answer" in sections:
        answer = page.partition('<section id="answer"')[2]
        assert answer.index(sentence) < answer.index('class="equation"') < answer.index("figure-effect-1")


def test_table_in_view_has_the_robust_intervals_of_the_sentences():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 300).round(2)
    table = pd.DataFrame({"x": x, "y": (2 * x + x**2 * rng.normal(size=300) / 9).round(3)})
    page = render_visible(table, "fit", descent=False)
    oracle = smf.ols("y ~ x", table).fit(cov_type="HC3", use_t=True)
    expected = [oracle.params["x"], oracle.bse["x"], *oracle.conf_int().loc["x"], oracle.tvalues["x"]]
    assert list(map(float, read_rows(page, "Coefficients")["x"][:5])) == pytest.approx(expected, rel=5e-3)
    assert page.count("<table") == 1
    assert {"HC3", "AIC and BIC", "t", "p"} <= set(re.findall("<dfn>(.*?):", page))
    assert "VIF" not in page


def test_vif_is_shown_and_defined_for_several_features():
    page = render_visible(make_table(), "fit", descent=False)
    assert ">VIF</th>" in page
    assert "<dfn>VIF:" in page


@pytest.mark.parametrize(
    ("settings", "has_rows"),
    [({}, False), ({"descent": {"steps": 2}}, True), ({"descent": {"penalty": 9}}, True), ({"headline": "gd"}, True)],
)
def test_descent_has_metrics_rows_only_if_they_add_something(settings, has_rows):
    assert (">Gradient descent</th>" in render_visible(make_table(), "metrics", **settings)) == has_rows
    old, new = ({"a": analyse_table(make_table(seed=seed), **settings).results} for seed in (0, 1))
    assert ("gd train.rmse" in render_diff(old, new)) == has_rows


def test_explore_agrees_with_pandas():
    table = make_table().assign(day=pd.date_range("2024-01-01", periods=60, freq="2D"))
    page = render_visible(table, "explore", descent=False, features=["a", "b", "shop", "day"], log=["a"])
    summaries, correlations = read_rows(page, "The training rows"), read_rows(page, "Correlations")
    for name in ("y", "a", "b"):
        expected = table[name].agg(["mean", "std", "min", "max"]).tolist()
        assert list(map(float, summaries[name])) == pytest.approx(expected, rel=1e-3)
    assert summaries["day"] == ["2024-02-29", "34.93 days", "2024-01-01", "2024-04-28"]
    names = [heading.split()[1] for heading in correlations]
    expected = table.assign(day=range(60))[names].corr().to_numpy()
    assert np.array(list(correlations.values()), float) == pytest.approx(expected, abs=0.0051)


def test_explore_plots_the_untransformed_rows():
    table = pd.read_csv(io.StringIO("x,y\n1,10\n2,20\n3,50\n5,110\n"))
    [(_, data)] = analyse_table(table, sections=["explore"], log=["x", "y"], descent=False).report.sections
    [panel] = data.panels
    assert set(panel.dots) == {"M0 100h.01", "M50 90h.01", "M100 60h.01", "M200 0h.01"}
    assert (panel.x_labels, panel.y_labels) == (["1", "5"], ["110", "10"])


def test_page_without_interactive_content_has_no_script():
    assert "<script" not in render_sections(analyse_table(make_table()[["a", "y"]], sections=["explore"]))


def test_form_scripts_are_omitted_without_a_form():
    report = analyse_table(make_table(), sections=["predict"], descent=False).report
    [(section, data)] = report.sections
    assert "<script" in report.render_page(True)
    assert "<script" not in replace(report, sections=[(section, data._replace(form=None))]).render_page(True)


def test_default_run_has_one_step_count():
    analysis = analyse_table(make_table(), sections=["descent"])
    page, steps = render_sections(analysis), analysis.results.models.gd.steps
    assert set(re.findall(r"after (\d+) steps", page)) == set(re.findall(r"(\d+) steps scaled", page)) == {str(steps)}


def test_long_label_wraps_between_words():
    label = "region[Department of metropolitan planning and development]"
    for width in range(90, 200, 10):
        first_line = wrap_text(label, width).partition("\n")[0]
        assert label[len(first_line)] in " ["


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("y ~ a", []), ("y ~ a + day", ["parseDate"]), ("y ~ bs(a, df=4)", ["evaluateSplineBasis"])],
)
def test_form_inlines_only_the_scripts_that_it_uses(formula, expected):
    table = make_table(40).assign(day=pd.date_range("2024-01-01", periods=40))
    page = analyse_table(table, formula, sections=["predict"], descent=False).report.render_page(links_to_index=False)
    assert [name for name in ("parseDate", "evaluateSplineBasis") if f"function {name}(" in page] == expected


def test_laboratory_without_the_penalty_does_not_claim_to_match_the_report():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 53))).add_prefix("x")
    analysis = analyse_table(table, "x0", sections=["lab"], folds=0, descent={"penalty": 10})
    text = analysis.report.render_page(links_to_index=False).partition("<main")[2].partition("<script")[0]
    assert "without a penalty" in text
    assert "As in this report" not in text
