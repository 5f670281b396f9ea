"""Reading matrices and right-hand sides, broadcasting them together, and laying both out for _core."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy._arguments import as_array
from cusolvepy._arrays import Array, DType, readable, real_dtype, working_dtype
from cusolvepy._dense.findings import Findings
from cusolvepy._gpu.array import Home, contiguous, is_finite, on_host
from cusolvepy._gpu.exchange import result_at
from cusolvepy._gpu.layout import Shape

_MOST_ORDER = 2**31 - 1  # LAPACK's and cuSOLVER's


def as_matrices(
    value: ArrayLike, name: str = "a", *, square: bool = True, promote: bool = False, hint: str = ""
) -> Array:
    """With `promote`, scalars and vectors are matrices, as in SciPy's `solve` and `lu_factor`."""
    a: Array = as_array(value, name)
    if a.ndim < 2:
        if not promote or (square and a.size != 1):
            raise ValueError(f"{name} must be a matrix or a stack of them, but has shape {a.shape}")
        a = a.reshape(1, a.size)
    if max(a.shape[-2:]) > _MOST_ORDER:
        raise ValueError(f"{name} has shape {a.shape}, but neither side may exceed {_MOST_ORDER}")
    if square and a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name} must be square, but has shape {a.shape}{hint}")
    return a


def as_sides(b: ArrayLike, n: int) -> Array:
    sides: Array = as_array(b, "b")
    return sides.reshape(1) if n == 1 and sides.ndim == 0 else sides


def distinct_matrices(a: Array) -> Array:
    """The stack with its broadcast axes cut to length 1, so that each matrix is factored once."""
    if 0 not in a.strides[:-2]:
        return a
    return a[tuple(slice(None) if stride else slice(1) for stride in a.strides[:-2])]


def flat(a: Array) -> Array:
    """A matrix as it is, and a stack with one axis of items."""
    return a if a.ndim <= 3 else a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def fill_nan(x: Array, mask: Array) -> None:
    """Marks the items of `x` that `mask`, broadcast over its leading axes, names."""
    if not mask.any():
        return
    value = complex(math.nan, math.nan) if x.dtype.kind == "c" else math.nan
    x[np.broadcast_to(mask, x.shape[:-2])] = value


def _shape_error(shape: Shape, b: Array, vector: bool) -> ValueError:
    n, hint = shape[-1], ""
    if not vector and b.ndim > 1 and b.shape[-1] == n:
        hint = f". Only a 1-D b is a vector: pass vector=True to read it as a stack of vectors of length {n}"
    wanted = f"(..., {n})" if vector else f"({n},) or (..., {n}, k)"
    return ValueError(
        f"a has shape {shape}, so b must broadcast with it as {wanted}, but has {b.shape}{hint}"
    )


