"""Krylov subspaces, in which a function of a large matrix can be applied to a vector without its eigenvectors."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, cho_solve

from slopewise.linalg.products import compute_gram_matrix
from slopewise.utils.serialization import FloatArray


def span_matrix_powers(upper: FloatArray, vector: FloatArray, power_count: int, inverse_count: int) -> FloatArray:
    """Return (k, both counts): columns that span `Hʲ·vector` for −`inverse_count` < j < `power_count`.

    H is `upperᵀ·upper`, for the non-singular triangular `upper` (k, k).
    """
    gram = compute_gram_matrix(upper)
    powers = _run_lanczos(lambda v: blas.dsymv(1, gram.T, v), vector, power_count)
    inverses = _run_lanczos(lambda v: cho_solve((upper.T, True), v, check_finite=False), vector, inverse_count)
    return np.vstack([powers, inverses]).T


def _run_lanczos(multiply: Callable[[FloatArray], FloatArray], vector: FloatArray, count: int) -> FloatArray:
    """Return (count, k): orthonormal rows that span `vector`, `multiply(vector)`, …. Any surplus may be 0."""
    basis = np.zeros((count, len(vector)))
    for index in range(count):
        for _ in range(2):  # the second pass removes the rounding error of the first
            vector = vector - (basis[:index] @ vector) @ basis[:index]
        basis[index] = vector / (np.linalg.norm(vector) or 1)
        vector = multiply(basis[index])
    return basis
