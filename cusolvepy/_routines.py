"""The typed routines of the low-level layer. Each function here makes one, for a letter of "SDCZ"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from cusolvepy import _core
from cusolvepy._gpu import operands
from cusolvepy._handles import CusolverDnHandle, CusolverSpHandle, CusparseMatDescr

# _core's numbers for the dtypes and the dense routines.
_LETTERS = "SDCZ"
_GETRF, _GETRS, _POTRF, _POTRS, _GEQRF, _ORMQR = range(6)
# The arguments that _core calls by other names.
_KEYWORDS = {
    "nrhs": "k",
    "c": "b",
    "ldc": "ldb",
    "devIpiv": "pivots",
    "devInfo": "info",
    "uplo": "upper",
    "side": "right",
}
_MEMORY = ("a", "b", "c", "tau", "workspace", "devIpiv", "devInfo")
_MODES = {"uplo": ("L", "U"), "side": ("L", "R")}
_ABSENT: Any = object()
_Routine = TypeVar("_Routine", bound=Callable[..., Any])


def _named(name: str) -> Callable[[_Routine], _Routine]:
    def rename(routine: _Routine) -> _Routine:
        routine.__name__ = routine.__qualname__ = name
        routine.__module__ = "cusolvepy.cusolver"
        return routine

    return rename


def _mode(value: Any, name: str) -> int:
    """One of cuBLAS's two numbers, or of LAPACK's letters."""
    letters, given = _MODES[name], operands._unwrapped(value)
    given = given.decode("latin-1") if isinstance(given, bytes) else given
    choice = given.upper() if isinstance(given, str) else operands.integer(given, name)
    if choice not in (0, 1, *letters):
        raise ValueError(f'{name} must be 0 or "{letters[0]}", or else 1 or "{letters[1]}", not {value!r}')
    return int(choice in (1, letters[1]))


def _dense(routine: int, letter: str, handle: object, written: tuple[str, ...], **given: Any) -> int:
    """A call that has nothing `written` is the query of the routine's workspace."""
    native = CusolverDnHandle._of(handle, "handle")._native

    def converted(name: str, value: Any) -> Any:
        if name in _MEMORY:
            return operands.operand(value, name, written=name in (*written, "workspace", "devInfo"))
        if name in _MODES:
            return _mode(value, name)
        return operands.operation(value) if name == "trans" else operands.integer(value, name)

    arguments = {_KEYWORDS.get(name, name): converted(name, value) for name, value in given.items()}
    return _core.vendor_dense(routine, native, _LETTERS.index(letter), query=not written, **arguments)


def _rectangle_buffer_size(number: int, name: str, letter: str) -> Callable[..., int]:
    @_named(f"cusolverDn{letter}{name}_bufferSize")
    def routine(handle: CusolverDnHandle, m: int, n: int, a: Any, lda: int) -> int:
        """The elements of workspace that the factorization needs. `a` is not read, and may be None."""
        return _dense(number, letter, handle, (), n=n, m=m, a=a, lda=lda)

    return routine


def getrf_buffer_size(letter: str) -> Callable[..., int]:
    return _rectangle_buffer_size(_GETRF, "getrf", letter)


def getrf(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}getrf")
    def routine(
        handle: CusolverDnHandle, m: int, n: int, a: Any, lda: int, workspace: Any, devIpiv: Any, devInfo: Any
    ) -> None:
        """Overwrites the m × n matrix `a` with its LU factors.

        `devIpiv` gets min(m, n) int32 pivots, counted from 1; None means no pivoting. `devInfo` gets one
        int32: 0, or the first pivot that is exactly zero. An inf or NaN in `a` is a ValueError.
        """
        rest = {"workspace": workspace, "devIpiv": devIpiv, "devInfo": devInfo}
        _dense(_GETRF, letter, handle, ("a", "devIpiv"), n=n, m=m, a=a, lda=lda, **rest)

    return routine


def getrs(letter: str) -> Callable[..., None]:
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
        rest = {"devIpiv": devIpiv, "b": B if b is _ABSENT else b, "ldb": ldb, "devInfo": devInfo}
        _dense(_GETRS, letter, handle, ("b",), trans=trans, n=n, nrhs=nrhs, a=a, lda=lda, **rest)

    return routine


def potrf_buffer_size(letter: str) -> Callable[..., int]:
    @_named(f"cusolverDn{letter}potrf_bufferSize")
    def routine(handle: CusolverDnHandle, uplo: int | str, n: int, a: Any, lda: int) -> int:
        """The elements of workspace that potrf needs. `a` is not read, and may be None."""
        return _dense(_POTRF, letter, handle, (), uplo=uplo, n=n, a=a, lda=lda)

    return routine


