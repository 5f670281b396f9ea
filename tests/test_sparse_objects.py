"""Analysis and QR objects: reuse, stacks, memory, faults and threads."""

import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from faults import interrupted_in, sweep
from sparse_checks import (
    assert_backward_stable,
    assert_stationary,
    convection,
    in_eps,
    of_rank,
    relative_error,
    scattered,
    shortest,
)

import cusolvepy as cs
from cusolvepy import _core, sparse


def with_data(a, data):
    return sp.csr_array((data, a.indices, a.indptr), shape=a.shape)


@pytest.mark.parametrize("shape", [(90, 60), (60, 90)], ids=str)
@pytest.mark.parametrize("ordering", ["amd", "nd", "natural"])
def test_the_analysis_describes_r(rng, shape, ordering):
    a = scattered(rng, *shape, per_row=1)
    analysis = sparse.analyze(a, ordering=ordering)
    assert sorted(analysis.permutation) == list(range(60))
    tall = abs(a if shape[0] > shape[1] else a.T).toarray()[:, analysis.permutation]
    filled = tall.T @ tall != 0
    for k in range(60):
        filled[k:, k:] |= np.outer(filled[k, k:], filled[k, k:])
    assert np.triu(filled).sum() <= analysis.nnz_r <= 2 * np.triu(filled).sum()
    assert analysis.memory(np.float32) < analysis.memory(np.float64) < analysis.memory(np.complex128)


def test_the_counts_of_a_dense_matrix():
    analysis = sparse.analyze(np.ones((300, 100)), ordering=np.arange(100)[::-1])
    assert analysis.nnz_r == 5050
    assert analysis.flops == pytest.approx(2 * 100**2 * (300 - 100 / 3), rel=0.02)
    assert analysis.permutation.tolist() == list(range(99, -1, -1))


@pytest.mark.parametrize("keeps_q", [False, True])
def test_memory_is_known_before_it_is_taken(strict, keeps_q):
    a = convection(100)
    if keeps_q:
        a = a - sp.diags_array(a.sum(axis=1) - 1e-9)
    analysis = sparse.analyze(a)
    needed = analysis.memory()
    gc.collect()
    cs.free_memory()
    with analysis.factor(a, device="cuda") as qr:
        assert 8 * analysis.nnz_r < qr.nbytes <= cs.memory_info("cuda").used
        assert (qr.nbytes > needed / 2) == keeps_q
        assert qr.nbytes < needed
        # The workspace is now in the cache, and the pool rounds each block up by at most an eighth.
        assert 0.95 * needed < sum(cs.memory_info("cuda")[2:]) < 1.125 * needed
    assert (qr.nbytes, cs.memory_info("cuda").used) == (0, 0)


def test_a_chain_of_large_fronts_is_not_held_all_at_once(rng):
    """R, Q and the few fronts that must meet take about five times R."""
    analysis = sparse.analyze(scattered(rng, 9000, 9000), ordering="amd")
    assert analysis.memory() < 10 * 8 * analysis.nnz_r


def test_a_dense_row_is_refused_by_name_where_r_is_asked_for(device):
    n = 600_000
    a = sp.vstack([sp.eye_array(n), np.ones((1, n))], format="csr")
    with sparse.qr_factor(a, device=device) as qr:
        assert qr.analysis.memory() < 1000 * n
        with pytest.raises(MemoryError, match=rf"\d+ bytes needed, \d+ free.*row {n}, whose {n} entries"):
            qr.R  # noqa: B018


@pytest.mark.parametrize("side", [30, 200])
def test_a_nearly_full_device(strict, side):
    a, b = convection(side), np.ones(side**2)
    cs.free_memory()
    capacity, strict.capacity = strict.capacity, strict.bytes + 10**5
    with pytest.raises(MemoryError, match=r"\d+ bytes needed, \d+ free$"):
        sparse.spsolve(a, b, device="cuda")
    strict.capacity = capacity
    assert_backward_stable(a, sparse.spsolve(a, b, device="cuda"), b)


def test_auto_uses_the_gpu_for_large_problems_only(strict):
    assert sparse.qr_factor(convection(10)).device == "cpu"
    assert sparse.qr_factor(convection(150)).device == "cuda:0"


