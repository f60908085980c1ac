"""`Spline`: the knots of a regression spline, and its basis as R's `bs()` and `ns()` define it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from slopewise.utils.serialization import FloatArray, Record


class Spline(Record):
    """All knots are on the modelled scale of the variable."""

    kind: Literal["ns", "bs"]
    degree: int
    knots: tuple[float, ...]
    """The interior knots, in ascending order."""
    boundary_knots: tuple[float, float]
    has_tied_knots: bool = False
    """Whether tied values made two of the quantiles equal, or one of them equal to a boundary knot."""

    @property
    def df(self) -> int:
        return len(self.knots) + (1 if self.kind == "ns" else self.degree)

    @property
    def basis(self) -> "SplineBasis":
        return _build_basis(self)


@dataclass(frozen=True)
class SplineBasis:
    """The basis as combinations of B-splines, and as polynomial pieces, which are three times as fast to evaluate."""

    knots: FloatArray
    """The interior knots, and each boundary knot `degree + 1` times."""
    coefficients: FloatArray
    """(B-splines, df): the basis between the boundary knots is the B-splines of `knots` times this matrix."""
    origins: FloatArray
    """(pieces,): the lower boundary knot, for the piece below it, and then each distinct knot."""
    scale: float
    pieces: FloatArray
    """(pieces, df, degree + 1): the coefficients of the powers of `(x − origin) / scale`."""

    def evaluate(self, x: FloatArray, order: int = 0, columns: slice = slice(None)) -> FloatArray:
        """Return (columns, rows): the basis at `x`, or its derivative `order`. NaN gives NaN.

        The rows are sorted by piece, so that each piece is one matrix product.
        """
        pieces = np.polynomial.polynomial.polyder(self.pieces[:, columns], order, 1 / self.scale, axis=2)
        piece_indices = np.zeros(len(x), np.uint8)
        for start in self.origins[1:]:  # unlike a binary search, this has no unpredictable branches
            piece_indices += (x >= start).view(np.uint8)
        permutation = np.argsort(piece_indices, kind="stable")
        ends = np.searchsorted(piece_indices[permutation], np.arange(len(pieces), dtype=np.uint8), "right")
        offsets = (x.take(permutation) - np.repeat(self.origins, np.diff(ends, prepend=0))) / self.scale
        powers = np.polynomial.polynomial.polyvander(offsets, pieces.shape[2] - 1).T
        result = np.empty((pieces.shape[1], len(x)))
        for piece, (start, end) in zip(pieces, pairwise([0, *ends.tolist()]), strict=True):
            np.matmul(piece, powers[:, start:end], out=result[:, start:end])
        inverse = np.empty_like(permutation)
        inverse[permutation] = np.arange(len(x))
        return result.take(inverse, axis=1)


@lru_cache(maxsize=256)
def _build_basis(spline: Spline) -> SplineBasis:
    """Return the B-splines B of the knots, without the first of them.

    Past a boundary knot, `bs` continues the outermost polynomial, and `ns` continues the tangent. For `ns`, B is also
    projected onto the null space of `B″` at the boundary knots: the last columns of Q in `B″ᵀ = QR`. Householder
    reflections give those the signs that R has.
    """
    degree, (low, high) = spline.degree, spline.boundary_knots
    knots = np.sort([*spline.knots, *spline.boundary_knots * (degree + 1)])
    origins = np.array([low, *np.unique(knots)])
    scale = 2.0 ** math.frexp(high - low)[1]  # divides exactly, and keeps the powers from overflowing
    b_splines = _compute_b_spline_pieces(knots / scale, degree, origins / scale)
    coefficients = np.eye(b_splines.shape[1])[:, 1:]
    if spline.kind == "ns":
        constraints = b_splines[[0, -1], 1:, 2] + 0.0  # the sign of a −0.0 would reverse a reflection
        coefficients = coefficients @ np.linalg.qr(constraints.T, "complete").Q[:, 2:]
        b_splines[[0, -1], :, 2:] = 0
    return SplineBasis(knots, coefficients, origins, scale, coefficients.T @ b_splines)


def _compute_b_spline_pieces(knots: FloatArray, degree: int, origins: FloatArray) -> FloatArray:
    """Return (origins, B-splines, degree + 1): the coefficients of the powers of `x − origin`, right of each origin.

    The last interval continues past the last knot. With knots t, Cox and de Boor's recurrence raises the degree to k:
    `Bᵢ ← Bᵢ·(x − tᵢ) / (tᵢ₊ₖ − tᵢ) + Bᵢ₊₁·(tᵢ₊ₖ₊₁ − x) / (tᵢ₊ₖ₊₁ − tᵢ₊₁)`.
    """
    intervals = np.searchsorted(knots[: -degree - 1], origins, "right") - 1
    pieces = np.zeros((len(origins), len(knots) - 1, degree + 1))
    pieces[np.arange(len(origins)), intervals, 0] = 1
    for k in range(1, degree + 1):
        starts, ends = knots[:-k, None], knots[k:, None]
        pieces /= np.where(ends > starts, ends - starts, 1)
        times_offset = np.roll(pieces, 1, axis=2)  # the product with `x − origin`
        rising = (origins[:, None, None] - starts) * pieces + times_offset
        falling = (ends - origins[:, None, None]) * pieces - times_offset
        pieces = rising[:, :-1] + falling[:, 1:]
    return pieces
