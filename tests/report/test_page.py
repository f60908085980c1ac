import csv
import html
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from markdown_it import MarkdownIt

import slopewise
from helpers import OUTPUT_DIRECTORY, fit_and_write_outputs, get_coefficients, make_table
from reporting import analyse_table, render_sections, select_sections
from slopewise.narrative.formatting import format_number

MARKUP_NAMES = ["<img src=x>", "$x^2$ | *b*", '=SUM("a") &amp;', "面積 </script>"]


def make_markup_table():
    """Return a table whose names and labels look like markup, with two private columns that the model ignores."""
    table = make_table().assign(person=[f"Private {row}x" for row in range(60)], secret_id=np.arange(60) + 7654321)
    table["shop"] = table["shop"].replace({"north": "@north`1`", "south": "<b>[s](x)</b>"})
    return table.rename(columns=dict(zip(["a", "b", "shop", "y"], MARKUP_NAMES, strict=True)))


def test_names_are_escaped_and_ignored_cells_are_published_only_in_predictions():
    table = make_markup_table()
    results = fit_and_write_outputs(
        table, target=MARKUP_NAMES[3], report=True, save_cleaned=True, predict=table[:3].to_dict("records")
    )
    page = (OUTPUT_DIRECTORY / "report.html").read_text("utf-8")
    assert "<img" not in page
    assert "<b>[s]" not in page
    assert page.count("</script>") == page.count("<script") == 3
    svg_files = [ElementTree.parse(path) for path in OUTPUT_DIRECTORY.glob("figures/*.svg")]
    svg_texts = [text.text for svg in svg_files for text in svg.findall(".//{*}text")]
    for name in MARKUP_NAMES:
        assert name in html.unescape(page)
        assert name in svg_texts
    summary = MarkdownIt().render(Path("reports/summary.md").read_text("utf-8"))
    summary = html.unescape(re.sub("</?(p|h.|li|ul|code)>|\u200b", "", summary))
    assert all(term in summary for term in list(get_coefficients(results))[1:])
    for path in OUTPUT_DIRECTORY.rglob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))], path
    files = [path for path in Path("reports").rglob("*") if path.is_file()]
    with_private_cells = [path.name for path in files if re.search(b"Private|7654321|7,654,3", path.read_bytes())]
    assert with_private_cells == ["predictions.csv"]


class RtlTextCollector(HTMLParser):
    """Collects the innermost element of each Hebrew text, and all attribute values and raw text."""

    def __init__(self):
        super().__init__()
        self.last_tag, self.parents, self.strings = None, set(), []

    def handle_starttag(self, tag, attributes):
        self.last_tag = "dir=auto" if ("dir", "auto") in attributes else tag
        self.strings += [value or "" for _, value in attributes]

    def handle_endtag(self, tag):
        self.last_tag = None

    def handle_data(self, text):
        self.strings.append(text)
        if re.search("[א-ת]", text):
            self.parents.add(self.last_tag)


def test_right_to_left_text_is_isolated_wherever_an_element_is_allowed():
    table = make_table().rename(columns={"a": "גיל", "shop": "חנות", "y": "מחיר"}).replace({"north": "צפון"})
    table["מחיר"] += table["גיל"] ** 2
    settings = {
        "vary": {"degree": {"b": [1, 2]}},
        "log": ["מחיר"],
        "derive": {"שורש": "abs(b)"},
        "predict": "table.csv",
    }
    page = render_sections(analyse_table(table, target="מחיר", title="דוח", author="דן", notes=["הערה"], **settings))
    collector = RtlTextCollector()
    collector.feed(page)
    assert collector.parents == {"bdi", "dir=auto", "option", "script", "text", "title"}
    assert not [string for string in collector.strings if "<bdi" in string]
    assert not re.search("<(option|title)[^<]*<bdi", page)


