"""Factors and exceptions survive a pickle, on any machine and in any later release."""

import copy
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from backends import ROOT
from checks import assert_close, assert_solves, definite, grid_laplacian, random, well_conditioned
from faults import sweep
from sparse_checks import convection, of_rank, relative_error, scattered, shortest
from test_sparse_qr import with_singletons

import cusolvepy as cs
from cusolvepy import cusolver, sparse

PUBLIC = {"cusolvepy", "cusolvepy.sparse", "cusolvepy.cusolver"}


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC or not module.startswith("cusolvepy"), f"{module}.{name} is private"
        return super().find_class(module, name)


def reloaded(value, protocol=None):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(value, protocol))).load()


@pytest.mark.parametrize(
    "shape", [(9, 9), (2, 3, 5, 5), (7, 4), (4, 7), (0, 0), (0, 3, 3), (2, 2, 0, 0)], ids=str
)
def test_lu(device, dtype, rng, shape):
    factors = cs.lu_factor(random(rng, shape, dtype), device=device)
    loaded = reloaded(factors)
    for name in ("device", "shape", "dtype", "nbytes", "info"):
        np.testing.assert_equal(getattr(loaded, name), getattr(factors, name))
    np.testing.assert_equal(tuple(loaded), tuple(factors))
    if shape[-1] == shape[-2]:
        b = random(rng, shape[-1], dtype)
        np.testing.assert_array_equal(loaded.solve(b, "H"), factors.solve(b, "H"))
        np.testing.assert_array_equal(loaded.rcond(), factors.rcond())


def test_lu_keeps_its_verdicts(device, rng):
    a, b = well_conditioned(rng, (4, 5, 5)), random(rng, 5)
    a[1, :, 2], a[2, 0, 0], a[3, 4] = 0, np.nan, a[3, 3] + 1e-17
    with pytest.warns(scipy.linalg.LinAlgWarning):
        factors = cs.lu_factor(a, check_finite=False, device=device)
    loaded = reloaded(factors)
    assert loaded.info[:2].tolist() == [0, 3]
    with pytest.raises(cs.SingularMatrixError):
        loaded.solve(b)
    assert np.isnan(loaded.solve(b, on_singular="nan")).all(axis=1).tolist() == [False, True, True, True]
    assert_solves(a[0], reloaded(factors.item(0)).solve(b), b)
    with pytest.warns(scipy.linalg.LinAlgWarning):
        graded = cs.lu_factor(np.diag([1, 1e-20]), device=device)
    with pytest.warns(scipy.linalg.LinAlgWarning, match="1e-20"):
        reloaded(graded).solve(np.ones(2))


def test_lu_stores_scipys_pair_and_the_norm(device, rng):
    a = random(rng, (6, 6))
    state = cs.lu_factor(a, algorithm="cusolver", device=device).__getstate__()
    assert_close(scipy.linalg.lu_solve((state["lu"], state["piv"]), a), np.eye(6))
    assert (state["format"], state["algorithm"], state["norm"]) == (
        3,
        "cusolver",
        pytest.approx(np.linalg.norm(a, 1)),
    )


@pytest.mark.parametrize(("shape", "lower"), [((5, 5), True), ((2, 3, 4, 4), False), ((0, 0), False)])
def test_cholesky(device, dtype, rng, shape, lower):
    factors = cs.cho_factor(definite(rng, shape, dtype), lower, device=device)
    loaded, b = reloaded(factors), random(rng, (shape[-1], 2), dtype)
    assert (type(loaded), loaded.device, loaded.shape) == (cs.Cholesky, factors.device, shape)
    for read in (tuple, cs.Cholesky.rcond, cs.Cholesky.slogdet, lambda own: own.solve(b)):
        np.testing.assert_equal(read(loaded), read(factors))


@pytest.mark.parametrize("ordering", ["auto", "amd", "nd", "natural", "given"])
@pytest.mark.parametrize("kind", ["grid", "tall", "wide", "singletons", "empty"])
def test_an_analysis_comes_back_the_same(rng, ordering, kind):
    a = {
        "grid": lambda: convection(40),
        "tall": lambda: scattered(rng, 300, 200, per_row=1),
        "wide": lambda: scattered(rng, 200, 300, per_row=1),
        "singletons": lambda: with_singletons(rng, convection(18), 3, np.float64),
        "empty": lambda: sp.csr_array((0, 0)),
    }[kind]()
    analysis = sparse.analyze(a, ordering=rng.permutation(min(a.shape)) if ordering == "given" else ordering)
    loaded, b = reloaded(reloaded(analysis)), random(rng, a.shape[0])
    for name in ("shape", "nnz_r", "flops", "permutation"):
        np.testing.assert_equal(getattr(loaded, name), getattr(analysis, name))
    for damp in (None, 0.5):
        x, expected = (one.factor(a, damp=damp, device="cpu").solve(b) for one in (loaded, analysis))
        np.testing.assert_array_equal(x, expected)


