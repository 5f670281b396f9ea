"""The arguments of the low-level layer: device buffers, other libraries' GPU arrays, streams and scalars.

Nothing here imports NumPy or ctypes, which do not load in isolated subinterpreters.
"""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from typing import TYPE_CHECKING, Any, NoReturn, Self

from cusolvepy import _core
from cusolvepy._runtime import devices

if TYPE_CHECKING:
    from typing_extensions import Buffer

# In the order of _core's dtype numbers.
_NAMES = ("float32", "float64", "complex64", "complex128", "int32", "int64")
_SIZES = (4, 8, 8, 16, 4, 8)
_TYPESTRS = tuple("<>"[sys.byteorder == "big"] + kind for kind in ("f4", "f8", "c8", "c16", "i4", "i8"))
_ALIASES: dict[object, int] = {
    **{alias: code for aliases in (_NAMES, _TYPESTRS, "fdFDiq") for code, alias in enumerate(aliases)},
    float: 1,
    complex: 3,
    int: 5,
}
_UNKNOWN = -1
LEGACY_STREAM = 1
DLPACK_GPUS = (2, 13)  # kDLCUDA and kDLCUDAManaged

# The memory or its address, its bytes, its dtype number, and a stream that may still be writing it.
Operand = tuple[_core.Memory | int, int, int, int]


def _unwrapped(value: Any) -> Any:
    """The number inside a ctypes scalar."""
    return value.value if isinstance(getattr(value, "_type_", None), str) else value


def integer(value: Any, name: str, bits: int = 31) -> int:
    try:
        number = operator.index(_unwrapped(value))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if abs(number) >> bits:
        raise ValueError(f"{name} is {number}, which does not fit in {bits + 1} bits")
    return number


def real(value: Any, name: str) -> float:
    number = _unwrapped(value)
    if not hasattr(number, "__float__"):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    return float(number)


def operation(trans: Any) -> int:
    choice = _unwrapped(trans)
    if isinstance(choice, bytes):
        choice = choice.decode("latin-1")
    known: dict[object, int] = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2, "H": 2}
    code = known.get(choice.upper() if isinstance(choice, str) else integer(choice, "trans"))
    if code is None:
        raise ValueError(f'trans must be 0, 1, 2, "N", "T", "C" or "H", not {trans!r}')
    return code


def _only_converts(value: Any) -> bool:
    """Whether it has `__int__` without being a number, as PyCUDA's allocations do."""
    return hasattr(value, "__int__") and not hasattr(value, "__float__")


def _address(value: Any, name: str) -> int:
    given = _unwrapped(value)
    number = integer(0 if given is None else int(given) if _only_converts(given) else given, name, 63)
    if number < 0:
        raise ValueError(f"{name} is {number}, which is not an address")
    return number


