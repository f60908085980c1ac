"""The paths of gradient descent on the contours of its cost."""

from collections.abc import Mapping, Sequence

import numpy as np

from slopewise.config.estimators import Scaling
from slopewise.narrative.descent import BEHAVIOUR_LABELS
from slopewise.narrative.formatting import format_number
from slopewise.report.plotting.chart import Chart, Line
from slopewise.report.plotting.style import BLUE, FOREGROUND, GREEN, MUTED, ORANGE, RED, SKY
from slopewise.schemas.descent import MAX_ROUND_ELONGATION, ContourPlane, DescentFit, DescentRun
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import format_count

RUN_COLOURS = (ORANGE, GREEN, SKY, FOREGROUND, MUTED, BLUE)
_MARKED_STEP_COUNT = 40
_MAX_DRAWN_STEPS = 300
_ASPECT_RATIO = 1.6
_MAX_RELATIVE_DISTANCE = 4  # the view includes points up to this multiple of the start's distance from the minimum


def draw_descent_path(
    plane: ContourPlane, run: DescentRun, weight_names: Sequence[str], scaling: Scaling, subject: str, note: str
) -> tuple[str, Chart]:
    """Return the name and figure of the path of `run`. `subject` starts the caption, and `note` ends it."""
    path, kind = _thin_path(plane, run), "unscaled" if scaling == "none" else "scaled"
    chart = _create_contour_chart(f"The path, {kind}", plane, weight_names, scaling, [path])
    rate = format_number(run.learning_rate, 3)
    colour = RED if run.status == "diverged" else ORANGE if scaling == "none" else BLUE
    _draw_path(chart, path, colour, f"{format_count(run.steps, 'step')} at α = {rate}")
    outcome = f"{subject}, at the rate {rate}: {BEHAVIOUR_LABELS[run.behaviour].lower()}."
    chart.add_caption(outcome, _describe_contours(plane), note)
    return f"path-{kind}", chart


def draw_compared_paths(
    plane: ContourPlane, fits: Mapping[str, DescentFit], weight_names: Sequence[str], scaling: Scaling
) -> Chart:
    paths = [_thin_path(plane, fit.run) for fit in fits.values()]
    chart = _create_contour_chart("The race on the contours", plane, weight_names, scaling, paths)
    for (name, fit), path, colour in zip(fits.items(), paths, RUN_COLOURS, strict=False):
        _draw_path(chart, path, colour, f"{name}, α = {format_number(fit.run.learning_rate, 3)}")
    chart.add_caption(f"Dots mark the first {_MARKED_STEP_COUNT} steps of each run, and its last.")
    chart.add_caption(_describe_contours(plane))
    return chart


def _compute_distances(plane: ContourPlane, points: FloatArray) -> FloatArray:
    """Return `√(2·(cost − minimum cost))` at each of `points`: the distance from the minimum in the Hessian's norm."""
    return np.asarray(np.sqrt(((points - plane.minimum) @ plane.axes) ** 2 @ plane.curvatures))


def _thin_path(plane: ContourPlane, run: DescentRun) -> FloatArray:
    """Return the path, subsampled after its first steps and truncated one step after it last leaves the view."""
    path = run.history.path
    assert path is not None
    distances = _compute_distances(plane, path)
    visible_steps = np.flatnonzero(distances <= _MAX_RELATIVE_DISTANCE * distances[0])
    path = path[: visible_steps.max(initial=0) + 2]
    path = path[np.isfinite(path).all(axis=1)]
    later_steps = np.geomspace(1, len(path), _MAX_DRAWN_STEPS).round().astype(int) - 1
    return np.asarray(path[np.union1d(np.arange(min(len(path), _MAX_DRAWN_STEPS // 2)), later_steps)])


def _create_contour_chart(
    title: str, plane: ContourPlane, weight_names: Sequence[str], scaling: Scaling, paths: Sequence[FloatArray]
) -> Chart:
    """Return a chart with the contours and the minimum, whose limits include `paths`."""
    if not plane.spans_all_weights:
        weight_names = [f"weights, along the {direction} direction" for direction in ("flattest", "steepest")]
    prefix = "" if scaling == "none" else "scaled "
    chart = Chart(title, prefix + weight_names[0], prefix + weight_names[1], has_grid=False)

    points = np.vstack(paths)
    distances = _compute_distances(plane, points)
    visible = np.vstack([points[distances <= _MAX_RELATIVE_DISTANCE * distances[0]], plane.minimum])
    centre = (visible.max(axis=0) + visible.min(axis=0)) / 2
    half_size = 0.65 * np.ptp(visible, axis=0) + 1e-9 * abs(plane.minimum).max() + 1e-100
    if plane.elongation < 10 * MAX_ROUND_ELONGATION:  # equal scales, unless the contours would collapse to a line
        half_size = np.maximum(half_size, half_size[::-1] * (_ASPECT_RATIO, 1 / _ASPECT_RATIO))
    chart.x.set_limits(centre[0] - half_size[0], centre[0] + half_size[0])
    chart.y.set_limits(centre[1] - half_size[1], centre[1] + half_size[1])

    angles = np.linspace(0, 2 * np.pi, 121)
    ellipse = np.column_stack([np.cos(angles), np.sin(angles)]) / np.sqrt(plane.curvatures) @ plane.axes.T
    inner_radii = () if plane.elongation < MAX_ROUND_ELONGATION else (1 / 256, 1 / 64)
    radii = distances[0] * np.array([*inner_radii, 1 / 16, 0.2, 0.4, 0.6, 0.8, 1, 1.25])
    x, y = (plane.minimum[axis] + np.outer(radii, ellipse[:, axis]) for axis in (0, 1))
    chart.add_layer(Line(x, y, MUTED, width=0.6, alpha=0.6))
    x, y = plane.minimum
    chart.add_layer(Line(x, y, FOREGROUND, "", marker="*", marker_size=10, label="Minimum", z_order=3))
    return chart


def _draw_path(chart: Chart, path: FloatArray, colour: str, label: str) -> None:
    (x, y), steps = path.T, sorted({*range(min(len(path), _MARKED_STEP_COUNT + 1)), len(path) - 1})
    chart.add_layer(Line(x, y, colour, width=1.2, marker="o", marker_size=3.2, marked_indices=steps, label=label))


def _describe_contours(plane: ContourPlane) -> str:
    text = "The contours of equal cost are nearly round, so the gradient points nearly at the minimum."
    if plane.elongation >= MAX_ROUND_ELONGATION:
        elongation = format_number(plane.elongation, 2)
        text = f"The contours of equal cost form a valley {elongation} times as long as it is wide."
    if plane.elongation >= 10 * MAX_ROUND_ELONGATION:
        text += " The two axes are not to the same scale."
    if not plane.spans_all_weights:
        text += " Of all the directions, the steepest and the flattest are shown."
    return text
