"""Solving a stack of least-squares problems: the QR, and later rungs for the items that it does not clear.

| The gauges show            | Then                                                     |
|----------------------------|----------------------------------------------------------|
| Data out of range          | They are scaled by powers of two, and solved again       |
| A large bound on the error | x is corrected, with residuals in twice the precision    |
| A rank in question         | It is found from R, and the null space is taken out of x |
| Rows that QR cannot see    | graded.py                                                |
| No gap at the cutoff       | x must fit as well as with a cutoff on M as it is        |
"""

from __future__ import annotations

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, adjoint
from cusolvepy._dense.qr import rank
from cusolvepy._dense.qr.graded import Graded
from cusolvepy._dense.qr.problem import EPS, TOLERATED, Problem, Solution, part
from cusolvepy._dense.qr.refine import Gram, refined
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._scaling import peak_exponents, scaled

_MARGIN = 100  # by which an estimate of the condition may be too low
# Doubled residuals cost tens of times a plain product, so more columns than this settle for less.
_FEW_COLUMNS = 8
# The null space loses as many digits as the columns' norms differ by. Beyond this, graded.py takes over.
_MOST_SPREAD = 2**16
# It takes about 10 ms for so many entries. Beyond them, R stands in for M unless the rows are at fault.
_MANY_ENTRIES = 10_000
# For a least singular value s, corrections with R leave an error of (eps / s)² and may not show it. At a
# deficient rank, it is a fraction of eps / s times the columns' spread. Below this s, either nears 1e-4.
_FAINT = 1024 * EPS
_NOTABLY_WORSE = 1.01  # of two residuals


def _allowed_error(problem: Problem) -> float:
    """Over the eps of the arithmetic."""
    allowed = EPS ** (2 / 3)
    if problem.b.shape[2] > _FEW_COLUMNS:  # beyond half the digits, a shortest x would not be backward stable
        allowed = EPS**0.5 if problem.shortest else TOLERATED
    return float(max(allowed, problem.eps) / EPS)


def _fits_as_well(problem: Problem, m: Array, b: Array, x: Array, rival: Array) -> bool:
    m, unit = adjoint(m) if problem.shortest else m, np.maximum(abs(b).max(axis=0), np.finfo(float).tiny)
    misfit, rivals = (np.linalg.norm((b - m @ own) / unit, axis=0) for own in (x, rival))
    allowed = np.sqrt(problem.tol) * np.linalg.norm((abs(b) + abs(m) @ abs(rival)) / unit, axis=0)
    return not (misfit > rivals + allowed).any()


def _solve_by_grades(problem: Problem, found: Solution, items: Array, long: Array) -> None:
    """Replaces the solutions where it can do better. Those of `long` items fit, but are not the shortest."""
    items = np.union1d(items, long)
    own, rivals = problem.part(items).on_host(), on_host(found.x[items])
    for item, needed, m, b, rival in zip(
        items.tolist(), np.isin(items, long), own.m, own.b, rivals, strict=True
    ):
        graded, better = Graded.best(problem, m)
        if not better and not needed:
            continue
        x, doubtful, sensitive, confirmed = graded.solve(problem, b)
        fits = graded.rank > found.rank[item] or _fits_as_well(problem, m, b, x, rival)
        if graded.rank < m.shape[1] and (doubtful or not fits):
            found.doubtful[item] = True
            continue
        found.x[item], found.rank[item] = x, graded.rank
        found.doubtful[item], found.sensitive[item], found.plain[item] = doubtful, sensitive, False
        found.trailing[item] = graded.least <= np.sqrt(problem.tol) and not confirmed
        if not problem.shortest:
            found.residuals[item] = np.hypot.reduce(abs(b - m @ x))


def _shorten_from_triangle(problem: Problem, found: Solution, item: int, reduced: Array) -> bool:
    """The same with R in place of M, for a fit whose rows are not at fault. Says whether that worked."""
    r, c = np.hsplit(reduced, [len(reduced)])
    graded = Graded.of(problem, r)
    x, doubtful, sensitive, _ = graded.solve(problem, c, is_given=False)
    if (
        doubtful
        or graded.rank != found.rank[item]
        or not _fits_as_well(problem, r, c, x, on_host(found.x[item]))
    ):
        return False
    found.x[item], found.sensitive[item] = x, sensitive
    return True


