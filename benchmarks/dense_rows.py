"""What dense rows beneath a sparse least-squares problem cost on the GPU, in time and memory.

python benchmarks/dense_rows.py [NAME [ROWS...]]
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from grids import grid
from sparse_reuse import Row, median_seconds

from cusolvepy import sparse

BUDGET = 0.3  # seconds for each figure
MOST_ERROR = 1e-13


def with_dense_rows(a: Any, count: int) -> Any:
    """They are full, and random."""
    rows = np.random.default_rng(0).standard_normal((count, a.shape[1]))
    return sp.vstack([a, sp.csr_array(rows)], format="csr")


def measure(a: Any, budget: float = BUDGET) -> Row:
    """Milliseconds, megabytes, and the relative error of a solution."""
    import cupy

    x = np.random.default_rng(1).standard_normal(a.shape[1])
    b = a @ x
    values, on_gpu = cupy.asarray(a.data), cupy.asarray(b)
    many = cupy.asfortranarray(cupy.outer(on_gpu, cupy.arange(1, 65)))
    with sparse.qr_factor(a, device="cuda") as qr:
        calls = {
            "lstsq": lambda: sparse.lstsq(a, b, device="cuda"),
            "refactor": lambda: qr.refactor(a),
            "solve": lambda: qr.solve(b),
            "GPU refactor": lambda: qr.refactor(values),
            "GPU solve": lambda: qr.solve(on_gpu),
            "64 solves": lambda: qr.solve(many),
        }
        row = {"peak MB": qr.analysis.memory() / 1e6, "held MB": qr.nbytes / 1e6}
        row |= {phase: 1e3 * median_seconds(call, budget) for phase, call in calls.items()}
        return row | {"error": float(abs(qr.solve(b) - x).max() / abs(x).max())}


def report(count: int, row: Row, plain: Row) -> None:
    cells = [f"{key} {row[key]:.4g} ({row[key] / plain[key]:.2f})" for key in row if key != "error"]
    print(f"{count:3} dense rows:", "  ".join(cells), f" error {row['error']:.1e}", flush=True)
    if not row["error"] <= MOST_ERROR:
        raise SystemExit("the solution is not accurate")


def main(name: str = "grad2d_1000", *counts: str) -> None:
    a = grid(name)
    plain = measure(a)
    report(0, plain, plain)
    for count in map(int, counts or ("1", "5", "20")):
        report(count, measure(with_dense_rows(a, count)), plain)


if __name__ == "__main__":
    main(*sys.argv[1:])
