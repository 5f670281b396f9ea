"""The diagonal of the inverse of the Gram matrix G = AᴴA + damp², from R.

R is accurate to eps κ, but the recurrence can lose eps κ²: a small variance may be what is left when large
ones cancel. Its relative error is within about eps times the largest variance of the scaled columns. Where
that is too much it is run twice and compared.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

import numpy as np

from cusolvepy._arrays import Array, real_dtype, widened
from cusolvepy._gpu.array import on_host
from cusolvepy._scaling import scaled
from cusolvepy.sparse._border import lifted_qr
from cusolvepy.sparse._engine import QRFactors
from cusolvepy.sparse._entries import Entries, column_norms
from cusolvepy.sparse._factors import TOLERATED_ERROR, Mode
from cusolvepy.sparse._fitting.inversion import (
    CHEAP_WORK,
    Estimate,
    Inverse,
    blocks,
    invert,
    most_work,
    pick,
    unit_vectors,
    warn_if_rough,
)
from cusolvepy.sparse._fitting.recurrence import Recurrence, Wanted
from cusolvepy.sparse._fitting.standing import bare, by_item, damping_of, standing, wide_part
from cusolvepy.sparse._fitting.triangles import diagonal_of
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._stiff import LiveColumns

# Once eps times the largest variance passes this, two runs can agree on what both have lost.
_BLINDING = 1e-3
_SAMPLES = 8
_SHIFT_ERROR = 64  # in eps, of what dense rows take from a variance


def _judged_work(problem: QRProblem) -> int:
    """The entries that one corrected solve visits."""
    tree = problem.tree
    return 6 * (tree.nnz_r + 3 * tree.indices.size + sum(tree.shape))


class _GramInverse(Inverse):
    """For a problem that stands."""

    def __init__(self, problem: QRProblem) -> None:
        self._problem, self._solver, tree = problem, problem.solver(problem.dtype), problem.tree
        self.wanted, self.site, self.dtype = Wanted(tree.shape[1]), problem.site, problem.dtype
        self.smallest, self._eps = self._solver.smallest, float(np.finfo(problem.dtype).eps)
        self._is_plain = bool((self._inherent() <= TOLERATED_ERROR).all()) and not tree.dense_rows.size
        self.solve_work = 2 * tree.nnz_r + 10 * tree.shape[1] if self._is_plain else _judged_work(problem)
        self._judged: dict[int, LiveColumns] = {}

    def _inherent(self) -> Array:
        """The error that R has."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.where(self._solver.trusted, self._eps / self.smallest, np.inf)

    def _looked_over(self, factors: QRFactors, recurrence: Recurrence, values: Array, aim: Array) -> Estimate:
        """With the part of any dense rows, and the errors of the recurrence and of that sum."""
        own, exponents = on_host(values).real, np.empty(values.shape, np.int32)
        exponents[:, factors.tree.order] = diagonal_of(factors)[1]
        sizes = abs(scaled(own, -2 * exponents))
        share: Array | float = 1.0  # by which the sum magnifies an error
        least = self._eps * (_SHIFT_ERROR if factors.tree.dense_rows.size else 1)
        lost = self._eps * sizes.max(axis=1, keepdims=True) + least
        if factors.tree.dense_rows.size:
            total = own + factors.variance_shift()
            values, share = total.astype(self.dtype), np.where(total > 0, own / total, np.inf)
        errors = lost * share
        if (~(errors <= aim[:, None]) & (factors.smallest > 0)[:, None]).any():
            measured = recurrence.rounding(factors, own) / abs(own) + least
            errors = np.minimum(lost, measured + np.where(lost > _BLINDING, lost / sizes, 0)) * share
            errors[~(own > 0)] = np.inf
        return Estimate(values, errors)

    def _estimate_from(self, factors: QRFactors, aim: Array, errors: Array) -> Estimate:
        """`errors` are those of the factors."""
        plan = factors.tree.plan(self._problem.damp is not None)
        recurrence = Recurrence.of(factors, plan, self.site, self.wanted)
        found = Estimate(recurrence.run(factors, self._problem.data), errors[:, None])
        with np.errstate(all="ignore"):
            if factors.tree.dense_rows.size or not (errors / self.smallest <= aim).all():
                values, more = self._looked_over(factors, recurrence, found.values, aim)
                found = Estimate(values, np.maximum(found.errors, more))
        return found.without(recurrence.missed)

    def estimate(self, aim: Array) -> Estimate:
        factors = self._solver.factors
        if not isinstance(factors, QRFactors):
            return self.missing()
        errors = np.maximum(self._inherent(), factors.error)
        if self.dtype != widened(self.dtype) and not (errors <= aim).any():
            return self.missing()
        return self._estimate_from(factors, aim, errors)

    def _sampled(self, factors: QRFactors, aim: Array) -> Estimate:
        """With dense rows, whose weight makes the bound on the factors' error far too large. That error is of
        low rank, and so shows in solves for the largest and smallest variances and a few between."""
        found = self._estimate_from(factors, aim, np.zeros(1))
        values = on_host(found.values).real
        ascending = np.argsort(values[0])
        columns = np.unique(ascending[np.linspace(0, ascending.size - 1, _SAMPLES).astype(int)])
        right = self.solve_for(columns, columns, np.arange(columns.size))
        with np.errstate(all="ignore"):
            missed = abs(values[:, columns] / right.values - 1).max()
        error = _SAMPLES * missed if right.worst()[0] <= TOLERATED_ERROR else np.inf
        return Estimate(found.values, np.maximum(found.errors, error))

    def alternatives(self, aim: Array) -> Iterator[Estimate]:
        own, factors = self._problem, self._solver.factors
        with self.if_room:
            if own.tree.dense_rows.size:
                if isinstance(factors, QRFactors):
                    yield self._sampled(factors, aim)
                yield self._sampled(lifted_qr(own.tree, own.site, own.values, own.form.damp), aim)
            elif own.damp is None and own.tree.for_damping() is not own.tree:
                damp = np.zeros(self.wanted.n)  # which leaves no singletons for the recurrence to miss
                yield _GramInverse(
                    QRProblem(own.structure, own.site, own.data, damp, own.tol, "raise")
                ).estimate(aim)

    def part(self, items: Array) -> Self:
        return type(self)(standing(wide_part(self._problem, items)))

    def solve_for(self, columns: Array, rows: Array, places: Array) -> Estimate:
        items, n, factors = self.smallest.size, self.wanted.n, self._solver.factors
        if self._is_plain and factors:
            x = factors.apply(Mode.GRAM, unit_vectors(items, n, columns, self.dtype, self.site)).x
            return Estimate(-pick(x, rows, places).real, self._inherent()[:, None])
        found = Estimate(np.empty((items, columns.size)), np.empty((items, 1)))
        for item in range(items):
            if item not in self._judged:
                self._judged[item] = LiveColumns(bare(self._solver.matrix(item)), np.ones(n, bool), None)
            y, verdicts = self._judged[item].solve(Mode.SHORTEST, unit_vectors(1, n, columns, self.dtype)[0])
            with np.errstate(over="ignore", under="ignore"):
                found.values[item], found.errors[item] = column_norms(y) ** 2, verdicts["error"].max()
        return found

    def obstacle(self) -> str:
        return "rounding would spoil what R gives of it"


