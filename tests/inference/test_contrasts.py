"""Marginal means, Tukey's contrasts and linear hypotheses, against SciPy and statsmodels."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import slopewise
from slopewise.inference.studentized_range import StudentizedRange

RNG = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "a": RNG.choice(list("pqr"), 120, p=[0.5, 0.3, 0.2]),
        "b": RNG.choice(list("st"), 120, p=[0.3, 0.7]),
        "x": RNG.uniform(1, 9, 120),
        "z": RNG.normal(20, 3, 120),
        "flag": RNG.binomial(1, 0.2, 120),
        "w": RNG.uniform(0.5, 3, 120),
        "firm": np.arange(120) % 24,
    }
).assign(y=lambda rows: 50 + rows.x + (rows.a == "q") * rows.z / 20 + RNG.normal(size=120))


def fit(formula, table=TABLE, **settings):
    return slopewise.fit(table, formula, descent=False, folds=0, **settings)


def test_one_way_contrasts_match_scipy():
    expected = stats.tukey_hsd(*(rows.y for _, rows in TABLE.groupby("a")))
    bounds, run = expected.confidence_interval(0.9), fit("y ~ a", contrasts="a", confidence=0.9)
    for name, pair in {"q - p": (1, 0), "r - p": (2, 0), "r - q": (2, 1)}.items():
        values = [matrix[pair] for matrix in (expected.statistic, expected.pvalue, bounds.low, bounds.high)]
        assert list(run.contrasts.loc[("a", name), ["estimate", "p", "lower", "upper"]]) == pytest.approx(values)
    np.testing.assert_allclose(run.marginal_means.estimate, TABLE.groupby("a").y.mean())


@pytest.mark.parametrize(
    "terms",
    ["a * b + x", "0 + a + a:x + flag", "a * log(x) + sqrt(z)", "a * flag + x + I(x**2)", "a + I(x * (a == 'q'))"],
)
def test_means_average_reference_grid_under_weights_and_errors(terms):
    run = fit(f"y ~ {terms}", contrasts=["a"], weights="w", errors="hc1", test={"last": 20})
    training, formula = TABLE[:-20], terms.replace("log", "np.log").replace("sqrt", "np.sqrt")
    expected = smf.wls(f"y ~ {formula}", training, weights=training.w).fit(cov_type="HC1", use_t=True)
    grid = pd.DataFrame(product("pqr", "st", [0, 1]), columns=["a", "b", "flag"]).assign(**training[["x", "z"]].mean())
    rows = np.asarray(patsy.dmatrix(formula, pd.concat([training, grid])))[-12:].reshape(3, 4, -1).mean(axis=1)
    means, difference = expected.t_test(rows), expected.t_test(rows[2] - rows[1])
    np.testing.assert_allclose(run.marginal_means, np.column_stack([means.effect, means.sd, means.conf_int()]))
    p = stats.studentized_range.sf(2**0.5 * abs(difference.tvalue.item()), 3, expected.df_resid)
    actual = run.contrasts.loc[("a", "r - q"), ["estimate", "standard_error", "p"]]
    assert list(actual) == pytest.approx([difference.effect.item(), difference.sd.item(), p], abs=1e-9)


@pytest.mark.parametrize("name", ["x", "C(x)"])
@pytest.mark.parametrize("number", ["x", "log(x)", "sqrt(x)", "I(1 * (x > 4))"])
def test_number_that_is_also_the_factor_takes_the_value_of_each_level(number, name):
    table = TABLE.assign(x=TABLE.x // 3 * 2.5 + 1)
    actual = fit(f"y ~ C(x) + {number}:z", table, contrasts=name).marginal_means
    expected = smf.ols(f"y ~ C(x) + {number}:z", table, eval_env={"log": np.log, "sqrt": np.sqrt}).fit()
    means = expected.get_prediction(pd.DataFrame({"x": [1, 3.5, 6], "z": table.z.mean()}))
    np.testing.assert_allclose(actual[["estimate", "standard_error"]].T, [means.predicted_mean, means.se_mean])


@pytest.mark.parametrize("df", [1, 4, 60, 20_000])
@pytest.mark.parametrize("mean_count", [3, 30])
def test_studentized_range_matches_scipy(mean_count, df):
    actual, expected = StudentizedRange(mean_count, df), stats.studentized_range(mean_count, df)
    ranges = [0, 0.5, 3, 5, 8, 40]
    np.testing.assert_allclose(list(map(actual.compute_tail, ranges)), expected.sf(ranges), rtol=0, atol=1e-9)
    assert expected.cdf(actual.find_quantile(0.99)) == pytest.approx(0.99, abs=1e-9)


def test_cells_of_two_factors_are_compared():
    means = fit("y ~ a * b", contrasts="a:b").marginal_means.loc["a:b"]
    assert list(means.index[:3]) == ["p:s", "p:t", "q:s"]
    np.testing.assert_allclose(means.estimate, TABLE.groupby(["a", "b"]).y.mean())


@pytest.mark.parametrize("reference", ["p", "q"])
def test_level_with_empty_cell_is_not_estimable(reference):
    table = TABLE[(TABLE.a != "p") | (TABLE.b != "s")].assign(twice=lambda rows: 2 * rows.x)
    run = fit("y ~ a * b", table, contrasts="a", reference={"a": reference})
    expected = table.groupby(["a", "b"]).y.mean().unstack().mean(axis=1, skipna=False)
    np.testing.assert_allclose(run.marginal_means.estimate["a"].sort_index(), expected)
    assert list(run.contrasts.dropna().index) == [("a", "r - q")]
    with_copy = fit("y ~ a + x + twice", table, contrasts="a").marginal_means
    pd.testing.assert_frame_equal(with_copy, fit("y ~ a + x", table, contrasts="a").marginal_means)


def test_confounded_factor_is_not_estimable():
    run = fit("y ~ a + batch", TABLE.assign(batch=TABLE.a + "1"), contrasts=["a", "batch"])
    assert run.contrasts.estimate.isna().all()


def test_tiny_p_value_is_bounded_by_bonferroni():
    run = fit("y ~ a", TABLE.assign(y=TABLE.y + 30 * (TABLE.a == "q")), contrasts="a")
    expected = 3 * run.coefficients.p["a[q]"]
    assert run.contrasts.p["a", "q - p"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_absorbed_effects_keep_differences_and_withhold_means():
    settings = {"contrasts": "a", "hypotheses": "a[q] = 2 * x", "errors": "classical"}
    actual, expected = fit("y ~ a * x | firm", **settings), fit("y ~ a * x + C(firm)", **settings)
    pd.testing.assert_frame_equal(actual.contrasts, expected.contrasts, rtol=1e-6)
    pd.testing.assert_frame_equal(actual.hypotheses, expected.hypotheses, rtol=1e-6)
    assert actual.marginal_means.isna().all(axis=None)


@pytest.mark.parametrize(
    ("formula", "contrasts", "message"),
    [
        ("y ~ a + x", "x", "'x' is numeric"),
        ("y ~ a + x", "b", "no feature 'b'. Choose from 'a'"),
        ("y ~ x | firm", "firm", "'firm' is absorbed"),
        ("y ~ a + C(firm)", "a:C(firm)", "expected 2 to 30 levels in the training rows, but there are 72"),
    ],
)
def test_invalid_contrasts_are_refused(formula, contrasts, message):
    with pytest.raises(slopewise.InputError, match=message):
        fit(formula, contrasts=contrasts)


@pytest.mark.parametrize(
    ("errors", "options"),
    [
        ("classical", {}),
        ("hc3", {"cov_type": "HC3"}),
        ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": TABLE.firm}}),
    ],
)
def test_hypotheses_match_statsmodels(errors, options):
    hypotheses = {"one": "2 * (x - 1) / 4 = -a[q] + 1e-1", "joint": ["a[q] = a[r] = x:z", "(intercept) = 50"]}
    actual = fit("y ~ a + x * z", hypotheses=hypotheses, errors=errors, weights="w", confidence=0.99).hypotheses
    expected = smf.wls("y ~ a + x * z", TABLE, weights=TABLE.w).fit(use_t=True, **options)
    one = expected.t_test("0.5 * x + a[T.q] = 0.6")
    values = [one.effect.item() - 0.6, one.sd.item(), one.pvalue.item(), *(one.conf_int(0.01)[0] - 0.6)]
    assert list(actual.loc["one", ["estimate", "standard_error", "p", "lower", "upper"]]) == pytest.approx(values)
    joint = expected.f_test("a[T.q] = a[T.r], a[T.r] = x:z, Intercept = 50")
    assert list(actual.loc["joint", ["f", "df", "p"]]) == pytest.approx([joint.fvalue, 3, joint.pvalue])


def test_term_names_can_contain_operators_and_vary_in_spelling():
    table = TABLE.rename(columns={"z": "price-list (k)", "w": "2020"}).assign(b=TABLE.b.map({"s": "<5", "t": "5 + up"}))
    spellings = {
        "price-list (k) = 0": "price-list (k)",
        "`2020`==0": "2020",
        "b[<5]": "b[<5]",
        "B[<5] = b[5 + up]": "b[<5]",
        "log(x):a[q] = 0": "a[q]:log(x)",
        "−log(x)^2 = 0": "log(x)^2",
        "Intercept = 0": "(intercept)",
    }
    formula = "y ~ a * log(x) + I(log(x)^2) + b + `price-list (k)` + `2020`"
    run = fit(formula, table, hypotheses=list(spellings))
    np.testing.assert_allclose(run.hypotheses.p, run.coefficients.p[list(spellings.values())])


def test_implied_restriction_is_omitted():
    hypotheses = {"short": "x = z = w", "long": ["x = z", "z = w", "2 * x = 2 * w"]}
    actual = fit("y ~ x + z + w", hypotheses=hypotheses).hypotheses
    assert list(actual.df) == [2, 2]
    assert actual.f["long"] == pytest.approx(actual.f["short"])


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("flags = 0", "no term 'flags'. Did you mean 'flag'"),
        ("a = 0", r"'a' is categorical. Name a level, as in 'a\[r\]'"),
        ("x * flag = 0", "not a linear equation"),
        ("x = ", "not a linear equation"),
        ("x = 0, flag = 0", "not a linear equation"),
        ("x >= 1", "is an inequality"),
        ("x / 0 = 1", "divides by zero"),
        ("x - x = 1", "restricts no coefficient"),
        (["x = 1", "2 * x = 3"], "contradict each other"),
        ("twice = 0", "'twice' is aliased"),
    ],
)
def test_invalid_hypothesis_is_refused(equations, message):
    with pytest.raises(slopewise.InputError, match=f"hypotheses.h: .*{message}"):
        fit("y ~ a + x + flag + twice", TABLE.assign(twice=2 * TABLE.x), hypotheses={"h": equations})


def test_compared_model_without_term_omits_test():
    models = {"small": {"features": ["x"]}, "large": {"features": ["x", "a"]}}
    settings = {"compare": models, "contrasts": "a", "hypotheses": {"slope": "x = 1", "equal": "a[q] = a[r]"}}
    small, large = (fit("y", choose=name, **settings).results.models.ols for name in models)
    assert (list(small.hypotheses), list(small.untested)) == (["slope"], ["contrasts.a", "hypotheses.equal"])
    assert (list(large.hypotheses), list(large.contrasts), large.untested) == (["slope", "equal"], ["a"], None)


def test_formula_with_spline_and_tests_imports_no_slow_library(tmp_path):
    TABLE.to_csv(path := tmp_path / "table.csv", index=False)
    script = (
        "import sys, slopewise;"
        "slopewise.fit(sys.argv[1], 'y ~ a + ns(x, 3) + z', contrasts='a', hypotheses='z = 0').results;"
        "print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script, path], text=True).split())
    assert modules & {"scipy.special", "scipy.stats", "scipy.interpolate", "formulaic"} == {"scipy.special"}
