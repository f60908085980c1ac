"""One data set's results as Python objects, fitted in memory or loaded from an output directory."""

import html
import io
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl

from slopewise.api.arrays import is_array, list_positional_names, name_array_columns
from slopewise.design.rows import RowBatch
from slopewise.inference.observations import iter_observations
from slopewise.narrative.terminal import format_terminal_summary
from slopewise.output.loading import describe_not_built, load_results, load_stored_file
from slopewise.pipeline.analysis import Analysis
from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.prediction.fixed_effects import load_effects_table
from slopewise.prediction.frames import predict_table
from slopewise.schemas import tables
from slopewise.schemas.fits import FitResults
from slopewise.schemas.model import StoredModel
from slopewise.schemas.results import Results
from slopewise.utils.errors import InputError
from slopewise.utils.serialization import FloatArray, IntArray
from slopewise.utils.threads import limit_threads

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike


class Run(ABC):
    """The result of `slopewise.fit` or `slopewise.load`. Tables are pandas frames."""

    _chosen_model: ModelAnalysis | None = None
    """After `fit`, it provides tables without computing all of `results`."""
    _not_built_warning: str | None = None
    _array_columns: list[str] | None = None
    """After `fit(X, y)`, the names of the columns of X."""

    @property
    @abstractmethod
    def results(self) -> Results:
        """The content of results.json."""

    @property
    @abstractmethod
    def model(self) -> StoredModel:
        """The content of model.json."""

    @property
    @abstractmethod
    def residuals(self) -> "pd.Series[float]":
        """The headline fit's residuals on the training rows, indexed like the frame or by line number."""

    @property
    @abstractmethod
    def observations(self) -> pd.DataFrame:
        """Each training row's least-squares residual, leverage and influence, indexed like `residuals`."""

    @property
    @abstractmethod
    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by file name without extension."""

    @abstractmethod
    def save(self, folder: str | PathLike[str]) -> None:
        """Write the report, the model and the tables to a directory. Only files that Slopewise wrote are replaced."""

    @abstractmethod
    def _open_table(self, name: str) -> Path | io.BytesIO:
        """Return the content of `tables/{name}.csv`."""

    @cached_property
    def _fits(self) -> FitResults:
        return self.results.models

    @property
    def coefficients(self) -> pd.DataFrame:
        """One row per term: the least-squares estimate with its inference, and a column for each other fit."""
        return _build_frame(tables.build_coefficient_rows(self._fits), ["term"])

    @property
    def metrics(self) -> pd.DataFrame:
        """One row per fit and split."""
        baseline = self._chosen_model.model.get_scores("mean") if self._chosen_model else self.results.baseline
        return _build_frame(tables.build_metric_rows(self._fits, baseline), ["model", "split"])

    @property
    def effects(self) -> pd.DataFrame:
        """The headline fit's average marginal effects, with the intervals of the sentences. `errors` is their kind."""
        ols, effects = self.results.models.ols, self.results.stated_effects
        errors = (ols.stated or ols).errors
        columns = ["estimate", "standard_error", "lower", "upper", "standardised"]
        frame = pd.DataFrame(map(dict, effects.values()), index=list(effects), columns=columns)
        return frame.assign(errors=(errors.kind if errors else "classical") if self.results.headline == "ols" else None)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the least-squares coefficients under `errors`. It is NaN where a standard error is."""
        ols, spec = self._fits.ols, self.model.basis
        nan_mask = np.where(np.isnan(list((ols.errors or ols).standard_errors.values())), np.nan, 1)
        names = [spec.names[column] for column in spec.fitted_columns]
        matrix = self.model.covariance[np.ix_(spec.fitted_columns, spec.fitted_columns)] * np.outer(nan_mask, nan_mask)
        return pd.DataFrame(matrix, index=names, columns=names)

    @property
    def anova(self) -> pd.DataFrame | None:
        """One row per term, with its type II and sequential tests. None for a run that was saved without one."""
        return self._build_test_frame("anova", ["term"])

    @property
    def marginal_means(self) -> pd.DataFrame | None:
        """One row per factor under `contrasts` and level, or None without that setting."""
        return self._build_test_frame("marginal_means", ["factor", "level"])

    @property
    def contrasts(self) -> pd.DataFrame | None:
        """One row per factor under `contrasts` and pair of levels, or None without that setting."""
        return self._build_test_frame("contrasts", ["factor", "contrast"])

    @property
    def hypotheses(self) -> pd.DataFrame | None:
        """One row per entry of `hypotheses`, or None without that setting."""
        return self._build_test_frame("hypotheses", ["hypothesis"])

    @limit_threads()
    def _build_test_frame(self, name: str, index: list[str]) -> pd.DataFrame | None:
        ols = self._chosen_model.ols_with_tests if self._chosen_model else self._fits.ols
        rows = tables.build_test_rows(ols, name)
        return pd.DataFrame(rows).set_index(index) if rows else None

    @property
    def comparison(self) -> pd.DataFrame | None:
        """One row per model of `compare` or `vary`, or None for a single model."""
        if (comparison := self.results.comparison) is None:
            return None
        rows = [
            {"model": name, **dict(scores), "chosen": name == comparison.chosen}
            for name, scores in comparison.models.items()
        ]
        return pd.DataFrame(rows).drop(columns="fold_rmse").set_index("model")

    @property
    def groups(self) -> pd.DataFrame | None:
        """One row per group and term, or None without `by`."""
        with limit_threads():
            groups = (self._chosen_model or self.results).groups
        return pd.DataFrame(tables.build_group_rows(groups)).set_index(["group", "term"]) if groups else None

    @property
    def findings(self) -> pd.DataFrame:
        """One row per warning or note."""
        columns = ["code", "severity", "title", "message", "next_step"]
        return pd.DataFrame(map(dict, self.results.findings), columns=columns)

    @property
    def advice(self) -> pd.DataFrame:
        """One row per recommended change of settings."""
        return pd.DataFrame(map(dict, self.results.advice), columns=["settings", "reason", "rmse"])

    @property
    def sweep(self) -> pd.DataFrame | None:
        """One row per learning rate, or None without gradient descent."""
        return pd.DataFrame(tables.build_sweep_rows(self.results)) if self._fits.gd else None

    @property
    def sweep_history(self) -> pd.DataFrame | None:
        """The loss by learning rate and step, or None without gradient descent."""
        return pd.read_csv(self._open_table("sweep_history")) if self._fits.gd else None

    @property
    def loss_history(self) -> pd.DataFrame | None:
        """The loss by step, or None without gradient descent."""
        return pd.read_csv(self._open_table("loss_history")) if self._fits.gd else None

    @property
    def dropped(self) -> pd.DataFrame:
        """The file, line and reason of each dropped row."""
        return pd.read_csv(self._open_table("dropped"), keep_default_na=False)

    def predict(
        self, rows: "pd.DataFrame | pl.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]] | ArrayLike"
    ) -> pd.DataFrame:
        """Return `rows`, with their index, followed by the output columns of predictions.csv."""
        if is_array(rows):
            rows = name_array_columns(rows, self._array_columns or list_positional_names(self.model.required_columns))
        with limit_threads():
            return predict_table(self.model, rows)

    def __repr__(self) -> str:
        """Return the summary in characters that stdout can encode. On Windows, redirected output is not UTF-8."""
        summary = "\n".join(filter(None, [self._not_built_warning, format_terminal_summary(self.results)]))
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        if not "−".encode(encoding, "ignore"):
            summary = summary.replace("−", "-")
        return summary.encode(encoding, "backslashreplace").decode(encoding)

    def _repr_html_(self) -> str:
        from slopewise.report.notebook import render_answer

        warning = f"<p><strong>{html.escape(self._not_built_warning)}</strong></p>" if self._not_built_warning else ""
        with limit_threads():
            return warning + render_answer(self._chosen_model.diagnostics if self._chosen_model else None, self.results)


def _build_frame(rows: Sequence[Mapping[str, Any]], index_names: list[str]) -> pd.DataFrame:
    """Return `pd.DataFrame(rows).set_index(index_names)` for keys of text. pandas takes a tenth of a small fit."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name, np.nan) for row in rows] for name in names}
    keys = [columns.pop(name) for name in index_names]
    if len(keys) == 1:
        return pd.DataFrame(columns, pd.Index(keys[0], name=index_names[0]))
    levels, codes = zip(*(np.unique(key, return_inverse=True) for key in keys), strict=True)
    return pd.DataFrame(columns, pd.MultiIndex(levels, codes, names=index_names, verify_integrity=False))


