"""Decides whether a format that was inferred from a column's first rows needs checking against all of them."""

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import dates, digit_dates
from slopewise.parsing.cell_counts import CellCounts, get_cell_count, select_by_prefix
from slopewise.parsing.column_parser import is_digit_date
from slopewise.parsing.format_inference import MAX_LABEL_VALUES, find_decimal_mark, is_number_column
from slopewise.schemas.column_format import ColumnFormat, DateFormat, NumberFormat


def needs_full_statistics(
    column_format: ColumnFormat,
    head: CellCounts,
    unparsed: CellCounts,
    parsed_count: int,
    maximum: float,
    config: ReaderConfig,
) -> bool:
    """Return whether statistics on all rows could change `column_format`, or are needed to count its conversions.

    `head` are the statistics that the format was inferred from, and `unparsed` those of the cells to which it gave no
    number. `parsed_count` and `maximum` describe the parsed values.
    """
    unparsed_count = get_cell_count(unparsed, "filled")
    date_count = max((count.cell_count for count in select_by_prefix(unparsed, "date:").values()), default=0)
    if column_format.kind == "empty":
        return unparsed_count > 0
    if column_format.kind == "text":
        other_count = max(date_count, get_cell_count(unparsed, "boolean"), get_cell_count(unparsed, "formula"))
        return 2 * other_count > unparsed_count or is_number_column(unparsed, config.censored)
    if column_format.ambiguity_error or unparsed_count >= parsed_count or date_count:
        return True
    if column_format.kind == "hours":  # only all rows distinguish h:mm from m:ss
        return bool(maximum >= 25 or "clock:few hours" in head or column_format.clock)
    if column_format.kind == "date":
        return _needs_all_dates(column_format, head, unparsed)
    return _needs_all_numbers(column_format, head, unparsed) if column_format.kind == "number" else "number" in unparsed


def get_unproven_decimal_mark(
    column_format: ColumnFormat, head: CellCounts, default_decimal: str | None, config: ReaderConfig
) -> str | None:
    """Return the column's decimal mark if it comes from other columns, and not from `head`, a default or `config`."""
    mark = column_format.decimal if column_format.kind == "number" else None
    return None if mark in (None, default_decimal, config.decimal) or find_decimal_mark(head) else mark


def _needs_all_dates(date_format: DateFormat, head: CellCounts, unparsed: CellCounts) -> bool:
    pattern = date_format.date_format
    has_serials = date_format.serial_range or select_by_prefix(unparsed, "serial:")
    has_other_format = "no month" in unparsed or (is_digit_date(date_format) and "filled" in unparsed)
    is_unproven = len(select_by_prefix(head, "date:")) > 1 or pattern in (*digit_dates.UNPADDED, *dates.NUMERIC_MONTH)
    return bool(
        has_serials or has_other_format or is_unproven or dates.has_short_year(pattern) or dates.lacks_year(pattern)
    )


def _needs_all_numbers(number_format: NumberFormat, head: CellCounts, unparsed: CellCounts) -> bool:
    converts_cells = (
        number_format.scales
        or number_format.flagged
        or number_format.fractions
        or number_format.accounting_signs
        or number_format.zero_values
        or "censored" in head
    )
    is_contradicted = (
        {"number", "censored", "bound without limit"} & unparsed.keys()
        or select_by_prefix(unparsed, "zero:")
        or ("possible zero" in unparsed and "zero" not in head and {"small", "negative"} & head.keys())
        or ("word" in unparsed and ("leading zero" in head or get_cell_count(head, "distinct") <= MAX_LABEL_VALUES))
    )
    return bool(converts_cells or is_contradicted or digit_dates.find_possible_formats(head))
