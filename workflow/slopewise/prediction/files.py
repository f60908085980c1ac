"""Predictions for a file, written as CSV: each row's original cells, followed by the output columns.

Rows are predicted in the same pass that validates their column formats. If a later row changes a format or reveals a
sentinel, the output is rewritten from the start.
"""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from slopewise.design.data_summary import summarize_file
from slopewise.ingest.block_parsing import BlockParser, ParsedBlock
from slopewise.ingest.row_filter import COMMENT_PATTERN
from slopewise.parsing import typed_cells
from slopewise.prediction.new_rows import SourcePredictor, rename_input_columns
from slopewise.prediction.notes import NoteMasks
from slopewise.prediction.summary import PREVIEW_ROW_COUNT, PredictionSummary
from slopewise.readers.blocks import CellBlock, RowFlag
from slopewise.readers.source import BlockReader, CellSource
from slopewise.readers.table_input import TableInput
from slopewise.schemas.model import StoredModel
from slopewise.utils import progress
from slopewise.utils.csv_output import find_formula_cells, format_csv_header, prepare_csv, prepare_csv_with_prefix
from slopewise.utils.serialization import BoolArray
from slopewise.utils.threads import map_ordered


def predict_file(model: StoredModel, table_input: TableInput, file: IO[bytes] | None) -> PredictionSummary:
    """Write the predictions to `file`, if given. It must be seekable, and its content is invalid after an error."""
    with table_input.open() as source:
        predictor = SourcePredictor(model, source, table_input.read)
        input_names = rename_input_columns(model, source.layout.names)
        header = format_csv_header([*input_names, *model.output_columns])
        writer = _PredictionWriter(predictor, source, header, file)
        shard = predictor.scan(writer.write_blocks)
        if shard.sentinels != writer.sentinels:
            writer.sentinels = shard.sentinels
            for _ in writer.write_blocks(writer.last_parser):
                pass
        summary = writer.summary
        summary.input_names = input_names
        summary.file = summarize_file(shard.replace_fields(read_as=source.describe()), "predict")
        summary.conversions = list(predictor.iter_conversions(shard))
    return summary


class _OutputRows:
    """Consecutive rows of the output."""

    def __init__(self, cells: CellBlock, outputs: pl.DataFrame) -> None:
        self.cells, self.outputs = cells, outputs
        text_columns = filter(typed_cells.is_text, cells.columns)
        if outputs.is_empty():
            self.csv = prepare_csv(pl.DataFrame())
        elif cells.records is None or any(len(find_formula_cells(column)) for column in text_columns):
            self.csv = prepare_csv(_get_cell_text(cells).hstack(outputs))
        else:  # copying the records is several times faster than formatting the cells
            self.csv = prepare_csv_with_prefix(cells.records, outputs)


class _PredictedBlock(NamedTuple):
    block: ParsedBlock
    rows: _OutputRows
    trailing_blank_rows: _OutputRows
    notes: NoteMasks


class _PredictionWriter:
    last_parser: BlockParser

    def __init__(self, predictor: SourcePredictor, source: CellSource, header: bytes, file: IO[bytes] | None) -> None:
        self._predictor, self._source, self._header, self._file = predictor, source, header, file
        self.sentinels, self.summary = predictor.training_sentinels, PredictionSummary()

    def write_blocks(self, parser: BlockParser) -> Iterator[ParsedBlock]:
        """Write the output from its start, and yield each parsed block for validation."""
        self.last_parser, self.summary = parser, PredictionSummary()
        if self._file:
            self._file.seek(0)
            self._file.truncate()
            self._file.write(self._header)
        pending_blank_rows: list[_OutputRows] = []  # written only if a non-blank row follows
        block_readers = self._source.iter_blocks(parser.plain_columns, keeps_text=True)
        for predicted in map_ordered(lambda read_block: self._predict_block(parser, read_block), block_readers):
            if row_count := predicted.rows.outputs.height:
                for rows in [*pending_blank_rows, predicted.rows]:
                    self._write_rows(rows)
                pending_blank_rows = []
            if predicted.trailing_blank_rows.outputs.height:
                pending_blank_rows.append(predicted.trailing_blank_rows)
            self.summary.add_rows(row_count, predicted.notes)
            progress.add_rows(row_count)
            yield predicted.block

    def _write_rows(self, rows: _OutputRows) -> None:
        if self._file:
            rows.csv.write(self._file)
        if len(self.summary.preview_inputs) < PREVIEW_ROW_COUNT:
            self.summary.extend_preview(_get_cell_text(rows.cells.select_rows(slice(PREVIEW_ROW_COUNT))), rows.outputs)

    def _predict_block(self, parser: BlockParser, read_block: BlockReader) -> _PredictedBlock:
        cells = read_block()
        block = parser.parse(cells)
        if (is_skipped := _find_non_data_rows(cells, block)).any():
            cells = cells.select_rows(np.flatnonzero(~is_skipped))
        outputs, notes = self._predictor.predict(block.drop_lines(block.lines[is_skipped]), self.sentinels)
        end = _find_trailing_blank_start(cells)
        rows, blank_rows = (
            _OutputRows(cells.select_rows(part), outputs[part]) for part in (slice(end), slice(end, None))
        )
        return _PredictedBlock(
            block, rows, blank_rows, [(note, mask[:end]) for note, mask in notes if mask[:end].any()]
        )


def _get_cell_text(cells: CellBlock) -> pl.DataFrame:
    """Return `cells` as they are written in the source."""
    if cells.records is None:
        return pl.DataFrame(
            {str(index): typed_cells.to_display_text(column) for index, column in enumerate(cells.columns)}
        )
    fields = cells.records.str.split_exact(",", len(cells.columns) - 1)
    return fields.struct.unnest().select(pl.all().replace("", None))


def _find_non_data_rows(cells: CellBlock, block: ParsedBlock) -> BoolArray:
    """Return the mask of repeated headers, comments and empty lines.

    In a single-column table an empty line is a row with a missing value.
    """
    first_column, mask = cells.columns[0], np.asarray(block.flags == RowFlag.HEADER)
    if len(cells.columns) > 1:
        mask |= block.flags == RowFlag.EMPTY
        if typed_cells.is_text(first_column) and len(rows := first_column.str.contains(COMMENT_PATTERN).arg_true()):
            other_cells = _get_cell_text(cells.select_rows(rows.to_numpy()))[:, 1:]
            mask[rows.filter(~_has_content(other_cells))] = True
    return mask


def _has_content(text: pl.DataFrame) -> pl.Series:
    """Return the mask of rows that have a non-blank cell."""
    return text.select(pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False)).to_series()


def _find_trailing_blank_start(cells: CellBlock) -> int:
    """Return the index after the last non-blank row."""
    if _has_content(_get_cell_text(cells.select_rows(slice(-1, None)))).any():
        return len(cells)
    indices = _has_content(_get_cell_text(cells)).arg_true()
    return int(indices[-1]) + 1 if len(indices) else 0
