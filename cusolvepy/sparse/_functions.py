"""The public functions. A is any SciPy sparse array or matrix, or a dense one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from cusolvepy._arguments import as_array
from cusolvepy._arrays import real_dtype, working_dtype
from cusolvepy._gpu.array import home_of
from cusolvepy.sparse._arguments import read_columns, read_damp, read_tol, require_finite
from cusolvepy.sparse._basic import basic_solution
from cusolvepy.sparse._engine import is_free
from cusolvepy.sparse._formats import as_scipy
from cusolvepy.sparse._input import Canonical, canonical
from cusolvepy.sparse._qr import QR, Analysis, LstsqResult
from cusolvepy.sparse._square import require_no_empty_line
from cusolvepy.sparse._structure import Structure

_BLOCK_ELEMENTS = 1 << 23  # of a sparse b that are made dense at once


def _is_dense(A: Any) -> bool:
    return not sp.issparse(A) and not hasattr(A, "to_scipy_sparse")


def _factor(
    A: Any,
    matrix: Canonical,
    damp: ArrayLike | None,
    tol: float | None,
    ordering: str | ArrayLike,
    device: str | None,
    b: Any = None,
) -> QR:
    """`b`, if it is known already, has a say in the device."""
    require_finite(matrix.data, "A")
    damping, tolerance = read_damp(damp, matrix.shape[1]), read_tol(tol)
    analysis = Analysis(Structure(matrix, ordering, dense=_is_dense(A)))
    solves = 1 if b is None else math.prod(b.shape[1:])
    return QR(analysis, matrix.data, damping, tolerance, device, home_of(b), solves)


def _read_system(A: Any, b: Any) -> tuple[Canonical, Any]:
    """A in the precision to which it and b promote, and b, whose shape is checked before any work."""
    b = as_scipy(b)
    b = b if sp.issparse(b) else as_array(b, "b")
    matrix = canonical(A, real_dtype(working_dtype(b.dtype)))
    if b.ndim not in (1, 2) or b.shape[0] != matrix.shape[0]:
        raise ValueError(f"b has shape {b.shape}, but A has shape {matrix.shape}")
    return matrix, b


def analyze(A: Any, *, ordering: str | ArrayLike = "auto") -> Analysis:
    """Orders and analyses the pattern of A, stored zeros included, without using a GPU.

    `ordering` is "auto", "amd", "nd", "natural" or an array p, meaning `A[:, p]` (the rows, for a wide A).
    """
    return Analysis(Structure(canonical(A), ordering, dense=_is_dense(A)))


def qr_factor(
    A: Any,
    *,
    damp: ArrayLike | None = None,
    tol: float | None = None,
    ordering: str | ArrayLike = "auto",
    device: str | None = None,
) -> QR:
    """Factors A, for many solves and for new values in the same pattern. See `lstsq` for `damp` and `tol`."""
    return _factor(A, canonical(A), damp, tol, ordering, device)


def factorized(A: Any, *, device: str | None = None) -> Callable[..., NDArray[Any]]:
    """A function that solves with A, which is factored once."""
    return qr_factor(A, device=device).solve


def lstsq(
    A: Any,
    b: Any,
    *,
    damp: ArrayLike | None = None,
    tol: float | None = None,
    min_norm: bool = True,
    ordering: str | ArrayLike = "auto",
    device: str | None = None,
) -> LstsqResult:
    """Minimizes ‖b - Ax‖² + ‖damp·x‖², and then ‖x‖. Returns `(x, residual_norm, rank)`.

    `damp` is a scalar or one value a column. Singular values up to `tol` count as zero, once the columns
    have unit norm. With `min_norm=False` x may be a cheaper solution that is not the shortest.
    """
    matrix, b = _read_system(A, b)
    rows, cols = matrix.shape
    may_peel = rows < cols and not min_norm and damp is None and is_free(ordering)
    if may_peel and (basic := basic_solution(matrix, b, read_tol(tol), ordering, device)):
        return basic
    with _factor(A, matrix, damp, tol, ordering, device, b) as qr:
        return qr.lstsq(b, min_norm=min_norm)


def spsolve(
    A: Any,
    b: Any,
    permc_spec: str | None = None,
    use_umfpack: bool = True,
    *,
    ordering: str | ArrayLike = "auto",
    device: str | None = None,
) -> Any:
    """Solves Ax = b for a square A, with the shapes of `scipy.sparse.linalg.spsolve`.

    `permc_spec` and `use_umfpack` are accepted and unused.
    Raises `SingularMatrixError` for a singular A, and warns where the solution may not be accurate.
    """
    matrix, b = _read_system(A, b)
    rows, cols = matrix.shape
    if rows != cols:
        raise ValueError(f"A must be square, not of shape {matrix.shape}: lstsq serves that case")
    require_no_empty_line(matrix.shape, matrix.indptr, matrix.indices, require_finite(matrix.data, "A"))
    with _factor(A, matrix, None, None, ordering, device, b) as qr:
        single = b.ndim == 1 or b.shape[1] == 1
        if not sp.issparse(b):
            return qr.solve(b.reshape(rows) if single else b)
        if single:
            return qr.solve(b).ravel()
        columns, block = read_columns(b), max(1, _BLOCK_ELEMENTS // max(rows, 1))
        starts = range(0, max(columns.shape[1], 1), block)
        x = sp.hstack(
            [sp.csc_array(qr.solve(columns[:, k : k + block].toarray())) for k in starts], format="csc"
        )
    by_rows = getattr(A, "format", None) == "csr"
    if sp.isspmatrix(A):
        return sp.csr_matrix(x) if by_rows else sp.csc_matrix(x)
    return x.tocsr() if by_rows else x
