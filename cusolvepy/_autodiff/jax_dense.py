"""Dense solves that JAX traces."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from cusolvepy._arguments import place_for
from cusolvepy._arrays import Array, parse_trans, real_dtype
from cusolvepy._autodiff.jax_primitives import Matrices, Stack, Step, as_jax, floating
from cusolvepy._dense import functions
from cusolvepy._dense.cholesky import Cholesky
from cusolvepy._dense.cost import gpu_is_faster
from cusolvepy._dense.lu import LU
from cusolvepy._dense.options import Band, band_of, check_on_singular, method_of, spares_lu
from cusolvepy._dense.resident import ResidentFactors
from cusolvepy._dense.system import as_matrices
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy._trouble import SingularMatrixError


class _Square(Matrices):
    """A warning is too weak for a program that runs unwatched, so what would be NaN is otherwise an error."""

    def __init__(self, n: int, check_finite: bool, on_singular: str) -> None:
        self._with_nan, self._check_finite = check_on_singular(on_singular), check_finite
        super().__init__((n, n), self._with_nan or not check_finite)

    def multiply(self, values: Any, x: Any, transposed: bool, *pattern: Any) -> Any:
        return jnp.matmul(values.mT if transposed else values, x, precision="highest")

    def _judged(self, x: Array, b: Array, finite_matrices: Callable[[], Array]) -> Array:
        """x was solved for with on_singular="nan"."""
        if self._with_nan or (solved := is_finite(x, 1)).all():
            return x
        finite = finite_matrices()
        if self._check_finite and not finite.all():
            raise ValueError("a must not contain infs or NaNs")
        if not is_finite(b):
            raise ValueError("b must not contain infs or NaNs")
        items = np.flatnonzero(finite & ~solved)
        if (items := items[np.isnan(on_host(x[items])).all(axis=(1, 2))]).size:  # the others overflowed
            where = f" at index {items[0]} of the flattened stack" if len(x) > 1 else ""
            raise SingularMatrixError(
                f'the matrix{where} is singular to working precision. on_singular="nan" gives NaN instead',
                (items,) if where else (),
            )
        return x


class Dense(_Square):
    """Whole matrices, for which `assume_a` only chooses the method."""

    def __init__(self, n: int, check_finite: bool, on_singular: str, **options: Any) -> None:
        super().__init__(n, check_finite, on_singular)
        self._method, self._device = method_of(options["algorithm"]), options["device"]
        self._band = band_of(options["assume_a"], False, False)
        self._is_structured = spares_lu(options["assume_a"]) and not self._method
        self._options: dict[str, Any] = {"on_singular": "nan", **options}

    def factor(self, values: Array, *pattern: Array) -> ResidentFactors | None:
        """Triangles are left to `solve`. So are matrices in any trouble, which it can scale or give to QR."""
        place = place_for(home_of(values), self._device, gpu_is_faster(values))
        factors: ResidentFactors | None = None
        if not self._is_structured:
            factors = LU._factor(place, values, values.dtype, self._method)
        elif self._band and self._band[2]:
            factors = Cholesky._factor(place, values, values.dtype, True)
        return None if factors is None or len(factors._findings.records) else factors

    def solve(self, factors: Any, values: Array, b: Array, step: Step, *pattern: Array) -> Array:
        if factors is not None:
            x: Array = factors.solve(b, int(step.transposed))
            return x
        x = functions.solve(values, b, transposed=step.transposed, **self._options)
        return self._judged(x, b, partial(is_finite, values, 1))


class Factored(_Square):
    """Factors that were made outside the program."""

    def __init__(self, factors: LU | Cholesky, check_finite: bool, on_singular: str) -> None:
        super().__init__(factors.shape[-1], check_finite, on_singular)
        self._factors = copy.copy(factors)

    def factor(self, values: Array, *pattern: Array) -> LU | Cholesky:
        return self._factors

    def solve(self, factors: Any, values: Array, b: Array, step: Step, *pattern: Array) -> Array:
        own, findings = self._factors, self._factors._findings
        x = own.solve(b.reshape((*own.shape[:-2], *b.shape[1:])), int(step.transposed), on_singular="nan")
        return self._judged(x.reshape(b.shape), b, lambda: ~findings.mask(findings.nonfinite).ravel())


def _whole(a: Any, band: Band | None) -> Any:
    """The matrices that the entries in the band stand for."""
    if band is None:
        return a
    n = a.shape[-1]
    a = jnp.tril(jnp.triu(a, -min(band[0], n)), min(band[1], n))
    if not band[2]:
        return a
    diagonal, mirrored = (a.real.astype(a.dtype), a.mT.conj()) if band[2] == 2 else (a, a.mT)
    return jnp.where(jnp.eye(n, dtype=bool)[None], diagonal, a + mirrored)


def solve(
    plain: Any,
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    vector: bool = False,
    on_singular: str = "raise",
    algorithm: str = "auto",
    device: str | None = None,
) -> Any:
    a, b = as_jax(a, "a"), as_jax(b, "b")
    shape = as_matrices(np.broadcast_to(0.0, a.shape), promote=True).shape
    n, stack = shape[-1], shape[:-2]
    dtype = np.promote_types(floating(a.dtype), real_dtype(floating(b.dtype)))
    values = _whole(a.astype(dtype).reshape(math.prod(stack), n, n), band_of(assume_a, lower, False))
    dense = Dense(n, check_finite, on_singular, assume_a=assume_a, algorithm=algorithm, device=device)
    matrices = Stack(dense, stack, dtype, values)
    if n == 1 and b.ndim < 2 and b.shape != (1,) and not (vector and b.ndim):
        # SciPy divides each entry of such a b by the one coefficient.
        return matrices.solve(b.reshape(1, b.size), 0, False)[..., 0, :]
    return matrices.solve(b, int(bool(transposed)), vector)


def solve_with(
    plain: Any,
    factors: LU | Cholesky,
    b: Any,
    trans: int | str = "N",
    *,
    vector: bool = False,
    check_finite: bool = True,
    on_singular: str = "raise",
) -> Any:
    factors._require_square("a solve")
    stack = Stack(Factored(factors, check_finite, on_singular), factors.shape[:-2], factors.dtype)
    return stack.solve(as_jax(b, "b"), parse_trans(trans), vector)
