"""The numbers in the answer, the equation and the requirement sentences equal those of the results."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

import slopewise
from helpers import ROOT, fit_and_write_outputs, make_table
from sentences import NOISE, NUMBER, X, Z, parse_number
from simulation import make_misspecified_case
from slopewise.narrative import answer
from slopewise.narrative.effects import describe_effects
from slopewise.narrative.equation import format_equation, get_equation_note, split_equation


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
@pytest.mark.parametrize("settings", [{}, {"ridge": 1e-3, "headline": "ridge"}])
def test_printed_equation_reproduces_predictions(degree, settings):
    year = np.linspace(1950, 2020, 300).round(1)
    rows = pd.DataFrame({"year": year, "y": 60 + 0.3 * (year - 2000) - 0.004 * (year - 2000) ** 2 + NOISE})
    run = slopewise.fit(rows, "y", degree={"year": degree}, **settings)
    printed = sum(
        parse_number(sign + size) * year ** int(name.partition("^")[2] or bool(name))
        for sign, size, name in split_equation(run.results)[0]
    )
    assert abs(printed - run.predict(rows)["prediction"]).max() <= 0.01 * run.results.headline_fit.metrics["train"].rmse


def test_exact_equation_has_minimal_digits():
    assert format_equation(slopewise.fit(pd.DataFrame({"x": X, "y": 2 - 0.5 * X}), "y").results) == "y = 2 − 0.5 × x"


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))])
def test_answer_quotes_headline_metrics_in_target_units(seed):
    rows, settings = make_misspecified_case(seed)
    results = slopewise.fit(rows, "y", **settings).results
    split = next(split for split in ("test", "validation", "cv") if split in settings or split == "cv")
    metrics, text = (
        results.models.to_dict()[settings.get("headline", "ols")].in_units[split],
        answer.describe_quality(results),
    )
    stated = re.search(rf"misses y by ({NUMBER}) .* is ({NUMBER}), against ({NUMBER})", text).groups()
    mae, rmse, baseline = (parse_number(number.rstrip(",")) for number in stated)
    assert [mae, rmse, baseline] == pytest.approx(
        [metrics.mae, metrics.rmse, results.baseline.in_units[split].rmse], rel=0.006
    )
    if share := re.search(rf"({NUMBER})%", text):
        assert parse_number(share[1]) == pytest.approx(100 * (1 - (rmse / baseline) ** 2), abs=2)
    assert bool(share) == (rmse < baseline)


def test_terminal_has_model_choice_and_advice():
    rows = pd.DataFrame({"x": X, "z": Z, "y": X * Z + NOISE})
    *_, best_settings, last_line = repr(slopewise.fit(rows, "y")).splitlines()
    assert best_settings.strip() == "interactions: [[x, z]]"
    assert "1 more piece of advice" in last_line
    assert "was chosen because" in repr(slopewise.fit(rows, "y", vary={"degree": {"x": [1, 2]}}))


def test_only_completed_checks_are_listed():
    few = answer.describe_passed_checks(
        slopewise.fit(pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 2.1, 2.9, 4]}), "y").results
    )
    assert "too few rows to check" in few
    assert "overfitting" in answer.describe_passed_checks(slopewise.fit(make_table(), "y").results)
    assert "overfitting" not in answer.describe_passed_checks(slopewise.fit(make_table(), "y", folds=0).results)


def test_analysis_page_quotes_actual_output():
    page = (ROOT / "docs/analysis.md").read_text("utf-8")
    settings = yaml.safe_load(re.search("<<'END'\n(.*?)END", page, re.DOTALL)[1])["datasets"]["rents"]
    path = ROOT / settings.pop("path")
    flats = slopewise.fit(path, "Rent", where=settings["where"], exclude="Use")
    fit_and_write_outputs(path=path, **settings)
    analysis = fit_and_write_outputs.analysis
    stated = " ".join([repr(flats), *describe_effects(analysis.chosen_model.diagnostics, analysis.results)])
    _, advice, effects = re.findall("```text\n(.*?)```", page, re.DOTALL)
    for quoted in (advice, effects):
        assert " ".join(quoted.split()) in " ".join(stated.split())


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1121.8739, 63770.42801, "1,121.87 to 63,770.43"),
        (1905, 2021, "1905 to 2021"),
        (-25000, 0.00123456789, "-25,000 to 0.00123457"),
        (51.5091231, 51.5091289, "51.50912 to 51.50913"),
        (1e6 + 0.001, 1e6 + 0.004, "1,000,000.001 to 1,000,000.004"),
    ],
)
def test_range_endpoints_are_distinct(low, high, expected):
    results = fit_and_write_outputs(pd.DataFrame({"x": np.linspace(low, high, len(Z)), "y": Z}))
    assert results["data"]["columns"][0]["range"] == expected


def test_date_unit_is_noted_only_for_numeric_date_terms():
    table = make_table(200).assign(sold=pd.date_range("2020-01-01", periods=200, freq="5D"))

    def get_note(**settings):
        return get_equation_note(slopewise.fit(table, "y", **settings).results)

    assert not get_note(derive={"sold_month": "month(sold)"}, features=["a", "sold_month"])
    assert get_note(features=["a"], interactions=[["a", "sold"]]) == "sold is in days since 1970-01-01."


@pytest.mark.parametrize("slope", [89597.90954, 1.16640004, 123456789.25])
@pytest.mark.parametrize("relative_offset", [-2e-9, -1e-10, 1e-10, 2e-9])
def test_requirement_sentence_has_enough_digits(slope, relative_offset):
    bound = float(f"{slope * (1 + relative_offset):.14g}")
    for bounds in ({"min": bound}, {"near": bound, "within": float(f"{slope * 1e-9:.1g}")}):
        run = slopewise.fit(pd.DataFrame({"x": Z, "y": slope * Z}), "y", require={"coefficients.x": bounds})
        [requirement] = run.results.requirements
        formatted, *limits = map(
            float, re.findall(r"\d[\d.]*(?:e-\d+)?", answer.describe_requirement(requirement).removesuffix("."))
        )
        assert limits[-1] == bound
        assert requirement.met == (formatted >= bound if "min" in bounds else abs(formatted - bound) <= limits[0])
