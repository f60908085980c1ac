"""Reading YAML, validating data sets, and the generated JSON Schema."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml

from helpers import ROOT
from slopewise.config.dataset import DatasetConfig
from slopewise.config.directory_names import derive_dataset_name
from slopewise.config.estimators import DescentConfig
from slopewise.config.json_schema import build_json_schema
from slopewise.config.loading import parse_override, read_yaml, validate_config, validate_dataset, validate_each_dataset
from slopewise.config.reader import ReaderConfig
from slopewise.utils.errors import InputError

MINIMAL = {"path": "x.csv", "target": "y"}


def load_config(text):
    Path("config.yaml").write_text(text, "utf-8")
    return validate_config(read_yaml(Path("config.yaml")), "config.yaml")


def load_dataset(settings):
    return load_config(f"datasets:\n  d: {{path: x.csv, target: y, {settings}}}").datasets["d"]


def test_scalars_are_not_converted_by_yaml():
    config = load_dataset(
        "features: [no, 007, 1.10, 2015], descent: {learning_rate: 1e-3}, predict: [{no: yes}], huber: yes"
    )
    assert config.model.terms.features == ["no", "007", "1.10", "2015"]
    assert config.model.descent.learning_rate == 0.001
    assert config.predict == [{"no": "yes"}]
    assert config.model.huber is True


def test_flat_settings_are_grouped_and_round_trip():
    config = load_dataset("read: {decimal: ','}, folds: 3, title: T, log: y, vary: {ridge: [1, 2]}")
    assert (config.reader.decimal, config.rows.folds, config.report.title) == (",", 3, "T")
    assert [model.terms.log for model in config.models.values()] == [["y"], ["y"]]
    dumped = config.model_dump(mode="json")
    assert dumped.keys() == DatasetConfig.get_settings().keys()
    assert DatasetConfig.model_validate(dumped) == config


def test_select_model_drops_the_comparison():
    selected = load_dataset("seed: 4, compare: {plain: null, ridged: {ridge: 2}}").select_model("ridged")
    assert selected == load_dataset("seed: 4, ridge: 2, headline: ridge")
    assert list(selected.models) == [""]


def test_defaults_merge_recursively():
    config = load_config("defaults: {target: y, descent: {steps: 5}}\ndatasets: {d: {path: x, descent: {cost: sse}}}")
    assert config.datasets["d"].model.descent == DescentConfig(steps=5, cost="sse")


def test_invalid_dataset_does_not_affect_the_others():
    datasets = {"first": MINIMAL, "typo": MINIMAL | {"fold": 3}, "scalar": "x.csv", "last": MINIMAL}
    config, errors = validate_each_dataset({"datasets": datasets, "out": "elsewhere"}, "config")
    assert (list(config.datasets), config.out) == (["first", "last"], "elsewhere")
    assert [str(error).split(": ")[1] for error in errors.values()] == ["datasets.typo.fold", "datasets.scalar"]
    with pytest.raises(InputError, match="outt"):
        validate_each_dataset({"datasets": datasets, "outt": "elsewhere"}, "config")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("descent: {learnig_rate: 1}", "d.descent.learnig_rate: .* Did you mean 'learning_rate'"),
        ("learning_rate: 1", "belongs under `descent`"),
        ("scaling: standrd", "d.scaling: .* Did you mean 'standard'"),
        ("descent: {learning_rate: -1}", "greater than 0, or 'auto', but got '-1'"),
        ("descent: {learning_rate: .nan}", "learning_rate"),
        ("descent: {steps: 1000000000000}", "10000000"),
        ("descent: {stop: {gradient: 1}}", "gradient_norm"),
        ("require: {cv.rsme: {max: 1}}", "cv.rmse"),
        ("require: {cv.r2: {}}", "min, max"),
        ("require: {cv.r2: {minn: 1}}", "Did you mean 'min'"),
        ("test: 20", "fraction"),
        ("folds: 1", "2 or more"),
        ("folds: many", "d.folds: expected a whole number"),
        ("huber: perhaps", "d.huber: expected true or false, but got 'perhaps'"),
        ("features: []", "d.features: expected 1 or more entries"),
        ("interactions: [[a]]", "expected 2 or more entries"),
        ("degree: 2", "d.degree: expected a mapping"),
        ("read: {encoding: klingon}", "cp1252"),
        ("order_by: a, group_by: b", "d: order_by and group_by"),
        ("target: z", "given twice"),
        ("descent: {lr: 1}", "Did you mean 'learning_rate'"),
        ("descent: {optimizer: adam}", "Did you mean 'optimiser'"),
        ("ridge: {alpha: 1}", "Did you mean 'penalty'"),
        ("iterations: 5", "'steps', under `descent`"),
        ("ridge: -1", "greater than or equal to 0"),
        ("ridge: true", "d.ridge.penalty: expected a number, or 'auto'"),
        ("test: {fraction: 2}", "d.test.fraction: expected a number less than 1"),
        ("errors: hc2", "'hc1'"),
        ("descent: {steps: 5, epochs: 2}", "epochs"),
        ("descent: {stop: {patience: 5}}", "validation"),
        ("compare: {m: {descent: {stop: {patience: 5}}}}", "model 'm': .*validation"),
        ("compare: {m: {descent: {step: 5}}}", "d.compare.m.descent.step: .* Did you mean 'steps'"),
        ("compare: {m: {degre: {a: 2}}}", "d.compare.m.degre: .* Did you mean 'degree'"),
        ("compare: {m: {folds: 3}}", "model 'm' sets folds"),
        ("headline: ridge", "`ridge: auto`"),
        ("rows: {folds: 3}", "there is no setting 'rows'"),
        ("reader: {header: true}", "there is no setting 'reader'"),
        ("float: 1", "there is no setting 'float'"),
        ("logistic: true", r"there is no setting 'logistic'\.$"),
        ("derive: {z: '`a b`.mean()'}", r"'`a b`\.mean\(\)' is not allowed"),
    ],
)
def test_invalid_setting_gives_one_line_without_internal_names(settings, expected):
    with pytest.raises(InputError, match=expected) as error:
        load_dataset(settings)
    assert not re.search(r"\n|<\w+>|Config\b|Input should|Value error|after validation|_quoted", str(error.value))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("\tpath: x.csv\n\ttarget: y", "line 3: .* tab"),
        ("    path: x.csv\n    target:\ty", "line 4: .* tab"),
        ('    path: "C:\\Users\\me\\x.csv"\n    target: y', "line 3: .*single quotes"),
        ('    path: "C:\\data\\x.csv"\n    target: y', "line 3: .*single quotes"),
        ('    path: "data\\new.csv"\n    target: y', "d.path.*single quotes"),
        ('    path: x.csv\n    target: y\n    test: "data\\test.csv"', "d.test: .*single quotes"),
        ("    path:x.csv\n    target: y", "line 3: .*`path: x.csv`"),
        ("    target: y\n    path:x.csv\n", "line 4: .*`path: x.csv`"),
        ("    target: y\n    path:x.csv\n\n    # folds\n    folds: 3", "line 4: .*`path: x.csv`"),
        ("    path:x.csv\n    target:y", "`path: x.csv`"),
        ("    {path:x.csv, target: y}", "`path: x.csv`"),
    ],
)
def test_yaml_typing_mistake_names_its_fix(lines, expected):
    with pytest.raises(InputError, match=expected):
        load_config(f"datasets:\n  d:\n{lines}")


@pytest.mark.parametrize("name", ["../up", "a/b", "..", "index.html", "junit.xml", "{x}", ""])
def test_unsafe_dataset_name_is_rejected(name):
    with pytest.raises(InputError, match="directory name"):
        validate_config({"datasets": {name: MINIMAL}}, "config")


def test_scientific_integers_and_chained_merge_keys():
    config = load_config(
        "datasets:\n  a: &a {path: x, target: y, descent: {steps: 1e4}}\n"
        "  b: &b {<<: *a, target: z}\n  c: {<<: *b, path: w}"
    ).datasets["c"]
    assert (config.model.descent.steps, config.rows.target) == (10_000, "z")


def test_recursive_alias_is_rejected():
    with pytest.raises(InputError, match="limit"):
        load_config("datasets: &loop [*loop]")


def test_parse_override():
    assert parse_override("read.decimal=,") == {"read": {"decimal": ","}}
    assert parse_override("features=[no, b]") == {"features": ["no", "b"]}


def test_derive_dataset_name():
    assert list(map(derive_dataset_name, ["a/b {c}.csv.gz", ".csv", "part-*.csv"])) == ["b _c_", "_csv", "part-"]
    windows_names = {"a:b|c.csv": "a_b_c", "con.csv": "con_", "Aux.2024.csv": "Aux_.2024", "end..csv": "end_"}
    assert {file: derive_dataset_name(f"data/{file}") for file in windows_names} == windows_names


def test_json_schema_is_current_and_flat():
    schema = json.loads((ROOT / "workflow/schemas/config.schema.json").read_text("utf-8"))
    assert schema == build_json_schema(), "run `make schema`"
    assert schema["$defs"]["DatasetConfig"]["properties"].keys() == DatasetConfig.get_settings().keys()
    validator = jsonschema.Draft202012Validator(schema)
    for path in ("config/config.yaml", "workflow/slopewise/scaffold/config/config.yaml"):
        validator.validate(yaml.safe_load((ROOT / path).read_text("utf-8")))
    assert not validator.is_valid({"datasets": {"d": {"taget": "y"}}})


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    keys = [key for section in (DatasetConfig, ReaderConfig, DescentConfig) for key in section.get_settings()]
    assert [key for key in keys if not re.search(rf"`(\w+\.)?{key}[`.]", page)] == []


def test_removed_feature_loses_its_inherited_settings():
    config = load_dataset(
        "degree: {b: 2}, log: [y, b], "
        "compare: {small: {features: [a], degree: {a: 3}}, full: {degree: {a: 3}}, other: {exclude: b}}"
    )
    assert [model.terms.degree for model in config.models.values()] == [{"a": 3}, {"b": 2, "a": 3}, {}]
    assert [model.terms.log for model in config.models.values()] == [["y"], ["y", "b"], ["y"]]


@pytest.mark.parametrize("flag", [True, False])
def test_boolean_is_not_a_penalty(flag):
    with pytest.raises(InputError, match=r"ridge: .*auto"):
        validate_dataset(MINIMAL | {"ridge": flag}, "config")


def test_vary_accepts_an_array():
    config = validate_dataset(MINIMAL | {"vary": {"ridge": np.logspace(-1, 1, 3)}}, "config")
    assert [model.ridge.penalty for model in config.models.values()] == [0.1, 1, 10]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("test: *.csv", "line 4: not valid YAML: a value starts with a character that YAML reserves"),
        ("where: `a b` > 3", "Put the value in single quotes"),
        ("title: Lab 1: ads", "put quotes around a value with a colon"),
        ("features: [a, b", "line 4: not valid YAML: the [ is not closed"),
        ("test:/data/test.csv", "`test: /data/test.csv`"),
        ("degree: {x:2}", "`x: 2`"),
        ("degree: 2", "For example: `degree: {area: 2}`"),
        ("interactions: [a, b]", "interactions, entry 2: expected a list"),
    ],
)
def test_typing_mistake_gets_its_correction(line, expected):
    Path("config.yaml").write_text(f"datasets:\n  d:\n    path: a.csv\n    {line}\n    target: y\n")
    with pytest.raises(InputError, match=re.escape(expected)):
        validate_config(read_yaml(Path("config.yaml")), "config.yaml")
