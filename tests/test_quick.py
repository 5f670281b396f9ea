"""The short way through a dense call: what takes it, and that it ends where the long way does."""

import sys
from functools import partial

import numpy as np
import pytest
from checks import assert_close, assert_solves, random, well_conditioned
from faults import sweep
from gpu_arrays import KnownArray, write_late

import cusolvepy as cs
from cusolvepy import _core
from cusolvepy._dense import lu, system
from cusolvepy._dense.cost import gpu_is_faster
from cusolvepy._runtime import devices

up, down = KnownArray.up, KnownArray.down
# The shapes of a and b, and whether b is a stack of vectors.
SYSTEMS = [
    ((1, 1), (1,), False),
    ((3, 3), (3,), True),
    ((50, 50), (50,), False),
    ((5, 5), (5, 2), False),
    ((3, 3, 3), (3,), False),
    ((3, 3, 3), (3, 3), True),
    ((1, 4, 4), (1, 4, 1), False),
    ((2, 4, 4), (2, 4, 3), False),
]


@pytest.fixture
def no_long_way(monkeypatch):
    def refuse(value, name):
        raise AssertionError(f"{name} went the long way")

    def close():
        for module in (system, lu):
            monkeypatch.setattr(module, "as_array", refuse)

    devices.cpu()
    return close


def calls_on(a, b, factors, vector):
    return [
        lambda: cs.solve(a, b, vector=vector),
        lambda: cs.solve(a, b, transposed=True, vector=vector),
        lambda: cs.inv(a),
        lambda: cs.det(a),
        lambda: cs.slogdet(a).sign,
        lambda: cs.slogdet(a).logabsdet,
        *(lambda trans=trans: cs.lu_solve(factors, b, trans, vector=vector) for trans in "NTH"),
    ]


@pytest.mark.parametrize(("a_shape", "b_shape", "vector"), SYSTEMS)
def test_ndarrays_get_the_bits_of_the_long_way(no_long_way, rng, dtype, a_shape, b_shape, vector):
    a, b = well_conditioned(rng, a_shape, dtype)[..., ::-1], random(rng, b_shape, dtype)[::-1]
    factors, others = cs.lu_factor(a), (memoryview(a), memoryview(b))
    expected = [call() for call in calls_on(*others, factors, vector)]
    no_long_way()
    found = [call() for call in calls_on(a, b, factors, vector)]
    for own, wanted in zip(found, expected, strict=True):
        assert type(own) is type(wanted)
        np.testing.assert_array_equal(own, wanted, strict=True)


@pytest.mark.parametrize("kind", ["d", "F"])
@pytest.mark.parametrize(
    "name", ["known", *(pytest.param(name, marks=pytest.mark.on_cuda) for name in ("cupy", "torch", "jax"))]
)
def test_gpu_arrays_of_a_known_library(request, monkeypatch, no_long_way, rng, name, kind):
    library = (
        request.getfixturevalue("strict") and KnownArray
        if name == "known"
        else request.getfixturevalue("peer")(name)
    )
    cases = []
    for a_shape, b_shape, vector in SYSTEMS:
        a, b = well_conditioned(rng, a_shape, kind), random(rng, b_shape, kind)
        given = library.up(a), library.up(b)
        expected = [call() for call in calls_on(a, b, cs.lu_factor(a), vector)]
        cases += zip(calls_on(*given, cs.lu_factor(given[0]), vector), expected, strict=True)
    no_long_way()
    for call, wanted in cases:
        found = library.down(call())
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, atol=200 * np.finfo(kind).eps * abs(wanted).max())


@pytest.mark.parametrize("kind", [np.asarray, up], ids=["host", "gpu"])
@pytest.mark.parametrize("stack", [(), (2,)])
def test_triangles_get_the_bits_of_the_long_way(strict, no_long_way, rng, stack, kind):
    a, b = random(rng, (*stack, 5, 5), "D") + 20 * np.eye(5), random(rng, (*stack, 5, 2), "D")
    given, calls = (kind(a), kind(b)), []
    for lower in (False, True):
        calls.append(partial(cs.cholesky, given[0], lower))
        calls.append(partial(cs.cho_factor(given[0], lower).solve, given[1]))
        for assume_a in ("gen", "pos", "upper triangular", "lower triangular"):
            calls.append(partial(cs.inv, given[0], lower=lower, assume_a=assume_a))
            calls += [partial(cs.solve, *given, lower, assume_a=assume_a, transposed=t) for t in (0, 1)]
    expected = [call(on_singular="nan") for call in calls]
    no_long_way()
    read = down if kind == up else kind
    for call, wanted in zip(calls, expected, strict=True):
        np.testing.assert_array_equal(read(call()), read(wanted), strict=True)


