"""cuSOLVER's sparse QR, made safe: a canonical, equilibrated copy goes in, and the answer is checked."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .. import _core, _devices
from .._arguments import place_for
from .._arrays import CODES, Array, widened, working_dtype
from .._device_array import home_of, on_host
from .._exchange import deliver
from .._findings import SingularMatrixError, warn_ill_conditioned
from .._scaling import balance, scaled
from ._input import canonical
from ._problem import read_sides, require_finite
from ._solver import BACKWARD_ERROR, ILL_CONDITIONED, SINGULAR

# In units of eps: the backward error that needs no refinement.
_ACCURATE = 8
_MOST_REFINEMENTS = 2
# The Gaussian vector may be nearly orthogonal to a null vector. So unless it clears the matrix by this
# factor, a step of inverse iteration follows.
_PROBE_MARGIN = 1000


class _Equilibrated:
    """A square CSR matrix with rows and columns of about unit size, which suits an absolute tolerance."""

    def __init__(
        self, matrix: scipy.sparse.csr_array[Any], place: _devices.Place, tol: float, reorder: int
    ) -> None:
        sizes = abs(matrix).astype(np.float64)
        self.rows, self.columns = balance(sizes.dot, sizes.T.dot, matrix.shape[:1])
        exponents = np.repeat(self.rows, np.diff(matrix.indptr)) + self.columns[matrix.indices]
        self.dtype = matrix.dtype
        self.matrix = scipy.sparse.csr_array(
            (scaled(matrix.data, exponents), matrix.indices, matrix.indptr), shape=matrix.shape
        )
        self.place, self.tol, self.reorder = place, tol, reorder

    def solve_scaled(self, b: Array, adjoint: bool = False) -> Array:
        matrix = self.matrix.T.conj().tocsr() if adjoint else self.matrix
        arrays = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
        x = np.empty(b.shape, self.dtype)
        sides = b.astype(self.dtype, copy=False)
        # The vendor's column number counts in its own ordering, and would mislead.
        if _core.csrlsvqr(self.place, CODES[self.dtype], *arrays, sides, x, self.tol, self.reorder) >= 0:
            raise SingularMatrixError(f"A is singular: a diagonal entry of R is at most tol = {self.tol:.3g}")
        return x

    def solve(self, b: Array) -> Array:
        """`b` has double precision. Its columns are brought to unit size too, so that none overflows."""
        sides = scaled(b, self.rows[:, None])
        exponents = np.frexp(abs(sides).max(axis=0))[1]
        x = self.solve_scaled(scaled(sides, -exponents))
        return scaled(x, self.columns[:, None] + exponents)

    def smallest_singular_value(self) -> float:
        """R's diagonal can look sound when the matrix is not, so solve for a fixed Gaussian vector."""
        vector: Array = np.random.default_rng(0).standard_normal((len(self.rows), 1))
        for adjoint in (False, True):
            vector = self.solve_scaled(vector, adjoint).astype(widened(self.dtype))
            with np.errstate(over="ignore"):
                size = float(np.linalg.norm(vector))
            if not 0 < size < math.inf:
                return 0.0
            if size * _PROBE_MARGIN * ILL_CONDITIONED * np.finfo(self.dtype).eps < 1:
                break
            vector /= size
        return 1 / size


