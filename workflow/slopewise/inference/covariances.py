"""Sandwich estimators of the covariance of the least-squares coefficients: `bread · meat · breadᵀ`.

With `X = QR`, the bread is `R⁻¹`, and the meat is a sum over the scores `uᵢ = qᵢ·eᵢ`, where qᵢ is a row of Q and eᵢ the
row's residual times the square root of its weight. Each estimator sums a block, merges two sums and finalizes a sum.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from slopewise.linalg.products import compute_gram_matrix
from slopewise.schemas.estimates import OlsFit
from slopewise.utils import limits
from slopewise.utils.integer_keys import factorize_keys
from slopewise.utils.serialization import FloatArray, IntArray

FULL_LEVERAGE = 1 - 1e-9
MIN_CLUSTERS = 20

type MeatSums = list[FloatArray]


@dataclass(frozen=True)
class ScoreBlock:
    """Consecutive training rows, in file order."""

    q: FloatArray
    """(retained terms, rows): the transposed rows of Q."""
    residuals: FloatArray
    leverage: FloatArray
    clusters: IntArray | None
    """(dimensions, rows)."""

    @cached_property
    def singleton_indices(self) -> IntArray:
        """The rows of leverage 1 whose row of Q is 0: each is the only training row of its absorbed level."""
        indices = np.flatnonzero(self.leverage > FULL_LEVERAGE)
        return indices[np.sum(self.q[:, indices] ** 2, axis=0) < 1 - FULL_LEVERAGE]

    @property
    def scores(self) -> FloatArray:
        return self.q * self.residuals


@dataclass(frozen=True)
class Meat:
    matrix: FloatArray | None
    """(retained terms, retained terms); None stands for `σ²·I`."""
    df: int
    """The degrees of freedom of the t distribution."""
    unclipped: FloatArray | None = None
    """The two-way clustered meat, if it has negative eigenvalues. `matrix` is then its correction."""


class CovarianceEstimator(Protocol):
    def sum_block(self, block: ScoreBlock) -> MeatSums: ...

    def merge(self, earlier: MeatSums, later: MeatSums) -> MeatSums:
        return [left + right for left, right in zip(earlier, later, strict=True)]

    def finalize(self, sums: MeatSums, ols: OlsFit) -> Meat:
        return Meat(sums[0], ols.df_resid)


class Classical(CovarianceEstimator):
    """`σ²·I`, for independent errors of equal variance."""

    def sum_block(self, block: ScoreBlock) -> MeatSums:
        return []

    def finalize(self, sums: MeatSums, ols: OlsFit) -> Meat:
        return Meat(None, ols.df_resid)


class HC1(CovarianceEstimator):
    """`n / (n − k) · Σ uᵢuᵢᵀ`, for errors of unequal variance."""

    def sum_block(self, block: ScoreBlock) -> MeatSums:
        return [compute_gram_matrix(block.scores.T)]

    def finalize(self, sums: MeatSums, ols: OlsFit) -> Meat:
        return Meat(sums[0] * (ols.row_count / ols.df_resid), ols.df_resid)


class HC3(CovarianceEstimator):
    """`Σ uᵢuᵢᵀ / (1 − hᵢ)²`, where hᵢ is the leverage. It is NaN if any leverage is 1.

    The exception is a row that its fixed effect alone fits, which does not affect the slopes.
    """

    def sum_block(self, block: ScoreBlock) -> MeatSums:
        scores = block.q * (block.residuals / np.where(block.leverage > FULL_LEVERAGE, np.nan, 1 - block.leverage))
        scores[:, block.singleton_indices] = 0
        return [compute_gram_matrix(scores.T)]


class Cluster(CovarianceEstimator):
    """`G / (G − 1) · (n − 1) / (n − k) · Σ s_g·s_gᵀ`, where s_g is the sum of the scores in cluster g, as in Stata.

    For two dimensions, the sum is `Σ₁ + Σ₂ − Σ₁₂`, the last over the pairs of ids, and G is the smaller cluster count,
    as in fixest. The sums are arrays with the rows `[key | s_g]`, where `key = 3·id + part`, and the part is 0 or 1
    for a dimension and 2 for a pair. A key may occur in several of the arrays.
    """

    def sum_block(self, block: ScoreBlock) -> MeatSums:
        assert block.clusters is not None
        parts, scores = list(block.clusters), block.scores
        if len(parts) == 2:
            parts.append(parts[0] * limits.MAX_TWO_WAY_CLUSTERS + parts[1])
        return [np.concatenate([_sum_by_cluster(3 * ids + part, scores) for part, ids in enumerate(parts)])]

    def merge(self, earlier: MeatSums, later: MeatSums) -> MeatSums:
        sums = earlier + later
        has_doubled = sum(map(len, sums)) > 2 * len(sums[0])  # merging only then keeps the total cost linear
        return [_merge_cluster_sums(sums)] if has_doubled else sums

    def finalize(self, sums: MeatSums, ols: OlsFit) -> Meat:
        totals = _merge_cluster_sums(sums)
        parts = totals[:, 0].astype(np.int64) % 3
        first, second, pairs = (totals[parts == part, 1:] for part in range(3))
        count = min(len(first), len(second) or len(first))
        correction = count / (count - 1) * (ols.row_count - 1) / ols.cluster_df_resid if count > 1 else np.nan
        matrix = correction * (first.T @ first + second.T @ second - pairs.T @ pairs)
        if len(pairs) and count > 1:
            eigenvalues = np.linalg.eigvalsh(matrix)
            if eigenvalues[0] < -1e-10 * abs(eigenvalues).max():
                return Meat(_clip_eigenvalues(matrix, ols.user_r_inverse[ols.retained_columns]), count - 1, matrix)
        return Meat(matrix, count - 1)


def _clip_eigenvalues(meat: FloatArray, bread: FloatArray) -> FloatArray:
    """Return the meat of `bread·meat·breadᵀ` with its negative eigenvalues set to 0. All three are (k, k).

    The result depends on the basis, so `bread` is in the data's units, as in fixest. If those differ by many orders of
    magnitude, rounding can hide a negative eigenvalue; a second pass in the orthonormal basis removes it.
    """
    for basis in (bread, np.eye(len(meat))):
        eigenvalues, eigenvectors = np.linalg.eigh(basis @ meat @ basis.T)
        excess = np.linalg.solve(basis, eigenvectors * np.sqrt(np.maximum(-eigenvalues, 0)))
        meat = meat + excess @ excess.T
    return meat


def _sum_by_cluster(clusters: IntArray | FloatArray, scores: FloatArray) -> FloatArray:
    """Return (distinct clusters, 1 + terms) from `clusters` (rows,) and `scores` (terms, rows)."""
    cluster_ids, inverse = factorize_keys(clusters.astype(np.int64))
    return np.array([cluster_ids, *(np.bincount(inverse, row, len(cluster_ids)) for row in scores)], float).T


def _merge_cluster_sums(sums: MeatSums) -> FloatArray:
    stacked = np.concatenate(sums)
    return _sum_by_cluster(stacked[:, 0], stacked.T[1:])


@dataclass(frozen=True)
class NeweyWest(CovarianceEstimator):
    """`Σᵢ Σⱼ max(0, 1 − |i − j| / (L + 1)) · uᵢuⱼᵀ`: Bartlett weights over L lags, with no small-sample correction.

    The sums are that matrix, the scores of the first L rows, and the scores of the last L rows.
    """

    lags: int

    def sum_block(self, block: ScoreBlock) -> MeatSums:
        # Rows i and j share L + 1 − |i − j| windows of L + 1 rows, so the Gram matrix of window sums has the weights.
        width, scores = self.lags + 1, block.scores
        cumulative = np.cumsum(np.pad(scores, ((0, 0), (width, self.lags))), axis=1)
        window_sums = cumulative[:, width:] - cumulative[:, :-width]
        head, tail = scores[:, : self.lags], scores[:, max(0, scores.shape[1] - self.lags) :]
        return [compute_gram_matrix(window_sums.T) / width, head.copy(), tail.copy()]

    def merge(self, earlier: MeatSums, later: MeatSums) -> MeatSums:
        before, after = earlier[2], later[1]
        distances = np.add.outer(np.arange(before.shape[1], 0, -1), np.arange(after.shape[1]))
        cross_terms = before @ np.maximum(0, 1 - distances / (self.lags + 1)) @ after.T
        head, tail = np.hstack([earlier[1], after]), np.hstack([before, later[2]])
        total = earlier[0] + later[0] + cross_terms + cross_terms.T
        return [total, head[:, : self.lags], tail[:, max(0, tail.shape[1] - self.lags) :]]


def create_covariance_estimator(kind: str, lags: int = 0) -> CovarianceEstimator:
    """Return the estimator of a value of the setting `errors`. Only `newey_west` uses `lags`."""
    kinds = {"classical": Classical(), "hc1": HC1(), "hc3": HC3(), "cluster": Cluster(), "newey_west": NeweyWest(lags)}
    return kinds[kind]
