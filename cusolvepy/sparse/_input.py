"""Any sparse or dense matrix as a checked, sorted and private CSR copy.

SciPy's own conversions are not used: they sort the caller's arrays in place, drop some stored zeros, and
read out of bounds when the indices are malformed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cusolvepy import _core
from cusolvepy._arguments import as_array
from cusolvepy._arrays import working_dtype
from cusolvepy._gpu.array import DeviceArray

_MOST_LINES = 2**31 - 2  # rows and columns together, since damping and ordering number them as one
_CSR, _CSC, _COO = range(3)


class _Stored(NamedTuple):
    """Entries as the caller holds them: `indptr` and `indices`, or rows and columns, and the values."""

    layout: int
    outer: ArrayLike
    inner: ArrayLike
    data: NDArray[Any]


class _Arrangement(NamedTuple):
    """The way from the caller's order of values to the canonical one."""

    stored: int
    source: NDArray[np.int64] | None  # the stored values in sorted order; None if they are sorted
    first: NDArray[np.int64] | None  # where each entry's duplicates begin in that order; None if it has none

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """A new array with the last axis sorted and its duplicates summed."""
        if isinstance(values, DeviceArray):
            if self.source is None and self.first is None:
                return values[..., : self.stored].copy()
            return values.take(np.arange(self.stored) if self.source is None else self.source, -1, self.first)
        if values.ndim == 1:
            result = np.empty(self.stored, values.dtype)
            _core.gather(result, np.ascontiguousarray(values), self.source)
        elif self.source is None:
            result = values[..., : self.stored].copy()
        else:
            result = np.take(values, self.source, axis=-1)
        if self.first is not None:
            with np.errstate(all="ignore"):  # whoever uses the values checks that they are finite
                result = np.add.reduceat(result, self.first, axis=-1)
        return np.ascontiguousarray(result)


@dataclass(frozen=True, eq=False)
class Canonical:
    """CSR with sorted rows and no duplicates, in arrays of its own. Stored zeros are entries."""

    shape: tuple[int, int]
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: NDArray[Any]
    _arrangement: _Arrangement
    _plain_length: int | None  # of the caller's `data`, if its order can be relied on

    def arrange(self, values: ArrayLike) -> NDArray[Any]:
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
        return self._arrangement.apply(array.astype(working_dtype(array.dtype), copy=False))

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
        data = np.zeros(own.size, other.data.dtype)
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
        return Canonical(shape, indptr, indices, data, _Arrangement(data.size, None, None), None)

    def holds(self, part: Canonical) -> NDArray[np.bool_]:
        """Marks the entries of `part`, which lies within this pattern."""
        return np.asarray(self.embed(replace(part, data=np.ones(part.indices.size, bool))))

    def slots(self) -> NDArray[np.int64] | None:
        """The entry to which each of a plain array's values adds, or -1. None if no such array is taken."""
        if self._plain_length is None:
            return None
        stored, source, first = self._arrangement
        slots = np.full(self._plain_length, -1)
        slots[slice(stored) if source is None else source] = (
            np.arange(stored) if first is None else _expand(np.append(first, stored))
        )
        return slots

    def with_slots(self, slots: NDArray[np.int64]) -> Canonical:
        """The part of this pattern that has those `slots`."""
        used = slots[: np.count_nonzero(slots >= 0)]
        if used.size and not 0 <= used.min() <= used.max() < self.indices.size:
            raise ValueError("the order of the values does not fit the pattern")
        entries = _Stored(_COO, _expand(self.indptr)[used], self.indices[used], np.zeros(used.size))
        return replace(_assemble(self.shape, entries, plain=True), _plain_length=slots.size)

    def union(self, other: Canonical) -> Canonical:
        """The values of `other` in the union of the two patterns."""
        rows = np.concatenate([_expand(self.indptr), _expand(other.indptr)])
        cols = np.concatenate([self.indices, other.indices])
        data = np.concatenate([np.zeros(self.indices.size, other.data.dtype), other.data])
        return _assemble(self.shape, _Stored(_COO, rows, cols, data), plain=False)

    def _positions(self) -> NDArray[np.int64]:
        return _expand(self.indptr) * self.shape[1] + self.indices


def _expand(indptr: NDArray[np.int64]) -> NDArray[np.int64]:
    """The row of each entry."""
    return np.repeat(np.arange(indptr.size - 1, dtype=np.int64), np.diff(indptr))


def _index_array(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"{name} must hold integers, not {array.dtype}")
    return np.require(array, np.int32 if array.dtype == np.int32 else np.int64, ["C", "A"])


def _assemble(shape: tuple[int, int], entries: _Stored, *, plain: bool) -> Canonical:
    coordinates = entries.layout == _COO
    outer = _index_array(entries.outer, "the row indices" if coordinates else "indptr")
    inner = _index_array(entries.inner, "the column indices" if coordinates else "indices")
    if entries.data.shape != inner.shape:
        raise ValueError(f"data has shape {entries.data.shape}, but there are {inner.size} indices")
    indptr, indices = np.empty(shape[0] + 1, np.int64), np.empty(inner.size, np.int32)
    source, first = np.empty(inner.size, np.int64), np.empty(inner.size, np.int64)
    stored, moved, merged, ordered = _core.canonical_pattern(
        entries.layout, shape, outer, inner, indptr, indices, source, first
    )
    count = indptr[-1]
    arrangement = _Arrangement(stored, source[:stored] if moved else None, first[:count] if merged else None)
    plain_length = inner.size if plain and (coordinates or ordered) else None
    return Canonical(
        shape, indptr, indices[:count], arrangement.apply(entries.data), arrangement, plain_length
    )


