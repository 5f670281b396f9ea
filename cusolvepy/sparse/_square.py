"""Square systems, by any method: which matrices are singular, and which rung serves each of the others."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._trouble import SingularMatrixError, warn_ill_conditioned
from cusolvepy.sparse._entries import Entries, Scaling, column_norms
from cusolvepy.sparse._factors import ILL_CONDITIONED, SINGULAR, Exponents, Factors, Mode, Solution
from cusolvepy.sparse._ladder import Ladder, locate, settle, warn_if_poor, wide_copy


class Method(NamedTuple):
    """A way to factor one square pattern."""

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
                f"the matrix is singular: {line} {used.argmin()} has no nonzero entry. lstsq serves that case"
            )


def _rescaled(method: Method, values: Array, critical: float) -> Factors | None:
    entries = _entries(method, values)
    if entries.unmatched_columns().size:
        return None
    exponents = entries.exponents(Scaling.SQUARE)
    return method.factor(entries.scaled(exponents).values[None], exponents, critical)


def _entries(method: Method, values: Array) -> Entries:
    return Entries.of(method.indptr.size - 1, method.indptr, method.indices, values)


class SquareSolver:
    """`smallest` has each item's least singular value, under the scaling that serves it."""

    def __init__(self, method: Method, values: Array, stacked: bool) -> None:
        self._method, self._values, self._stacked = method, values, stacked
        self._eps = float(np.finfo(values.dtype).eps)
        self.critical = ILL_CONDITIONED * self._eps
        self._ladders: dict[int, Ladder] = {}
        self.factors = method.factor(values, None, self.critical) if len(values) else None
        self.smallest = self.factors.smallest.copy() if self.factors else np.zeros(len(values))
        self._trusted = self.smallest > self.critical
        suspects = np.flatnonzero(~self._trusted).tolist() if self.factors else []
        if not self._trusted.any():
            self.factors = None  # so that two are not held at once
        for item in suspects:
            rescaled = self._ladder(item).rung(0)
            self.smallest[item] = rescaled.smallest[0] if rescaled else 0
            if self.smallest[item] <= SINGULAR * self._eps:
                del self._ladders[item]

    def _ladder(self, item: int) -> Ladder:
        rung = partial(_rescaled, self._method, self._values[item], self.critical)
        return self._ladders.setdefault(item, Ladder([rung], self._eps))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.factors, *list(self._ladders.values())) if part)

    def is_singular(self) -> Array:
        return self.smallest <= SINGULAR * self._eps

    def apply(
        self, mode: Mode, b: Array, wanted: Array, found: Solution | None = None, *, norms: bool = False
    ) -> Solution:
        """Solves for the `wanted` items, none of them singular, and warns of nothing.

        `found` is what `factors` gave, if they have been tried.
        """
        found = found or (
            self.factors.apply(mode, b, norms=norms) if self.factors else Solution.missing(b.shape[1], b)
        )
        poor = found.is_poor(self._eps) | ~self._trusted[:, None]
        for item in np.flatnonzero(poor.any(axis=1) & wanted).tolist():
            sides = wide_copy(b[item])
            own = Solution(wide_copy(found.x[item]), found.verdicts[item].copy())
            own = own if self._trusted[item] else Solution.missing(len(sides), sides)
            residual = partial(self._residual_norms, item, sides) if norms else None
            settle(found, item, self._ladder(item).climb(mode, sides, own), residual)
        return found

    def _residual_norms(self, item: int, b: Array, x: Array) -> Array:
        return column_norms(b - _entries(self._method, self._values[item]).sparse() @ x)

    def _refuse(self, singular: Array) -> SingularMatrixError:
        where, indices = locate(singular, self._stacked)
        entries = _entries(self._method, self._values[int(singular.argmax())])
        unmatched = entries.unmatched_columns()
        column = unmatched[0] if unmatched.size else self._method.find_dependent(entries)
        cause = "" if column is None else f": column {column} depends on the others"
        first = ", in the first" if cause and np.count_nonzero(singular) > 1 else ""
        return SingularMatrixError(
            f"the matrix{where} is singular{cause}{first}. lstsq serves that case", indices
        )

    def solve(self, mode: Mode, b: Array, found: Solution | None = None) -> Array:
        singular, weak = self.is_singular(), self.smallest <= self.critical
        if singular.any():
            raise self._refuse(singular)
        if weak.any():
            where, indices = locate(weak, self._stacked)
            warn_ill_conditioned(
                f"Ill-conditioned matrix{where}: however it is scaled, it is so ill-conditioned (rcond is "
                f"about {self.smallest.min():.1e}) that the result may not be accurate",
                indices,
            )
        found = self.apply(mode, b, ~singular, found)
        warn_if_poor(found, self._eps, self._stacked, weak)
        return found.x
