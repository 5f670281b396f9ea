"""Entries of the inverses of square matrices, from Cholesky, LDL or LU.

The contraction bounds what lifted pivots and rounding have done to the factors. The recurrence adds little to
that for Cholesky. For the others it can add the square of their growth, so it is run twice and compared.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import on_host
from cusolvepy._scaling import scaled
from cusolvepy.sparse._elimination.engine import Eliminated, Kind, Lift
from cusolvepy.sparse._elimination.solver import EliminationSolver
from cusolvepy.sparse._elimination.strategy import Square
from cusolvepy.sparse._elimination.symmetry import Padding
from cusolvepy.sparse._factors import Exponents, Mode
from cusolvepy.sparse._fitting.inversion import Estimate, Inverse, invert, pick, unit_vectors
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._fitting.recurrence import Recurrence, Wanted, home_at
from cusolvepy.sparse._fitting.through_gram import through_gram

# Scaled pivots within this factor of 1 leave no growth that is worth a second run.
_CALM = 8
# Growth, as a power of eps, past which cancellation can be so complete that two runs agree on a wrong value.
_BLINDING = -0.4
# While a solve visits one entry, factoring and inverting get through so many of a plan's flops.
_HOST_FLOPS_PER_VISIT, _GPU_FLOPS_PER_VISIT = 3, 30


def _with_mirror_images(square: Square, wanted: Wanted, symmetric: bool) -> tuple[Square, Padding]:
    """Of the wanted entries, which puts those within the fronts."""
    cols, rows = wanted.places
    if symmetric:
        rows, cols = np.r_[rows, cols], np.r_[cols, rows]
    padding = Padding(square.indptr, square.indices, rows, cols)
    return Square(padding.indptr, padding.indices, square.ordering), padding


class _SquareInverse(Inverse):
    def __init__(self, solver: EliminationSolver, wanted: Wanted) -> None:
        self._solver, self.wanted = solver, wanted
        self.site, self.dtype, self.smallest = solver.site, solver.dtype, solver.smallest
        # Solves need no corrections where the factors are as accurate as conditioning allows.
        factors, stored = solver.factors, solver.last_resort()[1]
        self._exact = None
        if isinstance(factors, Eliminated) and (solver.served & factors.accurate).all():
            self._exact = factors
        sweeps = 1 if solver.lead.kind is Kind.LU else 2
        self.solve_work = sweeps * stored + 10 * wanted.n
        if self._exact is None:
            self.solve_work = 3 * self.solve_work + 10 * solver.square.indices.size

    def _recurrence(self, factors: Eliminated) -> Recurrence:
        return Recurrence.of(factors, factors.recipe.plan, self.site, self.wanted)

    def _padded(self, symmetric: bool) -> tuple[Square, Padding]:
        square = self._solver.square
        make = partial(_with_mirror_images, square, self.wanted, symmetric)
        return kept(self.site, square, (self.wanted.name, symmetric), make)

    def _flops_of_solves(self, columns: int) -> float:
        """What another factorization may cost to spare them."""
        return (
            (_GPU_FLOPS_PER_VISIT if home_at(self.site) else _HOST_FLOPS_PER_VISIT)
            * columns
            * self.solve_work
        )

    def _with_all_in_reach(self, factors: Eliminated) -> Eliminated:
        """A matching moves entries out of the fronts. Padding brings them back, unless solves cost less."""
        missed, solver, recipe = self._recurrence(factors).missed, self._solver, factors.recipe
        if not missed.size:
            return factors
        symmetric, columns = recipe.tree.symmetric, np.unique(self.wanted.places[1][missed]).size
        with self.if_room:
            square, padding = self._padded(symmetric)
            recipe = recipe._replace(tree=square.tree(symmetric, recipe.tree.matched))
            if recipe.plan.flops <= self._flops_of_solves(columns):
                values = padding.whole(solver.values, self.site.tables)
                return Eliminated(recipe, self.site, values, solver.critical)
        return factors

    def _relative(self, errors: Array, values: Array, units: Array) -> Array:
        """To each entry or, if that is small, to its unit: the least norm of a scaled column of the inverse.

        Scales that are far from the caller's can make a unit larger than any entry, and then it is cut.
        """
        with np.errstate(all="ignore"):
            sizes = abs(values)
            peaks = np.maximum(sizes.max(axis=1), units.min(axis=1))
            return np.where(errors == 0, 0, errors / np.clip(units, sizes, peaks[:, None]))

    def _units(self, exponents: Exponents) -> Array:
        rows, columns = self.wanted.places
        return np.atleast_2d(scaled(np.ones(1), exponents.columns[..., rows] + exponents.rows[..., columns]))

    def _rounding(self, factors: Eliminated, values: Array, usable: Array) -> Array | float:
        if factors.recipe.kind is Kind.CHOLESKY:
            return 0
        pivots, _, exponents = factors.pivots()
        sizes = abs(pivots[usable])
        if factors.recipe.exponents is None and ((sizes * _CALM >= 1) & (sizes <= _CALM)).all():
            return 0
        values = on_host(values)
        return self._relative(
            self._recurrence(factors).rounding(factors, values), values, self._units(exponents)
        )

    def _estimate_from(self, factors: Eliminated, aim: Array, served: Array) -> Estimate:
        if not served.any():
            return self.missing()
        factors, eps = self._with_all_in_reach(factors), self._solver.eps
        contraction = factors.outcomes["contraction"]
        is_wide = self.dtype == widened(self.dtype)
        errors = np.where(factors.accurate, np.minimum(contraction, aim), contraction)
        usable = served & factors.sound & (contraction * self.smallest.clip(max=1) <= eps ** (1 + _BLINDING))
        if not (usable if is_wide else usable & (errors <= aim)).any():
            return self.missing()
        recurrence = self._recurrence(factors)
        values = recurrence.run(factors, self._solver.values)
        errors = np.maximum(
            np.where(usable, errors, np.inf)[:, None], self._rounding(factors, values, usable)
        )
        return Estimate(values, errors).without(recurrence.missed)

    def estimate(self, aim: Array) -> Estimate:
        solver = self._solver
        if not isinstance(solver.factors, Eliminated):
            return self.missing()
        return self._estimate_from(solver.factors, aim, solver.served)

    def _by_qr(self, scales: Exponents) -> Estimate:
        square, padding = self._padded(False)
        matrix = square.entries(padding.whole(on_host(self._solver.values[0]))).scaled(scales)
        found = through_gram(matrix, self.site, *self.wanted.places, self._flops_of_solves(self.wanted.n))
        if found is None:
            return self.missing()
        units = self._units(scales)
        with np.errstate(all="ignore"):
            values, errors = (part * units for part in found)
        return Estimate(values, self._relative(errors, values, units))

    def alternatives(self, aim: Array) -> Iterator[Estimate]:
        search = self._solver.search(0)
        with self.if_room:
            for factors in search.eliminations(Lift.FINE):
                yield self._estimate_from(factors, aim, factors.sound)
                del factors
        with self.if_room:
            yield self._by_qr(search.best_scales)

    def part(self, items: Array) -> Self:
        return type(self)(self._solver.part(items), self.wanted)

    def solve_for(self, columns: Array, rows: Array, places: Array) -> Estimate:
        regular = ~self._solver.is_singular()
        units = unit_vectors(regular.size, self.wanted.n, columns, self.dtype, self.site)
        if self._exact:
            x = self._exact.apply(Mode.LEAST_SQUARES, units, plain=True).x
            return Estimate(pick(x, rows, places), self._exact.outcomes["contraction"][:, None])
        x, verdicts = self._solver.apply(Mode.LEAST_SQUARES, units, regular)
        return Estimate(
            pick(x, rows, places), np.where(regular, verdicts["error"].max(axis=1), np.inf)[:, None]
        )

    def obstacle(self) -> str:
        return "neither an elimination nor QR gives factors that can be inverted accurately"


def inverse_entries(solver: EliminationSolver, wanted: Wanted) -> Array:
    """By item, on the host or a GPU."""
    singular = solver.is_singular()
    if singular.any() and solver.on_singular != "nan":
        raise solver.refuse(singular, ", to working precision, so it has no inverse")
    if not singular.size or not wanted.count:
        return np.zeros((singular.size, wanted.count), solver.dtype)
    return invert(_SquareInverse(solver, wanted), singular, "inverse", solver.stacked)
