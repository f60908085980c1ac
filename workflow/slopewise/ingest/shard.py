"""One ingested file or frame, and the storage of its parsed blocks."""

import io
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from slopewise.ingest.block_parsing import IDENTIFIER_SUFFIX, ParsedBlock
from slopewise.ingest.duplicates import DuplicateCounter, HashArray, hash_rows
from slopewise.ingest.profile import ColumnProfile
from slopewise.parsing.cell_counts import CellCount, CellCounts
from slopewise.parsing.column_parser import gives_same_values
from slopewise.parsing.format_statistics import FormatStatistics
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils.index_ranges import find_contiguous_ranges
from slopewise.utils.serialization import FloatArray, IntArray, Record
from slopewise.utils.strings import quote

type Encoder = Callable[[int, pl.Series], FloatArray]
"""Maps a position among the requested columns, and that column of text or Enum, to a number for each cell."""


class _StoredBlock(NamedTuple):
    lines: IntArray
    numbers: Sequence[FloatArray] | FloatArray
    non_null_counts: IntArray
    text: dict[int, pl.Series]


class BlockStore(Record):
    """Stores blocks in `directory`, or in memory if that is None. Columns are identified by index.

    A block's file holds each numeric column as raw floats with NaN for missing, so that a column is read directly into
    its array. The line numbers follow, and then the text columns as Arrow IPC.
    """

    directory: str | None
    offsets: dict[int, int]
    """The position of each numeric column within a block."""
    hash_order: list[int]
    """The columns in the order of their names, because files may order them differently."""
    buffer_owner: Any = Field(default=None, exclude=True, repr=False)
    """Keeps alive the frame whose memory the blocks share."""
    memory: dict[int, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @classmethod
    def create(
        cls, directory: Path | None, names: list[str], offsets: dict[int, int], buffer_owner: object
    ) -> "BlockStore":
        """Return an empty store for the columns `names`. Any earlier content of `directory` is removed."""
        if directory:
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
        hash_order = sorted(range(len(names)), key=names.__getitem__)
        return cls(
            directory=directory and str(directory), offsets=offsets, hash_order=hash_order, buffer_owner=buffer_owner
        )

    def _get_block_path(self, index: int) -> Path:
        return Path(self.directory or "", f"{index}.block")

    def write_block(self, index: int, block: ParsedBlock, labels: Mapping[int, list[str]]) -> HashArray | None:
        """Store `block`, and return its row hashes unless it stays in memory, where they are computed on request.

        The columns with distinct `labels` are stored as an Enum, so that later passes look up each label once.
        """
        text = block.text | {column: block.text[column].cast(pl.Enum(labels[column])) for column in labels}
        if self.directory is None:
            numbers = block.shared_numbers or block.numbers
            self.memory[index] = _StoredBlock(block.lines, numbers, block.summary.counts, text)
            return None
        with self._get_block_path(index).open("wb") as file:
            file.writelines([block.numbers.data, block.lines.data])
            if text:
                frame = pl.DataFrame({str(column): values for column, values in text.items()})
                file.write(frame.rechunk().write_ipc(None).getbuffer())
        return self._hash_block(_StoredBlock(block.lines, block.numbers, block.summary.counts, block.text))

    def _hash_block(self, block: _StoredBlock) -> HashArray:
        def get_column(column: int) -> FloatArray | pl.Series:
            if column in block.text:
                return block.text[column].cast(pl.String).alias(str(column))
            values = np.asarray(block.numbers[self.offsets[column]], float)
            is_complete = block.non_null_counts[self.offsets[column]] == len(values)
            return values if is_complete else np.where(np.isnan(values), np.nan, values)  # NaNs differ in their bits

        return hash_rows(map(get_column, self.hash_order), len(block.lines))

    def _read_columns(self, index: int, row_count: int, offsets: Sequence[int | None]) -> FloatArray:
        columns = np.empty((len(offsets), row_count))
        pairs = ((row, offset) for row, offset in enumerate(offsets) if offset is not None)
        if self.directory is None:
            numbers = self.memory[index].numbers
            for row, offset in pairs:
                columns[row] = numbers[offset]
            return columns
        with self._get_block_path(index).open("rb") as file:
            for destination, stored in find_contiguous_ranges(pairs):
                file.seek(8 * row_count * stored.start)
                if file.readinto(columns[destination].data) != columns[destination].nbytes:
                    raise OSError(f"{file.name} is truncated")
        return columns

    def read_lines(self, index: int, row_count: int) -> IntArray:
        if self.directory is None:
            return np.asarray(self.memory[index].lines)
        return np.asarray(self._read_columns(index, row_count, [len(self.offsets)])[0].view(np.int64))

    def read_numbers(self, index: int, row_count: int, columns: Iterable[int]) -> FloatArray:
        """Return a new array of shape (columns, rows). The row of a text column is left uninitialized."""
        return self._read_columns(index, row_count, list(map(self.offsets.get, columns)))

    def read_text(self, index: int, row_count: int, columns: Sequence[int]) -> dict[int, pl.Series]:
        if self.directory is None or not columns:
            return {column: self.memory[index].text[column] for column in columns}
        with self._get_block_path(index).open("rb") as file:
            file.seek(8 * row_count * (len(self.offsets) + 1))
            frame = pl.read_ipc(io.BytesIO(file.read()), columns=list(map(str, set(columns))))
        return {column: frame[str(column)] for column in columns}

    def write_hashes(self, hashes: DuplicateCounter) -> None:
        if self.directory:
            hashes.save(Path(self.directory, "hashes.npy"))

    def read_hashes(self) -> DuplicateCounter:
        if self.directory:
            return DuplicateCounter.load(Path(self.directory, "hashes.npy"))
        hashes = DuplicateCounter()
        for index in sorted(self.memory):
            hashes.add(self._hash_block(self.memory[index]))
        return hashes


class Shard(Record):
    """An ingested file. `store`, `identifier_indices` and `sentinels` identify a column by its index in `names`."""

    file: str
    sha256: str
    read_as: str
    guessed_encoding: str | None
    is_frame: bool
    names: list[str]
    unnamed: list[str]
    categorical_columns: list[str]
    """The columns that the settings or the file format declare to be text."""
    identifier_indices: list[int]
    """The numeric id columns. `read_columns` returns their text under the name with `IDENTIFIER_SUFFIX`."""
    non_feature_columns: dict[str, str]
    """The columns that the file format rules out as features, with the reasons."""
    header_line: int | None
    default_decimal: str | None
    formats: dict[str, ColumnFormat]
    format_statistics: FormatStatistics
    profiles: dict[str, ColumnProfile]
    skipped: CellCounts
    """The lines that are not rows, by reason."""
    trailing_comments: CellCount | None
    """The rows with a comment after their last number."""
    hidden_rows: CellCount | None
    total_lines: list[int]
    """The lines of the dropped summary rows."""
    suspected_total_lines: list[int]
    """The lines of the rows that are labelled as summaries and were kept."""
    store: BlockStore
    block_row_counts: list[int]
    sentinels: dict[int, list[float]] = {}
    """Stored numbers to read as missing. They are known only after all rows are stored."""

    @property
    def row_count(self) -> int:
        return sum(self.block_row_counts)

    @cached_property
    def _indices(self) -> dict[str, int]:
        identifiers = {self.names[index] + IDENTIFIER_SUFFIX: index for index in self.identifier_indices}
        return {name: index for index, name in enumerate(self.names)} | identifiers

    def is_numeric(self, name: str) -> bool:
        return self._indices[name] in self.store.offsets and not name.endswith(IDENTIFIER_SUFFIX)

    def has_same_values(self, formats: Mapping[str, ColumnFormat]) -> bool:
        """Return whether parsing with `formats` would give the values that are stored."""
        return all(
            gives_same_values(applied, formats[name], self.profiles[name].unreadable_count > 0)
            for name, applied in self.formats.items()
        )

    def check_percent_scale(self, name: str, extent: tuple[float, float]) -> str | None:
        """Return an error if column `name` may hold fractions, where another file has percentages within `extent`."""
        profile = self.profiles[name]
        magnitude = max(abs(profile.regular_minimum), abs(profile.regular_maximum))
        if not 0 < 100 * magnitude <= 2 * max(map(abs, extent)):
            return None
        return (
            f"{self.file}: column {quote(name)} seems to have percents in only one of the files, and these values "
            "could be a hundred times too small. Use the same notation in both."
        )

    def has_frame_numbers(self, name: str) -> bool:
        """Return whether column `name` holds typed numbers of a data frame, which are taken as they are."""
        return self.is_frame and "typed:number" in self.format_statistics[name]

    def read_lines(self, index: int) -> IntArray:
        return self.store.read_lines(index, self.block_row_counts[index])

    def read_numbers(self, index: int, names: Sequence[str], encode: Encoder | None = None) -> FloatArray:
        """Return a block's columns with shape (names, rows), NaN where missing. Text columns need `encode`."""
        columns, row_count = [self._indices[name] for name in names], self.block_row_counts[index]
        numbers = self.store.read_numbers(index, row_count, columns)
        text = self.store.read_text(
            index, row_count, [column for column in columns if column not in self.store.offsets]
        )
        for row, column in enumerate(columns):
            if encode and column in text:
                numbers[row] = encode(row, text[column])
            elif column in self.sentinels:
                numbers[row, np.isin(numbers[row], self.sentinels[column])] = np.nan
        return numbers

    def read_columns(self, index: int, names: Sequence[str]) -> dict[str, pl.Series]:
        """Return a block's columns by name, as floats or text with null for missing."""
        numeric_names = [name for name in names if self.is_numeric(name)]
        numbers = self.read_numbers(index, numeric_names)
        have_nans = np.isnan(numbers.sum(axis=1)).tolist()
        columns = {
            name: pl.Series(values, nan_to_null=has_nans)
            for name, values, has_nans in zip(numeric_names, numbers, have_nans, strict=True)
        }
        text_indices = {name: self._indices[name] for name in names if name not in columns}
        text = self.store.read_text(index, self.block_row_counts[index], list(text_indices.values()))
        return columns | {name: text[column].cast(pl.String) for name, column in text_indices.items()}

    def read_block(self, index: int, names: Sequence[str]) -> pl.DataFrame:
        """Return `line`, and the columns in `names` renamed to `0`, `1`, …"""
        columns = self.read_columns(index, names)
        renamed = {str(position): columns[name] for position, name in enumerate(names)}
        return pl.DataFrame({"line": self.read_lines(index)} | renamed)

    def rename_columns(self, file_names: dict[str, str]) -> "Shard":
        """Rename the columns that are the values of `file_names` to its keys."""
        table_names = {name: name for name in self.names} | {old: new for new, old in file_names.items()}
        by_name = {
            field: {table_names[name]: value for name, value in getattr(self, field).items()}
            for field in ("formats", "format_statistics", "profiles")
        }
        return self.replace_fields(names=list(table_names.values()), **by_name)
