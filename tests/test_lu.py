"""lu_factor, lu_solve, the LU object, lu, det and slogdet."""

import functools

import numpy as np
import pytest
import scipy.linalg
from checks import (
    assert_close,
    assert_factors_as_well_as_lapack,
    assert_solves,
    random,
    transposed,
    well_conditioned,
)

import cusolvepy as cs


def pivots_like_lapack(backend, a):
    """cuBLAS's batched getrf does not promise to size complex pivots by |re| + |im|, as LAPACK does."""
    return not (backend == "cuda" and a.dtype.kind == "c" and a.ndim > 2 and a.shape[-1] == a.shape[-2])


@pytest.mark.parametrize(
    "shape", [(1, 1), (50, 50), (9, 4), (4, 9), (150, 70), (70, 150), (3, 6, 6), (2, 2, 5, 3)]
)
def test_factors_are_lapacks(device, backend, dtype, rng, shape):
    a = random(rng, shape, dtype)
    factors = cs.lu_factor(a, device=device)
    lu, piv = factors
    assert (piv.dtype, lu.dtype, lu.shape, factors.shape, factors.dtype) == (
        np.int32,
        dtype,
        shape,
        shape,
        dtype,
    )
    for index in np.ndindex(shape[:-2]):
        if not pivots_like_lapack(backend, a):
            assert_factors_as_well_as_lapack(a[index], (lu[index], piv[index]), same_pivots=False)
            continue
        expected = scipy.linalg.lu_factor(a[index])
        np.testing.assert_array_equal(piv[index], expected[1])
        assert_close(lu[index], expected[0], 2000)


@pytest.mark.parametrize(("trans", "code"), [(0, 0), (1, 1), (2, 2), ("N", 0), ("t", 1), ("H", 2), ("C", 2)])
@pytest.mark.parametrize("shape", [(40, 40), (6, 7, 7)])
def test_transpose_and_adjoint(device, dtype, rng, trans, code, shape):
    a, b = well_conditioned(rng, shape, dtype), random(rng, (*shape[:-1], 3), dtype)
    kept = b.copy()
    factors = cs.lu_factor(a, device=device)
    assert_solves(transposed(a, code), factors.solve(b, trans), b)
    assert_solves(transposed(a, code), cs.lu_solve(factors, b, trans, overwrite_b=True), b)
    assert_solves(transposed(a, code), cs.lu_solve(tuple(factors), b, trans, device=device), b)
    np.testing.assert_array_equal(b, kept)


@pytest.mark.parametrize("trans", [3, -1, "X", "NT", "", None, 1.0])
def test_bad_trans(trans):
    with pytest.raises(ValueError, match="trans"):
        cs.lu_factor(np.eye(2)).solve(np.ones(2), trans)


def test_pairs_cross_to_and_from_scipy(device, rng):
    a, b = random(rng, (60, 60)), random(rng, 60)
    assert_solves(a, scipy.linalg.lu_solve(cs.lu_factor(a, device=device), b), b)
    lu, piv = scipy.linalg.lu_factor(a)
    for pair in ((lu, piv), [np.ascontiguousarray(lu), piv.astype(np.uint64)], (lu.tolist(), piv.tolist())):
        assert_solves(a, cs.lu_solve(pair, b, device=device), b)


@pytest.mark.parametrize(
    ("piv", "error"),
    [
        ([1, 2, 3], ValueError),
        ([-1, 1, 2], ValueError),
        ([0, 2**32, 2], ValueError),
        ([0, 1], ValueError),
        ([0.0, 1, 2], TypeError),
    ],
)
def test_callers_pivots_are_checked(device, piv, error):
    with pytest.raises(error, match="piv"):
        cs.lu_solve((np.eye(3), piv), np.ones(3), device=device)


def test_nan_in_given_factors(device):
    lu = np.eye(3)
    lu[2, 0] = np.nan
    with pytest.raises(ValueError, match="lu must not"):
        cs.lu_solve((lu, [0, 1, 2]), [0, 1, 1], device=device)
    assert np.isnan(cs.lu_solve((lu, [0, 1, 2]), [0, 1, 1], check_finite=False, device=device)).all()


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [("fd", "d"), ("fD", "D"), ("fF", "F"), ("dD", "D"), ("Fd", "D"), ("df", "d"), ("dl", "d")],
)
@pytest.mark.parametrize("trans", [0, 2])
def test_factors_promote_with_b(device, rng, kinds, expected, trans):
    factors = cs.lu_factor(well_conditioned(rng, (20, 20), kinds[0]), device=device)
    b = (10 * random(rng, (20, 3), "D" if kinds[1] in "FD" else "d")).astype(kinds[1])
    reference = scipy.linalg.lu_solve((factors[0].astype(expected), factors[1]), b.astype(expected), trans)
    assert_close(factors.solve(b, trans), reference)
    assert_close(cs.lu_solve(tuple(factors), b, trans, device=device), reference)


def test_factors_stay_on_the_device_and_come_down_once(strict, rng):
    a, b = random(rng, (200, 200)), random(rng, 200)
    strict.uploaded = strict.downloaded = 0
    factors = cs.lu_factor(a, device="cuda")
    factors.solve(b)
    factors.slogdet()
    factors.rcond()
    assert strict.uploaded == a.nbytes + b.nbytes
    assert strict.downloaded < 2 * b.nbytes
    assert factors[0] is next(iter(factors))
    assert len(factors) == 2
    assert a.nbytes < strict.downloaded < 1.1 * a.nbytes


