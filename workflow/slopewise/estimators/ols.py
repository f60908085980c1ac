"""Ordinary least squares from the R factor, with iterative refinement on the rows where that gains accuracy."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.design.batches import BatchSource, DesignBatch
from slopewise.design.fold_statistics import FoldStatistics
from slopewise.estimators.problem import LeastSquaresProblem, TrainingData
from slopewise.estimators.unseen_levels import minimise_prediction_variance
from slopewise.linalg.compensated import compute_residual_moments, sum_compensated
from slopewise.linalg.products import compute_norm
from slopewise.linalg.qr import compute_r_factor, delete_column, invert_upper_triangular, solve_upper_triangular
from slopewise.schemas.estimates import OlsFit
from slopewise.schemas.model_spec import Factor, ModelSpec
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray

_EPSILON = float(np.finfo(float).eps)
_ALWAYS_REFINED_CELLS = 100_000
_RANK_TOLERANCE = 1e-11
_INPUT_RELATIVE_ERROR = 1e-14  # spreadsheets save 15 digits
_MAX_RELATIVE_ERROR = 1e-4
_MAX_UNCHECKED_CONDITION = 1e11


@dataclass(frozen=True)
class LeastSquaresSolution:
    """With `[X | y] = Q·[[R, z], [0, ρ]]` on the retained columns, `coef = R⁻¹z` and `ss_res = ρ²`."""

    problem: LeastSquaresProblem
    retained_columns: list[int]
    r_factor: FloatArray
    """(retained, retained): R."""
    coef: FloatArray
    """(terms,), with 0 for the terms that are not retained."""
    ss_res: float

    @cached_property
    def r_inverse(self) -> FloatArray:
        """(terms, retained): R⁻¹, with zero rows for the other terms."""
        if len(self.retained_columns) == len(self.coef):
            return invert_upper_triangular(self.r_factor)
        r_inverse = np.zeros((len(self.coef), len(self.retained_columns)))
        r_inverse[self.retained_columns] = invert_upper_triangular(self.r_factor)
        return r_inverse

    @cached_property
    def aliased_columns(self) -> list[int]:
        return sorted(set(self.problem.spec.fitted_columns) - set(self.retained_columns))

    @cached_property
    def relations(self) -> FloatArray:
        """(terms, aliased): a basis of the null space. Each column is an aliased term minus its fit on the others."""
        r_factor, aliased = self.problem.r_factor, self.aliased_columns
        if not aliased:
            return np.empty((len(self.coef), 0))
        relations = self.r_inverse @ -((r_factor[:, :-1] @ self.r_inverse).T @ r_factor[:, aliased])
        relations[aliased, range(len(aliased))] = 1
        return np.asarray(relations)

    @cached_property
    def user_r_inverse(self) -> FloatArray:
        return self.to_user_coefficients(self.r_inverse)

    def to_user_coefficients(self, coef: FloatArray) -> FloatArray:
        """Convert `coef` (terms, …) to the data's units, without the target's centre."""
        return self.problem.spec.to_user_coefficients(coef, self.retained_columns, self.relations)

    def get_fit_fields(self) -> dict[str, Any]:
        """Return the fields of `OlsFit` that do not depend on the target."""
        absorption = self.problem.spec.absorption
        return {
            "retained_columns": self.retained_columns,
            "r_inverse": self.r_inverse,
            "user_r_inverse": self.user_r_inverse,
            "relations": self.relations,
            "row_count": self.problem.row_count,
            "absorbed_count": absorption.parameter_count if absorption else 0,
            "nested_count": absorption.nested_parameter_count if absorption else 0,
        }

    def get_prediction_coef(self, fold_statistics: FoldStatistics, coef: FloatArray | None = None) -> FloatArray:
        """Return the equivalent of `coef` (default: `self.coef`) that does not depend on which levels are aliased."""
        problem, spec = self.problem, self.problem.spec
        coef = self.coef if coef is None else coef
        # A level without rows causes one aliased column, and `to_stored_coef` imputes its effect.
        unseen_level_count = np.count_nonzero(problem.statistics.level_weights == 0)
        if spec.absorption or not spec.level_slices or len(self.aliased_columns) in (0, unseen_level_count):
            return coef
        relations = zero_rounding_errors(self.relations, problem.column_norms[:-1])
        has_level = [any(factor.level is not None for factor in term) for term in spec.terms]
        if not relations[has_level].any():
            return coef
        return minimise_prediction_variance(spec, fold_statistics, problem.statistics.level_weights, relations, coef)


def zero_rounding_errors(relations: FloatArray, column_norms: FloatArray) -> FloatArray:
    """Return `relations` (terms, aliased) with 0 for each entry that contributes only rounding error."""
    contributions = abs(relations) * column_norms[:, None]
    is_significant = contributions > 1e-9 * contributions.max(axis=0, initial=0)
    return np.where(is_significant | (column_norms[:, None] == 0), relations, 0)


def _estimate_input_errors(problem: LeastSquaresProblem) -> FloatArray:
    """Return (terms,): a bound on the norm of each column's rounding error, which centring a large offset magnifies."""
    spec, norms = problem.spec, problem.column_norms[:-1]
    if spec.absorption:
        return np.array(spec.absorption.demeaning_errors)
    offsets = np.zeros(len(spec.variables))  # each variable's centre, divided by its standard deviation
    for index, variable in enumerate(spec.variables):
        column = spec.find_column(Factor(index, 1))
        if column is not None and norms[column]:
            offsets[index] = abs(variable.centre) * norms[0] / norms[column]
    growth = np.array([1 + sum(factor.power * offsets[factor.variable] for factor in term) for term in spec.terms])
    return np.asarray(norms * np.minimum(_INPUT_RELATIVE_ERROR * growth, _MAX_RELATIVE_ERROR))