def stream_address(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return _address((protocol() if callable(protocol) else protocol)[1], "stream")
    for attribute in ("ptr", "cuda_stream", "handle"):  # CuPy's, PyTorch's and PyCUDA's
        if hasattr(stream, attribute):
            return _address(getattr(stream, attribute), "stream")
    return _address(stream, "stream")


class DeviceBuffer:
    """A typed vector in the memory of a GPU. It frees itself, or on `close`, and is a context manager."""

    __module__ = "cusolvepy.cusolver"

    _memory: _core.Memory
    _count: int
    _code: int

    def __init__(self) -> None:
        raise TypeError("make a DeviceBuffer with DeviceBuffer.empty or DeviceBuffer.from_host")

    @classmethod
    def empty(cls, count: int, dtype: Any, *, device: str | None = None) -> Self:
        """Room for `count` elements, which hold garbage.

        `dtype` is a NumPy dtype, its name, or an `array` type code: float32, float64, complex64, complex128,
        int32 or int64. The default device is the current GPU.
        """
        code = _ALIASES.get(dtype if isinstance(dtype, str | type) else getattr(dtype, "str", None))
        code = _ALIASES.get(getattr(dtype, "__name__", None)) if code is None else code
        if code is None:
            raise TypeError(f"dtype must be one of {', '.join(_NAMES)}, not {dtype!r}")
        length = integer(count, "count", 58)
        if length < 0:
            raise ValueError(f"count must not be negative, but is {length}")
        self = object.__new__(cls)
        self._count, self._code = length, code
        place = devices.choose_gpu(device or "cuda", "a DeviceBuffer")
        self._memory = _core.Memory(place, length * _SIZES[code])
        return self

    @classmethod
    def from_host(cls, buffer: Buffer, *, device: str | None = None) -> Self:
        """A copy of any object with the buffer protocol. A 2-D one is stored by columns."""
        code, count = _host_layout(buffer)
        self = cls.empty(count, _NAMES[code], device=device)
        self._memory.upload(buffer)
        return self

    def copy_to(self, buffer: Buffer) -> None:
        """Fills a writable buffer of the same dtype and element count. A 2-D one is filled by columns."""
        code, count = _host_layout(buffer)
        if code != self._code:
            raise TypeError(f"buffer must hold {self.dtype}, not {_NAMES[code]}")
        if count != self._count:
            raise ValueError(f"buffer must hold {self._count} elements, not {count}")
        self._memory.download(buffer)

    @property
    def dtype(self) -> str:
        """The element type's name, which compares equal to the NumPy dtype."""
        return _NAMES[self._code]

    @property
    def nbytes(self) -> int:
        return self._count * _SIZES[self._code]

    @property
    def device(self) -> str:
        return f"cuda:{self._memory.ordinal}"

    @property
    def ptr(self) -> int:
        """The device address, which is good until the buffer is closed or freed."""
        return self._memory.address

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        """Frees the memory, once any call that is using it has ended. It may be called again."""
        self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceBuffer cannot be pickled or copied: use copy_to and from_host")

    def __repr__(self) -> str:
        return (
            f"<DeviceBuffer of {self._count} {self.dtype} on {self.device}{', closed' * self._memory.closed}>"
        )


def _host_layout(buffer: Buffer) -> tuple[int, int]:
    code = _core.element_type(buffer)
    with memoryview(buffer) as view:
        if view.ndim > 2:
            raise ValueError(f"buffer must have at most two axes, not {view.ndim}")
        return code, view.nbytes // view.itemsize


def _is_column_major(shape: tuple[int, ...], strides: tuple[int, ...] | None, size: int) -> bool:
    if strides is None:  # C order
        return sum(length > 1 for length in shape) <= 1
    packed = [size * math.prod(shape[:axis]) for axis in range(len(shape))]
    return all(n <= 1 or stride == wanted for n, stride, wanted in zip(shape, strides, packed, strict=True))


def _await_by_export(array: Any) -> None:
    """PyTorch names no stream, but an export makes ours wait for its current one on the current device."""
    kind, ordinal = array.__dlpack_device__()
    torch = sys.modules.get("torch")
    if kind in DLPACK_GPUS:
        is_tensor = torch and isinstance(array, torch.Tensor)
        with torch.cuda.device(ordinal) if torch and is_tensor else contextlib.nullcontext():
            array.__dlpack__(stream=LEGACY_STREAM)


def _gpu_array(array: Any, interface: dict[str, Any], name: str, written: bool) -> Operand:
    if interface["typestr"] not in _TYPESTRS:
        raise TypeError(
            f"{name} holds {getattr(array, 'dtype', interface['typestr'])}, which cuSOLVER does not take"
        )
    code, shape = _TYPESTRS.index(interface["typestr"]), tuple(interface["shape"])
    address, read_only = interface["data"]
    if len(shape) > 2 or not (0 in shape or _is_column_major(shape, interface.get("strides"), _SIZES[code])):
        raise ValueError(
            f"{name} must be a contiguous vector or a Fortran-ordered matrix, as cuSOLVER reads by columns"
        )
    if written and read_only:
        raise ValueError(f"{name} is read-only, but the routine writes to it")
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, which cuSOLVER would ignore")
    # PyCUDA and Numba name no stream even while their kernels run, in the default one.
    stream = interface.get("stream") or LEGACY_STREAM
    if "stream" not in interface and hasattr(array, "__dlpack__"):
        _await_by_export(array)
    return _address(address, name), math.prod(shape) * _SIZES[code], code, _address(stream, name)


def _is_address(value: Any) -> bool:
    if _unwrapped(value) is not value:
        return value._type_ in "PLQlq"  # a c_int here is a host variable, not a pointer
    # NumPy's arrays and floats convert to integers too. PyCUDA's pooled allocations have a length.
    if isinstance(value, bool) or getattr(value, "ndim", False) or hasattr(value, "__setitem__"):
        return False
    return value is None or hasattr(value, "__index__") or _only_converts(value)


def operand(value: Any, name: str, *, written: bool = False) -> Operand:
    """A device argument, as _core takes it. _core checks the memory behind it."""
    if isinstance(value, DeviceBuffer):
        return value._memory, value.nbytes, value._code, 0
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except RuntimeError as error:  # PyTorch's, for a tensor that requires a gradient
        raise ValueError(f"{name} cannot be read: {error}") from None
    if interface is not None:
        return _gpu_array(value, interface, name, written)
    if _is_address(value):
        return _address(value, name), _UNKNOWN, _UNKNOWN, LEGACY_STREAM
    raise TypeError(
        f"{name} must be in device memory: a DeviceBuffer, a GPU array or an address, not "
        f"{type(value).__name__}. Copy host data with DeviceBuffer.from_host"
    )
