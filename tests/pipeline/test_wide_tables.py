"""Models of over 256 terms, whose rows are batched and multiplied differently from those of narrow models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.model_selection import KFold

import slopewise
from helpers import hash_files, to_array
from slopewise.utils import threads


@pytest.fixture
def table(small_blocks):
    """Synthetic, in two files of many chunks. The target is curved in x7."""
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(900, 280)) + 0.5 * rng.normal(size=(900, 1))).round(4)
    table = pd.DataFrame(x).add_prefix("x").assign(w=rng.uniform(0.5, 2, 900).round(2))
    table["y"] = (x @ rng.normal(size=280) + x[:, 7] ** 2 + rng.normal(size=900)).round(4)
    table[:650].to_csv("1.csv", index=False)
    table[650:].to_csv("2.csv", index=False)
    return table


def test_wide_model_matches_statsmodels(table):
    run = slopewise.fit(["1.csv", "2.csv"], "y", weights="w", folds={"count": 3, "shuffle": False}, test={"last": 90})
    training, ols = table[:810], run.results.models.ols
    x, y, weights = sm.add_constant(training.drop(columns=["y", "w"])).to_numpy(), training["y"], training["w"]
    expected = sm.OLS(y * weights**0.5, x * weights.to_numpy()[:, None] ** 0.5).fit()
    assert to_array(ols.coefficients) == pytest.approx(expected.params.to_numpy(), rel=1e-8)
    assert to_array(ols.standard_errors) == pytest.approx(expected.bse.to_numpy(), rel=1e-10)
    assert to_array(ols.robust_standard_errors) == pytest.approx(expected.HC3_se.to_numpy(), rel=1e-10)
    for (train, scored), rmse in zip(KFold(3).split(x), ols.fold_rmse, strict=True):
        errors = y[scored] - sm.WLS(y[train], x[train], weights[train]).fit().predict(x[scored])
        assert rmse**2 == pytest.approx(np.average(errors**2, weights=weights[scored]), rel=1e-9)
    curvature = run._analysis.chosen_model.diagnostics.curvature
    curved = sm.WLS(y, np.column_stack([x, x[:, 8] ** 2]), weights).fit()
    assert (curvature.variable, curvature.share) == (7, pytest.approx(1 - curved.ssr / expected.ssr, rel=1e-9))


def test_wide_model_has_same_bytes_on_any_core_count(table, monkeypatch):
    for core_count in (1, 4):
        monkeypatch.setattr(threads, "get_cpu_count", lambda count=core_count: count)
        slopewise.fit(table, "y", ridge=1).save(f"cores-{core_count}/output")
    assert hash_files("cores-1") == hash_files("cores-4")
