"""Solving a stack of least-squares problems: the QR, and later rungs for the items that it does not clear.

| The gauges show            | Then                                                     |
|----------------------------|----------------------------------------------------------|
| Data out of range          | They are scaled by powers of two, and solved again       |
| A large bound on the error | x is corrected, with residuals in twice the precision    |
| A rank in question         | It is found from R, and the null space is taken out of x |
| Rows that QR cannot see    | graded.py                                                |
"""

from __future__ import annotations

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._dense.qr import rank
from cusolvepy._dense.qr.graded import solve_graded
from cusolvepy._dense.qr.problem import EPS, Problem, Solution, adjoint, part
from cusolvepy._dense.qr.refine import Gram, refined
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._scaling import peak_exponents, scaled

_MARGIN = 100  # by which an estimate of the condition may be too low
# Doubled residuals cost tens of times a plain product, so more columns than this settle for half the digits.
_FEW_COLUMNS = 8
# The null space loses as many digits as the columns' norms differ by. Beyond this, graded.py takes over.
_MOST_SPREAD = 2**16


def allowed_error(problem: Problem) -> float:
    """Over the eps of the arithmetic."""
    digits = 2 / 3 if problem.b.shape[2] <= _FEW_COLUMNS else 1 / 2
    return float(max(EPS**digits, problem.eps) / EPS)


def _solve_by_grades(problem: Problem, found: Solution, items: Array) -> None:
    own = problem.part(items).on_host()
    for item, m, b in zip(items.tolist(), own.m, own.b, strict=True):
        x, found.rank[item], found.doubtful[item] = solve_graded(m, b, problem.shortest, problem.tol)
        found.x[item], found.plain[item] = x, False
        if not problem.shortest:
            found.residues[item] = (abs(b - m @ x) ** 2).sum(axis=0)


def _correct(problem: Problem, found: Solution, items: Array, gram: Gram, start: Array) -> Array:
    """Gives the items that did not converge."""
    found.x[items], converged = refined(problem.part(items), gram, True, start)
    return np.asarray(items[~converged])


def _drop_null_space(
    problem: Problem, found: Solution, items: Array, reduced: Array, null: Array, units: Array
) -> Array:
    """`null` is for columns divided by `units`. Gives the items that did not converge."""
    n = reduced.shape[1]
    regular = rank.stacked(problem, reduced[..., :n], adjoint(null) * units, reduced[..., n:])
    basis = np.linalg.qr(null / units.swapaxes(1, 2))[0] * null.any(axis=1, keepdims=True)
    gram = Gram(regular.triangle, regular.scaled_condition, basis)
    if problem.shortest:
        return _correct(problem, found, items, gram, regular.x)
    found.x[items] = gram.project(regular.x)
    return items[:0]


def _find_rank(problem: Problem, found: Solution, items: Array) -> Array:
    """Solves the deficient items. Gives those that need graded.py, and leaves the others marked as plain."""
    reduced, n, tol = on_host(part(found.reduced, items)), problem.m.shape[2], problem.tol
    units = np.linalg.norm(reduced[..., :n], axis=1, keepdims=True)
    largest = units.max(axis=2, keepdims=True)
    units = np.where((units == 0) | (problem.cond is not None), np.where(largest == 0, 1, largest), units)
    values, vectors = rank.weakest(problem, reduced[..., :n] / units)
    dropped = values <= tol
    nullity, least = dropped.sum(axis=1), np.where(dropped, 1, values).min(axis=1)
    found.rank[items] = n - nullity
    null = (vectors * dropped[:, None])[..., : nullity.max()]
    graded, uneven = np.zeros((2, len(items)), bool)
    if problem.cond is None:
        graded = least <= rank.DOUBT * tol
        if len(own := np.flatnonzero(~graded & (nullity > 0))):
            holds = rank.holds_for_every_row(
                problem.part(items[own]), null[own], units[own], tol / least[own]
            )
            graded[own] = ~holds
        uneven = (nullity > 0) & (units.max(axis=(1, 2)) > _MOST_SPREAD * units.min(axis=(1, 2)))
        graded |= uneven & problem.shortest
    for at in np.flatnonzero(uneven & ~graded).tolist():  # R stands for M, since the rows are not at fault
        item = int(items[at])
        found.x[item], found.rank[item], found.doubtful[item] = solve_graded(
            reduced[at, :, :n], reduced[at, :, n:], False, tol, weighted=False
        )
    found.plain[items] = ~graded & (nullity == 0)
    failed = items[:0]
    if len(own := np.flatnonzero(~graded & ~uneven & (nullity > 0))):
        failed = _drop_null_space(problem, found, items[own], part(reduced, own), null[own], units[own])
    return np.union1d(items[graded], failed)


