"""Which rows of a pattern a QR sets aside, because they would fill R."""

from __future__ import annotations

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array

# The triangle of a shorter row takes no longer to factor than the update that would replace it.
_LEAST_LENGTH = 512
_MOST_ROWS = 1024
# A row that is set aside takes a vector of the panel, and work on it. In entries of R, for each column.
_COST = 2
# Shorter rows can do harm together, but it is not looked into where R has fewer entries than this.
_LEAST_SUSPECT, _LEAST_FILL = 100, 1e6


def find_dense_rows(cols: int, indptr: Array, indices: Array) -> Array:
    """The longest rows, in their order: as many as cost least, if that halves what the long ones cost."""
    none = np.empty(0, np.intp)
    if cols < _LEAST_LENGTH:
        return none
    lengths = np.diff(indptr)
    long = np.flatnonzero(lengths >= _LEAST_LENGTH)
    if not long.size:
        return none
    long = long[np.argsort(-lengths[long], kind="stable")]
    squares = lengths[long].astype(float) ** 2
    aside = _COST * cols * np.arange(min(long.size, _MOST_ROWS, cols // 8) + 1)
    covered = squares[0]
    if covered < 4 * aside[-1]:  # only then does it matter how far the rows overlap
        covered = np.count_nonzero(np.bincount(indices[np.repeat(lengths >= _LEAST_LENGTH, lengths)])) ** 2
    shorter = float(lengths.max(initial=0, where=lengths < _LEAST_LENGTH)) ** 2
    fill = np.append(np.cumsum(squares[::-1])[::-1], 0).clip(shorter, covered) / 2
    costs = aside + fill[: aside.size]
    count = costs.argmin()
    return np.sort(long[:count]) if 2 * costs[count] <= costs[0] else none


def cost_of(cols: int, dense_rows: Array, fill: int) -> int:
    """In entries of R."""
    return fill + _COST * cols * dense_rows.size


def suspect_rows(cols: int, indptr: Array, cost: int) -> Array:
    """Long rows that might halve a `cost` that is known, or none.

    Where their entries are scattered, the other rows join their triangles into one, which only an ordering
    shows.
    """
    if cost >= _LEAST_FILL:
        lengths = np.diff(indptr)
        for least in (_LEAST_SUSPECT, _LEAST_LENGTH):
            rows = np.flatnonzero(lengths >= least)
            if rows.size <= min(_MOST_ROWS, cols // 8) and 2 * cost_of(cols, rows, 0) < cost:
                return rows if float(lengths[rows].sum()) ** 2 >= cost else rows[:0]
    return np.empty(0, np.intp)


def without_rows(rows: Array, indptr: Array, entries: Array) -> tuple[Array, Array]:
    """The starts and the entries that are left once some sorted rows are emptied."""
    lengths = np.diff(indptr, prepend=0)
    lengths[rows + 1] = 0
    runs = zip([0, *indptr[rows + 1]], [*indptr[rows], indptr[-1]], strict=True)
    return np.cumsum(lengths, out=lengths), np.concatenate([entries[first:last] for first, last in runs])


def are_singletons(rows: Array, cols: int, indptr: Array, indices: Array, others: Array) -> bool:
    """Whether they all are, and so cause no fill. `others` has the indices of the other rows."""
    if np.bincount(others, minlength=cols).min() > 1:
        return False
    pivots = np.empty(indptr.size - 1, np.int32)
    _core.peel(indptr, indices, np.ones(indices.size, np.float32), np.inf, pivots, np.empty(cols, np.int32))
    return bool((pivots[rows] >= 0).all())
