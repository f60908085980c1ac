"""The grammar of a formula's operators, parsed by precedence climbing. `formula_operands` parses the operands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from slopewise.config.expressions import QUOTED_PATTERN

type Span = tuple[int, int]
"""The start and end offsets of a part of a formula."""

BACKTICK_HINT = "put backticks around a name with spaces or signs"
_PRECEDENCES = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 5}  # as in R
_END = ""
_SIGNS = {*_PRECEDENCES, "~", "|", "(", ")", _END}
_TOKEN = re.compile(r"(?P<name>[\w.]+)(?P<bracket>\s*\(|\[)?|%\w*%?|\*\*|\S")
_BRACKET = re.compile(r"[][()]")
_CONTEXT_WIDTH = 40


class Symbol(NamedTuple):
    """A token. In a parsed formula it is an operator or, with an `arity` of 0, an operand."""

    text: str
    span: Span
    arity: int = 0


def format_problem(problem: str, formula: str, span: Span) -> str:
    """Return `problem`, followed by two lines that mark `span` in `formula`."""
    start, end = span[0], min(span[1], span[0] + _CONTEXT_WIDTH)
    before = formula[:start] if start <= _CONTEXT_WIDTH else f"…{formula[start - _CONTEXT_WIDTH : start]}"
    after = formula[start : end + _CONTEXT_WIDTH] + ("…" if len(formula) > end + _CONTEXT_WIDTH else "")
    excerpt = "".join(character if character.isprintable() else " " for character in before + after)
    ending = "" if problem.endswith((".", "?")) else "."
    return f"{problem}{ending}\n  {excerpt}\n  {' ' * len(before)}{'^' * max(end - start, 1)}"


class FormulaError(ValueError):
    """A syntax error at `span`. `parse_formula` adds the excerpt of the formula."""

    def __init__(self, problem: str, span: Span) -> None:
        super().__init__(problem)
        self.span = span


def parse_syntax(formula: str) -> tuple[Symbol, list[Symbol], list[Symbol]]:
    """Return the three parts of `TARGET ~ TERMS | FACTORS`. Raises `FormulaError`.

    The last two are in postfix order, because the tree of a long sum would be too deep for recursion.
    """
    tokens = list(_iter_tokens(formula))
    if all(token.text != "~" for token in tokens):
        raise FormulaError("expected TARGET ~ TERMS, as in price ~ area + zone", (0, len(formula)))
    parser = _Parser(tokens)
    try:
        [target, *other_symbols], tilde = parser.parse_until("~")
        terms, bar = parser.parse_until("|", _END)
        factors = parser.parse_until(_END)[0] if bar.text else []
    except RecursionError:
        raise FormulaError("the formula is nested too deeply", (0, len(formula))) from None
    if other_symbols:  # as in R, operators on the left side are arithmetic
        text = formula[: tilde.span[0]].rstrip()
        target = Symbol(f"I({text})", (0, len(text)))
    return target, terms, factors


def _iter_tokens(formula: str) -> Iterator[Symbol]:
    """Yield the signs and the operands, and then `_END`. A whole function call is one operand."""
    masked, end = re.sub(QUOTED_PATTERN, lambda match: "_" * len(match[0]), formula), 0
    if invalid := re.search(r"[{}]|[`'\"].*", masked):
        problem = f"invalid sign; {BACKTICK_HINT}" if invalid[0] in "{}" else "this quote is not closed"
        raise FormulaError(problem, invalid.span())
    while match := _TOKEN.search(masked, end):
        end = _find_bracket_end(masked, match.end() - 1) if match["bracket"] else match.end()
        token = Symbol("^" if match[0] == "**" else formula[match.start() : end], (match.start(), end))
        if not (match["name"] or token.text in _SIGNS):
            raise FormulaError(f"there is no such operator. For a comparison use I(), and {BACKTICK_HINT}", token.span)
        yield token
    yield Symbol(_END, (end, end))


def _find_bracket_end(text: str, start: int) -> int:
    """Return the offset after the bracket that closes the one at `start`."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] in "([" else -1
        if not depth:
            return bracket.end()
    raise FormulaError(f"this {'parenthesis' if text[start] == '(' else 'bracket'} is not closed", (start, start + 1))


class _Parser:
    def __init__(self, tokens: list[Symbol]) -> None:
        self._tokens, self._index = tokens, 0

    def _consume_token(self) -> Symbol:
        self._index += 1
        return self._tokens[self._index - 1]

    def parse_until(self, *delimiters: str) -> tuple[list[Symbol], Symbol]:
        """Consume an expression and the one of `delimiters` that follows it, and return both."""
        opening, postfix = self._tokens[self._index - 1], self._parse_operators()
        last, token = self._tokens[self._index - 1], self._consume_token()
        if token.text in delimiters:
            return postfix, token
        if token.text in ("~", "|"):
            hint = ". There are no random effects or instruments" if token.text == "|" else ""
            raise FormulaError(f"{token.text} can occur only once, and outside parentheses{hint}", token.span)
        if token.text in (")", _END):
            raise FormulaError("this parenthesis has no match", token.span if token.text else opening.span)
        problem = f"an operator is missing. Join terms with +, and {BACKTICK_HINT}"
        raise FormulaError(problem, (last.span[0], token.span[1]))

    def _parse_operators(self, min_precedence: int = 1) -> list[Symbol]:
        """Consume operands that are joined by operators of at least `min_precedence`. All are left-associative."""
        postfix = self._parse_operand(min_precedence)
        while (precedence := _PRECEDENCES.get(self._tokens[self._index].text, 0)) >= min_precedence:
            operator = self._consume_token()._replace(arity=2)
            postfix += [*self._parse_operators(precedence + 1), operator]
        return postfix

    def _parse_operand(self, min_precedence: int) -> list[Symbol]:
        previous, token = self._tokens[self._index - 1], self._consume_token()
        if token.text not in _SIGNS:
            return [token]
        if token.text == "(":
            return self.parse_until(")")[0]
        if token.text in ("+", "-"):
            return [*self._parse_operators(max(min_precedence, _PRECEDENCES["*"])), token._replace(arity=1)]
        marked = previous if token.text in (")", _END) and previous.text else token
        is_parenthesis = marked.text in ("(", ")")
        problem = "this parenthesis encloses no term" if is_parenthesis else "this operator needs a term on each side"
        raise FormulaError(problem, marked.span)
