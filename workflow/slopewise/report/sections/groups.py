"""The groups under `by`: a forest plot of each leading coefficient, small multiples, and the stacked table."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from slopewise.narrative.groups import describe_group_errors, select_group_terms
from slopewise.report.plotting.axis import CompactFormatter
from slopewise.report.plotting.chart import Annotation, Chart, Dots, Line, NamedCharts
from slopewise.report.plotting.fonts import elide_text
from slopewise.report.plotting.style import BLUE, HEIGHT, MUTED, RED, SKY, TICK_STEPS, WIDTH
from slopewise.report.sections.section import Section
from slopewise.schemas.results import Results
from slopewise.utils.serialization import Array, FloatArray

MAX_PANELS = 12
_MAX_LABELLED_GROUPS = 25
_MAX_FOREST_PLOTS = 4
_PANEL_WIDTH, _PANEL_HEIGHT = 0.88, 0.76  # of a cell of the grid; the rest holds the gaps and the labels


class GroupPanel(NamedTuple):
    label: str
    points: Array
    """(2, rows): the feature and the modelled target."""
    curve: Array
    """(2, vertices), sorted by the feature."""


class GroupsData(NamedTuple):
    panels: list[GroupPanel]
    """Empty unless the model has a single numeric feature and no fixed effects."""
    feature: str = ""
    is_date: bool = False


def _format_date(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def _create_panel_scale(
    values: FloatArray, size: float, offsets: Sequence[int], format_value: Callable[[float], str], bin_count: int
) -> tuple[Callable[[FloatArray], FloatArray], list[float], list[str]]:
    """Return the map of `values` into `[0, size]`, and the ticks and labels of panels that start at `offsets`.

    A `bin_count` of 0 gives two ticks that are far enough apart for dates.
    """
    margin = 0.06 * (np.ptp(values) or abs(values[0]) or 1)
    low, high = values.min() - margin, values.max() + margin
    ticks = np.asarray(MaxNLocator(bin_count or 1, steps=TICK_STEPS, min_n_ticks=1).tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)] if bin_count else low + np.array([0.23, 0.77]) * (high - low)

    def scale(values: FloatArray) -> FloatArray:
        return np.asarray((values - low) / (high - low) * size)

    positions = [float(offset + position) for offset in offsets for position in scale(ticks)]
    return scale, positions, list(map(format_value, ticks)) * len(offsets)


def _draw_small_multiples(data: GroupsData, results: Results) -> NamedCharts:
    """Draw the panels as the cells of a grid in one pair of axes, whose ticks repeat in each cell."""
    panels, groups = data.panels, results.groups
    if not (panels and groups):
        return
    column_count = min(len(panels), 2 if len(panels) <= 4 or data.is_date else 3)
    row_count = math.ceil(len(panels) / column_count)
    x, y = np.hstack([array for panel in panels for array in (panel.points, panel.curve)])
    format_x, bin_count = (_format_date, 0) if data.is_date else (CompactFormatter(), 7 - column_count)
    scale_x, x_ticks, x_labels = _create_panel_scale(x, _PANEL_WIDTH, range(column_count), format_x, bin_count)
    scale_y, y_ticks, y_labels = _create_panel_scale(y, _PANEL_HEIGHT, range(row_count), CompactFormatter(), 4)
    title = f"{results.target} by {data.feature}, in each {groups.by}"
    chart = Chart(title, data.feature, results.target, max(HEIGHT, 55 + 100 * row_count), has_grid=False)
    for index, panel in enumerate(panels):
        points, curve = panel.points, panel.curve
        left, bottom = index % column_count, row_count - 1 - index // column_count
        right, top = left + _PANEL_WIDTH, bottom + _PANEL_HEIGHT
        chart.add_layer(Line([left, right, right, left, left], [bottom, bottom, top, top, bottom], MUTED, width=0.8))
        chart.add_layer(Dots(left + scale_x(points[0]), bottom + scale_y(points[1]), total_count=4 * len(points[0])))
        chart.add_layer(Line(left + scale_x(curve[0]), bottom + scale_y(curve[1]), RED, width=1.5))
        text = elide_text(panel.label, _PANEL_WIDTH * (WIDTH - 70) / column_count)
        chart.annotations.append(Annotation(text, ((left + right) / 2, top + 0.04)))
    chart.x.set_limits(0, column_count - 0.99 + _PANEL_WIDTH)
    chart.y.set_limits(0, row_count - 0.99 + _PANEL_HEIGHT)
    chart.x.set_ticks(x_ticks, x_labels)
    chart.y.set_ticks(y_ticks, y_labels)
    chart.add_caption("Each group's training rows and its own least-squares fit, all on the same scales.")
    if any(panel.points.shape[1] < groups.fits[panel.label].rows for panel in panels):
        chart.add_caption("A large group shows a sample of its rows.")
    if len(panels) < len(groups.fitted):
        chart.add_caption(f"These are the {len(panels)} largest of {len(groups.fitted):,} groups.")
    yield "groups", chart


def _draw_forest_plots(_data: GroupsData, results: Results) -> NamedCharts:
    groups, ols = results.groups, results.models.ols
    assert groups
    terms = select_group_terms(results, _MAX_FOREST_PLOTS)
    for rank, term in enumerate([term for term in terms if term in ols.leading_terms] or terms, 1):
        fits = {label: fit for label, fit in groups.fitted.items() if math.isfinite(fit.coefficients[term])}
        is_labelled = len(fits) <= _MAX_LABELLED_GROUPS
        values = np.array([(fit.coefficients[term], fit.lower[term], fit.upper[term]) for fit in fits.values()])
        values = values if is_labelled else values[np.argsort(values[:, 0], kind="stable")]
        (estimates, lower, upper), y = values.T, np.arange(len(fits), dtype=float) + (not is_labelled)
        y_label = groups.by if is_labelled else f"{groups.by}, in order of the coefficient"
        chart = Chart(f"{term} in each {groups.by}", f"coefficient of {term}", y_label)
        chart.add_caption(f"A point is one group's coefficient of {term}.")
        chart.add_layer(Dots(estimates, y))
        if math.isfinite(ols.coefficients[term]):
            chart.add_layer(Line(ols.coefficients[term], None, RED, "--", width=1.2, label="Pooled model"))
        if is_labelled:
            chart.set_row_labels(list(fits))
        if np.isfinite(upper - lower).any():
            colour, width = (BLUE, 1.6) if is_labelled else (SKY, min(1.2, 250 / len(fits)))
            chart.add_layer(Line(values[:, 1:], y[:, None], colour, width=width, z_order=0))
            chart.add_caption(f"Lines are {results.confidence_label} intervals.", describe_group_errors(results))
            # The huge interval of one tiny group would compress all the others.
            reach = 4 * np.nanmedian(upper - lower) + np.ptp(estimates) / 2
            low, high = estimates.min() - reach, estimates.max() + reach
            if reach and (np.nanmin(lower) < low or np.nanmax(upper) > high):
                chart.x.set_limits(max(low, chart.x.limits[0]), min(high, chart.x.limits[1]))
                chart.add_caption("The widest intervals run past the edge.")
        if len(fits) < len(groups.fits):
            chart.add_caption(f"It is estimated in {len(fits):,} of the {len(groups.fits):,} groups.")
        yield f"groups-{rank}", chart


SECTION = Section("groups", "Groups", figures=(_draw_small_multiples, _draw_forest_plots))
