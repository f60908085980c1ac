"""The analysis of one data set: the chosen model, its results, and the contents of every output file."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any

import polars as pl

from slopewise.config.dataset import DatasetConfig
from slopewise.config.paths import FIXED_EFFECTS_FILE
from slopewise.config.reader import ReaderConfig
from slopewise.design.cleaned_csv import write_cleaned_csv
from slopewise.design.selection import FileRole, RowSelection
from slopewise.diagnostics.requirements import evaluate_requirements
from slopewise.inference.observations import iter_observations
from slopewise.model_selection.advice.context import AdviceContext
from slopewise.model_selection.advice.modifications import build_comparison_changes
from slopewise.model_selection.advice.search import AdviceSearchResult, search_advice
from slopewise.model_selection.comparison import compare_models
from slopewise.narrative.advice import AdviceDescriber
from slopewise.pipeline.files import list_output_files
from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.pipeline.requested_tests import validate_requested_tests
from slopewise.pipeline.results import build_results
from slopewise.pipeline.stages import cross_validate
from slopewise.prediction.files import predict_file
from slopewise.prediction.fixed_effects import write_effects_table
from slopewise.prediction.new_rows import predict_rows
from slopewise.prediction.summary import PredictionSummary
from slopewise.readers.table_input import NamedTable, TableInput
from slopewise.schemas import tables
from slopewise.schemas.data import InputFile, Provenance
from slopewise.schemas.results import Comparison, Results
from slopewise.utils.atomic_write import Content, Writer
from slopewise.utils.csv_output import format_csv_header, format_csv_rows, write_csv
from slopewise.utils.strings import match_names

if TYPE_CHECKING:
    from slopewise.report.page import Report

_MAX_RECORDED_ROWS = 100


class Analysis:
    """Each result is computed on first access."""

    def __init__(
        self,
        name: str,
        config: DatasetConfig,
        models: Mapping[str, ModelAnalysis],
        new_rows: NamedTable | None,
        display_paths: Mapping[str, Any],
        get_versions: Callable[[], dict[str, str]],
    ) -> None:
        """`new_rows` is the table under `predict`. `display_paths` replace the path settings in the provenance."""
        self.name, self.config, self.models = name, config, models
        self._new_rows, self._display_paths, self._get_versions = new_rows, display_paths, get_versions
        self._predictions: PredictionSummary | None = None
        self._results: dict[str, Results] = {}
        for model in models.values() if config.report.focus else ():
            model.resolve_focus()  # rejects an unknown name now, and not on the first access to a result
        validate_requested_tests(
            [model.requested_tests for model in models.values()], next(iter(models.values())).table.name
        )

    @cached_property
    def comparison(self) -> Comparison | None:
        if not self.config.comparison.is_enabled:
            return None
        models = {name: analysis.model for name, analysis in self.models.items()}
        designs = {name: analysis.design for name, analysis in self.models.items()}
        return compare_models(self.config.comparison, models, designs)

    @property
    def chosen(self) -> str:
        """The name of the delivered model; empty if there is no comparison."""
        return self.comparison.chosen if self.comparison else ""

    @property
    def chosen_model(self) -> ModelAnalysis:
        return self.models[self.chosen]

    @property
    def predictions(self) -> PredictionSummary | None:
        """The summary of the predictions for `predict`, if that is set."""
        if self.config.predict and not self._predictions:
            self._predict(None)
        return self._predictions

    @cached_property
    def results(self) -> Results:
        """The contents of results.json."""
        results = self._get_model_results(self.chosen)
        results = results.replace_fields(comparison=self.comparison, groups=self.chosen_model.groups)
        predicted_files = [self.predictions.file.input] if self.predictions and self.predictions.file else []
        return results.replace_fields(
            requirements=evaluate_requirements(self.config.require, results),
            provenance=self._build_provenance(self.chosen_model, self.config, predicted_files),
        )

    @cached_property
    def report(self) -> "Report":
        from slopewise.pipeline.report_data.builders import build_report  # imports matplotlib
        from slopewise.pipeline.report_data.inputs import ReportInputs

        return build_report(ReportInputs(self.results, self.chosen_model, self.predictions, self.models))

    def render_report_files(self, links_to_index: bool = True) -> dict[str, Content]:
        """Return the figures and the page, by relative path."""
        return {**self.report.render_files(links_to_index)}

    def get_file_writers(self) -> dict[str, Writer]:
        """Return a writer for each of `list_output_files`. Called in this order, they read `predict` only once."""
        from slopewise.report import table_files
        from slopewise.report.linear_test_tables import format_tests_latex

        def format_comparison(extension: str) -> str:
            fits = {name: analysis.fits for name, analysis in self.models.items()}
            return table_files.format_comparison_file(self.results, fits, extension)

        def build_test_rows(table: str) -> tables.TableRows:
            return tables.build_test_rows(self.results.models.ols, table)

        def format_tests(table: str) -> str:
            return format_tests_latex(self.results, table)

        design = self.chosen_model.design
        writers = _create_model_writers(self.chosen_model, lambda: self.results)
        writers["predictions.csv"] = self._predict
        writers["tables/coefficients.tex"] = _create_text_writer(
            lambda: table_files.format_coefficients_latex(self.results)
        )
        if groups := self.chosen_model.groups:
            writers["tables/groups.csv"] = _create_csv_writer(lambda: tables.build_group_rows(groups))
            writers["tables/groups.tex"] = _create_text_writer(lambda: table_files.format_groups_latex(self.results))
        for table in self.config.inference.table_names:
            writers[f"tables/{table}.csv"] = _create_csv_writer(partial(build_test_rows, table))
            writers[f"tables/{table}.tex"] = _create_text_writer(partial(format_tests, table))
        writers["tables/cleaned.csv"] = partial(write_cleaned_csv, design)
        writers["tables/observations.csv"] = partial(_write_observations, self.chosen_model)
        for role in design.selection.held_out_shards:
            writers[f"tables/dropped_{role}.csv"] = partial(_write_dropped_rows, design.selection, role)
        for extension in ("csv", "md", "tex"):
            writers[f"tables/comparison.{extension}"] = _create_text_writer(partial(format_comparison, extension))
        for name, analysis in self.models.items():
            for path, writer in _create_model_writers(analysis, partial(self._get_model_results, name)).items():
                writers[f"compare/{name}/{path}"] = writer
        return {path: writers[path] for path in list_output_files(self.config)}

    def _get_model_results(self, name: str) -> Results:
        """Return the results of one model. Only the chosen model gets advice and findings on predictions."""
        if name not in self._results:
            analysis, is_chosen = self.models[name], name == self.chosen
            context = AdviceContext(
                analysis.model, analysis.diagnostics, analysis.config, analysis.table, analysis.design, cross_validate
            )
            search = search_advice(context) if is_chosen else AdviceSearchResult()
            to_dataset_changes = partial(build_comparison_changes, self.config, name) if self.comparison else None
            advice = AdviceDescriber(analysis.model, search, to_dataset_changes)
            predictions = self.predictions if is_chosen else None
            provenance = self._build_provenance(analysis, analysis.config, [])
            self._results[name] = build_results(self.name, analysis, advice, provenance, predictions)
        return self._results[name]

    def _predict(self, file: IO[bytes] | None) -> None:
        """Predict the rows under `predict`, and write them to `file` if one is given."""
        model = self.chosen_model.stored_model
        if self._new_rows:
            table_input = TableInput(*self._new_rows, ReaderConfig(), model.required_columns)
            self._predictions = predict_file(model, table_input, file)
        elif isinstance(self.config.predict, list):
            self._predictions = predict_rows(model, self.config.predict, file)

    def _build_provenance(
        self, analysis: ModelAnalysis, config: DatasetConfig, extra_inputs: list[InputFile]
    ) -> Provenance:
        settings = config.json_settings | dict(self._display_paths)
        if isinstance(config.predict, list):  # the cells of unused columns must not be published
            used_columns = analysis.stored_model.required_columns
            settings["predict"] = [
                {name: cell for name, cell in row.items() if match_names(name, used_columns)}
                for row in config.predict[:_MAX_RECORDED_ROWS]
            ]
        inputs = [file.input for file in analysis.data.files] + extra_inputs
        return Provenance(inputs=inputs, settings=settings, versions=self._get_versions())


def _create_model_writers(analysis: ModelAnalysis, get_results: Callable[[], Results]) -> dict[str, Writer]:
    """Return the writers of one model's files, by relative path."""
    writers: dict[str, Writer] = {
        "results.json": _create_text_writer(lambda: f"{get_results().model_dump_json(indent=1)}\n"),
        "model.json": lambda file: analysis.stored_model.write_json(file),
        FIXED_EFFECTS_FILE: lambda file: write_effects_table(analysis.stored_model.effects_table, file),
        "tables/coefficients.csv": _create_csv_writer(lambda: tables.build_coefficient_rows(analysis.fits)),
        "tables/metrics.csv": _create_csv_writer(
            lambda: tables.build_metric_rows(analysis.fits, analysis.model.get_scores("mean"))
        ),
        "tables/dropped.csv": partial(_write_dropped_rows, analysis.design.selection, "data"),
    }
    if descent := analysis.model.descent:
        writers["tables/loss_history.csv"] = _create_csv_writer(descent.get_history_columns)
        writers["tables/sweep.csv"] = _create_csv_writer(lambda: tables.build_sweep_rows(get_results()))
        writers["tables/sweep_history.csv"] = _create_csv_writer(
            lambda: analysis.sweep and analysis.sweep.get_history_columns()
        )
    return writers


def _create_text_writer(get_text: Callable[[], str]) -> Writer:
    return lambda file: file.write(get_text().encode())


def _create_csv_writer(get_table: Callable[[], Any]) -> Writer:
    """`get_table` returns a list of rows, or a dictionary of columns."""
    return lambda file: write_csv(file, pl.DataFrame(get_table(), infer_schema_length=None))


def _write_observations(analysis: ModelAnalysis, file: IO[bytes]) -> None:
    frames = iter_observations(analysis.model, analysis.design)
    write_csv(file, next(frames))
    file.writelines(map(format_csv_rows, frames))


def _write_dropped_rows(selection: RowSelection, role: FileRole, file: IO[bytes]) -> None:
    file.write(format_csv_header(["file", "line", "reason"]))
    file.writelines(map(format_csv_rows, selection.iter_dropped_rows(role)))
