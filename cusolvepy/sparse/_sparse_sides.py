"""Sparse solutions for sparse right-hand sides, found in dense blocks and rid of rounding fill.

Size alone cannot tell fill from a solution that decays. So an entry goes only if the pattern makes it zero,
or if the equations are as well met without it.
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

_BLOCK_ELEMENTS = 1 << 22  # that are dense at once


class _Sieve:
    """For the solutions of one square matrix."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix.copy()
        self._matrix.eliminate_zeros()
        self._entries, self._sizes = Entries.of_sparse(self._matrix), abs(self._matrix)
        self._exponents = self._entries.exponents(Scaling.ROWS).columns[:, None]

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
        """Drops what is below that share of the largest. Returns the columns in which it cannot."""
        sizes = np.ldexp(abs(x), -self._exponents, dtype=float)
        small = (sizes <= share * sizes.max(axis=0)) & (x != 0)
        columns = np.flatnonzero(small.any(axis=0))
        kept, sides = np.where(small[:, columns], 0, x[:, columns]), b[:, columns]
        allowed = TOLERATED_BACKWARD_ERROR * np.finfo(x.dtype).eps * (self._sizes @ abs(kept) + abs(sides))
        met = (abs(sides - self._matrix @ kept) <= allowed).all(axis=0) & np.isfinite(allowed).all(axis=0)
        x[:, columns[met]] = kept[:, met]
        return np.asarray(columns[~met])

    def clean(self, x: Array, b: Array) -> None:
        eps = float(np.finfo(x.dtype).eps)
        with np.errstate(all="ignore"):
            mixed = self._drop_needless(x, b, eps ** (2 / 3))
            if mixed.size:
                self._drop_unreached(x, b, mixed)
                self._drop_needless(x, b, 4 * eps)


def solve_sparse(solve: Callable[[Array], Array], b: Any, matrix: Any | None) -> Any:
    """A CSC array. `matrix` is the CSR one that `solve` inverts, if it is square."""
    columns = read_columns(b)
    block = max(1, _BLOCK_ELEMENTS // max(columns.shape[0], 1))
    sieve, parts = _Sieve(matrix) if matrix is not None and matrix.nnz else None, []
    for first in range(0, max(columns.shape[1], 1), block):
        sides = columns[:, first : first + block].toarray(order="C")
        x = solve(sides)
        if sieve:
            sieve.clean(x, sides)
        parts.append(sp.csc_array(x))
    return sp.hstack(parts, format="csc")


def in_kind(x: Any, model: Any) -> Any:
    """As CSR if `model` is, and as one of SciPy's older matrices if it is."""
    by_rows = getattr(model, "format", None) == "csr"
    if sp.isspmatrix(model):
        return sp.csr_matrix(x) if by_rows else sp.csc_matrix(x)
    return x.tocsr() if by_rows else x