def _correct(problem: Problem, found: Solution, items: Array, gram: Gram, start: Array | None) -> None:
    found.x[items], converged = refined(problem.part(items), gram, True, start)
    found.doubtful[items] |= ~converged


def _spread(units: Array) -> Array:
    return np.asarray(units.max(axis=(1, 2)) / units.min(axis=(1, 2)))


def _drop_null_space(
    problem: Problem, found: Solution, items: Array, reduced: Array, null: Array, units: Array
) -> None:
    """`null` is for columns divided by `units`. Where those are uneven, x is the shortest in them instead."""
    n = reduced.shape[1]
    regular = rank.stacked(problem, reduced[..., :n], adjoint(null) * units, reduced[..., n:])
    basis = np.linalg.qr(null / units.swapaxes(1, 2))[0] * null.any(axis=1, keepdims=True)
    gram = Gram(
        regular.triangle, regular.contraction, basis * (_spread(units) <= _MOST_SPREAD)[:, None, None]
    )
    if problem.shortest:
        _correct(problem, found, items, gram, None)
    else:
        found.x[items] = gram.project(regular.x)


def _find_rank(problem: Problem, found: Solution, items: Array) -> tuple[Array, Array]:
    """Solves the deficient items. Gives those whose light rows may count, and those that it left too long."""
    reduced, n, tol = on_host(part(found.reduced, items)), problem.m.shape[2], problem.tol
    units = np.linalg.norm(reduced[..., :n], axis=1, keepdims=True)
    largest = units.max(axis=2, keepdims=True)
    units = np.where((units == 0) | (problem.cond is not None), np.where(largest == 0, 1, largest), units)
    values, vectors = rank.weakest(problem, reduced[..., :n] / units)
    dropped = values <= tol
    nullity, least = dropped.sum(axis=1), np.where(dropped, 1, values).min(axis=1)
    found.rank[items], found.plain[items] = n - nullity, nullity == 0
    null, weighted = (vectors * dropped[:, None])[..., : nullity.max()], least <= _FAINT
    found.doubtful[items] = (least <= rank.DOUBT * tol) & (problem.cond is None)
    found.trailing[items] = (nullity > 0) & (least <= np.sqrt(tol)) & (problem.cond is None)
    if len(own := np.flatnonzero(nullity)):
        _drop_null_space(problem, found, items[own], part(reduced, own), null[own], units[own])
        if problem.cond is None:
            noise = tol / least[own]
            weighted[own] = ~rank.holds_for_every_row(problem.part(items[own]), null[own], units[own], noise)
    spread = _spread(units)
    long = (nullity > 0) & ((spread > _MOST_SPREAD) | ((least <= _FAINT * spread) & (problem.cond is None)))
    if not problem.shortest and problem.m.shape[1] * n > _MANY_ENTRIES:
        for at in np.flatnonzero(long & ~weighted).tolist():
            long[at] = not _shorten_from_triangle(problem, found, int(items[at]), reduced[at])
    return items[weighted], items[long]


def _misfits(problem: Problem, x: Array) -> Array:
    """The norm of each column's residual."""
    left = np.empty(problem.b.shape, x.dtype)
    if problem.shortest:
        _core.fit_pass(problem.place, False, problem.m, None, x, problem.b, defect=left)
    else:
        _core.fit_pass(problem.place, False, problem.m, -x, problem.b, sum=left)
    return np.asarray(np.linalg.norm(left, axis=1))


def _keep_fit(problem: Problem, found: Solution, items: Array) -> None:
    """Vectors that are only just null in scaled units can spoil the fit, when taken out in the caller's."""
    own = problem.part(items)
    rival = solve(own._replace(cond=problem.tol))
    x = on_host(rival.x)
    misfit, least, most = (_misfits(own, each) for each in (on_host(found.x[items]), x, np.zeros_like(x)))
    if len(at := np.flatnonzero((misfit > _NOTABLY_WORSE * least + np.sqrt(problem.tol) * most).any(axis=1))):
        worse = items[at]
        found.x[worse], found.rank[worse], found.doubtful[worse] = x[at], rival.rank[at], True


def _underflowed(problem: Problem, found: Solution, items: Array) -> Array:
    """Those with a column that is zero in R but not in M."""
    at, columns = np.nonzero(~on_host(part(found.triangle, items)).any(axis=1))
    if not len(at):
        return at
    return np.unique(items[at[on_host(problem.m.swapaxes(1, 2)[items[at], columns]).any(axis=1)]])


