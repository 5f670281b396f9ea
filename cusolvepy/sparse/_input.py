"""A checked, sorted and private CSR copy of any matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cusolvepy import _core
from cusolvepy._arguments import as_array
from cusolvepy._arrays import working_dtype
from cusolvepy._gpu.array import home_of
from cusolvepy._gpu.selection import KeptTables, Selection
from cusolvepy.sparse._foreign import GPUIndices
from cusolvepy.sparse._formats import COO, CSR, Stored, check_indices, expand, read_stored


@dataclass(frozen=True, eq=False)
class Canonical:
    """CSR with sorted rows and no duplicates, in arrays of its own. Stored zeros are entries.

    `data` is on a GPU if the caller's was.
    """

    shape: tuple[int, int]
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: NDArray[Any]
    _arrangement: Selection  # from the caller's order of values
    _plain_length: int | None  # of the caller's `data`, if its order can be relied on
    _on_gpu: Known | None = None  # the caller's indices, if they were there

    def arrange(self, values: ArrayLike, kept: KeptTables | None = None) -> NDArray[Any]:
        """Values in the order of the original's `data`, or a stack of such, in the order of `self.data`."""
        if self._plain_length is None:
            raise ValueError(
                "a plain array of values needs a matrix that was COO, or CSR or CSC with sorted indices and "
                "no duplicates: SciPy may reorder the data of any other. Pass a sparse matrix instead"
            )
        array = as_array(values, "values")
        if array.shape[-1:] != (self._plain_length,):
            raise ValueError(
                f"values has shape {array.shape}, but the matrix has {self._plain_length} stored entries"
            )
        return self._arrangement.apply(array.astype(working_dtype(array.dtype), copy=False), kept)

    def embed(self, other: Canonical) -> NDArray[Any] | None:
        """The values of `other` in this pattern, or None if it has an entry outside."""
        if other.shape != self.shape:
            raise ValueError(f"values has shape {other.shape}, but the matrix has shape {self.shape}")
        if np.array_equal(self.indptr, other.indptr) and np.array_equal(self.indices, other.indices):
            return other.data
        own, wanted = self._positions(), other._positions()
        slots = np.searchsorted(own, wanted)
        if slots.size and (slots[-1] == own.size or not np.array_equal(own[slots], wanted)):
            return None
        data = np.zeros((own.size,), other.data.dtype, like=home_of(other.data))
        data[slots] = other.data
        return data

    def part(
        self, rows: NDArray[np.bool_], columns: NDArray[np.bool_], units: NDArray[np.bool_]
    ) -> Canonical:
        """The marked rows over the rows of the identity that `units` marks, in the marked columns."""
        entries = np.flatnonzero(np.repeat(rows, np.diff(self.indptr)) & columns[self.indices])
        starts = np.searchsorted(entries, self.indptr[:-1][rows])
        ones = np.flatnonzero(units)
        indptr = np.concatenate([starts, entries.size + np.arange(ones.size + 1)])
        indices = (np.cumsum(columns, dtype=np.int32) - 1)[np.concatenate([self.indices[entries], ones])]
        data = np.concatenate([self.data[entries], np.ones(ones.size, self.data.dtype)])
        shape = indptr.size - 1, int(np.count_nonzero(columns))
        return Canonical(shape, indptr, indices, data, Selection(data.size), None)

    def holds(self, part: Canonical) -> NDArray[np.bool_]:
        """Marks the entries of `part`, which lies within this pattern."""
        return np.asarray(self.embed(replace(part, data=np.ones(part.indices.size, bool))))

    def slots(self) -> NDArray[np.int64] | None:
        """The entry to which each of a plain array's values adds, or -1. None if no such array is taken."""
        if self._plain_length is None:
            return None
        stored, source, first = self._arrangement.count, self._arrangement.source, self._arrangement.first
        slots = np.full(self._plain_length, -1)
        slots[slice(stored) if source is None else source] = (
            np.arange(stored) if first is None else expand(np.append(first, stored))
        )
        return slots

    def with_slots(self, slots: NDArray[np.int64]) -> Canonical:
        """The part of this pattern that has those `slots`."""
        if slots.size and not -1 <= slots.min() <= slots.max() < self.indices.size:
            raise ValueError("the order of the values does not fit the pattern")
        rows, cols = np.append(expand(self.indptr), self.shape[0]), np.append(self.indices, self.shape[1])
        return assemble(Stored(self.shape, COO, rows[slots], cols[slots], np.zeros(slots.size), True, True))

    def union(self, other: Canonical) -> Canonical:
        """The values of `other` in the union of the two patterns."""
        rows = np.concatenate([expand(self.indptr), expand(other.indptr)])
        cols = np.concatenate([self.indices, other.indices])
        data = np.zeros(cols.shape, other.data.dtype, like=home_of(other.data))
        data[self.indices.size :] = other.data
        return assemble(Stored(self.shape, COO, rows, cols, data))

    def _positions(self) -> NDArray[np.int64]:
        return expand(self.indptr) * self.shape[1] + self.indices


