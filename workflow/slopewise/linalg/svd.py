"""The singular value decomposition of a least-squares problem."""

from typing import NamedTuple

import numpy as np

from slopewise.linalg.products import compute_gram_matrix
from slopewise.utils.serialization import FloatArray

_MAX_DIRECT_COLUMNS = 200
_MAX_GRAM_CONDITION = 1e9


class Decomposition(NamedTuple):
    """The parts of `X = U·diag(s)·Vᵀ` that least squares needs. The rank is at most k = min(rows, columns)."""

    axes: FloatArray
    """(columns, k): V."""
    singular_values: FloatArray
    """(k,): s, in descending order."""
    rotated_target: FloatArray
    """(k,): Uᵀy."""
    ss_res: float
    """`‖y − U·Uᵀy‖²`."""


def decompose_problem(matrix: FloatArray, target: FloatArray) -> Decomposition:
    """Decompose `matrix` (rows, columns), and rotate `target` (rows,).

    With many columns, the eigenvectors of the smaller of `XᵀX` and the dual `XXᵀ` are several times as fast to compute.
    They square the condition number, so they serve only if that is moderate.
    """
    if matrix.size and matrix.shape[1] > _MAX_DIRECT_COLUMNS:
        is_dual = len(matrix) < matrix.shape[1]
        eigenvalues, vectors = np.linalg.eigh(compute_gram_matrix(matrix.T if is_dual else matrix))
        if eigenvalues[0] * _MAX_GRAM_CONDITION > eigenvalues[-1]:
            vectors, singular_values = np.ascontiguousarray(vectors[:, ::-1]), np.sqrt(eigenvalues[::-1])
            if is_dual:
                return Decomposition(matrix.T @ (vectors / singular_values), singular_values, target @ vectors, 0.0)
            rotated_target = target @ matrix @ vectors / singular_values
            residuals = target - matrix @ (vectors @ (rotated_target / singular_values))
            return Decomposition(vectors, singular_values, rotated_target, float(residuals @ residuals))
    u, singular_values, vt = np.linalg.svd(matrix, full_matrices=False)
    residuals = target - u @ (rotated_target := target @ u)
    return Decomposition(vt.T, singular_values, rotated_target, float(residuals @ residuals))
