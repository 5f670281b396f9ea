"""Rank-deficient matrices: which columns to leave out, the null space, and the shortest solution.

Dead columns are found as the factorization meets them (Heath, SISSC 3(2), 1982). That can leave a live
part that is still singular, so its weakest directions then name more columns to leave out.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._devices import Place
from cusolvepy.sparse._engine import Factors, Mode, Tree

DOUBT = 10  # a singular value within this factor of `tol` could belong on either side
_SKEWED = 1e-2  # a basis of the null space that is skewed beyond this costs two digits
_ROUNDING = 16  # a residual within so many eps of b cannot be bettered
_BLOCK_ELEMENTS = 1 << 22  # of the dense blocks of vectors used here


def column_norms(a: Array) -> Array:
    """The 2-norms along the second last axis, free of overflow."""
    sizes = np.abs(a).astype(np.float64, copy=False)
    peak = sizes.max(axis=-2, keepdims=True, initial=np.finfo(np.float64).tiny)
    return peak[..., 0, :] * np.linalg.norm(sizes / peak, axis=-2)


def _pivot_rows(basis: Array) -> Array:
    """As many rows as it has columns, and as independent as pivoting finds."""
    return scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]


class _Matrix:
    """M over diag(`damp`)."""

    def __init__(self, tree: Tree, place: Place, values: Array, damp: Array) -> None:
        self.tree, self.place, self.values, self.damp = tree, place, values, damp
        self.sparse = tree.matrix(values)
        self.eps = float(np.finfo(values.dtype).eps)
        self.block = max(1, _BLOCK_ELEMENTS // max(*tree.shape, 1))

    @cached_property
    def norms(self) -> Array:
        """Of the columns, with 1 for an empty one."""
        columns = self.tree.indices
        sizes, peak = np.abs(self.values).astype(np.float64), self.damp.astype(np.float64)
        np.maximum.at(peak, columns, sizes)
        peak[peak == 0] = 1
        squares = np.bincount(columns, (sizes / peak[columns]) ** 2, peak.size) + (self.damp / peak) ** 2
        return peak * np.sqrt(np.maximum(squares, 1))

    def factor(self, without: Array, damp: Array, limit: float = -1, critical: float = 0) -> Factors:
        values = np.where(without[self.tree.indices], 0, self.values) if without.any() else self.values
        return Factors(self.tree, self.place, values[None], damp, tol=limit, critical=critical)

    def orthonormal(self, vectors: Array) -> Array:
        """A basis of their span, in the variables of the scaled matrix."""
        return np.linalg.qr(self.norms[:, None] * vectors)[0]

    def weakest_columns(self, dead: Array, tol: float, most: int) -> Array:
        """At least one live column, chosen so that the others lose singular values below `tol`.

        A little damping bounds the inverse, which could overflow or show only its largest direction.
        """
        floor = max(tol / 4, 8 * self.eps)
        factors = self.factor(dead, np.where(dead, 1, np.hypot(self.damp, floor * self.norms)))
        live = np.flatnonzero(~dead)
        vectors = np.zeros((dead.size, min(most, live.size)), self.values.dtype)
        basis = np.random.default_rng(0).standard_normal((live.size, vectors.shape[1]))
        for _ in range(3):
            vectors[live] = basis
            grown = factors.apply_one(Mode.GRAM, vectors)[live]
            basis, growth, _ = scipy.linalg.svd(grown, full_matrices=False)
        found = max(1, np.count_nonzero(growth * (tol**2 + floor**2) >= 1))
        return live[_pivot_rows(basis[:, :found])]


class _Split:
    """A QR without the `removed` columns, and without those of which no more than `limit` was left."""

    def __init__(self, matrix: _Matrix, removed: Array, limit: float, tol: float) -> None:
        self.matrix, self.removed = matrix, removed
        self.factors = matrix.factor(removed, matrix.damp * ~removed, limit, tol)
        self.left = np.empty(removed.size)
        self.left[matrix.tree.order] = self.factors.left[0, :, 0]
        self.dead = self.left <= limit
        self.smallest = np.inf if self.dead.all() else self.factors.smallest[0]

    def dependencies(self, dead: Array) -> Iterator[Array]:
        """In blocks, for each of some dead columns, the nearest combination of live ones, less itself."""
        chosen = np.flatnonzero(dead)
        for low in range(0, chosen.size, self.matrix.block):
            columns = chosen[low : low + self.matrix.block]
            vectors = self.factors.apply_one(Mode.LEAST_SQUARES, self.matrix.sparse[:, columns].toarray())
            vectors[columns, np.arange(columns.size)] = -1
            yield vectors

    def is_clear(self, tol: float) -> bool:
        """Whether all that the dead columns leave out is well below `tol`.

        What was left of a column may be only rounding error, magnified by a long combination. And long
        combinations may be nearly parallel, and hide a short one between them.
        """
        matrix = self.matrix
        for vectors in self.dependencies(self.removed | (self.dead & (self.left * DOUBT > tol))):
            basis = (matrix.orthonormal(vectors) / matrix.norms[:, None]).astype(vectors.dtype)
            basis -= self.factors.apply_one(Mode.LEAST_SQUARES, matrix.sparse @ basis)
            if not (column_norms(matrix.sparse @ basis) * DOUBT <= tol).all():
                return False
        return True

    def null_vectors(self) -> Any:
        """A sparse basis, in the caller's units: one vector for each dead column."""
        tree, block, count = self.matrix.tree, self.matrix.block, self.dead.size
        # A dead column depends only on its subtree. Those with as many dead ancestors share a solve.
        first = np.empty(count, np.int32)
        _core.qr_subtrees(tree.handle, first)
        ends = np.flatnonzero((self.dead & ~self.removed)[tree.order])
        depths = np.searchsorted(np.sort(first[ends]), ends, side="right") - np.arange(1, ends.size + 1)
        parts = []
        for low in range(0, depths.max(initial=-1) + 1, block):
            chosen = (depths >= low) & (depths < low + block)
            solves = depths[chosen] - low
            units = np.zeros((count, solves.max() + 1), self.factors.dtype, order="F")
            units[tree.order[ends[chosen]], solves] = 1
            shared = self.factors.apply_one(Mode.UPPER, units).T[:, tree.order].ravel()
            places = np.flatnonzero(shared)
            stops = np.searchsorted(places, np.sort(solves * count + ends[chosen]), side="right")
            entries = shared[places], tree.order[places % count], np.r_[0, stops]
            parts.append(sp.csc_array(entries, (count, stops.size)))
        parts += map(sp.csc_array, self.dependencies(self.removed))
        return sp.hstack(parts, format="csc").tocsr()


