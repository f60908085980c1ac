"""The plan of a run: which data sets are built, and the inputs, settings and paths of their jobs.

A job's output path contains a key: a hash of the code and of the settings that the job depends on. A changed setting
therefore requests a file that does not exist yet, and Snakemake runs the job.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slopewise.config.base import BaseConfig
from slopewise.config.dataset import DatasetConfig
from slopewise.config.estimators import MethodSettings, SweepSettings
from slopewise.config.loading import validate_each_dataset
from slopewise.config.model import ModelConfig, TermConfig
from slopewise.config.paths import expand_patterns, format_display_path, format_path_settings, list_template_files
from slopewise.config.reader import IngestConfig
from slopewise.config.rows import RowConfig
from slopewise.output.lock import check_writable
from slopewise.output.manifest import find_dataset_manifests
from slopewise.output.ownership import check_owner, check_untracked_files, get_path_identity
from slopewise.pipeline.files import list_output_files
from slopewise.schemas.manifest import MANIFEST_NAME, Manifest, OutputOwner
from slopewise.steps.versions import compute_code_fingerprint
from slopewise.utils.errors import InputError

CACHE_DIRECTORY = ".slopewise"
REPORT_PAGE = "report.html"
INDEX_PAGE = "index.html"
SUMMARY_FILES = ("summary.md", "summary.csv", "junit.xml")


def compute_key(*values: object) -> str:
    """Return a hash of the code and of `values`, which are configs or JSON values."""
    text = json.dumps([compute_code_fingerprint(with_report=False), *values], default=_dump_config)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _dump_config(config: BaseConfig) -> dict[str, Any]:
    return config.model_dump(mode="json")


class InputPath(NamedTuple):
    path: str
    display_name: str
    """The name in reports and messages."""


class DesignFiles(NamedTuple):
    """The outputs of `prepare` and `closed_form` that the later jobs of one design read."""

    prepared: str
    design_index: int
    summary: str
    ols: str


class ModelFiles(NamedTuple):
    """The outputs of one model's jobs. Each list has one path for each shard."""

    design: DesignFiles
    residuals: list[str]
    estimates: dict[str, str]
    """By method, as is `errors`."""
    errors: dict[str, list[str]]
    sweep: str | None

    def list_paths(self) -> list[str]:
        paths = [self.design.prepared, self.design.summary, self.design.ols, *self.residuals, *self.estimates.values()]
        paths += [path for method_paths in self.errors.values() for path in method_paths]
        return [*paths, self.sweep] if self.sweep else paths


class PreparationParams(NamedTuple):
    """All that the result of `prepare` depends on."""

    data_inputs: list[InputPath]
    holdout_inputs: dict[str, InputPath]
    """By role: validation or test."""
    ingest_config: IngestConfig
    row_config: RowConfig
    term_configs: list[TermConfig]
    """One for each design. Models that differ only in their methods share a design."""


class EvaluationParams(NamedTuple):
    key: str
    config: DatasetConfig
    models: dict[str, ModelFiles]
    prediction_input: InputPath | None
    display_paths: Mapping[str, Any]
    """Replace the settings that would disclose absolute paths."""
    input_paths: list[str]
    """Every file of the user's whose change runs `evaluate` again. One that no other job reads refits nothing."""
    with_report: bool


class DatasetPlan:
    def __init__(self, name: str, config: DatasetConfig, plan: "WorkflowPlan") -> None:
        self.name, self.config = name, config
        self.output_directory = plan.output_directory / name
        self.cache_directory = plan.get_dataset_cache(name)
        data_paths = expand_patterns(map(plan.locate_input, config.path))

        def describe_input(path: Path) -> InputPath:
            return InputPath(path.as_posix(), format_display_path(path, data_paths))

        def locate_input(path: str) -> InputPath:
            return describe_input(Path(plan.locate_input(path)))

        data_inputs = list(map(describe_input, data_paths))
        holdout_inputs = {role: locate_input(path) for role, path in config.rows.holdout_files.items()}
        prediction_input = locate_input(config.predict) if isinstance(config.predict, str) else None
        self.first_input_path = data_paths[0]
        self.shard_inputs = [*data_inputs, *holdout_inputs.values()]
        page_paths = {key: plan.locate_input(path) for key, path in config.report.page_paths.items()}
        self.page_inputs = [
            describe_input(file)
            for key, path in page_paths.items()
            for file in (list_template_files(Path(path)) if key == "templates" else [Path(path)])
            if plan.with_report
        ]
        """The user's templates, stylesheet and logo."""
        inputs = (*self.shard_inputs, prediction_input, *self.page_inputs)
        self.input_paths = [source.path for source in inputs if source]

        ingest_config = config.ingest
        self.inputs_by_key = {compute_key(source, ingest_config): source for source in data_inputs}
        terms = {compute_key(model.terms): model.terms for model in config.models.values()}
        self.preparation = PreparationParams(data_inputs, holdout_inputs, ingest_config, config.rows, [*terms.values()])
        self.rows_key = compute_key(self.preparation)
        self.method_configs: dict[str, MethodSettings | SweepSettings] = {}
        """The settings of each `fit` and `sweep` job, by key."""
        models = {
            model_name: self._build_model_files(model, design_index=list(terms).index(compute_key(model.terms)))
            for model_name, model in config.models.items()
        }

        input_id = get_path_identity(Path(config.path[0]), plan.output_directory)
        self.owner = OutputOwner(config=plan.config_id, input=input_id)
        self.output_files = [*list_output_files(config), *([REPORT_PAGE] if plan.with_report else []), MANIFEST_NAME]
        """The published files except the figures, which depend on the data."""
        destination = (self.output_files, self.output_directory.as_posix(), self.owner)
        self.key = compute_key(
            self.rows_key, compute_code_fingerprint(with_report=True), config.json_settings, *destination
        )
        display_paths = format_path_settings(config, lambda path: locate_input(path).display_name)
        located_config = config.model_copy(update={"report": config.report.model_copy(update=page_paths)})
        self.evaluation = EvaluationParams(
            self.key, located_config, models, prediction_input, display_paths, self.input_paths, plan.with_report
        )

    def get_design_files(self, design_index: int) -> DesignFiles:
        rows = (self.cache_directory / self.rows_key).as_posix()
        design = f"{rows}/design-{design_index}"
        return DesignFiles(f"{rows}/prepared.record", design_index, f"{design}/summary.record", f"{design}/ols.record")

    def _build_model_files(self, model: ModelConfig, design_index: int) -> ModelFiles:
        def register_config(config: MethodSettings | SweepSettings) -> str:
            self.method_configs[key := compute_key(config)] = config
            return key

        files = self.get_design_files(design_index)
        design, shards = files.ols.rpartition("/")[0], range(len(self.shard_inputs))
        fits = {method: f"{design}/{method}-{register_config(config)}" for method, config in model.methods.items()}
        return ModelFiles(
            files,
            residuals=[f"{design}/residuals-{shard}.record" for shard in shards],
            estimates={method: f"{fit}/estimate.record" for method, fit in fits.items()},
            errors={method: [f"{fit}/errors-{shard}.record" for shard in shards] for method, fit in fits.items()},
            sweep=f"{design}/sweep-{register_config(model.sweep_settings)}.record" if "gd" in fits else None,
        )


