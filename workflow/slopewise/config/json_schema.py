"""The JSON Schema of a config file, for editors. `make schema` writes it."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from slopewise.config.base import BaseConfig, flatten_groups, is_inline_group
from slopewise.config.dataset import DatasetConfig
from slopewise.config.workflow import WorkflowConfig


class _SchemaGenerator(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        """Describe each setting by its docstring. `use_attribute_docstrings` would parse the source in every run."""
        json_schema, config_class = super().model_schema(schema), schema["cls"]
        for base in (base for base in config_class.__mro__ if issubclass(base, BaseConfig)):
            [definition] = ast.parse(inspect.getsource(base)).body
            for statements in pairwise(ast.iter_child_nodes(definition)):
                match statements:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                        key = config_class.model_fields[name].alias or name
                        json_schema["properties"][key].setdefault("description", inspect.cleandoc(docstring))
        return json_schema


def build_json_schema() -> dict[str, Any]:
    """A data set requires no key, because `defaults` can supply any."""
    schema = WorkflowConfig.model_json_schema(schema_generator=_SchemaGenerator)
    definitions = schema["$defs"]

    def flatten_properties(definition: dict[str, Any]) -> dict[str, Any]:
        properties = definition["properties"]
        for key in filter(is_inline_group, properties):
            properties[key] = flatten_properties(definitions.pop(properties[key]["$ref"].rpartition("/")[2]))
        return flatten_groups(properties)

    dataset = definitions[DatasetConfig.__name__]
    dataset["properties"] = flatten_properties(dataset)
    del dataset["required"]
    schema["properties"]["defaults"] = {"$ref": f"#/$defs/{DatasetConfig.__name__}"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
