"""Sparse calls that JAX traces."""

from __future__ import annotations

import inspect
import math
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.experimental.sparse import BCOO, BCSR, JAXSparse

from cusolvepy._arrays import DType, parse_trans, real_dtype
from cusolvepy._autodiff.jax_patterns import Analysed, Factored, Indexed, Options, Sparse, with_digest
from cusolvepy._autodiff.jax_primitives import Stack, as_jax, floating, issue
from cusolvepy._autodiff.jax_rules import is_traced
from cusolvepy._gpu.array import on_host
from cusolvepy.sparse import Analysis, analyze
from cusolvepy.sparse._arguments import read_damp, read_on_singular, read_sides, read_tol, require_square
from cusolvepy.sparse._elimination.strategy import Request
from cusolvepy.sparse._input import canonical

_METHODS = {"cho_factor": "cholesky", "ldl_factor": "ldl", "lu_factor": "lu", "qr_factor": "qr"}


class TracedFactors:
    """The factors of values that JAX traces. They can `solve`, within the transformation that made them."""

    def __init__(self, matrices: Sparse, values: Any, pattern: tuple[Any, ...] = ()) -> None:
        values = values.astype(floating(values.dtype))
        request, stack = matrices.request, values.shape[:-1]
        if request.triangle and request.hermitian is None and values.dtype.kind == "c":
            raise ValueError(
                "a traced complex triangle needs hermitian=True or False, to say how to mirror it"
            )
        values = values.reshape(math.prod(stack), values.shape[-1])
        self.shape: tuple[int, ...] = (*stack, *matrices.shape)
        self.dtype: DType = values.dtype
        self._stack = Stack(matrices, stack, self.dtype, values, issue(values), pattern)

    def solve(self, b: Any, trans: str | int = "N", *, vector: bool = False) -> Any:
        """As a factor object's."""
        try:
            return self._stack.solve(_sides(b), parse_trans(trans), vector)
        except jax.errors.UnexpectedTracerError as error:
            raise ValueError(
                "these factors belong to a JAX transformation that has ended: factor the values again"
            ) from error

    def close(self) -> None:
        """The program frees its factors by itself."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"factors of values that JAX traces have solve, shape and dtype, but no {name}")

    def __repr__(self) -> str:
        return f"<TracedFactors of shape {self.shape}, {self.dtype}>"


def _sides(b: Any) -> Any:
    if isinstance(b, JAXSparse):
        return b.todense()
    return as_jax(read_sides(b) if sp.issparse(b) else b, "b")


def _options(shape: tuple[int, int], damp: Any, tol: float | None, on_singular: str, device: Any) -> Options:
    if is_traced(damp) or read_damp(damp, shape[1]) is not None:
        raise TypeError("JAX cannot trace a factorization with damp: append diag(damp) to the matrix instead")
    return Options(read_tol(tol), read_on_singular(on_singular), device)


def _entries(A: Any) -> tuple[Any, Any, Any]:
    """Values, rows and columns. JAX pads with indices that lie outside, which become zeros at (0, 0)."""
    if not isinstance(A, BCOO | BCSR) or (A.ndim, A.n_batch, A.n_dense) != (2, 0, 0):
        raise TypeError(f"a traced A must be a BCOO or BCSR matrix with no batch or dense axes, not {A}")
    values, indices = A.data, (A.to_bcoo() if isinstance(A, BCSR) else A).indices
    indices = indices.astype(np.int64 if indices.dtype.itemsize == 8 else np.int32).T
    lengths = np.array(A.shape, indices.dtype)[:, None]
    indices = jnp.where(indices < 0, indices + lengths, indices)
    inside = ((indices >= 0) & (indices < lengths)).all(axis=0)
    rows, cols = jnp.where(inside[None], indices, 0).astype(np.uint32)
    return jnp.where(inside, values, 0), rows, cols


def _from_matrix(A: Any, request: Request, ordering: Any, options: Options, least: DType) -> TracedFactors:
    """In at least the precision of `least`."""
    if request.method != "qr":
        require_square(A.shape)
    values, rows, cols = _entries(A)
    matrices = Indexed(A.shape, request, ordering, options)
    return TracedFactors(matrices, values.astype(floating(values.dtype, least)), with_digest(rows, cols))


def factor(plain: Any, *args: Any, **options: Any) -> Any:
    """For each of the functions that make a factor object."""
    bound = inspect.signature(plain).bind(*args, **options)
    bound.apply_defaults()
    given = bound.arguments
    A, method = given["A"], _METHODS.get(plain.__name__) or given["method"]
    if not isinstance(A, JAXSparse):
        return plain(*args, **options)
    request = Request.read(method, given.get("triangle"), given.get("hermitian"))
    chosen = _options(A.shape, given.get("damp"), given.get("tol"), given["on_singular"], given["device"])
    return _from_matrix(A, request, given["ordering"], chosen, np.dtype(np.float32))


def factorized(plain: Any, A: Any, *, on_singular: str = "raise", device: str | None = None) -> Any:
    if not isinstance(A, JAXSparse):
        return plain(A, on_singular=on_singular, device=device)
    request = Request("auto" if len(set(A.shape)) == 1 else "qr")
    options = _options(A.shape, None, None, on_singular, device)
    return _from_matrix(A, request, "auto", options, np.dtype(np.float32)).solve


def spsolve(
    plain: Any,
    A: Any,
    b: Any,
    permc_spec: str | None = None,
    use_umfpack: bool = True,
    *,
    method: str = "auto",
    ordering: Any = "auto",
    on_singular: str = "raise",
    device: str | None = None,
) -> Any:
    b = _sides(b)
    precision = real_dtype(floating(b.dtype))
    if isinstance(A, JAXSparse):
        options = _options(A.shape, None, None, on_singular, device)
        factors = _from_matrix(A, Request.read(method), ordering, options, precision)
    else:
        own = canonical(A, precision)
        matrix = sp.csr_array((on_host(own.data), own.indices, own.indptr), own.shape)
        analysis = analyze(matrix, method=method, ordering=ordering)
        factors = _from_values(analysis, matrix.data, None, None, on_singular, device)
    rows, cols = factors.shape
    require_square((rows, cols))
    if b.ndim not in (1, 2) or len(b) != rows:
        raise ValueError(f"b has shape {b.shape}, but A has shape {factors.shape}")
    return factors.solve(b[:, 0] if b.shape[1:] == (1,) else b)


def _from_values(
    analysis: Analysis, values: Any, damp: Any, tol: float | None, on_singular: str, device: str | None
) -> TracedFactors:
    if analysis._strategy and (damp is not None or tol is not None):
        raise ValueError('damp and tol need an analysis with method="qr"')
    options = _options(analysis.shape, damp, tol, on_singular, device)
    if isinstance(values, JAXSparse):
        raise TypeError("traced values must be a plain array, in the order of the analysed matrix's data")
    values = as_jax(values, "values")
    pattern = analysis._structure.first or analysis._structure.pattern
    if values.shape[-1:] != (pattern._plain_length,):
        pattern.arrange(np.broadcast_to(0.0, values.shape))  # which says what is wrong
    if values.ndim > 2:
        raise ValueError(f"values must have shape (nnz,) or (k, nnz), not {values.shape}")
    return TracedFactors(Analysed(analysis, options), values)


def factor_values(
    plain: Any,
    analysis: Analysis,
    values: Any,
    *,
    damp: Any = None,
    tol: float | None = None,
    on_singular: str = "raise",
    device: str | None = None,
) -> TracedFactors:
    return _from_values(analysis, values, damp, tol, on_singular, device)


def refactor(plain: Any, factors: Any, values: Any, **options: Any) -> None:
    """The object then has the traced factors in place of its own, until the next `refactor`."""
    inspect.signature(plain).bind(factors, values, **options)
    if not is_traced(values):
        plain(factors, values, **options)
        return
    with factors._lock:
        factors._require_open()
        damp = getattr(factors, "_damp", None) if options.get("damp") is None else options["damp"]
        settings = getattr(factors, "_tol", None), factors._on_singular, factors.device
        traced = _from_values(factors.analysis, values, damp, *settings)
        factors._vacate(values, factors.analysis.shape)
        factors._source = traced


def solve_with(plain: Any, factors: Any, b: Any, trans: str | int = "N", *, vector: bool = False) -> Any:
    source = factors._source
    if isinstance(source, TracedFactors):
        return source.solve(b, trans, vector=vector)
    stack = Stack(Factored(factors), factors.shape[:-2], factors.dtype)
    return stack.solve(_sides(b), parse_trans(trans), vector)
