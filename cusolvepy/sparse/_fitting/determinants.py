"""Determinants for a QR: the Gram matrix's from R, and A's from an elimination, since Q hides its sign."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import on_host
from cusolvepy.sparse._border import factor_qr
from cusolvepy.sparse._dense_rows import without_rows
from cusolvepy.sparse._elimination import invariants
from cusolvepy.sparse._elimination.problem import EliminationProblem
from cusolvepy.sparse._elimination.strategy import Request, Sample, Strategy
from cusolvepy.sparse._engine import QRFactors
from cusolvepy.sparse._entries import column_norms
from cusolvepy.sparse._factors import DOUBLE_EPS, ILL_CONDITIONED, TOLERATED_ERROR, Exponents, Mode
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


def _excess(matrix: Matrix) -> Array:
    """By row, the power of two by which a dense one outweighs the other rows, in its median column."""
    entries, dense = matrix.stacked, matrix.tree.dense_rows
    indptr, excess = entries.indptr, np.zeros(matrix.entries.rows, np.int32)
    sizes, peaks = abs(entries.values), np.zeros(entries.cols)
    np.maximum.at(peaks, *(without_rows(dense, indptr, part)[1] for part in (entries.indices, sizes)))
    for row in dense.tolist():
        own, others = (
            sizes[indptr[row] : indptr[row + 1]],
            peaks[entries.indices[indptr[row] : indptr[row + 1]]],
        )
        if (shared := (own > 0) & (others > 0)).any():
            excess[row] = max(np.median(np.frexp(own[shared])[1] - np.frexp(others[shared])[1]), 0)
    return excess


def _despite_heavy_rows(matrix: Matrix, allowed: float) -> float:
    """From a QR of M with its dense rows D made 1/w as heavy. NaN if that errs too much.

    The weights multiply the determinant by that of w (1/w² + S YᴴY S) w, where S² = 1 - 1/w², and Y is the
    shortest solution of MᴴY = Dᴴ for that lighter M.
    """
    tree, excess = matrix.tree, _excess(matrix)
    heavy, cols = np.flatnonzero(excess), tree.shape[1]
    if heavy.size and matrix.damp is not None:  # Y must have the damping's rows too
        return _despite_heavy_rows(bare(matrix), allowed)
    if not heavy.size or tree.plan(False).deficient:
        return math.nan
    light = matrix.entries.scaled(Exponents(-excess, np.zeros(cols, np.int32)))
    factors = factor_qr(tree, matrix.site, light.values[None], critical=ILL_CONDITIONED * DOUBLE_EPS)
    error = np.max(np.maximum(DOUBLE_EPS / factors.smallest.clip(DOUBLE_EPS), factors.error))
    if not error <= allowed:
        return math.nan
    found = factors.apply(Mode.SHORTEST, light.sparse()[heavy].conj().T.toarray(order="C"))
    if found.is_poor(DOUBLE_EPS).any():
        return math.nan
    rest = np.ldexp(1.0, -excess[heavy])
    panel = np.vstack([found.x * np.sqrt(1 - rest**2), np.diag(rest)])
    norms = column_norms(panel)
    values = np.linalg.svd(panel / norms, compute_uv=False)
    if not values[-1] * TOLERATED_ERROR > DOUBLE_EPS:  # rounding decides whether the heavy rows are dependent
        return math.nan
    gained = 2 * (np.log(values).sum() + np.log(norms).sum() + math.log(2) * excess.sum())
    return float(_from_diagonal(factors)[0] + gained)


def _from_diagonal(factors: QRFactors) -> Array:
    values, exponents = diagonal_of(factors)
    with np.errstate(all="ignore"):  # an item that is not trusted may hold anything
        sizes = abs(values.astype(widened(values.dtype)))
        return np.asarray(2 * invariants.log_product(sizes, exponents) + factors.logdet_shift)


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
    factors, eps = solver.factors, float(np.finfo(problem.dtype).eps)
    fair, inherent = fair_error(eps, solver.smallest), eps / solver.smallest.clip(eps * eps)
    if problem.tree.rest and problem.dtype == widened(problem.dtype):
        errors = np.maximum(inherent, factors.error) if isinstance(factors, QRFactors) else np.inf
        for item in np.flatnonzero(~(solver.trusted & (errors <= eps**0.5)) & ~skipped).tolist():
            logarithms[item] = _despite_heavy_rows(solver.matrix(item), fair[item])
    done = skipped | np.isfinite(logarithms)
    if isinstance(factors, QRFactors):
        wanted = solver.trusted & ~done
        if _is_worth_the_fill(factors, (factors.error > fair) & wanted):
            with contextlib.suppress(MemoryError):
                factors = QRFactors(factors.tree.whole(), problem.site, problem.values, problem.form.damp)
        good = wanted & (np.maximum(inherent, factors.error) <= TOLERATED_ERROR)
        logarithms[good], done = _from_diagonal(factors)[good], done | good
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