@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
@pytest.mark.parametrize("shape", [(40, 40), (30, 50)], ids=str)
def test_plain_values_follow_the_callers_data(device, rng, kind, shape):
    a, b = scattered(rng, *shape).asformat(kind), random(rng, shape[0])
    with sparse.qr_factor(a, device=device) as qr:
        for grown in (False, True):
            if grown:
                qr.refactor(a + sp.eye_array(*shape))
            a.data *= rng.uniform(0.8, 1.2, a.nnz)
            qr.refactor(a.data)
            assert relative_error(qr.solve(b), shortest(a, b)) < 1e-13


def test_a_newton_loop_whose_jacobian_gains_and_loses_entries(device, rng):
    linear, coupling, f = convection(8), scattered(rng, 64, 64, per_row=1) / 50, random(rng, 64)
    x, sizes = np.zeros(64), set()
    with sparse.qr_factor(linear, device=device) as qr:
        for _ in range(8):
            jacobian = linear + coupling @ sp.diags_array(2 * x)
            qr.refactor(jacobian)
            sizes.add(jacobian.nnz)
            x -= qr.solve(linear @ x + coupling @ x**2 - f)
        grown = qr.analysis
        qr.refactor(linear, reanalyze=False)
        assert qr.analysis is grown
        assert_backward_stable(linear, qr.solve(f), f)
    assert len(sizes) == 2
    assert np.linalg.norm(linear @ x + coupling @ x**2 - f) < 1e-13


def test_values_drift_until_the_first_pivots_are_tiny(device, rng):
    cycle = sp.eye_array(100, k=1) + sp.eye_array(100, k=-99)
    a = sp.csr_array(scattered(rng, 100, 100) + 9 * cycle)
    a = sp.csr_array(a - sp.diags_array(a.diagonal()))
    fading, b = abs(a.data) > 6, random(rng, 100)
    with sparse.qr_factor(a, device=device) as qr:
        for _ in range(50):
            a.data[fading] /= 2
            qr.refactor(a)
            assert_backward_stable(a, qr.solve(b), b)


def test_refactor_keeps_or_changes_the_damping_and_follows_the_dtype(device, rng):
    a, b = scattered(rng, 50, 30), random(rng, 50)
    with sparse.qr_factor(a, device=device) as qr:
        analysis = qr.analysis
        for values, given, damp in ((a, 2.0, 2.0), (1j * a, None, 2.0), (a, 0, None)):
            qr.refactor(values, damp=given)
            assert (qr.analysis, qr.dtype) == (analysis, values.dtype)
            assert relative_error(qr.solve(b), shortest(values, b, damp)) < 1e-13


def test_a_refused_refactor_loses_nothing(device, rng):
    a, b = convection(5), random(rng, 25)
    outside = a + sp.eye_array(25, k=9)
    with sparse.qr_factor(a, device=device) as qr:
        for values, message in (
            (a * np.nan, "NaN"),
            (a[:24], "shape"),
            (a.data[1:], "stored entries"),
            (outside, "outside"),
        ):
            with pytest.raises(ValueError, match=message):
                qr.refactor(values, reanalyze=False)
            with pytest.raises(ValueError, match=message):
                qr.analysis.factor(values, device=device)
            assert_backward_stable(a, qr.solve(b), b)
        qr.refactor(0 * a)
        with pytest.raises(cs.SingularMatrixError):
            qr.solve(b)
        qr.refactor(a)
        assert_backward_stable(a, qr.solve(b), b)


def test_a_refactor_that_fails_midway_leaves_no_factors(strict, rng):
    a, b = convection(10), random(rng, 100)
    with sparse.qr_factor(a, device="cuda") as qr:
        strict.countdown = 15
        with pytest.raises((cs.CUDAError, MemoryError)):
            qr.refactor(2 * a)
        with pytest.raises(ValueError, match="refactor again"):
            qr.solve(b)
        qr.refactor(3 * a)
        assert_backward_stable(3 * a, qr.solve(b), b)


def test_a_dense_matrix_is_refactored_with_a_dense_one(rng):
    a, b = convection(3).toarray(), random(rng, 9)
    qr = sparse.qr_factor(a, device="cpu")
    qr.refactor(a + 0.1)
    assert_backward_stable(a + 0.1, qr.solve(b), b)


