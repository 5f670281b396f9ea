"""Trees and plans on the host, their tables on a device, and the QR of `src/sparse/qr/qr.h`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._gpu.array import Home
from cusolvepy._gpu.selection import KeptTables
from cusolvepy._runtime.devices import HOST, Place
from cusolvepy.sparse._dense_rows import are_singletons, cost_of, find_dense_rows, suspect_rows, without_rows
from cusolvepy.sparse._factors import Exponents, Factors, describe_values

_METHODS = ("auto", "amd", "nd", "natural")
_GIVEN = len(_METHODS)
_PICTURE_SIDE = 64  # CS_MOST_PICTURE_SIDE
# Damping undoes singletons, and then needs an ordering of its own. So as a rule they are used only if they
# take away a row of at least this length, whose fill would cost milliseconds.
LONG_ROW = 256


@dataclass(frozen=True, eq=False)
class Plan:
    native: _core.QRPlan
    deficient: bool
    flops: float
    ticks: int  # along its critical path
    q_entries: int


class AnyPlan(Protocol):
    @property
    def native(self) -> Any: ...


def is_free(ordering: str | ArrayLike) -> bool:
    """Whether it leaves the order to us."""
    return isinstance(ordering, str) and ordering != "natural"


def read_ordering(ordering: str | ArrayLike, count: int) -> tuple[int, NDArray[np.int32]]:
    if isinstance(ordering, str):
        if ordering not in _METHODS:
            raise ValueError(f"ordering must be one of {_METHODS} or a permutation, not {ordering!r}")
        return _METHODS.index(ordering), np.empty(count, np.int32)
    given = np.asarray(ordering)
    if given.shape != (count,) or (count and given.dtype.kind not in "iu"):
        raise ValueError(
            f"ordering must be a permutation of {count} integers, not {given.dtype} of shape {given.shape}"
        )
    if count and (given.min() < 0 or given.max() >= count):
        raise ValueError(f"ordering must be a permutation of 0 to {count - 1}")
    return _GIVEN, given.astype(np.int32)


class Fronts:
    """A native tree, of any method. `order` has the columns by position."""

    native: _core.Tree
    order: NDArray[np.int32]

    def elimination_order(self) -> NDArray[np.int32]:
        order = np.empty(self.order.size, np.int32)
        self.native.elimination_order(order)
        return order

    def picture(self) -> Array:
        """Which squares of a coarse grid over R hold an entry."""
        lines = np.empty(min(self.order.size, _PICTURE_SIDE), np.int64)
        self.native.picture(lines)
        return (lines[:, None] >> np.arange(lines.size) & 1).astype(bool)


class Tree(Fronts):
    """The fronts of a canonical pattern, with its plans, which are made on first use.

    With the `elimination_order` of an earlier tree, it is that tree again, and `ordering` is not run.
    Singletons are used if they take away a row of `long_row` entries, and never if that is 0.
    Unless `sets_aside` is false, the fronts are those of the `rest`, in which the `dense_rows` are empty.
    """

    def __init__(
        self,
        cols: int,
        indptr: Array,
        indices: Array,
        ordering: str | ArrayLike,
        *,
        line: str = "row",
        long_row: int = LONG_ROW,
        elimination_order: Array | None = None,
        sets_aside: bool = True,
    ) -> None:
        self.shape = indptr.size - 1, cols
        self.indptr, self.indices = indptr.astype(np.int64, copy=False), indices.astype(np.int32, copy=False)
        self.line = line  # what the caller calls a row of M
        self._ordering = ordering
        self._whole: Tree | None = None
        self._unpeeled: Tree | None = None
        self._plans: dict[bool, Plan] = {}
        long_row = long_row if is_free(ordering) else 0
        self.dense_rows: Array = np.empty(0, np.intp)
        self.rest: Tree | None = None
        if sets_aside:
            self._set_aside(elimination_order, peels=long_row > 0)
        if self.rest:
            self.native, self.order = self.rest.native, self.rest.order
        else:
            given = ordering if elimination_order is None else elimination_order
            method, self.order = read_ordering(given, cols)
            self.native = _core.Tree(self.indptr, self.indices, method, long_row, self.order)
        if sets_aside:
            self._try_suspects(elimination_order)
        self.nnz_r, self._singletons = self.native.counts()
        self.order.flags.writeable = False

    def _set_aside(self, elimination_order: Array | None, *, peels: bool) -> None:
        cols, pattern = self.shape[1], (self.indptr, self.indices)
        rows = find_dense_rows(cols, *pattern)
        if not rows.size:
            return
        rest = without_rows(rows, *pattern)
        if not (peels and are_singletons(rows, cols, *pattern, rest[1])):
            self.dense_rows, self.rest = rows, self._like(rest, elimination_order)

    def _try_suspects(self, elimination_order: Array | None) -> None:
        cols = self.shape[1]
        cost = cost_of(cols, self.dense_rows, self.native.counts()[0])
        rows = suspect_rows(cols, self.indptr, cost)
        if rows.size > self.dense_rows.size:
            rest = self._like(without_rows(rows, self.indptr, self.indices), elimination_order)
            if 2 * cost_of(cols, rows, rest.nnz_r) <= cost:
                self.dense_rows, self.rest, self.native, self.order = rows, rest, rest.native, rest.order

    def _like(
        self,
        pattern: tuple[Array, Array],
        elimination_order: Array | None = None,
        *,
        sets_aside: bool = False,
    ) -> Tree:
        """Of that pattern, by the same ordering and with no singletons."""
        return Tree(
            self.shape[1],
            *pattern,
            self._ordering,
            line=self.line,
            long_row=0,
            elimination_order=elimination_order,
            sets_aside=sets_aside,
        )

    def for_damping(self) -> Tree:
        """The tree to use with damping or dead columns, which leave no singletons."""
        if self._singletons and self._unpeeled is None:
            self._unpeeled = self._like((self.indptr, self.indices), sets_aside=True)
        return self._unpeeled or self

    def whole(self) -> Tree:
        """The tree with the fill of the dense rows."""
        if self.rest and self._whole is None:
            self._whole = self._like((self.indptr, self.indices))
        return self._whole or self

    def plan(self, damped: bool) -> Plan:
        if damped not in self._plans:
            native = _core.QRPlan(self.native, damped, *[(self.indptr, self.indices)] * bool(self.rest))
            self._plans.setdefault(damped, Plan(native, *native.counts()))
        return self._plans[damped]

    def usable_plan(self, damped: bool) -> Plan:
        plan = self.plan(damped)
        return self.for_damping().plan(True) if plan.deficient else plan

    def blame(self) -> str:
        """Names the row whose fill is a good part of R, if there is one."""
        lengths = np.diff((self.rest or self).indptr)
        longest = int(lengths.max(initial=0))
        fill = longest * (longest + 1) // 2
        if 4 * fill < self.nnz_r or fill < 10 * self.indices.size:
            return ""
        return (
            f". The cause is {self.line} {lengths.argmax()}, whose {longest} entries put {fill} in R "
            "under any ordering"
        )


class Site:
    """A device, with the tables that have been put there. They stay for as long as their sources live."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.tables: KeptTables = WeakKeyDictionary()
        self._residents: WeakKeyDictionary[AnyPlan, _core.Resident] = WeakKeyDictionary()
        self._starts: WeakKeyDictionary[Fronts, tuple[Exponents, list[Any]]] = WeakKeyDictionary()

    @property
    def nbytes(self) -> int:
        """Of the selections' tables and the exponents. Factors count their plan's."""
        kept: list[Any] = [
            tables for by_stride in list(self.tables.values()) for tables in list(by_stride.values())
        ]
        kept += [parts for _, parts in list(self._starts.values())]
        return sum(
            table.size * table.dtype.itemsize for tables in kept for table in tables if table is not None
        )

    def starts(self, tree: Fronts, exponents: Exponents, items: int) -> Exponents:
        """The exponents on the device, for each of so many items. The last ones of each tree stay there."""
        source, parts = self._starts.get(tree, (None, list(exponents)))
        if self.place[0] is not HOST[0] and source is not exponents:
            parts = [Home(self.place, None).asarray(part) for part in exponents]
            self._starts[tree] = exponents, parts
        return Exponents(*(np.broadcast_to(part.reshape(-1, 1), (items, part.size, 1)) for part in parts))

    def factor(self, plan: AnyPlan, *arguments: Any) -> _core.Factors:
        """The `arguments` are the plan's own."""
        resident = self._residents.get(plan)
        factors: _core.Factors = plan.native.factor(self.place, resident, *arguments)
        if resident is None:
            self._residents[plan] = _core.Resident(factors)
        return factors


