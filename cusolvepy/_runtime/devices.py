"""Choosing where a call runs, and asking about devices and memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from cusolvepy import _core
from cusolvepy._errors import CPUFallbackWarning, CUDAError, CUDAUnavailableError, warn
from cusolvepy._runtime import libraries

# A backend's plugin and a device's number there.
Place = tuple[object, int]

CURRENT = -1
HOST: Place = (_core.cpu_plugin, 0)
_OLDEST_CAPABILITY = (8, 0)
# What free_memory empties first.
CACHES: list[Callable[[], None]] = []


class Device(NamedTuple):
    device: str
    name: str
    compute_capability: tuple[int, int]
    total_memory: int


class MemoryInfo(NamedTuple):
    total: int
    free: int
    used: int
    cached: int


Device.__module__ = MemoryInfo.__module__ = "cusolvepy"  # which pickles record


class _Known:
    """What has been learnt so far in this interpreter."""

    def __init__(self) -> None:
        self.plugin: object = None
        self.lapack_bound = False
        self.forget_verdict()

    def forget_verdict(self) -> None:
        self.has_cuda = True  # until it fails to start
        self.usable: dict[int, bool] = {}  # by the number of each GPU that "auto" has tried


_known = _Known()
os.register_at_fork(after_in_child=lambda: _known.forget_verdict())


def gpu(ordinal: int = CURRENT) -> Place:
    if _known.plugin is None:
        libraries.driver_version()
        _known.plugin = libraries.load_extension().plugin
    return _known.plugin, ordinal


def cpu() -> Place:
    if not _known.lapack_bound:
        from scipy.linalg import cython_blas, cython_lapack

        width = getattr(cython_lapack, "_blas_int_size", lambda: 4)()
        if width != 4:
            raise ImportError(
                f"this SciPy's LAPACK has {8 * width}-bit integers, and the CPU backend needs 32-bit ones: "
                'install SciPy from PyPI or conda-forge, or pass device="cuda"'
            )
        _core.bind_lapack({**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__})
        _known.lapack_bound = True
    return HOST


def _try_gpu(ordinal: int) -> None:
    """A GPU that is listed may still be too old, or held by another process in exclusive mode."""
    name, capability, _ = _core.describe(gpu(ordinal))
    if capability < _OLDEST_CAPABILITY:
        raise CUDAUnavailableError(
            f"cuda:{ordinal} ({name}) has compute capability {capability[0]}.{capability[1]}, and cusolvepy "
            "needs 8.0 or newer"
        )
    _core.visit(gpu(ordinal))


def _gpu_or_cpu() -> Place:
    ordinal = None
    try:
        ordinal = _core.current_device(gpu()) if _known.has_cuda else None
        if ordinal is not None and ordinal not in _known.usable:
            _try_gpu(ordinal)
            _known.usable[ordinal] = True
    except CUDAUnavailableError as error:
        if ordinal is None:
            _known.has_cuda = False
        else:
            _known.usable[ordinal] = False
        warn(CPUFallbackWarning(f'using the CPU, because {error}. Pass device="cpu" to choose it quietly.'))
    return gpu(ordinal) if ordinal is not None and _known.usable[ordinal] else cpu()


def choose(device: str | None, gpu_is_faster: bool) -> Place:
    """The place that a `device` argument names. `gpu_is_faster` must depend on the problem alone."""
    name = os.environ.get("CUSOLVEPY_DEVICE") or "auto" if device is None else device
    if name == "auto":
        return _gpu_or_cpu() if gpu_is_faster else cpu()
    if name == "cpu":
        return cpu()
    if name == "cuda":
        return gpu()
    if isinstance(name, str) and name.startswith("cuda:") and name[5:].isdecimal() and len(name) < 12:
        return gpu(int(name[5:]))
    source = "CUSOLVEPY_DEVICE" if device is None else "device"
    kind = ValueError if isinstance(name, str) else TypeError
    raise kind(f'{source} must be "auto", "cpu", "cuda" or "cuda:N", not {name!r}')


def choose_gpu(device: str | None, what: str) -> Place:
    """The same, for a routine that has no CPU form, and so takes "auto" to mean "cuda"."""
    name = os.environ.get("CUSOLVEPY_DEVICE") or "auto" if device is None else device
    if name == "cpu":
        source = 'device="cpu"' if device else "CUSOLVEPY_DEVICE=cpu"
        raise ValueError(f"{what} runs only on a GPU, but was called with {source}")
    return gpu() if name == "auto" else choose(device, True)


def name_of(place: Place) -> str:
    """What an object's `.device` says."""
    return "cpu" if place[0] is HOST[0] else f"cuda:{place[1]}"


def _list_devices() -> list[Device]:
    count = _core.device_count(gpu())
    return [Device(f"cuda:{ordinal}", *_core.describe(gpu(ordinal))) for ordinal in range(count)]


def devices() -> list[Device]:
    """The GPUs that this process sees, or an empty list; `show_config` says why there are none.

    Each is a named tuple `(device, name, compute_capability, total_memory)`. Asking starts CUDA, which then
    does not work in children forked later.
    """
    try:
        return _list_devices()
    except CUDAError:
        return []


def memory_info(device: str | None = None) -> MemoryInfo:
    """The named tuple `(total, free, used, cached)`, in bytes, for the device that large problems would use.

    `total` and `free` are the whole device's. `used` is held by our factor objects, buffers and running
    calls, and `cached` is kept for later calls until `free_memory`.
    """
    return MemoryInfo(*_core.memory_info(choose(device, True)))


def free_memory() -> None:
    """Gives back the cached memory, idle library handles and transfer buffers of every device."""
    for empty in CACHES:
        empty()
    _core.free_memory()
