"""cuSOLVER's sparse QR, made safe: a canonical, scaled copy goes in, and the answer is judged."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import place_for
from cusolvepy._arrays import Array, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._runtime import devices
from cusolvepy.sparse._arguments import read_sides, require_finite
from cusolvepy.sparse._engine import Site, Tree
from cusolvepy.sparse._entries import Entries
from cusolvepy.sparse._factors import SINGULAR, Exponents, Factors, Mode, describe_values
from cusolvepy.sparse._input import Canonical, canonical
from cusolvepy.sparse._split import find_dependent
from cusolvepy.sparse._square import Method, RescalingSolver, require_no_empty_line
from cusolvepy.sparse._stiff import Matrix

_MOST_ENTRIES = 2**31 - 2


def _vendor_method(matrix: Canonical, place: devices.Place, tol: float, reorder: int, eps: float) -> Method:
    n, pattern = matrix.shape[0], (matrix.indptr, matrix.indices)

    def factor(values: Array, exponents: Exponents | None, critical: float) -> Factors:
        given = describe_values(values, None, exponents, True, critical)
        return Factors(
            matrix.shape, values.dtype, _core.csrlsvqr_prepare(place, n, *pattern, given, tol, reorder)
        )

    def dependent(entries: Entries) -> int | None:
        """The vendor's column number counts in its own ordering, so our own QR finds one."""
        return find_dependent(Matrix(Tree(n, *pattern, "auto", long_row=0), Site(place), entries, None, eps))

    return Method(*pattern, factor, dependent)


@differentiable("sparse.csrlsvqr")
def csrlsvqr(
    A: Any, b: ArrayLike, tol: float | None = None, reorder: int = 1, *, device: str | None = None
) -> Array:
    """Solves the square system `A @ x = b` with cuSOLVER's sparse QR. It runs only on a GPU.

    The routine factors anew for each vector: once for each column of `b`, twice to check the conditioning,
    and again where the answer needs refining.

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
    home, copy = home_of(given), canonical(A, most_entries=_MOST_ENTRIES)
    copy = replace(copy, data=on_host(copy.data))
    dtype = working_dtype(copy.data.dtype, given.dtype)
    n = copy.shape[0]
    if copy.shape[1] != n:
        raise ValueError(f"csrlsvqr needs a square A, but it has shape {copy.shape}")
    if given.ndim not in (1, 2) or len(given) != n:
        raise ValueError(
            f"A has shape {copy.shape}, so b must have ({n},) or ({n}, k), but has {given.shape}"
        )
    if operator.index(reorder) not in range(4):
        raise ValueError(f"reorder must be 0, 1, 2 or 3, not {reorder!r}")
    eps = float(np.finfo(dtype).eps)
    threshold = SINGULAR * eps if tol is None else float(tol)
    if not 0 <= threshold < math.inf:
        raise ValueError(f"tol must be finite and not negative, but is {tol!r}")
    require_finite(copy.data, "A")
    given = require_finite(given.astype(dtype, copy=False), "b")
    place = place_for(home, device, True) if home else devices.choose_gpu(device, "csrlsvqr")
    if not given.size:
        return deliver(np.empty(given.shape, dtype, like=home))
    require_no_empty_line(copy.shape, copy.indptr, copy.indices, copy.data)
    method = _vendor_method(copy, place, threshold, operator.index(reorder), eps)
    solver = RescalingSolver(method, copy.data.astype(dtype)[None], stacked=False)
    return deliver(solver.solve(Mode.LEAST_SQUARES, given.reshape(1, n, -1)).reshape(given.shape))
