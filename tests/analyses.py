"""Fitting a frame in memory, without gradient descent, for the tests of inference, diagnostics and effects."""

import numpy as np
import polars as pl

from slopewise.api.fitting import build_analysis
from slopewise.prediction.new_rows import predict_frame


def analyse(table, **settings):
    """Return the `Analysis` of the target `y`."""
    return build_analysis(table, "y", {"descent": False, **settings})


def analyse_model(table, **settings):
    """Return the `ModelAnalysis` of the target `y`."""
    return analyse(table, **settings).chosen_model


def predict(model_analysis, table):
    """Return the stored model's predictions, which are computed independently of effects and curves."""
    outputs = pl.concat(outputs for outputs, _ in predict_frame(model_analysis.stored_model, table, "rows"))
    return np.asarray(outputs["prediction"], float)
