"""Importing, choosing a device, and explaining a broken installation."""

import os
import shutil
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
from backends import compile_c
from conftest import why_no_cuda

import cusolvepy as cs
from cusolvepy._runtime import devices, libraries

needs_cuda_build = pytest.mark.skipif(not libraries.MAJOR, reason="built with CUSOLVEPY_CUDA=0")
SOLVE_ON_CUDA = "import cusolvepy as cs; cs.solve([[1.0]], [1.0], device='cuda')"


def python(*arguments, cwd=None, **settings):
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def succeeds(code, **settings):
    status, output = python("-c", textwrap.dedent(code), **settings)
    assert status == 0, output


@pytest.mark.process
def test_import_starts_nothing_and_small_problems_stay_off_cuda():
    succeeds("""
        import sys, cusolvepy, cusolvepy.cusolver
        assert not {"numpy", "scipy", "ctypes", "cusolvepy._cuda"} & set(sys.modules)
        assert cusolvepy.solve([[2.0]], [4.0]) == 2
        maps = open("/proc/self/maps").read()
        assert "libcuda" not in maps and "libcublas" not in maps
    """)


@pytest.mark.process
def test_torch_and_jax_load_only_with_their_arrays():
    """Any attempt to import them shows, whether or not they are installed."""
    succeeds("""
        import sys, numpy as np, scipy.sparse as sp

        class Watch:
            def find_spec(name, *where):
                assert name not in ("torch", "jax", "jaxlib"), name

        sys.meta_path.insert(0, Watch)
        import cusolvepy as cs

        for module in (cs, cs.sparse):
            [getattr(module, name) for name in module.__all__]
        a, b = np.eye(2), np.ones(2)
        cs.solve(a, b), cs.cho_factor(a).solve(b), cs.lstsq(a, b), cs.free_memory()
        cs.sparse.spsolve(sp.csr_array(a), b), cs.sparse.lstsq(sp.csr_array(a), b)
        assert not [name for name in sys.modules if name.startswith("cusolvepy._autodiff.")]
    """)


@pytest.mark.process
@pytest.mark.parametrize(
    ("name", "other", "gradient"),
    [
        ("torch", "jax", "a = torch.eye(2, requires_grad=True); cs.solve(a, a[0]).sum().backward()"),
        ("jax", "torch", "jax.grad(lambda a: cs.solve(a, a[0]).sum())(jax.numpy.eye(2))"),
    ],
    ids=["torch", "jax"],
)
def test_neither_library_loads_the_other(name, other, gradient):
    pytest.importorskip(name)
    code = f"import sys, {name}, cusolvepy as cs; {gradient}; assert {other!r} not in sys.modules"
    succeeds(code)


@pytest.mark.process
def test_gpu_solve_needs_no_scipy(cuda):
    succeeds(SOLVE_ON_CUDA + "; import sys; assert 'scipy' not in sys.modules")


def test_every_public_name_loads():
    for module in (cs, cs.cusolver, cs.sparse):
        assert all(hasattr(module, name) for name in module.__all__)
    assert not hasattr(cs, "nothing")


@pytest.mark.process
def test_unbuilt_source_folder_explains_itself(tmp_path):
    shutil.copytree(Path(cs.__file__).parent, tmp_path / "cusolvepy", ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "setup.py").touch()
    status, output = python("-S", "-c", "import cusolvepy", cwd=tmp_path)
    assert status == 1
    assert "pip install -e ." in output


def test_auto_chooses_by_the_problem(strict, monkeypatch):
    assert cs.lu_factor(np.eye(64)).device == "cpu"
    assert cs.lu_factor(np.eye(600)).device == "cuda:0"
    assert cs.lu_factor(np.eye(64)).device == "cpu"
    assert cs.lu_factor(np.tile(np.eye(4), (20_000, 1, 1))).device == "cuda:0"
    monkeypatch.setenv("CUSOLVEPY_DEVICE", "cuda:1")
    assert cs.lu_factor(np.eye(2)).device == "cuda:1"
    assert cs.lu_factor(np.eye(2), device="cpu").device == "cpu"
    monkeypatch.setenv("CUSOLVEPY_DEVICE", "tpu")
    with pytest.raises(ValueError, match="CUSOLVEPY_DEVICE"):
        cs.det(np.eye(2))


