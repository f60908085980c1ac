"""The data of the section `descent`."""

import numpy as np

from slopewise.inference.fitted_model import FittedModel
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.report.sections.descent import DescentData
from slopewise.schemas.descent import DescentFit


def build_descent_data(inputs: ReportInputs) -> DescentData | None:
    model, sweep, config = inputs.chosen.model, inputs.chosen.sweep, inputs.chosen.config.model
    if not (model.descent and sweep):
        return None
    compared_fits: dict[str, DescentFit] = {}
    for name, other in inputs.models.items():
        fit = other.model.descent
        is_distinct = fit and all(fit.config != known.config for known in compared_fits.values())
        if fit and is_distinct and _has_same_objective(model, other.model):
            compared_fits[name] = fit
    return DescentData(
        fit=model.descent,
        sweep=sweep,
        has_auto_rates=config.sweep.learning_rates == "auto",
        compared_fits=compared_fits if len(compared_fits) > 1 else {},
        term_names=model.spec.names,
        ols_columns=model.ols.retained_columns,
    )


def _has_same_objective(left: FittedModel, right: FittedModel) -> bool:
    """Return whether the descents of both models can be drawn on the same contours."""
    a, b = left.descent, right.descent
    if not (a and b and a.plane and b.plane and left.spec.names == right.spec.names):
        return False
    is_same_problem = (a.columns, a.scaling, a.config.penalty) == (b.columns, b.scaling, b.config.penalty)
    return is_same_problem and np.allclose(b.plane.minimum, a.plane.minimum)
