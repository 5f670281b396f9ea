"""Square test matrices of each kind, and the measures by which their factors are judged."""

import numpy as np
import scipy.sparse as sp
from checks import random
from figures import assert_at_most
from sparse_checks import in_eps, scattered, widen

from cusolvepy import sparse

FACTORS = {"cholesky": sparse.cho_factor, "ldl": sparse.ldl_factor, "lu": sparse.lu_factor}


def chain(n, below=-1.0, on=2.0, above=-1.0):
    return sp.diags_array([below, on, above], offsets=[-1, 0, 1], shape=(n, n), format="csr", dtype=float)


def adjacency(rows, cols):
    """A grid's, and its eigenvalues."""
    a = sp.csr_array(sp.kronsum(chain(rows, 1, 0, 1), chain(cols, 1, 0, 1)))
    a.eliminate_zeros()
    return a, np.add.outer(*(2 * np.cos(np.pi * np.arange(1, k + 1) / (k + 1)) for k in (rows, cols))).ravel()


def definite(rng, n, dtype=np.float64):
    root = scattered(rng, n, n, dtype, per_row=1)
    a = root @ root.conj().T + sp.eye_array(n, dtype=dtype)
    return sp.csr_array((a + a.conj().T) / 2).astype(dtype).sorted_indices()


def saddle(rng, n, dtype=np.float64, *, digits=0, hermitian=True):
    """A third of its rows are constraints, with a zero block. The other diagonal entries span 10^±digits."""
    m = n // 3
    flip = (lambda a: a.conj().T) if hermitian else (lambda a: a.T)
    coupling, jacobian = scattered(rng, n - m, n - m, dtype, 1) / 4, scattered(rng, m, n - m, dtype, 1)
    diagonal = rng.choice([-3, 3, 3], n - m) * 10 ** rng.uniform(-digits, digits, n - m)
    hessian = coupling + flip(coupling) + sp.diags_array(diagonal)
    return (
        sp.block_array([[hessian, flip(jacobian)], [jacobian, None]], format="csr")
        .astype(dtype)
        .sorted_indices()
    )


def of_kind(rng, method, n, dtype=np.float64):
    """A well-conditioned matrix for which "auto" chooses that method."""
    if method == "lu":
        return scattered(rng, n, n, dtype)
    return definite(rng, n, dtype) if method == "cholesky" else saddle(rng, n, dtype)


def with_values(a, values):
    return sp.csr_array((values, a.indices, a.indptr), shape=a.shape)


def rescaled(rng, a, count):
    """Values for a stack of matrices that keep the symmetry and the inertia of a."""
    scales, entries = rng.uniform(0.5, 2, (count, a.shape[0])), a.tocoo()
    return (a.data * (scales[:, entries.row] * scales[:, entries.col])).astype(a.dtype)


def assert_meets_each_equation(a, x, b):
    """The componentwise backward error is at most 1e-14, or as many eps of x's dtype."""
    a, eps = widen(a), np.finfo(x.dtype).eps
    sizes = abs(a) @ abs(widen(x)) + abs(b)
    error = abs(b - a @ widen(x)) / np.maximum(sizes, eps**4 * sizes.max())
    assert_at_most("componentwise backward error", error.max(), in_eps(1e-14, x.dtype))


def assert_serves(factors, a, rng):
    b = random(rng, a.shape[0], a.dtype)
    assert_meets_each_equation(a, factors.solve(b), b)


def balanced(a):
    """A dense matrix congruent to a Hermitian one, whose eigenvalues rounding leaves their signs, and the
    logarithm of the ratio of their determinants."""
    dense, total = widen(a.toarray()), 0
    for _ in range(20):
        scales = 2.0 ** -np.round(np.log2(abs(dense).max(axis=1)) / 2)
        dense, total = dense * np.outer(scales, scales), total + 2 * np.log(scales).sum()
    return dense, total
