"""The stored shape of model.json. `prediction.predictor.Predictor` predicts from it."""

from collections.abc import Iterable
from functools import cached_property
from typing import IO, Any, Literal

import numpy as np
from pydantic import Field
from pydantic_core import to_json

from slopewise.config.inference import DEFAULT_CONFIDENCE
from slopewise.schemas.model_spec import ModelSpec
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray, Matrix, Number, Record, make_optional_field

OUTPUT_COLUMNS = ("prediction", "lower", "upper", "prediction_gd", "note", "mean_lower", "mean_upper")
ROBUST_COLUMNS = ("robust_lower", "robust_upper")


class RobustInterval(Record):
    """A bound is `ŷ + quantile(ŷ)·scale(x)·√(1/w + h)`, for a row of centred terms x, weight w and leverage h."""

    columns: list[int]
    log_scale_coef: list[float]
    log_scale_range: tuple[float, float]
    """`log scale(x) = [1 | x[columns] | x[columns]²] @ log_scale_coef`, clipped to this range."""
    knots: list[float]
    lower: list[float]
    upper: list[float]
    """The quantiles at ŷ = `knots`. They are linear between the knots, and constant beyond them."""


class StoredModel(Record):
    """Unless a field says otherwise, its vectors and matrices refer to the centred terms of `basis`."""

    format: Literal[3] = 3
    headline: str = "ols"
    coefficients: dict[str, dict[str, Number]]
    """Coefficients by fit and term, in the user's units. Predictions use the better conditioned `coef`."""
    basis: ModelSpec
    ranges: list[tuple[Number, Number]]
    """The minimum and maximum of each of `basis.variables` in the training rows."""
    missing_values: list[str]
    fills_all: bool = False
    """True under `missing: fill`: a missing value or an unseen level gets the average effect."""
    weight: Variable | None = None
    least_weight: float = 1.0
    """The smallest training weight. A new row whose leverage exceeds 1 at this weight is an extrapolation."""
    coef: dict[str, list[Number]] = Field(alias="weights")
    sigma: Number
    confidence: float = DEFAULT_CONFIDENCE
    """The level of the critical values."""
    critical_t: Number
    r_inverse: Matrix = Field(alias="whitener")
    """(terms, rank): R⁻¹ of the design matrix's QR factorization, with a row of zeros for each aliased term."""
    meat: Matrix | None = None
    """(rank, rank): M in the covariance R⁻¹·M·R⁻ᵀ. None with classical errors, where M = σ²I."""
    mean_critical_t: Number | None = None
    """The critical value for the interval of the mean, if `meat` is set."""
    unmeasured_directions: Matrix = np.empty(0)
    """(directions, rank): an orthonormal basis in which `meat` is degenerate, because clustered scores cancel."""
    robust_interval: RobustInterval | None = make_optional_field()
    relations: Matrix
    """(aliased terms, terms): the linear combinations that are zero on every training row."""
    descent_diverged: bool
    effects_table: Any = Field(default=None, exclude=True, repr=False)
    """With fixed effects: the Polars frame of `FIXED_EFFECTS_FILE`."""
    effects_norm: float | None = make_optional_field()
    """Identifies that table."""

    def __eq__(self, other: object) -> bool:
        """Compare the stored forms. Pydantic compares field values, which raises for arrays."""
        return isinstance(other, StoredModel) and self.model_dump_json() == other.model_dump_json()

    @cached_property
    def inputs(self) -> list[Variable]:
        """The source columns of the features and of the weight."""
        return _list_inputs([*self.basis.variables, *([self.weight] if self.weight else [])], self.id_variables)

    @cached_property
    def feature_inputs(self) -> list[Variable]:
        """The source columns of the features and of the absorbed factors."""
        return _list_inputs(self.basis.variables, self.id_variables)

    @property
    def id_variables(self) -> list[Variable]:
        factors = self.basis.absorption.factors if self.basis.absorption else []
        return [variable for factor in factors for variable in factor.variables]

    @property
    def required_columns(self) -> list[str]:
        """The columns that new rows must have. The weight is optional: only the prediction interval needs it."""
        return [variable.name for variable in self.feature_inputs]

    @property
    def output_columns(self) -> list[str]:
        """The columns that a prediction appends to each row. `prediction_gd` is absent without gradient descent."""
        columns = [name for name in OUTPUT_COLUMNS if name != "prediction_gd" or "gd" in self.coef]
        included_fits = ("ols", "gd") if self.headline == "ols" else ("gd",)
        columns += (f"prediction_{name}" for name in self.coef if name not in included_fits)
        return [*columns, *ROBUST_COLUMNS] if self.robust_interval else columns

    @property
    def covariance(self) -> FloatArray:
        """(terms, terms): the covariance of the least-squares coefficients, in the user's units."""
        r_inverse, relations = self.r_inverse, self.relations.reshape(-1, self.basis.width)
        bread = self.basis.to_user_coefficients(r_inverse, np.flatnonzero(r_inverse.any(axis=1)).tolist(), relations.T)
        if self.meat is None:
            return np.asarray(self.sigma**2 * bread @ bread.T)
        return np.asarray(bread @ self.meat @ bread.T)

    def write_json(self, file: IO[bytes]) -> None:
        """Write the line that `model_dump_json` returns. Each matrix goes row by row, as its lists would be huge."""
        separator = b"{"
        for name, field in type(self).model_fields.items():
            if isinstance(matrix := getattr(self, name), np.ndarray):
                file.write(separator + to_json(field.alias or name) + b":[")
                for index, row in enumerate(matrix):
                    file.write((b"," if index else b"") + to_json(row.tolist(), inf_nan_mode="null"))
                file.write(b"]")
            elif member := self.model_dump_json(include={name})[1:-1]:
                file.write(separator + member.encode())
            separator = b","
        file.write(b"}\n")


def _list_inputs(variables: Iterable[Variable], id_variables: list[Variable]) -> list[Variable]:
    """Return one variable for each source column. A column that is itself in `variables` keeps its settings."""
    inputs: dict[str, Variable] = {}
    for variable in [*variables, *(variable for variable in id_variables if variable.expression)]:
        if not variable.expression:
            inputs[variable.name] = variable
            continue
        for name, column_format in variable.input_formats.items():
            inputs.setdefault(name, Variable(name=name, reading=column_format))
    for variable in id_variables:  # ids are text, unless a term needs their numbers
        if not variable.expression:
            inputs.setdefault(variable.name, variable)
    return list(inputs.values())
