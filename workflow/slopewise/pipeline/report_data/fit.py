"""The data of the sections `answer` and `fit`."""

import numpy as np

from slopewise.diagnostics.partial_dependence import PartialDependence
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.narrative.answer import MODEL_NAMES
from slopewise.narrative.effects import describe_effect_assumptions, describe_effects
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.report.figures.partial_dependence import Curve, FeatureCurves, FitSample, Interaction
from slopewise.report.sections.answer import AnswerData
from slopewise.report.sections.fit import FitData, FitPlotData
from slopewise.utils.serialization import BoolArray, FloatArray

_LEADING_FEATURE_COUNT = 4


def _build_plot_data(inputs: ReportInputs, feature_count: int) -> FitPlotData:
    """Compute the curves of the leading `feature_count` features, or of the only one."""
    model, results, ranking = inputs.chosen.model, inputs.results, inputs.chosen.ranking
    spec, fit_name = model.spec, "ols" if results.has_diverged else results.headline
    sample = FitSample(
        fit_name=fit_name,
        observed=spec.target.transform(model.residuals.sample[:, SampleColumn.TARGET]),
        fitted=model.predict_sample(fit_name),
        uniform_indices=model.uniform_indices,
    )
    has_single_feature = len(model.features.indices) == 1
    indices = model.features.indices if has_single_feature else ranking.features[:feature_count]
    features = [_build_feature_curves(inputs, sample, index) for index in indices]
    return FitPlotData(sample, features, len(ranking.focus), has_single_feature, inputs.chosen.binned_scatter)


def build_answer_data(inputs: ReportInputs) -> AnswerData:
    results, diagnostics = inputs.results, inputs.chosen.diagnostics
    leads_with_effects = bool(diagnostics.ranking.focus)
    return AnswerData(
        **vars(_build_plot_data(inputs, min(len(diagnostics.ranking.focus), 1))),
        lead_sentences=results.key_effects if leads_with_effects else [],
        lead_assumptions=describe_effect_assumptions(diagnostics, results) if leads_with_effects else "",
    )


def build_fit_data(inputs: ReportInputs) -> FitData:
    model, results, ranking = inputs.chosen.model, inputs.results, inputs.chosen.ranking
    spec = model.spec
    has_curved_factors = any(factor.is_curved for term in spec.terms for factor in term)
    return FitData(
        **vars(_build_plot_data(inputs, max(_LEADING_FEATURE_COUNT, len(ranking.focus)))),
        effect_sentences=describe_effects(inputs.chosen.diagnostics, results),
        effect_assumptions=describe_effect_assumptions(inputs.chosen.diagnostics, results),
        ranked_effects=ranking.effects,
        has_curves=has_curved_factors or any(map(model.features.get_continuous_dependents, model.features.indices)),
        has_interactions=any(len(term) > 1 for term in spec.terms),
        penalised_fits=model.penalised,
        slope_names={column: spec.names[column] for column in spec.fitted_columns if column},
        huber=model.huber,
    )


def _predict(model: FittedModel, fit_name: str, terms: FloatArray) -> FloatArray:
    """Return the predictions on the modelled scale for the (rows, terms) matrix `terms`."""
    return np.asarray(
        terms @ model.estimates[fit_name].prediction_coef
        + model.spec.target.centre
        + model.compute_mean_effect(fit_name)
    )


def _build_feature_curves(inputs: ReportInputs, sample: FitSample, index: int) -> FeatureCurves:
    model = inputs.chosen.model
    dependence = PartialDependence(model, index, inputs.chosen.ranking.features)
    variable, values = model.variables[index], dependence.get_values(index)
    varying = (index, dependence.partner, *dependence.derived_variables)
    averaged = [other for other_index, other in enumerate(model.variables) if other_index not in varying]

    interaction = None
    if dependence.partner is None:
        terms, other_fits = dependence.build_grid_matrix(), _select_other_fits(inputs, sample.fit_name)
        label = MODEL_NAMES[sample.fit_name] if other_fits else None
        curves = [_build_curve(inputs, sample.fit_name, label, terms, ~np.isnan(values))]
        curves += [Curve(name, MODEL_NAMES[name], _predict(model, name, terms)) for name in other_fits]
    else:
        partner, (line_values, line_indices) = model.variables[dependence.partner], dependence.lines
        levels, curves = dependence.get_levels(dependence.partner), []
        texts = [levels[int(value)] for value in line_values] if levels else partner.format_values(line_values.tolist())
        for line, (value, text) in enumerate(zip(line_values, texts, strict=True)):
            terms, label = dependence.build_grid_matrix(value), f"{partner.name} = {text}"
            curves.append(_build_curve(inputs, sample.fit_name, label, terms, line_indices == line))
        is_binned = not np.isin(dependence.get_values(dependence.partner)[line_indices >= 0], line_values).all()
        interaction = Interaction(partner.name, len(partner.levels or []), is_binned)

    averaged_predictions = _predict(model, sample.fit_name, dependence.build_sample_matrix())
    return FeatureCurves(
        name=variable.name,
        is_date=variable.is_date,
        is_imputed=variable.fill is not None,
        levels=dependence.get_levels(index),
        grid=dependence.grid,
        values=values,
        partial_residuals=averaged_predictions + sample.observed - sample.fitted,
        curves=curves,
        interaction=interaction,
        has_averaged_features=bool(averaged),
        derived_features=[model.variables[derived].spline_label for derived in dependence.derived_variables],
        related_features=[other.name for other in averaged if other.input_formats.keys() & variable.input_formats],
    )


def _select_other_fits(inputs: ReportInputs, fit_name: str) -> list[str]:
    """Return the fits to draw beside `fit_name`. Descent is drawn only if it ended elsewhere, on a single feature."""
    model, gd = inputs.chosen.model, inputs.results.models.gd
    draws_descent = gd and not gd.matches_ols and gd.status != "diverged" and len(model.spec.variables) == 1
    return [name for name in model.estimates if name != fit_name and (name != "gd" or draws_descent)]


def _build_curve(inputs: ReportInputs, fit_name: str, label: str | None, terms: FloatArray, rows: BoolArray) -> Curve:
    """Return the predictions for the (grid, terms) matrix `terms`, with their intervals if the fit is least squares."""
    model, bounds = inputs.chosen.model, None
    predictions = _predict(model, fit_name, terms)
    if fit_name == "ols" and not inputs.results.models.ols.withheld:
        covariance = inputs.chosen.diagnostics.stated_covariance
        # The fixed effects have no covariance, so the band is that of the difference from the mean row.
        gradients = terms - model.raw_problem.means[:-1] if model.spec.absorption else terms
        standard_errors = covariance.compute_standard_errors(gradients @ model.ols.r_inverse)
        standard_errors[~model.estimability.is_estimable(gradients.T)] = np.nan
        if not np.isnan(standard_errors).all():
            bounds = predictions + np.outer([-1, 1], covariance.critical_t * standard_errors)
    return Curve(fit_name, label, predictions, bounds, rows)