EDGE_CASES = {
    "two rows": (pd.DataFrame({"x": [1, 2], "y": [3, 5]}), {}),
    "three rows": (pd.DataFrame({"x": [1, 2, 4], "y": [3, 5, 6]}), {"huber": True, "ridge": "auto"}),
    "zero target": (make_table().assign(y=0), {"huber": True}),
    "zero slope": (pd.DataFrame({"x": [-1, 0, 1, -1, 0, 1], "y": [1, -2, 1, 1, -2, 1]}), {}),
    "one label": (make_table()[["shop", "y"]], {"huber": True}),
    "one label, no intercept": (make_table()[["shop", "y"]], {"intercept": False}),
    "only a constant": (make_table().assign(a=1), {"features": ["a"], "ridge": 1}),
    "a constant, no intercept": (make_table().assign(a=1), {"features": ["a"], "intercept": False}),
    "zeros, no intercept": (make_table().assign(a=0), {"features": ["a", "b"], "intercept": False}),
    "dates": (make_table().assign(a=pd.date_range("2024-01-01", periods=60, freq="5h")), {"features": ["a"]}),
    "extreme magnitudes": (make_table().assign(a=lambda t: t["a"] * 1e-80, y=lambda t: t["y"] * 1e60), {}),
    "unscaled timestamps": (
        make_table().assign(a=lambda t: t["a"] * 1e6 + 1.7e9),
        {"scaling": "none", "degree": {"a": 3}},
    ),
    "no steps, no folds": (make_table(), {"descent": {"steps": 0}, "folds": 0, "ridge": 0}),
    "diverged headline": (make_table(), {"descent": {"learning_rate": 9}, "headline": "gd", "predict": "table.csv"}),
    "lasso drops all": (make_table(), {"lasso": 1e6, "headline": "lasso", "interactions": [["a", "shop"]]}),
    "fewer rows than terms": (make_table(4), {"ridge": 1, "headline": "ridge", "degree": {"a": 3}, "folds": 2}),
    "one model compared": (make_table(), {"compare": {"term": {}}}),
    "a diverged model": (make_table(), {"vary": {"descent": {"learning_rate": [0.001, 0.1, 9]}}}),
    "only diverged models": (make_table(), {"vary": {"descent": {"learning_rate": [9, 90]}}}),
    "equal models": (make_table(), {"vary": {"scaling": ["none", "standard"]}, "errors": "hc1"}),
    "exact models": (make_table(noise=0), {"vary": {"ridge": [0, 1, 1000]}}),
    "derived target": (make_table(), {"derive": {"z": "y / a"}, "target": "z", "order_by": "b", "where": "a > 2"}),
    "weights and missing values": (
        make_table().assign(b=lambda t: t["b"].where(t["b"] > -20)),
        {"weights": "a", "missing": "fill"},
    ),
    "only an interaction": (make_table(), {"features": ["shop"], "interactions": [["a", "b", "shop"]], "focus": ["a"]}),
    "no descent, compared": (make_table(), {"descent": False, "vary": {"ridge": [1, 10]}, "predict": "table.csv"}),
    "text target": (make_table().assign(y=["won", "lost", "lost"] * 20), {"predict": "table.csv"}),
    "batches": (make_table(), {"descent": {"batch_size": 1, "momentum": 0.5, "cost": "sse", "steps": 200}}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_case_renders_without_undefined_values(case):
    table, settings = EDGE_CASES[case]
    page = render_sections(analyse_table(table, **settings))
    text = re.sub("<(script|style|pre).*?</\\1>", "", page, flags=re.DOTALL)
    assert 'id="method"' in text
    assert not re.search(r"\b(nan|inf|None(?! of))\b", text)


def test_title_author_and_notes_are_escaped():
    analysis = analyse_table(make_table(), title="Homework <2>", author="Group & co", notes=["<i>One", "Two"])
    page = render_sections(analysis, "answer")
    assert all(text in page for text in (">Homework &lt;2&gt;</h1>", "Group &amp; co", "&lt;i&gt;One</p>"))


def test_advice_is_shown_as_valid_yaml():
    analysis = analyse_table(make_table().assign(y=lambda table: table["y"] + 3 * table["a"] ** 2))
    blocks = re.findall("<pre>(.*?)</pre>", render_sections(analysis, "answer"), re.DOTALL)
    actual = [yaml.safe_load(html.unescape(block)) for block in blocks]
    assert actual
    assert actual == [advice.settings for advice in analysis.results.advice]


def test_saved_page_has_no_index_link_and_notebook_fragments_are_scoped():
    run = slopewise.fit(make_markup_table(), MARKUP_NAMES[3], descent=False)
    run.save("saved")
    assert "index.html" not in Path("saved/report.html").read_text("utf-8")
    for fragment in (run._repr_html_(), slopewise.load("saved")._repr_html_()):
        assert not re.search("<(script|img|html|body)", fragment)
        assert html.escape(MARKUP_NAMES[0]) in fragment
        assert all(selector.startswith(".slopewise") for selector in re.findall(r"(?m)^.*[{,]$", fragment))


@pytest.mark.slow
def test_large_table_gives_a_page_under_three_megabytes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 345)).round(3)).add_prefix("feature number ")
    page = render_sections(analyse_table(table.assign(y=table.sum(axis=1) + rng.normal(size=3000)), folds=2))
    assert len(page.encode()) < 3e6


