"""Wald tests of linear restrictions on the least-squares coefficients, such as `Radio = 4 * TV`."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import qr

from slopewise.config.expressions import Expression, parse_expression
from slopewise.inference.covariance_estimate import CovarianceEstimate
from slopewise.inference.fitted_model import FittedModel
from slopewise.schemas.linear_tests import HypothesisTest
from slopewise.schemas.model_spec import Factor
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import format_list, make_name_key, quote, suggest_name

_SYNTAX_HINT = "Write an equation of terms and numbers with + - * /, such as a = 2 * b, or a list of equations."
_NAME_END = r"(?![^\s=+*/()<>!,-])"
_NUMBER = rf"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?{_NAME_END}"
_NAME = r"(?:\[[^\]]*\]|\w+\([^()]*\)|[^\s=+*/()<>!,-])+"
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Hypothesis:
    """`weights @ coefficients = constants`, with linearly independent rows."""

    texts: list[str]
    weights: FloatArray
    """(restrictions, terms)."""
    constants: FloatArray


def parse_hypothesis(model: FittedModel, texts: list[str]) -> Hypothesis:
    """Return the restrictions of `texts`, without those that the others imply. Raises `InputError` with the cause."""
    columns = {model.spec.names[column]: column for column in model.spec.fitted_columns}
    rows = np.array([row for text in texts for row in _parse_equation(model, columns, text)])
    weights, constants = rows[:, :-1], -rows[:, -1]
    scaled = rows / abs(weights).max(axis=1, keepdims=True)
    r_factor, pivots = qr(scaled[:, :-1].T, mode="r", pivoting=True)
    independent = np.sort(pivots[: np.count_nonzero(abs(r_factor.diagonal()) > _RANK_TOLERANCE)])
    if len(independent) < len(rows):
        implied = scaled[:, :-1] @ np.linalg.lstsq(scaled[independent, :-1], scaled[independent, -1])[0]
        if abs(implied - scaled[:, -1]).max() > 1e-9 * abs(scaled[:, -1]).max():
            raise InputError(f"the restrictions {format_list(map(quote, texts))} contradict each other.")
    return Hypothesis(texts, weights[independent], constants[independent])


def compute_hypothesis_test(covariance: CovarianceEstimate, hypothesis: Hypothesis) -> HypothesisTest:
    """Return the F test that `weights @ coefficients − constants` is zero and, for one restriction, its interval."""
    ols = covariance.model.ols
    estimates = hypothesis.weights @ np.nan_to_num(ols.coefficients) - hypothesis.constants
    bread = hypothesis.weights @ ols.user_r_inverse
    interval = dict(covariance.build_intervals(estimates, bread)[0]) if len(estimates) == 1 else {}
    test = covariance.compute_wald_test(bread, estimates)
    return HypothesisTest(restrictions=hypothesis.texts, **dict(test), **interval)


def _parse_equation(model: FittedModel, columns: dict[str, int], text: str) -> list[FloatArray]:
    """Return `[weights | constant]` of left − right, (terms + 1,), for each `=` in `text`. With none, `= 0` is implied.

    `columns` has each fitted term's index, by name. A name can contain spaces and operators, so the longest one is
    matched before the rest is tokenized.
    """
    names = sorted((name for name in model.spec.names if name.lower() in text.lower()), key=lambda name: -len(name))
    known_names = "".join(f"{re.escape(name)}{_NAME_END}|" for name in names if not re.fullmatch(_NUMBER, name))
    token = re.compile(rf"`([^`]*)`|({known_names}(?!{_NUMBER}){_NAME})|{_NUMBER}", re.IGNORECASE)
    source = token.sub(lambda match: _replace_name(model, columns, match), text.replace("==", "=").replace("−", "-"))
    if re.search("[<>!]", source):
        raise InputError(f"{quote(text)} is an inequality, but only equations can be tested. {_SYNTAX_HINT}")
    try:
        with np.errstate(all="ignore"):
            sides = [_evaluate_linear(parse_expression(side), model.spec.width) for side in source.split("=")]
            rows = [left - right for left, right in pairwise(sides)] or sides
    except ValueError:
        raise InputError(f"{quote(text)} is not a linear equation. {_SYNTAX_HINT}") from None
    if not np.isfinite(np.array(rows)).all():
        raise InputError(f"{quote(text)} divides by zero, or overflows.")
    if not all(row[:-1].any() for row in rows):
        raise InputError(f"{quote(text)} restricts no coefficient: it has no term, or its terms cancel.")
    return rows


def _make_term_key(name: str) -> list[str]:
    """Return a key that ignores case, spacing, the order of factors, the `I()` of a power, and `.0` in a level."""
    key = re.sub(r"(?<=\d)\.0+\]", "]", make_name_key(re.sub(r"\bI\(([^()]*\^\s*\d+)\)", r"\1", name)))
    return sorted(key.replace("(intercept)", "intercept").split(":"))


def _replace_name(model: FittedModel, columns: dict[str, int], token: re.Match[str]) -> str:
    """Return `cN` for the name of design column N, `0` for a reference level, and a number unchanged."""
    spec, name = model.spec, token[1] or token[2]
    if name is None:
        return token[0]
    key = _make_term_key(name)
    matches = [name] if name in columns else [other for other in columns if _make_term_key(other) == key]
    if len(matches) > 1:
        raise InputError(f"{quote(name)} could be {format_list(map(quote, matches))}. Spell it exactly.")
    if matches and columns[matches[0]] not in model.ols.retained_columns:
        raise InputError(f"the term {quote(matches[0])} is aliased, so it has no coefficient to test.")
    if matches:
        return f" c{columns[matches[0]]} "
    for index, variable in enumerate(spec.variables):
        if variable.levels and (level_column := spec.find_column(Factor(index, level=len(variable.levels) - 1))):
            if key == _make_term_key(f"{variable.name}[{variable.levels[0]}]"):
                return " 0 "
            if key == _make_term_key(variable.name):
                raise InputError(
                    f"{quote(name)} is categorical. Name a level, as in {quote(spec.names[level_column])}."
                )
    raise InputError(f"there is no term {quote(name)}. {suggest_name(name, list(columns))}")


def _evaluate_linear(node: Expression, width: int) -> FloatArray:
    """Return `[weights | constant]`, (width + 1,). Raises `ValueError` if `node` is not linear in the coefficients."""
    result = np.zeros(width + 1)
    match node.op, [_evaluate_linear(arg, width) for arg in node.args]:
        case "column", _:
            result[int(str(node.value)[1:])] = 1
        case "number", _:
            result[-1] = node.value
        case "neg", [operand]:
            result = -operand
        case "+" | "-", [left, right]:
            result = left + right if node.op == "+" else left - right
        case "*", [left, right] if not left[:-1].any():
            result = left[-1] * right
        case "*" | "/", [left, right] if not right[:-1].any():
            result = left * right[-1] if node.op == "*" else left / right[-1]
        case _:
            raise ValueError(node.op)
    return result
