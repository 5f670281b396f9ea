"""What the analysis of a pattern says of itself, and the device that it suggests."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cusolvepy import _core
from cusolvepy._arguments import place_for
from cusolvepy._arrays import CODES, Array, working_dtype
from cusolvepy._display import card, shape_text, size_text
from cusolvepy._gpu.array import Home, on_host
from cusolvepy._pickling import opened, sealed
from cusolvepy._runtime.devices import Place
from cusolvepy.sparse._cost import elimination_prefers_gpu, qr_prefers_gpu
from cusolvepy.sparse._elimination.engine import SquarePlan
from cusolvepy.sparse._elimination.strategy import Sample, Strategy
from cusolvepy.sparse._engine import Fronts, Plan, Site
from cusolvepy.sparse._stored import analysis_from, fields_of
from cusolvepy.sparse._structure import Structure


def fill_facts(entries: int, stored: int, method: str) -> dict[str, str]:
    ratio = f", {stored / entries:.1f} times A's" if entries else ""
    return {"Entries in A": f"{entries:,}", "Fill": f"{_stored_text(stored, method)}{ratio}"}


def _stored_text(stored: int, method: str) -> str:
    factors = {"qr": "R", "lu": "L and U"}.get(method, "L")
    return f"{stored:,} entries in {factors}"


def site_at(place: Place) -> Site:
    return Site((place[0], _core.visit(place)))  # the current device may change


def site_for(
    analysis: Analyzed,
    data: Array,
    device: str | None,
    home: Home | None,
    damp: Array | None = None,
    solves: int = 1,
) -> Site:
    """Beside the GPU arrays of `home`, or else where `device` says."""
    if analysis._strategy:
        gpu_is_faster = elimination_prefers_gpu(analysis._strategy.lead, data, solves)
    else:
        gpu_is_faster = qr_prefers_gpu(analysis._structure.form(damp), data, solves)
    return site_at(place_for(home, device, gpu_is_faster))


class Analyzed:
    """All of `Analysis` but the making of factors."""

    def __init__(self, structure: Structure, strategy: Strategy | None = None) -> None:
        self._structure, self._strategy = structure, strategy
        self._tree: Fronts = strategy.lead.tree if strategy else structure.tree

    def _plan(self) -> Plan | SquarePlan:
        return self._strategy.lead.plan if self._strategy else self._structure.tree.usable_plan(False)

    @property
    def shape(self) -> tuple[int, int]:
        return self._structure.pattern.shape

    @property
    def method(self) -> str:
        """One of "cholesky", "ldl", "lu" and "qr"."""
        return self._strategy.lead.kind.name.lower() if self._strategy else "qr"

    @property
    def nnz(self) -> int:
        """The entries that are stored, with the padding of merged fronts: of L, of L and U, or of R."""
        return self._strategy.lead.plan.entries if self._strategy else self._structure.tree.nnz_r

    @property
    def nnz_r(self) -> int:
        """`nnz`, by its name for a QR."""
        return self.nnz

    @property
    def flops(self) -> float:
        """The real arithmetic of a factorization. A complex one takes four times as much."""
        return self._plan().flops

    @property
    def permutation(self) -> NDArray[np.int32]:
        """The p for which `A[:, p]` is factored, or `A[p]` for a wide A. Read-only."""
        return self._tree.order

    def memory(self, dtype: DTypeLike = np.float64) -> int:
        """The peak bytes of device memory to factor one matrix of full rank and solve for one vector."""
        return self._plan().native.memory(CODES[working_dtype(np.dtype(dtype))])

    def _grown(self, structure: Structure, data: Array) -> Self:
        """For the structure that `read` gave with `data`."""
        if structure is self._structure:
            return self
        return type(self)(
            structure,
            self._strategy
            and Sample(
                structure, on_host(data[0] if data.ndim > 1 else data), self._strategy.request
            ).strategy(),
        )

    def __getstate__(self) -> dict[str, Any]:
        return sealed(**fields_of(self._structure, self._strategy))

    def __setstate__(self, state: dict[str, Any]) -> None:
        Analyzed.__init__(self, *analysis_from(opened(state, self)))

    def __repr__(self) -> str:
        return f"<Analysis of shape {self.shape}, {_stored_text(self.nnz, self.method)}>"

    def _repr_html_(self) -> str:
        fill = fill_facts(self._structure.pattern.indices.size, self.nnz, self.method)
        facts = {
            "Shape": shape_text(self.shape),
            "Method": self.method,
            **fill,
            "Work": f"{self.flops:.2g} flops",
        }
        facts["Memory"] = f"{size_text(self.memory())} to factor in float64"
        return card("Analysis", facts, self._tree.picture())
