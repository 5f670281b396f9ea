"""Cholesky, LDL and LU as objects: memory, GPU arrays, pickles, faults, threads, and warm calls."""

import copy
import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from faults import interrupted_in, sweep
from gpu_arrays import DLPackArray
from sparse_checks import convection, relative_error, scattered
from square_checks import (
    FACTORS,
    adjacency,
    assert_meets_each_equation,
    assert_serves,
    chain,
    of_kind,
    rescaled,
    saddle,
)
from test_pickling import reloaded, restored
from test_sparse_repeats import GAUGES, warm_cost

import cusolvepy as cs
from cusolvepy import _core, sparse
from cusolvepy.sparse._entries import Entries

each_method = pytest.mark.parametrize("method", FACTORS)


@pytest.mark.parametrize(("method", "triangle"), [("cholesky", None), ("ldl", "lower"), ("lu", None)])
def test_gpu_values_and_sides(library, rng, method, triangle):
    a, b = of_kind(rng, method, 30, np.complex128), random(rng, 30, complex)
    given = (sp.tril(a) if triangle else a).tocsc().sorted_indices()
    with sparse.analyze(given, method=method, triangle=triangle).factor(library.up(given.data)) as factors:
        assert (factors.device, factors.method) == ("cuda:0", method)
        factors.refactor(library.up(np.outer([1, 2], given.data)))
        assert_meets_each_equation(2 * a, library.down(factors.solve(library.up(b)))[1], b)
        assert np.diff(factors.slogdet()[1]) == pytest.approx(30 * np.log(2))
    assert_meets_each_equation(a, library.down(sparse.spsolve(a, library.up(b))), b)


def test_gpu_arrays_on_the_later_rungs(library, rng):
    a, b = grid_laplacian(5, 1.0), random(rng, 25)
    values = library.up(np.array([a.data, grid_laplacian(5).data, a.data * rng.uniform(1, 2, a.nnz)]))
    analysis = sparse.analyze(a, method="auto")
    x = library.down(analysis.factor(values, on_singular="nan").solve(library.up(b)))
    assert np.isnan(x).any(axis=1).tolist() == [False, True, False]
    with pytest.warns(Warning, match="index 1"):
        x = library.down(analysis.factor(values, on_singular="warn").solve(library.up(b - b.mean())))
    assert relative_error(grid_laplacian(5) @ x[1], b - b.mean()) < 1e-12


@pytest.mark.parametrize(
    ("method", "triangle"), [("cholesky", None), ("cholesky", "upper"), ("ldl", None), ("lu", None)]
)
def test_warm_calls_move_no_table_and_leave_gpu_values_there(strict, rng, monkeypatch, method, triangle):
    a, b = of_kind(rng, method, 300), random(rng, 300)
    given = (sp.triu(a) if triangle else a).tocsc().sorted_indices()
    values, on_gpu = DLPackArray.up(given.data), DLPackArray.up(b)
    with sparse.analyze(given, method=method, triangle=triangle).factor(values) as factors:
        for name in ("survey", "match", "match_heaviest", "equilibrate", "square_tree"):
            monkeypatch.delattr(_core, name)
        cost = warm_cost(strict, lambda: factors.refactor(values))
        assert cost.uploaded <= GAUGES
        assert cost.downloaded <= GAUGES
        cost = warm_cost(strict, lambda: factors.refactor(given))
        assert cost.uploaded <= 8 * a.nnz + GAUGES
        cost = warm_cost(strict, lambda: factors.solve(on_gpu))
        assert max(cost.uploaded, cost.downloaded) <= GAUGES
        assert_meets_each_equation(a, DLPackArray.down(factors.solve(on_gpu)), b)


@pytest.mark.parametrize("method", ["qr", "lu"])
def test_the_table_that_arranges_gpu_values_goes_up_once(strict, method):
    a = convection(20).tocsc()
    values = DLPackArray.up(a.data)
    with sparse.analyze(a, method=method).factor(values) as factors:
        strict.uploaded = 0
        factors.refactor(values)
        assert strict.uploaded <= GAUGES


@each_method
def test_memory_is_known_before_it_is_taken(strict, dtype, rng, method):
    a = grid_laplacian(60, 1.0).astype(dtype)
    analysis = sparse.analyze(a, method=method)
    analysis.factor(a, device="cuda").close()  # which makes the context and its buffers
    gc.collect()
    before = cs.memory_info("cuda").used
    with analysis.factor(a, device="cuda") as factors:
        assert dtype.itemsize * analysis.nnz < factors.nbytes <= analysis.memory(dtype)
        assert cs.memory_info("cuda").used - before == pytest.approx(factors.nbytes, rel=0.15)
    assert (cs.memory_info("cuda").used, factors.nbytes) == (before, 0)
    cs.free_memory()
    strict.capacity, capacity = analysis.memory(dtype) // 2, strict.capacity
    with pytest.raises(MemoryError, match="free"):
        analysis.factor(a, device="cuda")
    strict.capacity = capacity
    assert_serves(analysis.factor(a, device="cuda"), a, rng)


