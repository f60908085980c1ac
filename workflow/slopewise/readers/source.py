"""The interface that every reader implements: named columns, read as blocks of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

import polars as pl

from slopewise.parsing.typed_cells import Column
from slopewise.readers.blocks import CellBlock, PlainColumns, make_block
from slopewise.readers.head_rows import HEAD_ROWS
from slopewise.readers.layout import Layout
from slopewise.utils.errors import InputError

BLOCK_CELLS = 1 << 20
PARQUET_SIGNATURE = b"PAR1"

type BlockReader = Callable[[], CellBlock]


class CellSource(ABC):
    name: str
    layout: Layout
    default_decimal_mark: str | None = "."
    """The decimal mark that the file format implies, if any."""
    categorical_columns: Sequence[str] = ()
    """The columns that the settings, the file or the frame declare to be text."""
    identifier_columns: Sequence[str] = ()
    """The columns of ids, whose text is stored as written."""
    non_feature_columns: Mapping[str, str] = {}
    """The columns that are excluded from the default features, each with the reason."""
    hidden_lines: Sequence[int] = ()
    buffer_owner: object = None
    """An object that shares memory with the cells, and must outlive them."""
    guessed_encoding: str | None = None
    """The detected encoding, unless it is UTF-8. It is final only after all blocks have been read."""
    is_frame: bool = False
    """Whether the source is a data frame, whose typed numbers are never reinterpreted."""
    digest: Future[str] | None = None
    """The SHA-256 of the file, which another thread computes."""
    _notes: tuple[str, ...] = ()

    @abstractmethod
    def iter_blocks(self, plain_columns: PlainColumns, keeps_text: bool = False) -> Iterator[BlockReader]:
        """Yield at least one block reader. The readers may be called concurrently.

        With `keeps_text`, for rows that will be written out again, a block has parsed text only if it has `records`.
        """

    @abstractmethod
    def read_head(self) -> CellBlock:
        """Return a block of up to HEAD_ROWS leading rows."""

    @abstractmethod
    def _describe_format(self) -> str: ...

    def get_sha256(self) -> str:
        """Return the empty string for a source that is not hashed."""
        return self.digest.result() if self.digest else ""

    def add_note(self, note: str) -> None:
        """Record a choice that the reader made, such as a skipped sheet, for `describe`."""
        self._notes += (note,)

    def describe(self) -> str:
        """Return the format and the reader's notes, as recorded in `read_as`."""
        return "; ".join([self._describe_format(), *self._notes])


class InMemorySource(CellSource):
    """Columns of cells in memory. Row `i` has the line number `layout.first_line + i`."""

    def __init__(self, name: str, layout: Layout, columns: Sequence[Column], description: str) -> None:
        self.name, self.layout, self._columns, self._description = name, layout, columns, description

    def _slice_block(self, start: int, stop: int) -> CellBlock:
        return make_block([column[start:stop] for column in self._columns], self.layout.first_line + start)

    def iter_blocks(self, plain_columns: PlainColumns, keeps_text: bool = False) -> Iterator[BlockReader]:
        step = get_block_row_count(len(self._columns))
        return (partial(self._slice_block, start, start + step) for start in range(0, len(self._columns[0]) or 1, step))

    def read_head(self) -> CellBlock:
        return self._slice_block(0, HEAD_ROWS)

    def _describe_format(self) -> str:
        return self._description


def get_block_row_count(column_count: int) -> int:
    return max(HEAD_ROWS, BLOCK_CELLS // column_count)


@contextmanager
def translate_format_errors(name: str, format_name: str) -> Iterator[None]:
    """Convert a decoder's exceptions to InputError.

    Corrupt input raises many unrelated types (LZMAError, OSError, KeyError, struct.error, a Rust panic), which vary by
    Python version. The message names the type.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = f"it is cut off, damaged or of another format ({type(error).__name__})"
        raise InputError(f"{name} is not a valid {format_name}: {cause}.") from error
