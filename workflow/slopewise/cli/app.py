"""The `slopewise` command. Each subcommand imports its own libraries, so that the others start quickly."""

import atexit
import difflib
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

import slopewise
from slopewise.steps.failures import exit_on_error
from slopewise.steps.workers import WorkerPool
from slopewise.utils.errors import InputError
from slopewise.utils.threads import get_thread_count

app = typer.Typer(
    help="From a raw CSV to a linear regression that people understand and trust.",
    epilog=(
        "Exit codes: 0 done; 1 a bug in Slopewise or Snakemake; 2 bad input; 3 an unmet `require`; "
        "4 a full disk, an unwritable directory or a concurrent run; 130 or 143 interrupted."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as read.decimal=, (may be repeated)."),
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"slopewise {slopewise.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declare the options that precede a subcommand."""


def _parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    from slopewise.config.base import merge_mappings
    from slopewise.config.loading import parse_override

    return reduce(merge_mappings, map(parse_override, assignments or []), {})


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]", help="The table, or its several files.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    formula: Annotated[str | None, typer.Option(help="The model, such as 'y ~ a * b', instead of --target.")] = None,
    config: Annotated[Path | None, typer.Option(help="A config file, instead of FILE and --target.")] = None,
    out: Annotated[str | None, typer.Option(help="The output directory.  [default: reports]")] = None,
    name: Annotated[str | None, typer.Option(help="The report's subdirectory.  [default: FILE's name]")] = None,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Write the results, model, tables and summaries, but no page or figure.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Fit, evaluate and report. Arguments after -- go to Snakemake."""
    _reject_unknown_options(files or [], [flag for option in context.command.params for flag in option.opts])
    with ExitStack() as stack:
        pool = WorkerPool(get_thread_count(), preload_report=not no_report)
        if not context.obj:
            stack.enter_context(_exit_on_signal(pool))
            stack.callback(pool.stop)
            if not Path(".slopewise").exists():  # a first run certainly has jobs, so a worker can start at once
                pool.start(may_fork=True)
        from slopewise.cli.run import run_with_arguments, run_workflow
        from slopewise.cli.settings import build_settings

        options = ({"out": out} if out else {}) | ({"report": False} if no_report else {})
        model = {key: value for key, value in (("target", target), ("formula", formula)) if value is not None}
        settings = build_settings(files, model, name, config, _parse_overrides(overrides), options)
        exit_code = run_with_arguments(*settings, context.obj) if context.obj else run_workflow(*settings, pool)
    raise typer.Exit(exit_code)


def _reject_unknown_options(arguments: list[str], known_options: list[str]) -> None:
    """Raise InputError for an option among the positional `arguments`. For a setting, give the equivalent --set."""
    for index, argument in enumerate(arguments):
        if not argument.startswith("-") or argument == "-":
            continue
        from slopewise.cli.settings import suggest_override

        option, _, value = argument.partition("=")
        values = [value] if value else arguments[index + 1 :]
        if override := suggest_override(option.lstrip("-").replace("-", "_"), values):
            hint = f'It is a setting: write --set "{override}".'
        elif matches := difflib.get_close_matches(option, known_options, n=1, cutoff=0.75):
            hint = f"Did you mean {matches[0]}?"
        else:
            hint = "See `slopewise run --help`."
        raise InputError(f"There is no option {option}. {hint}")


@contextmanager
def _exit_on_signal(pool: WorkerPool) -> Iterator[None]:
    """Turn SIGINT and SIGTERM into SystemExit, with the exit code that a shell reports for the signal."""
    exit_codes = []

    def handle_signal(signal_number: int, _frame: object) -> None:
        exit_codes.append(128 + signal_number)
        pool.is_stopped = True  # ends the run even if the exception is raised in a finalizer, which discards it
        raise SystemExit

    previous_handlers = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if exit_codes:
            print("\nInterrupted. Run the same command again to finish.", file=sys.stderr)
            raise SystemExit(exit_codes[0])


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model.json.")],
    rows: Annotated[Path, typer.Argument(help="A table with the model's features; - for standard input.")],
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    overrides: Overrides = None,
) -> None:
    """Predict for new rows, with intervals, as CSV."""
    from slopewise.cli.predict import write_predictions

    write_predictions(model, rows, None if str(out) == "-" else out, _parse_overrides(overrides))


@app.command()
def init(directory: Annotated[Path, typer.Argument(help="Where to create the project.")]) -> None:
    """Create a project of your own, which builds with `snakemake --cores 4`."""
    from slopewise.cli.init import create_project

    create_project(directory)
    print(f"Created a project in {directory}. Go there, and run: snakemake --cores 4")


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="An output directory, or one data set's directory.")],
    new: Annotated[Path, typer.Argument(help="Another one.")],
) -> None:
    """Print, as Markdown, what changed between two runs."""
    from slopewise.output.loading import load_run_results
    from slopewise.report.diff import render_diff

    print(render_diff(load_run_results(old), load_run_results(new)), end="")


def run_command(arguments: list[str]) -> None:
    """Run the command line `arguments`, and raise SystemExit with its exit code."""
    snakemake_arguments = []
    if arguments[:1] == ["run"] and "--" in arguments:  # Typer would parse what follows as more files
        index = arguments.index("--")
        arguments, snakemake_arguments = arguments[:index], arguments[index + 1 :]
    with exit_on_error():
        app(arguments, obj=snakemake_arguments, prog_name="slopewise", windows_expand_args=False)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # further threads would not be used
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # the search reads the metadata of every installed package
    os.environ["PYTHONSAFEPATH"] = "1"  # a random.py in the working directory must not shadow a worker's imports
    if sys.platform != "win32" and sys.argv[1:2] == ["predict"]:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # exit silently under `| head`, as other commands do
    atexit.register(gc.freeze)  # skips the final collection of every imported object
    run_command(sys.argv[1:])
