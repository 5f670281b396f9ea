"""An array on a GPU, with the part of NumPy's interface that the rest of the package uses.

So one body of code serves host and device arrays. Indices, masks and weights are host arrays. Every operation
has ended when it returns, and one that is missing raises: nothing comes to the host except by `on_host`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from cusolvepy import _core
from cusolvepy._arrays import CODES, Array, DType, real_dtype
from cusolvepy._gpu.conversion import FORMATS, Conversion, Tables
from cusolvepy._gpu.layout import Layout, Shape
from cusolvepy._runtime.devices import Place


class Home(NamedTuple):
    """A GPU, and the library in whose arrays results return. NumPy's `like=` takes it."""

    place: Place
    library: Any

    def empty(self, shape: Sequence[int], dtype: DTypeLike = float) -> DeviceArray:
        kind = np.dtype(dtype)
        memory = _core.Memory(self.place, math.prod(shape) * kind.itemsize)
        return DeviceArray(self, memory, Layout.packed(memory.address, tuple(shape), kind.itemsize), kind)

    def zeros(self, shape: Sequence[int], dtype: DTypeLike = float) -> DeviceArray:
        array = self.empty(shape, dtype)
        array[...] = 0
        return array

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> DeviceArray:
        host = np.asarray(values, dtype, order="C")
        array = self.empty(host.shape, host.dtype)
        array.memory.upload(host.reshape(-1))
        return array

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, options: Any) -> Any:
        return getattr(self, function.__name__)(*args, **options)


