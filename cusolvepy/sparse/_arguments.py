"""Reading and checking the arguments of the sparse calls, other than the matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import as_array
from cusolvepy._arrays import FLOATING, Array, DType
from cusolvepy._gpu.array import home_of, is_finite, on_host
from cusolvepy.sparse._foreign import maker_of
from cusolvepy.sparse._formats import as_scipy, expand, is_sparse, read_stored
from cusolvepy.sparse._input import canonical


def require_finite(values: Array, name: str) -> Array:
    is_plain = type(values) is np.ndarray and values.dtype in FLOATING and values.flags.carray
    if not (_core.all_finite(values.reshape(-1)) if is_plain else is_finite(values)):
        raise ValueError(f"{name} must not contain infs or NaNs")
    return values


def require_square(shape: tuple[int, int]) -> None:
    if shape[0] != shape[1]:
        raise ValueError(f"A must be square, not of shape {shape}: lstsq serves that case")


def _as_columns(b: Any) -> Any:
    """A sparse vector as one column."""
    if b.ndim != 1:
        return b
    return maker.as_column(b) if (maker := maker_of(b)) else b.reshape(-1, 1)


def sparse_dtype(b: Any) -> DType:
    return read_stored(_as_columns(b)).data.dtype if maker_of(b) else np.dtype(b.dtype)


def read_columns(b: Any) -> Any:
    """A sparse right-hand side as checked CSC, on the host."""
    given = canonical(_as_columns(b))
    return sp.csr_array((on_host(given.data), given.indices, given.indptr), shape=given.shape).tocsc()


def _dense(b: Any) -> Array:
    given = canonical(_as_columns(b))
    dense: Array = np.zeros(given.shape, given.data.dtype, like=home_of(given.data))
    dense[expand(given.indptr), given.indices] = given.data
    return dense.reshape(tuple(b.shape))


def read_sides(b: Any) -> Array:
    """b as a dense array, on its own device."""
    array: Array = _dense(as_scipy(b)) if is_sparse(b) else as_array(b, "b")
    return array


def read_values(values: Any) -> Any:
    """A sparse matrix, as SciPy's or as `Stored`, or an array on the host or a GPU."""
    if maker_of(values):
        return read_stored(values)
    return as_scipy(values) if is_sparse(values) else as_array(values, "values")


def read_damp(damp: ArrayLike | None, count: int) -> Array | None:
    """One value for each column, of shape (n,) or for a stack (k, n), or None where there is no damping."""
    if damp is None:
        return None
    array: Array = on_host(as_array(damp, "damp"))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"damp must be real, not {array.dtype}")
    if array.shape not in ((), (count,)) and (array.ndim != 2 or array.shape[1] not in (1, count)):
        raise ValueError(
            f"damp must be a scalar or have shape ({count},), or for a stack (k, 1) or (k, {count}), "
            f"not {array.shape}"
        )
    if (require_finite(array, "damp") < 0).any():
        raise ValueError("damp must not be negative")
    if array.ndim < 2 and not array.any():
        return None
    return np.broadcast_to(array, (*array.shape[:-1], count)).astype(np.float64)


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
