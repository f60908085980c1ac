"""Factorizations, products and compensated sums, on arrays."""
