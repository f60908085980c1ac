"""Predictions, intervals and notes from a stored model and parsed columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from slopewise.design.encoding import encode_cells
from slopewise.design.expression_evaluator import evaluate_expression
from slopewise.design.rows import MAX_BATCH_CELLS
from slopewise.inference.covariance_estimate import mask_degenerate_variances
from slopewise.prediction.fixed_effects import EffectLookup
from slopewise.prediction.notes import (
    DIVERGED,
    JOINT_EXTRAPOLATION,
    MALFORMED_ROW,
    NO_WEIGHT,
    OVERFLOW,
    NoteMasks,
    build_note_column,
    iter_variable_notes,
)
from slopewise.schemas.model import ROBUST_COLUMNS, StoredModel
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import BoolArray, FloatArray
from slopewise.utils.strings import match_names


class Predictor:
    """Predicts for rows that have `column_names`. If the weight's columns are absent, `lower` and `upper` are null."""

    def __init__(self, model: StoredModel, column_names: Sequence[str]) -> None:
        self._model, self._effects = model, EffectLookup(model)
        weight_columns = model.weight.input_formats if model.weight else {}
        self._has_weight_columns = all(match_names(name, column_names) for name in weight_columns)
        self.inputs = model.inputs if self._has_weight_columns else model.feature_inputs
        self._coef = np.array(list(model.coef.values()))
        self._relations = model.relations.reshape(-1, model.basis.width)

    def predict(
        self, cells: dict[str, pl.Series], is_malformed: BoolArray, ids: Mapping[str, pl.Series]
    ) -> tuple[pl.DataFrame, NoteMasks]:
        """Return the model's `output_columns`, and the notes that apply to at least one row.

        `cells` has the floats or labels of each of `inputs`, and `ids` the absorbed columns as they are written.
        """
        model, row_count = self._model, len(is_malformed)

        def encode_variable(variable: Variable) -> FloatArray:
            return encode_cells(variable, evaluate_expression(variable.value_expression, cells, variable.missing_words))

        values = list(map(encode_variable, model.basis.variables))
        notes = [(MALFORMED_ROW, is_malformed)] if is_malformed.any() else []
        for index, (variable, training_range) in enumerate(zip(model.basis.variables, model.ranges, strict=True)):
            variable_notes = iter_variable_notes(model, variable, values[index], *training_range)
            notes += [(note, mask) for note, mask in variable_notes if mask.any()]
            if variable.log and model.fills_all:
                values[index] = np.where(values[index] > 0, values[index], np.nan)
        effects, effect_notes = self._effects.sum_effects(cells, ids, row_count)
        notes += effect_notes
        blocking_masks = [mask for note, mask in notes if note.prevents_prediction]
        is_blocked = np.any([np.zeros(row_count, bool), *blocking_masks], axis=0)
        weights = np.ones(row_count)
        if model.weight:
            weights = encode_variable(model.weight) if self._has_weight_columns else np.full(row_count, np.nan)

        with np.errstate(all="ignore"):
            outputs, is_joint_extrapolation = self._compute_outputs(
                values, np.where(weights > 0, weights, np.nan), is_blocked, effects
            )
        is_explained = np.any([is_blocked, *(mask for note, mask in notes if note.code == "extrapolation")], axis=0)
        output_notes = {
            JOINT_EXTRAPOLATION: is_joint_extrapolation & ~is_explained,
            OVERFLOW: ~np.isfinite(outputs["prediction"]) & ~is_blocked,
            DIVERGED: ~is_blocked & model.descent_diverged,
            NO_WEIGHT: ~is_blocked & ~(weights > 0) & (not model.basis.absorption),
        }
        notes += [(note, mask) for note, mask in output_notes.items() if mask.any()]
        series = {
            name: pl.Series(np.where(np.isfinite(column), column, np.nan), nan_to_null=True)
            for name, column in outputs.items()
        }
        series["note"] = build_note_column(notes, row_count)
        return pl.DataFrame({name: series[name] for name in model.output_columns}), notes

    def _compute_outputs(
        self, values: list[FloatArray], weights: FloatArray, is_blocked: BoolArray, effects: FloatArray
    ) -> tuple[dict[str, FloatArray], BoolArray]:
        """Return the numeric output columns, each (rows,), and the mask of joint extrapolations.

        With v the variance of the fitted mean and w the weight, the prediction interval is ŷ ± t·√(σ²/w + v + u), and
        the interval of the mean is ŷ ± t·√v, unless v is degenerate. u is the classical variance that v omits.
        """
        model = self._model
        batch_size = max(1, MAX_BATCH_CELLS // model.basis.width)
        no_values = np.empty((0, len(is_blocked)))  # for y ~ 1, the shape gives the row count
        batches = [
            self._evaluate_batch([column[rows] for column in values] or no_values[:, rows])
            for rows in (slice(start, start + batch_size) for start in range(0, len(is_blocked) or 1, batch_size))
        ]
        by_row = np.where(is_blocked, np.nan, np.concatenate(batches, axis=1))
        *fits, leverage, mean_variance, unmeasured, log_scale, violates_relation = by_row
        if model.basis.absorption:  # the leverage of raw terms is meaningless, and omits the effects' variance
            fits = list(np.add(fits, effects))
            leverage = mean_variance = violates_relation = np.full(len(is_blocked), np.nan)
        fitted = dict(zip(model.coef, fits, strict=True))
        mean_critical_t = model.critical_t if model.mean_critical_t is None else model.mean_critical_t
        margin = model.critical_t * np.sqrt(model.sigma**2 / weights + mean_variance + unmeasured)
        if model.meat is not None:
            mean_variance = mask_degenerate_variances(mean_variance, model.sigma**2 * leverage, unmeasured)
        mean_margin = mean_critical_t * np.sqrt(mean_variance)
        ols = fitted["ols"]
        outputs = {"prediction": fitted[model.headline], "lower": ols - margin, "upper": ols + margin}
        outputs |= {"mean_lower": ols - mean_margin, "mean_upper": ols + mean_margin}
        if robust := model.robust_interval:
            scale = np.exp(np.clip(log_scale, *robust.log_scale_range)) * np.sqrt(1 / weights + leverage)
            for name, quantiles in zip(ROBUST_COLUMNS, (robust.lower, robust.upper), strict=True):
                outputs[name] = ols + scale * np.interp(ols, robust.knots, quantiles)
        outputs |= {f"prediction_{name}": column for name, column in fitted.items()}
        if model.basis.target.log:
            outputs = {name: np.exp(column) for name, column in outputs.items()}
        # The leverage of a training row never exceeds 1.
        has_excess_leverage = (model.least_weight * leverage > 1 + 1e-6) & np.isfinite(model.sigma)
        return outputs, (violates_relation > 0) | has_excess_leverage

    def _evaluate_batch(self, values: list[FloatArray] | FloatArray) -> FloatArray:
        """Return (fits + 5, rows): each fit's ŷ, the leverage h, v, u, the log scale, and 1 if a relation is violated.

        For a row of centred terms x and q = R⁻ᵀx: h = qᵀq, and v = σ²h with classical errors, otherwise qᵀMq.
        """
        model, relations = self._model, self._relations
        terms = model.basis.build_matrix(values).T[:-1]
        q = model.r_inverse.T @ terms
        leverage = np.einsum("ij,ij->j", q, q)
        mean_variance = model.sigma**2 * leverage if model.meat is None else np.einsum("ij,ij->j", model.meat @ q, q)
        unmeasured, log_scale, violates_relation = extras = np.zeros((3, len(leverage)))
        if len(model.unmeasured_directions):
            unmeasured[:] = model.sigma**2 * np.sum((model.unmeasured_directions @ q) ** 2, axis=0)
        if robust := model.robust_interval:
            selected = terms[robust.columns]
            log_scale[:] = robust.log_scale_coef @ np.vstack([terms[0], selected, selected**2])
        if len(relations):
            violates_relation[:] = (abs(relations @ terms) > 1e-6 * (abs(relations) @ abs(terms)) + 1e-9).any(axis=0)
        return np.vstack([self._coef @ terms + model.basis.target.centre, leverage, mean_variance, extras])
