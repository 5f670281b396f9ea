"""A square `Problem`, by Cholesky, LDL or LU."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array, DType
from cusolvepy.sparse._elimination.solver import EliminationSolver
from cusolvepy.sparse._elimination.strategy import Strategy
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._factors import Mode
from cusolvepy.sparse._problem import Answer, Problem


class EliminationProblem(Problem):
    """`strategy` ends with the lead that these values have left."""

    def __init__(self, strategy: Strategy, site: Site, data: Array, on_singular: str) -> None:
        super().__init__((strategy.square.n,) * 2, site, data)
        whole = strategy.whole(data, site.tables)
        self._values, self._on_singular = whole if self.stack else whole[None], on_singular
        request = strategy.request._replace(tolerance=strategy.request.tolerance_for(data))
        self._strategy = strategy._replace(
            request=request
        )  # wider factors do not make the data more symmetric
        self._solvers: dict[DType, EliminationSolver] = {}
        lead = self.square().lead
        self.strategy = strategy if lead is strategy.lead else strategy._replace(lead=lead)
        self._strategy = self._strategy._replace(lead=lead)

    def _solver(self, dtype: DType) -> EliminationSolver:
        if dtype not in self._solvers:
            values = self._values.astype(dtype, copy=False)
            solver = EliminationSolver(
                self._strategy, self._site, values, bool(self.stack), self._on_singular
            )
            self._solvers.setdefault(dtype, solver)
        return self._solvers[dtype]

    def square(self) -> EliminationSolver:
        return self._solver(self.dtype)

    @property
    def nbytes(self) -> int:
        held = self._held_bytes(self.data, *[self._values] * (self._strategy.filler is not None))
        return held + sum(solver.nbytes for solver in list(self._solvers.values()))

    def _solve_columns(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        x = self._solver(b.dtype).solve(Mode.SHORTEST if adjoint else Mode.LEAST_SQUARES, b)
        return Answer(x, np.zeros((len(b), b.shape[2])))
