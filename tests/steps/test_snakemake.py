"""The workflow under Snakemake's own command line, alone and as a module."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from driving import (
    MODULE_SNAKEFILE,
    QUICK_SHOPS,
    copy_checkout,
    read_output,
    read_results,
    run_slopewise,
    run_snakemake,
)
from helpers import hash_files, make_table, run_command, write_config
from slopewise.ingest import file_ingestion
from slopewise.utils.threads import get_thread_count

USE_CONFIG = ("--configfile", "config.yaml")
COPY_RULE = """
import shutil

rule copy:
    input: "reports/shops/{name}"
    output: "copies/{name}"
    run: shutil.copy(input[0], output[0])
"""


@pytest.fixture(autouse=True)
def _copy_checkout(_create_project):
    copy_checkout()
    make_table().rename(columns={"b": "no"}).to_csv("shops.csv", index=False)
    write_config({"shops": QUICK_SHOPS}, report=False)


def test_dry_run_and_dag_write_nothing_and_a_target_builds_one_dataset():
    assert "closed_form" in run_snakemake("--dry-run")
    assert "digraph" in run_snakemake("--dag")
    assert not Path("reports").exists()
    assert not Path(".slopewise").exists()
    run_snakemake("reports/fridge/tables/metrics.csv", "--config", "report=false")
    assert [path.name for path in Path("reports").iterdir() if path.is_dir()] == ["fridge"]
    assert len(list(Path(".slopewise/files").iterdir())) == 1
    assert "fridge,passed" in read_output("summary.csv")


@pytest.mark.slow
def test_snakemake_report_includes_the_pages():
    write_config({"shops": QUICK_SHOPS})
    run_snakemake(*USE_CONFIG)
    assert "Missing metadata" not in run_snakemake(*USE_CONFIG, "--report", "snakemake.html")
    assert "shops" in Path("snakemake.html").read_text("utf-8")


def test_dry_run_changes_nothing_and_delete_all_keeps_only_untracked_files():
    write_config({"shops": QUICK_SHOPS | {"vary": {"ridge": [1, 2]}, "predict": "shops.csv"}})
    run_snakemake(*USE_CONFIG)
    expected = hash_files(), hash_files(".slopewise")
    write_config({"shops": QUICK_SHOPS | {"test": 0.3}}, "other.yaml")
    assert "prepare" in run_snakemake("--configfile", "other.yaml", "--dry-run")
    run_snakemake(*USE_CONFIG, "--delete-all-output", "--dry-run")
    assert (hash_files(), hash_files(".slopewise")) == expected
    assert "Nothing to be done" in run_snakemake(*USE_CONFIG)
    Path("reports/shops/figures/mine.svg").write_text("mine")
    write_config({"shops": QUICK_SHOPS})  # declares fewer files than were published
    run_snakemake(*USE_CONFIG, "--delete-all")
    assert [Path(name).name for name in hash_files()] == ["mine.svg"]


def test_delete_all_spares_an_untracked_file_at_a_declared_path():
    write_config({"shops": QUICK_SHOPS}, report=False)
    Path("reports/shops").mkdir(parents=True)
    Path("reports/shops/model.json").write_text("mine")
    run_snakemake(*USE_CONFIG, "--delete-all-output")
    assert read_output("shops/model.json") == "mine"


@pytest.mark.parametrize("name", ["tables/coefficients.csv", pytest.param("figures/fit.svg", marks=pytest.mark.slow)])
def test_downstream_rule_is_never_stale_without_metadata(name):
    Path("Snakefile").write_text(MODULE_SNAKEFILE.format(options="") + COPY_RULE)
    copies = []
    for feature in ("a", "no", "a"):
        write_config({"shops": QUICK_SHOPS | {"features": [feature]}}, report=name.endswith(".svg"))
        shutil.rmtree(".snakemake", ignore_errors=True)
        run_snakemake(f"copies/{name}")
        copies.append(Path("copies", name).read_text("utf-8"))
        assert copies[-1] == read_output(f"shops/{name}")
    assert copies[0] == copies[2] != copies[1]
    assert "is not a figure of shops" in run_snakemake("copies/figures/none.svg", expect=1)
    write_config({"shops": QUICK_SHOPS | {"featurs": ["a"]}}, report=False)
    assert "featurs" in run_snakemake(f"copies/{name}", expect=1)


@pytest.mark.parametrize("input_path", ["shops.csv", pytest.param("part/shops.csv", marks=pytest.mark.slow)])
def test_module_prefix_applies_to_output_and_cache(input_path):
    Path("part").mkdir()
    Path("shops.csv").rename(input_path)
    Path("Snakefile").write_text(MODULE_SNAKEFILE.format(options='prefix: "part"'))
    run_snakemake()
    assert Path("part/reports/summary.md").exists()
    assert not Path("reports").exists()
    assert not Path(".slopewise").exists()
    make_table(70).to_csv(input_path, index=False)
    os.utime(input_path, (1, 1))
    run_snakemake()
    assert read_results(out="part/reports")["rows"]["read"] == 70
    assert "Nothing to be done" in run_snakemake()


@pytest.mark.parametrize("directory", ["part", pytest.param(".", marks=pytest.mark.slow)])
def test_module_prefix_locates_templates_and_rebuilds_the_page(directory):
    template = Path(directory, "templates/sections/questions.html")
    template.parent.mkdir(parents=True)
    write_config({"shops": QUICK_SHOPS | {"templates": "templates", "sections": ["questions"]}})
    Path("Snakefile").write_text(MODULE_SNAKEFILE.format(options='prefix: "part"'))
    for heading in ("First draft", "Final version"):
        template.write_text(f"<h2>{heading}</h2>")
        log = run_snakemake()
        assert heading in Path("part/reports/shops/report.html").read_text("utf-8")
    assert "evaluate" in log
    assert "closed_form" not in log


@pytest.mark.slow
def test_module_runs_each_job_in_its_own_process():
    shutil.rmtree("profiles")
    Path("Snakefile").write_text(MODULE_SNAKEFILE.format(options=""))
    run_command("snakemake", "--cores", "2")
    assert "shops,passed" in read_output("summary.csv")


def test_module_input_can_be_made_by_the_parent():
    Path("Snakefile").write_text("""
