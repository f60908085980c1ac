"""The tables of the ANOVA, the marginal means, the contrasts and the hypotheses, rounded for the page and for LaTeX."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from slopewise.narrative.formatting import format_number, format_number_to_margin, format_p_value
from slopewise.report.latex import escape_latex, format_latex_table
from slopewise.schemas.results import Results
from slopewise.schemas.tables import build_test_rows


class TextTable(NamedTuple):
    """The first column is text, and the others are numbers."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def _format_cell(row: Mapping[str, Any], key: str) -> str:
    value, statistic = row[key], key.removeprefix("sequential_")
    if math.isnan(value):
        return "not estimable" if key == "estimate" and "factor" in row else ""
    if statistic == "p":
        return format_p_value(value)
    if statistic in ("estimate", "lower", "upper"):
        return format_number_to_margin(value, row["standard_error"])
    return format_number(value, 5 if statistic in ("ss", "ms") else 4 if statistic == "f" else 3)


def _has_equal_sums_of_squares(row: Mapping[str, Any]) -> bool:
    """Compare the unrounded values: a tie such as 4.27695 can round either way."""
    is_close = math.isclose(row["ss"], row["sequential_ss"], rel_tol=1e-7)
    return row["df"] == row["sequential_df"] and is_close


def build_text_tables(results: Results, name: str, max_rows: int | None = None) -> list[TextTable]:
    """Return the rounded tables of `tables/{name}.csv`. The ANOVA has two, unless its types agree.

    The page passes `max_rows`. Its tables are shortened to that, and have the standard errors that sentences use.
    """
    rows: list[dict[str, Any]] = build_test_rows(results.models.ols, name, is_stated=bool(max_rows))
    interval = {"standard_error": "Std. error", "lower": f"{results.confidence_label} from", "upper": "to"}

    def build_table(title: str, label_key: str, headings: dict[str, str], factor: str | None = None) -> TextTable:
        selected = [row for row in rows if row.get("factor") == factor]
        if max_rows and len(selected) > max_rows:  # the last rows of an ANOVA are its totals
            selected = selected[: max_rows - 5] + selected[-5:]
            title += f" (shortened; tables/{name}.csv has all rows)"
        cells = [[row[label_key], *(_format_cell(row, key) for key in headings)] for row in selected]
        return TextTable(title, [label_key.capitalize(), *headings.values()], cells)

    if not rows:
        return []
    if name == "anova":
        headings = {"df": "df", "ss": "Sum of squares", "ms": "Mean square", "f": "F", "p": "p"}
        if all(_has_equal_sums_of_squares(row) for row in rows):
            return [build_table("Type II and sequential (type I) sums of squares, which agree here", "term", headings)]
        sequential_headings = {f"sequential_{key}": heading for key, heading in headings.items()}
        return [
            build_table("Type II: each term after all others that do not contain it", "term", headings),
            build_table("Sequential (type I): each term after those above it", "term", sequential_headings),
        ]
    if name == "hypotheses":
        headings = {"df": "df", "f": "F", "p": "p", "estimate": "Left − right", **interval}
        return [build_table("Linear hypotheses", "hypothesis", headings)]
    title, label_key, headings = f"Marginal means of {results.target}", "level", {"estimate": "Mean", **interval}
    if name == "contrasts":
        title, label_key = "Differences, with Tukey's adjustment,", "contrast"
        headings = {"estimate": "Difference", **interval, "t": "t", "p": "p"}
    factors = dict.fromkeys(row["factor"] for row in rows)
    return [build_table(f"{title} by {factor}", label_key, headings, factor) for factor in factors]


def format_tests_latex(results: Results, name: str) -> str:
    """Return each table of `tables/{name}.tex` as a paragraph with its title, followed by a `tabular`."""
    tables = build_text_tables(results, name)
    return "\n".join(
        f"{escape_latex(title)}\n\n{format_latex_table(headings, rows)}" for title, headings, rows in tables
    )
