"""Least squares on independent columns, whatever the weights of the rows.

Householder QR loses a row that is 1/eps lighter than its neighbours. The augmented system [I M; Mᴴ 0] is
square, so its rows may be scaled too, which takes the weights out (Arioli, Duff and de Rijk, Numer. Math. 55,
1989). It costs many times the work, and so is the last rung.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array
from cusolvepy.sparse._border import factor_qr
from cusolvepy.sparse._engine import QRFactors, Site, Tree
from cusolvepy.sparse._entries import Entries, Scaling
from cusolvepy.sparse._factors import DOUBLE_EPS, ILL_CONDITIONED, SINGULAR, Factors, Mode, Solution
from cusolvepy.sparse._formats import expand
from cusolvepy.sparse._ladder import Ladder

# A long column of M is a long row of the augmented system, which would fill R. It is summed in pieces,
# and so is a dense row of M.
_LONG, _PIECE = 32, 16


@dataclass(frozen=True, eq=False)
class Matrix:
    """M, with diag(`damp`) beneath it if that is given. `eps` is that of the caller's data."""

    tree: Tree
    site: Site
    entries: Entries
    damp: Array | None
    eps: float

    @cached_property
    def stacked(self) -> Entries:
        return self.entries.over(np.zeros(self.entries.cols) if self.damp is None else self.damp)

    @cached_property
    def sparse(self) -> Any:
        return self.entries.sparse()

    def product(self, mode: Mode, x: Array) -> Array:
        """M x, or Mᴴx in the mode SHORTEST, without the damping."""
        matrix = self.sparse
        result: Array = (matrix.T @ x.conj()).conj() if mode == Mode.SHORTEST else matrix @ x
        return result

    def columns(self, live: Array) -> Matrix:
        if live.all():
            return self
        part = Entries.of_sparse(self.sparse[:, np.flatnonzero(live)])
        tree = Tree(part.cols, part.indptr, part.indices, "auto", line=self.tree.line, long_row=0)
        return replace(self, tree=tree, entries=part, damp=None if self.damp is None else self.damp[live])


def _stretched(line: Array, index: Array, value: Array, size: int) -> tuple[Any, ...]:
    """The entries of the same equations, with a new unknown and its equation for each piece of a long one.

    They come sorted by `line`, and new numbers start at `size` (Grcar, Sandia report SAND90-8723, 1990).
    """
    parts = []
    while (counts := np.bincount(line)).max(initial=0) > _LONG:
        long = counts[line] > _LONG
        first = long & ((np.arange(line.size) - (np.cumsum(counts) - counts)[line]) % _PIECE == 0)
        piece, keep = size - 1 + np.cumsum(first), ~long | first
        sums = piece[first]
        parts += [(piece[long], index[long], value[long]), (sums, sums, np.full(sums.size, -1))]
        line, index, value = line[keep], np.where(first, piece, index)[keep], np.where(first, 1, value)[keep]
        size += sums.size
    return *(np.concatenate(arrays) for arrays in zip((line, index, value), *parts, strict=True)), size


def _without_dense_rows(tree: Tree, row: Array, col: Array, value: Array, size: int) -> tuple[Any, ...]:
    """As `_stretched`, for the tree's dense rows alone. Columns that meet early share a piece."""
    dense = np.isin(row, tree.dense_rows)
    order = np.flatnonzero(dense)[np.lexsort((np.argsort(tree.order)[col[dense]], row[dense]))]
    *pieces, size = _stretched(row[order], col[order], value[order], size)
    return *(np.r_[old[~dense], new] for old, new in zip((row, col, value), pieces, strict=True)), size


def _as_square(matrix: Matrix) -> Entries:
    """A square system whose first equations and unknowns are M's."""
    entries = matrix.entries
    if matrix.damp is not None or entries.rows != entries.cols:
        return augmented(matrix)
    if not matrix.tree.rest:
        return entries
    row, col = expand(entries.indptr), entries.indices.astype(np.int64)
    row, col, value, size = _without_dense_rows(matrix.tree, row, col, entries.values, entries.cols)
    return Entries.of_sparse(sp.coo_array((value, (row, col)), shape=(size, size)))


