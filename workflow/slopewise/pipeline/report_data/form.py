"""The prediction form's fields, and the model in the shape that static/model.js evaluates."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from slopewise.config.expressions import make_column_expression
from slopewise.design.encoding import encode_cells, format_labels
from slopewise.inference.residuals import SampleColumn
from slopewise.parsing.labels import MISSING_LEVEL
from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.pipeline.report_data.form_dates import serialize_clock_format, serialize_date_format
from slopewise.prediction import notes
from slopewise.schemas.column_format import MINUTES_FIRST, NumberFormat
from slopewise.schemas.model import StoredModel
from slopewise.schemas.spline import Spline
from slopewise.schemas.variable import Variable

MAX_FORM_FIELDS = 350
_MAX_INTERVAL_NUMBERS = 62_000  # one triangular matrix of 350 terms
_UNSEEN_LABEL = "\0"  # no cell has this label

type Cell = float | str | None
type Options = list[tuple[str, Cell]]
"""The text of each option of a `<select>`, and the cell that it stands for."""


def build_form_data(analysis: ModelAnalysis, model: StoredModel) -> dict[str, Any] | None:
    """Return the JSON object that static/predict.js reads, or None with over `MAX_FORM_FIELDS` input columns."""
    if len(model.inputs) > MAX_FORM_FIELDS:
        return None
    spec, term_count = model.basis, model.basis.width - model.basis.helpers
    return {
        "fields": list(_iter_fields(analysis, model)),
        "variables": [_serialize_variable(model, index) for index in range(len(spec.variables))],
        "weight": model.weight and model.weight.value_expression.model_dump(),
        "terms": spec.terms[:term_count],
        "coefficients": {name: coef[:term_count] for name, coef in model.coef.items()},
        "headline": model.headline,
        "targetCentre": spec.target.centre,
        "isLogTarget": spec.target.log,
        "hasDiverged": model.descent_diverged,
        "interval": _serialize_interval(model, term_count),
        "notes": {
            "outlying": dict(notes.JOINT_EXTRAPOLATION),
            "overflow": dict(notes.OVERFLOW),
            "diverged": dict(notes.DIVERGED),
            "noWeight": dict(notes.NO_WEIGHT),
        },
    }


def list_variable_notes(model: StoredModel, index: int) -> list[notes.PredictionNote]:
    """Return every note that the variable at `index` can cause."""
    variable, (low, high) = model.basis.variables[index], model.ranges[index]
    return [note for note, _ in notes.iter_variable_notes(model, variable, np.empty(0), low, high)]


def _serialize_interval(model: StoredModel, term_count: int) -> dict[str, Any] | None:
    """Omit the zeros of the triangular R⁻¹, and the upper half of the symmetric `meat`."""
    matrix_count = 1 if model.meat is None else 2
    if matrix_count * term_count**2 / 2 + len(model.relations) * term_count > _MAX_INTERVAL_NUMBERS:
        return None
    # As in `Predictor`, the directions in which the meat is degenerate have their classical variance.
    unmeasured = model.sigma * np.reshape(model.unmeasured_directions, (-1, len(model.r_inverse[0])))
    meat = None if model.meat is None else (model.meat + unmeasured.T @ unmeasured).tolist()
    return {
        "robust": model.robust_interval and model.robust_interval.model_dump(),
        "sigma": model.sigma,
        "criticalT": model.critical_t,
        "minWeight": model.least_weight,
        "rInverse": [np.trim_zeros(column, "b").tolist() for column in model.r_inverse.T],
        "meat": meat and [row[: index + 1] for index, row in enumerate(meat)],
        "aliasRelations": [relation[:term_count].tolist() for relation in model.relations],
    }


def _serialize_variable(model: StoredModel, index: int) -> dict[str, Any]:
    variable, (low, high) = model.basis.variables[index], model.ranges[index]
    return variable.model_dump(include={"name", "log", "centre", "levels", "shares"}) | {
        "expression": variable.value_expression.model_dump(),
        "isDerived": variable.expression is not None,
        "fillValue": variable.imputed_value,
        "spline": variable.spline and _serialize_spline(variable.spline),
        "missingCode": encode_cells(variable, pl.Series([None], dtype=pl.String))[0],
        "low": low,
        "high": high,
        "notes": [
            dict(note, preventsPrediction=note.prevents_prediction) for note in list_variable_notes(model, index)
        ],
    }


def _serialize_spline(spline: Spline) -> dict[str, Any]:
    basis = spline.basis
    return {
        "knots": basis.knots.tolist(),
        "degree": spline.degree,
        "columns": basis.coefficients.T.tolist(),
        "isNatural": spline.kind == "ns",
    }


def _read_typical_row(analysis: ModelAnalysis, sources: list[Variable]) -> dict[str, Cell]:
    """Return a training row with few missing values and a low leverage. The columns' medians can form an outlier."""
    selection, sample = analysis.design.selection, analysis.model.residuals.sample
    for chunk in selection.data_chunks:
        lines, columns, _ = selection.read_columns(chunk, [make_column_expression(source.name) for source in sources])
        rows = sample[(sample[:, SampleColumn.SHARD] == chunk.shard) & np.isin(sample[:, SampleColumn.LINE], lines)]
        if len(rows):
            missing_counts = np.isnan(rows[:, SampleColumn.VALUES :]).sum(axis=1)
            leverage = (rows[:, SampleColumn.LEVERAGE] / rows[:, SampleColumn.WEIGHT]).round(9)
            index = int(np.argmax(lines == rows[np.lexsort([leverage, missing_counts])[0], SampleColumn.LINE]))
            return {source.name: column[index] for source, column in zip(sources, columns, strict=True)}
    raise AssertionError("the residual sample always contains a training row")


