"""cuSOLVER's routines under their own names and argument order, as scikit-cuda spells them.

A mistaken argument is an exception that names it. Calls return when the work is done. A device argument is a
`DeviceBuffer`, a GPU array (Fortran-ordered if 2-D) or an integer address; a scalar may be a ctypes value.
The module needs neither NumPy nor ctypes, and so works in isolated subinterpreters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from cusolvepy import _core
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
from cusolvepy._runtime import devices

__all__ = [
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
    "cusolverDnCgetrf",
    "cusolverDnCgetrf_bufferSize",
    "cusolverDnCgetrs",
    "cusolverDnCreate",
    "cusolverDnDestroy",
    "cusolverDnDgetrf",
    "cusolverDnDgetrf_bufferSize",
    "cusolverDnDgetrs",
    "cusolverDnGetStream",
    "cusolverDnSetStream",
    "cusolverDnSgetrf",
    "cusolverDnSgetrf_bufferSize",
    "cusolverDnSgetrs",
    "cusolverDnZgetrf",
    "cusolverDnZgetrf_bufferSize",
    "cusolverDnZgetrs",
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

CUSPARSE_INDEX_BASE_ZERO = 0
CUSPARSE_INDEX_BASE_ONE = 1
# By the number of each status. The classes are defined in that order.
CUSOLVER_EXCEPTIONS = dict(enumerate(CUSOLVER_ERROR.__subclasses__()[:11], 1))

# _core's numbers for the dtypes and the dense routines.
_LETTERS = "SDCZ"
_BUFFER_SIZE, _GETRF, _GETRS = range(3)
_ABSENT: Any = object()
_Routine = TypeVar("_Routine", bound=Callable[..., Any])


class _Handle:
    """Belongs to the GPU that was current when it was made. It frees itself, and is a context manager."""

    _KIND: ClassVar[int]
    _MAKER: ClassVar[str]

    def __init__(self, *, device: str | None = None) -> None:
        self._native = _core.Handle(devices.choose_gpu(device or "cuda", self._MAKER), self._KIND)

    @classmethod
    def _of(cls, value: object, name: str) -> Self:
        if not isinstance(value, cls):
            given = f"one from {value._MAKER}()" if isinstance(value, _Handle) else type(value).__name__
            raise TypeError(f"{name} must come from {cls._MAKER}(), not {given}")
        if value._native.closed:
            raise ValueError(f"{name} has been destroyed")
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._native.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a handle cannot be pickled or copied: call {self._MAKER}() again")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{', destroyed' * self._native.closed}>"


class CusolverDnHandle(_Handle):
    """What `cusolverDnCreate` returns."""

    _KIND, _MAKER = 0, "cusolverDnCreate"
    _stream: tuple[int, object] = (0, None)  # the address, and the object that keeps it alive


class CusolverSpHandle(_Handle):
    """What `cusolverSpCreate` returns."""

    _KIND, _MAKER = 1, "cusolverSpCreate"


class CusparseHandle(_Handle):
    """What `cusparseCreate` returns."""

    _KIND, _MAKER = 2, "cusparseCreate"


class CusparseMatDescr(_Handle):
    """What `cusparseCreateMatDescr` returns."""

    _KIND, _MAKER = 3, "cusparseCreateMatDescr"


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


def _named(name: str) -> Callable[[_Routine], _Routine]:
    def rename(routine: _Routine) -> _Routine:
        routine.__name__ = routine.__qualname__ = name
        return routine

    return rename


def _dense(routine: int, letter: str, handle: object, m: Any, n: Any, a: Any, lda: Any, **rest: Any) -> int:
    native = CusolverDnHandle._of(handle, "handle")._native
    columns = operands.integer(n, "n")
    sizes = (operands.integer(m, "m"), columns)
    matrix = operands.operand(a, "a", written=routine == _GETRF)
    return _core.vendor_lu(
        routine, native, _LETTERS.index(letter), *sizes, matrix, operands.integer(lda, "lda"), **rest
    )


def _getrf_buffer_size(letter: str) -> Callable[..., int]:
    @_named(f"cusolverDn{letter}getrf_bufferSize")
    def routine(handle: CusolverDnHandle, m: int, n: int, a: Any, lda: int) -> int:
        """The elements of workspace that getrf needs. `a` is not read, and may be None."""
        return _dense(_BUFFER_SIZE, letter, handle, m, n, a, lda)

    return routine


def _getrf(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}getrf")
    def routine(
        handle: CusolverDnHandle, m: int, n: int, a: Any, lda: int, workspace: Any, devIpiv: Any, devInfo: Any
    ) -> None:
        """Overwrites the m × n matrix `a` with its LU factors.

        `devIpiv` gets min(m, n) int32 pivots, counted from 1; None means no pivoting. `devInfo` gets one
        int32: 0, or the first pivot that is exactly zero. An inf or NaN in `a` is a ValueError.
        """
        _dense(
            _GETRF,
            letter,
            handle,
            m,
            n,
            a,
            lda,
            workspace=operands.operand(workspace, "workspace", written=True),
            pivots=operands.operand(devIpiv, "devIpiv", written=True),
            info=operands.operand(devInfo, "devInfo", written=True),
        )

    return routine


def _getrs(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}getrs")
    def routine(
        handle: CusolverDnHandle,
        trans: int | str,
        n: int,
        nrhs: int,
        a: Any,
        lda: int,
        devIpiv: Any,
        b: Any = _ABSENT,
        ldb: int = _ABSENT,
        devInfo: Any = _ABSENT,
        *,
        B: Any = _ABSENT,
    ) -> None:
        """Overwrites the n × nrhs matrix `b` with the solution, given getrf's `a` and `devIpiv`.

        `trans` is 0 or "N" for A, 1 or "T" for its transpose, and 2, "C" or "H" for its adjoint.
        `B` is scikit-cuda's name for `b`.
        """
        if (b is _ABSENT) == (B is _ABSENT) or ldb is _ABSENT or devInfo is _ABSENT:
            raise TypeError("getrs needs ldb, devInfo, and either b or B")
        _dense(
            _GETRS,
            letter,
            handle,
            n,
            n,
            a,
            lda,
            trans=operands.operation(trans),
            nrhs=operands.integer(nrhs, "nrhs"),
            pivots=operands.operand(devIpiv, "devIpiv"),
            b=operands.operand(B if b is _ABSENT else b, "b", written=True),
            ldb=operands.integer(ldb, "ldb"),
            info=operands.operand(devInfo, "devInfo", written=True),
        )

    return routine


def _csrlsvqr(letter: str) -> Callable[..., int]:
    @_named(f"cusolverSp{letter}csrlsvqr")
    def routine(
        handle: CusolverSpHandle,
        m: int,
        nnz: int,
        descr: CusparseMatDescr,
        val: Any,
        rowptr: Any,
        colind: Any,
        b: Any,
        tol: float,
        reorder: int,
        x: Any,
    ) -> int:
        """Solves an m × m CSR system into `x`. Indices are int32, sorted in each row, with no duplicates.

        Returns the singularity: -1, or the first column whose diagonal entry of R is at most `tol`. `tol` is
        absolute, and the column counts in the reordered matrix. `cusolvepy.sparse.csrlsvqr` has neither trap.
        """
        return _core.vendor_csrlsvqr(
            CusolverSpHandle._of(handle, "handle")._native,
            _LETTERS.index(letter),
            operands.integer(m, "m"),
            operands.integer(nnz, "nnz"),
            CusparseMatDescr._of(descr, "descr")._native,
            operands.operand(val, "val"),
            operands.operand(rowptr, "rowptr"),
            operands.operand(colind, "colind"),
            operands.operand(b, "b"),
            operands.real(tol, "tol"),
            operands.integer(reorder, "reorder"),
            operands.operand(x, "x", written=True),
        )

    return routine


cusolverDnSgetrf_bufferSize = _getrf_buffer_size("S")
cusolverDnDgetrf_bufferSize = _getrf_buffer_size("D")
cusolverDnCgetrf_bufferSize = _getrf_buffer_size("C")
cusolverDnZgetrf_bufferSize = _getrf_buffer_size("Z")
cusolverDnSgetrf = _getrf("S")
cusolverDnDgetrf = _getrf("D")
cusolverDnCgetrf = _getrf("C")
cusolverDnZgetrf = _getrf("Z")
cusolverDnSgetrs = _getrs("S")
cusolverDnDgetrs = _getrs("D")
cusolverDnCgetrs = _getrs("C")
cusolverDnZgetrs = _getrs("Z")
cusolverSpScsrlsvqr = _csrlsvqr("S")
cusolverSpDcsrlsvqr = _csrlsvqr("D")
cusolverSpCcsrlsvqr = _csrlsvqr("C")
cusolverSpZcsrlsvqr = _csrlsvqr("Z")
