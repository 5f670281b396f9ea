"""One suite over every backend.

A test that takes `device` runs on the CPU, the strict backend and CUDA; one that takes `gpu` on the last two;
and `cuda` or `strict` on that one alone. On the strict backend the device is spelt "cuda" too.
"""

import collections
import functools
import os
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from backends import CAPACITY, Strict, build_strict
from gpu_arrays import ON_CUDA, ON_STRICT
from hypothesis import HealthCheck, settings

import cusolvepy as cs
from cusolvepy._runtime import devices
from cusolvepy.sparse import _engine, _factors
from cusolvepy.sparse._elimination.engine import SquareTree

pytest_plugins = ["figures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[
        HealthCheck.function_scoped_fixture,
        HealthCheck.too_slow,
        HealthCheck.differing_executors,
    ],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-cuda", action="store_true", help="fail, not skip, the tests that need a GPU")


def pytest_configure(config):
    os.environ.pop("CUSOLVEPY_DEVICE", None)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of a GPU
    build_strict()


def pytest_collection_modifyitems(items):
    for item in items:
        backends = getattr(item, "callspec", None) and item.callspec.params.values()
        if "cuda" in item.fixturenames or any(
            isinstance(value, str) and value == "cuda" for value in backends or ()
        ):
            item.add_marker("on_cuda")


def pytest_terminal_summary(terminalreporter):
    """One line on the skipped tests, by their cause."""
    causes = collections.Counter()
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if missing := re.match(r"could not import '(\w+)", reason):
            causes[f"for want of {missing[1]}"] += 1
        else:
            causes["for want of a GPU" if reason.startswith("no GPU") else "for other reasons"] += 1
    if causes:
        counts = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
        terminalreporter.line(f"Skipped {counts}. The option -rs lists them.")


@functools.cache
def why_no_cuda():
    try:
        devices._list_devices()
    except cs.CUDAError as error:
        return str(error)
    return None


@pytest.fixture
def need_gpu_machine(request):
    """Skips for want of something that a GPU machine has, or with --require-cuda fails."""
    return pytest.fail if request.config.getoption("--require-cuda") else pytest.skip


@pytest.fixture
def cuda(need_gpu_machine):
    if reason := why_no_cuda():
        need_gpu_machine(f"no GPU: {reason}")
    return "cuda"


@pytest.fixture(scope="session")
def strict_backend():
    devices.cpu()  # it borrows the CPU backend's LAPACK
    return Strict(build_strict())


@pytest.fixture
def strict(strict_backend, request):
    why_no_cuda()
    known = dict(vars(devices._known))
    strict_backend.install()
    strict_backend.seed = zlib.crc32(request.node.nodeid.encode())
    strict_backend.calls()
    yield strict_backend
    vars(devices._known).update(known)
    strict_backend.countdown = strict_backend.vendor_status = 0
    strict_backend.current = strict_backend.old = strict_backend.busy = 0
    strict_backend.singularity = -1
    strict_backend.capacity = CAPACITY
    strict_backend.check()


@pytest.fixture
def small_strict(strict, monkeypatch):
    """The strict backend as a device of 32 MiB, on which small jobs take several steps."""
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "2")  # each transfer thread takes 4 MiB of it
    cs.free_memory()
    strict.module.reset()  # so that the device is described anew
    strict.capacity = 32 * 2**20
    yield strict
    cs.free_memory()
    strict.module.reset()


def use_backend(request):
    if request.param != "cpu":
        request.getfixturevalue(request.param)
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", "strict", "cuda"])
def device(request):
    return use_backend(request)


@pytest.fixture(params=["strict", "cuda"])
def gpu(request):
    return use_backend(request)


@pytest.fixture(params=[*ON_STRICT, *(pytest.param(name, marks=pytest.mark.on_cuda) for name in ON_CUDA)])
def library(request):
    """A library of GPU arrays: see gpu_arrays.py."""
    if request.param in ON_CUDA:
        return request.getfixturevalue("peer")(request.param)
    request.getfixturevalue("strict")
    return ON_STRICT[request.param]


@pytest.fixture
def peer(cuda, need_gpu_machine):
    """Gives a real one, by name."""

    def load(name):
        try:
            with warnings.catch_warnings(action="ignore"):  # the peer's own
                library = ON_CUDA[name]()
                library.up(np.ones(1))
        except (
            ImportError,
            RuntimeError,
            AssertionError,
        ) as error:  # the last is PyTorch's, built without CUDA
            need_gpu_machine(f"{name} cannot use the GPU: {error}")
        return library

    return load


@pytest.fixture(params=["cpu", "cuda"])
def jax_device(request):
    """JAX's default device."""
    if request.param == "cuda":
        request.getfixturevalue("peer")("jax")
    jax = pytest.importorskip("jax")
    with jax.default_device(device := jax.devices(request.param)[0]):
        yield device


@pytest.fixture
def backend(request):
    """Which backend the test's `device` or `gpu` is."""
    params = request.node.callspec.params
    return params.get("device") or params["gpu"]


@pytest.fixture(params=[np.float32, np.float64, np.complex64, np.complex128], ids=lambda kind: kind.__name__)
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def native_work(monkeypatch):
    """Counts the sparse analyses, the factorizations, and the columns solved for."""
    counts = collections.Counter()

    def count(kind, method, name, amount=lambda *arguments: 1):
        original = getattr(kind, method)

        def counted(*arguments, **options):
            counts[name] += amount(*arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(kind, method, counted)

    count(_engine.Tree, "__init__", "analyses")
    count(SquareTree, "__init__", "analyses")
    count(_engine.Site, "factor", "factorizations")
    count(_factors.Factors, "attempt", "columns", lambda factors, mode, b: b.shape[-1])
    return counts


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture(scope="session")
def matrix_folder():
    folder = os.environ.get("CUSOLVEPY_MATRICES")
    if not folder:
        pytest.skip("CUSOLVEPY_MATRICES does not name a folder of real matrices")
    assert Path(folder).is_dir(), f"CUSOLVEPY_MATRICES={folder} is not a folder"
    return Path(folder)


@pytest.fixture(scope="session")
def real_matrix(matrix_folder):
    """Reads NAME.mtx.gz as a CSR array."""

    def read(name):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of the class it returns
            return scipy.sparse.csr_array(scipy.io.mmread(matrix_folder / f"{name}.mtx.gz"))

    return read
