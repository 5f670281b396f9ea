"""A stack of square matrices in one dtype, by the lead recipe, and by others for the items that it fails."""

from __future__ import annotations

from functools import partial

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy.sparse._elimination.engine import Eliminated, Kind, Recipe
from cusolvepy.sparse._elimination.salvage import salvage
from cusolvepy.sparse._elimination.search import Search, Tried, Verdict
from cusolvepy.sparse._elimination.strategy import METHODS, Strategy, not_definite
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._formats import expand
from cusolvepy.sparse._ladder import Ladder, locate
from cusolvepy.sparse._split import find_dependent
from cusolvepy.sparse._square import Leniency, SquareSolver
from cusolvepy.sparse._stiff import Matrix


class EliminationSolver(SquareSolver):
    """`lead` ends as the recipe that the next values should try first.

    `verdicts` are those of the items that the stack's first factors did not serve.
    """

    def __init__(
        self, strategy: Strategy, site: Site, values: Array, stacked: bool, on_singular: str
    ) -> None:
        self._strategy, self._request, self.lead = strategy, strategy.request, strategy.lead
        self.square, self.site, self._tolerance = (
            strategy.square,
            site,
            strategy.request.tolerance_for(values),
        )
        leniency = Leniency(on_singular, partial(salvage, self.square, site, self.lead))
        super().__init__(self.square.indptr, self.square.indices, values, stacked, leniency)
        self.factors, self.verdicts = None, dict[int, Verdict]()
        if not len(values):
            self._conclude(np.zeros(0), np.zeros(0, bool))
            return
        served = self._factor_stack()
        if not served.any() and len(values) > 1 and not self._hopeless.any():
            self._adopt(self.search(0).examine(self._make_ladder(0)))
            if self.lead is not self._tried:
                served = self._factor_stack()
        self._examine(served)

    def _factor_stack(self) -> Array:
        """Marks the items that are served."""
        self.factors, may_flip = None, True
        while True:
            factors = Eliminated(self.lead, self.site, self._values, self.critical)
            better = self._mend_symmetry(factors, may_flip)
            failed = factors.outcomes["failed"] >= 0
            if better is None and self._request.method == "auto" and failed.any():
                better = self.lead._replace(kind=Kind.LDL)
            if better is None:
                break
            may_flip &= better.transposes == self.lead.transposes
            self.lead = better
            del factors  # so that two are not held at once
        self._tried, self._outcomes, self._estimates = self.lead, factors.outcomes, factors.smallest
        self._hopeless = self._refuse_indefinite(failed) if failed.any() else failed
        served: Array = factors.sound & (factors.smallest > self.critical)
        self.factors = factors if served.any() else None
        return served

    def _mend_symmetry(self, factors: Eliminated, may_flip: bool) -> Recipe | None:
        """A new lead, if the values lack its symmetry. The host looks only where the device doubts."""
        if self.lead.kind is Kind.LU:
            return None
        doubtful = ~(factors.outcomes["asymmetry"] <= self._tolerance)
        for item in np.flatnonzero(doubtful).tolist():
            values = self._values[item]
            survey = self.square.survey(values, self._tolerance)
            if (survey.unhermitian if factors.is_hermitian else survey.unsymmetric) < 0:
                continue
            if not self._request.admits(survey):
                where = locate(np.arange(doubtful.size) == item, self.stacked)[0]
                raise self.square.refuse_asymmetry(self._request.method, values, survey, where)
            if survey.is_mirrored and doubtful.all() and may_flip:
                return self.lead._replace(kind=Kind.LDL, transposes=survey.transposes)
            if self._request.method == "auto":
                return self.square.first_recipe(Kind.LU, values, survey)
        return None

    def _refuse_indefinite(self, failed: Array) -> Array:
        """For a Cholesky that was asked for. Marks the items that are to be NaN."""
        on_singular, refused = self.on_singular, failed.copy()
        if on_singular == "nan":
            return failed
        if on_singular == "warn":
            refused[failed] = [not self._is_semidefinite(item) for item in np.flatnonzero(failed).tolist()]
        if refused.any():
            raise not_definite(
                int(self._outcomes["failed"][refused.argmax()]), *locate(refused, self.stacked)
            )
        return refused

    def _is_semidefinite(self, item: int) -> bool:
        entries = self.entries(item)
        shifted = entries.values * (1 + self.critical * (expand(entries.indptr) == entries.indices))
        return bool(Eliminated(self.lead, self.site, shifted[None], 0).outcomes["failed"][0] < 0)

    def _adopt(self, verdict: Verdict) -> None:
        """Lets the recipe that served lead, unless that would forsake the method that was asked for."""
        winner = verdict.factors
        if isinstance(winner, Eliminated) and self._request.method in ("auto", winner.method):
            self.lead = winner.recipe

    def _examine(self, served: Array) -> None:
        smallest = np.where(served, self._estimates, 0)
        for item in np.flatnonzero(~served).tolist():
            verdict = Verdict(0) if self._hopeless[item] else self.search(item).examine(self._ladder(item))
            self.verdicts[item], smallest[item] = verdict, verdict.smallest
        if len(served) == 1 and not served[0]:
            self._adopt(verdict)
            if verdict.factors and verdict.factors.dtype == self._values.dtype:
                self.factors, served = verdict.factors, ~served  # so that b and x stay on the device
                self._ladders[0].forget(verdict.factors)
        self._conclude(smallest, served)

    @property
    def values(self) -> Array:
        return self._values

    def part(self, items: Array) -> EliminationSolver:
        """Some items that are not singular, factored again in double precision."""
        values = self._values[items].astype(widened(self.dtype), copy=False)
        request = self._request._replace(tolerance=self._tolerance)
        strategy = self._strategy._replace(request=request, lead=self.lead)
        return EliminationSolver(strategy, self.site, values, self.stacked, "nan")

    def search(self, item: int) -> Search:
        tried = Tried(self._tried, self._outcomes["lifted"][item] > 0, self._estimates[item])
        return Search(self.square, self.site, self._values[item], self._tolerance, tried)

    def _make_ladder(self, item: int) -> Ladder:
        return self.search(item).ladder()

    def _find_dependent(self, item: int) -> int | None:
        column = self.verdicts[item].column
        if column is not None or self._hopeless[item]:
            return column
        try:
            return find_dependent(Matrix(self.square.qr_tree, self.site, self.entries(item), None, self.eps))
        except MemoryError:  # which must not hide that the matrix is singular
            return None

    def last_resort(self) -> tuple[str, int]:
        """The method and the stored entries of the furthest rung that any item needed."""
        used = [self.factors, *(verdict.factors for verdict in self.verdicts.values())]
        found = [(factors.method, factors.nnz) for factors in used if factors]
        lead = self.lead.kind.name.lower(), self.lead.plan.entries
        return max(found, key=lambda one: (METHODS.index(one[0]), one[1]), default=lead)
