"""Cholesky, LDL and LU on matrices that suit them: the choice among them, their input, and their results."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from sparse_checks import convection, in_eps, relative_error, scattered
from square_checks import (
    FACTORS,
    assert_meets_each_equation,
    assert_serves,
    chain,
    definite,
    of_kind,
    rescaled,
    saddle,
    with_values,
)

import cusolvepy as cs
from cusolvepy import sparse

each_method = pytest.mark.parametrize("method", FACTORS)


@each_method
def test_each_method_is_chosen_and_solves_at_the_first_try(device, dtype, rng, native_work, method):
    a, b = of_kind(rng, method, 150, dtype), random(rng, (150, 3), dtype)
    with sparse.factor(a, device=device) as factors:
        assert (type(factors), factors.method, factors.shape, factors.dtype) == (
            sparse.Factorization,
            method,
            a.shape,
            dtype,
        )
        for trans, matrix in (("N", a), ("T", a.T), ("H", a.conj().T)):
            assert_meets_each_equation(matrix, factors.solve(b, trans), b)
        assert native_work == {"analyses": 1, "factorizations": 1, "columns": 9}
        assert factors.nnz == factors.analysis.nnz >= a.nnz / 2
        assert np.array_equal(sparse.spsolve(a, b, device=device), factors.solve(b))
        assert np.array_equal(sparse.factorized(a, device=device)(b), factors.solve(b))


@pytest.mark.parametrize(
    ("method", "kind"),
    [("cholesky", sparse.Cholesky), ("ldl", sparse.LDL), ("lu", sparse.LU), ("qr", sparse.QR)],
)
@pytest.mark.parametrize("ordering", ["amd", "nd", "natural", "given"])
def test_a_method_and_an_ordering_can_be_forced(rng, method, kind, ordering):
    a, ordering = grid_laplacian(12, 0.5), rng.permutation(144) if ordering == "given" else ordering
    analysis = sparse.analyze(a, method=method, ordering=ordering)
    assert (analysis.method, sorted(analysis.permutation)) == (method, list(range(144)))
    for factors in (
        sparse.factor(a, method=method, ordering=ordering, device="cpu"),
        analysis.factor(a, device="cpu"),
    ):
        assert (type(factors), factors.method, factors.nnz) == (kind, method, analysis.nnz)
        assert_serves(factors, a, rng)


def test_auto_follows_the_values_from_one_refactor_to_the_next(device, rng, native_work):
    a = grid_laplacian(9, 0.5)
    upper, eye = sp.triu(a, 1), sp.eye_array(81)
    with sparse.factor(a, device=device) as factors:
        for values, method, analyses in (
            (2 * a, "cholesky", 0),
            (a - 1.3 * eye, "ldl", 0),
            (a + 1j * eye, "ldl", 0),
            (a + 0.1j * (upper - upper.T), "ldl", 0),
            (a + 0.5 * upper, "lu", 1),
        ):
            native_work.clear()
            factors.refactor(values)
            assert (factors.method, native_work["analyses"]) == (method, analyses)
            assert_serves(factors, values, rng)
            native_work.clear()
            factors.refactor(values)
            assert native_work == {"factorizations": 1}


@pytest.mark.parametrize("hermitian", [True, False])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_ldl_tells_hermitian_from_complex_symmetric(device, rng, native_work, dtype, hermitian):
    a, b = saddle(rng, 90, dtype, hermitian=hermitian), random(rng, 90, dtype)
    with sparse.ldl_factor(a, device=device) as factors:
        assert (factors.method, native_work["factorizations"]) == ("ldl", 1)
        for trans, matrix in (("N", a), ("T", a.T), ("H", a.conj().T)):
            assert_meets_each_equation(matrix, factors.solve(b, trans), b)


def test_a_stack_may_mix_the_two_symmetries(device, rng):
    a, b = grid_laplacian(5, 1.0), random(rng, 25, complex)
    upper = sp.triu(a, 1)
    both = [sp.csr_array(a + 0.2j * (upper + sign * upper.T)).sorted_indices() for sign in (1, -1)]
    with sparse.analyze(a, method="ldl").factor([one.data for one in both], device=device) as factors:
        assert factors.method == "ldl"
        for one, x in zip(both, factors.solve(b), strict=True):
            assert_meets_each_equation(one, x, b)


@pytest.mark.parametrize("method", ["cholesky", "ldl"])
@pytest.mark.parametrize(("triangle", "cut"), [("lower", sp.tril), ("upper", sp.triu)])
def test_one_triangle_stands_for_the_whole(device, dtype, rng, method, triangle, cut):
    a = of_kind(rng, method, 60, dtype)
    half = cut(a, format="csc").sorted_indices()
    with FACTORS[method](half, triangle=triangle, device=device) as factors:
        assert_serves(factors, a, rng)
        factors.refactor(2 * half.data)
        assert_serves(factors, 2 * a, rng)
        factors.refactor(half + 7 * cut(a, -1 if triangle == "lower" else 1).T)  # which is not read
        assert_serves(factors, a, rng)
        assert factors.method == method


def test_a_complex_triangle_is_mirrored_as_its_diagonal_or_the_caller_says(device, rng):
    lower = sp.csr_array(sp.tril(scattered(rng, 20, 20, complex), -1))
    for diagonal, hermitian, image in ((9, None, lower.conj()), (9j, None, lower), (9, False, lower)):
        half = lower + diagonal * sp.eye_array(20)
        assert_serves(
            sparse.ldl_factor(half, triangle="lower", hermitian=hermitian, device=device), half + image.T, rng
        )
    with pytest.raises(ValueError, match=r"entry \(0, 0\) is \(9\+1j\), which is not real"):
        sparse.cho_factor(lower + (9 + 1j) * sp.eye_array(20), triangle="lower", device=device)


@pytest.mark.parametrize("make", [sparse.cho_factor, sparse.ldl_factor, sparse.factor])
def test_symmetry_to_rounding_is_enough(device, dtype, rng, make):
    """Sums of SciPy's matrices drop exact zeros, so that even the pattern may be unsymmetric."""
    a, eps = definite(rng, 60, dtype), np.finfo(dtype).eps
    a.data *= 1 + eps * rng.integers(-3, 4, a.nnz).astype(dtype)
    row, col = np.argwhere(a.toarray() == 0)[0]
    a = sp.csr_array(a + sp.coo_array(([eps], ([row], [col])), shape=a.shape)).sorted_indices()
    with make(a, device=device) as factors:
        assert_serves(factors, a, rng)
        factors.refactor(3 * a.data)
        assert_serves(factors, 3 * a, rng)
        assert factors.method == ("ldl" if make is sparse.ldl_factor else "cholesky")
        b = random(rng, 60)
        assert_meets_each_equation(3 * a, factors.solve(b), b)
    assert_meets_each_equation(a, sparse.spsolve(a, b, method="cholesky", device=device), b)