def test_the_device_is_still_chosen(strict, monkeypatch):
    a, b = 2 * np.eye(2), np.ones(2)
    cases = [
        (None, "", 0),
        (None, "auto", 0),
        (None, "cpu", 0),
        (None, "cuda", 1),
        ("cuda:1", "", 1),
        ("cpu", "cuda", 0),
        ("auto", "cuda", 0),
    ]
    for device, setting, on_gpu in cases:
        monkeypatch.setenv("CUSOLVEPY_DEVICE", setting)
        strict.launches = 0
        assert cs.solve(a, b, device=device).tolist() == [0.5, 0.5]
        assert bool(strict.launches) == on_gpu
    monkeypatch.setenv("CUSOLVEPY_DEVICE", "gpu")
    with pytest.raises(ValueError, match="CUSOLVEPY_DEVICE must be"):
        cs.solve(a, b)
    with pytest.raises(TypeError, match="device must be"):
        cs.solve(a, b, device=devices.HOST)


def test_nothing_that_a_gpu_does_faster_is_kept_on_the_cpu():
    devices.cpu()
    taken = 0
    for n in (1, 2, 3, 4, 8, 16, 32, 50, 64, 72, 90):
        for count in (1, 2, 4, 16, 32, 50, 100):
            for columns in (1, n, 64, 1024):
                a, b = np.tile(np.eye(n, dtype=complex), (count, 1, 1)), np.ones((count, n, columns), complex)
                if _core.quick_solve(None, None, a, b, False, 0, False, 0) is not None:
                    assert not gpu_is_faster(a, b.size), b.shape
                    taken += 1
    assert taken > 50


def test_no_reference_is_kept(strict):
    a, singular, b = 2 * np.eye(2), np.ones((2, 2)), np.ones(2)
    given = up(a), up(singular), up(b)

    def holdings():
        counts = [sys.getrefcount(array) for array in (a, singular, b, *given)]
        return counts, cs.memory_info("cuda").used, _core.live_allocations()

    def work():
        for good, bad, sides in ((a, singular, b), given):
            assert sys.getrefcount(cs.solve(good, sides)) == sys.getrefcount(object())
            assert len(cs.slogdet(good)) == len(cs.slogdet(bad))
            with pytest.raises(cs.SingularMatrixError):
                cs.solve(bad, sides)

    work()
    before = holdings()
    work()
    assert holdings() == before


@pytest.mark.parametrize("shape", [(6, 6), (200, 200), (40, 6, 6)])
def test_a_gpu_call_follows_the_librarys_stream_and_waits_once(strict, monkeypatch, rng, shape):
    monkeypatch.setattr(KnownArray, "stream", 2)
    a, b = well_conditioned(rng, shape), random(rng, (*shape[:-1], 1))
    given = up(a), up(b)
    write_late(strict, 2, given[0].values, a)
    strict.waits = 0
    assert_solves(a, down(cs.solve(*given)), b)
    assert (set(strict.calls()), strict.waits) == ({"follow_stream 2"}, 1)


def test_a_result_is_written_where_its_library_made_it(strict, rng):
    a, b = well_conditioned(rng, (2, 3, 64, 64)), random(rng, (2, 3, 64, 4))
    given, launches = (up(a), up(b)), []
    cs.free_memory()
    for arrays in (given, [KnownArray(own.values.reshape(6, 64, -1), 0) for own in given]):
        strict.launches = 0
        assert_solves(a, down(cs.solve(*arrays)).reshape(b.shape), b)
        launches.append(strict.launches)
    assert launches[0] == launches[1]  # the long way copies no more than the short one


def test_a_known_array_that_leaves_its_memory(strict):
    a, b = up(np.eye(2)), up(np.ones(2))
    for strides in ((2**30, 8), (-(2**30), 8), (8, 2**62)):
        wrong = KnownArray(np.lib.stride_tricks.as_strided(a.values, strides=strides), 0)
        with pytest.raises(ValueError, match=r"^a says that it is on a GPU, but .* is not device memory"):
            cs.solve(wrong, b)
    with pytest.raises(ValueError, match="b is not aligned"):
        cs.solve(a, KnownArray(np.lib.stride_tricks.as_strided(a.values, (2,), (12,)), 0))
    with pytest.raises(ValueError, match="b says that it is on cuda:1, but its memory is on cuda:0"):
        cs.solve(up(np.eye(2), 1), KnownArray(b.values, 1))
    assert down(cs.solve(a, b)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [cs.solve, lambda a, b: cs.lu_factor(a).solve(b), lambda a, b: cs.det(a), lambda a, b: cs.slogdet(a)[1]],
    ids=["solve", "lu_solve", "det", "slogdet"],
)
def test_faults(strict, rng, call):
    a, b = well_conditioned(rng, (2, 3, 3)), random(rng, 3)
    expected = call(a, b)
    assert sweep(strict, lambda: down(call(up(a), up(b))), lambda x: assert_close(x, expected)) > 0
