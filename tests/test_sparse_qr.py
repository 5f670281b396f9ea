"""Sparse solves of full rank: shapes of front, dtypes, scaling, damping and right-hand sides."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from checks import random, transposed
from figures import assert_below
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import LinAlgWarning
from sparse_checks import (
    assert_backward_stable,
    assert_stationary,
    convection,
    in_eps,
    relative_error,
    scattered,
    shortest,
)

import cusolvepy as cs
from cusolvepy import sparse


@pytest.mark.parametrize("shape", [(1, 1), (150, 150), (260, 90), (90, 260), (40, 1), (1, 40)], ids=str)
def test_each_shape_and_transposition_gets_its_own_kind_of_solution(device, dtype, rng, shape):
    a = scattered(rng, *shape, dtype)
    with sparse.qr_factor(a, device=device) as qr:
        assert (qr.shape, qr.dtype, qr.rank) == (shape, dtype, min(shape))
        for number, spellings in enumerate([(0, "N"), (1, "t"), (2, "H", "C")]):
            op = sp.csr_array(transposed(a.toarray(), number))
            b = random(rng, (op.shape[0], 3), dtype)
            kept = b.copy()
            for trans in spellings:
                x = qr.solve(b, trans)
                assert x.dtype == dtype
                assert relative_error(x, shortest(op, b)) <= in_eps(1e-14, dtype)
            assert np.array_equal(b, kept)


# Heights on both sides of one tile, of one merge and of two; widths around a panel and a strip.
@pytest.mark.parametrize(
    "shape",
    [(33, 33), (97, 97), (256, 32), (257, 32), (290, 5), (330, 130), (1824, 32), (1857, 40), (14400, 3)],
    ids=str,
)
@pytest.mark.parametrize("damp", [None, 0.5])
def test_dense_fronts_at_the_edges_of_the_tiling(device, dtype, rng, shape, damp):
    a = random(rng, shape, dtype) + 8 * np.eye(*shape, dtype=dtype)
    b = random(rng, shape[0], dtype)
    x, residual_norm, rank = sparse.lstsq(a, b, damp=damp, device=device)
    assert rank == shape[1]
    assert relative_error(x, shortest(sp.csr_array(a), b, damp)) <= in_eps(1e-14, dtype)
    assert abs(residual_norm - np.linalg.norm(b - a @ x)) <= in_eps(1e-14, dtype) * np.linalg.norm(b)


@pytest.mark.parametrize("ordering", ["auto", "amd", "nd", "natural", "random"])
def test_every_ordering_solves_a_grid(device, dtype, rng, ordering):
    a = convection(24, dtype)
    b = random(rng, a.shape[0], dtype)
    ordering = rng.permutation(a.shape[1]) if ordering == "random" else ordering
    assert_backward_stable(a, sparse.spsolve(a, b, ordering=ordering, device=device), b)


def test_a_dense_row_and_a_dense_column_among_many_small_fronts(device, rng):
    n = 700
    star = sp.block_array([[sp.eye_array(n), random(rng, (n, 1))], [sp.eye_array(n), np.ones((n, 1))]])
    for a in (star, sp.vstack([star, random(rng, (1, n + 1))])):
        b = random(rng, a.shape[0])
        assert relative_error(sparse.lstsq(a, b, device=device).x, shortest(a, b)) < 1e-12
        c = random(rng, a.shape[1])
        assert relative_error(sparse.lstsq(a.T, c, device=device).x, shortest(a.T, c)) < 1e-12


def with_singletons(rng, core, rounds, dtype=np.float64):
    """Shuffled, with a triangle of dense rows and some short ones above `core`."""
    count = rounds + 20
    top = np.triu(random(rng, (count, count + core.shape[1]), dtype) / 20)
    top[rounds:] *= rng.random(top[rounds:].shape) < 0.02
    top += np.eye(*top.shape, dtype=dtype)
    a = sp.vstack([top, sp.hstack([sp.csr_array((core.shape[0], count), dtype=dtype), core])], format="csr")
    return a[rng.permutation(a.shape[0])][:, rng.permutation(a.shape[1])]


@pytest.mark.parametrize(("rounds", "extra_rows"), [(1, 0), (5, 60), (32, 0), (40, 0)])
def test_dense_rows_cause_no_fill_if_singletons_take_them_in_32_rounds(
    device, dtype, rng, rounds, extra_rows
):
    core = sp.vstack([convection(18, dtype), sp.eye_array(extra_rows, 324, dtype=dtype)])
    a = with_singletons(rng, core, rounds, dtype)
    b, c = random(rng, a.shape[0], dtype), random(rng, a.shape[1], dtype)
    with sparse.qr_factor(a, device=device) as qr:
        assert (qr.analysis.nnz_r < 324**2 / 2) == (rounds <= 32)
        assert relative_error(qr.solve(b), shortest(a, b)) <= in_eps(1e-13, dtype)
        assert relative_error(qr.solve(c, "H"), shortest(a.conj().T, c)) <= in_eps(1e-13, dtype)
        qr.refactor(a, damp=0.5)
        assert relative_error(qr.solve(b), shortest(a, b, 0.5)) <= in_eps(1e-13, dtype)


def test_a_matrix_of_singletons_only_and_one_whose_singleton_is_zero(device, rng):
    a = sp.csr_array(sp.vstack([np.ones((1, 300)), sp.eye_array(300, format="csr")[1:]]))
    b = random(rng, 300)
    with sparse.qr_factor(a, device=device) as qr:
        assert (qr.analysis.nnz_r, qr.analysis.flops) == (a.nnz, 0)
        assert_backward_stable(a.T, qr.solve(b, "T"), b)
        a.data[0] = 0
        qr.refactor(a)
        assert qr.rank == 299
        assert relative_error(qr.lstsq(b).x, shortest(a, b)) < 1e-12


@settings(max_examples=60)
@given(st.integers(0, 45), st.integers(0, 45), st.floats(0, 0.4), st.integers(0, 2**32), st.booleans())
def test_any_pattern_gives_numpys_answer(device, rows, cols, density, seed, damped):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 4, (rows, cols)) * (rng.random((rows, cols)) < density)
    a, b, damp = sp.csr_array(dense), random(rng, rows), 0.3 if damped else None
    x, residual_norm, rank = sparse.lstsq(a, b, damp=damp, device=device)
    expected = shortest(a, b, damp)
    assert np.linalg.norm(x - expected) <= 1e-9 * np.linalg.norm(expected)
    assert residual_norm == pytest.approx(np.linalg.norm(b - a @ expected), abs=1e-9)
    assert rank == (cols if damped else np.linalg.matrix_rank(dense) if dense.size else 0)


def test_accuracy_at_condition_1e7_is_beyond_the_normal_equations(device, rng):
    u, v = np.linalg.qr(rng.standard_normal((300, 80)))[0], np.linalg.qr(rng.standard_normal((80, 80)))[0]
    a, x = sp.csr_array(u * np.logspace(0, -7, 80) @ v), rng.standard_normal(80)
    assert_below("error in x", relative_error(sparse.lstsq(a, a @ x, device=device).x, x), 1e-8)


@pytest.mark.parametrize("shape", [(80, 80), (120, 50), (50, 120)], ids=str)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_power_of_two_changes_no_bit(device, dtype, rng, shape, sign):
    a, b = scattered(rng, *shape, dtype), random(rng, shape[0], dtype)
    factor = 2.0 ** (sign * (600 if dtype.char in "dD" else 80))
    plain, scaled = sparse.lstsq(a, b, device=device), sparse.lstsq(a * factor, b * factor, device=device)
    assert np.array_equal(scaled.x, plain.x)
    assert scaled.rank == plain.rank
    if shape[0] > shape[1]:
        assert scaled.residual_norm / factor == pytest.approx(plain.residual_norm, rel=1e-6)


@pytest.mark.parametrize("sides", ["rows", "columns", "both"])
@pytest.mark.parametrize("trans", ["N", "T"])
def test_units_of_1e12_do_not_make_a_matrix_singular(device, rng, sides, trans):
    good, y = convection(14), rng.standard_normal(196)
    left, right = (
        10 ** rng.uniform(-12, 12, 196) if sides in (side, "both") else np.ones(196)
        for side in ("rows", "columns")
    )
    a = sp.diags_array(left) @ good @ sp.diags_array(right)
    op, units = (a, right) if trans == "N" else (a.T, left)
    x = sparse.qr_factor(a, device=device).solve(op @ (y / units), trans)
    assert relative_error(x * units, y) < 1e-13


def test_the_shortest_solution_is_shortest_in_the_callers_units(device):
    x = sparse.lstsq([[1, 1024]], [1], device=device).x
    assert x == pytest.approx(np.array([1, 1024]) / (1 + 1024**2), rel=1e-14)


@pytest.mark.parametrize("shape", [(70, 70), (110, 40), (40, 110)], ids=str)
@pytest.mark.parametrize("kind", ["scalar", "vector", "spread", "some zero"])
def test_damping(device, dtype, rng, shape, kind):
    a, b = scattered(rng, *shape, dtype), random(rng, (shape[0], 2), dtype)
    damp = 0.7 if kind == "scalar" else rng.uniform(0.5, 2, shape[1])
    if kind in ("spread", "some zero"):
        damp[::20] = 0 if kind == "some zero" else 1e5
    with sparse.qr_factor(a, damp=damp, device=device) as qr:
        x, residual_norm, rank = qr.lstsq(b)
        assert rank == shape[1]
        assert relative_error(x, shortest(a, b, damp)) <= in_eps(1e-10 if kind == "spread" else 1e-13, dtype)
        assert_stationary(
            sp.vstack([a, sp.diags_array(damp * np.ones(shape[1]))]), x, np.pad(b, ((0, shape[1]), (0, 0)))
        )
        assert relative_error(residual_norm, np.linalg.norm(b - a @ x, axis=0)) <= in_eps(1e-13, dtype)
        c = random(rng, (shape[1], 2), dtype)
        assert relative_error(qr.solve(c, "H").conj().T @ b, c.conj().T @ x) <= in_eps(1e-13, dtype)


@pytest.mark.parametrize(
    ("of_a", "of_b", "result"),
    [
        ("d", "D", "D"),
        ("f", "d", "d"),
        ("f", "D", "D"),
        ("F", "d", "D"),
        ("D", "f", "D"),
        ("f", "F", "F"),
        ("i", "?", "d"),
        ("f", "e", "f"),
        ("f", "i", "d"),
    ],
)
def test_a_and_b_promote_together(device, rng, of_a, of_b, result):
    a = (scattered(rng, 60, 60, "D" if of_a in "FD" else "d") * 9).astype(of_a)
    b = (random(rng, 60, "D" if of_b in "FD" else "d") * 9).astype(of_b)
    for x in (sparse.spsolve(a, b, device=device), sparse.factorized(a, device=device)(b)):
        assert x.dtype == result
        assert_backward_stable(a, x, b)


def test_the_layout_of_b_changes_nothing(device, rng):
    a, b = scattered(rng, 50, 50), random(rng, (50, 4))
    solve = sparse.factorized(a, device=device)
    expected = solve(b)
    unaligned = np.ndarray(b.shape, b.dtype, bytearray(b.nbytes + 1), 1)
    unaligned[:] = b
    frozen = np.frombuffer(b.tobytes()).reshape(b.shape)
    for same in (
        np.asfortranarray(b),
        b[::-1].copy()[::-1],
        np.repeat(b, 2, 1)[:, ::2],
        b.astype(">f8"),
        unaligned,
        frozen,
        b.tolist(),
    ):
        assert np.array_equal(solve(same), expected)
    assert relative_error(solve(b[:, 2]), expected[:, 2]) < 1e-14
    assert relative_error(solve(np.broadcast_to(b[:, :1], b.shape)), expected[:, [0] * 4]) < 1e-14


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dia", "bsr", "dok"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_format_gives_the_same_solution(rng, kind, family):
    a, b = convection(5), random(rng, 25)
    x = sparse.spsolve(getattr(sp, f"{kind}_{family}")(a), b, device="cpu")
    assert type(x) is np.ndarray
    assert relative_error(x, sparse.spsolve(a, b, device="cpu")) < 1e-14


def test_unsorted_and_duplicate_entries_are_read_and_left_alone(device, rng):
    clean, b = convection(6), random(rng, 36)
    indices = np.concatenate([np.tile(row[::-1], 2) for row in np.split(clean.indices, clean.indptr[1:-1])])
    data = np.concatenate([np.tile(row[::-1], 2) / 2 for row in np.split(clean.data, clean.indptr[1:-1])])
    messy = sp.csr_array(
        (data.copy(), indices.astype(np.int64), 2 * clean.indptr.astype(np.int64)), shape=clean.shape
    )
    assert np.array_equal(sparse.spsolve(messy, b, device=device), sparse.spsolve(clean, b, device=device))
    assert np.array_equal(messy.data, data)
    assert np.array_equal(messy.indices, indices)


@pytest.mark.filterwarnings("ignore:splu converted")
@pytest.mark.parametrize("make_a", [sp.csr_array, sp.csc_array, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("make_b", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("columns", [1, 3])
def test_spsolve_has_scipys_shapes(rng, make_a, make_b, columns):
    a, b = make_a(convection(4)), make_b(random(rng, (16, columns)))
    x, expected = sparse.spsolve(a, b, "COLAMD", False, device="cpu"), scipy.sparse.linalg.spsolve(a, b)
    assert (type(x), x.shape) == (type(expected), expected.shape)
    assert abs(x - expected).max() < 1e-13


def test_empty_problems(device):
    assert sparse.spsolve(sp.csr_array((0, 0)), np.empty(0), device=device).shape == (0,)
    assert sparse.spsolve(sp.eye_array(3), np.empty((3, 0)), device=device).shape == (3, 0)
    assert sparse.spsolve(sp.eye_array(3), sp.csc_array((3, 0)), device=device).shape == (3, 0)
    x, residual_norm, rank = sparse.lstsq(sp.csr_array((2, 0)), [3, 4], device=device)
    assert (x.shape, residual_norm, rank) == ((0,), 5, 0)
    x, residual_norm, rank = sparse.lstsq(sp.csr_array((0, 2)), np.empty(0), device=device)
    assert (x.tolist(), residual_norm, rank) == ([0, 0], 0, 0)


@pytest.mark.slow
def test_many_right_hand_sides_share_one_factorization(device, rng, native_work):
    a = sp.diags_array([1.0, -2, 7, 1, -1], offsets=[-2, -1, 0, 1, 2], shape=(2048, 2048), format="csr")
    b = random(rng, (2048, 8192))
    assert_backward_stable(a, sparse.spsolve(a, b, device=device), b)
    assert native_work == {"analyses": 1, "factorizations": 1, "columns": 8192}


def test_the_same_input_gives_the_same_bits(device, rng, monkeypatch):
    a, b = convection(70), random(rng, (4900, 2))
    first = sparse.spsolve(a, b, ordering="nd", device=device)
    assert np.array_equal(sparse.spsolve(a, b, ordering="nd", device=device), first)
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "1")
    cs.free_memory()
    assert np.array_equal(sparse.spsolve(a, b, ordering="nd", device=device), first)


@pytest.mark.parametrize("rows", [[0, 1], [0, 1, 1]])
def test_a_solution_that_overflows_is_not_silent(device, rows):
    with pytest.warns(LinAlgWarning, match="overflowed"):
        sparse.lstsq(1e-200 * np.eye(2)[rows], np.full(len(rows), 1e200), device=device)


@pytest.mark.slow
def test_a_million_unknowns_in_single_precision(cuda, rng):
    a = convection(1000, np.float32)
    b = a @ rng.standard_normal(10**6, np.float32)
    assert_backward_stable(a, sparse.spsolve(a, b, device=cuda), b)


EYE, ONES = sp.eye_array(3, format="csr"), np.ones(3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"A": np.diag([1, np.nan, 1])}, ValueError, "A must not contain"),
        ({"A": np.diag([1, complex(1, np.inf), 1])}, ValueError, "A must not contain"),
        ({"b": [1, complex(0, np.nan), 1]}, ValueError, "b must not contain"),
        ({"b": np.ones(4)}, ValueError, r"b has shape \(4,\)"),
        ({"b": 1.0}, ValueError, "b has shape"),
        ({"b": ONES.astype(np.longdouble)}, TypeError, "not supported"),
        ({"b": np.ma.masked_equal([1, 2, 3], 2)}, ValueError, "masked"),
        ({"A": np.ma.masked_equal(np.eye(3), 1)}, ValueError, "masked"),
        ({"A": ONES}, ValueError, "two-dimensional"),
        ({"A": sp.csr_array((ONES, [0, 7, 2], [0, 1, 2, 3]), shape=(3, 3))}, ValueError, "7"),
        ({"damp": -1}, ValueError, "negative"),
        ({"damp": np.nan}, ValueError, "damp must not contain"),
        ({"damp": [1, 2]}, ValueError, "damp must be a scalar"),
        ({"damp": 1j}, TypeError, "damp must be real"),
        ({"A": EYE.astype("f"), "b": ONES.astype("f"), "damp": 1e60}, ValueError, "damp, as float32"),
        ({"tol": -1}, ValueError, "tol"),
        ({"tol": np.nan}, ValueError, "tol"),
        ({"ordering": "metis"}, ValueError, "ordering must be one of"),
        ({"ordering": [0, 1, 1]}, ValueError, "permutation"),
        ({"ordering": [0, 1, 2**32 + 2]}, ValueError, "permutation"),
        ({"ordering": [0.0, 1.0, 2.0]}, ValueError, "permutation"),
        ({"device": "gpu"}, ValueError, "device must be"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        sparse.lstsq(**{"A": EYE, "b": ONES, "device": "cpu", **change})


def test_spsolve_wants_a_square_matrix():
    with pytest.raises(ValueError, match=r"square.*lstsq"):
        sparse.spsolve(EYE[:2], ONES[:2])
