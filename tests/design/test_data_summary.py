"""The list of conversions, and its use by the findings, the page and the terminal."""

import html
from pathlib import Path

import pytest

import slopewise
from helpers import make_table
from ingestion import get_data_findings, summarize_table, write_table
from slopewise.design.data_summary import DataSummary
from slopewise.narrative.terminal import format_terminal_summary

TABLE = make_table(60)


def replace_cells(table, name, *cells):
    return table.assign(**{name: [*cells, *table[name][len(cells) :]]})


def list_conversions(conversions):
    return [(item.column, item.kind, item.cell_count, item.example, item.file, item.line) for item in conversions]


@pytest.mark.parametrize(
    "settings",
    [
        {"features": ["b"]},
        {"features": ["a"], "where": "b < 15"},
        {"features": ["c"], "derive": {"c": "2 * b"}},
        {"compare": {"small": {"features": ["a"]}, "large": {"features": ["a", "b"]}}, "choose": "small"},
    ],
    ids=["feature", "where", "derive", "model not chosen"],
)
def test_sentinel_is_listed_once_for_any_role(settings):
    summary = summarize_table(write_table(replace_cells(TABLE, "b", 1, -999, -999)), **settings)
    assert list_conversions(summary.conversions) == [("b", "sentinel", 2, ("-999", "missing"), "table.csv", 3)]
    assert summary.conversions[0].override_setting == "read.keep_values"
    assert get_data_findings(summary)["sentinel"].evidence == {"cells": 2}


@pytest.mark.parametrize("setting", ["weights", "order_by"])
def test_weights_and_times_have_their_conversions_listed(setting):
    table = replace_cells(TABLE.assign(n=TABLE.index + 1), "n", "?")
    summary = summarize_table(write_table(table), features=["a"], **{setting: "n"})
    assert list_conversions(summary.conversions) == [("n", "missing-word", 1, ("?", "missing"), "table.csv", 2)]


@pytest.mark.parametrize(("word", "expected"), [("NA", None), ("nil", "read.zero_values")])
def test_zero_values_is_offered_only_for_words_that_can_mean_zero(word, expected):
    [conversion] = summarize_table(write_table(replace_cells(TABLE, "b", word, 0))).conversions
    assert conversion.override_setting == expected


def test_unused_column_has_no_conversions():
    assert summarize_table(write_table(replace_cells(TABLE, "b", -999, "secret")), features=["a"]).conversions == []


def test_held_out_file_has_its_conversions_listed():
    test_table = replace_cells(replace_cells(TABLE, "b", "n/a", "oops", -999), "shop", "NORTH")
    test_table = replace_cells(test_table.rename(columns={"a": "A"}), "A", 5, "1 1/2")
    summary = summarize_table(write_table(TABLE), test=write_table(test_table, "test.csv"))
    assert list_conversions(summary.conversions) == [
        ("a", "fraction", 1, ("1 1/2", "1.5"), "test.csv", 3),
        ("b", "missing-word", 1, ("n/a", "missing"), "test.csv", 2),
        ("b", "sentinel", 1, ("-999", "missing"), "test.csv", 4),
        ("b", "unreadable", 1, ("oops", "missing"), "test.csv", 3),
        ("shop", "label-merge", 1, ("NORTH", "north"), "test.csv", 2),
    ]


def test_rows_to_predict_have_their_conversions_listed():
    new_path = write_table(replace_cells(replace_cells(TABLE[:20], "b", 1, -999), "shop", "East"), "new.csv")
    results = slopewise.fit(TABLE, "y", predict=new_path, descent=False, folds=0).results
    assert list_conversions(results.data.conversions) == [
        ("b", "sentinel", 1, ("-999", "missing"), "new.csv", 3),
        ("shop", "label-merge", 1, ("East", "east"), "new.csv", 2),
    ]


def test_findings_page_and_terminal_show_every_conversion():
    table = replace_cells(replace_cells(TABLE, "b", "n/a", "oops", -999, -999, "?"), "shop", "NORTH")
    run = slopewise.fit(write_table(table), "y", descent=False, folds=0)
    results = run.results
    codes = ("cells-converted", "unreadable-cells", "sentinel", "labels-merged")
    findings = [finding for finding in results.findings if finding.code in codes]
    assert sum(finding.evidence["cells"] for finding in findings) == 6
    assert sum(conversion.cell_count for conversion in results.data.conversions) == 6
    assert [change.first for change in results.data.changes] == [item.location for item in results.data.conversions]
    terminal = " ".join(format_terminal_summary(results).split())
    assert all(finding.title in terminal for finding in findings)
    run.save("output")
    page = html.unescape(next(Path("output").rglob("report.html")).read_text("utf-8"))
    assert all(change.what in page for change in results.data.changes)


def test_declared_missing_values_are_listed_without_a_finding():
    summary = summarize_table(write_table(replace_cells(TABLE, "b", "x")), read={"missing_values": ["x"]})
    assert [conversion.kind for conversion in summary.conversions] == ["declared-missing"]
    assert list(get_data_findings(summary)) == ["rows-dropped"]


@pytest.mark.parametrize(("features", "expected"), [(["b"], "target source"), (["a", "b"], "feature")])
def test_source_of_a_derived_target_is_a_feature_only_if_listed(features, expected):
    summary = summarize_table(TABLE, "ratio", derive={"ratio": "y / a"}, features=features)
    roles = {name: column.role for name, column in summary.columns.items()}
    assert roles == {"a": expected, "b": "feature", "shop": "ignored", "y": "target source"}


def test_duplicate_rows_are_reported_and_kept():
    summary = summarize_table(write_table(TABLE.iloc[[*range(60), 20, 21, 22]]))
    assert (summary.rows.used, get_data_findings(summary)["duplicates"].evidence) == (63, {"rows": 3})


def test_empty_column_and_column_of_missing_words_have_different_reasons():
    summary = summarize_table(write_table(TABLE.assign(words="NA", blank=None)))
    assert summary.rejected_columns["blank"] == "it is empty" != summary.rejected_columns["words"]


def test_summary_round_trips_through_json():
    summary = summarize_table(write_table(replace_cells(TABLE, "b", -999, "?")), group_by="shop")
    assert DataSummary.model_validate_json(serialized := summary.model_dump_json()).model_dump_json() == serialized
