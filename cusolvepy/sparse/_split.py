"""Splitting the columns of a scaled matrix into live ones, which are independent, and dead ones.

Dead columns are found as the factorization meets them (Heath, SISSC 3(2), 1982). That can leave a live part
that is still singular, so its weakest directions then name more columns to leave out. All vectors here are in
the scaled variables.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cusolvepy._arrays import Array, gaussian
from cusolvepy.sparse._border import factor_qr
from cusolvepy.sparse._engine import QRFactors
from cusolvepy.sparse._entries import Scaling, column_norms
from cusolvepy.sparse._factors import DOUBLE_EPS, Exponents, Factors, Mode
from cusolvepy.sparse._stiff import Matrix

DOUBT = 10  # a singular value within this factor of `tol` could belong on either side
_BLOCK_ELEMENTS = 1 << 22  # of the dense blocks of vectors used here
_FEW = 4  # vectors


def _pivot_rows(basis: Array) -> Array:
    """As many rows as it has columns, and as independent as pivoting finds."""
    return scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]


class Scaled:
    """A matrix under some scales. `sparse` includes its damping rows."""

    def __init__(self, matrix: Matrix, exponents: Exponents) -> None:
        self.matrix, self.exponents = matrix, exponents
        stacked = matrix.stacked.scaled(exponents)
        self.sparse = stacked.sparse()
        self.values, damp = np.split(stacked.values, [matrix.entries.values.size])
        self.damp = damp.real
        self.block = max(1, _BLOCK_ELEMENTS // max(*matrix.tree.shape, 1))
        self._by_columns: Any = None

    def factor(self, without: Array, damp: Array, limit: float = -1, critical: float = 0) -> QRFactors:
        tree = self.matrix.tree.for_damping()
        values = np.where(without[tree.indices], 0, self.values) if without.any() else self.values
        return factor_qr(
            tree,
            self.matrix.site,
            values[None],
            damp,
            exponents=self.exponents,
            tol=limit,
            critical=critical,
        )

    def islands(self, columns: Array) -> Array:
        """Labels some columns, so that those that share a row have one label.

        A null vector on those columns is a sum of null vectors, one on each island.
        """
        if self._by_columns is None:
            by_columns = self.sparse.tocsc()
            by_columns.eliminate_zeros()
            self._by_columns = by_columns
        part = self._by_columns[:, columns]
        rows, places = np.unique(part.indices, return_inverse=True)
        size = columns.size + rows.size
        starts = np.r_[part.indptr, np.full(rows.size, part.nnz)]
        graph = sp.csr_array((np.ones(part.nnz), columns.size + places, starts), shape=(size, size))
        return np.asarray(connected_components(graph, directed=False)[1][: columns.size])

    def weakest_columns(self, dead: Array, tol: float, most: int) -> tuple[Array, bool]:
        """At least one live column, chosen so that the others lose singular values below `tol`.

        Iterating on `most` vectors finds as many, and the second result says whether it did. One vector finds
        a column on each of its islands. A little damping bounds the inverse, which could overflow or show
        only its largest direction.
        """
        floor = max(tol / 4, 8 * DOUBLE_EPS)
        least_growth = 1 / (tol**2 + floor**2)
        factors = self.factor(dead, np.where(dead, 1, np.hypot(self.damp, floor)))
        live = np.flatnonzero(~dead)
        vectors = np.zeros((dead.size, min(most, live.size)), self.values.dtype)
        basis = gaussian(live.size, vectors.shape[1])
        for _ in range(3):
            vectors[live] = basis
            grown = factors.apply(Mode.GRAM, vectors, scaled=True).x[live]
            basis, growth, _ = scipy.linalg.svd(grown, full_matrices=False)
        found = max(1, np.count_nonzero(growth >= least_growth))
        if found == most:
            before, after = abs(vectors[live, 0]), abs(grown[:, 0])
            support = np.flatnonzero(after > 4 * floor * after.max())
            support = support[np.argsort(-after[support], kind="stable")]
            peaks = support[np.unique(self.islands(live[support]), return_index=True)[1]]
            peaks = peaks[after[peaks] >= least_growth * before[peaks]]
            if peaks.size > found:
                return live[peaks], False
        return live[_pivot_rows(basis[:, :found])], found == most


def find_dependent(matrix: Matrix) -> int | None:
    """For a singular square matrix: the column that its weakest direction leans on most."""
    rows, columns = matrix.entries.exponents(Scaling.SQUARE)
    scaled = Scaled(matrix, Exponents(np.r_[rows, np.zeros_like(rows)], columns))
    with contextlib.suppress(MemoryError):  # which must not hide that the matrix is singular
        return int(scaled.weakest_columns(np.zeros(columns.size, bool), 4 * matrix.eps, 1)[0][0])
    return None


class Split:
    """A QR without the `removed` columns, and without those of which no more than `limit` was left."""

    def __init__(self, scaled: Scaled, removed: Array, limit: float, tol: float) -> None:
        self.scaled, self._removed, self._tol = scaled, removed, tol
        factors = scaled.factor(removed, scaled.damp * ~removed, limit, tol)
        self.factors: Factors = factors
        self._left = np.empty(removed.size)
        self._left[factors.tree.order] = factors.left[0, :, 0]
        self.dead = self._left <= limit
        self.rank = int(np.count_nonzero(~self.dead))
        self.smallest = float(factors.smallest[0]) if self.rank else np.inf
        self.clear = False

    def completed(self, vectors: Array) -> Array:
        """Less the nearest combinations of live columns. That makes null vectors of any on the dead ones."""
        image = (self.scaled.sparse @ vectors)[: self.factors.shape[0]]
        return vectors - self.factors.apply(Mode.LEAST_SQUARES, image, scaled=True).x

    def null_blocks(self, chosen: Array) -> Iterator[Array]:
        """In dense blocks, the null vector of each of some dead columns."""
        for low in range(0, chosen.size, self.scaled.block):
            columns = chosen[low : low + self.scaled.block]
            units = np.zeros((self.dead.size, columns.size))
            units[columns, np.arange(columns.size)] = 1
            yield self.completed(units)

    def left_out(self, weights: Array) -> Array:
        """By row, what the live columns miss of two random combinations of dead ones, with these weights."""
        return np.asarray(self.scaled.sparse @ self.completed(weights[:, None] * gaussian(weights.size, 2)))

    def check(self) -> Split:
        """Sets `clear` if all that the dead columns leave out is well below `tol`.

        What was left of a column may be only rounding error, magnified by a long combination. And long
        combinations may be nearly parallel, and hide a short one between them.
        """
        limit = self._tol / DOUBT
        suspects = self._removed | (self.dead & (self._left > limit))

        def missed(vectors: Array) -> float:
            return float(column_norms(self.scaled.sparse @ self.completed(np.linalg.qr(vectors)[0])).max())

        if np.count_nonzero(suspects) > _FEW:  # two random combinations settle most cases, either way
            mixed = self.completed(suspects[:, None] * gaussian(suspects.size, 2))
            self.clear = bool(column_norms(self.scaled.sparse @ mixed).max() <= limit)
            if self.clear or missed(mixed) > self._tol:
                return self
        self.clear = all(missed(vectors) <= limit for vectors in self.null_blocks(np.flatnonzero(suspects)))
        return self

    def rechosen(self) -> Split:
        """The live columns can be far worse conditioned than M. The null space then shows a better choice."""
        dead = np.flatnonzero(self.dead)
        if not 0 < dead.size <= self.scaled.block:
            return self
        removed = np.zeros_like(self.dead)
        removed[_pivot_rows(np.linalg.qr(next(self.null_blocks(dead)))[0])] = True
        other = Split(self.scaled, removed, self._tol, self._tol)
        other.clear = self.clear
        return other if np.array_equal(other.dead, removed) and other.smallest > self.smallest else self


def _independent_split(scaled: Scaled, limit: float, tol: float) -> Split:
    removed, most = np.zeros(scaled.damp.size, bool), _FEW
    while True:
        split = Split(scaled, removed, limit, tol)
        if split.smallest > tol:
            return split.check()
        dead = split.dead
        del split  # so that two are not held at once
        weakest, crowded = scaled.weakest_columns(dead, tol, most)
        removed[weakest] = True
        most = max(_FEW, min(4 * most, 256, scaled.block)) if crowded else _FEW


def split_columns(scaled: Scaled, tol: float) -> Split:
    # Rounding can leave far more than `tol` of a dependent column. A generous limit catches most of those at
    # once, and stands if every column that it killed proves to be dependent.
    limit = max(tol, scaled.matrix.eps**0.5)
    split = _independent_split(scaled, limit, tol)
    if not split.clear and limit > tol:
        del split
        split = _independent_split(scaled, tol, tol)
    return split.rechosen() if split.clear and split.smallest <= DOUBT * tol else split
