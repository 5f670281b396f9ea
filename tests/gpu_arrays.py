"""Libraries of GPU arrays. Each puts a host array on the GPU with `up`, and checks and reads a result with
`down`.

The real ones need a GPU. On the strict backend their place is taken by NumPy arrays that lie in its memory,
so the DLPack records that we read and write are checked by NumPy's own.
"""

import ctypes
import importlib
import os

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, FLOATING
from cusolvepy._gpu import libraries
from cusolvepy._gpu.layout import Layout
from cusolvepy._runtime import devices

TAG = 1 << 54  # what tests/strict/memory.c adds to a host address
HOST, GPU = 1, 2  # DLPack's device types
LEGACY_STREAM = 1


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule, versioned):
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = b"dltensor_versioned" if versioned else b"dltensor"
    return Tensor.from_address(
        read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + 32 * versioned
    )


class Mapped:
    def __init__(self, interface, owner):
        self.__array_interface__, self.owner = interface, owner


def seen_from_host(interface, owner):
    address = interface["data"][0] & ~TAG
    if not address:
        return np.empty(interface["shape"], interface["typestr"])
    return np.asarray(Mapped({**interface, "data": (address, False)}, owner))


class StrictArray:
    """`values` is the host's way into its memory."""

    def __init__(self, values, ordinal):
        self.values, self.ordinal = values, ordinal

    @classmethod
    def up(cls, host, ordinal=0):
        """A view keeps its strides."""
        host = np.asarray(host)
        low, high = np.lib.array_utils.byte_bounds(host) if host.size else (host.ctypes.data,) * 2
        memory = _core.Memory(devices.gpu(ordinal), high - low)
        ctypes.memmove(memory.address & ~TAG, low, high - low)
        start = memory.address + host.ctypes.data - low
        return cls(seen_from_host({**host.__array_interface__, "data": (start, False)}, memory), ordinal)


class InterfaceArray(StrictArray):
    """Like Numba's: it has `__cuda_array_interface__` alone, to which `extra` is added."""

    extra = None

    @property
    def __cuda_array_interface__(self):
        own = self.values.__array_interface__
        return {**own, "data": (own["data"][0] | TAG, False), **(self.extra or {})}

    @staticmethod
    def down(result):
        assert type(result).__name__ == "GPUResult"
        return seen_from_host(result.__cuda_array_interface__, result).copy()


class DLPackArray(StrictArray):
    """Like JAX's: it speaks DLPack and has a namespace, which is the class."""

    type_code = None
    version = (1, 0) if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else None

    def __dlpack_device__(self):
        return GPU, self.ordinal

    def __dlpack__(self, *, stream, **version):
        assert stream == LEGACY_STREAM
        versioned = bool(version and self.version)
        capsule = self.values.__dlpack__(**version) if versioned else self.values.__dlpack__()
        tensor = tensor_in(capsule, versioned)
        tensor.data, tensor.device_type, tensor.device_id = tensor.data | TAG, GPU, self.ordinal
        tensor.code = self.type_code or tensor.code
        return capsule

    def __array_namespace__(self):
        return type(self)

    @classmethod
    def from_dlpack(cls, lender, copy=None):
        capsule = lender.__dlpack__(stream=LEGACY_STREAM, max_version=cls.version, dl_device=None, copy=copy)
        tensor = tensor_in(capsule, cls.version is not None)
        ordinal = tensor.device_id
        assert (tensor.device_type, ordinal) == lender.__dlpack_device__() == (GPU, ordinal)
        tensor.data, tensor.device_type, tensor.device_id = tensor.data & ~TAG, HOST, 0
        return cls(np.from_dlpack(Lent(capsule)), ordinal)

    @classmethod
    def asarray(cls, array, copy):
        return cls.up(array.values, array.ordinal) if copy else array

    @classmethod
    def down(cls, result):
        assert type(result) is cls
        return result.values.copy()


class OldDLPackArray(DLPackArray):
    """From before DLPack 1."""

    version = None

    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


class UnsignedStridesArray(DLPackArray):
    """Like CuPy 14's, whose negative strides come out huge."""

    def __dlpack__(self, *, stream):
        capsule = super().__dlpack__(stream=stream)
        tensor = tensor_in(capsule, False)
        for axis in range(tensor.ndim if tensor.strides else 0):
            tensor.strides[axis] = self.values.strides[axis] % 2**64 // self.values.itemsize
        return capsule


class KnownArray(DLPackArray):
    """Like CuPy's and PyTorch's: its library describes it, has a current `stream`, and makes our results."""

    stream = LEGACY_STREAM

    def reshape(self, shape):
        return KnownArray(self.values.reshape(shape), self.ordinal)

    def describe(self):
        values = self.values
        if values.dtype not in CODES:
            return None
        layout = Layout(values.ctypes.data | TAG, values.shape, values.strides)
        return libraries.Plain(layout, CODES[values.dtype], self.ordinal, self.stream)

    @classmethod
    def empty(cls, shape, code, ordinal):
        made = cls.up(np.full(shape, np.nan, FLOATING[code]), ordinal)
        return made, made.values.ctypes.data | TAG


libraries.KNOWN[KnownArray] = libraries.Library(
    lambda lent: KnownArray.asarray(KnownArray.from_dlpack(lent), copy=True),
    describe=KnownArray.describe,
    empty=KnownArray.empty,
    stream=lambda ordinal: KnownArray.stream,
)


class Lent:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **options):
        return self.capsule


def write_late(strict, stream, target, source):
    """Until `stream` is waited for, `target` holds NaN."""
    target[...] = np.nan
    strict.late_to, strict.late_from, strict.late_bytes = (
        target.ctypes.data,
        source.ctypes.data,
        source.nbytes,
    )
    strict.late_stream = stream


class CuPy:
    def __init__(self):
        self.module = importlib.import_module("cupy")

    def up(self, host):
        return self.module.asarray(host)

    def down(self, result):
        assert isinstance(result, self.module.ndarray)
        return result.get()


class CuPyByInterface(CuPy):
    def up(self, host):
        lent = Mapped(None, super().up(host))
        lent.__cuda_array_interface__ = lent.owner.__cuda_array_interface__
        return lent

    def down(self, result):
        return self.module.asarray(result).get()


class PyTorch:
    def __init__(self):
        self.module = importlib.import_module("torch")

    def up(self, host):
        return self.module.from_numpy(np.array(host)).cuda()

    def down(self, result):
        assert result.is_cuda
        return result.cpu().numpy()


class JAX:
    def __init__(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self.module = importlib.import_module("jax")
        self.module.config.update("jax_enable_x64", True)

    def up(self, host):
        return self.module.device_put(np.array(host), self.module.devices("gpu")[0])

    def down(self, result):
        assert result.device.platform == "gpu"
        return np.asarray(result)


ON_STRICT = {"dlpack": DLPackArray, "interface": InterfaceArray, "known": KnownArray}
ON_CUDA = {"cupy": CuPy, "cupy-interface": CuPyByInterface, "torch": PyTorch, "jax": JAX}
