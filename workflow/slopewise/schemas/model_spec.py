"""`ModelSpec`: the columns of a model's design matrix, and the centred basis in which all arithmetic is done.

A batch of rows becomes the matrix `[1 | terms | y]`. Each variable is centred before its powers and products are taken,
which limits cancellation. Coefficients are converted to the user's uncentred terms only at the end.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from slopewise.schemas.absorption import Absorption
from slopewise.schemas.basis_change import BasisChange
from slopewise.schemas.variable import Variable
from slopewise.utils.index_ranges import find_contiguous_ranges
from slopewise.utils.serialization import FloatArray, Record, make_optional_field

INTERCEPT = "(intercept)"


class Factor(NamedTuple):
    """A power of a numeric variable, the indicator of a level or, with neither, a missing-value indicator."""

    variable: int
    power: int = 0
    level: int | None = None
    basis: int = 0
    """From 1, the column of the variable's spline basis that replaces its value. `power` is then 1."""

    @property
    def is_curved(self) -> bool:
        return self.power > 1 or self.basis > 0


Term = tuple[Factor, ...]
"""One column of the design matrix: a product of factors."""


class ModelSpec(Record):
    variables: list[Variable]
    target: Variable
    intercept: bool
    terms: list[Term]
    """The design columns. The first is always the column of ones, which gives the means even without an intercept."""
    term_widths: list[int] = []
    """The number of consecutive design columns of each of `ModelTerms.ordered_terms` but the intercept."""
    helpers: int = 0
    """The number of final `terms` that are not fitted. They let each fold impute its own means."""
    absorption: Absorption | None = make_optional_field()
    """With fixed effects. `intercept` is then false, and no variable is centred."""

    @property
    def width(self) -> int:
        return len(self.terms)

    @cached_property
    def fitted_columns(self) -> list[int]:
        return list(range(0 if self.intercept else 1, self.width - self.helpers))

    @cached_property
    def names(self) -> list[str]:
        return [":".join(map(self._format_factor, term)) or INTERCEPT for term in self.terms]

    @cached_property
    def _column_indices(self) -> dict[frozenset[Factor], int]:
        return {frozenset(term): column for column, term in enumerate(self.terms)}

    def find_column(self, *factors: Factor) -> int | None:
        """Return the index of the product of `factors`, in any order, or None if the model lacks it."""
        return self._column_indices.get(frozenset(factors))

    def map_by_term(self, values: FloatArray) -> dict[str, float]:
        """Return the entries of `values`, of shape (terms,), that belong to fitted terms, by term name."""
        fitted = slice(0 if self.intercept else 1, self.width - self.helpers)
        return dict(zip(self.names[fitted], np.asarray(values, float)[fitted].tolist(), strict=True))

    def _format_factor(self, factor: Factor) -> str:
        variable = self.variables[factor.variable]
        if factor.basis:
            return f"{variable.spline_label}[{factor.basis}]"
        if factor.power:
            return variable.label if factor.power == 1 else f"{variable.label}^{factor.power}"
        level = "missing" if factor.level is None or variable.levels is None else variable.levels[factor.level]
        return f"{variable.name}[{level}]"

    @cached_property
    def columns_by_variable(self) -> list[list[int]]:
        """The indices of the fitted terms that contain each variable."""
        columns: list[list[int]] = [[] for _ in self.variables]
        for column, term in enumerate(self.terms[: self.width - self.helpers]):
            for factor in term:
                columns[factor.variable].append(column)
        return columns

    @cached_property
    def level_slices(self) -> dict[int, slice]:
        """The slice of `SufficientStatistics.level_weights` that belongs to each categorical variable."""
        counts = {
            index: len(variable.levels) for index, variable in enumerate(self.variables) if variable.levels is not None
        }
        ends = accumulate(counts.values())
        return {index: slice(end - count, end) for (index, count), end in zip(counts.items(), ends, strict=True)}

    @cached_property
    def _linear_columns(self) -> dict[int, int]:
        """The variable index of each column that is `x − centre`, with no log or imputation."""
        return {
            column: index
            for index, variable in enumerate(self.variables)
            if (column := self.find_column(Factor(index, 1))) and not variable.log and variable.imputed_value is None
        }

    @cached_property
    def _indicator_columns(self) -> dict[int, dict[int, int]]:
        """The column of each level's indicator, by variable index and level index."""
        columns: dict[int, dict[int, int]] = {}
        for column, term in enumerate(self.terms):
            if len(term) == 1 and term[0].level is not None:
                columns.setdefault(term[0].variable, {})[term[0].level] = column
        return columns

    @cached_property
    def _product_columns(self) -> list[int]:
        """The columns that are computed one at a time, as products of their factors."""
        indicators = (column for by_level in self._indicator_columns.values() for column in by_level.values())
        return sorted(set(range(1, self.width)) - {*self._linear_columns, *indicators})

    def build_matrix(self, values: FloatArray | Sequence[FloatArray], target: FloatArray | None = None) -> FloatArray:
        """Return the centred `[1 | terms | y]`, (rows, terms + 1), from `values`, (variables, rows).

        Without `target`, y is 0. Linear terms and indicators are filled many columns at a time.
        """
        row_count = values.shape[1] if isinstance(values, np.ndarray) else len(values[0])
        matrix = np.empty((row_count, self.width + 1), order="F")
        matrix[:, 0] = 1
        for columns, indices in find_contiguous_ranges(self._linear_columns.items()):
            np.subtract(
                values[indices], [[variable.centre] for variable in self.variables[indices]], out=matrix.T[columns]
            )
        for index, by_level in self._indicator_columns.items():
            for levels, columns in find_contiguous_ranges(by_level.items()):
                self.variables[index].fill_indicators(values[index], levels, matrix.T[columns])
        evaluate = self.bind_values(values)
        for column in self._product_columns:
            first, *others = self.terms[column]
            out = evaluate(first, matrix[:, column])
            for factor in others:
                out *= evaluate(factor, None)
        if target is None:
            matrix[:, -1] = 0
        else:
            self.target.subtract_centre(target, matrix[:, -1])
        return matrix

    def bind_values(
        self, values: FloatArray | Sequence[FloatArray]
    ) -> Callable[[Factor, FloatArray | None], FloatArray]:
        """Return `evaluate_factor` for `values`, (variables, rows). It computes each spline's basis only once."""
        bases: dict[int, FloatArray] = {}

        def evaluate(factor: Factor, out: FloatArray | None) -> FloatArray:
            if not factor.basis:
                return self.evaluate_factor(factor, values[factor.variable], out)
            if factor.variable not in bases:
                bases[factor.variable] = self.variables[factor.variable].evaluate_basis(values[factor.variable])
            return np.asarray(np.positive(bases[factor.variable][factor.basis - 1], out=out))

        return evaluate

    def evaluate_factor(self, factor: Factor, values: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """Return (rows,): the centred `factor` at `values`, the encoded values of its variable."""
        variable, out = self.variables[factor.variable], np.empty(len(values)) if out is None else out
        if factor.basis:
            out[:] = variable.evaluate_basis(values, columns=slice(factor.basis - 1, factor.basis))[0]
        elif factor.power:
            variable.subtract_centre(values, out)
            if factor.power > 1:
                out **= factor.power
        elif factor.level is None:
            out[:] = np.isnan(values)
        else:
            variable.fill_indicators(values, slice(factor.level, factor.level + 1), out[None])
        return out

    @cached_property
    def centrable_variables(self) -> list[int]:
        """The variables that can be centred: the model has every lower term of their binomial expansions."""
        uncentrable = set()
        for term in self.terms[: self.width - self.helpers]:
            for factor in (factor for factor in term if factor.power and not factor.basis):
                lower = self.find_column(*_replace_power(term, factor, factor.power - 1))
                if lower is None or (lower == 0 and not self.intercept):
                    uncentrable.add(factor.variable)
        return [index for index in range(len(self.variables)) if index not in uncentrable]

    @cached_property
    def uncentring_entries(self) -> list[tuple[int, int, Fraction | int]]:
        """The non-zero entries of `to_user`, exactly, as (row, column, value). It omits the helpers."""
        entries = []
        for column, term in enumerate(self.terms[: self.width - self.helpers]):
            expansion: list[tuple[Term, Fraction | int]] = [((), 1)]
            for factor in term:
                expansion = [
                    (factors + lower, multiplier if coefficient == 1 else multiplier * coefficient)
                    for lower, multiplier in self._expand_binomial(factor)
                    for factors, coefficient in expansion
                ]
            entries += [(self._column_indices[frozenset(factors)], column, value) for factors, value in expansion]
        return entries

    def _expand_binomial(self, factor: Factor) -> Iterator[tuple[Term, Fraction | int]]:
        """Yield each `xᵏ` of `(x − c)ᵖ = Σₖ C(p, k)·(−c)ᵖ⁻ᵏ·xᵏ`, with its coefficient."""
        numerator, denominator = (-self.variables[factor.variable].centre).as_integer_ratio()
        for power in range(factor.power if numerator and not factor.basis else 0):
            exponent = factor.power - power
            coefficient = Fraction(math.comb(factor.power, power) * numerator**exponent, denominator**exponent)
            yield (Factor(factor.variable, power),) if power else (), coefficient
        yield (factor,), 1

    @cached_property
    def to_user(self) -> BasisChange:
        """The inverse of `to_centred`."""
        entries = [entry for entry in self.uncentring_entries if entry[0] != entry[1]]
        rows = np.unique([0, *(row for row, _, _ in entries)])
        block = np.equal.outer(rows, np.arange(self.width)).astype(float)
        block_rows = {row: index for index, row in enumerate(rows.tolist())}
        for row, column, value in entries:
            block[block_rows[row], column] = value
        return BasisChange(rows, block)

    @cached_property
    def to_centred(self) -> BasisChange:
        """`T` such that `centred_coef = T @ user_coef` and `user_columns = centred_columns @ T`.

        It expands `(x + c)ᵖ`, so it is `to_user` with the opposite sign where two terms differ by an odd power.
        """
        signs = np.array([(-1) ** sum(factor.power for factor in term) for term in self.terms])
        rows = self.to_user.rows
        return BasisChange(rows, self.to_user.block * signs * signs[rows, None] + 0.0)  # turns −0.0 into 0.0

    def to_user_slope_columns(self, columns: FloatArray) -> FloatArray:
        """Return `columns[:, 1:] @ to_centred[1:]`, (rows, terms): the user's columns without their constants."""
        result, lower_terms = columns.copy(), self.to_centred.rows[1:]
        result[:, self.to_centred.rows] = 0
        return result + columns[:, lower_terms] @ self.to_centred.block[1:] if len(lower_terms) else result

    def to_user_coefficients(self, coef: FloatArray, retained_columns: list[int], relations: FloatArray) -> FloatArray:
        """Return `to_user @ coef` for `coef`, (terms, …), with zeros outside `retained_columns`.

        Uncentring can give an aliased term a coefficient. A combination of `relations`, the (terms, aliased) null
        vectors of the design, is subtracted to make it zero again.
        """
        to_user, aliased = self.to_user, sorted(set(self.fitted_columns) - set(retained_columns))
        user_coef = to_user @ coef
        if not (relations.size and to_user.block[np.isin(to_user.rows, aliased)][:, retained_columns].any()):
            return user_coef
        user_relations = to_user @ relations
        return np.asarray(user_coef - user_relations @ np.linalg.solve(user_relations[aliased], user_coef[aliased]))

    def build_imputation_transform(self, means: dict[int, float]) -> FloatArray:
        """Return `A`, (terms + 1, terms + 1), such that `matrix @ A` imputes `means` in place of `Variable.fill`.

        `means` holds centred values, by variable index.
        """
        transform = np.eye(self.width + 1)
        for column, term in enumerate(self.terms[: self.width - self.helpers]):
            for variant in list_missing_variants(term, self.variables):
                multiplier = 1.0
                for factor, variant_factor in zip(term, variant, strict=True):
                    if factor != variant_factor:
                        multiplier *= self._compute_imputation_change(factor, means.get(factor.variable))
                transform[self._column_indices[frozenset(variant)], column] += multiplier
        return transform

    def _compute_imputation_change(self, factor: Factor, mean: float | None) -> float:
        """Return `factor` at the centred `mean`, minus its value at `Variable.fill`."""
        variable = self.variables[factor.variable]
        old_fill = (variable.fill or 0) - variable.centre
        new_fill = old_fill if mean is None else mean
        if variable.spline and factor.basis:
            old, new = variable.spline.basis.evaluate(np.add([old_fill, new_fill], variable.centre))[factor.basis - 1]
            return float(new - old)
        return new_fill**factor.power - old_fill**factor.power


def _replace_power(term: Term, factor: Factor, power: int) -> Term:
    others = tuple(other for other in term if other != factor)
    return (*others, factor._replace(power=power)) if power else others


def list_missing_variants(term: Term, variables: Sequence[Variable]) -> list[Term]:
    """Return every copy of `term` in which one or more imputed factors are replaced by their missing indicators."""
    choices = [
        [factor, Factor(factor.variable)] if factor.power and variables[factor.variable].fill is not None else [factor]
        for factor in term
    ]
    return list(product(*choices))[1:]
