"""A chart as a matplotlib figure, for PNG and PDF files and for `Run.figures`."""

import io
import warnings
from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from slopewise.report.plotting.chart import Band, Chart, Dots, Layer
from slopewise.report.plotting.fonts import is_glyph_missing
from slopewise.report.plotting.layout import Layout
from slopewise.report.plotting.style import (
    FIGURE_PADDING,
    FONT,
    LINE_HEIGHT,
    MIN_LEFT_MARGIN,
    TICK_PAD,
    WIDTH,
    use_report_style,
)

_POINTS_PER_INCH = 72


class NotebookFigure(Figure):
    """A matplotlib figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=130)

    def to_bytes(self, file_format: str, dpi: int = 300) -> bytes:
        """Return a PNG or PDF file without date or version metadata, so that its bytes are reproducible."""
        buffer = io.BytesIO()
        omitted_keys = ["Software"] if file_format == "png" else ["Creator", "Producer", "CreationDate"]
        with use_report_style():
            self.savefig(buffer, format=file_format, dpi=dpi, metadata=dict.fromkeys(omitted_keys))
        return buffer.getvalue()


@use_report_style()
def create_matplotlib_figure(chart: Chart, layout: Layout) -> NotebookFigure:
    height, (left, right, top, bottom, legend) = chart.height, layout
    figure = NotebookFigure((WIDTH / _POINTS_PER_INCH, height / _POINTS_PER_INCH), dpi=150)
    axes = figure.add_axes((left / WIDTH, 1 - bottom / height, (right - left) / WIDTH, (bottom - top) / height))
    axes.set(xscale="log" if chart.x.is_log else "linear", xlim=chart.x.limits, xlabel=chart.x.label)
    axes.set(yscale="log" if chart.y.is_log else "linear", ylim=chart.y.limits, ylabel=chart.y.label)
    axes.grid(chart.has_grid)
    for target, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        target.set(major_locator=axis.locator, major_formatter=axis.formatter, minor_locator=NullLocator())
        target.set_zorder(-1)  # the grid is below every layer, as in the SVG
        for label in target.get_ticklabels():  # creates the ticks now, so that the caller's rcParams do not style them
            label.set_parse_math(False)
    y_label_height = LINE_HEIGHT * len(chart.y.label.splitlines())
    axes.xaxis.set_label_coords(0.5, -(2 * TICK_PAD + LINE_HEIGHT) / (bottom - top))
    axes.yaxis.set_label_coords((FIGURE_PADDING + y_label_height - left) / (right - left), 0.5)

    artists = {id(layer): _draw_layer(axes, chart, layer) for layer in chart.layers}
    for text, point, offset, alignment, size in chart.annotations:
        axes.annotate(text, point, offset, textcoords="offset points", fontsize=size, ha=alignment)
    if entries := [entry for column in legend for entry in column.entries]:
        axes.legend(
            [artists[id(line)] for line, _ in entries],
            [label for _, label in entries],
            loc="upper left",
            bbox_to_anchor=(MIN_LEFT_MARGIN / WIDTH, 1 - FIGURE_PADDING / height),
            bbox_transform=figure.transFigure,
            ncols=len(legend),
            borderaxespad=0,
            borderpad=0,
        )
    _add_fallback_fonts(figure.findobj(Text))
    return figure


def _draw_layer(axes: Axes, chart: Chart, layer: Layer) -> Artist:
    if isinstance(layer, Band):
        return axes.fill_between(layer.x, *layer.y, color=layer.colour, alpha=layer.alpha, lw=0, zorder=layer.z_order)
    if isinstance(layer, Dots):
        size, alpha, _ = layer.appearance
        return axes.scatter(layer.x, layer.y, size**2, layer.colour, alpha=alpha, linewidths=0, zorder=layer.z_order)
    [line] = axes.plot(*chart.get_points(layer).T, color=layer.colour, alpha=layer.alpha, zorder=layer.z_order)
    line.set(linestyle=layer.style, linewidth=layer.width, label=layer.label)
    line.set(marker=layer.marker, markersize=layer.marker_size, markevery=layer.marked_indices)
    line.set_fillstyle("none" if layer.is_hollow else "full")
    return line


@cache
def _find_font_family(character: str) -> str | None:
    """Return the first installed font family that has `character`, preferring sans-serif families."""
    installed = (font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort"))
    for font in sorted(installed, key=lambda font: ("Sans" not in font.name, font.name)):
        try:
            if font_manager.get_font(font_manager.FontPath(font.fname, font.index)).get_char_index(ord(character)):
                return font.name
        except (OSError, RuntimeError):  # matplotlib's cache can list a font that was uninstalled
            continue
    return None


def _add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Add installed fonts to `texts` for the characters that `FONT` lacks, and warn about those that no font has."""
    unsupported: dict[str, None] = {}
    for text in texts:
        families = {character: _find_font_family(character) for character in filter(is_glyph_missing, text.get_text())}
        text.set_fontfamily([FONT, *dict.fromkeys(filter(None, families.values()))])
        unsupported |= {character: None for character, family in families.items() if not family}
    if unsupported:
        warnings.warn(
            f"matplotlib has no font for the characters '{''.join(unsupported)[:20]}', so PNG and PDF figures show "
            "boxes. Install a font such as Noto Sans and delete matplotlib's font cache, or use the SVG figures.",
            stacklevel=1,
        )
