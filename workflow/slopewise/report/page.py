"""One data set's report: its figures and its HTML page."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from markupsafe import Markup

from slopewise.config.report import ReportConfig
from slopewise.report.assets import load_logo, load_stylesheet
from slopewise.report.plotting.figure import RenderedFigure
from slopewise.report.plotting.style import use_report_style
from slopewise.report.rendering import render_template
from slopewise.report.sections.section import Section
from slopewise.schemas.results import Results


@dataclass(frozen=True)
class Report:
    results: Results
    config: ReportConfig
    sections: list[tuple[Section[Any], Any]]
    """The sections in page order, each with its data."""
    user_figures: dict[str, RenderedFigure] = field(default_factory=dict)
    """The figures that the user's templates show."""

    @cached_property
    def _figures_by_section(self) -> dict[str, dict[str, RenderedFigure]]:
        """A figure that `answer` shares with another section is drawn once, and belongs to `answer`."""
        figures: dict[str, dict[str, RenderedFigure]] = {section.id: {} for section, _ in self.sections}
        drawn_specs = set()
        with use_report_style():
            for section, data in sorted(self.sections, key=lambda pair: pair[0].id != "answer"):
                for draw_figures in section.figures:
                    if draw_figures not in drawn_specs:
                        drawn_specs.add(draw_figures)
                        charts = draw_figures(data, self.results)
                        figures[section.id] |= {name: RenderedFigure(chart) for name, chart in charts}
        return figures

    @cached_property
    def figures(self) -> dict[str, RenderedFigure]:
        """The figures of `sections`, by the stems of their file names."""
        groups = [*self._figures_by_section.values(), self.user_figures]
        return {name: figure for figures in groups for name, figure in figures.items()}

    def render_page(self, links_to_index: bool) -> str:
        """Return report.html. Set `links_to_index` if its parent directory will have an index.html."""
        config, sections = self.config, [section for section, _ in self.sections]
        scripts = [name for section, data in self.sections for name in section.list_scripts(data)]
        return render_template(
            "report.html",
            results=self.results,
            config=config,
            user_stylesheet=load_stylesheet(Path(config.stylesheet).expanduser()) if config.stylesheet else None,
            logo=load_logo(Path(config.logo).expanduser()) if config.logo else None,
            notes=_render_notes(config.notes),
            sections=self.sections,
            has_answer=any(section.template == "sections/answer.html" for section in sections),
            figures_by_section=self._figures_by_section,
            scripts=list(dict.fromkeys(scripts)),
            stylesheets=list(dict.fromkeys(name for section in sections for name in section.stylesheets)),
            links_to_index=links_to_index,
        )

    def render_files(self, links_to_index: bool) -> dict[str, bytes]:
        """Return the figures and the page, by path relative to the data set's output directory."""
        files = {
            f"figures/{name}.{file_format}": figure.to_bytes(file_format)
            for file_format in self.config.figures
            for name, figure in self.figures.items()
        }
        return files | {"report.html": self.render_page(links_to_index).encode()}


def _render_notes(notes: list[str]) -> list[Markup]:
    if not notes:
        return []
    from slopewise.report.notes import render_note  # imports four libraries

    return list(map(render_note, notes))
