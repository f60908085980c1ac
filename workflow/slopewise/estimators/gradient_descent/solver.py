"""`GradientDescentSolver`: it resolves the automatic rate and step count, runs descent and classifies the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from slopewise.config.estimators import StopConfig
from slopewise.config.requirements import DescentStatus
from slopewise.estimators.gradient_descent.loop import Monitors, StoppingCriteria, Trajectory, run_descent
from slopewise.estimators.gradient_descent.loss_trend import classify_loss_trend
from slopewise.estimators.gradient_descent.objective import Objective, iter_batches
from slopewise.estimators.gradient_descent.optimisers import (
    AdaptiveOptimiser,
    LinearOptimiser,
    Optimiser,
    create_optimiser,
)
from slopewise.estimators.gradient_descent.scaled_problem import UNREACHABLE_MINIMUM_STEPS, DescentProblem
from slopewise.estimators.gradient_descent.steppers import ClosedFormStepper, IterativeStepper, Stepper
from slopewise.linalg.products import compute_squared_norm
from slopewise.schemas.descent import STABILITY_TOLERANCE, DescentBehaviour, DescentRun, LossHistory
from slopewise.utils import limits
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import BoolArray, FloatArray

_CONVERGENCE_TOLERANCE = 1e-6
"""The relative distance from the minimum within which a run's status is `converged`."""
_STOPPING_TOLERANCE = 1e-8
"""The relative distance at which `steps: auto` stops."""

# The step limits of `steps: auto`. A range is (minimum, maximum).
MAX_AUTO_STEPS = 250_000
_STOP_RULE_STEPS = 100_000
_ITERATIVE_STEP_RANGE = (300, 5_000)
_MAX_ITERATIVE_OPERATIONS = 500_000_000  # steps × terms²
_MINI_BATCH_STEP_RANGE = (1_000, 10_000)
MAX_MINI_BATCH_ROWS = 5_000_000  # steps × batch size
_MIN_MINI_BATCH_STEPS = 100

_CURVATURE_SAMPLE_CELLS = 200_000


