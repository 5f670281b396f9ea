"""The determinant and the inertia, from pivots that can be shown to be the matrix's own.

A contraction below 1 means that no matrix between the factored one and M is singular, so the two have one
inertia. It is also about the relative difference of their determinants.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array, gaussian, widened
from cusolvepy._trouble import warn_ill_conditioned
from cusolvepy.sparse._elimination.engine import Eliminated, Kind, Lift
from cusolvepy.sparse._elimination.search import Search
from cusolvepy.sparse._elimination.solver import EliminationSolver
from cusolvepy.sparse._factors import DOUBLE_EPS, TOLERATED_ERROR, Exponents, Mode
from cusolvepy.sparse._ladder import locate

# In units of eps: a relative error in a determinant that is not worth another factorization.
_GOOD_ERROR = 1e4
# After a correction for lifted pivots, a larger matrix gets no second one to improve on this error.
_SMALL_ORDER, _FAIR_ERROR = 2000, 1e-6
# The elements of that correction's dense block, and those times its width: a few seconds' work.
_MOST_ELEMENTS, _MOST_WORK = 1 << 25, 1e10
_SPARE_VECTORS = 8
# More lifted pivots than this make that correction far dearer than a factorization.
_FEW_LIFTED = 100


class _Determinant(NamedTuple):
    sign: complex
    logarithm: float
    error: float


def _are_odd(permutations: Array) -> Array:
    """By row. A cycle takes one exchange fewer than it has members."""
    from scipy.sparse.csgraph import connected_components

    items, n = permutations.shape
    owners, places = np.nonzero(permutations != np.arange(n))
    members = owners * n + places
    targets = np.searchsorted(members, owners * n + permutations[owners, places])
    graph = sp.csr_array((np.ones(members.size), targets, np.arange(members.size + 1)), (members.size,) * 2)
    firsts = np.unique(connected_components(graph, directed=False)[1], return_index=True)[1]
    return np.asarray(np.bincount(np.r_[owners, owners[firsts]], minlength=items) % 2 == 1)


def log_product(sizes: Array, *exponents: Array) -> Array:
    """By row: the logarithm of the product of the sizes, over 2 to the sum of all the exponents."""
    fractions, powers = np.frexp(sizes)
    power = (powers - 1).sum(axis=1, dtype=np.int64) - sum(
        part.sum(axis=1, dtype=np.int64) for part in exponents
    )
    return np.asarray(np.log(2 * fractions).sum(axis=1) + math.log(2) * power)


def _from_pivots(factors: Eliminated) -> tuple[Array, Array, Exponents]:
    """The signs and the logarithms of the factored matrices' determinants, and their scales."""
    pivots, exchange, exponents = factors.pivots()
    pivots, tree = pivots.astype(widened(pivots.dtype), copy=False), factors.recipe.tree
    with np.errstate(all="ignore"):  # an item that was not served may hold anything
        sizes = abs(pivots)
        signs = np.prod(np.sign(pivots.real) if factors.is_hermitian else pivots / sizes, axis=1)
        logarithms = log_product(sizes, *exponents)
        if factors.recipe.kind is Kind.LU:
            matched = np.empty((1, tree.order.size), np.int32)
            matched[0, tree.order] = tree.row_order
            signs = np.where(_are_odd(exchange) ^ _are_odd(matched), -signs, signs)
        return signs / abs(signs), logarithms, exponents


def _are_exact(factors: Eliminated, eps: float) -> Array:
    """Whether no other factorization is likely to give a better determinant. `eps` is that of the data."""
    contraction = factors.outcomes["contraction"]
    is_wide = factors.dtype == widened(factors.dtype)
    good = contraction <= min(_GOOD_ERROR * eps, TOLERATED_ERROR)
    unlifted = factors.outcomes["lifted"] == 0
    fair = factors.accurate & is_wide  # stable factors that are not may have poor scales
    return np.asarray(factors.sound & ((good & unlifted) | fair))


