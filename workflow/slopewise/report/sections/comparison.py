"""The models under `compare` or `vary`: their errors and the regression table."""

import numpy as np

from slopewise.narrative.answer import get_target_name
from slopewise.narrative.choice import describe_scoring_rows
from slopewise.report.figures.tuning import draw_rmse_curves, set_value_axis
from slopewise.report.plotting.chart import Chart, Line, NamedCharts
from slopewise.report.plotting.style import BLUE, FOREGROUND, RED
from slopewise.report.sections.section import Section
from slopewise.report.table_files import ComparisonTable
from slopewise.schemas.results import Results

_MAX_DRAWN_MODELS = 20


def _draw_model_errors(_table: ComparisonTable, results: Results) -> NamedCharts:
    comparison = results.comparison
    if not (comparison and comparison.best):
        return
    models = comparison.models
    scored = [name for name, model in models.items() if np.isfinite(model.rmse)]
    best = sorted(scored, key=lambda name: (name != comparison.chosen, models[name].rmse))[:_MAX_DRAWN_MODELS]
    names = [name for name in scored if name in best]
    rmse = np.array([models[name].rmse for name in names])
    folds = np.array([(x, y) for y, name in enumerate(names) for x in models[name].fold_rmse]).reshape(-1, 2)

    chart = Chart("Error on unseen rows", f"RMSE of {get_target_name(results)}", comparison.varied or "")
    chart.add_caption(f"Each model's error {describe_scoring_rows(comparison)}; further left is better.")
    chart.set_row_labels(names)
    if 0 < 20 * rmse.min() < np.nanmax([*rmse, *folds[:, 0]]):
        chart.x.set_log_scale()
        chart.add_caption("The scale is logarithmic.")
    if len(folds):
        chart.add_layer(
            Line(folds[:, 0], folds[:, 1], BLUE, "", alpha=0.7, marker="|", marker_size=9, label="One fold")
        )
        chart.add_caption("The thin marks show its spread over the folds, which are the same for all.")
    label = "Validation rows" if comparison.by == "validation" else "All folds"
    chart.add_layer(Line(rmse, range(len(names)), FOREGROUND, "", marker="o", marker_size=5, label=label))
    if comparison.chosen in names:
        row = names.index(comparison.chosen)
        chart.add_layer(Line(rmse[row], row, RED, "", marker="o", marker_size=11, is_hollow=True, label="Chosen"))
    if len(names) < len(models):
        chart.add_caption(f"The best {len(names)} of the {len(models)} models are drawn.")
    yield "comparison", chart


def _draw_validation_curve(_table: ComparisonTable, results: Results) -> NamedCharts:
    comparison = results.comparison
    if not (comparison and comparison.best and len(set(comparison.values or [])) > 1):
        return
    values = np.array(comparison.values)
    order = np.argsort(values, kind="stable")
    train_rmse, split_rmse = np.array([(model.train_rmse, model.rmse) for model in comparison.models.values()])[order].T
    # A diverged descent would compress the other points to one line.
    is_omitted = np.isnan(split_rmse) | ~(train_rmse <= 1e6 * np.nanmin(split_rmse))
    train_rmse[is_omitted] = split_rmse[is_omitted] = np.nan
    chart = Chart(f"Error against {comparison.varied}", comparison.varied or "", f"RMSE of {get_target_name(results)}")
    chart.add_caption(
        "Where both errors are high, the model underfits. Where the error on unseen rows rises while that on the "
        f"training rows falls, it overfits. The dashed line is the value chosen, {comparison.chosen}."
    )
    x = set_value_axis(chart, values[order], values[list(comparison.models).index(comparison.chosen)])
    draw_rmse_curves(chart, x, train_rmse, split_rmse, comparison.by or "cv")
    yield "vary", chart


SECTION = Section("comparison", "Models", figures=(_draw_model_errors, _draw_validation_curve))