def test_a_closed_object_refuses_work(device):
    qr = sparse.qr_factor(sp.eye_array(2), device=device)
    qr.close()
    qr.close()
    for use in (
        lambda: qr.solve([1, 2]),
        lambda: qr.lstsq([1, 2]),
        lambda: qr.rank,
        lambda: qr.refactor(sp.eye_array(2)),
    ):
        with pytest.raises(ValueError, match="closed"):
            use()


@pytest.mark.parametrize("shape", [(50, 50), (300, 45), (30, 70)], ids=str)
@pytest.mark.parametrize("damp", [None, 0.5])
def test_a_stack_solves_each_item(device, dtype, rng, shape, damp):
    a = scattered(rng, *shape, dtype)
    values = a.data * rng.uniform(0.7, 1.3, (4, a.nnz)).astype(dtype)
    with sparse.analyze(a).factor(values, damp=damp, device=device) as qr:
        assert qr.shape == (4, *shape)
        assert qr.rank.tolist() == [shape[1] if damp else min(shape)] * 4
        for batch in ((), (1,), (4,), (2, 1), (2, 4)):
            b = random(rng, (*batch, shape[0], 2), dtype)
            x, residual_norm, _ = qr.lstsq(b)
            full = np.broadcast_shapes(batch, (4,))
            assert (x.shape, residual_norm.shape) == ((*full, shape[1], 2), (*full, 2))
            for index in np.ndindex(full):
                item, own = with_data(a, values[index[-1]]), np.broadcast_to(b, (*full, shape[0], 2))[index]
                assert relative_error(x[index], shortest(item, own, damp)) <= in_eps(2e-14, dtype)
                assert residual_norm[index] == pytest.approx(
                    np.linalg.norm(own - item @ x[index], axis=0), abs=1e-4
                )


def test_a_stack_reads_b_as_numpy_does(device, rng):
    a = convection(3)
    analysis, b = sparse.analyze(a), random(rng, (5, 9))
    qr = analysis.factor(a.data * np.arange(1, 6)[:, None], device=device)
    assert relative_error(qr.solve(b, vector=True), shortest(a, b.T).T / np.arange(1, 6)[:, None]) < 1e-14
    assert qr.solve(b[0]).shape == (5, 9)
    with pytest.raises(ValueError, match="vector=True"):
        qr.solve(b)
    with pytest.raises(ValueError, match="broadcast"):
        qr.solve(np.ones((3, 9, 1)))
    empty = analysis.factor(np.empty((0, a.nnz)), device=device)
    assert (empty.solve(b[0]).shape, empty.rank.shape) == ((0, 9), (0,))


def test_a_stack_names_its_singular_items_and_ranks_each(device, rng):
    a, b = grid_laplacian(5, shift=1.0), random(rng, 25)
    values = np.tile(a.data, (5, 1))
    values[1], values[3] = 0, grid_laplacian(5).data
    qr = sparse.analyze(a).factor(values, device=device)
    with pytest.raises(cs.SingularMatrixError, match="indices 1, 3") as caught:
        qr.solve(b)
    assert np.array_equal(caught.value.indices, [[1, 3]])
    x, _, rank = qr.lstsq(b)
    assert rank.tolist() == [25, 0, 25, 24, 25]
    assert relative_error(x, np.array([shortest(with_data(a, row), b) for row in values])) < 1e-13


def test_more_items_than_a_grid_has_rows(device, rng):
    values, b = random(rng, (65537, 3)) + 2, random(rng, (65537, 2))
    x = sparse.analyze(sp.csr_array([[1, 1], [0, 1]])).factor(values, device=device).solve(b, vector=True)
    assert relative_error(values * x[:, [0, 1, 1]] @ [[1, 0], [1, 0], [0, 1]], b) < 1e-15


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("case", ["square", "damped wide", "deficient", "refactor", "stack", "singletons"])
def test_every_fault_is_survived(strict, rng, case, where):
    shape = {"damped wide": (4, 7), "deficient": (7, 5)}.get(case, (6, 6))
    a, b = of_rank(rng, *shape, 3) if case == "deficient" else scattered(rng, *shape), random(rng, shape[0])
    if case == "singletons":
        a, b = sp.csr_array(np.eye(256) + np.eye(256, 1) / 256), random(rng, 256)
    damp = 0.5 if case == "damped wide" else None
    expected = shortest(a, b, damp)

    def call():
        if case == "square":
            return sparse.spsolve(a, b, device=where)
        if case == "stack":
            return sparse.analyze(a).factor([a.data, 2 * a.data], device=where).solve(b)[0]
        if case != "refactor":
            return sparse.lstsq(a, b, damp=damp, device=where).x
        with sparse.qr_factor(sp.eye_array(6), device=where) as qr:
            qr.refactor(a)
            return qr.solve(b)

    def check(x):
        assert relative_error(x, expected) < 1e-12

    assert sweep(strict, call, check) > 30


