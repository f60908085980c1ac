"""Coefficients, tests, effects, scores and intervals against statsmodels, for random tables and settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.outliers_influence import variance_inflation_factor

import slopewise
from analyses import analyse, analyse_model
from helpers import build_design_matrix, convert_statsmodels_name, make_table, to_array
from slopewise.inference.residuals import SampleColumn

ERRORS = [
    ("classical", lambda rows: {}),
    ("hc1", lambda rows: {"cov_type": "HC1"}),
    ("hc3", lambda rows: {"cov_type": "HC3"}),
    ({"cluster": "firm"}, lambda rows: {"cov_type": "cluster", "cov_kwds": {"groups": rows["firm"]}}),
    ({"newey_west": 90}, lambda rows: {"cov_type": "HAC", "cov_kwds": {"maxlags": 90}}),
]


def make_random_case(seed):
    """Return a table, settings, and the equivalent statsmodels formula."""
    rng = np.random.default_rng(seed)
    table = make_table(int(rng.integers(200, 500)), seed, noise=3)
    table = table.assign(a=table["a"].abs() + 1, y=table["y"] + 50, firm=rng.integers(0, 40, len(table)))
    table["w"] = rng.uniform(0.3, 4, len(table)).round(2)
    settings, terms = {"features": ["a", "b", "shop"], "derive": {}}, ["shop", "b"]
    a, target = "a", "y"
    if rng.random() < 0.4:
        settings["log"], a = ["a"], "np.log(a)"
    if rng.random() < 0.3:
        settings["log"], target = [*settings.get("log", []), "y"], "np.log(y)"
    terms.append(a)
    if rng.random() < 0.5:
        settings["degree"] = {"b": 2}
        terms.append("I(b ** 2)")
    if rng.random() < 0.5:
        settings["derive"]["big"] = "b > 10"
        settings["features"].append("big")
        terms.append("big")
    if rng.random() < 0.6:
        settings["interactions"] = [["a", "shop"]]
        terms.append(f"{a}:shop")
    for key, value in {"where": "firm != 3 and b < 60", "weights": "w", "reference": {"shop": "south"}}.items():
        if rng.random() < 0.5:
            settings[key] = value
    settings["test"] = [None, 0.2, {"last": 30}][rng.integers(3)]
    return table, settings, f"{target} ~ {' + '.join(terms)}"


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 20))])
def test_random_settings_on_several_files(small_blocks, seed):
    table, settings, formula = make_random_case(seed)
    errors, get_options = ERRORS[seed % len(ERRORS)]
    for index, start in enumerate(range(0, len(table), 150)):
        table[start : start + 150].to_csv(f"part-{index}.csv", index=False)
    run = slopewise.fit("part-*.csv", "y", errors=errors, descent=False, **settings)
    analysis = run._analysis.chosen_model
    actual = analysis.fits.ols.model_dump()
    fold_ids = np.concatenate(list(analysis.design.map(lambda rows: rows.fold_ids)))

    levels = ["south", "east", "north"] if "reference" in settings else ["east", "north", "south"]
    used = table.query(settings.get("where", "a > 0"))
    used = used.assign(big=1.0 * (used["b"] > 10), shop=pd.Categorical(used["shop"], levels))
    used = used.assign(w=used["w"] if "weights" in settings else 1.0)
    training = used[fold_ids >= 0]
    oracle = smf.wls(formula, training, weights=training["w"]).fit(use_t=True, **get_options(training))
    expected_by_field = {"coefficients": oracle.params, "t_values": oracle.tvalues, "p_values": oracle.pvalues}
    expected_by_field |= {"lower": oracle.conf_int()[0], "upper": oracle.conf_int()[1]}
    for field, expected in expected_by_field.items():
        assert actual[field] == pytest.approx(expected.rename(convert_statsmodels_name).to_dict(), rel=1e-7, abs=1e-300)
    assert (actual["aic"], actual["metrics"]["train"]["r2"]) == pytest.approx((oracle.aic, oracle.rsquared))
    covariance = oracle.cov_params().rename(index=convert_statsmodels_name, columns=convert_statsmodels_name)
    stored_covariance = run.covariance.loc[covariance.index, covariance.index]
    assert stored_covariance.to_numpy() == pytest.approx(covariance.to_numpy(), rel=1e-6)

    joint = oracle.f_test(np.eye(len(oracle.params))[oracle.params.index.str.contains("shop")])
    expected = {"f": joint.fvalue, "df": joint.df_num, "p": joint.pvalue}
    assert actual["joint_tests"]["shop"] == pytest.approx(expected, rel=1e-6)

    def compute_mean_row(**changes):
        changed = training.assign(**changes).astype({"shop": training["shop"].dtype})
        return np.average(smf.wls(formula, changed).exog, axis=0, weights=training["w"])

    contrasts = {
        "a": (compute_mean_row(a=training["a"] + 1e-5) - compute_mean_row(a=training["a"] - 1e-5)) / 2e-5,
        "b": (compute_mean_row(b=training["b"] + 1e-3) - compute_mean_row(b=training["b"] - 1e-3)) / 2e-3,
        "shop[north]": compute_mean_row(shop="north") - compute_mean_row(shop=levels[0]),
    }
    for name, contrast in contrasts.items():
        test, effect = oracle.t_test(contrast), actual["effects"][name]
        expected = (test.effect.item(), test.sd.item())
        assert (effect["estimate"], effect["standard_error"]) == pytest.approx(expected, rel=1e-6)

    to_units, fold_errors = np.exp if "np.log(y)" in formula else np.asarray, []
    for fold in range(5):
        fold_training, fold_rows = used[(fold_ids != fold) & (fold_ids >= 0)], used[fold_ids == fold]
        fold_fit = smf.wls(formula, fold_training, weights=fold_training["w"]).fit()
        fold_errors.append(fold_rows["y"] - to_units(fold_fit.predict(fold_rows)))
    cv_errors, metrics = pd.concat(fold_errors), analysis.fits.ols.in_units["cv"]
    expected = [np.average(loss, weights=used["w"][cv_errors.index]) for loss in (cv_errors**2, abs(cv_errors))]
    assert [metrics.mse, metrics.mae] == pytest.approx(expected)

    expected = oracle.get_prediction(used[:4], weights=used["w"][:4].to_numpy()).summary_frame()
    predicted = run.predict(table.loc[used.index[:4]])
    assert predicted["prediction"].to_numpy() == pytest.approx(to_units(expected["mean"]))
    if actual["errors"]["kind"] != "cluster":  # statsmodels ignores the clusters' degrees of freedom here
        bounds = to_units(expected[["mean_ci_lower", "obs_ci_upper"]].to_numpy())
        assert predicted[["mean_lower", "upper"]].to_numpy() == pytest.approx(bounds)


@pytest.mark.parametrize("seed", range(8))
def test_random_numeric_designs(small_blocks, seed):
    rng = np.random.default_rng(seed)
    row_count, width, intercept = rng.integers(15, 900), rng.integers(2, 7), seed % 4 > 0
    values = rng.normal(size=(row_count, width)) + rng.normal(size=(row_count, 1)) + 2
    table = pd.DataFrame(values * 10.0 ** rng.integers(-2, 3, width)).add_prefix("x")
    table["y"] = table @ (rng.normal(size=width) / table.std()) + rng.standard_t(4, row_count)
    run = slopewise.fit(table, "y", intercept=intercept, descent=False)
    actual = run._analysis.chosen_model.fits.ols.model_dump()
    matrix = build_design_matrix(table)[:, int(not intercept) :]
    oracle = sm.OLS(table["y"].to_numpy(), matrix).fit()
    expected_by_field = {
        "coefficients": oracle.params,
        "standard_errors": oracle.bse,
        "robust_standard_errors": oracle.HC3_se,
        "t_values": oracle.tvalues,
        "p_values": oracle.pvalues,
        "lower": oracle.conf_int()[:, 0],
        "upper": oracle.conf_int()[:, 1],
        "standardised": oracle.params[int(intercept) :] * (table.std() / table["y"].std()).to_numpy()[:-1],
    }
    if intercept:
        expected_by_field["vif"] = [variance_inflation_factor(matrix, column) for column in range(1, width + 1)]
        assert actual["metrics"]["train"]["adjusted_r2"] == pytest.approx(oracle.rsquared_adj)
    for field, expected in expected_by_field.items():
        assert to_array(actual[field]) == pytest.approx(expected, rel=1e-7, abs=1e-300), field
    expected = {"f_statistic": oracle.fvalue, "f_p_value": oracle.f_pvalue, "aic": oracle.aic, "bic": oracle.bic}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-7, abs=1e-300)

    frame = oracle.get_prediction(matrix[:5] * 1.5 - 0.5 * intercept * np.eye(1, matrix.shape[1])).summary_frame()
    predicted = run.predict(table[:5] * 1.5)[["prediction", "mean_lower", "mean_upper", "lower", "upper"]]
    assert predicted.to_numpy() == pytest.approx(frame.drop(columns="mean_se").to_numpy(), rel=1e-8)


def test_residual_sample_includes_the_extreme_rows(small_blocks):
    table = make_table(4000)
    sample = analyse_model(table).model.residuals.sample
    influence = sm.OLS(table["y"].to_numpy(), build_design_matrix(table)).fit().get_influence()
    indices = sample[:, SampleColumn.LINE].astype(int) - 1
    assert 1900 < len(indices) < 2200
    expected_by_column = {
        SampleColumn.COOK: influence.cooks_distance[0],
        SampleColumn.LEVERAGE: influence.hat_matrix_diag,
    }
    for column, expected in expected_by_column.items():
        assert sample[:, column] == pytest.approx(expected[indices])
        assert set(np.argsort(expected)[-20:]) <= set(indices)


def test_full_leverage_leaves_hc3_undefined():
    table = make_table()
    table.loc[3, "shop"] = "west"
    analysis = analyse_model(table)
    assert np.isnan(to_array(analysis.fits.ols.robust_standard_errors)).all()
    assert analysis.model.format_location(analysis.diagnostics.influence.first_full_leverage_row) == "line 4"


def test_zero_weight_drops_the_row_and_negative_weight_is_rejected():
    table = make_table().assign(w=[0, 0] + [1] * 58)
    assert analyse_model(table, weights="w").fits.ols.residual_df == 58 - 5
    with pytest.raises(slopewise.InputError, match="'w' is -1"):
        analyse(table.assign(w=[1, 1, -1] + [1] * 57), weights="w")


def test_new_row_without_weight_has_no_prediction_interval():
    run = slopewise.fit(make_table().assign(w=np.arange(1, 61) % 7 + 1), "y", weights="w", descent=False)
    [row] = run.predict({"a": 5, "b": 0, "shop": "east"}).to_dict("records")
    assert row["mean_lower"] < row["prediction"]
    assert np.isnan(row["lower"])
    assert "weight" in row["note"]


@pytest.mark.parametrize("weights", [None, "w"])
def test_imputed_counts_cover_only_training_rows(small_blocks, weights):
    table = make_table(600).assign(w=np.arange(600) % 3 + 1)
    table.loc[::7, "a"] = np.nan
    model = analyse_model(table, missing="fill", test={"last": 100}, weights=weights).model
    assert model.imputed_counts == {"a": table["a"][:500].isna().sum()}


def test_exact_fit_has_no_information_criteria():
    x = np.arange(12) / 7
    run = slopewise.fit(pd.DataFrame({"x": x, "y": 0.1 + x / 3}), "y")
    run.save("output")
    assert np.isnan([run.results.models.ols.aic, run.results.models.ols.bic]).all()
    assert ", BIC" not in Path("output/report.html").read_text("utf-8")
