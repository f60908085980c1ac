"""Tests of the least-squares assumptions. A violation is detected only if it is both significant and large.

With weights, the residual e is the row's residual times the square root of its weight.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from slopewise.diagnostics.named_tests import (
    COLLINEARITY_TOLERANCE,
    compute_breusch_pagan,
    compute_fitted_value_test,
    has_constant_fit,
    sum_lag_products,
)
from slopewise.estimators.ols import solve_least_squares
from slopewise.inference.covariance_estimate import CovarianceEstimate
from slopewise.inference.covariances import FULL_LEVERAGE, MIN_CLUSTERS
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.probes import VARIANCE_PROBE_COUNT, Moment, list_next_powers
from slopewise.inference.residuals import SampleColumn
from slopewise.linalg.products import compute_cross_product, compute_squared_norm
from slopewise.schemas.fits import ResidualTest
from slopewise.utils.serialization import BoolArray, FloatArray

ALPHA = 0.01  # of each check, divided among its tests
MIN_CURVATURE_SHARE = 0.02  # of `ss_res`
MIN_VARIANCE_VARIATION = 0.25  # of the mean variance
VARIANCE_TEST_COUNT = 2
MIN_AUTOCORRELATION = 0.2


@dataclass(frozen=True)
class Curvature:
    detected: bool
    variable: int | None
    """The variable whose next `power` reduces the error; None for a power of the fitted value."""
    power: int
    share: float
    """The share of `ss_res` that this term would remove."""
    p_value: float
    """That of the term's F test, after Bonferroni's correction for `test_count` tests."""
    uncorrected_p_value: float
    test_count: int
    lacks_intercept: bool
    """Whether an intercept would remove about as much."""


def check_curvature(model: FittedModel) -> Curvature | None:
    """Test the residuals against the next power of each variable (Tukey) and powers of the fitted value (Ramsey).

    Adding the column z removes the share `(zᵀe)² / (‖z‖² − ‖Qᵀz‖²) / ss_res`, which is Beta(1/2, (df_resid − 1)/2).
    """
    ols, sums, probes = model.ols, model.residuals.probes, slice(-VARIANCE_PROBE_COUNT)
    squares = sums.squares[probes]
    orthogonal_squares = squares - compute_squared_norm(compute_cross_product(ols.r_inverse, sums.cross[:-1, probes]).T)
    is_testable = orthogonal_squares > COLLINEARITY_TOLERANCE * squares
    is_testable[-2:] &= not has_constant_fit(model)
    if not is_testable.any():
        return None
    shares = np.minimum(sums.residuals[probes] ** 2 / np.where(is_testable, orthogonal_squares, np.inf) / ols.ss_res, 1)
    uncorrected, test_count = special.betainc((ols.df_resid - 1) / 2, 0.5, 1 - shares), int(is_testable.sum())
    p_values = np.minimum(uncorrected * test_count, 1)
    is_detected = (p_values < ALPHA) & (shares > MIN_CURVATURE_SHARE)
    powers = list_next_powers(model.spec, ols)
    power_shares = np.where(is_detected, shares, 0)[: len(powers)]
    # A variable is more actionable than the fitted value, so half of the largest share is enough to select it.
    candidates = power_shares if power_shares.max(initial=0) > shares.max() / 2 else shares
    best = int(np.argmax(candidates >= candidates.max() * (1 - 1e-7)))  # rounding error does not break a tie
    variable, power = None, best - len(powers) + 2
    if best < len(powers):
        variable, power = powers[best].variable, powers[best].degree + 1
    lacks_intercept = not model.spec.intercept and bool(
        1 - solve_least_squares(model.problem, [0, *ols.retained_columns]).ss_res / ols.ss_res > 0.9 * shares[best]
    )
    return Curvature(
        bool(is_detected.any()),
        variable,
        power,
        shares[best],
        p_values[best],
        uncorrected[best],
        test_count,
        lacks_intercept,
    )


@dataclass(frozen=True)
class Heteroscedasticity:
    detected: bool
    trend: Literal["grows", "shrinks"] | None
    """How the variance changes with the fitted value; None unless that test detects it."""
    variation: float
    """The standard deviation of the predicted variance, divided by its mean."""
    test: ResidualTest
    """Against the fitted value if there is a `trend`, and otherwise against the terms."""
    p_value: float
    """That of `test`, after Bonferroni's correction for `VARIANCE_TEST_COUNT` tests."""


def check_variance(model: FittedModel) -> Heteroscedasticity | None:
    """Run Koenker's form of the Breusch–Pagan test against the fitted value, and against all weighted columns."""
    row_count, moments = model.ols.row_count, model.residuals.probes.moments[Moment.VARIANCE]
    fitted_test, terms_test = compute_fitted_value_test(model, [Moment.FITTED]), compute_breusch_pagan(model)
    if not (fitted_test and terms_test):
        return None

    def evaluate_test(test: ResidualTest, trend: Literal["grows", "shrinks"] | None) -> Heteroscedasticity:
        assert test.df and test.p is not None
        p_value = min(VARIANCE_TEST_COUNT * test.p, 1)
        variation = math.sqrt(max(test.statistic - test.df, 0) * moments[Moment.VARIANCE]) / row_count
        is_detected = p_value < ALPHA and variation > MIN_VARIANCE_VARIATION
        return Heteroscedasticity(is_detected, trend, variation, test, p_value)

    result = evaluate_test(fitted_test, "grows" if moments[Moment.FITTED] > 0 else "shrinks")
    return result if result.detected else evaluate_test(terms_test, None)


