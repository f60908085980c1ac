"""A finished chart, in each file format."""

from functools import cached_property
from typing import TYPE_CHECKING

from slopewise.report.plotting.chart import Chart
from slopewise.report.plotting.layout import compute_layout
from slopewise.report.plotting.svg import SvgWriter

if TYPE_CHECKING:
    from slopewise.report.plotting.export import NotebookFigure


class RenderedFigure:
    def __init__(self, chart: Chart) -> None:
        """Call this within `use_report_style`, as matplotlib's locators and markers read the rcParams."""
        self.chart, self.title, self.caption, self.layout = chart, chart.title, chart.caption, compute_layout(chart)
        self.svg = SvgWriter(chart, self.layout).render()

    @cached_property
    def matplotlib_figure(self) -> "NotebookFigure":
        from slopewise.report.plotting.export import create_matplotlib_figure

        return create_matplotlib_figure(self.chart, self.layout)

    def to_bytes(self, file_format: str) -> bytes:
        """Return the file's content in `file_format`: `svg`, `png` or `pdf`."""
        return self.svg.encode() if file_format == "svg" else self.matplotlib_figure.to_bytes(file_format)
