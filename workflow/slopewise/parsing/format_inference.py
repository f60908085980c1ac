"""Infers each column's `ColumnFormat` from its format statistics."""

from collections.abc import Collection

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import censored, units
from slopewise.parsing.cell_counts import (
    MAX_STRAY_FRACTION,
    CellCounts,
    format_conflict_error,
    get_cell_count,
    is_majority,
    is_pattern,
    select_by_prefix,
)
from slopewise.parsing.date_format_inference import find_best_date_formats, infer_date_format
from slopewise.parsing.format_statistics import FormatStatistics
from slopewise.parsing.typed_statistics import has_only_typed_numbers
from slopewise.schemas.column_format import BooleanFormat, ColumnFormat, EmptyFormat, NumberFormat, TextFormat
from slopewise.utils.strings import format_count, quote

MAX_LABEL_VALUES = 25
"""The most distinct numbers that a column can have and still be taken for labels."""


def infer_column_formats(
    statistics: FormatStatistics, config: ReaderConfig, default_decimal: str | None, targets: Collection[str] = ()
) -> dict[str, ColumnFormat]:
    """Return each column's format: from its cells, else from the other columns, else from the file type.

    `default_decimal` is the decimal mark that the file type implies. Values alone never make `targets` digit dates.
    """
    # Columns of typed numbers with equal counts have equal formats, and are no evidence, so one stands for all.
    first_names: dict[object, str] = {}
    representatives = {
        name: first_names.setdefault(tuple(count.cell_count for count in counts.values()), name)
        if has_only_typed_numbers(counts)
        else name
        for name, counts in statistics.items()
    }
    statistics = {name: statistics[name] for name in representatives.values()}
    numeric = [counts for counts in statistics.values() if is_majority(counts, "number")]
    marks = set(filter(None, map(find_decimal_mark, numeric)))
    file_decimal = marks.pop() if len(marks) == 1 else None if marks else default_decimal
    date_candidates = {name: find_best_date_formats(counts) for name, counts in statistics.items()}
    proven = {candidates[0] for candidates in date_candidates.values() if len(candidates) == 1}
    formats = {}
    for name, counts in statistics.items():
        candidates = [candidate for candidate in date_candidates[name] if candidate in proven] or date_candidates[name]
        date_format = infer_date_format(name, counts, config, candidates, is_target=name in targets)
        # A list such as "1,5" in another column must not turn 2.345 into 2345 where the file type implies a point.
        is_contradicted = (file_decimal, default_decimal) == (",", ".") and "either ." in counts
        decimal = None if is_contradicted else file_decimal
        formats[name] = date_format or _infer_non_date_format(name, counts, config, decimal)
    return {name: formats[representative] for name, representative in representatives.items()}


def is_number_column(counts: CellCounts, censored_rule: str | None) -> bool:
    """Return whether most cells are numbers. Bounds and simple fractions count only beside other numbers."""
    number_count = get_cell_count(counts, "number") - get_cell_count(counts, "simple fraction")
    if number_count and not censored_rule:
        number_count += get_cell_count(counts, "censored")
    if number_count and "ratio" not in counts:  # 7/10 shows that 3/4 is a score
        number_count += get_cell_count(counts, "simple fraction")
    return 2 * number_count > get_cell_count(counts, "filled")


def find_decimal_mark(counts: CellCounts) -> str | None:
    """Return the decimal mark that the most cells prove, if any does."""
    return max((mark for mark in ".," if mark in counts), key=lambda mark: counts[mark].cell_count, default=None)


def has_thousands_mark(counts: CellCounts, decimal: str | None) -> bool:
    """Return whether a cell such as 1,250 has a mark other than `decimal`."""
    return _get_thousands_key(decimal) in counts


def has_fractions(counts: CellCounts) -> bool:
    return "fraction" in counts or "simple fraction" in counts


def list_zero_values(counts: CellCounts, config: ReaderConfig) -> list[str]:
    return sorted({*config.zero_values, *select_by_prefix(counts, "zero:")})


def infer_number_marks(
    name: str, counts: CellCounts, configured_decimal: str | None, file_decimal: str | None
) -> NumberFormat:
    """Return a format with the decimal and thousands marks of column `name`."""
    typed_count = get_cell_count(counts, "typed:number") + get_cell_count(counts, "typed:percent")
    if get_cell_count(counts, "number") == typed_count:  # marks apply only to text
        return NumberFormat(decimal=configured_decimal)
    decimal = configured_decimal or find_decimal_mark(counts) or file_decimal
    return NumberFormat(
        decimal=decimal,
        grouped="grouped" in counts or has_thousands_mark(counts, decimal),
        ambiguity_error=None if configured_decimal else _check_marks(name, counts, decimal),
    )


def _infer_non_date_format(name: str, counts: CellCounts, config: ReaderConfig, decimal: str | None) -> ColumnFormat:
    if "filled" not in counts:
        return EmptyFormat()
    if is_number_column(counts, config.censored):
        return _infer_number_format(name, counts, config, decimal)
    if is_majority(counts, "boolean"):
        return BooleanFormat()
    if is_majority(counts, "formula"):
        return TextFormat(
            ambiguity_error=f"{counts['formula'].location}: column {quote(name)} has formulas with no stored value, "
            f"such as {quote(counts['formula'].text)}. Save the file from a spreadsheet, or exclude the column."
        )
    return TextFormat()


