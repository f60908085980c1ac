"""Decoding of a text file into chunks of UTF-8 with LF line ends."""

import codecs
import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO

from slopewise.utils import limits
from slopewise.utils.errors import InputError

CHUNK_BYTES = 8 << 20
HEAD_BYTES = 1 << 18
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}
# chardetng returns WHATWG labels, which denote these supersets. It reports Big5 for Western text with µg or µm.
_PYTHON_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "Big5": "cp1252", "windows-874": "cp874"}
_UNPAIRED_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class TextFile:
    def __init__(self, opener: Opener, name: str, encoding: str | None) -> None:
        self._opener, self.name = opener, name
        with opener() as file:
            prefix = file.read(4)
        self.encoding = next((codec for mark, codec in _BYTE_ORDER_MARKS.items() if prefix.startswith(mark)), encoding)
        """None while every byte read has been ASCII, which needs no decoding."""
        self._is_declared = self.encoding is not None

    @property
    def guessed_encoding(self) -> str | None:
        return None if self._is_declared or self.encoding == "utf-8" else self.encoding

    def iter_chunks(self) -> Generator[bytes]:
        """Yield UTF-8 chunks. A chunk may end inside a line, but not inside a character or a CRLF."""
        decoder = None
        follows_carriage_return = False
        for raw in chain(self._iter_raw_chunks(), [b""]):
            if decoder is None and (self._is_declared or not raw.isascii()):
                self.encoding = self.encoding or _detect_encoding(raw)
                decoder = codecs.getincrementaldecoder(self.encoding)()
            text = self._decode(decoder, raw) if decoder else raw
            if follows_carriage_return:
                text = text.removeprefix(b"\n")
            follows_carriage_return = text.endswith(b"\r")
            if b"\r" in text:
                text = _UNPAIRED_CARRIAGE_RETURN.sub(b"\n", text).replace(b"\r", b"")
            if text:
                yield text

    def _iter_raw_chunks(self) -> Iterator[bytes]:
        with self._opener() as file:
            size = min(HEAD_BYTES, CHUNK_BYTES)
            while raw := _read_to_line_end(file, size):
                yield raw
                size = CHUNK_BYTES

    def _decode(self, decoder: codecs.IncrementalDecoder, raw: bytes) -> bytes:
        try:
            return decoder.decode(raw, final=not raw).encode()
        except UnicodeError as error:
            raise InputError(
                f"{self.name}, line {self._find_error_line(raw, error)}: this is not {self.encoding} text. The file is "
                "binary, cut off or in another encoding: set read.encoding, or save it as UTF-8."
            ) from None

    def _find_error_line(self, invalid_chunk: bytes, error: UnicodeError) -> int:
        line = 1
        for raw in self._iter_raw_chunks():
            if raw == invalid_chunk:
                return line + raw.count(b"\n", 0, getattr(error, "start", 0))
            line += raw.count(b"\n")
        return line


def _read_to_line_end(file: IO[bytes], size: int) -> bytes:
    if not isinstance(file, io.BufferedReader):
        return file.read(size) + file.readline(limits.MAX_LINE_BYTES)
    start = file.tell()  # seeking ahead avoids the copy that concatenation makes
    file.seek(start + size)
    size += len(file.readline(limits.MAX_LINE_BYTES))
    file.seek(start)
    return file.read(size)


def _detect_encoding(raw: bytes) -> str:
    import chardetng_py

    # Without a Western top-level domain as a hint, chardetng reads an isolated £ or µ as a Polish letter.
    label = chardetng_py.detect(raw, allow_utf8=True, tld=b"uk")
    return codecs.lookup(_PYTHON_CODECS.get(label, label)).name


def format_encoding_hint(guessed_encoding: str | None) -> str:
    """Return the sentence to append to an error about an unknown column name, if the encoding was detected."""
    if not guessed_encoding:
        return ""
    return f" The file was read as {guessed_encoding}, which is a guess: if names look wrong, set read.encoding."
