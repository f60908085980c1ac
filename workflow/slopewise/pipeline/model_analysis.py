"""One model of a data set: its inputs, its fits, and the results that are computed on first access."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.config.dataset import DatasetConfig
from slopewise.design.data_summary import DataSummary, summarize_data
from slopewise.design.rows import Design
from slopewise.diagnostics.binned_scatter import BinnedScatter, compute_binned_scatter
from slopewise.diagnostics.checks import Diagnostics, compute_diagnostics, has_unequal_variance
from slopewise.diagnostics.ranking import Ranking, resolve_focus
from slopewise.estimators.problem import TrainingData
from slopewise.inference.anova import compute_anova
from slopewise.inference.coefficient_table import (
    build_inference,
    compute_effects,
    compute_importance,
    compute_joint_tests,
)
from slopewise.inference.covariance_estimate import CovarianceEstimate, compute_critical_t, estimate_covariance
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.group_fits import fit_groups, summarise_groups
from slopewise.inference.robust_intervals import fit_robust_interval
from slopewise.ingest.table import Table
from slopewise.narrative.findings import explain_withheld_errors
from slopewise.pipeline.requested_tests import RequestedTests
from slopewise.prediction.fixed_effects import build_effects_table, compute_effects_norm
from slopewise.schemas.descent import SweepResult
from slopewise.schemas.fits import FitResults, OlsResult
from slopewise.schemas.groups import Groups
from slopewise.schemas.model import StoredModel

_LEADING_COUNT = 12


@dataclass(frozen=True)
class ModelAnalysis:
    config: DatasetConfig
    """The data set's config, with this model's settings in `config.model`."""
    table: Table
    """The table as read, without derived columns."""
    design: Design
    training: TrainingData
    model: FittedModel
    get_sweep: Callable[[], SweepResult]
    """Runs or loads the learning-rate sweep."""

    @cached_property
    def covariance(self) -> CovarianceEstimate:
        """The covariance that the setting `errors` selects."""
        return estimate_covariance(self.model)

    def resolve_focus(self) -> list[int]:
        focus, derived_names = self.config.report.focus or [], list(self.config.model.terms.derive)
        return resolve_focus(self.model, focus, derived_names, self.table.name)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.model, self.resolve_focus())

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return compute_diagnostics(self.covariance, self.ranking, self.design, bool(self.config.model.terms.errors))

    @cached_property
    def data(self) -> DataSummary:
        return summarize_data(self.table, self.design)

    @cached_property
    def binned_scatter(self) -> BinnedScatter | None:
        return compute_binned_scatter(self.ranking, self.design)

    @cached_property
    def group_models(self) -> dict[str, FittedModel]:
        return fit_groups(self.model, self.design)

    @cached_property
    def groups(self) -> Groups | None:
        return summarise_groups(self.model, self.group_models, self.design) if self.design.by else None

    @cached_property
    def sweep(self) -> SweepResult | None:
        return self.get_sweep() if self.model.descent else None

    @cached_property
    def basic_fits(self) -> FitResults:
        """Each fit's coefficients and scores, with the t tests of least squares."""
        model, spec = self.model, self.model.spec
        fits = {
            name: dict(model.get_scores(name), coefficients=spec.map_by_term(estimate.coefficients))
            | estimate.get_result_fields(spec)
            for name, estimate in model.estimates.items()
        }
        fits["ols"] |= dict(
            build_inference(self.covariance),
            absorbed=spec.absorption and spec.absorption.level_counts,
            within_r2=model.within_r2,
            withheld=explain_withheld_errors(model),
        )
        return FitResults.model_validate(fits)

    @cached_property
    def fits(self) -> FitResults:
        """`basic_fits` with the effects, joint tests and ranking of the features. It needs no diagnostics."""
        model, fits = self.model, self.basic_fits.to_dict()
        fits["ols"] = fits["ols"].replace_fields(
            joint_tests=compute_joint_tests(self.covariance),
            importance=compute_importance(model),
            leading_terms=[model.spec.names[column] for column in self.ranking.terms[:_LEADING_COUNT]],
            leading_features=[model.variables[index].name for index in self.ranking.features[:_LEADING_COUNT]],
        )
        for name in {"ols", model.headline_name}:
            fits[name] = fits[name].replace_fields(effects=compute_effects(self.covariance, name))
        return FitResults.model_validate(fits)

    @cached_property
    def requested_tests(self) -> RequestedTests:
        return RequestedTests(self.model, self.config.inference)

    @cached_property
    def ols_with_tests(self) -> OlsResult:
        """`fits.ols` with the ANOVA, and with any contrasts and hypotheses."""
        requested = self.requested_tests.compute_fields(self.covariance, self.design)
        untested = self.requested_tests.untested or None
        return self.fits.ols.replace_fields(anova=compute_anova(self.model), untested=untested, **requested)

    @cached_property
    def stored_model(self) -> StoredModel:
        """The contents of model.json."""
        model, ols, meat = self.model, self.model.ols, self.covariance.meat.matrix
        is_robust = meat is not None and np.isfinite(meat).all()
        table = build_effects_table(self.design, {name: fit.prediction_coef for name, fit in model.estimates.items()})
        needs_robust_interval = not self.config.model.terms.errors and has_unequal_variance(model)
        return StoredModel(
            effects_table=table,
            effects_norm=None if table is None else compute_effects_norm(table),
            headline=model.headline_name,
            coefficients={name: model.spec.map_by_term(fit.coefficients) for name, fit in model.estimates.items()},
            basis=model.spec,
            ranges=[model.get_range(index) for index in range(len(model.spec.variables))],
            missing_values=self.config.reader.missing_values,
            fills_all=self.config.rows.missing == "fill",
            weight=model.weight,
            least_weight=model.statistics.min_weight,
            coef={name: fit.prediction_coef.tolist() for name, fit in model.estimates.items()},
            sigma=ols.sigma,
            confidence=model.confidence,
            critical_t=compute_critical_t(ols.df_resid, model.confidence),
            r_inverse=ols.r_inverse,
            meat=meat if is_robust else None,
            mean_critical_t=self.covariance.critical_t if is_robust else None,
            unmeasured_directions=self.covariance.unmeasured_directions.T,
            robust_interval=fit_robust_interval(model, self.ranking.terms) if needs_robust_interval else None,
            relations=model.estimability.relations.T if ols.df_resid else np.empty(0),
            descent_diverged=bool(model.descent and model.descent.run.status == "diverged"),
        )
