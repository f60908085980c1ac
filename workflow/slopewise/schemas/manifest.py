"""The manifest of an output directory: the files that Slopewise wrote there, and the run that wrote them."""

from typing import NamedTuple

from pydantic import BaseModel

MANIFEST_NAME = "slopewise-files.json"
"""Not a hidden file, because CI artifacts and other copies omit those."""


class OutputOwner(BaseModel, frozen=True, defer_build=True):
    """The config and the first input file of a run, as named by `output.ownership.get_path_identity`."""

    config: str | None = None
    """None for `slopewise run FILE` and for the Python API."""
    input: str | None = None
    """None for the Python API."""

    def __str__(self) -> str:
        if self.config:
            return f"the config {self.config}"
        return f"a run on {self.input}" if self.input else "Python"


class Manifest(BaseModel, frozen=True, defer_build=True):
    folder: str = ""
    """The data set's name, or "" for the top-level directory. A copy under another name belongs to the user."""
    made_by: OutputOwner | None = None
    """None if any run may replace the files."""
    files: list[str] = []
    """POSIX paths relative to the directory."""
    not_built: str | None = None
    """The error message of the last run, if it failed. The files are then those of an earlier run."""


class NotBuilt(NamedTuple):
    """Replaces the results of a data set whose last run failed."""

    cause: str
