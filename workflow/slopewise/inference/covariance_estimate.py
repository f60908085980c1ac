"""Standard errors, confidence intervals and tests of the least-squares coefficients, under one covariance estimator.

An estimate `g @ coef` has the variance `bread @ meat @ bread`, where `bread = g @ ols.r_inverse`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from slopewise.design.rows import Design
from slopewise.inference.covariances import Meat, create_covariance_estimator
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import sum_scores
from slopewise.linalg.products import compute_cross_product, compute_norm
from slopewise.linalg.qr import compute_r_factor
from slopewise.schemas.fits import Interval, JointTest, StandardErrors
from slopewise.utils.serialization import BoolArray, FloatArray

MAX_UNMEASURED_SHARE = 0.05
"""The share of an estimate's classical variance that may lie in directions in which clustered scores cancel."""
_ZERO_VARIANCE = 1e-12  # relative to the classical variance


def compute_critical_t(df: int, confidence: float) -> float:
    return float(special.stdtrit(df, (1 + confidence) / 2)) if df > 0 else math.nan


def mask_degenerate_variances(sandwich: FloatArray, classical: FloatArray, unmeasured: FloatArray) -> FloatArray:
    """Return the `sandwich` variances, with NaN where one is zero, or where too much of `classical` is `unmeasured`."""
    is_degenerate = (sandwich < _ZERO_VARIANCE * classical) | (unmeasured > MAX_UNMEASURED_SHARE * classical)
    return np.where(is_degenerate, np.nan, sandwich)


