"""Reading the arrays that callers pass, on the host or a GPU, and where a call on them must run."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._gpu.array import DeviceArray, Home
from cusolvepy._gpu.exchange import borrow, borrow_plain
from cusolvepy._gpu.libraries import library_of
from cusolvepy._runtime.devices import Place, choose, name_of

_MOST_AXES = 64  # NumPy's


def _hides_entries(value: Any, masked: Any, depth: int = 0) -> bool:
    """Whether it has masked entries, at any depth of lists. NumPy would drop their masks."""
    if not isinstance(value, list | tuple):
        return bool(masked.is_masked(value))
    nested = any(issubclass(kind, list | tuple | masked.MaskedArray) for kind in set(map(type, value)))
    return nested and depth < _MOST_AXES and any(_hides_entries(part, masked, depth + 1) for part in value)


def _is_sparse_in_its_library(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return value.layout is not torch.strided
    return type(value).__module__.startswith(("cupyx.scipy.sparse", "jax.experimental.sparse"))


def as_array(value: Any, name: str) -> Any:
    """An ndarray, or a `DeviceArray` that stands in for one."""
    if type(value) is np.ndarray or type(value) is DeviceArray:
        return value
    library = library_of(value)
    if library and (plain := library.describe(value)):
        return borrow_plain(value, name, library, plain)
    sparse, masked = sys.modules.get("scipy.sparse"), sys.modules.get("numpy.ma")
    if sparse and sparse.issparse(value):
        raise TypeError(f"{name} is sparse: use cusolvepy.sparse, or pass {name}.toarray()")
    if hasattr(value, "to_scipy_sparse"):
        raise TypeError(f"{name} is sparse: use cusolvepy.sparse, or pass {name}.todense()")
    if _is_sparse_in_its_library(value):
        raise TypeError(f"{name} is sparse: use cusolvepy.sparse, or pass a dense array")
    if masked and _hides_entries(value, masked):
        raise ValueError(f"{name} has masked entries, which a solve cannot leave out")
    if getattr(value, "requires_grad", False) is True:
        raise ValueError(
            f"{name} requires a gradient, which this call does not compute: pass {name}.detach()"
        )
    try:
        borrowed = borrow(value, name)
        return np.asarray(value) if borrowed is None else borrowed
    except BufferError as error:
        raise TypeError(f"{name} cannot be read as a strided array on one device: {error}") from None


def _where(array: Array) -> str:
    return f"on {name_of(array.home.place)}" if isinstance(array, DeviceArray) else "on the host"


def common_home(**arrays: Any) -> Home | None:
    """That of the last array that is given. All must be on the host, or all on one GPU."""
    homes = [
        array.home if type(array) is DeviceArray else None for array in arrays.values() if array is not None
    ]
    last = homes[-1] if homes else None
    for home in homes:
        if (home and home.place) != (last and last.place):
            places = (f"{name} is {_where(array)}" for name, array in arrays.items() if array is not None)
            raise ValueError(f"{' and '.join(places)}: move them to one device")
    return last


def require_device(device: str | None, actual: str, subject: str) -> None:
    """A `device` argument must not contradict where something already is."""
    if device not in (None, "auto", actual, actual.partition(":")[0]):
        raise ValueError(f"{subject} on {actual}, so the call cannot run on device={device!r}")


def place_for(home: Home | None, device: str | None, gpu_is_faster: bool) -> Place:
    """GPU arrays stay on their GPU, and for host arrays `device` chooses."""
    if home is None:
        return choose(device, gpu_is_faster)
    if device is not None:
        require_device(device, name_of(home.place), "the arrays are")
    return home.place


def require_reachable(array: Array, name: str, place: Place) -> None:
    """Factors at `place` take host arrays, and those on their own GPU."""
    if isinstance(array, DeviceArray) and array.home.place != place:
        raise ValueError(
            f"{name} is {_where(array)}, but the factors are on {name_of(place)}: "
            f'move {name}, or factor with device="{name_of(array.home.place)}"'
        )
