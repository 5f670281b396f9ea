"""Factors of a matrix that is singular to working precision, for a caller who wants an answer anyway."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._scaling import scaled
from cusolvepy.sparse._elimination.engine import Eliminated, Lift, Recipe, SquareTree
from cusolvepy.sparse._elimination.search import Search, Tried, plain_solve
from cusolvepy.sparse._elimination.strategy import Square
from cusolvepy.sparse._elimination.symmetry import rounding_of
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._factors import DOUBLE_EPS, Mode
from cusolvepy.sparse._split import gaussian
from cusolvepy.sparse._square import Salvaged

# The backward error of an uncorrected solve that counts as stable.
_STABLE = 100 * DOUBLE_EPS
# By how much the solution for a sum may differ from the sum of the solutions, relatively.
_LINEAR = 1e-10


def _backward_error(search: Search, factors: Eliminated) -> float:
    """For a b within the range of the matrix, since any other makes x so long that it hides all errors."""
    if factors.outcomes["failed"][0] >= 0:
        return np.inf
    matrix, (rows, columns), normal = search.entries.sparse(), search.best_scales, gaussian(search.square.n)
    with np.errstate(all="ignore"):
        b = matrix @ scaled(normal, columns)
        error = np.linalg.norm(scaled(b - matrix @ plain_solve(factors, b), rows)) / np.linalg.norm(normal)
    return float(error) if np.isfinite(error) else float(np.finfo(float).max)


def _converges(factors: Eliminated) -> bool:
    """Whether corrections reach the solution of the matrix as it is stored, which is linear in b."""
    b = gaussian(factors.shape[0], 2) @ np.array([[1, 0, 1], [0, 1, 1]], factors.dtype)
    x = factors.apply(Mode.LEAST_SQUARES, b, scaled=True).x
    return bool(np.isfinite(x).all() and abs(x @ [0.25, 0.25, -0.25]).max() <= _LINEAR * abs(x).max())


def _stablest(search: Search) -> Eliminated:
    """The factors of a neighbour within rounding, or else of the nearest that any recipe gives."""
    attempts = []
    for lift in (Lift.FINE, Lift.USUAL):
        for factors in search.eliminations(lift):
            error = _backward_error(search, factors)
            if error <= _STABLE:
                return factors
            attempts.append((error, factors.recipe))
            del factors
    return search.eliminate(min(attempts, key=lambda attempt: attempt[0])[1])


def _from_the_ends(square: Square, recipe: Recipe) -> Recipe | None:
    """Dissection joins long pieces of a stiff beam, and cancels digits that minimum degree keeps."""
    if not isinstance(square.ordering, str) or square.ordering != "auto":
        return None
    tree = SquareTree(square.indptr, square.indices, "amd", recipe.tree.symmetric, recipe.tree.matched)
    other = recipe._replace(tree=tree)
    return other if other.plan.flops < recipe.plan.flops else None


def salvage(square: Square, site: Site, lead: Recipe | None, values: Array) -> Salvaged:
    search = Search(square, site, values, rounding_of(values.dtype), lead and Tried(lead, False, 0))
    factors = _stablest(search)
    if _converges(factors):
        return Salvaged(factors, True)
    if recipe := _from_the_ends(square, factors.recipe):
        other = search.eliminate(recipe)
        if _backward_error(search, other) <= _STABLE:
            return Salvaged(other, _converges(other))
    return Salvaged(factors, False)
