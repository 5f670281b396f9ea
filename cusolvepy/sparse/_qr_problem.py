"""A `Problem` of any shape, by QR."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy.sparse._arguments import require_finite
from cusolvepy.sparse._elimination.salvage import salvage
from cusolvepy.sparse._elimination.strategy import Square
from cusolvepy.sparse._engine import Site, Tree
from cusolvepy.sparse._factors import Mode
from cusolvepy.sparse._problem import Answer, Problem
from cusolvepy.sparse._solver import Solver
from cusolvepy.sparse._square import Leniency, SquareSolver
from cusolvepy.sparse._structure import Structure


class QRProblem(Problem):
    def __init__(
        self,
        structure: Structure,
        site: Site,
        data: Array,
        damp: Array | None,
        tol: float | None,
        on_singular: str,
    ) -> None:
        super().__init__(structure.pattern.shape, site, data)
        self.structure, self.site, self.damp, self.tol = structure, site, damp, tol
        self._leniency = Leniency(on_singular)
        if on_singular == "warn":  # R can have zeros on its diagonal, where an elimination lifts its pivots
            square = Square(structure.pattern.indptr, structure.pattern.indices, structure.ordering)
            self._leniency = Leniency(on_singular, partial(salvage, square, site, None))
        self.form = form = structure.form(damp)
        values = data if form.source is None else form.source.apply(data, site.tables).conj()
        values = values if self.stack else values[None]
        with np.errstate(over="ignore"):
            if form.weights is not None:
                values *= np.repeat(form.weights, np.diff(form.tree.indptr), axis=-1)
                require_finite(values, "the matrix, weighted by damp,")
            if damp is not None:
                require_finite(damp.astype(self.dtype), f"damp, as {self.dtype},")
        self.values = values
        self._solvers: dict[np.dtype[Any], Solver] = {}
        self.solver(self.dtype)

    def solver(self, dtype: np.dtype[Any]) -> Solver:
        if dtype not in self._solvers:
            tree, damp, _, weights = self.form
            values = self.values.astype(dtype, copy=False)
            rounded = weights is not None and bool((weights != 1).any())
            self._solvers[dtype] = Solver(
                tree,
                self.site,
                values,
                damp,
                self.tol,
                stacked=bool(self.stack),
                rounded=rounded,
                leniency=self._leniency,
            )
        return self._solvers[dtype]

    @property
    def nbytes(self) -> int:
        held = self._held_bytes(self.data, *[self.values] * (self.form.source is not None))
        return held + sum(solver.nbytes for solver in list(self._solvers.values()))

    def square(self) -> SquareSolver | None:
        return self.solver(self.dtype).square

    @property
    def tree(self) -> Tree:
        return self.form.tree

    def ranks(self, *, warn: bool, like: np.dtype[Any] | None = None) -> Array:
        ranks = self.solver(self._precision(like or self.dtype)).ranks(warn=warn)
        damp = self.damp
        if self.form.weights is not None and damp is not None:  # damping makes the columns of A independent
            ranks[(ranks == self._shape[0]) & damp.any(axis=-1)] = self._shape[1]
        return ranks.reshape(self.stack)

    def least_kept(self) -> float:
        """As `Solver.least_kept`, in the values' own dtype."""
        return self.solver(self.dtype).least_kept()

    def _solve_columns(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        form, solver = self.form, self.solver(b.dtype)
        mode = Mode.LEAST_SQUARES if adjoint == (form.source is not None) else Mode.SHORTEST
        if form.weights is not None and adjoint:
            b = require_finite(b, "b") * form.weights[..., None].astype(b.real.dtype)
        if min_norm is None:
            x, norms = solver.solve(mode, b), np.zeros((len(b), b.shape[2]))
        else:
            x, verdicts = solver.least_squares(mode, b, min_norm=min_norm)
            norms = verdicts["residual_norm"]
        if form.weights is not None and not adjoint:
            x *= form.weights[..., None]
        return Answer(x, norms)
