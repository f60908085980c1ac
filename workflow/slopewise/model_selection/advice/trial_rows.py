"""The training and validation rows on which modifications are fitted, in memory. They never include test rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from slopewise.config.expressions import make_column_expression
from slopewise.config.terms import FactorSpec
from slopewise.design.encoding import encode_cells, format_labels
from slopewise.design.expression_binding import ExpressionBinder
from slopewise.design.expression_evaluator import evaluate_expression
from slopewise.design.groups import GroupIndex
from slopewise.design.knots import estimate_spline
from slopewise.design.rows import RowBatch, Sample
from slopewise.design.selection import ChunkLocation
from slopewise.design.splits import TEST, VALIDATION
from slopewise.design.variable_statistics import estimate_variable_statistics
from slopewise.inference.residuals import SAMPLE_ROWS, SampleColumn
from slopewise.model_selection.advice.context import AdviceContext
from slopewise.schemas.column_format import NumberFormat
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import match_names
from slopewise.utils.threads import map_ordered

_MAX_TIME_COLUMNS = 3

type _RowsAndTimes = tuple[RowBatch, dict[str, FloatArray]]


class _InMemorySample(Sample):
    """Serves a `TrialRows` as the only chunk of a table, so that the usual stages can run on it."""

    trial_rows: Any

    def read_rows(
        self, chunk: ChunkLocation, variables: Sequence[Variable], clusters: Sequence[GroupIndex] = ()
    ) -> RowBatch:
        rows: RowBatch = self.trial_rows.rows
        return replace(rows, values=np.reshape(list(map(self.trial_rows.get_values, variables)), (-1, len(rows))))


class TrialRows:
    def __init__(self, context: AdviceContext) -> None:
        self.context, model = context, context.model
        time_columns = _list_time_columns(context)
        # The residual sample saves a pass over the rows. It has all training rows of a small table, and no others.
        rows, times = _get_residual_sample(context, time_columns)
        is_sufficient = context.is_sampled or (len(rows) == model.ols.row_count and len(times) == len(time_columns))
        if model.training.validation or not is_sufficient:
            rows, times = _read_rows(context, time_columns)
        self.rows = rows
        self.times = times
        """The values of the columns from which a season can be derived."""
        self._variables = {variable.name: variable for variable in model.spec.variables}
        self._values: dict[tuple[str, bool], FloatArray] = dict(
            zip(map(_get_key, model.spec.variables), rows.values, strict=False)
        )

    @cached_property
    def sample(self) -> Sample:
        sample = self.context.design.sample
        selection = sample.selection.replace_fields(chunks=[ChunkLocation(0, 0)])
        return _InMemorySample(**dict(sample, selection=selection), trial_rows=self)

    def get_values(self, variable: Variable) -> FloatArray:
        return self._values[_get_key(variable)]

    def evaluate_expression(self, text: str) -> FloatArray:
        """Evaluate an expression of the columns in `times`."""
        expression = ExpressionBinder(self.context.table, {}, "advice").bind(text)
        columns = {name: pl.Series(self.times[name]) for name in expression.columns}
        return evaluate_expression(expression, columns, []).to_numpy()

    def build_variable(self, factor: FactorSpec) -> Variable:
        """Return the uncentred variable of `factor`. Its statistics are estimated again only if it has changed."""
        variable = self._variables.get(factor.column)
        if variable is None:
            assert factor.expression
            variable = Variable(name=factor.column, reading=NumberFormat())
            self._values[_get_key(variable)] = self.evaluate_expression(factor.expression)
        variable = variable.replace_fields(centre=0.0)
        if factor.spline != self.context.model.columns.terms.factors.get(factor.column, factor).spline:
            variable = variable.replace_fields(spline=None)
            return estimate_spline(
                self.sample, self._apply_log(variable, factor), factor.spline, self.context.table.name
            )
        if factor.categorical and variable.levels is None:
            return self._convert_to_categorical(variable)
        return self._apply_log(variable, factor)

    def _apply_log(self, variable: Variable, factor: FactorSpec) -> Variable:
        if factor.log and not variable.log:
            imputed_names = set() if variable.fill is None else {variable.name}
            logged = variable.replace_fields(log=True)
            return estimate_variable_statistics(self.sample, [logged], imputed_names, variable.mean is not None)[0]
        return variable

    def _convert_to_categorical(self, numeric: Variable) -> Variable:
        numbers = pl.Series(self.get_values(numeric))
        levels = list(format_labels(numbers.unique().sort()))
        variable = Variable(name=numeric.name, reading=numeric.reading, levels=levels)
        self._values[_get_key(variable)] = encode_cells(variable, numbers)
        [variable] = estimate_variable_statistics(self.sample, [variable], set(), all_means=False)
        if variable.levels != levels:  # some levels occur only in the validation rows
            self._values[_get_key(variable)] = encode_cells(variable, numbers)
        return variable


def _get_key(variable: Variable) -> tuple[str, bool]:
    """Return the key of `variable`'s values. One column can be stored both as numbers and as levels."""
    return variable.name, variable.levels is None