def _backward_errors(matrix: scipy.sparse.csr_array[Any], x: Array, b: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        residual = b - matrix @ x.astype(b.dtype)
        scale = abs(matrix).sum(axis=1, dtype=np.float64).max() * abs(x).max(axis=0) + abs(b).max(axis=0)
        errors = abs(residual).max(axis=0) / np.where(scale == 0, 1, scale)
    return np.where(np.isfinite(errors), errors, math.inf), residual


def _solve(matrix: scipy.sparse.csr_array[Any], system: _Equilibrated, b: Array) -> Array:
    eps = float(np.finfo(matrix.dtype).eps)
    x = system.solve(b)
    smallest = system.smallest_singular_value()
    if smallest <= SINGULAR * eps:
        raise SingularMatrixError(
            "A is singular to working precision, even after scaling its rows and columns"
        )
    errors, residual = _backward_errors(matrix, x, b)
    for _ in range(_MOST_REFINEMENTS):
        poor = (errors > _ACCURATE * eps) & np.isfinite(errors)
        if not poor.any():
            break
        x[:, poor] += system.solve(residual[:, poor])
        errors, residual = _backward_errors(matrix, x, b)
    if smallest <= ILL_CONDITIONED * eps:
        warn_ill_conditioned(
            f"A is ill-conditioned (rcond is about {smallest:.1g}): the result may not be accurate"
        )
    elif errors.max() > BACKWARD_ERROR * eps:
        warn_ill_conditioned(f"the backward error is {errors.max():.3g}: the result may not be accurate")
    return x


def _require_no_empty_line(matrix: scipy.sparse.csr_array[Any]) -> None:
    for line, present in zip(("row", "column"), matrix.nonzero(), strict=True):
        empty = np.flatnonzero(np.bincount(present, minlength=matrix.shape[0]) == 0)
        if empty.size:
            raise SingularMatrixError(f"A is singular: {line} {empty[0]} has no nonzero entry")


def csrlsvqr(
    A: Any, b: ArrayLike, tol: float | None = None, reorder: int = 1, *, device: str | None = None
) -> Array:
    """Solves the square system `A @ x = b` with cuSOLVER's sparse QR. It runs only on a GPU.

    The routine factors anew for each vector: once for each column of `b`, once to check the conditioning, and
    again where the answer needs refining.

    Parameters
    ----------
    A : sparse array or matrix in any format, or array_like
    b : (n,) or (n, k) array_like
    tol
        A is singular if, once its rows and columns are scaled to about unit size, a diagonal entry of R is at
        most this. The default is 4 eps.
    reorder : {0, 1, 2, 3}
        No reordering, reverse Cuthill-McKee, minimum degree, or METIS.

    Raises
    ------
    SingularMatrixError
        If A is singular to working precision. Close to that, a `scipy.linalg.LinAlgWarning` is issued
        instead.
    """
    given = read_sides(b)
    home, given = home_of(given), on_host(given)  # it is scaled, and its solution checked, on the host
    copy = canonical(A)
    dtype = working_dtype(copy.data.dtype, given.dtype)
    n = copy.shape[0]
    if copy.shape[1] != n:
        raise ValueError(f"csrlsvqr needs a square A, but it has shape {copy.shape}")
    if given.ndim not in (1, 2) or len(given) != n:
        raise ValueError(
            f"A has shape {copy.shape}, so b must have ({n},) or ({n}, k), but has {given.shape}"
        )
    if max(n, len(copy.data)) >= 2**31 - 1:
        raise ValueError("csrlsvqr takes 32-bit indices, and A is too large for them")
    if operator.index(reorder) not in range(4):
        raise ValueError(f"reorder must be 0, 1, 2 or 3, not {reorder!r}")
    threshold = SINGULAR * float(np.finfo(dtype).eps) if tol is None else float(tol)
    if not 0 <= threshold < math.inf:
        raise ValueError(f"tol must be finite and not negative, but is {tol!r}")
    require_finite(copy.data, "A")
    require_finite(given, "b")
    place = place_for(home, device, True) if home else _devices.choose_gpu(device, "csrlsvqr")
    if not given.size:
        return deliver(np.empty(given.shape, dtype, like=home))
    matrix = scipy.sparse.csr_array((copy.data.astype(dtype), copy.indices, copy.indptr), shape=copy.shape)
    _require_no_empty_line(matrix)
    system = _Equilibrated(matrix, place, threshold, operator.index(reorder))
    x = _solve(matrix, system, given.reshape(n, -1).astype(widened(dtype)))
    return deliver(np.asarray(x.reshape(given.shape), like=home))
