"""Entries of a square matrix's inverse from its QR, which needs no pivoting: M⁻¹ = (MᴴM)⁻¹Mᴴ.

Entry (i, j) takes the entries (i, k) of the first factor for each k in row j. Where M has an entry (j, i),
those are in the pattern of MᴴM. The error goes by the square of the condition number.
"""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy.sparse._engine import QRFactors, Site, Tree
from cusolvepy.sparse._entries import Entries
from cusolvepy.sparse._factors import DOUBLE_EPS
from cusolvepy.sparse._fitting.recurrence import Recurrence

_MOST_TERMS = 1 << 26
_BACKWARD_ERROR = 10  # of the QR, in units of eps


def through_gram(
    matrix: Entries, site: Site, rows: Array, columns: Array, most_flops: float
) -> tuple[Array, Array] | None:
    """For a scaled matrix: the entries and their absolute errors, or None where they cost too much."""
    n, lengths = matrix.cols, np.diff(matrix.indptr)[columns]
    if lengths.sum() > _MOST_TERMS:
        return None
    tree = Tree(n, matrix.indptr, matrix.indices, "auto", long_row=0, sets_aside=False)
    if tree.plan(False).deficient or tree.plan(False).flops > most_flops:
        return None
    starts, diagonal = np.cumsum(lengths) - lengths, np.arange(n, dtype=np.int32)
    terms = np.arange(lengths.sum()) + np.repeat(matrix.indptr[columns] - starts, lengths)
    factors = QRFactors(tree, site, matrix.values[None])
    recurrence = Recurrence(
        factors, np.r_[diagonal, np.repeat(rows, lengths)], np.r_[diagonal, matrix.indices[terms]]
    )
    gram, weights = recurrence.run(factors, matrix.values), matrix.values[terms].conj()
    with np.errstate(all="ignore"):
        errors = np.add.reduceat(recurrence.rounding(factors, gram)[0, n:] * abs(weights), starts)
        errors += _BACKWARD_ERROR * DOUBLE_EPS * abs(gram[0, :n]).max()
        return np.add.reduceat(gram[0, n:] * weights, starts), errors
