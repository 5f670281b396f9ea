"""Factors inside SciPy's iterative solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import assert_close, random
from scipy.sparse.linalg import LinearOperator, eigs, gmres
from sparse_checks import convection, scattered

import cusolvepy as cs


@pytest.fixture(params=["LU", "QR"])
def factor(request, device):
    if request.param == "LU":
        return lambda a: cs.lu_factor(a.toarray(), device=device)
    return lambda a: cs.sparse.qr_factor(a, device=device)


def test_products(factor, dtype, rng):
    a, b = scattered(rng, 20, 20, dtype), random(rng, (20, 3), dtype)
    inverse, expected = factor(a).aslinearoperator(), np.linalg.inv(a.toarray())
    assert isinstance(inverse, LinearOperator)
    assert (inverse.shape, inverse.dtype) == ((20, 20), dtype)
    for side in (b, b[:, 0], b[:, :1], 1j * b):
        assert_close(inverse @ side, expected @ side)
        assert_close(inverse.H @ side, expected.conj().T @ side)
        assert_close(inverse.T @ side, expected.T @ side)


@pytest.mark.parametrize("kind", [np.float64, np.complex128])
def test_as_the_preconditioner_of_gmres(factor, rng, kind):
    a, b = convection(20, kind), random(rng, 400, kind)
    nearby = (a + sp.diags_array(rng.uniform(0, 0.01, 400))).astype(
        np.complex64 if kind is np.complex128 else "f"
    )
    steps = {}
    for name, inverse in (("plain", None), ("preconditioned", factor(nearby).aslinearoperator())):
        seen = steps[name] = []
        x, info = gmres(a, b, rtol=1e-12, M=inverse, callback=seen.append, callback_type="pr_norm")
        assert info == 0
        assert np.linalg.norm(b - a @ x) <= 1e-12 * np.linalg.norm(b)
    assert len(steps["preconditioned"]) <= 10 < len(steps["plain"]) / 10


@pytest.mark.parametrize("kind", [np.float64, np.complex128])
def test_as_the_inverse_in_eigs(factor, rng, kind):
    a, shift = scattered(rng, 80, 80, kind), 3.5
    inverse = factor(a - shift * sp.eye_array(80)).aslinearoperator()
    values, vectors = eigs(a, k=4, sigma=shift, OPinv=inverse, v0=np.ones(80, kind))
    nearest = np.sort(abs(np.linalg.eigvals(a.toarray()) - shift))[:4]
    np.testing.assert_allclose(np.sort(abs(values - shift)), nearest, rtol=1e-10)
    assert abs(a @ vectors - vectors * values).max() < 1e-11


@pytest.mark.parametrize("shape", [(12, 7), (7, 12)], ids=str)
def test_a_rectangular_qr_gives_the_pseudo_inverse(device, rng, shape):
    a = scattered(rng, *shape, complex)
    factors = cs.sparse.qr_factor(a, device=device)
    inverse, expected = factors.aslinearoperator(), np.linalg.pinv(a.toarray())
    assert_close(inverse @ np.eye(shape[0]), expected)
    factors.refactor(2 * a)
    assert_close(inverse.H @ np.eye(shape[1]), expected.conj().T / 2)


def test_factors_that_have_no_operator(device):
    stack = cs.sparse.analyze(sp.eye_array(2, format="csr")).factor(np.ones((3, 2)), device=device)
    for factors in (cs.lu_factor(np.ones((3, 1, 1)), device=device), stack):
        with pytest.raises(ValueError, match="needs one matrix"):
            factors.aslinearoperator()
        factors.close()
        with pytest.raises(ValueError, match="closed"):
            factors.aslinearoperator()
    with pytest.raises(ValueError, match="square"):
        cs.lu_factor(np.eye(2, 3), device=device).aslinearoperator()