def _index_by_location(frame: pd.DataFrame, index: "pd.Index[Any] | None") -> pd.DataFrame:
    """Replace `file` and `line` by an index of them, or by the rows' entries in `index`, that of the fitted frame."""
    if index is None:
        return frame.set_index([name for name in ("file", "line") if name in frame])
    return frame.set_index(index[frame["line"].to_numpy() - 1]).drop(columns="line")


class SavedRun(Run):
    def __init__(self, directory: str | PathLike[str]) -> None:
        self._directory = Path(directory)
        model_path = self._directory / "model.json"
        self._model = load_effects_table(load_stored_file(StoredModel, model_path), model_path)
        self._not_built_warning = describe_not_built(model_path)
        if self._not_built_warning:
            warnings.warn(self._not_built_warning, stacklevel=3)

    @property
    def model(self) -> StoredModel:
        return self._model

    @cached_property
    def results(self) -> Results:
        return load_results(self._directory)

    @property
    def residuals(self) -> "pd.Series[float]":
        raise InputError(
            f"A loaded run has no residuals: '{self._directory}' does not contain the rows. "
            "Use slopewise.fit, or subtract run.predict(rows) from the target."
        )

    @cached_property
    def observations(self) -> pd.DataFrame:
        if not self.results.provenance.settings.get("save_observations"):
            raise InputError(f"'{self._directory}' has no observations. Set `save_observations: true`, and run again.")
        path, text_types = self._open_table("observations"), {"file": str, "label": str}
        frame = pd.read_csv(path, dtype=text_types, keep_default_na=False, na_values=[""])
        return _index_by_location(frame, None)

    @property
    def figures(self) -> dict[str, "Figure"]:
        raise InputError(
            f"A loaded run has no figure objects. Use slopewise.fit, or the files in '{self._directory / 'figures'}'."
        )

    def save(self, folder: str | PathLike[str]) -> None:
        raise InputError(f"A loaded run cannot be saved again. Copy '{self._directory}' to '{folder}'.")

    def _open_table(self, name: str) -> Path:
        return self._directory / "tables" / f"{name}.csv"


