"""The run of gradient descent, and the sweep of learning rates."""

from typing import NamedTuple

from slopewise.narrative.descent import format_optimiser_name
from slopewise.report.figures import contours, loss_curves
from slopewise.report.plotting.chart import NamedCharts
from slopewise.report.sections.section import Section
from slopewise.schemas.descent import DescentFit, SweepResult
from slopewise.schemas.results import Results


class DescentData(NamedTuple):
    fit: DescentFit
    sweep: SweepResult
    has_auto_rates: bool
    """Whether the sweep chose its own learning rates."""
    compared_fits: dict[str, DescentFit]
    """The compared models that minimise the same cost function by another descent; empty unless there are two."""
    term_names: list[str]
    """The names of all terms, which `fit.columns` and `ols_columns` index."""
    ols_columns: list[int]
    """The terms on which the scaling trials ran."""

    def get_weight_names(self, columns: list[int]) -> list[str]:
        return [f"slope of {self.term_names[column]}" if column else "intercept" for column in columns]


def _draw_descent_figures(data: DescentData, _results: Results) -> NamedCharts:
    fit, sweep, weight_names = data.fit, data.sweep, data.get_weight_names(data.fit.columns)
    if not fit.run.history.loss[0] > 0:
        return
    penalty_note = "The penalty is on the weights, so scaling moves a penalised minimum." if fit.config.penalty else ""
    trial_note = penalty_note and f"{penalty_note} This comparison therefore has no penalty, unlike the report's run."
    yield "loss", loss_curves.draw_loss_curve(fit)
    yield "sweep-loss", loss_curves.draw_sweep_curves(fit, sweep, data.has_auto_rates)
    yield "sweep", loss_curves.draw_sweep_outcomes(fit, sweep)
    if sweep.scaling_trials:
        yield "scaling", loss_curves.draw_scaling_trials(sweep, trial_note)
    if fit.plane:
        subject = f"This report's own run, of {format_optimiser_name(fit.config)}"
        yield contours.draw_descent_path(fit.plane, fit.run, weight_names, fit.scaling, subject, penalty_note)
    for trial in sweep.scaling_trials:
        if trial.plane and (trial.scaling == "none") != (fit.scaling == "none"):
            subject, names = "For comparison, plain descent from zero", data.get_weight_names(data.ols_columns)
            yield contours.draw_descent_path(trial.plane, trial.run, names, trial.scaling, subject, trial_note)
    if fit.plane and data.compared_fits:
        fits = dict(list(data.compared_fits.items())[: len(contours.RUN_COLOURS)])
        yield "race", contours.draw_compared_paths(fit.plane, fits, weight_names, fit.scaling)
        yield "race-loss", loss_curves.draw_compared_losses(fits)


SECTION = Section("descent", "Descent", figures=(_draw_descent_figures,))
