"""What we use of each library of GPU arrays, beyond the protocols that they share."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cusolvepy._arrays import FLOATING, DType
from cusolvepy._gpu.layout import Shape


class Plain(NamedTuple):
    """A floating array, with the stream that is current for its GPU. Strides count bytes."""

    address: int
    shape: Shape
    strides: Shape
    dtype: DType
    ordinal: int
    stream: int


class Library(NamedTuple):
    copy: Callable[[Any], Any]  # makes one of its arrays from a DLPack exporter
    on: Callable[[int], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext  # a GPU is current
    # A small part of the time that an export takes. It gives None for an array that needs one.
    describe: Callable[[Any], Plain | None] = lambda array: None
    empty: Callable[[Shape, DType, int], Any] | None = None  # on a GPU, where arrays may be written


@functools.cache
def _cupy(cupy: Any) -> Library:
    def describe(array: Any) -> Plain | None:
        if array.dtype not in FLOATING:
            return None
        ordinal = array.data.device_id
        stream = cupy.cuda.get_current_stream(ordinal).ptr
        return Plain(array.data.ptr, array.shape, array.strides, array.dtype, ordinal, stream)

    def empty(shape: Shape, dtype: DType, ordinal: int) -> Any:
        with cupy.cuda.Device(ordinal):
            return cupy.empty(shape, dtype)

    return Library(lambda lent: cupy.from_dlpack(lent).copy(), cupy.cuda.Device, describe, empty)


@functools.cache
def _torch(torch: Any) -> Library:
    dtypes = {getattr(torch, dtype.name): dtype for dtype in FLOATING}

    def describe(tensor: Any) -> Plain | None:
        dtype, ordinal = dtypes.get(tensor.dtype), tensor.get_device()
        is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
        if dtype is None or not is_plain or tensor.is_conj() or tensor.is_neg():
            return None
        strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
        stream = torch.cuda.current_stream(ordinal).cuda_stream
        return Plain(tensor.data_ptr(), tensor.shape, strides, dtype, ordinal, stream)

    def empty(shape: Shape, dtype: DType, ordinal: int) -> Any:
        return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=ordinal)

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