def _solve_in_range(problem: Problem, found: Solution, items: Array) -> None:
    own = problem.part(items).on_host()
    finite_m, finite_b = np.isfinite(own.m).all(axis=(1, 2)), np.isfinite(own.b).all(axis=1, keepdims=True)
    found.finite_m[items], found.finite_b[items] = finite_m, finite_b.all(axis=(1, 2))
    found.plain[items] = False
    lost = items[~finite_m]
    found.x[lost], found.residuals[lost], found.reduced[lost], found.rank[lost] = np.nan, np.nan, np.nan, 0
    if not len(at := np.flatnonzero(finite_m)):
        return
    own, items, finite_b = own.part(at), items[at], finite_b[at]
    own = own._replace(b=np.where(finite_b, own.b, 0))

    m, columns = own.m, peak_exponents(own.m, 1)
    common = peak_exponents(m.reshape(len(m), -1, 1), 1)
    # One factor for all entries changes neither the rank nor which solution is shortest, if it loses none.
    uniform = ((abs(scaled(m, -common)) > 2.0 ** (1 - _core.fit_range)) | (m == 0)).all(axis=(1, 2))
    if problem.cond is not None:  # for which such light columns are zero, unless it is as tiny
        light = columns - common <= 1 - _core.fit_range
        m = np.where(light & (columns - common < np.log2(problem.cond)), 0, m)
        uniform = ~(light & (m != 0)).any(axis=(1, 2))
    columns = np.where(uniform[:, None, None], common, columns)
    before, after = (columns.swapaxes(1, 2), 0) if problem.shortest else (0, columns.swapaxes(1, 2))
    shifts = peak_exponents(own.b, 1, -before)
    again = solve(own._replace(m=scaled(m, -columns), b=scaled(own.b, -before - shifts)))
    again.x, again.residuals = scaled(again.x, shifts - after), scaled(again.residuals, shifts[:, 0])
    if len(long := np.flatnonzero(~again.plain & ~uniform)):
        _solve_by_grades(own, again, long, long)
    found.x[items] = np.where(finite_b, again.x, np.nan)
    found.residuals[items] = np.where(finite_b[:, 0], again.residuals, np.nan)
    found.triangle[items] = scaled(again.triangle, columns)
    found.rank[items], found.doubtful[items], found.sensitive[items] = (
        again.rank,
        again.doubtful,
        again.sensitive,
    )


def _mend(problem: Problem, found: Solution, full_rank: Array, accurate: Array) -> None:
    outside = np.isnan(found.error)
    if len(items := np.flatnonzero(~full_rank & ~outside)):
        outside[_underflowed(problem, found, items)] = True
    if len(items := np.flatnonzero(outside)):
        _solve_in_range(problem, found, items)
    weighted = long = items[:0]
    if len(items := np.flatnonzero(~full_rank & ~outside)):
        weighted, long = _find_rank(problem, found, items)
    if len(items := np.flatnonzero(found.plain & ~accurate)):
        gram = Gram(part(found.triangle, items), found.contraction[items])
        _correct(problem, found, items, gram, None if problem.shortest else on_host(part(found.x, items)))
    items = np.union1d(weighted, np.flatnonzero(found.doubtful & ~outside))
    if problem.cond is None and len(items) + len(long):
        _solve_by_grades(problem, found, items, long)
    if len(items := np.flatnonzero(found.trailing)):
        _keep_fit(problem, found, items)


def solve(problem: Problem) -> Solution:
    found = Solution(problem)
    condition = found.scaled_condition if problem.cond is None else found.condition
    full_rank, accurate = condition < 1 / (_MARGIN * problem.tol), found.error <= _allowed_error(problem)
    if not (full_rank & accurate).all():
        with np.errstate(all="ignore"):
            _mend(problem, found, full_rank, accurate)
    return found


def solve_again(problem: Problem, known: Solution) -> Array:
    """The x of another problem with the same M, and as accurate. Where it can, it makes no new QR."""
    peaks = abs(on_host(problem.b)).max(axis=1)
    if known.plain.all() and np.isfinite(peaks).all() and abs(np.frexp(peaks)[1]).max() < _core.fit_range:
        doubled = bool(known.condition.max() > _allowed_error(problem))
        x, converged = refined(problem, Gram(known.triangle, known.contraction), doubled)
        if converged.all():
            return np.asarray(x, like=home_of(problem.b)) if isinstance(x, np.ndarray) else x
    return solve(problem).x
