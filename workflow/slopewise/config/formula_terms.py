"""Lower a parsed formula to `ModelTerms`. A term that settings can also give gets the same factors."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import replace

from slopewise.config.expressions import COMPARISONS, format_expression, format_formula_operand
from slopewise.config.formula import Formula
from slopewise.config.formula_operands import Operand
from slopewise.config.formula_syntax import format_problem
from slopewise.config.terms import INTERCEPT_TERM, FactorSpec, ModelTerms, TermSpec
from slopewise.utils.strings import quote

_LOGICAL_OPERATIONS = (*COMPARISONS.values(), "in", "and", "or", "not")


def lower_formula(
    formula: Formula,
    resolve: Callable[[Operand], Operand],
    get_dot_columns: Callable[[], Sequence[str]],
    boolean_columns: Collection[str] = (),
) -> ModelTerms:
    """Return the terms of `formula`. `Formula.expand` describes the callables. Raises `ValueError`."""
    expansion = formula.expand(resolve, get_dot_columns)
    products = list(expansion.terms.values())
    terms = [] if expansion.intercept is False else [INTERCEPT_TERM]
    if not (terms or products):
        raise ValueError(
            format_problem("the model has no terms, not even an intercept", formula.text, (0, len(formula.text)))
        )
    # R codes a logical value as a factor. That differs from a column of 0 and 1 only in a term that lacks its margin.
    margins = {*expansion.terms, *(frozenset[Operand]() for _ in terms)}
    logical_factors = {
        operand
        for key in expansion.terms
        for operand in key
        if operand.argument.op in _LOGICAL_OPERATIONS or operand.argument.value in boolean_columns
        if operand == Operand(operand.argument) and key - {operand} not in margins
    }
    products = [
        tuple(replace(item, categorical=True) if item in logical_factors else item for item in term)
        for term in products
    ]
    factors = _assign_columns(formula, (replace(operand, powers=(1,)) for term in products for operand in term))
    terms += [
        TermSpec(tuple(factors[replace(item, powers=(1,))].raise_to(*item.powers) for item in dict.fromkeys(term)))
        for term in products
    ]
    return ModelTerms(lower_operand(resolve(formula.target)), tuple(terms))


def lower_operand(operand: Operand) -> FactorSpec:
    expression = None if operand.argument.op == "column" else format_expression(operand.argument)
    return FactorSpec(
        operand.name, log=operand.log, categorical=operand.categorical, expression=expression, spline=operand.spline
    )


def _assign_columns(formula: Formula, operands: Iterable[Operand]) -> dict[Operand, FactorSpec]:
    """Return each operand's factor. Of several transformations of one column, the simplest keeps the column."""
    factors: dict[Operand, FactorSpec] = {}
    used_names: set[str] = set()
    for operand in sorted(dict.fromkeys(operands), key=lambda item: (item.categorical, item.log, bool(item.spline))):
        unused = (factor for factor in _iter_factors(operand) if used_names.isdisjoint([factor.column, factor.label]))
        if (factor := next(unused, None)) is None:
            raise ValueError(format_problem(f"too many splines of {quote(operand.name)}", formula.text, operand.span))
        factors[operand] = factor
        used_names |= {factor.column, factor.label}
    return factors


def _iter_factors(operand: Operand) -> Iterator[FactorSpec]:
    """Yield the factors that can stand for `operand`: its own, then those of a derived column."""
    yield (factor := lower_operand(operand))
    text = format_formula_operand(operand.value, is_enclosed=True)
    for name in [*([text] if operand.log else []), f"{'C' if operand.categorical else 'I'}({text})", f"I(I({text}))"]:
        yield replace(factor, column=name, log=False, expression=format_expression(operand.value))