def test_memory_stays_flat_over_many_solves_and_errors(device, rng):
    matrices = [scattered(rng, n, n) for n in range(2, 42)] + [grid_laplacian(3)]

    def holdings_after(count):
        for k in range(count):
            a = matrices[k % len(matrices)]
            if a is matrices[-1]:
                with pytest.raises(cs.SingularMatrixError):
                    sparse.spsolve(a, np.ones(9), device=device)
            else:
                sparse.spsolve(a, np.ones(a.shape[0]), device=device)
        gc.collect()
        return _core.live_allocations(), cs.memory_info(device)[2:]

    assert holdings_after(2 * len(matrices)) == holdings_after(49 * len(matrices))


@pytest.mark.threads
def test_threads_share_an_object_that_one_refactors_and_closes(device, rng):
    a, b = convection(40), random(rng, 1600)
    qr = sparse.qr_factor(a, device=device)
    expected, started = qr.solve(b), threading.Barrier(5)

    def keep_solving():
        assert np.array_equal(qr.solve(b), expected)
        started.wait(60)
        while True:
            x = qr.solve(b)
            assert np.array_equal(x, expected) or np.array_equal(2 * x, expected)

    with ThreadPoolExecutor(4) as pool, qr:
        solvers = [pool.submit(keep_solving) for _ in range(4)]
        started.wait(60)
        for factor in (2, 1, 2):
            qr.refactor(factor * a)
    assert [str(solver.exception()) for solver in solvers] == ["the QR factorization is closed"] * 4


@pytest.mark.threads
def test_workers_share_one_factorization(rng, native_work):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one core")
    a, b = sp.vstack([convection(100), sp.eye_array(10000)]), random(rng, (20000, 3))
    analysis = sparse.analyze(a)
    others = time.process_time() - time.thread_time()
    qr = analysis.factor(a, device="cpu")
    assert time.process_time() - time.thread_time() - others > 1e-3
    assert_stationary(a, qr.solve(b), b)
    assert native_work == {"analyses": 1, "factorizations": 1, "columns": 3}


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["factor", "solve"])
def test_ctrl_c_ends_a_long_call(device, backend, rng, phase):
    """Each call would take several seconds."""
    if backend == "strict":
        pytest.skip("it runs a GPU's worth of queued work at the CPU's pace")
    scale = 6 if backend == "cuda" else 1
    if phase == "factor":
        a = scattered(rng, 9000 * scale, 9000 * scale, np.complex64)
        analysis = sparse.analyze(a, ordering="amd")
        assert analysis.flops > 3e10
        work = lambda: analysis.factor(a, device=device)  # noqa: E731
    else:
        qr = sparse.qr_factor(scattered(rng, 1000 * scale, 1000 * scale, np.float32), device=device)
        b = np.broadcast_to(np.float32(1), (1000 * scale, 200_000))
        work = lambda: qr.solve(b)  # noqa: E731
    interrupted_in(work, after=0.4, within=1)
    assert sparse.spsolve(sp.eye_array(2), [1, 2], device=device).tolist() == [1, 2]


@pytest.mark.slow
def test_ctrl_c_ends_the_first_writes_to_a_large_result():
    """The first columns of x touch every huge page of its 4 GB, and the system clears each one."""
    factors = sparse.cho_factor(grid_laplacian(40, 1.0).astype(np.float32), device="cpu")
    interrupted_in(lambda: factors.solve(np.broadcast_to(np.float32(1), (1600, 600_000))), within=1)
