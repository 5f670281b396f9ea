"""The reciprocal condition number in the 1-norm, in the caller's units (Hager, SISSC 5(2), 1984; Higham, TOMS
14(4), 1988)."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array, real_dtype
from cusolvepy.sparse._factors import Mode
from cusolvepy.sparse._square import SquareSolver

_MOST_ROUNDS = 4


def _inverse_norms(solver: SquareSolver, n: int, sizes: Array) -> Array:
    """Of each regular item, times its `sizes`, which keep the solutions in range."""
    regular, items = ~solver.is_singular(), np.arange(sizes.size)

    def solve(mode: Mode, b: Array) -> Array:
        x = solver.apply(mode, (sizes[:, None, None] * b).astype(solver.dtype), regular).x
        return np.where(regular[:, None, None], x, 0).astype(np.result_type(x, float))

    # The second start catches the matrices that lead the iteration astray.
    starts = np.c_[np.ones(n), (-1.0) ** np.arange(n) * np.linspace(1, 2, n)]
    x = solve(Mode.LEAST_SQUARES, starts)
    best = (abs(x).sum(axis=1) / abs(starts).sum(axis=0)).max(axis=1)
    for _ in range(_MOST_ROUNDS):
        x = x[..., :1]
        signs = np.nan_to_num(x / abs(x), nan=1, posinf=1, neginf=-1)
        units = np.zeros(x.shape)
        units[items, abs(solve(Mode.SHORTEST, signs)[..., 0]).argmax(axis=1)] = 1
        x = solve(Mode.LEAST_SQUARES, units)
        previous, best = best, np.maximum(best, abs(x).sum(axis=(1, 2)))
        if not (best > previous).any():
            break
    return np.asarray(best)


def estimate_rcond(solver: SquareSolver, n: int) -> Array:
    """For each item. It is 0 for a singular one, and where the inverse overflows."""
    count = solver.smallest.size
    if not count or not n:
        return np.ones(count, real_dtype(solver.dtype))
    peaks, norms = np.empty((2, count))
    with np.errstate(all="ignore"):
        for item in range(count):
            entries = solver.entries(item)
            sizes = abs(entries.values)
            peaks[item] = sizes.max(initial=0) or 1
            norms[item] = np.bincount(entries.indices, sizes / peaks[item], n).max()
        roots = np.sqrt(peaks)
        found = 1 / (norms * roots * _inverse_norms(solver, n, roots))
        return np.where(solver.is_singular() | np.isnan(found), 0, found).astype(real_dtype(solver.dtype))
