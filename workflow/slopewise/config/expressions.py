"""Expressions for `derive` and `where`, in the syntax of pandas' `query`. They are parsed, and never executed."""

import ast
import keyword
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from slopewise.config.base import Text
from slopewise.utils import limits

FUNCTIONS = {
    **dict.fromkeys(("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos"), 1),
    **dict.fromkeys(("minimum", "maximum", "fillna"), 2),
    **dict.fromkeys(("year", "month", "weekday", "hour"), 1),
}
"""The argument count of each function."""
COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
_LOGICAL_KEYWORDS = {"&": " and ", "|": " or ", "~": " not "}  # as in pandas, these have the precedence of the keywords
QUOTED_PATTERN = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:[^`]|``)*`"""
"""Matches text in quotes, or a name in backticks. A backtick within a name is doubled."""
FORMULA_KEYWORDS = {word: word for word in ("and", "or", "not", "in", "True", "False")} | {
    "TRUE": "True",
    "FALSE": "False",
}
"""The words that are not a column within a formula's function call, each with its spelling in an expression."""
_TOKEN = re.compile(rf"{QUOTED_PATTERN}|[&|~\n]")
_MAX_CHARACTERS = 4_000
_MAX_DEPTH = 60
_SYNTAX_HINT = f"Use arithmetic, comparisons, and, or, not, in, and the functions {', '.join(FUNCTIONS)}"


class Expression(BaseModel, frozen=True, defer_build=True):
    """An operator or a function with its `args`; or a `column`, `number` or `text` with its `value`.

    `in` tests its first argument against the others. `neg` is the minus sign. `combine` joins ids, as in `region^year`.
    """

    op: str
    args: tuple["Expression", ...] = ()
    value: float | str | None = None

    def walk(self) -> Iterator["Expression"]:
        """Yield this node and its descendants, depth first."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def id_parts(self) -> tuple["Expression", ...]:
        """The arguments of `combine`; for any other operator, this expression."""
        return self.args if self.op == "combine" else (self,)

    @property
    def columns(self) -> list[str]:
        return [str(self.value)] if self.op == "column" else list_columns(self.args)


@lru_cache(maxsize=limits.MAX_COLUMNS)  # each stage asks for every column
def make_column_expression(name: str) -> Expression:
    return Expression(op="column", value=name)


def make_number_expression(value: float) -> Expression:
    return Expression(op="number", value=float(value))


def make_operation(op: str, *args: Expression) -> Expression:
    return Expression(op=op, args=args)


def list_columns(expressions: Iterable[Expression]) -> list[str]:
    """Return the distinct columns that `expressions` read, in order of first use."""
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def quote_column(name: str) -> str:
    """Return the column `name` as an expression writes it: in backticks, unless it is an identifier."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else _add_backticks(name)


def quote_formula_column(name: str) -> str:
    """Return the column `name` as a formula writes it. Dots and Python's keywords need no backticks there."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in FORMULA_KEYWORDS else _add_backticks(name)


def quote_formula_factor(name: str) -> str:
    """Return the absorbed factor `name`, which can be a combination such as `region^year`, as a formula writes it."""
    return "^".join(map(quote_formula_column, parts)) if all(parts := name.split("^")) else _add_backticks(name)


def _add_backticks(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def parse_expression(text: str) -> Expression:
    """Parse a row-wise expression. Raises `ValueError`, with the cause, for any other text."""
    try:
        return convert_syntax_tree(*parse_syntax_tree(text))
    except SyntaxError:
        raise ValueError(
            f"'{text[:60]}' is not an expression. Compare with ==, and put backticks around a name with spaces or signs"
        ) from None


def parse_syntax_tree(text: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the Python syntax tree of `text`, and each name in backticks by its placeholder in the tree."""
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"an expression can have at most {_MAX_CHARACTERS:,} characters")
    quoted_names: dict[str, str] = {}

    def to_python(token: re.Match[str]) -> str:
        if token[0].startswith("`"):
            quoted_names[name := f"_quoted_{len(quoted_names)}"] = token[0][1:-1].replace("``", "`")
            return f" {name} "
        return " " if token[0] == "\n" else _LOGICAL_KEYWORDS.get(token[0], token[0])

    try:
        return ast.parse(_TOKEN.sub(to_python, text).strip(), mode="eval").body, quoted_names
    except (RecursionError, MemoryError):
        raise ValueError("the expression is nested too deeply") from None


