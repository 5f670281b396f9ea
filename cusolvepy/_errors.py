"""The exceptions and warnings that need no NumPy."""

from __future__ import annotations

import os
import sys
import warnings

from cusolvepy._pickling import VersionedError

_PACKAGE = os.path.dirname(__file__) + os.sep


class CUDAError(VersionedError, RuntimeError):
    """CUDA or one of its libraries failed.

    `status` is the vendor's number for the failure, `name` its name and `function` the routine that failed.
    They are 0 and empty where no vendor routine did.
    """

    __module__ = "cusolvepy"

    def __init__(self, message: str = "", status: int = 0, name: str = "", function: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.name = name
        self.function = function


class CUDAUnavailableError(CUDAError):
    """No GPU can be used. The message gives the cause and the cure."""

    __module__ = "cusolvepy"


class CPUFallbackWarning(RuntimeWarning):
    """`device="auto"` would have chosen the GPU, but none can be used."""

    __module__ = "cusolvepy"


class CUSOLVER_ERROR(CUDAError):
    """A cuSOLVER routine returned a status other than success."""

    __module__ = "cusolvepy.cusolver"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = CUSOLVER_ERROR.__module__


class CUSOLVER_STATUS_NOT_INITIALIZED(CUSOLVER_ERROR):
    """The library could not start."""


class CUSOLVER_STATUS_ALLOC_FAILED(CUSOLVER_ERROR, MemoryError):
    """The library ran out of memory."""


class CUSOLVER_STATUS_INVALID_VALUE(CUSOLVER_ERROR):
    """The routine refused an argument."""


class CUSOLVER_STATUS_ARCH_MISMATCH(CUSOLVER_ERROR):
    """The GPU lacks a feature that the routine needs."""


class CUSOLVER_STATUS_MAPPING_ERROR(CUSOLVER_ERROR):
    """The library could not reach device memory."""


class CUSOLVER_STATUS_EXECUTION_FAILED(CUSOLVER_ERROR):
    """One of the library's kernels did not run."""


class CUSOLVER_STATUS_INTERNAL_ERROR(CUSOLVER_ERROR):
    """Something failed inside the library."""


class CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED(CUSOLVER_ERROR):
    """The routine does not take the descriptor's kind of matrix."""


class CUSOLVER_STATUS_NOT_SUPPORTED(CUSOLVER_ERROR):
    """The routine does not take this combination of arguments."""


class CUSOLVER_STATUS_ZERO_PIVOT(CUSOLVER_ERROR):
    """The routine met a zero pivot."""


class CUSOLVER_STATUS_INVALID_LICENSE(CUSOLVER_ERROR):
    """The library's licence check failed."""


_CUSOLVER_CLASSES: dict[str, type[CUDAError]] = {cls.__name__: cls for cls in CUSOLVER_ERROR.__subclasses__()}
_CUSOLVER_CLASSES[CUSOLVER_ERROR.__name__] = CUSOLVER_ERROR


def device_error(unavailable: int, message: str, status: int, name: str, function: str) -> CUDAError:
    """The exception for a failure that _core reports."""
    kind = CUDAUnavailableError if unavailable else _CUSOLVER_CLASSES.get(name, CUDAError)
    return kind(message, status, name, function)


def warn(warning: Warning) -> None:
    """Issues a warning from the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
