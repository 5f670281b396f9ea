"""Dense LU and sparse QR solves for NumPy arrays on NVIDIA GPUs, with SciPy's interface.

Importing the package loads neither CUDA, NumPy nor SciPy: each name loads what it needs on first use.
"""

from __future__ import annotations

import importlib
import os

__version__ = "0.1.0"

from ._errors import CPUFallbackWarning, CUDAError, CUDAUnavailableError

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
    from . import cusolver, sparse
    from ._dense import det, inv, lu, lu_factor, lu_solve, slogdet, solve
    from ._devices import Device, MemoryInfo, devices, free_memory, memory_info
    from ._diagnosis import show_config
    from ._findings import SingularMatrixError
    from ._jobs import SlogdetResult
    from ._lu import LU

_HOMES = {
    **dict.fromkeys(("det", "inv", "lu", "lu_factor", "lu_solve", "slogdet", "solve"), "_dense"),
    **dict.fromkeys(("Device", "MemoryInfo", "devices", "free_memory", "memory_info"), "_devices"),
    "show_config": "_diagnosis",
    "SingularMatrixError": "_findings",
    "SlogdetResult": "_jobs",
    "LU": "_lu",
    "cusolver": "cusolver",
    "sparse": "sparse",
}
_NEED_NUMPY = ("_dense", "_findings", "_jobs", "_lu", "sparse")

__all__ = [
    "LU",
    "CPUFallbackWarning",
    "CUDAError",
    "CUDAUnavailableError",
    "Device",
    "MemoryInfo",
    "SingularMatrixError",
    "SlogdetResult",
    "cusolver",
    "det",
    "devices",
    "free_memory",
    "inv",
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
        if _HOMES[name] in _NEED_NUMPY:
            importlib.import_module("cusolvepy._numpy_guard")
        home = importlib.import_module(f"cusolvepy.{_HOMES[name]}")
        value = globals()[name] = home if _HOMES[name] == name else getattr(home, name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
