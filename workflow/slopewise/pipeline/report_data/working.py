"""The data of the section `working`."""

import numpy as np

from slopewise.config.estimators import Scaling
from slopewise.estimators.scaling import scale_terms
from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.pipeline.report_data.inputs import ReportInputs
from slopewise.pipeline.report_data.snippet import build_numpy_snippet
from slopewise.report.sections.working import NormalEquations, WorkingData
from slopewise.schemas.descent import DescentFit

_MAX_PRINTED_EQUATIONS = 3
_MAX_LISTED_BATCH_SIZE = 10


def build_working_data(inputs: ReportInputs) -> WorkingData:
    model, fit = inputs.chosen.model, inputs.chosen.model.descent
    return WorkingData(
        has_intercept=model.spec.intercept,
        total_weight=model.problem.total_weight,
        descent=fit,
        term_names=[model.spec.names[column] for column in fit.columns] if fit else [],
        early_batches=_list_early_batches(inputs.chosen, fit) if fit else [],
        normal_equations=_list_normal_equations(inputs.chosen),
        snippet=build_numpy_snippet(inputs.chosen),
    )


def _list_early_batches(analysis: ModelAnalysis, fit: DescentFit) -> list[list[int]]:
    """Draw row numbers as `DescentProblem.iter_mini_batches` draws the rows of a table of one chunk."""
    config, row_count = fit.config, analysis.model.ols.row_count
    size = config.get_batch_size(row_count)
    if not size or size > _MAX_LISTED_BATCH_SIZE or len(analysis.design.selection.data_chunks) > 1:
        return []
    generator, batches = np.random.default_rng(analysis.model.split.seed), []
    queue: list[int] = []
    for _ in fit.early_steps:
        if len(queue) < (1 if config.epochs else size):
            queue += (1 + (generator.permutation(row_count) if config.shuffle else np.arange(row_count))).tolist()
        batches.append(queue[:size])
        del queue[:size]
    return batches


def _list_normal_equations(analysis: ModelAnalysis) -> list[NormalEquations]:
    model, equations = analysis.model, []

    def build_equations(fit_name: str, columns: list[int], scaling: Scaling, penalty: float) -> NormalEquations:
        if len(columns) > _MAX_PRINTED_EQUATIONS:
            return NormalEquations(fit_name, penalty, scaling != "none", None)
        terms = scale_terms(analysis.training, model.problem, columns, scaling)
        # The penalty is further rows, with √penalty on the diagonal and a target of 0.
        x = np.vstack([terms.matrix, np.diag(np.sqrt(penalty) * (np.array(columns) > 0))])
        y = np.append(terms.target, np.zeros(len(columns)))[:, None]
        w = np.linalg.lstsq(x, y, rcond=0)[0] if penalty else model.ols.coefficients[columns, None]
        norms, gram = np.linalg.norm(x, axis=0), x.T @ x
        gram[abs(gram) < 1e-13 * np.outer(norms, norms)] = 0  # centred terms sum to 0, but for rounding error
        return NormalEquations(fit_name, penalty, scaling != "none", [part.tolist() for part in (gram, w, x.T @ y)])

    if model.headline_name == "ridge" and (ridge := model.penalised["ridge"]).penalty:
        equations.append(build_equations("ridge", model.spec.fitted_columns, ridge.scaling, ridge.penalty))
    if (fit := model.descent) and fit.config.penalty:
        equations.append(build_equations("gd", fit.columns, fit.scaling, fit.config.penalty))
    return [*equations, build_equations("ols", model.ols.retained_columns, "none", 0)]
