"""Huber's M-estimate: the minimum of `Σ ρ(√w·e / s)`, where ρ(u) is u²/2 up to |u| = 1.345, and linear beyond.

As in statsmodels' RLM, it is computed by iteratively reweighted least squares, with the scale s from the median
absolute residual. One pass over the rows advances the full fit and the fit of every fold by one iteration.
"""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.config.estimators import HuberSettings
from slopewise.design.batches import BatchSource, DesignBatch
from slopewise.estimators.ols import solve_least_squares
from slopewise.estimators.problem import TrainingData
from slopewise.linalg.products import compute_gram_matrix
from slopewise.schemas.estimates import HUBER_THRESHOLD, NORMAL_MEDIAN, HuberFit, OlsFit
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray

_MAX_MEDIAN_SAMPLE_SIZE = 1 << 20
_SAMPLE_RUN_LENGTH = 101  # folds are assigned by shuffle rank, so a stride over single ranks could select whole folds
_MAX_ITERATIONS = 200
_MAX_FOLDS = 20
_TOLERANCE = 1e-7  # relative to the scale

type _BatchSums = tuple[FloatArray, FloatArray, FloatArray]


@dataclass
class _IrlsState:
    """One fit in progress. It works on the orthonormal columns `Q = X·R⁻¹`."""

    uses_fold: BoolArray
    coef: FloatArray
    r_inverse: FloatArray
    row_count: int
    scale: float = math.inf
    converged: bool = False
    downweighted: float = 0.0

    def __post_init__(self) -> None:
        if self.row_count <= self.r_inverse.shape[1]:  # the fit is exact, and its residuals are rounding error
            self.scale, self.converged = 0.0, True

    def compute_sums(self, matrix: FloatArray, fold_ids: IntArray, sample_indices: IntArray) -> _BatchSums:
        """Return `Qᵀ·clip(e)`, the downdate `Qᵀ(I − W)Q` for the Huber weights W, and |e| at `sample_indices`."""
        is_used, bound = self.uses_fold[fold_ids], HUBER_THRESHOLD * self.scale
        residuals: FloatArray = np.where(is_used, matrix @ np.append(-self.coef, 1), 0)
        magnitudes = abs(residuals)
        outliers = np.flatnonzero(magnitudes > bound)
        rows = self.r_inverse.T @ matrix.T[:-1].take(outliers, axis=1) * np.sqrt(1 - bound / magnitudes[outliers])
        gradient = np.clip(residuals, -bound, bound) @ matrix[:, :-1] @ self.r_inverse
        return gradient, compute_gram_matrix(rows.T), magnitudes[sample_indices][is_used[sample_indices]]

    def take_step(self, gradient: FloatArray, downdate: FloatArray, magnitudes: FloatArray) -> None:
        """Solve `(I − downdate)·step = gradient`, and re-estimate the scale from the absolute residuals."""
        step = np.linalg.solve(np.eye(len(gradient)) - downdate, gradient)  # Huber's weights are positive
        scale = float(np.median(magnitudes)) / NORMAL_MEDIAN
        change = max(float(np.linalg.norm(step)) / math.sqrt(self.row_count), abs(scale - self.scale))
        self.converged = bool(change <= _TOLERANCE * scale or scale <= 1e-13 * magnitudes.max())
        self.coef, self.scale = self.coef + self.r_inverse @ step, scale
        self.downweighted = float(np.mean(magnitudes > HUBER_THRESHOLD * scale))


def fit_huber(data: TrainingData, ols: OlsFit, _settings: HuberSettings) -> HuberFit:
    """Fit Huber's estimate on the terms that `ols` retained, starting from its coefficients."""
    training = data.statistics
    all_folds = np.arange(training.split.stored_fold_count)
    full_state = _IrlsState(np.ones(len(all_folds), bool), ols.prediction_coef, ols.r_inverse, ols.row_count)
    fold_states = {
        fold: _IrlsState(
            np.isin(all_folds, problem.folds or ()),
            ols.fold_coef[fold],
            problem.to_stored_coef(solve_least_squares(problem).r_inverse),
            problem.row_count,
        )
        for fold, problem in (training.iter_fold_problems() if training.split.fold_count <= _MAX_FOLDS else ())
        if fold in ols.scored_folds
    }
    states = [full_state, *fold_states.values()]
    sample_stride, iterations = math.ceil(ols.row_count / _MAX_MEDIAN_SAMPLE_SIZE), 0
    while iterations < _MAX_ITERATIONS and (active_states := [state for state in states if not state.converged]):
        _run_iteration(active_states, data.batches, sample_stride)
        iterations += 1
    fold_coef = np.full_like(ols.fold_coef, np.nan)
    for fold, state in fold_states.items():
        fold_coef[fold] = state.coef
    change = full_state.coef - ols.prediction_coef
    return HuberFit(
        coefficients=ols.coefficients + training.spec.to_user_coefficients(change, ols.retained_columns, ols.relations),
        coef=ols.coef + change,
        unseen_coef=full_state.coef,
        fold_coef=fold_coef,
        df_model=ols.df_model,
        scale=full_state.scale,
        iterations=iterations,
        converged=full_state.converged,
        downweighted=full_state.downweighted,
    )


def _run_iteration(states: list[_IrlsState], batches: BatchSource, sample_stride: int) -> None:
    """Advance all `states` in one pass. The median is taken over one row in `sample_stride`."""

    def compute_sums(batch: DesignBatch) -> list[_BatchSums]:
        sample_indices = np.flatnonzero(batch.shuffle_ranks // _SAMPLE_RUN_LENGTH % sample_stride == 0)
        matrix = batch.weighted_matrix
        return [state.compute_sums(matrix, batch.fold_ids, sample_indices) for state in states]

    gradients = [np.zeros(state.r_inverse.shape[1]) for state in states]
    downdates = [np.zeros((len(gradient), len(gradient))) for gradient in gradients]
    samples: list[list[FloatArray]] = [[] for _ in states]
    for batch_sums in batches.map(compute_sums):
        for index, (gradient, downdate, magnitudes) in enumerate(batch_sums):
            gradients[index] += gradient
            downdates[index] += downdate
            samples[index].append(magnitudes)
    for state, gradient, downdate, sample in zip(states, gradients, downdates, samples, strict=True):
        state.take_step(gradient, downdate, np.concatenate(sample))
