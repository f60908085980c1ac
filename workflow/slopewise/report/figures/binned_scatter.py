"""The binned scatter plot of a model with fixed effects."""

import numpy as np

from slopewise.diagnostics.binned_scatter import BinnedScatter
from slopewise.narrative.formatting import format_number
from slopewise.report.figures.captions import describe_interval_errors
from slopewise.report.plotting.chart import Band, Chart, Dots, Line
from slopewise.report.plotting.style import RED
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_count, format_list


def draw_binned_scatter(bins: BinnedScatter, results: Results) -> Chart:
    ols, term = results.models.ols, bins.term
    inference, slope = ols.stated or ols, ols.coefficients[term]
    title = f"{results.target} by {term}, within the fixed effects"
    chart = Chart(title, f"{term}, net of the effects", f"{results.target}, net of the effects")
    x = np.array([min(bins.x.min(), 0), 0, max(bins.x.max(), 0)])
    chart.add_layer(Line(x, slope * x, RED))
    chart.add_layer(Dots(bins.x, bins.y))
    other_terms = " and the other terms" if np.isfinite(list(ols.coefficients.values())).sum() > 1 else ""
    chart.add_caption(
        f"What is left of each after removing the effects of {format_list(ols.absorbed or ())}{other_terms}. The points"
        f" are the {'weighted ' if results.weights else ''}means of {format_count(len(bins.x), 'bin')} of the training"
        f" rows. The line's slope is the least-squares coefficient, {format_number(slope, 3)}."
    )
    if np.isfinite(margin := inference.upper[term] - slope):
        chart.add_layer(Band(x, np.outer([slope - margin, slope + margin], x), RED, alpha=0.15))
        chart.add_caption(f"The band spans its {results.confidence_label} interval{describe_interval_errors(results)}.")
    return chart