def _infer_number_format(
    name: str, counts: CellCounts, config: ReaderConfig, decimal: str | None
) -> NumberFormat | TextFormat:
    """Return the format of a column of mostly numbers, which may still turn out to be labels."""
    number_format = units.infer_unit(name, counts, infer_number_marks(name, counts, config.decimal, decimal))
    number_count, sign_count = counts["number"].cell_count, get_cell_count(counts, "accounting sign")
    are_signs_labels = sign_count > 0 and _are_signs_labels(counts)
    if (
        number_format.kind == "text"
        or censored.are_group_labels(counts, config.censored)
        or (are_signs_labels and is_pattern(sign_count, number_count))
        or get_cell_count(counts, "dial prefix") >= (1 - MAX_STRAY_FRACTION) * number_count
    ):
        return TextFormat()
    error = number_format.ambiguity_error
    if clock := counts.get("clock:fraction"):  # 1:01.2 among 58.9
        error = format_conflict_error(name, counts["number"], clock, "Write all the times in one form.")
    error = error or censored.check_censored_cells(name, counts, config.censored)
    return number_format.replace_fields(
        fractions=has_fractions(counts),
        accounting_signs=sign_count > 0 and not are_signs_labels,
        censored=config.censored,
        zero_values=list_zero_values(counts, config),
        ambiguity_error=error or _check_words(name, counts, number_format) or _check_possible_zeros(name, counts),
    )


def _has_recurring_numbers(counts: CellCounts) -> bool:
    """Return whether the column's numbers occur at least twice on average."""
    return 0 < get_cell_count(counts, "distinct") <= get_cell_count(counts, "number") / 2


def _are_signs_labels(counts: CellCounts) -> bool:
    """Return whether the marks of `50-` and `(2)` are part of labels, such as age bands and grades."""
    if "money sign" in counts:
        return False
    has_few_values = get_cell_count(counts, "distinct") <= MAX_LABEL_VALUES
    are_bands = is_majority(counts, "accounting sign") and "decimals" not in counts
    return sum([has_few_values, _has_recurring_numbers(counts), are_bands]) >= 2


def _check_words(name: str, counts: CellCounts, number_format: NumberFormat) -> str | None:
    """Return an error if words among a few distinct numbers could be levels, as Mile is among 100m and 400m."""
    words, filled_count = counts.get("word"), counts["filled"].cell_count
    if not words:
        return None
    has_few_values = get_cell_count(counts, "distinct") <= MAX_LABEL_VALUES
    if number_format.units or "leading zero" in counts:  # 100m, or the code 01
        are_levels = "leading zero" in counts or (has_few_values and _has_recurring_numbers(counts))
        is_ambiguous = are_levels and is_pattern(words.cell_count, filled_count)
    else:
        are_levels = has_few_values and ("decimals" not in counts or _has_recurring_numbers(counts))
        is_ambiguous = are_levels and words.cell_count >= max(2, MAX_STRAY_FRACTION * filled_count)
    advice = (
        f"As numbers, it would lose {format_count(words.cell_count, 'cell')} with words. If the values are levels, "
        "list the column under categorical or exclude. If the words mean missing, list them under read.missing_values."
    )
    return format_conflict_error(name, counts["number"], words, advice) if is_ambiguous else None


def _check_possible_zeros(name: str, counts: CellCounts) -> str | None:
    """Return an error if a dash could mean zero: no cell is 0, although the column's other values suggest one."""
    dashes, number_count = counts.get("possible zero"), counts["number"].cell_count
    if not dashes or "zero" in counts or select_by_prefix(counts, "zero:"):
        return None
    digit_counts = [int(key.partition(":")[0]) for key in select_by_prefix(counts, "digits:")] or [0]
    is_near_zero = (
        "small" in counts
        or 0 < get_cell_count(counts, "negative") < number_count
        or max(digit_counts) - min(digit_counts) >= 2  # as in amounts from 200 to 60,000
    )
    is_zero_expected = _has_recurring_numbers(counts) or dashes.cell_count >= MAX_STRAY_FRACTION * number_count
    if not (
        is_pattern(dashes.cell_count, number_count) and ((is_near_zero and is_zero_expected) or "money sign" in counts)
    ):
        return None
    return (
        f"{dashes.location}: {quote(dashes.text)} in column {quote(name)} could mean zero or missing: it is in "
        f"{format_count(dashes.cell_count, 'cell')}, and no cell is 0. List it under read.zero_values or "
        "read.missing_values."
    )


def _get_thousands_key(decimal: str | None) -> str:
    return "either ," if decimal == "." else "either ."


def _check_marks(name: str, counts: CellCounts, decimal: str | None) -> str | None:
    if decimal is None and (ambiguous := counts.get("either")):
        return (
            f"{ambiguous.location}: {quote(ambiguous.text)} in column {quote(name)} could have a decimal mark or a "
            "thousands mark, and nothing in the file decides. Set read.decimal to '.' or ','."
        )
    if "." in counts and "," in counts:
        rare, dominant = sorted([counts["."], counts[","]])
        is_conflict = rare.cell_count >= MAX_STRAY_FRACTION * (rare.cell_count + dominant.cell_count)
        advice = "Use one decimal mark, or set read.decimal to '.' or ','."
        return format_conflict_error(name, dominant, rare, advice) if is_conflict else None
    # A few cells such as 4,125 among 2.5 would be a thousand times the rest.
    large, small = counts.get(_get_thousands_key(decimal)), counts.get(decimal or "") or counts.get(f"either {decimal}")
    has_grouping_evidence = "grouped" in counts or "hundreds" in counts
    if large and small and 2 * large.cell_count < counts["number"].cell_count and not has_grouping_evidence:
        advice = f"If that is a thousands mark, set read.decimal to '{decimal}'."
        return format_conflict_error(name, small, large, advice)
    return None
