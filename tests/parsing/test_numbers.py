"""Numbers with marks, signs, units and scales."""

import numpy as np
import polars as pl
import pytest

from columns import ingest_files, parse_column, read_values, write_column
from helpers import fit_and_write_outputs, make_table
from slopewise.config.reader import ReaderConfig
from slopewise.parsing import numbers
from slopewise.parsing.format_statistics import compute_format_statistics
from slopewise.schemas.column_format import NumberFormat
from slopewise.utils.errors import InputError


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "12,5", "1.234.567,8"], [1234, 12.5, 1234567.8]),
        (["1,234", "12.5", "12,34,567"], [1234, 12.5, 1234567]),
        (["1 234,5", "1\u202f000", "1'000,25"], [1234.5, 1000, 1000.25]),
        (["$1,200.50", "-$3", "$(4)", "$ -", "7"], [1200.5, -3, -4, 0, 7]),
        (["1,5 €", "−2 €", "3€"], [1.5, -2, 3]),
        (["1 year", "2 years", "3.5 Years"], [1, 2, 3.5]),
        (["12.5%", "3 %", "(1%)"], [12.5, 3, -1]),
        (['="12"', "'3", "1.5D+01"], [12, 3, 15]),
        (["950.5", "999.99", "1,250"], [950.5, 999.99, 1250]),
        (["１２", "3", "4"], [12, 3, 4]),
        (["1 1/2", "½", "2¾", "3", "1-1/4", "3/8"], [1.5, 0.5, 2.75, 3, 1.25, 0.375]),
        (["1/2", "3/4", "1", "1/8", "-2 1/3"], [0.5, 0.75, 1, 0.125, -7 / 3]),
        (["1 1/2 in", "2 in", "3/4 in", "1,5 in"], [1.5, 2, 0.75, 1.5]),
        (["1.972E+03", "2.001E+03", "1.950E+03"], [1972, 2001, 1950]),
        (["1 1/2 cups", "2 cups", "1/2 cup", "3/4 cup"] * 3, [1.5, 2, 0.5, 0.75] * 3),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["171K", "1.25M", "2.5B"], [171e3, 1.25e6, 2.5e9]),
        (["950", "1.2k", "0", "35k"], [950, 1200, 0, 35e3]),
        (["$850,000", "$1.1M", "$2.3 million"], [850e3, 1.1e6, 2.3e6]),
        (["1,5 Mio. €", "800.000 €", "2,25 Mio. €"], [1.5e6, 8e5, 2.25e6]),
        (["171K", "20K", "35K"], [171, 20, 35]),
        (["2 kg", "300 g", "4 KG"], [2, 0.3, 4]),
        (["1.5 m", "90 cm", "2 m"], [1.5, 0.9, 2]),
        (["2 years", "6 months", "1 year"], [2, 0.5, 1]),
        (["Rs. 7.06", "Rs.8", "₹ 1,200.5"], [7.06, 8, 1200.5]),
        (["35950 p", "120 ", "1e3 e", "7 bp", ": ", "12"], [35950, 120, 1000, 7, None, 12]),
        (["12.1e", "13.2", "15.3p", "16"], [12.1, 13.2, 15.3, 16]),
        (["2 mg", "500 mcg", "3 mg"], [2, 0.5, 3]),
        (["12.5*", "13[1]", "14 (p)", "15"], [12.5, 13, 14, 15]),
        (["2 ml", "3 mL", "1 L"], [2, 3, 1000]),
        (["2 ML", "3 Ml", "4 ML"], [2, 3, 4]),
        (["12,-", "3,50", "1.200,– €", "7,--"], [12, 3.5, 1200, 7]),
        (["1.5", "6.2\x1a", "3"], [1.5, 6.2, 3]),
        (["12.-", "3.50", "4.-"], [12, 3.5, 4]),
        (["5,00-", "5,00", "2,50-", "2,50"] * 4, [-5, 5, -2.5, 2.5] * 4),
        (["($5)", "$5", "$10"] * 4, [-5, 5, 10] * 4),
        ([*range(60), "7-", "8-", "9-"], [*range(60), -7, -8, -9]),
        (["850k", "1.2m", "40k", "15m"], [850e3, 1.2e6, 40e3, 15e6]),
        (["3k", "15m", "2bn"], [3e3, 15e6, 2e9]),
        (["$3k", "$15m", "$40k"], [3e3, 15e6, 40e3]),
        (["10%", "20%", "0.3", "40%", "50"], [10, 20, None, 40, 50]),
        ([1, 2, 3, 4] * 10 + ["3-"], [1, 2, 3, 4] * 10 + [None]),
        (["12 st", "11 st", "14 st"], [12, 11, 14]),
    ],
)
def test_number_is_parsed(cells, expected):
    assert np.array(parse_column(cells), float) == pytest.approx(np.array(expected, float), rel=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    "cell", ["inf", "-Infinity", "#DIV/0!", "see note", "12k", "<5", "1.2.3", "5 lbs", "1e999", "10²", "1-Jan"]
)
def test_stray_cell_is_unreadable(cell):
    table = ingest_files(write_column([cell, *np.arange(40) / 4][::-1]))
    assert read_values(table)[-2:] == [0, None]
    assert table.profiles["x"].unreadable_count == 1


