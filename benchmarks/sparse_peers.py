"""The solvers that benchmarks/sparse.py times us beside. Each gives x and its phases in seconds."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.typing import NDArray

Timed = tuple[NDArray[Any], dict[str, float]]
SPQR_ORDERINGS = {"colamd": 2, "amd": 5, "metis": 6}
LONG_ROW = 5000


def scipy_spsolve(a: Any, b: NDArray[Any]) -> Timed:
    start = time.perf_counter()
    return scipy.sparse.linalg.spsolve(a, b), {"total": time.perf_counter() - start}


@functools.cache
def _spqr() -> ctypes.CDLL:
    prefix = Path(os.environ.get("SUITESPARSE_PREFIX", "/usr"))
    with tempfile.TemporaryDirectory() as folder:
        output, source = Path(folder, "spqr.so"), Path(__file__).with_name("sparse_spqr.c")
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        subprocess.run(
            ["cc", "-shared", "-fPIC", source, *paths, "-lspqr", "-lcholmod", "-o", output], check=True
        )
        return ctypes.CDLL(str(output))


def spqr_orderings(a: Any) -> list[str]:
    """Those worth trying. The others order AᵀA, and take minutes once a long row has filled it."""
    return ["colamd"] if np.diff(a.indptr).max() > LONG_ROW else list(SPQR_ORDERINGS)


def spqr(a: Any, b: NDArray[Any], ordering: str) -> Timed:
    """The conversion to its format is not timed."""
    solve, columns = _spqr().solve, sp.csc_array(a)
    x, seconds = np.empty(a.shape[1], a.dtype), np.zeros(3)
    arrays = [columns.indptr.astype(np.int64), columns.indices.astype(np.int64), columns.data, b, x, seconds]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    start = time.perf_counter()
    if solve(SPQR_ORDERINGS[ordering], a.dtype.kind == "c", *map(ctypes.c_int64, a.shape), *pointers):
        raise RuntimeError("SuiteSparseQR failed")
    return x, {"total": time.perf_counter() - start, "factor": seconds[1]}


def csrlsvqr(a: Any, b: NDArray[Any]) -> Timed:
    """One raw call with `reorder=1`, its best on these cases. Its operands are on the device beforehand."""
    from cusolvepy import cusolver

    handle, descriptor = cusolver.cusolverSpCreate(), cusolver.cusparseCreateMatDescr()
    parts = a.data, a.indptr.astype(np.int32), a.indices.astype(np.int32), b, b
    *operands, solution = map(cusolver.DeviceBuffer.from_host, parts)
    routine = cusolver.cusolverSpZcsrlsvqr if a.dtype.kind == "c" else cusolver.cusolverSpDcsrlsvqr
    start = time.perf_counter()
    routine(handle, len(b), a.nnz, descriptor, *operands, 0.0, 1, solution)
    seconds, x = time.perf_counter() - start, np.empty_like(b)
    solution.copy_to(x)
    return x, {"total": seconds}
