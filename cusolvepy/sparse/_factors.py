"""Any native factorization of a stack of matrices M, as `src/sparse/factors.h` describes it."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, DType
from cusolvepy._gpu.array import home_of
from cusolvepy._gpu.exchange import empty_result

# In units of eps: bounds on the least singular value of a scaled matrix.
SINGULAR, ILL_CONDITIONED = 4, 100
MOST_EXPONENT = 1 << 14  # of a scale, past which nothing is finite
DOUBLE_EPS = float(np.finfo(np.float64).eps)
# A relative error, and in units of eps a componentwise backward error.
TOLERATED_ERROR, TOLERATED_BACKWARD_ERROR = _core.tolerated_errors

# cs_verdict in src/sparse/refine.h.
_VERDICT = np.dtype([("backward_error", "f8"), ("error", "f8"), ("residual_norm", "f8"), ("step", "f8")])


class Mode(IntEnum):
    """cs_solve_mode."""

    LEAST_SQUARES = 0
    SHORTEST = 1
    GRAM = 2


class Exponents(NamedTuple):
    """Of the powers of two by which one matrix has been scaled. Its damping rows follow the others."""

    rows: Array
    columns: Array


class Solution(NamedTuple):
    """`x` is (..., rows, columns), and the judge has a verdict on each column."""

    x: Array
    verdicts: Array

    @classmethod
    def missing(cls, rows: int, b: Array) -> Solution:
        """Room for what nothing has solved for yet."""
        shape = b.shape[:-2]
        verdicts = np.full((*shape, b.shape[-1]), np.array((np.inf, np.inf, 0, np.inf), _VERDICT))
        return cls(np.zeros((*shape, rows, b.shape[-1]), b.dtype, like=home_of(b)), verdicts)

    def is_stable(self, eps: float) -> Array:
        return np.asarray(self.verdicts["backward_error"] <= TOLERATED_BACKWARD_ERROR * eps)

    def is_poor(self, eps: float) -> Array:
        return np.asarray(~(self.is_stable(eps) & (self.verdicts["error"] <= TOLERATED_ERROR)))


def describe_values(
    values: Array, damp: Array | None, exponents: Exponents | None, scales_rows: bool, critical: float
) -> tuple[Any, ...]:
    """cs_values, for `values` of shape (items, entries). QR takes them scaled by any `exponents`."""
    diagonal = None
    if damp is not None:
        diagonal = np.broadcast_to(damp.astype(values.dtype), (len(values), damp.shape[-1]))[..., None]
    return values[..., None], diagonal, *(exponents or (None, None)), scales_rows, critical


class Factors:
    """`smallest` estimates each item's least singular value, after scaling and without dead columns.

    `shape` gives the lengths of the solutions: a caller may see only the first of the unknowns.
    `sound` marks the items whose factors are close enough to M for `smallest` to be M's.
    """

    method, nnz = "qr", 0
    # Whether no other factorization could improve a backward-stable answer of these.
    is_last_word = False

    def __init__(self, shape: tuple[int, int], dtype: DType, native: _core.Factors) -> None:
        self.shape, self.dtype, self.native, self.nbytes = shape, dtype, native, native.nbytes()
        self.smallest = np.frombuffer(native.smallest())
        self.sound = np.ones(self.smallest.size, bool)

    def apply(self, mode: Mode, b: Array, **options: bool) -> Solution:
        return self.attempt(mode, b, **options)[0]

    def attempt(
        self,
        mode: Mode,
        b: Array,
        *,
        scaled: bool = False,
        rounded: bool = False,
        norms: bool = False,
        plain: bool = False,
    ) -> tuple[Solution, bool]:
        """`b` is (items, rows, columns), or for one item (rows, columns), of the factors' dtype.

        The options are those of cs_solve_job, and so is the second result, `cleared`.
        """
        items, columns = b.shape[:-2], b.shape[-1]
        rows = self.shape[mode is not Mode.SHORTEST]
        x = empty_result((*items, rows, columns), self.dtype, b)
        verdicts = np.empty((*items, columns), _VERDICT)
        flat = verdicts.reshape(-1).view(float)
        cleared = self.native.solve(mode, b, x, flat, scaled, rounded, norms, plain)
        return Solution(x, verdicts), cleared
