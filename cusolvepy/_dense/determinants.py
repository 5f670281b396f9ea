"""Determinants as _core gives them, and as callers get them."""

from __future__ import annotations

from cusolvepy._arrays import Array, DType, real_dtype, widened
from cusolvepy._gpu.array import Home
from cusolvepy._gpu.exchange import deliver, result_at
from cusolvepy._results import SlogdetResult


def room_for_determinants(shape: tuple[int, ...], dtype: DType, logarithm: bool, home: Home | None) -> Array:
    """What _core fills with a stack's determinants. For 0 × 0 matrices it already holds them."""
    out = result_at(home, (*shape[:-2], 1 + logarithm, 1), widened(dtype))
    if shape[-1] == 0:
        out[..., 0] = (1, 0)[: 1 + logarithm]
    return out


def split_slogdet(out: Array, dtype: DType) -> SlogdetResult:
    sign, logarithm = out[..., 0, 0][()], out[..., 1, 0][()].real
    return SlogdetResult(deliver(sign, dtype), deliver(logarithm, real_dtype(dtype)))
