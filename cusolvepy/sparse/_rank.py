"""Rank-deficient matrices: which columns to leave out, the null space, and the shortest solution.

Dead columns are found as the factorization meets them (Heath, SISSC 3(2), 1982). That can leave a live
part that is still singular, so its weakest directions then name more columns to leave out.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._devices import Place
from cusolvepy.sparse._engine import Factors, Mode, Tree

DOUBT = 10  # a singular value within this factor of `tol` could belong on either side
_BLOCK_ELEMENTS = 1 << 22  # of the dense blocks of vectors used here


def column_norms(a: Array) -> Array:
    """The 2-norms along the second last axis, free of overflow."""
    sizes = np.abs(a).astype(np.float64, copy=False)
    peak = sizes.max(axis=-2, keepdims=True, initial=np.finfo(np.float64).tiny)
    return peak[..., 0, :] * np.linalg.norm(sizes / peak, axis=-2)


def _matrix_column_norms(tree: Tree, values: Array, damp: Array) -> Array:
    sizes, peak = np.abs(values).astype(np.float64), damp.astype(np.float64)
    np.maximum.at(peak, tree.indices, sizes)
    peak[peak == 0] = 1
    squares = np.bincount(tree.indices, (sizes / peak[tree.indices]) ** 2, peak.size) + (damp / peak) ** 2
    return peak * np.sqrt(squares)


class Revealed:
    """The QR of one matrix without the columns that depend on the others."""

    def __init__(self, tree: Tree, place: Place, values: Array, damp: Array | None, tol: float) -> None:
        self._tree, self._place, self._values, self._tol = tree, place, values, tol
        count = tree.shape[1]
        self._damp = np.zeros(count) if damp is None else damp
        self._removed = np.zeros(count, bool)  # dead, although the factorization would not have noticed
        self._null_space: tuple[Any, Factors] | None = None
        block = 4
        while True:
            self._factors = self._factor_without(self._removed, self._damp * ~self._removed, tol)
            left, smallest = self._factors.left[0, :, 0], self._factors.smallest[0]
            self._dead = np.empty(count, bool)
            self._dead[tree.order] = left <= tol
            if self._dead.all() or smallest > tol:
                break
            del self._factors
            weakest = self._weakest_columns(block)
            self._removed[weakest] = True
            block = max(4, min(4 * weakest.size, 256, _BLOCK_ELEMENTS // count))
        self.rank = count - int(self._dead.sum())
        suspects = self._removed.copy()
        suspects[tree.order] |= (left <= tol) & (left * DOUBT > tol)
        barely_live = self.rank > 0 and smallest <= max(DOUBT * tol, 4 * np.finfo(values.dtype).eps)
        self.doubtful = barely_live or self._barely_dead(suspects)

    @property
    def nbytes(self) -> int:
        return self._factors.nbytes + (self._null_space[1].nbytes if self._null_space else 0)

    def _factor_without(self, columns: Array, damp: Array, tol: float) -> Factors:
        values = np.where(columns[self._tree.indices], 0, self._values) if columns.any() else self._values
        return Factors(self._tree, self._place, values[None], damp, tol=tol, critical=tol)

    def _weakest_columns(self, block: int) -> Array:
        """At least one live column, chosen so that the others lose singular values below `tol`.

        A little damping bounds the inverse, which could overflow or show only its largest direction.
        """
        floor = max(self._tol / 4, 8 * float(np.finfo(self._values.dtype).eps))
        damp = np.hypot(self._damp, floor * _matrix_column_norms(self._tree, self._values, self._damp))
        factors = self._factor_without(self._dead, np.where(self._dead, 1, damp), -1)
        live = np.flatnonzero(~self._dead)
        vectors = np.zeros((self._dead.size, min(block, live.size)), self._values.dtype)
        basis = np.random.default_rng(0).standard_normal((live.size, vectors.shape[1]))
        for _ in range(3):
            vectors[live] = basis
            basis, growth, _ = scipy.linalg.svd(
                factors.apply_one(Mode.GRAM, vectors)[live], full_matrices=False
            )
        found = max(1, np.count_nonzero(growth * (self._tol**2 + floor**2) >= 1))
        return live[scipy.linalg.qr(basis[:, :found].T, mode="r", pivoting=True)[1][:found]]

    def _dependencies(self, dead: Array) -> Iterator[Array]:
        """In blocks, for each of some dead columns, the nearest combination of live ones, less itself."""
        chosen, block = np.flatnonzero(dead), max(1, _BLOCK_ELEMENTS // max(*self._tree.shape, 1))
        for low in range(0, chosen.size, block):
            columns = chosen[low : low + block]
            targets = self._tree.matrix(self._values)[:, columns].toarray()
            vectors = self._factors.apply_one(Mode.LEAST_SQUARES, targets)
            vectors[columns, np.arange(columns.size)] = -1
            yield vectors

    def _barely_dead(self, suspects: Array) -> bool:
        """What was left of a column may be only rounding error, magnified by a long combination."""
        for vectors in self._dependencies(suspects):
            weights = _matrix_column_norms(self._tree, self._values, self._damp)[:, None]
            left = column_norms(self._tree.matrix(self._values) @ vectors)
            if not (left * DOUBT <= self._tol * column_norms(weights * vectors)).all():
                return True
        return False

    def _null_vectors(self) -> Any:
        """A sparse basis, in the caller's units: one vector for each dead column."""
        tree, dtype = self._tree, self._values.dtype
        count = tree.shape[1]
        block = max(1, _BLOCK_ELEMENTS // max(tree.shape))
        # A dead column depends only on its subtree. Those with as many dead ancestors share a solve.
        first = np.empty(count, np.int32)
        _core.qr_subtrees(tree.handle, first)
        ends = np.flatnonzero((self._dead & ~self._removed)[tree.order])
        depths = np.searchsorted(np.sort(first[ends]), ends, side="right") - np.arange(1, ends.size + 1)
        parts = []
        for low in range(0, depths.max(initial=-1) + 1, block):
            chosen = (depths >= low) & (depths < low + block)
            units = np.zeros((count, depths[chosen].max() - low + 1), dtype, order="F")
            units[tree.order[ends[chosen]], depths[chosen] - low] = 1
            shared = self._factors.apply_one(Mode.UPPER, units).T[:, tree.order].ravel()
            places = np.flatnonzero(shared)
            stops = np.searchsorted(
                places, np.sort((depths[chosen] - low) * count + ends[chosen]), side="right"
            )
            parts.append(
                sp.csc_array(
                    (shared[places], tree.order[places % count], np.r_[0, stops]), (count, stops.size)
                )
            )
        parts += map(sp.csc_array, self._dependencies(self._removed))
        return sp.hstack(parts, format="csc").tocsr()

    def _project(self, x: Array) -> Array:
        """Takes the null space out of the columns of x, by a second QR."""
        if self.rank == self._dead.size:
            return x
        if self._null_space is None:
            basis = self._null_vectors()
            tree = Tree(basis.shape[1], basis.indptr, basis.indices, "auto")
            self._null_space = basis, Factors(tree, self._place, basis.data[None])
        basis, factors = self._null_space
        self.doubtful |= factors.smallest[0] <= self._tol
        for _ in range(2):  # the first pass may cancel most of x
            x = x - basis @ factors.apply_one(Mode.LEAST_SQUARES, x)
        return x

    def solve(self, mode: Mode, b: Array, min_norm: bool) -> Array:
        """A least-squares solution for M, or for Mᴴ in the mode SHORTEST."""
        if mode == Mode.SHORTEST:
            return self._factors.apply_one(mode, self._project(b))
        x = self._factors.apply_one(mode, b)
        return self._project(x) if min_norm else x
