"""The numbers and captions that explain a penalised or mini-batch descent."""

import numpy as np
import pytest

from helpers import make_table
from reporting import analyse_table, render_sections, select_sections

TABLE = make_table(12)[["a", "b", "y"]]
TERMS = TABLE[["a", "b"]].to_numpy()
SCALED_MATRIX = np.column_stack([np.ones(12), (TERMS - TERMS.mean(axis=0)) / TERMS.std(axis=0)])


def get_working_data(analysis):
    [(_, data)] = select_sections(analysis, "working").sections
    return data


@pytest.mark.parametrize(
    ("name", "settings"), [("gd", {"descent": {"penalty": 10}}), ("ridge", {"ridge": 10, "headline": "ridge"})]
)
def test_normal_equations_include_the_penalty(name, settings):
    analysis = analyse_table(TABLE, folds=0, **settings)
    penalised, plain = get_working_data(analysis).normal_equations
    matrix, weights, right_side = map(np.array, penalised.matrices)
    assert matrix == pytest.approx(SCALED_MATRIX.T @ SCALED_MATRIX + np.diag([0, 10, 10]))
    assert matrix @ weights == pytest.approx(right_side)
    coefficients = analysis.results.models.to_dict()[name].coefficients
    assert weights[1:, 0] / TERMS.std(axis=0) == pytest.approx([coefficients["a"], coefficients["b"]], rel=1e-6)
    assert plain.penalty == 0
    assert "<mn>10</mn><mi>D</mi>" in render_sections(analysis, "working")


@pytest.mark.parametrize("descent", [{"epochs": 3}, {"steps": 9}, {"steps": 9, "shuffle": False}])
def test_first_mini_batch_steps_follow_from_the_listed_rows(descent):
    analysis = analyse_table(TABLE, folds=0, descent={"batch_size": 5, "learning_rate": 0.1, **descent})
    working, weights = get_working_data(analysis), np.zeros(3)
    assert len(working.descent.early_steps) == 5
    for step, rows in zip(working.descent.early_steps, working.early_batches, strict=True):
        residuals, indices = SCALED_MATRIX @ weights - TABLE["y"].to_numpy(), np.array(rows) - 1
        gradient = 2 * residuals[indices] @ SCALED_MATRIX[indices] / len(rows)
        assert [*step.weights, *step.gradient, step.loss] == pytest.approx([*weights, *gradient, np.mean(residuals**2)])
        weights = weights - 0.1 * gradient
    assert ", ".join(map(str, working.early_batches[0])) in render_sections(analysis, "working")


@pytest.mark.parametrize("penalty", [0, 10])
def test_captions_say_that_scaling_moves_a_penalised_minimum(penalty):
    figures = select_sections(analyse_table(TABLE, folds=0, descent={"penalty": penalty}), "descent").figures
    for name in ("scaling", "path-scaled", "path-unscaled"):
        assert ("scaling moves a penalised minimum" in figures[name].caption) == bool(penalty)
        assert ("has no penalty" in figures[name].caption) == (bool(penalty) and name != "path-scaled")
