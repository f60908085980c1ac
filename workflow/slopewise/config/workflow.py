"""The top level of a config file."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from slopewise.config.base import BaseConfig, Text, merge_mappings, validate_path
from slopewise.config.dataset import DatasetConfig
from slopewise.config.directory_names import DirectoryName, check_distinct_names


class WorkflowOutline(BaseConfig):
    """The top-level keys. Each data set has `defaults` merged in, but is not validated."""

    datasets: Annotated[dict[DirectoryName, Any], Field(min_length=1)]
    defaults: dict[str, Any] | None = None
    """Settings that apply to every data set."""
    out: Annotated[Text, Field(min_length=1), AfterValidator(validate_path)] = "reports"
    """The output directory."""
    report: bool = True
    """false skips the figures and pages."""
    keep_others: bool = False
    """Keep the reports of data sets that are not listed here."""

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and isinstance(raw.get("defaults"), dict) and isinstance(raw.get("datasets"), dict):
            datasets = {name: merge_mappings(raw["defaults"], entry or {}) for name, entry in raw["datasets"].items()}
            return {**raw, "datasets": datasets, "defaults": None}
        return raw

    @model_validator(mode="after")
    def _validate_dataset_names(self) -> Self:
        check_distinct_names(self.datasets, "data set")
        return self


class WorkflowConfig(WorkflowOutline):
    datasets: Annotated[dict[DirectoryName, DatasetConfig], Field(min_length=1)]
