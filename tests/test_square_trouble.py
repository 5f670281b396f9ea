"""Square matrices that the first factorization fails: singular, ill-conditioned, or only badly pivoted."""

import contextlib
import re

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from checks import grid_laplacian, random
from scipy.linalg import LinAlgWarning
from shortfalls import failing_eliminations  # noqa: F401
from sparse_checks import relative_error, scattered
from square_checks import (
    FACTORS,
    adjacency,
    assert_meets_each_equation,
    assert_serves,
    chain,
    of_kind,
    rescaled,
    saddle,
    with_values,
)

import cusolvepy as cs
from cusolvepy import sparse
from cusolvepy.sparse._engine import Tree


@pytest.fixture
def without_qr(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("QR was not meant to be needed")

    monkeypatch.setattr(Tree, "__init__", refuse)


def bordered(a, border):
    return sp.block_array([[a, border], [border.T, None]], format="csr")


def equal_columns(rng):
    return scattered(rng, 70, 70)[:, np.r_[:69, 11]], {11, 69}


def redundant_constraint(rng):
    return bordered(grid_laplacian(8, 1.0), scattered(rng, 64, 9)[:, np.r_[:9, 4]]), {68, 73}


def free_grid(rng):
    return 0.3 * grid_laplacian(9), set(range(81))


def free_grid_with_two_means(rng):
    return bordered(grid_laplacian(9), np.ones((81, 2))), {81, 82}


def three_rows_in_two_columns(rng):
    return sp.csr_array([[1.0, 2, 0, 0], [3, 1, 0, 0], [1, 1, 0, 0], [1, 2, 3, 4]]), {2, 3}


SINGULAR = [
    equal_columns,
    redundant_constraint,
    free_grid,
    free_grid_with_two_means,
    three_rows_in_two_columns,
]


@pytest.mark.usefixtures("without_qr")
@pytest.mark.parametrize("make", SINGULAR)
@pytest.mark.parametrize("method", ["auto", "lu"])
def test_a_singular_matrix_raises_even_where_b_is_in_its_range(device, dtype, rng, make, method):
    a, dependent = make(rng)
    a = a.astype(dtype)
    with pytest.raises(cs.SingularMatrixError, match=r'lstsq.*on_singular="warn"') as caught:
        sparse.spsolve(a, a @ random(rng, a.shape[0], dtype), method=method, device=device)
    assert int(re.search(r"column (\d+)", str(caught.value))[1]) in dependent


@pytest.mark.parametrize("make", SINGULAR)
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_warn_gives_one_warning_and_an_answer_that_fits(device, dtype, rng, make, method):
    a = make(rng)[0].astype(dtype)
    b = a @ random(rng, (a.shape[0], 2), dtype)
    with pytest.warns(LinAlgWarning, match="singular to working precision") as caught:
        factors = sparse.factor(a, method=method, on_singular="warn", device=device)
    assert [warning.filename for warning in caught] == [__file__]
    x = factors.solve(b)
    assert x.dtype == dtype
    assert abs(b - a @ x).max() < 100 * np.finfo(dtype).eps * (abs(a) @ abs(x)).max()
    assert np.array_equal(factors.solve(b), x)
    with pytest.warns(LinAlgWarning) as caught:
        assert np.array_equal(sparse.spsolve(a, b, method=method, on_singular="warn", device=device), x)
    assert len(caught) == 1


@pytest.mark.parametrize("make", [sparse.factor, *FACTORS.values(), sparse.qr_factor])
def test_shift_invert_at_the_null_space_of_three_free_bodies(device, rng, make):
    a = sp.block_diag([0.3 * grid_laplacian(14), 0.7 * grid_laplacian(11), 1.1 * grid_laplacian(9)], "csr")
    with pytest.warns(LinAlgWarning):
        inverse = make(a, on_singular="warn", device=device).aslinearoperator()
    found = scipy.sparse.linalg.eigsh(a, 4, sigma=0, OPinv=inverse, v0=rng.random(a.shape[0]))[0]
    assert found.max() == pytest.approx(0.3 * (2 - 2 * np.cos(np.pi / 14)), rel=1e-10)


def test_a_free_body_is_not_corrected_along_its_null_space(strict, rng):
    launches = []
    for unit in rng.uniform(0.1, 10, 8):
        with pytest.warns(LinAlgWarning):
            factors = sparse.factor(unit * grid_laplacian(12), on_singular="warn", device="cuda")
        b = rng.standard_normal(144)
        factors.solve(b)
        before = strict.launches
        factors.solve(b)
        launches.append(strict.launches - before)
    assert max(launches) <= 12


def test_warn_lets_cholesky_take_a_semidefinite_matrix_and_no_other(device):
    with pytest.raises(cs.NotPositiveDefiniteError):
        sparse.cho_factor(grid_laplacian(6, -1e-9), on_singular="warn", device=device)
    with pytest.warns(LinAlgWarning):
        factors = sparse.cho_factor(np.ones((2, 2)), on_singular="warn", device=device)
    assert factors.solve([3, 3]).sum() == pytest.approx(3)


def beam(n):
    """It has a condition number of about n⁴ / 30. Its deflection is whole, so that the load is exact."""
    a = sp.diags_array([1.0, -4, 6, -4, 1], offsets=range(-2, 3), shape=(n, n), format="csr")
    return a, np.round(1000 * np.sin(np.pi * np.arange(n) / n) ** 2)


def test_a_stiff_beam_is_solved_to_the_last(device):
    a, x = beam(10_000)
    with pytest.warns(LinAlgWarning, match="Ill-conditioned"):
        assert relative_error(sparse.spsolve(a, a @ x, device=device), x) < 1e-9
    a, x = beam(30_000)
    with pytest.raises(cs.SingularMatrixError):
        sparse.spsolve(a, a @ x, device=device)
    with pytest.warns(LinAlgWarning, match="singular to working precision"):
        assert relative_error(sparse.spsolve(a, a @ x, on_singular="warn", device=device), x) < 1e-9


@pytest.mark.parametrize("elements", [8192, 20_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_cantilever_far_past_working_precision_bends_as_it_should(device, rng, elements, shuffled):
    """Hermite elements are exact at the nodes, so this load moves the tip by 1."""
    units = np.array([1, 1 / elements] * 2)
    element = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    places = 2 * np.arange(elements)[:, None] + np.arange(4)
    values = np.tile((element * np.outer(units, units)).ravel() * elements**3, elements)
    a = sp.csr_array((values, (np.repeat(places, 4, 1).ravel(), np.tile(places, 4).ravel())))[2:, 2:]
    order = rng.permutation(2 * elements) if shuffled else np.arange(2 * elements)
    tip = order == 2 * elements - 2
    with pytest.warns(LinAlgWarning, match="singular to working precision"):
        x = sparse.spsolve(a[order][:, order], 3.0 * tip, on_singular="warn", device=device)
    assert x[tip] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shift", [1e-9, 0])
def test_the_inverse_does_not_magnify_an_asymmetry_of_rounding(device, rng, kind, shift):
    """On two null vectors, where the exact inverse magnifies it by the condition number."""
    grids = sp.block_diag([0.3 * grid_laplacian(7)] * 2, "csr")
    turn = sp.kron(np.linalg.qr(random(rng, (2, 2), kind))[0], sp.eye_array(49), "csr")
    a = sp.csr_array(turn @ (grids @ sp.diags_array(np.repeat([1, 1.7], 49))) @ turn.conj().T)
    a = sp.csr_array(a + shift * sp.eye_array(98))
    a.data *= 1 + np.finfo(float).eps * (rng.random(a.nnz) < 0.2)
    b = turn @ np.repeat(np.eye(2), 49, axis=0)
    with contextlib.nullcontext() if shift else pytest.warns(LinAlgWarning):
        factors = sparse.factor(a, on_singular="warn", device=device)
    for trans, matrix in (("N", a), ("H", a.conj().T)):
        x = factors.solve(b, trans)
        assert_meets_each_equation(matrix, x, b)
        form = b.conj().T @ x
        assert abs(form - form.conj().T).max() < 1e-12 * abs(form).max()


def nearly_equal_constraints(rng):
    """In single precision. The scales of its heaviest matching can be far from the best."""
    c = rng.standard_normal((3, 7)) * (rng.random((3, 7)) < 0.5) + np.eye(3, 7)
    c[2] = c[0] + 1e-3 * rng.standard_normal(7) * (c[0] != 0)
    return bordered(sp.diags_array(10 ** rng.uniform(-2, 2, 7)), sp.csr_array(c.T)).astype(np.float32)


def test_what_qr_solves_in_silence_neither_warns_nor_raises(device):
    silent = 0
    for seed in range(200):
        a, b = nearly_equal_constraints(np.random.default_rng(seed)), np.ones(10, np.float32)
        try:
            expected = sparse.spsolve(a, b, method="qr", device=device)
        except (cs.SingularMatrixError, LinAlgWarning):  # warnings are errors in these tests
            continue
        assert relative_error(sparse.spsolve(a, b, device=device), expected) < 2e-4
        silent += 1
    assert silent > 10


@pytest.mark.parametrize("method", [*FACTORS, "auto", "qr"])
def test_a_stack_names_or_marks_its_singular_items(device, dtype, rng, method):
    a, b = grid_laplacian(5, 1.0).astype(dtype), random(rng, 25, dtype)
    values = np.array([a.data, 0 * a.data, 2 * a.data, grid_laplacian(5).data], dtype)
    analysis = sparse.analyze(a, method=method)
    with pytest.raises((cs.SingularMatrixError, cs.NotPositiveDefiniteError)) as caught:
        analysis.factor(values[:3], device=device).solve(b)
    assert caught.value.indices[0].tolist() == [1]
    x = analysis.factor(values, on_singular="nan", device=device).solve(b)
    assert np.isnan(x).all(axis=1).tolist() == [False, True, False, True]
    assert_meets_each_equation(a, x[0], b)
    assert_meets_each_equation(2 * a, x[2], b)
    with pytest.warns(LinAlgWarning) as seen:
        x = analysis.factor(values[2:], on_singular="warn", device=device).solve(b)
    assert [warning.message.indices[0].tolist() for warning in seen] == [[1]]
    assert np.isfinite(x).all()
    assert_meets_each_equation(2 * a, x[0], b)


@pytest.mark.usefixtures("without_qr")
@pytest.mark.parametrize("method", ["auto", "lu"])
@pytest.mark.parametrize("shift", [0, 1])
def test_grid_adjacency_matrices_on_which_matching_hurts(device, rng, method, shift):
    a = adjacency(60, 62)[0] + shift * sp.eye_array(3720)
    with sparse.factor(a, method=method, device=device) as factors:
        assert_serves(factors, a, rng)


@pytest.mark.usefixtures("without_qr")
def test_matrices_of_ones_and_minus_ones_whose_pivots_cancel(device, rng):
    """About one in seven needs the coarser lift."""
    solved = 0
    for _ in range(30):
        a = sp.coo_array((rng.choice([-1.0, 1], 1000), rng.integers(500, size=(2, 1000))), shape=(500, 500))
        a = sp.csr_array(a + sp.eye_array(500, format="csr")[rng.permutation(500)])
        with sparse.lu_factor(a, device=device) as factors:
            if factors.rcond() > 0:
                assert_serves(factors, a, rng)
                solved += 1
            else:
                assert np.linalg.matrix_rank(a.toarray()) < 500
    assert solved > 15


@pytest.mark.usefixtures("without_qr")
@pytest.mark.parametrize("method", ["ldl", "lu"])
def test_fifty_refactorizations_with_drifting_values(device, dtype, rng, native_work, method):
    """The largest entries fade until they are tiny, so that the first pivots come to be the worst."""
    cycle = sp.eye_array(120, k=1) + sp.eye_array(120, k=-119)
    base = of_kind(rng, method, 120, dtype)
    fading = 30 * (cycle + cycle.T if method == "ldl" else cycle + sp.eye_array(120)).astype(dtype)
    with FACTORS[method](base + fading, device=device) as factors:
        for step in range(50):
            a = base + fading * 0.5**step
            factors.refactor(a, reanalyze=False)
            assert_serves(factors, a, rng)
    assert native_work["analyses"] <= 3


@pytest.mark.usefixtures("without_qr")
@pytest.mark.parametrize("count", [None, 6])
def test_a_matching_is_made_again_only_on_failure(device, rng, native_work, count):
    """Each matrix has zeros wherever the other has its large entries."""
    first, second = (sp.csr_array(sp.eye_array(400))[rng.permutation(400)] for _ in range(2))
    pattern = sp.csr_array(first + 2 * second + 4 * chain(400, 1, 1, 1)).sorted_indices()
    old, new = ((pattern.data.astype(int) & bit != 0).astype(float) for bit in (1, 2))
    b = random(rng, 400)
    with sparse.lu_factor(with_values(pattern, old), device=device) as factors:
        values = new if count is None else np.outer(np.arange(1, count + 1), new)
        factors.refactor(values)
        assert_meets_each_equation(second, np.atleast_2d(factors.solve(b))[0], b)
        assert native_work["factorizations"] <= 6
        native_work.clear()
        factors.refactor(2 * values)
        assert native_work == {"factorizations": 1}


@pytest.mark.usefixtures("without_qr")
@pytest.mark.parametrize("method", FACTORS)
def test_wild_units_are_no_trouble(device, rng, method):
    a, x = of_kind(rng, method, 200), random(rng, 200) + 1
    columns = 10 ** rng.uniform(-12, 12, 200)
    rows = 10 ** rng.uniform(-12, 12, 200) if method == "lu" else columns
    with FACTORS[method](sp.diags_array(rows) @ a @ sp.diags_array(columns), device=device) as factors:
        assert factors.method == method
        assert relative_error(factors.solve(rows * (a @ x)) * columns, x) < 1e-12


@pytest.mark.usefixtures("failing_eliminations")
def test_qr_is_the_last_rung(device, dtype, rng):
    a, b = saddle(rng, 40, dtype), random(rng, 40, dtype)
    with sparse.ldl_factor(a, device=device) as factors:
        assert (factors.method, factors.analysis.method) == ("qr", "ldl")
        assert_meets_each_equation(a.T, factors.solve(b, "T"), b)
        with pytest.raises(np.linalg.LinAlgError, match="inertia of the matrix cannot be had"):
            _ = factors.inertia
        values = rescaled(rng, a, 2)
        factors.refactor(values)
        assert_meets_each_equation(with_values(a, values[1]), factors.solve(b)[1], b)


@pytest.mark.usefixtures("failing_eliminations")
def test_where_qr_does_not_fit_what_is_known_is_said(small_strict, monkeypatch):
    monkeypatch.setattr("cusolvepy.sparse._dense_rows._MOST_ROWS", 0)  # so that the border fills R
    grid, b = grid_laplacian(50), np.ones(2502)
    assert sparse.analyze(bordered(grid, np.ones((2500, 1)))).memory() > small_strict.capacity
    with pytest.raises(cs.SingularMatrixError, match=r"column 250[01]"):
        sparse.spsolve(bordered(grid, np.ones((2500, 2))), b, device="cuda")
    with pytest.raises(MemoryError, match="none shows the matrix to be singular"):
        sparse.spsolve(bordered(grid, np.ones((2500, 1))), b[1:], device="cuda")


def test_a_structural_defect_brings_no_fill(rng):
    n = 20_000
    rows = np.repeat(np.arange(1, n), 3)
    lower = sp.csr_array((np.full(rows.size, 0.2), (rows, rng.integers(rows))), (n, n))
    a = (lower + sp.diags_array(1.0 * (np.arange(n) != 900)))[rng.permutation(n)]
    assert sparse.analyze(a, method="lu").nnz < 25 * n
    with pytest.raises(cs.SingularMatrixError):
        sparse.spsolve(a, np.ones(n), device="cpu")
