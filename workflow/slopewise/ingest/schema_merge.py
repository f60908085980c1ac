"""Reconciling the column names and formats of several ingested files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from slopewise.ingest.file_ingestion import infer_formats
from slopewise.ingest.scan import ColumnFormats, Scanner
from slopewise.ingest.shard import Shard
from slopewise.parsing import digit_dates
from slopewise.parsing.column_parser import is_digit_date
from slopewise.parsing.format_reconciliation import apply_file_marks, merge_file_formats
from slopewise.parsing.format_statistics import FormatStatistics, merge_format_statistics
from slopewise.parsing.units import has_percent_unit
from slopewise.readers.decoding import format_encoding_hint
from slopewise.readers.input_files import make_changed_input_error
from slopewise.readers.table_input import TableInput
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils.errors import InputError
from slopewise.utils.strings import format_list, match_names, quote


def merge_schemas(
    shards: list[Shard], inputs: Sequence[TableInput], directory: Path | None
) -> tuple[list[Shard], ColumnFormats, FormatStatistics]:
    """Return `shards` with the first file's column names, and the table's formats and statistics.

    A file whose values change is parsed again.
    """
    first = shards[0]
    if len(shards) == 1:
        return shards, first.formats, first.format_statistics
    names = [
        name
        for name in first.names
        if name not in first.unnamed
        or any(shard.profiles[name].non_null_count for shard in shards if name in shard.profiles)
    ]
    shards = [shard.rename_columns(_match_columns(shard, names, first.file)) for shard in shards]
    table_formats, formats_by_file, statistics = _reconcile_formats(shards, inputs, names)
    for index, (shard, formats) in enumerate(zip(shards, formats_by_file, strict=True)):
        if not shard.has_same_values(formats):
            with _reopen_file(shard, inputs[index], directory and directory / str(index)) as scanner:
                shards[index], _ = scanner.scan(formats, shard.format_statistics)
    return shards, table_formats, statistics


@contextmanager
def _reopen_file(shard: Shard, table_input: TableInput, directory: Path | None = None) -> Iterator[Scanner]:
    with table_input.open() as source:
        if source.get_sha256() != shard.sha256:
            raise make_changed_input_error(shard.file)
        source.layout = replace(source.layout, names=shard.names)
        yield Scanner(source, table_input.read, directory)


def _match_columns(shard: Shard, names: list[str], first_file: str) -> dict[str, str]:
    """Return the name in `shard` of each of `names`. Raise if it lacks one, or has another non-empty column."""
    file_names = {name: matches[0] for name in names if len(matches := match_names(name, shard.names)) == 1}
    matched = set(file_names.values())
    missing = [name for name in names if name not in file_names]
    extra = [
        name
        for name in shard.names
        if name not in matched and (name not in shard.unnamed or shard.profiles[name].non_null_count)
    ]
    if missing or extra:
        differences = (
            f"{verb} {format_list(map(quote, columns))}"
            for verb, columns in (("lacks", missing), ("adds", extra))
            if columns
        )
        raise InputError(
            f"{shard.file}: its columns disagree with those of {first_file}: it {' and '.join(differences)}."
            + format_encoding_hint(shard.guessed_encoding)
        )
    return file_names


def _reconcile_formats(
    shards: list[Shard], inputs: Sequence[TableInput], names: list[str]
) -> tuple[ColumnFormats, list[ColumnFormats], FormatStatistics]:
    """Return the table's formats, inferred as for one long file; each file's formats; and the merged statistics."""
    variants = {name: [shard.formats[name] for shard in shards] for name in names}
    # Numbers such as 202101 may prove to be dates only in all the files together.
    date_like = {
        name for shard in shards for name in names if digit_dates.find_possible_formats(shard.format_statistics[name])
    }
    conflicting = [name for name in names if len(set(variants[name])) > 1 or name in date_like]
    to_rescan = [name for name in conflicting if name in date_like or not all(map(_is_unitless_number, variants[name]))]
    statistics = merge_format_statistics(
        _collect_statistics(shard, table_input, to_rescan) for shard, table_input in zip(shards, inputs, strict=True)
    )
    joint_formats = infer_formats(statistics, inputs[0], shards[0].default_decimal, shards[0].categorical_columns)

    table_formats = {name: variants[name][0] for name in names}
    formats_by_file = [dict(shard.formats) for shard in shards]
    for name in conflicting:
        files_by_kind: dict[str, str] = {shard.formats[name].kind: shard.file for shard in shards}
        files_by_kind.pop("empty", None)
        merged = joint_formats[name]
        unambiguous = [variant for variant in variants[name] if variant.kind != "empty" and not variant.ambiguity_error]
        if name in date_like and (is_digit_date(merged) or (merged.kind == "number" and "date" in files_by_kind)):
            unambiguous = [variant for variant in unambiguous if variant.kind == "date" and not is_digit_date(variant)]
        elif len(files_by_kind) > 1:
            merged = merged.replace_fields(ambiguity_error=_format_kind_conflict(name, files_by_kind, merged.kind))
        elif unambiguous and not any(variant.ambiguity_error for variant in variants[name]):
            merged = merge_file_formats(name, merged, unambiguous, statistics[name], inputs[0].read)
        error = merged.ambiguity_error or _check_percent_notation(shards, name)
        table_formats[name] = merged = merged.replace_fields(ambiguity_error=error)
        for formats in formats_by_file:
            formats[name] = apply_file_marks(merged, formats[name]) if formats[name] in unambiguous else merged
    return table_formats, formats_by_file, statistics


def _is_unitless_number(column_format: ColumnFormat) -> bool:
    """The statistics of the first rows suffice for a column that is empty, or has numbers without units."""
    return column_format.kind == "empty" or (column_format.kind == "number" and not column_format.units)


def _collect_statistics(shard: Shard, table_input: TableInput, names: list[str]) -> FormatStatistics:
    """Return the file's format statistics, with those of `names` covering all rows."""
    if not names:
        return shard.format_statistics
    with _reopen_file(shard, table_input) as scanner:
        return shard.format_statistics | scanner.collect_statistics(names, shard.total_lines)


def _check_percent_notation(shards: list[Shard], name: str) -> str | None:
    """Return an error if only some of `shards` write column `name` with percent signs."""
    profiles = [shard.profiles[name] for shard in shards if has_percent_unit(shard.formats[name])]
    if not profiles:
        return None
    extent = min(profile.minimum for profile in profiles), max(profile.maximum for profile in profiles)
    errors = (shard.check_percent_scale(name, extent) for shard in shards if not has_percent_unit(shard.formats[name]))
    return next(filter(None, errors), None)


def _format_kind_conflict(name: str, files_by_kind: dict[str, str], merged_kind: str) -> str:
    conflicting_kind = next(kind for kind in files_by_kind if kind != merged_kind)
    other_kind = next(kind for kind in files_by_kind if kind != conflicting_kind)
    return (
        f"{files_by_kind[conflicting_kind]}: column {quote(name)} holds {conflicting_kind} cells, but {other_kind} "
        f"cells in {files_by_kind[other_kind]}. Correct the file, or list the column under categorical or exclude."
    )
