"""The caller's matrix A in terms of the matrix M that is factored, which is Aᴴ where A is wide."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import as_array, require_reachable
from cusolvepy._arrays import Array, working_dtype
from cusolvepy._device_array import home_of, is_finite, on_host
from cusolvepy._devices import Place
from cusolvepy.sparse._engine import LONG_ROW, Tree
from cusolvepy.sparse._factors import Mode
from cusolvepy.sparse._input import Canonical, as_scipy, canonical
from cusolvepy.sparse._solver import Solver

# Damping a wide matrix weights the rows of M, and Householder QR loses accuracy in step with their spread.
_MOST_DAMP_SPREAD = 1e3


def require_finite(values: Array, name: str) -> Array:
    if not is_finite(values):
        raise ValueError(f"{name} must not contain infs or NaNs")
    return values


def read_columns(b: Any) -> Any:
    """A sparse right-hand side as checked CSC."""
    given = canonical(b.reshape(-1, 1) if b.ndim == 1 else b)
    return sp.csr_array((given.data, given.indices, given.indptr), shape=given.shape).tocsc()


def _dense(b: Any) -> Array:
    return np.reshape(read_columns(b).toarray(), b.shape)


def read_sides(b: Any) -> Array:
    """b as a dense array."""
    b = as_scipy(b)
    array: Array = _dense(b) if sp.issparse(b) else as_array(b, "b")
    return array


def read_damp(damp: ArrayLike | None, count: int) -> Array | None:
    """One value for each column, or None where there is no damping."""
    if damp is None:
        return None
    array: Array = on_host(as_array(damp, "damp"))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"damp must be real, not {array.dtype}")
    if array.shape not in ((), (count,)):
        raise ValueError(f"damp must be a scalar or have shape ({count},), not {array.shape}")
    if (require_finite(array, "damp") < 0).any():
        raise ValueError("damp must not be negative")
    return np.broadcast_to(array, count).astype(np.float64) if array.any() else None


def read_tol(tol: float | None) -> float | None:
    if tol is None:
        return None
    if not 0 <= float(tol) < 1:
        raise ValueError(f"tol is relative to each column's norm and must be in [0, 1), not {tol!r}")
    return float(tol)


class Form(NamedTuple):
    """M is A, or else diag(`weights`) Aᴴ with entries from A's `source`. `damp` goes beneath M."""

    tree: Tree
    damp: Array | None
    source: Array | None = None
    weights: Array | None = None


class Structure:
    """A pattern and its tree. Plain arrays of values follow `first`, if the pattern has grown from that."""

    def __init__(
        self,
        pattern: Canonical,
        ordering: str | ArrayLike,
        *,
        dense: bool,
        first: Canonical | None = None,
        steps: Array | None = None,
        long_row: int = LONG_ROW,
    ) -> None:
        self.pattern = replace(pattern, data=np.empty(0, pattern.data.dtype))
        self.dense, self.first = dense, first
        self.ordering = ordering if isinstance(ordering, str) else np.array(ordering)
        rows, cols = pattern.shape
        self._source: Array | None = None
        self._by_columns: Tree | None = None
        if rows >= cols:
            self.tree = Tree(cols, pattern.indptr, pattern.indices, ordering, steps=steps, long_row=long_row)
        else:
            places = np.arange(pattern.indices.size)
            by_column = sp.csr_array((places, pattern.indices, pattern.indptr), shape=pattern.shape).tocsc()
            self._source = by_column.data
            self.tree = Tree(
                rows,
                by_column.indptr,
                by_column.indices,
                ordering,
                line="column",
                steps=steps,
                long_row=long_row,
            )

    def _column_tree(self) -> Tree:
        """For a wide matrix that must be factored as it stands."""
        if self._by_columns is None:
            pattern, ordering = self.pattern, self.ordering if isinstance(self.ordering, str) else "auto"
            self._by_columns = Tree(pattern.shape[1], pattern.indptr, pattern.indices, ordering, long_row=0)
        return self._by_columns

    def form(self, damp: Array | None) -> Form:
        if damp is None:
            return Form(self.tree, None, self._source)
        if self._source is None:
            return Form(self.tree.for_damping(), damp)
        most = damp.max()
        if damp.min() * _MOST_DAMP_SPREAD < most:
            return Form(self._column_tree(), damp)
        # With y = x / weights, the shortest (y, t) with A x + most t = b is what damping asks for.
        return Form(self.tree.for_damping(), np.full(self.tree.shape[1], most), self._source, most / damp)

    def read(self, values: Any, *, reanalyze: bool) -> tuple[Structure, Array]:
        """The structure that holds `values`, and those in its order: (nnz,) or (k, nnz)."""
        values = as_scipy(values)
        if not sp.issparse(values):
            values = as_array(values, "values")
            if not self.dense or values.shape != self.pattern.shape:
                return self, require_finite(self._arrange(values), "values")
        structure, data = self._embed(canonical(on_host(values)), reanalyze)
        return structure, np.asarray(data, like=home_of(values))

    def _embed(self, other: Canonical, reanalyze: bool) -> tuple[Structure, Array]:
        require_finite(other.data, "values")
        data = self.pattern.embed(other)
        if data is not None:
            return self, data
        if not reanalyze:
            raise ValueError("values has entries outside the pattern that was analysed")
        union = self.pattern.union(other)
        return Structure(union, self.ordering, dense=self.dense, first=self.first or self.pattern), union.data

    def _arrange(self, values: Array) -> Array:
        data = (self.first or self.pattern).arrange(values)
        if data.ndim > 2:
            raise ValueError(f"values must have shape (nnz,) or (k, nnz), not {values.shape}")
        if self.first is None:
            return data
        spread = np.zeros((*data.shape[:-1], self.pattern.indices.size), data.dtype, like=home_of(data))
        spread.T[self.pattern.holds(self.first)] = data.T
        return spread


