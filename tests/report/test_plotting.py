import io
import re
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from slopewise.report.plotting.chart import Band, Chart, Dots, Line
from slopewise.report.plotting.figure import RenderedFigure
from slopewise.report.plotting.fonts import measure_text_width, wrap_text
from slopewise.report.plotting.style import BLUE, HEIGHT, WIDTH, use_report_style

LONG_NAME = "median household income of the surrounding census block group, in dollars of the year before the survey"


def draw_figure(prepare=lambda chart: None, x=(1.0, 2.0, 3.0), y=(2.0, 1.0, 3.0), labels=("x", "y")):
    with use_report_style():
        chart = Chart("Title", *labels)
        chart.add_layer(Dots(np.array(x), np.array(y)))
        prepare(chart)
        return RenderedFigure(chart)


def get_svg_texts(figure):
    return [text.text for text in ElementTree.fromstring(figure.svg).findall(".//{*}text")]


def plot_labelled_lines(chart):
    for name in ("_first", LONG_NAME, "Gradient descent", "Closed form", "$5 to $10"):
        chart.add_layer(Line([1, 2], [1, 2], BLUE, label=name))


LAYOUT_CASES = {
    "long titles": {"labels": (LONG_NAME, LONG_NAME)},
    "long names": {"prepare": lambda chart: chart.set_row_labels(["ocean_proximity[NEAR OCEAN]", LONG_NAME, "W" * 40])},
    "long numbers": {"x": (-1.25e-13, 0, 1e-13), "y": (-1.25e-13, 0, 1e-13), "labels": (LONG_NAME, "y")},
    "offsets": {"x": (1.7e9, 1.7e9 + 1, 1.7e9 + 2), "y": (1e6, 1e6 + 0.01, 1e6 + 0.02)},
    "dates": {"prepare": lambda chart: chart.x.set_ticks([1, 1.5, 2, 2.5, 3], ["2024-01-01 12:30:00"] * 5)},
    "a long legend": {"prepare": plot_labelled_lines},
}


