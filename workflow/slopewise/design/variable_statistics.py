"""Estimate each variable's levels, imputed value and centre, from the training rows only."""

import math
from collections.abc import Collection

import numpy as np

from slopewise.design.rows import Sample
from slopewise.design.selection import ChunkLocation
from slopewise.parsing.labels import MISSING_LEVEL, normalize_label
from slopewise.schemas.model_spec import ModelSpec
from slopewise.schemas.variable import Variable
from slopewise.utils.serialization import FloatArray
from slopewise.utils.threads import map_ordered

_CENTRE_CHUNK_COUNT = 4
_CENTRE_ROWS_PER_CHUNK = 2_048
_CENTRE_CELLS_PER_CHUNK = 100_000


def estimate_variable_statistics(
    sample: Sample, variables: list[Variable], imputed_names: Collection[str], all_means: bool
) -> list[Variable]:
    """Return `variables` with their weighted training statistics.

    A categorical variable keeps the levels that occur, and gets their `shares`. A numeric one gets `Σ w·x / Σ w` as
    its `fill` if it is in `imputed_names`, or else, with `all_means`, as its `mean`.
    """
    selected = [
        variable for variable in variables if variable.levels is not None or variable.name in imputed_names or all_means
    ]

    def compute_sums(chunk: ChunkLocation) -> list[FloatArray]:
        rows = sample.read_rows(chunk, selected).select_training()
        weights = rows.weights_or_ones
        return [
            np.array([np.nansum(weights * variable.transform(values)), weights @ ~np.isnan(values)])
            if variable.levels is None
            else np.bincount(values.astype(int), weights, len(variable.levels)).astype(float)
            for variable, values in zip(selected, rows.values, strict=True)
        ]

    estimated = {}
    sums_by_chunk = map_ordered(compute_sums, sample.selection.data_chunks if selected else [])
    for variable, sums in zip(selected, zip(*sums_by_chunk, strict=True), strict=True):
        totals = np.sum(sums, axis=0)
        if variable.levels is None:
            field = "fill" if variable.name in imputed_names else "mean"
            estimated[variable.name] = variable.replace_fields(**{field: totals[0] / (totals[1] or 1)})
        else:
            levels = [level for level, weight in zip(variable.levels, totals, strict=True) if weight]
            estimated[variable.name] = variable.replace_fields(
                levels=levels,
                shares=(totals[totals > 0] / totals.sum()).tolist(),
                missing_is_level=variable.missing_is_level and MISSING_LEVEL in map(normalize_label, levels),
            )
    return [estimated.get(variable.name, variable) for variable in variables]


def estimate_centres(spec: ModelSpec, sample: Sample) -> ModelSpec:
    """Return `spec` with centres. They affect only rounding errors, so a subsample of a few chunks suffices."""
    indices = [index for index in spec.centrable_variables if spec.variables[index].levels is None]
    selected = [spec.variables[index] for index in indices]
    max_row_count = min(_CENTRE_ROWS_PER_CHUNK, _CENTRE_CELLS_PER_CHUNK // (len(selected) + 1))

    def sample_chunk(chunk: ChunkLocation) -> FloatArray:
        rows = sample.read_rows(chunk, selected)
        row_indices = np.flatnonzero(rows.fold_ids >= 0)[:: len(rows) // max_row_count + 1]
        return np.vstack([rows.values[:, row_indices], rows.target[row_indices]])

    chunks = sample.selection.data_chunks
    chunks = chunks[:: math.ceil(len(chunks) / _CENTRE_CHUNK_COUNT)]
    values = np.concatenate(list(map_ordered(sample_chunk, chunks)), axis=1)
    is_logged = [variable.log for variable in (*selected, spec.target)]
    values[is_logged] = np.log(values[is_logged])
    *centres, target_centre = _choose_centres(values).tolist()
    variables = list(spec.variables)
    for index, centre in zip(indices, centres, strict=True):
        variables[index] = variables[index].replace_fields(centre=centre)
    target = spec.target.replace_fields(centre=target_centre if spec.intercept else 0.0)
    return spec.replace_fields(variables=variables, target=target)


def _choose_centres(values: FloatArray) -> FloatArray:
    """Return (variables,): the median of the non-missing `values` (variables, rows), or 0 if there are none.

    It is rounded to a power of two near 1/64 of the interquartile range, so that it subtracts exactly. A mean would
    follow one huge value, and subtracting it would cancel the significant digits of all other rows.
    """
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    ordered = np.nan_to_num(np.sort(values)) if values.size else np.zeros((len(values), 1))  # NaN sorts last
    lower_quartiles, medians, upper_quartiles = np.take_along_axis(ordered, np.outer(counts, [1, 2, 3]) // 4, 1).T
    units = 2.0 ** (np.frexp(upper_quartiles - lower_quartiles)[1] - 6)
    is_unrounded = (lower_quartiles == upper_quartiles) | (counts < 5)
    return np.asarray(np.where(is_unrounded, medians, np.round(medians / units) * units + 0))  # turns −0.0 into 0.0
