"""Sparse test matrices, and the measures by which least-squares solutions are judged."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
from checks import backward_error, random
from figures import assert_at_most

from cusolvepy import sparse

DOUBLE_EPS = np.finfo(np.float64).eps


def scattered(rng, rows, cols, dtype=np.float64, per_row=3):
    """Random and well-conditioned, with its dominant entries away from the diagonal."""
    count, short = per_row * max(rows, cols), min(rows, cols)
    i = np.r_[rng.integers(rows, size=count), rng.permutation(rows)[:short]]
    j = np.r_[rng.integers(cols, size=count), rng.permutation(cols)[:short]]
    values = random(rng, i.size, dtype)
    values[count:] += 1 + per_row
    return sp.coo_array((values, (i, j)), shape=(rows, cols)).tocsr()


def convection(side, dtype=np.float64):
    line = sp.diags_array([-1.2, 2.2, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = sp.csr_array(sp.kronsum(line, line)).astype(dtype)
    return matrix * (1 + 0.5j) if matrix.dtype.kind == "c" else matrix


def of_rank(rng, rows, cols, rank, dtype=np.float64):
    return sp.csr_array(scattered(rng, rows, rank, dtype, 1) @ scattered(rng, rank, cols, dtype, 1))


def factor_with_or_without_q(a, with_q, **options):
    """A matrix and its QR. It is `a` beside a block of 2 by 2, whose conditioning alone decides about Q."""
    gaps = {False: 1, True: 2.0**-10 if a.dtype.char in "fF" else 2.0**-22}
    whole = {
        weak: sp.csr_array(sp.block_diag([a, np.array([[1, 1], [1, 1 + gap]], a.dtype)]))
        for weak, gap in gaps.items()
    }
    qr = sparse.qr_factor(whole[not with_q], **options)
    sizes = {not with_q: qr.nbytes}
    qr.refactor(whole[with_q])
    sizes[with_q] = qr.nbytes
    assert sizes[False] < sizes[True]
    return whole[with_q], qr


def widen(a):
    return a.astype(np.result_type(a.dtype, np.float64))


def relative_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def in_eps(bound, dtype):
    """A bound for double precision, as the same number of the dtype's eps."""
    return bound / DOUBLE_EPS * np.finfo(dtype).eps


def assert_backward_stable(a, x, b):
    assert_at_most("backward error", backward_error(widen(a), x, b), in_eps(1e-14, x.dtype))


def assert_stationary(a, x, b):
    """‖Aᴴr‖ is at the level of rounding."""
    a, norm = widen(a), np.linalg.norm
    size = scipy.sparse.linalg.norm(a)
    gradient = norm(a.conj().T @ (b - a @ x))
    relative = gradient and gradient / (size * (size * norm(x) + norm(b)))
    assert_at_most("relative gradient", relative, in_eps(1e-13, x.dtype))


def shortest(a, b, damp=None, rcond=1e-11):
    """NumPy's answer, in double precision."""
    dense, b = widen(a.toarray()), widen(b)
    if damp is not None:
        dense = np.vstack([dense, np.diag(np.broadcast_to(damp, a.shape[1]))])
        b = np.concatenate([b, np.zeros((a.shape[1], *b.shape[1:]))])
    return np.linalg.lstsq(dense, b, rcond=rcond)[0]
