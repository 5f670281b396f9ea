"""A stack of matrices M in one dtype, by QR: which items need a closer look, and what to raise or warn."""

from __future__ import annotations

from functools import partial

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._trouble import SingularMatrixError, warn_ill_conditioned
from cusolvepy.sparse._arguments import require_finite
from cusolvepy.sparse._border import BorderedFactors, factor_qr
from cusolvepy.sparse._engine import Site, Tree
from cusolvepy.sparse._entries import Entries, column_norms
from cusolvepy.sparse._factors import SINGULAR, Exponents, Factors, Mode, Solution
from cusolvepy.sparse._ladder import locate, settle, warn_if_poor, wide_copy
from cusolvepy.sparse._rank import Revealed, Tolerance
from cusolvepy.sparse._split import find_dependent
from cusolvepy.sparse._square import Leniency, Method, RescalingSolver, SquareSolver
from cusolvepy.sparse._stiff import LiveColumns, Matrix


def _square_method(tree: Tree, site: Site, eps: float) -> Method:
    def factor(values: Array, exponents: Exponents | None, critical: float) -> Factors | None:
        if tree.plan(False).deficient:
            return None
        factors = factor_qr(tree, site, values, exponents=exponents, scales_rows=True, critical=critical)
        if exponents is not None and isinstance(factors, BorderedFactors):  # this verdict is the last
            factors.seek_null_vector(values[0])
        return factors

    return Method(
        tree.indptr,
        tree.indices,
        factor,
        lambda entries: find_dependent(Matrix(tree, site, entries, None, eps)),
    )


