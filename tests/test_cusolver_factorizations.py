"""potrf, potrs, geqrf and ormqr in the low-level layer."""

import ctypes

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, assert_solves, definite, random, transposed
from faults import sweep
from test_cholesky import assert_factors, only
from test_cusolver import DENSE_MISTAKES, fetched, foreign, routine, up

from cusolvepy import cusolver
from cusolvepy.cusolver import DeviceBuffer


def named(name, dtype):
    return routine("cusolverDn{}" + (name.replace("ormqr", "unmqr") if dtype.kind == "c" else name), dtype)


def completed(name, dtype, given, **outputs):
    """With a handle before those arguments, and a workspace and devInfo after them."""
    given = {"handle": cusolver.cusolverDnCreate(), **given}
    if name == "potrs":
        return {**given, "devInfo": up([-7], "i")}
    absent = dict.fromkeys(given.keys() & {"a", "tau", "c"})
    size = named(f"{name}_bufferSize", dtype)(*(given | absent).values())
    room = {"workspace": DeviceBuffer.empty(size, dtype), "lwork": size}
    return {**given, **outputs, **room, "devInfo": up([-7], "i")}


def potrf_arguments(a, uplo="L"):
    return completed("potrf", a.dtype, {"uplo": uplo, "n": len(a), "a": up(a, a.dtype), "lda": len(a)})


def potrs_arguments(c, b, uplo="L"):
    n, nrhs = b.shape
    given = {"uplo": uplo, "n": n, "nrhs": nrhs, "a": up(c, c.dtype), "lda": n, "b": up(b, b.dtype), "ldb": n}
    return completed("potrs", c.dtype, given)


def geqrf_arguments(a):
    given = {"m": len(a), "n": a.shape[1], "a": up(a, a.dtype), "lda": len(a)}
    return completed("geqrf", a.dtype, given, tau=DeviceBuffer.empty(min(a.shape), a.dtype))


def ormqr_arguments(a, tau, c, side="L", trans="N"):
    sizes = {"side": side, "trans": trans, "m": len(c), "n": c.shape[1], "k": len(tau)}
    memory = {"a": up(a, a.dtype), "lda": len(a), "tau": up(tau, a.dtype), "c": up(c, a.dtype), "ldc": len(c)}
    return completed("ormqr", a.dtype, sizes | memory)


def run(name, arguments):
    named(name, np.dtype(arguments["a"].dtype))(*arguments.values())
    return fetched(arguments["devInfo"]).item()


@pytest.mark.parametrize(
    ("uplo", "lower"),
    [(cusolver.CUBLAS_FILL_MODE_LOWER, True), ("l", True), (ctypes.c_int(1), False), (b"U", False)],
)
def test_cholesky_solves(cuda, dtype, rng, uplo, lower):
    a, b = definite(rng, (30, 30), dtype), random(rng, (30, 2), dtype)
    factoring = potrf_arguments(only(a, lower), uplo)
    assert run("potrf", factoring) == 0
    c = fetched(factoring["a"], a.shape)
    assert_factors(a, np.tril(c) if lower else np.triu(c), lower)
    solving = potrs_arguments(c, b, uplo)
    assert run("potrs", solving) == 0
    assert_solves(a, fetched(solving["b"], b.shape), b)


def test_a_minor_that_is_not_positive_is_reported_in_info(cuda):
    assert run("potrf", potrf_arguments(np.diag([1.0, 2, -3, 4]))) == 3


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_qr_is_lapacks_and_q_applies_from_either_side(cuda, dtype, rng, shape):
    a, c = random(rng, shape, dtype), random(rng, (shape[0], 5), dtype)
    factoring = geqrf_arguments(a)
    assert run("geqrf", factoring) == 0
    packed, tau = fetched(factoring["a"], shape), fetched(factoring["tau"])
    q, r = scipy.linalg.qr(a)
    assert_close(np.triu(packed), r)
    for side, trans, given, expected in [
        ("L", "N", c, q @ c),
        (cusolver.CUBLAS_SIDE_LEFT, "C", c, transposed(q, 2) @ c),
        ("R", 0, c.T, c.T @ q),
        (cusolver.CUBLAS_SIDE_RIGHT, 2, c.T, c.T @ transposed(q, 2)),
    ]:
        applying = ormqr_arguments(packed, tau, given, side, trans)
        assert run("ormqr", applying) == 0
        assert_close(fetched(applying["c"], given.shape), expected)


