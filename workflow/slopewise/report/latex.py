"""LaTeX tables that compile with any engine and need no package."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from slopewise.utils.strings import normalize_text

_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    # Braces stop a preceding line break from parsing these as its argument.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{"−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$", "²": "$^2$", "³": "$^3$", "λ": r"$\lambda$"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_EXPONENT = re.compile(r"(?<=\d)e(\$-\$)?(\d+)")
_DOUBLED_HYPHEN = re.compile("-(?=-)")
_PDFTEX_CHARACTERS = "ßøØæÆœŒłŁı°µ£€¥±×÷§–—…‘’“”"
# pdfTeX fails on a character that it has no font for, so it gets the code point. XeTeX and LuaTeX get the character.
_FALLBACK_MACRO = r"\providecommand{\letterorcode}[2]{\ifdefined\Umathcode#1\else{[U+#2]}\fi}"


@cache
def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return ""
    if character.isascii() or character in _PDFTEX_CHARACTERS:
        return character
    parts = unicodedata.normalize("NFD", character)
    base, marks = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{base}}}"
    return f"\\letterorcode{{{character}}}{{{ord(character):04X}}}"


def escape_latex(text: str) -> str:
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", normalize_text(text))))
    return _DOUBLED_HYPHEN.sub("-{}", escaped).replace("–", "--")  # TeX would typeset two hyphens as a dash


def _format_number_cell(text: str) -> str:
    """Escape a formatted number, and write its exponent as a power of ten."""
    return _EXPONENT.sub(lambda power: rf"$\times10^{{{'-' if power[1] else ''}{power[2]}}}$", escape_latex(text))


def format_latex_table(header: Sequence[str], *groups: Sequence[Sequence[str]]) -> str:
    """Return a `tabular` with one text column, then numeric columns, and a rule after each of `groups` of rows."""
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\hline"]
    lines += [" & ".join(map(escape_latex, header)) + r" \\", r"\hline"]
    for rows in groups:
        lines += [" & ".join([escape_latex(name), *map(_format_number_cell, cells)]) + r" \\" for name, *cells in rows]
        lines.append(r"\hline")
    table = "\n".join([*lines, r"\end{tabular}", ""])
    return f"{_FALLBACK_MACRO}%\n{table}" if r"\letterorcode" in table else table
