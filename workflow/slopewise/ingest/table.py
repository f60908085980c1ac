"""One table from one or more ingested files, with the decisions that need all of its rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from pydantic import Field

from slopewise.config.reader import ReaderConfig
from slopewise.ingest.duplicates import DuplicateCounter
from slopewise.ingest.letter_case import resolve_case_sensitivity
from slopewise.ingest.profile import ColumnProfile
from slopewise.ingest.schema_merge import merge_schemas
from slopewise.ingest.shard import Shard
from slopewise.parsing import digit_dates, labels
from slopewise.parsing.cell_counts import CellCounts, select_by_prefix
from slopewise.parsing.conversions import list_ambiguous_conversions, list_format_conversions
from slopewise.parsing.sentinels import SentinelDetection
from slopewise.parsing.typed_statistics import has_only_typed_numbers
from slopewise.readers.table_input import TableInput
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils.serialization import Record
from slopewise.utils.strings import format_list

_REGION_CODES = frozenset({"AF", "AS", "EU", "OC", "APAC", "EMEA", "LATAM", "BW", "CN", "FR", "GB", "US", "ZA"})
"""In a column with one of these labels, `NA` is North America or Namibia."""


class Table(Record):
    shards: list[Shard]
    """Their columns have the first file's names."""
    formats: dict[str, ColumnFormat]
    profiles: dict[str, ColumnProfile]
    missing_words: list[str]
    """The words, in lower case, that numeric columns use for missing. They are missing in text columns too."""
    builder: Any = Field(default=None, exclude=True, repr=False)
    """The `_TableBuilder`, for `restrict_evidence`. It is not serialized."""

    @property
    def row_count(self) -> int:
        return sum(shard.row_count for shard in self.shards)

    @property
    def name(self) -> str:
        return format_list((shard.file for shard in self.shards), 3)

    def count_duplicates(self) -> tuple[int, bool]:
        """Return the number of rows that repeat an earlier row, and whether it is estimated from a sample."""
        duplicates = DuplicateCounter()
        for shard in self.shards:
            duplicates.merge(shard.store.read_hashes())
        return min(duplicates.count_duplicates(), self.row_count), duplicates.sampling_bits > 0

    def get_levels(self, name: str) -> dict[str, CellCounts]:
        """Return a text column's levels with their spellings, or none if it has too many distinct labels."""
        column_format = self.formats[name]
        cased = column_format.cased if column_format.kind == "text" else ()
        return labels.group_levels(self.profiles[name].label_counts or {}, self.missing_words, cased)

    def list_levels(self, name: str) -> list[str] | None:
        """Return the levels of column `name`, or None if it is numeric or has too many distinct labels."""
        if self.formats[name].is_numeric or self.profiles[name].label_counts is None:
            return None
        return list(self.get_levels(name))

    def restrict_evidence(self, used_columns: Collection[str], protected_columns: Collection[str]) -> "Table":
        """Return the table with its missing words and shared sentinels inferred from `used_columns` alone.

        No number in `protected_columns` is read as a sentinel.
        """
        builder: _TableBuilder = self.builder
        unused = (builder.profiles[name] for name in builder.profiles.keys() - used_columns)
        if not protected_columns and not any(
            profile.sentinel_candidates or profile.nullified or "NA" in (profile.label_counts or {})
            for profile in unused
        ):
            return self
        return builder.build(used_columns, protected_columns)


