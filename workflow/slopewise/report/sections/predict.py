"""The first predictions for the rows under `predict`, and the prediction form."""

from typing import Any, NamedTuple

from slopewise.report.sections.section import Section


class PredictionPreview(NamedTuple):
    inputs: dict[str, list[str]]
    """The cells of the displayed input columns, of which there are `input_count` in all."""
    input_count: int
    outputs: dict[str, list[float]]
    """The numeric output columns of predictions.csv."""
    notes: list[str]


class PredictData(NamedTuple):
    preview: PredictionPreview | None
    form: dict[str, Any] | None
    """The JSON object that static/predict.js reads; None if the model has too many inputs."""
    has_robust_interval: bool = False


def _list_scripts(data: PredictData) -> list[str]:
    if not data.form:
        return []
    dates = ["dates.js"] if any(field.get("format") for field in data.form["fields"]) else []
    splines = ["splines.js"] if any(variable["spline"] for variable in data.form["variables"]) else []
    return [*dates, "cells.js", "expressions.js", *splines, "model.js", "predict.js"]


SECTION = Section[PredictData]("predict", "Predict", list_scripts=_list_scripts)
