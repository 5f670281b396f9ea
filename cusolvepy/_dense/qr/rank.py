"""The rank and the null space of M, from its triangle R."""

from __future__ import annotations

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, adjoint, gaussian
from cusolvepy._dense.qr.problem import Problem, Solution
from cusolvepy._dense.qr.refine import Gram

# A singular value that is kept, but is within this factor of the cutoff, leaves the rank in doubt.
DOUBT = 4
# Up to this order the SVD of R takes a few milliseconds. That of order 4096 takes half a minute.
_MOST_SVD_ORDER = 192
# Inverse iteration has so many vectors beyond the null space. Across a gap this wide, so many steps leave an
# error of eps.
_SPARE_VECTORS, _GAP, _STEPS = 8, 100, 4
# Gaussian vectors that estimate the size of each row's terms, and how far above the cutoff its sum may be.
_PROBES, _ROW_SLACK = 4, 64


def stacked(problem: Problem, r: Array, rows: Array, c: Array | None = None) -> Solution:
    """The QR of R on top of more rows, and the fit of those to c on top of zeros."""
    m = np.concatenate([r, rows], axis=1)
    b = np.zeros((*m.shape[:2], 1 if c is None else c.shape[2]), m.dtype)
    b[:, : r.shape[1]] = 0 if c is None else c
    return Solution(problem._replace(m=m, b=b, shortest=False))


def svd(r: Array) -> tuple[Array, Array]:
    """Σ and Vᴴ. Along with vectors, LAPACK may round a singular value up to 32 eps of the largest."""
    return np.linalg.svd(r, compute_uv=False), np.linalg.svd(r)[2]


def _by_svd(r: Array) -> tuple[Array, Array]:
    values, vectors = svd(r)
    largest = values[:, :1]
    return (values / np.where(largest == 0, 1, largest))[:, ::-1], adjoint(vectors)[..., ::-1]


def _norm(r: Array) -> float:
    """A little below the largest singular value."""
    vectors = gaussian(len(r), _SPARE_VECTORS)
    for _ in range(_STEPS):
        vectors = np.linalg.qr(adjoint(adjoint(r @ vectors) @ r))[0]
    return float(np.linalg.norm(r @ vectors, 2))


def _by_iteration(problem: Problem, r: Array) -> tuple[Array, Array] | None:
    """For one R, unless its singular values come close to the cutoff."""
    n, norm, level = len(r), _norm(r), DOUBT * problem.tol
    if not norm:
        return np.zeros((1, n)), np.eye(n, dtype=r.dtype)[None]
    damped = stacked(problem, r[None], level * norm * np.eye(n)[None])
    gram = Gram(damped.triangle, damped.contraction)
    width = int((abs(r.diagonal()) <= level * norm).sum()) + _SPARE_VECTORS
    while width < n:
        vectors = gaussian(n, width).astype(r.dtype)
        for _ in range(_STEPS):
            vectors = np.linalg.qr(gram.solve(problem, vectors[None])[0])[0]
        values, turn = svd(np.linalg.qr(r @ vectors, "r"))
        values = values[::-1] / norm
        kept = values[values > problem.tol / 2]
        if len(kept) >= _SPARE_VECTORS // 2:
            apart = kept[0] > (_GAP if len(kept) < width else 2) * level
            return (values[None], (vectors @ adjoint(turn))[None, :, ::-1]) if apart else None
        width *= 2
    return None


def weakest(problem: Problem, r: Array) -> tuple[Array, Array]:
    """The least singular values of each R over its largest, in increasing order, and their right vectors.

    They include all below DOUBT times the cutoff and, unless the rank is 0, the next. 1 and 0 pad them.
    """
    if r.shape[1] <= _MOST_SVD_ORDER:
        return _by_svd(r)
    found = [_by_iteration(problem, own) or _by_svd(own[None]) for own in r]
    width = max(values.shape[1] for values, _ in found)
    values, vectors = np.ones((len(r), width)), np.zeros((*r.shape[:2], width), r.dtype)
    for item, (own_values, own_vectors) in enumerate(found):
        values[item, : own_values.shape[1]], vectors[item, :, : own_values.shape[1]] = own_values, own_vectors
    return values, vectors


def holds_for_every_row(problem: Problem, null: Array, units: Array, noise: Array) -> Array:
    """Marks the items whose rows all cancel on `null`, however light they are.

    Those vectors are orthonormal or zero, for columns of M divided by `units`, and are good to `noise`.
    """
    (count, rows, n), width = problem.m.shape, null.shape[2]
    vector = null @ gaussian(width, 1)
    floor = np.minimum(noise, _ROW_SLACK * problem.tol)[:, None, None] * abs(vector).max(
        axis=1, keepdims=True
    )
    vector = np.where(abs(vector) > floor, vector, 0) / units.swapaxes(1, 2)
    sums = np.empty((count, 1 + _PROBES, rows), null.dtype)
    factors = np.hstack([np.ones((n, 1)), gaussian(n, _PROBES)])
    _core.fit_pass(problem.place, False, problem.m, vector * factors, sum=sums.swapaxes(1, 2))
    sizes = abs(sums)
    largest = sizes.max(axis=1)
    left = sizes[:, 0] / np.where(largest == 0, 1, largest)
    return np.asarray(np.sqrt((left * left).mean(axis=1)) <= _ROW_SLACK * problem.tol)