class FittedRun(Run):
    """Coefficients and metrics are computed at once; findings, advice and figures on first access."""

    _chosen_model: ModelAnalysis

    def __init__(self, analysis: Analysis, index: "pd.Index[Any] | None", array_columns: list[str] | None) -> None:
        self._analysis, self._index, self._array_columns = analysis, index, array_columns
        self._chosen_model, self._fits = analysis.chosen_model, analysis.chosen_model.basic_fits

    @property
    def model(self) -> StoredModel:
        with limit_threads():
            return self._chosen_model.stored_model

    @property
    def results(self) -> Results:
        with limit_threads():
            return self._analysis.results

    @cached_property
    def residuals(self) -> "pd.Series[float]":
        design, residual_coef = self._chosen_model.design, np.append(-self._chosen_model.model.headline.coef, 1)

        def compute_residuals(batch: RowBatch) -> tuple[IntArray, IntArray, FloatArray]:
            batch = batch.select_training()
            return np.full(len(batch), batch.shard_index), batch.lines, design.build_matrix(batch) @ residual_coef

        with limit_threads():
            shard_indices, lines, residuals = map(np.concatenate, zip(*design.map(compute_residuals), strict=True))
        frame = pd.DataFrame({"line": lines, "residual": residuals})
        if len(files := [shard.file for shard in self._chosen_model.table.shards]) > 1:
            frame["file"] = np.array(files)[shard_indices]
        return _index_by_location(frame, self._index)["residual"]

    @cached_property
    def observations(self) -> pd.DataFrame:
        with limit_threads():
            frame = pl.concat(iter_observations(self._chosen_model.model, self._chosen_model.design))
        columns = pd.DataFrame({column.name: column.to_numpy() for column in frame})
        return _index_by_location(columns.astype({"label": "str"}), self._index)

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        with limit_threads():
            return {name: figure.matplotlib_figure for name, figure in self._analysis.report.figures.items()}

    def save(self, folder: str | PathLike[str]) -> None:
        from slopewise.output.publishing import save_files

        with limit_threads():
            files = self._analysis.get_file_writers() | self._analysis.render_report_files(links_to_index=False)
            save_files(Path(folder), files)

    def _open_table(self, name: str) -> io.BytesIO:
        buffer = io.BytesIO()
        with limit_threads():
            self._analysis.get_file_writers()[f"tables/{name}.csv"](buffer)
        buffer.seek(0)
        return buffer
