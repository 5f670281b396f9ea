"""Least squares where rows or columns differ so much in size that QR loses the light ones. On the host.

M is W E D, with powers of two on the diagonals of W and D, and with even rows and columns in E. The rank is
that of E. With E = U Σ Vᴴ, M⁺ = (Σ Vᴴ D)⁺ Σ (W E V)⁺, and each of those is solved by classes of rows of like
weight, after Hough and Vavasis (SIMAX 18(2), 1997).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._dense.qr.problem import adjoint
from cusolvepy._dense.qr.rank import DOUBT, svd
from cusolvepy._scaling import peak_exponents, scaled

_CLASS_BITS = 4  # weights within this power of two count as alike


def _staircase(even: Array, classes: Array, tol: float) -> tuple[Array, Array]:
    """An orthonormal basis, and for each of its vectors the heaviest class that has more than noise of it."""
    n, numbers = even.shape[1], np.unique(classes)
    triangles = [even[:0]]
    for number in numbers[:-1]:
        triangles.append(np.linalg.qr(np.vstack([triangles[-1], even[classes == number]]), "r"))
    basis, first, width = np.eye(n, dtype=even.dtype), np.full(n, numbers[-1]), n
    for number, triangle in zip(numbers[-2::-1], triangles[:0:-1], strict=True):
        values, turn = svd(triangle @ basis[:, :width])
        basis[:, :width] = basis[:, :width] @ adjoint(turn)
        width = int((values > tol * values.max(initial=1)).sum())
        first[:width] = number
    return basis, first


def _left_inverse(even: Array, weights: Array, tol: float) -> Array:
    """(W E)⁺ W, for an E of full column rank and a column of W's exponents.

    Each normal equation is divided by the squared weight of the class that rules it, which leaves none large.
    """
    from scipy.linalg import solve_triangular

    depths = weights.max() - weights
    classes = depths // _CLASS_BITS
    basis, first = _staircase(even, classes[:, 0], tol)
    stairs = np.where(classes < first, 0, even @ basis)
    tests = scaled(stairs, 2 * (first * _CLASS_BITS - depths))
    # Unlike the Q of the QR, this keeps the digits of light rows.
    tests = solve_triangular(np.linalg.qr(tests, "r"), adjoint(tests), trans="C")
    return np.asarray(basis @ np.linalg.solve(tests @ stairs, tests))


class _Balanced(NamedTuple):
    even: Array
    rows: Array
    columns: Array
    values: Array  # singular
    vectors: Array  # Vᴴ

    @classmethod
    def of(cls, m: Array, rows: Array) -> _Balanced:
        columns = peak_exponents(m, 0, -rows)
        even = scaled(m, -rows - columns)
        return cls(even, rows, columns, *svd(np.linalg.qr(even, "r")))

    def merit(self, tol: float) -> tuple[int, float]:
        """The rank, and the least singular value that it counts, over the largest."""
        kept = self.values[self.values > tol * self.values[0]]
        return len(kept), kept[-1] / kept[0] if len(kept) else 1


def solve_graded(
    m: Array, b: Array, shortest: bool, tol: float, weighted: bool = True
) -> tuple[Array, int, bool]:
    """For one item: x, the rank, and whether that is in doubt. Unless `weighted`, W is the identity."""
    choices = [np.zeros((len(m), 1), int)]
    if weighted:  # rows before columns, and after them
        choices += [peak_exponents(m, 1), peak_exponents(m, 1, -peak_exponents(m, 0))]
    best = max((_Balanced.of(m, rows) for rows in choices), key=lambda own: own.merit(tol))
    (even, rows, columns, values, vectors), (rank, least) = best, best.merit(tol)
    doubtful = least <= DOUBT * tol
    if rank == m.shape[1]:
        inverse = _left_inverse(even, rows, tol)
    elif rank:
        values, vectors = values[:rank], adjoint(vectors[:rank])
        spread = adjoint(_left_inverse(vectors * values, columns.T, tol)) * values
        # The shortest solution must fit as well as any other.
        if abs(values[:, None] * (adjoint(vectors) @ spread - np.eye(rank))).max() > np.sqrt(tol) * values[0]:
            spread, doubtful = vectors, True
        inverse = spread @ _left_inverse(even @ vectors, rows, tol)
    else:
        inverse = np.zeros_like(even.T)

    before, after = rows, columns.T
    if shortest:
        even, inverse, before, after = adjoint(even), adjoint(inverse), after, before
    b = np.where(even.any(axis=1, keepdims=True), b, 0)
    shifts = peak_exponents(b, 0, -before)
    b = scaled(b, -before - shifts)
    y = inverse @ b
    return scaled(y + inverse @ (b - even @ y), shifts - after), rank, doubtful
