"""The ANOVA tables, against nested least-squares fits and statsmodels."""

from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm

import slopewise
from slopewise.inference import replicates
from slopewise.inference.replicates import ReplicateAccumulator
from slopewise.utils import limits

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "a": RNG.choice(list("pqr"), 150, p=[0.5, 0.3, 0.2]),
        "b": RNG.choice(list("stu"), 150, p=[0.2, 0.3, 0.5]),
        "x": RNG.integers(3, 9, 150).astype(float),
        "z": RNG.normal(20, 3, 150),
        "w": RNG.uniform(0.5, 3, 150),
    }
).assign(y=lambda rows: rows.x**2 / 9 + (rows.a == "q") * rows.z / 8 + RNG.normal(size=150), twice=lambda t: 2 * t.x)


def fit_anova(table, formula, **settings):
    return slopewise.fit(table, formula, descent=False, folds=0, **settings).anova


def fit_dummies(table, terms):
    """Return the rank and ss_res of `terms`, with every level of every factor coded."""
    blocks = [np.ones((len(table), 1))]
    for term in terms:
        block = np.ones((len(table), 1))
        for name in term.split(":"):
            columns = pd.get_dummies(table[name]) if name in ("a", "b") else table[[name]]
            block = (block[:, :, None] * columns.to_numpy(float)[:, None]).reshape(len(table), -1)
        blocks.append(block)
    matrix = np.hstack(blocks)
    coef, _, rank, _ = np.linalg.lstsq(matrix, table.y, rcond=1e-10)
    return np.array([rank, -np.sum((table.y - matrix @ coef) ** 2)])


