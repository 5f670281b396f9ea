"""QR of any tree: with dense rows the steps of `src/sparse/qr/border.h`, and what follows if they fail.

The factors need not be backward stable, so each is measured, and the judge is told.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from cusolvepy import _core
from cusolvepy._arrays import Array, gaussian, widened
from cusolvepy.sparse._dense_rows import without_rows
from cusolvepy.sparse._engine import Plan, QRFactors, Site, Tree
from cusolvepy.sparse._entries import Entries, Scaling
from cusolvepy.sparse._factors import DOUBLE_EPS, ILL_CONDITIONED, SINGULAR, Exponents, Mode
from cusolvepy.sparse._mixer import Mixer, Revival, commonest, orthonormalize, revive

_MOST_CONTRACTION = 0.25  # as in the judge
_NULL_ROUNDS = 16
_STABLE = 1000  # in eps: a backward error that factors with the full fill would hardly better
_WEAK = DOUBLE_EPS ** (1 / 3)  # a singular value of the other rows that is worth a lift


class Lifts(NamedTuple):
    columns: Array = np.empty(0, np.int32)
    weights: Array = np.empty(0)


class BorderedFactors(QRFactors):
    """Of the whole M. A column is dead among the other rows within `limit`, and stays so within `tol`.

    R is that of the other rows. The Gram matrix has the log-determinant of RᴴR plus `logdet_shift`, and both
    that and `variance_shift` are subject to the relative `error`.
    """

    def __init__(
        self,
        tree: Tree,
        site: Site,
        values: Array,
        damp: Array | None,
        limit: float,
        lifts: Lifts,
        **options: Any,
    ) -> None:
        self._limit, self._lifts, self._critical = limit, lifts, options["critical"]
        self.contraction = np.empty(len(values))
        self.dropped = 0.0  # the most that was left of a column that died among the other rows
        self._proven = np.zeros(len(values), bool)
        super().__init__(tree, site, values, damp, **options)
        eps = float(np.finfo(self.dtype).eps)
        with np.errstate(invalid="ignore"):
            stable = (self.smallest > 0) & (self.contraction * self.smallest <= _STABLE * eps)
            surely = self.smallest * (1 + self.contraction)  # from above, however poor the factors
        weak = surely <= self._critical
        flaws = np.where(stable | weak | self._proven | (self.contraction <= eps**0.5), 0, self.contraction)
        self.flaw = float(flaws.max())  # the worst contraction that other factors might better
        self.smallest = np.where(
            weak & ~stable, surely, np.where(flaws <= _MOST_CONTRACTION, self.smallest, 0)
        )
        if self._critical:  # factors that do not contract cannot show that M is regular
            np.minimum(
                self.smallest, self._critical, out=self.smallest, where=self.contraction > _MOST_CONTRACTION
            )
        self.error = self.contraction

    def _factor(self, site: Site, plan: Plan, given: tuple[Any, ...], tol: float) -> _core.Factors:
        items, dtype, dense_rows = len(self.left), given[0].dtype, self.tree.dense_rows.size
        columns, weights = self._lifts
        width = dense_rows + columns.size
        weights = np.tile(weights.astype(dtype)[:, None], (items, 1, 1))
        self.left[0, 0] = -1  # which stays if no column is dead
        native = site.factor(plan, given, self._limit, self.left, columns, weights)
        dead = np.empty(0, np.int32)
        if self.left[0, 0] < 0:
            self.left = np.broadcast_to(np.inf, self.left.shape)
        else:
            dead = np.flatnonzero((self.left <= self._limit).any(axis=0)).astype(np.int32)
        rows = np.empty((items, dead.size, width), dtype)
        if dead.size:
            plan.native.read_rows(native, dead, rows)

        def turn(by: Array | None) -> Array:
            gram = np.empty((items, width, width), dtype)
            plan.native.turn(native, by, gram)
            return gram

        with np.errstate(all="ignore"):
            basis = orthonormalize(turn, dtype)
            revivals, broken = self._revive(dead, rows @ basis.whole, tol)
            revived = commonest([one.chosen for one in revivals.values()], dense_rows)
            for item, one in list(revivals.items()):
                revivals[item] = one._replace(chosen=np.searchsorted(revived, one.chosen))
                if not np.isin(one.chosen, revived).all():
                    broken[item] = True
                    del revivals[item]
            self._mixer = Mixer(basis, dense_rows, revivals, revived.size)
            mixer = np.where(broken[:, None, None], np.nan, self._mixer.matrix).astype(dtype)
        live = None
        if revived.size:
            live = np.ones(self.left.shape)
            live[:, self.tree.order[dead], 0] = self.left[:, dead, 0] > tol
        plan.native.finish(
            native, revived.astype(np.int32), mixer, live, self._critical, self.contraction[:, None, None]
        )
        self._plan, self.logdet_shift = plan, self._mixer.logdet
        return native

    def _revive(self, dead: Array, rows: Array, tol: float) -> tuple[dict[int, Revival], Array]:
        """Brings `left` up to date. The second result marks the items that lack a column they need."""
        left, revivals, broken = self.left[..., 0], {}, np.zeros(len(rows), bool)
        is_dead = left[:, dead] <= self._limit
        for item in np.flatnonzero(is_dead.any(axis=1)).tolist():
            own = dead[is_dead[item]]
            self.dropped = max(self.dropped, left[item, own].max())
            found = revive(rows[item, is_dead[item]], left[item, own], self.tree.dense_rows.size, tol)
            left[item, own] = np.minimum(found.left, tol)
            left[item, own[found.chosen]] = found.left[found.chosen]
            revivals[item] = found._replace(chosen=own[found.chosen])
            if tol < 0 and found.chosen.size < own.size:
                broken[item] = True
                self._proven[item] = np.delete(found.left, found.chosen).min() <= _singular(self._critical)
        return revivals, broken

    def seek_null_vector(self, values: Array, damp: Array | None = None) -> None:
        """For one matrix, whose `values` and `damp` are scaled, where the contraction leaves a doubt.

        Factors of a singular matrix may give a `smallest` as large as their own errors or, with lifts, act as
        its pseudo-inverse. But corrections shrink all except a null vector, whose image bounds `smallest`.
        """
        is_doubted = self.flaw or self.contraction[0] > _MOST_CONTRACTION
        if not is_doubted or self.smallest[0] <= _singular(self._critical):
            return
        entries = Entries.of(self.shape[1], self.tree.indptr, self.tree.indices, values)
        matrix, rows = (entries if damp is None else entries.over(damp)).sparse(), entries.rows
        solve = partial(self.apply, Mode.LEAST_SQUARES, scaled=True, plain=True)
        vector = solve(gaussian(rows, 1).astype(self.dtype)).x
        with np.errstate(all="ignore"):
            for _ in range(_NULL_ROUNDS):
                vector /= np.linalg.norm(vector)
                image = matrix @ vector
                self.smallest = np.fmin(self.smallest, np.linalg.norm(image))
                if self.smallest[0] <= _singular(self._critical):
                    break
                vector -= solve(image[:rows]).x
        if self.smallest[0] <= self._critical:
            self.flaw = 0.0
        elif (damp is None or not damp.any()) and (left := float(np.linalg.norm(vector))) > _MOST_CONTRACTION:
            self.flaw, self.smallest[0] = left, 0

    def variance_shift(self) -> Array:
        items, n, rank = len(self.left), self.shape[1], self._mixer.inverse.shape[-1]
        spread, exponents = np.empty((items, n, rank), self.dtype), np.empty((items, n, 1), np.int32)
        self._plan.native.spread(self.native, np.tile(np.eye(rank, dtype=self.dtype), (items, 1, 1)), spread)
        self.native.read_diagonal(np.empty((items, n, 1), self.dtype), exponents)
        by_column = np.empty((items, n), np.int32)
        by_column[:, self.tree.order] = exponents[..., 0]
        with np.errstate(all="ignore"):
            return np.asarray(np.ldexp(self._mixer.variance_shift(spread), 2 * by_column))


def _singular(critical: float) -> float:
    return critical * SINGULAR / ILL_CONDITIONED


def _find_lifts(tree: Tree, site: Site, values: Array, damp: Array, tol: float) -> Lifts:
    """The columns on which the weak directions of the other rows lean most, with their norms there."""
    rest, n = tree.rest or tree, tree.shape[1]
    values = without_rows(tree.dense_rows, tree.indptr, values)[1]
    stacked = Entries.of(n, rest.indptr, rest.indices, values).over(damp)
    exponents, weak = stacked.exponents(Scaling.COLUMNS), max(_WEAK, tol)
    scaled, used = stacked.scaled(exponents).values, np.bincount(stacked.indices, stacked.values != 0, n) > 0
    # A little damping bounds the inverse.
    floor = np.where(used, np.hypot(scaled[values.size :].real, _WEAK**2), 1)
    factors = QRFactors(rest, site, scaled[None, : values.size], floor, exponents=exponents)
    basis = np.random.default_rng(0).standard_normal((n, tree.dense_rows.size)).astype(scaled.dtype)
    for _ in range(3):
        basis, growth, _ = scipy.linalg.svd(
            factors.apply(Mode.GRAM, basis, scaled=True).x, full_matrices=False
        )
    count = np.count_nonzero(growth * weak**2 >= 1)
    columns = (
        scipy.linalg.qr(basis[:, :count].T, mode="r", pivoting=True)[1][:count] if count else Lifts().columns
    )
    return Lifts(columns.astype(np.int32), np.ldexp(1.0, -exponents.columns[columns]))


def _with_lifts(
    tree: Tree, site: Site, values: Array, damp: Array | None, left: Array, weak: float = 0, **options: Any
) -> BorderedFactors:
    """For one matrix in double precision. The columns that have no more than `tol` `left` are kept out."""
    tol, n = options["tol"], tree.shape[1]
    entries = Entries.of(n, tree.indptr, tree.indices, values[0])
    entries = entries if damp is None else entries.over(damp.reshape(n))
    if options["exponents"] is None:
        exponents = entries.exponents(Scaling.ROWS if options["scales_rows"] else Scaling.COLUMNS)
        entries, options["exponents"] = entries.scaled(exponents), exponents
    dead = (left[0, :, 0] <= tol) & (tol >= 0)
    kept = np.where(np.isin(entries.indices, tree.order[dead]), 0, entries.values)
    values, diagonal = np.split(kept, [tree.indices.size])
    lifts = _find_lifts(tree, site, values, np.zeros(n) if damp is None else diagonal.real, max(tol, weak))
    damp = None if damp is None else diagonal.real
    factors = BorderedFactors(tree, site, values[None], damp, max(tol, 0), lifts, **options)
    factors.seek_null_vector(values, damp)
    factors.left = np.where(dead[:, None], left, factors.left)
    return factors


def lifted_qr(tree: Tree, site: Site, values: Array, damp: Array | None) -> BorderedFactors:
    """For one matrix of full rank in double precision. Its weakest directions among the other rows are lifted
    however strong they are, so that the dense rows have little to take back from the inverse of R."""
    options: dict[str, Any] = {"exponents": None, "scales_rows": False, "tol": -1, "critical": 0}
    return _with_lifts(tree, site, values, damp, np.ones((1, tree.shape[1], 1)), 1, **options)


def factor_qr(
    tree: Tree,
    site: Site,
    values: Array,
    damp: Array | None = None,
    *,
    exponents: Exponents | None = None,
    scales_rows: bool = False,
    tol: float = -1,
    critical: float = 0,
) -> QRFactors:
    """As `QRFactors`. With neither `tol` nor `critical`, the caller vouches for the rank.

    An item that is badly served has a `smallest` of 0, so that it comes again alone, in double precision.
    Then it gets lifts, and last the full fill.
    """
    options: dict[str, Any] = {
        "exponents": exponents,
        "scales_rows": scales_rows,
        "tol": tol,
        "critical": critical,
    }
    if tree.rest is None:
        return QRFactors(tree, site, values, damp, **options)

    def within(limit: float) -> BorderedFactors:
        return BorderedFactors(tree, site, values, damp, limit, Lifts(), **options)

    if tol < 0 and not critical:
        return within(0)
    # Dropping so much of a column costs as many digits as dividing by it.
    root = float(np.finfo(values.dtype).eps) ** 0.5
    best: Callable[[], BorderedFactors] = partial(within, root if tol < 0 else tol)
    factors = best()
    later: list[Callable[[], BorderedFactors]] = []
    if tol < 0 and factors.dropped > _singular(critical):  # heavy dense rows make the others small
        later.append(partial(within, root * factors.dropped))
    is_last = len(values) == 1 and values.dtype == widened(values.dtype)
    if is_last:
        later.append(partial(_with_lifts, tree, site, values, damp, factors.left, **options))
    least = factors.flaw
    for following in later:
        if not factors.flaw:
            break
        del factors  # so that two are not held at once
        factors = following()
        if factors.flaw < least:
            best, least = following, factors.flaw
    if least > _MOST_CONTRACTION and is_last and not tree.whole().plan(damp is not None).deficient:
        del factors
        return QRFactors(tree.whole(), site, values, damp, **options)
    if factors.flaw == least:
        return factors
    del factors
    return best()