def test_no_rung_waits_for_the_garbage_collector(strict):
    gc.collect()
    before, a = cs.memory_info("cuda").used, adjacency(20, 22)[0]
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            for matrix in (a, a.astype(np.float32), grid_laplacian(5)):
                with sparse.factor(matrix, method="lu", on_singular="warn", device="cuda") as factors:
                    factors.solve(np.ones(matrix.shape[0], matrix.dtype))
                    assert cs.memory_info("cuda").used > before
                assert cs.memory_info("cuda").used == before
    finally:
        gc.enable()


def test_auto_uses_the_gpu_for_large_problems_only(strict):
    assert sparse.factor(convection(10)).device == "cpu"
    assert sparse.factor(convection(150)).device == "cuda:0"


@pytest.mark.parametrize("method", [*FACTORS, "auto"])
def test_a_pickle_gives_the_same_bits(device, dtype, rng, method):
    a, b = of_kind(rng, "ldl" if method == "auto" else method, 90, dtype), random(rng, 90, dtype)
    analysis = sparse.analyze(a, method=method)
    factors = analysis.factor(rescaled(rng, a, 2), device=device)
    loaded = reloaded(factors)
    assert (type(loaded), loaded.device, loaded.method) == (type(factors), factors.device, factors.method)
    assert np.array_equal(loaded.solve(b), factors.solve(b))
    assert np.array_equal(reloaded(analysis).permutation, analysis.permutation)
    assert np.array_equal(
        reloaded(analysis).factor(a.data, device=device).solve(b),
        sparse.factor(a, method=method, device=device).solve(b),
    )


