"""Removal of the lines that are not observations: blank lines, repeated headers, titles, notes and totals."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.ingest.block_parsing import ParsedBlock, concatenate_blocks
from slopewise.ingest.totals import (
    TOTAL_LABEL_PATTERN,
    SummaryRowCandidate,
    compute_statistic_bounds,
    describe_columns,
    is_summary_label,
)
from slopewise.parsing.cell_counts import CellCount, CellCounts, add_count, stack_columns
from slopewise.parsing.format_statistics import MISSING_WORDS, is_missing_word
from slopewise.readers.blocks import RowFlag
from slopewise.readers.layout import Layout
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray
from slopewise.utils.strings import make_name_key, quote

FOOTER_ROW_LIMIT = 100
COMMENT_PATTERN = r"^(?:#(?: |$)|```|//)"
_NOTE_MARKER_PATTERN = r"(?i)^(?:[*(©]|(?:note|source)s?$)|:"
_PAGE_TITLE_PATTERN = r"(?i)\b(?:page|seite|continued)\b"
_MALFORMED_ROW_MESSAGES = {
    RowFlag.EXTRA_FIELDS: (
        "the row has more fields than the table has columns, so its values may have shifted. "
        "Put quotes around any cell that contains the separator, or set read.separator."
    ),
    RowFlag.MISSING_FIELDS: (
        "the row has fewer fields than the table has columns, and spaces do not show which is "
        "missing. Write NA in empty cells, or set read.separator."
    ),
    RowFlag.TRUNCATED: "the file stops in the middle of this row. It looks cut off: fetch it again, or remove the row.",
    RowFlag.UNBALANCED_QUOTES: "a stray quote joins this row to the next ones. Remove the quote, or double it.",
}


class _Row(NamedTuple):
    line: int
    flag: int
    numbers: FloatArray
    """The row's values in the numeric columns, NaN where it has none."""
    labels: dict[int, str]
    """By column index, its cells in the text columns."""
    unparsed: dict[int, str]
    """By column index, its cells that became null."""

    @property
    def number_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.numbers)))


def _get_row(block: ParsedBlock, row: int) -> _Row:
    line, numbers = int(block.lines[row]), block.numbers[:, row]
    labels = {index: label for index in sorted(block.labels) if (label := block.labels[index][row])}
    unparsed = block.unparsed.filter(line=line).select("column", "text").rows() if block.unparsed.height else []
    return _Row(line, int(block.flags[row]), numbers, labels, dict(sorted(unparsed)))


def _collect_text(block: ParsedBlock, rows: IntArray) -> pl.DataFrame:
    """Return `column`, `text`, `line` and `is_unparsed` of the text cells in `rows`, in reading order."""
    unparsed = block.unparsed.filter(np.isin(block.unparsed["line"], block.lines[rows]))
    labels = stack_columns({index: column[rows] for index, column in block.labels.items()}, block.lines[rows])
    cells = pl.concat([unparsed.with_columns(is_unparsed=True), labels.with_columns(is_unparsed=False)])
    return cells.sort("line", "column")


