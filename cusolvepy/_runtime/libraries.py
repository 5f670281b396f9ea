"""Finding the NVIDIA driver and one consistent set of CUDA libraries, and loading _cuda on top of them."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from cusolvepy import _core
from cusolvepy._errors import CUDAUnavailableError

DRIVER = "libcuda.so.1"
MAJOR = _core.cuda_version // 1000
_OLDEST_DRIVER = {12: 525, 13: 580}
# Each after those that it needs. Both majors call their cuSPARSE by one name.
SONAMES = {
    "nvjitlink": f"libnvJitLink.so.{MAJOR}",
    "cublasLt": f"libcublasLt.so.{MAJOR}",
    "cublas": f"libcublas.so.{MAJOR}",
    "cusparse": "libcusparse.so.12",
    "cusolver": f"libcusolver.so.{MAJOR - 1}",
}
_INSTALL = f"run `pip install 'cusolvepy[cu{MAJOR}]'`, or set CUDA_HOME to a CUDA {MAJOR} toolkit"


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def require_build() -> None:
    if not MAJOR:
        raise CUDAUnavailableError(
            "this cusolvepy was built without CUDA: reinstall it with CUSOLVEPY_CUDA unset, and with "
            "--no-cache-dir so that pip builds it again"
        )


def driver_version() -> int:
    """The newest CUDA that the driver serves. It does not start CUDA."""
    require_build()
    needed = f"driver {_OLDEST_DRIVER[MAJOR]} or newer"
    try:
        version = _core.driver_version(DRIVER)
    except OSError as error:
        raise CUDAUnavailableError(
            f"no NVIDIA driver was found ({error}): install {needed}; in a container, also pass it a GPU "
            "(docker run --gpus all)"
        ) from None
    if version == 0:
        raise CUDAUnavailableError(
            f"no NVIDIA driver was found: {_core.load_library(DRIVER)} is only a stub. Take its folder off "
            f"LD_LIBRARY_PATH, and install {needed}"
        )
    if version // 1000 < MAJOR:
        raise CUDAUnavailableError(
            f"the NVIDIA driver is too old: it serves CUDA {dotted(version)}, and cusolvepy was built "
            f"with CUDA {dotted(_core.cuda_version)}. Install {needed}"
            + (", or rebuild with CUDA_HOME set to a CUDA 12 toolkit" if version // 1000 == 12 else "")
        )
    return version


def loaded() -> dict[str, str]:
    """The path of each library that the process already has. The dynamic loader will use no other."""
    paths = {}
    for name, soname in SONAMES.items():
        try:
            paths[name] = _core.load_library(soname, True)
        except OSError:
            continue
    return paths


def _homes() -> Iterator[list[str]]:
    """Groups of folders that may each hold a whole set, best first."""
    if chosen := os.environ.get("CUSOLVEPY_CUDA_LIBRARIES"):
        yield chosen.split(os.pathsep)
        return
    if "cublas" in (present := loaded()):
        yield [os.path.dirname(path) for path in present.values()]
    # Wheels come before toolkits because PyTorch, if it is imported later, will insist on its own.
    for entry in sys.path:
        parts = ("cu13",) if MAJOR == 13 else ("nvjitlink", "cublas", "cusparse", "cusolver")
        yield [os.path.join(entry, "nvidia", part, "lib") for part in parts]
    roots = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    for folder in filter(None, os.environ.get("PATH", "").split(os.pathsep)):
        if os.path.exists(nvcc := os.path.join(folder, "nvcc")):
            roots.append(os.path.dirname(os.path.dirname(os.path.realpath(nvcc))))
    for root in filter(None, [*roots, f"/usr/local/cuda-{MAJOR}", "/usr/local/cuda", "/opt/cuda"]):
        yield [os.path.join(root, "lib64"), os.path.join(root, "lib")]


def _choose() -> dict[str, str]:
    for folders in _homes():
        paths = {
            name: path
            for folder in reversed(folders)
            for name, soname in SONAMES.items()
            if os.path.exists(path := os.path.join(folder, soname))
        }
        if len(paths) == len(SONAMES):
            return paths
        if chosen := os.environ.get("CUSOLVEPY_CUDA_LIBRARIES"):
            missing = ", ".join(soname for name, soname in SONAMES.items() if name not in paths)
            raise CUDAUnavailableError(
                f"a CUDA library is missing: CUSOLVEPY_CUDA_LIBRARIES={chosen} has no {missing}. "
                f"Correct it, or unset it and {_INSTALL}"
            )
    return SONAMES  # left to the dynamic loader's own search


def _explain(error: Exception) -> CUDAUnavailableError:
    if "undefined symbol" in str(error) or "version `" in str(error):
        paths = "".join(f"\n  {path}" for path in loaded().values())
        return CUDAUnavailableError(
            f"the CUDA libraries are of mixed or old versions ({error}). cusolvepy was built with CUDA "
            f"{dotted(_core.cuda_version)}. Take other CUDA folders off LD_LIBRARY_PATH and LD_PRELOAD, "
            "use cusolvepy before a library that brings an older CUDA, or set CUSOLVEPY_CUDA_LIBRARIES to "
            f"one whole set. Loaded so far:{paths or ' none'}"
        )
    return CUDAUnavailableError(f"a CUDA library is missing ({error}): {_INSTALL}")


def load_extension() -> ModuleType:
    """Loads the libraries and _cuda. That needs no driver and does not start CUDA."""
    require_build()
    try:
        present, paths = loaded(), _choose()
        for name in SONAMES:
            if name not in present:
                _core.load_library(paths[name])
        return importlib.import_module("cusolvepy._cuda")
    except (OSError, ImportError) as error:
        raise _explain(error) from None
