"""Checks of the variables: collinearity, target leakage, category codes read as numbers, and aliasing."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import special

from slopewise.diagnostics.assumptions import ALPHA, MIN_CURVATURE_SHARE
from slopewise.estimators.ols import solve_least_squares
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import SampleColumn
from slopewise.linalg.products import compute_squared_norm
from slopewise.schemas.model_spec import Factor

HIGH_VIF = 10
LEAK_R2 = 0.99
MAX_CODE_COUNT = 24
_CODE_NAME_PATTERN = re.compile(
    r"(^| )(code|type|class|category|cat|kind|group|id|status|origin|region|zone|state|country|district|site|store"
    r"|department|dept|race|ethnicity|occupation|colou?r|season|quarter|month|mnth|weekday|dow|hour|hr)( code)?$"
)


@dataclass(frozen=True)
class Collinearity:
    high_vifs: dict[str, float]
    """By variable name, in descending order: the inflation factors over `HIGH_VIF`."""

    @property
    def detected(self) -> bool:
        return bool(self.high_vifs)


def check_collinearity(model: FittedModel) -> Collinearity | None:
    """Compute `GVIF^(1/df)`, from Fox and Monette's generalised VIF, for each variable with df columns J.

    `GVIF = det(S[J, J])·det(S⁻¹[J, J])`, where S is the covariance of the first powers and levels. For df = 1 it is the
    VIF. Higher powers, products and the components of another variable are omitted: a feature's own terms are
    collinear by construction.
    """
    parents = model.features.parents
    main_columns = {index: columns for index, columns in model.main_columns.items() if index not in parents}
    if not 1 < len(main_columns) < model.ols.df_resid:
        return None
    solution = solve_least_squares(
        model.problem, sorted([0, *(column for columns in main_columns.values() for column in columns)])
    )
    retained, vifs = set(solution.retained_columns), {}
    for index, candidates in main_columns.items():
        if columns := [column for column in candidates if column in retained]:
            centred, r_inverse = model.problem.r_factor[1:, columns], solution.r_inverse[columns]
            log_gvif = np.linalg.slogdet(centred.T @ centred)[1] + np.linalg.slogdet(r_inverse @ r_inverse.T)[1]
            vifs[model.variables[index].name] = float(np.exp(log_gvif / len(columns)))
    ranked = sorted(vifs.items(), key=lambda item: -round(item[1], 6))  # rounded, as two variables have equal VIFs
    return Collinearity({name: vif for name, vif in ranked if vif > HIGH_VIF})


@dataclass(frozen=True)
class Leak:
    feature: str
    r2: float
    """The R² of the target on this variable only."""

    @property
    def detected(self) -> bool:
        return self.r2 >= LEAK_R2


def check_leak(model: FittedModel) -> Leak | None:
    """Return the variable with the highest univariate R². A model of one column, such as a calibration, has none."""
    spec, problem, r2_by_name = model.spec, model.raw_problem, {}
    if len({source for variable in spec.variables for source in variable.input_formats}) < 2:
        return None
    centred, squares = problem.r_factor[1:], compute_squared_norm(problem.r_factor[1:].T)
    explained_by_column = (centred[:, -1] @ centred / np.sqrt(np.where(squares > 0, squares, np.inf))) ** 2
    for index, columns in model.main_columns.items():
        variable = spec.variables[index]
        if model.ols.row_count < 10 * len(columns):
            continue
        ss_explained = explained_by_column[columns[0]]
        if len(columns) > 1:
            ss_explained = problem.ss_tot - solve_least_squares(problem, [0, *columns]).ss_res
        r2 = float(ss_explained) / problem.ss_tot
        if variable.levels is None and variable.log != spec.target.log:  # a log on one side would hide a copy
            rows = model.uniform_indices
            with np.errstate(all="ignore"):
                correlation = np.corrcoef(
                    model.sample_values[index, rows], model.residuals.sample[rows, SampleColumn.TARGET]
                )
            r2 = float(np.fmax(r2, correlation[0, 1] ** 2))
        r2_by_name[variable.name] = r2
    return Leak(*max(r2_by_name.items(), key=lambda item: item[1])) if r2_by_name else None


@dataclass(frozen=True)
class NumericCodes:
    counts: dict[int, int]
    """By variable that is probably a category code, the number of its distinct values."""

    @property
    def detected(self) -> bool:
        return bool(self.counts)


def check_numeric_codes(model: FittedModel) -> NumericCodes:
    """Find variables of a few small integers that have a name such as `region`, or a non-smooth mean residual."""
    counts = {index: count for index in range(len(model.spec.variables)) if (count := _count_code_values(model, index))}

    def is_code(index: int) -> bool:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", model.variables[index].name).lower().strip()
        if _CODE_NAME_PATTERN.search(words):
            return True
        minimum, maximum = model.get_range(index)
        is_enumeration = minimum <= 1 and maximum <= 2 * counts[index]
        return is_enumeration and _compute_lack_of_fit_p_value(model, index) < ALPHA / len(counts)

    return NumericCodes({index: count for index, count in counts.items() if is_code(index)})


def _count_code_values(model: FittedModel, index: int) -> int:
    """Return the number of distinct values of a linear variable if they are a few repeated integers, otherwise 0."""
    spec, variable = model.spec, model.variables[index]
    is_untransformed = variable.levels is None and not variable.log and variable.fill is None
    is_linear = spec.find_column(Factor(index, 1)) is not None and spec.find_column(Factor(index, 2)) is None
    if not (is_untransformed and is_linear) or variable.reading.kind != "number" or variable.reading.units:
        return 0
    minimum, maximum = model.get_range(index)
    has_other_role = variable.name in [*model.columns.required_columns, *model.columns.identifier_columns]
    if minimum % 1 or maximum % 1 or minimum < 0 or maximum >= 1000 or has_other_role:
        return 0
    values = model.get_sampled_values(index)
    distinct = np.unique(values)
    is_repeated = 3 <= len(distinct) <= min(MAX_CODE_COUNT, len(values) / 5)
    return len(distinct) if is_repeated and not (distinct % 1).any() else 0


def _compute_lack_of_fit_p_value(model: FittedModel, index: int) -> float:
    """F-test one mean residual for each value of a variable against a polynomial in it, of degree at most 3."""
    sample = model.residuals.sample[model.uniform_indices]
    weights, residuals = sample[:, SampleColumn.WEIGHT], sample[:, SampleColumn.RESIDUAL]
    distinct, inverse = np.unique(sample[:, SampleColumn.VALUES + index], return_inverse=True)
    group_weights = np.bincount(inverse, weights)
    means = np.bincount(inverse, weights * residuals) / group_weights
    degree = min(3, (len(distinct) - 1) // 2)
    curve = np.polynomial.Polynomial.fit(distinct, means, degree, w=np.sqrt(group_weights))(distinct)
    ss_between, ss_within = group_weights @ (means - curve) ** 2, weights @ (residuals - means[inverse]) ** 2
    if ss_between <= MIN_CURVATURE_SHARE * (ss_between + ss_within):
        return 1.0
    df_within, df_between = len(sample) - len(distinct), len(distinct) - degree - 1
    return float(special.betainc(df_within / 2, df_between / 2, ss_within / (ss_between + ss_within)))


def find_alias_sources(model: FittedModel) -> dict[int, list[int]]:
    """Return, by aliased column, the retained columns of which it is a linear combination, without the intercept."""
    retained = set(model.ols.retained_columns)
    aliased = [column for column in model.spec.fitted_columns if column not in retained]
    contributions = abs(model.ols.relations) * model.problem.column_norms[:-1, None]
    is_source = contributions > 1e-6 * contributions.max(axis=0, initial=0)
    return {
        column: [source for source in np.flatnonzero(mask).tolist() if source and source in retained]
        for column, mask in zip(aliased, is_source.T, strict=True)
    }