class NonDataRowFilter:
    """Filters a file's blocks in order, and records what it removed."""

    def __init__(self, formats: Sequence[ColumnFormat], layout: Layout, file: str) -> None:
        self.skipped: CellCounts = {}
        self.total_lines: list[int] = []
        self.suspected_total_lines: list[int] = []
        """Footer rows that are labelled as summaries, and are kept because their numbers do not confirm it."""
        self.trailing_comments: CellCount | None = None
        self._file, self._layout = file, layout
        self._is_summed = np.array([entry.kind == "number" for entry in formats if entry.is_numeric], bool)
        """For each numeric column, whether a total can be its sum. That of dates is not."""
        self._sums, self._sums_at_subtotal, self._counts = np.zeros((3, len(self._is_summed)))
        self._pending_title: tuple[int, str] | None = None
        """The line and text of the previous block's last row, if that may be a title."""
        for reason, lines in layout.skipped.items():
            self._record_skipped(reason, lines)

    def _record_skipped(self, reason: str, lines: Sequence[int] | IntArray) -> None:
        if len(lines):
            add_count(self.skipped, reason, CellCount(len(lines), self._file, int(lines[0]), ""))

    def filter_blocks(self, read_blocks: Callable[[], Iterable[ParsedBlock]]) -> Iterator[ParsedBlock]:
        """Yield the observations. `read_blocks` is called again only to verify a footer row such as `Median`."""
        pending: ParsedBlock | None = None  # a block is known to be the last only when the input ends
        is_first = True
        for unfiltered in read_blocks():
            block = self._drop_labelled_totals(self.drop_non_data_lines(unfiltered))
            self._sums = self._sums + block.summary.sums
            self._counts = self._counts + block.summary.counts * self._is_summed
            if pending is not None and min(len(block), len(pending)) < FOOTER_ROW_LIMIT:
                block = concatenate_blocks([pending, block])
            elif pending is not None:
                is_first = False
                yield self._check_flags(pending)
            pending = block
        if pending is not None:
            yield self._check_flags(self._drop_footer(pending, list if is_first else read_blocks))

    def _check_flags(self, block: ParsedBlock) -> ParsedBlock:
        """Raise for the first malformed row, and count the rows with trailing comments."""
        for row in np.flatnonzero(block.flags >= RowFlag.EXTRA_FIELDS):
            raise InputError(f"{self._file}, line {block.lines[row]}: {_MALFORMED_ROW_MESSAGES[block.flags[row]]}")
        if len(lines := block.lines[block.flags == RowFlag.TRAILING_COMMENT]):
            count = self.trailing_comments or CellCount(0, self._file, int(lines[0]), "")
            self.trailing_comments = count._replace(cell_count=count.cell_count + len(lines))
        return block

    def drop_non_data_lines(self, block: ParsedBlock) -> ParsedBlock:
        """Drop blank lines, comments, and repeated headers and titles. Raise if a second table starts."""
        is_header = block.flags == RowFlag.HEADER
        if len(block) in block.summary.counts and not is_header.any():  # every row has a number
            self._pending_title = None
            return block
        rows = np.flatnonzero(np.isnan(block.numbers).all(axis=0) & ~is_header)
        cells = _collect_text(block, rows)
        blank_lines = np.setdiff1d(block.lines[rows[block.flags[rows] != RowFlag.EXTRA_FIELDS]], cells["line"])
        is_comment = (
            (pl.col("line").is_first_distinct() & pl.col("text").str.contains(COMMENT_PATTERN)).any().over("line")
        )
        title_lines = self._find_repeated_titles(block, cells, blank_lines)
        self._check_second_header(block, cells.filter(~is_comment), blank_lines)
        note_lines = np.union1d(cells.filter(is_comment)["line"], title_lines)
        lines_by_reason = {"blank": blank_lines, "note": note_lines, "header": block.lines[is_header]}
        for reason, lines in lines_by_reason.items():
            self._record_skipped(reason, lines)
        return block.drop_lines(np.concatenate(list(lines_by_reason.values())))

    def _find_repeated_titles(self, block: ParsedBlock, cells: pl.DataFrame, blank_lines: IntArray) -> IntArray:
        """Return the lines that repeat the table's title, as on printed pages. Raise for a different title."""
        rows = np.flatnonzero(~np.isin(block.lines, blank_lines))
        if not (block.offsets and len(rows)):
            return block.lines[:0]
        header_positions = np.flatnonzero(block.flags[rows] == RowFlag.HEADER)
        above_headers = [
            _get_title(block, int(rows[position - 1]), blank_lines) if position else self._pending_title
            for position in header_positions
        ]
        self._pending_title = _get_title(block, int(rows[-1]), blank_lines)
        titles = dict(filter(None, above_headers))
        for line, text in titles.items():
            if make_name_key(text) not in self._layout.title_keys and not re.search(_PAGE_TITLE_PATTERN, text):
                raise InputError(
                    f"{self._file}, line {line}: a second table starts here, under the title {quote(text)}. "
                    "Save each table in its own file or, if the two are one table, remove this line."
                )
        if not above_headers:
            return block.lines[:0]
        repeated = [text for text in cells["text"].unique() if make_name_key(text) in self._layout.title_keys]
        return block.lines[np.isin(block.lines, [*titles, *cells.filter(pl.col("text").is_in(repeated))["line"]])]

    def _check_second_header(self, block: ParsedBlock, cells: pl.DataFrame, blank_lines: IntArray) -> None:
        """Raise for a row with a name in every numeric column, if it follows a blank line or permutes the header."""
        text = pl.col("text")
        name_cells = cells.filter("is_unparsed", text.str.contains(r"^\p{L}"), ~is_missing_word(text))
        rows = name_cells.group_by("line").agg(text.unique()).filter(text.list.len() == max(2, len(block.offsets)))
        for line, names in rows.sort("line").head(FOOTER_ROW_LIMIT).iter_rows():
            next_row = np.searchsorted(block.lines, line, "right")
            follows_title = line - 2 in blank_lines and line - 1 in cells["line"]
            permutes_header = set(map(make_name_key, names)) <= set(map(make_name_key, self._layout.names))
            is_header = line - 1 in blank_lines or follows_title or permutes_header
            if is_header and not np.isnan(block.numbers[:, next_row : next_row + 1]).all():
                raise InputError(
                    f"{self._file}, line {line}: a second table seems to start here, under other column names or in "
                    "another order. Save each table in its own file, or remove this line."
                )

    def _find_informative_columns(self, block: ParsedBlock) -> BoolArray:
        """Mark the summed columns with over two non-zero values. In any other, a value equals the sum by chance."""
        return np.asarray(self._is_summed & (block.summary.counts - np.count_nonzero(block.numbers == 0, axis=1) > 2))

    def _drop_labelled_totals(self, block: ParsedBlock) -> ParsedBlock:
        """Drop the rows labelled `Total` that hold sums, or have that label in place of their first number."""
        if not (self._is_summed.any() and (block.labels or block.unparsed.height)):
            return block
        unparsed = block.unparsed.filter(pl.col("text").str.contains(TOTAL_LABEL_PATTERN))
        labelled = [column.str.contains(TOTAL_LABEL_PATTERN).arg_true() for column in block.labels.values()]
        rows = np.unique(np.concatenate([np.searchsorted(block.lines, unparsed["line"]), *labelled])).tolist()
        if not rows:
            return block
        is_informative, label_indices = self._find_informative_columns(block), dict(unparsed["line", "column"].rows())
        sums_before = np.vstack([self._sums, self._sums + np.nancumsum(block.numbers.T, axis=0)])
        removed_sums, total_lines = np.zeros(len(self._sums)), []
        for row, next_row in pairwise([*rows, len(block)]):
            candidate, line = SummaryRowCandidate(block.numbers[:, row], is_informative), int(block.lines[row])
            above, below = sums_before[row] - removed_sums, sums_before[next_row] - sums_before[row + 1]
            if (
                label_indices.get(line, np.inf) < _find_first_number(block, row)
                or any(map(candidate.has_sums, [above, above - self._sums_at_subtotal, below]))
                or (rows == [0] and not self._counts.any() and candidate.is_at_least(below))
            ):
                total_lines.append(line)
                removed_sums += np.nan_to_num(candidate.numbers)
                self._sums_at_subtotal = above
        self.total_lines += total_lines
        return block.drop_lines(total_lines)

    def _drop_footer(self, block: ParsedBlock, read_blocks: Callable[[], Iterable[ParsedBlock]]) -> ParsedBlock:
        """Drop notes and summary rows from the end of the last `block`, going up to the last observation."""

        def describe_rows_above(rows: ParsedBlock, line: int) -> FloatArray:
            return describe_columns(rows.numbers[:, (rows.lines < line) & ~np.isin(rows.lines, self.total_lines)])

        @cache
        def describe_earlier_blocks() -> list[FloatArray]:
            return [describe_rows_above(earlier, block.lines[0]) for earlier in read_blocks()]

        def has_labelled_statistic(candidate: SummaryRowCandidate, labels: list[str], line: int) -> bool:
            if not (labels and candidate.value_count):
                return False
            bounds = compute_statistic_bounds([*describe_earlier_blocks(), describe_rows_above(block, line)])
            return candidate.has_statistic(labels, bounds)

        sums, counts, is_informative = self._sums, self._counts, self._find_informative_columns(block)
        note_lines: list[int] = []
        total_lines: list[int] = []
        unconfirmed: dict[int, bool] = {}  # by line, whether the row has a summary label
        for position in range(len(block) - 1, max(0, len(block) - FOOTER_ROW_LIMIT), -1):
            row = _get_row(block, position)
            sums, counts = sums - np.nan_to_num(row.numbers), counts - (self._is_summed & ~np.isnan(row.numbers))
            unparsed = {text: index for index, text in row.unparsed.items() if text.lower() not in MISSING_WORDS}
            unique_labels = [label for index, label in row.labels.items() if (block.labels[index] == label).sum() == 1]
            summary_labels = [text for text in (*unique_labels, *unparsed) if is_summary_label(text)]
            candidate = SummaryRowCandidate(row.numbers, is_informative)
            if len(unique_labels) == len(row.labels) and _is_note(row, list(unparsed), block.lines[position - 1]):
                note_lines.append(row.line)
            elif (
                any(unparsed.get(label, np.inf) < _find_first_number(block, position) for label in summary_labels)
                or candidate.is_grand_total(sums, counts, block.numbers[:, position - 1], summary_labels)
                or has_labelled_statistic(candidate, summary_labels, row.line)
            ):
                total_lines += [*unconfirmed, row.line]
                unconfirmed = {}
            elif summary_labels or (unparsed and row.number_count == 1):
                unconfirmed[row.line] = bool(summary_labels)  # it is a summary row if a confirmed one is above it
            else:
                break
        if unconfirmed and min(unconfirmed) - 1 in self.total_lines[-1:]:
            total_lines += unconfirmed
        else:
            self.suspected_total_lines = sorted(line for line, has_label in unconfirmed.items() if has_label)
        self._record_skipped("note", note_lines[::-1])
        self.total_lines = sorted(self.total_lines + total_lines)
        return block.drop_lines(note_lines + total_lines)


