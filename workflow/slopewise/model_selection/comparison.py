"""Compare models on the same rows and folds: their errors on unseen rows, nested F tests, and the selection of one."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.config.comparison import ComparisonConfig, parse_vary
from slopewise.design.rows import Design, RowBatch
from slopewise.design.selection import ChunkLocation
from slopewise.design.splits import VALIDATION
from slopewise.inference.coefficient_table import compute_information_criteria
from slopewise.inference.covariance_estimate import compute_critical_t, estimate_covariance
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.metrics import ORIGINAL_SCALE, compute_fold_rmse, get_slot, predict_block
from slopewise.schemas.fits import JointTest
from slopewise.schemas.model_spec import Factor, ModelSpec, Term
from slopewise.schemas.results import ComparedModel, Comparison
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import quote
from slopewise.utils.threads import map_ordered

_TIE_TOLERANCE = 1e-7  # relative; converged descents differ by less
_ORTHOGONALITY_TOLERANCE = 1e-10  # on a cosine


def compare_models(
    config: ComparisonConfig, models: Mapping[str, FittedModel], designs: Mapping[str, Design]
) -> Comparison:
    """Rank `models` by their headline RMSE in the target's units, on the validation rows or the shared folds."""
    folds = sorted(set.intersection(*(set(model.ols.scored_folds) for model in models.values())))
    split = "validation" if next(iter(models.values())).training.validation else "cv" if folds else None
    summaries = {}
    previous: str | None = None
    for name, model in models.items():
        if config.choose == "best" and split != "validation" and model.split.fold_count:
            _check_cross_validated(name, model)
        test = _test_nested_model(models[previous], model, designs[previous], designs[name]) if previous else None
        summaries[name] = _summarise_model(model, test, split, folds)
        previous = name
    scores = {name: summary.rmse for name, summary in summaries.items() if math.isfinite(summary.rmse)}
    best = next((name for name, rmse in scores.items() if rmse <= min(scores.values()) * (1 + _TIE_TOLERANCE)), None)
    runner_up = min((name for name in scores if name != best), key=scores.__getitem__, default=None)
    within_noise = None
    if best and runner_up:
        within_noise = _is_within_noise([models[best], models[runner_up]], [designs[best], designs[runner_up]], folds)
    keys, values = parse_vary(config.vary) if config.vary else (None, None)
    return Comparison(
        chosen=config.choose if config.choose in models else best or list(models)[0 if split else -1],
        by=split,
        best=best,
        runner_up=runner_up,
        within_noise=within_noise,
        varied=".".join(keys) if keys else None,
        values=_convert_to_floats(values) if values else None,
        models=summaries,
    )


def _check_cross_validated(name: str, model: FittedModel) -> None:
    if not (model.has_diverged_headline or model.get_scored_folds(model.headline_name)):
        raise InputError(
            f"compare: the model {quote(name)} is not cross-validated with {model.split.fold_count:,} folds. "
            "Use fewer folds, or set validation."
        )


def _convert_to_floats(values: list[Any]) -> list[float] | None:
    try:
        return [float(value) for value in values]
    except (TypeError, ValueError):
        return None


def _get_squared_errors(model: FittedModel, fold_ids: Sequence[int]) -> FloatArray:
    """Return the headline fit's out-of-sample `Σ w·e²` for each of `fold_ids`, in the target's units."""
    return model.errors[model.headline_name].out_of_sample[ORIGINAL_SCALE, 0, list(map(get_slot, fold_ids))]