class Solver:
    """Factors as if the rank were full, and looks harder only at the items where that is in question.

    What it computes later is kept, and never changes what an earlier call would return. With `rounded`, the
    values are only within rounding of the caller's.
    """

    def __init__(
        self,
        tree: Tree,
        site: Site,
        values: Array,
        damp: Array | None,
        tol: float | None,
        *,
        stacked: bool,
        rounded: bool,
        leniency: Leniency,
    ) -> None:
        self._tree, self._site, self._values, self._damp = tree, site, values, damp
        self._stacked, self._rounded = stacked, rounded
        self._eps = float(np.finfo(values.dtype).eps)
        self._tol = Tolerance.of(tol, tree.shape, self._eps)
        self._revealed: dict[int, Revealed] = {}
        self._stiff: dict[int, LiveColumns] = {}
        self.square: SquareSolver | None = None
        self.factors: Factors | None = None
        # Scaling the rows leaves the solution alone only where there is no residual.
        if tree.shape[0] == tree.shape[1] and damp is None and tol is None:
            self.square = RescalingSolver(_square_method(tree, site, self._eps), values, stacked, leniency)
            self.factors, self.smallest = self.square.factors, self.square.smallest
            self.trusted = self.smallest > self.square.critical
        else:
            self._factor_as_it_stands()
        self._all_trusted = bool(self.trusted.all())

    def _factor_as_it_stands(self) -> None:
        tree, site, values, damp = self._tree, self._site, self._values, self._damp
        if len(values) and not tree.plan(damp is not None).deficient:
            self.factors = factor_qr(tree, site, values, damp, critical=self._tol.doubt)
        self.smallest = self.factors.smallest if self.factors else np.zeros(len(values))
        self.trusted = self.smallest > self._tol.doubt
        if not self.trusted.any():
            self.factors = None

    @property
    def nbytes(self) -> int:
        parts = (self.square or self.factors, *list(self._revealed.values()), *list(self._stiff.values()))
        return sum(part.nbytes for part in parts if part)

    def matrix(self, item: int) -> Matrix:
        tree = self._tree
        entries = Entries.of(tree.shape[1], tree.indptr, tree.indices, self._values[item])
        damp = self._damp
        if damp is not None and damp.ndim == 2:
            damp = damp[item % len(damp)]
            damp = damp if damp.any() else None
        return Matrix(tree, self._site, entries, damp, self._eps)

    def reveal(self) -> dict[int, Revealed]:
        items = np.flatnonzero(~self.trusted).tolist()
        for item in items:
            if item not in self._revealed:
                self._revealed.setdefault(item, Revealed(self.matrix(item), self._tol))
        return {item: self._revealed[item] for item in items}

    def warn_of_doubt(self) -> Array:
        doubtful = np.zeros(len(self._values), bool)
        for item, one in self.reveal().items():
            doubtful[item] = one.doubtful or bool(self.square and self.smallest[item] > SINGULAR * self._eps)
        if doubtful.any():
            where, indices = locate(doubtful, self._stacked)
            cause = (
                f"after scaling, a singular value is neither clearly above nor below {self._tol.value:.1e}"
            )
            warn_ill_conditioned(f"the rank is in doubt{where}: {cause}", indices)
        return doubtful

    def ranks(self, *, warn: bool) -> Array:
        revealed = self.reveal()
        if warn:
            self.warn_of_doubt()
        ranks = np.full(len(self._values), self._tree.shape[1])
        ranks[list(revealed)] = [one.rank for one in revealed.values()]
        return ranks

    def least_kept(self) -> float:
        """About the least singular value that counts towards any item's rank, or 0 where that is in doubt."""
        kept = self.smallest.copy()
        for item, one in self.reveal().items():
            kept[item] = 0 if one.doubtful else one.smallest
        return float(kept.min())

    def _first_attempt(self, mode: Mode, b: Array, norms: bool) -> tuple[Solution | None, bool]:
        """What the factors give if all can be trusted, and whether that is the answer.

        The judge never clears a b that is not finite, which spares most calls a pass over it.
        """
        found, cleared = None, False
        if self.factors and self._all_trusted:
            found, cleared = self.factors.attempt(mode, b, rounded=self._rounded, norms=norms)
        if not cleared:
            require_finite(b, "b")
        return found, cleared

    def solve(self, mode: Mode, b: Array) -> Array:
        """For matrices of full rank."""
        if self.square:
            return self.square.solve(mode, b)
        found, cleared = self._first_attempt(mode, b, False)
        if found and cleared:
            return found.x
        deficient = self.ranks(warn=False) < self._tree.shape[1]
        if deficient.any():
            where, indices = locate(deficient, self._stacked)
            line = "column" if self._tree.line == "row" else "row"
            first = ", in the first" if np.count_nonzero(deficient) > 1 else ""
            cause = (
                f"{line} {self._revealed[int(deficient.argmax())].dead.argmax()} depends on the others{first}"
            )
            raise SingularMatrixError(
                f"the rank is not full{where}: {cause}. lstsq serves that case", indices
            )
        return self._look_closer(mode, b, found, min_norm=False, norms=False).x

    def _apply_to_trusted(self, mode: Mode, b: Array, found: Solution | None, norms: bool) -> Solution:
        if self.square:
            return self.square.apply(mode, b, self.trusted, found, norms=norms)
        if self.factors is None:
            return Solution.missing(self._tree.shape[mode != Mode.SHORTEST], b)
        found = found or self.factors.apply(mode, b, rounded=self._rounded, norms=norms)
        for item in np.flatnonzero(found.is_poor(self._eps).any(axis=1) & self.trusted).tolist():
            matrix, sides = self.matrix(item), wide_copy(b[item])
            live = LiveColumns(matrix, np.ones(matrix.entries.cols, bool), None, tried=b.dtype == sides.dtype)
            own = Solution(wide_copy(found.x[item]), found.verdicts[item].copy())
            own = self._stiff.setdefault(item, live).solve(mode, sides, own, rounded=self._rounded)
            settle(found, item, own, partial(_residual_norms, matrix, mode, sides))
        return found

    def least_squares(self, mode: Mode, b: Array, *, min_norm: bool) -> Solution:
        """For any rank."""
        found, cleared = self._first_attempt(mode, b, True)
        return (
            found if found and cleared else self._look_closer(mode, b, found, min_norm=min_norm, norms=True)
        )

    def _look_closer(
        self, mode: Mode, b: Array, found: Solution | None, *, min_norm: bool, norms: bool
    ) -> Solution:
        found = self._apply_to_trusted(mode, b, found, norms)
        for item, one in self.reveal().items():
            sides = wide_copy(b[item])
            with np.errstate(all="ignore"):
                own = one.solve(mode, sides, min_norm=min_norm, rounded=self._rounded)
            settle(found, item, own, partial(_residual_norms, one.matrix, mode, sides))
        warn_if_poor(found, self._eps, self._stacked, self.warn_of_doubt())
        return found


def _residual_norms(matrix: Matrix, mode: Mode, b: Array, x: Array) -> Array:
    return column_norms(b - matrix.product(mode, x))