import shutil
from slopewise.steps.versions import WORKFLOW

module slopewise:
    snakefile: str(WORKFLOW / "Snakefile")
    config: {"report": False, "datasets": {"made": {"path": "made.csv", "target": "y", "features": ["a", False]}}}

use rule * from slopewise as slopewise_*

onstart:
    slopewise.onstart()

rule make:
    output: "made.csv"
    run: shutil.copy("shops.csv", output[0])

rule all:
    default_target: True
    input: rules.slopewise_all.input
""")
    run_snakemake()
    assert "no" in read_results("made")["models"]["ols"]["coefficients"]
    assert "Nothing to be done" in run_snakemake()


def test_job_thread_count_follows_cores(monkeypatch):
    thread_counts, ingest_file = [], file_ingestion.ingest_file

    def record_thread_count(*arguments):
        thread_counts.append(get_thread_count())
        return ingest_file(*arguments)

    monkeypatch.setattr(file_ingestion, "ingest_file", record_thread_count)
    make_table(3000).assign(pad="x" * 700).to_csv("shops.csv", index=False)
    run_snakemake(*USE_CONFIG, "--cores", 3, "--until", "clean")
    assert thread_counts == [3]


def test_rate_limit_timers_do_not_outlive_the_run(monkeypatch):
    timers, start_thread = [], threading.Thread.start
    monkeypatch.setattr(threading.Timer, "start", lambda timer: timers.append(timer) or start_thread(timer))
    run_snakemake(*USE_CONFIG, "--max-jobs-per-timespan", "1000/60s")
    assert {timer.finished.is_set() for timer in timers if timer.interval == 60} == {True}


def test_project_rules_can_use_the_same_wildcard_names():
    with Path("Snakefile").open("a") as file:
        file.write('\nrule mine:\n    output: touch("my/{file}/{key}.{method}")\n')
    run_snakemake("my/deep/notes.txt", *USE_CONFIG)
    assert Path("my/deep/notes.txt").exists()
    assert not Path("reports").exists()


def test_configfile_replaces_the_examples_and_keeps_scalars_as_typed():
    Path("own.yaml").write_text("datasets:\n  own: {path: shops.csv, target: y, features: [no], descent: false}\n")
    run_snakemake("--configfile", "own.yaml", "--config", "out=elsewhere", "report=false")
    assert [path.parent.name for path in Path("elsewhere").glob("*/results.json")] == ["own"]


def test_failures_are_listed_last_and_stop_no_other_dataset():
    datasets = {
        "bad": QUICK_SHOPS | {"target": "yy"},
        "lost": QUICK_SHOPS | {"path": "no.csv"},
        "typo": {"path": "shops.csv", "taget": "y"},
        "unmet": QUICK_SHOPS | {"require": {"cv.rmse": {"max": 1e-6}}},
    }
    write_config(datasets, report=False)
    output = run_snakemake(*USE_CONFIG, expect=1)
    assert set(datasets) <= {line.partition(":")[0] for line in output.splitlines()[-9:]}
    assert "Traceback" not in output
    assert "Error in rule" not in output
    assert Path("reports/unmet/model.json").exists()
    assert "yy" in next(Path(".slopewise/datasets/bad").glob("*/prepare.log")).read_text("utf-8")


def test_invalid_config_exits_2_without_a_traceback():
    Path("config.yaml").write_text("dataset: {}")
    output = run_snakemake(*USE_CONFIG, expect=2)
    assert "from an earlier run" in output
    assert "Traceback" not in output


def test_output_two_levels_up_deletes_nothing_in_the_working_directory():
    Path("a/b/reports/shops").mkdir(parents=True)
    Path("a/b/reports/shops/model.json").write_text("mine")
    write_config(
        {"shops": QUICK_SHOPS | {"path": "../../shops.csv"}}, "a/b/config.yaml", out="../../reports", report=False
    )
    for fold_count in (3, 4):
        run_slopewise("run", "--config", "config.yaml", "--set", f"folds={fold_count}", "--", "--quiet", cwd="a/b")
    assert read_results()["validation"]["folds"] == 4
    assert Path("a/b/reports/shops/model.json").read_text() == "mine"


@pytest.mark.skipif(
    not (shutil.which("sbatch") and os.environ.get("SLOPEWISE_TEST_SLURM")), reason="no Slurm: see docs/scale.md"
)
def test_slurm_runs_a_job_for_each_file():
    table = make_table(600).assign(w=lambda rows: 1 + rows.index % 3, town=lambda rows: rows.index % 40)
    table.to_csv("whole.csv", index=False)
    for index in range(2):
        table[300 * index : 300 * (index + 1)].to_csv(f"part-{index}.csv", index=False)
    settings = {"target": "y", "weights": "w", "errors": {"cluster": "town"}, "derive": {"large": "a > 5"}}
    settings |= {"where": "b < 60", "validation": 0.2, "vary": {"lasso": [0.01, 0.1]}}
    write_config({"parts": {"path": "part-*.csv", **settings}})
    polling_options = (
        "--slurm-no-account --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2"
        " --seconds-between-status-checks 2"
    )
    process = run_command(
        "snakemake", *USE_CONFIG, "--profile", "profiles/slurm", "--cores", "1", *polling_options.split(), timeout=900
    )
    # For each file: clean, summarise, diagnose and three scores. Once: three fits and four other rules.
    assert process.stderr.count("has been submitted with SLURM jobid") == 2 * 6 + 3 + 4
    write_config({"whole": {"path": "whole.csv", **settings}}, "whole.yaml")
    run_slopewise("run", "--config", "whole.yaml", "--no-report")
    sharded, joined = (read_results(name)["models"] for name in ("parts", "whole"))
    for fit in ("ols", "lasso"):
        assert sharded[fit]["coefficients"] == pytest.approx(joined[fit]["coefficients"], rel=1e-9)
        assert sharded[fit]["fold_rmse"] == pytest.approx(joined[fit]["fold_rmse"], rel=1e-9)
    assert sharded["ols"]["t_values"] == pytest.approx(joined["ols"]["t_values"], rel=1e-9)
