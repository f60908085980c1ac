"""Direct labels for curves, positioned where each curve is separated from the others and nothing is overlapped."""

from collections.abc import Sequence

import numpy as np

from slopewise.report.plotting.chart import Annotation, Chart, Line
from slopewise.report.plotting.fonts import measure_text_width
from slopewise.report.plotting.style import LINE_HEIGHT, WIDTH
from slopewise.utils.serialization import FloatArray

_SAMPLE_COUNT = 81
_ANCHOR_STRIDE = 2
_MAX_CLEARANCE = 14.0  # points; a larger distance between two curves scores no higher
_LEADER_LENGTHS = np.array([3, 14, 28, 46, 72])  # points
_LEADER_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)


def _resample_curve(points: FloatArray, top: float) -> FloatArray:
    """Return (samples, 2) points at equal arc lengths along the part of the polyline `points` below `top`."""
    starts, steps = points[:-1], np.diff(points, axis=0)
    with np.errstate(all="ignore"):
        fraction_to_top = np.clip((top - starts[:, 1]) / steps[:, 1], 0, 1)
    crossings = starts + np.nan_to_num(fraction_to_top)[:, None] * steps
    vertices = np.vstack([np.stack([starts, crossings], axis=1).reshape(-1, 2), points[-1:]])
    vertices = vertices[vertices[:, 1] <= top + 1e-6]
    arc_lengths = np.cumsum(np.hypot(*np.diff(vertices, axis=0, prepend=vertices[:1]).T))
    positions = np.linspace(0, arc_lengths[-1], _SAMPLE_COUNT)
    return np.column_stack([np.interp(positions, arc_lengths, coordinates) for coordinates in vertices.T])


def add_curve_labels(chart: Chart, curves: Sequence[Line], labels: Sequence[str], floor: float) -> None:
    """Label `curves`, which must start within the view, avoiding each other and a horizontal line at y = `floor`.

    The axes of `chart` must be linear, with their limits set.
    """
    low, high = np.array([chart.x.limits, chart.y.limits]).T
    size = np.array([WIDTH - 70, chart.height - 62], dtype=float)  # a lower bound of the plot area
    units_per_point = (high - low) / size
    polylines = [(chart.get_points(curve) - low) / units_per_point for curve in curves]
    samples = np.array([_resample_curve(polyline, size[1]) for polyline in polylines])
    anchors = samples[:, ::_ANCHOR_STRIDE]
    dx, dy = (anchors[:, :, None, None, axis] - samples[..., axis] for axis in (0, 1))
    squared_distances = dx**2 + dy**2  # (curves, anchors, curves, samples)
    squared_distances[range(len(curves)), :, range(len(curves))] = np.inf
    clearances = np.minimum(np.sqrt(squared_distances.min(axis=(2, 3))), _MAX_CLEARANCE)

    floor_y = (floor - low[1]) / units_per_point[1]
    obstacles = np.vstack([samples.reshape(-1, 2), np.linspace((0, floor_y), (size[0], floor_y), 30)])
    for index in np.argsort(clearances.max(axis=1), kind="stable"):  # the curve with the least clearance first
        half_size = np.array([measure_text_width(labels[index]), LINE_HEIGHT]) / 2
        anchor, leader_end, centre = _find_label_position(anchors[index], clearances[index], half_size, obstacles, size)
        chart.annotations.append(Annotation(labels[index], tuple(low + centre * units_per_point), offset=(0, -3.6)))
        leader = np.linspace(anchor, leader_end, 8)
        x, y = (low + leader[[0, -1]] * units_per_point).T
        chart.add_layer(Line(x, y, curves[index].colour, width=0.7, marker="o", marker_size=3, marked_indices=[0]))
        midline = np.linspace(centre - half_size * (1, 0), centre + half_size * (1, 0), 4)
        obstacles = np.vstack([obstacles, leader, midline - half_size * (0, 1), midline, midline + half_size * (0, 1)])


def _find_label_position(
    anchors: FloatArray, clearances: FloatArray, half_size: FloatArray, obstacles: FloatArray, size: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the start and end of a leader line from one of `anchors`, and the centre of the label at its end.

    `clearances` has each anchor's distance from the other curves. `half_size` is half the label's width and height.
    """
    distance_from_middle = abs(np.linspace(-1, 1, len(anchors)))  # breaks ties between equal clearances
    scores = _MAX_CLEARANCE * clearances / max(clearances.max(), 1e-9) - 2 * distance_from_middle
    candidates = np.argsort(-scores, kind="stable")[:9:3]
    directions = np.column_stack([np.cos(_LEADER_ANGLES), np.sin(_LEADER_ANGLES)])
    leader_ends = anchors[candidates, None, None] + (_LEADER_LENGTHS[:, None, None] + 5) * directions
    centres = leader_ends + (half_size + 1) * directions / abs(directions).max(axis=1, keepdims=True)
    is_covered = (abs(centres[..., :1] - obstacles[:, 0]) < half_size[0] + 3) & (
        abs(centres[..., 1:] - obstacles[:, 1]) < half_size[1] + 2
    )
    is_outside = ((centres < half_size) | (centres > size - half_size)).any(axis=-1)
    # Prefer a short leader from an anchor with a high score, pointing up and to the right.
    costs = _LEADER_LENGTHS[:, None] - 4 * scores[candidates, None, None] - 2 * directions.sum(axis=1)
    overlap_counts = np.count_nonzero(is_covered, axis=-1)
    costs = costs + np.where(overlap_counts, 300 + overlap_counts, 0) + np.where(is_outside, 1e4, 0)
    best = np.unravel_index(costs.argmin(), costs.shape)
    return anchors[candidates[best[0]]], leader_ends[best], centres[best]
