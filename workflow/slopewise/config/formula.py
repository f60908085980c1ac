"""Parse a model formula, and expand its operators as R's `terms` does."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product, zip_longest
from typing import NamedTuple

from slopewise.config.expressions import make_column_expression
from slopewise.config.formula_operands import Operand, parse_operand
from slopewise.config.formula_syntax import (
    BACKTICK_HINT,
    FormulaError,
    Symbol,
    format_problem,
    parse_syntax,
)
from slopewise.utils import limits
from slopewise.utils.strings import make_name_key

_MAX_CHARACTERS = 200_000
_MAX_EXPANDED_TERMS = 5 * limits.MAX_TERMS  # `-` can remove terms again
_MAX_PRODUCTS = 1_000_000
_ANY_COLUMN = "\0"  # not a valid column name

type Product = tuple[Operand, ...]


class Expansion(NamedTuple):
    terms: dict[frozenset[Operand], Product]
    """Each term, in order, by its set of operands."""
    intercept: bool | None = None
    """None if neither 0 nor 1 occurs."""


@dataclass(frozen=True)
class Formula:
    text: str
    target: Operand
    postfix: tuple[Operand | Symbol, ...]
    """The right side, in postfix order. `^` takes one argument, and has the exponent in its text."""
    absorbed: tuple[str, ...]
    """The factors after `|`: columns, or combinations such as `region^year`."""

    @property
    def operands(self) -> list[Operand]:
        return [item for item in self.postfix if isinstance(item, Operand)]

    @property
    def has_dot(self) -> bool:
        return any(isinstance(item, Symbol) and item.text == "." for item in self.postfix)

    def expand(self, resolve: Callable[[Operand], Operand], get_dot_columns: Callable[[], Sequence[str]]) -> Expansion:
        """Return the terms. `resolve` gives an operand its exact column names, so that two spellings are equal."""
        stack: list[Expansion] = []
        for item in self.postfix:
            if isinstance(item, Operand):
                stack.append(Expansion(_index_terms([(resolve(item),)])))
            elif item.text == ".":
                operands = (Operand(make_column_expression(name), span=item.span) for name in get_dot_columns())
                stack.append(Expansion(_index_terms((resolve(operand),) for operand in operands)))
            elif not item.arity:
                stack.append(Expansion({}, item.text == "1"))
            else:
                right = stack.pop()
                try:
                    stack.append(_apply_operator(item.text, stack.pop() if item.arity == 2 else Expansion({}), right))
                except ValueError as error:
                    raise ValueError(format_problem(str(error), self.text, item.span)) from None
        return stack.pop()


def _index_terms(terms: Iterable[Product]) -> dict[frozenset[Operand], Product]:
    """Return the distinct `terms`, each as it was first written and without repeated operands."""
    indexed: dict[frozenset[Operand], Product] = {}
    for count, term in enumerate(terms):
        if (key := frozenset(term)) not in indexed:
            indexed[key] = tuple(dict.fromkeys(term))
        if len(indexed) > _MAX_EXPANDED_TERMS or count > _MAX_PRODUCTS:
            raise ValueError(f"the model would have over {limits.MAX_TERMS:,} terms, which is the limit")
    return indexed


def _multiply(left: Iterable[Product], right: Iterable[Product]) -> Iterator[Product]:
    return (first + second for first, second in product(left, right))


def _raise_to_power(base: Expansion, exponent: int) -> Expansion:
    terms = base.terms
    for _ in range(min(exponent, len(base.terms)) - 1):
        terms = _index_terms(_multiply(base.terms.values(), terms.values()))
    return base._replace(terms=terms)


def _apply_operator(operator: str, left: Expansion, right: Expansion) -> Expansion:
    """Combine two expansions, and reuse `left.terms`. The last 0 or 1 decides the intercept, and `-` reverses it."""
    if operator.startswith("^"):
        return _raise_to_power(right, int(operator[1:]))
    intercept = left.intercept if right.intercept is None else right.intercept != (operator == "-")
    first, second = left.terms.values(), right.terms.values()
    if operator == "+":
        left.terms.update({key: term for key, term in right.terms.items() if key not in left.terms})
        return Expansion(left.terms, intercept)
    if operator == "-":
        for key in right.terms:
            left.terms.pop(key, None)
        return Expansion(left.terms, intercept)
    if not (first and second):
        raise ValueError("this operator needs a column on each side. For arithmetic, use I(), as in I(1 / x)")
    match operator:
        case "*":
            terms: Iterable[Product] = chain(first, second, _multiply(first, second))
        case "/":
            terms = chain(first, _multiply([tuple(chain(*first))], second))
        case "%in%":
            terms = _multiply(first, [tuple(chain(*second))])
        case _:
            terms = _multiply(first, second)
    return Expansion(_index_terms(terms), intercept)


@lru_cache(maxsize=limits.MAX_MODELS + 1)
def parse_formula(text: str) -> Formula:
    """Parse `target ~ terms`, with an optional `| columns`. Raises `ValueError`, with the position of the mistake."""
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"a formula can have at most {_MAX_CHARACTERS:,} characters")
    try:
        target, terms, factors = parse_syntax(text)
        postfix, absorbed = tuple(_parse_terms(terms)), _parse_absorbed_factors(factors)
        return Formula(text, _parse_symbol(target, is_target=True), postfix, absorbed)
    except FormulaError as error:
        raise ValueError(format_problem(str(error), text, error.span)) from None


def _parse_symbol(symbol: Symbol, is_target: bool = False) -> Operand:
    if re.fullmatch(r"[\d.]+", symbol.text):
        raise FormulaError("expected a column. Use I() for arithmetic, and backticks for a numeric name", symbol.span)
    if symbol.text.startswith(("'", '"')):
        raise FormulaError(f"expected a column; in place of quotes, {BACKTICK_HINT}", symbol.span)
    try:
        return parse_operand(symbol.text, symbol.span, is_target)
    except ValueError as error:
        raise FormulaError(str(error), symbol.span) from None


def _parse_terms(symbols: list[Symbol]) -> Iterator[Operand | Symbol]:
    """Yield the items of `Formula.postfix`."""
    for symbol, following in zip_longest(symbols, symbols[1:]):
        if following and following.text == "^":
            if not re.fullmatch(r"[1-9][0-9]{0,5}", symbol.text):
                raise FormulaError("^ takes a whole number. For a power, use I(), as in I(x^0.5)", following.span)
            yield Symbol(f"^{symbol.text}", following.span, arity=1)
        elif symbol.text != "^":
            yield symbol if symbol.arity or symbol.text in (".", "0", "1") else _parse_symbol(symbol)


def _parse_absorbed_factors(symbols: list[Symbol]) -> tuple[str, ...]:
    stack: list[list[str]] = []
    for symbol in symbols:
        if symbol.arity == 2 and symbol.text in ("+", "^", ":"):
            right, left = stack.pop(), stack.pop()
            stack.append(left + right if symbol.text == "+" else list(map("^".join, product(left, right))))
        elif symbol.text.endswith("]"):
            raise FormulaError(
                "slopes are not absorbed. For firm[year], add the term C(firm):year before |", symbol.span
            )
        elif not symbol.arity and (operand := _parse_symbol(symbol)).is_column:
            stack.append([operand.name])
        elif symbol.text != "+":
            raise FormulaError("after |, list only columns, joined by + or, for their combinations, by ^", symbol.span)
    return tuple(dict.fromkeys(chain(*stack)))


def list_used_operands(formula: Formula, known_columns: Iterable[str] = ()) -> set[Operand]:
    """Return the operands of a formula's terms and target, before the table is read.

    The dot stands for `known_columns` and for the columns that the formula names.
    """
    named_columns = (name for operand in formula.operands for name in operand.argument.columns)
    dot_columns = [_ANY_COLUMN, *known_columns, *named_columns]
    return {formula.target}.union(*formula.expand(lambda operand: operand, lambda: dot_columns).terms)


def list_label_columns(formula: Formula | None) -> list[str]:
    """Return the columns that `formula` uses only as `C(column)`. Those are read as under `categorical`."""
    operands = list_used_operands(formula) if formula else set()
    labels = {operand for operand in operands if operand.is_column and operand.categorical}
    other_keys = {make_name_key(name) for operand in operands - labels for name in operand.argument.columns}
    return sorted(operand.name for operand in labels if make_name_key(operand.name) not in other_keys)