class Answer(NamedTuple):
    x: Array
    residual_norm: Array


class Problem:
    """Values on a device, factored in their own dtype and, once a right-hand side asks, in a wider one."""

    def __init__(
        self,
        structure: Structure,
        place: Place,
        data: Array,
        damp: Array | None,
        tol: float | None,
        kept: dict[object, object],
    ) -> None:
        """`kept` carries a plan's tables on the device from one problem to the next."""
        self.data, self.stack, self.dtype = data, data.shape[:-1], data.dtype
        self._shape, self._place, self._tol = structure.pattern.shape, place, tol
        self._form = form = structure.form(damp)
        values = data if self.stack else data[None]
        if form.source is not None:
            values = np.take(values, form.source, axis=1).conj()
        with np.errstate(over="ignore"):
            if form.weights is not None:
                values *= np.repeat(form.weights, np.diff(form.tree.indptr))
                require_finite(values, "the matrix, weighted by damp,")
            if damp is not None:
                require_finite(damp.astype(self.dtype), f"damp, as {self.dtype},")
        self._values, self._kept = values, kept
        self._solvers: dict[np.dtype[Any], Solver] = {}
        self._solver(self.dtype)

    def _solver(self, dtype: np.dtype[Any]) -> Solver:
        if dtype not in self._solvers:
            tree, damp, _, weights = self._form
            key = tree, damp is None
            values = self._values.astype(dtype, copy=False)
            options = {
                "stacked": bool(self.stack),
                "rounded": weights is not None and bool((weights != 1).any()),
            }
            solver = Solver(tree, self._place, values, damp, self._tol, self._kept.get(key), **options)
            if solver.factors is not None and key not in self._kept:
                resident = _core.qr_resident(solver.factors.handle)
                self._kept.clear()
                self._kept[key] = resident
            self._solvers[dtype] = solver
        return self._solvers[dtype]

    @property
    def nbytes(self) -> int:
        on_gpu = self.data.size * self.dtype.itemsize if home_of(self.data) else 0
        copies = 1 if self._form.source is None else 2
        return copies * on_gpu + sum(solver.nbytes for solver in list(self._solvers.values()))

    @property
    def tree(self) -> Tree:
        return self._form.tree

    def ranks(self, *, warn: bool, like: np.dtype[Any] | None = None) -> Array:
        ranks = self._solver(self._precision(like or self.dtype)).ranks(warn=warn)
        if self._form.weights is not None:  # damping makes the columns of A independent
            ranks[ranks == self._shape[0]] = self._shape[1]
        return ranks.reshape(self.stack)

    def least_kept(self) -> float:
        """As `Solver.least_kept`, in the values' own dtype."""
        return self._solver(self.dtype).least_kept()

    def _precision(self, other: np.dtype[Any]) -> np.dtype[Any]:
        """The dtype to factor in. Real factors serve a complex right-hand side as they are."""
        return np.promote_types(self.dtype, np.finfo(other).dtype)

    def _columns(self, b: Any, rows: int, vector: bool) -> tuple[Array, bool]:
        """b as (..., rows, columns), and whether that added the last axis."""
        array = read_sides(b)
        require_reachable(array, "b", self._place)
        array = require_finite(array.astype(working_dtype(array.dtype), copy=False), "b")
        vector = vector or array.ndim == 1
        if array.ndim == 0 or array.shape[-1 if vector else -2] != rows:
            hint = (
                ": pass vector=True for a stack of vectors"
                if self.stack and array.shape[-1:] == (rows,)
                else ""
            )
            raise ValueError(f"b has shape {array.shape}, but the system has {rows} equations{hint}")
        return array[..., None] if vector else array, vector

    def solve(self, b: Any, *, trans: int = 0, vector: bool = False, min_norm: bool | None = None) -> Answer:
        """With `min_norm` None, a rank that is not full is an error and the residual norms stay zero."""
        array, vector = self._columns(b, self._shape[trans != 0], vector)
        try:
            batch = np.broadcast_shapes(self.stack, array.shape[:-2])
        except ValueError:
            shape = array.shape[: -1 if vector else None]
            raise ValueError(
                f"b of shape {shape} does not broadcast against {self.stack[0]} matrices"
            ) from None
        # Each item gets all the right-hand sides that share it, as columns.
        items, (rows, width) = len(self._values), array.shape[-2:]
        sharing = int(np.prod(batch if items == 1 else batch[:-1]))
        array = np.broadcast_to(array, (*batch, rows, width)).reshape(sharing, items, rows, width)
        columns = array.transpose(1, 2, 0, 3).reshape(items, rows, sharing * width)
        if trans == 1 and self.dtype.kind == "c":
            x, norms = self._solve_promoted(columns.conj(), True, min_norm)
            x = x.conj()
        else:
            x, norms = self._solve_promoted(columns, trans != 0, min_norm)
        unknowns = x.shape[1]
        x = x.reshape(items, unknowns, sharing, width).transpose(2, 0, 1, 3).reshape(*batch, unknowns, width)
        norms = norms.reshape(items, sharing, width).swapaxes(0, 1).reshape(*batch, width)
        with np.errstate(over="ignore"):
            norms = norms.astype(x.real.dtype)
        return Answer(x[..., 0], norms[..., 0][()]) if vector else Answer(x, norms)

    def _solve_promoted(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        dtype, count = self._precision(b.dtype), b.shape[2]
        if b.dtype.kind != "c" or dtype.kind == "c":
            return self._solve_columns(b.astype(dtype, copy=False), adjoint, min_norm)
        parts = np.empty((*b.shape[:2], 2 * count), dtype, like=home_of(b))
        parts[..., :count], parts[..., count:] = b.real, b.imag
        parts, norms = self._solve_columns(parts, adjoint, min_norm)
        x = parts[..., :count].astype(np.promote_types(dtype, b.dtype))
        x.imag[...] = parts[..., count:]
        return Answer(x, np.hypot(norms[:, :count], norms[:, count:]))

    def _solve_columns(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        form, solver = self._form, self._solver(b.dtype)
        mode = Mode.LEAST_SQUARES if adjoint == (form.source is not None) else Mode.SHORTEST
        if form.weights is not None and adjoint:
            b = b * form.weights[:, None].astype(b.real.dtype)
        if min_norm is None:
            x, norms = solver.solve(mode, b), np.zeros((len(b), b.shape[2]))
        else:
            x, verdicts = solver.least_squares(mode, b, min_norm=min_norm)
            norms = verdicts["residual_norm"]
        if form.weights is not None and not adjoint:
            x *= form.weights[:, None]
        return Answer(x, norms)