@pytest.mark.parametrize(("fault", "cause"), [("old", "compute capability 7.5"), ("busy", "is busy")])
def test_auto_tries_the_gpu_that_it_would_use(strict, fault, cause):
    setattr(strict, fault, 0b01)
    with pytest.warns(cs.CPUFallbackWarning, match=cause):
        assert cs.lu_factor(np.eye(600)).device == "cpu"
    assert cs.lu_factor(np.eye(600)).device == "cpu"
    strict.current = 1
    assert cs.lu_factor(np.eye(600)).device == "cuda:1"


def test_device_that_does_not_exist(gpu):
    with pytest.raises(cs.CUDAUnavailableError, match="no cuda:99"):
        cs.det(np.eye(2), device="cuda:99")


def test_auto_warns_once_and_cuda_never_falls_back(monkeypatch):
    monkeypatch.setattr(devices, "_known", devices._Known())
    monkeypatch.setattr(libraries, "DRIVER", "libno-such-driver.so.1")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [cs.lu_factor(np.eye(600)).device for _ in range(2)] == ["cpu", "cpu"]
    assert [(warning.category, warning.filename) for warning in caught] == [(cs.CPUFallbackWarning, __file__)]
    cause = "no NVIDIA driver was found" if libraries.MAJOR else "built without CUDA"
    assert cause in str(caught[0].message)
    with pytest.raises(cs.CUDAUnavailableError, match=cause):
        cs.det(np.eye(2), device="cuda")
    assert cs.devices() == []


@pytest.mark.process
def test_lapack_with_wide_integers_is_refused():
    succeeds("""
        import numpy as np, pytest, scipy.linalg.cython_lapack, cusolvepy as cs

        scipy.linalg.cython_lapack._blas_int_size = lambda: 8
        for _ in range(2):
            with pytest.raises(ImportError, match="64-bit integers"):
                cs.det(np.eye(2), device="cpu")
    """)


def fake_library(folder, name, code=""):
    (folder / "fake.c").write_text(code)
    compile_c(folder / name, folder / "fake.c", f"-Wl,-soname,{name}")


def fake_driver(folder, version, status=0):
    fake_library(
        folder, "libcuda.so.1", f"int cuDriverGetVersion(int *v) {{ *v = {version}; return {status}; }}"
    )


def explanation(**settings):
    status, output = python("-c", SOLVE_ON_CUDA, **settings)
    assert status == 1
    return output[output.rindex("CUDAUnavailableError") :]


@needs_cuda_build
@pytest.mark.process
def test_old_driver_and_stub_are_explained(tmp_path):
    fake_driver(tmp_path, 11080)
    text = explanation(LD_LIBRARY_PATH=tmp_path)
    assert all(
        part in text
        for part in ("too old", "CUDA 11.8", f"built with CUDA {libraries.MAJOR}.", "Install driver 5")
    )
    fake_driver(tmp_path, 0, 34)
    assert f"{tmp_path}/libcuda.so.1 is only a stub" in explanation(LD_LIBRARY_PATH=tmp_path)


@needs_cuda_build
@pytest.mark.process
def test_missing_and_mismatched_libraries_are_explained(tmp_path):
    fake_driver(tmp_path, 99000)
    settings = {"LD_LIBRARY_PATH": tmp_path, "CUSOLVEPY_CUDA_LIBRARIES": tmp_path}
    text = explanation(**settings)
    assert all(part in text for part in ("is missing", libraries.SONAMES["cusolver"], "pip install"))
    for name in libraries.SONAMES.values():
        fake_library(tmp_path, name)
    text = explanation(**settings)
    assert all(part in text for part in ("undefined symbol", "mixed or old", f"{tmp_path}/libcusparse.so.12"))


@pytest.mark.process
def test_no_visible_gpu_is_explained(cuda):
    assert "CUDA_VISIBLE_DEVICES" in explanation(CUDA_VISIBLE_DEVICES="")


@pytest.mark.process
def test_diagnosis_lists_the_libraries_and_tests_itself():
    status, output = python("-m", "cusolvepy", "--require-cuda")
    assert status == (1 if why_no_cuda() else 0), output
    assert "cpu dense: ok" in output
    assert (why_no_cuda() or "cuda:0 csrlsvqr: ok") in output
    assert not libraries.MAJOR or all(f"  {name} " in output for name in libraries.SONAMES)
