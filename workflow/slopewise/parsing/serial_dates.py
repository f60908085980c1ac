"""A spreadsheet's serial numbers, such as 45000, among dates: cells that have lost their date format.

Only numbers near the column's dates are serials. Statistics count both in buckets of 1,000 days: the numbers under
`serial:BUCKET`, and the dates under `span:FORMAT:BUCKET`.
"""

import numpy as np
import polars as pl

from slopewise.parsing.cell_counts import CellCount, CellCounts, merge_counts, select_by_prefix
from slopewise.schemas.column_format import DateFormat
from slopewise.utils.serialization import FloatArray

UNIX_EPOCH = 25_569
"""The serial of 1970-01-01."""
PATTERN = "^[1-7][0-9]{4}(?:[.,][0-9]+)?$"
BUCKET_DAYS = 1000
_MAX_BUCKET_GAP = 2


def list_buckets(days: FloatArray) -> list[int]:
    """Return the distinct buckets of the `days` from 1970-01-01 that lie in the years 1927 to 2119."""
    serials = days + UNIX_EPOCH
    buckets = serials[(serials >= 10_000) & (serials < 80_000)].astype(int) // BUCKET_DAYS
    return [int(bucket) for bucket in np.flatnonzero(np.bincount(buckets))]


def infer_serial_range(counts: CellCounts, format_name: str) -> tuple[int, int] | None:
    """Return the range of serials that adjoin the dates of `format_name`, directly or through other serials."""
    serial_buckets = set(map(int, select_by_prefix(counts, "serial:")))
    span = {int(bucket) for name in (format_name, "typed") for bucket in select_by_prefix(counts, f"span:{name}:")}
    if not (serial_buckets and span):
        return None
    low, high = min(span), max(span)
    for bucket in sorted(serial_buckets):
        high = bucket if high < bucket <= high + _MAX_BUCKET_GAP else high
    for bucket in sorted(serial_buckets, reverse=True):
        low = bucket if low - _MAX_BUCKET_GAP <= bucket < low else low
    if not any(low <= bucket <= high for bucket in serial_buckets):
        return None
    return (low - 1) * BUCKET_DAYS, (high + 2) * BUCKET_DAYS  # with a margin for new rows


def count_serials(counts: CellCounts, serial_range: tuple[int, int] | None) -> CellCount | None:
    buckets = select_by_prefix(counts, "serial:") if serial_range else {}
    days = range(*serial_range or (0, 0))
    return merge_counts({"": count} for key, count in buckets.items() if int(key) * BUCKET_DAYS in days).get("")


def to_days(numbers: pl.Expr, date_format: DateFormat) -> pl.Expr:
    """Return days from 1970-01-01 for the `numbers` in the format's `serial_range`, and null for others."""
    low, high = date_format.serial_range or (0, 0)
    return pl.when(numbers >= low, numbers < high).then(numbers.cast(pl.Float64) - UNIX_EPOCH)


def parse(text: pl.Series, date_format: DateFormat) -> pl.Series:
    numbers = text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.to_frame("value").select(to_days(pl.col("value"), date_format)).to_series()
