"""Fill and time of the orderings, over the matrices in CUSOLVEPY_MATRICES and model problems.

Entries are `Analysis.nnz_r`, which has the padding of merged fronts, as SuiteSparseQR's do. With --metis, the
order of a METIS 5 library is compared with ours by exact counts. Times cover the check of the pattern, the
ordering, the tree and the counts. With --square, the cases are analysed for Cholesky, LDL or LU instead.
"""

from __future__ import annotations

import argparse
import csv
import ctypes
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse as sp
from grids import grid, load, mesh, shuffled
from numpy.typing import ArrayLike, NDArray

from cusolvepy import _core, sparse

METHODS = ("auto", "amd", "nd", "natural")

# SuiteSparseQR 7.10.1's entries of R, padding included: with COLAMD, and with its best ordering.
GRIDS = {
    "conv2d_300": (9.2e6, 9.0e6),
    "conv3d_40": (8.9e7, 5.7e7),
    "conv2d_1000": (1.4e8, 1.4e8),
    "grad3d_40": (2.3e7, 1.6e7),
    "grad2d_1000": (5.5e7, 4.5e7),
}

# The method, whether it needs a matching, and the entries that cuDSS 1.0 stores.
SQUARE = {
    "lap2d_1000": ("cholesky", False, 3.6e7),
    "lap3d_64": ("cholesky", False, 1.3e8),
    "block3d_32": ("cholesky", False, 1.0e8),
    "conv2d_1000": ("lu", False, 6.8e7),
    "conv3d_40": ("lu", False, 2.9e7),
    "wang4": ("lu", False, 6.9e6),
    "helm2d_500": ("ldl", False, 7.8e6),
    "kkt2d_300": ("ldl", True, 1.0e7),
    "bratu3d": ("ldl", True, 6.7e6),
}


class Elimination(NamedTuple):
    """The fields of src/frontal/elimination.h."""

    method: str
    order: NDArray[np.int32]
    parent: NDArray[np.int32]
    leftmost: NDArray[np.int32]
    count: NDArray[np.int32]  # type: ignore[assignment]

    @property
    def entries(self) -> int:
        """Of R."""
        return int(self.count.sum(dtype=np.int64))


def eliminate(matrix: sp.csr_array, ordering: str | ArrayLike) -> Elimination:
    """The shape of R under a named ordering or a permutation of the columns."""
    rows, cols = matrix.shape
    named = isinstance(ordering, str)
    order = np.empty(cols, np.int32) if named else np.array(ordering, np.int32)
    parent, count, leftmost = (np.empty(length, np.int32) for length in (cols, cols, rows))
    method = METHODS.index(ordering) if named else len(METHODS)
    used = _core.eliminate(
        (rows, cols), matrix.indptr, matrix.indices, method, order, parent, count, leftmost
    )
    return Elimination((*METHODS, "given")[used], order, parent, leftmost, count)


def metis_order(library: ctypes.CDLL, matrix: sp.csr_array) -> NDArray[np.int32]:
    """METIS_NodeND on the graph of AᵀA. The library must have 32-bit indices."""
    pattern = sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    upper = sp.triu(pattern.T @ pattern, 1)
    graph = sp.csr_array(upper + upper.T)
    order, inverse = np.empty((2, graph.shape[0]), np.int32)
    inputs = [np.array(values, np.int32) for values in (graph.shape[0], graph.indptr, graph.indices)]
    if (
        library.METIS_NodeND(*(array.ctypes for array in inputs), None, None, order.ctypes, inverse.ctypes)
        != 1
    ):
        raise RuntimeError("METIS_NodeND failed")
    return np.array(order)


