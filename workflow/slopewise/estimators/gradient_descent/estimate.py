"""Gradient descent as an estimator: the run on all training rows, and a run for each fold."""

import numpy as np

from slopewise.config.estimators import DescentSettings
from slopewise.estimators.gradient_descent.optimisers import create_optimiser
from slopewise.estimators.gradient_descent.scaled_problem import DescentProblem
from slopewise.estimators.gradient_descent.solver import GradientDescentSolver
from slopewise.estimators.gradient_descent.steppers import IterativeStepper
from slopewise.estimators.ols import solve_least_squares
from slopewise.estimators.problem import LeastSquaresProblem, TrainingData
from slopewise.schemas.descent import DescentFit, EarlyStep
from slopewise.schemas.estimates import OlsFit
from slopewise.utils.serialization import FloatArray

DENSE_HISTORY_STEPS = 10_000
"""The loss history has every step up to this one."""
_EARLY_STEP_COUNT = 4
_MAX_TOTAL_FOLD_STEPS = 2_000_000


def create_solver(data: TrainingData, ols: OlsFit, settings: DescentSettings) -> GradientDescentSolver:
    """Return the solver for all training rows. `settings.descent` must be enabled."""
    assert settings.descent
    least_squares, retained = data.statistics.full_problem, ols.retained_columns
    return GradientDescentSolver(
        DescentProblem(data, least_squares, retained, settings.scaling, settings.descent, ols.coefficients)
    )


@np.errstate(all="ignore")  # overflow is a valid result
def fit_descent(data: TrainingData, ols: OlsFit, settings: DescentSettings) -> DescentFit:
    training, solver = data.statistics, create_solver(data, ols, settings)
    problem, config, terms = solver.problem, solver.problem.config, solver.problem.terms
    [trajectory] = solver.compute_trajectories([solver.rate], DENSE_HISTORY_STEPS, records_path=True)
    [run] = solver.summarise_runs([solver.rate], [trajectory])
    weights = solver.get_weights(trajectory)
    coef = terms.to_centred_coef(weights)

    def fit_fold(least_squares: LeastSquaresProblem) -> FloatArray:
        retained = solve_least_squares(least_squares).retained_columns
        fold_solver = GradientDescentSolver(DescentProblem(data, least_squares, retained, settings.scaling, config))
        [fold_trajectory] = fold_solver.compute_trajectories([fold_solver.rate])
        return fold_solver.problem.terms.to_centred_coef(fold_solver.get_weights(fold_trajectory))

    equals_ols = problem.has_ols_minimum and run.status == "converged"
    skips_steps = solver.has_closed_form and not solver.criteria.stop
    can_refit = training.can_refit and (skips_steps or training.split.fold_count * run.steps <= _MAX_TOTAL_FOLD_STEPS)
    if can_refit and equals_ols and run.stopped_by == "minimum" and config.learning_rate == "auto":
        fold_coef = ols.fold_coef  # each fold's run would also end at its OLS solution
    else:
        fold_coef = training.fit_folds(fit_fold, ols.scored_folds if can_refit else [])
    early_step_count = min(_EARLY_STEP_COUNT, run.steps)
    return DescentFit(
        coefficients=terms.to_user_coefficients(weights),
        coef=coef,
        unseen_coef=coef + (ols.prediction_coef - ols.coef) if equals_ols else None,
        fold_coef=fold_coef,
        df_model=ols.df_model,
        config=config,
        scaling=settings.scaling,
        run=run,
        columns=terms.columns.tolist(),
        shift=terms.shift,
        scale=terms.scale,
        start=problem.start,
        scaled_weights=weights,
        least_loss=problem.spectrum.least_loss if config.penalty else problem.objective.factor * ols.ss_res,
        stability_limit=solver.stability_limit,
        plane=problem.plane,
        early_steps=_compute_early_steps(problem, solver.rate, early_step_count),
    )


def _compute_early_steps(problem: DescentProblem, rate: float, step_count: int) -> list[EarlyStep]:
    """Return the state at the start and after each of the first `step_count` steps.

    With mini-batches, a gradient is that of the next step's batch, and a loss is that of all rows.
    """

    def zero_rounding_errors(vector: FloatArray) -> list[float]:
        return list(np.where(abs(vector) < 1e-14 * abs(vector).max(initial=0), 0, vector).tolist())

    objective, optimiser, schedule = problem.objective, create_optimiser(problem.config), problem.config.schedule
    compute_gradient, gradients = problem.create_gradient(), []

    def record_gradient(points: FloatArray) -> FloatArray:
        gradient = compute_gradient(points)
        gradients.append(gradient[0])
        return gradient

    stepper = IterativeStepper(optimiser, record_gradient, problem.start, np.array([rate]), schedule)
    points = stepper.take_steps(step_count + 1, 1)[:-1, 0]
    return [
        EarlyStep(
            weights=zero_rounding_errors(weights),
            gradient=zero_rounding_errors(gradient),
            loss=float(objective.compute_loss(weights)),
        )
        for weights, gradient in zip(points, gradients, strict=True)
    ]
