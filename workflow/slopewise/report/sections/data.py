"""The columns that were used, derived or ignored, and the rows that were dropped."""

from typing import NamedTuple

from slopewise.report.sections.section import Section
from slopewise.schemas.data import ColumnSummary


class TableOverview(NamedTuple):
    where: str | None
    used_columns: list[ColumnSummary]
    derived_columns: list[tuple[str, str, str]]
    """The name, the expression, and the range in the training rows, which is empty if the model does not use it."""
    histograms: dict[str, str]
    """SVG path data, 56 wide and 20 tall, for each column that the page lists."""
    histogram_row_count: int


SECTION = Section[TableOverview]("data", "Data")
