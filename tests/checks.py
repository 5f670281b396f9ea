"""Test matrices, and the measures by which solves are judged. NaN fails every comparison."""

import numpy as np
import scipy.linalg
import scipy.sparse
from figures import assert_at_most


def random(rng, shape, dtype=np.float64):
    values = rng.uniform(-0.5, 0.5, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-0.5, 0.5, shape)
    return values.astype(dtype)


def well_conditioned(rng, shape, dtype=np.float64):
    """Not symmetric, and with its dominant entries off the diagonal, so that it needs pivoting."""
    n = shape[-1]
    return random(rng, shape, dtype) + (np.eye(n)[rng.permutation(n)] * (1 + n**0.5)).astype(dtype)


def definite(rng, shape, dtype=np.float64):
    """With a condition number near 50."""
    n = shape[-1]
    half = random(rng, (*shape[:-1], min(n, 96)), np.result_type(dtype, "d"))
    gram = half @ transposed(half, 2)
    return ((gram + transposed(gram, 2)) / 2 + np.eye(n) * (0.1 + n / 100)).astype(dtype)


def weighted_growth(seed, shape, gap, digits):
    """A and b. A's inverse doubles from row to row, and its last rows are within `gap` of parallel."""
    rng, (m, n) = np.random.default_rng(seed), shape
    a = np.eye(m, n) - np.tri(m, n, -1) * rng.uniform(0.5, 1, shape)
    a[n:] = a[n - 1] * rng.uniform(0.5, 1, (m - n, 1)) + gap * rng.standard_normal((m - n, n))
    weights = 10 ** rng.uniform(-digits, digits, m)
    return a * weights[:, None], rng.standard_normal(m) * weights


def faint_pivots(seed):
    """A sparse A with a faint diagonal, as an array, and b. The last equation repeats the first."""
    rng, rows = np.random.default_rng(seed), [*range(24), 0]
    a = rng.standard_normal((24, 25)) * (rng.random((24, 25)) < 0.1)
    np.fill_diagonal(a, 1e-5 * rng.standard_normal(24))
    return a[rows], rng.standard_normal(24)[rows]


def backward_error(a, x, b):
    """The worst ‖b − Ax‖∞ / (‖A‖∞‖x‖∞ + ‖b‖∞) over the items and columns, in double precision."""
    if x.ndim == 1:
        x, b = x[:, None], b[:, None]
    x = x.astype(np.result_type(x, np.float64))
    norm = np.asarray(abs(a).sum(axis=-1)).max(axis=-1)[..., None]
    return np.max(abs(b - a @ x).max(axis=-2) / (norm * abs(x).max(axis=-2) + abs(b).max(axis=-2)))


def assert_solves(a, x, b):
    """The backward error is within four times LAPACK's on the same input, or 4 eps."""
    a, b = np.asarray(a), np.asarray(b)
    columns = b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    assert x.shape == stack + b.shape[-min(b.ndim, 2) :]
    reference = lapack_solve(a.astype(x.dtype), columns.astype(x.dtype))
    bound = 4 * max(backward_error(a, reference, columns), np.finfo(x.dtype).eps)
    assert backward_error(a, x.reshape(reference.shape), columns) <= bound


def lapack_solve(a, b):
    if a.ndim > 2 or b.ndim > 2:
        if a.dtype.char in "dD":
            return np.linalg.solve(a, b)
        # NumPy would compute in double precision.
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
        return np.reshape([lapack_solve(a[i], b[i]) for i in np.ndindex(stack)], b.shape)
    return scipy.linalg.get_lapack_funcs("gesv", (a,))(a, b)[2]


def leading_bits(a, axis):
    """So few that a product of two such matrices is exact."""
    unit = np.exp2(np.frexp(abs(a).max(axis, keepdims=True))[1] - 19.0)
    return np.round(a / unit) * unit


def factor_error(a, lu, piv, exact=False):
    """‖PA − LU‖∞ / ‖A‖∞. Unless it is `exact`, the rounding of the product is part of it."""
    steps, wide = min(a.shape), np.result_type(a, "d")
    rows = np.arange(len(a))
    for step, other in enumerate(piv):
        rows[[step, other]] = rows[[other, step]]
    lower = np.tril(lu[:, :steps], -1).astype(wide) + np.eye(len(a), steps)
    upper = np.triu(lu[:steps]).astype(wide)
    if exact:
        left, right = leading_bits(lower, 1), leading_bits(upper, 0)
        error = a[rows] - left @ right - left @ (upper - right) - (lower - left) @ upper
    else:
        error = a[rows] - lower @ upper
    return np.linalg.norm(error, np.inf) / np.linalg.norm(a, np.inf)


def assert_factors_as_well_as_lapack(a, factors, same_pivots=True):
    lu, piv = factors
    reference = scipy.linalg.lu_factor(a)
    # The plain product can err by more than the factors do, and where it sums in LAPACK's order it repeats
    # LAPACK's errors and hides them. So the exact one, at three times the cost, has the last word.
    for exact in (False, True):
        bound = max(3 * factor_error(a, *reference, exact), 2 * np.finfo(a.dtype).eps)
        if (error := factor_error(a, lu, piv, exact)) <= bound:
            break
    assert_at_most("error in LU", error, bound)
    # True partial pivoting. Complex pivots are chosen by |re| + |im|, which allows √2.
    assert abs(np.tril(lu, -1)).max(initial=0) <= (2**0.5 if a.dtype.kind == "c" else 1) * (1 + 1e-6)
    if same_pivots and a.dtype.char in "dD":  # in single precision, rounding decides some near ties
        np.testing.assert_array_equal(piv, reference[1])


def assert_close(actual, expected, eps=100):
    """Equal in shape and dtype, and within so many eps of the largest entry."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.all(abs(actual - expected) <= eps * np.finfo(actual.dtype).eps * abs(expected).max(initial=0))


def transposed(a, trans):
    """op(a) for LAPACK's number."""
    return [a, a.swapaxes(-1, -2), a.swapaxes(-1, -2).conj()][trans]


def grid_laplacian(k, shift=0.0):
    """Singular unless shifted: it has no boundary condition."""
    path = scipy.sparse.diags_array(
        [-np.ones(k - 1), np.r_[1, 2 * np.ones(k - 2), 1], -np.ones(k - 1)], offsets=[-1, 0, 1]
    )
    return scipy.sparse.csr_array(scipy.sparse.kronsum(path, path) + shift * scipy.sparse.eye_array(k * k))
