"""Gaussian elimination of W E D, where the diagonal W and D may span any range, and are kept as exponents.

Rook pivots leave L and U well conditioned, whatever the weights (Peters and Wilkinson, Comput. J. 13(3),
1970). That fails if the rounding error of a heavy row passes for a pivot. So each entry has shadows, its
first-order changes under some random rounding, and one that they account for is made zero.

A last shadow follows the rounding of the data alone. Where it is far below the others, fill has cancelled and
taken digits with it that the data determine.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._dense.qr.problem import EPS

# Digits are lost in an entry with a larger relative error than this, unless the data have that share in it.
_MOST_ERROR, _LEAST_SHARE = 1e-9, 1e-4


class Care(NamedTuple):
    """How many shadows an entry has, and the multiple of its error up to which it is made zero."""

    shadows: int
    noise: int


# With either, a rounding error escapes by a chance of at most about 1e-4.
QUICK, THOROUGH = Care(2, 16), Care(8, 2)


class Elimination(NamedTuple):
    """L and U, whose product is E, each followed by its shadows, and the rows and columns of the pivots."""

    lower: Array
    upper: Array
    rows: Array
    columns: Array
    lost_digits: bool
    hasty: bool  # it made an entry zero that THOROUGH might keep


class _Factor:
    """L, or the transpose of U. A line is a column of L or a row of U, with its shadows."""

    def __init__(self, entries: Array, exponents: Array, rank: int, care: Care, seed: int) -> None:
        self.entries, self.exponents, length = entries, exponents, len(exponents)
        self.lines = np.zeros((2 + care.shadows, rank, length), entries.dtype)
        self.sizes = np.zeros((rank, length))
        self.pivots: list[int] = []
        self.care, self.spent = care, np.zeros(length, bool)
        self.lost_digits = self.hasty = False
        self.phases = np.random.default_rng(seed).uniform(100, 200, (care.shadows + 1, length))

    def reduced(self, other: _Factor, index: int, eps: float) -> Array:
        """A line of the Schur complement, whose entries had a relative error of `eps` at first."""
        done, entries = len(self.pivots), self.entries[index]
        weights, lines = other.lines[:, :done, index], self.lines[:, :done]
        line = -weights @ lines[0]
        line[0] += entries
        rounding = eps * abs(entries)
        noise = rounding + EPS * (other.sizes[:done, index] @ self.sizes[:done])
        # The cosine gives an entry the same random number in its row as in its column.
        draws = np.cos(self.phases * other.phases[:, index, None])
        line[1:] += np.array([*[noise] * self.care.shadows, rounding]) * draws - weights[0] @ lines[1:]
        size, error = abs(line[0]), noise + 2 * abs(line[1:-1]).mean(axis=0)
        lost = (error > _MOST_ERROR * size) & (rounding + abs(line[-1]) < _LEAST_SHARE * error)
        self.lost_digits |= bool((lost & ~self.spent).any())
        explained = size <= self.care.noise * error
        self.hasty |= bool((explained & (size > THOROUGH.noise * error) & ~self.spent).any())
        line[:, self.spent | explained] = 0
        return np.asarray(line)

    def heaviest(self, line: Array) -> tuple[int, float]:
        scores = np.log2(abs(line[0])) + self.exponents
        return int(scores.argmax()), float(scores.max())

    def append(self, line: Array, pivot: int) -> None:
        self.lines[:, len(self.pivots)], self.sizes[len(self.pivots)] = line, abs(line[0])
        self.pivots.append(pivot)
        self.spent[pivot] = True


def eliminate(even: Array, rows: Array, columns: Array, rank: int, eps: float, care: Care) -> Elimination:
    """It seeks `rank` pivots."""
    lower, upper = _Factor(even.T, rows, rank, care, 0), _Factor(even, columns, rank, care, 1)
    while len(lower.pivots) < rank and not upper.spent.all():
        col, best = int(np.where(upper.spent, -np.inf, columns).argmax()), -np.inf
        while (column := lower.reduced(upper, col, eps))[0].any():
            at, score = lower.heaviest(column)
            row, best = upper.reduced(lower, at, eps), max(best, score + columns[col])
            rival, score = upper.heaviest(row)
            if score + rows[at] <= best + 1:
                row[:, col] = pivot = column[:, at].copy()
                column /= pivot[0]
                column[1:] -= column[0] * (pivot[1:, None] / pivot[0])
                lower.append(column, at)
                upper.append(row, col)
                break
            col, best = rival, score + rows[at]
        upper.spent[col] = True
    done = len(lower.pivots)
    return Elimination(
        lower.lines[:-1, :done].swapaxes(1, 2),
        upper.lines[:-1, :done],
        np.array(lower.pivots, int),
        np.array(upper.pivots, int),
        lower.lost_digits or upper.lost_digits,
        lower.hasty or upper.hasty,
    )
