"""Location of the header and the first data row among a file's leading rows, and the column names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat, takewhile
from typing import Literal

from slopewise.config.reader import ReaderConfig
from slopewise.readers.head_rows import BodyProfile, HeadRow, make_head_row
from slopewise.utils import limits
from slopewise.utils.errors import InputError
from slopewise.utils.strings import format_count, format_list, make_name_key, normalize_text, quote

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
_NUMBER_WITH_COMMA = re.compile(r"[^\w.]*(?:\d+(?:\.\d{3})*,\d+|\d{1,3},\d{3}\.\d+)[^\d.]*")

type RowNameRule = Literal["never", "if_distinct", "if_unambiguous"]
"""When a header that is one field shorter than the rows means R's row names. See `_has_row_names`."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    unnamed: list[str]
    """The generated names of the columns whose header cell is empty."""
    header_line: int | None
    """None if there is no header; 0 if the format stores names separately from rows."""
    first_line: int
    header_rows: list[HeadRow]
    """The header and any rows of units. They are skipped wherever they recur."""
    field_count: int
    """The number of fields in a typical row. It exceeds `len(names)` if rows end in separators."""
    has_complete_rows: bool = True
    """Whether the leading rows have all their fields. If so, a short last row is truncated."""
    ends_in_number: bool = False
    has_row_names: bool = False
    skipped: dict[str, Sequence[int]] = field(default_factory=dict)
    """The line numbers above the first data row, except the header's, by reason."""
    title_keys: frozenset[str] = frozenset()
    """The `make_name_key` of the first non-empty cell of each skipped line."""

    def describe(self) -> str:
        """Return the suffix to `CellSource.describe`."""
        if self.header_line == 0:
            return ""
        header = "no header" if self.header_line is None else f"header on line {self.header_line}"
        row_names = ", with no name for the row names in the first column" if self.has_row_names else ""
        return f"; {header}{row_names}; data from line {self.first_line}"


def find_layout(
    records: list[HeadRow],
    read: ReaderConfig,
    expected_names: Sequence[str],
    name: str,
    row_name_rule: RowNameRule = "never",
) -> Layout:
    """Locate the table among `records`, the leading rows after `read.skip_rows` of the file called `name`."""
    layout = _locate_table(records, read.header, expected_names, name, row_name_rule)
    top_row = next((row for row in records if row.line == (layout.header_line or layout.first_line)), None)
    if top_row and any(map(_CONTROL_CHARACTER.search, top_row.cells)):
        raise InputError(
            f"{name}, line {top_row.line}: the table starts with control characters. The file is binary or in another "
            "encoding: save it as UTF-8, or set read.encoding (utf-16-le for UTF-16 without a byte-order mark)."
        )
    skipped_rows = [row for row in records if row.line < layout.first_line and row.line != layout.header_line]
    skipped: dict[str, list[int]] = {}
    for row in skipped_rows:
        reason = "units" if row in layout.header_rows else "title" if row.filled_count else "blank"
        skipped.setdefault(reason, []).append(row.line)
    title_keys = frozenset(make_name_key(next(filter(None, row.cells))) for row in skipped_rows if row.filled_count)
    layout = replace(layout, skipped={"skip_rows": range(1, records[0].line), **skipped}, title_keys=title_keys)
    return _apply_configured_names(layout, read, name)


def make_named_layout(header_cells: Sequence[str], read: ReaderConfig, name: str) -> Layout:
    """Return the layout of a format that stores column names separately from rows."""
    if not 0 < len(header_cells) <= limits.MAX_COLUMNS:
        raise InputError(f"{name} has {len(header_cells):,} columns. The limit is 1 to {limits.MAX_COLUMNS:,}.")
    names, unnamed = _make_column_names(header_cells)
    layout = Layout(names, unnamed, 0, 1, [make_head_row(0, header_cells)], len(names))
    return _apply_configured_names(layout, read, name)


def _locate_table(
    records: list[HeadRow],
    has_header: bool | None,
    expected_names: Sequence[str],
    name: str,
    row_name_rule: RowNameRule,
) -> Layout:
    rows = [row for row in records if row.filled_count]
    if not rows:
        raise InputError(f"{name} is empty: it has no data rows.")
    if max(row.used_width for row in rows) > limits.MAX_COLUMNS:
        raise InputError(
            f"{name} has over {limits.MAX_COLUMNS:,} columns, which is the limit. "
            "If it has one variable a line, set read.layout to rows."
        )
    rows = [row for row in rows if not re.match("sep=.?$|```", row.cells[0])] or rows
    body = BodyProfile(rows)
    first_row = next((row for row in rows if body.is_data(row) and body.is_tabular(row)), rows[-1])
    header = None if has_header is False else _find_header(rows, first_row, body, expected_names, bool(has_header))
    if header is None:
        data_rows = [row for row in rows if row.line >= first_row.line and any(row.is_value)]
        width = max([body.width, *(row.used_width for row in data_rows if len(row.cells) == body.field_count)])
        names, unnamed = _make_column_names([""] * width)[0], list[str]()
        header_rows, first_line, has_row_names = [], first_row.line, False
    else:
        data_rows = [row for row in rows if row.line > header.line]
        may_have_units = body.width > 1 and any(map(body.is_data, data_rows[:3]))
        header_rows = [header, *takewhile(body.is_units, data_rows[:2] if may_have_units else [])]
        data_rows = data_rows[len(header_rows) - 1 :]
        has_row_names = len(header.cells) == body.width - 1 and _has_row_names(data_rows, body, row_name_rule)
        names, unnamed = _make_column_names(["", *header.cells] if has_row_names else _get_header(header, rows, body))
        first_line = next((row.line for row in records if row.line > header_rows[-1].line), rows[-1].line + 1)
        data_rows = [row for row in data_rows if any(row.is_value)]
    return Layout(
        names,
        unnamed,
        header.line if header else None,
        first_line,
        header_rows,
        field_count=max(body.field_count, len(names)),
        has_complete_rows=all(len(row.cells) >= len(names) for row in data_rows[:-1]),
        ends_in_number=len(names) - 1 in body.numeric_columns,
        has_row_names=has_row_names,
    )


