"""A pass over the training rows that separates the groups under `by`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from slopewise.design.rows import Design, RowBatch, concatenate_rows
from slopewise.schemas.model_spec import ModelSpec
from slopewise.utils.serialization import FloatArray

_BATCHES_PER_SORT = 3  # larger parts reduce the overhead of each group, and need more memory


class GroupBatch(NamedTuple):
    label: str
    spec: ModelSpec
    """With the group's own centres or `absorption`."""
    rows: RowBatch
    matrix: FloatArray
    """(rows, terms + 1): `[1 | terms | y]`, less any fixed effects."""
    effect_leverages: FloatArray | float = 0.0
    """(rows,): the first absorbed factor's part of each leverage. HC3 uses it, and permits no second factor."""


def iter_group_rows(design: Design) -> Iterator[tuple[str, RowBatch]]:
    """Yield a group's label with some of its training rows. The parts of a group, and their rows, are in file order."""
    assert design.by
    labels, reader = design.by.labels, design.replace_fields(clusters=[*design.clusters, design.by])
    for batches in batched(reader.map(RowBatch.select_training), _BATCHES_PER_SORT, strict=False):
        rows = concatenate_rows(batches)
        assert rows.clusters is not None
        codes = rows.clusters[-1].astype(np.int16)  # NumPy radix-sorts 16-bit integers
        rows = replace(rows, clusters=rows.clusters[:-1])[np.argsort(codes, kind="stable")]
        starts = np.append(0, np.bincount(codes, minlength=len(labels)).cumsum())
        for label, (start, end) in zip(labels, pairwise(starts), strict=True):
            if end > start:
                yield label, rows[start:end]


def sort_labels(labels: Sequence[str]) -> list[str]:
    """Sort by value if all of `labels` are numbers; otherwise by text, with `site 2` before `site 10`."""
    if all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels):
        return sorted(labels, key=lambda label: (float(label), label))
    return sorted(labels, key=lambda label: (re.sub(r"\d+", lambda run: run[0].zfill(20), label.casefold()), label))
