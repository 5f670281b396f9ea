"""One matrix on the host, in double precision, for the hard cases: its matching, and its other scales."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cusolvepy import _core
from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import on_host
from cusolvepy._scaling import scaled
from cusolvepy.sparse._factors import MOST_EXPONENT, Exponents


class Scaling(IntEnum):
    """cs_equilibration."""

    COLUMNS = 0
    ROWS = 1
    UNITS = 2
    SQUARE = 3


class Entries(NamedTuple):
    """Canonical CSR, with its stored zeros."""

    cols: int
    indptr: Array
    indices: Array
    values: Array

    @classmethod
    def of(cls, cols: int, indptr: Array, indices: Array, values: Array) -> Entries:
        own = np.ascontiguousarray(on_host(values), widened(values.dtype))
        return cls(cols, indptr.astype(np.int64, copy=False), indices.astype(np.int32, copy=False), own)

    @classmethod
    def of_sparse(cls, matrix: Any) -> Entries:
        by_rows = matrix.tocsr()
        by_rows.sort_indices()
        return cls.of(matrix.shape[1], by_rows.indptr, by_rows.indices, by_rows.data)

    @property
    def rows(self) -> int:
        return self.indptr.size - 1

    def sparse(self) -> Any:
        return sp.csr_array((self.values, self.indices, self.indptr), shape=(self.rows, self.cols))

    def over(self, diagonal: Array) -> Entries:
        """With a diagonal matrix beneath."""
        places = np.arange(self.cols, dtype=np.int32)
        indptr = np.concatenate([self.indptr, self.indptr[-1] + np.arange(1, self.cols + 1)])
        return Entries.of(self.cols, indptr, np.r_[self.indices, places], np.r_[self.values, diagonal])

    def _logs(self) -> Array:
        with np.errstate(all="ignore"):
            sizes = abs(self.values)
            return np.asarray(np.log2(np.minimum(sizes, np.finfo(float).max, out=sizes), out=sizes))

    def matched_rows(self) -> Array:
        """Each column's row in a largest matching of the nonzeros, or -1."""
        rows = np.empty(self.cols, np.int32)
        _core.match(self.indptr, self.indices, self._logs(), rows)
        return rows

    def unmatched_columns(self) -> Array:
        """Those that a largest matching leaves out. The others make the structural rank."""
        return np.flatnonzero(self.matched_rows() < 0)

    def heaviest_matching(self) -> tuple[Array, Exponents | None]:
        """Each column's row, and scales that make those entries the largest.

        A structurally singular matrix has no such scales, and its spare rows go to its spare columns.
        """
        rows, logs = np.empty(self.cols, np.int32), np.zeros((2, self.cols))
        _core.match_heaviest(self.indptr, self.indices, self._logs(), rows, *logs)
        if (spare := rows < 0).any():
            rows[spare] = np.flatnonzero(np.bincount(rows[~spare], minlength=self.cols) == 0)
            return rows, None
        return rows, Exponents(*np.rint(logs.clip(-MOST_EXPONENT, MOST_EXPONENT)).astype(np.int32))

    def exponents(self, scaling: Scaling) -> Exponents:
        found = Exponents(np.empty(self.rows, np.int32), np.empty(self.cols, np.int32))
        _core.equilibrate(self.indptr, self.indices, self._logs(), scaling, *found)
        used = np.zeros(self.cols, bool)
        used[self.indices[self.values != 0]] = True
        if used.any():  # an empty column should not widen the spread of the scales
            found.columns[~used] = found.columns[used].max()
        return found

    def scaled(self, exponents: Exponents) -> Entries:
        shifts = np.repeat(exponents.rows, np.diff(self.indptr)) + exponents.columns[self.indices]
        return self._replace(values=scaled(self.values, shifts))


def column_norms(a: Array) -> Array:
    """The 2-norms along the second last axis, free of overflow."""
    sizes = np.abs(a).astype(np.float64, copy=False)
    peak = sizes.max(axis=-2, keepdims=True, initial=np.finfo(np.float64).tiny)
    return peak[..., 0, :] * np.linalg.norm(sizes / peak, axis=-2)
