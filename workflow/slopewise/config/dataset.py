"""`DatasetConfig`: all the settings of one data set, grouped by the stage that reads them."""

from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, ValidationError, model_serializer, model_validator

from slopewise.config.base import ComposedConfig, PathList, PathText, Text, flatten_groups
from slopewise.config.comparison import ComparisonConfig, apply_overrides
from slopewise.config.expressions import parse_expression
from slopewise.config.formula import list_label_columns, parse_formula
from slopewise.config.inference import InferenceConfig
from slopewise.config.model import ModelConfig, format_enable_hint, reject_replaced_settings
from slopewise.config.reader import IngestConfig, ReaderConfig
from slopewise.config.report import ReportConfig
from slopewise.config.requirements import Requirements, parse_requirement_key
from slopewise.config.rows import RowConfig
from slopewise.utils.strings import match_names, quote


class ComparedModelError(ValueError):
    """The settings of the compared model `model_name` are invalid."""

    def __init__(self, model_name: str, validation_error: ValidationError) -> None:
        super().__init__(model_name)
        self.model_name, self.validation_error = model_name, validation_error


class DatasetConfig(ComposedConfig):
    path: Annotated[PathList, Field(min_length=1)]
    """A file, a list or a glob, relative to the working directory."""
    reader: ReaderConfig = Field(default=ReaderConfig(), alias="read")
    rows: RowConfig = Field(alias="<rows>")
    model: ModelConfig = Field(alias="<model>")
    """The model's settings or, in a comparison, those that every model inherits."""
    comparison: ComparisonConfig = Field(alias="<comparison>")
    inference: InferenceConfig = Field(alias="<inference>")
    report: ReportConfig = Field(alias="<report>")
    predict: list[dict[Text, Text | None]] | PathText | None = None
    """Rows of new values, or a file."""
    require: Requirements = {}
    """Bounds on results, such as cv.r2: {min: 0.8}, or gd.status: {is: converged}."""

    @cached_property
    def models(self) -> dict[str, ModelConfig]:
        """The settings of each compared model, by name. Without a comparison, `model` under the name ''."""
        if not self.comparison.is_enabled:
            return {"": self.model}
        inherited, models = self.model.model_dump(), {}
        for name, overrides in self.comparison.overrides.items():
            for key in overrides:
                if key in self.get_settings() and key not in ModelConfig.get_settings():
                    raise ValueError(
                        f"model {quote(name)} sets {key}, but compared models share their rows, splits and report. "
                        f"Set {key} for the whole data set"
                    )
            try:
                models[name] = ModelConfig.model_validate(apply_overrides(inherited, overrides, self.rows.target))
            except ValidationError as error:
                raise ComparedModelError(name, error) from None
        return models

    def select_model(self, name: str) -> "DatasetConfig":
        """Return the config that has no comparison, and whose `model` is `models[name]`."""
        if not self.comparison.is_enabled:
            return self
        fields: dict[str, Any] = {field: getattr(self, field) for field in type(self).model_fields}
        fields.update(model=self.models[name], comparison=ComparisonConfig())
        return self.model_construct(**fields)

    @cached_property
    def json_settings(self) -> dict[str, Any]:
        """The flat settings. They are pickled with the config, so that a worker builds no serializer for it."""
        return self.model_dump(mode="json")

    @cached_property
    def ingest(self) -> IngestConfig:
        """A column that is categorical in only some of the models is read as numbers, and converted for those."""
        terms, target = self.model.terms, self.rows.target
        first, *others = (
            [*model.terms.categorical, *list_label_columns(model.terms.parsed_formula)]
            for model in self.models.values()
        )
        labels = [name for name in first if all(match_names(name, other) for other in others)]
        formula = next(iter(self.models.values())).terms.parsed_formula
        expected = formula.target.argument.columns if formula else [target]
        if derived := match_names(expected[0], list(terms.derive)):
            expected = [name for name in parse_expression(terms.derive[derived[0]]).columns if name not in terms.derive]
        return IngestConfig(read=self.reader, expected=expected, labels=labels, identifiers=self._list_identifiers())

    def _list_identifiers(self) -> list[str]:
        """Return the file's columns that hold ids. A derived column that only renames another stands for that one."""
        identifiers = []
        for terms in (model.terms for model in self.models.values()):
            names = [name for name in (self.rows.group_by, self.rows.by, self.rows.label) if name]
            names += [*terms.cluster_columns, *terms.absorb]
            names += [part.strip() for name in names if "^" in name for part in name.split("^")]
            for derived, text in reversed(terms.derive.items()):
                expression = parse_expression(text)
                if expression.op == "column" and match_names(derived, names):
                    names += expression.columns
            identifiers += names
        return sorted(set(identifiers))

    @model_validator(mode="before")
    @classmethod
    def _infer_target(cls, raw: Any) -> Any:
        """Take `target` from `formula` or, if neither is set, from the first formula of a compared model."""
        if not isinstance(raw, dict):
            return raw
        if raw.get("formula") is not None:
            reject_replaced_settings(raw, ["target"])
        elif raw.get("target") is not None:
            return raw
        entries = [raw]
        with suppress(ValidationError):
            entries += ComparisonConfig(compare=raw.get("compare", {}), vary=raw.get("vary", {})).overrides.values()
        for formula in (entry["formula"] for entry in entries if entry.get("formula") is not None):
            try:
                return raw | {"target": parse_formula(str(formula)).target.name}
            except ValueError:  # the validation of the model reports it
                return raw | {"target": ""}
        return raw

    @model_serializer(mode="wrap")
    def _flatten_groups(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        settings = flatten_groups(serialize(self))
        return {key: value for key, value in settings.items() if not (key == "target" and self.model.terms.formula)}

    @model_validator(mode="after")
    def _validate_models(self) -> Self:
        has_fixed_effects = any(model.terms.absorb for model in self.models.values())
        if has_fixed_effects and "folds" not in self.rows.model_fields_set:
            object.__setattr__(self, "rows", self.rows.model_copy(update={"folds": 0}))
        rows = self.rows
        for name, model in self.models.items():
            prefix = f"model {quote(name)}: " if name else ""
            target = formula.target.name if (formula := model.terms.parsed_formula) else rows.target
            if not match_names(target, [rows.target]):
                raise ValueError(
                    f"{prefix}the target is {quote(target)}, but compared models share the target {quote(rows.target)}."
                    " Only its log() can differ"
                )
            if not model.has_fit(fit_name := model.headline_fit):
                hint = format_enable_hint(fit_name)
                raise ValueError(f"{prefix}the headline is {fit_name}, which is not fitted. {hint}")
            if model.descent and model.descent.stop and model.descent.stop.patience and not rows.validation:
                raise ValueError(f"{prefix}descent.stop.patience requires validation rows. Add `validation: 0.2`")
        if (
            len(self.models) > 1
            and self.comparison.choose == "best"
            and not (rows.validation or rows.fold_config.count or has_fixed_effects)
        ):
            raise ValueError("models are chosen on unseen rows: set folds or validation, or name one under choose")
        if self.model.sweep.learning_rates != "auto" and not any(model.descent for model in self.models.values()):
            raise ValueError(f"sweep.learning_rates needs gd, which is not fitted. {format_enable_hint('gd')}")
        for key in self.require:
            fit_name = parse_requirement_key(key).fit or "ols"
            if not any(model.has_fit(fit_name) for model in self.models.values()):
                raise ValueError(
                    f"require: {key} needs {fit_name}, which is not fitted. {format_enable_hint(fit_name)}"
                )
        return self
