"""The ladder for entries of an inverse, which is the same for square matrices and for Gram matrices.

The recurrence comes first. It can lose digits that solves keep, so each entry has an estimate of its error.
Items that fall short are taken to double precision, and then the columns that still do are solved for, or
are taken from other factors.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cusolvepy._arrays import Array, DType, widened
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy._trouble import warn_ill_conditioned
from cusolvepy.sparse._elimination.invariants import unavailable
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._factors import DOUBLE_EPS, TOLERATED_ERROR
from cusolvepy.sparse._fitting.recurrence import Wanted, home_at
from cusolvepy.sparse._ladder import locate

# An error of so many times eps times the condition number is as little as any method leaves.
_LEAST_ERROR = 100
# The work of solves, as columns times the entries that each visits. A core does about 1e9 in a second, and a
# GPU 1e11. The first is spent on any digit, and the others to save the answer.
CHEAP_WORK, _MOST_HOST_WORK, _MOST_GPU_WORK = 1e8, 1e11, 3e12
_LITTLE_WORK = 1e6  # for each item of a stack, however many there are
_SHARES = 0.25, 0.5, 1  # of the most, to reach a fair error, one halfway to the tolerated one, and that
_WORTH_FACTORING = 0.01  # likewise: more than this is first tried with other factors
_BLOCK_ELEMENTS, _LEAST_BLOCK = 1 << 22, 16


def _aim(eps: float, smallest: Array) -> Array:
    return np.asarray(np.minimum(_LEAST_ERROR * eps / smallest.clip(eps, 1), TOLERATED_ERROR))


def fair_error(eps: float, smallest: Array) -> Array:
    """One that is not worth much work to better, for matrices with those least singular values."""
    return np.asarray(np.maximum(_aim(eps, smallest), eps ** (2 / 3)))


def most_work(site: Site) -> float:
    return _MOST_GPU_WORK if home_at(site) else _MOST_HOST_WORK


def blocks(columns: Array, elements: int) -> Iterator[Array]:
    """Some columns, cut for dense blocks with so many elements to a column."""
    width = max(_LEAST_BLOCK, _BLOCK_ELEMENTS // max(elements, 1))
    return (columns[low : low + width] for low in range(0, columns.size, width))


def unit_vectors(items: int, n: int, columns: Array, dtype: DType, site: Site | None = None) -> Array:
    """Those columns of the identity for each item, on the host or else at the site."""
    units = np.zeros((n, columns.size), dtype, like=home_at(site) if site else None)
    units[columns, np.arange(columns.size)] = 1
    return np.broadcast_to(units, (items, *units.shape))


def pick(x: Array, rows: Array, columns: Array) -> Array:
    """On the host, those entries of each item."""
    return on_host(x.transpose(1, 2, 0)[rows, columns]).T


def not_a_number(dtype: DType) -> complex:
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


class Estimate(NamedTuple):
    """`values` is by item and entry. So are the relative `errors`, unless they have one column for all."""

    values: Array
    errors: Array

    def worst(self) -> Array:
        return np.asarray(np.nan_to_num(self.errors.max(axis=1), nan=np.inf, posinf=np.inf))

    def without(self, entries: Array) -> Estimate:
        """Where nothing is known of those entries."""
        if not entries.size:
            return self
        errors = np.array(np.broadcast_to(self.errors, self.values.shape))
        errors[:, entries] = np.inf
        return Estimate(self.values, errors)


class _Shortage:
    """Goes around a way that may be done without. Should no other serve, want of memory is the cause."""

    cause = ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, MemoryError):
            self.cause = str(error) or "out of memory"
        return isinstance(error, MemoryError)


class Inverse(ABC):
    """A stack of matrices in one dtype, of whose inverses some entries are wanted.

    `smallest` has their least singular values, and `solve_work` is the entries that one solve visits.
    """

    wanted: Wanted
    site: Site
    dtype: DType
    smallest: Array
    solve_work: int

    @cached_property
    def if_room(self) -> _Shortage:
        return _Shortage()

    def missing(self) -> Estimate:
        items = self.smallest.size
        return Estimate(np.zeros((items, self.wanted.count), self.dtype), np.full((items, 1), np.inf))

    @abstractmethod
    def estimate(self, aim: Array) -> Estimate:
        """From the factors in hand. An error within an item's `aim` needs no closer look."""

    @abstractmethod
    def alternatives(self, aim: Array) -> Iterator[Estimate]:
        """For one item in double precision, from other factors."""

    @abstractmethod
    def part(self, items: Array) -> Self:
        """Those items, factored again in double precision."""

    @abstractmethod
    def solve_for(self, columns: Array, rows: Array, places: Array) -> Estimate:
        """The entries in `rows` and in `columns[places]`, on the host, with one error for each item."""

    @abstractmethod
    def obstacle(self) -> str:
        """Why the recurrence does not serve one item."""


class _UnaffordableError(Exception):
    def __init__(self, item: int, cause: str) -> None:
        self.item, self.cause = item, cause