def augmented(matrix: Matrix) -> Entries:
    """Its equations start with the rows of M, and its unknowns with x. So it serves either mode as M does."""
    whole = (matrix.entries if matrix.damp is None else matrix.stacked).sparse().tocoo()
    (m, n), nonzero = whole.shape, whole.data != 0
    row, col, value = (
        whole.row[nonzero].astype(np.int64),
        whole.col[nonzero].astype(np.int64),
        whole.data[nonzero],
    )
    # Rows that meet early in the elimination share a piece.
    leftmost = np.full(m, n)
    np.minimum.at(leftmost, row, np.argsort(matrix.tree.order)[col])
    order = np.lexsort((row, leftmost[row], col))
    line, index, sums, size = _stretched(m + col[order], n + row[order], value[order].conj(), m + n)
    row, col, value, size = _without_dense_rows(matrix.tree, row, col, value, size)
    places = np.r_[row, :m, line], np.r_[col, n : n + m, index]
    return Entries.of_sparse(sp.coo_array((np.r_[value, np.ones(m), sums], places), shape=(size, size)))


def _plain_rung(matrix: Matrix) -> Factors | None:
    if matrix.tree.plan(matrix.damp is not None).deficient:
        return None
    values, critical = matrix.entries.values[None], ILL_CONDITIONED * DOUBLE_EPS
    factors = factor_qr(matrix.tree, matrix.site, values, matrix.damp, critical=critical)
    return factors if factors.smallest[0] > SINGULAR * DOUBLE_EPS else None


def _square_rung(matrix: Matrix) -> Factors | None:
    system = _as_square(matrix)
    tree = Tree(system.cols, system.indptr, system.indices, "auto", sets_aside=False)
    if tree.plan(False).deficient:
        return None
    exponents = system.exponents(Scaling.SQUARE)
    values, critical = system.scaled(exponents).values[None], ILL_CONDITIONED * DOUBLE_EPS
    factors = QRFactors(tree, matrix.site, values, exponents=exponents, critical=critical)
    if not factors.smallest[0]:  # a pivot has cancelled exactly, which few values within rounding repeat
        del factors
        values = values * (1 + DOUBLE_EPS * np.random.default_rng(0).integers(-2, 3, values.shape))
        factors = QRFactors(tree, matrix.site, values, exponents=exponents, critical=critical)
    factors.shape = matrix.tree.shape
    return factors


class LiveColumns:
    """Solves with the `live` columns of a matrix. `first` is a QR of just those, if there is one already.

    With `tried`, callers bring what such a QR gave them.
    """

    def __init__(self, matrix: Matrix, live: Array, first: Factors | None, *, tried: bool = False) -> None:
        self._matrix, self._live, self.first = matrix, live, first
        self._rungs = (_square_rung,) if first or tried else (_plain_rung, _square_rung)
        self._ladder: Ladder | None = None

    @property
    def nbytes(self) -> int:
        """Without `first`."""
        return self._ladder.nbytes if self._ladder else 0

    def solve(
        self, mode: Mode, b: Array, found: Solution | None = None, *, rounded: bool = False
    ) -> Solution:
        matrix, live = self._matrix, self._live
        if found is None and self.first:
            found = self.first.apply(mode, b, rounded=rounded)
        found = found or Solution.missing(matrix.tree.shape[mode != Mode.SHORTEST], b)
        if not found.is_poor(matrix.eps).any():
            return found
        if self._ladder is None:
            part = matrix.columns(live)
            self._ladder = Ladder([partial(rung, part) for rung in self._rungs], matrix.eps)
        if mode == Mode.SHORTEST:
            return self._ladder.climb(mode, b[live], found, rounded=rounded)
        found.x[live] = self._ladder.climb(mode, b, found._replace(x=found.x[live]), rounded=rounded).x
        return found
