"""One set of values, and solves with them in the caller's shapes and dtypes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cusolvepy._arguments import require_reachable
from cusolvepy._arrays import Array, real_dtype, working_dtype
from cusolvepy._gpu.array import home_of
from cusolvepy.sparse._arguments import read_sides
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._square import SquareSolver


class Answer(NamedTuple):
    x: Array
    residual_norm: Array


class Problem(ABC):
    """Values on a device, factored in their own dtype and, once a right-hand side asks, in a wider one."""

    def __init__(self, shape: tuple[int, int], site: Site, data: Array) -> None:
        self.data, self.stack, self.dtype = data, data.shape[:-1], data.dtype
        self._shape, self._site = shape, site

    @abstractmethod
    def _solve_columns(self, b: Array, adjoint: bool, min_norm: bool | None) -> Answer:
        """`b` is (items, rows, columns), in the dtype to factor in."""

    @abstractmethod
    def square(self) -> SquareSolver | None:
        """In the values' own dtype, if the matrices are square and are solved with as they stand."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    def _held_bytes(self, *values: Array) -> int:
        """Of those values that are on the device, and of the tables that arrange them."""
        return self._site.nbytes + sum(part.size * part.dtype.itemsize for part in values if home_of(part))

    def _precision(self, other: np.dtype[Any]) -> np.dtype[Any]:
        """The dtype to factor in. Real factors serve a complex right-hand side as they are."""
        return np.promote_types(self.dtype, real_dtype(other))

    def _columns(self, b: Any, rows: int, vector: bool) -> tuple[Array, bool]:
        """b, which the solver checks for NaN, and whether its last axis runs along the rows."""
        array = read_sides(b)
        require_reachable(array, "b", self._site.place)
        array = array.astype(working_dtype(array.dtype), copy=False)
        vector = vector or array.ndim == 1
        if array.ndim == 0 or array.shape[-1 if vector else -2] != rows:
            hint = (
                ": pass vector=True for a stack of vectors"
                if self.stack and array.shape[-1:] == (rows,)
                else ""
            )
            raise ValueError(f"b has shape {array.shape}, but the system has {rows} equations{hint}")
        return array, vector

    def require_rows(self, b: Any, trans: int) -> None:
        """For a sparse b, before it is cut into blocks."""
        if b.shape[0] != (rows := self._shape[trans != 0]):
            raise ValueError(f"b has shape {b.shape}, but the system has {rows} equations")

    def solve(self, b: Any, *, trans: int = 0, vector: bool = False, min_norm: bool | None = None) -> Answer:
        """With `min_norm` None, a rank that is not full is an error and the residual norms stay zero."""
        array, vector = self._columns(b, self._shape[trans != 0], vector)
        solve = partial(self._solve_transposed, trans=trans, min_norm=min_norm)
        if not self.stack and array.ndim + vector == 2:
            x, norms = solve(array.reshape(1, len(array), 1 if vector else array.shape[1]))
            x, norms = x.reshape(x.shape[1 : 3 - vector]), norms[0]
        else:
            x, norms = self._solve_broadcast(array[..., None] if vector else array, vector, solve)
            x = x[..., 0] if vector else x
        if min_norm is None:
            return Answer(x, norms)
        with np.errstate(over="ignore"):
            norms = norms.astype(real_dtype(x.dtype))
        return Answer(x, norms[..., 0][()] if vector else norms)

    def _solve_broadcast(self, b: Array, vector: bool, solve: Callable[[Array], Answer]) -> Answer:
        """Each item gets all the right-hand sides that share it, as columns."""
        try:
            batch = np.broadcast_shapes(self.stack, b.shape[:-2])
        except ValueError:
            shape = b.shape[: -1 if vector else None]
            raise ValueError(
                f"b of shape {shape} does not broadcast against {self.stack[0]} matrices"
            ) from None
        items, (rows, width) = math.prod(self.stack), b.shape[-2:]
        sharing = int(np.prod(batch if items == 1 else batch[:-1]))
        b = np.broadcast_to(b, (*batch, rows, width)).reshape(sharing, items, rows, width)
        x, norms = solve(b.transpose(1, 2, 0, 3).reshape(items, rows, sharing * width))
        unknowns = x.shape[1]
        x = x.reshape(items, unknowns, sharing, width).transpose(2, 0, 1, 3).reshape(*batch, unknowns, width)
        return Answer(x, norms.reshape(items, sharing, width).swapaxes(0, 1).reshape(*batch, width))

    def _solve_transposed(self, b: Array, trans: int, min_norm: bool | None) -> Answer:
        if trans != 1 or self.dtype.kind != "c":
            return self._solve_promoted(b, trans != 0, min_norm)
        x, norms = self._solve_promoted(b.conj(), True, min_norm)
        return Answer(x.conj(), norms)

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