@dataclass(frozen=True)
class GradientDescentSolver:
    problem: DescentProblem

    @cached_property
    def optimiser(self) -> Optimiser:
        """An instance for type checks and rate limits only. Optimisers have state, so each run creates its own."""
        return create_optimiser(self.problem.config)

    @property
    def uses_eigenbasis(self) -> bool:
        """Whether steps are taken in the Hessian's eigenbasis, where each costs one product for each weight."""
        return isinstance(self.optimiser, LinearOptimiser) and not self.problem.batch_size

    @property
    def has_closed_form(self) -> bool:
        """Whether the Hessian's eigenvalues determine the whole run, so that `ClosedFormStepper` applies."""
        return self.uses_eigenbasis and not self.problem.config.schedule

    @property
    def stability_limit(self) -> float:
        """The learning rate above which descent diverges; NaN without `has_closed_form`."""
        if self.has_closed_form and isinstance(self.optimiser, LinearOptimiser) and self.problem.spectrum.rank:
            return self.optimiser.compute_stability_limit(self.problem.spectrum.max_curvature)
        return math.nan

    @property
    def best_rate(self) -> float:
        """The learning rate with the fastest asymptotic convergence; NaN without a stability limit."""
        spectrum = self.problem.spectrum
        if isinstance(self.optimiser, LinearOptimiser) and math.isfinite(self.stability_limit):
            return self.optimiser.compute_best_rate(spectrum.max_curvature, spectrum.min_curvature)
        return math.nan

    @property
    def batch_cost_fraction(self) -> float:
        """The ratio of a mini-batch's cost to the full cost: 1 for a mean, and the fraction of rows for a sum."""
        problem = self.problem
        if problem.batch_size and "sse" in problem.config.cost:
            return problem.batch_size / problem.least_squares.row_count
        return 1.0

    @cached_property
    def auto_rate(self) -> float:
        problem, optimiser, spectrum = self.problem, self.optimiser, self.problem.spectrum
        if isinstance(optimiser, AdaptiveOptimiser):
            full_batch_fraction, mini_batch_fraction = optimiser.auto_rate_fractions
            distance = float(abs(problem.convergence_target.minimum - problem.start).max(initial=0)) or 1e-3
            if not problem.batch_size:
                return float(f"{distance * full_batch_fraction:.2g}")
            # A longer run can afford a lower rate, which leaves less noise at the end.
            relative_length = max(1, self.criteria.max_steps / _MINI_BATCH_STEP_RANGE[0])
            return float(f"{distance * mini_batch_fraction / math.sqrt(relative_length):.2g}")
        assert isinstance(optimiser, LinearOptimiser)
        if not problem.batch_size:
            # At the best rate itself, the steepest direction would oscillate until the flattest had converged.
            return 0.9 * optimiser.compute_best_rate(spectrum.max_curvature, spectrum.min_curvature)
        # A batch's curvature can far exceed that of all rows, and momentum accumulates its noise.
        sample = next(iter_batches(problem.iter_epoch(None), _CURVATURE_SAMPLE_CELLS // (len(problem.start) + 1)))
        max_squared_norm = compute_squared_norm(sample[:, :-1]).max()
        row_curvature = 2 * spectrum.factor * problem.least_squares.row_count * max_squared_norm
        curvature = (spectrum.max_curvature + row_curvature / problem.batch_size) * self.batch_cost_fraction
        return float(0.1 * (1 - optimiser.momentum) / curvature)

    @property
    def rate(self) -> float:
        learning_rate = self.problem.config.learning_rate
        return self.auto_rate if learning_rate == "auto" else learning_rate

    @cached_property
    def criteria(self) -> StoppingCriteria:
        problem, config, batch_size = self.problem, self.problem.config, self.problem.batch_size
        row_count = problem.least_squares.row_count
        stop = None if config.stop == StopConfig() else config.stop
        if config.epochs is not None:
            steps_per_epoch = math.ceil(row_count / batch_size) if batch_size else 1
            if (steps := config.epochs * steps_per_epoch) > limits.MAX_STEPS:
                raise InputError(
                    f"descent.epochs: {config.epochs:,} epochs of {steps_per_epoch:,} batches are {steps:,} steps, and"
                    f" the limit is {limits.MAX_STEPS:,}. Lower epochs, or raise batch_size."
                )
            return StoppingCriteria(steps, "epochs", stop, steps_per_epoch)
        if config.steps != "auto":
            return StoppingCriteria(config.steps, "steps", stop)
        if batch_size:
            steps = int(np.clip(20 * row_count // batch_size, *_MINI_BATCH_STEP_RANGE))
            affordable_steps = max(_MIN_MINI_BATCH_STEPS, MAX_MINI_BATCH_ROWS // batch_size)
            return StoppingCriteria(min(steps, affordable_steps), "step_limit", stop)
        if stop:
            return StoppingCriteria(_STOP_RULE_STEPS, "step_limit", stop)
        if self.has_closed_form:
            required = 1.25 * self._predict_steps(sorted({self.rate, self.auto_rate}), _STOPPING_TOLERANCE)
            steps = int(required[required <= MAX_AUTO_STEPS].max(initial=UNREACHABLE_MINIMUM_STEPS))
        else:
            affordable_steps = _MAX_ITERATIVE_OPERATIONS // (problem.objective.matrix.size + 1)
            steps = int(np.clip(affordable_steps, *_ITERATIVE_STEP_RANGE))
        # A bound method would create a reference cycle, and keep each fold's matrices until a garbage collection.
        is_at_minimum = partial(_is_at_minimum, problem, self.uses_eigenbasis)
        return StoppingCriteria(steps, "step_limit", is_at_minimum=is_at_minimum)

    def _create_closed_form_stepper(self, rates: Sequence[float]) -> ClosedFormStepper:
        optimiser, spectrum = create_optimiser(self.problem.config), self.problem.spectrum
        assert isinstance(optimiser, LinearOptimiser)
        return ClosedFormStepper(optimiser, spectrum, self.problem.start @ spectrum.axes, np.array(rates))

    def _predict_steps(self, rates: Sequence[float], tolerance: float) -> FloatArray:
        """Return (rates,): the steps until the weights are within `tolerance`; NaN if never, or if unpredictable."""
        if not self.has_closed_form:
            return np.full(len(rates), np.nan)
        is_converged = partial(self.problem.convergence_target.is_within, tolerance=tolerance)
        return self._create_closed_form_stepper(rates).count_steps_until(is_converged)

    def _create_stepper(self, rates: Sequence[float]) -> Stepper:
        if self.has_closed_form:
            return self._create_closed_form_stepper(rates)
        problem, config, start = self.problem, self.problem.config, self.problem.start
        gradient = problem.create_gradient()
        if self.uses_eigenbasis:
            gradient, start = problem.spectrum.compute_gradient, start @ problem.spectrum.axes
        return IterativeStepper(create_optimiser(config), gradient, start, np.array(rates), config.schedule)

    def _create_monitors(self, records_path: bool) -> Monitors:
        problem, validation = self.problem, self.problem.validation_objective
        cost = problem.spectrum if self.uses_eigenbasis else problem.objective
        projection = problem.plane_axes if records_path else None
        if self.uses_eigenbasis:
            axes = problem.spectrum.axes
            projection = None if projection is None else axes.T @ projection
            if validation:
                no_penalties = np.zeros(axes.shape[1])
                validation = Objective(validation.matrix @ axes, validation.target, validation.factor, no_penalties)
        validation_loss = validation.compute_loss if validation else None
        return Monitors(cost.compute_loss, cost.compute_gradient, validation_loss, projection)

    def compute_trajectories(
        self, rates: Sequence[float], dense_steps: int = 0, records_path: bool = False
    ) -> list[Trajectory]:
        """Run descent at each of `rates`. The history has every step up to `dense_steps`."""
        return run_descent(self._create_stepper(rates), self._create_monitors(records_path), self.criteria, dense_steps)

    def get_weights(self, trajectory: Trajectory) -> FloatArray:
        """Return the resulting weights of the scaled terms, or NaN if their loss overflows."""
        point = trajectory.kept_point
        weights = self.problem.spectrum.axes @ point if self.uses_eigenbasis else point
        return weights if np.isfinite(self.problem.objective.compute_loss(weights)) else np.full_like(weights, np.nan)

    def run_rates(self, rates: Sequence[float], dense_steps: int = 0, records_path: bool = False) -> list[DescentRun]:
        return self.summarise_runs(rates, self.compute_trajectories(rates, dense_steps, records_path))

    def summarise_runs(self, rates: Sequence[float], trajectories: Sequence[Trajectory]) -> list[DescentRun]:
        # A run that stopped at the minimum reports its own steps: the two tolerances would give it two counts.
        predicted_steps = np.array([trajectory.kept_step for trajectory in trajectories], float)
        is_predicted = [trajectory.stopped_by != "minimum" or not self.has_closed_form for trajectory in trajectories]
        if any(is_predicted):
            predicted_steps[is_predicted] = self._predict_steps(rates, _CONVERGENCE_TOLERANCE)[is_predicted]
        return [self._summarise_run(*run) for run in zip(rates, trajectories, predicted_steps.tolist(), strict=True)]

    def _summarise_run(self, rate: float, trajectory: Trajectory, predicted_steps: float) -> DescentRun:
        problem, target, history = self.problem, self.problem.convergence_target, trajectory.history
        weights, steps = self.get_weights(trajectory), int(history.step[-1])
        errors = (weights - target.minimum) @ problem.spectrum.axes
        loss = float(history.loss[-1] if trajectory.kept_step == steps else problem.objective.compute_loss(weights))
        # If the loss only ever rises, `patience` keeps step 0, whose loss would hide the divergence.
        final_loss = loss if trajectory.kept_step else history.loss[-1]
        status: DescentStatus = "unconverged"
        if target.is_within(errors, _CONVERGENCE_TOLERANCE):
            status = "converged"
        elif not final_loss <= history.loss[0] * (1 + 1e-9):
            status = "diverged"
        assert trajectory.stopped_by
        return DescentRun(
            learning_rate=rate,
            status=status,
            behaviour=self._classify_unconverged_run(rate, errors, history) if status == "unconverged" else status,
            stopped_by=trajectory.stopped_by,
            steps=steps,
            kept_step=trajectory.kept_step,
            loss=loss,
            slope_error=float(target.compute_slope_error(errors)),
            predicted_steps=predicted_steps,
            history=history,
        )

    def _classify_unconverged_run(self, rate: float, errors: FloatArray, history: LossHistory) -> DescentBehaviour:
        spectrum = self.problem.spectrum
        if not self.has_closed_form:
            return classify_loss_trend(history, spectrum.least_loss, self.problem.config.schedule)
        if rate >= self.stability_limit * (1 - STABILITY_TOLERANCE):
            return "bouncing" if rate <= self.stability_limit * (1 + STABILITY_TOLERANCE) else "unstable"
        worst_axis = np.argmax(abs(errors[: spectrum.rank]))
        return "overshooting" if self._create_closed_form_stepper([rate]).is_oscillating[0, worst_axis] else "slow"


def _is_at_minimum(problem: DescentProblem, uses_eigenbasis: bool, points: FloatArray) -> BoolArray:
    errors = (points if uses_eigenbasis else points @ problem.spectrum.axes) - problem.spectrum.minimum
    target = problem.convergence_target
    return target.is_within(errors, _STOPPING_TOLERANCE) | target.is_rounding_error(errors)
