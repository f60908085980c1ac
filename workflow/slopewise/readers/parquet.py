"""A Parquet file, or a directory of them, as a cell source."""

import io
import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.readers.blocks import CellBlock, PlainColumns, make_block
from slopewise.readers.frames import classify_columns, from_polars
from slopewise.readers.head_rows import HEAD_ROWS
from slopewise.readers.input_files import list_input_files
from slopewise.readers.layout import make_named_layout
from slopewise.readers.polars_unstable import read_parquet_metadata
from slopewise.readers.source import (
    PARQUET_SIGNATURE,
    BlockReader,
    CellSource,
    get_block_row_count,
    translate_format_errors,
)
from slopewise.utils.errors import InputError
from slopewise.utils.strings import quote

_BLOCKS_PER_READ = 8  # each read decodes a row group's dictionaries again: one block per read takes twice as long

type _PartitionValues = dict[str, str | None]


class ParquetSource(CellSource):
    """If `content` is a directory, a subdirectory such as `site=north` adds the column `site` to the files in it."""

    def __init__(self, content: Path | bytes, name: str, read: ReaderConfig) -> None:
        self.name = name
        self._parts: list[tuple[Path | bytes, _PartitionValues]] = [(content, {})]
        if isinstance(content, Path) and content.is_dir():
            self._parts = [(path, _parse_partition_values(path, content, name)) for path in list_input_files(content)]
        if not self._parts:
            raise InputError(f"{name} is a directory with no Parquet files in it.")
        first_part = self._parts[0][0]
        with translate_format_errors(name, "Parquet file"):
            self._schema = _scan_part(*self._parts[0]).collect_schema()
            with io.BytesIO(first_part) if isinstance(first_part, bytes) else first_part.open("rb") as file:
                pandas_metadata = json.loads(read_parquet_metadata(file).get("pandas", "{}"))
        self.layout = make_named_layout(self._schema.names(), read, name)
        names = dict(zip(self._schema.names(), self.layout.names, strict=True))
        categorical_columns, nested_columns = classify_columns(self.layout.names, self._schema.dtypes())
        # Only the pandas metadata distinguishes a categorical of numbers from a column of numbers.
        categorical_columns += [
            names[column["field_name"]]
            for column in pandas_metadata.get("columns", [])
            if column.get("pandas_type") == "categorical" and column.get("field_name") in names
        ]
        self.categorical_columns = list(dict.fromkeys(categorical_columns))
        index_fields = [field for field in pandas_metadata.get("index_columns", []) if isinstance(field, str)]
        index_columns = [names[field] for field in index_fields if field in names]
        self.non_feature_columns = nested_columns | dict.fromkeys(index_columns, "it is pandas' index")

    def _iter_slices(self, row_count: int) -> Iterator[pl.DataFrame]:
        """Yield the rows of every part, at most `row_count` at a time, with the columns in the first part's order."""
        for part in self._parts:
            scan = _scan_part(*part)
            indices = {name: index for index, name in enumerate(scan.collect_schema())}
            if indices.keys() != self._schema.keys():
                raise InputError(f"{self.name}: its files have different columns. Give each table its own directory.")
            scan = scan.select(pl.nth(indices[name]) for name in self._schema)  # a name could be read as a pattern
            for offset in count(0, _BLOCKS_PER_READ * row_count):
                frame = scan.slice(offset, _BLOCKS_PER_READ * row_count).collect()
                yield from frame.iter_slices(row_count)
                if frame.height < _BLOCKS_PER_READ * row_count:
                    break

    def _iter_frames(self, row_count: int) -> Iterator[pl.DataFrame]:
        """Concatenate slices to at least `row_count` rows, because each block has a fixed cost downstream."""
        pending: list[pl.DataFrame] = []
        for frame in self._iter_slices(row_count):
            pending.append(frame)
            if sum(map(len, pending)) >= row_count:
                yield pl.concat(pending, how="vertical_relaxed", rechunk=True)
                pending = []
        yield pl.concat(pending, how="vertical_relaxed", rechunk=True) if pending else self._schema.to_frame()

    def iter_blocks(self, plain_columns: PlainColumns, keeps_text: bool = False) -> Iterator[BlockReader]:
        line = 1
        with translate_format_errors(self.name, "Parquet file"):
            for frame in self._iter_frames(get_block_row_count(len(self._schema))):
                yield partial(_to_block, frame, line)
                line += frame.height

    def read_head(self) -> CellBlock:
        with translate_format_errors(self.name, "Parquet file"):
            frame = _scan_part(*self._parts[0]).head(HEAD_ROWS).collect()
        return _to_block(frame, 1)

    def _describe_format(self) -> str:
        file_count = f", in {len(self._parts):,} files" if len(self._parts) > 1 else ""
        return f"Parquet{file_count} (a row's line number is its position in the table)"


def _scan_part(part: Path | bytes, partition_values: _PartitionValues) -> pl.LazyFrame:
    scan = pl.scan_parquet(part, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    return scan.with_columns(
        pl.lit(text, pl.String).alias(name) for name, text in partition_values.items() if name not in schema
    )


def _parse_partition_values(path: Path, directory: Path, name: str) -> _PartitionValues:
    """Return the `column=value` pairs in the directory names between `directory` and the Parquet file `path`."""
    with path.open("rb") as file:
        if file.read(4) != PARQUET_SIGNATURE:
            raise InputError(
                f"{name} is a directory, and {quote(path.name)} in it is not a Parquet file. "
                f"For several files of another format, give a pattern, such as {name}/*{path.suffix}."
            )
    pairs = (map(unquote, part.split("=", 1)) for part in path.relative_to(directory).parts[:-1] if "=" in part)
    return {key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}


def _to_block(frame: pl.DataFrame, first_line: int) -> CellBlock:
    return make_block(list(map(from_polars, frame)), first_line)
