"""Which rows of the ingested files are used, and the reason for dropping each other row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from slopewise.config.expressions import Expression, list_columns
from slopewise.design.array_store import ArrayStore
from slopewise.design.encoding import encode_cells
from slopewise.design.expression_evaluator import ColumnValues, evaluate_expression
from slopewise.ingest.shard import Shard
from slopewise.parsing.cell_counts import CellCount, CellCounts, add_count
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray, Record
from slopewise.utils.threads import map_ordered

TOTALS_REASON = "a row of totals"
WHERE_REASON = "`where` is not true of it"
ZERO_WEIGHT_REASON = "its weight is 0"
SINGLETON_REASON = "a singleton: no other row has its absorbed level"
USED = -1

FileRole = Literal["data", "validation", "test"]


class ChunkLocation(NamedTuple):
    shard: int
    block: int
    start: int = 0
    """The number of used rows before the block, in the files of the same role."""


class UsedColumns(NamedTuple):
    lines: IntArray
    values: list[pl.Series]
    """One series for each requested expression."""
    numbers: FloatArray
    """The encoded values of the requested variables, with shape (variables, rows)."""


class ColumnUsage(Record):
    """The columns of the files that any model, `where`, the weights or the splits read."""

    value_columns: list[str]
    """The columns that are read as numbers, dates or labels."""
    identifier_columns: list[str]
    """The columns that are read as ids. They may also be in `value_columns`."""
    protected_columns: list[str]
    """The columns of ids, weights and times, in which no number is inferred to be a sentinel."""


class RowCondition(Record):
    """A row is dropped for `reason` unless `expression` is as `must_be` says. A missing value passes `not_zero`."""

    reason: str
    expression: Expression
    must_be: Literal["present", "true", "not_zero"] = "present"

    def find_failures(self, cells: ColumnValues, missing_words: Sequence[str]) -> BoolArray:
        values = evaluate_expression(self.expression, cells, missing_words)
        if self.must_be != "present":
            return (values.cast(pl.Float64, strict=False) == 0).fill_null(self.must_be == "true").to_numpy()
        if values.dtype != pl.String or not missing_words:
            return values.is_null().to_numpy()
        labels = values.unique()
        missing_labels = labels.filter(labels.str.to_lowercase().is_in(list(missing_words)))
        return values.is_in(missing_labels.implode()).fill_null(True).to_numpy()


def format_missing_reason(name: str) -> str:
    return f"no usable value in {name}"


def require_value(name: str, expression: Expression) -> RowCondition:
    return RowCondition(reason=format_missing_reason(name), expression=expression)


def list_chunks(shards: Sequence[Shard], first_shard_index: int = 0) -> list[ChunkLocation]:
    return [
        ChunkLocation(shard_index, block)
        for shard_index, shard in enumerate(shards, first_shard_index)
        for block in range(len(shard.block_row_counts))
    ]


def read_cells(shard: Shard, block: int, expressions: Iterable[Expression]) -> tuple[IntArray, ColumnValues]:
    """Return a block's line numbers, and the columns that `expressions` read."""
    return shard.read_lines(block), shard.read_columns(block, list_columns(expressions))


def find_first_failures(
    conditions: Sequence[RowCondition], cells: ColumnValues, row_count: int, missing_words: Sequence[str]
) -> IntArray:
    """Return, for each row, the index of the first of `conditions` that it fails, or `USED`."""
    failures = np.full(row_count, USED)
    for index in reversed(range(len(conditions))):
        failures[conditions[index].find_failures(cells, missing_words)] = index
    return failures


