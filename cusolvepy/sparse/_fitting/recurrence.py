"""Entries of the inverse of some factors, by the native recurrence (Takahashi, Fagan and Chen, PICA 1973)."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._gpu.array import Home, on_host
from cusolvepy._gpu.exchange import empty_result
from cusolvepy._runtime.devices import HOST
from cusolvepy.sparse._engine import AnyPlan, Site
from cusolvepy.sparse._factors import Factors
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._formats import expand
from cusolvepy.sparse._input import Canonical

# No power of two, so that a recurrence that starts from it rounds in other ways.
_OTHER_SEED = 0.5**0.5


def home_at(site: Site) -> Any:
    """What `like=` needs to make an array there."""
    return None if site.place[0] is HOST[0] else Home(site.place, None)


class Wanted:
    """Entries of an inverse of order n: those of a pattern or of its transpose, or else the diagonal."""

    def __init__(self, n: int, pattern: Canonical | None = None, transposed: bool = False) -> None:
        self.n, self._pattern, self._transposed = n, pattern, transposed
        self.count = n if pattern is None else pattern.indices.size
        self.name = "diagonal" if pattern is None else "transpose" if transposed else "pattern"

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """Their rows and their columns."""
        if self._pattern is None:
            return (np.arange(self.n, dtype=np.int32),) * 2
        rows, cols = expand(self._pattern.indptr).astype(np.int32), self._pattern.indices
        return (cols, rows) if self._transposed else (rows, cols)


class Recurrence:
    """For any factors of one plan. `missed` lists the entries that lie outside its fronts, and come out 0."""

    def __init__(self, factors: Factors, rows: Array, columns: Array) -> None:
        reached = np.empty(rows.size, np.int32)
        self.native = _core.InversePlan(factors.native, rows, columns, reached)
        self.nbytes: int = self.native.nbytes()
        self.missed, self._count = np.flatnonzero(reached == 0), rows.size

    @classmethod
    def of(cls, factors: Factors, plan: AnyPlan, site: Site, wanted: Wanted) -> Recurrence:
        return kept(site, plan, wanted.name, lambda: cls(factors, *wanted.places))

    def run(self, factors: Factors, like: Array) -> Array:
        """By item, in the caller's units, beside `like`."""
        shape = factors.smallest.size, self._count
        out: Array = empty_result(shape, factors.dtype, like)
        self.native.invert(factors.native, out[..., None], 1.0)
        return out

    def rounding(self, factors: Factors, values: Array) -> Array:
        """About the error that the recurrence itself has left in each of the `values` that it gave."""
        other = np.empty(values.shape, factors.dtype)
        self.native.invert(factors.native, other[..., None], _OTHER_SEED)
        with np.errstate(all="ignore"):
            return np.asarray(abs(other - on_host(values)))
