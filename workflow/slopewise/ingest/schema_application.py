"""Ingesting held-out rows and rows to predict, with the column formats of the training rows."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from slopewise.ingest.scan import ColumnFormats, Scanner
from slopewise.ingest.shard import Shard
from slopewise.parsing import censored
from slopewise.parsing.conversions import list_format_conversions
from slopewise.parsing.format_inference import infer_column_formats
from slopewise.parsing.format_reconciliation import apply_training_settings, reconcile_format
from slopewise.parsing.format_statistics import FormatStatistics
from slopewise.parsing.sentinels import SentinelDetection
from slopewise.parsing.units import has_percent_unit
from slopewise.readers.decoding import format_encoding_hint
from slopewise.readers.source import CellSource
from slopewise.readers.table_input import TableInput
from slopewise.schemas.column_format import NumberFormat
from slopewise.utils.errors import InputError
from slopewise.utils.strings import resolve_name


def ingest_held_out_file(
    table_input: TableInput, training_formats: ColumnFormats, directory: Path | None = None
) -> Shard:
    """Ingest the columns in `training_formats` from a validation or test file, under their training names."""
    with table_input.open() as source:
        shard = scan_with_training_formats(Scanner(source, table_input.read, directory), training_formats)
        file_names = resolve_column_names(source, training_formats)
    profiles = {name: shard.profiles[file_name] for name, file_name in file_names.items()}
    return shard.rename_columns(file_names).replace_fields(formats={}, format_statistics={}, profiles=profiles)


def resolve_column_names(source: CellSource, training_names: Iterable[str]) -> dict[str, str]:
    """Return the name in `source` of each of `training_names`."""
    hint = " No header was found: add one, or set read.names." if source.layout.header_line is None else ""
    hint += format_encoding_hint(source.guessed_encoding)
    return {name: resolve_name(name, source.layout.names, source.name, hint=hint) for name in training_names}


def scan_with_training_formats(scanner: Scanner, training_formats: ColumnFormats) -> Shard:
    """Scan with `training_formats`, except where the cells contradict them. Raise if a format is ambiguous."""
    source, read = scanner.source, apply_training_settings(scanner.read, training_formats.values())
    file_names = resolve_column_names(source, training_formats)
    expected_formats = {file_names[name]: column_format for name, column_format in training_formats.items()}

    def choose_formats(statistics: FormatStatistics) -> ColumnFormats:
        inferred = infer_column_formats(statistics, read, None)
        return inferred | {
            name: reconcile_format(name, expected, inferred[name], statistics[name], read, source.default_decimal_mark)
            for name, expected in expected_formats.items()
        }

    shard = replace(scanner, read=read).scan_until_stable(choose_formats)
    profiles, sentinels = dict(shard.profiles), {}
    known = {code for expected in expected_formats.values() if expected.kind == "number" for code in expected.codes}
    for name, expected in expected_formats.items():
        column_format, counts, profile = shard.formats[name], shard.format_statistics[name], profiles[name]
        error = column_format.ambiguity_error
        if expected.kind == "number":
            error = error or _check_percent_notation(shard, name, expected)
            if not scanner.read_new_rows:  # a row to predict gets a note instead
                error = error or censored.check_censored_cells(name, counts, read.censored)
        if error:
            raise InputError(error)
        if converted := list_format_conversions(name, column_format, counts, profile.non_null_count):
            profiles[name] = replace(profile, converted=converted)
        if expected.kind == "number" and (
            detection := _detect_sentinels(shard, name, expected, known, read.keep_values)
        ):
            profiles[name] = profiles[name].remove_sentinels(detection)
            if detection.certain:
                sentinels[shard.names.index(name)] = detection.certain
    return shard.model_copy(update={"profiles": profiles, "sentinels": sentinels})


def _check_percent_notation(shard: Shard, name: str, training_format: NumberFormat) -> str | None:
    """Return an error if only one of the training file and `shard` writes column `name` with percent signs."""
    counts = shard.format_statistics[name]
    differs = "unit:|%" not in counts if has_percent_unit(shard.formats[name]) else "typed:percent" in counts
    return shard.check_percent_scale(name, training_format.extent) if differs and training_format.extent else None


def _detect_sentinels(
    shard: Shard, name: str, training_format: NumberFormat, known: Collection[float], keep_values: Collection[float]
) -> SentinelDetection | None:
    """Return the training sentinels, and any new one that also lies outside the training range.

    A format without an `extent` has no sentinels.
    """
    if training_format.extent is None:
        return None
    profile, (low, high) = shard.profiles[name], training_format.extent
    low, high = min(low, profile.regular_minimum), max(high, profile.regular_maximum)
    detection = replace(profile, regular_minimum=low, regular_maximum=high, digit_counts={}).classify_sentinels(
        known, keep_values, bool(training_format.units), can_remove=not shard.has_frame_numbers(name)
    )
    certain = sorted({*detection.certain, *training_format.codes})
    return detection._replace(
        certain=certain, suspected=[value for value in detection.suspected if value not in certain]
    )
