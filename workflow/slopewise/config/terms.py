"""`ModelTerms`: the one form of a model's terms. Settings are lowered to it, and advice edits it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from slopewise.config.expressions import (
    format_formula_operand,
    make_column_expression,
    make_number_expression,
    make_operation,
    parse_expression,
    quote_column,
    quote_formula_factor,
)
from slopewise.config.model import TermConfig
from slopewise.config.splines import SplineSpec, format_spline_label
from slopewise.utils.strings import match_names


@dataclass(frozen=True)
class FactorSpec:
    """One column's part in a term.

    Within a model, all factors of one `column` agree in everything but `powers`. A second transformation of the same
    data, as in `x + log(x)`, is a column of its own, which `expression` defines.
    """

    column: str
    powers: tuple[int, ...] = (1,)
    """A numeric column gives one design column per power: (2,) is x², and (1, 2, 3) is a cubic as a single term."""
    log: bool = False
    categorical: bool = False
    """Whether numbers are treated as labels. A text column is categorical regardless."""
    expression: str | None = None
    """The definition of a column that is neither in the table nor under `derive`."""
    spline: SplineSpec | None = None

    @property
    def label(self) -> str:
        """The name in the coefficient table, without any power, level or basis index."""
        label = f"log({self.column})" if self.log else self.column
        return format_spline_label(self.spline.kind, label) if self.spline else label

    def raise_to(self, *powers: int) -> Self:
        """Return this factor with `powers` in place of its own."""
        return self if powers == self.powers else replace(self, powers=powers)

    def to_formula(self) -> str:
        """Return the factor as an operand of a formula."""
        value = parse_expression(self.expression) if self.expression else make_column_expression(self.column)
        value = make_operation("log", value) if self.log else value
        text = format_formula_operand(value, is_enclosed=True)
        if self.spline:
            return self.spline.format_call(text)
        if self.categorical or len(self.powers) > 1:
            return f"C({text})" if self.categorical else f"poly({text}, {max(self.powers)})"
        power = make_operation("**", value, make_number_expression(self.powers[0]))
        return format_formula_operand(value if self.powers == (1,) else power)


@dataclass(frozen=True)
class TermSpec:
    """A product of factors: none for the intercept, one for a main effect, and more for an interaction.

    In a formula's term, a numeric column can occur with several powers, as in `x:I(x^2)`.
    """

    factors: tuple[FactorSpec, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(factor.column for factor in self.factors)

    @property
    def key(self) -> frozenset[FactorSpec]:
        """Equal for terms that differ only in the order of their factors."""
        return frozenset(self.factors)


INTERCEPT_TERM = TermSpec(())


@dataclass(frozen=True)
class ModelTerms:
    """A target and its terms, with exact column names. The edit methods return modified copies."""

    target: FactorSpec
    terms: tuple[TermSpec, ...]

    @cached_property
    def factors(self) -> dict[str, FactorSpec]:
        """Each predictor's factor at power 1, by column, in order of first use."""
        return {factor.column: factor.raise_to(1) for term in self.ordered_terms for factor in term.factors}

    @cached_property
    def ordered_terms(self) -> list[TermSpec]:
        """The distinct terms, sorted stably by their number of factors, as in R."""
        return sorted({term.key: term for term in self.terms}.values(), key=lambda term: len(term.factors))

    @cached_property
    def degrees(self) -> dict[str, int]:
        """The highest power of each column that has a main effect."""
        degrees: dict[str, int] = {}
        for [factor] in (term.factors for term in self.terms if len(term.factors) == 1):
            degrees[factor.column] = max(degrees.get(factor.column, 1), *factor.powers)
        return degrees

    @property
    def has_intercept(self) -> bool:
        return INTERCEPT_TERM in self.terms

    def add_term(self, *factors: FactorSpec | str) -> Self:
        """Add the product of `factors`, or the intercept if there are none. A string names a predictor."""
        term = TermSpec(tuple(self.factors[factor] if isinstance(factor, str) else factor for factor in factors))
        return replace(self, terms=(*self.terms, term))

    def set_degree(self, column: str, degree: int) -> Self:
        """Replace the main effects of the feature `column` by its powers 1 to `degree`."""
        index = next(index for index, term in enumerate(self.terms) if term.columns == (column,))
        later_terms = (term for term in self.terms[index:] if term.columns != (column,))
        return replace(self, terms=(*self.terms[:index], *_list_powers(self.factors[column], degree), *later_terms))

    def set_transform(self, columns: Collection[str], **changes: Any) -> Self:
        """Set `log`, `categorical`, `spline` or `powers` in every factor of `columns`, which can include the target."""

        def update(factor: FactorSpec) -> FactorSpec:
            return replace(factor, **changes) if factor.column in columns else factor

        terms = tuple(TermSpec(tuple(map(update, term.factors))) for term in self.terms)
        return replace(self, target=update(self.target), terms=terms)

    def remove_columns(self, columns: Collection[str]) -> Self:
        """Remove every term that contains one of `columns`."""
        return replace(self, terms=tuple(term for term in self.terms if set(term.columns).isdisjoint(columns)))

    def to_formula(self, absorbed: Sequence[str] = (), boolean_columns: Collection[str] = ()) -> str:
        """Return the formula that gives these terms, with the fixed effects `absorbed`.

        A formula codes one of `boolean_columns` as a factor if a term lacks its margin. `I(1 * x)` keeps it numeric.
        """
        keys = {term.key for term in self.terms}
        numeric = {
            factor: replace(factor, expression=f"1 * {quote_column(factor.column)}")
            for key in keys
            for factor in key
            if factor.column in boolean_columns and factor == FactorSpec(factor.column) and key - {factor} not in keys
        }
        products = (term.factors for term in self.ordered_terms if term.factors)
        parts = [":".join(numeric.get(factor, factor).to_formula() for factor in factors) for factors in products]
        right_side = " + ".join((parts or ["1"]) if self.has_intercept else ["0", *parts])
        fixed_effects = f" | {' + '.join(map(quote_formula_factor, absorbed))}" if absorbed else ""
        return f"{self.target.to_formula()} ~ {right_side}{fixed_effects}"

    def to_settings(self) -> dict[str, Any]:
        """Return the keywords of `lower_settings` that give these terms, if any do."""
        factors = [self.target, *self.factors.values()]
        return {
            "features": list(self.degrees),
            "degree": {column: degree for column, degree in self.degrees.items() if degree > 1},
            "spline": {factor.column: factor.spline.df for factor in factors if factor.spline},
            "interactions": [list(term.columns) for term in self.ordered_terms if len(term.factors) > 1],
            "log": [factor.column for factor in factors if factor.log],
            "categorical": [factor.column for factor in factors if factor.categorical],
            "intercept": self.has_intercept,
        }


