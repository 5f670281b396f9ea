"""Entries of the inverse of a square matrix, and Cholesky's L."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from checks import assert_close, grid_laplacian, random, transposed
from faults import sweep
from fitting_checks import assert_inverts, on_pattern
from scipy.linalg import LinAlgWarning
from shortfalls import failing_eliminations, no_solves, with_and_without_solves  # noqa: F401
from sparse_checks import convection, scattered, widen
from square_checks import FACTORS, adjacency, chain, definite, of_kind, rescaled, saddle, with_values

import cusolvepy as cs
from cusolvepy import sparse
from cusolvepy.sparse._fitting import through_gram

METHODS = list(FACTORS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("no_solves")
def test_the_recurrence_alone_gives_the_inverse(device, dtype, rng, method):
    a = of_kind(rng, method, 90, dtype)
    assert_inverts(FACTORS[method](a, device=device), a)


def test_a_square_qr(device, dtype, rng):
    a = scattered(rng, 40, 40, dtype)
    assert_inverts(sparse.factor(a, method="qr", device=device), a)
    for other in (sparse.qr_factor(a[:, :30], device=device), sparse.qr_factor(a, damp=1, device=device)):
        for call in (other.inv_diagonal, other.selected_inv):
            with pytest.raises(ValueError, match="covariance_diagonal serves"):
                call()


def test_complex_symmetric(device, rng):
    a = saddle(rng, 90, np.complex128, hermitian=False)
    assert_inverts(sparse.ldl_factor(a, device=device), a)


@pytest.mark.parametrize("method", METHODS)
def test_a_stack(device, dtype, rng, method):
    a = of_kind(rng, method, 40, dtype)
    values = rescaled(rng, a, 3)
    f = sparse.analyze(a, method=method).factor(values, device=device)
    inverses = np.linalg.inv([widen(with_values(a, row).toarray()) for row in values]).astype(dtype)
    entries = np.array([on_pattern(a, inverse) for inverse in inverses])
    assert_close(f.inv_diagonal(), inverses.diagonal(0, 1, 2), 1000)
    assert_close(f.selected_inv(values=True), entries, 1000)
    assert_close([one.data for one in f.selected_inv()], entries, 1000)


@pytest.mark.parametrize("method", METHODS)
def test_results_of_gpu_values_stay_there(library, rng, method):
    a = of_kind(rng, method, 40, np.complex128)
    f, inverse = sparse.analyze(a, method=method).factor(library.up(a.data)), np.linalg.inv(a.toarray())
    assert_close(library.down(f.inv_diagonal()), inverse.diagonal(), 1000)
    assert_close(library.down(f.selected_inv("H", values=True)), on_pattern(a, inverse.conj().T), 1000)
    assert_close(f.selected_inv().data, on_pattern(a, inverse), 1000)


def test_plain_values_follow_the_callers_order(device, rng):
    entries = scattered(rng, 30, 30).tocoo()
    order = rng.permutation(np.r_[: entries.nnz, :10])  # with duplicates
    a = sp.coo_array((entries.data[order], (entries.row[order], entries.col[order])), shape=entries.shape)
    f = sparse.lu_factor(a, device=device)
    assert_close(f.selected_inv(values=True), np.linalg.inv(a.toarray())[a.row, a.col], 1000)
    grown = a + sp.eye_array(30, k=7) / 8
    f.refactor(grown)
    assert_close(f.selected_inv(values=True), np.linalg.inv(grown.toarray())[a.row, a.col], 1000)
    with pytest.raises(ValueError, match="values=True needs"):
        sparse.lu_factor(a.tolil(), device=device).selected_inv(values=True)


@pytest.mark.usefixtures("no_solves")
def test_a_triangle_keeps_its_stored_pattern(device, rng):
    a = definite(rng, 60, np.complex128)
    stored = sp.csr_array(sp.tril(a) + sp.triu(scattered(rng, 60, 60), 1))
    found = sparse.cho_factor(stored, triangle="lower", device=device).selected_inv()
    assert_close(found.data, on_pattern(stored, np.linalg.inv(a.toarray())), 1000)


def test_units_cost_no_digits(device, rng):
    a, rows, columns = convection(8), *(2.0 ** rng.integers(-200, 200, (2, 64)))
    f = sparse.lu_factor(sp.diags_array(rows) @ a @ sp.diags_array(columns), device=device)
    np.testing.assert_allclose(
        f.inv_diagonal() * rows * columns, np.linalg.inv(a.toarray()).diagonal(), 1e-13
    )


def with_small_pivots(rng, n, size, symmetric):
    """Well-conditioned, but no pivot of its natural order's first band can be large."""
    coupling = scattered(rng, n, n)
    other = coupling.T if symmetric else scattered(rng, n, n)
    blocks = [[size * sp.eye_array(n), coupling], [other, sp.eye_array(n)]]
    return sp.block_array(blocks, format="csr").sorted_indices()


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-9, 1e-14])
@pytest.mark.parametrize("method", ["ldl", "lu"])
def test_growth_and_lifted_pivots_do_not_show(device, rng, method, size):
    a = with_small_pivots(rng, 64, size, method == "ldl")
    assert_inverts(FACTORS[method](a, ordering="natural", device=device), a)


