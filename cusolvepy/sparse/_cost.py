"""Which device is faster for a plan. benchmarks/sparse.py --break-even measures both sides."""

from __future__ import annotations

from cusolvepy._arrays import Array
from cusolvepy.sparse._elimination.engine import Kind, Recipe
from cusolvepy.sparse._structure import Form

# Seconds, fitted to the public test matrices on an H200 and 16 Xeon cores; an entry is one of a factor.
_CPU_PER_FLOP, _CPU_PER_ENTRY, _CPU_PER_ENTRY_SOLVED = 3e-11, 1.2e-8, 3e-9
_GPU_FIXED, _GPU_PER_TICK = 1e-3, 1.2e-5
_GPU_SQUARE_FIXED, _GPU_SQUARE_PER_TICK, _GPU_PER_FLOP = 7e-4, 1e-5, 1 / 15e12


def _copies(data: Array) -> int:
    """The work, in real matrices."""
    return (len(data) if data.ndim == 2 else 1) * (3 if data.dtype.kind == "c" else 1)


def _on_cpu(flops: float, entries: int, solves: int) -> float:
    return _CPU_PER_FLOP * flops + (_CPU_PER_ENTRY + _CPU_PER_ENTRY_SOLVED * solves) * entries


def qr_prefers_gpu(form: Form, data: Array, solves: int) -> bool:
    plan = form.tree.usable_plan(form.damp is not None)
    cpu = _on_cpu(plan.flops, plan.q_entries + form.tree.nnz_r, solves) * _copies(data)
    return cpu > _GPU_FIXED + _GPU_PER_TICK * plan.ticks


def elimination_prefers_gpu(recipe: Recipe, data: Array, solves: int) -> bool:
    plan, copies = recipe.plan, _copies(data)
    sweeps = 1 if recipe.kind is Kind.LU else 2  # over each entry, in one solve
    cpu = _on_cpu(plan.flops, plan.entries, sweeps * solves) * copies
    return cpu > _GPU_SQUARE_FIXED + _GPU_SQUARE_PER_TICK * plan.ticks + _GPU_PER_FLOP * plan.flops * copies
