"""The data of the section `explore`."""

from itertools import takewhile

import numpy as np

from slopewise.diagnostics.partial_dependence import PartialDependence, find_most_frequent
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.narrative.formatting import count_distinguishing_digits, format_number, format_number_to_margin
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.report.figures.partial_dependence import compute_jitter
from slopewise.report.rendering import MAX_TABLE_ROWS
from slopewise.report.sections.explore import ExploreData, ScatterPanel
from slopewise.schemas.results import Descriptives
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray, IntArray

_PANEL_COUNT = 4
_MAX_PLOTTED_ROWS = 500
_MAX_PANEL_LEVELS = 6
_MAX_COMMON_PREFIX = 8


def build_explore_data(inputs: ReportInputs) -> ExploreData:
    model, results = inputs.chosen.model, inputs.results
    variables = {variable.name: variable for variable in (*model.variables, model.spec.target)}
    names = list(dict.fromkeys([*results.correlations, *results.descriptives]))[:MAX_TABLE_ROWS]
    rows = model.uniform_indices[:_MAX_PLOTTED_ROWS]
    panels = (_build_panel(model, index, rows) for index in inputs.chosen.ranking.features[:_PANEL_COUNT])
    return ExploreData(
        columns=[(name, _format_summary(variables[name], results.descriptives[name])) for name in names],
        panels=[panel for panel in panels if panel],
        plotted_row_count=len(rows),
    )


def _format_summary(variable: Variable, summary: Descriptives) -> list[str]:
    if variable.is_date:
        mean = round(summary.mean) if summary.max - summary.min > 30 else summary.mean
        mean_text, *range_texts = variable.format_values([mean, summary.min, summary.max])
        return [mean_text, f"{format_number(summary.std)} days", *range_texts]
    mean_text = format_number_to_margin(summary.mean, summary.std)
    return [mean_text, format_number(summary.std), *_format_range(variable, np.array([summary.min, summary.max]))]


def _format_range(variable: Variable, values: FloatArray) -> list[str]:
    low, high = float(values.min()), float(values.max())
    if variable.is_date:
        return variable.format_values([low, high])
    texts = [format_number(value, count_distinguishing_digits([low, high], 4)) for value in (low, high)]
    is_year = low >= 1000 and high < 3000
    return [text.replace(",", "") for text in texts] if is_year else texts


def _normalize(values: FloatArray) -> FloatArray:
    """Map the range of `values` to [0, 1], or a constant to 0.5."""
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full(len(values), 0.5)


def _omit_common_prefix(labels: list[str]) -> list[str]:
    """The page truncates a long label at its end, so labels with a long common start would look equal."""
    word_columns = zip(*(label.split(" ")[:-1] for label in labels), strict=False)
    length = sum(len(words[0]) + 1 for words in takewhile(lambda words: len(set(words)) == 1, word_columns))
    return [f"…{label[length:]}" for label in labels] if labels[1:] and length > _MAX_COMMON_PREFIX else labels


def _build_panel(model: FittedModel, index: int, rows: IntArray) -> ScatterPanel | None:
    """Plot the untransformed target against `model.variables[index]`, in `rows` of the sample that have a value."""
    variable, values = model.variables[index], model.sample_values[index, rows]
    levels = PartialDependence(model, index, []).get_levels(index)
    codes = find_most_frequent(values, _MAX_PANEL_LEVELS)
    is_plotted = np.isin(values, codes) if levels else ~np.isnan(values)
    if not is_plotted.any():
        return None
    values, target = values[is_plotted], model.residuals.sample[rows[is_plotted], SampleColumn.TARGET]
    target_labels = _format_range(model.spec.target, target)
    if levels:
        jitter = 0.6 * compute_jitter(len(values))
        x, y = _normalize(target), (np.searchsorted(codes, values) + 0.5 + jitter) / len(codes)
        x_labels, y_labels = target_labels, _omit_common_prefix([levels[int(code)] for code in codes])
    else:
        x, y = _normalize(values), 1 - _normalize(target)
        x_labels, y_labels = _format_range(variable, values), target_labels[::-1]
    dots = [f"M{round(200 * left)} {round(100 * top)}h.01" for left, top in zip(x.tolist(), y.tolist(), strict=True)]
    return ScatterPanel(variable.name, x_labels, y_labels, dots, len(levels or []))
