"""The leading rows of a file, and their classification as data, comments or units."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, count

from slopewise.parsing import affixes, dates, numbers
from slopewise.parsing.format_statistics import MISSING_WORDS, SPREADSHEET_ERROR
from slopewise.readers.tokenizer import Chunk, split_fields
from slopewise.utils import limits
from slopewise.utils.strings import match_names

HEAD_ROWS = 200
_PLAIN_NUMBER, _DATE_START, _DIGIT = re.compile(numbers.PLAIN), re.compile(dates.PATTERN), re.compile("[0-9]")
_PLACEHOLDER = r"(?i)[<>#=].+|pending|tb[acd]|not? .*|refused|withheld|suppressed|error|x+"


@dataclass(frozen=True)
class HeadRow:
    line: int
    cells: list[str]
    is_value: list[bool]
    """For each cell, whether it looks like a number or a date."""

    @cached_property
    def filled_count(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def used_width(self) -> int:
        """The number of cells up to the last non-empty one."""
        return next((index for index in range(len(self.cells), 0, -1) if self.cells[index - 1]), 0)

    @property
    def has_hash(self) -> bool:
        return self.cells[0].startswith("#") and not re.match(SPREADSHEET_ERROR, self.cells[0])

    def contains_name(self, expected_names: Sequence[str]) -> bool:
        """Test the first three `expected_names`. A row of values can contain only a numeric name, such as a year."""
        names = (name for name in expected_names[:3] if name[:1].isdigit() or not all(self.is_value))
        return any(match_names(name, self.cells) for name in names)


def _is_number_or_date(cell: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    if len(cell) > 60 or not _DIGIT.search(cell):
        return False
    if numbers.is_number(cell, ".") or numbers.is_number(cell, ","):
        return not re.fullmatch(r"\D*000\D*", cell)  # $000 is a unit
    return bool(_DATE_START.match(cell) and re.fullmatch(r"\S+ ?[QW]?[0-9][0-9:/., TZAPM+-]*", cell))


def make_head_row(line: int, fields: Iterable[str | None]) -> HeadRow:
    cells = [cell.strip() if cell else "" for cell in fields] or [""]
    return HeadRow(line, cells, list(map(_is_number_or_date, cells)))


def split_head(head: Chunk, separator: str) -> list[HeadRow]:
    records = split_fields(head, separator)
    return list(map(make_head_row, records["line"], records["fields"].list.head(limits.MAX_COLUMNS + 1).to_list()))


class BodyProfile:
    """The shape of a data row, estimated from the second half of `rows`, which is below any titles and header."""

    def __init__(self, rows: list[HeadRow]) -> None:
        # A first cell such as #12 is a label, not a comment, if such cells occur among the data rows.
        first_data_line = next((row.line for row in rows if any(row.is_value) and not row.has_hash), 0)
        self._labels_have_hashes = any(row.has_hash and any(row.is_value) for row in rows if row.line > first_data_line)
        rows = [row for row in rows if not self.is_comment(row)] or rows
        rows = [row for row in rows if row.filled_count > 1] or rows
        rows = [row for row in rows if any(row.is_value)] or rows
        body = rows[len(rows) // 2 :]
        self.width = max(Counter(row.used_width for row in body).items(), key=lambda pair: pair[::-1])[0]
        self.field_count = Counter(len(row.cells) for row in body).most_common(1)[0][0]
        value_counts = Counter(chain.from_iterable(compress(count(), row.is_value) for row in body))
        majority_columns = [index for index, row_count in value_counts.items() if 2 * row_count >= len(body)]
        self.numeric_columns = majority_columns or list(value_counts)
        self._text_cells = {
            (index, cell) for row in body for index, cell in enumerate(row.cells) if cell and not row.is_value[index]
        }

    def is_comment(self, row: HeadRow) -> bool:
        return row.has_hash and (not self._labels_have_hashes or row.cells[0][1:2] in ("", " "))

    def select_numeric_cells(self, row: HeadRow) -> HeadRow:
        indices = [index for index in self.numeric_columns if index < len(row.cells)]
        return HeadRow(row.line, [row.cells[index] for index in indices], [row.is_value[index] for index in indices])

    def is_data(self, row: HeadRow) -> bool:
        """Return whether `row` has at least as many values as words in the numeric columns."""
        if all(row.is_value):
            return not _is_header_underline(row)
        numeric_cells = self.select_numeric_cells(row)
        value_count = sum(numeric_cells.is_value)
        word_count = sum(cell.lower() not in ("", *MISSING_WORDS) for cell in numeric_cells.cells) - value_count
        return (
            value_count >= word_count
            and not self.is_comment(row)
            and not _is_header_underline(row)
            and (value_count > 0 or row.filled_count > 1 or self.width == 1)
        )

    def is_units(self, row: HeadRow) -> bool:
        """Return whether the numeric columns hold units, or differing words in a row that has no label.

        A row with a label and missing values, or with a placeholder such as `pending`, is data.
        """
        if _is_header_underline(row):
            return True
        numeric_cells = self.select_numeric_cells(row)
        words = [
            cell
            for cell, is_value in zip(numeric_cells.cells, numeric_cells.is_value, strict=True)
            if not is_value and cell.lower() not in ("", *MISSING_WORDS)
        ]
        occurs_in_body = any(cell in self._text_cells for cell in enumerate(row.cells) if cell[1] not in ("-", "--"))
        if not words or occurs_in_body or self.is_data(row) or any(re.fullmatch(_PLACEHOLDER, word) for word in words):
            return False
        labels = [cell for index, cell in enumerate(row.cells) if index not in self.numeric_columns]
        has_no_label = all(re.fullmatch(r"(?i)-*|units?:?|[(\[].*", cell) for cell in labels)
        return any(map(_is_unit, words)) or (has_no_label and len(set(words)) > 1)

    def is_tabular(self, row: HeadRow) -> bool:
        """Return whether `row` is about as wide as the table, unlike a title."""
        is_wide = len(row.cells) >= self.field_count or row.used_width >= self.width - 1
        return is_wide and row.filled_count >= min(2, self.width)


def _is_header_underline(row: HeadRow) -> bool:
    """Return whether `row` consists of dashes, or of column numbers: (1), (2), …"""
    is_numbered = row.cells[-1].endswith(")") and row.cells[-2:] in (
        [f"({number})", f"({number + 1})"] for number in range(1, len(row.cells))
    )
    return is_numbered or not any(cell.strip("-:=") for cell in row.cells)


def _is_unit(word: str) -> bool:
    return affixes.is_known_unit(f"|{word}") or bool(re.search(r"^[(\[]|^in |[/%°²³]|000", word))
