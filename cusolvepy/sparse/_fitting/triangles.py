"""R and Cholesky's L as SciPy matrices, and solves with L."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array, DType, widened
from cusolvepy._gpu.array import is_finite
from cusolvepy._gpu.exchange import empty_result
from cusolvepy._scaling import scaled
from cusolvepy._trouble import NotPositiveDefiniteError
from cusolvepy.sparse._elimination.engine import Eliminated
from cusolvepy.sparse._elimination.problem import EliminationProblem
from cusolvepy.sparse._engine import QRFactors, Tree
from cusolvepy.sparse._factors import TOLERATED_ERROR, Factors
from cusolvepy.sparse._fitting.inversion import not_a_number, warn_if_rough
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._fitting.standing import by_item, standing_structure, stands
from cusolvepy.sparse._ladder import locate
from cusolvepy.sparse._problem import Answer, Problem
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._square import SquareSolver


def diagonal_of(factors: Factors) -> tuple[Array, Array]:
    """By item and position: that of the scaled triangle, and the exponents of the columns' scales."""
    shape = factors.smallest.size, factors.shape[1], 1
    values, exponents = np.empty(shape, factors.dtype), np.empty(shape, np.int32)
    factors.native.read_diagonal(values, exponents)
    return values[..., 0], exponents[..., 0]


def _upper_triangles(factors: Factors, dtype: DType, skipped: Array, stacked: bool) -> list[Any]:
    """As CSR in the caller's units, with no negative or complex number on the diagonal."""
    n, (diagonals, exponents) = factors.shape[1], diagonal_of(factors)
    indptr, indices = np.empty(n + 1, np.int64), np.empty(factors.nnz, np.int32)
    data = np.empty((len(diagonals), factors.nnz, 1), factors.dtype)
    factors.native.read_triangle(indptr, indices, data)
    starts = indptr.astype(np.int32) if factors.nnz <= np.iinfo(np.int32).max else indptr
    triangles = []
    for item, (values, diagonal) in enumerate(zip(data[..., 0], diagonals, strict=True)):
        with np.errstate(all="ignore"):
            values *= np.repeat(np.where(diagonal == 0, 1, np.sign(diagonal).conj()), np.diff(indptr))
            values[indptr[:-1]] = abs(diagonal)
            own = scaled(values, -exponents[item][indices]).astype(dtype, copy=False)
        own[: own.size * skipped[item]] = not_a_number(dtype)
        triangles.append(sp.csr_array((own, indices.copy(), starts.copy()), shape=(n, n)))
        triangles[-1].eliminate_zeros()
    finite = np.array([np.isfinite(one.data).all() for one in triangles], bool)
    warn_if_rough("factor", np.zeros(finite.size), finite | skipped, stacked)
    return triangles


def tree_of_r(problem: QRProblem) -> tuple[Tree, Array | None]:
    """With the damping to factor with. Zeros stand in for the rows that a pattern is short of."""
    form = standing_structure(problem).form(problem.damp)
    tree = form.tree.whole()
    if form.damp is None and tree.plan(False).deficient:
        return tree.for_damping().whole(), np.zeros(tree.shape[1])
    return tree, form.damp


def upper_factors(problem: QRProblem) -> list[Any]:
    values, (tree, damp) = by_item(problem), tree_of_r(problem)
    if not len(values):
        return []
    factors = problem.solver(problem.dtype).factors if stands(problem) else None
    if not isinstance(factors, QRFactors) or factors.tree is not tree:
        factors = QRFactors(tree, problem.site, values, damp)
    return _upper_triangles(factors, problem.dtype, np.zeros(len(values), bool), bool(problem.stack))


def _serves(solver: SquareSolver, factors: Eliminated, dtype: DType) -> bool:
    close = factors.sound & (factors.outcomes["contraction"] <= TOLERATED_ERROR)
    close |= solver.is_singular() & (solver.on_singular == "nan")
    is_enough = dtype == widened(dtype) or bool(close.all())
    return factors.method == "cholesky" and factors.dtype == dtype and is_enough


def _cholesky(problem: EliminationProblem, dtype: DType) -> tuple[Eliminated, Array]:
    """Factors in the lead's order and at least in that dtype, and the items that are to be NaN."""
    solver = problem.square()

    def in_double() -> Eliminated:
        return Eliminated(solver.lead, solver.site, solver.values.astype(widened(dtype), copy=False), 0)

    factors = solver.factors
    if not isinstance(factors, Eliminated) or not _serves(solver, factors, dtype):
        factors = kept(solver.site, problem, "L", in_double)
    columns = factors.outcomes["failed"]
    failed = columns >= 0
    if solver.on_singular == "nan":
        return factors, failed | solver.is_singular()
    if failed.any():
        (where, indices), column = locate(failed, solver.stacked), int(columns[failed.argmax()])
        raise NotPositiveDefiniteError(
            f"the matrix{where} is only semidefinite, so it has no L: column {column} has no positive pivot",
            indices,
            column,
        )
    return factors, failed


def lower_factors(problem: EliminationProblem) -> list[Any]:
    if 0 in problem.stack:
        return []
    factors, failed = _cholesky(problem, problem.dtype)
    triangles = _upper_triangles(factors, problem.dtype, failed, bool(problem.stack))
    return [triangle.conj(copy=False).T for triangle in triangles]


class HalfProblem(Problem):
    """Solves with Cholesky's L, for a b of any shape and dtype that a whole solve takes."""

    def __init__(self, whole: EliminationProblem) -> None:
        solver = whole.square()
        super().__init__((solver.square.n,) * 2, solver.site, whole.data)
        self._whole = whole

    def square(self) -> SquareSolver:
        return self._whole.square()

    @property
    def nbytes(self) -> int:
        return 0

    def _solve_columns(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        solver, norms = self.square(), np.zeros((len(b), b.shape[2]))
        if not b.size:
            return Answer(b.copy(), norms)
        if solver.on_singular == "raise" and (singular := solver.is_singular()).any():
            raise solver.refuse(singular, ", to working precision, so rounding decides a solve with L")
        factors, failed = _cholesky(self._whole, b.dtype)
        x = empty_result(b.shape, factors.dtype, b)
        factors.native.solve_triangle(b.astype(factors.dtype, copy=False), x, not adjoint)
        with np.errstate(over="ignore", under="ignore"):
            x = x.astype(b.dtype, copy=False)
        if failed.any():
            x[failed] = not_a_number(x.dtype)
        if solver.on_singular != "warn":
            solver.warn_of_conditioning((solver.smallest <= solver.critical) & ~failed)
        warn_if_rough("solution", np.zeros(len(b)), is_finite(x, 1) | failed, solver.stacked)
        return Answer(x, norms)
