"""Sparse answers that one plain QR solve gets wrong, each with its right value."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from checks import grid_laplacian, random
from exact import Problem, shortest
from faults import sweep
from sparse_checks import convection, relative_error, scattered

import cusolvepy as cs
from cusolvepy import sparse


def exactly(a, b, damp=None):
    damp = None if damp is None else np.full(a.shape[1], float(damp))
    return shortest(*Problem(a, b, damp, np.ones(1)).exact()).astype(float)


def differences(n, order):
    return sp.csr_array(np.diff(np.eye(n), order, axis=0))


U, V = np.array([1.0, 4, 2, 3]), np.array([5.0, 1, 1, 2])
# A, b, the damping and the rank.
HARD = {
    "a small ridge on equal columns": (np.c_[U, U], V, 1e-10, 2),
    "a small ridge on a wide matrix": (np.array([U, U, V]), V[:3], 1e-9, 4),
    "a light row beside a large residual": (
        np.array([[3, 0, 0], [1, 0, 0], [2, 1, 5], [0, 0, 1e-10]]),
        np.array([1, -7, 4, 2e-10]),
        None,
        3,
    ),
    "a row that is lighter than rounding": (
        np.array([[2, 1, 0], [3e-25, 1e-25, 0], [0, 0, 0]]),
        np.array([4, 5e-25, 8]),
        None,
        2,
    ),
    "heavy equal columns": (np.c_[2.0**70 * U, V, 2.0**70 * U], U - 2 * V, None, 2),
    "a wide matrix with a heavy row twice": (
        np.array([1e5 * U, 1e-6 * V, 1e5 * U]),
        np.array([1e5, 1e-6, 5e5]),
        None,
        2,
    ),
    "a square matrix in units on both sides": (
        2.0 ** np.add.outer([-45, 40, 0, 20], [50, -30, -55, 10])
        * (np.eye(4, k=1) + np.diag(U) + np.eye(4, k=-3)),
        2.0 ** np.array([-45, 40, 0, 20]) * np.sqrt(V),
        None,
        4,
    ),
}


def assert_each_is_right(x, right, bound=1e-9):
    assert (abs(x - right) <= bound * np.abs(right)).all()


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("phase", [1, 1j])
def test_weights_and_units_mislead_nothing(device, name, phase):
    a, b, damp, rank = HARD[name]
    x, residual_norm, found = sparse.lstsq(a * phase, b, damp=damp, device=device)
    assert found == rank
    assert_each_is_right(x * phase, exactly(a, b, damp))
    assert residual_norm == pytest.approx(np.linalg.norm(b - a @ x * phase), abs=1e-14 * np.linalg.norm(b))


@pytest.mark.parametrize("name", HARD)
def test_hard_cases_on_gpu_arrays(library, name):
    a, b, damp, _ = HARD[name]
    matrix = sp.csr_array(a)
    x = sparse.analyze(matrix).factor(library.up(matrix.data), damp=damp).lstsq(library.up(b)).x
    assert_each_is_right(library.down(x), exactly(a, b, damp))


@pytest.mark.parametrize(
    "name",
    ["a light row beside a large residual", "heavy equal columns", "a square matrix in units on both sides"],
)
def test_every_fault_on_the_later_rungs_is_survived(strict, name):
    a, b, _, _ = HARD[name]
    right = exactly(a, b)
    assert (
        sweep(strict, lambda: sparse.lstsq(a, b, device="cuda").x, lambda x: assert_each_is_right(x, right))
        > 30
    )


def test_only_the_hard_items_of_a_stack_climb(device, native_work):
    a, b, _, _ = HARD["a row that is lighter than rounding"]
    a, easy = a[:, :2], np.array([[2.0, 1], [3, 1], [1, 2]])
    analysis, counts = sparse.analyze(sp.csr_array(easy)), []
    for count in (2, 20):
        native_work.clear()
        x = analysis.factor([a.ravel(), *[easy.ravel()] * count], device=device).solve(b)
        assert_each_is_right(x, [exactly(a, b), *[exactly(easy, b)] * count])
        counts.append(native_work["factorizations"])
    assert counts[0] == counts[1] > 1


@pytest.mark.parametrize("weight", [1e5, 1e12])
def test_a_heavy_constraint_in_single_precision(device, weight):
    """Three measurements must agree, so each becomes their mean."""
    a = sp.vstack([weight * differences(40, 1)[:2], sp.eye_array(40)]).astype("f")
    b = np.r_[0, 0, 1:41].astype("f")
    x, _, rank = sparse.lstsq(a, b, device=device)
    assert rank == 40
    assert_each_is_right(x, np.r_[2, 2, 2, 4:41], 1e-5)


@pytest.mark.parametrize(("order", "weight"), [(2, 1e14), (4, 1e11), (6, 1e9)])
def test_a_stiff_smoother_keeps_what_it_cannot_see(device, order, weight):
    line = np.arange(1500.0) - 300
    a = sp.vstack([sp.eye_array(1500), weight * differences(1500, order)])
    x, _, rank = sparse.lstsq(a, np.r_[line, np.zeros(1500 - order)], device=device)
    assert rank == 1500
    assert relative_error(x, line) < 1e-6


def test_small_unknowns_get_their_own_digits(device, rng):
    n = 60
    a, right = convection(8)[:n, :n], rng.integers(1, 9, n) * 2.0 ** rng.choice([0, -20], n)
    a.data = np.round(5 * a.data)
    assert_each_is_right(sparse.spsolve(a, a @ right, device=device), right, 1e-9)


def test_shift_invert_beside_null_vectors(device, rng):
    a = sp.block_diag([0.1 * grid_laplacian(15), 0.9 * grid_laplacian(12)], "csr")
    shift, n = -3e-11, a.shape[0]
    inverse = sparse.qr_factor(a - shift * sp.eye_array(n), device=device).aslinearoperator()
    found = scipy.sparse.linalg.eigsh(a, 5, sigma=shift, OPinv=inverse, v0=rng.random(n))[0]
    right = 0.4 * np.sin(np.pi / 30) ** 2 * np.array([1, 1, 2])
    assert_each_is_right(np.sort(found)[2:], right)


@pytest.mark.parametrize(
    ("kind", "unit"), [("f", 2.0**-140), ("d", 2.0**-1060), ("F", 2.0**124), ("D", 2.0**1019)]
)
def test_entries_at_the_ends_of_the_range(device, kind, unit):
    a = (np.array([[3, 1, 1], [1, 2, 2], [2, 2, 2]]) * unit).astype(kind)
    x, _, rank = sparse.lstsq(a, a[:, 0] + a[:, 1], device=device)
    assert rank == 2
    assert_each_is_right(x, [1, 0.5, 0.5], 1e-5)


@pytest.mark.parametrize(("kind", "unit"), [("f", 1e30), ("F", 1e37), ("d", 1e300)])
def test_a_right_hand_side_may_span_the_whole_range(device, kind, unit):
    a = sp.block_diag([sp.csr_array([[2, 1], [1, 3]])] * 2, format="csr").astype(kind)
    x = np.array([unit, unit, 1 / unit, 1 / unit], kind)
    b = a @ x
    for method in ("auto", "lu", "qr"):
        assert_each_is_right(sparse.spsolve(a, b, method=method, device=device), x, 1e-5)
    assert_each_is_right(sparse.lstsq(sp.vstack([a, a]), np.r_[b, b], device=device).x, x, 1e-5)


@pytest.mark.parametrize("shape", [(200, 200), (400, 200), (200, 400)], ids=str)
def test_an_easy_problem_is_factored_and_solved_once(device, dtype, rng, native_work, shape):
    sparse.lstsq(scattered(rng, *shape, dtype), random(rng, shape[0], dtype), device=device)
    assert native_work == {"analyses": 1, "factorizations": 1, "columns": 1}


@pytest.mark.parametrize("line", ["column", "row"])
@pytest.mark.parametrize("stored", [False, True])
def test_an_empty_line_is_named_before_any_analysis(device, native_work, line, stored):
    a = convection(5)
    a.data[a.indices == 11] = 0
    if not stored:
        a.eliminate_zeros()
    with pytest.raises(cs.SingularMatrixError, match=f"{line} 11 has no nonzero"):
        sparse.spsolve(a if line == "column" else a.T, np.ones(25), device=device)
    assert not native_work


@pytest.mark.parametrize("ordering", ["amd", "nd", "natural"])
def test_errors_name_a_dependent_column_as_the_caller_counts(device, rng, ordering):
    a = convection(12)[:, [*range(77), 31, *range(78, 144)]]
    with pytest.raises(cs.SingularMatrixError, match=r"column (31|77) depends"):
        sparse.spsolve(a, np.ones(144), ordering=ordering, device=device)
    tall = sp.vstack([a, a])
    for matrix, line in ((tall, "column"), (tall.T, "row")):
        with pytest.raises(cs.SingularMatrixError, match=rf"{line} (31|77) depends"):
            sparse.qr_factor(matrix, ordering=ordering, device=device).solve(np.ones(matrix.shape[0]))
