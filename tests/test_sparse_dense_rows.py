"""Dense rows, which a QR sets aside and brings back."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from checks import random
from faults import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sparse_checks import assert_stationary, in_eps, relative_error, shortest, widen

import cusolvepy as cs
from cusolvepy import sparse
from cusolvepy.sparse import _dense_rows
from cusolvepy.sparse._engine import Tree

SIDE = 8
N = SIDE**2


@pytest.fixture
def short_rows(monkeypatch):
    """Rows of N entries count as dense, and must never get their fill back."""
    monkeypatch.setattr(_dense_rows, "_LEAST_LENGTH", N // 2)
    monkeypatch.setattr(Tree, "whole", lambda tree: pytest.fail("the full fill was needed"))


def over(*parts):
    return sp.vstack([sp.csr_array(part) for part in parts], format="csr")


def differences(side):
    """Of neighbours in a grid. They leave a constant undetermined."""
    line = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    return over(sp.kron(sp.eye_array(side), line), sp.kron(line, sp.eye_array(side)))


def decaying(n, ratio):
    """Its null vector is geometric, so that no pivot need be small."""
    return sp.diags_array([1.0, -ratio], offsets=[0, 1], shape=(n - 1, n))


def centred(rows):
    return rows - rows.mean(axis=1, keepdims=True)


GRID, ONES, ISLANDS = differences(SIDE), np.ones((1, N)), sp.block_diag([differences(2)] * (N // 4))
WAVES = np.rint(4 * np.cos(np.outer(np.arange(1, 7), np.arange(N) ** 2))) + 0.5
# Each with the rank that it lacks.
CASES = {
    "regular rest": (over(GRID, WAVES[:2], sp.eye_array(N), WAVES[2:]), 0),
    "sum to zero": (over(ONES, GRID), 0),
    "repeated rows": (over(GRID, ONES, ONES, WAVES[:1]), 0),
    "several mended": (over(sp.block_diag([differences(4)] * 4), WAVES), 0),
    "unknown in dense rows alone": (over(sp.eye_array(N - 2, N), sp.eye_array(N - 2, N), WAVES[:3]), 0),
    "hidden deficiency": (over(decaying(N, 4), decaying(N, 4), ONES), 0),
    "hidden deficiency, reversed": (over(decaying(N, 4), decaying(N, 4), ONES)[:, ::-1], 0),
    "square": (over(decaying(N, 4), ONES, sp.csr_array((0, N))) + sp.eye_array(N, k=1 - N), 0),
    "not mended": (over(GRID, centred(WAVES[:2])), 1),
    "partly mended": (over(ISLANDS, WAVES[:3]), N // 4 - 3),
    "repeated columns": (over(GRID, sp.eye_array(N), WAVES[:2])[:, np.r_[:N, :5]], 5),
}


def case(name, dtype=np.float64):
    a, lacking = CASES[name]
    if np.dtype(dtype).kind == "c":
        a = a @ sp.diags_array(1j ** np.arange(a.shape[1]))
    return sp.csr_array(a, dtype=dtype).sorted_indices(), a.shape[1] - lacking


def is_bordered(qr):
    return qr.nnz < min(qr.shape[-2:]) ** 2 / 2.5


@pytest.mark.parametrize("name", CASES)
def test_any_rank_of_the_other_rows_and_of_the_whole(short_rows, device, dtype, rng, name):
    (a, rank), bound = case(name, dtype), in_eps(1e-13, dtype)
    b, c = random(rng, (a.shape[0], 2), dtype), random(rng, a.shape[1], dtype)
    with sparse.qr_factor(a, device=device) as qr:
        found, right = qr.lstsq(b), shortest(a, b)
        assert is_bordered(qr)
        assert found.rank == rank
        assert relative_error(found.x, right) <= bound
        assert abs(found.residual_norm - np.linalg.norm(b - a @ right, axis=0)).max() <= 10 * bound
        assert_stationary(a, qr.lstsq(b, min_norm=False).x, b)
        for damp in (0.5, np.arange(a.shape[1]) % 3 / 2 + 0.01):
            qr.refactor(a, damp=damp)
            assert relative_error(qr.solve(b), shortest(a, b, damp)) <= bound
    wide = a.conj().T
    for damp in (None, 0.5):
        found = sparse.lstsq(wide, c, damp=damp, device=device)
        assert relative_error(found.x, shortest(wide, c, damp)) <= bound


@pytest.mark.parametrize("name", ["sum to zero", "hidden deficiency", "hidden deficiency, reversed"])
@pytest.mark.parametrize("damp", [1e-5, 1e-7, 1e-10, 1e-15, 1e-30])
def test_damping_too_slight_to_mend_the_other_rows(short_rows, device, rng, name, damp):
    a = case(name)[0]
    b, c = random(rng, (a.shape[0], 8)), random(rng, (N, 8))
    with sparse.qr_factor(a, damp=damp, device=device) as qr:
        inverse = shortest(a, np.eye(len(b)), damp)
        assert relative_error(qr.solve(b), inverse @ b) <= 1e-13
        assert relative_error(qr.solve(c, "T"), inverse.T @ c) <= 1e-11


@pytest.mark.parametrize("weight", [1e-9, 1e-6, 1e4, 1e5, 1e8, 1e10, 3e10, 1e11, 1e13, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_weight_of_a_constraint_that_can_be_met_changes_nothing(short_rows, device, dtype, rng, weight):
    b = random(rng, GRID.shape[0], dtype)
    found = sparse.lstsq(over(GRID, weight * ONES).astype(dtype), np.r_[b, dtype(0)], device=device)
    assert found.rank == N
    assert relative_error(found.x, shortest(GRID, b)) <= (2 if dtype == np.float32 else 16) * np.finfo(
        dtype
    ).eps ** (2 / 3)  # the judge's aim


@pytest.mark.parametrize("weight", [1e4, 1e10, 1e11, 1e14])
def test_a_heavy_constraint_that_mends_one_of_two_grids(short_rows, device, rng, native_work, weight):
    rest = sp.block_diag([GRID, GRID])
    b = random(rng, rest.shape[0])
    found = sparse.lstsq(over(rest, np.full((1, 2 * N), weight)), np.r_[b, 0], device=device)
    assert found.rank == 2 * N - 1
    assert relative_error(found.x, shortest(rest, b)) <= 1e-9
    assert native_work["factorizations"] <= 10


def test_a_large_residual_in_dense_rows_costs_no_digits(short_rows, device, rng):
    """The exact solution is known: b is A x plus a vector that is orthogonal to the columns."""
    second = differences(SIDE).T @ differences(SIDE)
    a = over(second, sp.eye_array(N) / 1024, WAVES[:1], WAVES[:1] + second[[9]].toarray())
    x, residual = rng.integers(-9, 9, N), np.zeros(2 * N + 2)
    residual[[9, -2, -1]] = 4096, 4096, -4096
    assert relative_error(sparse.lstsq(a, a @ x + residual, device=device).x, x) <= 1e-14


def test_a_deficient_rank_is_an_error_in_solve(short_rows, device):
    with pytest.raises(cs.SingularMatrixError, match=r"column \d+ depends on the others"):
        sparse.qr_factor(case("not mended")[0], device=device).solve(np.ones(GRID.shape[0] + 2))
    with pytest.raises(cs.SingularMatrixError, match="singular"):
        sparse.spsolve(over((GRID.T @ GRID)[1:], centred(WAVES[:1])), np.ones(N), method="qr", device=device)


@pytest.mark.slow
def test_a_square_matrix_with_a_redundant_short_row(monkeypatch, device, rng):
    """Rounding hides the dead column in about one of ten, and lifts hide it well in one of a hundred."""
    monkeypatch.setattr(_dense_rows, "_LEAST_LENGTH", N // 2)
    for _ in range(200):
        stored = (rng.random((N, N)) < 2 / N) | np.eye(N, dtype=bool)
        stored[:3] = True
        a = stored * rng.integers(1, 5, (N, N)) * rng.choice([-1.0, 1.0], (N, N))
        a[3] = a[4] + a[5]
        with sparse.qr_factor(sp.csr_array(a), device=device) as qr:
            assert is_bordered(qr)
            assert qr.rank == np.linalg.matrix_rank(a)
            with pytest.raises(cs.SingularMatrixError):
                qr.solve(a.sum(axis=1))


@pytest.mark.parametrize(("weight", "rank"), [(1e-3, N), (1e-7, N - 1)])
def test_tol_speaks_of_the_whole_matrix(short_rows, device, rng, weight, rank):
    a = over(GRID, weight * ONES, 1e-6 * sp.eye_array(1, N))
    found = sparse.lstsq(a, b := random(rng, a.shape[0]), tol=1e-5, device=device)
    assert found.rank == rank
    assert relative_error(found.x, shortest(a, b, rcond=1e-6)) <= 1e-4


def test_items_that_need_different_help(short_rows, device, dtype, rng):
    a = over(GRID, sp.eye_array(N), ONES, WAVES[:1]).astype(dtype)
    kinds = np.repeat([0, 1, 2, 3], [GRID.nnz, N, N, N])
    values = (
        np.array([[1, 1, 1, 1], [1, 0, 1, 1], [1, 0, 0, 0], [1, 0, 0, 1], [1, 1, 0, 0]], dtype)[:, kinds]
        * a.data
    )
    values[3, :40] = 0
    items = [sp.csr_array((own, a.indices, a.indptr)) for own in values]
    b = random(rng, a.shape[0], dtype)
    with sparse.analyze(a).factor(values, device=device) as qr:
        for damp in (np.zeros((5, 1)), np.array([[0], [1], [0.5], [0], [2]])):
            qr.refactor(values, damp=damp if damp.any() else None)
            found = qr.lstsq(b)
            for item, x, rank, own in zip(items, found.x, found.rank, damp, strict=True):
                assert rank == (N if own else np.linalg.matrix_rank(widen(item.toarray())))
                assert relative_error(x, shortest(item, b, own)) <= in_eps(1e-13, dtype)


def test_a_stack_in_which_each_item_lacks_another_column(short_rows, device, rng):
    a, b = over(sp.eye_array(N), sp.eye_array(N), ONES), random(rng, 2 * N + 1)
    values = np.array([np.r_[np.tile(np.arange(N) != k, 2), np.ones(N)] for k in range(7)])
    x = sparse.analyze(a).factor(values, device=device).solve(b)
    right = [shortest(sp.csr_array((own, a.indices, a.indptr)), b) for own in values]
    assert relative_error(x, np.array(right)) <= 1e-13


@pytest.mark.parametrize(
    "ordering", ["auto", "natural", np.arange(N)[::-1]], ids=["auto", "natural", "given"]
)
def test_a_pickle_gives_the_same_bits(short_rows, rng, ordering):
    a = case("several mended")[0]
    qr, b = sparse.qr_factor(a, ordering=ordering, device="cpu"), random(rng, a.shape[0])
    twin = pickle.loads(pickle.dumps(qr))
    assert twin.nnz == qr.nnz
    assert_array_equal(twin.solve(b), qr.solve(b))


def test_a_pickle_whose_order_was_made_for_the_full_fill(monkeypatch, rng):
    a, b = case("sum to zero")[0], random(rng, GRID.shape[0] + 1)
    qr = sparse.qr_factor(a)
    assert not is_bordered(qr)
    stored = pickle.dumps(qr)
    monkeypatch.setattr(_dense_rows, "_LEAST_LENGTH", N)
    assert relative_error(pickle.loads(stored).solve(b), shortest(a, b)) <= 1e-13


def test_values_and_sides_on_a_gpu(short_rows, library, rng):
    a, b = case("sum to zero")[0], random(rng, GRID.shape[0] + 1)
    damp = np.array([[0], [2]])
    with sparse.analyze(a).factor(library.up(a.data), damp=damp) as qr:
        x = library.down(qr.solve(library.up(b)))
    assert relative_error(x, np.array([shortest(a, b, own) for own in damp])) <= 1e-13


@pytest.mark.parametrize("stage", ["analysis", "factors", pytest.param("lifts", marks=pytest.mark.slow)])
def test_faults(short_rows, strict, stage):
    a = case("hidden deficiency" if stage == "lifts" else "sum to zero")[0]
    analysis, b = sparse.analyze(a), a @ np.ones(N)
    if stage == "analysis":
        assert sweep(strict, lambda: sparse.analyze(a).flops, partial(assert_allclose, analysis.flops)) > 30
    else:
        check = partial(assert_allclose, np.ones(N), rtol=1e-12)
        assert sweep(strict, lambda: analysis.factor(a, device="cuda").solve(b), check) > 30


@pytest.mark.parametrize(("n", "count", "sides"), [(17_000, 2, 1), (2400, 3, 34), (700, 35, 3)])
def test_long_rows_and_columns(device, dtype, rng, n, count, sides):
    dense = random(rng, (count, n), dtype) * (rng.random((count, n)) < 0.9) / np.sqrt(n).astype(dtype)
    a = over(
        dense[:1], sp.hstack([np.ones((n, 1)), sp.eye_array(n, n - 1)]), dense[1:], sp.eye_array(n)
    ).astype(dtype)
    x = random(rng, (n, sides), dtype)
    with sparse.qr_factor(a, device=device) as qr:
        assert qr.nnz < 40 * n
        assert qr.nbytes < qr.analysis.memory(dtype) < (2000 + 150 * count) * n
        assert relative_error(qr.solve(a @ x), x) <= in_eps(1e-13, dtype)
        assert relative_error(widen(a).conj().T @ qr.solve(x, "H"), x) <= in_eps(1e-13, dtype)


@pytest.mark.parametrize(
    ("n", "spans", "chosen"),
    [
        (5000, [(0, 5000), (0, 400), (1000, 5000)], [0, 2]),
        (5000, [(k, k + 1000) for k in range(0, 5000, 1000)], range(5)),
        (100_000, [(0, 600)] * 20, []),  # their one triangle is less than a panel
        (600, [(0, 600)] * 600, []),
        (20_000, [(0, 600), (5000, 5500)], []),  # the shorter row fills nearly as much
    ],
)
def test_which_rows_are_set_aside(n, spans, chosen):
    indptr = np.r_[0, np.cumsum([last - first for first, last in spans])]
    indices = np.concatenate([np.arange(*span) for span in spans])
    assert _dense_rows.find_dense_rows(n, indptr, indices).tolist() == list(chosen)


@pytest.mark.parametrize("full_rows", [0, 1])
def test_scattered_rows_are_set_aside_where_together_they_fill_r(device, rng, full_rows):
    grid, n = differences(80), 80**2
    sums = rng.random((12, n)) < 300 / n
    a, x = over(grid, sums.astype(float), np.ones((full_rows, n))), rng.standard_normal(n)
    analysis = sparse.analyze(a)
    assert analysis.nnz == pickle.loads(pickle.dumps(analysis)).nnz == sparse.analyze(grid).nnz
    assert_allclose(analysis.factor(a, device=device).solve(a @ x), x, 0, 1e-11)


def test_long_rows_that_cause_little_fill_stay():
    n = 150**2
    a = over(differences(150), sp.kron(sp.eye_array(20, 150), np.ones((1, 150))))
    assert not Tree(n, a.indptr, a.indices, "natural").dense_rows.size
