"""`BasisChange`: the matrix that converts between centred and uncentred terms, without its trivial rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.utils.serialization import FloatArray, IntArray


@dataclass(frozen=True)
class BasisChange:
    """A (terms, terms) matrix that equals the identity outside `rows`. It multiplies arrays on either side."""

    rows: IntArray
    """Ascending, from 0."""
    block: FloatArray
    """(rows, terms): the entries of those rows."""

    __array_ufunc__ = None  # NumPy then delegates `array @ self` to `__rmatmul__`

    def __matmul__(self, right: FloatArray) -> FloatArray:
        result = right.copy()
        result[self.rows] = self.block @ right
        return result

    def __rmatmul__(self, left: FloatArray) -> FloatArray:
        result = left.copy()
        result[..., self.rows] = 0
        result += left[..., self.rows] @ self.block
        return result

    @property
    def constants(self) -> FloatArray:
        """(terms,): the first row, which belongs to the column of ones."""
        return np.asarray(self.block[0])

    def select_rows(self, rows: Sequence[int]) -> FloatArray:
        """Return the distinct `rows` as an array of shape (rows, terms)."""
        result = np.equal.outer(rows, np.arange(self.block.shape[1])).astype(float)
        _, indices, block_indices = np.intersect1d(rows, self.rows, assume_unique=True, return_indices=True)
        result[indices] = self.block[block_indices]
        return np.asarray(result)