@pytest.mark.parametrize("method", ["cholesky", "ldl"])
def test_more_asymmetry_is_refused_by_name(device, method):
    a, wrong = chain(40), chain(40)
    wrong[7, 8] = -0.999
    named = r"not symmetric: entry \(7, 8\) is -0.999, but entry \(8, 7\) is -1.0"
    with pytest.raises(ValueError, match=named):
        FACTORS[method](wrong, device=device)
    with pytest.raises(ValueError, match=r"entry \(1, 0\) is -1.0, but entry \(0, 1\) is 0.0.*triangle"):
        FACTORS[method](sp.tril(a), device=device)
    with pytest.raises(ValueError, match=f"at index 1 is {named}"):
        sparse.analyze(wrong, method=method).factor([a.data, wrong.data], device=device)
    with FACTORS[method](a, device=device) as factors, pytest.raises(ValueError, match=named):
        factors.refactor(wrong.data)


def test_cholesky_names_the_callers_column_and_recovers(device, dtype, rng, native_work):
    a = definite(rng, 120, dtype)
    bad = a.copy()
    bad[77, 77] = -1
    with pytest.raises(sparse.NotPositiveDefiniteError, match="column 77") as caught:
        sparse.cho_factor(bad, device=device)
    assert (caught.value.column, caught.value.indices, native_work) == (77, (), {})
    with sparse.cho_factor(a, device=device) as factors:
        native_work.clear()
        with pytest.raises(np.linalg.LinAlgError, match="column 77"):
            factors.refactor(bad.data)
        assert native_work == {"factorizations": 1}
        with pytest.raises(ValueError, match="refactor again"):
            factors.solve(np.ones(120))
        factors.refactor(a.data)
        assert_serves(factors, a, rng)
        with pytest.raises(cs.NotPositiveDefiniteError, match="indices 1, 3") as caught:
            factors.refactor([a.data, bad.data, a.data, -a.data])
        assert (caught.value.column, caught.value.indices[0].tolist()) == (77, [1, 3])


