"""`confidence`, and the sentences, tables and figures of the ANOVA, the contrasts and the hypotheses."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import slopewise
from helpers import ROOT
from slopewise.narrative.linear_tests import describe_anova, describe_requested_tests
from slopewise.report.linear_test_tables import build_text_tables

TRIAL = pd.read_csv(ROOT / "data/field-trial.csv")
RNG = np.random.default_rng(0)


def fit(formula, table=TRIAL, **settings):
    return slopewise.fit(table, formula, descent=False, **settings)


def parse_numbers(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts]


def test_confidence_reaches_every_output(tmp_path):
    table, new_rows = TRIAL.replace("Alder", "<b>=1&$x"), [{"variety": "Birch", "nitrogen": 30}]
    settings = {"contrasts": "variety", "hypotheses": {"<i>": "nitrogen = 0.01"}, "errors": "classical"}
    run = fit("harvest ~ variety * nitrogen", table, confidence="80%", predict=new_rows, **settings)
    run.save(tmp_path / "out")
    loaded, expected = slopewise.load(tmp_path / "out"), smf.ols("harvest ~ variety * nitrogen", table).fit()
    np.testing.assert_allclose(loaded.coefficients[["lower", "upper"]], expected.conf_int(0.2))
    bounds = expected.get_prediction(pd.DataFrame(new_rows)).summary_frame(0.2).filter(like="_ci_")
    np.testing.assert_allclose(loaded.predict(new_rows)[["mean_lower", "mean_upper", "lower", "upper"]], bounds)

    page = (tmp_path / "out/report.html").read_text("utf-8")
    for text in (page, repr(run), *(path.read_text("utf-8") for path in tmp_path.glob("out/tables/[ch]*.tex"))):
        assert set(re.findall(r"(\d+)\\?% (?:from|interval|prediction|confidence)", text)) == {"80"}
    assert "<b>=1" not in page
    assert "hypothesis <i>" not in page
    assert "'<b>=1&$x'" in html.unescape(page)
    for name in ("anova", "marginal_means", "contrasts", "hypotheses"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(run, name))
        saved = pd.read_csv(tmp_path / f"out/tables/{name}.csv").select_dtypes("number")
        np.testing.assert_allclose(saved, getattr(run, name).select_dtypes("number"))
    for figure, table in (("means-1", run.marginal_means), ("contrasts-1", run.contrasts)):
        x = run.figures[figure].axes[0].lines[0].get_xdata()
        np.testing.assert_allclose(x[~np.isnan(x)].reshape(-1, 2), table[["lower", "upper"]])
    assert f"& {run.anova.f['variety']:.4g} &" in (tmp_path / "out/tables/anova.tex").read_text("utf-8")


@pytest.mark.parametrize(("confidence", "message"), [(0.05, "set 0.95"), (1, "less than 1"), ("high", "number")])
def test_invalid_confidence_is_refused(confidence, message):
    with pytest.raises(slopewise.InputError, match=message):
        fit("harvest ~ variety", confidence=confidence)


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.9999])
def test_contrast_sentence_agrees_with_scipy(confidence):
    table = TRIAL.assign(harvest=-TRIAL.harvest)
    text = describe_requested_tests(
        fit("harvest ~ variety", table, contrasts="variety", confidence=confidence).results
    )[0]
    groups = {name: rows.harvest for name, rows in table.groupby("variety")}
    expected = stats.tukey_hsd(*groups.values())
    count = np.count_nonzero(expected.pvalue < 1 - confidence) // 2
    assert f"levels of variety, {count or 'none'} differ" in text
    pairs = re.findall(r"'(\w+)' is (\S+) above '(\w+)' \(\S+ interval (\S+) to (\S+),", text)
    assert len(pairs) == max(count, 1)
    bounds = expected.confidence_interval(confidence)
    for higher, size, lower, *interval in pairs:
        index = list(groups).index(higher), list(groups).index(lower)
        values = [expected.statistic[index], bounds.low[index], bounds.high[index]]
        assert parse_numbers([size, *interval]) == pytest.approx(values, rel=0.01)


def test_sentences_follow_verdicts():
    hypotheses = {"zero": "nitrogen = 0", "equal": "variety[Birch] = variety[Alder]"}
    results = fit("harvest ~ block + variety + nitrogen", hypotheses=hypotheses).results
    zero, equal, _ = describe_requested_tests(results)
    assert "is rejected at the 5% level: F(1, 29)" in zero
    assert "is not rejected at the 5% level" in equal
    assert "lack" not in describe_anova(results)
    curved = TRIAL.assign(harvest=TRIAL.harvest + 2 * (TRIAL.nitrogen == 60))
    assert "The model lacks fit" in describe_anova(fit("harvest ~ variety + nitrogen", curved).results)
    assert "no sign of a lack of fit" in describe_anova(fit("harvest ~ variety + C(nitrogen)").results)


def test_untestable_requests_give_reason():
    exact = TRIAL.assign(harvest=TRIAL.groupby("variety").harvest.transform("first"))
    run = fit("harvest ~ variety", exact, contrasts="variety", hypotheses="variety[Birch] = 0", folds=0)
    for text in describe_requested_tests(run.results)[:2]:
        assert re.search("be tested: (the residuals give no estimate of the error|there are no standard errors)", text)
    confounded = fit("harvest ~ variety + seed", TRIAL.assign(seed=TRIAL.variety + "1"), contrasts="seed")
    assert "leaves the difference undetermined" in describe_requested_tests(confounded.results)[0]


def test_terminal_table_has_intervals_of_sentences():
    x = RNG.uniform(1, 9, 400)
    table = pd.DataFrame({"x": x, "y": 2 * x + x**2 * RNG.normal(size=400)})
    text, expected = repr(fit("y ~ x", table)), smf.ols("y ~ x", table).fit(cov_type="HC3", use_t=True)
    assert "Coefficients, with robust HC3 standard errors:" in text
    cells = re.search(r"^ +x +(.*)", text, re.MULTILINE)[1].split()[:5]
    values = [expected.params.x, expected.bse.x, *expected.conf_int().loc["x"], expected.tvalues.x]
    assert parse_numbers(cells) == pytest.approx(values, rel=0.005)


def test_terminal_table_of_wide_model_has_leading_terms():
    table = pd.DataFrame(RNG.normal(size=(90, 30))).add_prefix("x")
    text = repr(fit("y ~ .", table.assign(y=9 * table.x29 + RNG.normal(size=90)), folds=0))
    names = re.findall(r"^ {6}(x\d+|\(intercept\)) {2}", text, re.MULTILINE)
    assert f"(the leading {len(names)} of 31)" in text
    assert {"(intercept)", "x29"} < set(names)
    assert len(names) <= 13


def test_page_and_effects_use_the_stated_errors_and_saved_tables_stay_classical(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 10, 200)
    table = pd.DataFrame({"x": x, "g": ["a", "b"] * 100, "y": 50 * x + x**2 * rng.normal(size=200)})
    settings = {"contrasts": "g", "hypotheses": {"slope": "x = 49"}, "sections": ["fit"]}
    run, oracle = fit("y ~ x + g", table, **settings), smf.ols("y ~ x + g", table)
    robust, stated = oracle.fit(cov_type="HC3", use_t=True), run.results.models.ols.stated
    assert stated.hypotheses["slope"].p == pytest.approx(robust.f_test("x = 49").pvalue)
    assert run.hypotheses.p["slope"] == pytest.approx(oracle.fit().f_test("x = 49").pvalue)
    assert list(run.effects.loc["x", ["lower", "upper"]]) == pytest.approx(list(robust.conf_int().loc["x"]))
    assert set(run.effects.errors) == {"hc3"}
    run.save(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "These tests use robust HC3 standard errors" in page
    for label, term in (("slope", "x"), ("b - a", "g[T.b]")):
        cells = re.search(rf'<th scope="row">{label}</th>(.*?)</tr>', page)[1]
        assert f"<td>{robust.bse[term]:.3g}</td>" in cells


def test_balanced_design_has_one_anova_table():
    results = fit("harvest ~ block + variety * C(nitrogen)").results
    assert len(build_text_tables(results, "anova")) == 1
    assert len(build_text_tables(fit("harvest ~ block + variety", TRIAL[2:]).results, "anova")) == 2
