"""Solving and correcting with R alone, by the semi-normal equations (Björck, LAA 88, 1987).

With residuals in twice the precision, they converge while the condition of M is well below 1 / eps. Only
arrays with a row for each column of M come to the host.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, adjoint, widened
from cusolvepy._dense.qr.problem import EPS, TOLERATED, Problem
from cusolvepy._gpu.array import on_host

_MOST_ROUNDS = 20


class Gram(NamedTuple):
    """MᴴM, as RᴴR without the directions of `null`, whose columns are orthonormal or zero."""

    triangle: Array
    contraction: Array  # see Solution
    null: Array | None = None

    def project(self, x: Array) -> Array:
        return x if self.null is None else x - self.null @ (adjoint(self.null) @ x)

    def solve(self, problem: Problem, b: Array) -> Array:
        x = np.array(self.project(b))
        _core.solve_gram(problem.place, self.triangle, x)
        return self.project(x)


class _Progress:
    """Follows the size of the corrections relative to x, for each item and column."""

    def __init__(self, gram: Gram) -> None:
        self._contraction = gram.contraction[:, None]
        self._steps: list[Array] = []
        self._ended: Array = np.zeros((), bool)

    def ends_with(self, change: Array, size: Array) -> bool:
        step = np.where(change == 0, 0, change / size)
        # The second correction may well undo the first.
        stalled = len(self._steps) > 1 and ~(step < self._steps[-2] / 4)
        self._ended = self._ended | stalled | (step * self._contraction <= EPS)
        self._steps.append(step)
        return bool(self._ended.all()) or len(self._steps) == _MOST_ROUNDS

    def converged(self) -> Array:
        return np.asarray((self._steps[-1] * self._contraction <= TOLERATED).all(axis=1))


def _fit(problem: Problem, gram: Gram, doubled: bool, start: Array | None) -> tuple[Array, Array]:
    count, _, n = problem.m.shape
    defect = np.empty((count, n, problem.b.shape[2]), widened(problem.m.dtype))
    x, progress = start, _Progress(gram)
    while True:
        _core.fit_pass(problem.place, doubled, problem.m, None if x is None else -x, problem.b, defect=defect)
        change = gram.solve(problem, defect)
        x = -change if x is None else x - change
        if progress.ends_with(abs(change).max(axis=1), abs(x).max(axis=1)):
            return x, progress.converged()


def _shortest(problem: Problem, gram: Gram, doubled: bool) -> tuple[Array, Array]:
    x, progress = problem.room_for_x(), _Progress(gram)
    defect, size = on_host(problem.b).astype(x.dtype), None
    while True:
        y = gram.solve(problem, defect)
        change = np.sqrt(abs((defect.conj() * y).sum(axis=1)))  # which is the norm of M y
        known, size = (None, change) if size is None else (x, size)
        _core.fit_pass(problem.place, doubled, problem.m, y, known, problem.b, x, defect)
        if progress.ends_with(change, size):
            return x, progress.converged()


def refined(problem: Problem, gram: Gram, doubled: bool, start: Array | None = None) -> tuple[Array, Array]:
    """The solutions, and a mask of the items that converged. A fit may have a `start`, on the host."""
    with np.errstate(all="ignore"):
        return _shortest(problem, gram, doubled) if problem.shortest else _fit(problem, gram, doubled, start)
