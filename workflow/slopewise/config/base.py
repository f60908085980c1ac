"""Base classes of the config models, and field types that accept the forms in which people type values."""

import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic.fields import FieldInfo

BACKSLASH_HINT = "In double quotes a backslash starts an escape: put a Windows path in single quotes, or use /."


def _coerce_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value if value is None or isinstance(value, list | dict) else str(value)


def unwrap_array(value: Any) -> Any:
    """Convert a NumPy array or a pandas index to a list. Return any other value unchanged."""
    return value.tolist() if hasattr(value, "tolist") else value


def coerce_list(value: Any) -> Any:
    """Wrap a scalar in a list."""
    value = unwrap_array(value)
    return value if isinstance(value, list | tuple) else [value]


def _coerce_integer(value: Any) -> Any:
    """Convert an integer in scientific notation, such as "1e4", to `int`."""
    with suppress(ValueError):
        if isinstance(value, str) and "e" in value.lower() and float(value).is_integer():
            return int(float(value))
    return value


def validate_path(path: str) -> str:
    """Reject a path in which a backslash was read as an escape, as in "data\\table.csv"."""
    if re.search(r"[\x00-\x1f]", path):
        raise ValueError(f"the path {path!r} contains a control character. {BACKSLASH_HINT}")
    return path


Text = Annotated[str, BeforeValidator(_coerce_text, json_schema_input_type=str | float | bool)]
TextList = Annotated[list[Text], BeforeValidator(coerce_list, json_schema_input_type=list[Text] | Text)]
PathText = Annotated[str, AfterValidator(validate_path)]
PathList = Annotated[
    list[Annotated[Text, AfterValidator(validate_path)]],
    BeforeValidator(coerce_list, json_schema_input_type=list[Text] | Text),
]
NumberList = Annotated[list[float], BeforeValidator(coerce_list, json_schema_input_type=list[float] | float)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Auto = Literal["auto"]
SCIENTIFIC_INTEGER = BeforeValidator(_coerce_integer)


class BaseConfig(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @classmethod
    @cache
    def get_settings(cls) -> dict[str, FieldInfo]:
        """Return the field of each key that a user can write in this mapping, those of inline groups included."""
        settings: dict[str, FieldInfo] = {}
        for name, field in cls.model_fields.items():
            key = field.alias or name
            settings |= cast(BaseConfig, field.annotation).get_settings() if is_inline_group(key) else {key: field}
        return settings


def is_inline_group(key: str) -> bool:
    return key.startswith("<") and key.endswith(">")


class ComposedConfig(BaseConfig):
    """A config that is nested in Python and flat in YAML.

    A field whose alias is in angle brackets, as in `rows: RowConfig = Field(alias="<rows>")`, is an inline group:
    its keys are read from, and dumped to, the enclosing mapping.
    """

    @model_validator(mode="before")
    @classmethod
    def _group_keys(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        grouped = dict(raw)
        for field in cls.model_fields.values():
            if field.alias and is_inline_group(field.alias):
                keys = cast(BaseConfig, field.annotation).get_settings()
                grouped[field.alias] = {key: grouped.pop(key) for key in keys if key in grouped}
        return grouped

    @model_serializer(mode="wrap")
    def _flatten_groups(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return flatten_groups(serialize(self))


def flatten_groups(fields: dict[str, Any]) -> dict[str, Any]:
    """Replace each inline group in the serialized `fields` by its keys."""
    flattened: dict[str, Any] = {}
    for key, value in fields.items():
        flattened |= value if is_inline_group(key) else {key: value}
    return flattened


def merge_mappings(base: Any, overrides: Any) -> Any:
    """Merge `overrides` into `base` recursively. A value that is not a mapping replaces the base value."""
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: merge_mappings(base.get(key), value) for key, value in overrides.items()}
