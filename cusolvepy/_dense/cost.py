"""Which device is faster for a dense job."""

from __future__ import annotations

from cusolvepy._arrays import Array

# Microseconds, fitted to warm solves on the machine of docs/performance.md. The CPU pays by the item, the
# entry and the real flop. Near the break-even the GPU pays only latency: for the call, and for each pivot.
_ITEM_COST, _ENTRY_COST, _FLOP_COST = 0.3, 0.009, 1 / 28_000
_CALL_COST, _RECTANGLE_COST, _PIVOT_COST = 70, 180, 1.0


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
    pivots = 0 if factored else steps * _PIVOT_COST
    # No kernel takes a stack of rectangles, so each pays for its own launches.
    return bool(cpu > (_CALL_COST + pivots if rows == cols else count * (_RECTANGLE_COST + pivots)))
