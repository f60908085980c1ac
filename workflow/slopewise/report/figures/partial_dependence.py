"""Figures of the sampled rows beside the fit: predicted against observed, and the prediction along one feature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopewise.report.figures.captions import describe_drawn_fit, describe_interval_errors, describe_sample
from slopewise.report.plotting.chart import Band, Chart, Dots, Line
from slopewise.report.plotting.style import BLUE, FOREGROUND, GREEN, MUTED, ORANGE, RED, SKY
from slopewise.schemas.results import Results
from slopewise.utils.serialization import Array, FloatArray
from slopewise.utils.strings import format_list

_MAX_RESIDUAL_SEGMENTS = 300
_FIT_STYLES = {"ols": (MUTED, ":"), "gd": (ORANGE, "--"), "ridge": (SKY, "-."), "lasso": (RED, "-.")}
_DEFAULT_FIT_STYLE = (GREEN, "--")
_INTERACTION_STYLES = ((BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (RED, ":"))


class FitSample(NamedTuple):
    """The sampled training rows, on the modelled scale of the target."""

    fit_name: str
    """The fit that is drawn: the headline fit, or `ols` if that is a descent that diverged."""
    observed: Array
    fitted: Array
    uniform_indices: Array
    """The rows of the uniform sample, in random order. The other rows were sampled for being extreme."""


class Curve(NamedTuple):
    fit_name: str
    label: str | None
    predictions: Array
    """(grid,)."""
    bounds: Array | None = None
    """(2, grid): the confidence interval of the mean."""
    row_mask: Array | None = None
    """The sampled rows to draw with this curve; None for a fit that is shown only for comparison."""


class Interaction(NamedTuple):
    """The interacting feature, for each of whose values there is a curve."""

    name: str
    level_count: int
    is_binned: bool
    """Whether rows are assigned to the curve of the nearest value."""


class FeatureCurves(NamedTuple):
    """The partial dependence of the target on one feature."""

    name: str
    is_date: bool
    is_imputed: bool
    levels: list[str] | None
    grid: Array
    values: Array
    partial_residuals: Array
    """`values` and `partial_residuals` have one entry for each sampled row."""
    curves: list[Curve]
    interaction: Interaction | None
    has_averaged_features: bool
    derived_features: list[str]
    """The features that are computed from this one, and vary with it."""
    related_features: list[str]
    """The averaged features that share a source column with this one."""


def draw_predicted_against_observed(sample: FitSample, results: Results) -> Chart:
    chart = Chart("Predicted against observed", f"predicted {results.target}", f"observed {results.target}")
    segments_note = _draw_residual_segments(chart, sample, sample.fitted)
    chart.add_layer(Dots(sample.fitted, sample.observed))
    limits = [sample.fitted.min(), sample.fitted.max()]
    chart.add_layer(Line(limits, limits, FOREGROUND))
    chart.add_caption(f"A perfect model would put every row on the line. {segments_note}: what the model misses.")
    chart.add_caption(describe_drawn_fit(results), describe_sample(len(sample.fitted), results))
    return chart


def draw_feature_curves(feature: FeatureCurves, sample: FitSample, results: Results, title: str) -> Chart:
    """Draw the curves and the partial residuals. For a model of one feature, those are the observed values."""
    axis_labels = (feature.name, results.target) if feature.levels is None else (results.target, feature.name)
    chart = Chart(title, *axis_labels)
    chart.add_caption(*_describe_curves(feature, results.target))
    if feature.levels is not None:
        _draw_categorical_feature(chart, feature, feature.levels)
    else:
        if not (feature.has_averaged_features or feature.interaction or feature.is_imputed):
            segments_note = _draw_residual_segments(chart, sample, feature.values)
            is_unweighted_ols = sample.fit_name == "ols" and not results.weights
            chart.add_caption(segments_note + (", whose squares the line makes least." if is_unweighted_ols else "."))
        _draw_numeric_feature(chart, feature)
    if feature.curves[0].bounds is not None:
        errors_clause = describe_interval_errors(results)
        estimate = "difference from the average row" if results.models.ols.absorbed else "mean"
        chart.add_caption(f"The shading is the {results.confidence_label} interval of the {estimate}{errors_clause}.")
    chart.add_caption(describe_drawn_fit(results), describe_sample(len(sample.fitted), results))
    return chart


def _draw_residual_segments(chart: Chart, sample: FitSample, x: FloatArray) -> str:
    """Join the observed and fitted values at `x`, and return the start of a caption sentence."""
    rows = sample.uniform_indices[:_MAX_RESIDUAL_SEGMENTS]
    y = np.column_stack([sample.observed, sample.fitted])[rows]
    chart.add_layer(Line(x[rows, None], y, RED, width=0.8, alpha=0.9 if len(rows) < 150 else 0.35, z_order=0))
    return "Vertical segments are the residuals" + (f" of {len(rows)} rows" if len(x) > len(rows) else "")


def _describe_curves(feature: FeatureCurves, target: str) -> Iterator[str]:
    if feature.has_averaged_features:
        yield f"The predicted {target} as {feature.name} changes, averaged over the other features;"
        yield "each dot adds one row's residual."
    if feature.derived_features:
        yield f"What is made from it changes too: {format_list(feature.derived_features)}."
    if feature.related_features:
        yield f"Held too, though made from the same data: {format_list(feature.related_features)}."
    if interaction := feature.interaction:
        yield f"The model lets the effect of {feature.name} depend on {interaction.name}, which the colours show."
        if interaction.is_binned:
            yield "A dot has the colour of the nearest value."
        elif len(feature.curves) < interaction.level_count:
            yield f"Its {len(feature.curves)} commonest levels are drawn."


def _get_curve_style(feature: FeatureCurves, index: int) -> tuple[str, str]:
    """Return the colour and line style of `feature.curves[index]`."""
    if feature.interaction:
        return _INTERACTION_STYLES[index]
    return _FIT_STYLES.get(feature.curves[index].fit_name, _DEFAULT_FIT_STYLE) if index else (FOREGROUND, "-")


def _draw_numeric_feature(chart: Chart, feature: FeatureCurves) -> None:
    x, y = feature.values, feature.partial_residuals
    for index, curve in enumerate(feature.curves):
        colour, style = _get_curve_style(feature, index)
        if (rows := curve.row_mask) is not None:
            chart.add_layer(Dots(x[rows], y[rows], colour if feature.interaction else BLUE, total_count=len(x)))
        if curve.bounds is not None:
            chart.add_layer(Band(feature.grid, curve.bounds, colour if feature.interaction else MUTED, alpha=0.2))
        chart.add_layer(Line(feature.grid, curve.predictions, colour, style, label=curve.label))
    if feature.is_date:
        chart.x.set_date_ticks()


def _draw_categorical_feature(chart: Chart, feature: FeatureCurves, levels: list[str]) -> None:
    """Draw one row for each level. The curves of an interaction are dodged within the row."""
    grid, values = feature.grid, feature.values
    dodge_count = len(feature.curves) if feature.interaction else 1
    dodge_height = 0.7 / dodge_count
    for index, curve in enumerate(feature.curves):
        colour, style = _get_curve_style(feature, index)
        offset = (index - (dodge_count - 1) / 2) * dodge_height if feature.interaction else 0
        centres = np.arange(len(grid))[:, None] + offset
        if curve.row_mask is not None:
            rows, style = curve.row_mask & np.isin(values, grid), "-"
            jitter = 0.7 * dodge_height * compute_jitter(int(rows.sum()))
            x, y = feature.partial_residuals[rows], np.searchsorted(grid, values[rows]) + offset + jitter
            chart.add_layer(Dots(x, y, colour if feature.interaction else BLUE, total_count=len(values)))
        if curve.bounds is not None:
            chart.add_layer(Line(curve.bounds.T, centres, MUTED, width=100 / (len(grid) * dodge_count), alpha=0.3))
        ends = centres + dodge_height * np.array([-0.5, 0.5])
        chart.add_layer(Line(curve.predictions[:, None], ends, colour, style, label=curve.label))
    chart.set_row_labels([levels[int(level)] for level in grid], len(feature.curves))
    chart.add_caption("Each upright mark is a level's prediction.")
    if len(grid) < len(levels):
        chart.add_caption(f"These are the {len(grid)} commonest of {len(levels)} levels.")


def compute_jitter(count: int) -> FloatArray:
    """Return values in [−½, ½). Multiples of the golden ratio are evenly distributed, and need no seed."""
    return np.asarray(np.arange(count) * 0.618 % 1 - 0.5)
