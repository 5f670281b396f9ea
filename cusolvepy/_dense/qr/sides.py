"""Broadcasting right-hand sides against a stack of matrices that need not be square."""

from __future__ import annotations

import math

import numpy as np

from cusolvepy._arrays import Array, DType, readable, real_dtype, widened, working_dtype
from cusolvepy._gpu.array import contiguous, home_of
from cusolvepy._gpu.layout import Shape


class Sides:
    """`b` has an item for each distinct matrix. The caller's items that share one are further columns.

    So are imaginary parts, for real matrices.
    """

    def __init__(self, shape: Shape, distinct: Shape, a_dtype: DType, b: Array) -> None:
        """`shape` is that of the caller's stack of matrices."""
        self._vector, rows = b.ndim == 1, shape[-2]
        sides = b[:, None] if self._vector else b
        try:
            self.stack = (
                np.broadcast_shapes(shape[:-2], sides.shape[:-2]) if len(shape) > 2 else sides.shape[:-2]
            )
            matches = sides.shape[-2:-1] == (rows,)
        except ValueError:
            matches = False
        if not matches:
            raise ValueError(
                f"Shape mismatch: a has shape {shape}, so b must broadcast with it as ({rows},) or "
                f"(..., {rows}, k), but has {b.shape}"
            )
        self.dtype = working_dtype(a_dtype, b.dtype)
        self._split = self.dtype.kind == "c" and a_dtype.kind != "c"
        self.arithmetic = real_dtype(self.dtype) if self._split else self.dtype
        self._columns, axes = sides.shape[-1], len(self.stack)
        sides = readable(sides, self.dtype)
        if sides.shape[:-2] != self.stack:
            sides = np.broadcast_to(sides, (*self.stack, rows, self._columns))
        lengths = (1,) * (axes - len(distinct)) + distinct
        self._own = [axis for axis in range(axes) if lengths[axis] != 1]
        self._shared = [axis for axis in range(axes) if lengths[axis] == 1]
        columns = self._columns * math.prod(self.stack[axis] for axis in self._shared)
        self.b = sides.transpose(self._order).reshape(math.prod(distinct), rows, columns)
        if self._split:
            self.b = contiguous(self.b).view(real_dtype(self.b.dtype))

    @property
    def _order(self) -> list[int]:
        return [*self._own, len(self.stack), *self._shared, len(self.stack) + 1]

    def _unfolded(self, folded: Array) -> Array:
        lengths, order = (*self.stack, folded.shape[1], self._columns), self._order
        array = folded.reshape(tuple(lengths[axis] for axis in order))
        array = array.transpose([order.index(axis) for axis in range(len(order))])
        return array[..., 0] if self._vector else array

    def solutions(self, x: Array) -> Array:
        """Those of `b`, in the caller's shape and dtype."""
        if self._split:
            whole = np.empty((*x.shape[:2], x.shape[2] // 2), widened(self.dtype), like=home_of(x))
            whole.view(x.dtype)[...], x = x, whole
        with np.errstate(over="ignore"):
            return contiguous(self._unfolded(x)).astype(self.dtype, copy=False)

    def residues(self, norms: Array) -> Array:
        """The same for the squares of the residuals' norms, given on the host with a row for each item."""
        with np.errstate(over="ignore"):
            squares = norms * norms
            squares = squares[:, ::2] + squares[:, 1::2] if self._split else squares
            rows = self._unfolded(squares[:, None]).astype(self.dtype, order="C")
        return rows[..., 0] if self._vector else rows[..., 0, :]
