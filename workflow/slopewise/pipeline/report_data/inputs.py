"""The parts of an analysis from which the sections' data is computed."""

from collections.abc import Mapping
from typing import NamedTuple

from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.prediction.summary import PredictionSummary
from slopewise.schemas.results import Results


class ReportInputs(NamedTuple):
    results: Results
    chosen: ModelAnalysis
    predictions: PredictionSummary | None
    models: Mapping[str, ModelAnalysis]
    """By name, each compared model, including `chosen`."""
