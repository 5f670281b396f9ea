"""Factors of a matrix that is singular to working precision, for a caller who wants an answer anyway."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cusolvepy._arrays import Array, gaussian
from cusolvepy._scaling import scaled
from cusolvepy.sparse._elimination.engine import Eliminated, Lift, Recipe, SquareTree
from cusolvepy.sparse._elimination.search import Search, Tried, plain_solve
from cusolvepy.sparse._elimination.strategy import Square
from cusolvepy.sparse._elimination.symmetry import rounding_of
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._factors import DOUBLE_EPS, Mode
from cusolvepy.sparse._formats import expand
from cusolvepy.sparse._square import Salvaged

# The backward error of an uncorrected solve that counts as stable.
_STABLE = 100 * DOUBLE_EPS
# The relative size of a last correction that shows them to have converged.
_LAST_STEP = 1e-8
# Among so many of the least singular values, a gap this wide sets a null space apart from the rest.
_LEAST_VALUES, _GAP = 16, 1e7
# In units of eps: an asymmetry that is no more than the rounding of a few sums.
_ROUNDING = 16
# Another ordering may take this many times the first one's arithmetic.
_MOST_EXTRA_WORK = 2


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
    b = gaussian(factors.shape[0], 2).astype(factors.dtype)
    return bool((factors.apply(Mode.LEAST_SQUARES, b, scaled=True).verdicts["step"] <= _LAST_STEP).all())


def _has_null_space(factors: Eliminated) -> bool:
    """As a free body has, and a stiff beam has not. Corrections would spend dozens of rounds on the part of x
    that lies in it, which only rounding decides."""
    b = gaussian(factors.shape[0], min(factors.shape[0], _LEAST_VALUES)).astype(factors.dtype)
    x = factors.apply(Mode.LEAST_SQUARES, b, scaled=True, plain=True).x
    if not np.isfinite(x).all():
        return False
    sizes = np.linalg.svd(x, compute_uv=False)
    return bool((sizes[1:] < sizes[:-1] / _GAP).any())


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


def _along_the_band(square: Square, most_flops: float) -> list[Array]:
    """From either end, if the matrix has a band that narrow."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if square.n * (np.diff(square.indptr).max() / 2) ** 2 > most_flops:
        return []  # a long row leaves no band, and makes the search for one slow
    graph = square.entries(np.ones(square.indices.size)).sparse()
    order = reverse_cuthill_mckee(graph)
    places = np.argsort(order)
    width = float(abs(places[expand(square.indptr)] - places[square.indices]).max(initial=0))
    return [order, order[::-1]] if square.n * width**2 <= most_flops else []


def _reordered(square: Square, recipe: Recipe) -> Iterator[Recipe]:
    """Dissection joins long pieces of a stiff beam, and cancels digits that a start at its free end keeps."""
    if not isinstance(square.ordering, str) or square.ordering != "auto":
        return
    tree, most_flops = recipe.tree, _MOST_EXTRA_WORK * recipe.plan.flops
    orderings: list[str | Array] = ["amd"]
    orderings += _along_the_band(square, most_flops) if tree.matched is None else []
    for ordering in orderings:
        other = SquareTree(square.indptr, square.indices, ordering, tree.symmetric, tree.matched)
        if not np.array_equal(other.order, tree.order) and other.plan(recipe.kind).flops <= most_flops:
            yield recipe._replace(tree=other)


def _without_asymmetry(square: Square, values: Array) -> Array:
    """Of the size of rounding. The inverse would magnify it to its own size, and Lanczos needs symmetry."""
    survey = square.survey(values, _ROUNDING * float(np.finfo(values.dtype).eps))
    if not survey.is_mirrored or survey.unpaired:
        return values
    matrix = square.entries(values).sparse()
    mirrored = matrix.T.tocsr().data
    mirrored = mirrored if survey.transposes else mirrored.conj()
    return np.asarray(matrix.data + (mirrored - matrix.data) / 2, values.dtype)


def salvage(square: Square, site: Site, lead: Recipe | None, values: Array) -> Salvaged:
    values = _without_asymmetry(square, values)
    search = Search(square, site, values, rounding_of(values.dtype), lead and Tried(lead, False, 0))
    factors = _stablest(search)
    if _has_null_space(factors):
        return Salvaged(factors, False)
    if _converges(factors):
        return Salvaged(factors, True)
    for recipe in _reordered(square, factors.recipe):
        other = search.eliminate(recipe)
        if _backward_error(search, other) <= _STABLE and _converges(other):
            return Salvaged(other, True)
        del other
    return Salvaged(factors, False)
