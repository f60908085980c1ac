"""The description of one section of the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slopewise.report.plotting.chart import NamedCharts
from slopewise.schemas.results import Results

type FigureSpec[Data] = Callable[[Data, Results], NamedCharts]
"""Draws one figure or a family of figures from a section's data. It yields nothing if they do not apply."""


@dataclass(frozen=True)
class Section[Data]:
    """`Data` is the serializable record that the template receives as `data`, beside `results` and `figures`."""

    id: str
    title: str
    """The text of the navigation link."""
    figures: tuple[FigureSpec[Data], ...] = ()
    list_scripts: Callable[[Data], Sequence[str]] = lambda _: ()
    stylesheets: tuple[str, ...] = ()
    """`list_scripts` and `stylesheets` name files in static/, which are inlined in this order."""
    is_interactive: bool = False
    """If True, the section is hidden in print and without JavaScript."""

    @property
    def template(self) -> str:
        """The template of the content of `<section id="ID">`."""
        return f"sections/{self.id}.html"
