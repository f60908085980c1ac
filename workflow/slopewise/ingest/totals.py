"""Tests of whether a row holds totals or summary statistics of the rows above it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from slopewise.utils.serialization import BoolArray, FloatArray

_TOTAL_WORD = r"(?:(?:grand |sub[- ]?)?totals?|totale|sum|summe|gesamt|somme|suma|итого|合计|合計)"
TOTAL_LABEL_PATTERN = rf"(?i)^{_TOTAL_WORD}(?:$|[\s:(])|\s{_TOTAL_WORD}:?$"
_STATISTIC_LABEL_PATTERNS = {
    "mean": rf"(?i)(?:^(?:mittelwert|all|overall)|\b(?:average|avg|mean))\W*$|{TOTAL_LABEL_PATTERN[4:]}",
    "median": r"(?i)^median\W*$",
    "minimum": r"(?i)^min(?:imum)?\W*$",
    "maximum": r"(?i)^max(?:imum)?\W*$",
    "variance": r"(?i)^variance\W*$",
    "deviation": r"(?i)^(?:sd|st(?:an)?d(?:ard)?\.? ?(?:dev|deviation)?)\W*$",
    "standard error": r"(?i)^st(?:an)?d(?:ard)?\.? ?error\W*$",
    "count": r"(?i)^(?:n|count)\W*$",
}

_SUM_TOLERANCE = 1e-3
_LABELLED_TOLERANCE = 0.05  # a labelled row may have been typed by hand, or not updated
_MIN_ROWS_FOR_UNLABELLED_TOTAL = 5

type StatisticBounds = dict[str, tuple[FloatArray, FloatArray]]
"""By key of `_STATISTIC_LABEL_PATTERNS`, each column's lowest and highest acceptable value."""


def is_summary_label(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in _STATISTIC_LABEL_PATTERNS.values())


def describe_columns(numbers: FloatArray) -> FloatArray:
    """Map `numbers` (columns, rows) to (6, columns): count, mean, population variance, minimum, maximum, median."""
    values = pl.DataFrame({str(index): column for index, column in enumerate(numbers)}, nan_to_null=True)
    statistics = (values.count(), values.mean(), values.var(ddof=0), values.min(), values.max(), values.median())
    return np.array([statistic.row(0) for statistic in statistics], float)


def compute_statistic_bounds(blocks: Sequence[FloatArray]) -> StatisticBounds:
    """Merge the results of `describe_columns` for consecutive blocks of rows.

    With SS = Σ nᵢ (varianceᵢ + (meanᵢ − mean)²), the variance is between SS/n and SS/(n − 1). The median is between
    the blocks' medians. Measures of location get a margin of `_LABELLED_TOLERANCE` standard deviations.
    """
    counts, means, variances, minima, maxima, medians = np.stack(blocks, axis=1)
    count = np.maximum(counts.sum(axis=0), 1)
    mean = np.nansum(counts * means, axis=0) / count
    sum_of_squares = np.nansum(counts * (variances + (means - mean) ** 2), axis=0)
    low_variance = (1 - _LABELLED_TOLERANCE) * sum_of_squares / count
    high_variance = (1 + _LABELLED_TOLERANCE) * sum_of_squares / np.maximum(count - 1, 1)
    margin = _LABELLED_TOLERANCE * np.sqrt(high_variance)
    minimum, maximum = np.fmin.reduce(minima), np.fmax.reduce(maxima)
    return {
        "mean": (mean - margin, mean + margin),
        "median": (np.fmin.reduce(medians) - margin, np.fmax.reduce(medians) + margin),
        "minimum": (minimum - margin, minimum + margin),
        "maximum": (maximum - margin, maximum + margin),
        "variance": (low_variance, high_variance),
        "deviation": (np.sqrt(low_variance), np.sqrt(high_variance)),
        "standard error": (np.sqrt(low_variance / count), np.sqrt(high_variance / count)),
        "count": (count, count),
    }


@dataclass(frozen=True)
class SummaryRowCandidate:
    """A row's numbers, NaN where it has none. Only the columns marked in `is_informative` count as evidence."""

    numbers: FloatArray
    is_informative: BoolArray

    @property
    def value_count(self) -> int:
        return int(np.sum(self.is_informative & ~np.isnan(self.numbers)))

    def _is_majority(self, matches: BoolArray) -> bool:
        return 2 * int(np.sum(matches & self.is_informative)) > self.value_count

    def _count_matches(self, expected: FloatArray, tolerance: float = _SUM_TOLERANCE) -> int:
        """Count the informative non-zero numbers that equal `expected` within the relative `tolerance`."""
        is_close = np.isclose(self.numbers, expected, rtol=tolerance, atol=0)
        return int(np.count_nonzero(is_close & self.is_informative & (self.numbers != 0)))

    def has_sums(self, sums: FloatArray) -> bool:
        return 2 * self._count_matches(sums) > self.value_count

    def is_at_least(self, sums: FloatArray) -> bool:
        """Return whether the row can be the total of the rows with these `sums` and of rows not yet read."""
        return self._is_majority(abs(self.numbers) >= (1 - _SUM_TOLERANCE) * abs(sums))

    def has_statistic(self, labels: Iterable[str], bounds: StatisticBounds) -> bool:
        """Return whether most numbers equal, up to their own rounding, a statistic that one of `labels` names."""
        decimals = np.array([len(np.format_float_positional(number).partition(".")[2]) for number in self.numbers])
        rounding = 0.5 * 10.0**-decimals
        return any(
            self._is_majority((low - rounding <= self.numbers) & (self.numbers <= high + rounding))
            for label in labels
            for statistic, (low, high) in bounds.items()
            if re.search(_STATISTIC_LABEL_PATTERNS[statistic], label)
        )

    def is_grand_total(self, sums: FloatArray, counts: FloatArray, previous: FloatArray, labels: Iterable[str]) -> bool:
        """Return whether the row holds `sums`, of `counts` values by column. `previous` is the row above."""
        has_label = any(re.search(TOTAL_LABEL_PATTERN, label) for label in labels)
        if has_label and self._count_matches(sums, _LABELLED_TOLERANCE):
            return True
        sum_count = self._count_matches(sums)
        if not sum_count or self._count_matches(2 * previous) >= sum_count:  # in 1, 2, 4, 8, … each is nearly the sum
            return False
        mean_count = self._count_matches(sums / np.maximum(counts, 1))
        # Without a label, at least two numbers must be sums, and half of those that are not means.
        required_count = max(1, min(2, self.value_count), (self.value_count - mean_count) / 2)
        return bool(sum_count >= required_count and counts.max() >= _MIN_ROWS_FOR_UNLABELLED_TOTAL)
