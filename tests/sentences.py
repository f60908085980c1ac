"""Seeded columns, and a parser of the numbers in sentences, for the tests of the narrative."""

import numpy as np

NUMBER = r"−?\d[\d,]*(?:\.\d+)?(?:e−?\d+)?"
_RNG = np.random.default_rng(0)
X, Z, NOISE = _RNG.uniform(1, 10, 300).round(2), _RNG.normal(size=300).round(2), _RNG.normal(size=300)
SHOP = _RNG.choice(["east", "north"], 300)


def parse_number(text):
    return float(text.replace(",", "").replace("−", "-"))
