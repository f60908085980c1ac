"""Ridge regression: the minimum of `Σ w·e² + λ‖slopes‖²` on scaled terms, with an unpenalised intercept."""

import numpy as np

from slopewise.config.estimators import RidgeSettings
from slopewise.estimators.penalties import CentredProblem, PenalisedEstimator, SlopePath
from slopewise.estimators.problem import TrainingData
from slopewise.linalg.svd import decompose_problem
from slopewise.schemas.estimates import OlsFit, PenalisedFit
from slopewise.utils.serialization import FloatArray

_GRID_SIZE = 61


def solve_ridge_path(problem: CentredProblem, penalties: FloatArray, _is_final: bool = True) -> SlopePath:
    """Return `slopes = V·diag(s / (s² + λ))·Uᵀy` and `df = Σ s² / (s² + λ)` for each λ, where `X = U·diag(s)·Vᵀ`."""
    axes, singular_values, rotated_target, _ = decompose_problem(problem.x, problem.y)
    is_nonzero = singular_values > 1e-14 * singular_values.max(initial=0)
    gains = np.zeros((len(penalties), len(singular_values)))
    gains[:, is_nonzero] = singular_values[is_nonzero] / (singular_values[is_nonzero] ** 2 + penalties[:, None])
    return SlopePath((gains * rotated_target) @ axes.T, gains @ singular_values)


def _build_penalty_grid(problem: CentredProblem) -> FloatArray:
    """Return penalties from 1e-7 times the smallest column sum of squares to 1e3 times the largest."""
    squares = np.sum(problem.x**2, axis=0)
    squares = squares[squares > 1e-24 * squares.max()] if squares.any() else np.ones(1)
    return np.geomspace(1e-7 * squares.min(), 1e3 * squares.max(), _GRID_SIZE)


def fit_ridge(data: TrainingData, ols: OlsFit, settings: RidgeSettings) -> PenalisedFit:
    config = settings.ridge
    assert config
    estimator = PenalisedEstimator(data, ols, solve_ridge_path, config.scaling)
    return estimator.fit("ridge", config.penalty, _build_penalty_grid)
