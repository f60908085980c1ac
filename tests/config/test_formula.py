"""Parsing formulas, and their place among the settings. No table is read."""

import random
import re

import formulaic
import pytest

from slopewise.config.expressions import format_expression, parse_expression
from slopewise.config.formula import parse_formula
from slopewise.config.formula_terms import lower_formula
from slopewise.config.loading import validate_dataset
from slopewise.config.splines import SplineSpec
from slopewise.config.terms import lower_settings
from slopewise.utils.errors import InputError


def lower(text):
    return lower_formula(parse_formula(text), lambda operand: operand, lambda: ["a", "b", "c"])


def validate(**settings):
    return validate_dataset({"path": "table.csv", **settings}, "config")


@pytest.mark.parametrize(
    ("right_side", "expected"),
    [  # the term labels and intercepts of R 4.6.1
        ("(a+b+c+x)^3", "a b c x a:b a:c a:x b:c b:x c:x a:b:c a:b:x a:c:x b:c:x"),
        ("(a+b)*(c+x)", "a b c x a:c a:x b:c b:x"),
        ("(a+b)/c", "a b a:b:c"),
        ("a*b %in% c", "a b:c a:b:c"),
        ("a*b*c-a:(b+c)", "a b c b:c a:b:c"),
        ("-a+b", "b"),
        ("a:b+c+b:a", "c a:b"),
        ("(a+b):c^2", "a:c b:c"),
        ("a-0", "a"),
        ("0+a+1", "a"),
        ("a-(b-1)", "a"),
        ("a/(b-1)", "0 a a:b"),
    ],
)
def test_operators_expand_as_in_r(right_side, expected):
    assert lower(f"y ~ {right_side}").to_formula() == f"y ~ {' + '.join(expected.split())}"


def test_formula_gives_the_terms_of_the_settings():
    expected = lower_settings(
        "y", "abc", degree={"b": 2}, interactions=["ca"], log="yb", categorical="c", spline={}, intercept=False
    )
    assert lower("log(y) ~ 0 + a + log(b) + I(log(b)**2) + factor(c) + as.factor(c):a") == expected


@pytest.mark.parametrize(
    "text",
    [
        "y ~ 1",
        "log(y / z) ~ 0 + a + log(a) + C(a) + I((a - 5)^2) + poly(log(b + 1), 3)",
        "`it``s y` ~ Sepal.Length + sqrt(yield) + log(`in`) + `2020` + `a ** b`:`c)`",
        "I(y^2) ~ I(zone in ['a)b', \"it's\"] and (not x > -1e-07)) + C(month(day)):I(-a^(-0.5))",
        "y ~ a + ns(a, df=4) + bs(log(b), degree=2, knots=c(1, 2.5), Boundary.knots=c(0, 9))",
    ],
)
def test_formatted_formula_parses_to_the_same_text(text):
    assert lower(text).to_formula() == text


@pytest.mark.parametrize("text", ["a - (b - c) / (a * b)", "(-a) ** b ** 2", "(a < b) < c", "not (a or `x y`) and b"])
def test_formatted_expression_keeps_its_structure(text):
    expression = parse_expression(text)
    assert parse_expression(format_expression(expression)) == expression