def _list_time_columns(context: AdviceContext) -> list[str]:
    """Return `order_by` and the date and time columns. With `predict`, only those that the model already requires."""
    spec, formats, order_by = context.model.spec, context.table.formats, context.model.columns.order_by
    inputs = {name for variable in spec.variables for name in variable.input_formats}
    excluded = {match for name in context.config.model.terms.exclude for match in match_names(name, list(formats))}
    times = {name for name in formats if formats[name].kind in ("date", "hours") and not formats[name].ambiguity_error}
    return [
        name
        for name in formats
        if name == order_by or (name in times and name not in excluded)
        if context.is_complete(name) and name not in spec.target.input_formats and "`" not in name
        if name in inputs or not context.config.predict
    ][:_MAX_TIME_COLUMNS]


def _read_rows(context: AdviceContext, time_columns: list[str]) -> _RowsAndTimes:
    """Read the training and validation rows; if `context.is_sampled`, about `SAMPLE_ROWS` of each."""
    design, selection, model = context.design, context.design.selection, context.model
    expressions = list(map(make_column_expression, time_columns))
    validation_count = model.statistics.validation.row_count

    def read_chunk(chunk: ChunkLocation) -> tuple[RowBatch, list[FloatArray]]:
        rows = design.sample.read_rows(chunk, design.spec.variables)
        is_selected = rows.fold_ids != TEST
        if context.is_sampled:
            population = np.where(rows.fold_ids == VALIDATION, validation_count, model.ols.row_count)
            draws = np.random.default_rng([chunk.shard, chunk.start]).random(len(rows))
            is_selected &= draws * population < SAMPLE_ROWS
        times = selection.read_columns(chunk, expressions).values if expressions else []
        return rows[is_selected], [column.to_numpy()[is_selected] for column in times]

    chunks = (chunk for chunk in selection.chunks if selection.roles[chunk.shard] != "test")
    batches, times = zip(*map_ordered(read_chunk, chunks), strict=True)

    def join_field(field: str) -> Any:
        return np.concatenate([getattr(batch, field) for batch in batches], axis=-1)

    fields = map(join_field, ("lines", "values", "target", "fold_ids", "shuffle_ranks"))
    rows = replace(RowBatch(0, *fields), weights=join_field("weights") if model.weight else None)
    return rows, dict(zip(time_columns, map(np.concatenate, zip(*times, strict=True)), strict=True))


def _get_residual_sample(context: AdviceContext, time_columns: list[str]) -> _RowsAndTimes:
    """Return the uniform sample of training rows that the model holds, with those of `time_columns` that it has."""
    model = context.model
    sample = model.residuals.sample[model.uniform_indices].T.copy()
    indices, values = np.arange(sample.shape[1]), sample[SampleColumn.VALUES :]
    weights = sample[SampleColumn.WEIGHT] if model.weight else None
    fold_ids = sample[SampleColumn.FOLD].astype(np.int64)
    rows = RowBatch(0, indices, values, sample[SampleColumn.TARGET], fold_ids, indices, weights)
    numeric = {
        variable.name: values[index] for index, variable in enumerate(model.spec.variables) if not variable.levels
    }
    numeric[model.columns.order_by or ""] = sample[SampleColumn.TIME]
    return rows, {name: numeric[name] for name in time_columns if name in numeric}