def potrf(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}potrf")
    def routine(
        handle: CusolverDnHandle,
        uplo: int | str,
        n: int,
        a: Any,
        lda: int,
        workspace: Any,
        lwork: int,
        devInfo: Any,
    ) -> None:
        """Overwrites one triangle of the n × n matrix `a` with its Cholesky factor.

        `uplo` is 0 or "L" for the lower one, and 1 or "U" for the upper. `devInfo` gets one int32: 0, or the
        order of the first leading minor that is not positive. An inf or NaN in that triangle is a ValueError.
        """
        rest = {"workspace": workspace, "lwork": lwork, "devInfo": devInfo}
        _dense(_POTRF, letter, handle, ("a",), uplo=uplo, n=n, a=a, lda=lda, **rest)

    return routine


def potrs(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}potrs")
    def routine(
        handle: CusolverDnHandle,
        uplo: int | str,
        n: int,
        nrhs: int,
        a: Any,
        lda: int,
        b: Any,
        ldb: int,
        devInfo: Any,
    ) -> None:
        """Overwrites the n × nrhs matrix `b` with the solution, given potrf's `uplo` and `a`."""
        rest = {"b": b, "ldb": ldb, "devInfo": devInfo}
        _dense(_POTRS, letter, handle, ("b",), uplo=uplo, n=n, nrhs=nrhs, a=a, lda=lda, **rest)

    return routine


def geqrf_buffer_size(letter: str) -> Callable[..., int]:
    return _rectangle_buffer_size(_GEQRF, "geqrf", letter)


def geqrf(letter: str) -> Callable[..., None]:
    @_named(f"cusolverDn{letter}geqrf")
    def routine(
        handle: CusolverDnHandle,
        m: int,
        n: int,
        a: Any,
        lda: int,
        tau: Any,
        workspace: Any,
        lwork: int,
        devInfo: Any,
    ) -> None:
        """Overwrites the m × n matrix `a` with R and, below it, the Householder reflectors of Q.

        `tau` gets their min(m, n) scalars. An inf or NaN in `a` is a ValueError.
        """
        rest = {"tau": tau, "workspace": workspace, "lwork": lwork, "devInfo": devInfo}
        _dense(_GEQRF, letter, handle, ("a", "tau"), n=n, m=m, a=a, lda=lda, **rest)

    return routine


def _ormqr_name(letter: str) -> str:
    return f"cusolverDn{letter}{'unmqr' if letter in 'CZ' else 'ormqr'}"


def ormqr_buffer_size(letter: str) -> Callable[..., int]:
    @_named(f"{_ormqr_name(letter)}_bufferSize")
    def routine(
        handle: CusolverDnHandle,
        side: int | str,
        trans: int | str,
        m: int,
        n: int,
        k: int,
        a: Any,
        lda: int,
        tau: Any,
        c: Any,
        ldc: int,
    ) -> int:
        """The elements of workspace that ormqr needs. `a`, `tau` and `c` are not read, and may be None."""
        rest = {"a": a, "lda": lda, "tau": tau, "c": c, "ldc": ldc}
        return _dense(_ORMQR, letter, handle, (), side=side, trans=trans, m=m, n=n, k=k, **rest)

    return routine


def ormqr(letter: str) -> Callable[..., None]:
    @_named(_ormqr_name(letter))
    def routine(
        handle: CusolverDnHandle,
        side: int | str,
        trans: int | str,
        m: int,
        n: int,
        k: int,
        a: Any,
        lda: int,
        tau: Any,
        c: Any,
        ldc: int,
        workspace: Any,
        lwork: int,
        devInfo: Any,
    ) -> None:
        """Overwrites the m × n matrix `c` with op(Q) C, or with C op(Q) where `side` is 1 or "R".

        Q is the product of the first k reflectors in geqrf's `a` and `tau`. `trans` is 0 or "N" for Q, and 2,
        "C" or "H" for its adjoint. A real Q also takes 1 or "T".
        """
        given = {"side": side, "trans": trans, "m": m, "n": n, "k": k, "a": a, "lda": lda, "tau": tau}
        rest = {"c": c, "ldc": ldc, "workspace": workspace, "lwork": lwork, "devInfo": devInfo}
        _dense(_ORMQR, letter, handle, ("c",), **given, **rest)

    return routine


def csrlsvqr(letter: str) -> Callable[..., int]:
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
