"""The sparse matrices of CuPy, PyTorch and JAX, on a GPU and on the CPU."""

import contextlib
import pickle
import sys
import types
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from faults import sweep
from gpu_arrays import DLPackArray

import cusolvepy as cs
from cusolvepy import sparse


class StrictIndices:
    """As much of a CuPy array as indices need. `downloads` counts the trips to the host."""

    device, downloads = contextlib.nullcontext(), 0

    def __init__(self, array):
        self.array, self.shape, self.dtype = np.array(array), array.shape, array.dtype

    def get(self):
        StrictIndices.downloads += 1
        return self.array.copy()

    def copy(self):
        return StrictIndices(self.array)

    def __eq__(self, other):
        return self.array == other.array


class StrictMatrix:
    """CuPy's CSR or CSC, with its values in the strict backend's memory."""

    ndim = 2

    def __init__(self, host, ordinal=0):
        self.format, self.shape, self.data = host.format, host.shape, DLPackArray.up(host.data, ordinal)
        self.indptr, self.indices = StrictIndices(host.indptr), StrictIndices(host.indices)


@pytest.fixture
def stand_in(strict, monkeypatch):
    module = types.SimpleNamespace(issparse=lambda value: isinstance(value, StrictMatrix))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", module)
    monkeypatch.setattr(StrictIndices, "downloads", 0)
    return strict


class Kind:
    """`matrix` converts one of SciPy's in `format`, and keeps its order. `down` checks a result's place."""

    def __init__(self, request):
        self.library, self.format, self.place = request.param.split("-")
        if self.library == "strict":
            request.getfixturevalue("stand_in")
            self.up, self.down = DLPackArray.up, DLPackArray.down
        elif self.place == "gpu":
            peer = request.getfixturevalue("peer")(self.library)
            self.up, self.down, self.module = peer.up, peer.down, peer.module
        else:
            self.module, self.down = pytest.importorskip(self.library), np.asarray
            self.up = self.module.tensor if self.library == "torch" else self._on_jax_cpu

    def _on_jax_cpu(self, host):
        self.module.config.update("jax_enable_x64", True)
        return self.module.device_put(host, self.module.devices("cpu")[0])

    def matrix(self, host):
        host = host.asformat(self.format)
        if self.library == "strict":
            return StrictMatrix(host)
        if self.library == "cupy":
            import cupyx.scipy.sparse

            parts = tuple(map(self.up, host.coords)) if self.format == "coo" else None
            given = (
                (self.up(host.data), parts)
                if parts
                else tuple(map(self.up, (host.data, host.indices, host.indptr)))
            )
            return getattr(cupyx.scipy.sparse, f"{self.format}_matrix")(given, shape=host.shape)
        return getattr(self, f"_{self.library}")(host, self.up(host.data))

    def _torch(self, host, values):
        indices = [np.array(host.coords)] if self.format == "coo" else [host.indptr, host.indices]
        with warnings.catch_warnings(action="ignore"):  # that the compressed layouts are new
            make = getattr(self.module, f"sparse_{self.format}_tensor")
            return make(*map(self.up, indices), values, host.shape, check_invariants=False)

    def _jax(self, host, values):
        from jax.experimental.sparse import BCOO, BCSR

        if self.format == "coo":
            return BCOO((values, self.up(np.stack(host.coords, 1))), shape=host.shape)
        return BCSR((values, self.up(host.indices), self.up(host.indptr)), shape=host.shape)

    def dense(self, matrix):
        return self.down(
            getattr(matrix, {"cupy": "toarray", "torch": "to_dense", "jax": "todense"}[self.library])()
        )


ON_CPU = ["torch-csr-cpu", "torch-csc-cpu", "torch-coo-cpu", "jax-csr-cpu", "jax-coo-cpu"]
ON_CUDA = [f"cupy-{form}-cpu" for form in ("csr", "csc", "coo")] + ON_CPU
REAL = [*ON_CPU, *(pytest.param(name.replace("cpu", "gpu"), marks=pytest.mark.on_cuda) for name in ON_CUDA)]


@pytest.fixture(params=["strict-csr-gpu", "strict-csc-gpu", *REAL])
def kind(request):
    return Kind(request)


