"""The positions of a chart's plot area, ticks and legend, at which no label is clipped or overlaps."""

from typing import NamedTuple

import numpy as np

from slopewise.report.plotting.axis import Axis
from slopewise.report.plotting.chart import Chart, Line
from slopewise.report.plotting.fonts import elide_text, measure_text_width, wrap_text
from slopewise.report.plotting.style import FIGURE_PADDING, FONT_SIZE, LINE_HEIGHT, MIN_LEFT_MARGIN, TICK_PAD, WIDTH

_LEGEND_ROW_HEIGHT = LINE_HEIGHT + 2
_LEGEND_HANDLE_WIDTH = 3.2 * FONT_SIZE  # including the padding on both sides


class LegendColumn(NamedTuple):
    entries: list[tuple[Line, str]]
    width: float


class Layout(NamedTuple):
    """The edges of the plot area, in points from the top left of the figure."""

    left: float
    right: float
    top: float
    bottom: float
    legend: list[LegendColumn]


def compute_layout(chart: Chart) -> Layout:
    """Return the layout, after fixing the limits and ticks of the axes of `chart` and wrapping their labels."""
    legend = _arrange_legend(chart)
    top = 2 * FIGURE_PADDING + _LEGEND_ROW_HEIGHT * (len(legend[0].entries) if legend else 1)
    x_ticks, y_ticks = chart.x.refine_ticks(), chart.y.refine_ticks()
    x_tick_width = max(map(measure_text_width, x_ticks.values()), default=0)
    y_tick_width = max(map(measure_text_width, y_ticks.values()), default=0)
    y_label_height = _wrap_axis_label(chart.y, chart.height - top - 45)
    left = max(FIGURE_PADDING + y_label_height + TICK_PAD + y_tick_width + TICK_PAD, MIN_LEFT_MARGIN)
    right = WIDTH - FIGURE_PADDING - max(x_tick_width / 2, 10)
    x_label_height = _wrap_axis_label(chart.x, right - left)
    bottom = chart.height - (FIGURE_PADDING + x_label_height + TICK_PAD + LINE_HEIGHT + TICK_PAD)

    spacing = (right - left) * abs(np.diff(chart.x.normalize(list(x_ticks)))).min(initial=1)
    if (stride := int((x_tick_width + 3) // spacing) + 1) > 1:
        chart.x.set_ticks(list(x_ticks)[::stride], list(x_ticks.values())[::stride])
    return Layout(left, right, top, bottom, legend)


def _wrap_axis_label(axis: Axis, width: float) -> float:
    """Wrap the label of `axis` to `width` points, and return its height."""
    axis.label = wrap_text(axis.label, width)
    return LINE_HEIGHT * len(axis.label.splitlines())


def _arrange_legend(chart: Chart) -> list[LegendColumn]:
    """Distribute the labelled lines over as many columns as fit, in the order in which matplotlib fills them."""
    max_width, columns = WIDTH - MIN_LEFT_MARGIN, []
    entries = [
        (layer, elide_text(layer.label, max_width - _LEGEND_HANDLE_WIDTH))
        for layer in chart.layers
        if isinstance(layer, Line) and layer.label
    ]
    widths = np.array([measure_text_width(label) + _LEGEND_HANDLE_WIDTH for _, label in entries])
    for column_count in range(len(entries), 0, -1):
        groups = np.array_split(np.arange(len(entries)), column_count)
        columns = [LegendColumn([entries[index] for index in group], widths[group].max()) for group in groups]
        if sum(column.width for column in columns) <= max_width:
            break
    return columns