def test_a_pickle_keeps_the_options_and_the_plan_that_served(rng, native_work):
    a = adjacency(60, 62)[0]
    factors = sparse.ldl_factor(sp.tril(a), triangle="lower", on_singular="nan", device="cpu")
    native_work.clear()
    loaded = reloaded(factors)
    assert (native_work["factorizations"], reloaded(loaded.inertia)) == (1, (1860, 1860, 0))
    assert_serves(loaded, a, rng)
    loaded.refactor(np.zeros(a.nnz // 2))
    assert np.isnan(loaded.solve(np.ones(3720))).all()
    error = reloaded(cs.NotPositiveDefiniteError("no", (np.array([1]),), 7))
    assert (type(error), error.column, error.indices[0].tolist()) == (cs.NotPositiveDefiniteError, 7, [1])


def test_damaged_fields_are_refused(rng):
    analysis = sparse.analyze(saddle(rng, 9), method="ldl")
    state = analysis.__getstate__()
    for changes in (
        {"matched": np.zeros(9, int)},
        {"matched": np.arange(1, 10)},
        {"exponents": np.zeros((2, 8), int)},
        {"kind": "qr"},
        {"triangle": "left"},
    ):
        with pytest.raises(ValueError, match=r"stored|must be"):
            restored(analysis, elimination=state["elimination"] | changes)
    with pytest.raises(ValueError, match="not symmetric"):
        restored(sparse.analyze(scattered(rng, 9, 9), method="lu"), elimination=state["elimination"])
    with pytest.raises(ValueError, match="analysis for a QR"):
        restored(sparse.lu_factor(chain(3)), analysis=sparse.analyze(chain(3)))


@each_method
def test_copies_operators_views_and_closing(device, rng, method):
    a, b = of_kind(rng, method, 30), random(rng, 30)
    factors = FACTORS[method](a, device=device)
    twin, inverse, name = copy.copy(factors), factors.aslinearoperator(), type(factors).__name__
    factors.refactor(2 * a)
    assert_meets_each_equation(2 * a.T, inverse.H @ b, b)
    assert repr(factors).startswith(f"<{name} of shape (30, 30), float64")
    for shown in (factors, factors.analysis):
        assert all(part in shown._repr_html_() for part in (method, f"{factors.nnz:,} entries in L", "<svg"))
    factors.close()
    assert_meets_each_equation(a, twin.solve(b), b)
    assert "closed" in factors._repr_html_()
    for use in (
        factors.slogdet,
        factors.rcond,
        lambda: factors.inertia,
        lambda: factors.solve(b),
        lambda: factors.refactor(a),
    ):
        with pytest.raises(ValueError, match=f"the {name} factorization is closed"):
            use()


def fault_cases():
    rng = np.random.default_rng(0)
    k, general, free = saddle(rng, 6), scattered(rng, 6, 6), grid_laplacian(2)
    b, shifted = random(rng, 6), chain(6, on=1.5)

    def refactored(device):
        with sparse.cho_factor(sp.eye_array(6), triangle="lower", device=device) as factors:
            factors.refactor(chain(6))
            return factors.solve(b)

    def singular(device):
        with warnings.catch_warnings(action="ignore"):
            return free @ sparse.spsolve(free, [1, -1, 0, 0], on_singular="warn", device=device)

    return {
        "refactor": (refactored, np.linalg.solve(chain(6).toarray(), b)),
        "not definite": (
            lambda d: sparse.spsolve(shifted, b, device=d),
            np.linalg.solve(shifted.toarray(), b),
        ),
        "inertia": (
            lambda d: np.array(sparse.ldl_factor(k, device=d).inertia)[1],
            np.sum(np.linalg.eigvalsh(k.toarray()) < 0),
        ),
        "slogdet": (
            lambda d: np.array(sparse.lu_factor(general, device=d).slogdet()),
            np.linalg.slogdet(general.toarray()),
        ),
        "singular": (singular, np.array([1, -1, 0, 0])),
    }


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("case", fault_cases())
def test_every_fault_is_survived(strict, case, where):
    call, expected = fault_cases()[case]
    assert (
        sweep(
            strict, lambda: call(where), lambda found: np.testing.assert_allclose(found, expected, 0, 1e-12)
        )
        > 30
    )


@each_method
def test_the_same_input_gives_the_same_bits(device, dtype, rng, method):
    a, b = of_kind(rng, method, 400, dtype), random(rng, (400, 5), dtype)
    with FACTORS[method](a, device=device) as factors:
        first = factors.solve(b)
        factors.refactor(rescaled(rng, a, 2))
        factors.refactor(a)
        assert np.array_equal(factors.solve(b), first)
    assert np.array_equal(FACTORS[method](a, device=device).solve(b), first)


@pytest.mark.threads
@each_method
def test_threads_share_an_object_that_one_refactors_and_closes(device, rng, method):
    a, b = grid_laplacian(30, 1.0), random(rng, 900)
    factors = FACTORS[method](a, device=device)
    expected, logarithm, started = factors.solve(b), factors.slogdet()[1], threading.Barrier(4)

    def keep_working():
        started.wait(60)
        while True:
            x = factors.solve(b)
            assert np.array_equal(x, expected) or np.array_equal(4 * x, expected)
            assert (factors.slogdet()[1] - logarithm) / np.log(4) in (0, pytest.approx(900))

    with ThreadPoolExecutor(3) as pool, factors:
        workers = [pool.submit(keep_working) for _ in range(3)]
        started.wait(60)
        for scale in (4, 1, 4):
            factors.refactor(scale * a)
    assert all("factorization is closed" in str(worker.exception()) for worker in workers)


@pytest.mark.slow
def test_ctrl_c_ends_a_long_matching_or_ordering(rng):
    """Each would take seconds. An interrupt that only followed the call would leave its output full."""
    n = 400_000
    rows, columns = np.tile(np.arange(n), 5), np.r_[rng.permutation(n), rng.integers(n, size=4 * n)]
    entries = Entries.of_sparse(sp.csr_array((rng.random(5 * n), (rows, columns))))
    pattern, logs, found = (entries.indptr, entries.indices), np.log2(entries.values), np.full((2, n), np.nan)
    matched, (order, row_order) = np.empty(n, np.int32), np.full((2, n), -1, np.int32)
    interrupted_in(lambda: _core.match_heaviest(*pattern, logs, matched, *found))
    assert np.isnan(found).any() or (matched < 0).any()
    interrupted_in(lambda: _core.square_tree(*pattern, 0, False, None, order, row_order))
    assert (row_order < 0).any()


@pytest.mark.slow
@each_method
def test_ctrl_c_ends_a_long_factorization(device, backend, rng, method):
    """It would take several seconds, and the signal comes once the native call has begun."""
    if backend == "strict":
        pytest.skip("it runs a GPU's worth of queued work at the CPU's pace")
    n = 14_000 * (5 if backend == "cuda" else 1)
    a = scattered(rng, n, n, np.complex64)
    a = sp.csr_array(a + a.conj().T + 50 * sp.eye_array(n, dtype=np.float32))
    analysis = sparse.analyze(a, method=method, ordering="amd")
    assert analysis.flops > 5e10
    assert interrupted_in(lambda: analysis.factor(a, device=device)) == "factor"
    assert_serves(FACTORS[method](chain(9), device=device), chain(9), rng)
