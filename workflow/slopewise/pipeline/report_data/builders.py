"""The data builder of each section. The larger builders have their own modules."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from slopewise.config.report import describe_unknown_section
from slopewise.diagnostics.learning_curve import MAX_EXHAUSTIVE_ROWS, select_learning_curve_fit
from slopewise.inference.residuals import SampleColumn
from slopewise.pipeline.report_data.checks import build_checks_data
from slopewise.pipeline.report_data.descent import build_descent_data
from slopewise.pipeline.report_data.explore import build_explore_data
from slopewise.pipeline.report_data.fit import build_answer_data, build_fit_data
from slopewise.pipeline.report_data.groups import build_groups_data
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.pipeline.report_data.lab import build_lab_data
from slopewise.pipeline.report_data.predict import build_predict_data
from slopewise.pipeline.report_data.working import build_working_data
from slopewise.report.page import Report
from slopewise.report.plotting.figure import RenderedFigure
from slopewise.report.rendering import MAX_TABLE_ROWS
from slopewise.report.sections.data import TableOverview
from slopewise.report.sections.method import MethodData
from slopewise.report.sections.metrics import LearningCurveData
from slopewise.report.sections.registry import SECTIONS
from slopewise.report.sections.section import Section
from slopewise.report.table_files import ComparisonTable, build_comparison_table
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import format_list, quote, suggest_name

_MAX_HISTOGRAM_BINS = 14
_RAW_ROW_SECTIONS = ("lab", "working")
"""They would present demeaned rows as the data, so fixed effects omit them."""


def build_report(inputs: ReportInputs) -> Report:
    """Compute the data of the sections that the config selects, in its order, and omit those that do not apply."""
    config, user_figures = inputs.chosen.config.report, {}

    @cache
    def get_data(section_id: str) -> object | None:
        is_withheld = inputs.chosen.model.spec.absorption and section_id in _RAW_ROW_SECTIONS
        return None if is_withheld else _DATA_BUILDERS[section_id](inputs)

    @cache
    def draw_figures(section_id: str) -> dict[str, RenderedFigure]:
        specs = SECTIONS[section_id].figures
        data = get_data(section_id) if specs else None
        return Report(inputs.results, config, [(SECTIONS[section_id], data)]).figures if data else {}

    def get_figure(name: str) -> RenderedFigure:
        for figures in map(draw_figures, SECTIONS):
            if name in figures:
                user_figures[name] = figures[name]
                return figures[name]
        names = list(dict.fromkeys(name for section_id in SECTIONS for name in draw_figures(section_id)))
        raise InputError(f"this report has no figure {quote(str(name))}. {suggest_name(str(name), names)}")

    templates = None
    if config.templates:
        from slopewise.report.user_templates import UserTemplates  # imports Jinja2's sandbox

        templates = UserTemplates(Path(config.templates).expanduser(), inputs.results, get_figure)
    user_ids = templates.section_ids if templates else []
    if message := describe_unknown_section(config.sections or [], user_ids):
        raise InputError(f"sections: {message}")
    sections: list[tuple[Section[Any], Any]] = []
    for section_id in config.sections or dict.fromkeys([*SECTIONS, *user_ids]):
        if templates and section_id in user_ids:
            sections.append(templates.render_section(section_id))
        elif (data := get_data(section_id)) is not None:
            sections.append((SECTIONS[section_id], data))
    return Report(inputs.results, config, sections, user_figures)


def _draw_histogram(values: FloatArray, is_categorical: bool) -> str:
    if not is_categorical:
        bin_count = min(max(len(values) // 3, 4), _MAX_HISTOGRAM_BINS)
        values = np.minimum((values - values.min()) / (np.ptp(values) or 1) * bin_count, bin_count - 1)
    counts = np.bincount(values.astype(int))[:_MAX_HISTOGRAM_BINS]
    width, heights = 56 // max(len(counts), 4), np.ceil(20 * counts / counts.max(initial=1)).astype(int).tolist()
    return "".join(f"M{index * width} 20v-{size}h{width - 1}v{size}z" for index, size in enumerate(heights) if size)


def _build_table_overview(inputs: ReportInputs) -> TableOverview:
    model, config, rows = inputs.chosen.model, inputs.chosen.config, inputs.chosen.model.uniform_indices
    used = [column for column in inputs.results.data.columns if column.role != "ignored"]
    used.sort(key=lambda column: column.role, reverse=True)
    listed_names = {*(column.name for column in used[:MAX_TABLE_ROWS]), *config.model.terms.derive}
    histograms, ranges = {}, {}
    for index, variable in [(-1, model.spec.target), *enumerate(model.spec.variables)]:
        if variable.name in listed_names:
            values = model.residuals.sample[rows, SampleColumn.TARGET if index < 0 else SampleColumn.VALUES + index]
            if len(values := values[~np.isnan(values)]):
                histograms[variable.name] = _draw_histogram(values, bool(variable.levels))
        if variable.expression:
            low, high = model.statistics.get_range(index)
            ranges[variable.name] = format_list(variable.levels or [], 4) or variable.format_range(low, high)
    derived = [(name, text, ranges.get(name, "")) for name, text in config.model.terms.derive.items()]
    return TableOverview(config.rows.where, used, derived, histograms, histogram_row_count=len(rows))


def _build_comparison_data(inputs: ReportInputs) -> ComparisonTable | None:
    if not (comparison := inputs.results.comparison):
        return None
    return build_comparison_table(comparison, {name: analysis.fits for name, analysis in inputs.models.items()})


def _build_learning_curve_data(inputs: ReportInputs) -> LearningCurveData:
    model = inputs.chosen.model
    fit_name = select_learning_curve_fit(model)
    return LearningCurveData(
        fit_name=fit_name,
        penalty=None if fit_name == "ols" else model.penalised[fit_name].penalty,
        uses_file_order=model.ols.row_count <= MAX_EXHAUSTIVE_ROWS,
        fit_status=inputs.chosen.diagnostics.fit_status if fit_name == model.headline_name else None,
    )


def _build_method_data(inputs: ReportInputs) -> MethodData:
    ols, settings = inputs.chosen.model.ols, inputs.results.provenance.settings
    return MethodData(
        term_count=len(ols.retained_columns),
        is_refined=ols.refined,
        seed=inputs.chosen.config.rows.seed,
        settings_yaml=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None),
    )


_DATA_BUILDERS: dict[str, Callable[[ReportInputs], object | None]] = {
    "answer": build_answer_data,
    "data": _build_table_overview,
    "explore": build_explore_data,
    "comparison": _build_comparison_data,
    "groups": build_groups_data,
    "fit": build_fit_data,
    "checks": build_checks_data,
    "descent": build_descent_data,
    "lab": build_lab_data,
    "metrics": _build_learning_curve_data,
    "predict": build_predict_data,
    "working": build_working_data,
    "method": _build_method_data,
}
"""By section id. A builder returns None if its section does not apply."""