@pytest.mark.parametrize("size", [1e-6, 1e-14])
@pytest.mark.usefixtures("no_solves")
def test_other_factors_serve_where_solves_would_take_too_long(device, rng, size):
    a = with_small_pivots(rng, 64, size, False)
    assert_inverts(sparse.lu_factor(a, ordering="natural", device=device), a, 1e4)


def test_a_hard_item_in_a_stack(device, rng):
    easy = with_small_pivots(rng, 40, 1.0, True)
    hard = easy.copy()
    hard.setdiag(np.r_[np.full(40, 1e-10), np.ones(40)])
    f = sparse.analyze(easy, method="ldl", ordering="natural").factor([easy.data, hard.data], device=device)
    expected = [np.linalg.inv(a.toarray()).diagonal() for a in (easy, hard)]
    assert_close(f.inv_diagonal(), expected, 1e4)


def test_gpu_values_whose_inverse_needs_double_precision(library):
    a, places = chain(300).astype(np.float32), np.arange(1, 301)
    found = sparse.analyze(a, method="lu").factor(library.up(a.data)).inv_diagonal()
    np.testing.assert_allclose(library.down(found), places * (301 - places) / 301, 1e-4)


def inside_the_spectrum():
    """Every elimination lifts some of its pivots."""
    return sp.csr_array(adjacency(22, 22)[0] + 2 * sp.eye_array(484))


@pytest.mark.usefixtures("with_and_without_solves")
def test_lifted_pivots_in_every_elimination(device):
    a = inside_the_spectrum()
    assert_inverts(sparse.factor(a, device=device), a)


@pytest.mark.usefixtures("no_solves")
def test_an_error_where_nothing_affordable_serves(device, monkeypatch):
    monkeypatch.setattr(through_gram, "_MOST_TERMS", 0)
    f = sparse.factor(inside_the_spectrum(), device=device)
    with pytest.raises(np.linalg.LinAlgError, match=r"inverse .* cannot be had: neither .* 484 columns"):
        f.inv_diagonal()


@pytest.mark.usefixtures("with_and_without_solves", "failing_eliminations")
def test_where_qr_serves(device, dtype, rng):
    a = scattered(rng, 60, 60, dtype)
    f = sparse.lu_factor(a, device=device)
    assert f.method == "qr"
    assert_inverts(f, a)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("no_solves")
def test_single_precision_keeps_four_digits(device, method):
    a = chain(300).astype(np.float32)
    places = np.arange(1, 301)
    found = FACTORS[method](a, device=device).inv_diagonal()
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, places * (301 - places) / 301, 1e-4)


def test_singular_items(device):
    a = grid_laplacian(5, 1.0)
    analysis, values = sparse.analyze(a, method="ldl"), [a.data, grid_laplacian(5).data]
    for on_singular in ("raise", "warn"):
        with pytest.warns(LinAlgWarning) if on_singular == "warn" else np.errstate():
            f = analysis.factor(values, on_singular=on_singular, device=device)
        with pytest.raises(cs.SingularMatrixError, match=r"index 1 is singular: column \d+.*no inverse"):
            f.inv_diagonal()
    found = analysis.factor(values, on_singular="nan", device=device).selected_inv(values=True)
    assert_close(found[0], on_pattern(a, np.linalg.inv(a.toarray())))
    assert np.isnan(found[1]).all()
    assert np.isnan(sparse.factor(grid_laplacian(5), on_singular="nan", device=device).inv_diagonal()).all()


def test_overflow_is_told(device):
    with pytest.warns(LinAlgWarning, match="inverse may not be accurate: it overflowed"):
        found = sparse.factor(sp.diags_array([1e-310, 2]), device=device).inv_diagonal()
    assert found.tolist() == [np.inf, pytest.approx(0.5, 1e-15)]


def test_nothing_to_invert(device):
    f = sparse.cho_factor(sp.csr_array((0, 0)), device=device)
    assert (f.inv_diagonal().shape, f.selected_inv().shape, f.L.shape) == ((0,), (0, 0), (0, 0))
    assert f.solve_L(np.ones(0)).shape == (0,)
    none = sparse.analyze(chain(4), method="cholesky").factor(np.ones((0, 10)), device=device)
    assert (none.inv_diagonal().shape, none.selected_inv(), none.L) == ((0, 4), [], [])


def test_tables_are_made_once_and_counted(device, rng, native_work):
    a = scattered(rng, 80, 80)
    f = sparse.lu_factor(a, device=device)
    before, first = f.nbytes, f.inv_diagonal()
    held, analyses = f.nbytes, native_work["analyses"]
    twin = copy.copy(f)
    f.refactor(2 * a.data)
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda _: f.inv_diagonal(), range(3)))
    assert all(np.array_equal(2 * one, first) for one in again)
    assert (f.nbytes, native_work["analyses"]) == (held, analyses)
    assert held > before or device == "cpu"
    f.close()
    assert np.array_equal(twin.inv_diagonal(), first)
    with pytest.raises(ValueError, match="closed"):
        f.inv_diagonal()


