"""The reference grid of emmeans, over which marginal means are averaged with equal weights.

Its axes are every level of each categorical variable, both values of each two-valued number, and the unweighted
training mean of any other number. A variable such as `sqrt(x)` or `x * (group == "b")` is computed from the axes.
A column that is both a factor and a number, as in `C(x) + x:z`, is one axis, with the values of its levels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from slopewise.design.encoding import decode_cells, encode_cells
from slopewise.design.expression_evaluator import evaluate_expression
from slopewise.design.rows import Design
from slopewise.design.selection import ChunkLocation
from slopewise.inference.differentiation import is_differentiable
from slopewise.schemas.model_spec import ModelSpec
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray
from slopewise.utils.threads import map_ordered


@dataclass(frozen=True)
class ReferenceGrid:
    spec: ModelSpec
    axes: dict[str, Variable]
    points: dict[str, FloatArray]
    """By axis, its encoded values."""

    def compute_mean_rows(self, factors: Sequence[Variable]) -> FloatArray:
        """Return (cells, terms): the mean design row for each combination of the levels of `factors`, the last fastest.

        A column is averaged over only the axes that it depends on, so the full grid is never built.
        """
        factor_axes = [name for factor in factors for name in self._get_inputs(factor)]
        shape = [len(self.points[name]) for name in factor_axes]
        rows = np.zeros((math.prod(shape), self.spec.width))
        for column in self.spec.fitted_columns:
            term = self.spec.terms[column]
            inputs = (name for factor in term for name in self._get_inputs(self.spec.variables[factor.variable]))
            names = list(dict.fromkeys([*factor_axes, *inputs]))
            meshes = np.meshgrid(*(self.points[name] for name in names), indexing="ij")
            grid, product = dict(zip(names, map(np.ravel, meshes), strict=True)), np.ones(meshes[0].size)
            for factor in term:
                product *= self.spec.evaluate_factor(factor, self._evaluate(self.spec.variables[factor.variable], grid))
            rows[:, column] = product.reshape(len(rows), -1).mean(axis=1)
        return rows

    def _get_inputs(self, variable: Variable) -> list[str]:
        return [variable.name] if self.axes.get(variable.name) is variable else variable.value_expression.columns

    def _evaluate(self, variable: Variable, grid: dict[str, FloatArray]) -> FloatArray:
        if self.axes.get(variable.name) is variable:
            return grid[variable.name]
        cells = {name: decode_cells(self.axes[name], grid[name]) for name in self._get_inputs(variable)}
        return encode_cells(variable, evaluate_expression(variable.value_expression, cells, variable.missing_words))


def build_reference_grid(design: Design) -> ReferenceGrid:
    """Return the grid of the model of `design`. If it has a numeric axis, this reads those columns once."""
    variables = design.spec.variables
    plain = {variable.name: variable for variable in variables if not variable.expression}
    numeric_factors = _find_numeric_factors(variables)
    for name, factor in numeric_factors.items():
        if name not in plain or plain[name].levels:
            plain[name] = Variable(name=name, reading=factor.input_formats[name])
    text_names = {name for name, variable in plain.items() if variable.levels and variable.reading.kind == "text"}
    axes = dict(plain)
    for variable in variables:
        if (expression := variable.expression) and variable not in numeric_factors.values():
            sources = {
                name: plain.get(name, Variable(name=name, reading=variable.input_formats[name]))
                for name in expression.columns
            }
            is_computed = variable.levels is None and all(
                name in text_names
                or name in numeric_factors
                or (source.levels is None and is_differentiable(expression, name))
                for name, source in sources.items()
            )
            axes |= sources if is_computed else {variable.name: variable}
    points = {name: np.arange(len(axis.levels), dtype=float) for name, axis in axes.items() if axis.levels}
    points |= {name: encode_cells(axes[name], pl.Series(factor.levels)) for name, factor in numeric_factors.items()}
    numeric = [variable for name, variable in axes.items() if name not in points]
    return ReferenceGrid(design.spec, axes, points | (_compute_numeric_points(design, numeric) if numeric else {}))


def _find_numeric_factors(variables: list[Variable]) -> dict[str, Variable]:
    """Return, by column, the categorical variable of each numeric column that a numeric variable also reads."""
    numeric_inputs = {name for variable in variables if not variable.levels for name in variable.input_formats}
    return {
        name: variable
        for variable in sorted(variables, key=lambda variable: not variable.expression)  # the column itself wins
        if variable.levels and variable.value_expression.op == "column"
        for name, column_format in variable.input_formats.items()
        if column_format.is_numeric and name in numeric_inputs
    }


def _find_three_values(values: FloatArray) -> FloatArray:
    """Return three distinct `values`, or all of them if there are fewer. The first few usually suffice."""
    distinct = np.unique(values[:100])
    return (distinct if len(distinct) > 2 else np.unique(values))[:3].copy()


def _compute_numeric_points(design: Design, variables: list[Variable]) -> dict[str, FloatArray]:
    """Return, by name, the distinct training values if there are at most two, and otherwise their mean."""

    def summarize_chunk(chunk: ChunkLocation) -> list[tuple[FloatArray, float, int]]:
        columns = design.sample.read_rows(chunk, variables).select_training().values
        observed = (column[~np.isnan(column)] if np.isnan(column.sum()) else column for column in columns)
        return [(_find_three_values(column), float(column.sum()), len(column)) for column in observed]

    points, by_chunk = {}, map_ordered(summarize_chunk, design.selection.data_chunks)
    for variable, summaries in zip(variables, zip(*by_chunk, strict=True), strict=True):
        distinct_values, sums, counts = zip(*summaries, strict=True)
        distinct = np.unique(np.concatenate(distinct_values))
        points[variable.name] = distinct if len(distinct) <= 2 else np.array([math.fsum(sums) / sum(counts)])
    return points
