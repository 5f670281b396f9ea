"""Every public call survives the failure of each of its host allocations and backend calls."""

import contextlib
import io

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from checks import assert_close, random, well_conditioned
from faults import sweep
from test_cusolver import csr_arguments, fetched, getrf_arguments, getrs_arguments, up

import cusolvepy as cs
from cusolvepy import cusolver

RNG = np.random.default_rng(1)
A, STACK, B = well_conditioned(RNG, (6, 6)), well_conditioned(RNG, (3, 6, 6)), random(RNG, (6, 2))
GRADED = STACK * 2.0 ** np.arange(0, 120, 20)
LARGE, WIDE = well_conditioned(RNG, (330, 330)), random(RNG, (6, 90_000))


def using_factors(use, a=STACK):
    def call(device):
        with cs.lu_factor(a, device=device) as factors:
            return use(factors)

    return call


CALLS = {
    "solve": (lambda d: cs.solve(A, B, device=d), np.linalg.solve(A, B)),
    "solve on threads": (lambda d: cs.solve(LARGE, LARGE, device=d), np.eye(330)),
    "solve in bands": (lambda d: cs.solve(A, WIDE, device=d)[:, ::9999], np.linalg.solve(A, WIDE[:, ::9999])),
    "solve a stack": (lambda d: cs.solve(STACK, B, device=d), np.linalg.solve(STACK, B)),
    "solve with a rescue": (
        lambda d: cs.solve(GRADED, B, on_singular="nan", device=d),
        np.linalg.solve(GRADED, B),
    ),
    "inv": (lambda d: cs.inv(A, assume_a="upper triangular", device=d, on_singular="nan"), None),
    "det": (lambda d: cs.det(STACK, device=d), np.linalg.det(STACK)),
    "slogdet": (lambda d: cs.slogdet(A, device=d)[1], np.linalg.slogdet(A)[1]),
    "lu": (lambda d: cs.lu(B, device=d)[2], scipy.linalg.lu(B)[2]),
    "lu_solve": (lambda d: cs.lu_solve(scipy.linalg.lu_factor(A), B, device=d), np.linalg.solve(A, B)),
    "LU.solve": (using_factors(lambda f: f.solve(B, "T"), A), np.linalg.solve(A.T, B)),
    "LU.solve, widened": (using_factors(lambda f: f.solve(B), A.astype("f")), None),
    "LU.inv": (using_factors(lambda f: f.item(1).inv()), np.linalg.inv(STACK[1])),
    "LU.slogdet": (using_factors(lambda f: f.slogdet()[1]), np.linalg.slogdet(STACK)[1]),
    "LU.rcond": (using_factors(lambda f: f.rcond()), None),
    "LU pair": (using_factors(lambda f: f[0], A), scipy.linalg.lu_factor(A)[0]),
    "memory_info": (lambda d: float(cs.memory_info(d).total), None),
}


@pytest.mark.parametrize("where", ["cpu", "strict"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("bands" in name)) for name in CALLS]
)
def test_dense_calls(small_strict, where, name):
    call, expected = CALLS[name]
    device = "cpu" if where == "cpu" else "cuda"
    expected = call(device) if expected is None else expected
    assert sweep(small_strict, lambda: call(device), lambda result: assert_close(result, expected)) > 0


@pytest.mark.slow
def test_rounds_that_upload_launch_and_download_at_once(small_strict):
    a = np.tile(well_conditioned(RNG, (32, 32)), (900, 1, 1))
    expected = np.linalg.det(a)
    assert (
        sweep(small_strict, lambda: cs.det(a, device="cuda"), lambda found: assert_close(found, expected))
        > 100
    )


def low_level_lu():
    factoring = getrf_arguments(A)
    cusolver.cusolverDnSetStream(factoring["handle"], 2)
    cusolver.cusolverDnDgetrf(**factoring)
    cusolver.cusolverDnDgetrs(**getrs_arguments(factoring, B))
    cusolver.cusparseDestroy(cusolver.cusparseCreate())
    return fetched(up(B), B.shape).tolist()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (low_level_lu, B.tolist()),
        (lambda: cusolver.cusolverSpDcsrlsvqr(**csr_arguments(sp.csr_array(A), B[:, 0])), 3),
    ],
)
def test_vendor_calls(strict, call, expected):
    strict.singularity = 3
    assert sweep(strict, call, lambda result: np.testing.assert_equal(result, expected)) > 0


def test_csrlsvqr(strict):
    expected = np.linalg.solve(A, B)
    assert sweep(strict, lambda: cs.sparse.csrlsvqr(A, B), lambda x: assert_close(x, expected)) > 0


def test_questions_about_devices_do_not_raise(strict):
    strict.countdown = 1
    assert cs.devices() == []
    strict.countdown = 1
    with contextlib.redirect_stdout(io.StringIO()) as output:
        cs.show_config()
    assert "describe was made to fail" in output.getvalue()
    assert [found.device for found in cs.devices()] == ["cuda:0", "cuda:1"]