def _underflowed(problem: Problem, found: Solution, items: Array) -> Array:
    """Those with a column that is zero in R but not in M."""
    at, columns = np.nonzero(~on_host(part(found.triangle, items)).any(axis=1))
    if not len(at):
        return at
    return np.unique(items[at[on_host(problem.m.swapaxes(1, 2)[items[at], columns]).any(axis=1)]])


def _solve_in_range(problem: Problem, found: Solution, items: Array) -> None:
    own = problem.part(items).on_host()
    finite_m, finite_b = np.isfinite(own.m).all(axis=(1, 2)), np.isfinite(own.b).all(axis=1, keepdims=True)
    found.finite_m[items], found.finite_b[items], found.plain[items] = (
        finite_m,
        finite_b.all(axis=(1, 2)),
        False,
    )
    lost = items[~finite_m]
    found.x[lost], found.residues[lost], found.reduced[lost], found.rank[lost] = np.nan, np.nan, np.nan, 0
    if not len(at := np.flatnonzero(finite_m)):
        return
    own, items, finite_b = own.part(at), items[at], finite_b[at]
    own = own._replace(b=np.where(finite_b, own.b, 0))

    m, columns = own.m, peak_exponents(own.m, 1)
    if problem.cond is not None:  # whose meaning only one factor for all columns keeps
        common = peak_exponents(m.reshape(len(m), -1, 1), 1)
        m, columns = np.where(columns - common > 1 - _core.fit_range, m, 0), common
    before, after = (columns.swapaxes(1, 2), 0) if problem.shortest else (0, columns.swapaxes(1, 2))
    shifts = peak_exponents(own.b, 1, -before)
    again = solve(own._replace(m=scaled(m, -columns), b=scaled(own.b, -before - shifts)))
    again.x, again.residues = scaled(again.x, shifts - after), scaled(again.residues, 2 * shifts[:, 0])
    if problem.cond is None:  # the shortest x depends on the units, and light rows may have underflowed
        _solve_by_grades(own, again, np.flatnonzero(~again.plain))
    found.x[items] = np.where(finite_b, again.x, np.nan)
    found.residues[items] = np.where(finite_b[:, 0], again.residues, np.nan)
    found.triangle[items] = scaled(again.triangle, columns)
    found.rank[items], found.doubtful[items] = again.rank, again.doubtful


def _mend(problem: Problem, found: Solution, full_rank: Array, accurate: Array) -> None:
    outside = np.isnan(found.error)
    if len(items := np.flatnonzero(~full_rank & ~outside)):
        outside[_underflowed(problem, found, items)] = True
    if len(items := np.flatnonzero(outside)):
        _solve_in_range(problem, found, items)
    failed = items[:0]
    if len(items := np.flatnonzero(~full_rank & ~outside)):
        failed = _find_rank(problem, found, items)
    if len(items := np.flatnonzero(found.plain & ~accurate)):
        gram = Gram(part(found.triangle, items), found.scaled_condition[items])
        start = None if problem.shortest else on_host(part(found.x, items))
        failed = np.union1d(failed, _correct(problem, found, items, gram, start))
    if len(failed):
        _solve_by_grades(problem, found, failed)


def solve(problem: Problem) -> Solution:
    found = Solution(problem)
    condition = found.scaled_condition if problem.cond is None else found.condition
    full_rank, accurate = condition < 1 / (_MARGIN * problem.tol), found.error <= allowed_error(problem)
    if not (full_rank & accurate).all():
        with np.errstate(all="ignore"):
            _mend(problem, found, full_rank, accurate)
    return found


def solve_again(problem: Problem, known: Solution) -> Array:
    """The x of another problem with the same M, and as accurate. Where it can, it makes no new QR."""
    peaks = abs(on_host(problem.b)).max(axis=1)
    if known.plain.all() and np.isfinite(peaks).all() and abs(np.frexp(peaks)[1]).max() < _core.fit_range:
        doubled = bool(known.scaled_condition.max() > allowed_error(problem))
        x, converged = refined(problem, Gram(known.triangle, known.scaled_condition), doubled)
        if converged.all():
            return np.asarray(x, like=home_of(problem.b)) if isinstance(x, np.ndarray) else x
    return solve(problem).x
