"""The native analysis and factors of a square matrix, as `src/sparse/square/square.h` describes them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arrays import Array, gaussian
from cusolvepy.sparse._engine import Fronts, Site, read_ordering
from cusolvepy.sparse._factors import (
    ILL_CONDITIONED,
    TOLERATED_ERROR,
    Exponents,
    Factors,
    Mode,
    describe_values,
)

_OUTCOME = np.dtype([("lifted", "f8"), ("failed", "f8"), ("asymmetry", "f8"), ("contraction", "f8")])
# The contraction of a singular matrix is about 1 or more, but is below c by a chance of about c. A
# backward-stable factorization shows such a matrix by its least singular value too, and so needs less.
_MOST_CONTRACTION, _MOST_STABLE_CONTRACTION = 1e-3, 0.1
# Up to this, a solve for another random vector gets a say: no x leaves a small residual with a singular M.
_MOST_PROBED_CONTRACTION, _MOST_PROBED_RESIDUAL = 0.25, 1e-4
# Rounding errors up to this many eps count as backward stable.
_MOST_GROWTH = 100


class Kind(IntEnum):
    """cs_square_kind. The names are those of the `method` argument."""

    CHOLESKY = 0
    LDL = 1
    LU = 2


class Lift(Enum):
    """The size to which smaller pivots of the scaled matrix are lifted, as a power of eps."""

    FINE = 1  # disturbs no more than rounding does, but a zero pivot makes the factors grow by 1 / eps
    USUAL = 0.5  # disturbs as much as the growth that it allows
    LARGER = 0.47  # three times that, to show what the lifts do to a determinant
    COARSE = 0.25  # for lifted pivots that act on each other, and so multiply their growths
    COARSEST = 0.15  # for a determinant, which can be corrected for the lifts but not for the growth


@dataclass(frozen=True, eq=False)
class SquarePlan:
    native: _core.SquarePlan
    entries: int
    flops: float
    ticks: int  # along its critical path


class SquareTree(Fronts):
    """The fronts of a canonical square pattern, for LU or else for both symmetric kinds.

    `matched` has each column's row, and `row_order` the rows by position.
    """

    def __init__(
        self, indptr: Array, indices: Array, ordering: str | ArrayLike, symmetric: bool, matched: Array | None
    ) -> None:
        method, self.order = read_ordering(ordering, indptr.size - 1)
        self.symmetric, self.matched, self.row_order = symmetric, matched, np.empty_like(self.order)
        self.native = _core.square_tree(
            indptr, indices, method, symmetric, matched, self.order, self.row_order
        )
        self.order.flags.writeable = False
        self._plans: dict[Kind, SquarePlan] = {}

    def plan(self, kind: Kind) -> SquarePlan:
        if kind not in self._plans:
            native = _core.SquarePlan(self.native, kind)
            self._plans.setdefault(kind, SquarePlan(native, *native.counts()))
        return self._plans[kind]


class Recipe(NamedTuple):
    """All that decides a factorization, but for the values."""

    kind: Kind
    tree: SquareTree
    transposes: bool = False  # LDL of a complex symmetric matrix
    exponents: Exponents | None = None  # where the device's scaling starts
    lift: Lift = Lift.USUAL

    @property
    def plan(self) -> SquarePlan:
        return self.tree.plan(self.kind)


class Pivots(NamedTuple):
    """By item, and then by position for the first two."""

    values: Array
    exchange: Array
    exponents: Exponents


class Eliminated(Factors):
    """A stack of values, factored by one recipe. `outcomes` has a cs_square_outcome for each item.

    `stable` marks the items whose contraction is no more than rounding and their conditioning explain.
    """

    def __init__(self, recipe: Recipe, site: Site, values: Array, critical: float) -> None:
        items, n, eps = len(values), recipe.tree.order.size, float(np.finfo(values.dtype).eps)
        self.recipe, self.method, self.nnz = recipe, recipe.kind.name.lower(), recipe.plan.entries
        transposes = recipe.transposes and values.dtype.kind == "c"
        self.is_hermitian = recipe.kind is not Kind.LU and not transposes
        starts = recipe.exponents and site.starts(recipe.tree, recipe.exponents, items)
        given = describe_values(values, None, starts, True, critical)
        self.outcomes = outcomes = np.zeros(items, _OUTCOME)
        native = site.factor(recipe.plan, given, transposes, eps**recipe.lift.value, outcomes.view(float))
        super().__init__((n, n), values.dtype, native)

        contraction = outcomes["contraction"]
        self.stable = contraction <= _MOST_GROWTH * eps * n**0.5 / self.smallest.clip(eps * eps, 1)
        if recipe.lift is not Lift.FINE:
            self.stable &= outcomes["lifted"] == 0
        most = np.where(self.stable, _MOST_STABLE_CONTRACTION, _MOST_CONTRACTION)
        self.sound = (contraction <= most) & (outcomes["failed"] < 0)
        if not self.sound.all():
            hopeful = (contraction <= _MOST_PROBED_CONTRACTION) & (outcomes["failed"] < 0)
            if (hopeful := hopeful & ~self.sound & (self.smallest > ILL_CONDITIONED * eps)).any():
                self.sound |= hopeful & (self._probe() <= _MOST_PROBED_RESIDUAL)

    @property
    def accurate(self) -> Array:
        """By item: as far as its conditioning allows, and within the tolerated error."""
        return np.asarray(self.stable & (self.outcomes["contraction"] <= TOLERATED_ERROR))

    def _probe(self) -> Array:
        n = self.shape[0]
        b = np.broadcast_to(gaussian(n, 1).astype(self.dtype), (self.outcomes.size, n, 1))
        return self.apply(Mode.LEAST_SQUARES, b, scaled=True, norms=True).verdicts["residual_norm"][:, 0]

    def pivots(self) -> Pivots:
        shape = self.outcomes.size, self.shape[0], 1
        values, (exchange, rows, columns) = np.empty(shape, self.dtype), np.empty((3, *shape), np.int32)
        self.recipe.plan.native.read_pivots(self.native, values, exchange, rows, columns)
        return Pivots(values[..., 0], exchange[..., 0], Exponents(rows[..., 0], columns[..., 0]))
