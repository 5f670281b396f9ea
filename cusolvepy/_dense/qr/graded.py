"""Least squares where rows or columns differ so much in size that QR loses the light ones. On the host.

M is W E D, with powers of two on the diagonals of W and D, and with even rows and columns in E. The rank is
that of E. With E = L U, M⁺ is (U D)⁺ (W L)⁺, and the pivots make both of those well conditioned.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array, adjoint
from cusolvepy._dense.qr.elimination import QUICK, THOROUGH, Elimination, eliminate
from cusolvepy._dense.qr.problem import EPS, TOLERATED, Problem, Solution
from cusolvepy._dense.qr.rank import DOUBT
from cusolvepy._scaling import peak_exponents, scaled

_GROUNDING = 1e-6  # settles how much of a common factor the rows take, and how much the columns
_LEAST_GAIN = 64  # in the condition, for scaling the rows to count as a cure
# The shadows of L and U may move x by the tolerated error, or by so many of the roundings that they follow.
_ROUNDINGS = 10_000
# The factors by which the shadows of a quick and of a thorough elimination may fall short of the error.
_QUICK_SHORTFALL, _SHORTFALL = 32, 2


class Answer(NamedTuple):
    x: Array
    doubtful: bool  # see Solution
    sensitive: bool = False
    confirmed: bool = False  # by the sparse judge


def _mean_row_exponents(m: Array) -> Array:
    """Those that, with the columns', fit the nonzero entries' best (Curtis and Reid, JIMA 10(1), 1972).

    Unlike peaks, they undo any units exactly, wherever the zeros lie.
    """
    present = (m != 0).astype(float)
    logs, counts = peak_exponents(m[..., None], 2)[..., 0], np.maximum(present.sum(axis=1, keepdims=True), 1)
    means, shares = logs.sum(axis=1, keepdims=True) / counts, present / counts
    laplacian = np.diag(present.sum(axis=0) + _GROUNDING) - present.T @ shares
    columns = np.linalg.solve(laplacian, logs.sum(axis=0)[:, None] - present.T @ means)
    return np.asarray(np.rint(means - shares @ columns), int)


def _inverse(a: Array) -> Array:
    """Of a positive definite matrix whose rows and columns were scaled, which would mislead any pivoting."""
    if len(a) < 2:
        return np.asarray(1 / a)
    half = len(a) // 2
    first = _inverse(a[:half, :half])
    right, below = first @ a[:half, half:], a[half:, :half] @ first
    last = _inverse(a[half:, half:] - a[half:, :half] @ right)
    return np.block([[first + right @ last @ below, -right @ last], [-last @ below, last]])


def _left_inverse(factor: Array, exponents: Array, pivots: Array) -> Array:
    """(W L)⁺ W. Each normal equation is divided by its pivot's squared weight, to keep it in range."""
    tests = adjoint(scaled(factor, 2 * (exponents - exponents[pivots].T)))
    return np.asarray(_inverse(tests @ factor) @ tests)