def test_methods(device, dtype, rng):
    a = well_conditioned(rng, (2, 3, 8, 8), dtype)
    factors = cs.lu_factor(a, device=device)
    assert factors.device == ("cpu" if device == "cpu" else "cuda:0")
    assert a.nbytes < factors.nbytes < 2 * a.nbytes
    np.testing.assert_array_equal(factors.info, np.zeros((2, 3), np.int32), strict=True)
    assert_close(factors.inv(), np.linalg.inv(a))
    for ours, theirs in zip(factors.slogdet(), np.linalg.slogdet(a), strict=True):
        assert_close(ours, theirs)
    assert "(2, 3, 8, 8)" in repr(factors)


@pytest.mark.parametrize("shape", [(1, 1), (120, 120), (200, 12, 12)])
def test_rcond_is_close_to_the_truth(device, dtype, rng, shape):
    a = well_conditioned(rng, shape, dtype) * np.logspace(0, -3, shape[-1], dtype="f")
    exact = 1 / np.linalg.cond(a.astype("D"), 1).real
    ratio = cs.lu_factor(a, device=device).rcond() / exact
    assert np.all((ratio > 0.999) & (ratio < 3))


def test_items_share_memory_and_outlive_the_stack(device, rng):
    a, b = well_conditioned(rng, (2, 3, 30, 30)), random(rng, 30)
    a[0, 1, :, 4] = 0
    before = cs.memory_info(device).used
    with pytest.warns(scipy.linalg.LinAlgWarning):
        stack = cs.lu_factor(a, device=device)
    held = cs.memory_info(device).used
    last, singular = stack.item(-1), stack.item((0, 1))
    assert cs.memory_info(device).used == held > before
    assert (last.shape, last.info, singular.info) == ((30, 30), 0, 5)
    np.testing.assert_array_equal(stack.item((1, -2))[0], stack[0][1, 1])
    for index in (6, -7, (2, 0), (0,)):
        with pytest.raises(IndexError):
            stack.item(index)
    stack.close()
    assert_solves(a[1, 2], last.solve(b), b)
    with pytest.raises(cs.SingularMatrixError):
        singular.solve(b)
    last.close()
    singular.close()
    assert cs.memory_info(device).used == before


def test_use_after_close(device):
    with cs.lu_factor(np.eye(3), device=device) as factors:
        tuple(factors)
    factors.close()
    assert factors.nbytes == 0
    uses = (
        factors.inv,
        factors.rcond,
        factors.slogdet,
        factors.__enter__,
        factors.__iter__,
        lambda: factors.info,
    )
    for use in (*uses, lambda: factors.solve(np.ones(3)), lambda: factors.item(0), lambda: factors[0]):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_misuse_of_factors(device):
    tall = cs.lu_factor(np.eye(3, 2), device=device)
    for use in (tall.inv, tall.rcond, tall.slogdet, lambda: tall.solve(np.ones(3))):
        with pytest.raises(ValueError, match="square"):
            use()
    with pytest.raises(ValueError, match="the factors are on"):
        cs.lu_solve(cs.lu_factor(np.eye(2), device=device), np.ones(2), device="cuda:7")
    with pytest.raises(TypeError, match="pair"):
        cs.lu_solve(np.eye(2), np.ones(2))
    with pytest.raises(TypeError, match="lu_factor"):
        cs.LU()


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (7, 3), (3, 7), (2, 3, 5, 5), (2, 6, 4)])
@pytest.mark.parametrize("options", [{}, {"permute_l": True}, {"p_indices": True}])
def test_lu_matches_scipy(device, backend, dtype, rng, shape, options):
    a = random(rng, shape, dtype)
    *left, upper = parts = cs.lu(a, device=device, **options)
    if "p_indices" in options:
        left = [np.take_along_axis(left[1], left[0][..., None], axis=-2)]
    assert_close(functools.reduce(np.matmul, [*left, upper]), a, 20)
    for ours, theirs in zip(parts, scipy.linalg.lu(a, **options), strict=True):
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind) or shape == (1, 1)
        if pivots_like_lapack(backend, a):
            np.testing.assert_allclose(ours, theirs, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (0, 2, 2)])
def test_lu_of_nothing(device, shape):
    p, lower, upper = cs.lu(np.ones(shape), device=device)
    assert (p @ lower @ upper).shape == shape


@pytest.mark.parametrize(
    "shape", [(0, 0), (2, 0, 0), (0, 2, 2), (1, 1), (2, 2), (45, 45), (1, 3, 3), (4, 5, 7, 7)]
)
def test_determinants(device, dtype, rng, shape):
    a = well_conditioned(rng, shape, dtype)
    wide = np.linalg.det(a.astype(np.result_type(dtype, "d")))
    result = cs.det(a, device=device)
    assert (type(result), result.shape, result.dtype) == (type(wide), wide.shape, wide.dtype)
    np.testing.assert_allclose(result, wide, rtol=100 * np.finfo(dtype).eps)
    ours, theirs = cs.slogdet(a, device=device), np.linalg.slogdet(a)
    assert type(ours.sign) is type(theirs.sign)
    assert_close(ours.sign, theirs.sign)
    assert_close(ours.logabsdet, theirs.logabsdet)


def test_determinant_survives_extreme_partial_products(device):
    a = np.diag([1e300] * 40 + [-1e-300] * 39 + [3e-300])
    assert cs.det(a, device=device) == pytest.approx(-3, rel=1e-13)
    assert cs.det(a[:3, :3], device=device) == np.inf
    assert tuple(cs.slogdet(np.eye(70), device=device)) == (1, 0)