def example(rng, rows=30, cols=30, dtype=float, symmetric=False):
    half = sp.random_array((rows, cols), density=0.15, rng=rng, dtype=dtype)
    return sp.csr_array(
        (half + half.conj().T if symmetric else half) + 9 * sp.eye_array(rows, cols, dtype=dtype)
    )


def assert_close(found, wanted):
    assert found.dtype == wanted.dtype
    np.testing.assert_allclose(
        found, wanted, rtol=0, atol=200 * np.finfo(wanted.dtype).eps * abs(wanted).max()
    )


def test_every_call_takes_one(kind, rng):
    A, b = example(rng, symmetric=True), rng.standard_normal(30)
    given, sides, x = kind.matrix(A), kind.up(b), np.linalg.solve(A.toarray(), b)
    makers = [sparse.factor, sparse.cho_factor, sparse.ldl_factor, sparse.lu_factor, sparse.qr_factor]
    makers += [
        lambda A: sparse.cho_factor(A, triangle="upper"),
        lambda A: sparse.analyze(A, method="auto").factor(A),
    ]
    for make in makers:
        with make(given) as f:
            assert f.device == ("cuda:0" if kind.place == "gpu" else "cpu")
            assert_close(kind.down(f.solve(sides)), x)
    for found in sparse.spsolve(given, sides), sparse.factorized(given)(sides), sparse.lstsq(given, sides).x:
        assert_close(kind.down(found), x)
    assert_close(sparse.spsolve(given, b), x)
    if kind.place == "gpu":
        assert_close(kind.down(sparse.csrlsvqr(given, sides)), x)


@pytest.mark.parametrize("kind", ["strict-csc-gpu", "torch-coo-cpu", REAL[5]], indirect=True)
def test_every_shape_and_type(kind, rng, dtype):
    for shape in (20, 20), (30, 20), (20, 30):
        A, b = example(rng, *shape, dtype), rng.standard_normal(shape[0]).astype(dtype)
        assert_close(kind.down(sparse.lstsq(kind.matrix(A), kind.up(b)).x), sparse.lstsq(A, b).x)
    A = sp.hstack([A, sp.eye_array(20, dtype=dtype)], format="csr")
    assert_close(A @ kind.down(sparse.lstsq(kind.matrix(A), kind.up(b), min_norm=False).x), b)


def test_new_values_in_any_pattern(kind, rng):
    A, b = example(rng), rng.standard_normal(30)
    fewer, more = sp.triu(A, format="csr"), A + example(rng)
    with sparse.lu_factor(kind.matrix(A)) as f:
        f.refactor(kind.up(2 * A.asformat(kind.format).data))
        assert_close(kind.down(f.solve(kind.up(b))), np.linalg.solve(2 * A.toarray(), b))
        with pytest.raises(ValueError, match="outside the pattern"):
            f.refactor(kind.matrix(more), reanalyze=False)
        for other in 3 * A, fewer, more, A:
            f.refactor(kind.matrix(other))
            assert_close(kind.down(f.solve(kind.up(b))), np.linalg.solve(other.toarray(), b))
        assert_close(pickle.loads(pickle.dumps(f)).solve(b), np.linalg.solve(A.toarray(), b))


@pytest.mark.parametrize("kind", REAL, indirect=True)
def test_a_sparse_b_gives_its_own_kind(kind, rng):
    A, B = example(rng), sp.eye_array(30, 3, format="csr")
    X, sides = np.linalg.solve(A.toarray(), B.toarray()), kind.matrix(B)
    for found in sparse.spsolve(kind.matrix(A), sides), sparse.factor(A).solve(sides):
        assert_close(kind.dense(found), X)
    assert_close(kind.down(sparse.lstsq(A, sides).x), X)
    assert_close(kind.down(sparse.spsolve(A, kind.matrix(B[:, :1]))), X[:, 0])
    assert_close(sparse.spsolve(kind.matrix(A), B).toarray(), X)