def test_a_positive_diagonal_is_not_definite_enough(device, rng):
    a = grid_laplacian(8, -0.01)
    with pytest.raises(cs.NotPositiveDefiniteError):
        sparse.spsolve(a, np.ones(64), method="cholesky", device=device)
    with sparse.factor(a, device=device) as factors:
        assert (factors.method, factors.analysis.method) == ("ldl", "ldl")
        assert_serves(factors, a, rng)


@each_method
def test_a_stack_shares_one_factorization(device, dtype, rng, native_work, method):
    a = of_kind(rng, method, 45, dtype)
    values, b = rescaled(rng, a, 5), random(rng, (2, 5, 45), dtype)
    with sparse.analyze(a, method=method).factor(values, device=device) as factors:
        assert (factors.shape, factors.method, native_work["factorizations"]) == ((5, 45, 45), method, 1)
        x = factors.solve(b, "T", vector=True)
        for item, own in enumerate(values):
            assert_meets_each_equation(with_values(a, own).T, x[:, item].T, b[:, item].T)


@each_method
def test_dtypes_promote(device, rng, method):
    a, b = of_kind(rng, method, 40, np.float32), random(rng, 40, complex)
    with FACTORS[method](a, device=device) as factors:
        for kind in (np.complex64, np.complex128):
            x = factors.solve(b.astype(kind))
            assert x.dtype == kind
            assert relative_error(x, np.linalg.solve(a.toarray().astype(float), b)) < in_eps(1e-14, kind)


@each_method
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_ends_of_the_range(device, dtype, rng, method, sign):
    a, b = of_kind(rng, method, 40, dtype), random(rng, 40, dtype)
    power = sign * (80 if dtype.char in "fF" else 600)
    plain, far = (FACTORS[method](a * 2.0**own, device=device) for own in (0, power))
    assert far.method == method
    assert relative_error(far.solve(b * 2.0**power), plain.solve(b)) < in_eps(1e-14, dtype)
    assert far.slogdet()[1] == pytest.approx(
        plain.slogdet()[1] + 40 * power * np.log(2), rel=in_eps(1e-14, dtype)
    )
    assert far.rcond() == pytest.approx(plain.rcond(), rel=1e-3)


@each_method
def test_empty_problems(device, method):
    with FACTORS[method](sp.csr_array((0, 0)), device=device) as factors:
        assert (factors.solve(np.ones((0, 2))).shape, factors.slogdet(), factors.inertia) == (
            (0, 2),
            (1, 0),
            (0, 0, 0),
        )
        assert (factors.rcond(), factors.nnz) == (1, 0)
    analysis = sparse.analyze(chain(3), method=method)
    assert analysis.factor(chain(3), device=device).solve(np.ones((3, 0))).shape == (3, 0)
    with analysis.factor(np.empty((0, 7)), device=device) as factors:
        assert factors.solve(np.ones(3)).shape == (0, 3)
        assert factors.slogdet()[0].shape == factors.inertia[0].shape == factors.rcond().shape == (0,)