class RowSelection(Record):
    """The used rows. `shards` has the data files, then any validation file, then any test file."""

    shards: list[Shard] = []
    roles: list[FileRole] = []
    missing_words: list[str]
    usage: ColumnUsage
    conditions: dict[FileRole, list[RowCondition]] = {}
    chunks: list[ChunkLocation] = []
    used_row_counts: dict[FileRole, int] = {}
    dropped: dict[FileRole, CellCounts] = {}
    """The dropped rows, by role and reason."""
    singletons: ArrayStore | None = None
    """By chunk of the data files, the lines that pass `conditions` and are dropped as singletons."""

    @property
    def data_chunks(self) -> list[ChunkLocation]:
        return [chunk for chunk in self.chunks if self.roles[chunk.shard] == "data"]

    @property
    def held_out_shards(self) -> dict[FileRole, Shard]:
        return {role: shard for role, shard in zip(self.roles, self.shards, strict=True) if role != "data"}

    def read_columns(
        self, chunk: ChunkLocation, expressions: Sequence[Expression], variables: Sequence[Variable] = ()
    ) -> UsedColumns:
        """Evaluate `expressions` on the used rows of `chunk`, and encode `variables`, which must not be derived."""
        shard, conditions = self.shards[chunk.shard], self.conditions[self.roles[chunk.shard]]
        lines, cells = read_cells(
            shard, chunk.block, [*expressions, *(condition.expression for condition in conditions)]
        )
        values = [evaluate_expression(expression, cells, self.missing_words) for expression in expressions]
        names = [variable.name for variable in variables]
        numbers = shard.read_numbers(chunk.block, names, lambda index, text: encode_cells(variables[index], text))
        if not (conditions or self.singletons):
            return UsedColumns(lines, values, numbers)
        is_used = self._find_failures(chunk, lines, cells) == USED
        mask = pl.Series(is_used)
        return UsedColumns(
            lines[is_used], [column.filter(mask) for column in values], numbers.compress(is_used, axis=1)
        )

    def add_files(self, role: FileRole, shards: Sequence[Shard], conditions: list[RowCondition]) -> "RowSelection":
        """Return the selection with `shards` added, and their used and dropped rows counted."""
        extended = self.replace_fields(
            shards=[*self.shards, *shards],
            roles=self.roles + [role] * len(shards),
            conditions=self.conditions | {role: conditions},
        )
        return extended._count_rows(role, list_chunks(shards, len(self.shards)))

    def drop_singletons(self, store: ArrayStore, lines_by_chunk: Iterable[IntArray]) -> "RowSelection":
        """Return this selection, which has only data files, without the given lines of each chunk."""
        for chunk, lines in zip(self.chunks, lines_by_chunk, strict=True):
            store.write(f"singletons-{chunk.shard}-{chunk.block}", lines)
        return self.replace_fields(singletons=store, chunks=[])._count_rows("data", list(self.chunks))

    def _count_rows(self, role: FileRole, chunks: list[ChunkLocation]) -> "RowSelection":
        """Return the selection with `chunks` appended, and their used and dropped rows counted."""
        used_count = 0
        dropped: CellCounts = {}
        for index, (row_count, dropped_rows) in enumerate(map_ordered(self._apply_conditions, tuple(chunks))):
            chunks[index] = chunks[index]._replace(start=used_count)
            used_count += row_count
            if dropped_rows is not None:
                groups = dropped_rows.group_by("reason", maintain_order=True).agg(pl.len(), pl.first("file", "line"))
                for reason, count, file, line in groups.rows():
                    add_count(dropped, reason, CellCount(count, file, line, ""))
        return self.replace_fields(
            chunks=self.chunks + chunks,
            used_row_counts=self.used_row_counts | {role: used_count},
            dropped=self.dropped | {role: dropped},
        )

    def iter_dropped_rows(self, role: FileRole) -> Iterator[pl.DataFrame]:
        """Yield the `file`, `line` and `reason` of the dropped rows, one frame for each block that has any."""
        chunks = [chunk for chunk in self.chunks if self.roles[chunk.shard] == role and self.dropped[role]]
        return (rows for _, rows in map_ordered(self._apply_conditions, chunks) if rows is not None)

    def _find_failures(self, chunk: ChunkLocation, lines: IntArray, cells: ColumnValues) -> IntArray:
        """Return `find_first_failures` of the conditions of `chunk`. A singleton gets their count."""
        role = self.roles[chunk.shard]
        failures = find_first_failures(self.conditions[role], cells, len(lines), self.missing_words)
        if self.singletons and role == "data":
            singleton_lines = self.singletons.read_array(f"singletons-{chunk.shard}-{chunk.block}")
            failures[np.isin(lines, singleton_lines)] = len(self.conditions[role])
        return failures

    def _apply_conditions(self, chunk: ChunkLocation) -> tuple[int, pl.DataFrame | None]:
        """Return the number of used rows in `chunk`, and its dropped rows. Totals count with a file's last block."""
        shard, conditions = self.shards[chunk.shard], self.conditions[self.roles[chunk.shard]]
        total_lines = shard.total_lines if chunk.block == len(shard.block_row_counts) - 1 else []
        if not (conditions or total_lines or self.singletons):
            return shard.block_row_counts[chunk.block], None
        lines, cells = read_cells(shard, chunk.block, [condition.expression for condition in conditions])
        failures = self._find_failures(chunk, lines, cells)
        failed = np.flatnonzero(failures != USED)
        reasons = pl.Series([*(condition.reason for condition in conditions), SINGLETON_REASON, TOTALS_REASON])
        dropped_rows = pl.DataFrame(
            {
                "line": np.append(lines[failed], total_lines).astype(np.int64),
                "reason": reasons[np.append(failures[failed], [len(reasons) - 1] * len(total_lines)).astype(np.int64)],
            }
        )
        dropped_rows = dropped_rows.select(pl.lit(shard.file).alias("file"), "line", "reason").sort("line")
        return len(lines) - len(failed), None if dropped_rows.is_empty() else dropped_rows
