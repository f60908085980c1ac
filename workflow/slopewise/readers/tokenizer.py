"""Splitting of UTF-8 text into records and cells, with each record's line number.

Polars' CSV reader handles chunks in which every line is one record. Regular expressions, also run by Polars, handle
the chunks that it would reject or miscount: extra fields, unbalanced quotes, and line breaks inside cells.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from slopewise.parsing.typed_cells import Column
from slopewise.readers.blocks import CellBlock, PlainColumns, RowFlag, make_block
from slopewise.utils import limits
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import IntArray

SPACES = " "
"""The separator that stands for any run of whitespace."""
WIDE_SPACES = "  "
"""The separator that stands for a tab, or for two or more spaces."""
ALIGNED = (SPACES, WIDE_SPACES)
_SCALE_WORD = "^(?i:k|m|mn|bn|thousand|million|billion)$"
_QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Chunk:
    """Complete records, each terminated by a line feed."""

    text: bytes
    first_line: int
    line_count: int
    lacks_line_end: bool = False
    """True if the last line feed was added, because the file ends without one."""


def align_to_records(texts: Iterable[bytes], separator: str, name: str, line: int = 1) -> Iterator[Chunk]:
    """Regroup `texts` into chunks that end at record boundaries. The first chunk starts on `line`."""
    remainder = b""
    for text in texts:
        text = remainder + text
        end = text.rfind(b"\n") + 1
        if separator not in ALIGNED and b'"' in text and text.count(b'"', 0, end) % 2:
            end -= _measure_unclosed_record(text[:end], separator)
        remainder = text[end:]
        if end:
            line_count = _count_lines(text[:end], line, name)
            yield Chunk(text[:end], line, line_count)
            line += line_count
        if len(remainder) > limits.MAX_LINE_BYTES:
            break
    if b"\n" in remainder or (
        len(remainder) <= limits.MAX_LINE_BYTES and _measure_unclosed_record(remainder, separator)
    ):
        raise InputError(f"{name}, line {line}: a quote is never closed. Close it, or check that the file is complete.")
    if remainder:
        yield Chunk(remainder + b"\n", line, _count_lines(remainder + b"\n", line, name), lacks_line_end=True)


def split_chunk(chunk: Chunk, max_line_count: int, separator: str, name: str) -> Iterable[Chunk]:
    if chunk.line_count <= max_line_count:
        return [chunk]
    ends = _find_line_feeds(chunk.text)[max_line_count - 1 : -1 : max_line_count] + 1
    texts = (chunk.text[start:end] for start, end in pairwise([0, *ends, None]))
    return align_to_records(texts, separator, name, chunk.first_line)


def _find_line_feeds(text: bytes) -> IntArray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))


def _count_lines(text: bytes, first_line: int, name: str) -> int:
    """Count the line feeds in `text`, and raise InputError if a line exceeds MAX_LINE_BYTES."""
    start = 0
    while len(text) - start > limits.MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + limits.MAX_LINE_BYTES)
        if end < 0:
            line = first_line + text.count(b"\n", 0, start)
            raise InputError(f"{name}, line {line}: the line is over the limit of {limits.MAX_LINE_BYTES >> 20} MiB.")
        start = end + 1
    return count_byte(b"\n", text)


def count_byte(byte: bytes, text: bytes) -> int:
    """Like `text.count(byte)`, but it releases the GIL."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[start : start + step] == byte[0])) for start in range(0, len(codes), step))


