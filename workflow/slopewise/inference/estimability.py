"""Which linear combinations of the coefficients are estimable when terms are aliased.

The combination `g·coef` is the same for every least-squares solution if, and only if, `g·relations` is zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.estimators.ols import zero_rounding_errors
from slopewise.estimators.problem import LeastSquaresProblem
from slopewise.schemas.estimates import OlsFit
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray

_RELATIVE_TOLERANCE = 1e-7
_MAX_RELATION_RANGE = 1e6


@dataclass(frozen=True)
class Estimability:
    problem: LeastSquaresProblem
    ols: OlsFit

    @cached_property
    def relations(self) -> FloatArray:
        """(terms, aliased): `ols.relations`, with rounding errors set to zero."""
        return zero_rounding_errors(self.ols.relations, self.problem.column_norms[:-1])

    @cached_property
    def is_accurate(self) -> bool:
        """Whether every aliased term's own entry in its relation is well above `_RELATIVE_TOLERANCE` of the largest.

        It is not if the retained terms are nearly dependent. The test of a combination can then pass wrongly.
        """
        aliased = sorted(set(self.problem.spec.fitted_columns) - set(self.ols.retained_columns))
        largest = abs(self.ols.relations * self._scales[:, None]).max(axis=0, initial=0)
        return bool((largest <= _MAX_RELATION_RANGE * self._scales[aliased]).all())

    @cached_property
    def _null_vector(self) -> FloatArray:
        """(terms,): a generic combination of the relations, so that one product tests all of them.

        It omits redundant terms, whose removal does not depend on a reference level: those of a variable that has no
        estimated term, such as a copy of another column, and aliased higher powers.
        """
        spec, retained = self.problem.spec, set(self.ols.retained_columns)
        is_redundant = [retained.isdisjoint(columns) for columns in spec.columns_by_variable]
        aliased_terms = [spec.terms[column] for column in spec.fitted_columns if column not in retained]
        is_included = [
            not any(is_redundant[factor.variable] or (len(term) == 1 and factor.power > 1) for factor in term)
            for term in aliased_terms
        ]
        relations = self.relations[:, is_included]
        scales = np.max(abs(relations) * self.problem.column_norms[:-1, None], axis=0, initial=0)
        multipliers = np.random.default_rng(0).uniform(1, 2, len(scales))
        return np.asarray(relations @ (multipliers / np.where(scales > 0, scales, 1)))

    def is_estimable(self, combinations: FloatArray, columns: list[int] | slice = slice(None)) -> BoolArray:
        """Return (count,) for `combinations` of shape (columns, count), which are zero in all other columns."""
        null_vector = self._null_vector[columns]
        if not null_vector.any():
            return np.ones(combinations.shape[1], bool)
        return np.asarray(
            abs(null_vector @ combinations) <= _RELATIVE_TOLERANCE * (abs(null_vector) @ abs(combinations))
        )

    def is_testable(self, combinations: FloatArray) -> BoolArray:
        """Return (count,) for `combinations` (count, terms). Unlike `is_estimable`, it counts every aliased term."""
        return np.asarray(~self._compute_violations(combinations, slice(None)).any(axis=1))

    def select_testable(self, combinations: FloatArray, columns: IntArray | slice = slice(None)) -> FloatArray:
        """Return a basis of the estimable part of the row space of `combinations`, which is (count, columns)."""
        violations = self._compute_violations(combinations, columns)
        if not (violations := violations[:, violations.any(axis=0)]).size:
            return combinations
        left_vectors, singular_values, _ = np.linalg.svd(violations, len(violations) > violations.shape[1])
        null_vectors = left_vectors[:, np.count_nonzero(singular_values > _RELATIVE_TOLERANCE) :]
        return np.asarray(null_vectors.T @ (combinations / self._compute_row_scales(combinations, columns)))

    @cached_property
    def _scales(self) -> FloatArray:
        """(terms,): each column's norm or, for a column of zeros, that of the ones."""
        norms = self.problem.column_norms[:-1]
        return np.asarray(np.where(norms > 0, norms, norms[0]))

    @cached_property
    def _unit_relations(self) -> FloatArray:
        return np.asarray(self.relations / abs(self.relations * self._scales[:, None]).max(axis=0))

    def _compute_row_scales(self, combinations: FloatArray, columns: IntArray | slice) -> FloatArray:
        """Return (count, 1): each combination's largest absolute entry on columns of unit norm, or 1 if that is 0."""
        sizes = abs(combinations / self._scales[columns]).max(axis=1, keepdims=True, initial=0)
        return np.asarray(np.where(sizes > 0, sizes, 1))

    def _compute_violations(self, combinations: FloatArray, columns: IntArray | slice) -> FloatArray:
        """Return (count, aliased): `combinations @ relations`, free of the columns' units and of rounding errors."""
        violations = combinations @ self._unit_relations[columns] / self._compute_row_scales(combinations, columns)
        return np.asarray(np.where(abs(violations) > _RELATIVE_TOLERANCE, violations, 0))