def _find_header(
    rows: list[HeadRow], first_row: HeadRow, body: BodyProfile, expected_names: Sequence[str], is_required: bool
) -> HeadRow | None:
    """Return the row that has an expected name, or else the fullest row above `first_row`, the first data row."""
    is_single_column = all(row.filled_count == 1 for row in rows)

    def has_expected_name(row: HeadRow) -> bool:
        if not body.is_data(row):
            return row.contains_name(expected_names)
        if row.line > first_row.line:
            return False
        # In a row that looks like data, a name counts only in a numeric column: a label could be the same word.
        numeric_cells = body.select_numeric_cells(row)
        return (numeric_cells if numeric_cells.cells else row).contains_name(expected_names)

    def rank_row(row: HeadRow) -> tuple[bool, bool, int]:
        return body.is_tabular(row), row.line <= first_row.line or not any(row.is_value), row.filled_count

    if named_rows := [row for row in rows if (row.filled_count > 1 or is_single_column) and has_expected_name(row)]:
        return max(named_rows, key=rank_row)
    rows_above = [row for row in rows if row.line < first_row.line]
    # A row that starts with # can be the header only if there is no other comment: NumPy writes its header so.
    has_single_comment = sum(map(body.is_comment, rows_above)) == 1
    candidates = [
        row
        for row in rows_above
        if body.is_tabular(row)
        and not row.cells[0].startswith("# ")
        and (not body.is_comment(row) or (has_single_comment and row.used_width - body.width in (0, 1)))
    ]
    if candidates:
        return max(candidates, key=lambda row: row.filled_count)
    return first_row if is_required or not body.numeric_columns else None


def _get_header(header: HeadRow, rows: list[HeadRow], body: BodyProfile) -> list[str]:
    """Return one cell for each column. An empty cell takes the text above it, as in a vertically merged header."""
    if header.cells[0] == "#" and header.used_width == body.width + 1:  # NumPy's savetxt
        return header.cells[1:]
    cells = header.cells[: max(body.width, header.used_width)]
    upper_cells = next((row.cells for row in rows if row.line == header.line - 1 and row.filled_count > 1), [])
    return [cell or upper_cell for cell, upper_cell in zip(cells, chain(upper_cells, repeat("")), strict=False)]


def _has_row_names(rows: list[HeadRow], body: BodyProfile, rule: RowNameRule) -> bool:
    """Return whether the first column holds R's row names: distinct integers or text.

    Under `if_unambiguous`, the extra field must not be explicable by a comma inside a cell, as in `1,5` or `1,234.5`.
    """
    are_distinct = len({row.cells[0] for row in rows}) == len(rows)
    if rule == "never" or not are_distinct or not all(row.cells[0].isdecimal() or not row.is_value[0] for row in rows):
        return False
    complete_rows = [row.cells for row in rows if len(row.cells) == body.width]
    return rule == "if_distinct" or not any(
        all(_NUMBER_WITH_COMMA.fullmatch(",".join(cells[index : index + 2])) for cells in complete_rows)
        for index in range(body.width - 1)
    )


def _make_column_names(header_cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return a unique name for each header cell, and the names that were generated for empty cells."""
    texts = list(map(normalize_text, header_cells))
    names = _deduplicate_names([text or f"column{number}" for number, text in enumerate(texts, 1)])
    return names, [name for name, text in zip(names, texts, strict=True) if not text]


def _deduplicate_names(names: list[str]) -> list[str]:
    """Add a numeric suffix to every occurrence of a repeated name, so that the plain name selects none of them."""
    counts, used_names, unique_names = Counter(names), set(names), []
    for name in names:
        unique_name, number = name, 0
        while counts[name] > 1 and unique_name in used_names:
            number += 1
            unique_name = f"{name}_{number}"
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def _apply_configured_names(layout: Layout, read: ReaderConfig, name: str) -> Layout:
    if not read.names:
        return layout
    trailing_names = layout.names[len(read.names) :]
    if len(read.names) > len(layout.names) or not set(trailing_names) <= set(layout.unnamed):
        raise InputError(
            f"{name} has {format_count(len(layout.names), 'column')}, but read.names has {len(read.names):,}: "
            f"{format_list(map(quote, read.names))}. Give one name for each column, in the file's order."
        )
    return replace(layout, names=_make_column_names([*read.names, *trailing_names])[0], unnamed=trailing_names)