def test_caption_states_the_size_of_the_drawn_sample():
    figure = select_sections(analyse_table(make_table(2500), folds=0), "checks").figures["residuals"]
    point_count = figure.svg.count("h0")
    assert f"{point_count:,} of 2,500 rows" in figure.caption


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567.8, "1,234,568"), (-0.012345, "−0.01235"), (999.96, "1,000"), (2e-7, "2e−7"), (-0.0, "0"), (np.nan, "–")],
)
def test_format_number(value, text):
    assert format_number(value) == text


def test_diverged_headline_is_drawn_as_ols_and_labelled():
    descent = {"learning_rate": 5, "steps": 200}
    analysis = analyse_table(make_table()[["a", "y"]], scaling="none", descent=descent, headline="gd")
    figure = select_sections(analysis, "fit").figures["fit"]
    assert "This is least squares, and not the headline fit" in figure.caption
    slope = np.polyfit(figure.chart.layers[-1].x, figure.chart.layers[-1].y, 1)[0]
    assert slope == pytest.approx(analysis.results.models.ols.coefficients["a"])
    assert 'model-summary">Gradient descent</p>' in render_sections(analysis, "answer")


def test_prediction_preview_includes_the_column_that_has_a_note():
    table = make_table().assign(c=make_table(seed=1)["a"], d=make_table(seed=2)["a"], region=["east", "west"] * 30)
    row = {"a": 5, "b": 0, "shop": "east", "c": 5, "d": 5, "region": "mars"}
    page = render_sections(analyse_table(table, predict=[row], focus=["a", "b", "c", "d"]), "predict")
    assert '<td class="text">mars</td>' in page
    assert "with 4 of their 6 input columns" in page


@pytest.mark.parametrize(("batch_size", "is_mini_batch"), [(59, True), (60, False)])
def test_batch_of_all_rows_is_not_described_as_a_mini_batch(batch_size, is_mini_batch):
    analysis = analyse_table(make_table(60), descent={"batch_size": batch_size, "steps": 5})
    assert ("shuffled batches" in render_sections(analysis, "descent")) == is_mini_batch
    assert ("one batch of" in render_sections(analysis, "working")) == is_mini_batch


def test_conversions_are_listed_with_their_override_setting():
    table = make_table()
    table.loc[::10, "a"] = -999
    analysis = analyse_table(table)
    [setting] = {change.override_setting for change in analysis.results.data.changes} - {None}
    assert f"<code>{setting}</code></td>" in render_sections(analysis, "data")
