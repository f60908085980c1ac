"""The implementation of `slopewise.fit`: it validates the arguments and runs the pipeline in memory."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from slopewise.api.arrays import join_arrays
from slopewise.api.run import FittedRun
from slopewise.config.directory_names import derive_dataset_name
from slopewise.config.loading import validate_dataset
from slopewise.config.paths import expand_patterns, format_display_path, format_path_settings
from slopewise.pipeline.analysis import Analysis
from slopewise.pipeline.stages import fit_models
from slopewise.readers.table_input import NamedTable, TableInput
from slopewise.utils.errors import InputError, describe_working_directory
from slopewise.utils.strings import match_names
from slopewise.utils.threads import limit_threads
from slopewise.utils.versions import get_versions

# The settings that accept a frame, each with the name that stands for it in the config and in messages.
_FRAME_NAMES = {"path": "the frame"} | {key: f"the {key} frame" for key in ("validation", "test", "predict")}


def fit_table(table: Any, target: Any, settings: dict[str, Any]) -> FittedRun:
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    index, array_columns = None, None
    if not (target is None or np.isscalar(target)):
        table, array_columns, settings = join_arrays(table, target, settings)
        target = settings.pop("target", None)
    if isinstance(table, pd.DataFrame | pl.DataFrame):
        index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))
    try:
        with limit_threads():
            return FittedRun(build_analysis(table, target, settings), index, array_columns)
    except InputError as error:
        if isinstance(error.__context__, FileNotFoundError):
            error.add_note(describe_working_directory())
        raise


def _is_formula(target: Any, table: Any, settings: dict[str, Any]) -> bool:
    """Return whether `target` has a tilde and is not the name of a column."""
    if not (isinstance(target, str) and "~" in target):
        return False
    if isinstance(table, pd.DataFrame | pl.DataFrame):
        names = list(map(str, table.columns))
    else:
        config = validate_dataset({"path": table, "target": target, "read": settings.get("read", {})}, "slopewise.fit")
        paths = expand_patterns(config.path)
        path, name = Path(paths[0]).expanduser(), format_display_path(Path(paths[0]).expanduser(), paths)
        with TableInput(path, name, config.reader, [target], is_hashed=False).open() as source:
            names = source.layout.names
    return not match_names(target, [*names, *map(str, settings.get("derive") or ())])


def build_analysis(table: Any, target: str | None, settings: dict[str, Any]) -> Analysis:
    if "path" in settings:
        raise InputError("slopewise.fit: pass the table as the first argument, not as `path`.")
    settings = {key: fspath(value) if isinstance(value, PathLike) else value for key, value in settings.items()}
    settings = {"path": table, **settings}
    frames = {key: frame for key in _FRAME_NAMES if isinstance(frame := settings.get(key), pd.DataFrame | pl.DataFrame)}
    patterns = table if isinstance(table, list | tuple) else [table]
    if "path" not in frames and not all(isinstance(pattern, str | PathLike) for pattern in patterns):
        raise InputError(
            "slopewise.fit: `table` must be a pandas or Polars frame, a path or a list of paths, "
            f"not {type(table).__name__}. With an array, pass the target's values as `target`."
        )
    if target is not None:
        is_formula = settings.get("formula") is None and _is_formula(target, table, settings)
        settings["formula" if is_formula else "target"] = target
    config = validate_dataset(settings | {key: _FRAME_NAMES[key] for key in frames}, "slopewise.fit")
    ingest, paths = config.ingest, [] if "path" in frames else expand_patterns(config.path)

    def format_path(path: str | Path) -> str:
        return format_display_path(Path(path).expanduser(), paths)

    def get_table(key: str, path: str | Path) -> NamedTable:
        if key in frames:
            return NamedTable(frames[key], _FRAME_NAMES[key])
        return NamedTable(Path(path).expanduser(), format_path(path))

    def get_input(key: str, path: str | Path) -> TableInput:
        return TableInput(*get_table(key, path), ingest.read, ingest.expected, ingest.labels, ingest.identifiers)

    inputs = [get_input("path", path) for path in paths or config.path]
    holdout_inputs = {role: get_input(role, path) for role, path in config.rows.holdout_files.items()}
    models = fit_models(config, inputs, holdout_inputs)
    new_rows = get_table("predict", config.predict) if isinstance(config.predict, str) else None
    name = config.rows.target if "path" in frames else derive_dataset_name(config.path[0])
    return Analysis(name, config, models, new_rows, format_path_settings(config, format_path), get_versions)
