"""`Variable`: one input column of a model, with what was estimated about it from the training rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field

from slopewise.config.expressions import Expression, make_column_expression
from slopewise.config.splines import format_spline_label
from slopewise.schemas.column_format import ColumnFormat
from slopewise.schemas.spline import Spline
from slopewise.utils.serialization import FloatArray, Record, make_optional_field

UNSEEN = -1.0
"""The encoded value of a label that is not among the levels."""


class Variable(Record):
    name: str
    reading: ColumnFormat
    log: bool = False
    centre: float = 0.0
    """Subtracted before powers and products are taken. The reported coefficients do not depend on it."""
    fill: float | None = None
    """The training mean, if missing values in the training rows are imputed."""
    levels: list[str] | None = None
    """None for a numeric variable. The first is the reference; a text target has two, coded 0 and 1."""
    missing_words: list[str] = Field(default_factory=list)
    missing_is_level: bool = False
    shares: list[float] | None = None
    """Each level's share of the training rows. An unseen level is encoded as this mixture."""
    mean: float | None = None
    """The training mean, for imputing new rows under `missing: fill` when no training value was missing."""
    expression: Expression | None = None
    """The definition of a derived column."""
    sources: dict[str, ColumnFormat] = Field(default_factory=dict)
    """The format of each raw column in `expression`."""
    spline: Spline | None = make_optional_field()

    @cached_property
    def value_expression(self) -> Expression:
        return self.expression or make_column_expression(self.name)

    @property
    def input_formats(self) -> dict[str, ColumnFormat]:
        return self.sources or {self.name: self.reading}

    @property
    def label(self) -> str:
        return f"log({self.name})" if self.log else self.name

    @property
    def spline_label(self) -> str:
        """The name of the whole spline, such as `ns(age)`; without one, `label`."""
        return format_spline_label(self.spline.kind, self.label) if self.spline else self.label

    @property
    def is_date(self) -> bool:
        return self.reading.kind == "date"

    @property
    def imputed_value(self) -> float | None:
        """The value that replaces a missing number, on the modelled scale."""
        return self.mean if self.fill is None else self.fill

    def can_impute(self, missing: str) -> bool:
        """Return whether a held-out row that lacks this variable can be scored, under the setting `missing`."""
        return missing == "fill" or self.fill is not None or self.missing_is_level

    def fill_indicators(self, values: FloatArray, levels: slice, out: FloatArray) -> None:
        """Write the indicators of `levels` to `out`, (levels, rows). Missing and unseen values get `shares`."""
        np.equal(values, np.arange(levels.start, levels.stop, dtype=float)[:, None], out=out)
        if self.shares and not values.min(initial=0) >= 0:
            out[:, ~(values >= 0)] = np.array(self.shares[levels])[:, None]

    def transform(self, values: FloatArray) -> FloatArray:
        return np.log(values) if self.log else values

    def subtract_centre(self, values: FloatArray, out: FloatArray | None = None) -> FloatArray:
        result = np.subtract(self.transform(values), self.centre, out=out)
        if self.imputed_value is not None:
            result[np.isnan(values)] = self.imputed_value - self.centre
        return result

    def evaluate_basis(self, values: FloatArray, order: int = 0, columns: slice = slice(None)) -> FloatArray:
        """Return (columns, rows): the spline's basis, or its derivative `order`, with missing `values` imputed."""
        assert self.spline
        modelled = self.transform(values)
        if self.imputed_value is not None:
            modelled = np.where(np.isnan(values), self.imputed_value, modelled)
        return self.spline.basis.evaluate(modelled, order, columns)

    def format_values(self, values: Sequence[float]) -> list[str]:
        """Format raw `values` with six digits, or two decimals from 10,000, and more if two would be equal."""
        if self.is_date:
            timestamps = (np.datetime64(round(days * 86_400), "s") for days in values)
            return [str(timestamp).replace("T", " ").removesuffix(" 00:00:00") for timestamp in timestamps]
        grouping = "," if any(abs(value) >= 1e4 for value in values) else ""
        digit_counts = [min(len(f"{abs(value):.0f}") + 2, 12) if abs(value) >= 1e4 else 6 for value in values]
        for extra_digits in range(12):
            texts = [
                f"{value:{grouping}.{digit_count + extra_digits}g}"
                for value, digit_count in zip(values, digit_counts, strict=True)
            ]
            if len(set(texts)) == len(set(values)):
                break
        return texts

    def format_range(self, low: float, high: float) -> str:
        return " to ".join(self.format_values([low, high]))
