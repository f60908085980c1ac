"""Descriptive statistics, correlations, and the target against the leading features.

The template draws the heat map and the plots itself, because a matplotlib figure costs more than the whole section.
"""

from typing import NamedTuple

from slopewise.report.sections.section import Section


class ScatterPanel(NamedTuple):
    """Coordinates are from 0 to 200 horizontally and from 0 to 100 vertically, starting at the top left."""

    feature: str
    x_labels: list[str]
    y_labels: list[str]
    """The ends of the horizontal axis; and, from the top, the ends of the vertical axis or the levels."""
    dots: list[str]
    """The SVG path data of each point."""
    level_count: int
    """0 for a numeric feature. A categorical one has a row for each level, and the target on the horizontal axis."""


class ExploreData(NamedTuple):
    columns: list[tuple[str, list[str]]]
    """The name, and the mean, standard deviation, minimum and maximum: of the target, then of the leading features."""
    panels: list[ScatterPanel]
    plotted_row_count: int


SECTION = Section[ExploreData]("explore", "Explore", stylesheets=("explore.css",))
