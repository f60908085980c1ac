"""Estimates with their intervals, one in each row: average effects, marginal means and pairwise differences."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from slopewise.report.figures.captions import describe_drawn_fit, describe_interval_errors
from slopewise.report.plotting.chart import Chart, Line, NamedCharts
from slopewise.report.plotting.style import BLUE, MUTED
from slopewise.schemas.fits import Effect, Interval
from slopewise.schemas.linear_tests import PairwiseContrast
from slopewise.schemas.results import Results

_MAX_DRAWN_EFFECTS = 12
_MAX_DRAWN_PAIRS = 28


def _draw_intervals(chart: Chart, intervals: Mapping[str, Sequence[float]]) -> bool:
    """Draw each (estimate, lower, upper) in a labelled row, and return whether any has bounds."""
    values, y = np.array(list(intervals.values())).reshape(-1, 3), np.arange(len(intervals))
    chart.add_layer(Line(values[:, 1:], y[:, None], BLUE))
    chart.add_layer(Line(values[:, 0], y, BLUE, "", marker="o", marker_size=5))
    chart.set_row_labels(list(intervals))
    return bool(np.isfinite(values[:, 1]).any())


def _standardise_interval(effect: Effect) -> list[float]:
    interval, size = effect.per_log or effect, effect.standardised
    margin = abs((interval.upper - interval.estimate) * size / (interval.estimate or math.nan))
    return [size, size - margin, size + margin]


def draw_effect_sizes(results: Results, ranked_effects: list[str], notes: list[str]) -> NamedCharts:
    """Draw average effects rather than coefficients: with an interaction, a coefficient can have the opposite sign."""
    ols = results.models.ols
    effects = (ols.stated or ols).effects if results.has_diverged else results.stated_effects
    effects = {name: effect for name, effect in effects.items() if math.isfinite(effect.standardised)}
    if len(effects) < 2:
        return
    names = [name for name in ranked_effects if name in effects][:_MAX_DRAWN_EFFECTS]
    chart = Chart("Which features matter most", "standardised average effect", "")
    chart.add_layer(Line(0, None, MUTED, width=1))
    chart.add_caption(
        f"The average change in {results.target}, in standard deviations, for one standard deviation of each feature"
        f"{' or level' if any(effects[name].level for name in names) else ''}."
    )
    if _draw_intervals(chart, {name: _standardise_interval(effects[name]) for name in names}):
        chart.add_caption(f"{_describe_lines(results)}: across zero, even the sign is in doubt.")
    chart.add_caption(*notes)
    if len(names) < len(effects):
        chart.add_caption(f"These are the leading {len(names)} of {len(effects)} effects.")
    chart.add_caption(describe_drawn_fit(results))
    yield "coefficients", chart


def _describe_lines(results: Results) -> str:
    return f"Lines are {results.confidence_label} intervals{describe_interval_errors(results)}"


def _select_estimable(rows: Mapping[str, Interval | PairwiseContrast]) -> dict[str, Sequence[float]]:
    return {name: (row.estimate, row.lower, row.upper) for name, row in rows.items() if math.isfinite(row.estimate)}


def draw_contrasts(_: object, results: Results) -> NamedCharts:
    ols = results.models.ols.stated or results.models.ols
    for rank, (factor, contrasts) in enumerate((ols.contrasts or {}).items(), 1):
        if means := _select_estimable((ols.marginal_means or {})[factor]):
            chart = Chart(f"Marginal means by {factor}", f"mean {results.target}", "")
            chart.add_caption(
                f"The model's mean at each level of {factor}, averaged equally over any other factors' levels."
            )
            if _draw_intervals(chart, means):
                chart.add_caption(
                    f"{_describe_lines(results)}. Two that overlap can still differ: see the differences."
                )
            yield f"means-{rank}", chart

        if pairs := _select_estimable(contrasts):
            largest = set(sorted(pairs, key=lambda name: -abs(pairs[name][0]))[:_MAX_DRAWN_PAIRS])
            chart = Chart(f"Differences by {factor}", f"difference in {results.target}", "")
            chart.add_caption("Each level's marginal mean minus another's.")
            if _draw_intervals(chart, {name: pair for name, pair in pairs.items() if name in largest}):
                chart.add_caption(
                    f"Lines are simultaneous {results.confidence_label} intervals, by Tukey's method: one that excludes"
                    " zero marks a pair that differs."
                )
            if len(largest) < len(pairs):
                chart.add_caption(f"These are the largest {len(largest)} of {len(pairs)} differences.")
            chart.add_layer(Line(0, None, MUTED, width=1))
            yield f"contrasts-{rank}", chart