def cases(folder: str | None) -> Iterator[tuple[str, Any, float, float]]:
    """Each name and matrix, with the two reference counts or NaN."""
    if folder:
        with Path(folder, "INDEX.tsv").open(encoding="utf-8") as index:
            for row in csv.DictReader(index, delimiter="\t"):
                matrix = scipy.io.mmread(Path(folder, f"{row['name']}.mtx.gz"), spmatrix=False)
                tall = matrix.T if matrix.shape[0] < matrix.shape[1] else matrix
                yield row["name"], sp.csr_array(tall), float(row["nnz_r_colamd"]), float(row["nnz_r_best"])
    for name, (colamd, best) in GRIDS.items():
        yield name, grid(name), colamd, best
        yield f"{name} shuffled", shuffled(grid(name)), np.nan, best
    yield "mesh2d_200000", mesh(200_000), np.nan, np.nan
    yield "mesh3d_30000", mesh(30_000, 3), np.nan, np.nan


def timed(matrix: sp.csr_array, method: str, repeats: int) -> tuple[Elimination, float]:
    """The result, and the least time in milliseconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = eliminate(matrix, method)
        times.append(time.perf_counter() - start)
    return result, 1e3 * min(times)


def square_entries(matrix: sp.csr_array, lu: bool, matches: bool, method: str) -> tuple[int, float]:
    """The entries stored, and the milliseconds that the tree takes."""
    n = matrix.shape[0]
    pattern = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    matched, order, row_order = np.empty((3, n), np.int32)
    if matches:
        _core.match_heaviest(*pattern, np.log2(abs(matrix.data)), matched, np.empty(n), np.empty(n))
    start = time.perf_counter()
    tree = _core.square_tree(
        *pattern, METHODS.index(method), not lu, matched if matches else None, order, row_order
    )
    milliseconds = 1e3 * (time.perf_counter() - start)
    return 2 * tree.counts()[0] - n if lu else tree.counts()[0], milliseconds


def compare_square(names: list[str], repeats: int) -> None:
    """Prints a line for each case, then the geometric mean of our entries over cuDSS's."""
    print(f"{'':21}", *(f"{t:>11}" for t in ("amd", "nd", "auto/cuDSS", "amd ms", "nd ms", "auto ms")))
    ratios = []
    for name in names:
        kind, matches, peer = SQUARE[name]
        matrix = load(name)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        runs = (
            min(square_entries(matrix, kind == "lu", matches, method) for _ in range(repeats))
            for method in ("amd", "nd", "auto")
        )
        (amd, nd, auto), times = zip(*runs, strict=True)
        ratios.append(auto / peer)
        print(f"{name:21} {amd:11} {nd:11}", *(f"{x:11.2f}" for x in (ratios[-1], *times)), flush=True)
    print(f"auto/cuDSS: geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.3f}")


def main() -> None:
    """Prints a line for each matrix, then the geometric mean and the worst of each ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--metis", type=ctypes.CDLL, help="the path of libmetis.so")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these cases")
    parser.add_argument("--square", action="store_true", help="compare the square methods with cuDSS")
    args = parser.parse_args()
    if args.square:
        compare_square(args.only or list(SQUARE), args.repeats)
        return

    titles = ("amd/colamd", "better/best", "auto/best", "nd/metis")
    print(f"{'':21}", *(f"{t:>11}" for t in ("amd", "nd", *titles, "amd ms", "nd ms", "auto ms")), "choice")
    table = []
    for name, matrix, colamd, best in cases(os.environ.get("CUSOLVEPY_MATRICES")):
        if args.only and name not in args.only:
            continue
        methods = ("amd", "nd", "auto")
        (_, exact, chosen), times = zip(*(timed(matrix, m, args.repeats) for m in methods), strict=True)
        amd, nd, auto = (sparse.analyze(matrix, ordering=method).nnz_r for method in methods)
        metis = eliminate(matrix, metis_order(args.metis, matrix)).entries if args.metis else np.nan
        table.append((amd / colamd, min(amd, nd) / best, auto / best, exact.entries / metis))
        figures = (f"{figure:11.2f}" for figure in (*table[-1], *times))
        print(f"{name:21} {amd:11} {nd:11}", *figures, chosen.method, flush=True)
    for title, column in zip(titles, np.transpose(table), strict=True):
        known = column[np.isfinite(column)]
        if known.size:
            print(f"{title}: geometric mean {np.exp(np.log(known).mean()):.3f}, worst {known.max():.3f}")


if __name__ == "__main__":
    main()
