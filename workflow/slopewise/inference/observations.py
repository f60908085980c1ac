"""The influence measures of each training row in the least-squares fit."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from slopewise.design.row_labels import read_labels
from slopewise.design.rows import Design
from slopewise.design.selection import ChunkLocation
from slopewise.inference.covariances import FULL_LEVERAGE
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.residuals import compute_q_and_leverage
from slopewise.linalg.qr import apply_weights
from slopewise.utils.serialization import FloatArray
from slopewise.utils.threads import map_ordered


@np.errstate(all="ignore")  # the other rows can fit exactly
def compute_influence(
    model: FittedModel, target: FloatArray, residuals: FloatArray, leverage: FloatArray, weights: FloatArray | None
) -> dict[str, FloatArray]:
    """Return the numeric columns of observations.csv. All arrays are (rows,), and `target` is untransformed.

    With `r = √w·e / (σ·√(1 − h))`, the externally studentized residual is `t = r·√((df − 1) / (df − r²))`, Cook's
    distance is `r²·h / ((1 − h)·parameters)`, and DFFITS is `t·√(h / (1 − h))`. They are NaN if h is 1 or σ is 0.
    """
    ols = model.ols
    complement = np.where((leverage > FULL_LEVERAGE) | model.is_exact, np.nan, 1 - leverage)
    standardised = apply_weights(residuals, weights) / (ols.sigma * np.sqrt(complement))
    remaining_df = ols.df_resid - 1 or np.nan
    studentized = standardised * np.sqrt(remaining_df / np.maximum(ols.df_resid - standardised**2, 0))
    return {
        "fitted": model.spec.target.transform(target) - residuals,
        "residual": residuals,
        "leverage": np.minimum(leverage, 1),
        "studentized_residual": studentized,
        "cooks_distance": standardised**2 * leverage / (complement * ols.parameter_count),
        "dffits": studentized * np.sqrt(leverage / complement),
    }


def iter_observations(model: FittedModel, design: Design) -> Iterator[pl.DataFrame]:
    """Yield the rows of observations.csv, one frame for each batch. With several files, `file` is the first column."""
    has_several_files = design.selection.roles.count("data") > 1

    def build_frames(chunk: ChunkLocation) -> list[pl.DataFrame]:
        frames, labels = [], read_labels(design, chunk) if design.sample.label else None
        for rows in design.read_rows(chunk).select_training().iter_slices(design.spec.width):
            matrix = design.build_matrix(rows)
            residuals = matrix @ np.append(-model.ols.coef, 1)
            _, leverage = compute_q_and_leverage(design, model.ols, rows, apply_weights(matrix, rows.weights))
            frame = pl.DataFrame(compute_influence(model, rows.target, residuals, leverage, rows.weights))
            frames.append(
                frame.select(
                    *[pl.lit(design.selection.shards[chunk.shard].file).alias("file")] * has_several_files,
                    pl.Series("line", rows.lines, pl.Int64),
                    pl.lit(labels and labels[1][np.searchsorted(labels[0], rows.lines)], pl.String).alias("label"),
                    pl.all(),
                )
            )
        return frames

    for frames in map_ordered(build_frames, design.selection.data_chunks):
        yield from frames
