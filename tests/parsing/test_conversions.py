"""Each inferred conversion is listed with its cell count and an example."""

import csv
from pathlib import Path

import pytest

from columns import (
    ingest_files,
    list_conversions,
    make_input,
    parse_column,
    read_shard_values,
    read_values,
    write_column,
)
from helpers import fit_and_write_outputs, get_finding_codes
from slopewise.ingest.schema_application import ingest_held_out_file
from slopewise.schemas.column_format import NumberFormat
from slopewise.utils.errors import InputError


@pytest.mark.parametrize(
    ("cells", "read", "expected"),
    [
        (["2 kg", "300 g", "4 kg", "50 g", "1 kg"], {}, [("scale", 2, "300 g", "0.3 kg")]),
        (["950", "1.2k", "35k"], {}, [("scale", 2, "1.2k", "1,200")]),
        (["12.5*", "13", "14"], {}, [("flag", 1, "12.5*", "12.5")]),
        (["1.5", "2.5", "<1"], {"censored": "half"}, [("censored", 1, "<1", "0.5")]),
        (["1", "2", "-", "-"], {"zero_values": ["-"]}, [("zero", 2, "-", "0")]),
        (["13/01/45", "14/01/46"], {}, [("century", 2, "13/01/45", "1945-01-13")]),
        (["202101", "202103"] * 1000, {"name": "month"}, [("digit-date", 2000, "202101", "2021-01-01")]),
        (["1.5", "-2", "3e2"], {}, []),
        (["2021-01-13", "2021-01-14"], {}, []),
    ],
)
def test_conversion_is_listed(small_blocks, cells, read, expected):
    assert list_conversions(cells, **read) == expected


@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [("(3.50)", "sign", "-3.5"), ("3.50-", "sign", "-3.5"), ("1 1/2", "fraction", "1.5"), ("$ -", "zero", "0")],
)
@pytest.mark.parametrize("is_in_head", [False, True])
def test_conversions_in_late_blocks_are_counted(small_blocks, cell, kind, value, is_in_head):
    cells = [cell] * is_in_head + ["1.25", "2.5"] * 1000 + [cell]
    assert list_conversions(cells) == [(kind, 1 + is_in_head, cell, value)]


def test_conversions_in_training_and_test_rows_reach_the_results():
    path = write_column([f"{index}.5" for index in range(20)] + ["(3.50)"])
    results = fit_and_write_outputs(path=path, test=write_column(["1 1/2", "2", "3"], "later.csv"))
    assert "cells-converted" in get_finding_codes(results)
    assert [change["first"] for change in results["data"]["changes"]] == ["table.csv, line 22", "later.csv, line 2"]


def ingest_beside(cells, other_cell, separator, **read):
    rows = [("x", "other", "y"), *((cell, other_cell, index) for index, cell in enumerate(cells))]
    with Path("table.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return ingest_files("table.csv", **read)


@pytest.mark.parametrize(
    ("cells", "other_cell", "separator", "read", "expected"),
    [
        (["2.345", "1.250"], "1,5", ";", {}, [("decimal-mark", 2, "2345")]),
        (["2,345", "1,250"], "1,5", ",", {}, [("decimal-mark", 2, "2.345")]),
        (["2,345", "1,250"], "1.5", ";", {}, [("decimal-mark", 2, "2345")]),
        (["01/02/2024", "03/04/2024"], "01/25/2024", ",", {}, [("date-order", 2, "2024-01-02")]),
        (["01/02/2024", "13/04/2024"], "25/01/2024", ",", {}, []),
        (
            ["23/11/02", "23/11/28"],
            "45/11/02",
            ",",
            {},
            [("century", 2, "2023-11-02"), ("date-order", 2, "2023-11-02")],
        ),
        (["7"] * 250 + ["1,250"], "1,5", ";", {}, [("decimal-mark", 1, "1.25")]),
        (["7"] * 250 + ["1,000"], "1,5", ";", {}, [("decimal-mark", 1, "1")]),
        (["1,250"] * 250, "1,5", ";", {}, [("decimal-mark", 250, "1.25")]),
        (["1,250"] * 250 + ["2,5"], "1,5", ";", {}, []),
        (["2.345", "1.250"], "1.5", ";", {}, []),
        (["2.345", "1.250"], "1,5", ";", {"decimal": ","}, []),
    ],
)
def test_format_inferred_from_another_column_is_listed(cells, other_cell, separator, read, expected):
    conversions = ingest_beside(cells, other_cell, separator, **read).profiles["x"].converted
    assert [(entry.kind, entry.cell_count, entry.example[1]) for entry in conversions] == expected


def test_comma_in_another_column_does_not_rescale_a_comma_separated_file():
    with pytest.raises(InputError, match=r"read\.decimal"):
        read_values(ingest_beside(["2.345", "1.250"], "1,5", ","))


def test_dashes_among_amounts_of_several_magnitudes_require_a_setting():
    with pytest.raises(InputError, match=r"read\.zero_values"):
        parse_column(["200", "-", "4310", "-", "60000", "-", "875"])


def test_comma_in_another_column_of_a_later_file_does_not_overrule_the_training_format():
    Path("later.csv").write_text('x,other,y\n2.345,"1,5",1\n2.345,"1,5",2\n')
    shard = ingest_held_out_file(make_input("later.csv"), {"x": NumberFormat(decimal=",", grouped=True)})
    assert read_shard_values([shard]) == [2345, 2345]
    with pytest.raises(InputError, match=r"read\.decimal"):
        ingest_held_out_file(make_input("later.csv"), {"x": NumberFormat(decimal=".")})
