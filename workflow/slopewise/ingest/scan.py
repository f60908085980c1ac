"""The two passes over a source: one parses and stores its rows, and one collects format statistics.

Each column's format is inferred from the first rows, and one pass parses all rows with it. If a later cell contradicts
the format, it is inferred again from the whole column, and the source is parsed again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.ingest.block_parsing import BlockParser, ParsedBlock, flag_repeated_headers
from slopewise.ingest.duplicates import DuplicateCounter, HashArray
from slopewise.ingest.profiler import BlockProfile, Profiler
from slopewise.ingest.row_filter import NonDataRowFilter
from slopewise.ingest.shard import BlockStore, Shard
from slopewise.parsing import typed_cells
from slopewise.parsing.cell_counts import CellCount, CellCounts
from slopewise.parsing.format_statistics import FormatStatistics, compute_format_statistics, merge_format_statistics
from slopewise.parsing.format_validation import get_unproven_decimal_mark, needs_full_statistics
from slopewise.readers.blocks import CellBlock, RowFlag
from slopewise.readers.source import BlockReader, CellSource
from slopewise.schemas.column_format import ColumnFormat
from slopewise.utils import progress
from slopewise.utils.serialization import BoolArray
from slopewise.utils.strings import match_names
from slopewise.utils.threads import map_ordered

type ColumnFormats = dict[str, ColumnFormat]
type ParsedBlockReader = Callable[[BlockParser], Iterator[ParsedBlock]]


@dataclass(frozen=True)
class Scanner:
    source: CellSource
    read: ReaderConfig
    directory: Path | None = None
    """Where the blocks are stored. If None, they are kept in memory."""
    read_new_rows: ParsedBlockReader | None = None
    """Reads and parses all blocks, if the rows are for prediction. They are then only profiled, and none is a total."""

    def scan_until_stable(self, choose_formats: Callable[[FormatStatistics], ColumnFormats]) -> Shard:
        """Scan until the values agree with the formats that `choose_formats` returns for the statistics."""
        statistics = self._collect_block_statistics(self.source.read_head(), self.source.layout.names)
        formats, completed_columns = choose_formats(statistics), set[str]()
        while True:
            shard, uncertain = self.scan(formats, statistics)
            uncertain = [name for name in uncertain if name not in completed_columns]
            if not uncertain:
                return shard
            completed_columns.update(uncertain)
            statistics = statistics | self.collect_statistics(uncertain, shard.total_lines)
            if shard.has_same_values(formats := choose_formats(statistics)):
                return shard.replace_fields(format_statistics=statistics, formats=formats)

    def collect_statistics(self, names: Sequence[str], total_lines: Sequence[int]) -> FormatStatistics:
        """Return the statistics of the columns `names` over all rows, except the summary rows on `total_lines`."""

        def collect_block(read_cells: BlockReader) -> FormatStatistics:
            return self._collect_block_statistics(read_cells(), names, total_lines)

        return merge_format_statistics(map_ordered(collect_block, self.source.iter_blocks({})))

    def _collect_block_statistics(
        self, cells: CellBlock, names: Sequence[str], total_lines: Sequence[int] = ()
    ) -> FormatStatistics:
        is_data = flag_repeated_headers(cells, self.source.layout.header_rows) != RowFlag.HEADER
        if total_lines:
            is_data &= ~np.isin(cells.lines, total_lines)
        is_note = is_data & _find_note_rows(cells)
        if 2 * is_note.sum() < is_data.sum():
            is_data &= ~is_note
        if not is_data.all():
            cells = cells.select_rows(np.flatnonzero(is_data))
        columns = dict(zip(self.source.layout.names, cells.columns, strict=True))
        statistics = compute_format_statistics(
            [columns[name] for name in names], cells.lines, self.source.name, self.read
        )
        return dict(zip(names, statistics, strict=True))

    def scan(self, formats: ColumnFormats, statistics: FormatStatistics) -> tuple[Shard, list[str]]:
        """Parse and store every row. Return the shard, and the columns whose format needs statistics of all rows."""
        source, layout, parser = self.source, self.source.layout, self._create_parser(formats, statistics)
        row_filter = NonDataRowFilter(parser.formats, layout, source.name)
        profiler, duplicates = Profiler(layout, parser.offsets, source.name, self.read), DuplicateCounter()
        store = BlockStore.create(self.directory, layout.names, parser.offsets, source.buffer_owner)
        unproven_marks, marked_indices = self._find_unproven_marks(formats, statistics), set[int]()

        def parse_block(read_cells: BlockReader) -> ParsedBlock:
            cells = read_cells()
            for index, mark in unproven_marks.items():
                text = typed_cells.extract_text(typed_cells.to_series(cells.columns[index]))
                if text.str.contains(mark, literal=True).any():
                    marked_indices.add(index)
            return parser.parse(cells)

        def read_blocks() -> Iterator[ParsedBlock]:
            # Read as integers, a column comes as text in any block that has the mark.
            plain_columns = {
                index: None if index in unproven_marks else mark for index, mark in parser.plain_columns.items()
            }
            return map_ordered(parse_block, source.iter_blocks(plain_columns))

        def process_block(indexed_block: tuple[int, ParsedBlock]) -> tuple[BlockProfile, HashArray | None]:
            index, block = indexed_block
            profile = profiler.profile_block(block)
            return profile, None if self.read_new_rows else store.write_block(index, block, profile.recurring_labels)

        blocks = row_filter.filter_blocks(read_blocks)
        if self.read_new_rows:
            blocks = map(row_filter.drop_non_data_lines, self.read_new_rows(parser))
        progress.start_pass()
        for profile, hashes in map_ordered(process_block, enumerate(blocks)):
            profiler.add(profile)
            if hashes is not None:
                duplicates.add(hashes)
            if not self.read_new_rows:
                progress.add_rows(profile.row_count)
        store.write_hashes(duplicates)

        hidden_lines = source.hidden_lines
        shard = Shard.model_construct(  # validation would copy every count of every column
            file=source.name,
            sha256=source.get_sha256(),
            read_as=source.describe() + layout.describe(),
            guessed_encoding=source.guessed_encoding,
            is_frame=source.is_frame,
            names=layout.names,
            unnamed=layout.unnamed,
            categorical_columns=list(source.categorical_columns),
            identifier_indices=list(parser.identifier_indices),
            non_feature_columns=dict(source.non_feature_columns),
            header_line=layout.header_line,
            default_decimal=source.default_decimal_mark,
            formats=dict(zip(layout.names, parser.formats, strict=True)),
            format_statistics=statistics,
            profiles=dict(zip(layout.names, profiler.list_profiles(), strict=True)),
            skipped=row_filter.skipped,
            trailing_comments=row_filter.trailing_comments,
            hidden_rows=CellCount(len(hidden_lines), source.name, hidden_lines[0], "") if hidden_lines else None,
            total_lines=row_filter.total_lines,
            suspected_total_lines=row_filter.suspected_total_lines,
            store=store,
            block_row_counts=profiler.block_row_counts,
        )
        return shard, self._find_uncertain_columns(shard, profiler.unparsed_statistics, marked_indices)

    def _create_parser(self, formats: ColumnFormats, statistics: FormatStatistics) -> BlockParser:
        layout = self.source.layout
        identifiers = {name for column in self.source.identifier_columns for name in match_names(column, layout.names)}
        identifier_indices, plain_columns = [], {}
        for index, name in enumerate(layout.names):
            column_format, counts = formats[name], statistics[name]
            if name in identifiers and column_format.is_numeric:
                identifier_indices.append(index)
            elif column_format.kind == "number" and not (
                column_format.grouped
                or column_format.unit_required
                or "%" in column_format.units
                or "decorated" in counts
                or "missing" in counts
            ):
                plain_columns[index] = column_format.decimal
        ordered_formats = [formats[name] for name in layout.names]
        return BlockParser(
            ordered_formats, layout.header_rows, self.read.missing_values, identifier_indices, plain_columns
        )

    def _find_unproven_marks(self, formats: ColumnFormats, statistics: FormatStatistics) -> dict[int, str]:
        """Return, by column index, each decimal mark that only other columns show. A cell with it is a conversion."""
        default_decimal = self.source.default_decimal_mark
        return {
            index: mark
            for index, name in enumerate(self.source.layout.names)
            if (mark := get_unproven_decimal_mark(formats[name], statistics[name], default_decimal, self.read))
        }

    def _find_uncertain_columns(
        self, shard: Shard, unparsed_statistics: dict[int, CellCounts], marked_indices: set[int]
    ) -> list[str]:
        def is_uncertain(index: int, name: str) -> bool:
            column_format, head, profile = shard.formats[name], shard.format_statistics[name], shard.profiles[name]
            unparsed = unparsed_statistics.get(index, {})
            return index in marked_indices or needs_full_statistics(
                column_format, head, unparsed, profile.non_null_count, profile.maximum, self.read
            )

        declared = set(shard.categorical_columns)
        return [name for index, name in enumerate(shard.names) if name not in declared and is_uncertain(index, name)]


def _find_note_rows(cells: CellBlock) -> BoolArray | bool:
    """Return the mask of the rows that have only words in the first column."""
    first_column, *other_columns = cells.columns
    if not (typed_cells.is_text(first_column) and other_columns):
        return False
    is_single_cell = first_column.is_not_null()
    for column in map(typed_cells.to_series, other_columns):
        is_single_cell &= column.fill_null("") == "" if column.dtype == pl.String else column.is_null()
        if not is_single_cell.any():
            return False
    return (is_single_cell & first_column.str.contains(r"\p{L}")).to_numpy()
