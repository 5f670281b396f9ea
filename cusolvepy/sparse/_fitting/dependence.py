"""The columns of A that a deficient rank leaves out, and its null space."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array
from cusolvepy._gpu.array import on_host
from cusolvepy._trouble import SingularMatrixError
from cusolvepy.sparse._elimination.invariants import unavailable
from cusolvepy.sparse._fitting.inversion import warn_if_rough
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._fitting.standing import by_item, damping_of, standing_structure
from cusolvepy.sparse._ladder import locate
from cusolvepy.sparse._null_space import null_vectors
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._split import Split

_MOST_NAMED = 10
_WEAK = 1e-4  # a singular value of the columns that a wide A keeps, below which a better choice is sought


def _views_of_wide(problem: QRProblem, item: int) -> Iterator[tuple[Array, float | None]]:
    """Values and tolerances. Its own factors judge its rows, and those that they keep settle the rank."""
    values, own = on_host(by_item(problem)[item]), problem.solver(problem.dtype).reveal().get(item)
    yield values, problem.tol
    if own:
        values = np.where(np.repeat(own.dead, np.diff(problem.structure.pattern.indptr)), 0, values)
    if own or problem.tol is not None:
        yield values, None
    yield values, 0


def _split_of_wide(problem: QRProblem, item: int, rank: int) -> Split:
    structure, damp = standing_structure(problem), damping_of(problem, item)
    for values, tol in _views_of_wide(problem, item):
        other = QRProblem(structure, problem.site, values, damp, tol, "raise")
        found = other.solver(other.dtype).reveal().get(0)
        if found and found.rank == rank:
            return found.split.rechosen() if found.split.smallest < _WEAK else found.split
        del other, found
    chosen = np.arange(len(by_item(problem))) == item
    raise unavailable("null space", chosen, bool(problem.stack), "its rows and its columns differ in rank")


def _split(problem: QRProblem, item: int, rank: int) -> Split:
    if problem.form.source is None:
        return problem.solver(problem.dtype).reveal()[item].split
    return _split_of_wide(problem, item, rank)


def _dependent(problem: QRProblem, item: int, rank: int) -> Array:
    if rank == problem.structure.pattern.shape[1]:
        return np.empty(0, np.intp)
    find = partial(_split, problem, item, rank)
    return np.array(kept(problem.site, problem, item, lambda: np.flatnonzero(find().dead).tolist()), np.intp)


def _ranks(problem: QRProblem) -> list[int]:
    return list(problem.ranks(warn=True).reshape(-1).tolist())


def dependent_columns(problem: QRProblem) -> list[Array]:
    return [_dependent(problem, item, rank) for item, rank in enumerate(_ranks(problem))]


def null_spaces(problem: QRProblem) -> list[Any]:
    n, split = problem.structure.pattern.shape[1], partial(_split, problem)
    with np.errstate(over="ignore", under="ignore"):
        bases = [
            (sp.csc_array((n, 0)) if rank == n else null_vectors(split(item, rank))).astype(problem.dtype)
            for item, rank in enumerate(_ranks(problem))
        ]
    finite = np.array([np.isfinite(basis.data).all() for basis in bases], bool)
    warn_if_rough("null space", np.zeros(finite.size), finite, bool(problem.stack))
    return bases


def _name(columns: Array) -> str:
    names = ", ".join(map(str, columns[:_MOST_NAMED]))
    if columns.size == 1:
        return f"column {names} depends on the others"
    more = f" and {columns.size - _MOST_NAMED:,} more" if columns.size > _MOST_NAMED else ""
    return f"columns {names}{more} depend on the others"


def require_full_rank(problem: QRProblem, consequence: str, on_singular: str) -> Array:
    """Marks the items that are to be NaN."""
    ranks = np.array(_ranks(problem), int)
    deficient = ranks < problem.structure.pattern.shape[1]
    if on_singular == "nan" or not deficient.any():
        return deficient
    (where, indices), item, cause = locate(deficient, bool(problem.stack)), int(deficient.argmax()), ""
    with contextlib.suppress(MemoryError, np.linalg.LinAlgError):  # which must not hide the rank
        cause = f": {_name(_dependent(problem, item, int(ranks[item])))}"
        cause += ", in the first" if np.count_nonzero(deficient) > 1 else ""
    raise SingularMatrixError(
        f"the rank is not full{where}, so {consequence}{cause}. Leave out `dependent_columns`, or add "
        "constraint rows or damping",
        indices,
    )
