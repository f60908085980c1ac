"""Demean each group under `by` by its own fixed effects, as if it were fitted alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slopewise.design.absorption import compute_demeaning_errors, inspect_clusters
from slopewise.design.group_rows import GroupBatch, iter_group_rows
from slopewise.design.levels import remove_singletons
from slopewise.design.rows import Design, RowBatch, concatenate_rows
from slopewise.linalg.demeaning import solve_effects
from slopewise.schemas.absorption import Absorption
from slopewise.utils.serialization import IntArray


def iter_demeaned_groups(design: Design) -> Iterator[GroupBatch]:
    """Yield one batch for each group, without the group's singletons. All training rows are held in memory."""
    parts: defaultdict[str, list[RowBatch]] = defaultdict(list)
    for label, rows in iter_group_rows(design):
        parts[label].append(rows)
    for label in list(parts):
        rows = concatenate_rows(parts.pop(label))
        codes = _compact_codes(rows.codes)
        row_counts = list(map(np.bincount, codes))
        remove_singletons(codes, row_counts)
        rows = rows[np.all([counts[levels] > 0 for counts, levels in zip(row_counts, codes, strict=True)], axis=0)]
        if len(rows):
            yield _demean_group(design, label, replace(rows, codes=_compact_codes(rows.codes)))


def _compact_codes(codes: IntArray) -> IntArray:
    return np.array([np.unique(levels, return_inverse=True)[1] for levels in codes])


def _demean_group(design: Design, label: str, rows: RowBatch) -> GroupBatch:
    assert design.spec.absorption
    codes, level_counts = rows.codes, (rows.codes.max(axis=1) + 1).tolist()
    weights = rows.weights_or_ones
    level_weights = np.bincount(codes[0], weights)
    matrix = design.spec.build_matrix(rows.values, rows.target)
    squares = weights @ matrix**2
    matrix -= weights @ matrix / weights.sum()
    errors = compute_demeaning_errors(squares, weights @ matrix**2, len(codes))
    if len(codes) == 1:
        effects = [np.column_stack([np.bincount(codes[0], weights * column) / level_weights for column in matrix.T])]
    else:
        effects = solve_effects(codes, level_counts, matrix.T, weights)
    matrix -= sum(level_effects[levels] for level_effects, levels in zip(effects, codes, strict=True))
    matrix[:, weights @ matrix**2 <= errors**2] = 0
    matrix[:, 0] = 1
    are_nested, single_cluster_columns = inspect_clusters(design, level_counts, [rows])
    absorption = Absorption(
        factors=[
            factor.replace_fields(level_count=level_count, is_nested=is_nested)
            for factor, level_count, is_nested in zip(
                design.spec.absorption.factors, level_counts, are_nested, strict=True
            )
        ],
        demeaning_errors=errors[:-1].tolist(),
        single_cluster_columns=single_cluster_columns,
    )
    spec = design.spec.replace_fields(absorption=absorption)
    return GroupBatch(label, spec, rows, matrix, weights / level_weights[codes[0]])
