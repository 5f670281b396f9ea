"""A cheap solution for a wide A, from column singletons such as the slack variables of a linear program.

A column with one entry can meet that entry's equation whatever the other unknowns are. Setting the equation
aside makes singletons of more columns, and so permutes A to [T B; 0 C] with a triangular T. Only C needs a
QR: it has the whole residual and the rest of the rank. Then [T B; 0 I] is solved by substitution.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arrays import working_dtype
from cusolvepy._gpu.array import home_of, is_finite
from cusolvepy._gpu.exchange import deliver
from cusolvepy.sparse._analysis import site_for
from cusolvepy.sparse._arguments import read_sides, require_finite
from cusolvepy.sparse._engine import LONG_ROW
from cusolvepy.sparse._factors import ILL_CONDITIONED
from cusolvepy.sparse._input import Canonical
from cusolvepy.sparse._objects import Analysis, LstsqResult
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._rank import Tolerance
from cusolvepy.sparse._split import DOUBT
from cusolvepy.sparse._structure import Structure

# Of the rows. A smaller T saves less than the substitution costs.
_LEAST_SHARE = 1 / 8


def basic_solution(
    matrix: Canonical, b: Any, tol: float | None, ordering: str | ArrayLike, device: str | None
) -> LstsqResult | None:
    """None where there are few singletons, or where they cannot show the rank of A beyond doubt."""
    (rows, cols), eps = matrix.shape, float(np.finfo(matrix.data.dtype).eps)
    least = Tolerance.of(tol, matrix.shape, eps).value
    pivots, degree = np.empty(rows, np.int32), np.empty(cols, np.int32)
    values = require_finite(matrix.data, "A")
    growth = _core.peel(matrix.indptr, matrix.indices, values, eps ** (-1 / 3), pivots, degree)
    in_t, in_c = pivots >= 0, degree > 0
    # The singular values of A lie between those of diag(I, C) and those over 1 + growth.
    taken, least_allowed = int(in_t.sum()), DOUBT * max(least, ILL_CONDITIONED * eps) * (1 + growth)
    if taken <= _LEAST_SHARE * rows or not least_allowed < 1:
        return None

    b = read_sides(b)
    b = require_finite(b.astype(working_dtype(values.dtype, b.dtype), copy=False), "b")
    home, width = home_of(b), b.shape[1:]

    def factor(part: Canonical, tol: float | None, long_row: int) -> QRProblem:
        structure = Structure(part, ordering, dense=False, long_row=long_row)
        site = site_for(Analysis(structure), part.data, device, home, solves=math.prod(width))
        return QRProblem(structure, site, part.data, None, tol, "raise")

    sides = np.empty((taken + int(in_c.sum()), *width), b.dtype, like=home)
    sides[:taken] = b[np.flatnonzero(in_t)]
    rank, residual_norm = taken, np.zeros(width, b.real.dtype)
    if taken < rows:
        # With all the columns C stays wide, so that its rows are what is scaled, as in A.
        rest = factor(matrix.part(~in_t, np.ones(cols, bool), np.zeros(cols, bool)), tol, LONG_ROW)
        if rest.least_kept() <= DOUBT * least_allowed:  # the estimate is from above
            return None
        y, residual_norm = rest.solve(b[np.flatnonzero(~in_t)], min_norm=False)
        if not is_finite(y):
            return None
        rank += int(rest.ranks(warn=False))
        sides[taken:] = y[np.flatnonzero(in_c)]
        del rest, y

    used = in_c.copy()
    used[pivots[in_t]] = True
    upper = factor(matrix.part(in_t, used, in_c), None, 1)
    if upper.ranks(warn=False) < len(sides):  # which its own scaling of the columns could bring about
        return None
    found, rounding = upper.solve(sides, min_norm=False)
    x = np.zeros((cols, *width), b.dtype, like=home)
    x[np.flatnonzero(used)] = found
    return LstsqResult(deliver(x), np.hypot(residual_norm, rounding), rank)