def format_expression(expression: Expression, quote_name: Callable[[str], str] = quote_column) -> str:
    """Return the text that `parse_expression` converts to the unbound `expression`."""
    operators: dict[str, Any] = {text: operator() for operator, text in (_ARITHMETIC | COMPARISONS).items()}

    def convert(node: Expression) -> ast.expr:
        args = list(map(convert, node.args))
        match node.op:
            case "column":
                return ast.Name(quote_name(str(node.value)))
            case "number" | "text":
                return ast.Name(repr(node.value).removesuffix(".0"))
            case "neg" | "not":
                return ast.UnaryOp(ast.USub() if node.op == "neg" else ast.Not(), args[0])
            case "and" | "or":
                return ast.BoolOp(ast.And() if node.op == "and" else ast.Or(), args)
            case "in":
                return ast.Compare(args[0], [ast.In()], [ast.List(args[1:])])
            case op if op in COMPARISONS.values():
                return ast.Compare(args[0], [operators[op]], args[1:])
            case op if op in operators:
                return ast.BinOp(args[0], operators[op], args[1])
        return ast.Call(ast.Name(node.op), args, [])

    return ast.unparse(convert(expression))


def format_formula_operand(expression: Expression, is_enclosed: bool = False) -> str:
    """Return `expression` as a formula writes it: in `I()`, unless it is a column, a call or `is_enclosed`."""
    text = format_expression(expression, quote_formula_column)
    spellings = {" ** ": "^", repr(math.pi): "pi"}
    pattern = rf"{QUOTED_PATTERN}| \*\* |(?<![\w.]){math.pi!r}(?!\w)"
    text = re.sub(pattern, lambda match: spellings.get(match[0], match[0]), text)
    return text if is_enclosed or expression.op == "column" or expression.op in FUNCTIONS else f"I({text})"


def _validate_expression(text: str) -> str:
    parse_expression(text)
    return text


ExpressionText = Annotated[Text, AfterValidator(_validate_expression)]


def convert_syntax_tree(node: ast.expr, quoted_names: dict[str, str], depth: int = 0) -> Expression:
    """Convert a Python syntax tree to an `Expression`. `quoted_names` maps placeholders to names in backticks."""
    if depth > _MAX_DEPTH:
        raise ValueError("the expression is nested too deeply: derive a part of it first")

    def convert_call(op: str, *args: ast.expr) -> Expression:
        return make_operation(op, *(convert_syntax_tree(arg, quoted_names, depth + 1) for arg in args))

    def convert_comparison(op: ast.cmpop, left: ast.expr, right: ast.expr) -> Expression:
        if isinstance(right, ast.List | ast.Tuple) and isinstance(op, ast.In | ast.NotIn | ast.Eq | ast.NotEq):
            if not right.elts:
                raise ValueError("the list after `in` is empty")
            test = convert_call("in", left, *right.elts)
            return test if isinstance(op, ast.In | ast.Eq) else make_operation("not", test)
        if type(op) not in COMPARISONS:
            raise ValueError(f"`in` takes a list, as in zone in ['north', 'east']. {_SYNTAX_HINT}")
        return convert_call(COMPARISONS[type(op)], left, right)

    match node:
        case ast.Name(name):
            return make_column_expression(quoted_names.get(name, name))
        case ast.Constant(str(text)):
            return Expression(op="text", value=text)
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e308 and math.isfinite(number):
            return make_number_expression(number)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return convert_call(_ARITHMETIC[type(op)], left, right)
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write a power with **, as in area ** 2")
        case ast.UnaryOp(ast.UAdd(), operand):
            return convert_syntax_tree(operand, quoted_names, depth + 1)
        case ast.UnaryOp(op, operand):
            return convert_call("neg" if isinstance(op, ast.USub) else "not", operand)
        case ast.BoolOp(op, values):
            return convert_call("and" if isinstance(op, ast.And) else "or", *values)
        case ast.Compare(left, ops, rights):
            comparisons = [
                convert_comparison(op, *pair) for op, pair in zip(ops, pairwise([left, *rights]), strict=True)
            ]
            return comparisons[0] if len(comparisons) == 1 else make_operation("and", *comparisons)
        case ast.Call(ast.Name(name), args, []) if name in FUNCTIONS:
            if len(args) != FUNCTIONS[name]:
                hint = ". For another base, use log2 or log10" if name == "log" else ""
                raise ValueError(f"{name} takes {'one argument' if FUNCTIONS[name] == 1 else 'two arguments'}{hint}")
            return convert_call(name, *args)
    source = re.sub(r"_quoted_\d+", lambda match: f"`{quoted_names.get(match[0], match[0])}`", ast.unparse(node))
    raise ValueError(f"'{source[:60]}' is not allowed. {_SYNTAX_HINT}")