def _independent_split(matrix: _Matrix, limit: float, tol: float) -> _Split:
    removed, most = np.zeros(matrix.tree.shape[1], bool), 4
    while True:
        split = _Split(matrix, removed, limit, tol)
        if split.smallest > tol:
            return split
        dead = split.dead
        del split  # so that two are not held at once
        weakest = matrix.weakest_columns(dead, tol, most)
        removed[weakest] = True
        most = max(4, min(4 * weakest.size, 256, matrix.block))


class _NullSpace:
    """A basis of the null space, with the second QR that projects it out."""

    def __init__(self, split: _Split) -> None:
        self.split, self.basis = split, split.null_vectors()
        tree = Tree(self.basis.shape[1], self.basis.indptr, self.basis.indices, "auto")
        self.factors = Factors(tree, split.matrix.place, self.basis.data[None])

    def is_skewed(self) -> bool:
        """Whether its vectors are nearly parallel, or much longer than their entries for the dead columns."""
        sizes = (abs(self.basis) * self.split.matrix.norms[:, None]).tocoo()
        own = np.bincount(sizes.col, sizes.data * self.split.dead[sizes.row], sizes.shape[1])
        return bool(self.factors.smallest[0] < _SKEWED or (sizes.data * _SKEWED > own[sizes.col]).any())

    def project(self, x: Array) -> Array:
        for _ in range(2):  # the first pass may cancel most of x
            x = x - self.basis @ self.factors.apply_one(Mode.LEAST_SQUARES, x)
        return x

    def shortest(self, mode: Mode, b: Array) -> Array:
        if mode == Mode.SHORTEST:
            return self.split.factors.apply_one(mode, self.project(b))
        return self.project(self.split.factors.apply_one(mode, b))


