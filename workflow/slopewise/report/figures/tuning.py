"""Figures against a tuned value: a penalty, or the value of `vary`."""

import numpy as np

from slopewise.narrative.answer import MODEL_NAMES, SPLIT_NAMES
from slopewise.narrative.formatting import format_number
from slopewise.report.plotting.chart import Chart, Line
from slopewise.report.plotting.style import BLUE, GREEN, MUTED, ORANGE, RED, SKY
from slopewise.schemas.estimates import PenalisedFit
from slopewise.schemas.results import Results
from slopewise.utils.serialization import FloatArray

_MAX_PATHS = 25
_LABELLED_PATH_STYLES = ((BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (SKY, "-"))


def set_value_axis(chart: Chart, values: FloatArray, selected: float) -> FloatArray:
    """Set the x axis for the ascending `values`, mark `selected`, and return the x coordinates of `values`.

    Values that span orders of magnitude get a log scale or, if one is not positive, equal spacing.
    """
    positive, positions = values[values > 0], values
    if len(positive) and positive[-1] >= 50 * positive[0]:
        if len(positive) == len(values):
            chart.x.set_log_scale()
        else:
            positions = np.arange(len(values), dtype=float)
            selected = float(np.interp(selected, values, positions))
            chart.x.set_ticks(positions.tolist(), [format_number(value, 3) for value in values])
    elif len(values) <= 12 and not (values % 1).any():
        chart.x.set_ticks(values.tolist(), [format_number(value) for value in values])
    if selected > 0 or not chart.x.is_log:
        chart.add_layer(Line(selected, None, RED, "--", width=1.2))
    return positions


def draw_rmse_curves(chart: Chart, x: FloatArray, train_rmse: FloatArray, split_rmse: FloatArray, split: str) -> None:
    """Draw the RMSE on the training rows and on `split`, and say in the caption if the y axis is logarithmic."""
    circle, square = ("o", "s") if len(x) < 20 else ("", "")
    chart.add_layer(Line(x, split_rmse, BLUE, marker=circle, marker_size=4, label=SPLIT_NAMES[split]))
    chart.add_layer(Line(x, train_rmse, ORANGE, "--", marker=square, marker_size=4, label="Training rows"))
    if 0 < 20 * np.nanmin([train_rmse, split_rmse]) < np.nanmax([train_rmse, split_rmse]):
        chart.y.set_log_scale()
        chart.add_caption("The error is on a log scale.")


def _describe_penalty(fit: PenalisedFit) -> str:
    if not fit.penalty and fit.penalties[0] > 0:
        return "The penalty used is 0."
    return f"The dashed line is the penalty {'chosen' if fit.chosen_by else 'given'}, {format_number(fit.penalty, 3)}."


def draw_penalty_path(name: str, fit: PenalisedFit, slope_names: dict[int, str]) -> Chart:
    """Draw the scaled weights against the penalty. `slope_names` has the penalised terms, by column index."""
    chart = Chart(f"The {name} path", "penalty", "weight of the scaled term")
    x = set_value_axis(chart, fit.penalties, fit.penalty)
    slopes = np.array(list(slope_names))
    magnitudes = abs(fit.scaled_weights[slopes]) + 1e-9 * abs(fit.path[:, slopes]).max(axis=0)
    largest = slopes[np.argsort(-magnitudes, kind="stable")[:_MAX_PATHS]]
    chart.add_layer(Line(x, fit.path.T[largest[len(_LABELLED_PATH_STYLES) :]], MUTED, width=0.8, alpha=0.6))
    for column, (colour, style) in zip(largest, _LABELLED_PATH_STYLES, strict=False):
        chart.add_layer(Line(x, fit.path[:, column], colour, style, label=slope_names[column]))
    chart.add_caption("A growing penalty shrinks the weights towards zero.", _describe_penalty(fit))
    if zero_count := int(np.count_nonzero(fit.scaled_weights[slopes] == 0)):
        chart.add_caption(f"It sets {zero_count:,} of the {len(slopes):,} slopes to exactly zero.")
    if len(largest) < len(slopes):
        chart.add_caption(f"The {len(largest)} largest are drawn.")
    return chart


def draw_penalty_error(name: str, fit: PenalisedFit, results: Results) -> Chart:
    metrics = results.models.to_dict()[name].metrics
    chart = Chart(f"{MODEL_NAMES[name]}: the error at each penalty", "penalty", f"RMSE of {results.target}")
    chart.add_caption("A penalty always costs accuracy on the training rows, and may gain some on others.")
    chart.add_caption(_describe_penalty(fit))
    if fit.chosen_by == "cv" and (nested_cv := metrics.get("cv")):
        chart.add_caption(
            f"Its error here, {format_number(np.nanmin(fit.path_rmse), 3)}, is on the folds that chose it. The scores"
            f" choose again within each fold, which is fairer, and give {format_number(nested_cv.rmse, 3)}."
        )
    x, split = set_value_axis(chart, fit.penalties, fit.penalty), "validation" if "validation" in metrics else "cv"
    draw_rmse_curves(chart, x, fit.path_train_rmse, fit.path_rmse, split)
    return chart
