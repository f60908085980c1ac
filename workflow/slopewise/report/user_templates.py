"""The user's section templates, which run in Jinja2's sandbox on plain data."""

import json
import re
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from jinja2 import FunctionLoader, StrictUndefined, TemplateNotFound, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from slopewise.config.paths import format_display_path, list_template_files
from slopewise.narrative import formatting
from slopewise.narrative.equation import format_equation
from slopewise.report.assets import read_text_asset, reject_requests
from slopewise.report.plotting.figure import RenderedFigure
from slopewise.report.rendering import render_template
from slopewise.report.sections.section import Section
from slopewise.schemas.results import Results
from slopewise.utils.errors import InputError

_HTML_REQUEST_PATTERN = r"""(?i)<(?:link\b[^<>]*\shref|\w+[^<>]*\ssrc)\s*=\s*+["']?+(?!data:|\{)"""
_NUMBER_FILTERS: dict[str, Callable[..., str]] = {
    "number": formatting.format_number,
    "r2": formatting.format_r_squared,
    "p_value": formatting.format_p_value,
}


class UserSection(Section[str]):
    """A section whose data is its rendered HTML."""

    @property
    def template(self) -> str:
        return "user_section.html"


class UserTemplates:
    """`DIRECTORY/sections/ID.html` is a section. The other templates can be included or imported."""

    def __init__(self, directory: Path, results: Results, get_figure: Callable[[str], RenderedFigure]) -> None:
        self._paths = {path.relative_to(directory).as_posix(): path for path in list_template_files(directory)}
        self.section_ids = [path.stem for name, path in self._paths.items() if re.match(r"sections/(?!_)", name)]
        if not self.section_ids:
            raise InputError(f"templates: there is no file '{format_display_path(directory)}/sections/ID.html'.")
        for section_id in self.section_ids:
            if not re.fullmatch(r"[\w-]+", section_id):
                name = format_display_path(self._paths[f"sections/{section_id}.html"])
                raise InputError(f"{name}: a section's id has only letters, digits, _ and -. Rename the file.")

        def render_figure(name: str) -> Markup:
            return Markup(render_template("figure.html", name=name, figure=get_figure(name)))

        self._environment = environment = ImmutableSandboxedEnvironment(
            loader=FunctionLoader(self._load_source), autoescape=True, undefined=StrictUndefined
        )
        del environment.filters["random"], environment.globals["lipsum"]  # a page must be reproducible
        environment.filters |= {name: _accept_null(function) for name, function in _NUMBER_FILTERS.items()}
        context: dict[str, Any] = {
            "results": json.loads(results.model_dump_json()),
            "equation": format_equation(results),
            "figure": render_figure,
        }
        environment.globals.update(context)

    def render_section(self, section_id: str) -> tuple[UserSection, str]:
        """Return the section, titled by its first `<h2>`, and its HTML. Raise InputError with the file and line."""
        name = f"sections/{section_id}.html"
        try:
            html = self._environment.get_template(name).render()
        except Exception as error:  # an expression can raise any exception, such as ZeroDivisionError
            raise self._convert_error(error) from None
        heading = re.search(r"(?is)<h2\b[^>]*>(.*?)</h2>", html)
        title = Markup(heading[1]).striptags() if heading else ""
        return UserSection(section_id, title or section_id.capitalize()), html

    def _load_source(self, name: str) -> tuple[str, str, None] | None:
        if not (path := self._paths.get(name)):
            return None
        source = read_text_asset(path, "templates")
        reject_requests(source, _HTML_REQUEST_PATTERN, path)
        return source, str(path), None

    def _convert_error(self, error: Exception) -> Exception:
        """Locate `error` by its innermost template frame, to which Jinja2 gives the template's file and line."""
        paths = set(map(str, self._paths.values()))
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        if not frames:
            return error
        cause = error.message if isinstance(error, TemplateSyntaxError) else str(error)
        if isinstance(error, TemplateNotFound):
            cause = f"there is no template '{error.name}' in the directory under `templates`"
        cause = re.sub(r"'?dict object'? has no attribute", "there is no key", cause or type(error).__name__)
        location = f"{format_display_path(Path(frames[-1].filename))}, line {frames[-1].lineno}"
        return InputError(f"{location}: {cause}{'' if cause.endswith(('.', '?')) else '.'}")


def _accept_null(format_value: Callable[..., str]) -> Callable[..., str]:
    """results.json stores NaN as null, which the formatters show as a dash."""

    @wraps(format_value)
    def format_nullable(value: float | None, *arguments: int, **options: int) -> str:
        if isinstance(value, dict | list):
            raise TypeError(f"expected a number, not a {type(value).__name__}: select one of its entries")
        return format_value(float("nan" if value is None else value), *arguments, **options)

    return format_nullable