class DeviceArray:
    __slots__ = ("dtype", "home", "layout", "ndim", "owner", "shape", "size", "strides")
    __array_ufunc__ = None

    def __init__(self, home: Home, owner: Any, layout: Layout, dtype: DType) -> None:
        """`owner` keeps the memory alive: a `Memory` of ours, or what another library lent."""
        self.home, self.owner, self.layout, self.dtype = home, owner, layout, dtype
        _, self.shape, self.strides = layout
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @property
    def memory(self) -> _core.Memory:
        """For an array that is ours."""
        memory: _core.Memory = self.owner
        return memory

    @property
    def core_view(self) -> tuple[int, int, Shape, Shape]:
        """What _core reads in place of a buffer."""
        address, shape, strides = self.layout
        if len(shape) < 3:
            shape, strides = (1, *shape, 1)[:3], (0, *strides, 0)[:3]
        return address, FORMATS[self.dtype], shape, strides

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("this operation does not take an array on a GPU")

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, options: Any) -> Any:
        method = _FUNCTIONS.get(function)
        return method(*args, **options) if method else NotImplemented

    # Views.

    def _at(self, layout: Layout, dtype: DType | None = None) -> DeviceArray:
        return DeviceArray(self.home, self.owner, layout, self.dtype if dtype is None else dtype)

    def transpose(self, *axes: Any) -> DeviceArray:
        return self._at(self.layout.transposed(axes[0] if len(axes) == 1 else axes))

    @property
    def T(self) -> DeviceArray:
        return self.transpose(range(self.ndim)[::-1])

    def swapaxes(self, first: int, second: int) -> DeviceArray:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def broadcast_to(self, shape: Shape) -> DeviceArray:
        return self._at(self.layout.broadcast(shape))

    def reshape(self, *lengths: Any) -> DeviceArray:
        wanted = lengths[0] if isinstance(lengths[0], tuple) else lengths
        if wanted == self.shape:
            return self
        shape = (
            tuple(self.size // -math.prod(wanted) if n == -1 else n for n in wanted)
            if -1 in wanted
            else wanted
        )
        if math.prod(shape) != self.size:
            raise ValueError(f"an array of shape {self.shape} cannot take the shape {wanted}")
        layout = self.layout.reshaped(shape, self.dtype.itemsize)
        return self._at(layout) if layout else self.copy().reshape(shape)

    def view(self, dtype: DType) -> DeviceArray:
        """A complex array as a real one of twice the width."""
        address, shape, strides = self.layout
        if dtype != real_dtype(self.dtype) or (
            self.size and shape[-1] > 1 and strides[-1] != 2 * dtype.itemsize
        ):
            raise ValueError(f"{self.dtype} with strides {strides} cannot be seen as {dtype}")
        return self._at(Layout(address, (*shape[:-1], 2 * shape[-1]), (*strides[:-1], dtype.itemsize)), dtype)

    @property
    def real(self) -> DeviceArray:
        return self._at(self.layout, real_dtype(self.dtype))

    @property
    def imag(self) -> DeviceArray:
        """For a complex array."""
        return self[..., None].view(real_dtype(self.dtype))[..., 1]

    def _chosen(self, key: Any) -> tuple[DeviceArray, Array | None]:
        """A view. Masks and arrays of indices, which name leading axes, give offsets from it as well."""
        parts = key if isinstance(key, tuple) else (key,)
        if not parts or key is ...:
            return self, None
        if not isinstance(parts[0], np.ndarray):
            return self._at(self.layout.indexed(parts)), None
        if parts[0].dtype == bool:
            return self[None]._chosen(np.nonzero(parts[0][None]))
        offsets = sum(part.astype(np.int64) * self.strides[axis] for axis, part in enumerate(parts))
        rest = Layout(self.layout.address, self.shape[len(parts) :], self.strides[len(parts) :])
        return self._at(rest.broadcast((np.size(offsets), *rest.shape))), np.asarray(offsets)

    def __getitem__(self, key: Any) -> DeviceArray:
        view, offsets = self._chosen(key)
        if offsets is None:
            return view
        result = view._into(self.home.empty(view.shape, self.dtype), tables=Tables(source=offsets.ravel()))
        return result.reshape((*offsets.shape, *view.shape[1:]))

    # Copies.

    def _into(self, to: DeviceArray, source_format: int | None = None, **options: Any) -> DeviceArray:
        memory = self.owner if isinstance(self.owner, _core.Memory) else None
        code = FORMATS[self.dtype] if source_format is None else source_format
        source = self.layout.broadcast(to.shape)
        Conversion(self.home.place, memory, to.layout, CODES[to.dtype], source, code, **options).run()
        return to

    def __setitem__(self, key: Any, value: Any) -> None:
        view, offsets = self._chosen(key)
        if view.size:
            source = value if isinstance(value, DeviceArray) else self.home.asarray(value, self.dtype)
            source._into(view, tables=None if offsets is None else Tables(to=offsets.ravel()))

    def astype(self, dtype: DTypeLike, copy: bool = True, *, source_format: int | None = None) -> DeviceArray:
        if not copy and self.dtype == dtype:
            return self
        return self._into(self.home.empty(self.shape, dtype), source_format)

    def copy(self) -> DeviceArray:
        return self.astype(self.dtype)

    def contiguous(self) -> DeviceArray:
        return self if self.layout.is_packed(self.dtype.itemsize) else self.copy()

    def alone(self) -> DeviceArray:
        """The same values in C order, at the start of a memory of ours."""
        starts = isinstance(self.owner, _core.Memory) and self.owner.address == self.layout.address
        return self.contiguous() if starts else self.copy()

    def conj(self) -> DeviceArray:
        if self.dtype.kind != "c":
            return self
        return self._into(self.home.empty(self.shape, self.dtype), conjugate=True)

    def _weighted(self, to: DeviceArray, weights: DeviceArray) -> DeviceArray:
        return self._into(to, weights=weights.layout.broadcast(self.shape))

    def __mul__(self, weights: Array) -> DeviceArray:
        return self._weighted(self.home.empty(self.shape, self.dtype), self.home.asarray(weights, float))

    def __imul__(self, weights: Array) -> DeviceArray:
        return self._weighted(self, self.home.asarray(weights, float))

    def triangle(self, keeps: Callable[[Array], Array]) -> DeviceArray:
        """Zero but on the diagonals, counted upwards from the main one, that `keeps` marks."""
        rows, cols = self.shape[-2:]
        line = self.home.asarray(keeps(np.arange(-rows, cols)), float)
        (step,) = line.strides
        weights = line._at(Layout(line.layout.address + rows * step, (rows, cols), (-step, step)))
        return self._weighted(self.home.empty(self.shape, self.dtype), weights)

    def take(self, count: int, tables: Tables) -> DeviceArray:
        """The `count` elements that the tables choose along the last axis."""
        result = self.home.empty((*self.shape[:-1], count), self.dtype)
        if result.size:
            self.swapaxes(0, -1)[:1]._into(result.swapaxes(0, -1), tables=tables)
        return result

    def finite(self, kept: int) -> Array:
        marks = self.home.zeros(self.shape[:kept], np.float32)
        self._into(marks[(..., *[None] * (self.ndim - kept))].broadcast_to(self.shape), mark=True)
        return np.asarray(marks.download() == 0)

    def download(self) -> Array:
        source = self.alone() if self.dtype in CODES else self.astype(float)
        host = np.empty(self.shape, source.dtype)
        source.memory.download(host.reshape(-1))
        with np.errstate(invalid="ignore"):
            return host.astype(self.dtype, copy=False)


def _lower(array: DeviceArray, k: int = 0) -> DeviceArray:
    return array.triangle(lambda diagonals: diagonals <= k)


def _upper(array: DeviceArray, k: int = 0) -> DeviceArray:
    return array.triangle(lambda diagonals: diagonals >= k)


_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.broadcast_to: DeviceArray.broadcast_to,
    np.may_share_memory: lambda first, second: first.owner is second.owner,
    np.tril: _lower,
    np.triu: _upper,
}


def home_of(array: object) -> Any:
    """What `like=` needs to make an array beside this one."""
    return array.home if isinstance(array, DeviceArray) else None


def contiguous(array: Array) -> Array:
    return array.contiguous() if isinstance(array, DeviceArray) else np.ascontiguousarray(array)


def on_host(array: Array) -> Array:
    return array.download() if isinstance(array, DeviceArray) else array


def is_finite(array: Array, kept: int = 0) -> Array:
    """A host mask, over the first `kept` axes, of the parts with no inf or NaN."""
    if isinstance(array, DeviceArray):
        return array.finite(kept)
    return np.asarray(np.isfinite(array).all(axis=tuple(range(kept, array.ndim))))
