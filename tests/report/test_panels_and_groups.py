"""How fixed effects and groups are presented."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from analyses import analyse
from panels import drop_singleton_workers, make_panel
from reporting import render_sections, select_sections
from slopewise.narrative.choice import describe_model_choice
from slopewise.narrative.terminal import format_terminal_summary
from slopewise.utils.errors import InputError


def read_file(analysis, path):
    buffer = io.BytesIO()
    analysis.get_file_writers()[path](buffer)
    return buffer.getvalue().decode()


def test_bins_are_the_weighted_means_of_both_residuals_on_the_dummies_and_other_terms():
    panel = make_panel(row_count=200)
    analysis = analyse(panel, features=["x", "z"], absorb=["f", "t"], weights="u", focus="z")
    x, y = (smf.wls(f"{name} ~ x + C(f) + C(t)", panel, weights=panel.u).fit().resid for name in "zy")
    sums = pd.DataFrame({"x": x * panel.u, "y": y * panel.u, "u": panel.u}).groupby(pd.qcut(x, 20, labels=False)).sum()
    bins = analysis.chosen_model.binned_scatter
    assert bins.term == "z"
    assert np.array([bins.x, bins.y]) == pytest.approx(np.array([sums.x / sums.u, sums.y / sums.u]), abs=1e-6)


def test_outputs_name_the_factors_and_the_clusters_but_no_level():
    panel = drop_singleton_workers(make_panel())
    analysis = analyse(panel, features=["x", "z"], absorb=["w", "t"], errors={"cluster": "w"}, focus="x")
    page, terminal = render_sections(analysis, "answer", "fit"), format_terminal_summary(analysis.results)
    for text in (page, " ".join(terminal.split()), read_file(analysis, "tables/coefficients.tex")):
        assert f"fixed effects of w ({panel.w.nunique()} levels) and t (6 levels) are absorbed" in text
        assert "Standard errors are w-clustered." in text
        assert "W1" not in text
    assert "× z + effect of w + effect of t\n" in terminal
    assert 'id="figure-partial"' in page
    assert "too few rows" not in page
    assert not analysis.results.get_finding("column-ignored")


def test_comparison_table_has_a_row_for_each_absorbed_factor():
    compare = {"none": {}, "one": {"absorb": ["f"]}, "two": {"absorb": ["f", "t"]}}
    table = read_file(analyse(make_panel(), features=["x"], compare=compare), "tables/comparison.tex")
    assert "Fixed effects of f & no & yes & yes \\\\\nFixed effects of t & no & no & yes" in table


def test_the_last_model_with_fixed_effects_is_said_to_be_chosen_as_the_last():
    results = analyse(make_panel(), features=["x"], compare={"none": {}, "one": {"absorb": ["f"]}}).results
    assert "“one” was chosen because it is listed last" in describe_model_choice(results)[0]


def test_a_term_that_the_effects_determine_is_attributed_to_them():
    analysis = analyse(make_panel(), features=["x", "t"], absorb=["t"], focus="t")
    assert "absorb fewer factors" in analysis.results.get_finding("aliased").next_step
    assert "cannot be told apart from the fixed effects" in render_sections(analysis, "answer")


def test_groups_of_only_singletons_are_listed_with_the_reason():
    analysis = analyse(make_panel(), features=["x"], absorb=["t"], by="line", derive={"line": "t + 6 * (x // 0.5)"})
    assert "singletons" in render_sections(analysis, "groups")
    assert "own fixed effects of t" in read_file(analysis, "tables/groups.tex")


def test_many_levels_offer_absorb():
    assert "`| w`" in analyse(make_panel(), features=["x", "w"]).results.get_finding("many-dummies").next_step
    assert not analyse(make_panel(), features=["x", "f"], categorical=["f"]).results.get_finding("many-dummies")
    with pytest.raises(InputError, match=r"over 1,000 levels.*`absorb`"):
        analyse(make_panel(row_count=6_000), features=["x", "w"])


def test_small_multiples_draw_each_groups_rows_and_own_curve():
    panel = make_panel(row_count=90).assign(g=["<b>", "$a$", "c"] * 30)
    analysis = analyse(panel, features=["x"], degree={"x": 2}, by="g")
    report = select_sections(analysis, "groups")
    [(_, data)] = report.sections
    assert [group.label for group in data.panels] == ["$a$", "<b>", "c"]
    for group in data.panels:
        rows = panel[panel.g == group.label]
        assert sorted(map(tuple, group.points.T)) == sorted(zip(rows.x, rows.y, strict=True))
        assert group.curve[1] == pytest.approx(np.polyval(np.polyfit(rows.x, rows.y, 2), group.curve[0]))
    assert list(report.figures) == ["groups", "groups-1", "groups-2"]
    assert "&lt;b&gt;" in report.figures["groups"].svg


def test_forest_plot_of_many_groups_counts_those_that_are_fitted():
    panel = make_panel()
    analysis = analyse(panel, features=["x", "z"], by="w")
    fitted_count = (panel.groupby("w").size() >= 3).sum()
    caption = select_sections(analysis, "groups").figures["groups-1"].caption
    assert f"estimated in {fitted_count} of the {panel.w.nunique()} groups" in caption
    assert read_file(analysis, "tables/groups.tex").count("not fitted") == panel.w.nunique() - fitted_count