@dataclass(frozen=True)
class Influence:
    influential_rows: FloatArray
    """Rows of `residuals.sample`, by descending Cook's distance."""
    full_leverage_count: int
    """The number of rows of leverage 1, each of which determines a coefficient."""
    first_full_leverage_row: FloatArray | None

    @property
    def detected(self) -> bool:
        return bool(len(self.influential_rows) or self.full_leverage_count)

    @property
    def max_cooks_distance(self) -> float:
        return float(self.influential_rows[:, SampleColumn.COOK].max(initial=0))


def check_influence(model: FittedModel) -> Influence:
    """Find Bonferroni outliers that move the fit by half a standard error, and high-leverage rows with D > 1.

    Cook's distance is `D = r²·h / ((1 − h)·terms)`, where r is the standardised residual and h the leverage.
    """
    ols, sample, term_count = model.ols, model.residuals.sample, model.ols.parameter_count
    sample = sample[np.argsort(-sample[:, SampleColumn.COOK], kind="stable")]
    leverage, distances = sample[:, SampleColumn.LEVERAGE], sample[:, SampleColumn.COOK]
    remaining_share = np.maximum(1 - sample[:, SampleColumn.STANDARDISED] ** 2 / ols.df_resid, 0)
    is_outlier = special.betainc((ols.df_resid - 1) / 2, 0.5, remaining_share) * ols.row_count < ALPHA
    has_high_leverage = leverage > 3 * term_count / ols.row_count
    is_influential = (is_outlier & (term_count * distances > 0.25)) | (has_high_leverage & (distances > 1))
    first_full_leverage_row = min(
        sample[(leverage > FULL_LEVERAGE) & bool(model.residuals.full_leverage_count)],
        key=lambda row: (row[SampleColumn.SHARD], row[SampleColumn.LINE]),
        default=None,
    )
    return Influence(sample[is_influential], model.residuals.full_leverage_count, first_full_leverage_row)


@dataclass(frozen=True)
class Autocorrelation:
    detected: bool
    correlation: float
    statistic: float
    p_value: float
    lags: int
    """The number of lags for Newey–West errors."""
    has_time_order: bool
    """Whether the file is sorted by `order_by` or, without that setting, by a date in the model."""


def check_autocorrelation(model: FittedModel) -> Autocorrelation | None:
    """Test `ρ = Σ eᵢ·eᵢ₋₁ / Σ eᵢ²`, in the order of `order_by` or else of the file, by Ljung and Box at lag 1.

    `rows·(rows + 2)·ρ² / (rows − 1)` is χ² with 1 degree of freedom.

    The lags are Andrews's for an AR(1) process, `1.1447·(rows·(2ρ / (1 − ρ²))²)^⅓`, and at most a quarter of the rows.
    """
    ols, has_time_order = model.ols, model.is_in_time_order
    correlation, _, row_count = sum_lag_products(model)
    if not model.columns.order_by:
        is_target_sorted, *are_sorted = _find_sorted_columns(model)
        if is_target_sorted and not any(are_sorted):  # such a sort correlates even independent errors
            return None
        has_time_order = any(
            is_sorted and variable.is_date for is_sorted, variable in zip(are_sorted, model.variables, strict=True)
        )
    statistic = row_count * (row_count + 2) * correlation**2 / max(row_count - 1, 1)
    p_value = special.chdtrc(1, statistic)
    persistence = 2 * correlation / max(1 - correlation**2, 1e-9)
    lags = min(math.ceil(1.1447 * (ols.row_count * persistence**2) ** (1 / 3)), ols.row_count // 4)
    detected = bool(abs(correlation) > MIN_AUTOCORRELATION and p_value < ALPHA)
    return Autocorrelation(detected, correlation, statistic, p_value, lags, has_time_order)


def _find_sorted_columns(model: FittedModel) -> BoolArray:
    """Return (1 + variables,): whether the target, and each variable, is monotonic in the sample in file order."""
    columns = np.vstack([model.residuals.sample[:, SampleColumn.TARGET], model.sample_values])
    differences = np.diff(columns[:, model.file_order_indices])
    return np.asarray((differences >= 0).all(axis=1) | (differences <= 0).all(axis=1))


@dataclass(frozen=True)
class ClusterSupport:
    cluster_count: int
    withheld_terms: list[str]
    """The estimated terms whose clustered standard error is degenerate."""

    @property
    def detected(self) -> bool:
        return self.cluster_count < MIN_CLUSTERS or bool(self.withheld_terms)


def check_clusters(covariance: CovarianceEstimate) -> ClusterSupport | None:
    """Check that the clusters support clustered standard errors. Return None if the model reports none."""
    model = covariance.model
    if covariance.kind != "cluster" or model.imputed_counts or model.is_exact or not model.ols.df_resid:
        return None
    withheld_columns = (column for column in model.ols.retained_columns if covariance.is_degenerate(column))
    return ClusterSupport(covariance.meat.df + 1, [model.spec.names[column] for column in withheld_columns])
