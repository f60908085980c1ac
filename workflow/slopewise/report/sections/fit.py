"""The fitted model: its effects, coefficients, tests and penalty paths."""

from dataclasses import dataclass

import numpy as np

from slopewise.diagnostics.binned_scatter import BinnedScatter
from slopewise.report.figures.binned_scatter import draw_binned_scatter
from slopewise.report.figures.intervals import draw_contrasts, draw_effect_sizes
from slopewise.report.figures.partial_dependence import (
    FeatureCurves,
    FitSample,
    draw_feature_curves,
    draw_predicted_against_observed,
)
from slopewise.report.figures.tuning import draw_penalty_error, draw_penalty_path
from slopewise.report.plotting.chart import Chart, NamedCharts
from slopewise.report.sections.section import Section
from slopewise.schemas.estimates import HuberFit, PenalisedFit
from slopewise.schemas.results import Results


@dataclass(frozen=True)
class FitPlotData:
    sample: FitSample
    features: list[FeatureCurves]
    """The leading features, starting with the `focus_count` features under `focus`."""
    focus_count: int
    has_single_feature: bool
    bins: BinnedScatter | None
    """With fixed effects. It replaces the plot of the first of `features`."""


@dataclass(frozen=True)
class FitData(FitPlotData):
    effect_sentences: list[str]
    effect_assumptions: str
    ranked_effects: list[str]
    has_curves: bool
    has_interactions: bool
    penalised_fits: dict[str, PenalisedFit]
    slope_names: dict[int, str]
    """The fitted terms other than the intercept, by column index."""
    huber: HuberFit | None

    @property
    def focus_figure_names(self) -> list[str]:
        return [f"effect-{rank + 1}" for rank in range(self.focus_count)]


def _draw_effect(data: FitPlotData, results: Results, index: int) -> tuple[str, Chart]:
    feature = data.features[index]
    title = f"{results.target} by {feature.name}"
    return f"effect-{index + 1}", draw_feature_curves(feature, data.sample, results, title)


def draw_lead_figure(data: FitPlotData, results: Results) -> NamedCharts:
    """Draw the one figure that `answer` shows."""
    if data.bins:
        yield "partial", draw_binned_scatter(data.bins, results)
    elif data.has_single_feature:
        yield "fit", draw_feature_curves(data.features[0], data.sample, results, "The line through the data")
    elif data.focus_count:
        yield _draw_effect(data, results, 0)
    else:
        yield "fit", draw_predicted_against_observed(data.sample, results)


def _draw_other_fit_figures(data: FitData, results: Results) -> NamedCharts:
    if data.has_single_feature:
        return
    leads_with_feature = bool(data.focus_count or data.bins)
    if leads_with_feature:
        yield "fit", draw_predicted_against_observed(data.sample, results)
    for index in range(leads_with_feature, len(data.features)):
        yield _draw_effect(data, results, index)


def _draw_effect_sizes(data: FitData, results: Results) -> NamedCharts:
    notes = ["Where a curve turns, its rise and fall cancel in the average."] if data.has_curves else []
    if data.focus_count:
        notes.append("The features in focus come first.")
    return draw_effect_sizes(results, data.ranked_effects, notes)


def _draw_penalties(data: FitData, results: Results) -> NamedCharts:
    if not data.slope_names:
        return
    for name, fit in data.penalised_fits.items():
        yield f"{name}-path", draw_penalty_path(name, fit, data.slope_names)
        if np.isfinite(fit.path_rmse).any():
            yield f"{name}-error", draw_penalty_error(name, fit, results)


SECTION = Section[FitData](
    "fit",
    "Fit",
    figures=(draw_lead_figure, _draw_other_fit_figures, _draw_effect_sizes, draw_contrasts, _draw_penalties),
)