@np.errstate(all="ignore")  # a diverged fit overflows
def _summarise_model(model: FittedModel, test: JointTest | None, split: str | None, folds: list[int]) -> ComparedModel:
    moments, errors = model.residuals.target_moments, model.errors[model.headline_name]
    folds = folds if model.get_scored_folds(model.headline_name) else []
    rmse = math.nan
    if fold_ids := [VALIDATION] if split == "validation" else folds:
        rmse = np.sqrt(_get_squared_errors(model, fold_ids).sum() / moments.weight[list(map(get_slot, fold_ids))].sum())
    aic, bic = compute_information_criteria(model)
    return ComparedModel(
        terms=len(model.ols.retained_columns),
        headline=model.headline_name,
        target=model.spec.target.label,
        rmse=rmse,
        train_rmse=np.sqrt(errors.in_sample[ORIGINAL_SCALE, 0] / model.problem.total_weight),
        fold_rmse=compute_fold_rmse(moments, errors, folds, ORIGINAL_SCALE),
        aic=aic,
        bic=bic,
        f_statistic=test.f if test else math.nan,
        f_p_value=test.p if test else math.nan,
    )


def _index_terms_by_definition(
    spec: ModelSpec, terms: Iterable[tuple[int, Term]] | None = None
) -> dict[frozenset[object], int]:
    """Return the column of each of `terms` (default: the fitted ones), keyed by what it computes, not by its name."""
    if terms is None:
        terms = ((column, spec.terms[column]) for column in spec.fitted_columns)

    def get_definition(factor: Factor) -> object:
        variable = spec.variables[factor.variable]
        level = variable.levels[factor.level] if variable.levels and factor.level is not None else None
        basis_function = (factor.basis, variable.spline) if factor.basis else None
        return variable.value_expression, variable.log, factor.power, level, basis_function

    return {frozenset(map(get_definition, term)): column for column, term in terms}


def _iter_spanned_powers(spec: ModelSpec) -> Iterator[tuple[int, Term]]:
    """Yield the terms with a power in place of a spline that the model spans: x for `ns`, up to its degree for `bs`."""
    spanned_columns = {*spec.fitted_columns, *([0] if spec.absorption else [])}
    for column in spec.fitted_columns:
        for factor in (factor for factor in spec.terms[column] if factor.basis == 1):
            spline = spec.variables[factor.variable].spline
            others = [other for other in spec.terms[column] if other != factor]
            if spline and spec.find_column(*others) in spanned_columns:  # the basis lacks the constant
                powers = range(1, spline.df - len(spline.knots) + 1)
                yield from ((column, (*others, Factor(factor.variable, power))) for power in powers)


def _get_absorbed_definitions(spec: ModelSpec) -> set[frozenset[object]]:
    """Return each absorbed factor as the expressions of its variables."""
    factors = spec.absorption.factors if spec.absorption else []
    return {frozenset(variable.value_expression for variable in factor.variables) for factor in factors}


def _is_spanned(reduced: FittedModel, full: FittedModel, reduced_design: Design, full_design: Design) -> bool:
    """Return whether `full` spans the columns X of `reduced` under another coding, as `C(x)` spans `x`.

    Its residuals e then satisfy `XᵀWe = 0`. This reads the rows once, unless a cheaper condition already fails.
    """
    reduced_sources, full_sources = (
        {name for variable in model.spec.variables for name in variable.input_formats} for model in (reduced, full)
    )
    if full.spec.absorption or not reduced_sources <= full_sources or not 0 < full.ols.ss_res <= reduced.ols.ss_res:
        return False

    def sum_chunk(chunk: ChunkLocation) -> FloatArray:
        """Return (2, columns): `Σ w·e·x` and `Σ w·x²`."""
        sums, width = np.zeros((2, len(reduced.ols.retained_columns))), max(reduced.spec.width, full.spec.width)
        batches = (
            design.read_rows(chunk).select_training().iter_slices(width) for design in (reduced_design, full_design)
        )
        for reduced_rows, rows in zip(*batches, strict=True):
            columns = reduced_design.build_matrix(reduced_rows)[:, reduced.ols.retained_columns]
            weights = rows.weights_or_ones
            residuals = full_design.build_matrix(rows) @ np.append(-full.ols.coef, 1)
            sums += [(weights * residuals) @ columns, weights @ columns**2]
        return sums

    products, squares = np.sum(list(map_ordered(sum_chunk, full_design.selection.data_chunks)), axis=0)
    return bool((abs(products) <= _ORTHOGONALITY_TOLERANCE * np.sqrt(squares * full.ols.ss_res)).all())


