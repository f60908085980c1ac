"""Counts a column's cells by how they could be read. `format_inference` decides from these counts alone.

| Key | Cells |
|---|---|
| `missing`, `filled` | Every cell is in one of the two. |
| `number`, `boolean`, `formula`, `word` | `word` excludes non-responses, such as "refused". |
| `typed:KIND` | Those that the file has typed. |
| `.`, `,` | Numbers that only that decimal mark explains. |
| `either`, `either .`, `either ,` | Numbers such as 1,250, which the two decimal marks read differently. |
| `grouped`, `hundreds`, `decimals` | Numbers with two marks; that start with three digits; with a fractional part. |
| `unit:AFFIX`, `digits:COUNT:AFFIX` | Numbers by affix, and by their count of integer digits. |
| `letter`, `footnote`, `leading zero`, `dial prefix` | 14B; 12*; 01; +14155550123 and 07700900123. |
| `decorated` | Numbers with more than digits, a sign, marks and an exponent. |
| `zero`, `small`, `negative` | Numbers that are 0; other numbers from −1 to 1; numbers below 0. |
| `accounting sign`, `money sign` | (12) and 12-; those of them that are written as amounts, such as 12.50-. |
| `possible zero`, `zero:TEXT` | Dashes, "nil" and "none"; `$ -` and the values of `read.zero_values`. |
| `censored`, `bound without limit` | <0.5 and 10-12, which count as numbers under `read.censored`; <LOD. |
| `fraction`, `simple fraction`, `ratio` | 1 1/2 and 3/4, which count as numbers; 7/10, which does not. |
| `distinct` | Not cells: the number of distinct numbers. |

`date_statistics` lists the keys for dates and times.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from slopewise.config.reader import ReaderConfig
from slopewise.parsing import censored, date_statistics, fractions, numbers, typed_cells
from slopewise.parsing.cell_counts import CellCounts, count_distinct_cells, count_keys, merge_counts, stack_columns
from slopewise.parsing.typed_statistics import compute_typed_statistics
from slopewise.schemas.column_format import CURRENCY
from slopewise.utils.serialization import IntArray

FormatStatistics = dict[str, CellCounts]
"""The counts of each column, by name."""

_POSSIBLE_ZEROS = ("-", "--", "---", "–", "—", "none", "nil")
MISSING_WORDS = (
    *("na", "n/a", "n.a.", "n.a", "n/d", "nd", "n.d.", "nan", "nat", "null", "missing", "unknown", "#n/a", "#na"),
    *("<na>", "\\n", "(null)", "(blank)", "k.a.", "?", ".", "..", "...", ":", ": c", ": u", ": z", *_POSSIBLE_ZEROS),
)
SPREADSHEET_ERROR = r"^#(?:[A-Z/0]+[!?]|N/A|NV|#+)$|^Err:[0-9]+$"
_NO_EVIDENCE = rf"{SPREADSHEET_ERROR}|^(?i:[-+−]?(?:inf|infinity|∞))$"
_NON_RESPONSE = (
    r"(?i)^(?:do(?:n.?t| not) know|refus|declin|prefer not|not (?:appl|ask|avail|know|rec|rep|sure|stat|meas)|inappl"
    r"|no (?:answer|data|resp)|missing|skip|absent|pending|error|tb[acd]$|dk$)"
)
_CURRENCY_DASH = rf"^{CURRENCY}\s*-$"  # zero in a spreadsheet's accounting format
_POSSIBLE_NUMBER = r"^[^0-9]{0,9}[0-9][0-9.,'’ ]*(?:[eE][-+]?[0-9]+)?[^0-9]{0,26}(?:[23]|[0-9]+\])?$"
_ZERO_OR_ONE = r"^[^0-9]*[01](?:[.,]0+)?[^0-9]*$"
_NUMBER_KEYS = {
    key: re.compile(pattern)
    for key, pattern in {
        "decimals": "[.,][0-9]",
        "grouped": "[0-9][.,][0-9]+[.,][0-9]",
        "hundreds": "^[^0-9.,]*[0-9]{3}",
        "decorated": "[^-+0-9.,eE]|[0-9]-$",
        "leading zero": "^0[0-9]",
        "letter": "^[0-9]+[A-Za-z]$",
        "dial prefix": r"^\+[1-9][0-9 ]{9,}$|^0[1-9][0-9]{8,9}$",
        "zero": _ZERO_OR_ONE.replace("[01]", "0"),
        "small": rf"{_ZERO_OR_ONE}|^[^0-9]*0[.,]",
        "negative": f"^[^0-9]*[({numbers.MINUS}]|{numbers.TRAILING_MINUS}",
        "accounting sign": rf"^[^0-9]*\(|{numbers.TRAILING_MINUS}",
        "money sign": rf"[.,][0-9]{{2}}\D*[{numbers.MINUS}]\D*$|^(?!\([0-9]+\)$)[^0-9]*\(",
    }.items()
}
_UNPADDED_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?$"


def is_missing_word(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().is_in(MISSING_WORDS)


# Cells of one shape have the same keys. The shape of 3.05 is 1.11.
_TEXT, _LOWERCASE = pl.col("text"), pl.col("lowercase")
_NUMBER_SHAPE = (
    pl.when(_TEXT.str.contains(_ZERO_OR_ONE))
    .then("=" + _TEXT)
    .otherwise(_TEXT.str.replace("^00", "0 0").str.replace_all(r"[1-9]|\B0", "1"))
)
_SHAPE = (
    pl.when(_LOWERCASE.is_in(_POSSIBLE_ZEROS))
    .then(pl.lit("possible zero"))
    .when((_TEXT == "") | _LOWERCASE.is_in(MISSING_WORDS) | _TEXT.str.contains(_NO_EVIDENCE))
    .then(pl.lit("missing"))
    .when(_TEXT.str.starts_with("="))
    .then(pl.lit("formula"))
    .when(_TEXT.str.contains(_POSSIBLE_NUMBER))
    .then(_NUMBER_SHAPE + _TEXT.str.extract("[a-z]([23])$").fill_null(""))  # m2 is not m3
    .when(_LOWERCASE.is_in(list(numbers.BOOLEANS)))
    .then(pl.lit("boolean"))
    .when(_TEXT.str.contains(r"^\p{L}"), ~_TEXT.str.contains(f"{censored.BOUND_WITHOUT_LIMIT}|{_NON_RESPONSE}"))
    .then(pl.lit("word"))
    .otherwise(pl.lit("other"))
)
_SHAPE_KEYS = {shape: ["filled", shape] for shape in ("boolean", "formula", "word")}
_SHAPE_KEYS |= {"other": ["filled"], "missing": ["missing"], "possible zero": ["missing", "possible zero"]}


def merge_format_statistics[Key](parts: Iterable[Mapping[Key, CellCounts]]) -> dict[Key, CellCounts]:
    """Add up the statistics of several blocks. Blocks share their numbers, so `distinct` is the largest count."""
    merged: dict[Key, CellCounts] = {}
    for part in parts:
        for column, counts in part.items():
            earlier = merged.get(column, {})
            merged[column] = merge_counts([earlier, counts]) if earlier else counts
            if "distinct" in earlier and "distinct" in counts:
                merged[column]["distinct"] = max(earlier["distinct"], counts["distinct"])
    return merged


def compute_format_statistics(
    columns: Sequence[typed_cells.Column], lines: IntArray, file: str, config: ReaderConfig
) -> list[CellCounts]:
    """Return the statistics of `columns` of text or typed cells, whose rows are at `lines` of `file`."""
    parts, typed, texts = [], {}, {}
    for index, column in enumerate(columns):
        if not typed_cells.is_text(column):
            typed[index] = column
        if not typed_cells.is_numeric(column):
            texts[index] = typed_cells.extract_text(typed_cells.to_series(column))
    if typed:
        parts.append(compute_typed_statistics(typed, lines, file, config))
    if texts:
        parts.append(compute_text_statistics(count_distinct_cells(stack_columns(texts, lines)), file, config))
    statistics = merge_format_statistics(parts)
    return [statistics.get(index, {}) for index in range(len(columns))]


def compute_text_statistics(distinct: pl.DataFrame, file: str, config: ReaderConfig) -> dict[int, CellCounts]:
    """Return the statistics by column index of text cells, given as the result of `count_distinct_cells`."""
    if not (config.missing_values or config.zero_values) and distinct["text"].str.contains(numbers.PLAIN).all():
        frames = [_classify_shapes(distinct.with_columns(shape=_NUMBER_SHAPE))]
    else:
        is_declared = _TEXT.str.strip_chars().is_in(list(config.missing_values))
        distinct = distinct.with_columns(
            text=numbers.normalize_text(pl.when(~is_declared).then(_TEXT).otherwise(pl.lit("")))
        )
        frames, simplified = _classify_compound_cells(distinct, config)
        simplified = simplified.with_columns(lowercase=_TEXT.str.to_lowercase())
        frames.append(_classify_shapes(simplified.with_columns(shape=_SHAPE)))
        frames += date_statistics.classify_text_dates(distinct, config.date_format)
    return count_keys([*frames, *date_statistics.classify_numeric_dates(distinct, config.date_format)], file)


def _classify_compound_cells(distinct: pl.DataFrame, config: ReaderConfig) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """Classify fractions, bounds, ranges and zero marks. Also return `distinct` with a simple cell in place of each."""

    def find_rows(pattern: str) -> pl.Series:
        return distinct["text"].str.contains(pattern).arg_true()

    upper_end = censored.extract_upper_end(_TEXT) if config.censored else _TEXT
    zero_marks = "|".join([_CURRENCY_DASH, *(f"^{pl.escape_regex(mark)}$" for mark in config.zero_values)])
    frames, text = [], distinct["text"].clone()
    for rows, key, replacement in (
        (find_rows(fractions.PATTERN), fractions.classify_fraction(_TEXT), fractions.strip_fraction(_TEXT)),
        (find_rows(censored.BOUND_WITHOUT_LIMIT), pl.lit("bound without limit"), _TEXT),
        (censored.find_censored_rows(distinct["text"]), pl.lit("censored"), upper_end),
        # A zero mark counts as missing, so that it cannot make a column of labels numeric.
        (find_rows(zero_marks), "zero:" + _TEXT, pl.lit("")),
    ):
        if len(rows):
            frames.append(distinct[rows].with_columns(key=key))
            text.scatter(rows, distinct[rows].with_columns(text=replacement)["text"])
    return frames, distinct.with_columns(text=text)


def _classify_shapes(distinct: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each column, `shape` and key. Only a shape's first cell is classified."""
    shape = pl.col("shape")
    is_frequent = shape.cum_count().over("column") <= date_statistics.MAX_SHAPE_COUNT
    shapes = (
        distinct.lazy()
        .group_by("column", "shape", maintain_order=True)
        .agg(pl.sum("cells"), pl.first("line"), pl.first("text"), distinct_count=pl.len())
        .sort("cells", descending=True, maintain_order=True)
        .with_columns(
            shape=pl.when(is_frequent | shape.is_in(list(_SHAPE_KEYS))).then(shape).otherwise(pl.lit("other"))
        )
        # All columns share one example of each shape of plain number.
        .with_columns(
            example=pl.when(_TEXT.str.contains(_UNPADDED_NUMBER)).then(_TEXT.first().over(shape)).otherwise(_TEXT)
        )
        .collect()
    )
    examples = shapes.select("shape", "example").unique()
    keys = [_SHAPE_KEYS.get(name) or ["filled", *_classify_number(text)] for name, text in examples.rows()]
    examples = examples.with_columns(key=pl.Series(keys, dtype=pl.List(pl.String)))
    keyed = shapes.join(examples, ["shape", "example"], maintain_order="left").explode("key")
    return keyed.with_columns(cells=pl.when(pl.col("key") == "distinct").then("distinct_count").otherwise("cells"))


def _classify_number(text: str) -> Iterator[str]:
    if not text[-1].isdigit() and (stripped := re.sub(numbers.FOOTNOTE, "", text)) != text:
        yield "footnote"
        text = stripped
    fits_point, fits_comma = numbers.is_number(text, "."), numbers.is_number(text, ",")
    if not (fits_point or fits_comma):
        return
    yield from ("number", "distinct")
    if fits_point != fits_comma:
        yield "." if fits_point else ","
    elif mark := re.search("[0-9]([.,])[0-9]", text):
        yield from ("either", f"either {mark[1]}")
    yield from (key for key, pattern in _NUMBER_KEYS.items() if pattern.search(text))
    if (affix := numbers.extract_affix(text)) != "|":
        yield f"unit:{affix}"
    integer_part = re.findall("0(?=[.,])|[0-9]+(?:[., '][0-9]{3}(?![0-9]))*", text)[0]
    yield f"digits:{len(re.sub('[^0-9]', '', integer_part).lstrip('0'))}:{affix}"
