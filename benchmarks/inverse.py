"""Times `inv_diagonal` and `covariance_diagonal` beside `refactor`, with their peak memory and a check.

A case is a grid such as lap3d_64, or a matrix in the folder that CUSOLVEPY_MATRICES names. With --dense, each
matrix there that is small enough is compared with a dense factorization instead, in both precisions.
"""

from __future__ import annotations

import argparse
import importlib
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from grids import FOLDER, load
from sparse_reuse import median_seconds

import cusolvepy as cs
from cusolvepy import sparse

CASES = ["lap2d_1000", "lap3d_64", "grad2d_1000", "grad3d_40", "slam_city10000"]
MIB = 2**20


def peak_bytes(call: Callable[[], object], device: str) -> int:
    """The cache keeps what a call frees, up to the most that was in use at once."""
    cs.free_memory()
    call()
    info = cs.memory_info(device)
    return info.used + info.cached


def check_by_solves(name: str, factors: Any, diagonal: Any) -> float:
    columns = np.random.default_rng(0).choice(diagonal.size, min(diagonal.size, 4), replace=False)
    units = sp.eye_array(diagonal.size, format="csc")[:, columns].toarray()
    if isinstance(factors, sparse.QR):
        expected = (abs(factors.solve(units, "H")) ** 2).sum(axis=0)
    else:
        expected = factors.solve(units)[columns, np.arange(columns.size)]
    error = float(abs(diagonal[columns] - expected).max() / abs(expected).max())
    if not error <= 1e-9:
        raise SystemExit(f"{name}: the diagonal is {error:.1e} from what solves give")
    return error


def measure(name: str, a: Any, factors: Any, budget: float) -> None:
    """Values and results are on the host, and then on the GPU."""
    call = factors.covariance_diagonal if isinstance(factors, sparse.QR) else factors.inv_diagonal
    factoring = peak_bytes(lambda: factors.refactor(a.data), factors.device)
    start = time.perf_counter()
    diagonal = call()
    cells = [f"first call {1e3 * (time.perf_counter() - start):.4g}"]
    peak, error = peak_bytes(call, factors.device), check_by_solves(name, factors, diagonal)
    places = {"host": a.data}
    if factors.device != "cpu":
        places["GPU"] = importlib.import_module("cupy").asarray(a.data)
    for place, values in places.items():
        refactor = median_seconds(lambda: factors.refactor(values), budget)  # noqa: B023
        own = median_seconds(call, budget)
        cells.append(f"{place} {1e3 * own:.4g} / {1e3 * refactor:.4g} = {own / refactor:.2f}")
    cells.append(f"MiB {peak / MIB:,.0f} / {factoring / MIB:,.0f} = {peak / max(factoring, 1):.2f}")
    print(f"{name:16}", "  ".join(cells), f" error {error:.0e}", flush=True)


def factored(a: Any, device: str, damp: float | None = None) -> Any:
    if a.shape[0] == a.shape[1] and damp is None:
        return sparse.factor(a, device=device)
    return sparse.qr_factor(a, damp=damp, device=device)


def as_dense(a: Any, xp: Any) -> Any:
    """In double precision."""
    entries, dense = a.tocoo(), xp.zeros(a.shape, np.result_type(a.dtype, float))
    dense[xp.asarray(entries.row), xp.asarray(entries.col)] = xp.asarray(entries.data)
    return dense


def square_errors(factors: Any, a: Any, dense: Any, xp: Any) -> tuple[float, float, float]:
    """Of the entries, relative to the largest of the inverse, and of log det; and the condition number."""
    inverse, entries = xp.linalg.inv(dense), a.tocoo()
    rows, cols = xp.asarray(entries.row), xp.asarray(entries.col)
    found = np.r_[factors.inv_diagonal(), factors.selected_inv().data, factors.selected_inv("T").data]
    expected = xp.concatenate([inverse.diagonal(), inverse[rows, cols], inverse[cols, rows]])
    logarithm = float(xp.linalg.slogdet(dense)[1])
    return (
        float(abs(xp.asarray(found) - expected).max() / abs(inverse).max()),
        abs(float(factors.slogdet().logabsdet) - logarithm) / max(abs(logarithm), 1),
        float(xp.linalg.norm(dense, 1) * xp.linalg.norm(inverse, 1)),
    )


def gram_errors(factors: Any, dense: Any, xp: Any) -> tuple[float, float, float]:
    """Of each variance, relative to itself, and of log det; and the scaled columns' condition number."""
    r = xp.linalg.qr(dense, "r")
    inverse, norms = xp.linalg.inv(r), xp.linalg.norm(r, axis=0)
    logarithm = float(2 * xp.log(abs(r.diagonal())).sum())
    return (
        float(abs(xp.asarray(factors.covariance_diagonal()) / (abs(inverse) ** 2).sum(axis=1) - 1).max()),
        abs(float(factors.logdet_gram()) - logarithm) / max(abs(logarithm), 1),
        float(xp.linalg.norm(r / norms, 1) * xp.linalg.norm(inverse * norms[:, None], 1)),
    )


def beside_dense(name: str, a: Any, device: str) -> None:
    """A matrix that is short of rank is damped."""
    xp = importlib.import_module("numpy" if device == "cpu" else "cupy")
    with warnings.catch_warnings(action="ignore"):  # of a rank in doubt
        is_short = sparse.qr_factor(a, device=device).rank < a.shape[1]
    damp = float(np.float32(abs(a).max() / 1024)) if is_short else None
    with factored(a, device, damp) as factors:
        if isinstance(factors, sparse.QR):
            whole = a if damp is None else sp.vstack([a, damp * sp.eye_array(a.shape[1])])
            entries, determinant, condition = gram_errors(factors, as_dense(whole, xp), xp)
        else:
            entries, determinant, condition = square_errors(factors, a, as_dense(a, xp), xp)
        method = factors.method + " damped" * is_short
    print(
        f"{name:16} {a.dtype!s:10} {method:9} entries {entries:.0e}  log det {determinant:.0e}  "
        f"condition {condition:.0e}",
        flush=True,
    )
    if not max(entries, determinant) <= min(100 * np.finfo(a.dtype).eps * condition, 1e-4):
        raise SystemExit(f"{name}: that is more than its conditioning explains")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds in which to repeat each timing")
    parser.add_argument("--dense", type=int, metavar="N", help="the most columns of a dense matrix")
    options = parser.parse_args()
    print(f"On {'the CPU' if options.device == 'cpu' else cs.devices()[0].name}")
    if options.dense:
        for name in options.cases or sorted(path.name[:-7] for path in FOLDER.glob("*.mtx.gz")):
            if (a := load(name).sorted_indices()).shape[1] <= options.dense:
                for dtype in (a.dtype, a.dtype.char.replace("d", "f").replace("D", "F")):
                    beside_dense(name, a.astype(dtype), options.device)
        return
    print("Milliseconds and peak memory, each as the diagonal's / refactor's")
    for name in options.cases or CASES:
        a = load(name).sorted_indices()
        with factored(a, options.device) as factors:
            measure(name, a, factors, options.budget)


if __name__ == "__main__":
    main()
