"""`Design`: one model's spec together with its rows, which it streams in batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import batched, compress, groupby
from typing import Any

import numpy as np
import polars as pl

from slopewise.config.expressions import Expression, quote_column
from slopewise.design.columns import ColumnRoles
from slopewise.design.encoding import encode_cells
from slopewise.design.fixed_effects import FixedEffects
from slopewise.design.groups import GroupIndex
from slopewise.design.holdout_conditions import HoldoutConditions
from slopewise.design.levels import LevelCodes
from slopewise.design.selection import ChunkLocation, RowSelection
from slopewise.design.splits import HOLDOUT_FOLD_IDS, Split, compute_shuffle_ranks
from slopewise.linalg.products import WIDE_COLUMN_COUNT
from slopewise.linalg.qr import get_max_threads
from slopewise.schemas.model_spec import ModelSpec
from slopewise.schemas.variable import UNSEEN, Variable
from slopewise.utils import progress
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import BoolArray, FloatArray, IntArray, Record
from slopewise.utils.strings import quote
from slopewise.utils.threads import map_ordered

MAX_BATCH_CELLS = 3 << 19  # a chunk of numeric columns fits in one batch, which reduces contention for the GIL


@dataclass(frozen=True)
class RowBatch:
    """Used rows of one file. Every array has one entry per row."""

    shard_index: int
    lines: IntArray
    values: FloatArray
    """(variables, rows), as `encode_cells` returns them."""
    target: FloatArray
    fold_ids: IntArray
    shuffle_ranks: IntArray
    """Each row's rank in a seeded shuffle of all used rows, from which samples are drawn."""
    weights: FloatArray | None = None
    times: FloatArray | None = None
    clusters: IntArray | None = None
    """(dimensions, rows): the codes of the cluster ids."""
    codes: IntArray = field(default_factory=lambda: np.empty((0, 0), np.int64))
    """(absorbed factors, rows): the level in each factor. Empty without fixed effects."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: slice | IntArray | BoolArray) -> "RowBatch":
        def select(column: Any) -> Any:
            return None if column is None else column[..., index]

        if not isinstance(index, slice) and index.dtype == bool:
            index = np.flatnonzero(index)
        # Unlike fancy indexing, `take` keeps each variable's values contiguous.
        values = self.values[:, index] if isinstance(index, slice) else self.values.take(index, axis=1)
        columns = (self.target, self.fold_ids, self.shuffle_ranks, self.weights, self.times, self.clusters)
        batch = RowBatch(self.shard_index, self.lines[index], values, *map(select, columns))
        return replace(batch, codes=self.codes[:, index]) if len(self.codes) else batch

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def find_training_indices(self) -> IntArray | None:
        """Return the indices of the training rows, or None if all rows are training rows."""
        return np.flatnonzero(self.fold_ids >= 0) if self.fold_ids.min(initial=0) < 0 else None

    def select_training(self) -> "RowBatch":
        return self if (indices := self.find_training_indices()) is None else self[indices]

    def iter_slices(self, column_count: int) -> Iterator["RowBatch"]:
        """Yield slices of equal length, each of at most `_get_max_batch_rows` rows."""
        slice_count = math.ceil(len(self) / _get_max_batch_rows(column_count))
        return (self[len(self) * i // slice_count : len(self) * (i + 1) // slice_count] for i in range(slice_count))


def _get_max_batch_rows(column_count: int) -> int:
    """Return the rows of a matrix of `MAX_BATCH_CELLS` cells or, if that is more, half its columns."""
    return max(MAX_BATCH_CELLS // column_count, column_count // 2)  # each batch adds (columns, columns) sums


def concatenate_rows(batches: Sequence[RowBatch]) -> RowBatch:
    if len(batches) == 1:
        return batches[0]
    names = [field.name for field in fields(RowBatch) if isinstance(getattr(batches[0], field.name), np.ndarray)]
    arrays = {name: np.concatenate([getattr(batch, name) for batch in batches], axis=-1) for name in names}
    return replace(batches[0], **arrays)  # type: ignore[arg-type]


class Sample(Record):
    """The rows, weights and folds that all models of a data set share."""

    selection: RowSelection
    split: Split
    target: Variable
    weight: Variable | None = None
    time: Expression | None = None
    groups: GroupIndex | None = None
    holdout: HoldoutConditions | None = None
    label: Expression | None = None
    levels: LevelCodes | None = None
    is_in_time_order: bool = True
    """Whether the rows are sorted by `time`, ascending or descending."""

    def read_rows(
        self, chunk: ChunkLocation, variables: Sequence[Variable], clusters: Sequence[GroupIndex] = ()
    ) -> RowBatch:
        """Return the used rows of `chunk`, with the values of `variables` and any cluster ids."""
        role = self.selection.roles[chunk.shard]
        all_variables = [*variables, self.target, *filter(None, [self.weight])]
        keys = {"time": self.time, "group": self.groups and self.groups.expression}
        keys |= {f"cluster{axis}": index.expression for axis, index in enumerate(clusters)}
        keys |= self.holdout.expressions if self.holdout else {}
        key_expressions = {name: key for name, key in keys.items() if isinstance(key, Expression) and role == "data"}
        lines, all_values, key_cells = self._read_values(chunk, all_variables, list(key_expressions.values()))
        self._validate_values(all_variables, all_values, chunk, lines)
        values, target = all_values[: len(variables)], all_values[len(variables)]
        weights = all_values[-1] if self.weight else None
        if role != "data":
            fold_ids = np.full(len(lines), HOLDOUT_FOLD_IDS[role])
            return RowBatch(chunk.shard, lines, values, target, fold_ids, lines, weights)

        cells = dict(zip(key_expressions, key_cells, strict=True))
        times = cells["time"].cast(pl.Float64).to_numpy() if self.time else None
        indices = np.arange(chunk.start, chunk.start + len(lines))
        ranks = compute_shuffle_ranks(indices, self.split.row_count, self.split.seed)
        split, split_keys = self.split, self.groups.encode(cells["group"]).astype(float) if self.groups else times
        if holdout := self.holdout:
            fold_ids = holdout.assign_fold_ids([cells[name] for name in holdout.expressions])
            pool = np.flatnonzero(fold_ids == 0)
            if split_keys is None:
                indices = holdout.pool_starts[chunk.start] + np.arange(len(pool))
                pool_ranks = compute_shuffle_ranks(indices, holdout.pool_size, split.seed)
                fold_ids[pool] = split.assign_by_index(indices, pool_ranks, holdout.pool_size)
            else:
                fold_ids[pool] = split.assign_by_key(split_keys[pool])
        elif split_keys is None:
            fold_ids = split.assign_by_index(indices, ranks, split.row_count)
        else:
            fold_ids = split.assign_by_key(split_keys)
        codes = [index.encode(cells[f"cluster{axis}"]) for axis, index in enumerate(clusters)]
        cluster_ids = np.array(codes) if codes else None
        return RowBatch(chunk.shard, lines, values, target, fold_ids, ranks, weights, times, cluster_ids)

    def _read_values(
        self, chunk: ChunkLocation, variables: list[Variable], keys: list[Expression]
    ) -> tuple[IntArray, FloatArray, list[pl.Series]]:
        """Return the line numbers, the (variables, rows) values of `variables`, and the cells of `keys`."""
        shard = self.selection.shards[chunk.shard]
        is_stored = [
            not variable.expression and (variable.levels is None) == shard.is_numeric(variable.name)
            for variable in variables
        ]
        computed_indices = [index for index, flag in enumerate(is_stored) if not flag]
        expressions = [*keys, *(variables[index].value_expression for index in computed_indices)]
        lines, cells, stored_values = self.selection.read_columns(
            chunk, expressions, list(compress(variables, is_stored))
        )
        if not computed_indices:
            return lines, stored_values, cells
        values = np.empty((len(variables), len(lines)))
        values[is_stored] = stored_values
        for index, column in zip(computed_indices, cells[len(keys) :], strict=True):
            values[index] = encode_cells(variables[index], column)
        return lines, values, cells[: len(keys)]

    def _validate_values(
        self, variables: list[Variable], values: FloatArray, chunk: ChunkLocation, lines: IntArray
    ) -> None:
        """Reject a logged value or a weight that is not positive, and a third level of a text target."""
        file = self.selection.shards[chunk.shard].file
        for variable, column in zip(variables, values, strict=True):
            if (variable.log or variable is self.weight) and (invalid := np.flatnonzero(column <= 0)).size:
                problem = f"is {column[invalid[0]]:g}, {_format_non_positive_hint(variable, column)}"
            elif variable is self.target and variable.levels and (invalid := np.flatnonzero(column == UNSEEN)).size:
                problem = f"is neither {' nor '.join(map(quote, variable.levels))}, the two levels of the target."
            else:
                continue
            raise InputError(f"{file}, line {lines[invalid[0]]}: {quote(variable.name)} {problem}")


def _format_non_positive_hint(variable: Variable, values: FloatArray) -> str:
    if not variable.log:
        return "and a weight cannot be negative. Correct it, or drop such rows with `where`."
    name = quote_column(variable.name)
    if np.nanmin(values) < 0:
        return f'which has no logarithm. Remove its log, or drop such rows with where: "{name} > 0".'
    return f'which has no logarithm. In place of log, derive a column that keeps zeros, such as "log1p({name})".'


class Design(Record):
    sample: Sample
    columns: ColumnRoles
    spec: ModelSpec
    errors: str = "classical"
    """The kind of standard errors."""
    clusters: list[GroupIndex] = []
    """One index for each of `columns.clusters`; none if `cluster_factors` is set."""
    cluster_factors: list[int] = []
    """If all cluster columns are absorbed: their indices in `sample.levels`, whose stored codes are faster to read."""
    by: GroupIndex | None = None
    lags: int = 0
    fixed_effects: FixedEffects | None = None

    @property
    def selection(self) -> RowSelection:
        return self.sample.selection

    @property
    def split(self) -> Split:
        return self.sample.split

    def read_rows(self, chunk: ChunkLocation) -> RowBatch:
        rows = self.sample.read_rows(chunk, self.spec.variables, self.clusters)
        if self.cluster_factors and self.sample.levels:
            rows = replace(rows, clusters=self.sample.levels.read_codes(chunk, self.cluster_factors))
        if self.fixed_effects and self.sample.levels:
            return replace(rows, codes=self.sample.levels.read_codes(chunk, self.fixed_effects.factors))
        return rows

    def read_level_ids(self) -> list[pl.Series]:
        """Return, for each absorbed factor, the id of each code. That of an unknown id is null."""
        effects, levels = self.fixed_effects, self.sample.levels
        if not (effects and levels):
            return []
        return [levels.read_ids(factor).extend_constant(None, 1) for factor in effects.factors]

    def build_matrix(self, rows: RowBatch, fold: int | None = None) -> FloatArray:
        """Return `[1 | terms | y]`, less any fixed effects: those that predict `fold`, or else those of the fit."""
        matrix = self.spec.build_matrix(rows.values, rows.target)
        return self.fixed_effects.demean(matrix, rows.codes, fold) if self.fixed_effects else matrix

    def map[Result](self, function: Callable[[RowBatch], Result], shard_index: int | None = None) -> Iterator[Result]:
        """Apply `function` in threads to each batch of one file, or of all data files. Yield results in row order."""
        chunks, column_count = self.selection.data_chunks, self.spec.width + self.split.stored_fold_count
        if shard_index is not None:
            chunks = [chunk for chunk in self.selection.chunks if chunk.shard == shard_index]

        def process_rows(rows: RowBatch) -> tuple[int, list[Result]]:
            return len(rows), list(map(function, rows.iter_slices(column_count)))

        if self.spec.width < WIDE_COLUMN_COUNT:
            outputs = map_ordered(lambda chunk: process_rows(self.read_rows(chunk)), chunks)
        else:  # reading is cheap beside the products, and each result holds (terms, terms) matrices
            batches = self._iter_full_batches(chunks, column_count)
            outputs = map_ordered(process_rows, batches, get_max_threads(self.spec.width))
        progress.start_pass()
        for row_count, results in outputs:
            progress.add_rows(row_count)
            while results:  # a consumed result is released before the next is computed
                yield results.pop(0)

    def _iter_full_batches(self, chunks: list[ChunkLocation], column_count: int) -> Iterator[RowBatch]:
        """Yield the rows of `chunks`, with the short chunks of one file joined and the long ones sliced."""
        for shard_index, shard_chunks in groupby(chunks, lambda chunk: chunk.shard):
            block_rows = max(1, *self.selection.shards[shard_index].block_row_counts)
            for group in batched(shard_chunks, max(1, _get_max_batch_rows(column_count) // block_rows), strict=False):
                yield from concatenate_rows(list(map(self.read_rows, group))).iter_slices(column_count)