@pytest.mark.parametrize("kind", ["jax-coo-cpu", REAL[-1]], indirect=True)
def test_the_padding_and_duplicates_of_jax(kind):
    from jax.experimental.sparse import BCOO

    values, places = (
        np.array([1.0, np.nan, 4, 1, 1, 7]),
        np.array([[1, 1], [2, 2], [0, 0], [1, 1], [0, 1], [2, 0]]),
    )
    with sparse.factor(BCOO((kind.up(values), kind.up(places)), shape=(2, 2))) as first:
        for f in first, pickle.loads(pickle.dumps(first)):
            assert_close(f.solve(np.array([5.0, 2])), np.ones(2))
            f.refactor(kind.up(values / 2))
            assert_close(f.solve(np.array([5.0, 2])), np.full(2, 2.0))


def test_bad_matrices_are_named(kind, rng):
    A = example(rng).asformat(kind.format)
    A.data[3] = np.inf
    with pytest.raises(ValueError, match="A must not contain infs"):
        sparse.factor(kind.matrix(A))
    with pytest.raises(cs.SingularMatrixError):
        sparse.spsolve(kind.matrix(sp.csr_array(np.ones((2, 2)))), np.ones(2))
    if kind.format != "coo":
        A.indices[5] = 30
        with pytest.raises(ValueError, match="30"):
            sparse.analyze(kind.matrix(A))


@pytest.mark.parametrize("method", ["auto", "lu", "qr"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_the_pattern_crosses_once_and_the_values_never(stand_in, rng, method, symmetric):
    A = example(rng, 300, 300, symmetric=symmetric) + 40 * sp.eye_array(300)
    given, b = StrictMatrix(A), DLPackArray.up(np.ones(300))
    stand_in.downloaded = 0
    with sparse.factor(given, method=method) as f:
        for scale in 2, 3:
            f.refactor(StrictMatrix(scale * A))
            x = f.solve(b)
        f.analysis.factor(given).close()
    assert StrictIndices.downloads == 2
    assert stand_in.downloaded < A.data.nbytes / 20
    assert_close(3 * A @ DLPackArray.down(x), np.ones(300))


@pytest.mark.parametrize("kind", ["strict-csr-gpu", REAL[5]], indirect=True)
def test_the_gpu_finds_the_symmetry_that_the_host_does(kind, rng, dtype):
    half = sp.random_array((700, 700), density=0.01, rng=rng, dtype=dtype)
    eye, corner = sp.eye_array(700, dtype=dtype), sp.coo_array(([1], ([650], [3])), (700, 700), dtype)
    definite = half + half.conj().T + 30 * eye
    for A in definite, -definite, half + half.T + 30 * eye, definite + corner, half + 30 * eye:
        assert sparse.analyze(kind.matrix(A), method="auto").method == sparse.analyze(A, method="auto").method
    negative = definite - sp.coo_array(([99], ([612], [612])), (700, 700), dtype)
    for A, cause in (definite + corner, r"entry \(650, 3\)"), (negative, "column 612"):
        with pytest.raises(ValueError, match=cause):
            sparse.cho_factor(kind.matrix(A))


def test_indices_that_change_in_place_are_noticed(stand_in):
    given = StrictMatrix(sp.csr_array(np.diag([1.0, 2])))
    with sparse.lu_factor(given) as f:
        given.indices.array[:] = 1, 0
        f.refactor(given)
        assert_close(f.solve(np.array([3.0, 2])), np.array([1.0, 3]))


def test_the_call_stays_on_the_gpu_of_its_matrix(stand_in, rng):
    A = example(rng)
    assert sparse.factor(StrictMatrix(A, 1)).device == "cuda:1"
    with pytest.raises(ValueError, match="cannot run on device='cpu'"):
        sparse.factor(StrictMatrix(A), device="cpu")
    with pytest.raises(ValueError, match="A is on cuda:1 and b is on cuda:0"):
        sparse.spsolve(StrictMatrix(A, 1), DLPackArray.up(np.ones(30)))
    with pytest.raises(ValueError, match="factors are on cpu"):
        sparse.factor(A, device="cpu").refactor(StrictMatrix(A))


def test_faults(stand_in, rng):
    A, b = example(rng, 6, 6), np.ones(6)
    given = StrictMatrix(A.tocsc())
    assert sweep(stand_in, lambda: sparse.spsolve(given, b), lambda x: assert_close(A @ x, b)) > 20
