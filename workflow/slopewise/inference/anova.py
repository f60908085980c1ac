"""The analysis of variance, from the R factor: sequential sums of squares as in R's `anova`, type II as in car's.

Both compare nested models. A term's df is the rank that it adds, which aliasing and empty cells can reduce to 0.
"""

import math
from collections import defaultdict
from itertools import accumulate, pairwise

import numpy as np
from scipy import special

from slopewise.config.terms import FactorSpec, TermSpec
from slopewise.estimators.ols import solve_least_squares
from slopewise.inference.covariance_estimate import CovarianceEstimate, estimate_covariance, whiten_estimates
from slopewise.inference.fitted_model import FittedModel
from slopewise.linalg.qr import compute_r_factor, solve_upper_triangular
from slopewise.schemas.linear_tests import Anova, SumOfSquares, TestedSumOfSquares
from slopewise.utils.serialization import FloatArray

_ZERO_PURE_ERROR = 1e-12  # relative to `ss_res`


def compute_anova(model: FittedModel) -> Anova:
    """Return the classical tables, whatever `errors` is. Absorbed effects precede every term."""
    terms = [term for term in model.columns.terms.ordered_terms if term.factors]
    classical = estimate_covariance(model, "classical")
    columns = [list(range(*bounds)) for bounds in pairwise(accumulate(model.spec.term_widths, initial=1))]
    increments, retained = _compute_increments(model), set(model.ols.retained_columns)
    sequential = [
        _test_term(classical, len(retained.intersection(term_columns)), increments[term_columns].sum())
        for term_columns in columns
    ]
    type_two = list(sequential)
    for index, relatives in enumerate(_find_relatives(terms)):
        # Type II also adjusts for the later terms that are not relatives. That cannot raise a df of 0.
        if sequential[index].df and len(relatives) < len(terms) - index - 1:
            relative_columns = [column for relative in relatives for column in columns[relative]]
            type_two[index] = _test_term(classical, *_compare_nested_models(model, columns[index], relative_columns))
    names = [":".join(_format_factor(factor) for factor in term.factors) for term in terms]
    pure_error, lack_of_fit = _split_residual(model)
    return Anova(
        terms=dict(zip(names, type_two, strict=True)),
        sequential=dict(zip(names, sequential, strict=True)),
        regression=_test_term(classical, sum(row.df for row in sequential), sum(row.ss for row in sequential)),
        residual=SumOfSquares(df=model.ols.df_resid, ss=model.ols.ss_res),
        pure_error=pure_error,
        lack_of_fit=lack_of_fit,
    )


def _test_term(classical: CovarianceEstimate, df: int, ss: float) -> TestedSumOfSquares:
    if not df:
        return TestedSumOfSquares(df=0, ss=0, f=math.nan, p=math.nan)
    return TestedSumOfSquares(ss=ss, **dict(classical.compute_f_test(ss, df)))


def _format_factor(factor: FactorSpec) -> str:
    """Return the factor's name as in the names of coefficients, or its call if it has several numeric columns."""
    if len(factor.powers) > 1:
        return f"poly({factor.label}, {max(factor.powers)})"
    return factor.label if factor.powers == (1,) else f"{factor.label}^{factor.powers[0]}"


def _find_relatives(terms: list[TermSpec]) -> list[list[int]]:
    """Return, for each term, the indices of the other terms that have all its factors."""
    indices_by_factor = defaultdict(set)
    for index, term in enumerate(terms):
        for factor in term.factors:
            indices_by_factor[factor].add(index)
    return [
        sorted(set.intersection(*(indices_by_factor[factor] for factor in term.factors)) - {index})
        for index, term in enumerate(terms)
    ]


