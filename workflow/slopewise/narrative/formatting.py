"""Numbers and settings as they appear in sentences."""

import json
import math
import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

import yaml

from slopewise.config.finding_codes import FindingCode
from slopewise.config.inference import format_confidence
from slopewise.schemas.fits import OlsResult, StandardErrors, StatedInference
from slopewise.schemas.results import Finding, Results
from slopewise.utils.strings import format_list

SPLIT_PHRASES = {
    "train": "in training",
    "cv": "in cross-validation",
    "validation": "on the validation rows",
    "test": "on the test rows",
}


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, or all integer digits if more. Non-finite is a dash."""
    if not math.isfinite(value):
        return "–"
    if value and not 1e-4 <= abs(value) < 1e12:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.{digits}g}e{int(exponent)}"
    else:
        rounded = float(f"{value:.{digits}g}")
        text = f"{value:,.0f}" if abs(rounded) >= 10 ** (digits - 1) else f"{rounded + 0:,.{digits}g}"
    return text.replace("-", "−")


def format_number_to_margin(value: float, margin: float, digits: int = 4) -> str:
    """Like `format_number`, down to the third significant digit of `margin`: 51.50912 for a margin of 0.00314."""
    if value and margin > 0 and math.isfinite(value / margin):
        required_digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(margin)) + 3
        digits = min(max(digits, required_digits), 13)
    return format_number(value, digits)


def count_distinguishing_digits(values: Collection[float], min_digits: int) -> int:
    """Return the fewest digits, at least `min_digits`, with which `format_number` keeps `values` distinct."""
    distinct = set(filter(math.isfinite, values))
    sufficient = (
        digits
        for digits in range(min_digits, 17)
        if len({format_number(value, digits) for value in distinct}) == len(distinct)
    )
    return next(sufficient, 17)


def format_r_squared(value: float) -> str:
    """Format R² with enough decimals to distinguish a near-perfect fit from a perfect one."""
    if not value > -10:
        return format_number(value, 3)
    decimal_count = 3 if value < 1 else 0
    if 0.999 <= value < 1:
        decimal_count = min(8, 2 - math.floor(math.log10(1 - value)))
    return f"{value:z.{decimal_count}f}".replace("-", "−")


def format_p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else format_number(value, 2)


def format_p_clause(value: float) -> str:
    return f"p {'' if value < 0.001 else '= '}{format_p_value(value)}"


def format_estimate(estimate: float, lower: float, upper: float, confidence: float) -> tuple[str, str]:
    """Return, for example, `3.95` and `95% interval 3.86 to 4.04`, with the digits that the interval's width needs."""
    text, *bounds = (format_number_to_margin(value, 5 * (upper - lower), 3) for value in (estimate, lower, upper))
    return text, f"{format_confidence(confidence)} interval {' to '.join(bounds)}"


def format_test_columns(
    results: Results, inference: OlsResult | StatedInference, terms: Collection[str]
) -> dict[str, list[str]]:
    """Return by heading the standard error, interval, t and p of each of `terms`, under `inference`."""
    ols = results.models.ols
    errors = (inference.errors or ols).standard_errors

    def compute_t(term: str) -> float:
        is_defined = errors[term] and math.isfinite(ols.t_values[term])
        return ols.coefficients[term] / errors[term] if is_defined else ols.t_values[term]

    lower, upper = (
        [format_number_to_margin(bounds[term], errors[term]) for term in terms]
        for bounds in (inference.lower, inference.upper)
    )
    return {
        "Std. error": [format_number(errors[term], 3) for term in terms],
        f"{results.confidence_label} from": lower,
        "to": upper,
        "t": [format_number(compute_t(term), 3) for term in terms],
        "p": [format_p_value(inference.p_values[term]) for term in terms],
    }


def describe_standard_errors(errors: StandardErrors | None) -> str:
    """Return an adjective for `errors`, such as `robust HC3`. None means classical."""
    if not errors or errors.kind == "classical":
        return "classical"
    if errors.kind == "cluster":
        return f"{'- and '.join(errors.by) if isinstance(errors.by, list) else errors.by}-clustered"
    if errors.kind == "newey_west":
        return f"{errors.lags}-lag Newey–West"
    return f"robust {errors.kind.upper()}"


def quote_yaml_name(name: str) -> str:
    """Return `name` as a YAML scalar, quoted if necessary."""
    return name if re.fullmatch(r"\w[\w.]*", name) and name.lower() != "null" else json.dumps(name, ensure_ascii=False)


class _PlainDumper(yaml.SafeDumper):
    """A dumper that repeats a value in place of writing an anchor and an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _format_config_line(key: str, value: Any) -> str:
    flow = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False, "width": math.inf}
    return str(yaml.dump({key: value}, Dumper=_PlainDumper, **flow)).strip()[1:-1]  # type: ignore[call-overload]


def format_config(settings: Mapping[str, Any]) -> list[str]:
    """Format `settings` as YAML lines for a data set: one for each key, and one for each compared model."""
    lines = []
    for key, value in settings.items():
        if key == "compare" and value:
            lines += ["compare:", *(f"  {_format_config_line(name, entry)}" for name, entry in value.items())]
        else:
            lines.append(_format_config_line(key, value))
    return lines


def format_inline_config(settings: Mapping[str, Any]) -> str:
    """Format each setting as a code span. As in Markdown, one that contains a backtick has two as delimiters."""
    lines = (_format_config_line(key, value) for key, value in settings.items())
    return format_list((f"`` {line} ``" if "`" in line else f"`{line}`" for line in lines), len(settings))


def format_errors_setting(kind: str, lag_count: int | None) -> str:
    """Format the value of `errors` that selects the unclustered standard errors `kind`, as a code span."""
    return format_inline_config({"errors": {kind: lag_count} if kind == "newey_west" else kind})


def join_sentences(*parts: str) -> str:
    """Join the non-empty `parts` with spaces."""
    return " ".join(filter(None, parts))


def create_finding(
    code: FindingCode, severity: Literal["warning", "note"], title: str, message: str, next_step: str, **evidence: float
) -> Finding:
    return Finding(code=code, severity=severity, title=title, message=message, next_step=next_step, evidence=evidence)
