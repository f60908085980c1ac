"""The function of each rule. It runs in a worker, where it loads its inputs, calls a stage and saves the result.

Snakemake's process imports this module to name the functions, so they import the numerical code themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from slopewise.output.publishing import write_content
from slopewise.steps import cache
from slopewise.steps.plan import INDEX_PAGE, DesignFiles, EvaluationParams, InputPath, ModelFiles, PreparationParams
from slopewise.utils import progress
from slopewise.utils.atomic_write import Content, write_text
from slopewise.utils.errors import InputError
from slopewise.utils.threads import limit_threads
from slopewise.utils.versions import get_versions

if TYPE_CHECKING:
    from slopewise.config.dataset import DatasetConfig
    from slopewise.config.estimators import MethodSettings, SweepSettings
    from slopewise.config.reader import IngestConfig
    from slopewise.pipeline.model_analysis import ModelAnalysis
    from slopewise.pipeline.stages import Fitter, PreparedData
    from slopewise.readers.table_input import TableInput
    from slopewise.schemas.estimates import Estimate, OlsFit
    from slopewise.utils.serialization import Record


def execute_job(job: Callable[[], None], title: str, thread_count: int) -> None:
    with progress.register_task(title), limit_threads(thread_count):
        job()


def clean(source: InputPath, config: IngestConfig, shard_path: str, block_directory: str) -> None:
    from slopewise.ingest.file_ingestion import ingest_file

    signatures = cache.read_signatures([source.path])
    ingest_file(_create_file_input(source, config), Path(block_directory)).save(Path(shard_path))
    cache.write_cache_metadata(Path(block_directory), signatures)


def prepare(shard_paths: Sequence[str], params: PreparationParams, prepared_path: str, block_directory: str) -> None:
    from slopewise.ingest.shard import Shard
    from slopewise.pipeline.stages import prepare_data

    signatures = cache.read_signatures(source.path for source in params.holdout_inputs.values())
    prepare_data(
        [Shard.load(Path(path)) for path in shard_paths],
        [_create_file_input(source, params.ingest_config) for source in params.data_inputs],
        {role: _create_file_input(source, params.ingest_config) for role, source in params.holdout_inputs.items()},
        params.row_config,
        params.term_configs,
        Path(block_directory),
    ).save(Path(prepared_path))
    cache.write_cache_metadata(Path(block_directory), signatures)


def summarise(prepared_path: str, shard_index: int, summary_directory: str) -> None:
    from slopewise.design.shared_statistics import compute_shared_statistics

    for index, statistics in enumerate(compute_shared_statistics(_load_prepared(prepared_path).designs, shard_index)):
        statistics.save(Path(summary_directory, f"{index}.record"))


def solve_closed_form(summary_directories: Sequence[str], files: DesignFiles) -> None:
    from slopewise.design.fold_statistics import FoldStatistics, merge_fold_statistics

    design = _load_prepared(files.prepared).designs[files.design_index]
    paths = (Path(directory, f"{files.design_index}.record") for directory in summary_directories)
    merge_fold_statistics(design, map(FoldStatistics.load, paths)).save(Path(files.summary))
    _load_fitter(files).fit_ols().save(Path(files.ols))


def diagnose(files: DesignFiles, shard_index: int, residuals_path: str) -> None:
    _load_fitter(files).accumulate_residuals(_load_ols(files), shard_index).save(Path(residuals_path))


def fit(files: DesignFiles, method: str, config: MethodSettings, estimate_path: str) -> None:
    _load_fitter(files).fit_method(_load_ols(files), method, config).save(Path(estimate_path))


def score(files: DesignFiles, method: str, shard_index: int, estimate_path: str, errors_path: str) -> None:
    estimate = _load_estimate(method, estimate_path)
    _load_fitter(files).score(_load_ols(files), estimate, shard_index).save(Path(errors_path))


def sweep(files: DesignFiles, config: SweepSettings, sweep_path: str) -> None:
    _load_fitter(files).run_sweep(_load_ols(files), config).save(Path(sweep_path))


def evaluate(name: str, params: EvaluationParams, staging_directory: str) -> None:
    """Write every file of the data set, and its build record, to `staging_directory`."""
    from slopewise.narrative.answer import describe_requirement
    from slopewise.narrative.terminal import format_terminal_summary
    from slopewise.pipeline.analysis import Analysis
    from slopewise.readers.table_input import NamedTable

    config, source, signatures = params.config, params.prediction_input, cache.read_signatures(params.input_paths)
    models = {model: _load_model_analysis(config.select_model(model), files) for model, files in params.models.items()}
    new_rows = NamedTable(Path(source.path), source.display_name) if source else None
    analysis = Analysis(name, config, models, new_rows, params.display_paths, get_versions)
    file_names = _write_files(Path(staging_directory), analysis.get_file_writers())
    if params.with_report:
        file_names += _write_files(Path(staging_directory), analysis.render_report_files())
    record = cache.BuildRecord(
        key=params.key,
        input_signatures=signatures,
        files=file_names,
        terminal_summary=format_terminal_summary(analysis.results),
        unmet_requirements=list(map(describe_requirement, analysis.results.unmet)),
    )
    write_text(Path(staging_directory, cache.BUILD_RECORD_NAME), record.model_dump_json())


def render_summaries(
    output_directory: Path, causes: Mapping[str, str | None], index_names: Collection[str]
) -> dict[str, str | bytes]:
    """Return the summary files by name, with an index page of `index_names` unless that is empty.

    `causes` has each data set's error message, or None if it is built.
    """
    from slopewise.output.loading import load_results
    from slopewise.report import overview
    from slopewise.schemas.manifest import NotBuilt

    datasets: dict[str, overview.DatasetOutcome] = {}
    for name, cause in causes.items():
        try:
            datasets[name] = (
                NotBuilt(cause) if cause else load_results(output_directory / name).replace_fields(name=name)
            )
        except InputError:  # another run's damaged file must not fail this run
            datasets[name] = NotBuilt("Its results.json cannot be read.")
    files = overview.render_summary_files(datasets)
    if index_names:
        files[INDEX_PAGE] = overview.render_index({name: datasets[name] for name in datasets if name in index_names})
    return files


def render_not_built_page(name: str, cause: str) -> str:
    from slopewise.report.rendering import render_template

    return render_template("not_built.html", name=name, cause=cause)


def _write_files(directory: Path, files: Mapping[str, Content]) -> list[str]:
    for name, content in files.items():
        write_content(directory / name, content)
    return list(files)


def _create_file_input(source: InputPath, config: IngestConfig) -> TableInput:
    from slopewise.readers.table_input import TableInput

    return TableInput(
        Path(source.path), source.display_name, config.read, config.expected, config.labels, config.identifiers
    )


@lru_cache(maxsize=8)
def _load_record(record_type: type[Record], path: str) -> Record:
    """The path is a sufficient cache key, because a worker lasts for one run, which writes each file once."""
    return record_type.load(Path(path))


def _load_prepared(path: str) -> PreparedData:
    from slopewise.pipeline.stages import PreparedData

    return cast(PreparedData, _load_record(PreparedData, path))


def _load_ols(files: DesignFiles) -> OlsFit:
    from slopewise.schemas.estimates import OlsFit

    return cast(OlsFit, _load_record(OlsFit, files.ols))


def _load_estimate(method: str, path: str) -> Estimate:
    from slopewise.estimators.registry import ESTIMATORS

    return cast("Estimate", _load_record(ESTIMATORS[method].result_type, path))


@lru_cache(maxsize=2)
def _load_fitter(files: DesignFiles) -> Fitter:
    from slopewise.design.fold_statistics import FoldStatistics
    from slopewise.pipeline.stages import Fitter

    return Fitter(_load_prepared(files.prepared).designs[files.design_index], FoldStatistics.load(Path(files.summary)))


def _load_model_analysis(config: DatasetConfig, files: ModelFiles) -> ModelAnalysis:
    from slopewise.inference.metrics import FitErrors
    from slopewise.inference.residuals import ResidualStatistics
    from slopewise.schemas.descent import SweepResult

    fits = {
        method: (_load_estimate(method, path), [FitErrors.load(Path(path)) for path in files.errors[method]])
        for method, path in files.estimates.items()
    }
    return _load_fitter(files.design).build_model_analysis(
        config,
        _load_prepared(files.design.prepared).table,
        _load_ols(files.design),
        (ResidualStatistics.load(Path(path)) for path in files.residuals),
        fits,
        partial(SweepResult.load, Path(files.sweep or "")),
    )
