"""cuDSS 1.0 from the nvidia-cudss-cu13 wheel, with default settings and its threading layer. Needs CuPy."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Self

import cupy
import numpy as np
import scipy.sparse as sp

_ANALYSIS, _FACTORIZATION, _REFACTORIZATION, _SOLVE = 3, 4, 8, 1008
_KINDS = {"general": 0, "symmetric": 1, "definite": 3}
_TYPES = {np.dtype(code): number for code, number in zip("fdFDi", (0, 1, 4, 5, 10), strict=True)}
_ENTRIES_STORED, _BATCH_SIZE = 1, 18


def _path(name: str) -> str:
    return str(importlib.metadata.distribution("nvidia-cudss-cu13").locate_file(f"nvidia/cu13/lib/{name}"))


@functools.cache
def _library() -> ctypes.CDLL:
    cupy.cuda.Device().cublas_handle  # noqa: B018, which loads the cuBLAS that cuDSS links to
    return ctypes.CDLL(_path("libcudss.so.1"))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cudss{name}")(*arguments):
        raise RuntimeError(f"cudss{name} returned {status}")


def _create(name: str, *arguments: Any) -> c_void_p:
    _call(name, byref(made := c_void_p()), *arguments)
    return made


@functools.cache
def _handle() -> c_void_p:
    handle = _create("Create")
    _call("SetThreadingLayer", handle, _path("libcudss_mtlayer_gomp.so.1").encode())
    return handle


def as_given(a: Any, kind: str) -> Any:
    """What cuDSS reads of a matrix: one triangle, unless its kind is "general"."""
    return sp.csr_array(a if kind == "general" else sp.tril(a))


class Factors:
    """Of a matrix from `as_given`. Like ours, it takes and gives NumPy's arrays or CuPy's.

    With a `stack` of values it is a uniform batch, whose right-hand sides follow one another in one vector.
    """

    def __init__(self, a: Any, kind: str, stack: Any = None) -> None:
        self._indptr, self._indices = cupy.asarray(a.indptr, np.int32), cupy.asarray(a.indices, np.int32)
        self._values, self._config, self._data = (
            cupy.asarray(a.data if stack is None else stack),
            _create("ConfigCreate"),
            c_void_p(),
        )
        self._order, items = a.shape[0], self._values.size // a.nnz
        if stack is not None:
            _call("ConfigSet", self._config, _BATCH_SIZE, byref(c_int(items)), c_size_t(4))
        _call("DataCreate", _handle(), byref(self._data))
        starts, indices, values = (
            c_void_p(part.data.ptr) for part in (self._indptr, self._indices, self._values)
        )
        types = (_TYPES[part.dtype] for part in (self._indptr, self._indices, self._values))
        sizes, lower = map(c_int64, (*a.shape, a.nnz)), int(kind != "general")
        self._matrix = _create(
            "MatrixCreateCsr", *sizes, starts, None, indices, values, *types, _KINDS[kind], lower, 0
        )
        self._vector = cupy.zeros(items * self._order, a.dtype)
        for phase in (_ANALYSIS, _FACTORIZATION):
            self._execute(phase, self._vector, self._vector)

    def _execute(self, phase: int, x: Any, b: Any) -> None:
        sizes = [c_int64(size) for size in (self._order, b.size // len(b), self._order)]
        dense = [
            _create("MatrixCreateDn", *sizes, c_void_p(part.data.ptr), _TYPES[part.dtype], 0)
            for part in (x, b)
        ]
        _call("Execute", _handle(), phase, self._config, self._data, self._matrix, *dense)
        cupy.cuda.Device().synchronize()
        for part in dense:
            _call("MatrixDestroy", part)

    @property
    def nnz(self) -> int:
        count, written = c_int64(), c_size_t()
        _call("DataGet", _handle(), self._data, _ENTRIES_STORED, byref(count), c_size_t(8), byref(written))
        return count.value

    def refactor(self, values: Any) -> None:
        self._values = cupy.asarray(values.data if isinstance(values, sp.csr_array) else values)
        _call("MatrixSetValues", self._matrix, c_void_p(self._values.data.ptr))
        self._execute(_REFACTORIZATION, self._vector, self._vector)

    def solve(self, b: Any) -> Any:
        sides = cupy.asarray(b, order="F")
        self._execute(_SOLVE, x := cupy.empty_like(sides), sides)
        return x if isinstance(b, cupy.ndarray) else x.get()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        _call("MatrixDestroy", self._matrix)
        _call("DataDestroy", _handle(), self._data)
        _call("ConfigDestroy", self._config)


def solve(a: Any, kind: str, b: Any, stack: Any = None) -> Any:
    with Factors(a, kind, stack) as factors:
        return factors.solve(b)
