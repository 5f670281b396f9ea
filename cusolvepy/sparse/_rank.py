"""The rank of one matrix, which weights and units do not lower, and its least-squares solutions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._scaling import scaled as times_power
from cusolvepy.sparse._dense_rows import without_rows
from cusolvepy.sparse._entries import Scaling, column_norms
from cusolvepy.sparse._factors import ILL_CONDITIONED, Exponents, Mode, Solution
from cusolvepy.sparse._null_space import NullSpace, null_space_of
from cusolvepy.sparse._split import DOUBT, Scaled, Split, split_columns
from cusolvepy.sparse._stiff import LiveColumns, Matrix

# Entries within this factor of each other hide no weights. Other scales could still raise the rank, as they
# can for any bidiagonal matrix, but only by inventing units that grow without bound along it.
_EVEN_RANGE = 64
# Dense rows are heavy if they leave more than this share of the other entries below that size, once scaled.
_MOST_LIGHT, _LIGHT = 0.01, 1e-3
_ROUNDING = 16  # a residual within so many eps of b cannot be bettered
_MOST_LOST = 1e-2  # of the fit


class Tolerance(NamedTuple):
    """Singular values up to `value` count as zero, and kept ones up to `doubt` cast doubt on the rank."""

    value: float
    doubt: float
    sees_weights: bool  # a caller's own large tolerance is relative to the matrix as it is weighted

    @classmethod
    def of(cls, tol: float | None, shape: tuple[int, int], eps: float) -> Tolerance:
        default = min(20 * sum(shape) * eps, eps ** (2 / 3))
        if tol is None:
            return cls(default, max(default, ILL_CONDITIONED * eps), False)
        return cls(tol, max(DOUBT * tol, ILL_CONDITIONED * eps), tol > default)


def _live_columns(split: Split, dead: Array) -> LiveColumns:
    """Only a split whose rows were left alone solves the caller's own problem."""
    serves = not split.scaled.exponents.rows.any() and np.array_equal(dead, split.dead)
    return LiveColumns(split.scaled.matrix, ~dead, split.factors if serves else None)


class _Shortest:
    """Shortest solutions, from those on the live columns and the null space."""

    def __init__(self, null: NullSpace, tol: float) -> None:
        self.null, self.live = null, _live_columns(null.split, null.dead)
        self._matrix = null.split.scaled.matrix
        self._allowed = max(DOUBT * tol, self._matrix.eps**0.5)

    def _fits(self, mode: Mode, b: Array, x: Array, basic: Array) -> Array:
        """Whether x fits as well as `basic`: the basic solution, or for the adjoint b's part in range."""
        scaled = self.null.split.scaled
        exponents = scaled.exponents.columns[:, None]
        if mode == Mode.SHORTEST:
            exponents = exponents - exponents.max()
            lost, whole = (
                times_power(basic - self._matrix.product(mode, x), exponents),
                times_power(b, exponents),
            )
            return np.asarray(column_norms(lost) <= self._allowed * column_norms(whole))
        exponents = exponents.min() - exponents
        lost, whole = scaled.sparse @ times_power(x - basic, exponents), times_power(basic, exponents)
        # Heavy columns may cancel in the shortest x, so that even rounding it costs some of the fit.
        rounding = _ROUNDING * self._matrix.eps * column_norms(times_power(x, exponents))
        allowed = np.clip(
            rounding, *np.outer([self._allowed, max(self._allowed, _MOST_LOST)], column_norms(whole))
        )
        return np.asarray(column_norms(lost) <= allowed)

    def solve(self, mode: Mode, b: Array, rounded: bool) -> Solution:
        matrix, project = self._matrix, self.null.project
        # A correction has no way to state the damping rows' residual.
        corrects = not self.null.exact and matrix.damp is None
        if mode == Mode.SHORTEST:
            basic = project(b)
            x, verdicts = self.live.solve(mode, basic, rounded=True)
            fits = self._fits(mode, b, x, basic) | (matrix.damp is not None)
            if corrects and np.isfinite(x).all():
                # The residual lies mostly in the null space, which M removes more cleanly than a projection.
                image = matrix.product(Mode.LEAST_SQUARES, b - matrix.product(mode, x))
                x += self.live.solve(mode, project(self.live.solve(Mode.LEAST_SQUARES, image).x)).x
        else:
            basic, verdicts = self.live.solve(mode, b, rounded=rounded)
            x = project(basic)
            if corrects and np.isfinite(x).all():
                x = project(x + self.live.solve(mode, b - matrix.product(mode, x)).x)
            fits = self._fits(mode, b, x, basic)
            x[:, ~fits] = basic[:, ~fits]
        verdicts["error"][~(fits & self.null.sure)] += np.inf
        return Solution(x, verdicts)


