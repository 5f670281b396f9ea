"""The sparse matrices of CuPy, PyTorch and JAX: taking one apart, and making one. Nothing imports them."""

from __future__ import annotations

import functools
import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from cusolvepy._arrays import Array

# "csr", "csc" or "coo"; then indptr and indices, or rows and columns; and the values.
Pieces = tuple[str, Any, Any, Any]


class Maker(ABC):
    pads = False  # with entries that lie outside the shape

    @abstractmethod
    def split(self, matrix: Any) -> Pieces: ...

    @abstractmethod
    def like(self, model: Any, entries: Any) -> Any:
        """SciPy's COO `entries`, in the format of `model` and on its device."""

    @abstractmethod
    def download(self, indices: Any) -> Array: ...

    @abstractmethod
    def copy(self, indices: Any) -> Any: ...

    @abstractmethod
    def equal(self, first: Any, second: Any) -> bool:
        """For indices of one shape and dtype, on one device."""

    def as_column(self, vector: Any) -> Any:
        return vector.reshape((vector.shape[0], 1))


class _CuPy(Maker):
    def split(self, matrix: Any) -> Pieces:
        if matrix.format in ("csr", "csc"):
            return matrix.format, matrix.indptr, matrix.indices, matrix.data
        with matrix.data.device:
            entries = matrix.tocoo(copy=False)
        return "coo", entries.row, entries.col, entries.data

    def like(self, model: Any, entries: Any) -> Any:
        with model.data.device:
            return (
                sys.modules["cupyx.scipy.sparse"]
                .coo_matrix(entries)
                .asformat("csr" if model.format == "csr" else "csc")
            )

    def download(self, indices: Any) -> Array:
        return np.asarray(indices.get())

    def copy(self, indices: Any) -> Any:
        with indices.device:
            return indices.copy()

    def equal(self, first: Any, second: Any) -> bool:
        with first.device:
            return bool((first == second).all())


class _PyTorch(Maker):
    def split(self, matrix: Any) -> Pieces:
        torch = sys.modules["torch"]
        if matrix.requires_grad:
            raise ValueError(
                "the sparse tensor requires a gradient, which this call does not compute: detach it"
            )
        if matrix.dense_dim():
            raise ValueError("a sparse tensor must have no dense dimension")
        if matrix.dtype is torch.bfloat16:  # which NumPy lacks
            matrix = matrix.float()
        if matrix.layout is torch.sparse_csr:
            return "csr", matrix.crow_indices(), matrix.col_indices(), matrix.values()
        if matrix.layout is torch.sparse_csc:
            return "csc", matrix.ccol_indices(), matrix.row_indices(), matrix.values()
        entries = matrix.to_sparse_coo()
        rows, cols = entries._indices()  # which, unlike `indices`, takes duplicates and any order
        return "coo", rows, cols, entries._values()

    def like(self, model: Any, entries: Any) -> Any:
        torch = sys.modules["torch"]
        places = np.array(entries.coords, np.int64)
        made = torch.sparse_coo_tensor(
            places, entries.data, entries.shape, device=model.device, check_invariants=False
        ).coalesce()
        return (
            made.to_sparse(layout=model.layout)
            if model.layout in (torch.sparse_csr, torch.sparse_csc)
            else made
        )

    def download(self, indices: Any) -> Array:
        return np.asarray(indices.cpu())

    def copy(self, indices: Any) -> Any:
        return indices.clone()

    def equal(self, first: Any, second: Any) -> bool:
        return bool(first.equal(second))

    def as_column(self, vector: Any) -> Any:
        return vector.unsqueeze(1)


def _at_once() -> Any:
    """Within `jit`, JAX would otherwise trace even what is computed from a constant matrix."""
    return sys.modules["jax"].ensure_compile_time_eval()


class _JAX(Maker):
    pads = True

    def split(self, matrix: Any) -> Pieces:
        if getattr(matrix, "n_batch", 0) or getattr(matrix, "n_dense", 0):
            raise ValueError("a sparse matrix of JAX's must have n_batch=0 and n_dense=0")
        if hasattr(matrix, "indptr"):
            return (
                "csc" if type(matrix).__name__ == "CSC" else "csr",
                matrix.indptr,
                matrix.indices,
                matrix.data,
            )
        with _at_once():
            rows, cols = (matrix.row, matrix.col) if hasattr(matrix, "row") else matrix.indices.T
        return "coo", rows, cols, matrix.data

    def like(self, model: Any, entries: Any) -> Any:
        sparse, put = sys.modules["jax.experimental.sparse"], sys.modules["jax"].device_put
        if isinstance(model, sparse.BCSR):
            rows = entries.tocsr()
            return sparse.BCSR(
                put((rows.data, rows.indices, rows.indptr), model.data.device), shape=rows.shape
            )
        return sparse.BCOO(
            put((entries.data, np.stack(entries.coords, 1)), model.data.device), shape=entries.shape
        )

    def download(self, indices: Any) -> Array:
        return np.asarray(indices)

    def copy(self, indices: Any) -> Any:
        with _at_once():
            return indices.copy()  # the original may be donated

    def equal(self, first: Any, second: Any) -> bool:
        with _at_once():
            return bool((first == second).all())

    def as_column(self, vector: Any) -> Any:
        with _at_once():
            return super().as_column(vector)


_CUPY, _PYTORCH, _JAX_SPARSE = _CuPy(), _PyTorch(), _JAX()


def maker_of(value: Any) -> Maker | None:
    """None for anything but a sparse array of one of the three."""
    cupyx, torch, jax = map(sys.modules.get, ("cupyx.scipy.sparse", "torch", "jax.experimental.sparse"))
    if cupyx and cupyx.issparse(value):
        return _CUPY
    if torch and isinstance(value, torch.Tensor):
        return None if value.layout is torch.strided else _PYTORCH
    return _JAX_SPARSE if jax and isinstance(value, jax.JAXSparse) else None


class GPUIndices:
    """An index array that comes to the host only when NumPy reads it, and can be compared where it is.

    `kept` is the last copy that was made of it, or found equal to it.
    """

    def __init__(self, maker: Maker, array: Any) -> None:
        self._maker, self._array = maker, array
        self.kept: GPUIndices | None = None

    @functools.cached_property
    def _on_host(self) -> Array:
        return self._maker.download(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._on_host, dtype, copy=copy)

    def copy(self) -> GPUIndices:
        self.kept = GPUIndices(self._maker, self._maker.copy(self._array))
        return self.kept

    def equals(self, other: object) -> bool:
        if not isinstance(other, GPUIndices) or other._maker is not self._maker:
            return False
        own, given = self._array, other._array
        alike = (own.shape, own.dtype, own.device) == (given.shape, given.dtype, given.device)
        other.kept = self if alike and self._maker.equal(own, given) else None
        return other.kept is self
