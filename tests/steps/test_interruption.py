"""Signals, locks and worker processes, with real processes."""

import os
import re
import shutil
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from driving import (
    ENDLESS_SHOPS,
    QUICK_SHOPS,
    RUN_CONFIG,
    RUN_WITHOUT_REPORT,
    copy_checkout,
    posix_only,
    run_file,
    run_slopewise,
    run_snakemake,
    start_process,
)
from helpers import hash_files, run_command, write_config
from slopewise.steps.workers import PoolStoppedError, WorkerPool
from slopewise.utils.errors import InputError, SystemFaultError

SLOPEWISE = ["slopewise", *RUN_WITHOUT_REPORT]
SNAKEMAKE = ["snakemake", "--cores", "2", "--configfile", "config.yaml", "--config", "report=false"]
READING, FITTING = ".slopewise/files/*/blocks/0.*", ".slopewise/datasets/shops/*/design-0/gd-*"
PROGRESS_LINE = re.compile(r"shops[\w.]*: [\w ,;:]+")
KILL_SIGNAL = signal.SIGKILL if os.name == "posix" else signal.SIGTERM
# Runs a module and, once it is fitting, calls what a Windows console calls on Ctrl-C, likewise from a new thread.
CTRL_C_SCRIPT = """
import ctypes, glob, runpy, sys, threading, time

def press():
    while not glob.glob(".slopewise/datasets/shops/*/design-0/gd-*"):
        time.sleep(0.1)
    time.sleep(5)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # a CI job may have been started with Ctrl-C ignored
    ctypes.windll.kernel32.CtrlRoutine(0)

threading.Thread(target=press, daemon=True).start()
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__")
"""
slow_case = partial(pytest.param, marks=pytest.mark.slow)


def list_surviving(processes):
    """Return the `processes` that still run after a timeout. In a container, an orphan can remain a zombie."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while (processes := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return processes


def test_concurrent_run_is_refused_and_kill_leaves_no_lock_or_worker():
    copy_checkout()
    write_config({"shops": ENDLESS_SHOPS})
    Path("elsewhere").mkdir()
    with start_process(*SLOPEWISE, wait_for=FITTING) as process:
        children = psutil.Process(process.pid).children()
        assert "Another run" in run_slopewise(*RUN_CONFIG, expect=4).stderr
        assert "Another run" in run_snakemake("--configfile", "config.yaml", expect=4)
        assert "Another run" in run_file("../shops.csv", "--out", "../reports", cwd="elsewhere", expect=4).stderr
    assert children
    assert not list_surviving(children)
    write_config({"shops": QUICK_SHOPS})
    run_slopewise(*RUN_WITHOUT_REPORT)


@posix_only
@pytest.mark.parametrize(
    ("command", "signal_number", "wait_for", "exit_code"),
    [
        (SLOPEWISE, signal.SIGINT, FITTING, 130),
        (SLOPEWISE, signal.SIGTERM, READING, 143),
        (SNAKEMAKE, signal.SIGINT, FITTING, 1),
        slow_case(SLOPEWISE, signal.SIGINT, READING, 130),
        slow_case(SLOPEWISE, signal.SIGTERM, FITTING, 143),
        slow_case(SLOPEWISE, signal.SIGINT, ".slopewise", 130),
        slow_case(SNAKEMAKE, signal.SIGINT, READING, 1),
    ],
)
def test_signal_ends_the_run_and_its_workers(command, signal_number, wait_for, exit_code):
    copy_checkout()
    write_config({"shops": ENDLESS_SHOPS})
    if wait_for == READING:
        header, rows = Path("shops.csv").read_text().split("\n", 1)
        Path("shops.csv").write_text(f"{header}\n{rows * 20_000}")
    with start_process(*command, wait_for=wait_for) as process:
        children = psutil.Process(process.pid).children()
        process.send_signal(signal_number)
        stderr = process.communicate(timeout=60)[1]
    assert process.returncode == exit_code
    messages = [line for line in stderr.splitlines() if line and not PROGRESS_LINE.fullmatch(line)]
    assert command is SNAKEMAKE or len(messages) == 1, stderr
    assert children
    assert not list_surviving(children)
    assert not Path("reports").exists()


@pytest.mark.parametrize(
    ("signal_number", "wait_for"),
    [
        (KILL_SIGNAL, "reports/shops/slopewise-files.json"),
        slow_case(KILL_SIGNAL, ".slopewise/files/*/blocks"),
        slow_case(signal.SIGTERM, ".slopewise/datasets/shops/staged/results.json"),
    ],
)
def test_interrupted_run_can_be_resumed(signal_number, wait_for):
    with start_process(*SLOPEWISE, wait_for=wait_for) as process:
        process.send_signal(signal_number)
        process.communicate(timeout=60)
    run_slopewise(*RUN_WITHOUT_REPORT)
    shutil.rmtree(".slopewise")
    run_slopewise(*RUN_WITHOUT_REPORT, "--out", "fresh")
    assert hash_files() == hash_files("fresh")


@pytest.mark.skipif(os.name != "nt", reason="needs a Windows console")
@pytest.mark.parametrize(("command", "exit_code"), [(SLOPEWISE, 130), (SNAKEMAKE, 1)])
def test_ctrl_c_in_a_windows_console(command, exit_code):
    copy_checkout()
    write_config({"shops": ENDLESS_SHOPS})
    run_command(sys.executable, "-c", CTRL_C_SCRIPT, *command, expect=exit_code, timeout=200)


def test_pool_propagates_errors_and_replaces_a_killed_worker():
    def raise_input_error():
        raise InputError("bad cell")

    pool = WorkerPool(thread_count=3, preload_report=False)
    try:
        assert pool.call(lambda: sys.modules["polars"].thread_pool_size()) == 3
        assert not pool.call(lambda: "numpy.f2py.rules" in sys.modules)
        assert pool.call(lambda: callable(sys.modules["numpy"].testing.assert_allclose))
        with pytest.raises(InputError, match="bad cell"):
            pool.call(raise_input_error)
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            pool.call(lambda: 1 / 0)
        first_pid = pool.call(os.getpid)
        with pytest.raises(SystemFaultError, match="memory"):
            pool.call(partial(os.kill, first_pid, KILL_SIGNAL))
        assert pool.call(os.getpid) != first_pid
    finally:
        pool.stop()
    with pytest.raises(PoolStoppedError):
        pool.call(os.getpid)
