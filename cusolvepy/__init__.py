"""Dense and sparse direct solves for NumPy arrays on NVIDIA GPUs, with SciPy's interface.

Importing the package loads neither CUDA, NumPy nor SciPy: each name loads what it needs on first use.
"""

from __future__ import annotations

import importlib
import os

__version__ = "0.2.0"

from cusolvepy._errors import CPUFallbackWarning, CUDAError, CUDAUnavailableError

try:
    importlib.import_module("cusolvepy._core")
except ModuleNotFoundError as error:
    _folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if os.path.exists(os.path.join(_folder, "setup.py")):
        _cure = (
            f"Python found the source folder in {_folder}, which is not built for this interpreter and "
            "hides any installed copy. Run `pip install -e .` there, or start Python from another folder."
        )
    else:
        _cure = "Reinstall it for this interpreter."
    raise ImportError(f"cusolvepy's compiled part is missing. {_cure}") from error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cusolvepy import cusolver, sparse
    from cusolvepy._dense.cholesky import Cholesky, cho_factor, cho_solve, cholesky
    from cusolvepy._dense.functions import det, inv, lu, lu_factor, lu_solve, slogdet, solve
    from cusolvepy._dense.least_squares import lstsq
    from cusolvepy._dense.lu import LU
    from cusolvepy._results import SlogdetResult
    from cusolvepy._runtime.devices import Device, MemoryInfo, devices, free_memory, memory_info
    from cusolvepy._runtime.diagnosis import show_config
    from cusolvepy._trouble import NotPositiveDefiniteError, SingularMatrixError

_HOMES = {
    **dict.fromkeys(("det", "inv", "lu", "lu_factor", "lu_solve", "slogdet", "solve"), "_dense.functions"),
    **dict.fromkeys(("Device", "MemoryInfo", "devices", "free_memory", "memory_info"), "_runtime.devices"),
    "show_config": "_runtime.diagnosis",
    **dict.fromkeys(("NotPositiveDefiniteError", "SingularMatrixError"), "_trouble"),
    "SlogdetResult": "_results",
    "LU": "_dense.lu",
    **dict.fromkeys(("Cholesky", "cho_factor", "cho_solve", "cholesky"), "_dense.cholesky"),
    "lstsq": "_dense.least_squares",
    "cusolver": "cusolver",
    "sparse": "sparse",
}
_NEED_NUMPY = ("_dense", "_results", "_trouble", "sparse")

__all__ = [
    "LU",
    "CPUFallbackWarning",
    "CUDAError",
    "CUDAUnavailableError",
    "Cholesky",
    "Device",
    "MemoryInfo",
    "NotPositiveDefiniteError",
    "SingularMatrixError",
    "SlogdetResult",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cusolver",
    "det",
    "devices",
    "free_memory",
    "inv",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "memory_info",
    "show_config",
    "slogdet",
    "solve",
    "sparse",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cusolvepy' has no attribute {name!r}")
        if _HOMES[name].startswith(_NEED_NUMPY):
            importlib.import_module("cusolvepy._numpy_guard")
        home = importlib.import_module(f"cusolvepy.{_HOMES[name]}")
        value = globals()[name] = home if _HOMES[name] == name else getattr(home, name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
