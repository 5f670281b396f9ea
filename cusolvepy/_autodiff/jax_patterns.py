"""Sparse matrices in a JAX program: their products, and factoring their values with no new analysis."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.extend.random import threefry2x32_p

from cusolvepy._arrays import Array
from cusolvepy._autodiff.jax_primitives import Matrices, Step
from cusolvepy._autodiff.jax_shelf import Pass
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy._runtime.devices import CACHES
from cusolvepy.sparse import Analysis, analyze
from cusolvepy.sparse._elimination.strategy import Request
from cusolvepy.sparse._formats import expand

_MOST_PATTERNS = 8  # of BCOO and BCSR matrices, whose analyses are kept beyond the programs that use them


class Options(NamedTuple):
    """Those of `Analysis.factor`."""

    tol: float | None
    on_singular: str
    device: str | None


class Planner:
    """Factors as `refactor` does, with the plan that served last and the tables that are on the device."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = Analysis(analysis._structure, analysis._strategy)  # so as not to keep that alive
        self._emptied: dict[Hashable, Any] = {}

    def factor(self, values: Array, options: Options) -> Any:
        values, home = values[0] if len(values) == 1 else values, home_of(values)
        key = home and home.place, options
        if factors := copy.copy(self._emptied.get(key)):
            factors.refactor(values)
        else:
            factors = self._analysis.factor(values, **options._asdict())
        emptied = copy.copy(factors)
        emptied._vacate(values, self._analysis.shape)
        self._emptied[key] = emptied
        return factors

    @functools.cached_property
    def coordinates(self) -> tuple[Any, Any]:
        """The row and column of each of a plain array's values. Those that are not read lie outside."""
        structure = self._analysis._structure
        pattern = structure.first or structure.pattern
        slots, outside = pattern.slots(), max(pattern.shape)
        lines = (np.append(part, outside)[slots] for part in (expand(pattern.indptr), pattern.indices))
        with jax.core.eval_context():  # they outlive this trace
            rows, cols = (jnp.asarray(part.astype(np.uint32)) for part in lines)
        return rows, cols

    def clear(self) -> None:
        self._emptied = {}
        vars(self).pop("coordinates", None)


_by_analysis: weakref.WeakKeyDictionary[Analysis, Planner] = weakref.WeakKeyDictionary()


@functools.lru_cache(_MOST_PATTERNS)
def _by_pattern(*key: Hashable) -> list[Planner]:
    """A place for the pattern's planner."""
    return []


def _clear() -> None:
    _by_pattern.cache_clear()
    for planner in list(_by_analysis.values()):
        planner.clear()


CACHES.append(_clear)


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
@functools.partial(jax.checkpoint, static_argnums=(4, 5, 6))  # or a row of x would be saved for each entry
def _product(
    values: Any, x: Any, rows: Any, cols: Any, count: int, transposed: bool, request: Request
) -> Any:
    rows, cols = jax.lax.optimization_barrier((rows, cols))  # XLA is very slow to fold large constants

    def part(values: Any, rows: Any, cols: Any) -> Any:
        to, source = (cols, rows) if transposed else (rows, cols)
        terms = values[..., None] * x.at[:, source].get(mode="fill", fill_value=0)
        return jnp.zeros((len(x), count, x.shape[2]), terms.dtype).at[:, to].add(terms, mode="drop")

    values = values.astype(x.dtype)
    if request.triangle is None:
        return part(values, rows, cols)
    strict = jnp.where(rows > cols if request.triangle == "lower" else rows < cols, values, 0)
    mirrored = strict.conj() if request.hermitian else strict
    return part(jnp.where(rows == cols, values, strict), rows, cols) + part(mirrored, cols, rows)


def _solve(factors: Any, b: Array, step: Step) -> Array:
    x: Array = factors.solve(b if len(factors.shape) == 3 else b[0], int(step.transposed))
    return x.reshape((len(b), *x.shape[-2:]))


