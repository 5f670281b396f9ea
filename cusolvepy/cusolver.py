"""cuSOLVER's routines under their own names and argument order, as scikit-cuda spells them.

A mistaken argument is an exception that names it. Calls return when the work is done. A device argument is a
`DeviceBuffer`, a GPU array (Fortran-ordered if 2-D) or an integer address; a scalar may be a ctypes value.
The module needs neither NumPy nor ctypes, and so works in isolated subinterpreters.
"""

from __future__ import annotations

from typing import Any

from cusolvepy import _routines
from cusolvepy._errors import (
    CUSOLVER_ERROR,
    CUSOLVER_STATUS_ALLOC_FAILED,
    CUSOLVER_STATUS_ARCH_MISMATCH,
    CUSOLVER_STATUS_EXECUTION_FAILED,
    CUSOLVER_STATUS_INTERNAL_ERROR,
    CUSOLVER_STATUS_INVALID_LICENSE,
    CUSOLVER_STATUS_INVALID_VALUE,
    CUSOLVER_STATUS_MAPPING_ERROR,
    CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED,
    CUSOLVER_STATUS_NOT_INITIALIZED,
    CUSOLVER_STATUS_NOT_SUPPORTED,
    CUSOLVER_STATUS_ZERO_PIVOT,
)
from cusolvepy._gpu import operands
from cusolvepy._gpu.operands import DeviceBuffer
from cusolvepy._handles import CusolverDnHandle, CusolverSpHandle, CusparseHandle, CusparseMatDescr

__all__ = [
    "CUBLAS_FILL_MODE_LOWER",
    "CUBLAS_FILL_MODE_UPPER",
    "CUBLAS_SIDE_LEFT",
    "CUBLAS_SIDE_RIGHT",
    "CUSOLVER_ERROR",
    "CUSOLVER_EXCEPTIONS",
    "CUSOLVER_STATUS_ALLOC_FAILED",
    "CUSOLVER_STATUS_ARCH_MISMATCH",
    "CUSOLVER_STATUS_EXECUTION_FAILED",
    "CUSOLVER_STATUS_INTERNAL_ERROR",
    "CUSOLVER_STATUS_INVALID_LICENSE",
    "CUSOLVER_STATUS_INVALID_VALUE",
    "CUSOLVER_STATUS_MAPPING_ERROR",
    "CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED",
    "CUSOLVER_STATUS_NOT_INITIALIZED",
    "CUSOLVER_STATUS_NOT_SUPPORTED",
    "CUSOLVER_STATUS_ZERO_PIVOT",
    "CUSPARSE_INDEX_BASE_ONE",
    "CUSPARSE_INDEX_BASE_ZERO",
    "CusolverDnHandle",
    "CusolverSpHandle",
    "CusparseHandle",
    "CusparseMatDescr",
    "DeviceBuffer",
    "cusolverCheckStatus",
    "cusolverDnCgeqrf",
    "cusolverDnCgeqrf_bufferSize",
    "cusolverDnCgetrf",
    "cusolverDnCgetrf_bufferSize",
    "cusolverDnCgetrs",
    "cusolverDnCpotrf",
    "cusolverDnCpotrf_bufferSize",
    "cusolverDnCpotrs",
    "cusolverDnCreate",
    "cusolverDnCunmqr",
    "cusolverDnCunmqr_bufferSize",
    "cusolverDnDestroy",
    "cusolverDnDgeqrf",
    "cusolverDnDgeqrf_bufferSize",
    "cusolverDnDgetrf",
    "cusolverDnDgetrf_bufferSize",
    "cusolverDnDgetrs",
    "cusolverDnDormqr",
    "cusolverDnDormqr_bufferSize",
    "cusolverDnDpotrf",
    "cusolverDnDpotrf_bufferSize",
    "cusolverDnDpotrs",
    "cusolverDnGetStream",
    "cusolverDnSetStream",
    "cusolverDnSgeqrf",
    "cusolverDnSgeqrf_bufferSize",
    "cusolverDnSgetrf",
    "cusolverDnSgetrf_bufferSize",
    "cusolverDnSgetrs",
    "cusolverDnSormqr",
    "cusolverDnSormqr_bufferSize",
    "cusolverDnSpotrf",
    "cusolverDnSpotrf_bufferSize",
    "cusolverDnSpotrs",
    "cusolverDnZgeqrf",
    "cusolverDnZgeqrf_bufferSize",
    "cusolverDnZgetrf",
    "cusolverDnZgetrf_bufferSize",
    "cusolverDnZgetrs",
    "cusolverDnZpotrf",
    "cusolverDnZpotrf_bufferSize",
    "cusolverDnZpotrs",
    "cusolverDnZunmqr",
    "cusolverDnZunmqr_bufferSize",
    "cusolverSpCcsrlsvqr",
    "cusolverSpCreate",
    "cusolverSpDcsrlsvqr",
    "cusolverSpDestroy",
    "cusolverSpScsrlsvqr",
    "cusolverSpZcsrlsvqr",
    "cusparseCreate",
    "cusparseCreateMatDescr",
    "cusparseDestroy",
    "cusparseDestroyMatDescr",
    "cusparseSetMatIndexBase",
]

CUBLAS_FILL_MODE_LOWER = CUBLAS_SIDE_LEFT = 0
CUBLAS_FILL_MODE_UPPER = CUBLAS_SIDE_RIGHT = 1
CUSPARSE_INDEX_BASE_ZERO = 0
CUSPARSE_INDEX_BASE_ONE = 1
# By the number of each status. The classes are defined in that order.
CUSOLVER_EXCEPTIONS = dict(enumerate(CUSOLVER_ERROR.__subclasses__()[:11], 1))