def assemble(given: Stored) -> Canonical:
    indptr, indices, arrangement, ordered = check_indices(given)
    plain_length = given.data.size if given.plain and (given.layout == COO or ordered) else None
    on_gpu = None
    if isinstance(given.outer, GPUIndices) and isinstance(given.inner, GPUIndices):
        copies = given._replace(outer=given.outer.copy(), inner=given.inner.copy(), data=np.empty(0))
        on_gpu = Known(copies, arrangement, given.data.shape)
    data = arrangement.apply(given.data)
    return Canonical(given.shape, indptr, indices, data, arrangement, plain_length, on_gpu)


def from_pattern(shape: tuple[int, int], indptr: ArrayLike, indices: ArrayLike) -> Canonical:
    """A checked CSR pattern of zeros."""
    return assemble(Stored(shape, CSR, indptr, indices, np.zeros(np.size(indices))))


def canonical(A: Any, dtype: DTypeLike | None = None, *, most_entries: float = math.inf) -> Canonical:
    """A checked copy of `A`, as `read_stored` reads it."""
    given = read_stored(A, dtype)
    if given.data.size > most_entries:
        raise ValueError(
            f"A has {given.data.size} stored entries, and this call takes at most {most_entries}"
        )
    return assemble(given)


class Known(NamedTuple):
    """Index arrays that have been checked once, so that one comparison will do when they come again.

    Those from a GPU are kept and compared there.
    """

    indices: Stored
    arrangement: Selection
    data_shape: tuple[int, ...]

    @classmethod
    def as_sorted(cls, pattern: Canonical) -> Known:
        """Or, if the pattern came from a GPU, as it was there."""
        indices = Stored(pattern.shape, CSR, pattern.indptr, pattern.indices, np.empty(0))
        return pattern._on_gpu or cls(indices, Selection(pattern.indices.size), pattern.indices.shape)

    @classmethod
    def as_given(cls, given: Stored, pattern: Canonical) -> Known:
        """`pattern` was assembled from `given`."""
        if pattern._on_gpu:
            return pattern._on_gpu
        outer, inner = map(np.array, given.index_arrays())
        return cls(
            given._replace(outer=outer, inner=inner, data=np.empty(0)), pattern._arrangement, inner.shape
        )

    def values_of(self, given: Stored, kept: KeptTables | None = None) -> NDArray[Any] | None:
        """In the canonical order, or None if the indices are others."""
        own = self.indices
        if (given.shape, given.layout, given.data.shape) != (own.shape, own.layout, self.data_shape):
            return None
        if isinstance(own.outer, GPUIndices) and isinstance(own.inner, GPUIndices):
            same = own.outer.equals(given.outer) and own.inner.equals(given.inner)
        elif isinstance(given.outer, GPUIndices) or own.padded > given.padded:
            same = False
        else:
            same = all(map(_core.equal_indices, given.index_arrays(), (own.outer, own.inner)))
        return self.arrangement.apply(given.data, kept) if same else None
