"""The learning curve: training and out-of-sample RMSE against the number of training rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from slopewise.config.model import ModelConfig
from slopewise.design.fold_statistics import compute_statistics
from slopewise.design.rows import RowBatch
from slopewise.design.statistics import SufficientStatistics, merge_statistics
from slopewise.estimators.lasso import solve_lasso_path
from slopewise.estimators.ols import solve_least_squares
from slopewise.estimators.penalties import PenalisedEstimator
from slopewise.estimators.problem import LeastSquaresProblem, TrainingData, compute_squared_error
from slopewise.estimators.ridge import solve_ridge_path
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.schemas.results import LearningPoint
from slopewise.utils.serialization import FloatArray, IntArray

MAX_EXHAUSTIVE_ROWS = 30
"""Up to this many training rows, a curve on validation rows has a point for every row count, in file order."""
_MAX_SMALL_MODEL_TERMS = 50


def select_learning_curve_fit(model: FittedModel) -> str:
    """Return the name of the fit that the curve shows: a penalised headline if there are validation rows, or `ols`."""
    return model.headline_name if model.training.validation and model.headline_name in model.penalised else "ols"


def compute_learning_curve(model: FittedModel, training: TrainingData, config: ModelConfig) -> list[LearningPoint]:
    """Return the curve on the validation rows if there are any, otherwise on the folds."""
    if model.spec.absorption:  # a sample of the rows cannot estimate the effects
        return []
    validation = model.training.validation
    if not validation:
        return _compute_fold_curve(model)
    if (fit_name := select_learning_curve_fit(model)) == "ols":
        return _compute_validation_curve(model, validation, None)
    return _compute_validation_curve(model, validation, _create_penalised_estimator(model, training, config, fit_name))


def _create_penalised_estimator(
    model: FittedModel, training: TrainingData, config: ModelConfig, fit_name: str
) -> PenalisedEstimator:
    """Return the estimator of `fit_name`, which is `ridge` or `lasso`, as `config` sets it."""
    if fit_name == "lasso" and config.lasso:
        solver = partial(solve_lasso_path, config.lasso.l1_ratio)
        return PenalisedEstimator(training, model.ols, solver, config.lasso.scaling)
    assert config.ridge
    return PenalisedEstimator(training, model.ols, solve_ridge_path, config.ridge.scaling)


def _iter_nested_statistics(model: FittedModel, order: IntArray, sizes: list[int]) -> Iterator[SufficientStatistics]:
    """Yield the statistics of the rows `order[:size]` of `residuals.sample`, each by updating the previous ones."""
    earlier: list[SufficientStatistics] = []
    for start, end in pairwise([0, *sizes]):
        indices = order[start:end]
        target, weights = model.residuals.sample[indices, [[SampleColumn.TARGET], [SampleColumn.WEIGHT]]]
        rows = RowBatch(0, indices, model.sample_values[:, indices], target, indices, indices, weights)
        matrix = model.spec.build_matrix(rows.values, target)
        earlier = [merge_statistics([*earlier, compute_statistics(model.spec, rows, matrix)])]
        yield earlier[0]


def _refit(model: FittedModel, estimator: PenalisedEstimator | None, problem: LeastSquaresProblem) -> FloatArray:
    """Return the centred coefficients. The terms keep the full fit's scaling, so the penalty keeps its meaning."""
    if estimator is None:
        return solve_least_squares(problem).get_prediction_coef(model.statistics)
    penalties = np.array([model.penalised[model.headline_name].penalty])
    terms = replace(estimator.scale_terms(model.problem), problem=problem)
    weights, _ = estimator.solve_path(terms, penalties, is_final=len(terms.columns) <= _MAX_SMALL_MODEL_TERMS)
    return terms.to_centred_coef(weights[0])


