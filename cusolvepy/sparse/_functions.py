"""The public functions. A is a sparse matrix of SciPy, CuPy, PyTorch or JAX, or a dense one on the host."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, cast, overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy._arguments import as_array, place_for
from cusolvepy._arrays import real_dtype, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy._runtime.devices import name_of
from cusolvepy.sparse._analysis import site_for
from cusolvepy.sparse._arguments import (
    read_damp,
    read_on_singular,
    read_sides,
    read_tol,
    require_finite,
    require_square,
    sparse_dtype,
)
from cusolvepy.sparse._basic import basic_solution
from cusolvepy.sparse._elimination.strategy import Request, Sample
from cusolvepy.sparse._elimination.symmetry import rounding_of
from cusolvepy.sparse._engine import is_free
from cusolvepy.sparse._foreign import maker_of
from cusolvepy.sparse._formats import Stored, as_scipy, home_of_values, is_sparse, read_stored
from cusolvepy.sparse._input import Canonical, canonical
from cusolvepy.sparse._objects import (
    LDL,
    LU,
    QR,
    Analysis,
    Cholesky,
    Factorization,
    LstsqResult,
    eliminate,
)
from cusolvepy.sparse._sparse_sides import in_kind
from cusolvepy.sparse._square import require_no_empty_line
from cusolvepy.sparse._structure import Structure


def _home(matrix: Canonical, b: Any) -> Any:
    """The GPU of A or else of b, if either is on one."""
    own, other = home_of(matrix.data), home_of_values(b)
    if own and other and own.place != other.place:
        raise ValueError(
            f"A is on {name_of(own.place)} and b is on {name_of(other.place)}: move them to one device"
        )
    return own or other


def _count_solves(b: Any) -> int:
    return 1 if b is None else math.prod(b.shape[1:])


def _by_qr(
    A: Any,
    matrix: Canonical,
    damp: ArrayLike | None,
    tol: float | None,
    ordering: str | ArrayLike,
    on_singular: str,
    device: str | None,
    b: Any = None,
) -> QR:
    """`b`, if it is known already, has a say in the device."""
    require_finite(matrix.data, "A")
    damping, tolerance = read_damp(damp, matrix.shape[1]), read_tol(tol)
    analysis = Analysis(Structure(matrix, ordering, dense=not is_sparse(A)))
    site = site_for(analysis, matrix.data, device, _home(matrix, b), damping, _count_solves(b))
    return QR(analysis, site, matrix.data, damping, tolerance, on_singular)


def _by_method(
    A: Any,
    matrix: Canonical,
    request: Request,
    ordering: str | ArrayLike,
    on_singular: str,
    device: str | None,
    b: Any = None,
) -> Factorization | QR:
    """With `b` there is one solve to come, so the plainest singular matrices are refused before any work."""
    require_square(matrix.shape)
    data = require_finite(matrix.data, "A")
    refuses = read_on_singular(on_singular) == "raise" and b is not None and not home_of(data)
    if request.method == "qr":
        if refuses:
            require_no_empty_line(matrix.shape, matrix.indptr, matrix.indices, data)
        return _by_qr(A, matrix, None, None, ordering, on_singular, device, b)
    structure = Structure(matrix, ordering, dense=not is_sparse(A))
    sample = Sample(structure, data, request)
    sample.require_fit(on_singular)
    if refuses and sample.survey.zero >= 0:
        require_no_empty_line(matrix.shape, matrix.indptr, matrix.indices, data)
    analysis = Analysis(structure, sample.strategy())
    return eliminate(
        analysis,
        site_for(analysis, data, device, _home(matrix, b), None, _count_solves(b)),
        data,
        on_singular,
    )


def _read_system(A: Any, b: Any) -> tuple[Canonical, Any]:
    """A in the precision to which it and b promote, and b, whose shape is checked before any work."""
    b = as_scipy(b)
    b = b if is_sparse(b) else as_array(b, "b")
    matrix = canonical(A, real_dtype(working_dtype(sparse_dtype(b) if is_sparse(b) else b.dtype)))
    if b.ndim not in (1, 2) or b.shape[0] != matrix.shape[0]:
        raise ValueError(f"b has shape {tuple(b.shape)}, but A has shape {matrix.shape}")
    return matrix, b


def factors_for_spsolve(
    A: Any, b: Any, method: str, ordering: str | ArrayLike, on_singular: str, device: str | None
) -> tuple[Factorization | QR, Any]:
    """With b, as it has been read."""
    A = read_stored(A) if maker_of(A) else A
    matrix, b = _read_system(A, b)
    # Promoting A to b's precision does not make it any more symmetric.
    given = A.data.dtype if isinstance(A, Stored) else getattr(A, "dtype", None)
    request = Request.read(
        method, tolerance=rounding_of(working_dtype(given)) if isinstance(given, np.dtype) else 0
    )
    return _by_method(A, matrix, request, ordering, on_singular, device, b), b


def factors_for_lstsq(
    A: Any, b: Any, damp: ArrayLike | None, tol: float | None, ordering: str | ArrayLike, device: str | None
) -> QR:
    matrix, b = _read_system(A, b)
    return _by_qr(A, matrix, damp, tol, ordering, "raise", device, b)


@differentiable("sparse.analyze")
def analyze(
    A: Any,
    *,
    method: str = "qr",
    triangle: str | None = None,
    hermitian: bool | None = None,
    ordering: str | ArrayLike = "auto",
) -> Analysis:
    """Orders and analyses the pattern of A, stored zeros included, on the host.

    `method` is "qr" or, for a square A, "cholesky", "ldl", "lu" or "auto". For those, A's values only guide
    the first plan, so typical ones are best. See `ldl_factor` for `triangle` and `hermitian`.
    `ordering` is "auto", "amd", "nd", "natural" or an array p, meaning `A[:, p]` (the rows, for a wide A).
    """
    request, matrix = Request.read(method, triangle, hermitian), canonical(A)
    structure = Structure(matrix, ordering, dense=not is_sparse(A))
    if method == "qr":
        return Analysis(structure)
    data = matrix.data if is_finite(matrix.data) else np.ones(matrix.data.shape, matrix.data.dtype)
    return Analysis(structure, Sample(structure, data, request).strategy())


@overload
def factor(
    A: Any,
    *,
    method: Literal["auto", "cholesky", "ldl", "lu"] = ...,
    ordering: str | ArrayLike = ...,
    on_singular: str = ...,
    device: str | None = ...,
) -> Factorization: ...
@overload
def factor(
    A: Any, *, method: str, ordering: str | ArrayLike = ..., on_singular: str = ..., device: str | None = ...
) -> Factorization | QR: ...
@differentiable("sparse.factor")
def factor(
    A: Any,
    *,
    method: str = "auto",
    ordering: str | ArrayLike = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> Factorization | QR:
    """Factors a square A, for many solves and for new values in the same pattern.

    Parameters
    ----------
    method : {"auto", "cholesky", "ldl", "lu", "qr"}
        "auto" tries Cholesky for a Hermitian matrix with a positive diagonal, LDL for any other that is
        Hermitian or symmetric, and LU for the rest. Factors that prove inaccurate are replaced, whatever the
        method, and last by QR. The result's `method` says what serves.
    ordering
        As for `analyze`.
    on_singular : {"raise", "warn", "nan"}
        For a matrix that is singular to working precision, "raise" makes its solves raise
        `SingularMatrixError`, and "nan" makes them NaN. "warn" gives one `scipy.linalg.LinAlgWarning` for
        each factorization, and solves with a matrix within rounding of A, as shift-invert needs.
    """
    return _by_method(A, canonical(A), Request.read(method), ordering, on_singular, device)


@differentiable("sparse.cho_factor")
def cho_factor(
    A: Any,
    *,
    triangle: str | None = None,
    ordering: str | ArrayLike = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> Cholesky:
    """The Cholesky factorization of a Hermitian positive definite A. See `factor` and `ldl_factor`.

    Any other raises `NotPositiveDefiniteError`, at no more than the cost of one factorization. With
    `on_singular="warn"` it may be semidefinite, and with "nan" the solves of such a matrix are NaN.
    """
    request = Request.read("cholesky", triangle)
    return cast(Cholesky, _by_method(A, canonical(A), request, ordering, on_singular, device))


@differentiable("sparse.ldl_factor")
def ldl_factor(
    A: Any,
    *,
    triangle: str | None = None,
    hermitian: bool | None = None,
    ordering: str | ArrayLike = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> LDL:
    """The LDL factorization of a Hermitian or complex symmetric A, which it tells apart. See `factor`.

    A must be symmetric to rounding: more is a `ValueError` that names an entry. With `triangle` "lower" or
    "upper" only that half is read. A complex half counts as Hermitian if its diagonal is real and otherwise
    as symmetric, unless `hermitian` says which it is.
    """
    request = Request.read("ldl", triangle, hermitian)
    return cast(LDL, _by_method(A, canonical(A), request, ordering, on_singular, device))


@differentiable("sparse.lu_factor")
def lu_factor(
    A: Any, *, ordering: str | ArrayLike = "auto", on_singular: str = "raise", device: str | None = None
) -> LU:
    """The LU factorization of a square A. See `factor`."""
    return cast(LU, _by_method(A, canonical(A), Request("lu"), ordering, on_singular, device))


@differentiable("sparse.qr_factor")
def qr_factor(
    A: Any,
    *,
    damp: ArrayLike | None = None,
    tol: float | None = None,
    ordering: str | ArrayLike = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> QR:
    """Factors A, for many solves and for new values in the same pattern.

    See `lstsq` for `damp` and `tol`, and `factor` for `on_singular`, which needs a square A and neither.
    """
    return _by_qr(A, canonical(A), damp, tol, ordering, read_on_singular(on_singular), device)


@differentiable("sparse.factorized")
def factorized(A: Any, *, on_singular: str = "raise", device: str | None = None) -> Callable[..., Any]:
    """A function that solves with A, which is factored once: by `factor` if it is square, and else by QR."""
    matrix = canonical(A)
    if matrix.shape[0] == matrix.shape[1]:
        return _by_method(A, matrix, Request("auto"), "auto", on_singular, device).solve
    return _by_qr(A, matrix, None, None, "auto", read_on_singular(on_singular), device).solve


@differentiable("sparse.lstsq")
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

    `damp` is a scalar or one value a column. With shape (k, 1) or (k, n) it gives a stack of k solutions.
    Singular values up to `tol` count as zero, once the columns have unit norm. With `min_norm=False` x may be
    a cheaper solution that is not the shortest.
    """
    matrix, b = _read_system(A, b)
    rows, cols = matrix.shape
    may_peel = rows < cols and not min_norm and damp is None and is_free(ordering)
    if may_peel:
        home = _home(matrix, b)
        where = name_of(place_for(home, device, True)) if home else device
        if basic := basic_solution(
            replace(matrix, data=on_host(matrix.data)), b, read_tol(tol), ordering, where
        ):
            return basic
    with _by_qr(A, matrix, damp, tol, ordering, "raise", device, b) as qr:
        return qr.lstsq(b, min_norm=min_norm)


@differentiable("sparse.spsolve")
def spsolve(
    A: Any,
    b: Any,
    permc_spec: str | None = None,
    use_umfpack: bool = True,
    *,
    method: str = "auto",
    ordering: str | ArrayLike = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> Any:
    """Solves Ax = b for a square A, with the shapes of `scipy.sparse.linalg.spsolve`.

    See `factor` for `method` and `on_singular`. `permc_spec` and `use_umfpack` are accepted and unused.
    Raises `SingularMatrixError` for a singular A, and warns where the solution may not be accurate.
    """
    factors, b = factors_for_spsolve(A, b, method, ordering, on_singular, device)
    with factors:
        if b.ndim == 1 or b.shape[1] == 1:
            return factors.solve(read_sides(b).reshape(b.shape[0]))
        x = factors.solve(b)
    if not sp.issparse(b):
        return x
    return in_kind(sp.csc_array(x), b if maker_of(A) else A)
