"""The vocabulary of dense jobs: their options, and which device is faster."""

from __future__ import annotations

import math
import sys
from typing import NamedTuple

import numpy as np

from ._arrays import Array, DType, real_dtype, widened
from ._device_array import Home
from ._exchange import deliver

# cs_condition_check in src/dense/dense.h.
SKIP, SCREEN, ESTIMATE = range(3)
# cs_dense_job.method, there.
_METHODS = {"auto": 0, "cusolver": -1}

# The diagonals that are read below and above the main one, and the transpose that fills the rest, or 0.
Band = tuple[int, int, int]
_ALL = sys.maxsize
_BANDS: dict[str, Band | None] = {
    **dict.fromkeys(("general", "gen", "banded"), None),
    "diagonal": (0, 0, 0),
    "tridiagonal": (1, 1, 0),
    "upper triangular": (0, _ALL, 0),
    "lower triangular": (_ALL, 0, 0),
    **dict.fromkeys(("symmetric", "sym"), (0, _ALL, 1)),
    **dict.fromkeys(("hermitian", "her", "positive definite", "pos"), (0, _ALL, 2)),
}

# Microseconds, fitted to warm solves on the machine of docs/performance.md. The CPU pays by the item, the
# entry and the real flop. Near the break-even the GPU pays only latency: for the call, and for each pivot.
_ITEM_COST, _ENTRY_COST, _FLOP_COST = 0.7, 0.008, 1 / 28_000
_CALL_COST, _PIVOT_COST = 180, 1.0


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


SlogdetResult.__module__ = "cusolvepy"  # which pickles record


def band_of(assume_a: str | None, lower: bool, transposed: bool) -> Band | None:
    """Which entries are read, of A or, if it is `transposed`, of Aᵀ."""
    if assume_a is None:
        return None
    if assume_a not in _BANDS:
        raise ValueError(f"assume_a must be None or one of {', '.join(map(repr, _BANDS))}, not {assume_a!r}")
    band = _BANDS[assume_a]
    if band is None or bool(lower and band[2]) == bool(transposed):
        return band
    return band[1], band[0], band[2]


def method_of(algorithm: str) -> int:
    if algorithm not in _METHODS:
        raise ValueError(f'algorithm must be "auto" or "cusolver", not {algorithm!r}')
    return _METHODS[algorithm]


def gpu_is_faster(a: Array, solved: int = 0, factored: bool = False) -> bool:
    """For a job on the stack `a` that also solves for `solved` entries in all."""
    rows, cols = a.shape[-2:]
    entries, steps = a.size, min(rows, cols)
    if not entries:
        return False
    count = entries // (rows * cols)
    flops = 2 * solved * steps + (0 if factored else entries * steps - count * steps**3 // 3)
    cpu = (
        count * _ITEM_COST
        + (entries + solved) * _ENTRY_COST
        + flops * _FLOP_COST * (4 if a.dtype.kind == "c" else 1)
    )
    gpu = _CALL_COST + (0 if factored else steps * _PIVOT_COST)
    # There is no batched routine for rectangular items, so each pays for its own launches.
    return bool(cpu > gpu * (1 if rows == cols else count))


def room_for_determinants(shape: tuple[int, ...], dtype: DType, logarithm: bool, home: Home | None) -> Array:
    """What _core fills with a stack's determinants. For 0 × 0 matrices it already holds them."""
    out = np.empty((*shape[:-2], 1 + logarithm, 1), widened(dtype), like=home)
    if shape[-1] == 0:
        out[..., 0] = (1, 0)[: 1 + logarithm]
    return out


def split_slogdet(out: Array, dtype: DType) -> SlogdetResult:
    sign, logarithm = out[..., 0, 0].astype(dtype), out[..., 1, 0].real.astype(real_dtype(dtype))
    return SlogdetResult(deliver(sign[()]), deliver(logarithm[()]))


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
