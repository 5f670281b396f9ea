"""The caller's pattern in terms of the matrix M that is factored, which is Aᴴ where A is wide."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy._arguments import require_reachable
from cusolvepy._arrays import Array, working_dtype
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._gpu.selection import KeptTables, Selection
from cusolvepy.sparse._arguments import read_values, require_finite
from cusolvepy.sparse._engine import LONG_ROW, Site, Tree
from cusolvepy.sparse._formats import Stored, expand, is_sparse, read_stored
from cusolvepy.sparse._input import Canonical, Known, assemble

# Damping a wide matrix weights the rows of M, and Householder QR loses accuracy in step with their spread.
_MOST_DAMP_SPREAD = 1e3


class Form(NamedTuple):
    """M is A, or else diag(`weights`) Aᴴ with entries from A's `source`. `damp` goes beneath M.

    Both have a row for each item of a stack, or one for all.
    """

    tree: Tree
    damp: Array | None
    source: Selection | None = None
    weights: Array | None = None


def padded(*parts: Array) -> Array:
    """The parts joined along their last axis, and one zero after them."""
    first, count = parts[0], parts[0].shape[-1]
    joined = np.zeros((*first.shape[:-1], len(parts) * count + 1), first.dtype, like=home_of(first))
    for number, part in enumerate(parts):
        joined[..., number * count : (number + 1) * count] = part
    return joined


def stacked_for(data: Array, damp: Array | None) -> Array:
    """The values of as many matrices as `damp` has rows, where it has more than one axis."""
    if damp is None or damp.ndim == 1 or (data.ndim == 2 and len(damp) in (1, len(data))):
        return data
    if data.ndim == 2 and len(data) != 1:
        raise ValueError(f"damp is for a stack of {len(damp)} matrices, but there are {len(data)}")
    return np.broadcast_to(data, (len(damp), data.shape[-1])).copy()


class Structure:
    """A pattern, and its tree for QR, which is made on first use.

    Plain arrays of values follow `first`, if the pattern has grown from that.
    """

    def __init__(
        self,
        pattern: Canonical,
        ordering: str | ArrayLike,
        *,
        dense: bool,
        first: Canonical | None = None,
        elimination_order: Array | None = None,
        long_row: int = LONG_ROW,
    ) -> None:
        self.pattern = replace(pattern, data=np.empty(0, pattern.data.dtype))
        self.dense, self.first = dense, first
        self.ordering = ordering if isinstance(ordering, str) else np.array(ordering)
        self._elimination_order, self._long_row = elimination_order, long_row
        self._known = [Known.as_sorted(self.pattern)]
        self._by_columns: Tree | None = None

    @cached_property
    def _tall(self) -> tuple[Tree, Selection | None]:
        """M's tree and, where A is wide, M's entries among A's."""
        pattern, (rows, cols) = self.pattern, self.pattern.shape
        make = partial(Tree, elimination_order=self._elimination_order, long_row=self._long_row)
        if rows >= cols:
            return make(cols, pattern.indptr, pattern.indices, self.ordering), None
        places = np.arange(pattern.indices.size)
        by_column = sp.csr_array((places, pattern.indices, pattern.indptr), shape=pattern.shape).tocsc()
        tree = make(rows, by_column.indptr, by_column.indices, self.ordering, line="column")
        return tree, Selection(places.size, by_column.data)

    @property
    def tree(self) -> Tree:
        return self._tall[0]

    def column_tree(self) -> Tree:
        """For a wide matrix that must be factored as it stands."""
        if self._by_columns is None:
            pattern, ordering = self.pattern, self.ordering if isinstance(self.ordering, str) else "auto"
            self._by_columns = Tree(pattern.shape[1], pattern.indptr, pattern.indices, ordering, long_row=0)
        return self._by_columns

    def form(self, damp: Array | None) -> Form:
        source = self._tall[1]
        if damp is None:
            return Form(self.tree, None, source)
        if source is None:
            return Form(self.tree.for_damping(), damp)
        least, most = damp.min(-1, keepdims=True), damp.max(-1, keepdims=True)
        if (least < most / _MOST_DAMP_SPREAD).any():
            return Form(self.column_tree(), damp)
        # With y = x / weights, the shortest (y, t) with A x + most t = b is what damping asks for.
        weights = np.divide(most, damp, out=np.ones_like(damp), where=damp > 0)
        return Form(self.tree.for_damping(), most.repeat(self.tree.shape[1], -1), source, weights)

    def read(self, values: Any, *, reanalyze: bool, site: Site | None = None) -> tuple[Structure, Array]:
        """The structure that holds `values`, and those in its order: (nnz,) or (k, nnz)."""
        values = read_values(values)
        kept = site.tables if site else None
        if site:
            require_reachable(values.data if isinstance(values, Stored) else values, "values", site.place)
        if is_sparse(values):
            return self._embed(read_stored(values), reanalyze, kept)
        if values.ndim == 3 and values.shape[1:] == self.pattern.shape:
            return self._embed_stack(values, reanalyze)
        if self.dense and values.shape != self.pattern.shape:
            rows, cols = self.pattern.shape
            raise ValueError(
                f"a stack of dense matrices must have shape (k, {rows}, {cols}), and one alone "
                f"({rows}, {cols}), not {values.shape}"
            )
        if not self.dense:
            return self, require_finite(self._arrange(values, kept), "values")
        structure, data = self._embed(read_stored(on_host(values)), reanalyze, kept)
        return structure, np.asarray(data, like=home_of(values))

    def _embed_stack(self, matrices: Array, reanalyze: bool) -> tuple[Structure, Array]:
        dense = require_finite(on_host(matrices).astype(working_dtype(matrices.dtype), copy=False), "values")
        structure = self._embed(read_stored(dense.any(axis=0)), reanalyze, None)[0]
        data = np.ascontiguousarray(dense[:, expand(structure.pattern.indptr), structure.pattern.indices])
        return structure, np.asarray(data, like=home_of(matrices))

    def _embed(self, given: Stored, reanalyze: bool, kept: KeptTables | None) -> tuple[Structure, Array]:
        for known in self._known:
            if (data := known.values_of(given, kept)) is not None:
                return self, require_finite(data, "values")
        other = assemble(given)
        data = self.pattern.embed(other)
        require_finite(other.data, "values")
        if data is other.data:
            self._known = [Known.as_given(given, other), self._known[-1]]
        if data is not None:
            return self, data
        if not reanalyze:
            raise ValueError("values has entries outside the pattern that was analysed")
        union = self.pattern.union(other)
        return Structure(union, self.ordering, dense=self.dense, first=self.first or self.pattern), union.data

    @cached_property
    def _spread(self) -> Selection:
        """From the values of `first`, and one zero after them."""
        held = self.pattern.holds(self.first or self.pattern)
        return Selection(held.size, np.where(held, np.cumsum(held) - 1, np.count_nonzero(held)))

    def _arrange(self, values: Array, kept: KeptTables | None) -> Array:
        data = (self.first or self.pattern).arrange(values, kept)
        if data.ndim > 2:
            raise ValueError(f"values must have shape (nnz,) or (k, nnz), not {values.shape}")
        if self.first is None:
            return data
        return self._spread.apply(padded(data), kept)