def test_bad_arguments():
    a, tall = chain(4), sp.eye_array(4, 3)
    for call, message in (
        (lambda: sparse.spsolve(a, np.ones(4), method="svd"), "method must be"),
        (lambda: sparse.factor(a, on_singular="ignore"), "on_singular must be"),
        (lambda: sparse.qr_factor(a, on_singular=None), "on_singular must be"),
        (lambda: sparse.qr_factor(tall, on_singular="nan"), "needs a square matrix"),
        (lambda: sparse.qr_factor(a, on_singular="warn").refactor(a, damp=1), "no damp"),
        (lambda: sparse.qr_factor(tall).rcond(), "needs a square matrix"),
        (lambda: sparse.lu_factor(tall), "must be square"),
        (lambda: sparse.analyze(tall, method="ldl"), "must be square"),
        (lambda: sparse.cho_factor(a, triangle="left"), "triangle must be"),
        (lambda: sparse.analyze(a, triangle="lower"), "triangle needs"),
        (lambda: sparse.ldl_factor(a, hermitian=True), "hermitian says"),
        (lambda: sparse.lu_factor(a, ordering=[0, 0, 1, 2]), "permutation"),
        (lambda: sparse.analyze(a, method="lu").factor(a, damp=1), "damp and tol"),
        (lambda: sparse.cho_factor(a * np.nan), "NaN"),
        (lambda: sparse.cho_factor(a).solve([1, 1, np.inf, 1]), "NaN"),
        (lambda: sparse.cho_factor(a).solve(sp.eye_array(3)), r"shape \(3, 3\)"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("method", [*FACTORS, "auto"])
def test_a_newton_loop_whose_jacobian_gains_entries(device, rng, method):
    a, extra = grid_laplacian(6, 1.0), definite(rng, 36)
    with sparse.factor(a, method=method, device=device) as factors:
        with pytest.raises(ValueError, match="outside the pattern"):
            factors.refactor(a + extra, reanalyze=False)
        assert_serves(factors, a, rng)
        for values, matrix in ((a + extra, a + extra), (2 * a.data, 2 * a), (extra, extra)):
            factors.refactor(values)
            assert_serves(factors, matrix, rng)
            assert factors.method == ("cholesky" if method == "auto" else method)


@pytest.mark.parametrize("method", ["auto", "qr"])
def test_sparse_sides_give_sparse_results_with_no_rounding_fill(device, dtype, rng, method):
    blocks = sp.block_diag([scattered(rng, 8, 8, dtype) for _ in range(10)])
    a = sp.csr_array(blocks + sp.eye_array(80, k=-30, dtype=dtype))[rng.permutation(80)]
    with sparse.factor(a, method=method, device=device) as factors:
        for trans, matrix in (("N", a), ("T", a.T), ("H", a.conj().T)):
            x = factors.solve(matrix, trans)
            assert (x.format, x.dtype, x.nnz) == (matrix.format, dtype, 80)
            assert abs(x.diagonal() - 1).max() < in_eps(1e-14, dtype)
        inverse = factors.solve(sp.eye_array(80, dtype=dtype)).toarray()
        dense = factors.solve(np.eye(80, dtype=dtype))
    # The pattern of the inverse is that of an M-matrix, in whose inverse nothing cancels.
    rows = sp.csgraph.maximum_bipartite_matching(a, "row")
    reach = np.linalg.matrix_power((a[rows].toarray() != 0).astype(float), 80) != 0
    assert not inverse[:, rows][~reach].any()
    assert np.array_equal(inverse[:, rows][reach], dense[:, rows][reach])


def test_a_solution_that_decays_keeps_its_tail(device):
    a = sp.block_diag([chain(200, on=4), chain(50)], format="csc")
    for method in ("auto", "qr"):
        x = sparse.spsolve(a, sp.eye_array(250, 2), method=method, device=device)
        assert x.nnz == 400
    x = sparse.spsolve(a, sp.eye_array(250, 2), device=device)
    assert x[150, 0] / x[149, 0] == pytest.approx(2 - 3**0.5)


def test_the_kind_of_a_sparse_result():
    a, b = convection(3), sp.eye_array(9, 2)
    factors, expected = sparse.lu_factor(a), np.linalg.inv(a.toarray())[:, :2]
    for given, kind in ((b, sp.csc_array), (b.tocsr(), sp.csr_array), (sp.coo_matrix(b), sp.csc_matrix)):
        assert type(factors.solve(given)) is kind
        assert relative_error(factors.solve(given).toarray(), expected) < 1e-14
    assert relative_error(factors.solve(sp.coo_array(np.eye(9)[0])).toarray(), expected[:, 0]) < 1e-14
    assert sparse.qr_factor(sp.eye_array(9)).solve(b).nnz == 2
    assert np.array_equal(sparse.qr_factor(sp.eye_array(9, 4)).solve(b), np.eye(4, 2))
    factors.refactor([a.data, a.data])
    assert relative_error(factors.solve(b), np.array([expected] * 2)) < 1e-14


@pytest.mark.parametrize("method", [*FACTORS, "qr"])
def test_rcond(device, dtype, rng, method):
    a = of_kind(rng, "lu" if method == "qr" else method, 50, dtype)
    values = rescaled(rng, a, 3)
    values[1] = 0
    found = sparse.analyze(a, method=method).factor(values, on_singular="nan", device=device).rcond()
    assert (found.dtype, found[1]) == (np.finfo(dtype).dtype, 0)
    for item in (0, 2):
        assert 0.999 < found[item] * abs(np.linalg.cond(with_values(a, values[item]).toarray(), 1)) < 3


def test_the_factor_of_a_triangular_or_bordered_matrix_has_no_fill(rng):
    n = 20_000
    rows = np.repeat(np.arange(1, n), 3)
    lower = sp.csr_array((np.full(rows.size, 0.2), (rows, rng.integers(rows))), (n, n)) + sp.eye_array(n)
    ones = np.ones((n, 1))
    arrow = sp.block_array([[chain(n, on=4), ones], [ones.T, None]], format="csr")
    for a in (lower, lower.T, lower[rng.permutation(n)], arrow):
        with sparse.factor(a, device="cpu") as factors:
            assert factors.nnz < 25 * n
            assert_serves(factors, a, rng)


@pytest.mark.parametrize("trans", ["N", "H"])
def test_sparse_sides_in_separate_parts_share_their_solves(device, dtype, rng, native_work, trans):
    """Each block has two unknowns, units of its own, and a zero in its inverse."""
    units = 10 ** rng.uniform(-8, 8, (400, 1, 1))
    blocks = (units * [[0, 3], [7, 1.1]]).astype(dtype)
    inverses = np.array([[-1.1 / 21, 1 / 7], [1 / 3, 0]]) / units
    rows, columns = rng.permutation(800), rng.permutation(800)
    a = sp.bsr_array((blocks, np.arange(400), np.arange(401))).tocsr()[rows][:, columns]
    inverse = sp.bsr_array((inverses, np.arange(400), np.arange(401))).tocsr()[columns][:, rows]
    b = sp.hstack([sp.csr_array((800, 5)), sp.eye_array(800), np.ones((800, 1))], "csc", dtype)
    expected = ((inverse if trans == "N" else inverse.T) @ b).toarray()
    with sparse.factor(a, device=device) as factors:
        x = factors.solve(b, trans)
        assert native_work["columns"] == 3
        assert factors.solve(b[:, :5], trans).shape == (800, 5)
    assert (x.dtype, x.nnz) == (dtype, np.count_nonzero(expected))
    np.testing.assert_allclose(x.toarray(), expected, in_eps(1e-14, dtype))


def test_sparse_sides_of_any_sizes_keep_their_digits(device):
    sizes = np.logspace(-36, 36, 9, dtype=np.float32)
    x = sparse.spsolve(3 * sp.eye_array(9, dtype=np.float32), sp.diags_array(sizes), device=device)
    np.testing.assert_allclose(x.toarray(), np.diag(sizes / 3), 1e-6)
