"""Least squares where the answer depends on the zeros of M staying zero, which the sparse solver sees to."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array
from cusolvepy._dense.qr.problem import EPS, Problem
from cusolvepy._runtime.devices import cpu
from cusolvepy.sparse._engine import Site, Tree
from cusolvepy.sparse._entries import Entries
from cusolvepy.sparse._factors import Mode, Solution
from cusolvepy.sparse._rank import Revealed, Tolerance
from cusolvepy.sparse._stiff import LiveColumns, Matrix


def solve_by_pattern(problem: Problem, m: Array, b: Array, rank: int) -> tuple[Array, Array]:
    """One item's x, on the host, and a mask of the columns that the judge has cleared."""
    entries = Entries.of_sparse(sp.csr_array(m))
    tree = Tree(entries.cols, entries.indptr, entries.indices, "auto")
    matrix = Matrix(tree, Site(cpu()), entries, None, EPS)
    mode = Mode.SHORTEST if problem.shortest else Mode.LEAST_SQUARES
    if rank == entries.cols:
        found = LiveColumns(matrix, np.ones(rank, bool), None).solve(mode, b)
    else:
        revealed = Revealed(matrix, Tolerance.of(None, m.shape, problem.eps))
        if revealed.rank == rank and not revealed.doubtful:
            found = revealed.solve(mode, b, min_norm=True, rounded=False)
        else:
            found = Solution.missing(m.shape[not problem.shortest], b)
    return found.x, ~found.is_poor(EPS)
