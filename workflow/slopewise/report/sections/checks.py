"""The residual plots of least squares."""

from typing import NamedTuple

import numpy as np

from slopewise.report.figures.captions import describe_sample
from slopewise.report.plotting.chart import Annotation, Chart, Dots, Line, NamedCharts
from slopewise.report.plotting.fonts import elide_text
from slopewise.report.plotting.style import MUTED, ORANGE, RED
from slopewise.report.sections.section import Section
from slopewise.schemas.results import Results
from slopewise.utils.serialization import Array, FloatArray


class ResidualSample(NamedTuple):
    """The sampled training rows. Each array but `uniform_indices` has one entry for each."""

    fitted: Array
    residuals: Array
    standardised: Array
    normal_quantiles: Array
    leverage: Array
    uniform_indices: Array
    """The rows of the uniform sample. The other rows were sampled for being extreme."""
    outlier_labels: dict[int, str]
    influence_labels: dict[int, str]
    """The names of the rows with the largest standardised residuals and Cook's distances, by row index."""
    term_count: int


class ResidualSeries(NamedTuple):
    """Residuals in ascending order of the column `order_by`."""

    order_by: str
    is_date: bool
    times: Array
    residuals: Array
    is_held_out: Array


class ChecksData(NamedTuple):
    sample: ResidualSample | None = None
    """None if the fit is exact."""
    series: ResidualSeries | None = None
    influential_rows: list[tuple[str, list[float]]] = []
    """By descending Cook's distance, each row's name and its numbers in observations.csv."""


def _draw_residual_plots(data: ChecksData, results: Results) -> NamedCharts:
    if sample := data.sample:
        charts = {
            "residuals": _draw_residuals_against_fitted(sample, results),
            "qq": _draw_normal_qq(sample),
            "scale-location": _draw_scale_location(sample, results),
        }
        if not np.isnan(sample.leverage).any():  # they are unknown with several absorbed factors
            charts["leverage"] = _draw_leverage(sample, results)
        for name, chart in charts.items():
            chart.add_caption(describe_sample(len(sample.fitted), results))
            yield name, chart
    if data.series:
        yield "residuals-over-time", _draw_residual_series(data.series, results)


def _draw_residuals_against_fitted(sample: ResidualSample, results: Results) -> Chart:
    x, y, uniform = sample.fitted, sample.residuals, sample.uniform_indices
    chart = Chart("Residuals against fitted", f"predicted {results.target}", "residual")
    chart.add_caption("Look for an even band around zero. A bend is a curve that the model misses.")
    _draw_labelled_scatter(chart, x, y, sample.outlier_labels)
    chart.add_layer(Line(None, 0, MUTED, width=1))
    _draw_binned_means(chart, x[uniform], y[uniform])
    chart.add_caption(_format_finding_reference(results, "nonlinear"))
    return chart


def _draw_normal_qq(sample: ResidualSample) -> Chart:
    x = sample.normal_quantiles
    chart = Chart("Normal Q–Q", "quantile of the normal distribution", "standardised residual")
    chart.add_caption("Normal errors follow the line.")
    chart.add_caption("Ends that peel away are heavy tails, which prediction intervals understate.")
    _draw_labelled_scatter(chart, x, sample.standardised, sample.outlier_labels)
    chart.add_layer(Line([x.min(), x.max()], [x.min(), x.max()], MUTED, width=1))
    return chart


def _draw_scale_location(sample: ResidualSample, results: Results) -> Chart:
    x, y, uniform = sample.fitted, np.sqrt(abs(sample.standardised)), sample.uniform_indices
    chart = Chart("Scale and location", f"predicted {results.target}", "√|standardised residual|")
    chart.add_caption("The dots lie level when errors are equally spread, and slope when they grow or shrink.")
    chart.y.set_limits(0, 1.08 * y.max() or 1)
    _draw_labelled_scatter(chart, x, y, sample.outlier_labels)
    _draw_binned_means(chart, x[uniform], y[uniform])
    chart.add_caption(_format_finding_reference(results, "unequal-variance"))
    return chart