def _corrected(search: Search, factors: Eliminated) -> _Determinant | None:
    """det M = det F · det(I - G), where G = I - F⁻¹M has no more rank than there are lifted pivots."""
    n = factors.shape[0]
    width = min(n, int(factors.outcomes["lifted"][0]) + _SPARE_VECTORS)
    if n * width > _MOST_ELEMENTS or n * width**2 > _MOST_WORK or factors.outcomes["failed"][0] >= 0:
        return None
    signs, logarithms, (rows, columns) = _from_pivots(factors)
    matrix = search.entries.scaled(Exponents(rows[0], columns[0])).sparse()

    def leftover(x: Array) -> Array:
        return np.asarray(x - factors.apply(Mode.LEAST_SQUARES, matrix @ x, scaled=True, plain=True).x)

    with np.errstate(all="ignore"):
        normal = gaussian(n, width + 1)
        images = leftover(normal)
        if not np.isfinite(images).all():
            return None
        basis = np.linalg.qr(images[:, 1:])[0]
        mapped = leftover(basis)
        core = np.eye(width) - basis.conj().T @ mapped
        # Both vanish but for rounding: what G has outside the basis, and what the solves lack of linearity.
        probe, along = images[:, 0], basis.conj().T @ images[:, 0]
        noise = np.linalg.norm(probe - basis @ along) + np.linalg.norm(
            leftover(probe[:, None])[:, 0] - mapped @ along
        ) / max(np.linalg.norm(along), 1)
        if not np.isfinite(noise):
            return None
        sign, logarithm = np.linalg.slogdet(core)
        if not sign:
            return None
        error = (noise + DOUBLE_EPS) * np.linalg.norm(np.linalg.solve(core, gaussian(width)), np.inf)
    return _Determinant(signs[0] * sign, logarithms[0] + logarithm, error)


def _extrapolated(search: Search, factors: Eliminated) -> _Determinant:
    """To a lift of zero, from two sizes. Their difference also bounds what the growth has done."""
    signs, logarithms, _ = _from_pivots(factors)
    other_signs, others, _ = _from_pivots(search.eliminate(factors.recipe._replace(lift=Lift.LARGER)))
    change, turn = (others - logarithms)[0], (other_signs - signs)[0]
    share = 1 / (np.finfo(factors.dtype).eps ** (Lift.LARGER.value - Lift.USUAL.value) - 1)
    sign = signs[0] - share * turn
    return _Determinant(sign / abs(sign), logarithms[0] - share * change, abs(change) + abs(turn))


def _despite_lifts(search: Search) -> Iterator[_Determinant | None]:
    for factors in search.eliminations(Lift.USUAL) if search.square.n > _SMALL_ORDER else ():
        if factors.sound[0] and factors.outcomes["lifted"][0] > _FEW_LIFTED:
            yield _extrapolated(search, factors)
            break
        del factors
    yield from map(partial(_corrected, search), search.eliminations(Lift.COARSEST))


def _candidates(solver: EliminationSolver, item: int, *others: Iterator[Eliminated]) -> Iterator[Eliminated]:
    """The item's own factors, if it has any, and then others, which are made one at a time."""
    own = solver.verdicts[item].factors if item in solver.verdicts else None
    return itertools.chain([own] if isinstance(own, Eliminated) else [], *others)


def _seek_determinant(solver: EliminationSolver, item: int, search: Search) -> _Determinant | None:
    found, any_stable = [], False
    for factors in _candidates(solver, item, search.eliminations(Lift.FINE)):
        if factors.sound[0] and (factors.stable[0] or not factors.outcomes["lifted"][0]):
            signs, logarithms, _ = _from_pivots(factors)
            found.append(_Determinant(signs[0], logarithms[0], factors.outcomes["contraction"][0]))
            if _are_exact(factors, search.eps)[0]:
                return found[-1]
            any_stable |= factors.stable[0] and factors.dtype == widened(factors.dtype)
        del factors
    enough = _FAIR_ERROR if search.square.n > _SMALL_ORDER else _GOOD_ERROR * search.eps
    for own in () if any_stable else _despite_lifts(search):
        if own and own.error <= TOLERATED_ERROR:
            found.append(own)
            if own.error <= enough:
                break
    return min(found, key=lambda one: one.error, default=None)


