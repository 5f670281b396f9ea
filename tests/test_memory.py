"""The pool, the pipeline's footprint, and running out of memory."""

import contextlib
import gc
import re

import numpy as np
import pytest
from backends import CAPACITY
from checks import assert_solves, random, well_conditioned

import cusolvepy as cs
from cusolvepy import _core

MIB = 2**20


@contextlib.contextmanager
def only_free(strict, size):
    cs.free_memory()
    strict.capacity = strict.bytes + size
    yield
    strict.capacity = CAPACITY


def test_impossible_size_fails_at_once(device):
    n = 3_000_000
    for call in (lambda a: cs.solve(a, np.ones(n), device=device), lambda a: cs.lu_factor(a, device=device)):
        with pytest.raises(MemoryError) as caught:
            call(np.broadcast_to(1.0, (n, n)))
        needed, free = map(int, re.search(r"(\d+) bytes needed, (\d+) free", str(caught.value)).groups())
        assert 8 * n * n <= needed < 8.001 * n * n
        assert 0 < free < needed
    assert cs.solve([[2.0]], [4.0], device=device) == 2


def test_nearly_full_device(strict, rng):
    a, b = random(rng, (500, 500)), random(rng, 500)
    with only_free(strict, MIB), pytest.raises(MemoryError, match=f"bytes needed, {MIB} free"):
        cs.solve(a, b, device="cuda")
    assert_solves(a, cs.solve(a, b, device="cuda"), b)


@pytest.mark.parametrize("spare", [MIB // 4, 3 * MIB, 20 * MIB])
def test_transfer_buffers_shrink_to_what_is_left_and_grow_again(strict, rng, spare):
    a, b = random(rng, (700, 700)), random(rng, 700)
    with only_free(strict, a.nbytes * 9 // 8 + spare):
        x = cs.solve(a, b, device="cuda")
        assert_solves(a, x, b)
        cramped = strict.bytes
    assert np.array_equal(cs.solve(a, b, device="cuda"), x)
    assert strict.bytes > cramped


def test_cache_gives_way_before_a_failure(strict, monkeypatch):
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "1")
    with only_free(strict, 30 * MIB):
        for n in (1300, 1450, 1200):
            assert cs.det(np.eye(n), device="cuda") == 1


@pytest.mark.slow
def test_stack_larger_than_the_device(small_strict, rng):
    a, b = well_conditioned(rng, (6000, 32, 32)), random(rng, (6000, 32, 1))
    assert a.nbytes > small_strict.capacity
    assert_solves(a, cs.solve(a, b, device="cuda"), b)


def test_one_matrix_on_the_device_and_each_byte_crosses_once(strict, rng, monkeypatch):
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "2")
    a, b = random(rng, (1500, 1500)), random(rng, 1500)
    cs.free_memory()
    strict.peak_bytes = before = strict.bytes
    strict.uploaded = strict.downloaded = 0
    cs.solve(a, b, device="cuda")
    assert strict.peak_bytes - before <= 1.1 * a.nbytes + 8 * MIB
    assert strict.uploaded == a.nbytes + b.nbytes
    assert b.nbytes <= strict.downloaded <= b.nbytes + 200


def test_memory_is_counted_cached_and_freed(device):
    gc.collect()
    cs.free_memory()
    before = cs.memory_info(device)
    assert before.cached == 0
    assert 0 < before.free <= before.total
    with cs.lu_factor(np.eye(300), device=device) as factors:
        size = factors.nbytes
        assert size <= cs.memory_info(device).used - before.used <= 1.2 * size
    after = cs.memory_info(device)
    assert (after.used, after.cached >= size) == (before.used, True)
    cs.free_memory()
    assert cs.memory_info(device).cached == 0


def test_cache_never_raises_the_peak_much(strict):
    cs.free_memory()
    strict.peak_bytes = before = strict.bytes
    for size in range(20, 60, 4):
        cs.cusolver.DeviceBuffer.empty(size * MIB // 8, "d").close()
    assert strict.peak_bytes - before <= (56 + 64) * MIB


@pytest.mark.slow
def test_memory_is_flat_over_changing_sizes_and_errors(device, rng):
    matrices = [well_conditioned(rng, (n, n)) for n in rng.integers(1, 100, 50)]

    def work(solves):
        for turn in range(solves):
            a = matrices[turn % 50]
            factor = (1, 1, 1, 0, 1, 1, np.nan)[turn % 7]
            with (
                contextlib.nullcontext()
                if factor == 1
                else pytest.raises((ValueError, cs.SingularMatrixError))
            ):
                cs.solve(a * factor, a[0], device=device)
        return _core.live_allocations(), cs.memory_info(device)[2:]

    gc.collect()
    cs.free_memory()
    assert work(350) == work(2000)
