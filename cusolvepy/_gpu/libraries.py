"""What we use of each library of GPU arrays, beyond the protocols that they share."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from cusolvepy._arrays import FLOATING, DType
from cusolvepy._gpu.layout import Layout, Shape


class Plain(NamedTuple):
    """A floating array, with the stream that is current for its GPU."""

    layout: Layout
    dtype: DType
    ordinal: int
    stream: int


class Library(NamedTuple):
    copy: Callable[[Any], Any]  # makes one of its arrays from a DLPack exporter
    on: Callable[[int], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext  # a GPU is current
    # A small part of the time that an export takes. It gives None for an array that needs one.
    describe: Callable[[Any], Plain | None] = lambda array: None
    # Where its arrays may be written: a new one in C order on a GPU, its address, and the current stream.
    empty: Callable[[Shape, DType, int], tuple[Any, int, int]] | None = None


@functools.cache
def _cupy(cupy: Any) -> Library:
    def describe(array: Any) -> Plain | None:
        if array.dtype not in FLOATING:
            return None
        ordinal = array.data.device_id
        stream = cupy.cuda.get_current_stream(ordinal).ptr
        return Plain(Layout(array.data.ptr, array.shape, array.strides), array.dtype, ordinal, stream)

    def empty(shape: Shape, dtype: DType, ordinal: int) -> tuple[Any, int, int]:
        with cupy.cuda.Device(ordinal):
            array = cupy.empty(shape, dtype)
        return array, array.data.ptr, cupy.cuda.get_current_stream(ordinal).ptr

    return Library(lambda lent: cupy.from_dlpack(lent).copy(), cupy.cuda.Device, describe, empty)


@functools.cache
def _torch(torch: Any) -> Library:
    own_dtypes = {dtype: getattr(torch, dtype.name) for dtype in FLOATING}
    dtypes = {own: dtype for dtype, own in own_dtypes.items()}

    def describe(tensor: Any) -> Plain | None:
        dtype = dtypes.get(tensor.dtype)
        is_plain = type(tensor) is torch.Tensor and tensor.is_cuda and tensor.layout is torch.strided
        if dtype is None or not is_plain or tensor.is_conj() or tensor.is_neg():
            return None
        strides, ordinal = [stride * dtype.itemsize for stride in tensor.stride()], tensor.get_device()
        layout = Layout(tensor.data_ptr(), tuple(tensor.shape), tuple(strides))
        return Plain(layout, dtype, ordinal, torch.cuda.current_stream(ordinal).cuda_stream)

    def empty(shape: Shape, dtype: DType, ordinal: int) -> tuple[Any, int, int]:
        tensor = torch.empty(shape, dtype=own_dtypes[dtype], device=ordinal)
        return tensor, tensor.data_ptr(), torch.cuda.current_stream(ordinal).cuda_stream

    return Library(lambda lent: torch.from_dlpack(lent).clone(), torch.cuda.device, describe, empty)


def library_of(value: Any) -> Library | None:
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and isinstance(value, cupy.ndarray):
        return _cupy(cupy)
    if torch and isinstance(value, torch.Tensor):
        return _torch(torch)
    if hasattr(value, "__array_namespace__") and hasattr(value, "__dlpack__"):  # JAX's, among others
        names = value.__array_namespace__()
        return Library(lambda lent: names.asarray(names.from_dlpack(lent), copy=True))
    return None
