"""Determinants for a QR: the Gram matrix's from R, and A's from an elimination, since Q hides its sign."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import on_host
from cusolvepy.sparse._elimination import invariants
from cusolvepy.sparse._elimination.problem import EliminationProblem
from cusolvepy.sparse._elimination.strategy import Request, Sample, Strategy
from cusolvepy.sparse._engine import QRFactors
from cusolvepy.sparse._factors import TOLERATED_ERROR
from cusolvepy.sparse._fitting.inversion import fair_error
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._fitting.standing import bare, by_item, standing, wide_part
from cusolvepy.sparse._fitting.triangles import diagonal_of
from cusolvepy.sparse._input import canonical
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._stiff import Matrix, augmented
from cusolvepy.sparse._structure import Structure

_MOST_FLOPS = 1e11  # that digits beyond the tolerated error are worth


def eliminated(problem: QRProblem, on_singular: str) -> EliminationProblem:
    """The same square matrices, by Cholesky, LDL or LU."""
    structure, values = problem.structure, by_item(problem)

    def first_strategy() -> Strategy:
        sample = on_host(values[0]) if len(values) else np.ones(values.shape[1])
        return Sample(structure, sample, Request("auto")).strategy()

    strategy = kept(problem.site, structure, "strategy", first_strategy)
    return EliminationProblem(strategy, problem.site, problem.data, on_singular)


def _despite_weights(matrix: Matrix) -> float:
    """[I M; Mᴴ 0] has the determinant of MᴴM but for its sign, and may be scaled. NaN if it is singular."""
    is_square = matrix.entries.rows == matrix.entries.cols
    system = canonical((matrix.entries if is_square else augmented(matrix)).sparse())
    strategy = Sample(Structure(system, "auto", dense=False), system.data, Request("lu")).strategy()
    solver = EliminationProblem(strategy, matrix.site, system.data, "nan").square()
    return float(invariants.slogdet(solver)[1][0]) * (2 if is_square else 1)


def _from_diagonal(factors: QRFactors) -> Array:
    values, exponents = diagonal_of(factors)
    with np.errstate(all="ignore"):  # an item that is not trusted may hold anything
        fractions, powers = np.frexp(abs(values.astype(widened(values.dtype))))
        power = (powers - 1 - exponents).sum(axis=1, dtype=np.int64)
        return np.asarray(
            2 * (np.log(2 * fractions).sum(axis=1) + math.log(2) * power) + factors.logdet_shift
        )


def _is_worth_the_fill(factors: QRFactors, rough: Array) -> bool:
    """Of the dense rows, where setting them aside has left some items `rough` in double precision."""
    longest = float(np.diff(factors.tree.indptr).max(initial=0))
    is_cheap = rough.size * longest**3 <= _MOST_FLOPS
    return bool(rough.any()) and factors.dtype == widened(factors.dtype) and is_cheap


def _damping_shift(problem: QRProblem) -> Array | float:
    """A wide A is factored as M with MᴴM = most² (I + A damp⁻² Aᴴ), whose second factor has the determinant
    of G damp⁻²."""
    if problem.form.weights is None or problem.damp is None:
        return 0.0
    logs = np.log(problem.damp)
    return np.asarray(2 * (logs.sum(axis=-1) - problem.tree.shape[1] * logs.max(axis=-1)))


def _logarithms(problem: QRProblem, skipped: Array) -> Array:
    problem = standing(problem) if problem.form.weights is None else problem
    solver, logarithms = problem.solver(problem.dtype), np.full(skipped.size, np.nan)
    factors, done, eps = solver.factors, skipped, float(np.finfo(problem.dtype).eps)
    if isinstance(factors, QRFactors):
        inherent, wanted = eps / solver.smallest.clip(eps * eps), solver.trusted & ~skipped
        if _is_worth_the_fill(factors, (factors.error > fair_error(eps, solver.smallest)) & wanted):
            with contextlib.suppress(MemoryError):
                factors = QRFactors(factors.tree.whole(), problem.site, problem.values, problem.form.damp)
        good = wanted & (np.maximum(inherent, factors.error) <= TOLERATED_ERROR)
        logarithms[good], done = _from_diagonal(factors)[good], skipped | good
    items = np.flatnonzero(~done)
    if problem.dtype == widened(problem.dtype):
        logarithms[items] = [_despite_weights(bare(solver.matrix(item))) for item in items.tolist()]
    logarithms += _damping_shift(problem)
    if items.size and problem.dtype != widened(problem.dtype):
        logarithms[items] = _logarithms(wide_part(problem, items), np.zeros(items.size, bool))
    return logarithms


def logdet_gram(problem: QRProblem, skipped: Array) -> Array:
    """In double precision, for each item. Only the `skipped` ones are short of rank, and those are NaN."""
    if not problem.structure.pattern.shape[1] or skipped.all():
        return np.where(skipped, np.nan, 0.0)
    logarithms = _logarithms(problem, skipped)
    if (lost := ~np.isfinite(logarithms) & ~skipped).any():
        cause = "its Gram matrix is singular to working precision, however it is scaled"
        raise invariants.unavailable("determinant", lost, bool(problem.stack), cause)
    return logarithms
