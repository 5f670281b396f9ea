"""The rungs for one matrix that the lead recipe has failed, and its verdict.

A factorization that is not sound is of a singular matrix, or is a bad one. A null vector proves the first,
and another recipe that succeeds the second. Where neither turns up, QR decides. All are in double precision.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array, gaussian, widened
from cusolvepy._scaling import scaled
from cusolvepy.sparse._border import factor_qr
from cusolvepy.sparse._elimination.engine import Eliminated, Kind, Lift, Recipe
from cusolvepy.sparse._elimination.strategy import Square, symmetrized
from cusolvepy.sparse._elimination.symmetry import Survey
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._entries import Entries, Scaling
from cusolvepy.sparse._factors import DOUBLE_EPS, ILL_CONDITIONED, SINGULAR, Exponents, Factors, Mode
from cusolvepy.sparse._ladder import Ladder

_MOST_PURIFICATIONS = 8
_WIDE_SPREAD = 53  # binary orders of magnitude
# Two estimates of one least singular value differ by up to this factor, by their starts.
_SCATTER = 2
# QR gives a second opinion only if it takes no more arithmetic than this, or than so many eliminations.
_CHEAP_FLOPS, _CHEAP_ELIMINATIONS = 1e9, 20


class Plan(Enum):
    LEAD = auto()  # the lead's tree and scales
    UNMATCHED = auto()  # the lead without its matching, which can hurt
    MATCHED = auto()  # this and the next have the matrix's best scales, which take long to find
    PLAIN = auto()

    @property
    def rescales(self) -> bool:
        return self in (Plan.MATCHED, Plan.PLAIN)


class Step(NamedTuple):
    plan: Plan
    symmetric: bool
    lift: Lift


class Tried(NamedTuple):
    """What became of the lead recipe."""

    recipe: Recipe
    lifted: bool
    smallest: float

    @property
    def has_doubtful_scales(self) -> bool:
        """A matching's, which span many digits and left the matrix nearly singular. Such scales can do that
        to a sound matrix in mixed units, and then no other lift or plan helps."""
        exponents = self.recipe.exponents
        spread = max(np.ptp(part) for part in exponents) if exponents else 0
        return bool(spread > _WIDE_SPREAD and not self.smallest > DOUBLE_EPS**0.5)


class Verdict(NamedTuple):
    """For a singular matrix there are no factors, and there may be a dependent column."""

    smallest: float
    factors: Factors | None = None
    column: int | None = None


def plain_solve(factors: Factors, x: Array, mode: Mode = Mode.LEAST_SQUARES) -> Array:
    return factors.apply(mode, x[:, None], plain=True).x[:, 0]


class Search:
    """It keeps no factors. `eps` is that of `values`."""

    def __init__(
        self, square: Square, site: Site, values: Array, tolerance: float, tried: Tried | None
    ) -> None:
        self.square, self._site, self._values = square, site, values
        self._tolerance, self._tried = tolerance, tried
        self.eps = float(np.finfo(values.dtype).eps)
        self._critical = ILL_CONDITIONED * self.eps
        self._unlifted: set[tuple[Plan, bool]] = set()
        lifts, own = (Lift.USUAL, Lift.FINE, Lift.COARSE), tried is None or tried.recipe.tree.symmetric
        self.steps = [
            Step(Plan.LEAD, False, Lift.USUAL),
            Step(Plan.UNMATCHED, False, Lift.USUAL),
            Step(Plan.LEAD, False, Lift.FINE),
            Step(Plan.LEAD, False, Lift.COARSE),
            *(
                Step(plan, symmetric, lift)
                for symmetric in (own, not own)
                for plan in (Plan.MATCHED, Plan.PLAIN)
                for lift in lifts
            ),
        ]

    @cached_property
    def entries(self) -> Entries:
        return self.square.entries(self._values)

    @cached_property
    def survey(self) -> Survey:
        return self.square.survey(self.entries.values, self._tolerance)

    @cached_property
    def is_structurally_singular(self) -> bool:
        return self.survey.zero >= 0 and self.entries.unmatched_columns().size > 0

    @cached_property
    def best_scales(self) -> Exponents:
        return self.entries.exponents(Scaling.SQUARE)

    @cached_property
    def _matched(self) -> Array | None:
        """None where it is the diagonal."""
        rows = self.entries.heaviest_matching()[0]
        return None if np.array_equal(rows, np.arange(self.square.n)) else rows

    def recipe(self, step: Step) -> Recipe | None:
        """None where the step does not apply, or would repeat another."""
        tried = self._tried
        if step.plan is Plan.LEAD:
            return tried and tried.recipe._replace(lift=step.lift)
        if step.plan is Plan.UNMATCHED:
            if tried is None or tried.recipe.tree.matched is None:
                return None
            lead = tried.recipe
            return Recipe(lead.kind, self.square.tree(lead.tree.symmetric), lead.transposes, lead.exponents)
        if step.symmetric and not (self.survey.is_mirrored and not self.survey.unpaired):
            return None
        if step.plan is Plan.PLAIN and self._matched is None:
            return None
        tree = self.square.tree(step.symmetric, self._matched if step.plan is Plan.MATCHED else None)
        if step.symmetric:
            return Recipe(Kind.LDL, tree, self.survey.transposes, symmetrized(self.best_scales), step.lift)
        return Recipe(Kind.LU, tree, False, self.best_scales, step.lift)

    def _is_worth_trying(self, step: Step) -> bool:
        tried = self._tried
        if step.lift is not Lift.USUAL and (step.plan, step.symmetric) in self._unlifted:
            return False
        if step.plan.rescales or tried is None:
            return True
        if not tried.lifted and not tried.smallest > self._critical:
            return False  # which only other scales can change
        if tried.has_doubtful_scales:
            return False
        if step.plan is Plan.UNMATCHED:
            return tried.recipe.tree.matched is not None and self._has_same_matching(tried.recipe)
        is_new = step.lift is not tried.recipe.lift and (tried.lifted or step.lift is Lift.USUAL)
        if self.eps == DOUBLE_EPS and not is_new:
            return False
        return step.lift is not Lift.COARSE or self._has_same_matching(tried.recipe)

    def _has_same_matching(self, recipe: Recipe) -> bool:
        """If not, a new one is the likelier cure."""
        own, new = recipe.tree.matched, self._matched
        return own is new if own is None or new is None else np.array_equal(own, new)

    def eliminate(self, recipe: Recipe) -> Eliminated:
        wide = self._values.astype(widened(self._values.dtype), copy=False)
        return Eliminated(recipe, self._site, wide[None], self._critical)

    def _attempt(self, number: int) -> Factors | None:
        """The steps, and then QR under the device's scales and under the best."""
        if number >= len(self.steps):
            return self._by_rescaled_qr() if number > len(self.steps) else self._by_qr(self.entries.values)
        step = self.steps[number]
        recipe = self.recipe(step) if self._is_worth_trying(step) else None
        if recipe is None:
            return None
        factors = self.eliminate(recipe)
        factors.is_last_word = step.plan.rescales
        if step.lift is Lift.USUAL and not factors.outcomes["lifted"][0]:
            self._unlifted.add((step.plan, step.symmetric))
        return factors

    def _by_qr(self, values: Array, exponents: Exponents | None = None) -> Factors | None:
        tree = self.square.qr_tree
        if tree.plan(False).deficient:
            return None
        factors = factor_qr(
            tree, self._site, values[None], exponents=exponents, scales_rows=True, critical=self._critical
        )
        factors.is_last_word = exponents is not None
        return factors

    def _by_rescaled_qr(self) -> Factors | None:
        return self._by_qr(self.entries.scaled(self.best_scales).values, self.best_scales)

    def _affords_qr(self, factors: Factors) -> bool:
        flops = factors.recipe.plan.flops if isinstance(factors, Eliminated) else np.inf
        try:
            return self.square.qr_tree.plan(False).flops <= max(_CHEAP_FLOPS, _CHEAP_ELIMINATIONS * flops)
        except MemoryError:
            return False

    def _reviewed(self, factors: Factors) -> float:
        """Their least singular value, or QR's, whose scales and estimates may spare the matrix a warning."""
        smallest = float(factors.smallest[0])
        for make in (partial(self._by_qr, self._values), self._by_rescaled_qr):
            if smallest <= self._critical and self._affords_qr(factors):
                with contextlib.suppress(MemoryError):
                    smallest = max(smallest, other.smallest[0] if (other := make()) else 0)
        return smallest

    def _serves(self, factors: Factors) -> bool:
        least = SINGULAR * self.eps if factors.is_last_word else self._critical
        return bool(factors.sound[0] and factors.smallest[0] > least)

    def _rung(self, number: int) -> Factors | None:
        factors = self._attempt(number)
        return factors if factors and self._serves(factors) else None

    def ladder(self) -> Ladder:
        return Ladder([partial(self._rung, number) for number in range(len(self.steps) + 2)], self.eps)

    def _shrinkage(self, x: Array, scales: Exponents) -> float:
        """‖Mx‖ / ‖x‖ under those scales, which bounds the least singular value from above."""
        image, x = scaled(self.entries.sparse() @ x, scales.rows), scaled(x, -scales.columns)
        peak = abs(x).max()
        return float(np.linalg.norm(image / peak) / np.linalg.norm(x / peak))

    def _seek_null_vector(self, factors: Factors) -> Verdict:
        """By inverse iteration, and then corrections towards Mx = 0, which rid x of the factors' errors."""
        matrix, (rows, columns) = self.entries.sparse(), self.best_scales
        x = scaled(gaussian(self.square.n).astype(factors.dtype), -columns)
        x = scaled(plain_solve(factors, x, Mode.SHORTEST), -rows)
        x = plain_solve(factors, scaled(x / abs(x).max(), -rows))
        least, best = np.inf, x
        for _ in range(_MOST_PURIFICATIONS):
            x = x / abs(scaled(x, -columns)).max()
            now = self._shrinkage(x, self.best_scales)
            if not now < least / 2:
                break
            least, best = now, x
            x = x - plain_solve(factors, matrix @ x)
        # The device's one sweep of scaling is seldom the better, but has a say in QR's verdict too.
        by_device = self._shrinkage(best, self.entries.exponents(Scaling.ROWS))
        if not (least <= self._critical and by_device <= self._critical / _SCATTER):
            return Verdict(np.inf)
        return Verdict(least, None, int(abs(scaled(best, -columns)).argmax()))

    def examine(self, ladder: Ladder) -> Verdict:
        """Fills in the rungs of `ladder` up to the first that serves."""
        nearest, shortage = Verdict(np.inf), None
        for number in range(len(self.steps) + 2):
            ladder.keep(number, None)
            is_lead = number < len(self.steps) and self.steps[number].plan is Plan.LEAD
            if not is_lead and self.is_structurally_singular:
                return Verdict(0)
            try:
                factors = self._attempt(number)
            except MemoryError as error:
                shortage = str(error)
                continue
            shortage = shortage if number <= len(self.steps) else None  # QR has had its say
            if factors is None:
                continue
            if self._serves(factors):
                ladder.keep(number, factors)
                return Verdict(self._reviewed(factors), factors)
            is_cheap = number < len(self.steps) and not self.steps[number].plan.rescales
            is_hasty = is_cheap and self.steps[number].lift is Lift.USUAL  # and other such steps may follow
            if isinstance(factors, Eliminated) and not is_hasty and not self.is_structurally_singular:
                with np.errstate(all="ignore"):
                    nearest = min(nearest, self._seek_null_vector(factors), key=lambda one: one.smallest)
            is_sure = factors.is_last_word and factors.sound[0]
            least = min(nearest.smallest, factors.smallest[0] if is_sure else np.inf)
            is_clear = least <= SINGULAR * self.eps / _SCATTER  # a closer call is QR's, as is one unproven
            if is_clear and (nearest.column is not None or not self._affords_qr(factors)):
                return Verdict(least, None, nearest.column)
            del factors
        if shortage and nearest.column is None:
            raise MemoryError(
                f"{shortage}. No smaller factorization is accurate, and none shows the matrix to be singular"
            )
        return Verdict(0, None, nearest.column)

    def eliminations(self, lift: Lift, *, symmetric: bool = False) -> Iterator[Eliminated]:
        """By each plan in turn, or each symmetric one."""
        for step in self.steps:
            recipe = self.recipe(step) if step.lift is Lift.USUAL else None
            if recipe and (recipe.tree.symmetric or not symmetric):
                yield self.eliminate(recipe._replace(lift=lift))
