"""The modifications that a model's terms allow, screened against its residuals so that few need a trial."""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import combinations

import numpy as np
from scipy import special

from slopewise.diagnostics.assumptions import ALPHA
from slopewise.inference.coefficient_table import compute_importance
from slopewise.inference.residuals import SAMPLE_ROWS
from slopewise.linalg.qr import apply_weights
from slopewise.model_selection.advice.modifications import YEARLY, Modification
from slopewise.model_selection.advice.trial_rows import TrialRows
from slopewise.model_selection.advice.trials import MIN_RELATIVE_GAIN, Trial
from slopewise.schemas.spline import Spline
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import match_names

_MAX_FEATURES = 20
_MAX_COMBINED_FEATURES = 8
_MAX_DEGREE = 5
_MAX_ADDED_POWERS = 2
_SPLINE_DFS = (4, 6, 8, 12, 16, 24)
_MIN_ROWS_PER_DF = 12
_MIN_VALUES_PER_DF = 3
_MAX_INTERACTION_TERMS = 30
_MAX_DISCRETE_VALUES = 5
_STEP_PERIODS = (4, 7, 12, 24)  # quarters, weekdays, months and hours
_MIN_DAYS_BY_PERIOD = {YEARLY: 540, "month": 540, "weekday": 21, "hour": 3}


