"""Square systems, by any method: which matrices are singular, and which rung serves each of the others."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._trouble import SingularMatrixError, warn_ill_conditioned
from cusolvepy.sparse._arguments import require_finite
from cusolvepy.sparse._entries import Entries, Scaling, column_norms
from cusolvepy.sparse._factors import ILL_CONDITIONED, SINGULAR, Exponents, Factors, Mode, Solution
from cusolvepy.sparse._ladder import Ladder, locate, settle, warn_if_poor, wide_copy

_WAYS_OUT = 'lstsq serves that case, and on_singular="warn" one that is only ill-conditioned'


class Salvaged(NamedTuple):
    """Factors of a singular matrix's neighbour, in double precision.

    Corrections that do not converge would only make x nonlinear in b, which spoils shift-invert.
    """

    factors: Factors
    converges: bool

    @property
    def nbytes(self) -> int:
        return self.factors.nbytes


class Leniency(NamedTuple):
    """What becomes of singular items."""

    on_singular: str = "raise"
    salvage: Callable[[Array], Salvaged] | None = None  # for "warn", from one item's values


STRICT = Leniency()


class Method(NamedTuple):
    """A backward-stable way to factor one square pattern."""

    indptr: Array
    indices: Array
    # From a stack of values, their exponents if they come scaled, and the critical singular value. It gives
    # None for a pattern that is singular whatever the values.
    factor: Callable[[Array, Exponents | None, float], Factors | None]
    # For the entries of a singular matrix: a column that depends on the others, if one can be found.
    find_dependent: Callable[[Entries], int | None]


def require_no_empty_line(shape: tuple[int, int], indptr: Array, indices: Array, values: Array) -> None:
    """Refuses the plainest singular matrices before any work is spent on them."""
    nonzero = values != 0
    columns = np.zeros(shape[1], bool)
    columns[indices if nonzero.all() else indices[nonzero]] = True
    starts = indptr if nonzero.all() else np.r_[0, np.cumsum(nonzero)][indptr]
    for line, used in (("column", columns), ("row", starts[1:] > starts[:-1])):
        if not used.all():
            raise SingularMatrixError(
                f"the matrix is singular: {line} {used.argmin()} has no nonzero entry. {_WAYS_OUT}"
            )


class SquareSolver(ABC):
    """A stack of matrices with one pattern, in one dtype.

    A subclass factors them and calls `_conclude`. `smallest` has each item's least singular value, under the
    scaling that serves it. `factors` are those of the whole stack, and the items that they do not serve have
    only their ladders.
    """

    factors: Factors | None

    def __init__(
        self, indptr: Array, indices: Array, values: Array, stacked: bool, leniency: Leniency
    ) -> None:
        self._indptr, self._indices, self._values = indptr, indices, values
        self.dtype, self.stacked, (self.on_singular, self._salvage) = values.dtype, stacked, leniency
        self.eps = float(np.finfo(values.dtype).eps)
        self.critical = ILL_CONDITIONED * self.eps
        self._ladders: dict[int, Ladder] = {}
        self._salvaged: dict[int, Salvaged] = {}

    @abstractmethod
    def _make_ladder(self, item: int) -> Ladder: ...

    @abstractmethod
    def _find_dependent(self, item: int) -> int | None:
        """For a singular item with a full structural rank: a column that depends on the others."""

    def _conclude(self, smallest: Array, served: Array) -> None:
        self.smallest, self.served = smallest, served
        self._is_plain = bool(served.all() and (smallest > self.critical).all())

    def _ladder(self, item: int) -> Ladder:
        return self._ladders.get(item) or self._ladders.setdefault(item, self._make_ladder(item))

    def entries(self, item: int) -> Entries:
        return Entries.of(self._indptr.size - 1, self._indptr, self._indices, self._values[item])

    @property
    def nbytes(self) -> int:
        parts = self.factors, *list(self._ladders.values()), *list(self._salvaged.values())
        return sum(part.nbytes for part in parts if part)

    def is_singular(self) -> Array:
        return self.smallest <= SINGULAR * self.eps

    def apply(
        self, mode: Mode, b: Array, wanted: Array, found: Solution | None = None, *, norms: bool = False
    ) -> Solution:
        """Solves for the `wanted` items, none of them singular, and warns of nothing.

        `found` is what `factors` gave, if they have been tried.
        """
        found = found or (
            self.factors.apply(mode, b, norms=norms) if self.factors else Solution.missing(b.shape[1], b)
        )
        is_final = self.factors is not None and self.factors.is_last_word
        poor = (~found.is_stable(self.eps) if is_final else found.is_poor(self.eps)) | ~self.served[:, None]
        for item in np.flatnonzero(poor.any(axis=1) & wanted).tolist():
            sides = wide_copy(b[item])
            own = Solution(wide_copy(found.x[item]), found.verdicts[item].copy())
            own = own if self.served[item] else Solution.missing(len(sides), sides)
            residual = partial(self._residual_norms, item, sides) if norms else None
            settle(found, item, self._ladder(item).climb(mode, sides, own), residual)
        return found

    def _residual_norms(self, item: int, b: Array, x: Array) -> Array:
        return column_norms(b - self.entries(item).sparse() @ x)

    def refuse(self, singular: Array, ending: str = f". {_WAYS_OUT}") -> SingularMatrixError:
        where, indices = locate(singular, self.stacked)
        item = int(singular.argmax())
        unmatched = self.entries(item).unmatched_columns()
        column = unmatched[0] if unmatched.size else self._find_dependent(item)
        cause = "" if column is None else f": column {column} depends on the others"
        first = ", in the first" if cause and np.count_nonzero(singular) > 1 else ""
        return SingularMatrixError(f"the matrix{where} is singular{cause}{first}{ending}", indices)

    def warn_of_conditioning(self, chosen: Array | None = None) -> None:
        """By default, of all the items that are singular or nearly so."""
        chosen = self.smallest <= self.critical if chosen is None else chosen
        if not chosen.any():
            return
        where, indices = locate(chosen, self.stacked)
        state = f"so ill-conditioned (rcond is about {self.smallest[chosen].min():.1e}) that"
        if self.is_singular()[chosen].any():
            state = "singular to working precision, so"
        warn_ill_conditioned(
            f"Ill-conditioned matrix{where}: however it is scaled, it is {state} the result may not be "
            "accurate",
            indices,
        )

    def _solve_singular(self, item: int, mode: Mode, b: Array, found: Solution) -> None:
        salvage = self._salvage
        if self.on_singular == "nan" or salvage is None:
            found.x[item] = complex(math.nan, math.nan) if b.dtype.kind == "c" else math.nan
            found.verdicts[item] = 0
            return
        own = self._salvaged.get(item) or self._salvaged.setdefault(item, salvage(self._values[item]))
        settle(found, item, own.factors.apply(mode, wide_copy(b[item]), plain=not own.converges), None)

    def solve(self, mode: Mode, b: Array) -> Array:
        """Under "warn", the conditioning is left for whoever made the factors to warn of, once."""
        found = None
        if self.factors and self._is_plain:
            found, cleared = self.factors.attempt(mode, b)
            if cleared:  # which a b that is not finite never is, so most calls are spared a pass over it
                return found.x
        require_finite(b, "b")
        singular, weak = self.is_singular(), self.smallest <= self.critical
        if singular.any() and self.on_singular == "raise":
            raise self.refuse(singular)
        if self.on_singular != "warn":
            self.warn_of_conditioning(weak & ~singular)
        found = self.apply(mode, b, ~singular, found)
        for item in np.flatnonzero(singular).tolist():
            self._solve_singular(item, mode, b, found)
        warn_if_poor(found, self.eps, self.stacked, weak)
        return found.x


def _rescaled(method: Method, values: Array, critical: float) -> Factors | None:
    entries = Entries.of(method.indptr.size - 1, method.indptr, method.indices, values)
    if entries.unmatched_columns().size:
        return None
    exponents = entries.exponents(Scaling.SQUARE)
    return method.factor(entries.scaled(exponents).values[None], exponents, critical)


class RescalingSolver(SquareSolver):
    """For a backward-stable method, which can fail only for want of better scales or more digits."""

    def __init__(self, method: Method, values: Array, stacked: bool, leniency: Leniency = STRICT) -> None:
        super().__init__(method.indptr, method.indices, values, stacked, leniency)
        self._method = method
        self.factors = method.factor(values, None, self.critical) if len(values) else None
        smallest = self.factors.smallest.copy() if self.factors else np.zeros(len(values))
        served = smallest > self.critical
        suspects = np.flatnonzero(~served).tolist() if self.factors else []
        if not served.any():
            self.factors = None  # so that two are not held at once
        for item in suspects:
            rescaled = self._ladder(item).rung(0)
            smallest[item] = rescaled.smallest[0] if rescaled else 0
            if smallest[item] <= SINGULAR * self.eps:
                del self._ladders[item]
        self._conclude(smallest, served)

    def _make_ladder(self, item: int) -> Ladder:
        return Ladder([partial(_rescaled, self._method, self._values[item], self.critical)], self.eps)

    def _find_dependent(self, item: int) -> int | None:
        return self._method.find_dependent(self.entries(item))