def _list_powers(factor: FactorSpec, degree: int) -> list[TermSpec]:
    return [TermSpec((factor.raise_to(power),)) for power in range(1, degree + 1)]


def lower_settings(
    target: str,
    features: Iterable[str],
    *,
    degree: Mapping[str, int],
    interactions: Iterable[Sequence[str]],
    log: Collection[str],
    categorical: Collection[str],
    intercept: bool,
    spline: Mapping[str, int],
) -> ModelTerms:
    """Convert the settings of these names, with exact column names, to terms. `degree: {x: 2}` is `x + I(x^2)`."""
    log, categorical = set(log), set(categorical)

    def make_factor(column: str) -> FactorSpec:
        natural_spline = SplineSpec("ns", spline[column]) if spline.get(column, 1) > 1 else None
        return FactorSpec(column, log=column in log, categorical=column in categorical, spline=natural_spline)

    terms = [INTERCEPT_TERM] if intercept else []
    terms += [term for column in features for term in _list_powers(make_factor(column), degree.get(column, 1))]
    terms += [TermSpec(tuple(map(make_factor, columns))) for columns in interactions]
    return ModelTerms(make_factor(target), tuple(terms))


def diff_settings(config: TermConfig, before: ModelTerms, after: ModelTerms) -> dict[str, Any]:
    """Return the settings to override in `config` to change its terms from `before` to `after`."""
    removed = [column for column in before.factors if column not in after.factors]
    reference = {name: level for name, level in config.reference.items() if not match_names(name, removed)}
    reference_change = {"reference": reference} if reference != config.reference else {}
    if config.formula:
        formula = {"formula": after.to_formula(config.absorb)}
        return (formula if after != before else {}) | reference_change
    old, new = before.to_settings(), after.to_settings()
    for key in ("degree", "spline"):  # a 1 is explicit: a compared model's mapping is merged with the inherited one
        new[key] = {column: 1 for column in old[key] if column in after.degrees} | new[key]
    changes = {key: value for key, value in new.items() if key not in ("features", "categorical") and value != old[key]}
    added = [column for column in after.degrees if column not in before.degrees]
    if derive := {column: factor.expression for column, factor in after.factors.items() if factor.expression}:
        changes["derive"] = config.derive | derive
    if categorical := [column for column in new["categorical"] if column not in old["categorical"]]:
        changes["categorical"] = [*config.categorical, *categorical]
    if added and (config.features or added != list(derive)):  # a derived column is a feature by default
        changes["features"] = new["features"]
    return {"exclude": [*config.exclude, *removed], **changes, **reference_change} if removed else changes
