"""Lists the conversions that a column's format makes, beyond reading marks and removing the column's unit."""

import datetime as dt
from collections.abc import Iterator

import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import dates, digit_dates, serial_dates, units
from slopewise.parsing.cell_counts import CellCount, CellCounts, select_by_prefix
from slopewise.parsing.column_parser import parse_cells
from slopewise.parsing.date_format_inference import find_best_date_formats
from slopewise.parsing.format_inference import find_decimal_mark
from slopewise.schemas.column_format import ColumnFormat, DateFormat, NumberFormat
from slopewise.schemas.data import Conversion, ConversionKind

type _ConvertedCells = Iterator[tuple[ConversionKind, CellCount | None]]


def list_format_conversions(
    name: str, column_format: ColumnFormat, counts: CellCounts, parsed_count: int
) -> list[Conversion]:
    """Return the conversions in column `name`, which has the statistics `counts` and `parsed_count` values."""
    if column_format.kind == "number":
        converted = _iter_number_conversions(column_format, counts)
    elif column_format.kind == "date":
        converted = _iter_date_conversions(column_format, counts, parsed_count)
    else:
        return []
    return [
        Conversion.from_count(name, kind, count, _format_parsed_value(count.text, column_format))
        for kind, count in converted
        if count
    ]


def list_ambiguous_conversions(
    name: str, column_format: ColumnFormat, counts: CellCounts, read: ReaderConfig, default_decimal: str | None
) -> list[Conversion]:
    """Return the cells such as 1.250 and 01/02/2024 whose format was inferred from columns other than `name`."""
    if column_format.kind == "date" and not read.date_format and len(candidates := find_best_date_formats(counts)) > 1:
        key = f"date:{column_format.date_format}" if candidates[-1] in dates.YEAR_FIRST else "either date"
        if not (count := counts.get(key)):
            return []
        return [Conversion.from_count(name, "date-order", count, _format_parsed_value(count.text, column_format))]
    if column_format.kind != "number" or read.decimal or find_decimal_mark(counts):
        return []
    count = counts.get("either" if column_format.decimal == "," else "either ,")
    if not count or column_format.decimal == default_decimal:
        return []
    value = _format_parsed_value(count.text, column_format).replace(",", "")
    return [Conversion.from_count(name, "decimal-mark", count, value)]


def _iter_number_conversions(number_format: NumberFormat, counts: CellCounts) -> _ConvertedCells:
    (affixes, flags), factors = units.split_flags(counts), dict(number_format.scales)
    yield from (("scale", count) for affix, count in affixes.items() if affix.partition("|")[2] in factors)
    if number_format.flagged:
        yield from (("flag", count) for count in [*flags.values(), counts.get("footnote")])
    yield from (("fraction", counts.get(key)) for key in ("fraction", "simple fraction"))
    if number_format.accounting_signs:
        yield "sign", counts.get("accounting sign")
    if number_format.censored in ("limit", "half"):
        yield "censored", counts.get("censored")
    yield from (("zero", count) for count in select_by_prefix(counts, "zero:").values())


def _iter_date_conversions(date_format: DateFormat, counts: CellCounts, parsed_count: int) -> _ConvertedCells:
    pattern = date_format.date_format
    if pattern in digit_dates.FORMATS and (count := counts.get(f"digit date:{pattern}")):
        yield "digit-date", count._replace(cell_count=parsed_count)
    if dates.has_short_year(pattern):
        yield "century", counts.get(f"date:{pattern}")
    yield "serial-date", serial_dates.count_serials(counts, date_format.serial_range)


def _format_parsed_value(text: str, column_format: NumberFormat | DateFormat) -> str:
    value = parse_cells(pl.Series([text]), column_format)[0]
    if value is None:  # the example is from a file with other marks
        return f"a {column_format.kind}"
    if column_format.kind == "number":
        return f"{value:,.12g}" + (f" {column_format.unit.replace('|', '')}".rstrip() if column_format.unit else "")
    return str(dt.datetime(1970, 1, 1) + dt.timedelta(seconds=round(value * 86_400))).removesuffix(" 00:00:00")
