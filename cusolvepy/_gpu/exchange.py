"""Borrowing other libraries' GPU arrays and giving results back, by DLPack or `__cuda_array_interface__`."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, FLOATING, Array, DType
from cusolvepy._gpu.array import DeviceArray, Home, home_of
from cusolvepy._gpu.conversion import BFLOAT16, FORMATS
from cusolvepy._gpu.layout import Layout, Shape
from cusolvepy._gpu.libraries import Library, Plain, library_of
from cusolvepy._gpu.operands import DLPACK_GPUS, LEGACY_STREAM
from cusolvepy._runtime.devices import CURRENT, Place, gpu, name_of

# DLPack describes an element by a type code, its bits and its lanes.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES = {(_TYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in FORMATS}
_BFLOAT16 = (4, 16, 1)


class _Loan(NamedTuple):
    """`stream` may still be writing the array. A `dtype` of None is bfloat16."""

    owner: object
    layout: Layout
    dtype: DType | None
    ordinal: int
    stream: int


def _speaks_dlpack(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__")


def _is_on_gpu(value: Any, name: str) -> bool:
    jax = sys.modules.get("jax")
    if jax and isinstance(value, jax.Array):  # DLPack cannot say where a sharded one is
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{name} is being traced by JAX, which this call does not support. solve, sparse.spsolve and "
                "the solve of a factor object do"
            )
        if value.is_deleted():
            raise ValueError(f"{name} has been deleted, or donated to another call")
        return any(device.platform == "gpu" for device in value.devices())
    if _speaks_dlpack(value):
        return value.__dlpack_device__()[0] in DLPACK_GPUS
    return hasattr(value, "__cuda_array_interface__")


def _lend_by_dlpack(value: Any, name: str, library: Library | None) -> _Loan:
    ordinal = int(value.__dlpack_device__()[1])
    with library.on(ordinal) if library else contextlib.nullcontext():
        if hasattr(value, "resolve_conj"):  # PyTorch conjugates and negates lazily, which DLPack cannot say
            value = value.resolve_conj().resolve_neg()
        # The lender makes the stream that we name wait for its own.
        try:
            capsule = value.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(stream=LEGACY_STREAM)
    address, element, shape, strides = _core.read_dlpack(capsule)
    dtype, size = _DTYPES.get(element), element[1] // 8
    if dtype is None and element != _BFLOAT16:
        raise TypeError(
            f"{name} holds {getattr(value, 'dtype', element)}: convert it to float32 or complex64"
        )
    # CuPy 14 divides a negative stride as if it were unsigned, which wrapping at 64 bits undoes.
    steps = strides and [(stride * size + 2**63) % 2**64 - 2**63 for stride in strides]
    return _Loan(capsule, _layout(address, shape, steps, size, name), dtype, ordinal, LEGACY_STREAM)


def _lend_by_interface(value: Any, name: str) -> _Loan:
    interface = value.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    if dtype not in FORMATS:
        raise TypeError(f"{name} holds {dtype}, which is not supported on a GPU: convert it to float64")
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, but a solve cannot leave entries out")
    layout = _layout(interface["data"][0], interface["shape"], interface.get("strides"), dtype.itemsize, name)
    # None should promise that the array is ready, but PyCUDA and Numba say it while their kernels still run.
    return _Loan(value, layout, dtype, CURRENT, interface.get("stream") or LEGACY_STREAM)


def _layout(address: int | None, shape: Any, strides: Any, itemsize: int, name: str) -> Layout:
    start, lengths = operator.index(address or 0), tuple(map(operator.index, shape))
    if strides is None:
        layout = Layout.packed(start, lengths, itemsize)
    else:
        layout = Layout(start, lengths, tuple(map(operator.index, strides)))
    if len(layout.strides) != len(layout.shape) or min(layout.shape, default=0) < 0:
        raise ValueError(f"{name} claims the shape {layout.shape} with the strides {layout.strides}")
    return _aligned(layout, itemsize, name)


def _aligned(layout: Layout, itemsize: int, name: str) -> Layout:
    if not layout.is_aligned(itemsize):
        raise ValueError(
            f"{name} is not aligned to its {itemsize}-byte elements, as a GPU needs: pass a copy"
        )
    return layout


def _await(loan: _Loan, name: str, itemsize: int) -> Place:
    """Checks that the memory is there, waits until it is written, and says where it is."""
    start, size = loan.layout.span(itemsize)
    if start < 0 or start + size >= 2**63:
        raise ValueError(f"{name} claims strides that reach outside any memory")
    ordinal, checked = _core.adopt(gpu(loan.ordinal), name, start, size, loan.stream)
    if not checked:
        _core.adopt(gpu(ordinal), name, start, size, loan.stream)
    return gpu(ordinal)


def _as_array(loan: _Loan, name: str, library: Library | None) -> DeviceArray:
    dtype = np.dtype(np.uint16) if loan.dtype is None else loan.dtype
    array = DeviceArray(Home(_await(loan, name, dtype.itemsize), library), loan.owner, loan.layout, dtype)
    return array.astype(np.float32, source_format=BFLOAT16) if loan.dtype is None else array


def borrow_plain(value: Any, name: str, library: Library, plain: Plain) -> DeviceArray:
    """The same as `borrow`, for an array that its library has described."""
    dtype = FLOATING[plain.code]
    loan = _Loan(value, _aligned(plain.layout, dtype.itemsize, name), dtype, plain.ordinal, plain.stream)
    return _as_array(loan, name, library)


def borrow(value: Any, name: str) -> DeviceArray | None:
    """The caller's own memory, ready to be read, or None if that is not on a GPU."""
    if not _is_on_gpu(value, name):
        return None
    library = library_of(value)
    loan = _lend_by_dlpack(value, name, library) if _speaks_dlpack(value) else _lend_by_interface(value, name)
    return _as_array(loan, name, library)


