"""Times sparse Cholesky, LDL and LU beside cuDSS on a GPU, or beside SciPy on the CPU, with checks.

A case is a grid such as lap3d_64, a matrix in the folder that CUSOLVEPY_MATRICES names, or one of the sets
"definite", "general", "symmetric" and "small". "folder" is every square matrix there that can be solved.
"""

from __future__ import annotations

import argparse
import contextlib
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
import sparse_reuse as reuse
from grids import FOLDER, load
from sparse_reuse import backward_error, median_seconds, require_accurate

import cusolvepy as cs
from cusolvepy import sparse

SETS = {
    "definite": ["lap2d_1000", "lap3d_64", "block3d_32"],
    "general": ["conv2d_1000", "conv3d_40", "wang4"],
    "symmetric": ["helm2d_500", "kkt2d_300", "bratu3d"],
    "small": ["bloweya", "memplus", "bayer10", "microgrid_N1000"],
}


def beside_scipy(name: str, a: Any, budget: float) -> reuse.Row:
    b, by_columns = a @ np.random.default_rng(0).standard_normal(a.shape[1]), sp.csc_array(a)
    require_accurate(name, backward_error(a, sparse.spsolve(a, b, device="cpu"), b))
    ours = median_seconds(lambda: sparse.spsolve(a, b, device="cpu"), budget)
    theirs = median_seconds(lambda: scipy.sparse.linalg.spsolve(by_columns, b), budget)
    print(f"{name:16} one shot {1e3 * theirs:.4g} / {1e3 * ours:.4g}", flush=True)
    return {reuse.ONE_SHOT: theirs / ours}


def stack_beside_cudss(name: str, a: Any, count: int, budget: float) -> reuse.Row:
    """From the host to the host, with values that differ by up to 1%."""
    import sparse_cudss

    rng = np.random.default_rng(0)
    values = a.data * rng.uniform(0.99, 1.01, (count, a.nnz))
    items = [sp.csr_array((row, a.indices, a.indptr), shape=a.shape) for row in values]
    b = np.array([item @ rng.standard_normal(a.shape[1]) for item in items])

    def factor() -> Any:
        return sparse.analyze(a, method="lu").factor(values, device="cuda")

    with factor() as ours, sparse_cudss.Factors(a, "general", values) as theirs:
        for system in zip(items, ours.solve(b, vector=True), b, strict=True):
            require_accurate(name, backward_error(*system))
        error = max(map(backward_error, items, theirs.solve(b.ravel()).reshape(b.shape), b))
        calls = {
            reuse.ONE_SHOT: (
                lambda: sparse_cudss.solve(a, "general", b.ravel(), values),
                lambda: factor().solve(b, vector=True),
            ),
            "refactor": (lambda: theirs.refactor(values), lambda: ours.refactor(values)),
            "solve": (lambda: theirs.solve(b.ravel()), lambda: ours.solve(b, vector=True)),
        }
        times = {phase: [median_seconds(call, budget) for call in pair] for phase, pair in calls.items()}
    cells = [f"{phase} {1e3 * peer:.4g} / {1e3 * own:.4g}" for phase, (peer, own) in times.items()]
    print(f"{count} x {name:16}", "  ".join(cells), f" cuDSS's error {error:.0e}", flush=True)
    return {phase: peer / own for phase, (peer, own) in times.items()}


def compare(name: str, a: Any, options: argparse.Namespace) -> reuse.Row:
    if options.peer == "scipy":
        return beside_scipy(name, a, options.budget)
    if options.stack:
        return stack_beside_cudss(name, a, options.stack, options.budget)
    return reuse.beside_cudss(name, a, sparse.factor, options.budget, one_shot=True)


def compare_folder(options: argparse.Namespace) -> dict[str, reuse.Row]:
    rows = {}
    for name in sorted(path.name[:-7] for path in FOLDER.glob("*.mtx.gz")):
        if (a := load(name)).shape[0] == a.shape[1]:
            with contextlib.suppress(cs.SingularMatrixError):
                rows[name] = compare(name, a, options)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(SETS))
    parser.add_argument("--peer", default="cudss", choices=["cudss", "scipy"])
    parser.add_argument(
        "--budget", type=float, default=0.3, help="seconds in which to repeat each measurement"
    )
    parser.add_argument("--stack", type=int, help="solve this many matrices with each case's pattern")
    parser.add_argument("--plot", metavar="FILE", help="draw the ratios, but for those of the small set")
    options = parser.parse_args()
    card = cs.devices()[0].name if options.peer == "cudss" else "the CPU"
    print(f"Milliseconds on {card}. Each pair is {options.peer} / ours")
    drawn: dict[str, reuse.Row] = {}
    for case in options.cases:
        if case == "folder":
            rows = compare_folder(options)
        else:
            rows = {name: compare(name, load(name), options) for name in SETS.get(case, [case])}
        for key in next(iter(rows.values())) if len(rows) > 1 else ():
            reuse.summarize(f"{case}, {key}, the peer's over ours", [row[key] for row in rows.values()])
        drawn |= {} if case == "small" else rows
    if options.plot:
        reuse.plot(drawn, card, options.plot)


if __name__ == "__main__":
    main()
