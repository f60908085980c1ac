"""R's row names, and agreement of the tokenizer with Python's csv module."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reader_helpers import get_columns, read_shard
from slopewise.readers.tokenizer import Chunk, Tokenizer
from slopewise.utils.errors import InputError


@pytest.mark.parametrize("separator", ["\t", ";", " ", ","])
@pytest.mark.parametrize("row_names", [["1", "2", "3"], ["pot0", "pot1", "pot2"], ['"a"', '"b"', '"c"']])
def test_header_without_row_name_column(row_names, separator):
    rows = [["x", "y"], *zip(row_names, ["1.5", "2.25", "4.5"], ["3.5", "7.75", "8.5"], strict=True)]
    Path("table.txt").write_text("".join(f"{separator.join(row)}\n" for row in rows))
    shard = read_shard("table.txt")
    columns = get_columns(shard)
    assert (columns["x"], columns["y"], shard.unnamed) == ([1.5, 2.25, 4.5], [3.5, 7.75, 8.5], ["column1"])
    assert "row names" in shard.read_as


def test_row_names_when_only_last_column_is_numeric():
    Path("table.tsv").write_text("group\ty\nr1\ta\t1.5\nr2\tb\t2.5\nr3\ta\t4.5\n")
    columns = get_columns(read_shard("table.tsv"))
    assert (columns["group"], columns["y"]) == (["a", "b", "a"], [1.5, 2.5, 4.5])


@pytest.mark.parametrize(
    "rows",
    [
        "a,1,5\nb,2,75\nc,4,25",
        "a,1,234.5\nb,2,100.5\nc,3,007.25",
        "Rome, Italy,1.5\nOslo, Norway,2.5",
        "a,1.5,2\na,2.5,4",
    ],
    ids=["decimal comma", "thousands separator", "comma in text", "repeated names"],
)
def test_ambiguous_extra_field_is_not_a_row_name(rows):
    Path("table.csv").write_text(f"x,y\n{rows}\n")
    with pytest.raises(InputError, match="line 2"):
        read_shard("table.csv")


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(["", "a", "1.5", "b,c", 'd"e', "f\ng"]), max_size=3), min_size=1, max_size=4))
def test_tokenizer_pads_short_rows_like_csv_module(rows):
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
    text = buffer.getvalue().encode()
    block = Tokenizer(",", 3, 3, False, False).tokenize(Chunk(text, 1, text.count(b"\n")), {})
    assert list(zip(*(column.fill_null("") for column in block.columns), strict=True)) == [
        (*row, "", "", "")[:3] for row in rows
    ]


@pytest.mark.parametrize("first_line", [b"1.5", b""])
def test_short_first_row_keeps_numeric_fast_path(first_line):
    block = Tokenizer(",", 2, 2, False, True).tokenize(Chunk(first_line + b"\n2.5,3.5\n", 1, 2), {0: ".", 1: "."})
    assert np.array_equal(block.numbers[1], [np.nan, 3.5], equal_nan=True)


def test_ascii_file_imports_no_other_reader():
    Path("table.csv").write_text("x,y\n1,2\n3,5\n")
    code = (
        "import pathlib, sys; from slopewise.config.reader import ReaderConfig; "
        "from slopewise.ingest.file_ingestion import TableInput, ingest_file; "
        "ingest_file(TableInput(pathlib.Path('table.csv'), 'table', ReaderConfig(), ['y'])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    readers = (f"slopewise.readers.{name}" for name in ("archives", "markup", "parquet", "stata_spss", "workbook"))
    assert "slopewise.readers.delimited" in modules
    assert not {*readers, "chardetng_py", "python_calamine", "pyreadstat", "pandas"} & set(modules)
