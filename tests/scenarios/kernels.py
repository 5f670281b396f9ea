"""Small checked calls for compute-sanitizer, which reach the kernels of all but the blocked LU."""

import time

import numpy as np
import scipy.sparse as sp
from scenario import BACKEND, DEVICE, run

# isort: split
from checks import assert_close, assert_solves, definite, random, transposed
from gpu_arrays import CuPy, KnownArray
from sparse_checks import assert_stationary, factor_with_or_without_q, scattered, widen
from square_checks import FACTORS, assert_meets_each_equation, chain, of_kind, rescaled, with_values

import cusolvepy as cs
from cusolvepy import sparse

rng = np.random.default_rng(0)


def in_each_dtype(*tours):
    for dtype in (np.float32, np.complex64, np.float64, np.complex128):
        for tour in tours:
            start = time.perf_counter()
            tour(dtype)
            print(f"{tour.__name__} in {dtype.__name__}: {time.perf_counter() - start:.1f} s")


def on_device(host):
    return host if BACKEND == "cpu" else (CuPy() if BACKEND == "cuda" else KnownArray).up(host)


def check_fits(a, qr):
    for columns in (1, 9):
        b = random(rng, (a.shape[0], columns), a.dtype)
        assert_stationary(a, qr.lstsq(b)[0], b)


def sparse_qr(dtype):
    """Fronts of several tiles."""
    for with_q in (True, False):
        a, qr = factor_with_or_without_q(scattered(rng, 500, 200, dtype), with_q, device=DEVICE)
        check_fits(a, qr)
    b = random(rng, (a.shape[1], 5), dtype)
    assert_stationary(a.T, qr.solve(b, "T"), b)
    dense = widen(a.toarray())
    expected = np.linalg.inv(dense.conj().T @ dense).diagonal().real
    assert_close(qr.covariance_diagonal(), expected.astype(a.real.dtype))


def dense_rows(dtype):
    n = 2100
    a = sp.vstack([chain(n, on=4.0), sp.csr_array(random(rng, (3, n), dtype))], format="csr", dtype=dtype)
    qr = sparse.qr_factor(a, device=DEVICE)
    assert qr.nnz < n * n / 10
    check_fits(a, qr)


def sparse_square(dtype):
    for method, factor in FACTORS.items():
        a = of_kind(rng, method, 450, dtype)
        factors = factor(a, device=DEVICE)
        for columns in (1, 9):
            b = random(rng, (a.shape[0], columns), dtype)
            assert_meets_each_equation(a, factors.solve(b), b)
        expected = np.linalg.inv(widen(a.toarray()))
        assert_close(factors.selected_inv().toarray(), (expected * (a != 0).toarray()).astype(dtype), 1e4)
        found = factors.inv_diagonal()
        assert_close(found.astype(dtype), expected.diagonal().astype(dtype), 1e4)
        assert np.isclose(factors.slogdet()[1], -np.linalg.slogdet(expected)[1], 1e-4)
        values = rescaled(rng, a, 1)[0]
        factors.refactor(on_device(values))
        assert_meets_each_equation(with_values(a, values), factors.solve(b), b)


def scans(dtype):
    """Columns that are summed in chunks, the diagonal of R, and the symmetry of values on the device."""
    dense = random(rng, (16500, 2), dtype)
    qr = sparse.qr_factor(a := sp.csr_array(dense), device=DEVICE)
    check_fits(a, qr)
    assert np.isclose(qr.logdet_gram(), np.linalg.slogdet(widen(dense).conj().T @ dense)[1], 1e-4)
    a, b = of_kind(rng, "ldl", 30, dtype), random(rng, 30, dtype)
    factors, skewed = sparse.factor(a, device=DEVICE), a.data * np.linspace(1, 1.1, a.nnz, dtype=dtype)
    factors.refactor(on_device(skewed))
    assert factors.method == "lu"
    assert_meets_each_equation(with_values(a, skewed), factors.solve(b), b)


def small_stacks(dtype):
    for count, n in [(9, 3), (9, 7), (9, 13), (5, 27), (2, 70)]:
        a, b = random(rng, (count, n, n), dtype), random(rng, (count, n, 2), dtype)
        assert_solves(a, cs.solve(a, b, device=DEVICE), b)
        assert_solves(transposed(a, 2), cs.lu_factor(a, device=DEVICE).solve(b, 2), b)


def middle_stacks(dtype):
    """The least order and count that reach the fused kernel with half-width panels."""
    count = 9 if np.dtype(dtype).kind == "c" else 6
    a, b = random(rng, (count, 513, 513), dtype), random(rng, (count, 513, 1), dtype)
    assert_solves(a, cs.solve(a, b, device=DEVICE), b)


def cholesky(dtype):
    for shape in [(9, 5, 5), (3, 70, 70), (300, 300)]:
        a, b = definite(rng, shape, dtype), random(rng, (*shape[:-1], 2), dtype)
        assert_solves(a, cs.solve(a, b, assume_a="pos", device=DEVICE), b)
        factors = cs.cho_factor(on_device(a), lower=True, device=DEVICE)
        assert_solves(a, factors.solve(b), b)


def least_squares(dtype):
    """A stack, folds by one block and by a team, a wide matrix, and one that needs corrections."""
    for shape in [(5, 20, 4), (200, 70), (1500, 8), (40, 100), (300, 6)]:
        a, b = random(rng, shape, dtype), random(rng, (*shape[:-1], 2), dtype)
        if shape[-1] == 6:
            a[:, 0] = a[:, 1] + np.finfo(dtype).eps ** 0.4 * a[:, 0]
        expected = (np.linalg.pinv(widen(a)) @ b).astype(dtype)
        assert_close(cs.lstsq(a, b, device=DEVICE)[0], expected, 100 * np.linalg.cond(a).max())


run(
    {
        "sparse": lambda: in_each_dtype(sparse_qr, dense_rows, sparse_square),
        "scans": lambda: in_each_dtype(scans),
        "dense": lambda: in_each_dtype(small_stacks, cholesky, least_squares),
        "middle": lambda: in_each_dtype(middle_stacks),
    }
)
