"""The metrics of every fit on every split, and the learning curve."""

from typing import NamedTuple

from slopewise.narrative.formatting import format_number
from slopewise.report.plotting.chart import Chart, Line, NamedCharts
from slopewise.report.plotting.style import BLUE, ORANGE
from slopewise.report.sections.section import Section
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_count


class LearningCurveData(NamedTuple):
    fit_name: str
    penalty: float | None
    uses_file_order: bool
    """Whether the sizes are 1, 2, … rows in file order, rather than random samples."""
    fit_status: str | None
    """`overfit` or `underfit`, if the diagnostics found that for this fit."""


def _describe_learning_curve(data: LearningCurveData, results: Results) -> str:
    row_count, fit = results.learning_curve[-1].rows, "least squares"
    if data.penalty is not None:
        fit = f"the {data.fit_name} fit, with the penalty {format_number(data.penalty, 3)},"
    if not (validation := results.models.ols.metrics.get("validation")):
        row_text = format_count(row_count, "row")
        return f"The error of {fit} on ever more rows, up to {row_text}. Unseen rows: held-out folds."
    subsets = "the first 1, 2, …" if data.uses_file_order else "ever larger samples"
    return (
        f"The error of {fit} on {subsets} of the {format_count(row_count, 'training row')}, up to all of them."
        f" Unseen rows: the {format_count(validation.rows, 'validation row')}."
    )


def _draw_learning_curve(data: LearningCurveData, results: Results) -> NamedCharts:
    points = results.learning_curve
    if len(points) < 2:
        return
    sizes, last = [point.rows for point in points], points[-1]
    chart = Chart("Would more data help?", "training rows", f"RMSE of {results.target}")
    if sizes[-1] > 30 * sizes[0]:
        chart.x.set_log_scale()
    unseen_rmse, train_rmse = [point.validation_rmse for point in points], [point.train_rmse for point in points]
    chart.add_layer(Line(sizes, unseen_rmse, BLUE, marker="o", marker_size=4, label="Unseen rows"))
    chart.add_layer(Line(sizes, train_rmse, ORANGE, "--", marker="s", marker_size=4, label="Its own rows"))
    baseline_rmse = max(metrics.rmse for metrics in results.baseline.metrics.values())
    max_y = max(4 * last.validation_rmse, 4 * last.train_rmse, 2 * baseline_rmse)
    chart.y.set_limits(0, min(chart.y.limits[1], max_y) or 1)
    chart.add_caption(_describe_learning_curve(data, results))
    if any(rmse > max_y for rmse in unseen_rmse):
        chart.add_caption("The largest errors lie above the chart.")
    if data.fit_status == "overfit":
        chart.add_caption("It overfits: more rows, fewer terms or more of a penalty would bring the curves together.")
    elif data.fit_status == "underfit":
        chart.add_caption("More rows would not mend what the checks found: the model needs better terms.")
    elif last.validation_rmse > 1.1 * last.train_rmse:
        chart.add_caption("The curves are still apart: more rows could narrow that gap.")
    else:
        chart.add_caption("The curves have met: further rows like these have little to add.")
    yield "learning-curve", chart


SECTION = Section("metrics", "Metrics", figures=(_draw_learning_curve,))
