"""The statistics behind the findings, against statsmodels, with and without weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import OLSInfluence

import slopewise
from analyses import analyse, analyse_model, predict
from helpers import make_table

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.uniform(1, 10, 900), RNG.normal(size=900), RNG.normal(size=900)
MATRIX = np.column_stack([np.ones(900), X, Z])
SERIAL_NOISE = np.convolve(NOISE, np.ones(5), "same")
DAYS = pd.date_range("2020-01-01", periods=900)

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def weights(request):
    return np.random.default_rng(1).uniform(0.2, 5, 900) if request.param else np.ones(900)


def diagnose(y, weights):
    """Return the diagnostics of `y ~ x + z`, and the statsmodels fit."""
    table = pd.DataFrame({"x": X, "z": Z, "w": weights, "y": y})
    analysis = analyse_model(table, features=["x", "z"], weights="w" if np.ptp(weights) else None)
    return analysis.diagnostics, sm.WLS(y, MATRIX, weights).fit()


def test_curvature_is_the_gain_from_the_next_power(weights):
    y = 0.1 * X**2 + Z + NOISE / np.sqrt(weights)
    diagnostics, linear = diagnose(y, weights)
    curvature, quadratic = diagnostics.curvature, sm.WLS(y, np.column_stack([MATRIX, X**2]), weights).fit()
    assert (curvature.detected, curvature.variable, curvature.power) == (True, 0, 2)
    assert curvature.share == pytest.approx(1 - quadratic.ssr / linear.ssr)
    assert curvature.p_value == pytest.approx(4 * quadratic.pvalues[-1], rel=1e-6, abs=0)
    assert diagnostics.fit_status == "underfit"


def test_breusch_pagan_against_the_fitted_value(weights):
    diagnostics, oracle = diagnose(3 * X + X * NOISE / np.sqrt(weights), weights)
    p_value = het_breuschpagan(oracle.wresid, sm.add_constant(oracle.fittedvalues))[1]
    assert diagnostics.variance.trend == "grows"
    assert diagnostics.variance.p_value == pytest.approx(2 * p_value, rel=1e-7, abs=0)


def test_breusch_pagan_against_all_columns(weights):
    diagnostics, oracle = diagnose(30 * X + np.exp(0.3 * Z) * NOISE / np.sqrt(weights), weights)
    p_value = het_breuschpagan(oracle.wresid, sm.add_constant(oracle.model.wexog))[1]
    assert (diagnostics.variance.detected, diagnostics.variance.trend) == (True, None)
    assert diagnostics.variance.p_value == pytest.approx(2 * p_value, rel=1e-7, abs=0)


def test_only_inverse_variance_weights_remove_heteroscedasticity():
    y = 3 * X + X * NOISE
    assert not diagnose(y, 1 / X**2)[0].variance.detected
    assert diagnose(y, 1 / X**4)[0].variance.trend == "shrinks"
    assert diagnose(3 * X + NOISE, np.random.default_rng(2).uniform(0.1, 5, 900))[0].variance.detected


def test_influence_is_cooks_distance(weights):
    diagnostics, oracle = diagnose(3 * X + NOISE / np.sqrt(weights) + 40 * (X.max() == X), weights)
    distances = OLSInfluence(sm.OLS(oracle.model.wendog, oracle.model.wexog).fit()).cooks_distance[0]
    assert len(diagnostics.influence.influential_rows) == 1
    assert diagnostics.influence.max_cooks_distance == pytest.approx(distances.max())


def test_autocorrelation_in_file_order_and_in_time_order(weights):
    y = 3 * X + SERIAL_NOISE / np.sqrt(weights)
    diagnostics, oracle = diagnose(y, weights)
    expected = oracle.wresid[1:] @ oracle.wresid[:-1] / oracle.ssr
    assert diagnostics.autocorrelation.correlation == pytest.approx(expected)
    shuffled = pd.DataFrame({"x": X, "z": Z, "w": weights, "t": range(900), "y": y}).sample(frac=1, random_state=0)
    diagnostics = analyse_model(shuffled, features=["x", "z"], order_by="t", weights="w").diagnostics
    assert diagnostics.autocorrelation.correlation == pytest.approx(expected)
    assert diagnostics.stated_covariance.kind != "newey_west"


@pytest.mark.parametrize(
    ("settings", "has_time_order"),
    [
        ({"features": ["x"]}, False),
        ({"features": ["x", "dose"]}, False),
        ({"features": ["x", "shuffled_day"]}, False),
        ({"features": ["x"], "order_by": "day"}, True),
        ({"features": ["x", "day"]}, True),
    ],
)
def test_newey_west_is_stated_only_with_a_time_order(settings, has_time_order):
    table = pd.DataFrame(
        {"x": X, "dose": np.sort(Z), "day": DAYS, "shuffled_day": DAYS[np.argsort(Z)], "y": X + SERIAL_NOISE}
    )
    diagnostics = analyse_model(table, **settings).diagnostics
    covariance = diagnostics.stated_covariance
    assert diagnostics.autocorrelation.detected
    assert (covariance.kind == "newey_west") == has_time_order
    if has_time_order:
        matrix = np.column_stack([np.ones(900), X, np.arange(900)])[:, : 1 + len(settings["features"])]
        oracle = sm.OLS(table["y"].to_numpy(), matrix).fit(cov_type="HAC", cov_kwds={"maxlags": covariance.lags})
        assert covariance.standard_errors[1] == pytest.approx(oracle.bse[1])


def test_sorting_by_the_target_skips_the_autocorrelation_check():
    diagnostics = analyse_model(make_table(300, noise=8).sort_values("y")).diagnostics
    assert "autocorrelation" not in diagnostics.completed_checks
    assert diagnostics.robust_reason is None


def test_inflation_is_the_root_of_the_generalised_vif():
    level = np.digitize(X, [3, 5, 8])
    table = pd.DataFrame({"u": (level == 1) + 0.01 * Z, "level": np.array(list("abcd"))[level], "y": X + NOISE})
    correlations = np.corrcoef([table["u"], level == 1, level == 2, level == 3])
    gvif = np.linalg.det(correlations[1:, 1:]) / np.linalg.det(correlations)
    actual = analyse_model(table).diagnostics.collinearity.high_vifs
    assert actual == pytest.approx({"u": gvif, "level": gvif ** (1 / 3)})


def test_components_of_one_feature_are_not_collinear():
    table = pd.DataFrame({"x": X, "z": Z, "y": X + NOISE})
    assert not analyse_model(table, derive={"square": "x ** 2"}).diagnostics.collinearity.detected


def test_exact_copy_of_the_target_is_a_leak():
    leak = analyse_model(pd.DataFrame({"x": X, "copy": 2 * Z, "y": Z})).diagnostics.leak
    assert (leak.detected, leak.feature) == (True, "copy")


def test_only_a_column_of_zeros_and_ones_is_binary():
    table = pd.DataFrame(
        {"flag": 1.0 * (Z > 0), "share": np.append(0.5, X[1:] > 5), "pair": 1 + (X > 3), "y": X + NOISE}
    )
    model = analyse_model(table).model
    assert [model.is_binary(index) for index in range(3)] == [True, False, False]


def test_largest_error_share_of_a_log_target(weights):
    table = pd.DataFrame({"x": X, "w": weights, "y": np.exp(X / 3 + NOISE)})
    analysis = analyse_model(table, features=["x"], log=["y"], weights="w", test={"last": 400})
    squares = (weights * (table["y"] - predict(analysis, table)) ** 2)[500:]
    comparison = analysis.diagnostics.baseline
    assert comparison.max_error_share == pytest.approx(squares.max() / squares.sum())
    assert comparison.max_error_location == f"line {squares.idxmax() + 1}"


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("lost", "won")])
def test_binary_target_is_a_linear_probability_model(labels):
    y = 1 * (X + 2 * NOISE > 7)
    results = analyse(pd.DataFrame({"x": X, "z": Z, "y": np.array(labels)[y]})).results
    oracle, finding = sm.OLS(y, MATRIX).fit(cov_type="HC3"), results.get_finding("binary-target")
    share = np.mean((oracle.fittedvalues < 0) | (oracle.fittedvalues > 1))
    assert share > 0.05
    assert (finding.severity, finding.evidence) == ("warning", {"out_of_range_fraction": pytest.approx(share)})
    assert results.models.ols.stated.errors.standard_errors["x"] == pytest.approx(oracle.bse[1])


def test_binary_target_states_robust_errors_unless_errors_is_set():
    table = pd.DataFrame({"x": X, "y": 1 * (NOISE > 0)})
    analysis = analyse(table)
    assert not analysis.chosen_model.diagnostics.variance.detected
    assert analysis.results.models.ols.stated.errors.kind == "hc3"
    assert analysis.results.get_finding("binary-target").severity == "note"
    assert analyse(table, errors="classical").results.models.ols.stated is None
    assert not analyse_model(table.assign(y=np.append(0.5, table["y"][1:]))).diagnostics.has_binary_target


@pytest.mark.parametrize("seed", range(12))
def test_the_lowest_of_equivalent_powers_is_reported(seed):
    """In a 2 × 2 design, the square and the cube of the fitted value both add only the interaction."""
    a, b = np.tile([[0, 0, 1, 1, 1], [0, 1, 0, 1, 1]], 12)
    y = 9 * a + 20 * b - 8 * a * b + np.random.default_rng(seed).normal(size=60)
    findings = slopewise.fit(np.column_stack([a, b]), y, descent=False).results.findings
    assert any("its power 2" in finding.message for finding in findings)
