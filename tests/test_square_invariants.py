"""The inertia and the determinant are the matrix's own, or an error."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian
from figures import assert_at_most
from scipy.linalg import LinAlgWarning
from sparse_checks import in_eps, scattered, widen
from square_checks import FACTORS, adjacency, balanced, chain, of_kind, rescaled, saddle, with_values

import cusolvepy as cs
from cusolvepy import sparse


@pytest.mark.parametrize("digits", [0, 8])
def test_saddle_points_against_their_eigenvalues(device, dtype, digits):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        n = int(rng.integers(6, 130))
        a = saddle(rng, n, dtype, digits=digits)
        dense, shift = balanced(a)
        values = np.linalg.eigvalsh(dense)
        with sparse.ldl_factor(a, device=device) as factors:
            assert factors.inertia == (np.sum(values > 0), np.sum(values < 0), 0)
            sign, logarithm = factors.slogdet()
        assert sign == np.prod(np.sign(values))
        expected, condition = np.log(abs(values)).sum() - shift, abs(values).max() / abs(values).min()
        assert_at_most("error", abs(logarithm - expected), in_eps(1e-14, dtype) * (condition + abs(expected)))


@pytest.mark.parametrize("kind", [*FACTORS, "complex symmetric", "triangular"])
def test_slogdet_of_a_stack(device, dtype, rng, kind):
    if kind == "triangular":
        a = sp.csr_array(sp.tril(scattered(rng, 70, 70, dtype), -1) * 0.125 - sp.eye_array(70, dtype=dtype))
        a = a[rng.permutation(70)].sorted_indices()
    else:
        a = of_kind(rng, kind, 70, dtype) if kind in FACTORS else saddle(rng, 70, dtype, hermitian=False)
    values = rescaled(rng, a, 4)
    if kind == "lu":
        values *= rng.choice([-1, 1], values.shape).astype(dtype)
    expected = np.linalg.slogdet(np.array([widen(with_values(a, own).toarray()) for own in values]))
    found = sparse.analyze(a, method="auto").factor(values, device=device).slogdet()
    assert (type(found), found.sign.dtype, found.logabsdet.dtype) == (
        cs.SlogdetResult,
        dtype,
        np.finfo(dtype).dtype,
    )
    np.testing.assert_allclose(found, expected, in_eps(1e-14, dtype), in_eps(1e-13, dtype))


@pytest.mark.parametrize("method", ["ldl", "lu"])
@pytest.mark.parametrize("shift", [0, 1])
def test_lifted_pivots_leave_no_trace(device, method, shift):
    a, values = adjacency(20, 22)
    with FACTORS[method](a + shift * sp.eye_array(440), device=device) as factors:
        values += shift
        assert factors.inertia == (np.sum(values > 0), np.sum(values < 0), 0)
        assert factors.slogdet() == (
            np.prod(np.sign(values)),
            pytest.approx(np.log(abs(values)).sum(), abs=1e-10),
        )


@pytest.mark.parametrize(("method", "phase"), [("ldl", 1), ("lu", 1), ("ldl", np.exp(0.3j))])
def test_a_determinant_with_thousands_of_lifted_pivots(method, phase):
    a, values = adjacency(130, 132)
    sign, logarithm = FACTORS[method](phase * a, device="cpu").slogdet()
    assert sign == pytest.approx(np.prod(np.sign(values)) * phase**values.size, abs=1e-6)
    assert logarithm == pytest.approx(np.log(abs(values)).sum(), abs=1e-6)


@pytest.mark.parametrize("gap", [2.0**-30, -(2.0**-30)])
def test_a_true_pivot_below_the_lift_keeps_its_size_and_sign(device, gap):
    with sparse.ldl_factor([[1, 1], [1, 1 + gap]], device=device) as factors:
        assert factors.inertia == (1 + (gap > 0), gap < 0, 0)
        assert factors.slogdet() == (np.sign(gap), pytest.approx(np.log(abs(gap)), abs=1e-12))


def test_the_inertia_of_a_stack_counts_eigenvalues_below_each_shift(device):
    a, shifts = chain(100), np.linspace(-0.3, 4.3, 9) + 0.01
    values = a.data - np.outer(shifts, a.data == 2)
    below = np.searchsorted(2 - 2 * np.cos(np.pi * np.arange(1, 101) / 101), shifts)
    for method in ("ldl", "auto"):
        found = sparse.analyze(a, method=method).factor(values, device=device).inertia
        assert np.array_equal(found, [100 - below, below, 0 * below])
    assert sparse.cho_factor(a, device=device).inertia._asdict() == {
        "positive": 100,
        "negative": 0,
        "zero": 0,
    }


def test_what_cannot_be_had_is_an_error(device, rng):
    free = sparse.ldl_factor(0.3 * grid_laplacian(6), device=device)
    with pytest.raises(cs.SingularMatrixError, match="rounding decides its inertia"):
        _ = free.inertia
    with pytest.raises(cs.SingularMatrixError, match="determinant is all rounding error"):
        free.slogdet()
    for a in (saddle(rng, 20, complex, hermitian=False), scattered(rng, 20, 20)):
        with pytest.raises(np.linalg.LinAlgError, match="not Hermitian"):
            _ = sparse.factor(a, device=device).inertia


def test_determinants_of_singular_items(device):
    values = [[2.0, 0, 0, 3], [0, 0, 1, 1], [1, 1, 1, 1]]
    stack = sparse.analyze(sp.csr_array(np.ones((2, 2))), method="lu").factor(
        values, on_singular="nan", device=device
    )
    np.testing.assert_allclose(stack.slogdet(), [[1, 0, np.nan], [np.log(6), -np.inf, np.nan]])


def test_a_determinant_that_rounding_spoils_comes_with_a_warning(device, rng):
    q = np.linalg.qr(rng.standard_normal((30, 30)))[0]
    factors = sparse.lu_factor(q * np.r_[np.ones(29), 1e-13] @ q[::-1], device=device)
    with pytest.warns(LinAlgWarning, match="determinant may be"):
        assert factors.slogdet()[1] == pytest.approx(np.log(1e-13), abs=0.05)


@pytest.mark.parametrize("seed", [4, 8, 13, 16])
def test_units_alone_cast_no_doubt_on_a_determinant(device, seed):
    rng, n = np.random.default_rng(seed), 130
    pattern = rng.random((n, n)) < 2.5 / n
    a = pattern * (rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n))) + np.eye(n)
    exponents = rng.integers(-20, 21, (2, n))
    factors = sparse.factor(sp.csr_array(a * 2.0 ** (exponents[0] + exponents[1, :, None])), device=device)
    sign, logarithm = np.linalg.slogdet(a)
    assert factors.slogdet() == pytest.approx((sign, logarithm + exponents.sum() * np.log(2)), abs=1e-10)
