"""The settings of one model: its terms, its standard errors and its estimators."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from slopewise.config.base import BaseConfig, ComposedConfig, Text, TextList
from slopewise.config.estimators import (
    DescentConfig,
    DescentSetting,
    LassoSetting,
    MethodSettings,
    RidgeSetting,
    Scaling,
    SweepConfig,
    SweepSettings,
)
from slopewise.config.expressions import ExpressionText
from slopewise.config.formula import Formula, list_used_operands, parse_formula
from slopewise.config.methods import FIT_NAMES, METHODS
from slopewise.utils import limits
from slopewise.utils.strings import format_list, quote, suggest_name

FORMULA_SETTINGS = ("features", "degree", "log", "interactions", "spline", "absorb", "intercept")
"""The settings of a model that `formula` replaces. It also replaces `target`."""


class DependentErrorsConfig(BaseConfig):
    cluster: Text | Annotated[list[Text], Field(min_length=1, max_length=2)] | None = None
    """The column that identifies the clusters, or two columns for two-way clusters."""
    newey_west: Annotated[int, Field(ge=0, le=limits.MAX_LAGS)] | None = None
    """The number of lags."""

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("expected {cluster: COLUMN}, {cluster: [COLUMN, COLUMN]} or {newey_west: LAGS}")
        return self


class TermConfig(BaseConfig):
    """The settings that determine a model's design. Models with equal values share one design."""

    formula: Text | None = None
    """The target and the terms, in R's notation, as in log(price) ~ area * zone."""
    features: Annotated[TextList, Field(min_length=1)] | None = None
    """Default: every usable column."""
    exclude: TextList = []
    categorical: TextList = []
    """Numeric columns to treat as labels."""
    derive: dict[Text, ExpressionText] = {}
    """New columns, as in {large: area >= 150}."""
    reference: dict[Text, Text] = {}
    """The reference level of each categorical column."""
    degree: dict[Text, Annotated[int, Field(ge=1, le=limits.MAX_DEGREE)]] = {}
    spline: dict[Text, Annotated[int, Field(ge=1, le=limits.MAX_SPLINE_DF)]] = {}
    """The degrees of freedom of a natural cubic spline, by column. 1 is a straight line."""
    interactions: list[Annotated[list[Text], Field(min_length=2, max_length=6)]] = []
    log: TextList = []
    """Take the natural log of the target or of features."""
    intercept: bool = True
    absorb: TextList = []
    """Columns of ids whose fixed effects are absorbed, such as [firm, year] or [firm, region^year]."""
    errors: Literal["classical", "hc1", "hc3"] | DependentErrorsConfig | None = None
    """Default: classical or, with group_by, clustered."""

    @property
    def cluster_columns(self) -> list[str]:
        """The columns that `errors` names."""
        cluster = self.errors.cluster if isinstance(self.errors, DependentErrorsConfig) else None
        return [cluster] if isinstance(cluster, str) else cluster or []

    @property
    def parsed_formula(self) -> Formula | None:
        return None if self.formula is None else parse_formula(self.formula)

    @model_validator(mode="before")
    @classmethod
    def _apply_formula(cls, raw: Any) -> Any:
        """Reject the settings that `formula` replaces, and copy the columns after its `|` to `absorb`."""
        if not isinstance(raw, dict) or raw.get("formula") is None:
            return raw
        reject_replaced_settings(raw, FORMULA_SETTINGS)
        with suppress(ValueError):  # `_validate_formula` reports it under the setting's name
            if absorbed := parse_formula(str(raw["formula"])).absorbed:
                return raw | {"absorb": list(absorbed)}
        return raw

    @field_validator("formula")
    @classmethod
    def _validate_formula(cls, text: str | None) -> str | None:
        if text is not None:
            list_used_operands(parse_formula(text))
        return text

    @model_serializer(mode="wrap")
    def _omit_replaced_settings(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if not (self.formula and key in FORMULA_SETTINGS)}


def reject_replaced_settings(raw: dict[str, Any], keys: Iterable[str]) -> None:
    if replaced := [key for key in keys if raw.get(key) is not None]:
        raise ValueError(
            f"formula replaces {format_list(replaced)}, so they cannot both be set. State it in the formula"
        )


class ModelConfig(ComposedConfig):
    """The settings that an entry of `compare` can override."""

    terms: TermConfig = Field(alias="<terms>")
    scaling: Scaling = "standard"
    """How terms are scaled for gradient descent."""
    descent: DescentSetting = DescentConfig()
    """false omits gradient descent, the sweep and the laboratory."""
    sweep: SweepConfig = SweepConfig()
    ridge: RidgeSetting = None
    lasso: LassoSetting = None
    huber: bool = False
    headline: Annotated[str, Field(json_schema_extra={"enum": [*FIT_NAMES]})] | None = None
    """The fit that leads the report and makes the predictions. Default: ols."""

    @property
    def headline_fit(self) -> str:
        return self.headline or "ols"

    @cached_property
    def methods(self) -> dict[str, MethodSettings]:
        """The settings of each enabled estimator other than least squares."""
        methods = {name: self._select_settings(method.settings) for name, method in METHODS.items()}
        return {name: settings for name, settings in methods.items() if settings.is_enabled}

    @property
    def sweep_settings(self) -> SweepSettings:
        return self._select_settings(SweepSettings)

    def _select_settings[Settings: MethodSettings](self, settings_class: type[Settings]) -> Settings:
        fields = {key: getattr(self, key) for key in settings_class.model_fields}
        return cast(Settings, settings_class.model_construct(**fields))  # already validated

    def has_fit(self, name: str) -> bool:
        return name == "ols" or name in self.methods

    @model_validator(mode="after")
    def _validate_absorption(self) -> Self:
        if self.terms.absorb and self.huber:
            raise ValueError(
                "huber cannot be combined with absorb: the fixed effects are means, which outliers would still move. "
                "Remove one, or list the factors under features and categorical"
            )
        if self.terms.errors == "hc3" and len(self.terms.absorb) > 1:
            raise ValueError(
                "`errors: hc3` needs leverages, which are not computed with two or more factors under absorb. "
                "Use `errors: hc1` or `errors: {cluster: COLUMN}`"
            )
        return self

    @field_validator("headline")
    @classmethod
    def _validate_headline(cls, name: str | None) -> str | None:
        if name is not None and name not in FIT_NAMES:
            raise ValueError(f"there is no fit {quote(name)}. {suggest_name(name, FIT_NAMES)}")
        return name


def format_enable_hint(fit_name: str) -> str:
    """Return the instruction that enables the estimator `fit_name`."""
    return {"gd": "Remove `descent: false`", "huber": "Add `huber: true`"}.get(fit_name, f"Add `{fit_name}: auto`")
