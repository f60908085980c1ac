"""Sums over replicates, the training rows that are equal in every variable, for the test of lack of fit."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.utils import limits
from slopewise.utils.serialization import Array, FloatArray, IntArray, Record

_TABLE_BITS = 17


class ReplicateSums(Record):
    """One entry for each distinct row. `e` is the least-squares residual."""

    hashes: Array
    """(distinct rows,), ascending: a 64-bit hash of the variables' values."""
    weights: Array
    """`Σ w`."""
    residuals: Array
    """`Σ w·e`."""
    ss_res: float
    """`Σ w·e²` over all rows."""

    @property
    def ss_lack_of_fit(self) -> float:
        """`Σ (Σ w·e)² / Σ w`. Replicates have one fitted value, so their mean residual is their mean minus that."""
        return math.fsum(self.residuals**2 / self.weights)  # independent of the order of the hashes


def merge_replicates(left: ReplicateSums | None, right: ReplicateSums | None) -> ReplicateSums | None:
    """Return the sums of the rows of both. None stands for more than `MAX_DISTINCT_ROWS`."""
    if left is None or right is None:
        return None
    hashes, inverse = np.unique(np.concatenate([left.hashes, right.hashes]), return_inverse=True)
    if len(hashes) > limits.MAX_DISTINCT_ROWS:
        return None
    return ReplicateSums(
        hashes=hashes,
        weights=np.bincount(inverse, np.concatenate([left.weights, right.weights])),
        residuals=np.bincount(inverse, np.concatenate([left.residuals, right.residuals])),
        ss_res=left.ss_res + right.ss_res,
    )


def _hash_rows(values: FloatArray) -> NDArray[np.uint64]:
    """Return (rows,) for `values`, (variables, rows): a random linear combination of the cells' hashes, modulo 2⁶⁴."""
    cell_hashes = pl.Series(values.ravel()).hash().to_numpy().reshape(values.shape)  # a frame is slow if it is wide
    multipliers = np.random.PCG64(0).random_raw(len(values)) | np.uint64(1)
    return np.asarray(np.einsum("v,vr->r", multipliers, cell_hashes))


def _find_indices(hashes: NDArray[np.uint64], queries: NDArray[np.uint64]) -> IntArray:
    """Return the index of each of `queries` in the ascending `hashes`, or −1. A table avoids most binary searches."""
    table = np.zeros(1 << _TABLE_BITS, np.int16)
    table[hashes >> (64 - _TABLE_BITS)] = np.arange(len(hashes))
    indices = table.take((queries >> (64 - _TABLE_BITS)).view(np.int64)).astype(np.int64)
    unmatched = np.flatnonzero(hashes.take(indices) != queries)
    candidates = np.searchsorted(hashes, queries[unmatched])
    indices[unmatched] = np.where(hashes.take(candidates, mode="clip") == queries[unmatched], candidates, -1)
    return indices


class ReplicateAccumulator:
    """Once its blocks have over `MAX_DISTINCT_ROWS` distinct rows, it returns None without reading further ones."""

    def __init__(self) -> None:
        self._seen_hashes = np.empty(0, np.uint64)  # a cache: no result changes if another thread's update is lost

    def sum_block(self, values: FloatArray, residuals: FloatArray, weights: FloatArray | None) -> ReplicateSums | None:
        """`values` is (variables, rows). `residuals` is (rows,), and unweighted."""
        hashes = self._seen_hashes
        if len(hashes) > limits.MAX_DISTINCT_ROWS or not len(values):
            return None
        row_hashes = _hash_rows(values)
        indices = _find_indices(hashes, row_hashes) if len(hashes) else np.full(len(row_hashes), -1)
        if indices.min(initial=0) < 0:
            hashes = np.unique(np.append(hashes, row_hashes[indices < 0]), return_counts=True)[0]  # sorts
            self._seen_hashes = hashes
            if len(hashes) > limits.MAX_DISTINCT_ROWS:
                return None
            indices = _find_indices(hashes, row_hashes)
        weighted_residuals = residuals if weights is None else residuals * weights
        weight_sums = np.bincount(indices, weights)
        present = np.flatnonzero(weight_sums)
        return ReplicateSums(
            hashes=hashes[present],
            weights=weight_sums[present],
            residuals=np.bincount(indices, weighted_residuals)[present],
            ss_res=weighted_residuals @ residuals,
        )