def _iter_fields(analysis: ModelAnalysis, model: StoredModel) -> Iterator[dict[str, Any]]:
    """Yield the field of each input column, with a typical row's cell as its initial value."""
    variables, sources = model.basis.variables, model.inputs
    row = _read_typical_row(analysis, sources)
    readers: dict[str, list[Variable]] = defaultdict(list)
    for variable in [*variables, model.weight] if model.weight else variables:
        for name in variable.input_formats:
            readers[name].append(variable)
    ranges = {variable.name: bounds for variable, bounds in zip(variables, model.ranges, strict=True)}
    for source in sources:
        name, cell, profile = source.name, row[source.name], analysis.table.profiles[source.name]
        if options := _list_options(model, source, readers[name]):
            yield {"name": name, "kind": "choice", "options": options, "value": _find_option(source, options, cell)}
        else:
            low, high = ranges.get(name, (profile.minimum, profile.maximum))
            yield _build_text_field(model, source, float("nan" if cell is None else cell), low, high)


def _build_text_field(model: StoredModel, source: Variable, value: float, low: float, high: float) -> dict[str, Any]:
    column_format, kind, date_format = source.reading, "number", None
    number_format = column_format if column_format.kind == "number" else NumberFormat()
    if column_format.kind == "date":
        kind = "datetime" if any(days % 1 for days in (value, low, high) if np.isfinite(days)) else "date"
        date_format = serialize_date_format(column_format)
    elif column_format.kind == "hours":
        kind, clock = "hours", column_format.clock or ""
        date_format = serialize_clock_format(clock) if "%" in clock else None
    elif column_format.kind == "number" and low < value < high and not model.relations.size:
        # Round to about 1/10,000 of the range, unless aliased terms need all digits.
        rounded = round(value, 4 - math.floor(math.log10(high - low)))
        value = rounded if low <= rounded <= high and value % 1 else value
    range_text = ""
    if low <= high:
        range_text = (
            f"{_format_hours(low)} to {_format_hours(high)}" if kind == "hours" else source.format_range(low, high)
        )
    sentinels = pl.Series(model.missing_values, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    return {
        "name": source.name,
        "kind": kind,
        "value": _format_field_value(source, kind, value) if np.isfinite(value) else "",
        "range": range_text,
        "format": date_format,
        "decimal": number_format.decimal,
        "units": number_format.units,
        "scales": number_format.scales,
        "sentinels": [*sentinels, *number_format.codes],
        "minutesFirst": column_format.kind == "hours" and column_format.clock == MINUTES_FIRST,
    }


def _format_hours(hours: float) -> str:
    minutes, seconds = divmod(round(abs(hours) * 3600, 3), 60)
    text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".rstrip("0").removesuffix(".")
    return f"-{text}" if hours < 0 else text


def _format_field_value(source: Variable, kind: str, value: float) -> str:
    """Return `value` as a user would type it, without rounding."""
    if kind in ("hours", "number"):
        return _format_hours(value) if kind == "hours" else repr(value).removesuffix(".0")
    [text], column_format = source.format_values([value]), source.reading
    # The training format takes precedence over ISO 8601, which %Y-%d-%m would misread.
    if column_format.kind == "date" and column_format.date_format.startswith("%Y-%d"):
        return str(pl.Series([text]).str.to_datetime().dt.strftime(column_format.date_format)[0])
    return text


def _list_options(model: StoredModel, source: Variable, readers: list[Variable]) -> Options:
    """Return the options of the column `source`, which `readers` use; or an empty list if its field takes free text."""
    column = make_column_expression(source.name)
    parent_nodes = [node for reader in readers for node in reader.value_expression.walk() if column in node.args]
    feature = next((reader for reader in readers if reader.levels and reader.value_expression == column), None)
    options: dict[str, Cell]
    if feature:
        options = {level: level for level in feature.levels or []}
        if feature.missing_is_level:
            options[MISSING_LEVEL] = None
    elif source.reading.kind == "boolean":
        options = {"false": 0.0, "true": 1.0}
    elif source.reading.is_numeric or any(node.op != "is_label" for node in parent_nodes):
        return []
    else:
        options = {}
    tested_labels = (str(arg.value) for node in parent_nodes if node.op == "is_label" for arg in node.args[1:])
    options |= {label: label for label in tested_labels if label not in options}
    if not source.reading.is_numeric and (model.fills_all or not feature):
        options["(another)"] = _UNSEEN_LABEL
    if None not in options.values() and (model.fills_all or source.fill is not None):
        options["(missing)"] = None
    return list(options.items())


def _find_option(source: Variable, options: Options, cell: Cell) -> str:
    """Return the text of the option that matches `cell`, in any spelling that the model accepts."""
    values = [value for _, value in options]
    if isinstance(cell, float) and cell not in values:
        cell = format_labels(pl.Series([cell]))[0]
    if isinstance(cell, str) and cell not in values:
        labels = [value for value in values if isinstance(value, str)]
        code = encode_cells(source.replace_fields(levels=labels, missing_is_level=False), pl.Series([cell]))[0]
        cell = None if np.isnan(code) else labels[int(code)] if code >= 0 else _UNSEEN_LABEL
    return options[values.index(cell) if cell in values else 0][0]