def test_loading_runs_no_ordering(rng):
    state = sparse.analyze(convection(3), ordering="amd").__getstate__()
    loaded = object.__new__(sparse.Analysis)
    loaded.__setstate__({**state, "permutation": np.arange(9)})
    assert loaded.permutation.tolist() == list(range(9)) != state["permutation"].tolist()


@pytest.mark.parametrize("form", ["csr", "csc", "repeated", "spare room", "lil", "dense"])
@pytest.mark.parametrize("grown", [False, True])
def test_plain_values_keep_their_meaning(rng, form, grown):
    a, b = scattered(rng, 12, 12, per_row=1).tocoo(), random(rng, 12)
    if form == "repeated":
        twice = rng.permutation(np.r_[: a.nnz, : a.nnz : 2])
        a = sp.coo_array((a.data[twice], (a.row[twice], a.col[twice])), a.shape)
    else:
        a = a.toarray() if form == "dense" else a.asformat("csr" if form == "spare room" else form)
    dense = a if form == "dense" else a.toarray()
    if form == "spare room":
        a.data, a.indices = np.r_[a.data, 7, 7], np.r_[a.indices, 0, 0]
    factors = sparse.qr_factor(a, device="cpu")
    if grown:
        factors.refactor(sp.csr_array(dense + np.eye(12, k=1)))
    loaded = reloaded(factors)
    if form == "lil":
        with pytest.raises(ValueError, match="Pass a sparse matrix"):
            loaded.refactor(np.ones(a.nnz))
    else:
        loaded.refactor(2 * (a if form == "dense" else a.data))
        assert_solves(2 * dense, loaded.solve(b), b)


@pytest.mark.parametrize("shape", [(30, 30), (40, 25), (25, 40)], ids=str)
@pytest.mark.parametrize("damped", [False, True])
def test_qr(device, dtype, rng, shape, damped):
    a, b = scattered(rng, *shape, dtype), random(rng, shape[0], dtype)
    damp = rng.uniform(1, 2, shape[1]) if damped else None
    factors = sparse.analyze(a).factor(np.outer([1, 3], a.data).astype(dtype), damp=damp, device=device)
    loaded = reloaded(factors)
    assert (loaded.device, loaded.shape, loaded.dtype) == (factors.device, factors.shape, dtype)
    np.testing.assert_array_equal(loaded.solve(b), factors.solve(b))


def test_qr_keeps_its_tolerance_and_its_last_values(device):
    factors = sparse.qr_factor(np.eye(2), tol=1e-3, device=device)
    factors.refactor(np.array([[1, 1], [1, 1 + 1e-6]]))
    assert reloaded(factors).rank == 1


def test_factors_of_gpu_arrays(library, rng):
    a, b = convection(3), random(rng, 9)
    for factors in (cs.lu_factor(library.up(a.toarray())), sparse.analyze(a).factor(library.up(a.data))):
        assert_solves(a.toarray(), library.down(reloaded(factors).solve(library.up(b))), b)


def both_kinds(device):
    return cs.lu_factor(2 * np.eye(3), device=device), sparse.qr_factor(2 * np.eye(3), device=device)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_and_what_holds_factors(protocol):
    for factors in both_kinds("cpu"):
        assert reloaded(factors.solve, protocol)(np.ones(3)).tolist() == [0.5] * 3
        assert (reloaded(factors.aslinearoperator(), protocol) @ np.ones(3)).tolist() == [0.5] * 3


def test_the_environment_chooses_where_factors_load(gpu, monkeypatch):
    for made, wanted in (("cuda", "cpu"), ("cpu", "cuda:0")):
        monkeypatch.setenv("CUSOLVEPY_DEVICE", wanted)
        assert [loaded.device for loaded in reloaded(both_kinds(made))] == [wanted] * 2


