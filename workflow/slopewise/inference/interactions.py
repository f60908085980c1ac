"""How one feature's effect varies with another feature: conditional effects, and the test of their interaction."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from slopewise.inference.covariance_estimate import CovarianceEstimate
from slopewise.inference.effects import Contrast
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.schemas.fits import Interval
from slopewise.utils.serialization import FloatArray


def find_interacting_features(model: FittedModel, feature: int) -> list[int]:
    """Return the features that share a design column with `feature`, unless one is a function of the other."""
    features, columns = model.features, set(model.features.get_columns(feature))
    return [
        other
        for other in features.indices
        if other not in (feature, *features.get_continuous_dependents(feature))
        and feature not in features.get_continuous_dependents(other)
        and not columns.isdisjoint(features.get_columns(other))
    ]


def compute_conditional_effect(
    covariance: CovarianceEstimate, contrast: Contrast, moderator: int, value: float
) -> Interval | None:
    """Return the headline fit's average effect with the feature `moderator` set to `value` in every row.

    The effect is per unit of the feature as modelled. Return None if it is estimable on no row.
    """
    model = covariance.model
    values = model.sample_values[:, model.uniform_indices]
    changed = model.features.propagate({moderator: np.array([value], float)}, values)
    for index, changed_values in changed.items():
        values[index] = changed_values
    gradients = model.effects.compute_gradients(contrast, values) * model.effects.get_log_scale(contrast, values)
    is_valid = np.isfinite(gradients).all(axis=0)
    if model.headline_name not in model.penalised:
        is_valid &= model.estimability.is_estimable(gradients, contrast.columns)
    if not is_valid.any():
        return None
    row_weights = model.residuals.sample[model.uniform_indices[is_valid], SampleColumn.WEIGHT]
    weights = np.average(gradients[:, is_valid], axis=1, weights=row_weights)
    terms = [model.spec.terms[column] for column in contrast.columns]
    is_changed = np.array([any(factor.variable in changed for factor in term) for term in terms])
    is_constant = np.allclose(gradients[is_changed], gradients[is_changed, :1], atol=0)
    if len(is_valid) < model.ols.row_count and is_valid.all() and is_constant:
        weights = np.where(is_changed, weights, contrast.log_weights)  # exact means in place of the sample's
    estimate = np.array([weights @ model.headline.coef[contrast.columns]])
    bread = (weights @ model.ols.r_inverse[contrast.columns])[None] if model.headline_name == "ols" else None
    return covariance.build_intervals(estimate, bread)[0]


@dataclass(frozen=True)
class Interaction:
    p_value: float
    """The Wald test that the two features do not interact; NaN if it cannot be computed."""
    coefficients: dict[int, tuple[str, Interval]]
    """By design column, the name and the least-squares estimate of each estimable interaction coefficient.

    Those of a spline are omitted: they have no meaning individually.
    """


def compute_interaction(covariance: CovarianceEstimate, feature: int, moderator: int) -> Interaction:
    """Test the estimable part of the interaction, which does not depend on any reference level."""
    model, ols = covariance.model, covariance.model.ols
    restrictions = _build_restrictions(model, feature, moderator)
    matrix = np.array(list(restrictions.values())).reshape(-1, model.spec.width)
    testable, is_testable = model.estimability.select_testable(matrix), model.estimability.is_testable(matrix)
    # With nearly dependent terms, more combinations can pass as testable than there are estimates to test.
    can_test = 0 < len(testable) <= np.count_nonzero(matrix[:, ols.retained_columns].any(axis=0))
    p_value = covariance.compute_wald_test(testable @ ols.r_inverse, testable @ ols.coef).p if can_test else np.nan

    intervals = covariance.build_intervals(matrix @ np.nan_to_num(ols.coefficients), matrix @ ols.user_r_inverse)
    coefficients = {}
    for (column, row), interval, is_estimable in zip(restrictions.items(), intervals, is_testable, strict=True):
        if is_estimable and not any(factor.basis for factor in model.spec.terms[column]):
            others = (other for other in np.flatnonzero(row) if other != column)
            name = model.spec.names[column]
            name += "".join(f" {'+' if row[other] > 0 else '−'} {model.spec.names[other]}" for other in others)
            coefficients[column] = name, interval
    return Interaction(p_value, coefficients)


def _build_restrictions(model: FittedModel, feature: int, moderator: int) -> dict[int, FloatArray]:
    """Return, by shared design column, a (terms,) combination of coefficients that is zero without interaction.

    That is the column's own coefficient, minus that of the reference level if the reference level has a column.
    """
    spec, pair, restrictions = model.spec, (feature, moderator), {}
    for column in sorted(set(model.features.get_columns(feature)) & set(model.features.get_columns(moderator))):
        term = spec.terms[column]
        if any(factor.variable in pair and factor.level == 0 for factor in term):
            continue
        restrictions[column] = np.zeros(spec.width)
        choices = [
            [factor, factor._replace(level=0)] if factor.variable in pair and factor.level else [factor]
            for factor in term
        ]
        for variant in product(*choices):
            if (variant_column := spec.find_column(*variant)) is not None:
                restrictions[column][variant_column] = (-1) ** len(set(variant) - set(term))
    return restrictions
