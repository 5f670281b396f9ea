"""A stack of least-squares problems as _core takes them, and their QR."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._gpu.exchange import empty_result
from cusolvepy._runtime.devices import Place

EPS = float(np.finfo(np.float64).eps)  # of the arithmetic, whatever the data's
TOLERATED = _core.tolerated_errors[0]  # a relative error of x
_LONGEST_SUM = 2048  # of terms that are added one after another: the rows of a fold on the CPU
_FEW_ENTRIES = 2**15  # an R of no more comes to the host, even for arrays on a GPU


def part(stack: Array, items: Array) -> Array:
    """Some items, given in increasing order. All of them cost no copy."""
    return stack if len(items) == len(stack) else stack[items]


class Problem(NamedTuple):
    """x = M⁺b or, with `shortest`, (Mᴴ)⁺b. M is not wide. Both have three axes, and may be on a GPU."""

    place: Place
    m: Array
    b: Array
    shortest: bool
    cond: float | None  # the caller's cutoff, which speaks of M as it is
    eps: float  # of the data

    @property
    def tol(self) -> float:
        """The singular values that count as zero, relative to the largest.

        Those of a deficient matrix come out as a few eps of the data. The QR's errors add up at random from
        fold to fold, but within one, constant columns were seen to lose an eps for every 30 rows.
        """
        rows = self.m.shape[1]
        return self.cond or max(4 * self.eps, math.sqrt(rows) * EPS, min(rows, _LONGEST_SUM) / 8 * EPS)

    def part(self, items: Array) -> Problem:
        return self._replace(m=part(self.m, items), b=part(self.b, items))

    def on_host(self) -> Problem:
        """And in double precision."""
        m, b = (on_host(own).astype(widened(own.dtype), copy=False) for own in (self.m, self.b))
        return self._replace(m=m, b=b)

    def room_for_x(self) -> Array:
        count, rows, cols = self.m.shape
        shape = (count, rows if self.shortest else cols, self.b.shape[2])
        x: Array = empty_result(shape, widened(self.m.dtype), self.b)
        return x


class Solution:
    """The QR's answer to a problem, which is right for the items that its gauges clear. Others are mended."""

    def __init__(self, problem: Problem) -> None:
        count, _, n = problem.m.shape
        k, home = problem.b.shape[2], home_of(problem.m)
        self.x = problem.room_for_x()
        make = np.zeros if home is None or count * n * (n + k) <= _FEW_ENTRIES else home.empty
        self.reduced: Array = make((count, n + k, n), self.x.dtype).swapaxes(1, 2)
        gauges, norms = np.empty((count, 3, 1)), np.empty((count, k, 1))
        _core.fit(problem.place, problem.shortest, problem.m, problem.b, self.x, self.reduced, gauges, norms)
        self.residuals = norms[..., 0]  # the norm of each column of b - M x
        self.condition, self.scaled_condition, self.error = gauges[..., 0].T  # see cs_fit_gauges
        self.rank = np.full(count, n)
        self.doubtful = np.zeros(count, bool)  # rounding the data could change the rank
        self.sensitive = self.doubtful.copy()  # it could spoil x, even at that rank
        self.trailing = self.doubtful.copy()  # its singular values come down towards the cutoff
        self.plain = np.ones(count, bool)  # R alone serves for other right-hand sides
        self.finite_m, self.finite_b = self.plain.copy(), self.plain.copy()

    @property
    def contraction(self) -> Array:
        """About the most of its error that a correction leaves in x, if it converges at all."""
        with np.errstate(over="ignore"):
            return np.asarray(
                np.fmin(EPS * self.scaled_condition * np.fmax(self.scaled_condition, self.condition), 1)
            )

    @property
    def triangle(self) -> Array:
        return self.reduced[..., : self.reduced.shape[1]]
