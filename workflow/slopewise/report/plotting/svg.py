"""A chart as compact SVG, in which text stays text, and y increases downwards.

Colours are presentation attributes, so the page's stylesheet can override them with its colour scheme.
"""

import zlib
from collections.abc import Iterator
from html import escape
from itertools import count

import numpy as np
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from slopewise.report.plotting import style
from slopewise.report.plotting.chart import Band, Chart, Dots, Layer, Line
from slopewise.report.plotting.layout import Layout
from slopewise.report.plotting.style import FONT_SIZE, FOREGROUND, LINE_HEIGHT, MUTED, TICK_PAD, WIDTH
from slopewise.utils.serialization import FloatArray

_PATH_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_TEXT_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_DASH_PATTERNS = {"--": (3.7, 1.6), "-.": (6.4, 1.6, 1, 1.6), ":": (1, 1.65)}  # matplotlib's, in line widths


class SvgWriter:
    def __init__(self, chart: Chart, layout: Layout) -> None:
        self._chart, self._layout = chart, layout
        self._marker_ids = (f"m{zlib.crc32(chart.title.encode()):x}-{index}" for index in count())

    def render(self) -> str:
        chart, (left, right, top, bottom, _) = self._chart, self._layout
        x, y, width, height = (f"{value:.1f}" for value in (left, top, right - left, bottom - top))
        layers = "".join(map(self._format_layer, sorted(chart.layers, key=lambda layer: layer.z_order)))
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'width="{WIDTH}pt" height="{chart.height}pt" viewBox="0 0 {WIDTH} {chart.height}" stroke-linejoin="round" '
            f'font-family="system-ui, sans-serif" font-size="{FONT_SIZE}">'
            f'<rect width="100%" height="100%" fill="{style.BACKGROUND}"/>{"".join(self._iter_axes())}'
            f'<svg x="{x}" y="{y}" width="{width}" height="{height}" viewBox="{x} {y} {width} {height}">{layers}</svg>'
            f"{''.join(self._iter_annotations())}{''.join(self._iter_legend())}</svg>\n"
        )

    def _project_x(self, values: FloatArray | list[float]) -> FloatArray:
        return self._layout.left + self._chart.x.normalize(values) * (self._layout.right - self._layout.left)

    def _project_y(self, values: FloatArray | list[float]) -> FloatArray:
        return self._layout.bottom - self._chart.y.normalize(values) * (self._layout.bottom - self._layout.top)

    def _iter_axes(self) -> Iterator[str]:
        """Yield the grid, the spines, the tick labels and the axis labels."""
        chart, (left, right, top, bottom, _) = self._chart, self._layout
        x_ticks, y_ticks = chart.x.get_ticks(), chart.y.get_ticks()
        x_positions, y_positions = self._project_x(list(x_ticks)), self._project_y(list(y_ticks))
        if chart.has_grid:
            grid = [f"M{x:.1f} {top:.1f}V{bottom:.1f}" for x in x_positions]
            grid += [f"M{left:.1f} {y:.1f}H{right:.1f}" for y in y_positions]
            yield f'<path d="{"".join(grid)}"{_format_stroke(style.GRID, 0.8)}/>'
        yield f'<path d="M{left:.1f} {top:.1f}V{bottom:.1f}H{right:.1f}"{_format_stroke(MUTED, 0.8)}/>'
        for x, label in zip(x_positions, x_ticks.values(), strict=True):
            yield _format_label(label, x, bottom + TICK_PAD, "center", MUTED)
        for y, label in zip(y_positions, y_ticks.values(), strict=True):
            yield _format_label(label, left - TICK_PAD, y - LINE_HEIGHT * len(label.splitlines()) / 2, "right", MUTED)
        yield _format_label(chart.x.label, (left + right) / 2, bottom + 2 * TICK_PAD + LINE_HEIGHT, "center")
        y_label = _format_label(chart.y.label, -(top + bottom) / 2, style.FIGURE_PADDING, "center")
        yield f'<g transform="rotate(-90)">{y_label}</g>'

    def _iter_annotations(self) -> Iterator[str]:
        for text, (x, y), (dx, dy), alignment, size in self._chart.annotations:
            yield _format_text(text, self._project_x([x])[0] + dx, self._project_y([y])[0] - dy, alignment, size=size)

    def _iter_legend(self) -> Iterator[str]:
        left = float(style.MIN_LEFT_MARGIN)
        for entries, width in self._layout.legend:
            for row, (line, label) in enumerate(entries):
                baseline = style.FIGURE_PADDING + (0.76 + 1.25 * row) * FONT_SIZE
                handle = np.array([(0, -0.35), (1.5, -0.35)]) * FONT_SIZE + (left, baseline)
                yield self._format_line(line, handle, handle.mean(axis=0, keepdims=True))
                yield _format_text(label, left + 2 * FONT_SIZE, baseline, "left")
            left += width

    def _format_layer(self, layer: Layer) -> str:
        x, y = self._chart.get_points(layer).T
        points = np.column_stack([self._project_x(x), self._project_y(y)])
        if isinstance(layer, Dots):
            return _format_dots(layer, self._select_visible(points))
        if isinstance(layer, Band):
            return _format_band(layer, points[: len(layer.x)], points[len(layer.x) + 1 :])
        return self._format_line(layer, points, points[layer.marked_indices or slice(None)])

    def _select_visible(self, points: FloatArray) -> FloatArray:
        return np.asarray(points[((points >= 0) & (points <= (WIDTH, self._chart.height))).all(axis=1)])

    def _format_line(self, line: Line, points: FloatArray, marked_points: FloatArray) -> str:
        svg = ""
        if line.style:  # browsers fail to draw very distant points, so the line is cut at the figure's edge
            path = Path(points).cleaned(remove_nans=True, clip=(0, 0, WIDTH, self._chart.height))
            svg = f'<path d="{_format_path(path)}"{_format_stroke(line.colour, line.width, line.alpha, line.style)}/>'
        if line.marker:
            marker, marker_id = MarkerStyle(line.marker), next(self._marker_ids)
            transform = marker.get_transform() + Affine2D().scale(line.marker_size, -line.marker_size)
            shape = _format_path(marker.get_path().cleaned(transform, curves=True))
            paint = _format_stroke(line.colour, 1, line.alpha, fill="none" if line.is_hollow else line.colour)
            positions = self._select_visible(marked_points).tolist()
            uses = "".join(f'<use xlink:href="#{marker_id}" x="{x:.1f}" y="{y:.1f}"/>' for x, y in positions)
            svg += f'<g{paint}><defs><path id="{marker_id}" d="{shape}"/></defs>{uses}</g>'
        return svg


