"""Reading and checking the arguments of the sparse calls, other than the matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import as_array
from cusolvepy._arrays import FLOATING, Array
from cusolvepy._gpu.array import is_finite, on_host
from cusolvepy.sparse._formats import as_scipy
from cusolvepy.sparse._input import canonical


def require_finite(values: Array, name: str) -> Array:
    is_plain = type(values) is np.ndarray and values.dtype in FLOATING and values.flags.carray
    if not (_core.all_finite(values.reshape(-1)) if is_plain else is_finite(values)):
        raise ValueError(f"{name} must not contain infs or NaNs")
    return values


def require_square(shape: tuple[int, int]) -> None:
    if shape[0] != shape[1]:
        raise ValueError(f"A must be square, not of shape {shape}: lstsq serves that case")


def read_columns(b: Any) -> Any:
    """A sparse right-hand side as checked CSC."""
    given = canonical(b.reshape(-1, 1) if b.ndim == 1 else b)
    return sp.csr_array((given.data, given.indices, given.indptr), shape=given.shape).tocsc()


def _dense(b: Any) -> Array:
    return np.reshape(read_columns(b).toarray(), b.shape)


def read_sides(b: Any) -> Array:
    """b as a dense array."""
    b = as_scipy(b)
    array: Array = _dense(b) if sp.issparse(b) else as_array(b, "b")
    return array


def read_values(values: Any) -> Any:
    """A sparse matrix, or an array on the host or a GPU."""
    values = as_scipy(values)
    return values if sp.issparse(values) else as_array(values, "values")


def read_damp(damp: ArrayLike | None, count: int) -> Array | None:
    """One value for each column, or None where there is no damping."""
    if damp is None:
        return None
    array: Array = on_host(as_array(damp, "damp"))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"damp must be real, not {array.dtype}")
    if array.shape not in ((), (count,)):
        raise ValueError(f"damp must be a scalar or have shape ({count},), not {array.shape}")
    if (require_finite(array, "damp") < 0).any():
        raise ValueError("damp must not be negative")
    return np.broadcast_to(array, count).astype(np.float64) if array.any() else None


def read_tol(tol: float | None) -> float | None:
    if tol is None:
        return None
    if not 0 <= float(tol) < 1:
        raise ValueError(f"tol is relative to each column's norm and must be in [0, 1), not {tol!r}")
    return float(tol)


def read_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    return value


def read_on_singular(on_singular: str) -> str:
    return str(read_choice("on_singular", on_singular, ("raise", "warn", "nan")))
