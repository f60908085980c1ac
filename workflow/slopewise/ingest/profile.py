"""Statistics of a parsed column. Profiles can be added, across blocks and files."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.parsing import sentinels
from slopewise.parsing.cell_counts import CellCounts, get_cell_count, merge_counts, sum_cell_counts
from slopewise.parsing.sentinels import SentinelDetection
from slopewise.schemas.data import Conversion
from slopewise.utils import limits
from slopewise.utils.serialization import Number

MAX_DISTINCT_LABELS = 5 * limits.MAX_LEVELS
IDENTIFIER_NAME_PATTERN = re.compile(r"(?i:(?:^|[^a-z])(?:id|uid|uuid|guid|rowid)$|^id[_ .-])|[a-z](?:Id|ID)$")
ROW_NUMBER_NAME_PATTERN = re.compile(
    r"(?i)^(?:#|i|n°|№|idx|index|instant|key|line|(?:s|sl|sr)?\W*(?:no|nr|num|number)\.?|unnamed: 0|_*index_level_0_*"
    r"|(?:row|record|obs|observation|case|serial|entry|sample|subject)s?[\W_]*(?:no|nr|num|number|names?|#)?\.?)$"
)


@dataclass(frozen=True)
class ColumnProfile:
    non_null_count: int = 0
    minimum: Number = math.nan
    maximum: Number = math.nan
    regular_minimum: Number = math.nan
    regular_maximum: Number = math.nan
    """The range without `sentinel_candidates`."""
    sentinel_candidates: CellCounts = field(default_factory=dict)
    """The values at either end of the range that are common codes for missing."""
    digit_counts: CellCounts = field(default_factory=dict)
    """The cells equal to each of 0 to 9, in the blocks that may have codes such as 8 and 9 above a rating scale."""
    suspected_sentinels: CellCounts = field(default_factory=dict)
    """The candidates and digits that may be codes, and were kept as numbers."""
    nullified: CellCounts = field(default_factory=dict)
    """The cells that became null, by reason: `word:TEXT`, `code:NUMBER`, `declared` or `unreadable`."""
    label_counts: CellCounts | None = field(default_factory=dict)
    """A text column's distinct cells, or None if there are over `MAX_DISTINCT_LABELS`."""
    increase_count: int = 0
    unit_step_count: int = 0
    distinct_integer_count: int = 0
    """These three are counted only in integer columns that are unnamed, or named like an id or a row number."""
    date_like_counts: CellCounts = field(default_factory=dict)
    """By format of `digit_dates`, the cells that match it and were kept as numbers."""
    converted: list[Conversion] = field(default_factory=list)
    """The conversions that the column's format makes, such as unit scales."""

    @property
    def unreadable_count(self) -> int:
        return get_cell_count(self.nullified, "unreadable")

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        label_counts = None
        if self.label_counts is not None and other.label_counts is not None:
            label_counts = merge_counts([self.label_counts, other.label_counts])
        return ColumnProfile(
            non_null_count=self.non_null_count + other.non_null_count,
            minimum=float(np.fmin(self.minimum, other.minimum)),
            maximum=float(np.fmax(self.maximum, other.maximum)),
            regular_minimum=float(np.fmin(self.regular_minimum, other.regular_minimum)),
            regular_maximum=float(np.fmax(self.regular_maximum, other.regular_maximum)),
            sentinel_candidates=merge_counts([self.sentinel_candidates, other.sentinel_candidates]),
            digit_counts=merge_counts([self.digit_counts, other.digit_counts]),
            nullified=merge_counts([self.nullified, other.nullified]),
            label_counts=label_counts if label_counts is None or len(label_counts) <= MAX_DISTINCT_LABELS else None,
            increase_count=self.increase_count + other.increase_count,
            unit_step_count=self.unit_step_count + other.unit_step_count,
            distinct_integer_count=self.distinct_integer_count + other.distinct_integer_count,
        )

    def classify_sentinels(
        self, known: Collection[float], keep_values: Collection[float], has_unit: bool, can_remove: bool = True
    ) -> SentinelDetection:
        """Classify `sentinel_candidates`, given the sentinels that are `known` from other columns.

        Unless `can_remove`, values that would be certain sentinels are only suspected.
        """
        candidates = {float(value): count.cell_count for value, count in self.sentinel_candidates.items()}
        if has_unit:  # $999 is a price
            keep_values = [*keep_values, *(value for value in candidates if value > 0)]
        inlier_count = self.non_null_count - sum(candidates.values())
        inliers = sentinels.InlierRange(inlier_count, self.regular_minimum, self.regular_maximum)
        detection = sentinels.detect_sentinels(candidates, inliers, known, keep_values)
        if self.digit_counts and self.regular_minimum >= 0 and self.regular_maximum < 9 and not has_unit:
            digits = {int(digit): count.cell_count for digit, count in self.digit_counts.items()}
            detection.suspected.extend(
                digit for digit in sentinels.find_off_scale_digits(digits) if digit not in keep_values
            )
        if can_remove:
            return detection
        return SentinelDetection([], detection.certain + detection.suspected, self.minimum, self.maximum)

    def remove_sentinels(self, detection: SentinelDetection) -> "ColumnProfile":
        candidates = self.sentinel_candidates
        removed = {f"code:{value}": count for value, count in candidates.items() if float(value) in detection.certain}
        return replace(
            self,
            non_null_count=self.non_null_count - sum_cell_counts(removed),
            minimum=detection.low,
            maximum=detection.high,
            suspected_sentinels={
                value: count
                for value, count in (self.digit_counts | candidates).items()
                if float(value) in detection.suspected
            },
            nullified=self.nullified | removed,
        )
