"""Whether a square matrix is symmetric, and the whole of one that is given in part."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, DType
from cusolvepy._gpu.array import contiguous, home_of, on_host
from cusolvepy._gpu.selection import KeptTables, Selection
from cusolvepy._runtime.devices import HOST
from cusolvepy.sparse._formats import COO, Stored, check_indices, expand
from cusolvepy.sparse._input import Canonical
from cusolvepy.sparse._structure import padded


def rounding_of(dtype: DType) -> float:
    """The relative asymmetry that assembling a matrix may leave."""
    return float(np.finfo(dtype).eps ** (2 / 3))


class Survey(NamedTuple):
    """cs_survey, in src/backend/survey.h, with -1 for none."""

    unsymmetric: int
    unhermitian: int
    unpaired: int
    zero: int
    not_positive: int

    @classmethod
    def of(cls, indptr: Array, indices: Array, values: Array, tolerance: float) -> Survey:
        home = home_of(values) if values.size else None
        place, own = (home.place, contiguous(values)) if home else (HOST, contiguous(on_host(values)))
        return cls(*_core.survey(place, indptr.size - 1, indptr, indices, own, tolerance))

    @property
    def is_hermitian(self) -> bool:
        return self.unhermitian < 0

    @property
    def is_mirrored(self) -> bool:
        """Hermitian or complex symmetric."""
        return self.unhermitian < 0 or self.unsymmetric < 0

    @property
    def transposes(self) -> bool:
        return self.unsymmetric < 0 <= self.unhermitian


def name_asymmetry(indptr: Array, indices: Array, values: Array, entry: int) -> str:
    values, row, col = on_host(values), int(np.searchsorted(indptr, entry, "right")) - 1, indices[entry]
    if row == col:
        return f"entry ({row}, {col}) is {values[entry]}, which is not real"
    line = slice(indptr[col], indptr[col + 1])
    image = values[line][indices[line] == row].sum()
    return f"entry ({row}, {col}) is {values[entry]}, but entry ({col}, {row}) is {image}"


def _arranged(shape: tuple[int, int], rows: Array, cols: Array, sources: Array) -> tuple[Array, Array, Array]:
    """A canonical pattern, and for each of its entries the least of the sources that fall there."""
    indptr, indices, arrangement, _ = check_indices(Stored(shape, COO, rows, cols, sources))
    sources = sources if arrangement.source is None else sources[arrangement.source]
    return (
        indptr,
        indices,
        sources if arrangement.first is None else np.minimum.reduceat(sources, arrangement.first),
    )


class Padding:
    """A pattern with more entries, which are zeros."""

    def __init__(self, indptr: Array, indices: Array, rows: Array, cols: Array) -> None:
        n, count = indptr.size - 1, indices.size
        sources = np.minimum(np.arange(count + rows.size), count)
        self.indptr, self.indices, sources = _arranged(
            (n, n), np.r_[expand(indptr), rows], np.r_[indices, cols], sources
        )
        self._spread = Selection(sources.size, sources)

    def whole(self, data: Array, kept: KeptTables | None = None) -> Array:
        return self._spread.apply(padded(data), kept)


class Closure(Padding):
    """A pattern united with its transpose."""

    def __init__(self, pattern: Canonical) -> None:
        super().__init__(pattern.indptr, pattern.indices, pattern.indices, expand(pattern.indptr))


class Reflection:
    """One triangle of a pattern, and its mirror image in place of the other.

    With `hermitian` None, complex values are Hermitian unless a diagonal entry of any item is not real.
    """

    def __init__(self, pattern: Canonical, triangle: str, hermitian: bool | None) -> None:
        rows, cols, count = expand(pattern.indptr), pattern.indices, pattern.indices.size
        inside, diagonal = (
            np.flatnonzero(rows > cols if triangle == "lower" else rows < cols),
            np.flatnonzero(rows == cols),
        )
        own = np.r_[inside, diagonal]
        self.indptr, self.indices, sources = _arranged(
            pattern.shape,
            np.r_[rows[own], cols[inside]],
            np.r_[cols[own], rows[inside]],
            np.r_[own, inside + count],
        )
        self._hermitian, self._diagonal = hermitian, Selection(diagonal.size, diagonal)
        self._conjugating = Selection(sources.size, sources)
        self._copying = Selection(sources.size, np.where(sources < count, sources, sources - count))

    def _conjugates(self, data: Array, kept: KeptTables | None) -> bool:
        if self._hermitian is not None:
            return self._hermitian
        diagonal = on_host(self._diagonal.apply(data, kept))
        return bool((abs(diagonal.imag) <= rounding_of(data.dtype) * abs(diagonal.real)).all())

    def whole(self, data: Array, kept: KeptTables | None = None) -> Array:
        if data.dtype.kind == "c" and self._conjugates(data, kept):
            return self._conjugating.apply(padded(data, data.conj()), kept)
        return self._copying.apply(data, kept)