def solve_least_squares(problem: LeastSquaresProblem, columns: list[int] | None = None) -> LeastSquaresSolution:
    """Minimise `Σ w·(y − X·coef)²` on `columns` (default: all fitted terms).

    A column is aliased, and omitted, if it is a linear combination of earlier columns to within rounding error.
    """
    spec, norms, input_errors = problem.spec, problem.column_norms, None
    candidates = np.array(spec.fitted_columns if columns is None else columns, int)
    retained = candidates[norms[candidates] > 0].tolist()
    r_factor = problem.r_factor
    if len(retained) != spec.width:
        r_factor = compute_r_factor(r_factor[:, [*retained, -1]])
    # LINPACK's condition estimate, from the first small pivot on: z of `Rᵀz = ±norms`, with the signs that enlarge it.
    rank, growth = 0, np.zeros(len(retained))
    while rank < min(len(retained), problem.row_count, len(r_factor)):
        column = retained[rank]
        residual_norm = abs(r_factor[rank, rank])  # of this column's regression on the earlier ones
        inherited = 0.0 if input_errors is None else float(growth[:rank] @ r_factor[:rank, rank])
        if residual_norm <= 10 * _MAX_RELATIVE_ERROR * norms[column] + abs(inherited) / _MAX_UNCHECKED_CONDITION:
            input_errors = _estimate_input_errors(problem) if input_errors is None else input_errors
            combination = solve_upper_triangular(r_factor[:rank, :rank], r_factor[:rank, rank])
            propagated_error = abs(combination) @ input_errors[retained[:rank]]
            if residual_norm <= _RANK_TOLERANCE * norms[column] + input_errors[column] + propagated_error:
                del retained[rank]
                r_factor = delete_column(r_factor, rank)
                continue
        if input_errors is not None:
            growth[rank] = -(inherited + math.copysign(norms[column], inherited)) / r_factor[rank, rank]
        rank += 1
    del retained[rank:]  # the rank cannot exceed the number of rows
    coef = np.zeros(spec.width)
    coef[retained] = solve_upper_triangular(r_factor[:rank, :rank], r_factor[:rank, -1])
    ss_res = float(np.sum(r_factor[rank:, -1] ** 2))
    return LeastSquaresSolution(problem, retained, r_factor[:rank, :rank], coef, ss_res)