class GPUResult:
    """A result on a GPU, in C order, for any library to take by DLPack or `__cuda_array_interface__`."""

    def __init__(self, array: DeviceArray) -> None:
        self._array = array

    @property
    def shape(self) -> Shape:
        return self._array.shape

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self._array.layout.address if self._array.size else 0, False)
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_GPUS[0], self._array.home.place[1]

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        """The values are complete, so no stream has to wait."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("this result is lent on its own GPU only: take it there, and then move it")
        array = self._array
        if copy:  # only pivots are not floating
            array = array.copy() if array.dtype in CODES else array.home.asarray(array.download())
            array.memory.expose()
        element = _TYPE_CODES[self.dtype.kind], 8 * self.dtype.itemsize
        versioned = max_version is not None and max_version[0] >= 1
        device = self.__dlpack_device__()
        return _core.export_dlpack(array.memory, device, element, self.shape, versioned, bool(copy))

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            "this result is on a GPU: pass it to your library's from_dlpack or as_cuda_array first"
        )

    __reduce__ = __array__

    def __repr__(self) -> str:
        return f"<GPUResult of shape {self.shape}, {self.dtype}, on {name_of(self._array.home.place)}>"


class _Result(NamedTuple):
    """Owns an array that its library made for us to fill."""

    array: Any
    layout: Layout
    dtype: DType

    def is_all_in(self, view: DeviceArray) -> bool:
        own, seen = self.layout, view.layout
        whole = seen == own or (
            (seen.address, view.size) == (own.address, math.prod(own.shape))
            and seen.is_packed(self.dtype.itemsize)
        )
        return whole and view.dtype == self.dtype


def _room_in_library(home: Home, shape: Shape, dtype: DType) -> DeviceArray | None:
    """None where the library does not let us write an array of its own."""
    library, ordinal = home.library, home.place[1]
    made = library and dtype in CODES and 0 not in shape and library.empty(shape, CODES[dtype], ordinal)
    if not made:
        return None
    # The library's stream may still be at work on what lay there before.
    _core.adopt(home.place, "the result", 0, 0, library.stream(ordinal))
    layout = Layout.packed(made[1], shape, dtype.itemsize)
    return DeviceArray(home, _Result(made[0], layout, dtype), layout, dtype)


def _hand_over(array: DeviceArray, dtype: DType) -> Any:
    """A library gets it in its own memory, since only its allocator can know which streams use that."""
    if isinstance(array.owner, _Result) and array.dtype == dtype and array.owner.is_all_in(array):
        whole = array.owner.array
        return whole if array.shape == array.owner.layout.shape else whole.reshape(array.shape)
    room = _room_in_library(array.home, array.shape, dtype)
    if room is not None:
        room[...] = array
        return room.owner.array
    array = array.astype(dtype, copy=False).alone()
    place, library = array.home
    if not isinstance(library, Library):
        array.memory.expose()
        return GPUResult(array)
    with library.on(place[1]):
        try:
            copy = library.copy(GPUResult(array))
            borrow(copy, "the result")  # waits for the copy, before our memory can serve another call
        except BaseException:
            array.memory.expose()
            raise
    return copy


def result_at(home: Home | None, shape: Shape, dtype: DType) -> Array:
    """Room in C order, for what may well be delivered as it is."""
    if home is None:
        return np.empty(shape, dtype)
    room = _room_in_library(home, shape, dtype)
    return cast(Array, home.empty(shape, dtype) if room is None else room)


def empty_result(shape: Shape, dtype: DType, like: Array) -> Any:
    """The same, beside `like`."""
    return result_at(home_of(like), shape, dtype)


def deliver(result: Array, dtype: DType | None = None) -> Array:
    """A result as the kind of array that it was made from, and in `dtype` if that is given."""
    if isinstance(result, DeviceArray):
        delivered: Array = _hand_over(result, result.dtype if dtype is None else dtype)
        return delivered
    return result if dtype is None else result.astype(dtype)