def _escape_separator(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def _build_field_pattern(separator: str, alternative: str = "") -> str:
    """Match a quoted field, or else `alternative`, or else text up to the separator, in which quotes are literal."""
    padding = " *" if separator == "\t" else r"[ \t]*"
    return rf"(?:{padding}{_QUOTED}{padding}|{alternative}[^{_escape_separator(separator)}\n]*)"


def _measure_unclosed_record(text: bytes, separator: str) -> int:
    """Return the byte count of the last record in `text` if it has an unclosed quote, otherwise 0."""
    if b'"' not in text or separator in ALIGNED:
        return 0
    field = _build_field_pattern(separator, r'( *"(?:[^"]|"")*\z)|')
    record = rf"{field}(?:{_escape_separator(separator)}{field})*(?:\n|\z)"
    last_record = pl.Series([text.decode()]).str.extract_all(record).list.last()
    return len(last_record.item().encode()) if any(last_record.str.extract_groups(record).item().values()) else 0


def split_fields(chunk: Chunk, separator: str) -> pl.DataFrame:
    """Return the columns `record` (its text), `line`, and `fields`: the list of its cells, without their quotes."""
    is_aligned, has_quotes = separator in ALIGNED, b'"' in chunk.text
    field, text = _build_field_pattern(separator[0]), pl.col("record")
    if is_aligned or not has_quotes:
        records = pl.Series(chunk.text.decode().split("\n")[:-1], dtype=pl.String) + "\n"
    else:
        record = rf"{field}(?:{_escape_separator(separator)}{field})*\n"
        records = pl.Series([chunk.text.decode()]).str.extract_all(record).explode()
    if is_aligned:
        cells = text.str.extract_all(rf"{_QUOTED}|\S+" + (r"(?: \S+)*" if separator == WIDE_SPACES else ""))
    elif has_quotes:
        terminated_fields = text.str.extract_all(rf"{field}[{_escape_separator(separator)}\n]")
        cells = terminated_fields.list.eval(pl.element().str.head(-1))
    else:
        cells = text.str.strip_suffix("\n").str.split(separator)
    if has_quotes:
        stripped = pl.element().str.strip_chars()
        content = stripped.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
        cells = cells.list.eval(pl.when(stripped.str.contains(rf"^{_QUOTED}$")).then(content).otherwise(pl.element()))
    line_counts = text.str.count_matches("\n", literal=True).cast(pl.Int64)
    first_lines = line_counts.cum_sum() - line_counts + chunk.first_line
    return records.to_frame("record").select("record", line=first_lines, fields=cells)


def _may_have_lines_of_spaces(cells: pl.DataFrame) -> bool:
    """The CSV reader returns the same cells for a line of spaces as for spaces followed by empty fields."""
    first, last = cells.to_series(0), cells.to_series(-1)
    return first.dtype == pl.String and last.has_nulls() and first.filter(last.is_null()).str.contains("^ +$").any()


@dataclass(frozen=True)
class Tokenizer:
    """Converts chunks to blocks of `width` columns. The last three fields are those of the file's `Layout`."""

    separator: str
    width: int
    field_count: int
    has_complete_rows: bool
    ends_in_number: bool

    def tokenize(self, chunk: Chunk, plain_columns: PlainColumns) -> CellBlock:
        """Return a block. `plain_columns` are numeric if all their cells parse; otherwise every column is text."""
        has_quotes = b'"' in chunk.text
        has_padded_quotes = has_quotes and re.search(re.escape(self.separator).encode() + rb' +"', chunk.text)
        if not (self.separator in ALIGNED or chunk.lacks_line_end or has_padded_quotes):
            for numeric_columns in [plain_columns, {}] if plain_columns else [plain_columns]:
                with suppress(pl.exceptions.PolarsError):
                    if (cells := self._tokenize_with_csv_reader(chunk, numeric_columns, has_quotes)) is not None:
                        return cells
        return self._tokenize_with_regex(chunk)

    def _tokenize_with_csv_reader(
        self, chunk: Chunk, plain_columns: PlainColumns, has_quotes: bool
    ) -> CellBlock | None:
        # With decimal_comma, Polars also accepts a decimal point, so a chunk that contains a point is read as text.
        decimal_comma = "," in plain_columns.values() and self.separator != "," and b"." not in chunk.text
        types = {
            index: pl.Float64 if decimal_mark == ("," if decimal_comma else ".") else pl.Int64
            for index, decimal_mark in plain_columns.items()
            if decimal_comma or decimal_mark != ","
        }
        schema = {str(index): types.get(index, pl.String) for index in range(self.field_count)}
        # Polars pads short rows with nulls, except the first. Prepend an empty full-width row if that one is short.
        separators = self.separator.encode() * (self.field_count - 1)
        is_first_row_short = chunk.text.count(separators[:1], 0, chunk.text.index(b"\n")) < len(separators)
        cells = pl.read_csv(
            separators + b"\n" + chunk.text if is_first_row_short else chunk.text,
            has_header=False,
            separator=self.separator,
            quote_char='"' if has_quotes else None,  # a third faster without quote handling
            schema=schema,
            decimal_comma=decimal_comma,
        ).slice(int(is_first_row_short))
        if cells.height != chunk.line_count or _may_have_lines_of_spaces(cells):
            return None
        text = {index: cells.to_series(index) for index in range(self.field_count) if index not in types}
        numbers = np.ascontiguousarray((cells.drop(map(str, text)) if text else cells).to_numpy().T, float)
        columns: dict[int, Column] = {**text, **dict(zip(types, numbers, strict=True))}
        block = make_block([columns[index] for index in range(self.width)], chunk.first_line)
        for index in range(self.width, self.field_count):
            block.flags[(text[index].str.strip_chars() != "").arg_true()] = RowFlag.EXTRA_FIELDS
        if cells["0"].has_nulls() and (chunk.text.startswith(b"\n") or b"\n\n" in chunk.text):
            block.flags[np.diff(_find_line_feeds(chunk.text), prepend=-1) == 1] = RowFlag.EMPTY
        return replace(block, numbers=numbers) if types else block

    def _tokenize_with_regex(self, chunk: Chunk) -> CellBlock:
        records = split_fields(chunk, self.separator)
        flags = records.with_columns(flag=self._build_flag_expression(chunk).cast(pl.Int8))["flag"]
        keys = [str(index) for index in range(self.width)]
        cells = records["fields"].list.head(self.width).list.to_struct(fields=keys).struct.unnest()
        return CellBlock(cells.get_columns(), records["line"].to_numpy(), flags.to_numpy())

    def _build_flag_expression(self, chunk: Chunk) -> pl.Expr:
        text, fields, is_aligned = pl.col("record"), pl.col("fields"), self.separator in ALIGNED
        extra_text, is_short = fields.list.slice(self.width).list.join(" "), fields.list.len() < self.width
        # Words after a final number cannot be shifted cells. A scale word such as `million` would change the number.
        is_comment = extra_text.str.contains(r"^(?:#|[^0-9]*[^0-9 ][^0-9]*$)") & ~extra_text.str.contains(_SCALE_WORD)
        return (
            pl.when(~text.str.contains(r"[^ \n]"))
            .then(RowFlag.EMPTY)
            .when(is_comment if is_aligned and self.ends_in_number else False)
            .then(RowFlag.TRAILING_COMMENT)
            .when(extra_text.str.contains(r"\S"))
            .then(RowFlag.EXTRA_FIELDS)
            .when(is_short & (chunk.lacks_line_end and self.has_complete_rows))
            .then(RowFlag.TRUNCATED)
            .when(is_short & is_aligned)
            .then(RowFlag.MISSING_FIELDS)
            .when(self._has_unbalanced_quotes(text) if b'"' in chunk.text and self.width <= 200 else False)
            .then(RowFlag.UNBALANCED_QUOTES)
            .otherwise(RowFlag.NONE)
        )

    def _has_unbalanced_quotes(self, record: pl.Expr) -> pl.Expr:
        """Detect two stray quotes that enclose several rows as one cell.

        Every line of such a record has `width` fields, and a quote stands alone or the quoted text contains a number.
        """
        separator = _escape_separator(self.separator[0])
        complete_row = rf"(?:[^{separator}\n]*{separator}){{{self.width - 1}}}[^{separator}\n]*\n"
        ditto_mark = rf'(?:^|{separator})"[{separator}\n]'
        number = r"-?[0-9][0-9.,]*"
        ends_first_line = rf'{separator}{number}(?:{separator}[^"\n]*)?\n'
        on_later_line = rf'\n(?:[^"]*[{separator}\n])?{number}{separator}'
        quoted_number = rf'"[^"\n]*(?:{ends_first_line}|{on_later_line})'
        has_complete_rows = record.str.contains(f"^(?:{complete_row}){{2,}}$")
        return has_complete_rows & record.str.contains(f"{ditto_mark}|{quoted_number}")