class Revealed:
    """`doubtful` says that a singular value is near the tolerance. `smallest` is the least that counts."""

    def __init__(self, matrix: Matrix, tol: Tolerance) -> None:
        self.matrix, self._tol = matrix, tol
        self._by_columns = Scaled(matrix, matrix.stacked.exponents(Scaling.COLUMNS))
        first = best = self._under_heavy_rows() or self._plain
        for exponents in self._other_scales() if self._is_short_of(best, matrix.entries.cols) else ():
            if self._could_gain(first, exponents):
                other = split_columns(Scaled(matrix, exponents), tol.value)
                if (other.rank, not self._in_doubt(other)) > (best.rank, not self._in_doubt(best)):
                    best = other
                    if not self._is_short_of(best, best.dead.size - matrix.stacked.unmatched_columns().size):
                        break
        self.split, self._live = best, _live_columns(best, best.dead)
        self._shortest: dict[Split, _Shortest] = {}
        self.rank, self.dead, self.doubtful = best.rank, best.dead, self._in_doubt(best)
        self.smallest = best.smallest if best.scaled is self._by_columns else 0

    @cached_property
    def _plain(self) -> Split:
        return split_columns(self._by_columns, self._tol.value)

    def _under_heavy_rows(self) -> Split | None:
        """With the rows scaled, or many singular values may be near `tol`, which makes a split slow."""
        matrix, scaled, rows = self.matrix, self._by_columns.sparse, self.matrix.tree.dense_rows
        if self._tol.sees_weights or not rows.size:
            return None
        others = without_rows(rows, scaled.indptr, scaled.data)[1]
        if np.count_nonzero((others != 0) & (abs(others) < _LIGHT)) <= np.count_nonzero(others) * _MOST_LIGHT:
            return None
        split = split_columns(Scaled(matrix, matrix.stacked.exponents(Scaling.ROWS)), self._tol.value)
        return None if self._in_doubt(split) else split

    def _in_doubt(self, split: Split) -> bool:
        return not split.clear or split.smallest <= self._tol.doubt

    def _is_short_of(self, split: Split, rank: int) -> bool:
        return split.rank < rank or self._in_doubt(split)

    def _other_scales(self) -> Iterator[Exponents]:
        sizes = abs(self._by_columns.sparse.data[self.matrix.stacked.values != 0])
        if not self._tol.sees_weights and sizes.size and sizes.max() > _EVEN_RANGE * sizes.min():
            for scaling in (Scaling.UNITS, Scaling.ROWS):
                yield self.matrix.stacked.exponents(scaling)

    def _could_gain(self, split: Split, other: Exponents) -> bool:
        """Dependencies that hold as well under other scales make it needless to factor under those."""
        if self._in_doubt(split):
            return True
        rows, columns = split.scaled.exponents
        with np.errstate(all="ignore"):
            shifts = np.where(split.dead, other.columns - columns, -(2**20))
            weights = np.ldexp(1.0, shifts - shifts.max())
            missed = column_norms(
                times_power(split.left_out(weights), (other.rows - rows)[:, None] + shifts.max())
            )
        return not (weights[split.dead].all() and (missed * DOUBT <= self._tol.value).all())

    @property
    def nbytes(self) -> int:
        shortest = list(self._shortest.values())
        splits = {vars(self).get("_plain", self.split), self.split, *(one.null.split for one in shortest)}
        factors = [*(split.factors for split in splits), *(one.null.factors for one in shortest)]
        lives = [self._live, *(one.live for one in shortest)]
        return sum(part.nbytes for part in factors) + sum(live.nbytes for live in lives)

    def _shortest_for(self, split: Split) -> _Shortest:
        """Weights blur a null space, so one that is not sure is sought again under other scales."""
        if split not in self._shortest:
            null = null_space_of(split)
            for exponents in () if null.sure else self._other_scales():
                other = split_columns(Scaled(self.matrix, exponents), self._tol.value)
                if other.rank == split.rank and (sharper := null_space_of(other)).sure:
                    null = sharper
                    break
            self._shortest.setdefault(split, _Shortest(null, self._tol.value))
        return self._shortest[split]

    def _meets_dead_equations(self, b: Array, x: Array) -> bool:
        """As it does where they are redundant constraints."""
        exponents = self.split.scaled.exponents.columns[:, None]
        exponents = exponents - exponents.max()
        missed = column_norms(times_power(b - self.matrix.product(Mode.SHORTEST, x), exponents))
        return bool((missed <= _ROUNDING * self.matrix.eps * column_norms(times_power(b, exponents))).all())

    def solve(self, mode: Mode, b: Array, *, min_norm: bool, rounded: bool) -> Solution:
        if self.rank in (0, self.dead.size) or (mode == Mode.LEAST_SQUARES and not min_norm):
            found = self._live.solve(mode, b, rounded=rounded)
            poor = found.is_poor(self.matrix.eps)
            if poor.any() and self.matrix.damp is not None and 0 < self._plain.rank < self.rank:
                # The damping is lost in the rounding of the rest. What it tends to is the best guess.
                found.x[:, poor] = self._shortest_for(self._plain).solve(mode, b[:, poor], rounded).x
            return found
        if not min_norm and self.matrix.damp is None:
            found = self._live.solve(mode, b, rounded=rounded)
            if self._meets_dead_equations(b, found.x):
                return found
        return self._shortest_for(self.split).solve(mode, b, rounded)
