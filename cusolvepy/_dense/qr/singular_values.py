"""The last result of `lstsq`, which can cost hundreds of times as much as the others."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cusolvepy._arrays import Array, DType
from cusolvepy._gpu.array import Home, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._gpu.layout import Shape

# An SVD costs as the cube of its order plus this, and that of one matrix of order 128 about a millisecond.
_OVERHEAD, _PROMPT_ORDER = 16, 128


def deliver_at(home: Home | None, values: Array) -> Any:
    """Host values as the caller's kind of array."""
    return deliver(np.asarray(values, like=home))


class SingularValues:
    """Stands in for the array of singular values, which it works out from R when they are first used."""

    __slots__ = ("_home", "_state", "dtype", "shape")

    def __init__(
        self, triangles: Array, distinct: Shape, stack: Shape, dtype: DType, home: Home | None
    ) -> None:
        self.shape, self.dtype, self._home = (*stack, triangles.shape[1]), dtype, home
        self._state: tuple[Array, Shape | None] = triangles, distinct  # or the result, and None

    def compute(self) -> Array:
        """The array itself, of the kind that b was."""
        held, distinct = self._state
        if distinct is None:
            return held
        triangles = on_host(held)
        finite = np.isfinite(triangles).all(axis=(1, 2))
        values = np.full(triangles.shape[:2], np.nan, self.dtype)
        with np.errstate(over="ignore"):
            values[finite] = np.linalg.svd(triangles if finite.all() else triangles[finite], compute_uv=False)
        values = np.broadcast_to(values.reshape(*distinct, -1), self.shape).copy()
        self._state = deliver_at(self._home, values), None
        return self._state[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.array(self.compute(), dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compute(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.compute(),), 0)

    def __repr__(self) -> str:
        return repr(self.compute())


def _delegate(name: str) -> Callable[..., Any]:
    def method(self: SingularValues, *others: Any) -> Any:
        arrays = (own.compute() if isinstance(own, SingularValues) else own for own in others)
        return getattr(self.compute(), name)(*arrays)

    return method


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_OTHERS = (
    "lt",
    "le",
    "eq",
    "ne",
    "ge",
    "gt",
    "neg",
    "pos",
    "abs",
    "bool",
    "str",
    "iter",
    "getitem",
    "setitem",
)
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS):
    setattr(SingularValues, f"__{_name}__", _delegate(f"__{_name}__"))


def singular_values(triangles: Array, distinct: Shape, stack: Shape, dtype: DType, home: Home | None) -> Any:
    """Those of a stack of R, broadcast from `distinct` to `stack`: at once if that costs little."""
    values = SingularValues(triangles, distinct, stack, dtype, home)
    work = math.prod(distinct) * (triangles.shape[1] + _OVERHEAD) ** 3
    return values.compute() if work <= (_PROMPT_ORDER + _OVERHEAD) ** 3 else values
