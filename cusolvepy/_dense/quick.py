"""The short way through a common dense call, which src/python/quick_api.c takes in one step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cusolvepy import _core
from cusolvepy._dense.options import band_of, spares_lu
from cusolvepy._dense.resident import ResidentFactors
from cusolvepy._dense.structured import CHOLESKY, TRIANGULAR
from cusolvepy._gpu.libraries import library_of
from cusolvepy._runtime.devices import gpu

_core.bind_numpy()


def reading(assume_a: str | None, lower: bool, transposed: bool) -> tuple[int, bool, bool] | None:
    """A solve's kind, whether its job takes Aᵀ for A, and its `trans`. None for a band that must be made."""
    band = band_of(assume_a, lower, False)
    if band is None:
        return 0, transposed, False
    below, above, mirror = band
    if not spares_lu(assume_a) or below == above:
        return None
    return CHOLESKY if mirror else TRIANGULAR, above > below, (above > below) != bool(transposed)


def attempt(call: Callable[..., Any], device: str | None, arrays: tuple[Any, ...], *options: Any) -> Any:
    """The result of one of _core's quick calls, or None where the long way is needed."""
    kind = type(arrays[0])
    if kind is np.ndarray:
        return call(device, None, *arrays, *options)
    library = library_of(arrays[0])
    if library is None or type(arrays[-1]) is not kind or device not in (None, "auto", "cuda"):
        return None
    first, *others = map(library.describe, arrays)
    return first and call(gpu(first.ordinal), library.empty, first, *others, *options)


def solve_with(factors: ResidentFactors, b: Any, vector: bool, trans: int) -> Any:
    """The same, for open and square factors. `trans` is as their job takes it."""
    place, shape = factors._place, factors._shape
    if factors._method or len(factors._findings.records) or 0 in shape or len(shape) > 3:
        return None
    options = factors._resident(), factors._KIND, len(shape) == 3, vector, trans
    if type(b) is np.ndarray:
        return _core.quick_solve_with(place, None, b, *options)
    library = library_of(b)
    plain = library and library.describe(b)
    if library is None or plain is None or gpu(plain.ordinal) != place:
        return None
    return _core.quick_solve_with(place, library.empty, plain, *options)
