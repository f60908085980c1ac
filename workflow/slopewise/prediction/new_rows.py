"""Predictions for a cell source, a frame or a config's rows. Every row is retained, in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import IO

import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.ingest.block_parsing import BlockParser, ParsedBlock, concatenate_blocks
from slopewise.ingest.conversions import iter_conversions, iter_label_conversions
from slopewise.ingest.scan import ParsedBlockReader, Scanner
from slopewise.ingest.schema_application import resolve_column_names, scan_with_training_formats
from slopewise.ingest.shard import Shard
from slopewise.parsing import typed_cells
from slopewise.prediction.notes import NoteMasks
from slopewise.prediction.predictor import Predictor
from slopewise.prediction.summary import PredictionSummary
from slopewise.readers.blocks import RowFlag
from slopewise.readers.frames import AnyFrame, open_frame
from slopewise.readers.source import CellSource
from slopewise.schemas.data import Conversion
from slopewise.schemas.model import StoredModel
from slopewise.utils.csv_output import format_csv_header, format_csv_rows
from slopewise.utils.strings import match_names
from slopewise.utils.threads import map_ordered

_MIN_BATCH_ROWS = 10_000  # the work for each column of a batch does not depend on its rows

type Sentinels = Mapping[int, Sequence[float]]
"""The numbers that mean missing, by column index."""


class SourcePredictor:
    """Parses the blocks of `source` with the model's column formats, and predicts for them."""

    def __init__(self, model: StoredModel, source: CellSource, read: ReaderConfig) -> None:
        self._predictor, self._source = Predictor(model, source.layout.names), source
        self._read = read.model_copy(update={"missing_values": [*model.missing_values, *read.missing_values]})
        self._formats = {variable.name: variable.reading for variable in self._predictor.inputs}
        self._names = resolve_column_names(source, self._formats)
        """The source's name for each column that the model uses."""
        indices = {name: index for index, name in enumerate(source.layout.names)}
        self._indices = {name: indices[file_name] for name, file_name in self._names.items()}
        self._id_names = [variable.name for variable in model.id_variables if variable.name in self._names]
        source.identifier_columns = [self._names[name] for name in self._id_names]
        self.training_sentinels: Sentinels = {
            self._indices[name]: sorted(column_format.codes)
            for name, column_format in self._formats.items()
            if column_format.kind == "number" and column_format.codes
        }

    def scan(self, read_blocks: ParsedBlockReader) -> Shard:
        """Validate the column formats against all rows, calling `read_blocks` once for each pass.

        The last pass yields the final values, except that the returned shard's `sentinels` are still in them.
        """
        return scan_with_training_formats(Scanner(self._source, self._read, None, read_blocks), self._formats)

    def iter_conversions(self, shard: Shard) -> Iterator[Conversion]:
        """Yield the conversions in the model's columns of `shard`, the result of `scan`."""
        for variable, name in zip(self._predictor.inputs, self._names.values(), strict=True):
            yield from iter_conversions(name, shard.profiles[name])
            yield from iter_label_conversions(name, shard.profiles[name], variable.levels or (), variable.missing_words)

    def predict(self, block: ParsedBlock, sentinels: Sentinels) -> tuple[pl.DataFrame, NoteMasks]:
        """Return the output columns and the notes for the rows of `block`."""

        def get_column(index: int) -> pl.Series:
            if index not in block.offsets:
                return block.text[index]
            values = typed_cells.to_series(block.numbers[block.offsets[index]])
            return values.replace(sentinels[index], None) if index in sentinels else values

        columns = {name: get_column(index) for name, index in self._indices.items()}
        ids = {name: block.text[self._indices[name]].cast(pl.String) for name in self._id_names}
        return self._predictor.predict(columns, block.flags >= RowFlag.EXTRA_FIELDS, ids)


def rename_input_columns(model: StoredModel, names: Iterable[str]) -> list[str]:
    """Append `_input` to each name that collides with one of the model's output columns."""
    output_columns = model.output_columns
    return [f"{name}_input" if name in output_columns else name for name in names]


def predict_frame(model: StoredModel, frame: AnyFrame, name: str) -> list[tuple[pl.DataFrame, NoteMasks]]:
    """Return the output columns and the notes for each batch of `frame`, which error messages call `name`."""
    source = open_frame(frame, name, ReaderConfig())
    predictor, blocks = SourcePredictor(model, source, ReaderConfig()), list[ParsedBlock]()

    def collect_blocks(parser: BlockParser) -> Iterator[ParsedBlock]:
        blocks[:] = map_ordered(lambda read_block: parser.parse(read_block()), source.iter_blocks(parser.plain_columns))
        return iter(blocks)

    sentinels = predictor.scan(collect_blocks).sentinels
    groups = batched(blocks, 1 + _MIN_BATCH_ROWS // max(len(blocks[0]), 1), strict=False)
    return list(map_ordered(lambda group: predictor.predict(concatenate_blocks(group), sentinels), groups))


def predict_rows(model: StoredModel, rows: list[dict[str, str | None]], file: IO[bytes] | None) -> PredictionSummary:
    """Predict for the rows of the `predict` setting. Write the CSV to `file`, if given.

    A plain number in a config always has a decimal point, whatever the training file's decimal mark.
    """
    kinds = {variable.name: variable.reading.kind for variable in model.inputs}
    headers: dict[str, str] = {}  # if rows spell a column differently, the first spelling is its header
    columns: dict[str, list[str | None]] = {}
    for row_index, row in enumerate(rows):
        for spelling, cell in row.items():
            name = [*match_names(spelling, list(kinds)), spelling][0]
            headers.setdefault(name, spelling)
            columns.setdefault(name, [None] * len(rows))[row_index] = cell
    typed_columns = {
        name: typed_cells.from_objects(list(map(_parse_plain_number, cells)) if kinds.get(name) == "number" else cells)
        for name, cells in columns.items()
    }
    blocks = predict_frame(model, pl.DataFrame(typed_columns), "predict")
    outputs = pl.concat(block_outputs for block_outputs, _ in blocks)
    inputs = pl.DataFrame([pl.Series(str(index), cells, pl.String) for index, cells in enumerate(columns.values())])
    input_names = rename_input_columns(model, headers.values())
    if file:
        file.write(format_csv_header([*input_names, *model.output_columns]) + format_csv_rows(inputs.hstack(outputs)))
    summary = PredictionSummary(input_names=input_names)
    summary.extend_preview(inputs, outputs)
    for block_outputs, notes in blocks:
        summary.add_rows(len(block_outputs), notes)
    return summary


def _parse_plain_number(cell: str | None) -> float | str | None:
    try:
        return float(cell or "")
    except ValueError:
        return cell
