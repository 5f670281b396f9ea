"""Times cusolvepy.solve, with default arguments, beside each installed peer, NumPy in to NumPy out.

Every answer is checked. Writes dense.md, dense.json and dense.png.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
from peers import Array

import cusolvepy as cs


class Case(NamedTuple):
    n: int
    stack: int = 0
    dtype: str = "float64"
    target: float = 1.0  # the speed-up aimed at, over the fastest GPU peer

    @property
    def label(self) -> str:
        size = f"{self.stack:,} × {self.n}" if self.stack else str(self.n)
        return size if self.dtype == "float64" else f"{size}, {self.dtype}"

    @property
    def nbytes(self) -> int:
        return max(self.stack, 1) * self.n**2 * np.dtype(self.dtype).itemsize


CASES = [
    *(Case(n) for n in (8, 64, 256)),
    Case(1024, target=2),
    *(Case(n, target=4) for n in (4096, 8192, 16384)),
    Case(32768, target=3.5),
    Case(16384, dtype="float32", target=2.5),
    Case(8192, dtype="complex128", target=3),
    *(
        Case(n, stack, target=4)
        for stack, n in ((10**6, 4), (10**6, 8), (10**5, 32), (10**4, 128), (500, 512))
    ),
]
# NumPy takes seconds beyond this many bytes, and is not the peer to beat there.
NUMPY_BYTES = 2**27
# In units of n · eps. LAPACK leaves about 0.01 on these matrices when they are large, and 0.5 when tiny.
MOST_BACKWARD_ERROR = 2

Times = dict[str, float]


def uniform(shape: tuple[int, ...], dtype: str) -> Array:
    """Entries uniform in ±0.5, drawn on all cores."""
    array = np.empty(shape, dtype)
    parts = np.array_split(array.reshape(-1).view(array.real.dtype), 64)

    def fill(seed: int) -> None:
        np.random.default_rng([seed, *shape]).random(out=parts[seed], dtype=parts[seed].dtype)
        parts[seed] -= 0.5

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(fill, range(len(parts))))
    return array


def checker(a: Array, b: Array) -> Callable[[Array], float]:
    """The worst backward error of a solution, in units of n · eps."""
    n = a.shape[-1]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sums = pool.map(lambda rows: abs(rows).sum(axis=1), np.array_split(a.reshape(-1, n), 256))
        norms = np.concatenate(list(sums)).reshape(-1, n).max(axis=1)

    def largest(vectors: Array) -> Array:
        return np.asarray(abs(vectors).reshape(-1, n).max(axis=1))

    return lambda x: float(
        np.max(largest(b - a @ x) / (norms * largest(x) + largest(b))) / (n * np.finfo(a.dtype).eps)
    )


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """Of as many calls as fit in the time, and at least two."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median_low(times)


def measure(case: Case, solvers: dict[str, peers.Solver], seconds: float) -> Times:
    a = uniform((case.stack, case.n, case.n) if case.stack else (case.n, case.n), case.dtype)
    b = uniform((case.stack, case.n, 1) if case.stack else (case.n,), case.dtype)
    error_of, times = checker(a, b), {}
    for name, solver in solvers.items():
        if name == "NumPy" and case.nbytes > NUMPY_BYTES:
            continue
        error = error_of(solver(a, b))
        if not error <= MOST_BACKWARD_ERROR:
            raise SystemExit(f"{name} answered {case.label} wrongly: backward error {error:.3g} n eps")
        time.sleep(0.15)  # for the BLAS threads of the check to stop spinning
        times[name] = median_ms(lambda solver=solver: solver(a, b), seconds)  # type: ignore[misc]
        if case.nbytes >= 2**31:
            peers.release_memory(name)
    return times


def speed_up(times: Times) -> float | None:
    rivals = [times[name] for name in peers.GPU_PEERS if name in times]
    return min(rivals) / times["cusolvepy"] if rivals else None


def row(case: Case, times: Times, names: list[str]) -> str:
    cells = [f"{times[name]:,.{3 if times[name] < 1 else 1}f}" if name in times else "" for name in names]
    ratio = speed_up(times)
    verdict = (
        ""
        if ratio is None
        else f"{ratio:.2f}×" + (f" (misses {case.target}×)" if ratio < case.target else "")
    )
    return f"| {' | '.join([case.label, *cells, verdict])} |"


def plot(results: dict[Case, Times], title: str, path: Path) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    names = [name for name in peers.LOADERS if any(name in times for times in results.values())]
    figure, axes = pyplot.subplots(figsize=(11, 4.5), layout="constrained")
    for number, name in enumerate(names):
        shown = [
            (place, times[name] / times["cusolvepy"])
            for place, times in enumerate(results.values())
            if name in times
        ]
        width = 0.8 / len(names)
        axes.bar(
            [place + number * width - 0.4 for place, _ in shown],
            [ratio for _, ratio in shown],
            width,
            align="edge",
            label=name,
        )
    axes.set_xticks(range(len(results)), [case.label for case in results], rotation=30, ha="right")
    axes.set(yscale="log", ylabel="time over cusolvepy's (lower is faster)", title=title)
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.legend(ncols=len(names))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("benchmark-results"), help="the folder for the results"
    )
    parser.add_argument("--max-gib", type=float, help="leave out larger inputs; the default suits the device")
    parser.add_argument("--seconds", type=float, default=0.4, help="the time to spend on each figure")
    parser.add_argument(
        "--peers", nargs="*", choices=list(peers.LOADERS)[1:], default=list(peers.LOADERS)[1:]
    )
    options = parser.parse_args()

    gpus = cs.devices()
    machine = f"{gpus[0].name if gpus else 'no GPU'}, {len(os.sched_getaffinity(0))} CPU cores"
    limit = options.max_gib * 2**30 if options.max_gib else gpus[0].total_memory / 8 if gpus else NUMPY_BYTES
    print(f"Device: {machine}")
    solvers = peers.load(["cusolvepy", *options.peers])
    cases = [case for case in CASES if case.nbytes <= limit]
    lines = [
        f"| n (times in ms) | {' | '.join(solvers)} | Speed-up |",
        "|---" + "|--:" * (len(solvers) + 1) + "|",
    ]
    print(lines[0])
    results = {}
    for number, case in enumerate(cases, 1):
        results[case] = measure(case, solvers, options.seconds)
        lines.append(row(case, results[case], list(solvers)))
        print(f"{lines[-1]}  [{number}/{len(cases)}]", flush=True)

    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "dense.md").write_text("\n".join([machine, "", *lines, ""]))
    record = {"machine": machine, "milliseconds": {case.label: times for case, times in results.items()}}
    (options.out / "dense.json").write_text(json.dumps(record, indent=1))
    try:
        plot(results, f"Dense solves, NumPy in to NumPy out: {machine}", options.out / "dense.png")
    except ImportError:
        print("no plot: matplotlib is not installed", file=sys.stderr)
    print(f"Wrote {options.out}/dense.*")


if __name__ == "__main__":
    main()
