"""The description of a figure: its axes, layers and caption. Sizes and offsets are in points."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slopewise.narrative.formatting import join_sentences
from slopewise.report.plotting.axis import Axis
from slopewise.report.plotting.fonts import measure_text_width, wrap_text
from slopewise.report.plotting.style import BLUE, FONT_SIZE, HEIGHT, LINE_HEIGHT
from slopewise.utils.serialization import FloatArray

_ROW_LABEL_WIDTH = 140


class Line(NamedTuple):
    """`x` and `y` are broadcast. Each row of a matrix is a separate line, and None spans the whole axis."""

    x: ArrayLike | None
    y: ArrayLike | None
    colour: str
    style: str = "-"
    """A line style of matplotlib's, or '' for markers alone."""
    width: float = 1.8
    alpha: float = 1
    marker: str = ""
    marker_size: float = 6
    marked_indices: list[int] | None = None
    is_hollow: bool = False
    label: str | None = None
    """The text in the legend."""
    z_order: int = 2


class Dots(NamedTuple):
    """A scatter plot. `total_count` is the number of dots in the chart, if these are only some of them."""

    x: FloatArray
    y: FloatArray
    colour: str = BLUE
    total_count: int = 0
    z_order: int = 1

    @property
    def appearance(self) -> tuple[float, float, int]:
        """The diameter, the opacity, and the number of SVG paths over which the dots are spread."""
        count = self.total_count or len(self.x)
        return (5.5, 0.75, 1) if count < 150 else (4.2, 0.45, 4) if count < 700 else (3.2, 0.3, 8)


class Band(NamedTuple):
    """The area between the two rows of `y`, of shape (2, len(x))."""

    x: FloatArray
    y: FloatArray
    colour: str
    alpha: float
    z_order: int = 0


class Annotation(NamedTuple):
    text: str
    point: tuple[float, float]
    offset: tuple[float, float] = (0, 0)
    """From `point` to the text's baseline, rightwards and upwards."""
    alignment: Literal["left", "center", "right"] = "center"
    size: float = FONT_SIZE


type Layer = Line | Dots | Band


class Chart:
    def __init__(self, title: str, x_label: str, y_label: str, height: int = HEIGHT, has_grid: bool = True) -> None:
        self.title, self.caption, self.height, self.has_grid = title, "", height, has_grid
        self.x, self.y = Axis(x_label), Axis(y_label)
        self.layers: list[Layer] = []
        self.annotations: list[Annotation] = []

    def add_layer(self, layer: Layer) -> None:
        points = self.get_points(layer)
        points = points[np.isfinite(points).all(axis=1)]
        if layer.x is not None:
            self.x.include_values(points[:, 0])
        if layer.y is not None:
            self.y.include_values(points[:, 1])
        self.layers.append(layer)

    def add_caption(self, *sentences: str) -> None:
        """Append the non-empty `sentences` to the caption."""
        self.caption = join_sentences(self.caption, *sentences)

    def set_row_labels(self, labels: Sequence[str], legend_count: int = 0) -> None:
        """Label y = 0, 1, … from top to bottom, and make room for those rows and `legend_count` legend entries."""
        self.y.set_ticks(range(len(labels)), [wrap_text(label, _ROW_LABEL_WIDTH) for label in labels])
        self.y.set_limits(len(labels) - 0.4, -0.6)
        line_count = 2 if any(measure_text_width(label) > _ROW_LABEL_WIDTH for label in labels) else 1
        self.height = max(HEIGHT, round(65 + legend_count * LINE_HEIGHT + len(labels) * (line_count * LINE_HEIGHT + 3)))

    def get_points(self, layer: Layer) -> FloatArray:
        """Return the (n, 2) data coordinates of `layer`, in which a row of NaN separates two lines."""
        x, y = self.x.limits if layer.x is None else layer.x, self.y.limits if layer.y is None else layer.y
        lines = np.stack(np.broadcast_arrays(*np.atleast_2d(x, y)), axis=-1, dtype=float)
        return np.concatenate([lines, np.full((len(lines), 1, 2), np.nan)], axis=1).reshape(-1, 2)[:-1]


type NamedCharts = Iterator[tuple[str, Chart]]
"""Charts with the stems of their file names."""