def test_the_lower_factor_and_half_solves(device, dtype, rng):
    units = sp.diags_array(2.0 ** rng.integers(-20, 20, 80))
    a = sp.csr_array(units @ definite(rng, 80, dtype) @ units).astype(dtype)
    f = sparse.cho_factor(a, device=device)
    lower, p, sizes = f.L, f.permutation, np.sqrt(a.diagonal().real)
    assert (lower.format, lower.dtype) == ("csc", dtype)
    assert lower.data.all()
    expected = np.linalg.cholesky(widen(a.toarray())[p][:, p])
    assert_close(lower.toarray() / sizes[p, None], (expected / sizes[p, None]).astype(dtype))
    for trans in range(3):
        b = (transposed(expected, trans) @ random(rng, (80, 3), dtype)).astype(dtype)
        x, operator = f.solve_L(b, trans), transposed(widen(lower.toarray()), trans)
        assert x.dtype == dtype
        assert (abs(operator @ x - b) <= 100 * np.finfo(dtype).eps * (abs(operator) @ abs(x))).all()


def test_half_solves_broadcast_and_promote(device, rng):
    a = definite(rng, 30, np.float32)
    values = rescaled(rng, a, 2)
    f, b = sparse.analyze(a, method="cholesky").factor(values, device=device), random(rng, 30, np.complex128)
    p = f.permutation
    lowers = np.linalg.cholesky([widen(with_values(a, row).toarray())[p][:, p] for row in values])
    assert_close(f.solve_L(b), np.linalg.solve(lowers, b), 1000)
    assert_close([one.toarray() for one in f.L], lowers.astype(np.float32))
    with pytest.raises(ValueError, match=r"NaN|finite"):
        f.solve_L(np.full(30, np.nan))
    with pytest.raises(ValueError, match="30 equations"):
        f.solve_L(np.ones(31))


def test_half_solves_on_the_gpu(library, rng):
    a, b = definite(rng, 30), random(rng, (30, 2))
    f = sparse.cho_factor(a, device="cuda")
    expected = scipy.linalg.solve_triangular(f.L.toarray(), b, trans=2, lower=True)
    assert_close(library.down(f.solve_L(library.up(b), "H")), expected)


def test_samples_in_single_precision_have_the_right_variance(device):
    f = sparse.cho_factor(chain(300).astype(np.float32), device=device)
    root, places = f.solve_L(np.eye(300, dtype=np.float32), "H"), f.permutation + 1
    np.testing.assert_allclose((widen(root) ** 2).sum(axis=1), places * (301 - places) / 301, 1e-4)


def test_a_matrix_that_is_not_definite_has_no_lower_factor(device):
    a = sp.csr_array([[1.0, 1], [1, 2]])
    analysis = sparse.analyze(a, method="cholesky")
    f = analysis.factor([a.data, [1, 2, 2, 1]], on_singular="nan", device=device)
    assert [np.isnan(one.data).all() for one in f.L] == [False, True]
    assert np.isnan(f.solve_L(np.ones(2))).all(axis=1).tolist() == [False, True]
    with pytest.warns(LinAlgWarning):
        f = analysis.factor(np.ones(4), on_singular="warn", device=device)
    with pytest.raises(sparse.NotPositiveDefiniteError, match="only semidefinite"):
        _ = f.L


def fault_cases():
    rng = np.random.default_rng(0)
    spd, general = definite(rng, 6), scattered(rng, 6, 6, per_row=1)
    weak = chain(3, on=2**0.5 + 1e-4).astype(np.float32)

    def halves(f):
        return f.L @ f.solve_L(np.ones(6))

    return {
        "cholesky": (spd, lambda f: f.inv_diagonal(), np.linalg.inv(spd.toarray()).diagonal()),
        "padded": (
            general,
            lambda f: f.selected_inv().data,
            on_pattern(general, np.linalg.inv(general.toarray())),
        ),
        "wider": (weak, lambda f: f.inv_diagonal(), np.linalg.inv(widen(weak.toarray())).diagonal()),
        "by qr": (general, lambda f: f.inv_diagonal(), np.linalg.inv(general.toarray()).diagonal()),
        "halves": (spd, halves, np.ones(6)),
    }


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case == "by qr")) for case in fault_cases()]
)
def test_every_fault_is_survived(strict, request, case, where):
    a, call, expected = fault_cases()[case]
    if case == "by qr":
        request.getfixturevalue("failing_eliminations")
        request.getfixturevalue("no_solves")
    analysis = sparse.analyze(a, method="lu" if case in ("padded", "by qr") else "cholesky")

    def check(found):
        np.testing.assert_allclose(found, expected, 1000 * np.finfo(a.dtype).eps, 1e-14)

    assert sweep(strict, lambda: call(analysis.factor(a, device=where)), check) > 10


@pytest.mark.parametrize(("name", "condition"), [("qc324", 5e4), ("west0479", 1e4)])
def test_real_matrices(device, real_matrix, name, condition):
    """The condition numbers are those of the scaled matrices."""
    a = real_matrix(name).sorted_indices()
    assert_inverts(sparse.factor(a, device=device), a, condition)
