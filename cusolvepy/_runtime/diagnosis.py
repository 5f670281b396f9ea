"""What is installed, and whether it works."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator
from importlib import metadata

from cusolvepy import __version__, _core
from cusolvepy._errors import CUDAError
from cusolvepy._runtime import devices, libraries


def _installed(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _build() -> Iterator[str]:
    libraries.require_build()
    yield f"built with CUDA {libraries.dotted(_core.cuda_version)}, whose runtime is linked in"
    extension = libraries.load_extension()
    versions = extension.versions()
    yield f"kernels for {extension.architectures}, and PTX for later GPUs"
    versions["cublasLt"] = versions["cublas"]  # they ship as one
    for name, path in libraries.loaded().items():
        yield f"{name} {versions.get(name, libraries.MAJOR)}: {os.path.realpath(path)}"


def _driver() -> Iterator[str]:
    version = libraries.dotted(libraries.driver_version())
    yield f"serves CUDA {version}: {os.path.realpath(_core.load_library(libraries.DRIVER))}"


def _gpus() -> Iterator[str]:
    for device, name, (major, minor), memory in devices._list_devices():
        yield f"{device}: {name}, compute capability {major}.{minor}, {memory / 2**30:.1f} GiB"


def _settings() -> Iterator[str]:
    for name, value in sorted(os.environ.items()):
        if name.startswith("CUSOLVEPY_") or name in ("CUDA_HOME", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"):
            yield f"{name}={value}"


def show_config() -> None:
    """Prints the versions, each CUDA library's path, the driver and the GPUs, or why they cannot be had."""
    print(f"cusolvepy {__version__}: {os.path.dirname(_core.__file__)}")
    print(f"Python {platform.python_version()}, NumPy {_installed('numpy')}, SciPy {_installed('scipy')}")
    sections: dict[str, Callable[[], Iterator[str]]] = {
        "Libraries": _build,
        "Driver": _driver,
        "Devices": _gpus,
        "Settings": _settings,
    }
    told = set()
    for title, lines in sections.items():
        print(title)
        try:
            for line in lines():
                print(f"  {line}")
        except CUDAError as error:
            print("  unavailable, as above" if str(error) in told else f"  unavailable: {error}")
            told.add(str(error))