def _compute_increments(model: FittedModel) -> FloatArray:
    """Return (terms,): `(Qᵀy)²`, the decrease in `ss_res` when each design column is added to the earlier ones."""
    ols, spec, r_factor = model.ols, model.spec, model.problem.r_factor
    retained, increments = ols.retained_columns, np.zeros(spec.width)
    is_reordered = any(row > column for row, column, _ in spec.uncentring_entries)  # centring adds x to a preceding x²
    if is_reordered or not model.estimability.is_accurate:  # in the second case, solving with R⁻¹ loses most digits
        user_columns = (r_factor[:, :-1] @ spec.to_centred)[:, retained]
        effects = compute_r_factor(np.column_stack([user_columns, r_factor[:, -1]]))[: len(retained), -1]
    else:
        effects = solve_upper_triangular(ols.r_inverse[retained], ols.coef[retained])
    increments[retained] = effects**2
    return increments


def _compare_nested_models(model: FittedModel, columns: list[int], omitted_columns: list[int]) -> tuple[int, float]:
    """Return the rank and the sum of squares that `columns` add to the model without them and `omitted_columns`."""
    removals = (omitted_columns, columns + omitted_columns)
    if len(removals[1]) > 1 and not model.estimability.is_accurate and all(_is_separable(model, r) for r in removals):
        fitted = set(model.spec.fitted_columns)
        larger, smaller = (solve_least_squares(model.problem, sorted(fitted - set(removed))) for removed in removals)
        df = len(larger.retained_columns) - len(smaller.retained_columns)
        return max(df, 0), max(smaller.ss_res - larger.ss_res, 0)
    df_without, loss_without = _remove_columns(model, columns + omitted_columns)
    df_with, loss_with = _remove_columns(model, omitted_columns) if omitted_columns else (0, np.zeros(1))
    return df_without - df_with, float(np.sum((loss_without - loss_with) ** 2))


def _is_separable(model: FittedModel, columns: list[int]) -> bool:
    """Return whether removing the centred `columns` leaves the same model as removing the uncentred ones."""
    return not columns or np.count_nonzero(model.spec.to_user.select_rows(columns).any(axis=0)) == len(columns)


def _remove_columns(model: FittedModel, columns: list[int]) -> tuple[int, FloatArray]:
    """Return the rank that is lost without `columns`, and the lost part of `Qᵀy`, of shape (retained terms,).

    Removing columns restricts their coefficients to 0. Only the estimable part of that restriction changes the fit.
    """
    ols, to_user = model.ols, model.spec.to_user.select_rows(columns)
    support = np.flatnonzero(to_user.any(axis=0))
    # If uncentring mixes no other coefficient in, the better conditioned centred ones give the same restriction.
    restrictions = np.eye(len(columns)) if len(support) == len(columns) else to_user[:, support]
    testable = model.estimability.select_testable(restrictions, support)
    if not len(testable):
        return 0, np.zeros(len(ols.retained_columns))
    q, whitened = whiten_estimates(testable @ ols.r_inverse[support], testable @ ols.coef[support])
    return len(testable), q @ whitened


def _split_residual(model: FittedModel) -> tuple[SumOfSquares | None, TestedSumOfSquares | None]:
    """Return the pure error, within replicates, and the lack of fit: the rest of `ss_res`, tested against it."""
    ols, replicates = model.ols, model.residuals.replicates
    if replicates is None or model.imputed_counts or model.spec.absorption:
        return None, None
    pure_df = ols.row_count - len(replicates.hashes)
    df, ss = ols.df_resid - pure_df, replicates.ss_lack_of_fit
    if pure_df <= 0 or df <= 0:
        return SumOfSquares(df=pure_df, ss=ols.ss_res) if pure_df > 0 else None, None
    pure_ss = replicates.ss_res - ss if replicates.ss_res - ss > _ZERO_PURE_ERROR * replicates.ss_res else 0
    f = (ss / df) / (pure_ss / pure_df) if pure_ss and not model.is_exact else math.nan
    return SumOfSquares(df=pure_df, ss=pure_ss), TestedSumOfSquares(df=df, ss=ss, f=f, p=special.fdtrc(df, pure_df, f))
