"""Dense references for inverses and variances, and how close conditioning lets them be."""

import numpy as np
import scipy.linalg
from figures import assert_at_most
from sparse_checks import widen


def allowed(condition, dtype):
    """However ill-conditioned, single precision keeps four digits."""
    return min(200 * np.finfo(dtype).eps * condition, 2e-4)


def on_pattern(a, dense):
    entries = a.tocoo()
    return dense[entries.row, entries.col]


def assert_inverts(f, a, condition=None):
    dense = widen(a.toarray())
    inverse = np.linalg.inv(dense)
    bound = allowed(condition or np.linalg.cond(dense), a.dtype) * abs(inverse).max()
    diagonal = f.inv_diagonal()
    assert (diagonal.dtype, diagonal.shape) == (a.dtype, a.shape[:1])
    assert_at_most("error on the diagonal", abs(diagonal - inverse.diagonal()).max(), bound)
    for trans, expected in (("N", inverse), ("T", inverse.T), ("H", inverse.conj().T)):
        found = f.selected_inv(trans)
        assert (found.format, found.dtype) == ("csr", a.dtype)
        assert np.array_equal(found.indptr, a.indptr)
        assert np.array_equal(found.indices, a.indices)
        assert_at_most("error on the pattern", abs(found.data - on_pattern(a, expected)).max(), bound)


def over_damping(a, damp):
    dense = widen(a.toarray())
    return dense if damp is None else np.vstack([dense, np.diag(np.broadcast_to(damp, a.shape[1]))])


def gram_reference(a, damp=None):
    """The variances, the log-determinant and the condition number of the scaled columns, by dense QR."""
    dense = over_damping(a, damp)
    r = np.linalg.qr(dense, "r")
    inverse = scipy.linalg.solve_triangular(r, np.eye(len(r)))
    condition = np.linalg.cond(r / np.linalg.norm(r, axis=0))
    return (abs(inverse) ** 2).sum(axis=1), 2 * np.log(abs(r.diagonal())).sum(), condition


def assert_gram(variances, logarithm, a, damp=None):
    """Each variance is held to its own size."""
    expected, determinant, condition = gram_reference(a, damp)
    real = np.finfo(a.dtype).dtype
    assert (variances.dtype, variances.shape, logarithm.dtype) == (real, a.shape[1:], real)
    bound = allowed(condition, a.dtype)
    assert_at_most("error in a variance", abs(variances / expected - 1).max(), bound)
    assert_at_most("error in log det", abs(logarithm - determinant), bound * max(abs(determinant), 1))
