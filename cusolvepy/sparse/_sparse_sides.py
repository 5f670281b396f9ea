"""Sparse solutions for sparse right-hand sides, found in dense blocks and rid of rounding fill.

Size alone cannot tell fill from a solution that decays. So an entry goes only if the pattern makes it zero,
or if the equations are as well met without it.

A matrix may fall into parts that share no unknown and no equation. Right-hand sides in different parts then
share a dense column, so that the inverse of a block diagonal takes a few solves.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array
from cusolvepy.sparse._arguments import read_columns
from cusolvepy.sparse._entries import Entries, Scaling
from cusolvepy.sparse._factors import TOLERATED_BACKWARD_ERROR
from cusolvepy.sparse._foreign import maker_of

_BLOCK_ELEMENTS = 1 << 22  # that are dense at once
# The binary orders of magnitude that may share a column. The judge looks no deeper than 128.
_MOST_SPREAD = 100


class _Parts:
    """The part of each equation and each unknown. Those of a singular matrix count as one."""

    def __init__(self, matrix: Any, is_regular: bool) -> None:
        from scipy.sparse.csgraph import connected_components

        n = matrix.shape[0]
        self.count, labels = 1, np.zeros(2 * n, np.int64)
        if is_regular:
            indptr = np.r_[matrix.indptr, np.full(n, matrix.nnz)]
            graph = sp.csr_array((np.ones(matrix.nnz), matrix.indices + np.int64(n), indptr), (2 * n, 2 * n))
            self.count, labels = connected_components(graph, directed=False)
        self.of_equation, self.of_unknown = labels.astype(np.int64).reshape(2, n)

    def largest(self, sizes: Array, labels: Array) -> Array:
        """By part and column, from rows that have those labels."""
        if self.count == 1:
            return np.asarray(sizes.max(axis=0, keepdims=True))
        order = np.argsort(labels, kind="stable")
        return np.maximum.reduceat(sizes[order], np.searchsorted(labels[order], np.arange(self.count)))


class _Packing:
    """`sides` has, in the rows of each part, only the columns of b that touch that part."""

    def __init__(self, parts: _Parts, b: Any) -> None:
        self._parts, self._width, entries = parts, b.shape[1], b.tocoo()
        owners = parts.of_equation[entries.row]
        self._pairs, places = np.unique(owners * self._width + entries.col, return_inverse=True)
        self._starts = np.searchsorted(self._pairs, np.arange(parts.count + 1) * self._width)
        shape = b.shape[0], np.diff(self._starts).max()
        self.sides = sp.csc_array((entries.data, (entries.row, places - self._starts[owners])), shape)

    def unpack(self, x: Any) -> Any:
        entries = x.tocoo()
        owners = self._parts.of_unknown[entries.row]
        places = self._starts[owners] + entries.col
        own = places < self._starts[owners + 1]
        columns = (self._pairs[places[own]] % self._width).astype(np.int32)
        return sp.csc_array((entries.data[own], (entries.row[own], columns)), (x.shape[0], self._width))


class _Sieve:
    """For the solutions of one square matrix."""

    def __init__(self, matrix: Any, is_regular: bool) -> None:
        self._matrix = matrix.copy()
        self._matrix.eliminate_zeros()
        self.parts = _Parts(self._matrix, is_regular)
        self._entries, self._sizes = Entries.of_sparse(self._matrix), abs(self._matrix)
        self._exponents = self._entries.exponents(Scaling.ROWS)

    def may_pack(self, b: Any) -> bool:
        """Whether its entries are near enough in size, in the caller's units and in the scaled ones."""
        powers = np.frexp(abs(b.data))[1]
        scaled = powers + self._exponents.rows[b.indices]
        return b.nnz == 0 or bool(max(np.ptp(powers), np.ptp(scaled)) <= _MOST_SPREAD)

    @cached_property
    def _influence(self) -> tuple[Array, Any] | None:
        """The strong components of the unknowns and the equations, and their links, if there are several."""
        from scipy.sparse.csgraph import connected_components

        rows = self._entries.matched_rows()
        if (rows < 0).any():
            return None
        graph = self._sizes[rows].tocoo()  # unknown j is in the equation that gives unknown i
        count, of_unknown = connected_components(graph, connection="strong")
        if count == 1:
            return None
        links = np.ones(graph.nnz), (of_unknown[graph.col], of_unknown[graph.row])
        return np.c_[of_unknown, of_unknown[np.argsort(rows)]].T, sp.csr_array(links, shape=(count, count))

    def _drop_unreached(self, x: Array, b: Array, columns: Array) -> None:
        """Gilbert, SIMAX 15(1), 1994."""
        from scipy.sparse.csgraph import breadth_first_order

        if self._influence is None:
            return
        (of_unknown, of_equation), links = self._influence
        count, (owners, equations) = links.shape[0], np.nonzero(b[:, columns].T)
        starts = sp.csr_array((np.ones(owners.size), (owners, of_equation[equations])), (columns.size, count))
        both = sp.vstack([links, starts], format="csr")
        graph = sp.csr_array((both.data, both.indices, both.indptr), shape=(both.shape[0],) * 2)
        for start, column in enumerate(columns.tolist(), count):
            reached = np.zeros(graph.shape[0], bool)
            reached[breadth_first_order(graph, start, return_predecessors=False)] = True
            x[~reached[of_unknown], column] = 0

    def _drop_needless(self, x: Array, b: Array, share: float) -> Array:
        """Drops what is below that share of its part's largest. Returns the columns in which it cannot."""
        parts, sizes = self.parts, np.ldexp(abs(x), -self._exponents.columns[:, None], dtype=float)
        small = (sizes <= share * parts.largest(sizes, parts.of_unknown)[parts.of_unknown]) & (x != 0)
        columns = np.flatnonzero(small.any(axis=0))
        kept, sides = np.where(small[:, columns], 0, x[:, columns]), b[:, columns]
        allowed = TOLERATED_BACKWARD_ERROR * np.finfo(x.dtype).eps * (self._sizes @ abs(kept) + abs(sides))
        met = (abs(sides - self._matrix @ kept) <= allowed) & np.isfinite(allowed)
        spoilt = parts.largest(~met, parts.of_equation)
        x[:, columns] = np.where(spoilt[parts.of_unknown], x[:, columns], kept)
        return np.asarray(columns[spoilt.any(axis=0)])

    def clean(self, x: Array, b: Array) -> None:
        eps = float(np.finfo(x.dtype).eps)
        with np.errstate(all="ignore"):
            mixed = self._drop_needless(x, b, eps ** (2 / 3))
            if mixed.size:
                self._drop_unreached(x, b, mixed)
                self._drop_needless(x, b, 4 * eps)


