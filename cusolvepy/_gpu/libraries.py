"""What we use of each library of GPU arrays, beyond the protocols that they share."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, FLOATING
from cusolvepy._gpu.layout import Layout, Shape
from cusolvepy._gpu.operands import LEGACY_STREAM


class Plain(NamedTuple):
    """A floating array, with the number of its dtype and the stream that is current for its GPU."""

    layout: Layout
    code: int
    ordinal: int
    stream: int


class Library(NamedTuple):
    copy: Callable[[Any], Any]  # makes one of its arrays from a DLPack exporter
    on: Callable[[int], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext  # a GPU is current
    # A small part of the time that an export takes. It gives None for an array that needs one.
    describe: Callable[[Any], Plain | None] = lambda array: None
    # A new array in C order that we may write, by shape, dtype number and GPU, and its address; or None.
    empty: Callable[[Shape, int, int], tuple[Any, int] | None] = lambda shape, code, ordinal: None
    stream: Callable[[int], int] = lambda ordinal: LEGACY_STREAM  # the current one of a GPU


def _cupy(cupy: Any) -> Library:
    def stream(ordinal: int) -> int:
        return cupy.cuda.get_current_stream(ordinal).ptr or LEGACY_STREAM

    def describe(array: Any) -> Plain | None:
        code, data = CODES.get(array.dtype), array.data
        if code is None:
            return None
        return Plain(
            Layout(data.ptr, array.shape, array.strides), code, data.device_id, stream(data.device_id)
        )

    def empty(shape: Shape, code: int, ordinal: int) -> tuple[Any, int]:
        with cupy.cuda.Device(ordinal):
            array = cupy.empty(shape, FLOATING[code])
        return array, array.data.ptr

    return Library(lambda lent: cupy.from_dlpack(lent).copy(), cupy.cuda.Device, describe, empty, stream)


def _torch(torch: Any) -> Library:
    dtypes = [getattr(torch, dtype.name) for dtype in FLOATING]
    codes = {dtype: code for code, dtype in enumerate(dtypes)}

    def stream(ordinal: int) -> int:
        # What Triton and PyTorch's compiler call. torch.cuda.current_stream takes many times as long.
        return torch._C._cuda_getCurrentRawStream(ordinal) or LEGACY_STREAM

    def describe(tensor: Any) -> Plain | None:
        if type(tensor) is not torch.Tensor or not tensor.is_cuda or tensor.layout is not torch.strided:
            return None
        code = codes.get(tensor.dtype)
        if code is None or tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
            return None
        size, ordinal = FLOATING[code].itemsize, tensor.get_device()
        strides = tuple([stride * size for stride in tensor.stride()])
        return Plain(Layout(tensor.data_ptr(), tuple(tensor.shape), strides), code, ordinal, stream(ordinal))

    def empty(shape: Shape, code: int, ordinal: int) -> tuple[Any, int]:
        tensor = torch.empty(shape, dtype=dtypes[code], device=ordinal)
        return tensor, tensor.data_ptr()

    return Library(lambda lent: torch.from_dlpack(lent).clone(), torch.cuda.device, describe, empty, stream)


def _jax(jax: Any) -> Library:
    def layout_of(array: Any, size: int) -> Layout:
        """JAX names no stream of its own, but an export makes the one that we name wait for the array."""
        address, _, shape, strides = _core.read_dlpack(array.__dlpack__(stream=LEGACY_STREAM))
        if strides is None:
            return Layout.packed(address, shape, size)
        return Layout(address, shape, tuple([stride * size for stride in strides]))

    def describe(array: Any) -> Plain | None:
        code = CODES.get(array.dtype)
        if code is None or array.is_deleted():
            return None
        device, *others = array.devices()
        if others or device.platform != "gpu":
            return None
        return Plain(layout_of(array, FLOATING[code].itemsize), code, device.local_hardware_id, LEGACY_STREAM)

    @functools.lru_cache(maxsize=256)
    def maker(shape: Shape, code: int, ordinal: int) -> Callable[[], Any]:
        """Each run has a buffer of its own. Compiled ahead, it runs even while the caller is being traced."""
        (device,) = (own for own in jax.local_devices(backend="gpu") if own.local_hardware_id == ordinal)
        there = jax.sharding.SingleDeviceSharding(device)
        program = jax.jit(lambda: jax.numpy.empty(shape, FLOATING[code]), out_shardings=there)
        compiled: Callable[[], Any] = program.lower().compile()
        return compiled

    def empty(shape: Shape, code: int, ordinal: int) -> tuple[Any, int] | None:
        if jax.config.jax_disable_jit or jax.dtypes.canonicalize_dtype(FLOATING[code]) != FLOATING[code]:
            return None
        array = maker(shape, code, ordinal)()
        return array, layout_of(array, FLOATING[code].itemsize).address

    return _by_namespace(jax.numpy)._replace(describe=describe, empty=empty)


def _by_namespace(names: Any) -> Library:
    return Library(lambda lent: names.asarray(names.from_dlpack(lent), copy=True))


# By the class of an array.
KNOWN: dict[type, Library | None] = dict.fromkeys((np.ndarray, list, tuple))
_MAKERS = {"cupy": ("ndarray", _cupy), "torch": ("Tensor", _torch), "jax": ("Array", _jax)}


@functools.cache
def _library(module: Any) -> Library:
    return _MAKERS[module.__name__][1](module)


def library_of(value: Any) -> Library | None:
    kind = type(value)
    if kind in KNOWN:
        return KNOWN[kind]
    jax = sys.modules.get("jax")
    if jax and isinstance(value, jax.core.Tracer):
        return None
    for name, (base, _) in _MAKERS.items():
        if (module := sys.modules.get(name)) and isinstance(value, getattr(module, base)):
            return KNOWN.setdefault(kind, _library(module))
    if hasattr(value, "__array_namespace__") and hasattr(value, "__dlpack__"):
        return _by_namespace(value.__array_namespace__())
    return None
