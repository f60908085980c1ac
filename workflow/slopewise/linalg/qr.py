"""R factors of QR decompositions, as summaries of rows.

If `M = QR`, then `‖M·v‖ = ‖R·v‖` for every v, so R can replace the rows of M in any least-squares problem. The R
factor of stacked R factors is that of all their rows.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import groupby
from operator import iadd

import numpy as np

# Not imported lazily: `limit_threads` limits SciPy's BLAS only if it is already loaded.
from scipy.linalg import bandwidth, lapack, qr_delete, solve_triangular

from slopewise.linalg.products import (
    WIDE_COLUMN_COUNT,
    compute_cross_product,
    compute_gram_matrix,
    compute_squared_norm,
)
from slopewise.utils.serialization import FloatArray

_MIN_CHOLESKY_CELLS = 20_000
_MAX_UNCOMPRESSED_CELLS = 7_000_000
_MAX_VARIANCE_INFLATION = 300
_MAX_REFACTORED_ROWS = 128
_PROJECTION_COLUMNS = 48
_MAX_PARALLEL_COLUMNS = 1_500  # each thread holds several (columns, columns) matrices


def compute_r_factor(*blocks: FloatArray, gram: FloatArray | None = None) -> FloatArray:
    """Return the R factor of the stacked `blocks` (rows, columns), of shape (min(rows, columns), columns).

    `gram` is their Gram matrix, if that is known; it is overwritten.
    """
    row_count, column_count = sum(map(len, blocks)), blocks[0].shape[1]
    can_update = column_count >= WIDE_COLUMN_COUNT and _is_square_triangular(blocks[0])
    is_update_cheaper = can_update and gram is None and row_count <= 2 * column_count
    is_large = row_count * column_count >= _MIN_CHOLESKY_CELLS
    if is_large and row_count > column_count and not is_update_cheaper:
        r_factor = _compute_cholesky_factor(blocks, _sum_gram_matrices(blocks) if gram is None else gram)
        if r_factor is not None:
            return r_factor
    if can_update:
        return reduce(_update_r_factor, _join_dense_blocks(blocks[1:]), blocks[0])
    matrix = np.concatenate(blocks)
    if column_count < max(WIDE_COLUMN_COUNT, 4 * row_count):
        return np.asarray(np.linalg.qr(matrix, mode="r"))
    q, square = np.linalg.qr(matrix[:, :row_count], mode="complete")  # LAPACK would apply a short Q row by row
    return np.hstack([square, q.T @ matrix[:, row_count:]])


def should_compress(row_count: int, column_count: int) -> bool:
    """Return whether a matrix has so many more rows than columns that its R factor is worth computing now."""
    return row_count > min(4 * column_count, _MAX_UNCOMPRESSED_CELLS // column_count)


def compress_rows(matrix: FloatArray) -> FloatArray:
    """Return the R factor of `matrix` if it has far more rows than columns, otherwise `matrix`."""
    return compute_r_factor(matrix) if should_compress(*matrix.shape) else matrix


def get_max_threads(column_count: int) -> int:
    """Return the number of threads on which to run independent factorizations of this width."""
    return 2 if WIDE_COLUMN_COUNT <= column_count <= _MAX_PARALLEL_COLUMNS else 1


def is_upper_triangular(matrix: FloatArray) -> bool:
    return not matrix.size or bandwidth(matrix)[0] == 0


def _is_square_triangular(matrix: FloatArray) -> bool:
    return matrix.shape[0] == matrix.shape[1] and is_upper_triangular(matrix)


def _join_dense_blocks(blocks: Sequence[FloatArray]) -> list[FloatArray]:
    """Concatenate neighbouring blocks that are not square, which are slow to process one by one."""
    groups = groupby(blocks, lambda block: block.shape[0] == block.shape[1] >= WIDE_COLUMN_COUNT)
    joined = ([*group] if is_square else [np.concatenate([*group])] for is_square, group in groups)
    return [block for group in joined for block in group if len(block)]


def _sum_gram_matrices(blocks: Sequence[FloatArray]) -> FloatArray:
    blocks = _join_dense_blocks(blocks) if len(blocks) > 1 else blocks
    return reduce(iadd, map(compute_gram_matrix, blocks))


def _update_r_factor(r_factor: FloatArray, block: FloatArray) -> FloatArray:
    """Return the R factor of `[R; block]` in `2·rows·columns²` operations, a third of that if it is triangular."""
    triangular_row_count = len(block) if _is_square_triangular(block) else 0
    return np.asarray(lapack.dtpqrt(triangular_row_count, 32, r_factor, block)[0])


def _compute_cholesky_factor(blocks: Sequence[FloatArray], gram: FloatArray) -> FloatArray | None:
    """Return R with `RᵀR = gram`, ten times as fast as QR, or None if it would be less accurate than QR.

    Its relative error is the machine epsilon times the largest variance inflation factor of the columns. Those factors
    are the squared row norms of R⁻¹ for columns of norm 1; with many columns, a random projection estimates them. The
    last column is usually a target, which the others may predict closely, so it is corrected instead of rejected.
    """
    norms = np.sqrt(gram.diagonal())
    is_zero = norms == 0
    divisors = np.where(is_zero, 1, norms)
    gram /= divisors
    gram /= divisors[:, None]
    gram[is_zero, is_zero] = 1  # keeps the matrix positive definite; the product with `norms` restores the zero
    gram[-1, -1] += 1  # keeps the last pivot positive, and its inflation out of the other columns'
    lower, failed_column = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed_column:
        return None
    r_factor = np.asarray(lower.T)
    inverse = solve_upper_triangular(r_factor, _get_projection(len(gram)))
    max_inflation = _MAX_VARIANCE_INFLATION + 2 * np.count_nonzero(norms)  # QR's error also grows with the columns
    if not (inflation := compute_squared_norm(inverse[:, :-1]).max()) <= max_inflation**2:
        return None
    if inflation > max_inflation:  # factorize the nearly orthonormal `M·R⁻¹`; the error is then the square root
        transform = invert_upper_triangular(r_factor) / divisors[:, None]
        correction = compute_r_factor(*(compute_cross_product(transform, block.T).T for block in blocks))
        return np.asarray(compute_cross_product(correction.T, r_factor) * norms)
    residual_coef = inverse[:, -1] * r_factor[-1, -1]  # [−coef, 1]
    ss_res = float(r_factor[-1, -1]) ** 2 - 1
    if (residual_coef**2).max() > max_inflation * ss_res:  # one step of iterative refinement
        residuals = [block @ (residual_coef / divisors) for block in blocks]
        products = sum(map(np.dot, residuals, blocks)) / divisors
        step = solve_triangular(r_factor, products, trans="T", check_finite=False)[:-1]
        r_factor[:-1, -1] += step
        ss_res = max(sum(map(np.dot, residuals, residuals)) - step @ step, 0)
    r_factor[-1, -1] = np.sqrt(ss_res)
    r_factor *= norms
    return r_factor


@lru_cache(maxsize=4)
def _get_projection(size: int) -> FloatArray:
    """Return `[P | last unit vector]`, where P has at most `_PROJECTION_COLUMNS` columns and `‖v·P‖ ≈ ‖v‖`."""
    if size <= _PROJECTION_COLUMNS:
        projection = np.eye(size)
    else:
        projection = np.random.RandomState(0).normal(0, _PROJECTION_COLUMNS**-0.5, (size, _PROJECTION_COLUMNS))
    return np.column_stack([projection, np.arange(size) == size - 1])


def delete_column(r_factor: FloatArray, index: int) -> FloatArray:
    """Return the R factor of the same rows without the column `index`. The number of rows is unchanged."""
    result = np.delete(r_factor, index, axis=1)
    trailing_row_count = len(r_factor) - index
    if trailing_row_count <= _MAX_REFACTORED_ROWS:
        trailing = compute_r_factor(result[index:, index:])
    else:  # Givens rotations take O(k²) operations, against O(k³)
        trailing = np.asarray(qr_delete(np.eye(trailing_row_count), r_factor[index:, index:], 0, which="col")[1], float)
    result[index:, index:] = 0
    result[index : index + len(trailing), index:] = trailing
    return result


def solve_upper_triangular(upper: FloatArray, right_side: FloatArray) -> FloatArray:
    """Solve `upper·x = right_side`, for shapes (k, k) and (k,) or (k, m)."""
    return np.asarray(solve_triangular(upper, right_side, check_finite=False), float)


def invert_upper_triangular(upper: FloatArray) -> FloatArray:
    """Return the inverse of the non-singular `upper` (k, k), which must be zero below its diagonal."""
    return np.asarray(lapack.dtrtri(upper.T, lower=True)[0].T) if upper.size else upper  # LAPACK rejects k = 0


def apply_weights(rows: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Multiply each of `rows`, (rows,) or (rows, columns), by the root of its weight: squares then sum to `Σ w·e²`."""
    return rows if weights is None else (rows.T * np.sqrt(weights)).T
