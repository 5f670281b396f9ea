"""The second look that on_singular="nan" takes: is an item ill-conditioned only in its units?"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from . import _core
from ._arrays import CODES, Array, DType
from ._device_array import on_host
from ._devices import Place
from ._findings import Findings
from ._jobs import ESTIMATE, Band, row_order
from ._scaling import balance, scaled
from ._system import System

# Scaling moves the rcond of a matrix that is singular to working precision by a small factor, either way. So
# it counts as a rescue only if it gains more than this.
_LEAST_GAIN = 64


def _times(*matrices: Array) -> Callable[[Array], Array]:
    def apply(vectors: Array) -> Array:
        for matrix in reversed(matrices):
            vectors = np.einsum("kij,kj->ki", matrix, vectors)
        return vectors

    return apply


def _still_hopeless(records: bytes, dtype: DType, before: Array) -> Array:
    after = Findings(records, dtype, before.shape)
    rcond = after.spread(after.records, "rcond", np.inf, float)
    good = (rcond >= np.finfo(dtype).eps) & (rcond >= _LEAST_GAIN * before["rcond"])
    return np.asarray(~good | after.mask(after.nonfinite, after.unstable))


def _entries_read(a: Array, band: Band | None) -> Array:
    if band is None:
        return a
    below, above, mirror = band
    n = a.shape[-1]
    kept = np.triu(np.tril(a, min(above, n)), -min(below, n))
    if not mirror:
        return kept
    other = kept.swapaxes(-1, -2)
    whole = kept + (other.conj() if mirror == 2 else other)
    diagonal = np.einsum("kii->ki", kept)
    np.einsum("kii->ki", whole)[...] = diagonal.real if mirror == 2 else diagonal
    return whole


def solve_again(place: Place, a: Array, band: Band | None, system: System, findings: Findings) -> Array:
    """Solves the ill-conditioned items of `a` anew, equilibrated, and marks the matrices that stay hopeless.

    Their first solutions will not do, since bad row units mislead the pivoting.
    """
    hopeless = findings.mask(findings.nonfinite, findings.singular)
    suspects = findings.ill_conditioned
    if not len(suspects):
        return hopeless
    items, dtype, n = suspects["item"], system.dtype, a.shape[-1]
    x = system.x.reshape(hopeless.size, n, -1)
    matrices = _entries_read(on_host(a.reshape(-1, n, n)[items]).astype(dtype, copy=False), band)
    sides = np.eye(n) if system.b is None else on_host(system.b.reshape(x.shape)[items])
    sizes = abs(matrices)
    rows, columns = balance(_times(sizes), _times(sizes.swapaxes(1, 2)), (len(items), n))
    del sizes
    matrices = scaled(matrices, rows[:, :, None] + columns[:, None, :])
    sides = scaled(sides.astype(dtype), rows[:, :, None])
    solutions = np.empty_like(sides)
    records = _core.dense(place, CODES[dtype], ESTIMATE, matrices, sides, solutions)
    x[items] = scaled(solutions, columns[:, :, None])
    hopeless.ravel()[items] = _still_hopeless(records, dtype, suspects)
    return hopeless


class FactorVerdict:
    """The same judgement where only the factors remain, with their pivots counted from 0.

    They are exact for a matrix within a few eps of |L||U|, so that is what must be well conditioned once
    equilibrated.
    """

    def __init__(self, place: Place, factors: Array, pivots: Array, findings: Findings) -> None:
        suspects = findings.ill_conditioned
        factors, n, count = on_host(factors[suspects["item"]]), factors.shape[-1], len(suspects)
        self._findings = findings
        self.hopeless = findings.mask(findings.nonfinite, findings.singular)
        self._rescued = suspects
        if not count:
            return
        lower, upper = np.tril(abs(factors), -1) + np.eye(n, dtype=np.float32), np.triu(abs(factors))
        column_sums = _times(upper.swapaxes(1, 2), lower.swapaxes(1, 2))
        rows, columns = balance(_times(lower, upper), column_sums, (count, n))
        with np.errstate(all="ignore"):
            norms = scaled(column_sums(np.exp2(rows)), columns).max(axis=1).reshape(count, 1, 1)
        del lower, upper, column_sums
        exponents = rows[:, :, None] + np.where(
            np.tri(n, k=-1, dtype=bool), -rows[:, None, :], columns[:, None, :]
        )
        unmoved = np.broadcast_to(np.arange(1, n + 1, dtype=np.int32)[:, None], (count, n, 1))
        records = _core.dense(
            place, CODES[factors.dtype], ESTIMATE, scaled(factors, exponents), pivots=unmoved, norms=norms
        )
        lost = _still_hopeless(records, factors.dtype, suspects)
        self.hopeless.ravel()[suspects["item"]] = lost
        self._rescued = suspects[~lost]
        rows = np.take_along_axis(rows, row_order(pivots[suspects["item"]], n), axis=1)
        self._units = (columns[~lost], rows[~lost])

    def warn_if_swamped(self, system: System, trans: int) -> None:
        """A rescued solution is accurate in the scaled units. Its rounding errors may still swamp it in the
        caller's, where bad row units misled the pivoting."""
        if not len(self._rescued):
            return
        units = self._units[trans != 0][:, :, None]
        sizes = abs(on_host(system.x.reshape(self.hopeless.size, units.shape[1], -1)[self._rescued["item"]]))
        noise = scaled(sizes, units.max(axis=1, keepdims=True) - units).max(axis=1)
        swamped = (noise * np.sqrt(np.finfo(self._findings.dtype).eps) > sizes.max(axis=1)).any(axis=1)
        self._findings.warn_of_conditioning(self._rescued[swamped])