def test_spline_arguments_are_positional_or_named():
    [first, second] = parse_formula("y ~ ns(x, 4) + bs(x, knots = 3, degree = 1)").operands
    assert (first.spline, second.spline) == (SplineSpec("ns", df=4), SplineSpec("bs", degree=1, knots=(3,)))


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("y ~ a + open('x.txt', 'w')", "open('x.txt', 'w')", "no function 'open'"),
        ("y ~ I(__import__('os').getcwd())", "I(__import__('os').getcwd())", "no function '__import__'"),
        ("y ~ {a + 1}", "{", "invalid sign"),
        ("y ~ a +", "+", "a term on each side"),
        ("y ~ floor area", "floor area", "backticks"),
        ("y ~ (a + b", "(", "no match"),
        ("y ~ a + `b", "`b", "not closed"),
        ("y ~ a + (1 | g)", "|", "no random effects"),
        ("y ~ (1 | g)", "|", "no random effects"),
        ("y ~ a ~ b", "~", "only once"),
        ("y ~ a + b)", ")", "no match"),
        ("y ~ a + log(b", "(", "not closed"),
        ("y ~ a + ()", "(", "encloses no term"),
        ("y ~ a * * b", "*", "a term on each side"),
        ("~ a", "~", "a term on each side"),
        ("y + a", "y + a", "TARGET ~ TERMS"),
        ("y ~ a %o% b", "%o%", "no such operator"),
        ("y ~ a^2^b", "^", "whole number"),
        ("y ~ a | firm[year]", "firm[year]", "slopes are not absorbed"),
        ("y ~ " + "(" * 5_000 + "a" + ")" * 5_000, "y ~ " + "(" * 36, "nested too deeply"),
        ("y ~ a > 3", ">", "use I()"),
        ("y ~ a + 1/b", "/", "I(1 / x)"),
        ("y ~ 2 * a", "2", "expected a column"),
        ("y ~ a^0.5", "^", "whole number"),
        ("y:z ~ a", "y:z", "invalid syntax"),
        ("y ~ poly(a, 31)", "poly(a, 31)", "from 1 to 30"),
        ("y ~ poly(a, 2, raw=FALSE)", "poly(a, 2, raw=FALSE)", "raw powers"),
        ("y ~ sqrt(poly(a, 2))", "sqrt(poly(a, 2))", "inside another function"),
        ("y ~ a | log(firm)", "log(firm)", "only columns"),
        ("y ~ (" + "+".join(f"x{index}" for index in range(40)) + ")^20", "^", "the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_mistake_is_marked_at_its_position(text, marked, message):
    with pytest.raises(InputError) as error:
        validate(formula=text)
    problem, excerpt, marker = str(error.value).split("\n")
    assert problem.startswith("config: formula: ") and message in problem
    assert excerpt[slice(*re.search(r"\^+$", marker).span())] == marked


def test_sum_of_two_thousand_columns_is_parsed():
    text = "y ~ " + " + ".join(f"x{index}" for index in range(2_000))
    assert lower(text).to_formula() == text


@pytest.mark.parametrize(
    "setting",
    [{"target": "y"}, {"features": "a"}, {"degree": {"a": 2}}, {"log": "a"}, {"intercept": True}, {"absorb": "b"}],
)
def test_formula_beside_a_setting_that_it_replaces_is_rejected(setting):
    with pytest.raises(InputError, match=f"formula replaces {next(iter(setting))}"):
        validate(formula="y ~ a", **setting)


def test_dumped_settings_validate_to_the_same_config():
    config = validate(formula="log(y) ~ a + C(k) | firm + `fiscal year`")
    assert (config.rows.target, config.model.terms.absorb) == ("y", ["firm", "fiscal year"])
    assert validate(**config.model_dump(mode="json")).model_dump() == config.model_dump()


def test_only_a_column_that_is_always_in_c_is_read_as_labels():
    assert validate(formula="y ~ C(a) + C(b) + sqrt(b) + . - a").ingest.labels == ["a"]
    assert validate(vary={"formula": ["y ~ C(a)", "y ~ a"]}).ingest.labels == []


def test_compared_formula_replaces_the_inherited_terms():
    models = validate(
        target="y",
        degree={"a": 2},
        reference={"zone": "north"},
        compare={"settings": None, "small": {"formula": "log(y) ~ a"}, "all": {"formula": "y ~ ."}},
    ).models
    assert [(model.terms.degree, list(model.terms.reference)) for model in models.values()] == [
        ({"a": 2}, ["zone"]),
        ({}, []),
        ({}, ["zone"]),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"formula": "sqrt(y) ~ a"}, "share the target 'y'"), ({"degree": {"a": 2}}, "formula replaces degree")],
)
def test_compared_model_that_contradicts_the_formula_is_rejected(entry, message):
    with pytest.raises(InputError, match=message):
        validate(formula="y ~ a", compare={"first": None, "second": entry})


def generate_terms(rng, depth):
    """Return random terms, with only some parentheses, so that the precedence of the operators matters."""
    if not depth or rng.random() < 0.15:
        return rng.choice("abcdefg")
    left, right = generate_terms(rng, depth - 1), generate_terms(rng, depth - 1)
    text = f"{left}{rng.choice(['+', ' + ', ' - ', '*', ' : ', '/'])}{right}"
    return rng.choice([text, text, f"({text})", f"(({text})^2)", f"(({text}) ** 3)"])


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_expand_as_in_formulaic(seed):
    rng, compared_count = random.Random(seed), 0
    for _ in range(60):
        text = f"y ~ {rng.choice(['', '0 + ', '-1 + '])}h + {generate_terms(rng, 3)}{rng.choice(['', ' - 1', ' + 1'])}"
        try:
            actual = {frozenset(term.columns or "1") for term in lower(text).terms}
        except ValueError as error:  # as in (a - a):b
            assert "needs a column on each side" in str(error)
            continue
        assert actual == {frozenset(map(str, term.factors)) for term in formulaic.Formula(text).rhs}, text
        compared_count += 1
    assert compared_count > 40


@pytest.mark.parametrize(("text", "expected"), [("a + -1", "0 + a"), ("a - -1", "a"), ("a + -b + c", "a + c")])
def test_sign_can_follow_an_operator(text, expected):
    assert lower(f"y ~ {text}").to_formula() == f"y ~ {expected}"
