"""Factors as an operator for SciPy's iterative solvers."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from scipy.sparse.linalg import LinearOperator

from ._arrays import Array

if TYPE_CHECKING:
    from ._lu import LU
    from .sparse import QR


class Inverse(LinearOperator):
    def __init__(self, factors: LU | QR) -> None:
        if len(factors.shape) != 2:
            raise ValueError(f"an operator needs one matrix, but these factors have shape {factors.shape}")
        super().__init__(factors.dtype, factors.shape[::-1])  # type: ignore[call-arg]
        self._factors = factors

    def _matmat(self, b: Array) -> Array:
        return self._factors.solve(b)

    def _rmatmat(self, b: Array) -> Array:
        return self._factors.solve(b, "H")

    _matvec, _rmatvec = _matmat, _rmatmat

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("aslinearoperator"), (self._factors,)
