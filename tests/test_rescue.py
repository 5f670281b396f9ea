"""What plain LU gets wrong, by growth, bad units or the ends of the range, is mended quietly."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, random, transposed, well_conditioned
from faults import sweep
from scipy.linalg import LinAlgWarning

import cusolvepy as cs


def wilkinson(n, dtype=np.float64):
    """Well conditioned, but its last column doubles at each step."""
    a = np.eye(n) - np.tri(n, k=-1)
    a[:, -1] = 1
    return a.astype(dtype)


@pytest.mark.parametrize("n", [30, 80, 150])
@pytest.mark.parametrize("mode", ["raise", "nan"])
def test_growth_is_mended(device, dtype, rng, n, mode):
    a, x = wilkinson(n, dtype), random(rng, (n, 2), dtype)
    assert_close(cs.solve(a, a @ x, on_singular=mode, device=device), x, 10 * n)
    assert_close(cs.inv(a, on_singular=mode, device=device) @ a, np.eye(n, dtype=dtype), 10 * n)


def test_growth_times_condition(device, rng):
    """Neither alone would cost half the digits."""
    a = wilkinson(28)
    a[:, -2] = 1 + rng.integers(256, size=28) / 256
    a[:, -1] = a[:, -2] + rng.integers(-99, 99, 28) / 2**30
    assert abs(cs.solve(a, a.sum(axis=1), device=device) - 1).max() < 1e-9


@pytest.mark.parametrize("trans", range(3))
def test_kept_factors_that_grew_still_solve(device, rng, trans):
    a, x = well_conditioned(rng, (3, 40, 40), "D"), random(rng, (3, 40, 1), "D")
    a[1] = wilkinson(40) * (1 + 2j)
    with pytest.warns(LinAlgWarning, match="index 1 grew"):  # they are SciPy's pair too
        factors = cs.lu_factor(a, device=device)
    b = transposed(a, trans) @ x
    assert_close(factors.solve(b, trans), x)
    assert_close(factors.item(1).solve(b[1], trans), x[1])
    with pytest.warns(LinAlgWarning, match="grew"):
        pickle.loads(pickle.dumps(factors)).solve(b, trans)


@pytest.mark.parametrize("n", [40, 56, 70])
def test_growth_in_a_callers_pair_is_not_silent(device, rng, n):
    with pytest.warns(LinAlgWarning) as caught:
        cs.lu_solve(scipy.linalg.lu_factor(wilkinson(n)), random(rng, n), device=device)
    assert any("grew" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("shape", [(6, 6), (200, 200), (40, 5, 5)], ids=str)
def test_units_alone_are_no_trouble(device, dtype, rng, shape):
    a, x = well_conditioned(rng, shape, dtype), random(rng, (*shape[:-1], 1), dtype)
    rows, columns = (2.0 ** rng.integers(-40, 41, (2, *shape[:-1], 1))).astype(a.real.dtype)
    found = cs.solve(rows * a * columns.swapaxes(-1, -2), rows * (a @ x), device=device)
    assert_close(found * columns, x)


def test_rescues_serve_gpu_arrays(library, rng):
    a, x = well_conditioned(rng, (3, 60, 60)), random(rng, (3, 60, 1))
    a[0], a[2, 5] = wilkinson(60), a[2, 5] * 1e30
    assert_close(library.down(cs.solve(library.up(a), library.up(a @ x))), x, 1000)


@pytest.mark.parametrize("stack", [(), (200,)])
def test_overflow_on_the_way_to_a_representable_solution(device, dtype, stack):
    big = np.finfo(dtype).max * dtype.type(0.75)
    a, b = np.tile(np.array([[1, -1], [1, 1]], dtype), (*stack, 1, 1)), np.array([-big, big], dtype)
    right = np.broadcast_to(np.array([0, 1], dtype), (*stack, 2))
    with cs.lu_factor(a, device=device) as factors:
        for x in (
            cs.solve(a, b, device=device),
            factors.solve(b),
            cs.lu_solve(tuple(factors), b, device=device),
        ):
            assert_close(x / big.real, right)
    with pytest.warns(LinAlgWarning, match="overflowed"):
        cs.solve(a / 4, b, device=device)


@pytest.mark.parametrize("kind", "FD")
@pytest.mark.parametrize("stack", [(), (200,)])
def test_a_complex_pivot_whose_magnitude_overflows(device, kind, stack):
    big = np.finfo(kind).max * 0.8
    a = np.tile((np.array([[1 + 1j, 0.5], [0, 1 - 1j]]) * big).astype(kind), (*stack, 1, 1))
    right = np.broadcast_to(np.array([0.25 - 0.25j, 0], kind), (*stack, 2))
    b = np.array([big / 2, 0], kind)
    assert_close(cs.solve(a, b, device=device), right)
    assert_close(cs.lu_factor(a, device=device).solve(b), right)
    sign, logarithm = cs.slogdet(a, device=device)
    assert np.allclose([sign, logarithm / (np.log(2) + 2 * np.log(float(big)))], 1)


@pytest.mark.parametrize(("kind", "exponent"), [("d", -1040), ("f", -135), ("D", -1040), ("F", -135)])
@pytest.mark.parametrize("stack", [(), (300,)])
def test_subnormal_pivots(device, kind, exponent, stack):
    a = np.tile((np.array([[2, 1], [1, 3]]) * [2.0**exponent, 1]).astype(kind), (*stack, 1, 1))
    b = (np.array([4, 2]) * 2.0**exponent).astype(kind)
    assert np.allclose(cs.solve(a, b, device=device), [2, 0])
    assert np.allclose(cs.slogdet(a, device=device).logabsdet, np.log(5) + exponent * np.log(2))
    assert np.allclose(
        cs.det(a, device=device).real / 2.0 ** (exponent // 2), 5 * 2.0 ** (exponent - exponent // 2), atol=0
    )


@pytest.mark.parametrize("kind", "fd")
@pytest.mark.parametrize("n", [3, 4, 6])
def test_no_singular_integer_matrix_slips_through(device, rng, kind, n):
    a = (rng.integers(-4, 5, (400, n, n - 1)) @ rng.integers(-4, 5, (400, n - 1, n))).astype(kind)
    for matrix in a:  # one at a time, since a stack is looked at closely if any item raises doubt
        assert np.isnan(cs.solve(matrix, np.ones(n, kind), on_singular="nan", device=device)).all()


def test_scipys_warning_filter_catches_ours(device):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Ill-conditioned matrix")
        assert cs.solve(scipy.linalg.hilbert(15), np.ones(15), device=device).shape == (15,)


@pytest.mark.parametrize("trouble", ["growth", "range"])
def test_every_fault_in_a_rescue_is_survived(small_strict, rng, trouble):
    a = wilkinson(12) if trouble == "growth" else wilkinson(3) * 2.0**1022
    x = rng.random(len(a))
    b = a @ x
    assert (
        sweep(small_strict, lambda: cs.solve(a, b, device="cuda"), lambda found: assert_close(found, x)) > 30
    )