class WorkflowPlan:
    """Reads the config and the manifests, and writes nothing. Raises InputError if no data set may be built."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        source: str,
        config_paths: list[Path],
        apply_prefix: Callable[[str], str] = str,
    ) -> None:
        """`source` names `settings` in error messages, and `config_paths` are the files that they were read from.

        `apply_prefix` prepends a Snakemake module's `prefix:` to a path.
        """
        config, self.rejections = validate_each_dataset(dict(settings), source)
        """The error of each data set that cannot be built: invalid settings, or an untracked file at an output path."""
        self.with_report, self.keep_others, self.apply_prefix = config.report, config.keep_others, apply_prefix
        self.unprefixed_output_directory = Path(config.out).expanduser()
        self.output_directory = Path(apply_prefix(f"{self.unprefixed_output_directory.as_posix()}/"))
        self.cache_directory = Path(apply_prefix(f"{CACHE_DIRECTORY}/"))
        identities = (get_path_identity(path, self.unprefixed_output_directory) for path in config_paths)
        self.config_id = " + ".join(dict.fromkeys(identities)) or None
        self.names = [*config.datasets, *self.rejections]
        self.index_files = [*([INDEX_PAGE] if config.report else []), *SUMMARY_FILES, MANIFEST_NAME]
        self.datasets = {name: DatasetPlan(name, dataset, self) for name, dataset in config.datasets.items()}
        self.manifests = {
            name: manifest
            for name, manifest in find_dataset_manifests(self.output_directory).items()
            if name in self.datasets or self.is_config_output(manifest)
        }
        """The existing output that this run may replace or remove, by data set."""
        self._validate_output_paths()
        self.datasets_by_file: dict[str, list[DatasetPlan]] = {}
        """The data sets that share each `clean` job, by its key."""
        for dataset in self.datasets.values():
            for key in dataset.inputs_by_key:
                self.datasets_by_file.setdefault(key, []).append(dataset)

    def get_dataset_cache(self, name: str) -> Path:
        return self.cache_directory / "datasets" / name

    def locate_input(self, pattern: str) -> str:
        """Return `pattern` under the module's prefix, unless it matches a file only without the prefix."""
        pattern = os.path.expanduser(pattern)  # noqa: PTH111
        if (prefixed := self.apply_prefix(pattern)) == pattern or os.path.lexists(expand_patterns([prefixed])[0]):
            return prefixed
        return pattern if os.path.lexists(expand_patterns([pattern])[0]) else prefixed

    def is_config_output(self, manifest: Manifest) -> bool:
        return bool(self.config_id and manifest.made_by and manifest.made_by.config == self.config_id)

    def list_removed_datasets(self) -> list[str]:
        """Return the data sets that this config built earlier and no longer lists."""
        return [] if self.keep_others else [name for name in self.manifests if name not in self.names]

    def _validate_output_paths(self) -> None:
        if os.path.lexists(self.output_directory) and not self.output_directory.is_dir():
            check_writable(self.output_directory)
        for dataset in self.datasets.values():
            check_owner(dataset.output_directory, dataset.name, dataset.owner, dataset.first_input_path)
        check_untracked_files(self.output_directory, "", self.index_files)
        replaced_files = {self.output_directory.resolve() / file for file in self.index_files}
        for name in self.manifests.keys() & {*self.datasets, *self.list_removed_datasets()}:
            directory = (self.output_directory / name).resolve()
            replaced_files.update(directory / file for file in self.manifests[name].files)
        for dataset in list(self.datasets.values()):
            for path in dataset.input_paths:
                if Path(os.path.realpath(path)) in replaced_files:
                    raise InputError(f"{path} is an output, which this run may replace. Use a copy of it as the input.")
            try:
                check_untracked_files(dataset.output_directory, dataset.name, dataset.output_files)
            except InputError as error:
                self.rejections[dataset.name] = error
                del self.datasets[dataset.name]