def _by_leverages(problem: QRProblem, damp: Array) -> Array:
    """For one wide matrix, by a solve for each row. With K = G⁻¹Aᴴ, G⁻¹ damp² = I - K A.

    Where that difference cancels, a variance is ‖y‖² + ‖(e - Aᴴy) / damp‖² with y = Kᴴe. The diagonal of K A
    sums to no more than the rows, so such columns are few.
    """
    pattern, (rows, cols) = problem.structure.pattern, problem.structure.pattern.shape
    matrix = Entries.of(cols, pattern.indptr, pattern.indices, by_item(problem)[0]).sparse()
    leverages = np.zeros(cols)
    for block in blocks(np.arange(rows), cols):
        x = problem.solve(unit_vectors(1, rows, block, matrix.dtype)).x[0]
        entries = matrix[block].tocoo()
        leverages += np.bincount(entries.col, (entries.data * x[entries.col, entries.row]).real, cols)
    with np.errstate(over="ignore", under="ignore"):
        variances = (1 - leverages) / damp / damp
        for block in blocks(np.flatnonzero(leverages > 0.5), cols):
            units = unit_vectors(1, cols, block, matrix.dtype)
            y = problem.solve(units, trans=2).x[0]
            rest = (units[0] - matrix.conj().T @ y) / damp[:, None]
            variances[block] = column_norms(y) ** 2 + column_norms(rest) ** 2
    return np.asarray(variances)


def _has_few_rows(problem: QRProblem) -> bool:
    """Whether a solve for each row of a wide, damped A costs less than the fill of its longest."""
    pattern = problem.structure.pattern
    work, longest = pattern.shape[0] * _judged_work(problem), float(np.diff(pattern.indptr).max(initial=0))
    return problem.form.weights is not None and work <= min(
        max(CHEAP_WORK, longest**3), most_work(problem.site)
    )


def covariance_diagonal(problem: QRProblem, skipped: Array) -> Array:
    """By item, on the host or a GPU. Only the `skipped` items are short of rank."""
    shape, dtype = (skipped.size, problem.structure.pattern.shape[1]), real_dtype(problem.dtype)
    if 0 in shape or skipped.all():
        return np.full(shape, np.nan, dtype)
    if not _has_few_rows(problem):
        values = invert(_GramInverse(standing(problem)), skipped, "covariance", bool(problem.stack))
        return values.real.copy() if values.dtype.kind == "c" else values
    values = np.empty(shape, dtype)
    for item in range(skipped.size):
        is_alone = not problem.stack and problem.dtype == widened(problem.dtype)
        own = problem if is_alone else wide_part(problem, np.array([item]))
        with np.errstate(over="ignore", under="ignore"):
            values[item] = _by_leverages(own, np.asarray(damping_of(problem, item)))
    warn_if_rough("covariance", np.zeros(skipped.size), np.isfinite(values).all(axis=1), bool(problem.stack))
    return values
