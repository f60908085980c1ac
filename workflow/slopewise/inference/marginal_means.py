"""Marginal means as in emmeans, and all their pairwise differences with Tukey's adjustment."""

import math
import re
from itertools import combinations, product

import numpy as np
from scipy import special

from slopewise.config.expressions import quote_formula_column
from slopewise.inference.covariance_estimate import CovarianceEstimate
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.reference_grid import ReferenceGrid
from slopewise.inference.studentized_range import StudentizedRange
from slopewise.schemas.fits import Interval
from slopewise.schemas.linear_tests import PairwiseContrast
from slopewise.schemas.variable import Variable
from slopewise.utils import limits
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray
from slopewise.utils.strings import match_names, quote, suggest_name

_MIN_INTEGRATED_P = 1e-9


def resolve_factors(model: FittedModel, text: str) -> list[Variable]:
    """Return the categorical variables that `text` names, as `a` or `a:b`. Raises `InputError` with the cause."""
    variables, factors = {variable.name: variable for variable in model.spec.variables}, {}
    for part in [text] if match_names(text, list(variables)) else text.split(":"):
        name = re.sub(r"^(?:C|factor)\((.+)\)$", r"\1", part.strip()).strip("`")
        matches = match_names(part, list(variables)) or match_names(name, list(variables))
        if match_names(name, model.columns.absorbed):
            raise InputError(f"{quote(name)} is absorbed, so its levels have no standard errors. Make it a feature.")
        if len(matches) != 1:
            categorical = [variable.name for variable in variables.values() if variable.levels]
            hint = suggest_name(name, categorical) if categorical else "It has no categorical feature."
            raise InputError(f"the model has no feature {quote(name)}. {hint}")
        factor = variables[matches[0]]
        if factor.levels is None:  # in `C(x) + x:z`, the name `x` belongs to the number
            factor = variables.get(f"C({quote_formula_column(factor.name)})", factor)
        if factor.levels is None:
            raise InputError(
                f"{quote(factor.name)} is numeric. To compare its values, list it under categorical, or put it in C()"
                " in the formula."
            )
        factors[factor.name] = factor
    level_count = math.prod(len(factor.levels or ()) for factor in factors.values())
    if not 2 <= level_count <= limits.MAX_CONTRAST_LEVELS:
        raise InputError(
            f"expected 2 to {limits.MAX_CONTRAST_LEVELS} levels in the training rows, but there are {level_count:,}."
            + (" Test the differences that matter under hypotheses." if level_count > 2 else "")
        )
    return list(factors.values())


def compare_levels(
    covariance: CovarianceEstimate, grid: ReferenceGrid, factors: list[Variable]
) -> tuple[dict[str, Interval], dict[str, PairwiseContrast]]:
    """Return the marginal mean of each level, and each later one minus each earlier one.

    What is not estimable is NaN. So are the means under `absorb`, whose effects cancel only in a difference.
    """
    model = covariance.model
    levels = list(map(":".join, product(*(factor.levels or () for factor in factors))))
    rows = grid.compute_mean_rows(factors)
    means = _build_intervals(covariance, rows, math.nan if model.spec.absorption else model.spec.target.centre)
    pairs = list(combinations(range(len(levels)), 2))
    differences = _build_intervals(covariance, np.array([rows[later] - rows[earlier] for earlier, later in pairs]), 0)

    errors = np.array([math.nan if model.is_exact else difference.standard_error for difference in differences])
    t_values = np.array([difference.estimate for difference in differences]) / errors
    compared = {level for pair, t in zip(pairs, t_values, strict=True) if math.isfinite(t) for level in pair}
    p_values, critical_t = _adjust_by_tukey(covariance, abs(t_values), len(compared))
    labels = [f"({level})" if " - " in level else level for level in levels]
    contrasts = {
        f"{labels[later]} - {labels[earlier]}": PairwiseContrast(
            level=levels[later],
            baseline=levels[earlier],
            estimate=difference.estimate,
            standard_error=difference.standard_error,
            t=t,
            p=p,
            lower=difference.estimate - critical_t * difference.standard_error,
            upper=difference.estimate + critical_t * difference.standard_error,
        )
        for (earlier, later), difference, t, p in zip(pairs, differences, t_values, p_values, strict=True)
    }
    return dict(zip(levels, means, strict=True)), contrasts


def _build_intervals(covariance: CovarianceEstimate, rows: FloatArray, offset: float) -> list[Interval]:
    """Return the intervals of `rows @ coef + offset`, for `rows` of shape (estimates, terms)."""
    ols = covariance.model.ols
    is_defined = covariance.model.estimability.is_testable(rows) & rows.any(axis=1) & math.isfinite(offset)
    rows = np.where(is_defined[:, None], rows, np.nan)
    return covariance.build_intervals(rows @ ols.coef + offset, rows @ ols.r_inverse)


def _adjust_by_tukey(covariance: CovarianceEstimate, t_sizes: FloatArray, level_count: int) -> tuple[FloatArray, float]:
    """Return `P(Q > √2·|t|)` for each pair, and the critical |t|. Q is the studentized range of `level_count` means.

    Each p lies between the unadjusted one and Bonferroni's, which is returned if it is too small to integrate.
    """
    df = covariance.meat.df
    unadjusted = 2 * special.stdtr(df, -t_sizes)
    if level_count <= 2:
        return unadjusted, covariance.critical_t
    distribution = StudentizedRange(level_count, df)
    p_values = np.minimum(unadjusted * math.comb(level_count, 2), 1)
    is_large = p_values > _MIN_INTEGRATED_P
    integrals = list(map(distribution.compute_tail, math.sqrt(2) * t_sizes[is_large]))
    p_values[is_large] = np.clip(integrals, unadjusted[is_large], p_values[is_large])
    return p_values, distribution.find_quantile(covariance.model.confidence) / math.sqrt(2)