def _is_cheap(inverse: Inverse, columns: int) -> bool:
    return columns * inverse.solve_work <= max(CHEAP_WORK / inverse.smallest.size, _LITTLE_WORK)


def _suspects(inverse: Inverse, found: Estimate, bound: Array | float) -> Array:
    """The columns with an entry that misses the bound in any item."""
    columns = inverse.wanted.places[1]
    missing = np.broadcast_to((~(found.errors <= np.reshape(bound, (-1, 1)))).any(axis=0), columns.shape)
    return np.flatnonzero(np.bincount(columns[missing], minlength=inverse.wanted.n))


def _mended(inverse: Inverse, found: Estimate, suspects: Array) -> Estimate:
    values, (rows, columns) = np.array(on_host(found.values)), inverse.wanted.places
    errors = np.array(np.broadcast_to(found.errors, values.shape))
    order = np.argsort(columns, kind="stable")
    order = order[np.isin(columns[order], suspects)]
    ascending = columns[order]
    for block in blocks(suspects, len(values) * inverse.wanted.n):
        own = order[np.searchsorted(ascending, block[0]) : np.searchsorted(ascending, block[-1], "right")]
        values[:, own], errors[:, own] = inverse.solve_for(
            block, rows[own], np.searchsorted(block, columns[own])
        )
    return Estimate(values, errors)


def _alone(inverse: Inverse, found: Estimate, aim: Array, fair: float, item: int) -> Estimate:
    """For one large matrix, where digits beyond `fair` are not worth many solves."""

    def work(estimate: Estimate) -> int:
        return _suspects(inverse, estimate, fair).size * inverse.solve_work

    others, most = inverse.alternatives(aim), most_work(inverse.site)
    while work(found) > _WORTH_FACTORING * most and (other := next(others, None)):
        found = min(found, other, key=lambda estimate: (work(estimate), estimate.worst()[0]))
    inherent = _LEAST_ERROR * DOUBLE_EPS / max(inverse.smallest[0], _LEAST_ERROR * DOUBLE_EPS)
    bounds = fair, (fair * TOLERATED_ERROR) ** 0.5, max(TOLERATED_ERROR, inherent)
    for bound, share in zip(bounds, _SHARES, strict=True):
        suspects = _suspects(inverse, found, bound)
        if suspects.size * inverse.solve_work <= share * most:
            return _mended(inverse, found, suspects) if suspects.size else found
    if inverse.if_room.cause:
        raise MemoryError(f"{inverse.if_room.cause}. No smaller factorization can be inverted accurately")
    raise _UnaffordableError(
        item, f"{inverse.obstacle()}, and solving for {suspects.size:,} columns instead would take too long"
    )


def _climb(inverse: Inverse, aim: Array, fair: Array, items: Array) -> tuple[Array, Array]:
    """The values, and each item's error. An item whose aim is infinite is left as it comes."""
    found = inverse.estimate(aim)
    values, worst = found.values, found.worst()
    short = worst > aim
    if not short.any():
        return values, worst
    groups = [np.flatnonzero(short)]
    if short.all() and inverse.dtype == widened(inverse.dtype):
        suspects = _suspects(inverse, found, -1 if _is_cheap(inverse, inverse.wanted.n) else aim)
        if _is_cheap(inverse, suspects.size):
            found = _mended(inverse, found, suspects)
            return found.values, found.worst()
        if short.size == 1:
            found = _alone(inverse, found, aim, float(fair[0]), int(items[0]))
            return found.values, found.worst()
        groups = list(np.flatnonzero(worst > fair)[:, None])
    for group in groups:
        own, worst[group] = _climb(inverse.part(group), aim[group], fair[group], items[group])
        own = own if home_of(values) else on_host(own)
        with np.errstate(over="ignore", under="ignore"):
            values[group] = own.astype(values.dtype, copy=False)
    return values, worst


def warn_if_rough(what: str, errors: Array, finite: Array, stacked: bool) -> None:
    for chosen, cause in (
        (~finite, "it overflowed"),
        (finite & (errors > TOLERATED_ERROR), "errors as small as the rounding of the data could spoil it"),
    ):
        if chosen.any():
            where, indices = locate(chosen, stacked)
            warn_ill_conditioned(f"the {what}{where} may not be accurate: {cause}", indices)


def invert(inverse: Inverse, skipped: Array, what: str, stacked: bool) -> Array:
    """By item and entry, on the host or a GPU. The `skipped` items are NaN."""
    eps = float(np.finfo(inverse.dtype).eps)
    aim = np.where(skipped, np.inf, _aim(eps, inverse.smallest))
    try:
        values, errors = _climb(inverse, aim, fair_error(eps, inverse.smallest), np.arange(aim.size))
    except _UnaffordableError as error:
        raise unavailable(what, np.arange(aim.size) == error.item, stacked, error.cause) from None
    if skipped.any():
        values[skipped] = not_a_number(values.dtype)
    warn_if_rough(what, np.where(skipped, 0, errors), is_finite(values, 1) | skipped, stacked)
    return values
