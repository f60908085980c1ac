"""The Jinja2 environment, in which users' text is always escaped."""

import math
import pickle
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, override

from jinja2 import BytecodeCache, Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape
from pydantic_core import to_json

from slopewise.narrative import answer, choice, descent, equation, formatting, groups, linear_tests
from slopewise.report.glossary import find_definitions
from slopewise.report.linear_test_tables import build_text_tables
from slopewise.schemas.fits import OlsResult
from slopewise.utils.strings import format_count
from slopewise.utils.versions import __version__

MAX_TABLE_ROWS = 400
"""The limit for each table in a page. The files under tables/ are complete."""

_MIN_WRAPPED_NAME_LENGTH = 22
_UNBROKEN_RUN_PATTERN = r"(?:&#?\w+;|.){1,28}"  # a longer word would widen a printed table past the page
_PACKAGE_DIRECTORY = Path(__file__).parent
_RTL_CHARACTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_RTL_PHRASE = rf"{_RTL_CHARACTER}(?:\w|\u200c| ?{_RTL_CHARACTER})*"


def render_template(template: str, **context: Any) -> str:
    return _get_environment().get_template(template).render(context)


def _isolate_rtl_text(value: object) -> object:
    """Wrap each right-to-left phrase of a plain string in `<bdi>`, so that it does not reorder adjacent numbers.

    This is applied to every `{{ expression }}`. Where no element is allowed, as in an attribute, write `{{ value|e }}`.
    """
    if not isinstance(value, str) or isinstance(value, Markup) or value.isascii():
        return value
    return Markup(re.sub(_RTL_PHRASE, r"<bdi>\g<0></bdi>", str(escape(value))))


def _format_inline_code(text: str) -> Markup:
    """Escape `text`, and convert its backtick spans to `<code>` elements."""
    return Markup(re.sub("`` (.+?) ``|`(.+?)`(?![^ .,;])", r"<code>\1\2</code>", str(escape(_isolate_rtl_text(text)))))


def _add_break_points(html: str) -> Markup:
    """Let a long name in a table wrap between its parts, such as `living_area:zone[north]`, and not within one."""

    def split_name(match: re.Match[str]) -> str:
        if match[0].startswith("<"):
            return match[0]
        parts = re.split(r"(?<=[_:/])(?=.)|(?<=\w)(?=[\[(])", match[0])
        return "<wbr>".join(chunk for part in parts for chunk in re.findall(_UNBROKEN_RUN_PATTERN, part))

    return Markup(re.sub(rf"<[^>]*>|[^\s<>]{{{_MIN_WRAPPED_NAME_LENGTH},}}", split_name, html))


def _serialize_for_script(value: object) -> Markup:
    """Return `value` as JSON that cannot close its `<script>` element. NaN and infinity become null."""
    return Markup(to_json(value, inf_nan_mode="null").decode().replace("<", "\\u003c"))


def _select_listed_terms(ols: OlsResult) -> list[str]:
    """Return the first `MAX_TABLE_ROWS` terms, and the leading ones."""
    return [term for index, term in enumerate(ols.coefficients) if index < MAX_TABLE_ROWS or term in ols.leading_terms]


def _read_static_file(name: str) -> Markup:
    return Markup((_PACKAGE_DIRECTORY / "static" / name).read_text("utf-8"))


class _OptionalBytecodeCache(FileSystemBytecodeCache):
    """Treats an unreadable, truncated or unwritable cache file as a cache miss."""

    @override
    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().load_bytecode(bucket)

    @override
    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _open_bytecode_cache() -> BytecodeCache | None:
    """Return a cache in the temporary directory, since compiling the templates is slower than rendering them."""
    try:
        return _OptionalBytecodeCache(pattern=f"slopewise-{__version__}-%s.jinja")
    except (OSError, RuntimeError):  # there is no temporary directory, or Jinja2's is not private to this user
        return None


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
        bytecode_cache=_open_bytecode_cache(),
        autoescape=True,
        finalize=_isolate_rtl_text,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "number": formatting.format_number,
        "number_to_margin": formatting.format_number_to_margin,
        "integer": "{:,}".format,
        "r2": formatting.format_r_squared,
        "p_value": formatting.format_p_value,
        "counted": format_count,
        "model_name": answer.MODEL_NAMES.get,
        "errors_name": formatting.describe_standard_errors,
        "config_lines": formatting.format_config,
        "inline_code": _format_inline_code,
        "add_break_points": _add_break_points,
        "parenthesise": "({})".format,
        "script_json": _serialize_for_script,
    }
    environment.tests |= {"startswith": str.startswith, "finite": math.isfinite}
    template_globals: dict[str, Any] = {
        "answer": answer,
        "equation": equation,
        "choice": choice,
        "group_text": groups,
        "descent": descent,
        "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
        "linear_tests": linear_tests,
        "build_text_tables": build_text_tables,
        "select_listed_terms": _select_listed_terms,
        "format_test_columns": formatting.format_test_columns,
        "find_definitions": find_definitions,
        "read_static_file": _read_static_file,
    }
    environment.globals.update(template_globals)
    return environment