def _draw_leverage(sample: ResidualSample, results: Results) -> Chart:
    """At leverage h, Cook's distance is 0.5 where the standardised residual is `±√(0.5·terms·(1 − h) / h)`."""
    chart = Chart("Leverage and influence", "leverage", "standardised residual")
    chart.add_caption("Rows on the right have unusual features. The labelled rows pull hardest on the fit.")
    _draw_labelled_scatter(chart, sample.leverage, sample.standardised, sample.influence_labels)
    chart.x.set_limits(0, chart.x.limits[1])
    chart.y.set_limits(*chart.y.limits)
    grid = np.linspace(0, min(1, chart.x.limits[1]), 60)[1:]
    contour = np.sqrt(0.5 * sample.term_count * (1 - grid) / grid)
    if contour[-1] < max(map(abs, chart.y.limits)):
        chart.add_layer(Line(grid, [contour, -contour], RED, "--", width=1))
        chart.add_caption("The dashed curves mark a Cook's distance of 0.5.")
    chart.add_caption(_format_finding_reference(results, "influential"))
    return chart


def _draw_residual_series(series: ResidualSeries, results: Results) -> Chart:
    x, y, is_held_out = series.times, series.residuals, series.is_held_out
    chart = Chart("Residuals over time", series.order_by, "residual")
    chart.add_caption("Long runs on one side of zero are a trend or a season that the model misses.")
    chart.add_layer(Line(None, 0, MUTED, width=1))
    chart.add_layer(Dots(x[~is_held_out], y[~is_held_out], total_count=len(x)))
    _draw_binned_means(chart, x, y, max_bin_count=30)
    if is_held_out.any():
        chart.add_layer(Dots(x[is_held_out], y[is_held_out], ORANGE, total_count=len(x)))
        chart.add_caption("Orange rows were held out.")
    chart.add_caption(_format_finding_reference(results, "autocorrelated"))
    if len(x) < results.models.ols.metrics["train"].rows:
        chart.add_caption(f"Drawn from a seeded sample of {len(x):,} rows.")
    if series.is_date:
        chart.x.set_date_ticks()
    return chart


def _format_finding_reference(results: Results, code: str) -> str:
    """Return a caption sentence that refers to the finding `code`, if there is one."""
    finding = results.get_finding(code)
    return f"The checks found: “{finding.title}”." if finding else ""


def _draw_labelled_scatter(chart: Chart, x: FloatArray, y: FloatArray, labels: dict[int, str]) -> None:
    """Draw the points, and those of `labels` that do not overlap an earlier one."""
    chart.add_layer(Dots(x, y))
    normalised = np.column_stack([(values - values.min()) / (np.ptp(values) or 1) for values in (x, y)])
    labelled_rows: list[int] = []
    for row, label in labels.items():
        if (abs(normalised[labelled_rows] - normalised[row]) < (0.3, 0.06)).all(axis=1).any():
            continue
        labelled_rows.append(row)
        text, point = elide_text(label, 130), (x[row], y[row])
        if normalised[row, 0] > 0.6:
            chart.annotations.append(Annotation(text, point, (-5, -2.1), "right", size=8))
        else:
            chart.annotations.append(Annotation(text, point, (5, -2.1), "left", size=8))


def _draw_binned_means(chart: Chart, x: FloatArray, y: FloatArray, max_bin_count: int = 12) -> None:
    """Draw the means of equal-count bins of `x`, if there are at least 20 points."""
    if len(x) >= 20:
        bin_count = int(np.clip(np.sqrt(len(x)) * max_bin_count / 24, 3, max_bin_count))
        bins = np.array_split(np.argsort(x, kind="stable"), bin_count)
        chart.add_layer(Line([x[rows].mean() for rows in bins], [y[rows].mean() for rows in bins], RED))
        chart.add_caption("The red line is a running mean.")


SECTION = Section("checks", "Checks", figures=(_draw_residual_plots,))
