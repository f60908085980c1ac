"""The diagnostics of one model, computed once so that its findings, captions and figures agree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from slopewise.design.rows import Design
from slopewise.diagnostics import assumptions, features, generalisation
from slopewise.diagnostics.ranking import Ranking
from slopewise.inference.covariance_estimate import CovarianceEstimate, estimate_robust_covariance
from slopewise.inference.fitted_model import FittedModel
from slopewise.schemas.fits import RobustReason
from slopewise.utils import limits

PERFECT_FIT_TOLERANCE = 1e-7  # the largest `ss_res / ss_tot` of a perfect fit
_REPORTED_CHECKS = ("curvature", "variance", "influence", "autocorrelation", "collinearity", "leak", "overfit")


@dataclass(frozen=True)
class Diagnostics:
    """A check is None if it could not be run. Otherwise its `detected` says whether it found the problem."""

    model: FittedModel
    is_constant: bool
    is_perfect: bool
    has_residuals: bool
    """Whether the residuals have enough degrees of freedom and variance to be tested."""
    has_binary_target: bool
    curvature: assumptions.Curvature | None
    variance: assumptions.Heteroscedasticity | None
    influence: assumptions.Influence | None
    autocorrelation: assumptions.Autocorrelation | None
    clusters: assumptions.ClusterSupport | None
    collinearity: features.Collinearity | None
    leak: features.Leak | None
    codes: features.NumericCodes | None
    baseline: generalisation.BaselineComparison | None
    overfit: generalisation.Overfit | None
    ranking: Ranking
    robust_kind: str
    """`hc3`, or `hc1` if a leverage of 1 leaves HC3 undefined."""
    robust_reason: RobustReason | None
    """Why `stated_covariance` replaces the default classical covariance, if it does."""
    stated_covariance: CovarianceEstimate
    """The covariance that sentences and figures use."""

    @cached_property
    def alias_sources(self) -> dict[int, list[int]]:
        return features.find_alias_sources(self.model)

    @property
    def completed_checks(self) -> list[str]:
        return [name for name in _REPORTED_CHECKS if getattr(self, name)]

    @property
    def fit_status(self) -> Literal["overfit", "underfit"] | None:
        if self.overfit and self.overfit.detected:
            return "overfit"
        return "underfit" if any(check and check.detected for check in (self.curvature, self.baseline)) else None

    @property
    def allows_dependence(self) -> bool:
        """Whether the configured standard errors allow for correlated residuals."""
        return self.model.covariance_kind in ("cluster", "newey_west")


def _is_perfect_fit(model: FittedModel) -> bool:
    train = model.get_scores("ols").metrics["train"]
    ss_tot = model.problem.ss_tot if model.spec.absorption else train.ss_tot  # without the fixed effects' share
    return bool(train.ss_tot) and train.ss_res <= PERFECT_FIT_TOLERANCE * ss_tot


def _is_testable(model: FittedModel) -> bool:
    return model.ols.df_resid > 2 and bool(model.get_scores("ols").metrics["train"].ss_tot)


def _has_raw_residuals(model: FittedModel) -> bool:
    """Return whether the residuals can be tested, and are not demeaned, which would distort three of the checks."""
    return _is_testable(model) and not (_is_perfect_fit(model) or model.spec.absorption)


def has_unequal_variance(model: FittedModel) -> bool:
    """Return whether `Diagnostics.variance` detects it, without running the other checks."""
    variance = assumptions.check_variance(model) if _has_raw_residuals(model) else None
    return bool(variance and variance.detected)


def compute_diagnostics(
    covariance: CovarianceEstimate, ranking: Ranking, design: Design, is_errors_set: bool
) -> Diagnostics:
    """Run every check on `covariance.model`.

    `covariance` is the configured one, and `is_errors_set` says whether the config sets `errors`. The rows of `design`
    are read only if HC1 or Newey–West errors replace the classical ones.
    """
    model = covariance.model
    is_constant = not model.get_scores("ols").metrics["train"].ss_tot
    is_perfect, is_testable, has_raw_rows = _is_perfect_fit(model), _is_testable(model), _has_raw_residuals(model)
    has_residuals = is_testable and not is_perfect
    has_binary_target = model.statistics.has_binary_target and not is_constant
    variance = assumptions.check_variance(model) if has_raw_rows else None
    influence = assumptions.check_influence(model) if has_residuals and model.has_leverages else None
    autocorrelation = assumptions.check_autocorrelation(model) if has_raw_rows else None

    robust_kind = "hc1" if model.residuals.full_leverage_count or not model.has_leverages else "hc3"
    robust_reason: RobustReason | None = None
    kind, lags = robust_kind, 0
    if has_residuals and covariance.kind == "classical" and not (is_errors_set or model.imputed_counts):
        if autocorrelation and autocorrelation.detected and autocorrelation.has_time_order:
            robust_reason, kind, lags = "autocorrelation", "newey_west", min(autocorrelation.lags, limits.MAX_LAGS)
        elif has_binary_target or (variance and variance.detected):  # a 0/1 target has the variance p·(1 − p)
            robust_reason = "variance"
        elif influence and influence.max_cooks_distance > 1:
            robust_reason = "influence"

    return Diagnostics(
        model=model,
        is_constant=is_constant,
        is_perfect=is_perfect,
        has_residuals=has_residuals,
        has_binary_target=has_binary_target,
        curvature=assumptions.check_curvature(model) if has_raw_rows else None,
        variance=variance,
        influence=influence,
        autocorrelation=autocorrelation,
        clusters=assumptions.check_clusters(covariance),
        collinearity=features.check_collinearity(model),
        leak=features.check_leak(model) if is_testable else None,
        codes=features.check_numeric_codes(model) if has_residuals else None,
        baseline=None if is_constant else generalisation.check_baseline(model),
        overfit=None if is_constant else generalisation.check_overfit(model),
        ranking=ranking,
        robust_kind=robust_kind,
        robust_reason=robust_reason,
        stated_covariance=estimate_robust_covariance(model, design, kind, lags) if robust_reason else covariance,
    )
