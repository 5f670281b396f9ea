"""The cheap solution that column singletons give a wide matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import random
from faults import sweep
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import LinAlgWarning
from sparse_checks import assert_backward_stable, assert_stationary, in_eps, of_rank, relative_error, shortest

from cusolvepy import _core, sparse

CORE_ROWS, CORE_COLS, ROUND_ROWS = 20, 50, 12


def program(rng, rounds, core_rank=CORE_ROWS, dtype=np.float64):
    """[T B; 0 C], shuffled, where T comes off in so many rounds."""
    size = rounds * ROUND_ROWS
    t = sp.diags_array([2.0, 0.5], offsets=[0, ROUND_ROWS], shape=(size, size + ROUND_ROWS)).tocsr()[:, :size]
    b = random(rng, (size, CORE_COLS), dtype) * (rng.random((size, CORE_COLS)) < 0.05)
    c = np.linalg.qr(random(rng, (CORE_ROWS, core_rank), dtype))[0]
    c = c @ np.linalg.qr(random(rng, (CORE_COLS, core_rank), dtype))[0].T
    a = sp.block_array([[t, sp.csr_array(b)], [None, sp.csr_array(c)]], format="csr", dtype=dtype)
    return a[rng.permutation(a.shape[0])][:, rng.permutation(a.shape[1])]


def basic(a, b, device, **options):
    return sparse.lstsq(a, b, min_norm=False, device=device, **options)


def assert_is_a_cheaper_minimum(a, b, result):
    best = shortest(a, b, rcond=1e-5)
    assert_stationary(a, result.x, b)
    for found in (result.residual_norm, np.linalg.norm(b - a @ result.x, axis=0)):
        assert abs(found - np.linalg.norm(b - a @ best, axis=0)).max() <= in_eps(1e-13, result.x.dtype)
    assert np.linalg.norm(result.x) > 1.001 * np.linalg.norm(best)


@pytest.mark.slow
def test_slack_columns_give_a_wide_matrix_its_basic_solution(device, dtype, rng):
    """The dense columns would make R far too large."""
    rows = 600_000
    a = sp.hstack([random(rng, (rows, 2), dtype), sp.eye_array(rows, dtype=dtype) * -2], format="csr")
    b = random(rng, (rows, 1), dtype)
    x, residual_norm, rank = sparse.lstsq(a, b, min_norm=False, device=device)
    assert (x.dtype, residual_norm.tolist(), rank) == (dtype, [0], rows)
    assert np.array_equal(x, np.pad(b / -2, ((2, 0), (0, 0))))


def test_slack_columns_that_are_tiny_or_missing_are_not_relied_on(device):
    def solve(*slack):
        a = np.column_stack([np.ones((2, 2)), np.diag(slack)])
        return sparse.lstsq(a, [1, 2], min_norm=False, device=device)

    x, _, rank = solve(1, 0)
    assert rank == 2
    assert relative_error(x, [2, 0, -1, 0]) < 1e-14
    with pytest.warns(LinAlgWarning, match="rounding of the data"):  # of the ones, which would outweigh them
        assert solve(1e-20, 1e-20).rank == 2


@pytest.mark.parametrize("rounds", [1, 4])
@pytest.mark.parametrize("core_rank", [CORE_ROWS, 15])
def test_the_rest_holds_the_residual_and_the_rank(device, dtype, rng, rounds, core_rank):
    a = program(rng, rounds, core_rank, dtype)
    for b in (random(rng, (a.shape[0], 3), dtype), a @ random(rng, a.shape[1], dtype)):
        result = basic(a, b, device)
        assert (result.x.dtype, result.residual_norm.dtype) == (dtype, b.real.dtype)
        assert np.shape(result.residual_norm) == b.shape[1:]
        assert result.rank == rounds * ROUND_ROWS + core_rank
        assert_is_a_cheaper_minimum(a, b, result)


@pytest.mark.parametrize("rounds", [30, 31, 32, 33])
@pytest.mark.parametrize("ordering", ["amd", "nd"])
def test_more_rounds_than_are_taken(device, rng, rounds, ordering):
    a = program(rng, rounds)
    b = random(rng, a.shape[0])
    x, _, rank = basic(a, b, device, ordering=ordering)
    assert rank == a.shape[0]
    assert_backward_stable(a, x, b)


def test_right_hand_sides_of_every_kind(device, rng):
    a = program(rng, 2, 15)
    whole = rng.integers(-3, 4, (a.shape[0], 2))
    expected = basic(a, whole * 1.0, device).x
    for b in (whole, whole.tolist(), sp.csc_array(whole), whole.astype("f")):
        assert np.array_equal(basic(a, b, device).x, expected)
    assert relative_error(basic(a, whole * 1j, device).x, expected * 1j) < 1e-14
    assert basic(a, whole[:, :0], device).x.shape == (a.shape[1], 0)
    for row in range(a.shape[0]):
        with pytest.raises(ValueError, match="b must not contain"):
            basic(a, np.where(np.arange(a.shape[0]) == row, np.nan, 1), device)


@pytest.mark.parametrize("sign", [-1, 1])
def test_units_do_not_matter(device, dtype, rng, sign):
    a, b = program(rng, 3, dtype=dtype), random(rng, 3 * ROUND_ROWS + CORE_ROWS, dtype)
    plain = basic(a, b, device)
    rows = (2.0 ** (sign * rng.integers(600 if dtype.char in "dD" else 80, size=b.size))).astype(b.real.dtype)
    scaled = basic(sp.diags_array(rows) @ a, rows * b, device)
    assert scaled.rank == plain.rank
    assert relative_error(scaled.x, plain.x) <= in_eps(1e-14, dtype)


def test_a_chain_of_singletons_that_doubles_is_cut_short(device, rng):
    """Its triangle has a condition of 4³¹, though the matrix is far from deficient."""
    a = sp.diags_array([1.0, -4.0], offsets=[0, 1], shape=(31, 32))
    b = random(rng, 31)
    x, residual_norm, rank = basic(a, b, device)
    assert rank == 31
    assert max(residual_norm, np.linalg.norm(b - a @ x)) < 1e-10


def test_a_rank_that_neither_block_shows_alone(device):
    """The pivot is 1e-4 and the rest has a singular value of 1e-10, which the whole has 1e4 times smaller."""
    a = np.zeros((3, 30))
    a[:, :3] = [[1e-4, 1, -1], [0, 1, 1], [0, 1 + 1e-10, 1 - 1e-10]]
    assert np.linalg.svd(a)[1][-1] < 2e-14
    assert basic(a, np.ones(3), device, tol=1e-12).rank == 2


def test_doubt_and_overflow_are_spoken(device, rng):
    a = sp.block_diag([sp.eye_array(4), of_rank(rng, 5, 9, 5), [[1, 1, 1], [1, 1, 1 + 1e-6]]], format="csr")
    with pytest.warns(LinAlgWarning, match="rank is in doubt"):
        basic(a, np.ones(11), device, tol=3e-7)
    for row in (0, -1):
        with pytest.warns(LinAlgWarning, match="overflowed"):
            basic(a * 1e-20, np.eye(11)[row] * 1e300, device)


@settings(max_examples=80)
@given(st.integers(1, 25), st.integers(1, 20), st.floats(0.02, 0.25), st.integers(0, 2**32))
def test_any_pattern(device, rows, more, density, seed):
    rng = np.random.default_rng(seed)
    a = sp.csr_array(rng.random((rows, rows + more)) < density, dtype=float)
    a.data = rng.integers(-2, 3, a.nnz) * 1.0  # with stored zeros
    b = random(rng, rows)
    x, residual_norm, rank = basic(a, b, device)
    assert rank == np.linalg.matrix_rank(a.toarray())
    least = np.linalg.norm(b - a @ shortest(a, b))
    assert [residual_norm, np.linalg.norm(b - a @ x)] == pytest.approx([least] * 2, abs=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_growth_bounds_the_substitution(dtype, seed):
    rng = np.random.default_rng(seed)
    dense = random(rng, (30, 45), dtype) * (rng.random((30, 45)) < 0.12)
    a, pivots, degree = sp.csr_array(dense), np.empty(30, np.int32), np.empty(45, np.int32)
    growth = _core.peel(a.indptr.astype(np.int64), a.indices, a.data, 50, pivots, degree)
    assert np.array_equal(degree, np.count_nonzero(dense[pivots < 0], axis=0))
    top = dense[pivots >= 0] / np.linalg.norm(dense[pivots >= 0], axis=1, keepdims=True)
    inverse = np.linalg.inv(top[:, pivots[pivots >= 0]])
    assert np.linalg.norm(inverse, 1) <= 50
    norm = np.linalg.norm(np.hstack([inverse, inverse @ top[:, degree > 0]]), 2)
    assert norm <= growth <= 5 * norm


def test_faults(strict, rng):
    a = program(rng, 2, 15)
    b = random(rng, a.shape[0])
    assert (
        sweep(strict, lambda: basic(a, b, "cuda"), lambda got: assert_is_a_cheaper_minimum(a, b, got)) > 100
    )