def _find_first_number(block: ParsedBlock, row: int) -> float:
    """Return the column index of the row's first number. Text before it labels the row; later text is a remark."""
    return next(compress(block.offsets, ~np.isnan(block.numbers[:, row])), np.inf)


def _get_title(block: ParsedBlock, position: int, blank_lines: IntArray) -> tuple[int, str] | None:
    """Return the line and first cell of an incomplete row that follows a blank line, or is one non-level cell."""
    row = _get_row(block, position)
    texts = [text for _, text in sorted((row.unparsed | row.labels).items())]
    numbers = [f"{number:g}" for number in row.numbers[~np.isnan(row.numbers)]]
    is_data = len(numbers) == len(row.numbers) or any(text.lower() in MISSING_WORDS for text in texts)
    if is_data or row.flag == RowFlag.HEADER or not (texts or numbers):
        return None
    observations = np.flatnonzero(~np.isnan(block.numbers).all(axis=0))
    levels = (label for index, label in row.labels.items() if label in block.labels[index][observations])
    is_single_text = len(texts) == 1 and not numbers and not any(levels)
    return (row.line, [*texts, *numbers][0]) if row.line - 1 in blank_lines or is_single_text else None


def _is_note(row: _Row, unparsed: list[str], previous_line: int) -> bool:
    """Return whether a footer `row` is a note. `unparsed` is its text in numeric columns, except missing words."""
    labels = list(row.labels.values())
    if row.number_count or not len(row.numbers):
        return row.number_count == 1 and any(text.endswith(":") for text in (unparsed + labels)[:1])
    if labels:
        return row.line > previous_line + 1 or row.flag != RowFlag.NONE or any(map(_is_prose, labels + unparsed))
    return any(text[0] not in "<>" for text in unparsed)


def _is_prose(text: str) -> bool:
    """A sentence has a long lowercase word or a year, which a name like Saint Vincent and the Grenadines lacks."""
    is_sentence = len(text.split()) > 3 and re.search(r"\b[a-z]{4}|[0-9]{4}", text)
    return bool(is_sentence or re.search(_NOTE_MARKER_PATTERN, text))
