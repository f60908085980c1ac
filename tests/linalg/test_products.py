import numpy as np
import pytest

from slopewise.linalg.products import compute_cross_product, compute_gram_matrix
from slopewise.linalg.svd import decompose_problem
from slopewise.utils.threads import limit_threads


def make_matrix(kind, shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    return {"dense": matrix, "triangular": np.triu(matrix), "zero": 0 * matrix}[kind]


@pytest.mark.parametrize("kind", ["dense", "triangular", "zero"])
@pytest.mark.parametrize("shape", [(0, 600), (40, 7), (40, 600), (700, 513)])
def test_products_equal_dense_products_on_any_thread_count(kind, shape):
    left, right, results = make_matrix(kind, shape), make_matrix("dense", (shape[0], 9)), []
    for thread_count in (1, 3):
        with limit_threads(thread_count):
            results.append(np.hstack([compute_gram_matrix(left), compute_cross_product(left, right)]))
    np.testing.assert_allclose(results[0], left.T @ np.hstack([left, right]), rtol=0, atol=1e-11)
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize("noise", [1, 1e-7])
@pytest.mark.parametrize("shape", [(30, 5), (300, 210), (20, 210)])
def test_decomposition_gives_minimum_norm_solution(shape, noise):
    rng = np.random.default_rng(1)
    matrix, target = rng.normal(size=(shape[0], 1)) + noise * rng.normal(size=shape), rng.normal(size=shape[0])
    axes, singular_values, rotated_target, ss_res = decompose_problem(matrix, target)
    expected, _, _, expected_values = np.linalg.lstsq(matrix, target)
    assert singular_values == pytest.approx(expected_values, rel=1e-6)
    assert np.linalg.norm(axes @ (rotated_target / singular_values) - expected) < 1e-6 * np.linalg.norm(expected)
    assert ss_res == pytest.approx(np.sum((target - matrix @ expected) ** 2), rel=1e-6, abs=1e-9)
