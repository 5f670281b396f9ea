"""The entries of any sparse or dense matrix, as the caller holds them.

SciPy's own conversions are not used: they sort the caller's arrays in place, drop some stored zeros, and
read out of bounds when the indices are malformed.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cusolvepy import _core
from cusolvepy._arguments import as_array
from cusolvepy._arrays import working_dtype
from cusolvepy._gpu.array import DeviceArray, home_of
from cusolvepy._gpu.selection import Selection
from cusolvepy.sparse._foreign import GPUIndices, Maker, maker_of

_MOST_LINES = 2**31 - 2  # rows and columns together, since damping and ordering number them as one
CSR, CSC, COO = range(3)
_LAYOUTS = {"csr": CSR, "csc": CSC, "coo": COO}
_Parts = tuple[int, ArrayLike, ArrayLike, NDArray[Any]]


class Stored(NamedTuple):
    """`outer` and `inner` are `indptr` and `indices`, or rows and columns. Nothing has checked them."""

    shape: tuple[int, int]
    layout: int
    outer: ArrayLike
    inner: ArrayLike
    data: NDArray[Any]
    plain: bool = False  # `data` is the caller's attribute of that name
    padded: bool = False  # entries of COO that lie past the shape count for nothing

    def index_arrays(self) -> tuple[NDArray[Any], NDArray[Any]]:
        outer = _index_array(self.outer, "the row indices" if self.layout == COO else "indptr")
        inner = _index_array(self.inner, "the column indices" if self.layout == COO else "indices")
        if self.data.shape != inner.shape:
            raise ValueError(f"data has shape {self.data.shape}, but there are {inner.size} indices")
        return outer, inner


def check_indices(given: Stored) -> tuple[NDArray[np.int64], NDArray[np.int32], Selection, bool]:
    """Sorted CSR with no duplicates, the way there for the values, and whether the lines were so already."""
    outer, inner = given.index_arrays()
    if given.padded and given.layout == COO and outer.shape == inner.shape:
        used = np.flatnonzero((outer < given.shape[0]) & (inner < given.shape[1]))
        if used.size < inner.size:
            indptr, indices, way, ordered = check_indices(
                Stored(given.shape, COO, outer[used], inner[used], used)
            )
            return (
                indptr,
                indices,
                Selection(used.size, used if way.source is None else used[way.source], way.first),
                ordered,
            )
    indptr, indices = np.empty(given.shape[0] + 1, np.int64), np.empty(inner.size, np.int32)
    source, first = np.empty(inner.size, np.int64), np.empty(inner.size, np.int64)
    stored, moved, merged, ordered = _core.canonical_pattern(
        given.layout, given.shape, outer, inner, indptr, indices, source, first
    )
    count = indptr[-1]
    arrangement = Selection(stored, source[:stored] if moved else None, first[:count] if merged else None)
    return indptr, indices[:count], arrangement, ordered


def expand(indptr: NDArray[np.int64]) -> NDArray[np.int64]:
    """The row of each entry."""
    return np.repeat(np.arange(indptr.size - 1, dtype=np.int64), np.diff(indptr))


def _index_array(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"{name} must hold integers, not {array.dtype}")
    return np.require(array, np.int32 if array.dtype == np.int32 else np.int64, ["C", "A"])


def _read_bsr(matrix: Any) -> _Parts:
    blocks = np.asarray(matrix.data)
    if blocks.ndim != 3 or 0 in blocks.shape[1:] or np.remainder(matrix.shape, blocks.shape[1:]).any():
        raise ValueError(f"data of shape {blocks.shape} does not hold blocks that tile {matrix.shape}")
    count, height, width = blocks.shape
    indptr = _index_array(matrix.indptr, "indptr").astype(np.int64)
    indices = _index_array(matrix.indices, "indices").astype(np.int64)
    # The blocks form a CSR matrix, which is checked like any other.
    block_shape = matrix.shape[0] // height, matrix.shape[1] // width
    check_indices(Stored(block_shape, CSR, indptr, indices, np.zeros(count)))
    rows, cols = np.broadcast_arrays(
        expand(indptr)[:, None, None] * height + np.arange(height)[:, None],
        indices[: indptr[-1], None, None] * width + np.arange(width),
    )
    return COO, rows.ravel(), cols.ravel(), blocks[: indptr[-1]].ravel()


def _read_dia(matrix: Any) -> _Parts:
    offsets, diagonals = _index_array(matrix.offsets, "offsets"), np.asarray(matrix.data)
    if diagonals.ndim != 2 or len(diagonals) != offsets.size:
        raise ValueError(f"data has shape {diagonals.shape}, but there are {offsets.size} offsets")
    diagonals = diagonals[:, : matrix.shape[1]]
    rows = np.arange(diagonals.shape[1], dtype=np.int64) - offsets[:, None]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    return COO, rows[inside], np.nonzero(inside)[1], diagonals[inside]


def _read_lil(matrix: Any) -> _Parts:
    lengths = [len(row) for row in matrix.rows]
    if len(lengths) != matrix.shape[0] or lengths != [len(row) for row in matrix.data]:
        raise ValueError(f"rows and data must each hold {matrix.shape[0]} lists, of matching lengths")
    data = np.array(list(chain.from_iterable(matrix.data)), matrix.dtype)
    return CSR, np.cumsum([0, *lengths]), list(chain.from_iterable(matrix.rows)), data


def _read_dok(matrix: Any) -> _Parts:
    rows, cols = np.array(list(matrix.keys())).reshape(len(matrix), 2).T
    return COO, rows, cols, np.array(list(matrix.values()), matrix.dtype)


def _read_dense(matrix: NDArray[Any]) -> _Parts:
    rows, cols = np.nonzero(matrix)
    return CSR, np.searchsorted(rows, np.arange(len(matrix) + 1)), cols, matrix[rows, cols]


_READERS: dict[str, Callable[[Any], _Parts]] = {
    "csr": lambda matrix: (CSR, matrix.indptr, matrix.indices, np.asarray(matrix.data)),
    "csc": lambda matrix: (CSC, matrix.indptr, matrix.indices, np.asarray(matrix.data)),
    "coo": lambda matrix: (COO, matrix.row, matrix.col, np.asarray(matrix.data)),
    "bsr": _read_bsr,
    "dia": _read_dia,
    "lil": _read_lil,
    "dok": _read_dok,
    "dense": _read_dense,
}


def as_scipy(value: Any) -> Any:
    """An array of the `sparse` package as SciPy's, and anything else as it is."""
    return value.to_scipy_sparse() if hasattr(value, "to_scipy_sparse") else value


