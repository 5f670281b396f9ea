"""The later rungs of a dense solve, for the items in trouble: LU again with other scales, and then QR."""

from __future__ import annotations

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, Array, DType
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import ESTIMATE, SKIP, Band
from cusolvepy._dense.qr.stable import StableSolver
from cusolvepy._dense.system import System
from cusolvepy._gpu.array import on_host
from cusolvepy._runtime.devices import Place
from cusolvepy._scaling import balance, peak_exponents, scaled, times

# Scaling moves the rcond of a matrix that is singular to working precision by a small factor, either way. So
# it counts as a rescue only if it gains more than this, and rows and columns within this factor are even.
LEAST_GAIN = 64
_SAMPLES = 6  # of each row and column
# So many entries leave a GPU whole in less time than three samples of them do.
_MOST_FETCHED = 2**16
# QR and its judged solves take about a second for so many entries times rows and right-hand sides.
_MOST_QR_WORK = 2e9


def _entries_read(a: Array, band: Band | None) -> Array:
    if band is None:
        return a
    below, above, mirror = band
    n = a.shape[-1]
    kept = np.triu(np.tril(a, min(above, n)), -min(below, n))
    if not mirror:
        return kept
    other = (np.tril(kept, -1) if below else np.triu(kept, 1)).swapaxes(-1, -2)
    whole = kept + (other.conj() if mirror == 2 else other)
    diagonal = np.einsum("kii->ki", kept)
    np.einsum("kii->ki", whole)[...] = diagonal.real if mirror == 2 else diagonal
    return whole


def matrices_of(a: Array, items: Array, band: Band | None, dtype: DType) -> Array:
    """Some items of a stack with one axis, on the host."""
    return _entries_read(on_host(a[items]).astype(dtype, copy=False), band)


def uneven(a: Array, records: Array, band: Band | None) -> Array:
    """Those of the records whose matrices may have rows or columns in different units, from a sample."""
    if not len(records):
        return records
    n, items = a.shape[-1], records["item"]
    if len(items) * n * n <= _MOST_FETCHED:
        a, items = on_host(a[items]), np.arange(len(items))
    diagonal = abs(on_host(a[items[:, None], np.arange(n), np.arange(n)]))
    # Neighbours, which share a cache line. Entries outside a band are not to be read.
    edges = [] if band else [on_host(own[..., :_SAMPLES][items]) for own in (a, a.swapaxes(1, 2))]
    sizes = np.hstack([np.maximum(diagonal, abs(edge).max(axis=2)) for edge in edges] or [diagonal])
    largest = np.maximum(sizes.max(axis=1), records["norm"] / n)
    return np.asarray(records[sizes.min(axis=1) < largest / LEAST_GAIN])


def _solve_stably(place: Place, a: Array, b: Array) -> tuple[Array, Findings]:
    """With a small componentwise backward error, which alone stays small in other units.

    One correction in working precision is enough for that (Skeel, Math. Comp. 35, 1980).
    """
    x, code, eps = np.empty(b.shape, a.dtype), CODES[a.dtype], np.finfo(a.dtype).eps
    findings = Findings(_core.dense(place, code, ESTIMATE, a, b, x), a.dtype, a.shape[:1])
    sample = np.s_[..., :: max(1, b.shape[2] // _SAMPLES)]
    with np.errstate(all="ignore"):
        allowed = _core.tolerated_errors[1] * eps * (abs(a) @ abs(x[sample]) + abs(b[sample]))
        poor = (abs(b[sample] - a @ x[sample]) > allowed).any(axis=(1, 2))
        if (poor := poor & ~findings.mask(findings.singular, findings.ill_conditioned)).any():
            change = np.empty_like(x[poor])
            _core.dense(place, code, SKIP, a[poor], b[poor] - a[poor] @ x[poor], change)
            x[poor] += change
    return x, findings


def _solve_scaled(place: Place, matrices: Array, b: Array, extreme: bool) -> tuple[Array, Findings, Array]:
    """The solutions, the findings for every item, and how much their units magnify rounding errors."""
    count, n = matrices.shape[:2]
    rows, columns = np.zeros((count, n, 1), int), np.zeros((count, 1, n), int)
    if extreme:  # whose magnitudes, or sums of them, may overflow
        rows = -peak_exponents(matrices, 2)
        columns = -peak_exponents(matrices, 1, rows)
    sizes = abs(scaled(matrices, rows + columns) if extreme else matrices)
    more = balance(times(sizes), times(sizes.swapaxes(1, 2)), (count, n))
    del sizes
    rows, columns = rows + more[0][:, :, None], (columns + more[1][:, None, :]).swapaxes(1, 2)
    shifts = peak_exponents(np.nan_to_num(b, posinf=0, neginf=0), 1, rows)
    sides = scaled(b, rows - shifts)
    y, findings = _solve_stably(place, scaled(matrices, rows + columns.swapaxes(1, 2)), sides)
    finite = np.nan_to_num(y, posinf=0, neginf=0)
    bits = peak_exponents(finite, 1) + columns.max(axis=1, keepdims=True) - peak_exponents(finite, 1, columns)
    bits = np.where(finite.any(axis=1, keepdims=True), bits, 0).max(axis=(1, 2))
    return scaled(y, columns + shifts), findings, np.exp2(np.minimum(bits, 1000))


def _rescale(place: Place, matrices: Array, system: System, before: Array) -> tuple[Array, Array]:
    """Solves anew where that gains. Gives the records that now stand, and marks those that need QR.

    The first solutions will not do, since bad row units mislead the pivoting.
    """
    n, items, eps = matrices.shape[-1], before["item"], float(np.finfo(system.dtype).eps)
    x, findings, magnified = _solve_scaled(
        place, matrices, system.sides_of(items, n), bool(before["extreme"].any())
    )
    after = findings.records
    after["item"], after["suspect"] = items, 0
    after["nonfinite_x"] = ~np.isfinite(x).all(axis=(1, 2))
    after["rcond"][after["extreme"] != 0], after["extreme"] = 0, 0
    unknown = (before["extreme"] != 0) | ((before["nonfinite_x"] != 0) & (before["rcond"] >= eps))
    gains = unknown | (after["rcond"] >= np.maximum(LEAST_GAIN * before["rcond"], eps))
    system.solutions(n)[items[gains]] = x[gains]
    swamped = (magnified > LEAST_GAIN) & (magnified * eps > _core.tolerated_errors[0] * after["rcond"])
    return np.where(gains, after, before), gains & swamped & (after["rcond"] >= eps)


def solve_again(place: Place, a: Array, band: Band | None, system: System, findings: Findings) -> Findings:
    """Mends the solutions that other scales or QR can, and says what trouble is left."""
    n, dtype = a.shape[-1], system.dtype
    a = a.reshape(-1, n, n)
    doubted = uneven(a, findings.among(findings.singular, findings.ill_conditioned, findings.suspect), band)
    before, items = findings.among(doubted, findings.extreme, findings.overflowed), np.empty(0, int)
    if len(before):
        records, swamped = _rescale(place, matrices_of(a, before["item"], band, dtype), system, before)
        if n * n * (n + 20 * system.solutions(n).shape[2]) <= _MOST_QR_WORK:
            items = records["item"][swamped]
        else:
            records["rcond"][swamped] = np.minimum(before["rcond"][swamped], np.finfo(dtype).eps / 2)
        findings = findings.revised(records=records)
    items = np.union1d(items, findings.grown["item"])
    if not items.size:
        return findings
    return StableSolver(place, items, matrices_of(a, items, band, dtype)).solve(system, findings)
