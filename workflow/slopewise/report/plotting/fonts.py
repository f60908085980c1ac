"""Text in figures: measuring, eliding and wrapping it."""

import re
import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font, LoadFlags

from slopewise.report.plotting.style import FONT_SIZE


@cache
def _load_default_font() -> FT2Font:
    """Open the bundled file of `FONT`. `font_manager` would first list every installed font, on a new machine."""
    return FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")))


def is_glyph_missing(character: str) -> bool:
    return character.isprintable() and not _load_default_font().get_char_index(ord(character))


@cache
def _measure_character_width(character: str) -> float:
    """Return the advance width of `character`, in ems."""
    if unicodedata.combining(character) or not character.isprintable():
        return 0.0
    if is_glyph_missing(character):
        return 1.15
    font = _load_default_font()
    return font.load_char(ord(character), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


def measure_text_width(text: str) -> float:
    """Return the width of the longest line of `text`, in points."""
    return FONT_SIZE * max(sum(map(_measure_character_width, line)) for line in text.split("\n"))


def _count_fitting_characters(text: str, width: float) -> int:
    """Return the length of the longest prefix of `text` that fits in `width` points."""
    for count, character in enumerate(text):
        width -= measure_text_width(character)
        if width < 0:
            return count
    return len(text)


def elide_text(text: str, width: float) -> str:
    """Shorten `text` to one line of `width` points. The middle is removed, since names often differ at their ends."""
    text = " ".join(text.split())
    if measure_text_width(text) <= width:
        return text
    half_width = (width - measure_text_width("…")) / 2
    prefix_length, suffix_length = (_count_fitting_characters(part, half_width) for part in (text, text[::-1]))
    return f"{text[:prefix_length]}…{text[len(text) - suffix_length :]}"


def wrap_text(text: str, width: float) -> str:
    """Wrap `text` to at most two lines of `width` points, at a word boundary if the first line has one."""
    text = " ".join(text.split())
    end = _count_fitting_characters(text, width)
    if end == len(text):
        return text
    # A boundary within a level's brackets is used only if the rest would not fit otherwise.
    outer, inner = (
        max((match.end() for match in re.finditer(pattern, text) if match.end() <= end), default=0)
        for pattern in (r"[ _:](?![^[]*])|(?=\[)", r"[ _:/]|(?=\[)")
    )
    end = outer if measure_text_width(text[outer:]) <= width else inner or end
    return f"{text[:end].rstrip()}\n{elide_text(text[end:], width)}"