@pytest.mark.process
def test_gpu_factors_load_where_there_is_none(gpu):
    code = "import pickle, sys; loaded = pickle.load(sys.stdin.buffer)\n"
    code += "print([(f.device, float(f.solve([1, 1, 1])[0])) for f in loaded])"
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(both_kinds(gpu)),
        capture_output=True,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
    )
    assert done.stdout.strip() == b"[('cpu', 0.5), ('cpu', 0.5)]", done.stderr
    assert done.stderr.count(b"CPUFallbackWarning") == 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_stay_on_their_device_and_outlive_the_original(device, duplicate, monkeypatch):
    originals = both_kinds(device)
    monkeypatch.setenv("CUSOLVEPY_DEVICE", "cpu")
    copies = [duplicate(factors) for factors in originals]
    originals[1].refactor(np.eye(3))
    for factors, twin in zip(originals, copies, strict=True):
        factors.close()
        assert (twin.device, twin.solve(np.ones(3)).tolist()) == (factors.device, [0.5] * 3)
        for refused in (duplicate, pickle.dumps):
            with pytest.raises(ValueError, match="closed"):
                refused(factors)


ERRORS = [
    cs.SingularMatrixError("singular", (np.array([1, 4]),)),
    cs.CUDAError("failed", 700, "cudaErrorIllegalAddress", "cudaMemcpy"),
    cs.CUDAUnavailableError("no driver"),
    cusolver.CUSOLVER_STATUS_ALLOC_FAILED("full", 2, "CUSOLVER_STATUS_ALLOC_FAILED", "getrf"),
]


def assert_same_error(actual, expected):
    np.testing.assert_equal(
        (type(actual), actual.args, vars(actual)), (type(expected), expected.args, vars(expected))
    )


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_exceptions(error):
    noted = copy.copy(error)
    noted.add_note("on worker 3")
    assert_same_error(reloaded(error), error)
    assert reloaded(noted).__notes__ == ["on worker 3"]


def test_named_tuples(strict):
    results = cs.slogdet(np.eye(2)), sparse.lstsq(np.eye(2), np.ones(2)), cs.memory_info(), cs.devices()[0]
    for result, kind in zip(
        results, (cs.SlogdetResult, sparse.LstsqResult, cs.MemoryInfo, cs.Device), strict=True
    ):
        assert type(reloaded(result)) is kind
        np.testing.assert_equal(reloaded(result)._asdict(), result._asdict())


def restored(value, **changes):
    make, arguments, state, *_ = value.__reduce_ex__(4)
    made = make(*arguments)
    made.__setstate__({**state, **changes})
    return made


def test_a_later_format_asks_for_an_upgrade():
    for value in (*both_kinds("cpu"), cs.cho_factor(np.eye(2)), sparse.analyze(np.eye(2)), *ERRORS):
        with pytest.raises(pickle.UnpicklingError, match=rf"{type(value).__name__} .* format 4.* upgrade"):
            restored(value, format=4)


def test_damaged_fields_are_refused(device):
    dense, factors = both_kinds(device)
    analysis = sparse.analyze(sp.eye_array(3, format="csr"))
    cholesky = cs.cho_factor(np.eye(3), device=device)
    for value, changes in [
        (cholesky, {"c": np.ones((3, 2))}),
        (cholesky, {"norm": np.ones(2)}),
        (cholesky, {"rcond": np.ones(2)}),
        (dense, {"piv": np.array([0, 1, 3])}),
        (dense, {"norm": np.ones(2)}),
        (analysis, {"indices": np.array([0, 1, 3])}),
        (analysis, {"indptr": np.array([0, 2, 1, 3])}),
        (analysis, {"permutation": np.array([0, 0, 1])}),
        (analysis, {"slots": np.array([0, 1, 3])}),
        (factors, {"values": np.ones(2)}),
        (factors, {"values": np.full(3, np.nan)}),
        (factors, {"damp": np.ones(2)}),
    ]:
        with pytest.raises(ValueError, match=r"\w"):
            restored(value, **changes)


def test_faults(strict):
    def call():
        return [factors.solve(np.ones(3)).tolist() for factors in reloaded(both_kinds("cuda"))]

    assert sweep(strict, call, lambda x: np.testing.assert_equal(x, [[0.5] * 3] * 2)) > 0


