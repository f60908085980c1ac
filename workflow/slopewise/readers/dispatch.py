"""Selection of the reader for a path, by the file's leading bytes and never by its extension.

Each reader other than that of text is imported only when a file needs it.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from slopewise.config.reader import ReaderConfig
from slopewise.readers.decoding import Opener, TextFile
from slopewise.readers.delimited import open_text
from slopewise.readers.source import PARQUET_SIGNATURE, CellSource
from slopewise.utils import limits
from slopewise.utils.errors import InputError
from slopewise.utils.strings import format_list, quote

_ZIP, _GZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_STATISTICS_PROGRAMS = {
    "Stata": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "SPSS": re.compile(rb"\$FL[23]"),
}
# After any byte-order mark: a declaration, a document tag that another tag follows, or the header of an MHTML archive.
_HTML_OR_XML = re.compile(
    rb"(?i)[\s\xef\xbb\xbf\xfe\xff]*(?:<\?xml\s|<!doctype\s|mime-version:|<style\b[^>]*>[^<]*\{"
    rb"|<(?:!--|(?:html|head|meta|link|body|div|h[1-3]|p|table|workbook)\b)[^>]*>[^<,;\t\n]*(?:\n\s*)?<)"
)


def open_source(
    path: Path, name: str, read: ReaderConfig, expected_names: Sequence[str], exit_stack: ExitStack
) -> CellSource:
    """`expected_names` are column names that help to distinguish the header from titles and data.

    `exit_stack` closes the files that a failed pass leaves open, because Windows cannot delete an open file.
    """

    def open_file() -> IO[bytes]:
        return exit_stack.enter_context(path.open("rb"))

    if path.is_dir() or (signature := _read_signature(open_file)).startswith(PARQUET_SIGNATURE):
        from slopewise.readers.parquet import ParquetSource

        return ParquetSource(path, name, read)
    if signature.startswith((_GZIP, _ZIP)):
        from slopewise.readers import archives

        if signature.startswith(_GZIP):
            return _open_stream(partial(archives.open_gzip, open_file, name), name, read, expected_names)
        if selection := archives.find_table_member(path, name):
            member, skipped = selection
            source = _open_stream(
                partial(archives.open_zip_member, open_file, member, name), name, read, expected_names
            )
            if skipped:
                source.add_note(f"zip member {quote(member.filename)}, not {format_list(map(quote, skipped))}")
            return source
    return _open_stream(open_file, name, read, expected_names)


def _open_stream(opener: Opener, name: str, read: ReaderConfig, expected_names: Sequence[str]) -> CellSource:
    signature = _read_signature(opener)
    if signature.startswith(PARQUET_SIGNATURE):
        from slopewise.readers.parquet import ParquetSource

        return ParquetSource(_read_all_bytes(opener, name), name, read)
    if signature.startswith((_ZIP, _COMPOUND_FILE)):
        from slopewise.readers.workbook import open_workbook

        return open_workbook(_read_all_bytes(opener, name), name, read, expected_names)
    for program, pattern in _STATISTICS_PROGRAMS.items():
        if pattern.match(signature):
            from slopewise.readers.stata_spss import open_stata_or_spss

            return open_stata_or_spss(_read_all_bytes(opener, name), program, name, read)
    if _HTML_OR_XML.match(signature.replace(b"\0", b"")):  # without NUL bytes, UTF-16 markup is ASCII
        raise InputError(
            f"{name} is an HTML or XML document, which Slopewise does not read. Some programs export those with the "
            "extension .xls. Open it in a spreadsheet, and save it as .xlsx."
        )
    return open_text(TextFile(opener, name, read.encoding), read, expected_names)


def _read_signature(opener: Opener) -> bytes:
    with opener() as file:
        return file.read(2048)


def _read_all_bytes(opener: Opener, name: str) -> bytes:
    """Read at most 16 MiB past the size limit. One `read` of the limit's size would allocate that much memory."""
    with opener() as file:
        chunks = [chunk for _ in range((limits.MAX_WORKBOOK_BYTES >> 24) + 1) if (chunk := file.read(1 << 24))]
    if sum(map(len, chunks)) > limits.MAX_WORKBOOK_BYTES:
        limit = f"{limits.MAX_WORKBOOK_BYTES >> 30} GiB"
        raise InputError(f"{name} is over {limit}, the limit for its format. Save it as CSV.")
    return b"".join(chunks)
