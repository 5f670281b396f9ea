"""The last rung for square systems whose LU failed them: Householder QR, which has no growth."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array, DType, widened
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.qr import ladder
from cusolvepy._dense.qr.problem import Problem, Solution
from cusolvepy._dense.system import System
from cusolvepy._runtime.devices import Place
from cusolvepy._scaling import peak_exponents, scaled


class StableSolver:
    """For some items of a stack, whose matrices it keeps on the host."""

    def __init__(self, place: Place, items: Array, matrices: Array) -> None:
        self._place, self.items, self.matrices = place, items, matrices
        self._known: dict[tuple[DType, bool], Solution] = {}  # by dtype, and whether transposed

    def of_item(self, item: int) -> StableSolver | None:
        chosen = self.items == item
        return StableSolver(self._place, np.zeros(1, int), self.matrices[chosen]) if chosen.any() else None

    def _solve(self, b: Array, transposed: bool, eps: float) -> tuple[Array, Solution]:
        a = self.matrices.swapaxes(1, 2) if transposed else self.matrices
        a, b = (own.astype(widened(b.dtype), copy=False) for own in (a, b))
        # The weights of the rows do not change x, and only make work for the QR.
        columns = peak_exponents(a, 1)
        rows = peak_exponents(a, 2, columns.max(axis=2, keepdims=True) - columns)
        shifts = peak_exponents(b, 1, -rows)
        problem = Problem(self._place, scaled(a, -rows), scaled(b, -rows - shifts), False, None, eps)
        if known := self._known.get((b.dtype, transposed)):
            return scaled(ladder.solve_again(problem, known), shifts), known
        self._known[b.dtype, transposed] = known = ladder.solve(problem)
        return scaled(known.x, shifts), known

    def solve(self, system: System, findings: Findings, trans: int = 0) -> Findings:
        """Replaces the solutions of its items, and what was found of them."""
        n, eps = self.matrices.shape[-1], float(np.finfo(findings.dtype).eps)
        b = system.sides_of(self.items, n)
        finite = np.isfinite(b).all(axis=1, keepdims=True)
        x, known = self._solve(np.where(finite, b.conj() if trans == 2 else b, 0), trans != 0, eps)
        with np.errstate(over="ignore"):
            x, regular = (x.conj() if trans == 2 else x).astype(system.dtype), known.rank == n
        system.solutions(n)[self.items[regular]] = np.where(finite, x, np.nan)[regular]

        cleared = findings.revised(self.items[regular])
        records = cleared.records[np.isin(cleared.records["item"], self.items)]
        rcond = np.fmin(1 / known.scaled_condition, eps / 2)
        records["rcond"] = np.where(~regular | known.doubtful, rcond, np.inf)
        records["nonfinite_x"] = regular & ~np.isfinite(x).all(axis=(1, 2))
        records["extreme"] = records["growth"] = 0
        return cleared.revised(records=records)
