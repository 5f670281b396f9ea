"""Singular and rank-deficient sparse matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import faint_pivots, grid_laplacian, random, weighted_growth
from scipy.linalg import LinAlgWarning
from sparse_checks import assert_stationary, convection, in_eps, of_rank, relative_error, scattered, shortest

import cusolvepy as cs
from cusolvepy import sparse


def singular_matrix(kind):
    a = convection(6).toarray()
    if kind == "empty row":
        a[7] = 0
    elif kind == "empty column":
        a[:, 7] = 0
    elif kind == "equal columns":
        a[:, 7] = a[:, 20]
    elif kind == "three rows in two columns":
        a[:3, 2:] = 0
        a[2, :2] = 1
    return {"laplacian": grid_laplacian(6), "no entries": sp.csr_array((36, 36))}.get(kind, sp.csr_array(a))


@pytest.mark.parametrize(
    "kind",
    ["empty row", "empty column", "equal columns", "three rows in two columns", "laplacian", "no entries"],
)
def test_singular_matrices_raise_from_solves_and_have_a_rank(device, dtype, rng, kind):
    a, b = singular_matrix(kind).astype(dtype), random(rng, 36, dtype)
    with pytest.raises(cs.SingularMatrixError, match="lstsq"):
        sparse.spsolve(a, b, device=device)
    with sparse.qr_factor(a, device=device) as qr:
        with pytest.raises(cs.SingularMatrixError):
            qr.solve(b, "H")
        x, _, rank = qr.lstsq(b)
        assert rank == qr.rank == (0 if kind == "no entries" else 35)
    expected = shortest(a, b, rcond=1e-6)
    assert np.linalg.norm(x - expected) <= in_eps(1e-12, dtype) * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(90, 90), (300, 70), (70, 300)], ids=str)
def test_basic_and_shortest_solutions(device, dtype, rng, shape):
    a, b = of_rank(rng, *shape, 45, dtype), random(rng, (shape[0], 2), dtype)
    expected = shortest(a, b, rcond=1e-5)
    with sparse.qr_factor(a, device=device) as qr:
        basic, best = qr.lstsq(b, min_norm=False), qr.lstsq(b)
        with pytest.raises(cs.SingularMatrixError, match="lstsq serves"):
            qr.solve(b)
    assert relative_error(best.x, expected) <= in_eps(1e-12, dtype)
    for x, residual_norm, rank in (basic, best):
        assert rank == 45
        assert_stationary(a, x, b)
        assert relative_error(residual_norm, np.linalg.norm(b - a @ expected, axis=0)) <= in_eps(1e-13, dtype)
    if shape[0] >= shape[1]:
        assert np.count_nonzero(basic.x.any(axis=1)) == 45


def test_dead_columns_in_a_front_of_many_tiles(device, rng):
    a, b = sp.csr_array(random(rng, (2000, 50)) @ random(rng, (50, 75))), random(rng, 2000)
    x, _, rank = sparse.lstsq(a, b, device=device)
    assert rank == 50
    assert relative_error(x, shortest(a, b)) < 1e-11


def test_the_shortest_solution_ignores_internal_scaling(device, rng):
    a, b = of_rank(rng, 60, 40, 25) @ sp.diags_array(2.0 ** rng.integers(-6, 7, 40)), random(rng, 60)
    assert relative_error(sparse.lstsq(a, b, device=device).x, shortest(a, b)) < 1e-9


def test_the_solves_for_a_null_space_do_not_grow_with_its_components(device, rng, native_work):
    def work_for(count, units):
        block = grid_laplacian(2) @ sp.diags_array(units)
        b = random(rng, (count, 4))
        native_work.clear()
        x, _, rank = sparse.lstsq(sp.block_diag([block] * count), b.ravel(), device=device)
        assert rank == 3 * count
        assert relative_error(x.reshape(-1, 4).T, shortest(block, b.T)) < 1e-13 * max(units)
        return dict(native_work)

    for units in ([1.0, 1, 1, 1], [1, 1, 1, 2.0**20]):
        few, many = work_for(30, units), work_for(3000, units)
        assert many == few
        assert 0 < many["columns"] <= 16


@pytest.mark.parametrize(("size", "blocks"), [(80, 1), (1500, 1), (70, 12)])
def test_deficiency_that_the_diagonal_of_r_hides(device, rng, size, blocks):
    """bidiag(1, -2) has one singular value of 2^-size, whose inverse may overflow."""
    block = sp.diags_array([1.0, -2.0], offsets=[0, 1], shape=(size, size))
    a = sp.vstack([sp.block_diag([block] * blocks), sp.csr_array((1, size * blocks))])
    b = random(rng, a.shape[0])
    x, _, rank = sparse.lstsq(a, b, ordering="natural", device=device)
    assert rank == (size - 1) * blocks
    assert relative_error(x, shortest(a, b)) < 1e-10


def test_a_square_bidiagonal_is_solved_until_x_overflows(device):
    a = sp.diags_array([1.0, -2.0], offsets=[0, 1], shape=(1500, 1500), format="csr")
    x = sparse.spsolve(a[:500, :500], np.ones(500), device=device)
    assert x == pytest.approx(2.0 ** np.arange(500, 0, -1) - 1, rel=1e-13)
    with pytest.warns(LinAlgWarning, match="overflowed"):
        sparse.spsolve(a, np.ones(1500), device=device)


def test_a_small_singular_value_is_not_lost_between_two_long_dependencies(device, rng):
    u = np.linalg.qr(rng.standard_normal((30, 4)))[0].T
    a = np.column_stack([u[0], u[0] + 1e-6 * u[1], u[1], u[1] + 1e-9 * u[2]])
    assert sparse.qr_factor(a, ordering="natural", device=device).rank == np.linalg.matrix_rank(a) == 3


def test_a_poor_choice_of_live_columns_casts_no_doubt_on_a_clear_rank(device, rng):
    u, v = np.linalg.qr(rng.standard_normal((400, 2)))[0].T
    a, b = np.column_stack([u, u + 1e-2 * v, v]).astype(np.float32), u + v
    x, _, rank = sparse.lstsq(a, b.astype(np.float32), tol=2e-3, ordering="natural", device=device)
    assert rank == 2
    assert relative_error(x, shortest(sp.csr_array(a), b, rcond=1e-5)) < 1e-5


def nearly_dependent(rng, rows, gap):
    a = np.linalg.qr(rng.standard_normal((rows, 20)))[0]
    a[:, 5] = a[:, 4] + gap * a[:, 5]
    return a


def test_an_ill_conditioned_square_matrix_warns_from_the_callers_line(device, rng):
    a = nearly_dependent(rng, 20, 40 * np.finfo(float).eps)
    with pytest.warns(LinAlgWarning, match="ill-conditioned") as caught:
        sparse.spsolve(a, np.ones(20), device=device)
    assert caught[0].filename == __file__
    with pytest.warns(LinAlgWarning, match="rank is in doubt"):
        sparse.lstsq(a, np.ones(20), device=device)


@pytest.mark.parametrize("rows", [20, 50])
def test_tol_is_relative_to_the_columns_and_doubt_is_spoken(device, rng, rows):
    a, b = nearly_dependent(rng, rows, 1e-6) * 10 ** rng.uniform(-8, 8, 20), np.ones(rows)
    ranks = [sparse.lstsq(a, b, tol=tol, min_norm=False, device=device).rank for tol in (None, 0, 1e-9, 1e-3)]
    assert ranks == [20, 20, 20, 19]
    for tol, rank in ((3e-7, 20), (3e-6, 19)):
        with pytest.warns(LinAlgWarning, match="rank is in doubt"):
            assert sparse.qr_factor(a, tol=tol, device=device).rank == rank


@pytest.mark.parametrize("wide", [False, True])
def test_damping_that_leaves_the_rank_deficient(device, rng, wide):
    a = sp.hstack([scattered(rng, 15 if wide else 50, 20)[:, [*range(20), 0]]], format="csr")
    b, damp = random(rng, a.shape[0]), np.r_[0, np.ones(19), 0]
    x, _, rank = sparse.lstsq(a, b, damp=damp, device=device)
    assert rank == 20
    assert relative_error(x, shortest(a, b, damp)) < 1e-12


@pytest.mark.parametrize("shape", [(50, 30), (30, 50)], ids=str)
def test_damping_below_rounding_gives_the_shortest_solution(device, rng, shape):
    a, b = of_rank(rng, *shape, 20), random(rng, shape[0])
    with pytest.warns(LinAlgWarning):  # the rounding in A outweighs the damping, and so decides the exact x
        x = sparse.lstsq(a, b, damp=1e-20, device=device).x
    assert relative_error(x, shortest(a, b)) < 1e-11


@pytest.mark.parametrize("seed", [1, 2, 7])
def test_tiny_entries_of_a_null_vector_count_in_wild_units(seed):
    """A repeated equation must not change the shortest solution."""
    b = 10 ** np.random.default_rng(seed + 1).uniform(-8, 8, 32)
    a = (weighted_growth(seed, (33, 32), 1e-9, 15)[0] * b).T
    x = sparse.lstsq(sp.csr_array(np.r_[a, a[:1]]), np.r_[b, b[0]], device="cpu").x
    assert relative_error(x, sparse.lstsq(sp.csr_array(a), b, device="cpu").x) < 1e-9


@pytest.mark.parametrize("seed", [194, 196, 748, 8534])
def test_entries_of_a_null_vector_below_eps_show_that_it_is_exact(device, seed):
    a, b = faint_pivots(seed)
    x = sparse.lstsq(sp.csr_array(a), b, device=device).x
    assert relative_error(x, sparse.lstsq(sp.csr_array(a[:-1]), b[:-1], device="cpu").x) < 1e-10


@pytest.mark.parametrize("seed", [30, 88, 5956, 6488, 9569])
@pytest.mark.parametrize("gap", [0, 0.5])
def test_the_noise_in_a_null_vector_does_not_count_in_wild_units(device, seed, gap):
    """An equation that is given twice counts with the mean of its sides."""
    b, twice = 10 ** np.random.default_rng(seed + 1).uniform(-5, 5, 6), [0, 1, 2, 3, 4, 5, 2]
    a = sp.csr_array((weighted_growth(seed, (9, 6), 1e-7, 12)[0] * b).T)
    x = sparse.lstsq(a[twice], b[twice] * [1, 1, 1 + gap, 1, 1, 1, 1 - gap], device=device).x
    assert relative_error(x, sparse.lstsq(a, b, device=device).x) < 1e-6
