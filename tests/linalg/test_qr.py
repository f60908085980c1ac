import numpy as np
import pytest

from helpers import run_command
from slopewise.linalg.qr import (
    compress_rows,
    compute_r_factor,
    delete_column,
    invert_upper_triangular,
    solve_upper_triangular,
)

THREAD_PROBE = """
import numpy as np, pandas as pd, slopewise, threadpoolctl

counts, qr = set(), np.linalg.qr

def record_thread_counts(*arguments, **keywords):
    if not counts:
        counts.update(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    return qr(*arguments, **keywords)

np.linalg.qr = record_thread_counts
slopewise.fit(pd.DataFrame({"x": np.arange(9.0) ** 2, "y": np.sin(np.arange(9))}), "y").coefficients
print(*counts)
"""


@pytest.mark.parametrize("noise", [1, 0.1, 1e-2, 1e-3, 1e-7])
def test_compression_is_accurate_for_collinear_columns(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 6))
    matrix = np.column_stack([x, np.zeros(5000), x[:, 0] + noise * rng.normal(size=5000)])
    direction = np.array([1, 0, 0, 0, 0, 0, 0, -1])
    expected = np.linalg.norm(matrix @ direction)
    assert np.linalg.norm(compress_rows(matrix) @ direction) == pytest.approx(expected, rel=1e-14 / noise, abs=0)


@pytest.mark.parametrize("size", [0, 1, 150])
def test_triangular_solve_and_inverse(size, capfd):
    upper = np.linalg.qr(np.random.default_rng(0).normal(size=(200, size)), mode="r")
    for inverse in (solve_upper_triangular(upper, np.eye(size)), invert_upper_triangular(upper)):
        np.testing.assert_allclose(upper @ inverse, np.eye(size), rtol=0, atol=1e-12)
    assert capfd.readouterr() == ("", "")  # LAPACK prints its argument errors


@pytest.mark.parametrize("column_count", [6, 140])
def test_delete_column_matches_refactorisation(column_count):
    matrix = np.random.default_rng(1).normal(size=(150, column_count))
    actual, remaining = delete_column(compute_r_factor(matrix), 2), np.delete(matrix, 2, axis=1)
    assert not np.tril(actual, -1).any()
    np.testing.assert_allclose(actual.T @ actual, remaining.T @ remaining, rtol=0, atol=1e-10)


def test_every_blas_has_one_thread_during_a_fit():
    process = run_command("python", "-c", THREAD_PROBE, env={"OPENBLAS_NUM_THREADS": "2"})
    assert process.stdout.split() == ["1"]


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-7])
@pytest.mark.parametrize("row_counts", [(300, 300), (300, 40, 50), (300, 300, 300, 20), (100, 100), (200, 200)])
def test_wide_blocks_give_r_factor_of_their_rows(row_counts, noise):
    rng = np.random.default_rng(0)
    blocks = [rng.normal(size=(count, 1)) + noise * rng.normal(size=(count, 300)) for count in row_counts]
    expected = np.linalg.qr(np.concatenate(blocks), mode="r")
    actual = compute_r_factor(*(np.linalg.qr(block, mode="r") if len(block) == 300 else block for block in blocks))
    assert not np.tril(actual, -1).any()
    assert abs(actual.diagonal()) == pytest.approx(abs(expected.diagonal()), rel=1e-11 / noise)


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-6, 0])
@pytest.mark.parametrize("shape", [(5000, 6), (400, 300)])
def test_closely_predicted_target_keeps_its_digits_without_qr(shape, noise, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) * 10.0 ** rng.uniform(-3, 3, shape[1])
    matrix = np.column_stack([x, x @ (1 / x.std(axis=0)) + noise * rng.normal(size=len(x))])
    expected = np.linalg.qr(matrix, mode="r")
    monkeypatch.delattr(np.linalg, "qr")
    actual = compute_r_factor(matrix[:150], matrix[150:])
    tolerance = 2e-15 * np.linalg.norm(matrix[:, -1])
    assert actual[-1, -1] == pytest.approx(abs(expected[-1, -1]), rel=1e-13, abs=tolerance)
    coef, expected_coef = (solve_upper_triangular(r[:-1, :-1], r[:-1, -1]) for r in (actual, expected))
    assert coef == pytest.approx(expected_coef, rel=1e-11)
