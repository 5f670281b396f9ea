"""Times sparse QR by phase, beside cuDSS, SciPy, SuiteSparseQR and csrlsvqr, and checks every answer.

A case is a grid such as conv3d_40, a matrix in the folder that CUSOLVEPY_MATRICES names, "large" or "tall"
for those sets, or "folder" for every matrix there. SUITESPARSE_PREFIX names SuiteSparse's installation.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sparse_peers as peers
import sparse_reuse as reuse
from grids import FOLDER, grid, load
from numpy.typing import NDArray
from sparse_reuse import backward_error

import cusolvepy as cs
from cusolvepy import sparse

# With SuiteSparseQR's fastest ordering for each, which saves trying all three.
LARGE = {
    "wang4": "metis",
    "bratu3d": "metis",
    "conv3d_40": "metis",
    "conv2d_1000": "colamd",
    "grad3d_40": "metis",
    "grad2d_1000": "amd",
}
TALL = ["grad2d_1000", "grad3d_40", "slam_city10000"]
RATIOS = {
    "one-shot speed-up over SuiteSparseQR": ("spqr", "one-shot"),
    "refactor speed-up over its factor phase": ("spqr factor", "refactor"),
    "its factor phase over a further solve": ("spqr factor", "solve"),
    "one-shot speed-up over csrlsvqr": ("csrlsvqr", "one-shot"),
    "one-shot speed-up over SciPy": ("scipy", "one-shot"),
}


def median_of(run: Callable[[], peers.Timed], budget: float) -> peers.Timed:
    """By phase, over the runs that start within the budget in seconds. The first counts only if alone."""
    start, runs = time.perf_counter(), [run()]
    while len(runs) < 8 and time.perf_counter() - start < budget:
        runs.append(run())
    kept = [phases for _, phases in runs[1:] or runs]
    return runs[-1][0], {name: float(np.median([phases[name] for phases in kept])) for name in kept[0]}


def one_shot(a: Any, b: NDArray[Any], device: str, ordering: str) -> peers.Timed:
    start = time.perf_counter()
    x = sparse.lstsq(a, b, min_norm=False, ordering=ordering, device=device).x
    return x, {"one-shot": time.perf_counter() - start}


def by_phase(a: Any, b: NDArray[Any], device: str, ordering: str) -> peers.Timed:
    marks = [time.perf_counter()]
    analysis = sparse.analyze(a, ordering=ordering)
    marks.append(time.perf_counter())
    analysis.memory()
    marks.append(time.perf_counter())
    with analysis.factor(a, device=device) as qr:
        marks.append(time.perf_counter())
        qr.refactor(a)
        marks.append(time.perf_counter())
        qr.lstsq(b, min_norm=False)
        marks.append(time.perf_counter())
        x = qr.lstsq(b, min_norm=False).x
        marks.append(time.perf_counter())
    phases = dict(
        zip(("analyze", "plan", "factor", "refactor", "", "solve"), np.diff(marks).tolist(), strict=True)
    )
    del phases[""]
    return x, phases


def measure(name: str, options: argparse.Namespace) -> dict[str, float]:
    a = load(name)
    b = a @ np.random.default_rng(0).standard_normal(a.shape[1])
    row: dict[str, float] = {}
    notes = []
    for run in (one_shot,) if options.brief else (one_shot, by_phase):
        x, phases = median_of(partial(run, a, b, options.device, options.ordering), options.budget)
        reuse.require_accurate(name, backward_error(a, x, b))
        row |= phases
    for device in ("cpu", "cuda") if options.break_even else ():
        row[device] = median_of(partial(one_shot, a, b, device, options.ordering), options.budget)[1][
            "one-shot"
        ]
    for peer in options.peers:
        runs: list[Callable[[], peers.Timed]] = []
        if peer == "spqr":
            runs = [
                partial(peers.spqr, a, b, way)
                for way in peers.spqr_orderings(a)
                if way == LARGE.get(name, way)
            ]
        elif a.shape[0] == a.shape[1]:
            runs = [partial(peers.csrlsvqr if peer == "csrlsvqr" else peers.scipy_spsolve, a, b)]
        if runs:
            x, phases = min(
                (median_of(run, options.budget / 3) for run in runs), key=lambda got: got[1]["total"]
            )
            row |= {peer if phase == "total" else f"{peer} {phase}": value for phase, value in phases.items()}
            if not backward_error(a, x, b) <= 1e-10:
                notes.append(f"{peer}'s backward error is {backward_error(a, x, b):.0e}")
    print(
        f"{name:16}",
        "  ".join([*(f"{key} {1e3 * value:.1f}" for key, value in row.items()), *notes]),
        flush=True,
    )
    return row


def compare_with_cudss(names: list[str], card: str, options: argparse.Namespace) -> None:
    print("Each pair is cuDSS / ours")
    ratios = {
        name: reuse.beside_cudss(name, load(name), sparse.qr_factor, options.budget / 10) for name in names
    }
    for phase in reuse.PHASES:
        reuse.summarize(f"{phase}, cuDSS's time over ours", [row[phase] for row in ratios.values()])
    if options.plot:
        reuse.plot(ratios, card, options.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["conv2d_300", "conv3d_24", "grad2d_300"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--ordering", default="auto")
    parser.add_argument("--peers", nargs="*", default=[], choices=["cudss", "spqr", "csrlsvqr", "scipy"])
    parser.add_argument("--budget", type=float, default=3, help="seconds in which to repeat each measurement")
    parser.add_argument("--brief", action="store_true", help="leave out the phases")
    parser.add_argument(
        "--break-even", action="store_true", help="also time the CPU and the GPU, each forced"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the comparison with cuDSS")
    options = parser.parse_args()
    sets = {
        "large": list(LARGE),
        "tall": TALL,
        "folder": sorted(path.name[:-7] for path in FOLDER.glob("*.mtx.gz")),
    }
    names = [name for case in options.cases for name in sets.get(case, [case])]
    with sparse.qr_factor(grid("conv2d_200"), device=options.device) as qr:
        card = {found.device: found.name for found in cs.devices()}.get(qr.device, "the CPU")
    print(
        f"Milliseconds, with large problems on {card}, and {len(os.sched_getaffinity(0))} cores", flush=True
    )
    if "cudss" in options.peers:
        compare_with_cudss(names, card, options)
        options.peers.remove("cudss")
        if not options.peers:
            return
    rows = [measure(name, options) for name in names]
    for title, (theirs, ours) in RATIOS.items():
        if ratios := [row[theirs] / row[ours] for row in rows if theirs in row and ours in row]:
            reuse.summarize(title, ratios)


if __name__ == "__main__":
    main()