def is_sparse(value: Any) -> bool:
    if type(value) is np.ndarray:
        return False
    if isinstance(value, Stored) or sp.issparse(value):
        return True
    return hasattr(value, "to_scipy_sparse") or maker_of(value) is not None


def home_of_values(values: Any) -> Any:
    """As `home_of`, for sparse arrays too."""
    if maker := maker_of(values):
        values = _read_foreign(maker, maker.as_column(values) if values.ndim == 1 else values)
    return home_of(values.data if isinstance(values, Stored) else values)


def _matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"expected a two-dimensional matrix, not one of shape {tuple(shape)}")
    rows, cols = map(int, shape)
    if rows + cols > _MOST_LINES:
        raise ValueError(f"the shape {rows, cols} is too large: its sides may sum to at most {_MOST_LINES}")
    return rows, cols


def _read_foreign(maker: Maker, matrix: Any) -> Stored:
    shape, (kind, outer, inner, values) = _matrix_shape(matrix.shape), maker.split(matrix)
    data = as_array(values, "the sparse matrix")
    if isinstance(data, DeviceArray):
        outer, inner = GPUIndices(maker, outer), GPUIndices(maker, inner)
    return Stored(shape, _LAYOUTS[kind], outer, inner, data, True, maker.pads)


def _read_on_host(A: Any) -> Stored:
    matrix: Any = A if sp.issparse(A) else as_array(A, "A")
    if isinstance(matrix, DeviceArray):
        raise TypeError(
            "A is on a GPU and dense, but patterns are read on the host: pass it as a sparse matrix"
        )
    kind = matrix.format if sp.issparse(A) else "dense"
    if kind not in _READERS:
        raise TypeError(f"the sparse format {kind!r} is not supported: convert the matrix to CSR")
    working_dtype(matrix.dtype)
    return Stored(_matrix_shape(matrix.shape), *_READERS[kind](matrix), kind in _LAYOUTS)


def read_stored(A: Any, dtype: DTypeLike | None = None) -> Stored:
    """With values in the floating type to which A's and `dtype` promote. Those on a GPU stay there.

    The pattern of a dense matrix is its nonzeros. The values are not checked for NaN or infinity.
    """
    if isinstance(A, Stored):
        given = A
    else:
        given = _read_foreign(maker, A) if (maker := maker_of(A)) else _read_on_host(as_scipy(A))
    others = () if dtype is None else (np.dtype(dtype),)
    return given._replace(data=given.data.astype(working_dtype(given.data.dtype, *others), copy=False))
