"""Factors as an operator for SciPy's iterative solvers."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, Protocol

from scipy.sparse.linalg import LinearOperator

from cusolvepy._arrays import Array, DType


class Solvable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType: ...
    def solve(self, b: Any, trans: str = ...) -> Array: ...


class Inverse(LinearOperator):
    def __init__(self, factors: Solvable) -> None:
        if len(factors.shape) != 2:
            raise ValueError(f"an operator needs one matrix, but these factors have shape {factors.shape}")
        super().__init__(factors.dtype, factors.shape[::-1])  # type: ignore[call-arg]
        self._factors = factors
        self._solve: Callable[..., Array] = functools.partial(  # SciPy wants no tensors
            inspect.unwrap(type(factors).solve), factors
        )

    def _matmat(self, b: Array) -> Array:
        return self._solve(b)

    def _rmatmat(self, b: Array) -> Array:
        return self._solve(b, "H")

    _matvec, _rmatvec = _matmat, _rmatmat

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("aslinearoperator"), (self._factors,)
