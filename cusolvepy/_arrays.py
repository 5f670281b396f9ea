"""The dtypes that we compute in, and how others promote to them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

# In the order of _core's dtype numbers.
FLOATING: tuple[DType, ...] = tuple(map(np.dtype, "fdFD"))
CODES = {dtype: code for code, dtype in enumerate(FLOATING)}
_SINGLE, _DOUBLE, _COMPLEX = FLOATING[0], FLOATING[1], 2


def _code(dtype: DType) -> int:
    """Bit 0 says double precision, and bit 1 complex."""
    code = CODES.get(dtype)
    if code is not None:
        return code
    if dtype.kind in "biu":
        return CODES[_DOUBLE]
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return CODES[_DOUBLE if dtype.itemsize == 8 else _SINGLE]
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return _COMPLEX | (dtype.itemsize == 16)
    cure = "convert it to float64 or complex128" if dtype.kind in "fcO" else "expected numbers"
    raise TypeError(f"arrays of {dtype} are not supported: {cure}")


def working_dtype(*dtypes: DType) -> DType:
    """The floating dtype in which arrays of these dtypes are solved together."""
    code = 0
    for dtype in dtypes:
        code |= _code(dtype)
    return FLOATING[code]


def real_dtype(dtype: DType) -> DType:
    return FLOATING[CODES[dtype] & 1]


def widened(dtype: DType) -> DType:
    return FLOATING[CODES[dtype] | 1]


def readable(array: Array, dtype: DType) -> Array:
    """The array as _core can read it for arithmetic in `dtype`. _core widens single precision by itself."""
    code = CODES.get(array.dtype)
    wanted = CODES[dtype]
    return array if code is not None and wanted in (code, code | 1) else array.astype(dtype)


def parse_trans(trans: int | str) -> int:
    """0 for A, 1 for its transpose and 2 for its adjoint."""
    if isinstance(trans, str):
        if len(trans) == 1 and trans.upper() in "NTHC":
            return min("NTHC".index(trans.upper()), 2)
    elif isinstance(trans, int | np.integer) and 0 <= trans <= 2:
        return int(trans)
    raise ValueError(f'trans must be 0, 1, 2, "N", "T", "H" or "C", not {trans!r}')


def adjoint(stack: Array) -> Array:
    return stack.conj().swapaxes(-1, -2)


def gaussian(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape)
