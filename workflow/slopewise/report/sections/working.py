"""The formulas with the data's numbers, and a NumPy script that reproduces the fits."""

from typing import NamedTuple

from slopewise.report.sections.section import Section
from slopewise.schemas.descent import DescentFit


class Snippet(NamedTuple):
    code: str
    has_headline: bool
    has_rows: bool
    """False if it embeds only the R factor, and so cannot draw mini-batches."""
    reads_cleaned_csv: bool


class NormalEquations(NamedTuple):
    """`(XᵀX + penalty·D) w = Xᵀy`, where the diagonal matrix D has 1 for a slope and 0 for the intercept."""

    fit_name: str
    penalty: float
    is_scaled: bool
    matrices: list[list[list[float]]] | None
    """XᵀX + penalty·D, w and Xᵀy; None if they are too large to print."""


class WorkingData(NamedTuple):
    has_intercept: bool
    total_weight: float
    descent: DescentFit | None
    term_names: list[str]
    """The names of `descent.columns`."""
    early_batches: list[list[int]]
    """The training rows, counted from 1, of each of `descent.early_steps`; empty if they are not listed."""
    normal_equations: list[NormalEquations]
    """Those of a ridge headline and of a penalised descent, then those of least squares."""
    snippet: Snippet | None


SECTION = Section[WorkingData]("working", "Working", list_scripts=lambda _: ("working.js",))