def fit_ols(data: TrainingData) -> OlsFit:
    """Fit least squares on all training rows, and on the training rows of each fold."""
    training = data.statistics
    problem, spec, split = training.full_problem, training.spec, training.split
    solution = solve_least_squares(problem)
    retained = solution.retained_columns
    if not retained:
        raise InputError("Every feature is 0 in all training rows and `intercept` is false: there is nothing to fit.")

    is_small = problem.row_count * len(retained) <= _ALWAYS_REFINED_CELLS
    refined = is_small or _needs_refinement(solution)
    correction, ss_res = (
        _refine_solution(solution, data.batches) if refined else (np.zeros(spec.width), solution.ss_res)
    )
    aliased_share = solution.to_user_coefficients(solution.coef) - spec.to_user @ solution.coef
    coefficients = np.full(spec.width, np.nan)
    coefficients[retained] = (_convert_to_user_units(spec, solution.coef, correction) + aliased_share)[retained]
    coef = solution.coef + correction

    fold_coef, ranks = np.full((split.stored_fold_count, spec.width), np.nan), {}
    for fold, fold_problem in training.iter_fold_problems():
        fold_solution = solve_least_squares(fold_problem)
        fold_coef[fold] = fold_problem.to_stored_coef(fold_solution.get_prediction_coef(training.fold_statistics))
        ranks[fold] = len(fold_solution.retained_columns)
    # The last fold is always scored, so that there is a score even if a level first occurs in it.
    rank_deficient = [fold for fold in list(ranks)[:-1] if split.kind == "order" and ranks[fold] < len(retained)]
    folds = range(split.stored_fold_count) if split.uses_leverages else ranks
    return OlsFit(
        coefficients=coefficients,
        coef=coef,
        unseen_coef=solution.get_prediction_coef(training.fold_statistics, coef),
        fold_coef=fold_coef,
        df_model=len(retained),
        ss_res=ss_res,
        refined=refined,
        scored_folds=[fold for fold in folds if fold not in rank_deficient],
        rank_deficient_folds=rank_deficient,
        **solution.get_fit_fields(),
    )


def _refine_solution(solution: LeastSquaresSolution, batches: BatchSource) -> tuple[FloatArray, float]:
    """Return the correction `R⁻¹R⁻ᵀXᵀWe` (terms,) and the corrected `ss_res`, from compensated residuals e."""
    retained, centre = solution.retained_columns, solution.problem.spec.target.centre
    coef = solution.coef[retained]

    def compute_moments(batch: DesignBatch) -> FloatArray:
        return compute_residual_moments(batch.matrix[:, retained], batch.target, centre, coef, batch.weights)

    parts = np.concatenate(list(batches.map(compute_moments)))
    moments = np.add(*sum_compensated(parts, np.zeros_like(parts)))
    step = moments[:-1] @ solution.r_inverse[retained]
    return solution.r_inverse @ step, max(0.0, moments[-1] - step @ step)


def _needs_refinement(solution: LeastSquaresSolution) -> bool:
    """Return whether rounding error could exceed both 1e-13 of a coefficient and 1e-9 of its standard error."""
    problem, residual_norm = solution.problem, math.sqrt(solution.ss_res)
    if problem.row_count == len(solution.retained_columns):
        return False
    norms = problem.column_norms
    condition = (norms[:-1] * compute_norm(solution.r_inverse)).max(initial=0)
    fit_error = _EPSILON * (norms[-1] + norms[:-1] @ abs(solution.coef) + condition * residual_norm)
    coefficient_errors = fit_error * compute_norm(solution.user_r_inverse)
    coefficients = _convert_to_user_units(problem.spec, solution.coef)
    is_inexact = (coefficient_errors > 1e-13 * abs(coefficients)).any()
    return bool(is_inexact and fit_error > 1e-9 * residual_norm / math.sqrt(problem.row_count))


def _convert_to_user_units(spec: ModelSpec, *coef_parts: FloatArray) -> FloatArray:
    """Uncentre the sum of `coef_parts`, each (terms,), in rational arithmetic: the binomial terms cancel heavily."""
    parts = np.array(coef_parts)
    columns: list[int] = np.flatnonzero(parts.any(axis=0)).tolist()
    coef = {column: sum(map(Fraction, parts[:, column]), Fraction(0)) for column in columns}
    coefficients = [Fraction(spec.target.centre), *[Fraction(0)] * (spec.width - 1)]
    for row, column, entry in spec.uncentring_entries:
        if column in coef:
            coefficients[row] += entry * coef[column]
    return np.array(coefficients, dtype=float)
