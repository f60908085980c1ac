"""Matrix products that use several threads, skip the zeros of a triangular factor, and round alike on any core count.

A threaded BLAS divides a product by its thread count. Here the strips of columns are fixed, and each is one BLAS call.
"""

import numpy as np

from slopewise.utils.serialization import FloatArray
from slopewise.utils.threads import run_each

WIDE_COLUMN_COUNT = 256
"""The width of a strip. From this many columns, a factorization is also worth a thread, or a blocked algorithm."""


def compute_gram_matrix(matrix: FloatArray) -> FloatArray:
    """Return `MᵀM` (columns, columns) for `matrix` (rows, columns)."""
    column_count = matrix.shape[1]
    if column_count <= WIDE_COLUMN_COUNT:
        return np.asarray(np.dot(matrix.T, matrix))  # unlike `@`, it releases the GIL however small the result is
    gram = np.empty((column_count, column_count))

    def fill_strip(strip: slice) -> None:
        rows, rest = matrix[_find_nonzero_rows(matrix[:, strip])], slice(strip.stop, None)
        gram[strip, strip] = rows[:, strip].T @ rows[:, strip]
        gram[rest, strip] = np.matmul(rows[:, strip].T, rows[:, rest], out=gram[strip, rest]).T

    run_each(fill_strip, _list_strips(column_count))
    return gram


def compute_cross_product(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return `leftᵀ·right` (j, k) for shapes (rows, j) and (rows, k). It takes half as long for a triangular `left`."""
    if left.shape[1] <= WIDE_COLUMN_COUNT:
        return np.asarray(np.dot(left.T, right))
    product = np.empty((left.shape[1], right.shape[1]))

    def fill_strip(strip: slice) -> None:
        rows = _find_nonzero_rows(left[:, strip])
        np.matmul(left[rows, strip].T, right[rows], out=product[strip])

    run_each(fill_strip, _list_strips(len(product)))
    return product


def compute_squared_norm(vectors: FloatArray) -> FloatArray:
    """Return the squared Euclidean norms along the last axis, without a temporary array of squares."""
    return np.asarray(np.einsum("...i,...i", vectors, vectors))


def compute_norm(vectors: FloatArray) -> FloatArray:
    """Return the Euclidean norms along the last axis. `np.linalg.norm` would allocate an array of squares."""
    return np.sqrt(compute_squared_norm(vectors))


def _list_strips(column_count: int) -> list[slice]:
    return [slice(start, start + WIDE_COLUMN_COUNT) for start in range(0, column_count, WIDE_COLUMN_COUNT)]


def _find_nonzero_rows(matrix: FloatArray) -> slice:
    """Return the range of rows outside which `matrix` is zero."""
    if matrix[:1].any() and matrix[-1:].any():
        return slice(None)
    rows = np.flatnonzero(matrix.any(axis=1))
    return slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
