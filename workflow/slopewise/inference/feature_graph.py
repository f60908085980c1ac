"""The features of a model, and the variables that are computed from each.

A feature is a quantity that has an effect, a joint test and a partial dependence curve. Every variable is a feature,
except one that is a continuous function of a single other feature: `square = x ** 2` is a *component* of `x`. A table
column that is no variable is a feature if at least two variables are its components, as in `log(x) + sqrt(x)`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.config.expressions import Expression, make_column_expression
from slopewise.design.encoding import decode_cells, encode_cells
from slopewise.design.expression_evaluator import evaluate_expression
from slopewise.inference.differentiation import compute_derivative, is_differentiable
from slopewise.schemas.model_spec import ModelSpec
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray

_PLACEHOLDER = "\0"  # not a valid column name


@dataclass(frozen=True)
class Dependent:
    """A derived variable whose value changes with a feature."""

    variable: int
    expression: Expression
    """Its definition. Each column name in it is an index into `FeatureGraph.variables`."""
    is_continuous: bool
    """Whether it contributes to the feature's slope. A step function does not."""


class FeatureGraph:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.variables = list(spec.variables)
        """`spec.variables`, then the auxiliary variables: inputs of derived variables that have no term."""
        self._derived = [index for index, variable in enumerate(spec.variables) if variable.expression]
        self.parents = self._find_parents()
        """By component, its feature."""
        if sources := self._find_shared_sources():
            self.variables += sources
            self.parents = self._find_parents()
        self.indices = [index for index in range(len(self.variables)) if index not in self.parents]
        """The features, as indices into `variables`."""
        self.dependents: dict[int, list[Dependent]] = {index: [] for index in self.indices}
        """By feature, the variables that change with it."""
        if self._derived:
            self._find_dependents()

    def get_feature(self, variable: int) -> int:
        return self.parents.get(variable, variable)

    def get_continuous_dependents(self, feature: int) -> list[int]:
        return [dependent.variable for dependent in self.dependents[feature] if dependent.is_continuous]

    def get_columns(self, feature: int) -> list[int]:
        """Return the design columns that contain `feature` or a continuous function of it."""
        if not self.dependents[feature]:
            return self.spec.columns_by_variable[feature]
        members = [feature] if feature < len(self.spec.variables) else []
        members += self.get_continuous_dependents(feature)
        return sorted({column for member in members for column in self.spec.columns_by_variable[member]})

    def compute_slopes(self, feature: int, values: FloatArray) -> dict[int, FloatArray]:
        """Return `∂(variable as modelled) / ∂feature` for `feature` and its continuous dependents.

        `values` is (variables, rows). Each result is (rows,) or (1,), and NaN where the derivative does not exist.
        """
        slopes = {feature: np.ones(1)}
        for dependent in self.dependents[feature]:
            if dependent.is_continuous:
                cells = {
                    name: decode_cells(self.variables[int(name)], values[int(name)])
                    for name in dependent.expression.columns
                }
                missing_words = self.variables[dependent.variable].missing_words
                slope = compute_derivative(dependent.expression, str(feature), cells, missing_words)
                is_imputed = np.isnan(values[dependent.variable])
                slopes[dependent.variable] = np.where(np.isnan(values[feature]), np.nan, np.where(is_imputed, 0, slope))
        return {
            index: slope / self.impute(index, values[index]) if self.variables[index].log else slope
            for index, slope in slopes.items()
        }

    def impute(self, index: int, values: FloatArray) -> FloatArray:
        """Return the raw `values` of a logged variable, with missing ones replaced as in the design matrix."""
        imputed_value = self.variables[index].imputed_value
        return values if imputed_value is None else np.where(np.isnan(values), np.exp(imputed_value), values)

    def propagate(self, assigned: Mapping[int, FloatArray], values: FloatArray) -> dict[int, FloatArray]:
        """Return the `assigned` features' values, and those of their dependents, by variable.

        Other inputs come from `values`, which is (variables, rows), and are broadcast: for assigned values of shape
        (points, 1), a dependent has the shape (points, 1) if it needs no other input, and otherwise (points, rows).
        """
        changed = dict(assigned)
        for dependent in (dependent for feature in assigned for dependent in self.dependents[feature]):
            if dependent.variable not in assigned:
                variable, inputs = self.variables[dependent.variable], list(map(int, dependent.expression.columns))
                arrays = np.broadcast_arrays(*(changed.get(index, values[index]) for index in inputs))
                cells = {
                    str(index): decode_cells(self.variables[index], array.ravel())
                    for index, array in zip(inputs, arrays, strict=True)
                }
                result = evaluate_expression(dependent.expression, cells, variable.missing_words)
                changed[dependent.variable] = encode_cells(variable, result).reshape(arrays[0].shape)
        return changed

    def _find_parents(self) -> dict[int, int]:
        """Assign each component to the feature with the simplest definition of which it is a function."""
        if not self._derived:
            return {}
        parents: dict[int, int] = {}
        features_by_columns: dict[frozenset[str], list[int]] = {}

        def get_complexity(index: int) -> int:
            expression = self.variables[index].expression
            return len(list(expression.walk())) if expression else 0

        for index in sorted(range(len(self.variables)), key=get_complexity):
            if self.variables[index].levels is None:
                expression = self.variables[index].value_expression
                candidates = features_by_columns.setdefault(frozenset(expression.columns), [])
                for feature in candidates:
                    if _is_function_of(expression, self.variables[feature].value_expression):
                        parents[index] = feature
                        break
                else:
                    candidates.append(index)
        return parents

    def _find_shared_sources(self) -> list[Variable]:
        """Return the table columns that are no variable, and of which several features are continuous functions."""
        names = {variable.name for variable in self.variables}
        features = [self.variables[index] for index in self._derived if index not in self.parents]
        sources = [
            Variable(name=name, reading=column_format)
            for feature in features
            for name, column_format in feature.input_formats.items()
            if feature.levels is None
            and name not in names
            and _is_function_of(feature.value_expression, make_column_expression(name))
        ]
        counts = Counter(source.name for source in sources)
        return list({source.name: source for source in sources if counts[source.name] > 1}.values())

    def _find_dependents(self) -> None:
        definitions = [variable.value_expression for variable in self.variables]
        indices = {definition: index for index, definition in reversed(list(enumerate(definitions)))}
        nodes = {index: set(definitions[index].walk()) for index in self._derived}

        def link(node: Expression, feature: int, variable: int) -> Expression:
            """Rewrite `node` in terms of variables, adding an auxiliary variable for each input that has none."""
            if node == definitions[feature]:
                return make_column_expression(str(feature))
            if definitions[feature] not in node.walk():
                if node not in indices and node.op in ("column", "is_label"):
                    indices[node] = len(self.variables)
                    self.variables.append(_make_auxiliary_variable(node, self.variables[variable]))
                if node in indices:
                    return make_column_expression(str(indices[node]))
            return node.model_copy(update={"args": tuple(link(arg, feature, variable) for arg in node.args)})

        for feature in self.indices:
            for variable in (index for index in self._derived if index != feature):
                parent = self.parents.get(variable, feature)
                # The hinge `(x - 5) * (x > 5)` changes with x, and not with the step feature `x > 5`.
                is_upstream = parent != feature and definitions[parent] in nodes.get(feature, ())
                if definitions[feature] in nodes[variable] and not is_upstream:
                    expression = link(definitions[variable], feature, variable)
                    is_numeric = self.variables[feature].levels is None and self.variables[variable].levels is None
                    is_continuous = is_numeric and is_differentiable(expression, str(feature))
                    self.dependents[feature].append(Dependent(variable, expression, is_continuous))


def _make_auxiliary_variable(expression: Expression, derived: Variable) -> Variable:
    """Return a numeric variable that evaluates `expression`, a part of the definition of `derived`."""
    return Variable(
        name=expression.columns[0], reading=derived.reading, expression=expression, sources=derived.input_formats
    )


def _is_function_of(expression: Expression, argument: Expression) -> bool:
    """Return whether `expression` is a continuous function of `argument` and of nothing else."""

    def substitute(node: Expression) -> Expression:
        if node == argument:
            return make_column_expression(_PLACEHOLDER)
        return node.model_copy(update={"args": tuple(map(substitute, node.args))})

    function = substitute(expression)
    return function.columns == [_PLACEHOLDER] and is_differentiable(function, _PLACEHOLDER)
