"""The base class of the immutable records that stages exchange, and their JSON serialization."""

import base64
import io
import math
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, SerializationInfo, ValidationInfo
from pydantic_core import core_schema

from slopewise.utils.atomic_write import open_atomic

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]


def write_npy(file: IO[bytes], array: NDArray[Any]) -> None:
    """Call `np.save` with only the `write` method of `file`. Given a real file, it loses the `errno` of a full disk."""
    np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def _encode_array(array: NDArray[Any], info: SerializationInfo) -> int | str:
    """Return the index of `array` in the context of `Record.save` or, in plain JSON, its .npy bytes in base64."""
    if info.context is not None:
        info.context.append(array)
        return len(info.context) - 1
    write_npy(buffer := io.BytesIO(), array)
    return base64.b64encode(buffer.getbuffer()).decode()


def _decode_array(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str):
        return np.load(io.BytesIO(base64.b64decode(value)))
    return info.context[value] if info.context and isinstance(value, int) else np.asarray(value)


def _decode_matrix(value: Any) -> FloatArray:
    matrix = np.asarray(value, float)
    if matrix.ndim != 2 and matrix.size:
        raise ValueError("expected a list of rows of numbers")
    return matrix


# With core schemas, records build their validators far sooner than with annotations such as `PlainValidator`.
_ARRAY_SCHEMA = core_schema.with_info_plain_validator_function(
    _decode_array,
    serialization=core_schema.plain_serializer_function_ser_schema(_encode_array, info_arg=True, when_used="json"),
)
_MATRIX_SCHEMA = core_schema.no_info_plain_validator_function(
    _decode_matrix, serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist)
)
_NULL_AS_NAN = core_schema.no_info_after_validator_function(lambda _: math.nan, core_schema.none_schema())
_NUMBER_SCHEMA = core_schema.union_schema(
    [core_schema.float_schema(), _NULL_AS_NAN],
    mode="left_to_right",
    serialization=core_schema.simple_ser_schema("float"),
)

Array = Annotated[NDArray[Any], GetPydanticSchema(lambda *_: _ARRAY_SCHEMA.copy())]
Matrix = Annotated[FloatArray, GetPydanticSchema(lambda *_: _MATRIX_SCHEMA.copy())]
"""Unlike an `Array`, it is a list of rows in JSON, which other programs can read."""
Number = Annotated[float, GetPydanticSchema(lambda *_: _NUMBER_SCHEMA.copy())]
"""An undefined number is NaN in memory and null in JSON."""


def make_optional_field(alias: str | None = None) -> Any:
    """Return a field that defaults to None, and is omitted from JSON when it is None."""
    return Field(default=None, alias=alias, exclude_if=lambda value: value is None)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def replace_fields(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. Unlike `model_copy`, it does not copy cached properties."""
        return type(self)(**vars(self) | changes)

    def save(self, path: Path) -> None:
        """Write one line of JSON, and then each array as .npy, which is several times as fast as base64."""
        arrays: list[NDArray[Any]] = []
        with open_atomic(path) as file:
            file.write(f"{self.model_dump_json(context=arrays)}\n".encode())
            for array in arrays:
                write_npy(file, array)

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            text, arrays = file.readline(), []
            while file.peek(1):
                arrays.append(np.load(file))
        return cls.model_validate_json(text, context=arrays)