class CandidateGenerator:
    def __init__(self, trial_rows: TrialRows) -> None:
        self._trial_rows, self._context, self._model = trial_rows, trial_rows.context, trial_rows.context.model
        training = np.flatnonzero(trial_rows.rows.fold_ids >= 0)
        order = np.argsort(trial_rows.rows.shuffle_ranks[training], kind="stable")
        self._screened_rows = training[order[:: math.ceil(len(training) / SAMPLE_ROWS)]]

    @cached_property
    def _importance(self) -> dict[str, float]:
        return compute_importance(self._model)

    @cached_property
    def _leading_features(self) -> list[str]:
        """The features by descending importance, after any in which the residuals have curvature."""
        variables, curvature = self._model.spec.variables, self._context.diagnostics.curvature
        curved = [curvature.variable] if curvature and curvature.detected and curvature.variable is not None else []
        ranked = dict.fromkeys([*(variables[index].name for index in curved), *self._importance])
        return [name for name in ranked if name in self._model.columns.terms.degrees][:_MAX_FEATURES]

    def _can_take_log(self, variable: Variable, training_minimum: float) -> bool:
        """Return whether `variable` is a number that is positive in every row, including the held-out ones."""
        if variable.log or variable.levels is not None or variable.reading.kind != "number" or not training_minimum > 0:
            return False
        if variable.value_expression.op.startswith("log"):
            return False
        selection = self._context.design.selection
        if not selection.held_out_shards and self._model.ols.row_count == selection.used_row_counts["data"]:
            return True
        sources = self._context.profiled_sources
        return all(
            variable.name in source.profiles and source.profiles[variable.name].minimum > 0 for source in sources
        )

    @cached_property
    def _loggable_features(self) -> list[str]:
        """The leading continuous features whose range is wide enough for a log to be non-linear."""
        indices = {variable.name: index for index, variable in enumerate(self._model.spec.variables)}

        def is_loggable(index: int) -> bool:
            variable, (minimum, maximum) = self._model.spec.variables[index], self._model.statistics.get_range(index)
            if not self._can_take_log(variable, minimum) or maximum <= 2 * minimum or variable in self._numeric_codes:
                return False
            return not variable.spline and len(np.unique(self._get_values(variable))) > _MAX_DISCRETE_VALUES

        return [name for name in self._leading_features if is_loggable(indices[name])]

    @cached_property
    def target_logs(self) -> list[Modification]:
        """The log of the target, alone and then with the important features; or the removal of an existing log."""
        model, target = self._model, self._model.spec.target
        if target.log:
            return [Modification("no log", (target.name,))]
        if not self._can_take_log(target, model.statistics.get_range(-1)[0]):
            return []
        min_importance = MIN_RELATIVE_GAIN * model.ols.ss_res / model.problem.ss_tot
        features = [name for name in self._loggable_features if self._importance.get(name, 0) > min_importance]
        column_sets = dict.fromkeys([(target.name,), (target.name, *features[:_MAX_COMBINED_FEATURES])])
        return [Modification("log", columns) for columns in column_sets]

    def screen_modifications(self, trial: Trial) -> list[Modification]:
        """Return, best first, the modifications whose columns significantly lower `trial`'s leave-one-out error.

        Let Q be an orthonormal basis of the model's columns, and Z one of the new columns, orthogonal to Q. Then the
        residuals become `e − ZZᵀe` and the leverages `h + Σ Z²`, and the error is `PRESS = Σ (e / (1 − h))²`.
        A spline replaces its variable's columns, so its Q is that of the other columns.
        """
        rows = trial.design.read_rows(trial.design.selection.chunks[0])[self._screened_rows]
        matrix = apply_weights(trial.design.build_matrix(rows), rows.weights)

        @cache
        def fit_without(replaced: tuple[str, ...]) -> tuple[FloatArray, FloatArray, FloatArray]:
            """Return Q, e and h, without the main effects of the variables `replaced`."""
            spec, r_inverse = trial.design.spec, trial.ols.r_inverse
            dropped = [
                column
                for column in trial.ols.retained_columns
                if len(term := spec.terms[column]) == 1 and term[0].power
                if spec.variables[term[0].variable].name in replaced
            ]
            if dropped:  # restrict R⁻¹ to the directions in which those coefficients are zero
                r_inverse = r_inverse @ np.linalg.qr(r_inverse[dropped].T, "complete").Q[:, len(dropped) :]
            q = _orthonormalise(matrix[:, :-1] @ r_inverse)
            return q, matrix[:, -1] - q @ (q.T @ matrix[:, -1]), np.sum(q**2, axis=1)

        _, baseline_residuals, leverages = fit_without(())
        candidates = dict(self._iter_candidates(trial, baseline_residuals))
        is_scored = leverages < 1 - 1e-6  # a row of leverage 1 has no leave-one-out error

        def compute_press(residuals: FloatArray, leverages: FloatArray) -> float:
            return float(np.sum((residuals / np.maximum(1 - leverages, 1e-3))[is_scored] ** 2))

        baseline_press, scores = compute_press(baseline_residuals, leverages), {}
        for modification, new_columns in candidates.items():
            q, residuals, leverages = fit_without(modification.columns if modification.kind == "spline" else ())
            columns = apply_weights(new_columns, rows.weights)
            columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
            z = _orthonormalise(columns - q @ (q.T @ columns))
            new_residuals, df_resid = residuals - z @ (z.T @ residuals), len(rows) - q.shape[1] - z.shape[1]
            if z.size and df_resid > 1 and baseline_press:
                ss_ratio = min(float(new_residuals @ new_residuals / (baseline_residuals @ baseline_residuals)), 1.0)
                p_value = special.betainc(df_resid / 2, z.shape[1] / 2, ss_ratio)  # of the F test
                press = compute_press(new_residuals, leverages + np.sum(z**2, axis=1))
                if p_value * len(candidates) < ALPHA and press < (1 - MIN_RELATIVE_GAIN) * baseline_press:
                    scores[modification] = press * (1 + MIN_RELATIVE_GAIN * math.log2(z.shape[1]))  # favours few terms
        return sorted(scores, key=scores.__getitem__)

    def _get_values(self, variable: Variable) -> FloatArray:
        return self._trial_rows.get_values(variable)[self._screened_rows]

    def _iter_candidates(self, trial: Trial, residuals: FloatArray) -> Iterator[tuple[Modification, FloatArray]]:
        """Yield each modification with the columns (rows, terms) that it adds. A log is screened as an addition."""
        variables = {variable.name: variable for variable in trial.design.spec.variables}
        degrees, original_degrees = trial.design.columns.terms.degrees, self._model.columns.terms.degrees
        main_effects = {name: self._build_main_effect(variables[name]) for name in self._leading_features}
        for name, column in main_effects.items():
            variable, degree = variables[name], degrees[name]
            if variable.levels is not None:
                continue
            yield from self._iter_splines(variable, residuals)
            if variable.spline:
                continue
            if degree < _MAX_DEGREE and 1e-15 < abs(column).max() < 1e15:
                for new_degree in range(degree + 1, original_degrees[name] + _MAX_ADDED_POWERS + 1):
                    yield Modification("degree", (name,), new_degree), column ** np.arange(degree + 1, new_degree + 1)
            if name in self._loggable_features and not variable.log:
                logs = np.log(self._get_values(variable))
                yield Modification("log", (name,)), np.nan_to_num(logs - np.nanmean(logs))[:, None]
        combined = self._leading_features[:_MAX_COMBINED_FEATURES]
        for pair in combinations((name for name in variables if name in combined), 2):
            left, right = (main_effects[name] for name in pair)
            term_count = left.shape[1] * right.shape[1]
            if 0 < term_count <= _MAX_INTERACTION_TERMS and abs(left).max() * abs(right).max() < 1e30:
                yield Modification("interaction", pair), (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
        for code in self._numeric_codes:
            variable = variables[code.name]
            if not (variable.levels or variable.log or variable.spline) and degrees.get(code.name, 1) == 1:
                yield Modification("categorical", (code.name,)), _build_indicators(self._get_values(code))
        for season, columns in self._seasons:
            if variables.keys().isdisjoint(season.season_expressions):
                yield season, columns
        if not trial.design.spec.intercept:
            yield Modification("intercept"), np.ones((len(self._screened_rows), 1))

    def _iter_splines(self, variable: Variable, residuals: FloatArray) -> Iterator[tuple[Modification, FloatArray]]:
        """Yield the splines of `variable` that are more flexible than its own, and have no tied knots."""
        columns = self._model.columns
        if columns.order_by and columns.get_sources(columns.order_by) & columns.get_sources(variable.name):
            return  # the rows before a fold could not estimate the later pieces
        values = variable.subtract_centre(self._get_values(variable))
        if not _has_pattern(residuals[np.argsort(values)]):
            return
        observed = np.sort(values[~np.isnan(self._get_values(variable))])
        max_df = min(len(observed) / _MIN_ROWS_PER_DF, len(np.unique(observed)) / _MIN_VALUES_PER_DF)
        for df in (df for df in _SPLINE_DFS if (variable.spline.df if variable.spline else 0) < df <= max_df):
            knots = np.quantile(observed, np.linspace(0, 1, df + 1))
            if np.diff(knots).all():
                spline = Spline(kind="ns", degree=3, knots=knots[1:-1], boundary_knots=knots[[0, -1]])
                basis = spline.basis.evaluate(values).T
                yield Modification("spline", (variable.name,), df), basis - basis.mean(axis=0)

    def _build_main_effect(self, variable: Variable) -> FloatArray:
        """Return (rows, terms): a numeric variable's centred values or basis, or a categorical one's indicators."""
        values = self._get_values(variable)
        if variable.spline:
            return variable.evaluate_basis(values).T
        return variable.subtract_centre(values)[:, None] if variable.levels is None else _build_indicators(values)

    @cached_property
    def _numeric_codes(self) -> list[Variable]:
        """The numeric variables that look like category codes, and have no missing values."""
        codes = self._context.diagnostics.codes
        variables = [self._model.spec.variables[index] for index in (codes.counts if codes else ())]
        return [variable for variable in variables if all(map(self._context.is_complete, variable.input_formats))]

    @cached_property
    def _seasons(self) -> list[tuple[Modification, FloatArray]]:
        seasons, used_names = [], [*self._context.table.formats, *self._context.config.model.terms.derive]
        for name in self._trial_rows.times:
            for period in self._list_periods(name):
                season = Modification("season", (name,), period=period)
                expressions = season.season_expressions
                if not any(match_names(new_name, used_names) for new_name in expressions):
                    values = np.column_stack(list(map(self._trial_rows.evaluate_expression, expressions.values())))
                    values = values[self._screened_rows]
                    seasons.append((season, values if period == YEARLY else _build_indicators(values[:, 0])))
        return [(season, columns) for season, columns in seasons if columns.size]

    def _list_periods(self, name: str) -> list[str | int]:
        """Return the periods that recur often enough in the column `name` to be distinguished from a trend."""
        kind, times = self._context.table.formats[name].kind, self._trial_rows.times[name]
        if kind == "hours":
            return ["hour"]
        if kind == "date":
            return [period for period, min_days in _MIN_DAYS_BY_PERIOD.items() if np.ptp(times) > min_days]
        return [] if (times % 1).any() else [period for period in _STEP_PERIODS if np.ptp(times) > 3 * period]


def _build_indicators(values: FloatArray) -> FloatArray:
    """Return (rows, distinct values − 1): an indicator for each value but the smallest."""
    return np.asarray(values[:, None] == np.unique(values)[1:], float)


def _has_pattern(residuals: FloatArray) -> bool:
    """F-test the means of consecutive bins of `residuals`. That costs far less than screening splines."""
    bin_count = min(math.isqrt(len(residuals)), 2 * max(_SPLINE_DFS))
    bins = np.arange(len(residuals)) * bin_count // len(residuals)
    share = np.sum(np.bincount(bins, residuals) ** 2 / np.bincount(bins)) / (residuals @ residuals)
    p_value = special.betainc((len(residuals) - bin_count) / 2, bin_count / 2, max(1 - share, 0))
    return bool(share > MIN_RELATIVE_GAIN and p_value < ALPHA)


def _orthonormalise(columns: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the numerical range of `columns`, whose norms must be at most 1."""
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    is_nonzero = eigenvalues > 1e-10
    return np.asarray(columns @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])))