class Sparse(Matrices):
    def __init__(self, shape: tuple[int, int], request: Request, options: Options) -> None:
        super().__init__(shape, options.on_singular == "nan")
        self.request, self.options = request, options

    def multiply(self, values: Any, x: Any, transposed: bool, *pattern: Any) -> Any:
        return _product(values, x, *pattern[:2], self.shape[transposed], transposed, self.request)

    def solve(self, factors: Any, values: Array, b: Array, step: Step, *pattern: Array) -> Array:
        return _solve(factors or self.factor(values, *pattern), b, step)

    def _factor(self, planner: Planner, values: Array) -> Any:
        if self.lenient and not (finite := is_finite(values, 1)).all():
            values = values.copy()
            values[~finite] = 0  # which is singular, and so gives NaN
        return planner.factor(values, self.options)


class Analysed(Sparse):
    """Values in the order that an `Analysis` takes."""

    def __init__(self, analysis: Analysis, options: Options) -> None:
        strategy = analysis._strategy
        super().__init__(analysis.shape, strategy.request if strategy else Request("qr"), options)
        self._planner = _by_analysis.get(analysis) or _by_analysis.setdefault(analysis, Planner(analysis))

    def multiply(self, values: Any, x: Any, transposed: bool, *pattern: Any) -> Any:
        return super().multiply(values, x, transposed, *self._planner.coordinates)

    def factor(self, values: Array, *pattern: Array) -> Any:
        return self._factor(self._planner, values)


@jax.jit
def with_digest(rows: Any, cols: Any) -> tuple[Any, Any, Any]:
    """The pattern of an `Indexed`. 64 bits that depend on each index and its place tell it from others."""
    places = jnp.arange(rows.size, dtype=np.uint32)
    words = threefry2x32_p.bind(places, jnp.zeros_like(places), rows, cols)
    return rows, cols, jnp.stack([word.sum(dtype=np.uint32) for word in words])


class Indexed(Sparse):
    """Values that come with their rows and columns, which are analysed when the program first meets them."""

    def __init__(self, shape: tuple[int, int], request: Request, ordering: Any, options: Options) -> None:
        super().__init__(shape, request, options)
        self._ordering = ordering if isinstance(ordering, str) else tuple(np.asarray(ordering).tolist())
        self._last: tuple[Hashable, list[Planner]] = None, []

    def factor(self, values: Array, *pattern: Array) -> Any:
        rows, cols, digest = pattern
        key = self.shape, len(rows), *on_host(digest).tolist(), self.request, self._ordering
        last = self._last
        _, place = self._last = last if last[0] == key else (key, _by_pattern(*key))
        if not place:
            method, triangle, hermitian, _ = self.request
            matrix = sp.coo_array((on_host(values[0]), (on_host(rows), on_host(cols))), self.shape)
            stated = hermitian if method == "ldl" else None
            found = analyze(
                matrix, method=method, triangle=triangle, hermitian=stated, ordering=self._ordering
            )
            place.append(Planner(found))
        return self._factor(place[0], values)


class Factored(Matrices):
    """Factors that were made outside the program. Its derivatives go on using them after a `refactor`."""

    def __init__(self, factors: Any) -> None:
        self._refactors, self._factors = factors._refactors, copy.copy(factors)
        self._seen = self._refactors[0]
        self._factors._current()
        super().__init__(self._factors.shape[-2:], factors._on_singular == "nan")

    def multiply(self, values: Any, x: Any, transposed: bool, *pattern: Any) -> Any:
        raise TypeError("these factors have no traced values")

    def factor(self, values: Array, *pattern: Array) -> Any:
        return self._factors

    def solve(self, factors: Any, values: Array, b: Array, step: Step, *pattern: Array) -> Array:
        if self._refactors[0] != self._seen and step.during is Pass.FORWARD:
            raise ValueError(
                "this function was traced before its factor object was refactored, and would solve with the "
                "old values. Pass the values as an argument, and factor them inside it"
            )
        return _solve(self._factors, b, step)
