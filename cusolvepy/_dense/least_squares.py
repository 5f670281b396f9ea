"""Dense least squares, with SciPy's signature."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy._arguments import as_array, common_home, place_for
from cusolvepy._arrays import Array, readable, real_dtype, widened
from cusolvepy._autodiff import differentiable
from cusolvepy._dense.findings import locate
from cusolvepy._dense.qr import ladder
from cusolvepy._dense.qr.problem import Problem, Solution
from cusolvepy._dense.qr.sides import Sides
from cusolvepy._dense.qr.singular_values import deliver_at, singular_values
from cusolvepy._dense.system import distinct_matrices
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._trouble import warn_ill_conditioned

Result = tuple[Array, Array, Any, Any]

_DRIVERS = (None, "gelsd", "gelss", "gelsy")
_MOST_LENGTH = 2**31 - 1  # LAPACK's and cuBLAS's
# Microseconds, on the machine of docs/performance.md. The CPU pays by the item, the entry and the real flop.
# Near the break-even the GPU pays only latency: for the call, and for each column.
_ITEM_COST, _ENTRY_COST, _FLOP_COST = 2.0, 0.004, 1 / 15_000
_CALL_COST, _COLUMN_COST = 250, 3.0


def _gpu_is_faster(m: Array, columns: int) -> bool:
    count, rows, n = m.shape
    entries = count * rows * (n + columns)
    flop_cost = _FLOP_COST * (4 if m.dtype.kind == "c" else 1)
    return bool(
        count * _ITEM_COST + entries * (_ENTRY_COST + 2 * n * flop_cost) > _CALL_COST + n * _COLUMN_COST
    )


def _cutoff(cond: float | None, eps: float) -> float | None:
    if cond is None:
        return None
    if math.isnan(cond):
        raise ValueError("cond must be a number or None, not NaN")
    return min(float(cond), 1) if cond > 0 else eps  # the second as in LAPACK


class Pseudoinverse:
    """A⁺ for a stack, from the R that `lstsq` made and A itself, which must not change meanwhile.

    A wide A is solved through M = Aᵀ, whose adjoint is the conjugate of A.
    """

    def __init__(self, a: Array, b: Array, cond: float | None, device: str | None) -> None:
        self._a, matrices = a, distinct_matrices(a)
        self._distinct, self._wide = matrices.shape[:-2], a.shape[-2] < a.shape[-1]
        self._matrices = matrices.reshape(math.prod(self._distinct), *a.shape[-2:])
        self._home = common_home(a=a, b=b)
        self._sides = sides = Sides(a.shape, self._distinct, a.dtype, b)
        if sides.b.shape[2] > _MOST_LENGTH - 2 * min(a.shape[-2:]):
            raise ValueError(f"b has shape {b.shape}, which is too many right-hand sides for one matrix")
        self._eps = float(np.finfo(sides.dtype).eps)
        self._cond = _cutoff(cond, self._eps)
        m = self._matrices.swapaxes(1, 2) if self._wide else self._matrices
        self._place = place_for(self._home, device, bool(m.size) and _gpu_is_faster(m, sides.b.shape[2]))
        self._found = ladder.solve(self._problem(sides, False)) if m.size else None

    def _problem(self, sides: Sides, adjoint: bool) -> Problem:
        m, b = readable(self._matrices, sides.arithmetic), sides.b
        if not b.shape[2]:  # the rank is still wanted
            b = np.zeros((*b.shape[:2], 1), b.dtype, like=self._home)
        if self._wide:
            m, b = m.swapaxes(1, 2), b.conj() if b.dtype.kind == "c" else b
        return Problem(self._place, m, b, self._wide != adjoint, self._cond, self._eps)

    def _solutions(self, sides: Sides, x: Array | None, rows: int) -> Array:
        count, _, columns = sides.b.shape
        if x is None or not columns:
            x = np.zeros((count, rows, columns), widened(sides.arithmetic), like=home_of(sides.b))
        return sides.solutions(x.conj() if self._wide and x.dtype.kind == "c" else x)

    def solve(self, c: ArrayLike, adjoint: bool = False) -> Array:
        """A⁺c, or its adjoint times c."""
        *stack, rows, cols = self._a.shape
        shape = (*stack, cols, rows) if adjoint else self._a.shape
        sides, x = Sides(shape, self._distinct, self._a.dtype, as_array(c, "c")), None
        if self._found is not None and sides.b.size:
            x = ladder.solve_again(self._problem(sides, adjoint), self._found)
        return deliver(self._solutions(sides, x, shape[-1]))

    def _locate(self, marked: Array) -> tuple[str, tuple[Array, ...]]:
        return locate(marked.reshape(self._distinct), self._a.shape[:-2])

    def _require_finite(self, found: Solution) -> None:
        if not found.finite_m.all():
            where = f", but {self._locate(~found.finite_m)[0]} does" if self._distinct else ""
            raise ValueError(f"a must not contain infs or NaNs{where}")
        if not found.finite_b.all():
            raise ValueError("b must not contain infs or NaNs")

    def _warn(self, found: Solution) -> None:
        if found.doubtful.any():
            subject, indices = self._locate(found.doubtful)
            warn_ill_conditioned(
                f"Ill-conditioned matrix: rounding could change the rank of {subject}, and so the result. "
                "Pass cond to say which singular values count as zero",
                indices,
            )
        if (sensitive := found.sensitive & ~found.doubtful).any():
            subject, indices = self._locate(sensitive)
            warn_ill_conditioned(
                f"Ill-conditioned matrix: rounding the data could spoil the solution for {subject}", indices
            )
        dtype = self._sides.arithmetic
        if dtype != found.x.dtype or not found.plain.all():
            with np.errstate(over="ignore"):
                overflowed = (
                    ~is_finite(found.x.astype(dtype, copy=False), 1) & found.finite_m & found.finite_b
                )
            if overflowed.any():
                subject, indices = self._locate(overflowed)
                warn_ill_conditioned(f"the solution for {subject} overflowed", indices)

    def _residues(self, rank: Array) -> Array:
        """SciPy has them only for a tall matrix, and NaN unless its rank is full."""
        sides, (rows, cols) = self._sides, self._a.shape[-2:]
        if rows <= cols:
            return np.empty((*sides.stack, 0), sides.dtype)
        if self._found is None:
            return sides.residues(np.linalg.norm(on_host(sides.b), axis=1))
        return sides.residues(
            np.where(rank[:, None] < cols, np.nan, self._found.residuals[:, : sides.b.shape[2]])
        )

    def result(self, check_finite: bool, driver: str | None) -> Result:
        found, sides, home, shape = self._found, self._sides, self._home, self._a.shape
        if found is not None:
            if check_finite:
                self._require_finite(found)
            self._warn(found)
        elif check_finite and not np.isfinite(on_host(sides.b)).all():
            raise ValueError("b must not contain infs or NaNs")
        x = deliver(self._solutions(sides, None if found is None else found.x, shape[-1]))
        ranks = np.zeros(len(self._matrices), int) if found is None else found.rank
        rank = (
            deliver_at(home, np.broadcast_to(ranks.reshape(self._distinct), sides.stack).copy())
            if sides.stack
            else ranks[0]
        )
        if driver == "gelsy":
            return x, deliver_at(home, np.empty((*sides.stack, 0), sides.dtype)), rank, None
        dtype = real_dtype(sides.dtype)
        if found is None:
            values = deliver_at(home, np.empty((*sides.stack, min(shape[-2:])), dtype))
        else:
            values = singular_values(found.triangle, self._distinct, sides.stack, dtype, home)
        return x, deliver_at(home, self._residues(ranks)), rank, values


def factored(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
    *,
    device: str | None = None,
) -> tuple[Result, Pseudoinverse]:
    """The result of `lstsq`, and what solves with the same matrices again."""
    if lapack_driver not in _DRIVERS:
        raise ValueError(
            f'the LAPACK driver must be "gelsd", "gelss", "gelsy" or None, not {lapack_driver!r}'
        )
    matrices: Array = as_array(a, "a")
    if matrices.ndim < 2:
        raise ValueError(f"Input array a must be a matrix or a stack of them, but has shape {matrices.shape}")
    if max(matrices.shape[-2:]) > _MOST_LENGTH:
        raise ValueError(f"a has shape {matrices.shape}, but neither side may exceed {_MOST_LENGTH}")
    inverse = Pseudoinverse(matrices, as_array(b, "b"), cond, device)
    return inverse.result(check_finite, lapack_driver), inverse


@differentiable("lstsq")
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
    *,
    device: str | None = None,
) -> Result:
    """The shortest x that minimizes ‖b - a x‖, as `(x, residues, rank, s)`. See `scipy.linalg.lstsq`.

    Singular values up to `cond` times the largest count as zero. With no `cond`, the rank is found with rows
    and columns scaled, so weights and units never lower it. Where the singular values `s` would take
    over a millisecond, an object stands in for their array and works them out when they are first used.
    Every `lapack_driver` means Householder QR, but "gelsy" gives no residues and no `s`, as in SciPy.
    """
    return factored(a, b, cond, check_finite=check_finite, lapack_driver=lapack_driver, device=device)[0]