class Graded(NamedTuple):
    """One item's M, with the exponents of W and of D as columns."""

    even: Array
    rows: Array
    columns: Array
    rank: int
    least: float  # of the singular values of E that count, over the largest
    dropped: float  # the greatest of the others, likewise

    @classmethod
    def of(cls, problem: Problem, m: Array, rows: Array | None = None) -> Graded:
        rows = np.zeros((len(m), 1), int) if rows is None else rows
        columns = peak_exponents(m, 0, -rows)
        even = scaled(m, -rows - columns)
        alone = problem._replace(m=even[None], b=even[None, :, :1], shortest=False)
        values = np.linalg.svd(Solution(alone).triangle[0], compute_uv=False)
        values /= values[0] or 1
        rank = int(np.count_nonzero(values > problem.tol))
        return cls(even, rows, columns.T, rank, values[:rank].min(initial=1), values[rank:].max(initial=0))

    @classmethod
    def best(cls, problem: Problem, m: Array) -> tuple[Graded, bool]:
        """Under the weights that give the highest rank, and whether it can do better than the SVD of R.

        It cannot where the singular values trail off to the cutoff, however the rows are scaled.
        """
        tol = problem.tol
        best = plain = cls.of(problem, m)
        for rows in (peak_exponents(m, 1), _mean_row_exponents(m)):
            best = max(best, cls.of(problem, m, rows), key=lambda own: (own.rank, own.least))
        cured = best.least > DOUBT * tol and (
            best.rank > plain.rank or best.least > _LEAST_GAIN * plain.least
        )
        return best, bool(cured or best.least > np.sqrt(tol))

    def _apply(self, problem: Problem, found: Elimination, lower: Array, upper: Array, b: Array) -> Array:
        even, before, after = self.even, self.rows, self.columns
        diagonal = upper[np.arange(len(upper)), found.columns, None]
        first = _left_inverse(lower, before, found.rows) / diagonal
        second = adjoint(_left_inverse(adjoint(upper / diagonal), after, found.columns))
        if problem.shortest:
            even, first, second, before, after = adjoint(even), adjoint(second), adjoint(first), after, before

        b = np.where(even.any(axis=1, keepdims=True), b, 0)
        shifts = peak_exponents(b, 0, -before)
        b = scaled(b, -before - shifts)
        y = second @ (first @ b)
        y += second @ (first @ (b - even @ y))
        return scaled(y, shifts - after)

    def _moved(self, problem: Problem, found: Elimination, b: Array, x: Array) -> Array:
        """The furthest that the shadows take each column from x."""
        shadows = zip(found.lower[0] + found.lower[1:], found.upper[0] + found.upper[1:], strict=True)
        return np.asarray(np.max([abs(self._apply(problem, found, *own, b) - x) for own in shadows], (0, 1)))

    def _by_pattern(self, problem: Problem, b: Array) -> tuple[Array, Array]:
        from cusolvepy._dense.qr.patterned import solve_by_pattern  # scipy.sparse is slow to import

        return solve_by_pattern(problem, scaled(self.even, self.rows + self.columns.T), b, self.rank)

    def solve(self, problem: Problem, b: Array, *, is_given: bool = True) -> Answer:
        """Unless M `is_given` by the caller, it has rounding errors that its pattern does not show."""
        even, tol, full = self.even, problem.tol, self.rank == self.even.shape[1]
        # Only a deficient matrix has entries that the rounding of the data explains away. Data in single
        # precision may still be exactly dependent.
        exact = problem._replace(eps=EPS)
        data = exact if self.dropped <= exact.tol else problem
        eps = EPS if full else max(data.eps, data.tol / 4)
        factor = partial(eliminate, even, self.rows[:, 0], self.columns[:, 0], self.rank, eps)
        found = factor(QUICK)
        lower, upper = found.lower[0], found.upper[0]
        missed = abs(even - lower @ upper).sum(axis=1) / (1 + abs(lower) @ abs(upper).sum(axis=1))
        x = self._apply(problem, found, lower, upper, b)
        if self.least <= DOUBT * tol:
            return Answer(x, True)
        if not (len(upper) == self.rank and missed.max() <= np.sqrt(tol)):  # a pivot was lost in the fill
            if is_given:
                other, cleared = self._by_pattern(data, b)
                if cleared.all():
                    return Answer(other, False, False, full)
            return Answer(x, True)

        allowed = max(TOLERATED, _ROUNDINGS * eps) * abs(x).max(axis=0)
        moved = self._moved(problem, found, b, x)
        sensitive = moved > allowed
        if (~sensitive & (found.hasty | (_QUICK_SHORTFALL * moved > allowed))).any():
            sensitive |= _SHORTFALL * self._moved(problem, factor(THOROUGH), b, x) > allowed
        hangs_on_zeros = self.least <= np.sqrt(tol) and not even.all()
        mends = found.lost_digits or (full and sensitive.any())
        if not (is_given and (mends or hangs_on_zeros)):
            return Answer(x, False, bool(sensitive.any()))
        other, cleared = self._by_pattern(data, b)
        agrees = abs(other - x).max(axis=0) <= allowed
        # The shadows do not follow the entries that were made zero, so lost digits need a second witness.
        sensitive |= found.lost_digits & ~agrees
        # At a deficient rank the judge does not bound the error of the null space, and so needs one too.
        confirmed = cleared & (full | agrees)
        taken = cleared if mends else confirmed
        x[:, taken] = other[:, taken]
        return Answer(x, False, bool(sensitive[~taken].any()), bool(confirmed.all()))
