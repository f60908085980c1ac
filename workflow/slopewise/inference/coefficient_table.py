"""The inference that results.json stores: by coefficient, by feature, and for the least-squares fit as a whole."""

import math

import numpy as np
from scipy import special

from slopewise.inference.covariance_estimate import CovarianceEstimate, compute_ss_increase, estimate_covariance
from slopewise.inference.fitted_model import FittedModel
from slopewise.linalg.products import compute_norm
from slopewise.schemas.fits import Effect, Inference, Interval, JointTest, RobustReason, StatedInference
from slopewise.utils.serialization import FloatArray


def compute_information_criteria(model: FittedModel) -> tuple[float, float]:
    """Return AIC and BIC: `n·(log(2π·ss_res / n) + 1) − Σ log w`, plus 2 or log(n) for each coefficient.

    They are NaN for an exact fit, whose `ss_res` is rounding error.
    """
    row_count, term_count = model.ols.row_count, model.ols.parameter_count
    deviance = math.nan if model.is_exact else row_count * (math.log(2 * math.pi * model.ols.ss_res / row_count) + 1)
    deviance -= model.statistics.log_weight_sum
    return deviance + 2 * term_count, deviance + math.log(row_count) * term_count


def compute_overall_f_test(model: FittedModel) -> tuple[float, float]:
    """Return the classical F that all slopes are zero, and its p-value. Without an intercept, F is uncentred."""
    ols = model.ols
    ss_tot = model.problem.ss_tot if model.spec.intercept else float(model.problem.column_norms[-1] ** 2)
    slope_count = len(ols.retained_columns) - model.spec.intercept
    if model.imputed_counts or model.is_exact or not slope_count:
        return math.nan, math.nan
    f_statistic = max(ss_tot - ols.ss_res, 0) / (slope_count * ols.sigma**2)
    return f_statistic, float(special.fdtrc(slope_count, ols.df_resid, f_statistic))


def _group_retained_columns(model: FittedModel) -> dict[str, list[int]]:
    """Return the retained design columns of each feature that has any, by feature name."""
    retained, features = set(model.ols.retained_columns), model.features
    return {
        model.variables[index].name: columns
        for index in features.indices
        if (columns := [column for column in features.get_columns(index) if column in retained])
    }


@np.errstate(all="ignore")
def compute_joint_tests(covariance: CovarianceEstimate) -> dict[str, JointTest]:
    """Return, by feature name, the Wald test that all its terms are zero."""
    ols, groups = covariance.model.ols, _group_retained_columns(covariance.model).items()
    return {name: covariance.compute_wald_test(ols.r_inverse[columns], ols.coef[columns]) for name, columns in groups}


def compute_importance(model: FittedModel) -> dict[str, float]:
    """Return, by feature name and in descending order, the decrease in R² when all its terms are removed."""
    ols, groups = model.ols, _group_retained_columns(model).items()
    ss_increases = {name: compute_ss_increase(ols.r_inverse[columns], ols.coef[columns]) for name, columns in groups}
    ranked_names = sorted(ss_increases, key=lambda name: -ss_increases[name])
    return {name: ss_increases[name] / (model.raw_problem.ss_tot or math.nan) for name in ranked_names}


@np.errstate(all="ignore")  # a diverged fit overflows
def compute_effects(covariance: CovarianceEstimate, fit_name: str = "ols") -> dict[str, Effect]:
    """Return the average marginal effects of a fit, by name. Only those of `ols` have standard errors."""
    model = covariance.model
    contrasts, coef = model.get_contrasts(fit_name), model.estimates[fit_name].coef
    if not contrasts:
        return {}

    def build_intervals(weights: list[FloatArray]) -> list[Interval]:
        pairs = list(zip(weights, (contrast.columns for contrast in contrasts), strict=True))
        estimates = np.array([row @ coef[columns] for row, columns in pairs])
        bread = np.array([row @ model.ols.r_inverse[columns] for row, columns in pairs]) if fit_name == "ols" else None
        return covariance.build_intervals(estimates, bread)

    intervals = log_intervals = build_intervals([contrast.weights for contrast in contrasts])
    if any(variable.log for variable in model.variables):
        log_intervals = build_intervals([contrast.log_weights for contrast in contrasts])
    effects = {}
    for contrast, interval, log_interval in zip(contrasts, intervals, log_intervals, strict=True):
        variable = model.variables[contrast.variable]
        effects[contrast.name] = Effect(
            **dict(interval),
            feature=variable.name,
            level=variable.levels[contrast.level] if variable.levels and contrast.level else None,
            standardised=log_interval.estimate * model.compute_feature_std(contrast) / (model.target_std or math.nan),
            per_log=log_interval if variable.log else None,
        )
    return effects


def compute_t_tests(covariance: CovarianceEstimate) -> dict[str, dict[str, float]]:
    """Return the two-sided `p_values`, `lower` and `upper`, each by term."""
    model, errors = covariance.model, covariance.standard_errors
    arrays = {
        "p_values": 2 * special.stdtr(covariance.meat.df, -abs(covariance.t_values)),
        "lower": model.ols.coefficients - covariance.critical_t * errors,
        "upper": model.ols.coefficients + covariance.critical_t * errors,
    }
    return {name: model.spec.map_by_term(values) for name, values in arrays.items()}


@np.errstate(all="ignore")
def build_stated_inference(covariance: CovarianceEstimate, reason: RobustReason) -> StatedInference:
    """Return the inference under the robust `covariance` that sentences use in place of the classical one."""
    return StatedInference(
        errors=covariance.to_record(),
        because=reason,
        effects=compute_effects(covariance),
        **compute_t_tests(covariance),
    )


@np.errstate(all="ignore")  # an exact fit divides by zero, and its statistics are null
def build_inference(covariance: CovarianceEstimate) -> Inference:
    """Return the t tests and intervals under `covariance`, and the classical overall F."""
    model = covariance.model
    ols, problem, spec = model.ols, model.problem, model.spec
    if spec.intercept:
        term_norms = model.term_stds * math.sqrt(problem.total_weight)
    else:
        term_norms = np.linalg.norm(problem.r_factor[:, :-1] @ spec.to_centred, axis=0)
    unscaled_errors = np.where(np.isnan(ols.coefficients), np.nan, compute_norm(ols.user_r_inverse))
    f_statistic, f_p_value = compute_overall_f_test(model)
    aic, bic = compute_information_criteria(model)

    def map_slopes(values: FloatArray) -> dict[str, float]:
        return {name: value for name, value in spec.map_by_term(values).items() if name != spec.names[0]}

    return Inference(
        standard_errors=spec.map_by_term(estimate_covariance(model, "classical").standard_errors),
        robust_standard_errors=spec.map_by_term(estimate_covariance(model, "hc3").standard_errors),
        errors=covariance.to_record(),
        t_values=spec.map_by_term(covariance.t_values),
        **compute_t_tests(covariance),
        standardised=map_slopes(ols.coefficients * model.term_stds / model.target_std),
        vif=map_slopes((term_norms * unscaled_errors) ** 2),
        sigma=ols.sigma,
        residual_df=ols.df_resid,
        f_statistic=f_statistic,
        f_p_value=f_p_value,
        aic=aic,
        bic=bic,
    )