@pytest.mark.parametrize(
    "formula",
    ["a * b + z", "a * b * z", "a + a:b", "x + I(x**2) + a", "I(x**2) + x + z", "0 + a + x", "x * z + b"],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_tables_match_statsmodels(formula, weights):
    actual = fit_anova(TABLE, f"y ~ {formula}", weights=weights, errors="hc1")
    expected_fit = smf.wls(f"y ~ {formula}", TABLE, weights=TABLE.w if weights else 1.0).fit()
    expected = anova_lm(expected_fit, typ=2).rename({"I(x ** 2)": "x^2", "Residual": "(residual)"})
    columns = ["ss", "df", "f", "p"]
    np.testing.assert_allclose(actual.loc[expected.index, columns], expected, rtol=1e-7)

    terms = [term.replace("^2", "**2") for term in actual.index if not term.startswith("(")]
    terms, intercept = [f"I({term})" if "*" in term else term for term in terms], not formula.startswith("0")
    weight = TABLE.w if weights else np.ones(len(TABLE))
    ss_res = [weight @ (TABLE.y - intercept * np.average(TABLE.y, weights=weight)) ** 2]
    for count in range(1, len(terms) + 1):
        ss_res.append(smf.wls(f"y ~ {intercept:d} + {' + '.join(terms[:count])}", TABLE, weights=weight).fit().ssr)
    np.testing.assert_allclose(actual.sequential_ss[: len(terms)], -np.diff(ss_res), rtol=1e-7)
    assert actual.ss["(total)"] == pytest.approx(ss_res[0])


@pytest.mark.parametrize("empty_cells", [["ps"], ["qt"], ["ps", "qt", "ru"], ["pt", "pu", "qs", "rs"]])
@pytest.mark.parametrize("formula", ["a * b + z", "twice + x + a * b", "a * b * z"])
def test_aliased_terms_are_compared_as_nested_models(empty_cells, formula):
    table = TABLE[~(TABLE.a + TABLE.b).isin(empty_cells)]
    actual = fit_anova(table, f"y ~ {formula}")
    terms = [term for term in actual.index if not term.startswith("(")]
    for index, term in enumerate(terms):
        others = [other for other in terms if not set(term.split(":")) <= set(other.split(":"))]
        for prefix, base in (("", others), ("sequential_", terms[:index])):
            expected = fit_dummies(table, [*base, term]) - fit_dummies(table, base)
            assert list(actual.loc[term, [f"{prefix}df", f"{prefix}ss"]]) == pytest.approx(expected, abs=1e-7)
            assert np.isnan(actual.loc[term, f"{prefix}p"]) == (expected[0] == 0)


def test_large_offset_does_not_change_hierarchical_table():
    formula = "y ~ poly(x, 4) * a + z"
    shifted = fit_anova(TABLE.assign(x=TABLE.x + 1e6), formula)
    pd.testing.assert_frame_equal(shifted, fit_anova(TABLE, formula), rtol=1e-7)
    assert shifted.df["poly(x, 4):a"] == 8


def test_spline_is_one_term():
    actual = fit_anova(TABLE, "y ~ ns(z, df=3) + a")
    assert list(actual.df[:2].items()) == [("ns(z)", 3), ("a", 2)]


def test_lack_of_fit_merges_files_and_omits_test_rows(tmp_path):
    paths = [tmp_path / f"{index}.csv" for index in range(3)]
    for index, path in enumerate(paths):
        TABLE[50 * index : 50 * (index + 1)].to_csv(path, index=False)
    actual, training = fit_anova(paths, "y ~ x + a", weights="w", test={"last": 20}), TABLE[:-20]
    reduced = smf.wls("y ~ x + a", training, weights=training.w).fit()
    saturated = smf.wls(
        "y ~ 0 + cell", training.assign(cell=training.a + training.x.astype(str)), weights=training.w
    ).fit()
    f, p, df = saturated.compare_f_test(reduced)
    assert list(actual.loc["(lack of fit)", ["f", "p", "df"]]) == pytest.approx([f, p, df])
    assert list(actual.loc["(pure error)", ["df", "ss"]]) == pytest.approx([saturated.df_resid, saturated.ssr])


def test_pure_error_needs_replicates_that_differ(monkeypatch):
    assert "(pure error)" not in fit_anova(TABLE, "y ~ z").index
    assert "(lack of fit)" not in fit_anova(TABLE, "y ~ a * b").index
    copies = fit_anova(pd.concat([TABLE, TABLE]), "y ~ z")
    assert copies.ss["(pure error)"] == 0
    assert np.isnan(copies.f["(lack of fit)"])
    signed_zeros = pd.DataFrame({"x": [0.0, -0.0, 1, 2, 3], "y": [1, 3, 2, 5, 4]})
    assert fit_anova(signed_zeros, "y ~ x").ss["(pure error)"] == pytest.approx(2)
    monkeypatch.setattr(limits, "MAX_DISTINCT_ROWS", 6)
    assert fit_anova(TABLE, "y ~ x").df["(pure error)"] == len(TABLE) - 6
    monkeypatch.setattr(limits, "MAX_DISTINCT_ROWS", 5)
    assert "(pure error)" not in fit_anova(TABLE, "y ~ x").index


def test_accumulator_reads_no_block_after_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DISTINCT_ROWS", 5)
    accumulator, residuals = replicates.ReplicateAccumulator(), np.ones(3)
    blocks = [accumulator.sum_block(np.arange(3.0)[None] + start, residuals, None) for start in (0, 2, 3, 0)]
    assert [block and len(block.hashes) for block in blocks] == [3, 3, None, None]
    other_file = replicates.ReplicateAccumulator().sum_block(np.arange(3.0)[None] + 9, residuals, None)
    assert replicates.merge_replicates(blocks[0], other_file) is None


def test_replicate_sums_of_many_blocks_match_group_by():
    values, residuals = RNG.integers(0, 95, (2, 40_000)).astype(float), RNG.normal(size=40_000)
    accumulator, blocks = replicates.ReplicateAccumulator(), np.split(np.arange(40_000), [0, 1, 9_000, 30_000])
    parts = (accumulator.sum_block(values[:, rows], residuals[rows], None) for rows in blocks)
    actual, groups = reduce(replicates.merge_replicates, parts), pd.Series(residuals).groupby(list(values))
    assert len(actual.hashes) == groups.ngroups
    assert actual.ss_lack_of_fit == pytest.approx(np.sum(groups.transform("mean") ** 2))


def test_absorbed_effects_precede_every_term():
    actual = fit_anova(TABLE, "y ~ a * x + I(x^2) | b")
    expected = fit_anova(TABLE, "y ~ b + a * x + I(x^2)")
    rows = ["a", "x", "x^2", "a:x", "(residual)"]
    pd.testing.assert_frame_equal(actual.loc[rows], expected.loc[rows], rtol=1e-6)
    assert "(pure error)" not in actual.index


def test_imputed_values_withhold_tests():
    actual = fit_anova(TABLE.assign(x=TABLE.x.mask(TABLE.index < 20)), "y ~ x + a", missing="fill")
    assert actual.f.isna().all()
    assert actual.df["x"] == 2


def test_one_way_table_matches_scipy():
    expected = stats.f_oneway(*(rows.y for _, rows in TABLE.groupby("a")))
    actual = fit_anova(TABLE, "y ~ a")
    for term in ("a", "(regression)"):
        assert list(actual.loc[term, ["f", "p"]]) == pytest.approx([expected.statistic, expected.pvalue])


def test_only_equal_rows_are_replicates():
    distinct = np.array(list(product([0.0, 1.0, np.nan], repeat=8))).T
    values = np.hstack([distinct, np.where(distinct == 1, 1, -distinct)])  # with −0.0, and NaN of the other sign
    sums = ReplicateAccumulator().sum_block(values, np.ones(values.shape[1]), None)
    assert sums.weights.tolist() == [2] * 3**8


@pytest.mark.parametrize("seed", [2, 3])
def test_spline_interaction_with_more_terms_than_distinct_points(seed, tmp_path):
    """The retained columns are nearly dependent, with a condition number of about 1e13, and no pivot is tiny."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(40), 8)
    columns = {
        "a": 1.0 * groups,
        "b": rng.normal(size=40)[groups],
        "x": rng.normal(size=320),
        "y": rng.normal(size=320),
    }
    table = pd.DataFrame(columns)
    run = slopewise.fit(table, "y ~ x + ns(a, df=12) * ns(b, df=12)", descent=False, folds=0)
    run.save(tmp_path)
    actual = run.anova
    additive = fit_anova(table, "y ~ x + ns(a, df=12) + ns(b, df=12)")
    saturated = smf.ols("y ~ x + C(a)", table).fit()
    assert actual.df["(residual)"] == saturated.df_resid
    assert actual.ss["(residual)"] == pytest.approx(saturated.ssr)
    for term in additive.index[1:3]:
        assert list(actual.loc[term, ["df", "ss"]]) == pytest.approx(list(additive.loc[term, ["df", "ss"]]))