@pytest.mark.parametrize("case", LAYOUT_CASES)
def test_labels_are_not_clipped_and_do_not_overlap(case):
    figure = draw_figure(**LAYOUT_CASES[case]).matplotlib_figure
    FigureCanvasAgg(figure).draw()
    [axes] = figure.axes
    texts = [axes.xaxis.label, axes.yaxis.label, *(axes.get_legend().texts if axes.get_legend() else [])]
    for index, axis in enumerate((axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        texts += [label for label in axis.get_ticklabels() if low <= label.get_position()[index] <= high]
    boxes = [text.get_window_extent() for text in texts]
    for index, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min), texts[index]
        assert figure.bbox.contains(*box.max), texts[index]
        assert not box.count_overlaps([axes.bbox, *boxes[:index]]), texts[index]


def test_names_are_wrapped_before_they_are_elided():
    assert wrap_text("ocean_proximity[NEAR OCEAN]", 100) == "ocean_proximity\n[NEAR OCEAN]"
    elided = wrap_text(LONG_NAME, 100)
    assert measure_text_width(elided) <= 100
    assert elided.startswith("median")
    assert elided.endswith("survey")


def test_the_svg_and_the_matplotlib_figure_have_the_same_labels():
    figure = draw_figure(plot_labelled_lines, x=(1.7e9, 1.7e9 + 1, 1.7e9 + 2))
    [axes] = figure.matplotlib_figure.axes
    assert {axes.get_xlabel(), "_first", "$5 to $10"} <= set(get_svg_texts(figure))
    assert {label.get_text() for label in axes.get_yticklabels()[1:-1]} <= set(get_svg_texts(figure))


def test_tick_offset_is_in_the_axis_label():
    assert "x − 1,700,000,001" in get_svg_texts(draw_figure(x=(1.7e9, 1.7e9 + 1, 1.7e9 + 2)))


def test_a_short_log_scale_has_ticks():
    assert {"20", "50"} <= set(get_svg_texts(draw_figure(lambda chart: chart.y.set_log_scale(), y=(15, 30, 80))))


def test_file_bytes_do_not_depend_on_rc_params():
    def export_files():
        figure = draw_figure()
        return {file_format: figure.to_bytes(file_format) for file_format in ("svg", "png", "pdf")}

    expected = export_files()
    with matplotlib.rc_context(
        {
            "font.size": 30,
            "savefig.bbox": "tight",
            "text.usetex": True,
            "axes.grid": True,
            "axes.autolimit_mode": "round_numbers",
        }
    ):
        settings, filters = matplotlib.rcParams.copy(), [*warnings.filters]
        assert export_files() == expected
        assert dict.items(matplotlib.rcParams) == dict.items(settings)
        assert warnings.filters == filters
    assert [content[:4] for content in expected.values()] == [b"<svg", b"\x89PNG", b"%PDF"]
    assert b"Date" not in expected["pdf"]


def test_png_shows_each_scatter_point():
    figure = draw_figure().matplotlib_figure
    assert isinstance(figure, Figure)
    image = Image.open(io.BytesIO(figure._repr_png_())).convert("RGB")
    for x, y in figure.axes[0].transData.transform([(1, 2), (2, 1), (3, 3)]) / figure.bbox.size:
        red, _, blue = image.getpixel((int(x * image.width), int((1 - y) * image.height)))
        assert blue > red + 100


def test_unsupported_characters_cause_a_warning():
    figure = draw_figure(labels=("\U00016b00", "y"))
    if any("Hmong" in font.name for font in matplotlib.font_manager.fontManager.ttflist):
        pytest.skip("this machine can draw Pahawh Hmong")
    with pytest.warns(UserWarning, match="no font for the characters.*\U00016b00"):
        figure.to_bytes("png")


def test_legend_has_exactly_the_labelled_lines():
    def plot_lines(chart):
        chart.add_layer(Line([1, 2], [1, 2], BLUE))
        chart.add_layer(Line(None, 2, BLUE))
        chart.add_layer(Line(2, None, BLUE, label="_child0"))

    legend = draw_figure(plot_lines).matplotlib_figure.axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["_child0"]


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("y", [(2.0, 1.0, 30.0), (1e-9, np.nan, 4e7), (0.0, 5.0, 7.0), (3.0, np.inf, 3.5)])
def test_automatic_limits_are_those_of_matplotlib(y, scale):
    expected = Figure().add_subplot(yscale=scale)
    expected.plot([1, 2, 3], y)
    chart = draw_figure(lambda chart: scale == "log" and chart.y.set_log_scale(), y=y).chart
    assert [*chart.x.limits, *chart.y.limits] == pytest.approx(expected.axis(), rel=1e-12, abs=0)


@pytest.mark.parametrize("value", [0.0, -3.0, 1e9])
def test_constant_values_are_in_the_middle_of_the_axis(value):
    chart = draw_figure(x=(value, value, value * (1 + 1e-15))).chart
    assert chart.x.normalize([value]) == pytest.approx([0.5])
    assert len(chart.x.get_ticks()) > 2


def test_band_has_a_gap_where_its_bounds_are_missing():
    bounds = np.array([[1, 1, np.nan, 1, 1], [2, 2, np.nan, 2, 2]])
    figure = draw_figure(lambda chart: chart.add_layer(Band(np.arange(5.0), bounds, "#009e73", 0.2)))
    [band] = ElementTree.fromstring(figure.svg).findall(".//{*}path[@fill='#009e73']")
    assert [len(re.findall(r"[\d.]+", outline)) for outline in band.get("d").split("M")] == [0, 8, 8]


def test_svg_figures_do_not_import_matplotlib_axes():
    code = "import sys, slopewise.pipeline.report_data.builders; sys.exit('matplotlib.axes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_svg_has_the_geometry_of_the_matplotlib_figure():
    def plot_shapes(chart):
        chart.add_layer(Line([1, 2, np.nan, 2, 1e9], [1, 3, np.nan, 2, 2], "#d55e00", "--", width=2, marker="o"))
        chart.add_layer(Band(np.array([1, 3]), np.array([[1, 1], [2, 2]]), "#009e73", alpha=0.2))
        chart.x.set_limits(0, 4)
        chart.y.set_limits(0, 4)

    figure = draw_figure(plot_shapes)
    figure.matplotlib_figure.set_dpi(72)
    [axes] = figure.matplotlib_figure.axes
    root, box = ElementTree.fromstring(figure.svg), axes.bbox
    expected = axes.transData.transform([(1, 1), (2, 3), (2, 2)]) * (1, -1) + (0, HEIGHT)
    [viewport] = root.findall("{*}svg")
    bounds = [float(viewport.get(name)) for name in ("x", "y", "width", "height")]
    assert bounds == pytest.approx([box.x0, HEIGHT - box.y1, box.width, box.height], abs=0.06)
    markers = [(float(use.get("x")), float(use.get("y"))) for use in viewport.findall(".//{*}use")]
    assert np.array(markers) == pytest.approx(expected, abs=0.06)
    [line] = viewport.findall("{*}path[@stroke-dasharray]")
    points = np.array(re.findall(r"[-.\d]+", line.get("d")), float).reshape(-1, 2)
    assert points[:3] == pytest.approx(expected, abs=0.06)
    assert points[3] == pytest.approx((WIDTH, expected[2, 1]), abs=1.1)  # the distant point is cut at the edge
    assert (line.get("d").count("M"), line.get("stroke"), line.get("stroke-width")) == (2, "#d55e00", "2")
    [band] = viewport.findall("{*}path[@fill='#009e73']")
    assert (band.get("fill-opacity"), band.get("stroke")) == ("0.2", None)


def test_the_grid_is_below_the_lowest_layer():
    figure = draw_figure(lambda chart: chart.add_layer(Line([1, 3], 2, BLUE, z_order=0))).matplotlib_figure
    [axes] = figure.axes
    assert max(axes.xaxis.zorder, axes.yaxis.zorder) < axes.lines[0].zorder