class Revealed:
    """The rank of one matrix, and least-squares solutions for it and its adjoint."""

    def __init__(self, tree: Tree, place: Place, values: Array, damp: Array | None, tol: float) -> None:
        self._matrix = matrix = _Matrix(
            tree, place, values, np.zeros(tree.shape[1]) if damp is None else damp
        )
        self._tol = tol
        self._null_space: _NullSpace | None = None
        # Rounding can leave far more than `tol` of a dependent column. A generous limit catches most of
        # those at once, and stands if every column that it killed proves to be dependent.
        limit = max(tol, matrix.eps**0.5)
        split = _independent_split(matrix, limit, tol)
        clear = split.is_clear(tol)
        if not clear and limit > tol:
            del split
            split = _independent_split(matrix, tol, tol)
            clear = split.is_clear(tol)
        if clear and split.smallest <= DOUBT * tol and 0 < np.count_nonzero(split.dead) <= matrix.block:
            split = self._rechosen(split, split.null_vectors())
        self._split, self.rank = split, int(np.count_nonzero(~split.dead))
        self.smallest = split.smallest
        self.doubtful = not clear or split.smallest <= max(DOUBT * tol, 4 * matrix.eps)
        self.skewed = False  # whether shortest solutions may have lost more than half their digits

    @property
    def nbytes(self) -> int:
        null = self._null_space
        parts = {self._split.factors, *((null.factors, null.split.factors) if null else ())}
        return sum(part.nbytes for part in parts)

    def _rechosen(self, split: _Split, basis: Any) -> _Split:
        """The live columns can be far worse conditioned than M. The null space then shows a better choice."""
        if basis.shape[1] > self._matrix.block:
            return split
        removed = np.zeros_like(split.dead)
        removed[_pivot_rows(self._matrix.orthonormal(basis.toarray()))] = True
        other = _Split(self._matrix, removed, self._tol, self._tol)
        return other if np.array_equal(other.dead, removed) and other.smallest > split.smallest else split

    def _find_null_space(self) -> _NullSpace:
        null = _NullSpace(self._split)
        if null.is_skewed() and (better := self._rechosen(self._split, null.basis)) is not self._split:
            null = _NullSpace(better)
        self.skewed = null.factors.smallest[0] <= self._matrix.eps**0.5
        return null

    def product(self, mode: Mode, x: Array) -> Array:
        """M x, or Mᴴx in the mode SHORTEST."""
        matrix = self._matrix.sparse
        result: Array = (matrix.T @ x.conj()).conj() if mode == Mode.SHORTEST else matrix @ x
        return result

    def solve(self, mode: Mode, b: Array, min_norm: bool) -> Array:
        if self.rank == self._split.dead.size or (mode == Mode.LEAST_SQUARES and not min_norm):
            return self._split.factors.apply_one(mode, b)
        if not min_norm and not self._matrix.damp.any():
            # The live equations alone will do if they meet the others, as redundant constraints are met.
            x = self._split.factors.apply_one(mode, b)
            if (
                column_norms(b - self.product(mode, x)) <= _ROUNDING * self._matrix.eps * column_norms(b)
            ).all():
                return x
        if self._null_space is None:
            self._null_space = self._find_null_space()
        x = self._null_space.shortest(mode, b)
        if not self._matrix.damp.any():  # a correction has no way to state the damping rows' residual
            x += self._null_space.shortest(mode, b - self.product(mode, x))
        return x