def solve_sparse(solve: Callable[[Array], Array], b: Any, matrix: Any, is_regular: bool) -> Any:
    """A CSC array. `matrix` is the CSR one that `solve` inverts."""
    columns = read_columns(b)
    sieve = _Sieve(matrix, is_regular) if matrix.nnz else None
    packing = None
    if sieve and is_regular and columns.shape[1] > 1 and sieve.may_pack(columns):
        packing = _Packing(sieve.parts, columns)
        columns = packing.sides
    block, blocks = max(1, _BLOCK_ELEMENTS // max(columns.shape[0], 1)), []
    for first in range(0, max(columns.shape[1], 1), block):
        sides = columns[:, first : first + block].toarray(order="C")
        x = solve(sides)
        if sieve:
            sieve.clean(x, sides)
        blocks.append(sp.csc_array(x))
    found = sp.hstack(blocks, format="csc")
    return packing.unpack(found) if packing else found


def in_kind(x: Any, model: Any) -> Any:
    """As CSR if `model` is, and as one of SciPy's older matrices if it is.

    Another library's `model` gives its own kind, and a vector gives a vector.
    """
    maker, is_vector = maker_of(model), getattr(model, "ndim", 2) == 1
    if maker or is_vector:
        entries = x.tocoo().reshape(x.shape[0]) if is_vector else x.tocoo()
        return maker.like(model, entries) if maker else entries
    by_rows = getattr(model, "format", None) == "csr"
    if sp.isspmatrix(model):
        return sp.csr_matrix(x) if by_rows else sp.csc_matrix(x)
    return x.tocsr() if by_rows else x
