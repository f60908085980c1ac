"""Compact codes for integer keys."""

import numpy as np

from slopewise.utils.serialization import IntArray


def factorize_keys(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Return `np.unique(keys, return_inverse=True)` for non-negative `keys`.

    Dense keys need no sort. If a key and its index fit in one integer, a sort replaces the much slower argsort.
    """
    max_key, index_bits = int(keys.max(initial=0)), len(keys).bit_length()
    if max_key < 4 * len(keys):
        is_present = np.bincount(keys) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1).take(keys)
    if max_key.bit_length() + index_bits > 63:
        return np.unique(keys, return_inverse=True)
    packed = np.sort(keys << index_bits | np.arange(len(keys)))
    sorted_keys, inverse = packed >> index_bits, np.empty(len(keys), np.int64)
    is_first = np.ones(len(keys), bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_first[1:])
    inverse[packed & ((1 << index_bits) - 1)] = np.cumsum(is_first) - 1
    return sorted_keys[np.flatnonzero(is_first)], inverse
