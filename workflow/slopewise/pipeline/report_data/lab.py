"""The data of the section `lab`: descent's problem under two scalings, and a sample of rows to draw."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.config.estimators import DescentConfig, Scaling
from slopewise.diagnostics.partial_dependence import find_most_frequent
from slopewise.estimators.gradient_descent.objective import Objective
from slopewise.estimators.gradient_descent.scaled_problem import DescentProblem
from slopewise.estimators.gradient_descent.solver import GradientDescentSolver
from slopewise.estimators.scaling import compute_term_deviations, compute_term_means
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.linalg.qr import compute_r_factor
from slopewise.narrative.descent import BEHAVIOUR_LABELS, format_optimiser_name, format_stability_limit
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.schemas.descent import MAX_ROUND_ELONGATION, STABILITY_TOLERANCE
from slopewise.utils import limits
from slopewise.utils.serialization import FloatArray

MAX_LAB_TERMS = 50
"""In a larger model, all but the leading terms are fixed at their least-squares coefficients."""
_MAX_SELECTABLE_TERMS = 8
_MAX_DRAWN_ROWS = 300
_MAX_DRAWN_CELLS = 4_000


class _PartialProblem(DescentProblem):
    """Descent on some of the terms, with the least-squares contribution of the others subtracted from the target."""

    @cached_property
    def objective(self) -> Objective:
        assert self.ols_coefficients is not None
        fixed = np.nan_to_num(self.ols_coefficients)
        fixed[self.retained_columns] = 0
        contribution = self.least_squares.r_factor[:, :-1] @ (self.least_squares.spec.to_centred @ fixed)
        return replace(super().objective, target=super().objective.target - contribution)


def build_lab_data(inputs: ReportInputs) -> dict[str, Any] | None:
    """Return the JSON object that static/lab.js reads, or None without descent or without a slope to fit."""
    model, fit = inputs.chosen.model, inputs.chosen.model.descent
    spec, problem, ols = model.spec, model.problem, model.ols
    retained_columns = set(ols.retained_columns)
    ranked = [column for column in inputs.chosen.ranking.terms if column in retained_columns]
    if not (fit and ranked and problem.ss_tot):
        return None
    initial_column = next((column for column in ranked if _is_continuous(model, column)), ranked[0])
    selectable = list(dict.fromkeys([initial_column, *ranked]))[:_MAX_SELECTABLE_TERMS]
    has_all_terms = len(fit.columns) <= MAX_LAB_TERMS
    columns, config = fit.columns, fit.config.model_copy(update={"batch_size": None})
    if not has_all_terms:
        columns = sorted([0, *selectable] if spec.intercept else selectable)
        config = DescentConfig(
            cost=config.cost, optimiser=config.optimiser, momentum=config.momentum, schedule=config.schedule
        )

    def serialize_problem(scaling: Scaling) -> dict[str, Any]:
        problem_type, retained = (DescentProblem, ols.retained_columns) if has_all_terms else (_PartialProblem, columns)
        return _serialize_problem(
            problem_type(inputs.chosen.training, problem, retained, scaling, config, ols.coefficients)
        )

    replay = {"rate": fit.run.learning_rate, "stepCount": fit.run.kept_step, "start": fit.start.tolist()}
    means = compute_term_means(problem)[columns]
    deviations = compute_term_deviations(problem)
    rows = model.uniform_indices[: min(_MAX_DRAWN_ROWS, _MAX_DRAWN_CELLS // len(columns))]
    return {
        "target": inputs.results.target,
        "terms": [spec.names[column] for column in columns],
        "selectableTerms": [
            {
                "name": spec.names[column],
                "standardDeviation": deviations[column],
                "isDate": _is_date(model, column),
                "index": columns.index(column),
            }
            for column in selectable
        ],
        "fixedTermCount": 0 if has_all_terms else len(ols.retained_columns) - len(columns),
        "maxTermCount": MAX_LAB_TERMS,
        "hasIntercept": spec.intercept,
        "olsCoefficients": np.nan_to_num(ols.coefficients[columns]).tolist(),
        "means": means.tolist(),
        "meanFitted": float(problem.means[:-1] @ ols.coef + spec.target.centre),
        "totalWeight": problem.total_weight,
        "ssTot": problem.ss_tot,
        "cost": config.cost,
        "penalty": config.penalty,
        "method": format_optimiser_name(config),
        "optimiser": config.optimiser,
        "momentum": config.effective_momentum,
        "schedule": config.schedule.model_dump(exclude_none=True) if config.schedule else {},
        "isReportScaled": fit.scaling != "none",
        "behaviourLabels": BEHAVIOUR_LABELS,
        "maxStepCount": limits.MAX_STEPS,
        "limitTolerance": STABILITY_TOLERANCE,
        "maxRoundElongation": MAX_ROUND_ELONGATION,
        "replay": replay if has_all_terms and not fit.config.get_batch_size(problem.row_count) else None,
        "unscaled": serialize_problem("none"),
        "scaled": serialize_problem("standard" if fit.scaling == "none" else fit.scaling),
        "rows": list(map(_round_values, (model.sample_matrix[rows, :-1] @ spec.to_centred)[:, columns] - means)),
        "residuals": _round_values(model.residuals.sample[rows, SampleColumn.RESIDUAL]),
    }


def _is_continuous(model: FittedModel, column: int) -> bool:
    """Return whether each factor of the term at `column` is a number with more than two values."""
    factors = model.spec.terms[column]
    samples = (model.residuals.sample[:, SampleColumn.VALUES + factor.variable] for factor in factors)
    return all(factor.power for factor in factors) and all(len(find_most_frequent(values, 3)) > 2 for values in samples)


def _serialize_problem(problem: DescentProblem) -> dict[str, Any]:
    """Return the `problem` object of static/descent.js."""
    solver, objective, spectrum = GradientDescentSolver(problem), problem.objective, problem.spectrum
    r_factor, plane = compute_r_factor(np.column_stack([objective.matrix, objective.target])), None
    if problem.plane and problem.plane_axes is not None:
        plane = {
            "directions": problem.plane_axes.T.tolist(),
            "axes": problem.plane.axes.T.tolist(),
            "curvatures": problem.plane.curvatures.tolist(),
        }
    marked_rates = {"limit": solver.stability_limit, "best": solver.best_rate}
    return {
        "shift": problem.terms.shift.tolist(),
        "scale": problem.terms.scale.tolist(),
        "rFactor": [row[index:].tolist() for index, row in enumerate(r_factor)],
        "costFactor": objective.factor,
        "minimum": problem.convergence_target.minimum.tolist(),
        "stabilityLimit": solver.stability_limit,
        "bestRate": solver.best_rate,
        "markers": {name: format_stability_limit(rate, 3) for name, rate in marked_rates.items() if np.isfinite(rate)},
        "leastCost": spectrum.least_loss,
        "axes": [_round_values(axis, 7) for axis in spectrum.axes.T[: spectrum.rank]],
        "curvatures": spectrum.curvatures[: spectrum.rank].tolist(),
        "autoRate": solver.auto_rate,
        "elongation": spectrum.condition**0.5,
        "slowestIndex": int(abs(spectrum.axes[:, spectrum.rank - 1]).argmax()),
        "plane": plane,
    }


def _is_date(model: FittedModel, column: int) -> bool:
    factor, *other_factors = model.spec.terms[column]
    variable = model.spec.variables[factor.variable]
    return variable.is_date and factor.power == 1 and not (other_factors or variable.log or factor.basis)


def _round_values(values: FloatArray, digits: int = 5) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