def _compute_validation_curve(
    model: FittedModel, validation: SufficientStatistics, estimator: PenalisedEstimator | None
) -> list[LearningPoint]:
    """Fit nested samples of the training rows, and score each on the validation rows. End with the full fit."""
    row_count, order = model.ols.row_count, model.uniform_indices
    metrics = model.get_scores(select_learning_curve_fit(model)).metrics
    if "validation" not in metrics or metrics["validation"].rmse <= 1e-12 * model.target_std:
        return []
    if row_count <= MAX_EXHAUSTIVE_ROWS:
        order, sizes = model.file_order_indices, np.arange(1, row_count)
    else:
        min_size = min(math.ceil(1.2 * len(model.ols.retained_columns)) + 2, len(order) // 4)
        sizes = np.unique(np.geomspace(max(min_size, 1), len(order), 7).round().astype(int))
    points = []
    for statistics in _iter_nested_statistics(model, order, sizes[sizes < row_count].tolist()):
        problem, size = LeastSquaresProblem(model.spec, statistics, reimputes=False), statistics.row_count
        coef = _refit(model, estimator, problem)
        train_mse = compute_squared_error(problem.r_factor, coef) / problem.total_weight
        mse = compute_squared_error(validation.r_factor, problem.to_stored_coef(coef)) / validation.total_weight
        points.append(LearningPoint(rows=size, train_rmse=math.sqrt(train_mse), validation_rmse=math.sqrt(mse)))
    train_rmse, validation_rmse = metrics["train"].rmse, metrics["validation"].rmse
    return [*points, LearningPoint(rows=row_count, train_rmse=train_rmse, validation_rmse=validation_rmse)]


def _compute_fold_curve(model: FittedModel) -> list[LearningPoint]:
    """Fit nested samples of each fold's training rows, and score each on the fold. Folds are pooled to at most five."""
    split, metrics, term_count = model.split, model.get_scores("ols").metrics, len(model.ols.retained_columns)
    if "cv" not in metrics or model.is_exact:
        return []
    groups = np.array_split(np.arange(split.stored_fold_count), min(split.stored_fold_count, 5))
    groups = groups[-1:] if split.kind == "order" or term_count > _MAX_SMALL_MODEL_TERMS else groups
    fold_ids = model.residuals.sample[model.uniform_indices, SampleColumn.FOLD]
    training_indices = [model.uniform_indices[~np.isin(fold_ids, group)] for group in groups]
    test_folds = [merge_statistics([model.statistics.folds[fold] for fold in group], lazy=True) for group in groups]
    test_weight = sum(fold.total_weight for fold in test_folds)
    min_size, max_size = math.ceil(1.2 * term_count) + 2, min(map(len, training_indices))

    sizes = sorted({round(size) for size in np.geomspace(min_size, max_size, 6)} if max_size > min_size else ())
    train_mse, test_mse = np.zeros((2, len(sizes)))
    for indices, fold in zip(training_indices, test_folds, strict=True):
        for index, statistics in enumerate(_iter_nested_statistics(model, indices, sizes)):
            problem = LeastSquaresProblem(model.spec, statistics)
            solution = solve_least_squares(problem)
            train_mse[index] += solution.ss_res / (problem.total_weight * len(groups))
            coef = problem.to_stored_coef(solution.get_prediction_coef(model.statistics))
            test_mse[index] += compute_squared_error(fold.r_factor, coef) / test_weight
    points = [
        LearningPoint(rows=size, train_rmse=math.sqrt(train), validation_rmse=math.sqrt(test))
        for size, train, test in zip(sizes, train_mse, test_mse, strict=True)
    ]
    cv_size = model.ols.row_count - round(model.ols.row_count / max(split.fold_count, split.stored_fold_count))
    if cv_size > 1.2 * max_size:  # cross-validation itself gives a point beyond the sample
        points.append(LearningPoint(rows=cv_size, train_rmse=metrics["train"].rmse, validation_rmse=metrics["cv"].rmse))
    return points
