"""Calls that are made again and again: what they cost, what they remember, and that their bits repeat."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from gpu_arrays import DLPackArray
from sparse_checks import (
    assert_backward_stable,
    convection,
    factor_with_or_without_q,
    relative_error,
    scattered,
    shortest,
)

from cusolvepy import sparse

# The bytes of gauges and flags for one vector. An index table of 900 entries is seven times as long.
GAUGES = 512


class Cost(NamedTuple):
    launches: int
    waits: int
    uploaded: int
    downloaded: int


def warm_cost(strict, call):
    """Of the second call."""
    call()
    for name in Cost._fields:
        setattr(strict, name, 0)
    call()
    return Cost(*(getattr(strict, name) for name in Cost._fields))


def assert_within(cost, most):
    assert cost.launches > 0
    assert all(np.less_equal(cost, most)), f"{cost} exceeds {most}"


def grid(kind):
    a = convection(30)
    tall = sp.vstack([a, sp.eye_array(900)])
    return sp.csr_array({"square": a, "tall": tall, "wide": tall.T}[kind])


def in_order(rng, a, order):
    if order != "repeated":
        return a.asformat(order)
    a = a.tocoo()
    twice = rng.permutation(np.tile(np.arange(a.nnz), 2))
    return sp.coo_array((a.data[twice] / 2, (a.row[twice], a.col[twice])), a.shape)


@pytest.mark.parametrize("order", ["csr", "csc", "repeated"])
@pytest.mark.parametrize(("kind", "launches"), [("square", 15), ("tall", 16), ("wide", 16)])
def test_a_warm_refactor_sends_the_values_and_no_table(strict, rng, kind, launches, order):
    a = grid(kind)
    given, b = in_order(rng, a, order), a @ random(rng, a.shape[1])
    on_gpu, gathers = DLPackArray.up(3 * given.data), int(kind == "wide")
    from_host = Cost(launches, 1, 8 * a.nnz + GAUGES, GAUGES)
    from_gpu = Cost(launches + 5 + gathers, 6 + gathers, GAUGES, GAUGES)
    with sparse.qr_factor(given, device="cuda") as qr:
        for scale, values, most in (
            (2, 2 * given.data, from_host),
            (3, on_gpu, from_gpu),
            (1, given, from_host),
        ):
            assert_within(warm_cost(strict, lambda values=values: qr.refactor(values)), most)
            assert_backward_stable(scale * a, qr.solve(b), b)


# With 40 columns x is too large to come down with the first verdict. The wide matrix needs a second one.
@pytest.mark.parametrize(
    ("kind", "with_q", "columns", "launches", "waits", "copies_of_x"),
    [
        ("square", False, 1, 17, 2, 1),
        ("square", True, 1, 15, 2, 1),
        ("square", False, 40, 18, 4, 1),
        ("tall", False, 1, 12, 2, 1),
        ("tall", True, 1, 15, 2, 1),
        ("tall", True, 40, 16, 4, 1),
        ("wide", False, 1, 22, 4, 2),
        ("wide", False, 40, 20, 5, 1),
    ],
)
def test_a_warm_solve_moves_b_and_x_alone(strict, rng, kind, with_q, columns, launches, waits, copies_of_x):
    a, qr = factor_with_or_without_q(grid(kind), with_q, device="cuda")
    b = a @ random(rng, (a.shape[1], columns))
    on_gpu, gauges = DLPackArray.up(b), GAUGES * columns
    from_host = Cost(launches, waits, b.nbytes + gauges, copies_of_x * 8 * a.shape[1] * columns + gauges)
    with qr:
        assert_within(warm_cost(strict, lambda: qr.solve(b)), from_host)
        assert_within(warm_cost(strict, lambda: qr.solve(on_gpu)), Cost(launches, waits - 1, gauges, gauges))
        assert_backward_stable(a, DLPackArray.down(qr.solve(on_gpu)), b)


@pytest.mark.parametrize("with_q", [False, True])
def test_launches_and_waits_do_not_grow_with_the_height_of_the_tree(strict, with_q):
    costs = []
    for n in (100, 3000):
        a = sp.diags_array([1.0, 4, -2], offsets=[-1, 0, 1], shape=(n, n), format="csr")
        a, qr = factor_with_or_without_q(a, with_q, ordering="natural", device="cuda")
        b = a @ np.ones(a.shape[1])
        with qr:
            cost = warm_cost(strict, lambda a=a, b=b, qr=qr: (qr.refactor(a), qr.solve(b)))
            costs.append((cost.launches, cost.waits))
            assert qr.analysis.nnz_r < 8 * n  # so the fronts are small, and they form a chain
    assert costs[1] == costs[0]


@pytest.mark.parametrize(("copies", "factorizations", "launches", "waits"), [(1, 3, 49, 9), (2, 2, 35, 6)])
def test_a_deficient_matrix_sends_its_plan_once(strict, rng, copies, factorizations, launches, waits):
    a, n = sp.vstack([grid_laplacian(30)] * copies, format="csr"), 900
    b, ranks = a @ random(rng, n), []
    # Finding the rank also takes scales and a diagonal up, and what is left of each column down.
    most = Cost(launches, waits, factorizations * 8 * a.nnz + 28 * n + GAUGES, 8 * n + 2 * GAUGES)
    with sparse.qr_factor(a, device="cuda") as qr:
        assert_within(warm_cost(strict, lambda: (qr.refactor(2 * a), ranks.append(qr.rank))), most)
        assert ranks == [n - 1] * 2
        cost = warm_cost(strict, lambda: qr.lstsq(b, min_norm=False))
        assert_within(cost, Cost(17, 2, b.nbytes + GAUGES, 8 * n + GAUGES))
        assert_backward_stable(2 * a, qr.lstsq(b, min_norm=False).x, b)


def index_arrays(a):
    return a.coords if a.format == "coo" else (a.indptr, a.indices)


def seen_twice(rng, kind, shape, index_dtype):
    """A matrix, and a factorization that has been given it twice and so knows its indices."""
    a = sp.csr_array(scattered(rng, *shape) + 9 * sp.eye_array(*shape) + sp.eye_array(*shape, k=1)).asformat(
        kind
    )
    outer, inner = (array.astype(index_dtype) for array in index_arrays(a))
    if kind == "coo":
        a.coords = outer, inner
    else:
        a.indptr, a.indices = outer, inner
    qr = sparse.qr_factor(a, device="cpu")
    qr.refactor(a)
    return a, qr


def swap_two_indices(a):
    inner = index_arrays(a)[1]
    inner[:2] = inner[1::-1].copy()


def move_the_last_entry(a):
    inner, dense = index_arrays(a)[1], a.toarray()
    inner[-1] = np.flatnonzero((dense[:, -1] if a.format == "csc" else dense[-1]) == 0)[0]


def give_an_entry_to_the_next_line(a):
    outer = index_arrays(a)[0]
    if a.format == "coo":
        outer[np.flatnonzero(outer == 0)[-1]] = 1
    else:
        outer[1] -= 1


@pytest.mark.parametrize("change", [swap_two_indices, move_the_last_entry, give_an_entry_to_the_next_line])
@pytest.mark.parametrize("shape", [(31, 31), (21, 31)], ids=str)
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_indices_that_were_changed_in_place_are_read_again(rng, kind, index_dtype, shape, change):
    (a, qr), b = seen_twice(rng, kind, shape, index_dtype), random(rng, shape[0])
    first, before = a.copy(), shortest(a, b)
    change(a)
    after = shortest(a, b)
    assert relative_error(after, before) > 1e-6
    assert relative_error(qr.solve(b), before) < 1e-13
    if ((a.toarray() != 0) & (first.toarray() == 0)).any():
        with pytest.raises(ValueError, match="outside the pattern"):
            qr.refactor(a, reanalyze=False)
    for values, expected in ((a, after), (a, after), (first, before), (a, after)):
        qr.refactor(values)
        assert relative_error(qr.solve(b), expected) < 1e-13


@pytest.mark.parametrize(("index_dtype", "shift"), [(np.int32, 99), (np.int32, -99), (np.int64, 2**32)])
@pytest.mark.parametrize("which", [0, 1], ids=["outer", "inner"])
@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_indices_that_were_spoilt_in_place_are_refused(rng, kind, which, index_dtype, shift):
    (a, qr), b = seen_twice(rng, kind, (31, 31), index_dtype), random(rng, 31)
    index_arrays(a)[which][-1] += shift
    with pytest.raises(ValueError, match=r"out of range|negative|indptr (ends|decreases)"):
        qr.refactor(a)
    index_arrays(a)[which][-1] -= shift
    a.data *= 2
    qr.refactor(a)
    assert_backward_stable(a, qr.solve(b), b)


def test_the_same_indices_in_another_format_or_shape_are_another_matrix(rng):
    a, b = convection(5), random(rng, 25)
    arrays = a.data, a.indices, a.indptr
    with sparse.qr_factor(a, device="cpu") as qr:
        for make in (sp.csc_array, sp.csr_array, sp.csc_array):
            qr.refactor(make(arrays))
            assert_backward_stable(make(arrays), qr.solve(b), b)
        with pytest.raises(ValueError, match="shape"):
            qr.refactor(sp.csr_array(arrays, shape=(25, 26)))


@pytest.mark.threads
@pytest.mark.parametrize("with_q", [False, True])
def test_eight_threads_get_the_bits_of_one(device, rng, with_q):
    a, qr = factor_with_or_without_q(grid("tall"), with_q, device=device)
    together = threading.Barrier(8)
    jobs = [
        (random(rng, (a.shape[trans == "T"], columns)), trans) for trans in "NT" for columns in (1, 2, 5, 9)
    ]

    def solve_thrice(job):
        together.wait(60)
        return [qr.solve(*job) for _ in range(3)]

    with qr, ThreadPoolExecutor(8) as pool:
        for job, found in zip(jobs, list(pool.map(solve_thrice, jobs)), strict=True):
            assert np.array_equal(found, [qr.solve(*job)] * 3)


@pytest.mark.parametrize("with_q", [False, True])
def test_a_refactor_repeats_every_bit_whatever_came_between(device, rng, with_q):
    a, qr = factor_with_or_without_q(grid("tall"), with_q, device=device)
    sides = [random(rng, (a.shape[0], columns)) for columns in (1, 5)]
    with qr:
        first = np.hstack([qr.solve(b) for b in sides])
        for between in (a.data, a.data * rng.uniform(1, 2, a.nnz), a.data.astype(np.complex64) + 1j):
            qr.refactor(between)
            qr.refactor(a)
            assert np.array_equal(np.hstack([qr.solve(b) for b in sides]), first)