def _unavailable(solver: EliminationSolver, item: int, what: str, cause: str) -> np.linalg.LinAlgError:
    return unavailable(what, np.arange(solver.smallest.size) == item, solver.stacked, cause)


def unavailable(what: str, chosen: Array, stacked: bool, cause: str) -> np.linalg.LinAlgError:
    where = locate(chosen, stacked)[0]
    return np.linalg.LinAlgError(f"the {what} of the matrix{where} cannot be had: {cause}")


def slogdet(solver: EliminationSolver) -> tuple[Array, Array]:
    """In double precision, for each item."""
    count, first, singular = solver.smallest.size, solver.factors, solver.is_singular()
    signs, logarithms, errors = (
        np.zeros(count, widened(solver.dtype)),
        np.full(count, -np.inf),
        np.zeros(count),
    )
    known = np.zeros(count, bool)
    for item in np.flatnonzero(singular).tolist():
        known[item] = solver.search(item).is_structurally_singular
    if (doubtful := singular & ~known).any():
        if solver.on_singular != "nan":
            raise solver.refuse(doubtful, ", to working precision, so its determinant is all rounding error")
        signs[doubtful] = logarithms[doubtful] = np.nan
    if isinstance(first, Eliminated) and (exact := _are_exact(first, solver.eps) & solver.served).any():
        found = _from_pivots(first)
        signs[exact], logarithms[exact] = found[0][exact], found[1][exact]
        errors[exact], known = first.outcomes["contraction"][exact], known | exact
    for item in np.flatnonzero(~known & ~singular).tolist():
        search = solver.search(item)
        if not (own := _seek_determinant(solver, item, search)):
            raise _unavailable(solver, item, "determinant", "no elimination gives pivots that are its own")
        signs[item], logarithms[item], errors[item] = own
        if search.survey.is_hermitian:
            signs[item] = np.sign(own.sign.real)
    if (rough := errors > TOLERATED_ERROR).any():
        where, indices = locate(rough, solver.stacked)
        warn_ill_conditioned(
            f"Ill-conditioned matrix{where}: its determinant may be {errors.max():.0e} off, relatively",
            indices,
        )
    return signs, logarithms


def _count_negative(factors: Eliminated) -> Array:
    if factors.recipe.kind is Kind.CHOLESKY:
        return np.zeros(factors.outcomes.size, int)
    return np.asarray(np.count_nonzero(factors.pivots().values.real < 0, axis=1))


def _seek_negative(solver: EliminationSolver, item: int) -> int:
    search = solver.search(item)
    if not search.survey.is_hermitian:
        raise _unavailable(
            solver, item, "inertia", "it is not Hermitian, so its eigenvalues need not be real"
        )
    others = (search.eliminations(lift, symmetric=True) for lift in (Lift.USUAL, Lift.FINE))
    for factors in _candidates(solver, item, *others):
        if factors.is_hermitian and factors.sound[0]:
            return int(_count_negative(factors)[0])
        del factors
    raise _unavailable(solver, item, "inertia", "no symmetric elimination gives pivots that are its own")


def negative_eigenvalues(solver: EliminationSolver) -> Array:
    """How many each item has. It has no zero ones."""
    first, counts = solver.factors, np.full(solver.smallest.size, -1)
    if (singular := solver.is_singular()).any():
        raise solver.refuse(singular, ", to working precision, so rounding decides its inertia")
    if isinstance(first, Eliminated) and first.is_hermitian:
        counts = np.where(solver.served, _count_negative(first), -1)
    for item in np.flatnonzero(counts < 0).tolist():
        counts[item] = _seek_negative(solver, item)
    return counts
