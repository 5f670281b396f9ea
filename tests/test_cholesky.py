"""Dense Cholesky: its factors, its solves and its verdicts. Forced small tiles run the blocked schedule."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, assert_solves, definite, random, transposed
from faults import sweep
from figures import assert_at_most
from scipy.linalg import LinAlgWarning

import cusolvepy as cs
from cusolvepy._dense import options

both_triangles = pytest.mark.parametrize("lower", [False, True])


def only(a, lower):
    """One triangle, beside NaNs."""
    kept = np.tri(a.shape[-1], dtype=bool)
    return np.where(kept if lower else kept.T, a, np.nan)


def factor_error(a, low):
    low = low.astype(np.result_type(low, "d"))
    return np.max(abs(a - low @ transposed(low, 2)).sum(-1).max(-1) / abs(a).sum(-1).max(-1))


def assert_factors(a, c, lower):
    """As well as LAPACK does."""
    assert (c.shape, c.dtype) == (a.shape, a.dtype)
    low, diagonal = c if lower else transposed(c, 2), c.diagonal(0, -2, -1)
    assert not np.triu(low, 1).any()
    assert (diagonal.real > 0).all()
    assert not diagonal.imag.any()
    bound = max(3 * factor_error(a, scipy.linalg.cholesky(a, lower=True)), 3 * np.finfo(a.dtype).eps)
    assert_at_most("error in Cholesky", factor_error(a, low), bound)


def assert_all_is_right(rng, a, lower, device):
    with cs.cho_factor(only(a, lower), lower, device=device) as factors:
        assert_factors(a, factors[0], lower)
        for columns in (1, 4, 5, 9):
            b = random(rng, (*a.shape[:-1], columns), a.dtype)
            assert_solves(a, factors.solve(b), b)


@pytest.fixture
def force_tile(monkeypatch):
    """A slab is then the next multiple of 32."""
    return lambda width: monkeypatch.setitem(options._METHODS, "auto", width)


@pytest.fixture(params=["whole", "blocked"])
def any_route(request, force_tile):
    force_tile(0 if request.param == "whole" else 20)


@pytest.mark.parametrize("stack", [(), (3,)])
def test_orders_beside_the_edges_of_tiles(device, dtype, rng, stack):
    for n in (1, 2, 3, 8, 9, 16, 17, 24, 25, 31, 32, 33, 64, 65, 97, 127, 128):
        assert_all_is_right(rng, definite(rng, (*stack, n, n), dtype), n % 2 == 0, device)


@pytest.mark.parametrize(("tile", "n"), [(1, 13), (5, 32), (5, 33), (16, 170), (32, 64), (40, 170)])
def test_small_tiles(device, dtype, rng, force_tile, tile, n):
    force_tile(tile)
    assert_all_is_right(rng, definite(rng, (n, n), dtype), n % 2 == 0, device)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", [(1024,), (1025,), (2, 1024), (2, 1025), (2100,), (20_000, 33), (70_000, 3)]
)
def test_beside_the_limits_of_one_launch(cuda, dtype, rng, shape):
    a = definite(rng, (*shape, shape[-1]), dtype)
    b = random(rng, (*shape, 9), dtype)
    with cs.cho_factor(a, True, device=cuda) as factors:
        sample = np.s_[:: max(len(a) // 50, 1) if a.ndim == 3 else 1]
        assert_factors(a[sample], factors[0][sample], True)
        for own in (b, b[..., :8], b[..., :1]):
            assert_solves(a[sample], factors.solve(own)[sample], own[sample])


@pytest.mark.slow
@pytest.mark.parametrize(("n", "kind"), [(n, kind) for n in (4479, 4480) for kind in "fdFD"])
def test_large_gpu_arrays_beside_the_change_of_method(peer, rng, n, kind):
    cupy = peer("cupy").module
    half, lower = cupy.asarray(random(rng, (n, 96), kind)), n % 2 == 1
    a = half @ half.conj().T + cupy.eye(n, dtype=kind) * (n / 100)
    a = (a + a.conj().T) / 2
    wide, given = a.astype(complex), cupy.tril(a) if lower else cupy.triu(a)

    def error(low):
        low = low.astype(complex)
        return float(cupy.linalg.norm(wide - low @ low.conj().T, 1) / cupy.linalg.norm(wide, 1))

    c = cs.cholesky(given, lower)
    bound = 3 * max(error(cupy.linalg.cholesky(a)), np.finfo(kind).eps)
    assert_at_most("error in Cholesky", error(c if lower else c.conj().T), bound)
    given[n - 99, n - 99] = 0
    with pytest.raises(cs.NotPositiveDefiniteError, match=f"column {n - 99},"):
        cs.cho_factor(given, lower)


@pytest.mark.slow
@pytest.mark.whole_gpu
def test_more_than_two_billion_entries(peer):
    """The factor of min(i, j) is a triangle of ones, and the arithmetic is exact."""
    cupy, n = peer("cupy").module, 47_000
    steps = cupy.arange(1, n + 1, dtype="f")
    c = cs.cholesky(cupy.minimum(steps[:, None], steps), True)
    np.testing.assert_array_equal(c.sum(axis=1).get(), steps.get())
    np.testing.assert_array_equal(c.sum(axis=0).get(), steps.get()[::-1])
    del c
    cupy.get_default_memory_pool().free_all_blocks()
    cs.free_memory()


@both_triangles
@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
def test_only_one_triangle_is_read(device, any_route, rng, layout, lower):
    a, b = definite(rng, (2, 20, 20), complex), random(rng, (20,), complex)
    given = only(a + 1j * np.eye(20), lower)  # as in LAPACK, the diagonal is taken to be real
    given = given[:, ::-1].copy()[:, ::-1] if layout == "reversed" else given.copy(layout)
    given.flags.writeable = False
    c = cs.cholesky(given, lower, True, device=device)
    assert_factors(a, c, lower)
    np.testing.assert_array_equal(cs.cho_factor(given, lower, device=device)[0], c)
    assert_solves(a, cs.cho_solve((only(c, lower), lower), b, device=device)[..., None], b[:, None])


@both_triangles
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "tile"), [((600, 600), 0), ((8, 256, 256), 0), ((600, 600), 32)])
def test_little_more_than_the_triangle_crosses_the_link(strict, rng, force_tile, shape, tile, order, lower):
    force_tile(tile)
    a, before = definite(rng, shape).copy(order), strict.uploaded
    factors = cs.cho_factor(only(a, lower).copy(order), lower, device="cuda")
    assert strict.uploaded - before < 0.57 * a.nbytes
    assert_factors(a, factors[0], lower)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(factors))[0], factors[0])


def test_every_order_of_the_queues_gives_the_same_bits(strict, rng, force_tile):
    force_tile(16)
    a, found = definite(rng, (250, 250)), set()
    for strict.seed in range(12):
        factors = cs.cho_factor(a, device="cuda")
        found.add((factors[0].tobytes(), factors.rcond()))
    assert len(found) == 1


def test_threads_share_factors_and_repeat_their_bits(device, rng):
    a, b = definite(rng, (150, 150)), random(rng, (150,))
    with cs.cho_factor(a, device=device) as shared, ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda k: (shared if k % 2 else cs.cho_factor(a, device=device)).solve(b), range(12))
        assert len({x.tobytes() for x in found}) == 1


@both_triangles
@pytest.mark.parametrize("shape", [(9, 9), (2, 3, 9, 9)])
def test_the_object(device, any_route, dtype, rng, shape, lower):
    a, b = definite(rng, shape, dtype), random(rng, (9, 2), dtype)
    with cs.cho_factor(a, lower, device=device) as factors:
        c, flag = factors
        assert factors.lower is lower
        np.testing.assert_array_equal(flag, np.full(shape[:-2], lower), strict=True)
        assert (factors.shape, factors.dtype, len(factors)) == (shape, dtype, 2)
        for trans in range(3):
            assert_solves(transposed(a, trans), factors.solve(b, trans), b)
        for solve in (cs.cho_solve, scipy.linalg.cho_solve):
            assert_solves(a, solve(factors, b), b)
        assert_close(factors.inv(), np.linalg.inv(a))
        sign, logarithm = factors.slogdet()
        np.testing.assert_array_equal(sign, np.ones(shape[:-2], dtype), strict=True)
        assert_close(logarithm, np.linalg.slogdet(a)[1])
        ratio = factors.rcond() * np.linalg.cond(a, 1).real
        assert np.all((ratio > 0.99) & (ratio < 3))
        last, twin = factors.item(-1), copy.copy(factors)
        assert "Cholesky" in factors._repr_html_()
    assert factors.nbytes == 0
    with pytest.raises(ValueError, match="Cholesky factorization has been closed"):
        factors.solve(b)
    np.testing.assert_array_equal(twin[0], c)
    assert_solves(a.reshape(-1, 9, 9)[-1], last.aslinearoperator() @ b, b)


@pytest.mark.parametrize(("a_type", "b_type"), ["fd", "dD", "fD", "Fd", "qq", "ee"])
@pytest.mark.parametrize("b_shape", [(5,), (2, 5, 3)])
def test_promotion(device, rng, a_type, b_type, b_shape):
    a = (40 * definite(rng, (5, 5), complex if a_type == "F" else float)).astype(a_type)
    b = (9 * random(rng, b_shape, complex if b_type == "D" else float)).astype(b_type)
    factors = cs.cho_factor(a, device=device)
    expected = cs.solve(a, b, device="cpu")
    eps = 100 * np.finfo(factors.dtype).eps / np.finfo(expected.dtype).eps
    assert_close(factors.solve(b), expected, eps)
    assert_close(cs.cho_solve(tuple(factors), b, device=device), expected, eps)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty(device, shape):
    a = np.ones(shape)
    factors = cs.cho_factor(a, device=device)
    assert cs.cholesky(a, device=device).shape == factors[0].shape == factors.inv().shape == shape
    assert cs.cho_solve(tuple(factors), np.ones(shape[-1]), device=device).shape == shape[:-1]
    np.testing.assert_array_equal(factors.slogdet()[1], np.zeros(shape[:-2]))


def test_bad_arguments():
    for call in (cs.cholesky, cs.cho_factor, lambda c: cs.cho_solve((c, True), np.ones(2))):
        with pytest.raises(ValueError, match="must be square"):
            call(np.ones((2, 3)))
    with pytest.raises(TypeError, match=r"a pair \(c, lower\)"):
        cs.cho_solve(np.eye(2), np.ones(2))
    with pytest.raises(ValueError, match="lower cannot have shape"):
        cs.cho_solve((np.eye(2), [True, False]), np.ones(2))
    with pytest.raises(ValueError, match="b must broadcast"):
        cs.cho_factor(np.eye(2)).solve(np.ones(3))
    with pytest.raises(TypeError, match="comes from"):
        cs.Cholesky()


def test_any_triangle_serves_as_a_factor(device, dtype, rng):
    """The R of a QR has negative entries on its diagonal."""
    r = np.linalg.qr(random(rng, (3, 20, 6), dtype))[1] * (1j if dtype.kind == "c" else 1)
    b, lower = random(rng, (6, 2), dtype), np.array([False, True, False])
    c = np.where(lower[:, None, None], transposed(r, 2), r)
    assert_solves(transposed(r, 2) @ r, cs.cho_solve((c, lower), b, device=device), b)
    c[1, 4, 4] = 0
    with pytest.raises(cs.SingularMatrixError, match="index 1"):
        cs.cho_solve((c, lower), b, device=device)


@both_triangles
@pytest.mark.parametrize("column", [0, 5, 32, 69])
def test_the_first_bad_pivot_is_named(device, any_route, dtype, rng, column, lower):
    a = definite(rng, (70, 70), dtype)
    a[column, column] = a[69, 69] = 0
    for call in (cs.cholesky, cs.cho_factor):
        with pytest.raises(cs.NotPositiveDefiniteError, match=f"order {column + 1},") as caught:
            call(a, lower, device=device)
        assert (caught.value.column, caught.value.indices) == (column, ())


def test_a_stack_names_all_that_are_not_definite(device, any_route, rng):
    a = definite(rng, (2, 3, 4, 4))
    good = a.copy()
    a[0, 2], a[1, 1] = np.ones((4, 4)), -a[1, 1]
    for call in (cs.cholesky, cs.cho_factor):
        with pytest.raises(cs.NotPositiveDefiniteError, match=r"\(0, 2\), \(1, 1\)") as caught:
            call(a, device=device)
        np.testing.assert_array_equal(caught.value.indices, [[0, 1], [2, 1]])
        assert caught.value.column == 1
    expected = cs.cholesky(good, device=device)
    expected[0, 2] = expected[1, 1] = np.nan
    c = cs.cholesky(a, on_singular="nan", device=device)
    np.testing.assert_array_equal(c, expected)
    x = cs.cho_solve((c, False), np.ones(4), on_singular="nan", device=device)
    np.testing.assert_array_equal(np.isnan(x), np.isnan(c[..., 0]))


@pytest.mark.parametrize("value", [np.nan, np.inf, complex(0, np.inf)])
@pytest.mark.parametrize("place", [(1, 0), (39, 2), (39, 38)])
def test_entries_that_are_not_finite(device, any_route, rng, place, value):
    a, b = definite(rng, (2, 40, 40), complex), np.ones(40)
    a[1][place] = value
    for call in (cs.cholesky, cs.cho_factor, lambda c, lower, **on: cs.cho_solve((c, lower), b, **on)):
        with pytest.raises(ValueError, match="infs or NaNs, but the matrix at index 1"):
            call(a, True, device=device)
    factors = cs.cho_factor(a, True, check_finite=False, device=device)
    for result in (factors[0], factors.solve(b, check_finite=False), factors.slogdet()[1], factors.rcond()):
        assert np.isnan(result[1]).all()
        assert np.isfinite(result[0]).all()
    with pytest.raises(ValueError, match="b must not contain"):
        factors.item(0).solve(b * np.nan)


def nearly_singular(dtype):
    return np.array([[1, 1, 0], [1, 1 + np.finfo(dtype).eps, 0], [0, 0, 1]], dtype)


@pytest.mark.parametrize("units", [(1, 1, 1), (1, 2**20, 2**-20)])
def test_a_nearly_singular_matrix_warns(device, dtype, units):
    a = np.stack([np.eye(3), nearly_singular(dtype) * np.outer(units, units)]).astype(dtype)
    with pytest.warns(LinAlgWarning, match="index 1"):
        factors = cs.cho_factor(a, device=device)
    for given in (factors, pickle.loads(pickle.dumps(factors))):
        with pytest.warns(LinAlgWarning, match="index 1"):
            cs.cho_solve(given, np.ones(3, dtype))
        x = cs.cho_solve(given, np.ones(3, dtype), on_singular="nan")
        np.testing.assert_array_equal(x, [[1] * 3, [np.nan] * 3])
    with pytest.warns(LinAlgWarning, match="index 1"):
        cs.cho_solve(tuple(factors), np.ones(3, dtype), device=device)


@both_triangles
@pytest.mark.parametrize("units", ["mixed", "huge", "tiny", "largest", "subnormal"])
def test_units_change_no_verdict_and_cost_no_digit(device, dtype, rng, units, lower):
    a, limits = np.rint(8 * definite(rng, (2, 6, 6), dtype)) + 20 * np.eye(6, dtype=dtype), np.finfo(dtype)
    a = a + np.full_like(a, 20)
    exponents = {
        "mixed": rng.integers(-40, 40, 6),
        "huge": limits.maxexp // 3,
        "tiny": limits.minexp // 3,
        "largest": (limits.maxexp - 6) // 2,
        "subnormal": (limits.minexp - limits.nmant + 1) // 2,
    }
    scales = np.ones((2, 6, 1), limits.dtype)
    scales[1, :, 0] = np.exp2(exponents[units])
    given, b = a * scales * transposed(scales, 1), random(rng, (2, 6, 1), dtype)
    factors = cs.cho_factor(given, lower, device=device)
    for c in (factors[0], cs.cholesky(given, lower, device=device)):
        assert_factors(a, c / (scales if lower else transposed(scales, 1)), lower)
    for source in (factors, tuple(factors), pickle.loads(pickle.dumps(factors))):
        assert_solves(a, cs.cho_solve(source, b * scales, device=device) * scales, b)
    logarithms = 2 * np.log(scales.astype(float)).sum(axis=(1, 2))
    assert_close(factors.slogdet()[1], (np.linalg.slogdet(a)[1] + logarithms).astype(limits.dtype))


def test_a_solution_that_overflows_warns(device):
    with pytest.warns(LinAlgWarning, match="overflowed"):
        cs.cho_factor(1e-200 * np.eye(2), device=device).solve([1e200, 1])


@both_triangles
def test_gpu_arrays(library, rng, lower):
    a, b = definite(rng, (3, 40, 40), complex), random(rng, (40, 2), complex)
    a[1] *= 2.0**-1021
    given, sides = library.up(only(a, lower)), library.up(b * 2.0**-500)
    expected = cs.cho_factor(a, lower, device="cpu")
    with cs.cho_factor(given, lower) as factors:
        pairs = [(factors[0], expected[0]), (cs.cholesky(given, lower), expected[0])]
        pairs += zip(factors.slogdet(), expected.slogdet(), strict=True)
        pairs += [(cs.cho_solve(own, sides), expected.solve(b * 2.0**-500)) for own in (factors, [*factors])]
        for found, wanted in pairs:
            for item, reference in zip(library.down(found), wanted, strict=True):
                assert_close(item, reference)
    a[2, 7, 7] = -1
    with pytest.raises(cs.NotPositiveDefiniteError, match="index 2"):
        cs.cho_factor(library.up(a))


def test_long_stacks_and_many_columns_take_several_steps(small_strict, rng):
    a, b = definite(rng, (700, 32, 32)), random(rng, (32, 30_000))
    assert_factors(a, cs.cholesky(a, device="cuda"), False)
    assert_solves(a[0], cs.cho_solve((scipy.linalg.cholesky(a[0]), False), b, device="cuda"), b)


def test_faults(strict, any_route, rng):
    a, b = definite(rng, (70, 70), complex), random(rng, (70,), complex)

    def call():
        with cs.cho_factor(a, device="cuda") as factors:
            return factors.solve(b)

    assert sweep(strict, call, lambda x: assert_solves(a, x, b)) > 30
