"""Equilibrating rows and columns by Sinkhorn and Knopp's iteration, in exact powers of two."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cusolvepy._arrays import Array

# One sweep cannot undo column units of 1e±12 in a sparse pattern, and ten do not; a hundred do.
_MOST_SWEEPS = 200
# A sweep that changes no factor by more than this ends the iteration.
_SETTLED = 0.01
_RANGE = 2.0**1000


def _reciprocal(sums: Array) -> Array:
    return 1 / np.clip(np.where(sums == 0, 1, sums), 1 / _RANGE, _RANGE)


def times(*matrices: Array) -> Callable[[Array], Array]:
    """The product of some stacks, as a function on a stack of vectors."""

    def apply(vectors: Array) -> Array:
        for matrix in reversed(matrices):
            vectors = np.einsum("kij,kj->ki", matrix, vectors)
        return vectors

    return apply


def balance(
    row_sums: Callable[[Array], Array], column_sums: Callable[[Array], Array], shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """Exponents for the rows and columns of a square matrix or stack M ≥ 0, after which they sum to about 1.

    `row_sums(c)` is M @ c and `column_sums(r)` is Mᵀ @ r, for vectors of `shape`.
    """

    def merit(columns: Array) -> Array:
        """What the iteration maximizes."""
        return np.asarray(np.log2(columns).sum(-1) + np.log2(_reciprocal(row_sums(columns))).sum(-1))[
            ..., None
        ]

    with np.errstate(all="ignore"):
        # Starting on the side that has the bad units undoes them exactly, which no number of sweeps may do.
        ones = np.ones(shape)
        rows_first = _reciprocal(column_sums(_reciprocal(row_sums(ones))))
        columns_first = _reciprocal(column_sums(ones))
        columns = np.where(merit(columns_first) > merit(rows_first), columns_first, rows_first)
        for _ in range(_MOST_SWEEPS):
            rows = _reciprocal(row_sums(columns))
            previous, columns = columns, _reciprocal(column_sums(rows))
            if np.all(abs(columns / previous - 1) <= _SETTLED):
                break
    return np.rint(np.log2(rows)).astype(np.int32), np.rint(np.log2(columns)).astype(np.int32)


def scaled(values: Array, exponents: Array) -> Array:
    """values · 2^exponents, as a new array."""
    with np.errstate(over="ignore", under="ignore"):
        if values.dtype.kind != "c":
            return np.asarray(np.ldexp(values, exponents))
        result = np.empty(np.broadcast_shapes(values.shape, exponents.shape), values.dtype)
        result.real, result.imag = np.ldexp(values.real, exponents), np.ldexp(values.imag, exponents)
        return result


_NO_EXPONENT = -(2**20)


def peak_exponents(values: Array, axis: int, shifts: Array | int = 0) -> Array:
    """Along an axis, which is kept, the binary exponent of the largest of values · 2^shifts, or else 0."""
    sizes = np.maximum(abs(values.real), abs(values.imag)) if values.dtype.kind == "c" else values
    peaks = np.where(sizes == 0, _NO_EXPONENT, np.frexp(sizes)[1] + shifts).max(axis=axis, keepdims=True)
    return np.where(peaks == _NO_EXPONENT, 0, peaks)