def test_arguments_reach_the_vendor_in_order(strict, dtype):
    a, b = np.ones((5, 5), dtype), np.ones((5, 2), dtype)
    run("potrf", potrf_arguments(a, "U") | {"n": 3})
    run("potrs", potrs_arguments(a, b) | {"n": 3, "ldb": 4})
    run("geqrf", geqrf_arguments(a) | {"m": 4, "n": 3})
    run("ormqr", ormqr_arguments(a, np.ones(3), b.T, "R", "H") | {"n": 4})
    assert strict.calls() == [
        f"potrf {dtype} upper=1 n=3 lda=5 lwork=10",
        f"potrs {dtype} upper=0 n=3 nrhs=2 lda=5 ldb=4",
        f"geqrf {dtype} m=4 n=3 lda=5 lwork=10",
        f"ormqr {dtype} right=1 trans={2 if dtype.kind == 'c' else 1} m=2 n=4 k=3 lda=5 ldc=2 lwork=7",
    ]


GOOD = {
    "potrf": lambda: potrf_arguments(np.eye(4)),
    "potrs": lambda: potrs_arguments(np.eye(4), np.ones((4, 1))),
    "geqrf": lambda: geqrf_arguments(np.eye(4)),
    "ormqr": lambda: ormqr_arguments(np.eye(4), np.zeros(4), np.ones((4, 2))),
}
# Each is tried on every routine that has its argument.
MISTAKES = [
    *DENSE_MISTAKES,
    ("uplo", lambda good: 2, ValueError, 'uplo must be 0 or "L", or else 1 or "U", not 2'),
    ("uplo", lambda good: None, TypeError, "uplo must be an integer"),
    ("side", lambda good: "U", ValueError, "side must be"),
    ("lwork", lambda good: good["lwork"] - 1, ValueError, "lwork must be at least"),
    ("lwork", lambda good: good["lwork"] + 1, ValueError, "workspace is too small"),
    ("tau", lambda good: up(np.ones(3)), ValueError, "tau is too small"),
    ("tau", lambda good: good["a"].ptr, ValueError, "a and tau overlap"),
    ("nrhs", lambda good: -1, ValueError, "nrhs must not be negative"),
    ("nrhs", lambda good: 2, ValueError, "b is too small"),
    ("k", lambda good: 5, ValueError, "k must be at most 4"),
    ("k", lambda good: -1, ValueError, "k must not be negative"),
    ("ldc", lambda good: 3, ValueError, "ldc must be at least 4"),
    ("c", lambda good: up(np.ones(7)), ValueError, "c is too small"),
    ("c", lambda good: foreign(good["c"], data=(good["c"].ptr, True)), ValueError, "read-only"),
]


@pytest.mark.parametrize("name", GOOD)
def test_each_mistake_is_named_and_the_next_call_works(gpu, name):
    good, call = GOOD[name](), getattr(cusolver, f"cusolverDnD{name}")
    for argument, make, error, text in MISTAKES:
        if argument in good:
            with pytest.raises(error, match=text):
                call(**good | {argument: make(good)})
    call(**good)


def test_unmqr_takes_no_plain_transpose(gpu):
    with pytest.raises(ValueError, match="no plain transpose"):
        ormqr_arguments(np.eye(2, dtype=complex), np.zeros(2), np.eye(2), trans="T")


@pytest.mark.parametrize("place", [(1, 0), (599, 3), (599, 598)])
def test_only_what_is_read_must_be_finite(gpu, place):
    a = np.eye(600)
    a[place] = np.nan
    for name, arguments in [
        ("potrf", potrf_arguments(a, "L")),
        ("potrf", potrf_arguments(a.T, "U")),
        ("geqrf", geqrf_arguments(a)),
    ]:
        with pytest.raises(ValueError, match="a must not contain infs or NaNs"):
            run(name, arguments)
    run("potrf", potrf_arguments(a, "U"))
    run("potrf", potrf_arguments(a.T, "L"))


@pytest.mark.parametrize(
    ("name", "size"), [("potrf", "n"), ("potrs", "nrhs"), ("geqrf", "m"), ("ormqr", "k"), ("ormqr", "n")]
)
def test_empty_problems_succeed(gpu, name, size):
    assert run(name, GOOD[name]() | {size: 0}) == 0


@pytest.mark.parametrize("name", ["potrf", "ormqr"])
def test_faults(strict, name):
    def check(info):
        assert info == -7  # the strict vendor writes nothing
        assert strict.calls()[-1].startswith(name)

    assert sweep(strict, lambda: run(name, GOOD[name]()), check) > 10
