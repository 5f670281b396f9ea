"""SciPy's pair of factors and pivots."""

from __future__ import annotations

import math

import numpy as np

from cusolvepy._arrays import Array, DType
from cusolvepy._gpu.array import Home


def room_for_pair(shape: tuple[int, ...], dtype: DType, home: Home | None) -> tuple[Array, Array]:
    """What _core fills with a stack's factors, in Fortran order, and on the host its pivots, as columns."""
    *stack, rows, cols = shape
    factors = np.empty((*stack, cols, rows), dtype, like=home).swapaxes(-1, -2)
    return factors, np.empty((*stack, min(rows, cols), 1), np.int32)


def checked_pivots(pivots: Array, shape: tuple[int, ...]) -> Array:
    """SciPy's pivots, as columns counted from 1. getrs would follow a bad one out of bounds."""
    *stack, rows, cols = shape
    wanted = (*stack, min(rows, cols))
    if pivots.size and pivots.dtype.kind not in "iu":
        raise TypeError(f"piv must hold integers, not {pivots.dtype}")
    if pivots.shape != wanted:
        raise ValueError(f"lu has shape {shape}, so piv must have {wanted}, but has {pivots.shape}")
    if pivots.size and not 0 <= pivots.min() <= pivots.max() < rows:
        raise ValueError(
            f"piv must lie in 0 to {rows - 1}, as SciPy counts, but spans {pivots.min()} to {pivots.max()}"
        )
    return (pivots.astype(np.int32) + 1)[..., None]


def row_order(pivots: Array, rows: int) -> Array:
    """For each row of each matrix, the row of L that it became."""
    count = math.prod(pivots.shape[:-1])
    order, items = np.tile(np.arange(rows, dtype=np.int32), (count, 1)), np.arange(count)
    # Undoing the exchanges, last first, gives the inverse of the permutation that they make.
    for step, others in reversed(list(enumerate(pivots.reshape(count, pivots.shape[-1]).T))):
        order[:, step], order[items, others] = order[items, others], order[:, step].copy()
    return order.reshape(*pivots.shape[:-1], rows)