def _format_dots(dots: Dots, points: FloatArray) -> str:
    """Draw round segments of length 0, at a tenth of the bytes of markers. Only separate paths darken an overlap."""
    size, alpha, path_count = dots.appearance
    commands = [f"M{x:g} {y:g}h0" for x, y in points.round(1).tolist()]
    paint = f'{_format_stroke(dots.colour, size, alpha)} stroke-linecap="round"'
    paths = ("".join(commands[index::path_count]) for index in range(path_count))
    return "".join(f'<path d="{path}"{paint}/>' for path in paths if path)


def _format_band(band: Band, lower: FloatArray, upper: FloatArray) -> str:
    """Draw one polygon for each run of points at which both edges are finite."""
    runs = np.ma.clump_unmasked(np.ma.masked_invalid((upper - lower)[:, 1]))
    outlines = (_format_path(Path(np.vstack([lower[run], upper[run][::-1]])).cleaned()) for run in runs)
    return f'<path d="{"".join(outlines)}" fill="{band.colour}" fill-opacity="{band.alpha:g}"/>'


def _format_path(path: Path) -> str:
    """Return the SVG path data of a cleaned `path`, rounded to a tenth of a point."""
    commands, previous_code = [], None
    for code, (x, y) in zip(np.asarray(path.codes).tolist(), np.asarray(path.vertices).round(1).tolist(), strict=True):
        if code == Path.CLOSEPOLY:
            commands.append("z")
        elif code != Path.STOP:
            commands.append(f"{' ' if code == previous_code != Path.MOVETO else _PATH_COMMANDS[code]}{x:g} {y:g}")
        previous_code = code
    return "".join(commands)


def _format_stroke(colour: str, width: float, alpha: float = 1, line_style: str = "-", fill: str = "none") -> str:
    attributes = f' fill="{fill}" stroke="{colour}" stroke-width="{width:.3g}"'
    if alpha < 1:
        attributes += f' stroke-opacity="{alpha:g}"'
    if dashes := _DASH_PATTERNS.get(line_style):
        attributes += f' stroke-dasharray="{" ".join(f"{length * width:.3g}" for length in dashes)}"'
    return attributes


def _format_text(
    text: str, x: float, baseline: float, alignment: str, colour: str = FOREGROUND, size: float = FONT_SIZE
) -> str:
    font_size = "" if size == FONT_SIZE else f' font-size="{size:g}"'
    position = f'x="{x:.1f}" y="{baseline:.1f}" text-anchor="{_TEXT_ANCHORS[alignment]}"'
    return f'<text {position} fill="{colour}"{font_size}>{escape(text)}</text>'


def _format_label(text: str, x: float, top: float, alignment: str, colour: str = FOREGROUND) -> str:
    lines = enumerate(text.splitlines())
    return "".join(_format_text(line, x, top + LINE_HEIGHT * (row + 0.78), alignment, colour) for row, line in lines)
