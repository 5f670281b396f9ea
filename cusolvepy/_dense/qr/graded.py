"""Least squares where rows or columns differ so much in size that QR loses the light ones. On the host.

M is W E D, with powers of two on the diagonals of W and D, and with even rows and columns in E. The rank is
that of E. With E = L U, M⁺ is (U D)⁺ (W L)⁺, and the pivots make both of those well conditioned.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array, adjoint
from cusolvepy._dense.qr.elimination import eliminate
from cusolvepy._dense.qr.problem import EPS, Problem, Solution
from cusolvepy._dense.qr.rank import DOUBT
from cusolvepy._scaling import peak_exponents, scaled

_GROUNDING = 1e-6  # settles how much of a common factor the rows take, and how much the columns
_LEAST_GAIN = 64  # in the condition, for scaling the rows to count as a cure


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

    @classmethod
    def of(cls, problem: Problem, m: Array, rows: Array | None = None) -> Graded:
        rows = np.zeros((len(m), 1), int) if rows is None else rows
        columns = peak_exponents(m, 0, -rows)
        even = scaled(m, -rows - columns)
        alone = problem._replace(m=even[None], b=even[None, :, :1], shortest=False)
        values = np.linalg.svd(Solution(alone).triangle[0], compute_uv=False)
        kept = values[values > problem.tol * values[0]]
        return cls(even, rows, columns.T, len(kept), kept[-1] / kept[0] if len(kept) else 1)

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

    def solve(self, problem: Problem, b: Array) -> tuple[Array, bool]:
        """x, and whether it is in doubt."""
        even, before, after, tol = self.even, self.rows, self.columns, problem.tol
        # Only a deficient matrix has entries that the rounding of the data explains away.
        eps = EPS if self.rank == even.shape[1] else max(problem.eps, tol / 4)
        lower, upper, rows, columns = eliminate(even, before[:, 0], after[:, 0], self.rank, eps)
        missed = abs(even - lower @ upper).sum(axis=1) / (1 + abs(lower) @ abs(upper).sum(axis=1))
        sound = len(rows) == self.rank and missed.max() <= np.sqrt(tol)
        diagonal = upper[np.arange(len(rows)), columns, None]
        first = _left_inverse(lower, before, rows) / diagonal
        second = adjoint(_left_inverse(adjoint(upper / diagonal), after, columns))
        if problem.shortest:
            even, first, second, before, after = adjoint(even), adjoint(second), adjoint(first), after, before

        b = np.where(even.any(axis=1, keepdims=True), b, 0)
        shifts = peak_exponents(b, 0, -before)
        b = scaled(b, -before - shifts)
        y = second @ (first @ b)
        y += second @ (first @ (b - even @ y))
        return scaled(y, shifts - after), not sound or self.least <= DOUBT * tol
