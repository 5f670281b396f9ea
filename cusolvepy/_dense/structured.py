"""Solves that `assume_a` spares an LU: by Cholesky, by substitution, or by division."""

from __future__ import annotations

from typing import Any

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, Array
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import SCREEN, Band
from cusolvepy._dense.system import System
from cusolvepy._gpu.array import home_of
from cusolvepy._runtime.devices import Place

# The kinds of src/dense/cholesky/methods.c.
CHOLESKY, TRIANGULAR = 1, 2


def as_lower(a: Array, lower: bool) -> Array:
    """_core reads lower triangles. An upper one is that of the transpose, with which it must then solve."""
    return a if lower else a.swapaxes(-1, -2)


def _divided(a: Array, system: System) -> bool:
    """Solves with diagonal matrices on the host, and says whether all was well within range."""
    n, limits = a.shape[-1], np.finfo(system.dtype)
    diagonals, x = a.diagonal(0, -2, -1).reshape(-1, n, 1), system.solutions(n)
    with np.errstate(all="ignore"):
        sizes = abs(diagonals)
        if not limits.tiny <= sizes.min() <= sizes.max() <= 1 / limits.tiny:
            return False
        np.divide(np.eye(n) if system.b is None else system.b.reshape(x.shape), diagonals, x, dtype=x.dtype)
    return bool(np.isfinite(x).all())


def _solve_by_lu(place: Place, a: Array, band: Band, system: System, items: Array) -> Array:
    """Replaces the solutions of some items of a stack, and gives their records."""
    x, b = system.x, None if system.b is None else system.b[items]
    own = np.empty((len(items), *x.shape[1:]), x.dtype, like=home_of(x))
    found = _core.dense(place, CODES[system.dtype], SCREEN, a[items], b, own, band=band)
    x[items] = own
    records = Findings(found, system.dtype, items.shape).records
    records["item"] = items[records["item"]]
    return records


def solve_structured(place: Place, a: Array, band: Band, system: System) -> bytes | Array | None:
    """The records of the solve, or None if no matrix proved positive definite, so that all are left to LU.

    `a` has at most one axis of items. A band with a mirror is taken to be that of a definite matrix.
    """
    below, above, mirror = band
    diagonal, lower = below == above, below >= above
    if diagonal and home_of(a) is None and _divided(a, system):
        return b""
    options: dict[str, Any] = {"kind": CHOLESKY if mirror else TRIANGULAR, "trans": int(not lower)}
    options["band"] = band if diagonal else None
    found = _core.dense(place, CODES[system.dtype], SCREEN, as_lower(a, lower), system.b, system.x, **options)
    if not found:
        return found
    findings = Findings(found, system.dtype, a.shape[:-2])
    failed = findings.singular["item"][: None if mirror else 0]
    if len(failed) == findings.mask().size:
        return None
    kept = findings.records[~np.isin(findings.records["item"], failed)]
    kept["suspect"] = 0  # there is no pivoting for mixed units to mislead
    return np.concatenate([kept, _solve_by_lu(place, a, band, system, failed)]) if len(failed) else kept