def cusolverCheckStatus(status: int) -> None:
    """Raises the exception for a status that a routine called by other means returned, unless that is 0."""
    if code := operands.integer(status, "status"):
        kind = CUSOLVER_EXCEPTIONS.get(code, CUSOLVER_ERROR)
        raise kind(f"cuSOLVER returned status {code}", code, kind.__name__)


def cusolverDnCreate(*, device: str | None = None) -> CusolverDnHandle:
    """A handle for the dense routines, on the current GPU. Threads that share one take turns."""
    return CusolverDnHandle(device=device)


def cusolverDnDestroy(handle: CusolverDnHandle) -> None:
    CusolverDnHandle._of(handle, "handle")._native.close()


def cusolverDnSetStream(handle: CusolverDnHandle, stream: Any) -> None:
    """Puts the handle's work in a stream: None, an address, or a stream of CuPy, PyTorch or PyCUDA.

    The handle keeps a stream object alive. A bare address must stay valid for as long as it is set.
    """
    address = operands.stream_address(stream)
    CusolverDnHandle._of(handle, "handle")._native.set_stream(address)
    handle._stream = (address, stream)


def cusolverDnGetStream(handle: CusolverDnHandle) -> int:
    """The address of the handle's stream; 0 is the default stream."""
    return CusolverDnHandle._of(handle, "handle")._stream[0]


def cusolverSpCreate(*, device: str | None = None) -> CusolverSpHandle:
    """A handle for `csrlsvqr`, on the current GPU."""
    return CusolverSpHandle(device=device)


def cusolverSpDestroy(handle: CusolverSpHandle) -> None:
    CusolverSpHandle._of(handle, "handle")._native.close()


def cusparseCreate(*, device: str | None = None) -> CusparseHandle:
    """A cuSPARSE handle. No routine here takes one, but ported code makes it."""
    return CusparseHandle(device=device)


def cusparseDestroy(handle: CusparseHandle) -> None:
    CusparseHandle._of(handle, "handle")._native.close()


def cusparseCreateMatDescr() -> CusparseMatDescr:
    """A descriptor of a general matrix whose indices count from 0."""
    return CusparseMatDescr()


def cusparseDestroyMatDescr(descr: CusparseMatDescr) -> None:
    CusparseMatDescr._of(descr, "descr")._native.close()


def cusparseSetMatIndexBase(descr: CusparseMatDescr, base: int) -> None:
    """Says whether indices count from 0 or from 1."""
    CusparseMatDescr._of(descr, "descr")._native.set_index_base(operands.integer(base, "base"))


cusolverDnSgetrf_bufferSize = _routines.getrf_buffer_size("S")
cusolverDnDgetrf_bufferSize = _routines.getrf_buffer_size("D")
cusolverDnCgetrf_bufferSize = _routines.getrf_buffer_size("C")
cusolverDnZgetrf_bufferSize = _routines.getrf_buffer_size("Z")
cusolverDnSgetrf = _routines.getrf("S")
cusolverDnDgetrf = _routines.getrf("D")
cusolverDnCgetrf = _routines.getrf("C")
cusolverDnZgetrf = _routines.getrf("Z")
cusolverDnSgetrs = _routines.getrs("S")
cusolverDnDgetrs = _routines.getrs("D")
cusolverDnCgetrs = _routines.getrs("C")
cusolverDnZgetrs = _routines.getrs("Z")
cusolverDnSpotrf_bufferSize = _routines.potrf_buffer_size("S")
cusolverDnDpotrf_bufferSize = _routines.potrf_buffer_size("D")
cusolverDnCpotrf_bufferSize = _routines.potrf_buffer_size("C")
cusolverDnZpotrf_bufferSize = _routines.potrf_buffer_size("Z")
cusolverDnSpotrf = _routines.potrf("S")
cusolverDnDpotrf = _routines.potrf("D")
cusolverDnCpotrf = _routines.potrf("C")
cusolverDnZpotrf = _routines.potrf("Z")
cusolverDnSpotrs = _routines.potrs("S")
cusolverDnDpotrs = _routines.potrs("D")
cusolverDnCpotrs = _routines.potrs("C")
cusolverDnZpotrs = _routines.potrs("Z")
cusolverDnSgeqrf_bufferSize = _routines.geqrf_buffer_size("S")
cusolverDnDgeqrf_bufferSize = _routines.geqrf_buffer_size("D")
cusolverDnCgeqrf_bufferSize = _routines.geqrf_buffer_size("C")
cusolverDnZgeqrf_bufferSize = _routines.geqrf_buffer_size("Z")
cusolverDnSgeqrf = _routines.geqrf("S")
cusolverDnDgeqrf = _routines.geqrf("D")
cusolverDnCgeqrf = _routines.geqrf("C")
cusolverDnZgeqrf = _routines.geqrf("Z")
cusolverDnSormqr_bufferSize = _routines.ormqr_buffer_size("S")
cusolverDnDormqr_bufferSize = _routines.ormqr_buffer_size("D")
cusolverDnCunmqr_bufferSize = _routines.ormqr_buffer_size("C")
cusolverDnZunmqr_bufferSize = _routines.ormqr_buffer_size("Z")
cusolverDnSormqr = _routines.ormqr("S")
cusolverDnDormqr = _routines.ormqr("D")
cusolverDnCunmqr = _routines.ormqr("C")
cusolverDnZunmqr = _routines.ormqr("Z")
cusolverSpScsrlsvqr = _routines.csrlsvqr("S")
cusolverSpDcsrlsvqr = _routines.csrlsvqr("D")
cusolverSpCcsrlsvqr = _routines.csrlsvqr("C")
cusolverSpZcsrlsvqr = _routines.csrlsvqr("Z")