def test_malformed_numbers_are_null():
    cells = pl.Series(["--5", "(5", "5)", "1,2,3", "1 2", "5-3", ".", "e5", "$"])
    assert (
        numbers.parse(cells, NumberFormat(decimal=".", grouped=True, units=["$"], accounting_signs=True)).count() == 0
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.234", "2.345", "17"], "line 2.*read.decimal"),
        (["1.5", "2,5", "3.5", "4,5"], "line .*read.decimal"),
        (["1.25", "2.5", "4,125", "5.5"], "line 4.*thousands"),
        (["500 BC", "300 BC", "100 BC", "14", "1066"], "one scale"),
        (["20.5 kmpl", "17.3 km/kg", "19 kmpl", "23.4 kmpl", "12.1 kmpl"], "line 3.*km/kg.*kmpl.*one unit"),
        (["2.5 MW", "3.5 mW", "4 MW"], "line 3.*one unit"),
        (["2 GB", "512 MB", "4 GB"], "line 3.*one unit"),
        (["2 kg", "300 g", "4 kg", "7"], "one scale"),
        (["5.5", "6.5", "7", "12 lbs"], "line 5.*one scale"),
        (["300 K", "301", "295 K"], "one scale"),
        (["2 mg", "3 Mg", "4 mg"], "line 3.*one unit"),
        (["2ml", "3ML", "4ml"] * 4, "line 3.*one unit"),
        (["2mPa", "3MPa", "4mPa"] * 4, "line 3.*one unit"),
        (["2 M", "3 m", "4 M"], "line 3.*one unit"),
        (["2 kg", "3 Mg", "4 kg"], "line 3.*one unit"),
        (["2 mg/ha", "3 Mg/ha", "4 mg/ha"], "line 3.*one unit"),
        (["$2", "€3", "$4"], "one unit"),
        (["50k", "55", "60k"], "one scale"),
        (["58.2", "59.8", "1:01.2", "57.1"], "line 4.*one form"),
        (["950", "1.2b", "7", "8"], "one scale"),
        (["15m", "3k", "800m"], "metres.*categorical"),
        (["100k", "5k", "400m"] * 4, "metres.*categorical"),
        (["5K", "10K", "400M", "800M"] * 4, "metres.*categorical"),
        (["100m", "400m", "1500m", "Mile"] * 4, "line 5.*Mile.*categorical"),
        (["5 km", "10 km"] * 40 + ["Marathon"] * 3, "Marathon.*categorical"),
        ([4, 6, 8, "rotary"] * 4, "rotary.*categorical"),
        ([*range(1, 17), "C", "D"], "line 18.*categorical"),
        ([f"{code:02}.1" for code in range(1, 60)] + ["A", "B", "C"], "line 61.*categorical"),
    ],
)
def test_ambiguous_numbers_are_an_error(cells, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        parse_column(cells)


def test_settings_resolve_ambiguous_numbers():
    assert parse_column(["1.234", "2.345", "17"], decimal=",") == [1234, 2345, 17]
    assert parse_column(["1", "-999.0", "void", "2", "3"], missing_values=[-999, "void"]) == [1, None, None, 2, 3]
    assert parse_column(["100m", "400m", "Mile"] * 4, missing_values=["Mile"]) == [100, 400, None] * 4


@pytest.mark.parametrize("word", ["Refused", "don't know", "not applicable"])
def test_non_responses_are_not_levels(word):
    assert parse_column([1, 2, 3, word] * 4) == [1, 2, 3, None] * 4


def test_ambiguous_unused_column_is_no_error():
    assert fit_and_write_outputs(make_table().assign(day="01/02/2024"), exclude=["day"])["rows"]["used"] == 60


@pytest.mark.parametrize(
    ("head", "last", "expected"),
    [
        (["1.234", "2.345"], "7,5", [1234, 7.5]),
        (["1", "2"], "7,5", [1, 7.5]),
        (["1", "2"], "7.5", [1, 7.5]),
        (["1.5", "2.5"], "$1,007.50", [1.5, 1007.5]),
        (["171K", "20K"], "1.25M", [171e3, 1.25e6]),
    ],
)
def test_last_row_can_change_the_format(small_blocks, head, last, expected):
    assert parse_column([*head * 1000, last])[::2000] == expected


def test_late_rows_can_change_the_kind(small_blocks):
    assert parse_column([""] * 1000 + ["1.5", "2.5"] * 1000)[-2:] == [1.5, 2.5]
    assert set(parse_column(["1", "2"] * 500 + ["red", "green"] * 1000)) == {"1", "2", "red", "green"}
    with pytest.raises(InputError, match="Mile"):
        parse_column(["100m", "400m"] * 1000 + ["Mile"] * 3)


@pytest.mark.parametrize(
    "labels",
    [
        ["12-month", "24-month"],
        ["1Fam"] * 7 + ["Duplex", "2fmCon"],
        ["1st", "2nd", "3rd"],
        ["11B", "14B", "27B"],
        ["14B", "12K"],
        ["N", "F"],
        ["3S", "4H"],
        ["11G", "14G"],
        [f"{year}-{year % 100 + 1:02}" for year in range(2004, 2014)],
        ["2005/06", "2006/07", "2007/08"],
        [f"2021-{week:02}" for week in range(1, 20)],
        ["0", "1", "2", "3+"],
        ["0", "1", "2-3", "4-6", ">6"],
        ["<18", "18-24", "25-34", "65+"],
        ["< 1 year", "1 year", "2 years", "3 years", "10+ years"],
        ["1/2", "3/4", "1/8"],
        ["1/4", "2/4", "3/4", "0"],
        ["20-", "30-", "40-", "50-"],
        ["0-", "18-", "65+"],
        ["1", "1-", "2", "2-", "2+"],
        ["0.5-", "1.0-", "1.5-"],
        ["$10,000-", "$20,000-"],
        ["(1)", "(2)", "(3)"],
    ],
)
def test_recurring_labels_with_digits_stay_text(labels):
    assert parse_column(labels * 4) == labels * 4


@pytest.mark.parametrize(
    "cells",
    [
        [f"{age}-" for age in range(0, 90, 5)],
        [f"{100 + 7 * index} Park St" for index in range(60)],
        [f"{100 + 7 * index} {('Elm Ave', 'Spring Road')[index % 2]}" for index in range(60)],
        [f"{100 + 7 * index} {('Broadway', 'Bowery', 'Strand')[index % 3]}" for index in range(60)],
        [f"+1415555{1000 + 37 * index}" for index in range(60)],
    ],
    ids=lambda cells: cells[0],
)
def test_distinct_bands_addresses_and_phone_numbers_stay_text(cells):
    assert parse_column(cells) == cells


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["+0.1", "-0.2", "0.3", "-"] * 5, "-"),
        ([1, 2, 3, 1, "–"] * 5, "–"),
        ([1, 2, 3, 1, "nil"] * 5, "nil"),
        (["1,200.00", "(350.25)", "80.10", "-"] * 5, "-"),
        ([1, 2] * 1000 + ["-"] * 3, "-"),
    ],
)
def test_dash_that_could_be_zero_requires_a_setting(small_blocks, cells, mark):
    with pytest.raises(InputError, match=r"read\.zero_values or read\.missing_values"):
        parse_column(cells)
    assert parse_column(cells, zero_values=[mark])[-1] == 0
    assert parse_column(cells, missing_values=[mark])[-1] is None


@pytest.mark.parametrize(
    "cells",
    [[1, 0, 2, "-"] * 5, [120, 135, 150, "-"] * 5, [1, 2] * 20 + ["-"], [1, 2, "-"] * 1000 + ["0.0", "-"]],
    ids=["has zeros", "far from zero", "stray", "late zero"],
)
def test_other_dashes_are_missing(small_blocks, cells):
    assert parse_column(cells)[-1] is None


def test_zero_values_apply_to_numbers_and_not_to_labels():
    assert parse_column([1, 88, 3, "88.0"], zero_values=[88]) == [1, 0, 3, 0]
    assert parse_column(["-", "-", "-", "late"] * 3, zero_values=["-"]) == ["-", "-", "-", "late"] * 3


def test_three_decimals_after_zero_are_not_counted_as_integer_digits():
    [counts] = compute_format_statistics([pl.Series(["0.125", "0.079", "0.5"])], np.arange(3), "table", ReaderConfig())
    assert {key: count.cell_count for key, count in counts.items() if key.startswith("digits:")} == {"digits:0:|": 3}
