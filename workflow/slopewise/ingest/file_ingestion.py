"""Ingesting one file or frame of training rows into a `Shard`."""

from collections.abc import Sequence
from pathlib import Path

from slopewise.ingest.scan import ColumnFormats, Scanner
from slopewise.ingest.shard import Shard
from slopewise.parsing.column_parser import is_digit_date
from slopewise.parsing.format_inference import infer_column_formats
from slopewise.parsing.format_statistics import FormatStatistics
from slopewise.readers.table_input import TableInput
from slopewise.schemas.column_format import NumberFormat, TextFormat


def ingest_file(table_input: TableInput, directory: Path | None = None) -> Shard:
    """Ingest a data file. The blocks are written to `directory`, or kept in memory if that is None."""
    with table_input.open() as source:

        def choose_formats(statistics: FormatStatistics) -> ColumnFormats:
            formats = infer_formats(statistics, table_input, source.default_decimal_mark, source.categorical_columns)
            if source.is_frame and not table_input.read.date_format:  # the integer 20240131 stays a number
                date_names = [name for name in formats if is_digit_date(formats[name])]
                formats |= {name: NumberFormat() for name in date_names if "typed:number" in statistics[name]}
            return formats

        return Scanner(source, table_input.read, directory).scan_until_stable(choose_formats)


def infer_formats(
    statistics: FormatStatistics,
    table_input: TableInput,
    default_decimal: str | None,
    categorical_columns: Sequence[str],
) -> ColumnFormats:
    targets = table_input.match_target(list(statistics))
    formats = infer_column_formats(statistics, table_input.read, default_decimal, targets)
    return formats | {name: TextFormat() for name in categorical_columns if name in statistics}
