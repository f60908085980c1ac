"""A delimited or space-aligned text file as a cell source."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.readers import tokenizer
from slopewise.readers.blocks import CellBlock, PlainColumns
from slopewise.readers.decoding import HEAD_BYTES, TextFile
from slopewise.readers.grid import check_transposed_size, open_grid
from slopewise.readers.head_rows import HEAD_ROWS, split_head
from slopewise.readers.layout import RowNameRule, find_layout
from slopewise.readers.separator import ONE_COLUMN, detect_separator
from slopewise.readers.source import BlockReader, CellSource, get_block_row_count
from slopewise.readers.tokenizer import Chunk

_SEPARATOR_NAMES = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    tokenizer.SPACES: "spaces",
    tokenizer.WIDE_SPACES: "runs of spaces",
    ONE_COLUMN: "line ends",
}


def open_text(text: TextFile, read: ReaderConfig, expected_names: Sequence[str]) -> CellSource:
    head = _read_head(text, read.skip_rows or 0)
    separator = read.separator or detect_separator(head, expected_names)
    source: CellSource
    if read.layout == "columns":
        source = DelimitedSource(text, head, separator, read, expected_names)
    else:
        records = _read_all_records(text, separator)
        source = open_grid(records, text.name, read, expected_names, _describe_text(text, separator))
    source.default_decimal_mark = "." if separator in (",", *tokenizer.ALIGNED) else None
    source.guessed_encoding = text.guessed_encoding
    return source


class DelimitedSource(CellSource):
    def __init__(
        self, text: TextFile, head: Chunk, separator: str, read: ReaderConfig, expected_names: Sequence[str]
    ) -> None:
        self.name, self._text, self._head, self._separator = text.name, text, head, separator
        row_name_rule = _choose_row_name_rule(head, separator)
        self.layout = layout = find_layout(split_head(head, separator), read, expected_names, text.name, row_name_rule)
        self._tokenizer = tokenizer.Tokenizer(
            separator, len(layout.names), layout.field_count, layout.has_complete_rows, layout.ends_in_number
        )

    def iter_blocks(self, plain_columns: PlainColumns, keeps_text: bool = False) -> Iterator[BlockReader]:
        tokenize, chunk = self._tokenize_keeping_text if keeps_text else self._tokenizer.tokenize, None
        # A short line expands to all the columns, so a chunk's byte count does not bound its cell count.
        max_line_count = 2 * get_block_row_count(self.layout.field_count)
        for chunk in _read_chunks(self._text, self._separator, self.layout.first_line):
            for part in tokenizer.split_chunk(chunk, max_line_count, self._separator, self.name):
                yield partial(tokenize, part, plain_columns)
        self.guessed_encoding = self._text.guessed_encoding
        if chunk is None:
            yield self.read_head

    def _tokenize_keeping_text(self, chunk: Chunk, plain_columns: PlainColumns) -> CellBlock:
        width = len(self.layout.names)
        is_unquoted_csv = self._separator == "," and self.layout.field_count == width > 1 and b'"' not in chunk.text
        if is_unquoted_csv and tokenizer.count_byte(b",", chunk.text) == chunk.line_count * (width - 1):
            cells = self._tokenizer.tokenize(chunk, plain_columns)
            if not cells.flags.any():  # no row has extra fields, so by the comma count none lacks any
                # The chunk has no quote, so with that separator each line is one field: faster than `str.split`.
                lines = pl.read_csv(chunk.text, has_header=False, separator='"', quote_char=None, infer_schema=False)
                return replace(cells, records=lines.to_series())
        return self._tokenizer.tokenize(chunk, {})

    def read_head(self) -> CellBlock:
        if chunk := next(_skip_to_line(iter([self._head]), self.layout.first_line), None):
            return self._tokenizer.tokenize(chunk, {})
        return self._tokenizer.tokenize(Chunk(b"\n", 0, 1), {}).select_rows(slice(0))

    def _describe_format(self) -> str:
        return _describe_text(self._text, self._separator)


def _describe_text(text: TextFile, separator: str) -> str:
    return f"{text.encoding or 'ASCII'} text, separated by {_SEPARATOR_NAMES.get(separator, separator)}"


def _choose_row_name_rule(head: Chunk, separator: str) -> RowNameRule:
    """An unquoted comma inside a cell also gives rows one field more than the header. R writes no space after one."""
    has_quoted_first_cells = 2 * head.text.count(b'\n"') > head.line_count
    if has_quoted_first_cells or separator != ",":
        return "if_distinct"
    return "never" if b", " in head.text else "if_unambiguous"


def _skip_to_line(chunks: Iterator[Chunk], line: int) -> Iterator[Chunk]:
    for chunk in chunks:
        skipped_count = line - chunk.first_line
        if skipped_count <= 0:
            yield chunk
        elif skipped_count < chunk.line_count:
            text = chunk.text.split(b"\n", skipped_count)[-1]
            yield Chunk(text, line, chunk.line_count - skipped_count, chunk.lacks_line_end)


def _read_chunks(text: TextFile, separator: str, first_line: int = 1) -> Iterator[Chunk]:
    with closing(text.iter_chunks()) as texts:
        yield from _skip_to_line(tokenizer.align_to_records(texts, separator, text.name), first_line)


def _read_head(text: TextFile, skip_rows: int) -> Chunk:
    """Return the leading comments and up to HEAD_ROWS further lines, in about HEAD_BYTES but at least five lines."""
    head = b""
    for chunk in _read_chunks(text, tokenizer.SPACES, skip_rows + 1):
        head += chunk.text
        if len(head) >= HEAD_BYTES:
            break
    comment_count = re.findall(rb"^(?:#.*\n)*", head[:HEAD_BYTES])[0].count(b"\n")
    lines = head.split(b"\n", comment_count + HEAD_ROWS)[:-1]
    lines = lines[: max(5, len(lines) * HEAD_BYTES // (sum(map(len, lines)) + 1))]
    return Chunk(b"\n".join(lines) + b"\n", skip_rows + 1, len(lines))


def _read_all_records(text: TextFile, separator: str) -> list[list[str | None]]:
    records: list[list[str | None]] = []
    cell_count = 0
    for chunk in _read_chunks(text, separator):
        fields = tokenizer.split_fields(chunk, separator)["fields"]
        cell_count += int(fields.list.len().sum())
        check_transposed_size(cell_count, text.name)
        records += fields.to_list()
    return records