def whiten_estimates(bread: FloatArray, estimates: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return Q of `breadᵀ = QR`, and `R⁻ᵀ·estimates`. `bread` is (estimates, retained terms).

    The squared norm of the second result is the increase in `ss_res` if the estimates are constrained to zero.
    """
    if len(bread) == 1:  # the common case, for which the overhead of a QR call dominates
        norm = np.linalg.norm(bread)
        return bread.T / norm, estimates / norm
    q, r = np.linalg.qr(bread.T)
    return q, np.asarray(solve_triangular(r, estimates, trans="T", check_finite=False))


def compute_ss_increase(bread: FloatArray, estimates: FloatArray) -> float:
    """Return the squared norm of the second result of `whiten_estimates`. Without Q, it takes a third of the time."""
    if len(bread) == 1:
        return float((estimates[0] / np.linalg.norm(bread)) ** 2)
    whitened = solve_triangular(compute_r_factor(bread.T), estimates, trans="T", check_finite=False)
    return float(whitened @ whitened)


class _Degeneracy(NamedTuple):
    is_null_term: BoolArray
    """(terms,)."""
    null_basis: FloatArray
    """(retained terms, directions)."""


@dataclass(frozen=True)
class CovarianceEstimate:
    model: FittedModel
    kind: str
    lags: int
    meat: Meat

    @cached_property
    def critical_t(self) -> float:
        return compute_critical_t(self.meat.df, self.model.confidence)

    @cached_property
    def standard_errors(self) -> FloatArray:
        """(terms,), in the data's units; NaN for an aliased term, and for a degenerate standard error."""
        ols = self.model.ols
        is_undefined = np.isnan(ols.coefficients) | self._degeneracy.is_null_term
        return np.where(is_undefined, np.nan, self.compute_standard_errors(ols.user_r_inverse))

    @property
    def t_values(self) -> FloatArray:
        """(terms,); NaN for an exact fit."""
        return self.model.ols.coefficients / (math.nan if self.model.is_exact else self.standard_errors)

    def is_degenerate(self, column: int) -> bool:
        """Return whether a retained term has no standard error, unless clipping alone removed its variance."""
        is_only_clipped = self.meat.unclipped is not None and not self.unmeasured_directions.size
        return bool(np.isnan(self.standard_errors[column])) and not is_only_clipped

    def compute_standard_errors(self, bread: FloatArray) -> FloatArray:
        """Return (estimates,) for `bread` of shape (estimates, retained terms).

        The result is NaN if values were imputed, if a sandwich variance is zero, or if it is a clustered variance
        that omits more than `MAX_UNMEASURED_SHARE`.
        """
        sigma = self.model.ols.sigma
        if self.model.imputed_counts:
            return np.full(len(bread), np.nan)
        norms = compute_norm(bread)
        if self.meat.matrix is None:
            return np.asarray(norms * sigma)
        variances = np.vecdot(compute_cross_product(bread.T, self.meat.matrix), bread)
        unmeasured = sigma**2 * np.sum((bread @ self.unmeasured_directions) ** 2, axis=1)
        return np.sqrt(mask_degenerate_variances(variances, (norms * sigma) ** 2, unmeasured))

    @property
    def unmeasured_directions(self) -> FloatArray:
        """(retained terms, directions): an orthonormal basis in which clustered scores cancel."""
        return self._degeneracy.null_basis

    def build_intervals(self, estimates: FloatArray, bread: FloatArray | None) -> list[Interval]:
        """Return the confidence interval of each estimate. Without `bread`, the bounds are NaN."""
        errors = np.full(len(estimates), np.nan) if bread is None else self.compute_standard_errors(bread)
        return [
            Interval(estimate=estimate, standard_error=error, lower=estimate - margin, upper=estimate + margin)
            for estimate, error, margin in zip(estimates, errors, self.critical_t * errors, strict=True)
        ]

    def compute_f_test(self, ss_reduction: float, term_count: int) -> JointTest:
        """Return the classical `F = (ss_reduction / term_count) / σ²` of terms that lower `ss_res` by that much."""
        chi_squared = ss_reduction / self.model.ols.sigma**2 if self._can_test else math.nan
        return self._build_joint_test(chi_squared, term_count)

    def compute_wald_test(self, bread: FloatArray, estimates: FloatArray) -> JointTest:
        """Return `F = estimatesᵀ·V⁻¹·estimates / count`, the test that `estimates`, of covariance V, are all zero."""
        count = len(estimates)
        if not self._can_test:
            return self._build_joint_test(math.nan, count)
        if self.meat.matrix is None:
            return self.compute_f_test(compute_ss_increase(bread, estimates), count)
        q, whitened = whiten_estimates(bread, estimates)
        variances, directions = np.linalg.eigh(np.nan_to_num(q.T @ self.meat.matrix @ q))
        is_singular = variances[0] <= _ZERO_VARIANCE * max(variances[-1], self.model.ols.sigma**2)
        if is_singular or np.linalg.norm(q.T @ self.unmeasured_directions, 2) ** 2 > MAX_UNMEASURED_SHARE:
            return self._build_joint_test(math.nan, count)
        return self._build_joint_test(float(np.sum((whitened @ directions) ** 2 / variances)), count)

    def to_record(self) -> StandardErrors:
        clusters = self.model.columns.clusters if self.kind == "cluster" else []
        return StandardErrors(
            kind=self.kind,
            standard_errors=self.model.spec.map_by_term(self.standard_errors),
            df=self.meat.df,
            by=clusters if clusters[1:] else next(iter(clusters), None),
            lags=self.lags if self.kind == "newey_west" else None,
        )

    @cached_property
    def _can_test(self) -> bool:
        return not (self.model.imputed_counts or self.model.is_exact) and self.meat.df > 0

    def _build_joint_test(self, chi_squared: float, count: int) -> JointTest:
        return JointTest(f=chi_squared / count, df=count, p=special.fdtrc(count, self.meat.df, chi_squared / count))

    @cached_property
    def _degeneracy(self) -> _Degeneracy:
        """The terms whose score sums are zero in every cluster, and an orthonormal basis of all such directions.

        Residuals are orthogonal to each term. If a term is non-zero in one cluster only, its scores therefore sum to
        zero in every cluster whatever the errors are, and the meat has no variance along it. The same holds for the
        indicator of a reference level, which is 1 minus the other levels.
        """
        model, spec = self.model, self.model.spec
        meat = self.meat.matrix if self.meat.unclipped is None else self.meat.unclipped
        if self.kind != "cluster" or meat is None or model.is_exact:
            return _Degeneracy(np.zeros(spec.width, bool), np.empty((len(model.ols.retained_columns), 0)))

        def find_null_vectors(vectors: FloatArray) -> BoolArray:
            variances = abs(np.sum(vectors * (meat @ vectors), axis=0))
            return np.asarray(variances < 100 * _ZERO_VARIANCE * model.ols.sigma**2 * np.sum(vectors**2, axis=0))

        r_factor = model.problem.r_factor[:, :-1]
        terms = (r_factor @ model.ols.r_inverse).T @ r_factor @ spec.to_centred  # `Qᵀ·X`, in the data's units
        constant = 0 * terms[:, :1] if spec.absorption else terms[:, :1]
        references = [
            constant - terms[:, columns].sum(axis=1, keepdims=True) for columns in model.main_columns.values()
        ]
        vectors = np.hstack([terms, *references])
        norms = np.linalg.norm(vectors, axis=0)
        if find_null_vectors(constant)[0]:  # cluster dummies; a term with a large offset is then almost null too
            vectors[:, 1:] -= constant @ (constant.T @ vectors[:, 1:]) / np.sum(constant**2)
        is_null = find_null_vectors(vectors)
        if spec.absorption:  # demeaning spreads such a term over the other clusters, but adds no information
            is_null[0], is_null[spec.absorption.single_cluster_columns] = False, True
        is_null &= np.linalg.norm(vectors, axis=0) > 1e-12 * norms
        null_vectors = vectors[:, is_null] / np.linalg.norm(vectors[:, is_null], axis=0)
        basis, singular_values, _ = np.linalg.svd(null_vectors, full_matrices=False)
        return _Degeneracy(is_null[: spec.width], basis[:, singular_values > 1e-6])


def estimate_covariance(model: FittedModel, kind: str | None = None) -> CovarianceEstimate:
    """Return the covariance of the configured kind, or of the kind `classical` or `hc3`. No row is read."""
    kind, ols = kind or model.covariance_kind, model.ols
    meat = Meat(None, ols.df_resid)
    if ols.df_resid and kind != "classical":
        meat = create_covariance_estimator(kind, model.lags).finalize(model.residuals.meats[kind], ols)
    return CovarianceEstimate(model, kind, model.lags, meat)


def estimate_robust_covariance(model: FittedModel, design: Design, kind: str, lags: int) -> CovarianceEstimate:
    """Return the covariance of a `kind` that is not configured. Any but `hc3` takes a pass over the rows."""
    if kind == "hc3":
        return estimate_covariance(model, kind)
    estimator = create_covariance_estimator(kind, lags)
    meat = estimator.finalize(sum_scores(design, model.ols, estimator), model.ols)
    return CovarianceEstimate(model, kind, lags, meat)
