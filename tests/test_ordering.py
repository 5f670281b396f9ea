"""The orderings, the column elimination tree and the row counts of R."""

import os
import signal

import numpy as np
import pytest
import scipy.sparse as sp
from faults import sweep
from fill import METHODS, eliminate
from grids import grid, mesh, shuffled
from numpy.testing import assert_array_equal
from scipy.sparse.linalg import splu

from cusolvepy import _core


def incidence(u, v, columns):
    """One row for each edge, so that the column graph has exactly these edges."""
    rows = np.arange(len(u))
    return sp.csr_array((np.ones(2 * len(u)), (np.r_[rows, rows], np.r_[u, v])), shape=(len(u), columns))


def path(n):
    return incidence(np.arange(n - 1), np.arange(1, n), n)


def random_rows(count, length, columns, seed=0):
    cols = np.random.default_rng(seed).integers(columns, size=count * length)
    return sp.csr_array((np.ones(cols.size), (np.repeat(np.arange(count), length), cols)), (count, columns))


def stack(*blocks):
    return sp.csr_array(sp.vstack(blocks))


def check_by_brute_force(matrix, result):
    n = matrix.shape[1]
    assert_array_equal(np.sort(result.order), np.arange(n))
    pattern = matrix.toarray()[:, result.order] != 0
    assert_array_equal(result.leftmost, [np.argmax(row) if row.any() else -1 for row in pattern])
    graph = pattern.T.astype(np.float32) @ pattern > 0
    size = np.ones(n, int)
    for k in range(n):
        later = k + 1 + np.flatnonzero(graph[k, k + 1 :])
        graph[np.ix_(later, later)] = True
        assert (result.count[k], result.parent[k]) == (later.size + 1, later[0] if later.size else -1)
        size[later[:1]] += size[k]
    first = np.arange(n) - size + 1
    children = result.parent >= 0
    assert np.all(first[children] >= first[result.parent[children]]), "not a postorder"


@pytest.mark.parametrize("method", [*METHODS, "given"])
def test_small_patterns_against_brute_force(method):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(0, 30, 2)
        matrix = sp.csr_array(rng.random(shape) < 0.4 * rng.random() ** 2)
        check_by_brute_force(
            matrix, eliminate(matrix, rng.permutation(shape[1]) if method == "given" else method)
        )


MIDDLING = {
    "grid": lambda: grid("conv2d_24"),
    "tall": lambda: shuffled(grid("grad3d_8")),
    "wide": lambda: random_rows(250, 3, 700),
    "mesh": lambda: mesh(600),
    "random": lambda: random_rows(900, 3, 500),
    "clique": lambda: random_rows(400, 60, 300),
    "pieces": lambda: sp.block_diag([grid("conv2d_18"), sp.eye_array(40), path(200), np.ones((3, 9))], "csr"),
    "dense row": lambda: stack(path(700), random_rows(1, 400, 700)),
    "dense column": lambda: sp.hstack([path(600), np.ones((599, 2))], "csr"),
    "empty": lambda: sp.csr_array((300, 400)),
}


@pytest.mark.parametrize("method", ["amd", "nd"])
@pytest.mark.parametrize("name", MIDDLING)
def test_patterns_that_get_dissected_against_brute_force(name, method):
    matrix = MIDDLING[name]()
    check_by_brute_force(matrix, eliminate(matrix, method))


@pytest.mark.parametrize("method", ["amd", "nd"])
def test_counts_made_on_several_threads_match_a_factorization(method):
    matrix = shuffled(grid("grad2d_200"))
    result = eliminate(matrix, method)
    ordered = matrix[:, result.order]
    options = {"SymmetricMode": True}
    lower = splu(
        sp.csc_array(ordered.T @ ordered), "NATURAL", diag_pivot_thresh=0, relax=1, options=options
    ).L
    lower.sort_indices()
    assert_array_equal(result.count, np.diff(lower.indptr))
    assert_array_equal(result.parent[:-1], lower.indices[lower.indptr[:-2] + 1])


def test_a_postorder_is_kept_as_given():
    matrix = mesh(500)
    order = eliminate(matrix, "nd").order
    assert_array_equal(eliminate(matrix, order).order, order)
    assert_array_equal(eliminate(path(50), "natural").order, np.arange(50))


@pytest.mark.parametrize(
    ("order", "message"),
    [([0, 1, 1], "1 appears twice"), ([0, 3, 1], "entry 1 is 3"), ([-1, 0, 1], "entry 0 is -1")],
)
def test_a_given_order_must_be_a_permutation(order, message):
    with pytest.raises(ValueError, match=message):
        eliminate(path(3), order)


def test_minimum_degree_gives_a_tree_no_fill():
    n = 5000
    parents = (np.random.default_rng(0).random(n - 1) * np.arange(1, n)).astype(int)
    assert eliminate(shuffled(incidence(np.arange(1, n), parents, n)), "amd").entries == 2 * n - 1


@pytest.mark.parametrize("name", ["conv2d_70", "conv3d_14"])
def test_minimum_degree_is_as_good_as_scipys_colamd(name):
    matrix = grid(name)
    colamd = np.argsort(splu(matrix.tocsc(), "COLAMD").perm_c)
    assert eliminate(matrix, "amd").entries <= 1.1 * eliminate(matrix, colamd).entries