@dataclass(frozen=True)
class _TableBuilder:
    """The merged files before sentinels, missing words and letter case are resolved."""

    shards: list[Shard]
    formats: dict[str, ColumnFormat]
    profiles: dict[str, ColumnProfile]
    read: ReaderConfig
    target: str | None
    frame_columns: set[str]
    """The columns of typed numbers from a frame."""

    def build(self, used_columns: Collection[str], protected_columns: Collection[str]) -> Table:
        formats, profiles = dict(self.formats), dict(self.profiles)
        detections = self._detect_sentinels(used_columns, protected_columns)
        for name, column_format in self.formats.items():
            if detection := detections.get(name):
                profiles[name] = profiles[name].remove_sentinels(detection)
            if column_format.kind == "number" and self.profiles[name].non_null_count and name not in protected_columns:
                ends = [profiles[name].minimum, profiles[name].maximum, *self.read.keep_values]
                codes = tuple(sorted(detection.certain)) if detection else ()
                formats[name] = column_format.model_copy(update={"codes": codes, "extent": (min(ends), max(ends))})
        sentinels = {name: detection.certain for name, detection in detections.items() if detection.certain}
        shards = [
            shard.model_copy(update={"sentinels": {shard.names.index(name): sentinels[name] for name in sentinels}})
            for shard in self.shards
        ]
        missing_words = self._find_missing_words(used_columns)
        for name, profile in profiles.items():
            if self.target and (label_counts := profile.label_counts):
                formats[name] = resolve_case_sensitivity(
                    name, formats[name], label_counts, missing_words, shards, self.target
                )
        return Table(shards=shards, formats=formats, profiles=profiles, missing_words=missing_words, builder=self)

    def _detect_sentinels(
        self, used_columns: Collection[str], protected_columns: Collection[str]
    ) -> dict[str, SentinelDetection]:
        """A value that is certainly a sentinel in one used column is one wherever it lies outside the other values."""
        has_unit = {
            name: bool(column_format.units)
            for name, profile in self.profiles.items()
            if (profile.sentinel_candidates or profile.digit_counts)
            and (column_format := self.formats[name]).kind == "number"
        }

        def classify(name: str, known: Collection[float], can_remove: bool) -> SentinelDetection:
            return self.profiles[name].classify_sentinels(known, self.read.keep_values, has_unit[name], can_remove)

        evidence_columns = (has_unit.keys() & used_columns).difference(protected_columns)
        known = {sentinel for name in evidence_columns for sentinel in classify(name, (), can_remove=True).certain}
        unchanged = self.frame_columns.union(protected_columns)
        return {name: classify(name, known, can_remove=name not in unchanged) for name in has_unit}

    def _find_missing_words(self, used_columns: Collection[str]) -> list[str]:
        nullified = (self.profiles[name].nullified for name in used_columns if self.formats[name].is_numeric)
        words = {word for counts in nullified if counts for word in select_by_prefix(counts, "word:")}
        label_sets = (self.profiles[name].label_counts or {} for name in used_columns)
        if any("NA" in label_set and not _REGION_CODES.isdisjoint(label_set) for label_set in label_sets):
            words.discard("na")
        return sorted(words)


def merge_shards(shards: list[Shard], inputs: Sequence[TableInput], directory: Path | None = None) -> Table:
    """Merge the data files. The blocks of a file that is parsed again go to `directory`, or stay in memory."""
    shards, formats, statistics = merge_schemas(shards, inputs, directory)
    read, numeric_names = inputs[0].read, [name for name, column_format in formats.items() if column_format.is_numeric]
    profiles = {name: reduce(add, [shard.profiles[name] for shard in shards]) for name in formats}
    for name in numeric_names:
        column_format, counts, profile = formats[name], statistics[name], profiles[name]
        if has_only_typed_numbers(counts):
            continue
        converted = list_format_conversions(name, column_format, counts, profile.non_null_count)
        converted += list_ambiguous_conversions(name, column_format, counts, read, shards[0].default_decimal)
        date_like = (
            digit_dates.find_suspected_formats(counts, read.keep_values) if column_format.kind == "number" else {}
        )
        if converted or date_like:
            profiles[name] = replace(profile, converted=converted, date_like_counts=date_like)
    builder = _TableBuilder(
        shards=[shard.replace_fields(formats={}, format_statistics={}, profiles={}) for shard in shards],
        formats=formats,
        profiles=profiles,
        read=read,
        target=next(iter(inputs[0].match_target(numeric_names)), None),
        frame_columns=set(filter(shards[0].has_frame_numbers, numeric_names)),
    )
    return builder.build(formats.keys(), ())