def sample():
    """What tests/stored/ holds for each format: `pickle.dumps(sample(), 4)`. Never remake an old one."""
    rng = np.random.default_rng(1)
    a, wide, low = (
        well_conditioned(rng, (2, 4, 4), complex),
        scattered(rng, 5, 8).tocsc(),
        of_rank(rng, 7, 6, 4),
    )
    definite, general = grid_laplacian(3, 1.0), scattered(rng, 9, 9)
    saddle = sp.block_array([[definite[:6, :6], general[:3, :6].T], [general[:3, :6], None]], format="csr")
    return {
        "matrices": (a, wide.toarray(), wide.data, low.toarray()),
        "lu": cs.lu_factor(a, device="cpu"),
        "analysis": sparse.analyze(wide, ordering="amd"),
        "damped": sparse.qr_factor(wide, damp=0.5, device="cpu"),
        "deficient": sparse.qr_factor(low, tol=1e-9, device="cpu"),
        "errors": ERRORS,
        "square matrices": (definite.toarray(), saddle.toarray(), general.toarray(), general.data),
        "cholesky": sparse.cho_factor(sp.tril(definite), triangle="lower", device="cpu"),
        "ldl": sparse.ldl_factor(saddle, device="cpu"),
        "sparse lu": sparse.lu_factor(general, on_singular="nan", device="cpu"),
        "chosen": sparse.factor(saddle, device="cpu"),
        "square analysis": sparse.analyze(general, method="lu"),
        "not definite": cs.NotPositiveDefiniteError("not definite", (np.array([2]),), 5),
        "dense cholesky": [
            cs.cho_factor(a @ a.conj().swapaxes(1, 2), lower, device="cpu") for lower in (0, 1)
        ],
    }


@pytest.mark.parametrize("version", range(1, cs._pickling.FORMAT + 1))
def test_what_earlier_releases_stored(device, monkeypatch, version):
    monkeypatch.setenv("CUSOLVEPY_DEVICE", device)
    stored = pickle.loads((ROOT / f"tests/stored/format{version}.pickle").read_bytes())
    a, wide, data, low = stored["matrices"]
    wide, low, b = sp.csr_array(wide), sp.csr_array(low), np.arange(7.0)
    assert_solves(a, stored["lu"].solve(b[:4]), b[:4])
    np.testing.assert_allclose(stored["lu"].rcond(), 1 / np.linalg.cond(a, 1).real, rtol=0.5)
    assert relative_error(stored["analysis"].factor(data).solve(b[:5]), shortest(wide, b[:5])) < 1e-14
    assert relative_error(stored["damped"].solve(b[:5]), shortest(wide, b[:5], 0.5)) < 1e-14
    assert relative_error(stored["deficient"].lstsq(b).x, shortest(low, b)) < 1e-13
    for error, expected in zip(stored["errors"], ERRORS, strict=True):
        assert_same_error(error, expected)


def test_what_format_2_added(device, monkeypatch):
    monkeypatch.setenv("CUSOLVEPY_DEVICE", device)
    stored, b = pickle.loads((ROOT / "tests/stored/format2.pickle").read_bytes()), np.arange(9.0)
    definite, saddle, general, data = stored["square matrices"]
    for name, kind, a in (
        ("cholesky", sparse.Cholesky, definite),
        ("ldl", sparse.LDL, saddle),
        ("sparse lu", sparse.LU, general),
        ("chosen", sparse.Factorization, saddle),
    ):
        assert type(stored[name]) is kind
        assert_solves(a, stored[name].solve(b), b)
    assert_solves(general, stored["square analysis"].factor(data).solve(b), b)
    stored["sparse lu"].refactor(0 * data)
    assert np.isnan(stored["sparse lu"].solve(b)).all()
    assert_same_error(
        stored["not definite"], cs.NotPositiveDefiniteError("not definite", (np.array([2]),), 5)
    )


def test_what_format_3_added(device, monkeypatch):
    monkeypatch.setenv("CUSOLVEPY_DEVICE", device)
    stored, b = pickle.loads((ROOT / "tests/stored/format3.pickle").read_bytes()), np.ones((4, 1))
    half = stored["matrices"][0]
    a = half @ half.conj().swapaxes(1, 2)
    for lower, factors in enumerate(stored["dense cholesky"]):
        assert_close(factors[0], scipy.linalg.cholesky(a, lower))
        assert_solves(a, factors.solve(b), b)
        np.testing.assert_allclose(factors.rcond(), 1 / np.linalg.cond(a, 1).real, rtol=0.5)