def coordinate_dissection(points, thickness):
    """George's order for a grid: halve the longest side by a slab."""
    axis = np.argmax(points.shape)
    if points.shape[axis] <= thickness + 1:
        return points.ravel()
    middle = (points.shape[axis] - thickness) // 2
    left, slab, right = np.split(points, [middle, middle + thickness], axis)
    return np.r_[
        coordinate_dissection(left, thickness), coordinate_dissection(right, thickness), slab.ravel()
    ]


@pytest.mark.parametrize("disguise", [lambda matrix: matrix, shuffled], ids=["natural", "shuffled"])
@pytest.mark.parametrize("name", ["conv2d_150", "grad2d_150", "conv3d_24", "grad3d_24"])
def test_dissection_beats_cutting_a_grid_along_its_axes(name, disguise):
    matrix = grid(name)
    points = np.arange(matrix.shape[1]).reshape([int(name[7:])] * int(name[4]))
    reference = eliminate(matrix, coordinate_dissection(points, 2 if name.startswith("conv") else 1))
    assert eliminate(disguise(matrix), "nd").entries < reference.entries


def test_stray_columns_do_not_stop_dissection():
    matrix = grid("conv3d_20")
    padded = sp.block_diag([sp.eye_array(300), matrix], "csr")
    assert eliminate(padded, "nd").entries < 1.15 * eliminate(matrix, "nd").entries


def test_long_rows_are_dissected():
    """Their graph is counted before it is stored. A band fills to at most three times its width."""
    n, width = 7000, 80
    matrix = sp.diags_array([1.0] * width, offsets=range(width), shape=(n, n), format="csr")
    assert eliminate(shuffled(matrix), "nd").count.max() <= 3 * width


N = 60_000
# Each with the most entries a column that a good order leaves in R, beyond those of a dense row's triangle.
AWKWARD = {
    "diagonal": (lambda: sp.eye_array(N, format="csr"), 1),
    "pairs": (lambda: incidence(np.arange(0, N, 2), np.arange(1, N, 2), N), 1.5),
    "path": (lambda: shuffled(path(N)), 3),
    "star": (lambda: incidence(np.arange(1, N), np.zeros(N - 1, int), N), 2),
    "stars": (lambda: incidence(np.arange(40, N), np.arange(40, N) % 40, N), 2),
    "dense columns": (lambda: sp.hstack([path(N), np.ones((N - 1, 3))], "csr"), 6),
    "full row": (lambda: stack(path(N), np.ones((1, N))), 0),
    "dense row": (lambda: stack(path(N), np.arange(N)[None] % 10 == 0), 5),
}


@pytest.mark.parametrize("method", ["amd", "nd", "auto"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs_get_little_fill(name, method):
    make, per_column = AWKWARD[name]
    matrix = make()
    result = eliminate(matrix, method)
    assert_array_equal(np.sort(result.order), np.arange(matrix.shape[1]))
    longest = int(np.diff(matrix.indptr).max())
    assert result.entries <= per_column * matrix.shape[1] + longest * (longest + 1) // 2


@pytest.mark.parametrize("method", ["amd", "nd"])
def test_overlapping_dense_rows_are_ordered(method):
    odd = np.arange(N) % 2
    result = eliminate(stack(path(N), np.array([odd, 1 - odd])), method)
    assert_array_equal(np.sort(result.order), np.arange(N))


def test_dissection_gives_a_path_a_shallow_tree():
    parent = eliminate(path(N), "nd").parent
    depth = np.zeros(N + 1, int)
    for k in reversed(range(N)):
        depth[k] = depth[parent[k]] + 1
    assert depth.max() < 300


@pytest.mark.threads
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    "make", [lambda: grid("conv2d_260"), lambda: mesh(40_000), lambda: grid("grad3d_33")]
)
def test_the_result_does_not_depend_on_the_threads(make, monkeypatch):
    matrix = make()
    results = []
    for threads in ("1", "2", "64"):
        monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", threads)
        results.append(eliminate(matrix, "nd"))
    for result in results[1:]:
        for found, expected in zip(result, results[0], strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "method"), [("conv2d_30", "amd"), ("conv3d_22", "nd"), ("conv2d_300", "nd")]
)
def test_the_automatic_choice_dissects_only_what_repays_it(name, method):
    matrix = grid(name)
    result = eliminate(matrix, "auto")
    assert result.method == method
    assert_array_equal(result.order, eliminate(matrix, method).order)


@pytest.mark.threads
@pytest.mark.parametrize(
    ("method", "name"), [("amd", "conv2d_20"), ("nd", "conv2d_50"), ("auto", "conv3d_17")]
)
def test_any_allocation_may_fail(method, name, strict):
    matrix = grid(name)
    expected = eliminate(matrix, method).order
    assert (
        sweep(
            strict, lambda: eliminate(matrix, method).order, lambda order: assert_array_equal(order, expected)
        )
        > 10
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["amd", "nd"])
def test_a_signal_stops_the_ordering(method, monkeypatch):
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "2")
    matrix = grid("conv3d_90")
    held = []

    def interrupt(number, frame):
        held.append(_core.live_allocations())
        raise TimeoutError

    eliminate(path(N), method)
    before = _core.live_allocations()
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            eliminate(matrix, method)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert held[0] > before, "the handler ran only after the ordering had ended"
    assert _core.live_allocations() == before