def _test_nested_model(
    reduced: FittedModel, full: FittedModel, reduced_design: Design, full_design: Design
) -> JointTest | None:
    """Test the terms that `full` adds to `reduced`, or return None if the models are not nested.

    With classical errors, `F = (Δss_res / Δterms) / σ²`. With others, it is a Wald test.
    """
    reduced_terms, full_terms = _index_terms_by_definition(reduced.spec), _index_terms_by_definition(full.spec)
    ols, added_count = full.ols, full.ols.parameter_count - reduced.ols.parameter_count
    reduced_factors, full_factors = _get_absorbed_definitions(reduced.spec), _get_absorbed_definitions(full.spec)
    if full_factors:  # they span the intercept
        reduced_terms.pop(frozenset(), None)
    spanned_terms = full_terms | _index_terms_by_definition(full.spec, _iter_spanned_powers(full.spec))
    if reduced.spec.target.log != full.spec.target.log or added_count < 1 or not reduced_factors <= full_factors:
        return None
    covariance = estimate_covariance(full)
    if not reduced_terms.keys() <= spanned_terms.keys() and not (
        covariance.kind == "classical" and _is_spanned(reduced, full, reduced_design, full_design)
    ):
        return None
    if covariance.kind == "classical":
        return covariance.compute_f_test(max(reduced.ols.ss_res - ols.ss_res, 0), added_count)
    added = sorted({full_terms[term] for term in full_terms.keys() - reduced_terms}.intersection(ols.retained_columns))
    if len(added) != added_count or reduced_factors != full_factors:
        return None
    return covariance.compute_wald_test(ols.user_r_inverse[added], ols.coefficients[added])


def _is_within_noise(models: Sequence[FittedModel], designs: Sequence[Design], folds: list[int]) -> bool:
    """Return whether a paired t test at 5% fails to show that the first of two `models` has lower squared errors.

    The pairs are the validation rows, or else the `folds`.
    """
    if models[0].training.validation:
        by_chunk = map_ordered(partial(_sum_validation_differences, models, designs), designs[0].selection.chunks)
        count, total, sum_of_squares = np.sum(list(by_chunk), axis=0)
    else:
        best, other = (_get_squared_errors(model, folds) for model in models)
        if other.sum() <= best.sum() * (1 + 2 * _TIE_TOLERANCE):
            return True
        differences = (other - best) / other.max()
        count, total, sum_of_squares = len(differences), differences.sum(), differences @ differences
    if count < 2:
        return True
    deviation = math.sqrt(max(sum_of_squares - total**2 / count, 0) / (count - 1))
    return not total / math.sqrt(count) > compute_critical_t(int(count) - 1, confidence=0.95) * deviation


@np.errstate(all="ignore")
def _sum_validation_differences(
    models: Sequence[FittedModel], designs: Sequence[Design], chunk: ChunkLocation
) -> FloatArray:
    """Return the count, sum and sum of squares of the differences in squared error on `chunk`'s validation rows."""
    best, other = (_compute_validation_errors(*pair, chunk) for pair in zip(models, designs, strict=True))
    differences = np.where(np.isclose(best, other, rtol=1e3 * _TIE_TOLERANCE, atol=0), 0, other - best)
    return np.array([len(differences), differences.sum(), differences @ differences])


def _compute_validation_errors(model: FittedModel, design: Design, chunk: ChunkLocation) -> FloatArray:
    """Return the headline fit's `w·e²` for each validation row of `chunk`, in the target's units."""
    target = model.spec.target

    def compute_errors(rows: RowBatch) -> FloatArray:
        fitted = predict_block(design, model.headline, rows, design.build_matrix(rows))[0] + target.centre
        residuals = rows.target - (np.exp(fitted) if target.log else fitted)
        return np.asarray(residuals**2 * rows.weights_or_ones)

    rows = design.read_rows(chunk)
    batches = rows[rows.fold_ids == VALIDATION].iter_slices(design.spec.width)
    return np.concatenate([np.empty(0), *map(compute_errors, batches)])