class System:
    """The right-hand sides of a solve, and room for its result.

    _core reads `b` and writes `x`, both of `dtype` or its narrow kin, with one item for each distinct matrix.
    Items of the caller's b that share a matrix become further columns. So do the imaginary parts, for real A.
    """

    __slots__ = ("_columns", "_folded", "_given", "_solutions", "b", "dtype", "result", "x")

    def __init__(
        self, shape: Shape, distinct: Shape, a_dtype: DType, b: Array | None, vector: bool, home: Home | None
    ) -> None:
        """`shape` is that of the caller's A. With no `b`, the result is its inverse. It is made at `home`."""
        n = shape[-1]
        self._given = b
        self._folded: Array | None = None
        self.dtype = promoted = working_dtype(a_dtype) if b is None else working_dtype(a_dtype, b.dtype)
        split = promoted.kind == "c" and a_dtype.kind != "c"
        if b is not None and len(shape) == 2 and 1 <= b.ndim <= 2 - vector and len(b) == n and not split:
            self.b: Array | None = readable(b, promoted)
            self.result = self.x = result_at(home, b.shape, promoted)
            self._columns = b.ndim == 2
            return
        self._columns = b is None or (b.ndim > 1 and not vector)
        if b is None:
            self.b = None
            self.result = result_at(home, shape, promoted)
            self.x = flat(self.result)
            return

        sides = b if self._columns else b[..., None]
        if distinct and sides.shape[:-1] == shape[:-1] == (*distinct, n) and not split:
            self.result = result_at(home, b.shape, promoted)
            self.b, self.x = flat(readable(sides, promoted)), flat(self._as_columns(self.result))
            return
        try:
            stack = np.broadcast_shapes(shape[:-2], sides.shape[:-2])
        except ValueError:
            raise _shape_error(shape, b, vector) from None
        if b.ndim == 0 or sides.shape[-2] != n:
            raise _shape_error(shape, b, vector)
        self.result = result_at(home, (*stack, *sides.shape[-2:])[: None if self._columns else -1], promoted)
        solutions = self._as_columns(self.result)
        sides = readable(sides, promoted)
        self._lay_out(
            distinct,
            sides if sides.shape == solutions.shape else np.broadcast_to(sides, solutions.shape),
            split,
        )

    def _as_columns(self, array: Array) -> Array:
        return array if self._columns else array[..., None]

    def _lay_out(self, distinct: Shape, sides: Array, split: bool) -> None:
        axes = sides.ndim - 2
        lengths = (1,) * (axes - len(distinct)) + distinct
        shared = [axis for axis in range(axes) if lengths[axis] == 1]
        order = [*(axis for axis in range(axes) if lengths[axis] != 1), axes, *shared, axes + 1]
        columns = math.prod(sides.shape[axis] for axis in (*shared, axes + 1))
        folded = (math.prod(distinct), sides.shape[-2], columns)
        self._solutions = self._as_columns(self.result).transpose(order)
        b, x = sides.transpose(order).reshape(folded), self._solutions.reshape(folded)
        if split and columns > 1:
            b, x = contiguous(b), contiguous(x)
        if not np.may_share_memory(x, self.result):
            self._folded = x
        if split:
            self.dtype = real_dtype(self.dtype)
            b, x = b.view(real_dtype(b.dtype)), x.view(self.dtype)
        self.b, self.x = b, x

    def sides_of(self, items: Array, n: int) -> Array:
        """Those of some distinct matrices, on the host, as (items, n, columns) in `dtype`."""
        if self.b is None:
            return np.broadcast_to(np.eye(n, dtype=self.dtype), (items.size, n, n))
        return on_host(self._by_item(self.b, n)[items]).astype(self.dtype, copy=False)

    def solutions(self, n: int) -> Array:
        """`x` itself, as (distinct matrices, n, columns)."""
        return self._by_item(self.x, n)

    @staticmethod
    def _by_item(array: Array, n: int) -> Array:
        return array if array.ndim == 3 else array.reshape(1, n, -1)

    def finish(self) -> Array:
        """The result, once _core has written `x`."""
        if self._folded is not None:
            self._solutions[...] = self._folded.reshape(self._solutions.shape)
        return self.result

    def finish_or_raise(self, findings: Findings, check_finite: bool, name: str = "a") -> Array:
        """The same, for on_singular="raise"."""
        if check_finite:
            findings.require_finite(name)
        findings.require_pivots()
        findings.warn_of_conditioning()
        findings.warn_of_growth()
        findings.warn_of_overflow(findings.mask(findings.ill_conditioned, findings.unstable))
        if len(findings.nonfinite):
            fill_nan(self._as_columns(self.finish()), findings.mask(findings.nonfinite))
            return self.result
        return self.finish()

    def finish_with_nan(self, findings: Findings, hopeless: Array) -> Array:
        """The same, for on_singular="nan". `hopeless` marks the distinct matrices that have no solution."""
        findings.warn_of_overflow(hopeless)
        solutions = self._as_columns(self.finish())
        fill_nan(solutions, hopeless)
        if self._given is not None and findings.records["nonfinite_b"].any():
            given = self._as_columns(self._given)
            fill_nan(solutions, ~is_finite(given, given.ndim - 2))
        return self.result