def from_pattern(shape: tuple[int, int], indptr: ArrayLike, indices: ArrayLike) -> Canonical:
    """A checked CSR pattern of zeros."""
    return _assemble(shape, _Stored(_CSR, indptr, indices, np.zeros(np.size(indices))), plain=False)


def _read_bsr(matrix: Any) -> _Stored:
    blocks = np.asarray(matrix.data)
    if blocks.ndim != 3 or 0 in blocks.shape[1:] or np.remainder(matrix.shape, blocks.shape[1:]).any():
        raise ValueError(f"data of shape {blocks.shape} does not hold blocks that tile {matrix.shape}")
    count, height, width = blocks.shape
    indptr = _index_array(matrix.indptr, "indptr").astype(np.int64)
    indices = _index_array(matrix.indices, "indices").astype(np.int64)
    # The blocks form a CSR matrix, which is assembled only to have it checked.
    block_shape = matrix.shape[0] // height, matrix.shape[1] // width
    _assemble(block_shape, _Stored(_CSR, indptr, indices, np.zeros(count)), plain=False)
    rows, cols = np.broadcast_arrays(
        _expand(indptr)[:, None, None] * height + np.arange(height)[:, None],
        indices[: indptr[-1], None, None] * width + np.arange(width),
    )
    return _Stored(_COO, rows.ravel(), cols.ravel(), blocks[: indptr[-1]].ravel())


def _read_dia(matrix: Any) -> _Stored:
    offsets, diagonals = _index_array(matrix.offsets, "offsets"), np.asarray(matrix.data)
    if diagonals.ndim != 2 or len(diagonals) != offsets.size:
        raise ValueError(f"data has shape {diagonals.shape}, but there are {offsets.size} offsets")
    diagonals = diagonals[:, : matrix.shape[1]]
    rows = np.arange(diagonals.shape[1], dtype=np.int64) - offsets[:, None]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    return _Stored(_COO, rows[inside], np.nonzero(inside)[1], diagonals[inside])


def _read_lil(matrix: Any) -> _Stored:
    lengths = [len(row) for row in matrix.rows]
    if len(lengths) != matrix.shape[0] or lengths != [len(row) for row in matrix.data]:
        raise ValueError(f"rows and data must each hold {matrix.shape[0]} lists, of matching lengths")
    data = np.array(list(chain.from_iterable(matrix.data)), matrix.dtype)
    return _Stored(_CSR, np.cumsum([0, *lengths]), list(chain.from_iterable(matrix.rows)), data)


def _read_dok(matrix: Any) -> _Stored:
    rows, cols = np.array(list(matrix.keys())).reshape(len(matrix), 2).T
    return _Stored(_COO, rows, cols, np.array(list(matrix.values()), matrix.dtype))


def _read_dense(matrix: NDArray[Any]) -> _Stored:
    rows, cols = np.nonzero(matrix)
    return _Stored(_CSR, np.searchsorted(rows, np.arange(len(matrix) + 1)), cols, matrix[rows, cols])


_READERS: dict[str, Callable[[Any], _Stored]] = {
    "csr": lambda matrix: _Stored(_CSR, matrix.indptr, matrix.indices, np.asarray(matrix.data)),
    "csc": lambda matrix: _Stored(_CSC, matrix.indptr, matrix.indices, np.asarray(matrix.data)),
    "coo": lambda matrix: _Stored(_COO, matrix.row, matrix.col, np.asarray(matrix.data)),
    "bsr": _read_bsr,
    "dia": _read_dia,
    "lil": _read_lil,
    "dok": _read_dok,
    "dense": _read_dense,
}


def as_scipy(value: Any) -> Any:
    """An array of the `sparse` package as SciPy's, and anything else as it is."""
    return value.to_scipy_sparse() if hasattr(value, "to_scipy_sparse") else value


def canonical(A: Any, dtype: DTypeLike | None = None, *, most_entries: float = math.inf) -> Canonical:
    """A checked copy of `A`, with values in the floating type to which its own and `dtype` promote.

    The pattern of a dense matrix is its nonzeros. The values are not checked for NaN or infinity.
    """
    A = as_scipy(A)
    matrix: Any = A if sp.issparse(A) else as_array(A, "A")
    if isinstance(matrix, DeviceArray):
        raise TypeError(
            "A is on a GPU, but patterns are read on the host: only b and values may be GPU arrays"
        )
    kind = matrix.format if sp.issparse(A) else "dense"
    if kind not in _READERS:
        raise TypeError(f"the sparse format {kind!r} is not supported: convert the matrix to CSR")
    others = () if dtype is None else (np.dtype(dtype),)
    working = working_dtype(matrix.dtype, *others)
    if len(matrix.shape) != 2:
        raise ValueError(f"expected a two-dimensional matrix, not one of shape {matrix.shape}")
    shape = int(matrix.shape[0]), int(matrix.shape[1])
    if sum(shape) > _MOST_LINES:
        raise ValueError(f"the shape {shape} is too large: its sides may sum to at most {_MOST_LINES}")
    entries = _READERS[kind](matrix)
    if entries.data.size > most_entries:
        raise ValueError(
            f"A has {entries.data.size} stored entries, and this call takes at most {most_entries}"
        )
    entries = entries._replace(data=entries.data.astype(working, copy=False))
    return _assemble(shape, entries, plain=kind in ("csr", "csc", "coo"))
