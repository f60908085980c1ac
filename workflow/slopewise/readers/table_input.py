"""An input table, which is a file or a frame, together with the settings for reading it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slopewise.config.reader import ReaderConfig
from slopewise.readers.dispatch import open_source
from slopewise.readers.frames import AnyFrame, open_frame
from slopewise.readers.input_files import compute_sha256, require_unchanged
from slopewise.readers.source import CellSource
from slopewise.utils.strings import match_names


@dataclass(frozen=True)
class TableInput:
    table: "Path | AnyFrame"
    name: str
    """The name in messages and reports. It is never an absolute path."""
    read: ReaderConfig
    expected_names: Sequence[str]
    """Column names that the header should have. For training rows, the first is the target."""
    text_columns: Sequence[str] = ()
    """Columns to read as text, whatever their content."""
    identifier_columns: Sequence[str] = ()
    """Columns of ids, whose text is stored as written."""
    is_hashed: bool = True
    """False saves one pass over the file, if its SHA-256 is not recorded."""

    def match_target(self, names: Sequence[str]) -> list[str]:
        return match_names(self.expected_names[0], names) if self.expected_names else []

    @contextmanager
    def open(self) -> Iterator[CellSource]:
        with ExitStack() as exit_stack:
            if isinstance(self.table, Path):
                exit_stack.enter_context(require_unchanged(self.table, self.name))
                source = open_source(self.table, self.name, self.read, self.expected_names, exit_stack)
                if self.is_hashed:
                    source.digest = exit_stack.enter_context(ThreadPoolExecutor(1)).submit(compute_sha256, self.table)
            else:
                source = open_frame(self.table, self.name, self.read)
            # A target is read as numbers even if the file declares it categorical, as it does a labelled rating scale.
            targets = self.match_target(source.categorical_columns)
            source.categorical_columns = [name for name in source.categorical_columns if name not in targets] + [
                name for column in self.text_columns for name in match_names(column, source.layout.names)
            ]
            source.identifier_columns = self.identifier_columns
            yield source


class NamedTable(NamedTuple):
    """A file or a frame, and its name in messages and reports."""

    table: "Path | AnyFrame"
    name: str