class QRFactors(Factors):
    """QR of a stack of M, each with diag(`damp`) beneath it if that is given.

    With damping, `left` is by position in `tree` the scaled norm that was left of each column, which is dead
    within `tol`. The tree has no dense rows: `_border.factor_qr` serves any.
    """

    # For factors with dense rows.
    logdet_shift: Array | float = 0.0
    error: Array | float = 0.0

    def __init__(
        self,
        tree: Tree,
        site: Site,
        values: Array,
        damp: Array | None = None,
        *,
        exponents: Exponents | None = None,
        scales_rows: bool = False,
        tol: float = -1,
        critical: float = 0,
    ) -> None:
        self.tree, self.nnz = tree, tree.nnz_r
        self.left = np.empty((len(values), 0 if damp is None and not tree.rest else tree.shape[1], 1))
        plan, given = (
            tree.plan(damp is not None),
            describe_values(values, damp, exponents, scales_rows, critical),
        )
        try:
            native = self._factor(site, plan, given, tol)
        except MemoryError as error:
            raise MemoryError(f"{error}{tree.blame()}") from None
        super().__init__(tree.shape, values.dtype, native)

    def _factor(self, site: Site, plan: Plan, given: tuple[Any, ...], tol: float) -> _core.Factors:
        return site.factor(plan, given, tol, self.left)

    def variance_shift(self) -> Array | float:
        """What dense rows add to the diagonal of (RᴴR)⁻¹, by item and column, in the caller's units."""
        return 0.0
