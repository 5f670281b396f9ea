"""QR of A as it stands. That of a square A scales its rows, and that of a wide one takes its adjoint."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy.sparse._engine import Tree
from cusolvepy.sparse._entries import Entries
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._stiff import Matrix
from cusolvepy.sparse._structure import Structure


def stands(problem: QRProblem) -> bool:
    return problem.form.source is None and problem.square() is None


def _made_tall(structure: Structure) -> Structure:
    """By empty rows."""
    pattern, (rows, cols) = structure.pattern, structure.pattern.shape
    indptr = np.pad(pattern.indptr, (0, cols + 1 - rows), "edge")
    ordering = structure.ordering if rows == cols or isinstance(structure.ordering, str) else "auto"
    return Structure(replace(pattern, shape=(cols + 1, cols), indptr=indptr), ordering, dense=False)


def standing_structure(problem: QRProblem) -> Structure:
    structure = problem.structure
    return (
        structure if stands(problem) else kept(problem.site, structure, "tall", lambda: _made_tall(structure))
    )


def standing(problem: QRProblem) -> QRProblem:
    if stands(problem):
        return problem
    return QRProblem(
        standing_structure(problem), problem.site, problem.data, problem.damp, problem.tol, "raise"
    )


def by_item(problem: QRProblem) -> Array:
    """Its values, as a stack."""
    return problem.data if problem.stack else problem.data[None]


def damping_of(problem: QRProblem, items: Array | int) -> Array | None:
    damp = problem.damp
    return damp if damp is None or damp.ndim == 1 else damp[items]


def wide_part(problem: QRProblem, items: Array) -> QRProblem:
    """A stack of some items, factored again in double precision."""
    values = by_item(problem)[items].astype(widened(problem.dtype), copy=False)
    return QRProblem(
        problem.structure, problem.site, values, damping_of(problem, items), problem.tol, "raise"
    )


def bare(matrix: Matrix) -> Matrix:
    """With the same Gram matrix. Its damping becomes rows like any other, and its empty rows go."""
    stacked = matrix.stacked.sparse().copy()
    stacked.eliminate_zeros()
    rows = Entries.of_sparse(stacked[np.flatnonzero(np.diff(stacked.indptr))])
    return Matrix(Tree(rows.cols, rows.indptr, rows.indices, "auto"), matrix.site, rows, None, matrix.eps)
