"""Times dense work on matrices that are on the GPU already. Every answer is checked.

`peers` times `solve`, with our checks on, beside CuPy's and PyTorch's, from device input to a finished device
result. `vendor` times our LU and solve beside cuSOLVER's getrf and getrs. There both sides run through the
same job, so both pay for scanning the matrix and its factors.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from peers import Array

import cusolvepy as cs
from cusolvepy import _core
from cusolvepy._arrays import CODES
from cusolvepy._dense.options import SKIP, method_of
from cusolvepy._runtime import devices
from dense import MOST_BACKWARD_ERROR, Case, checker, median_ms, uniform

FACTOR_TARGET, SOLVE_TARGET = 1.4, 2.0
STACK_TARGET = 1.7  # in geometric mean
CASES = [
    Case(64),
    Case(256),
    *(Case(n, stack) for stack, n in ((10**5, 4), (10**5, 16), (10**4, 64), (1000, 256))),
    Case(1024, dtype="float32"),
]


def beside_peers(case: Case, seconds: float) -> tuple[float, float, float]:
    """Our milliseconds, CuPy's and PyTorch's. We take CuPy's arrays or PyTorch's, and the slower counts."""
    import cupy
    import torch

    stack = (case.stack,) if case.stack else ()
    a, b = (
        uniform((*stack, case.n, case.n), case.dtype),
        uniform((*stack, case.n, *[1] * len(stack)), case.dtype),
    )
    arrays = [cupy.asarray(part) for part in (a, b)]
    tensors = [torch.from_dlpack(part) for part in arrays]

    def finished(solve: Callable[[Any, Any], Any], given: list[Any]) -> Any:
        x = solve(*given)
        cupy.cuda.runtime.deviceSynchronize()
        return x

    pairs = (
        (cs.solve, arrays),
        (cs.solve, tensors),
        (cupy.linalg.solve, arrays),
        (torch.linalg.solve, tensors),
    )
    calls = [partial(finished, *pair) for pair in pairs]
    solutions = [cupy.from_dlpack(call()).get() for call in calls]
    times = [median_ms(call, seconds) for call in calls]
    if not all(error <= MOST_BACKWARD_ERROR for error in map(checker(a, b), solutions)):
        raise SystemExit(f"a wrong answer for {case.label}")
    return max(times[:2]), times[2], times[3]


def print_peers(seconds: float) -> None:
    print(f"Aims: {STACK_TARGET}× in geometric mean over the stacks, and 1× in each case.")
    print("| n (times in ms) | cusolvepy | CuPy | PyTorch | Speed-up |\n|---" + "|--:" * 4 + "|")
    of_stacks = []
    for case in CASES:
        ours, *theirs = times = beside_peers(case, seconds)
        cells = " | ".join(f"{each:.3f}" for each in times)
        print(f"| {case.label} | {cells} | {min(theirs) / ours:.2f}× |", flush=True)
        if case.stack:
            of_stacks.append(min(theirs) / ours)
        time.sleep(0.15)  # for the BLAS threads of the check to stop spinning
    print(f"| The stacks, in geometric mean | | | | {statistics.geometric_mean(of_stacks):.2f}× |")


def measure(a: Array, b: Array, algorithm: str, repeats: int) -> tuple[float, float, Array]:
    """The milliseconds to factor and to solve, and the solution. No public call factors in place."""
    place, code, n, x = devices.gpu(), CODES[a.dtype], len(a), np.empty_like(b)
    memory = _core.Memory(place, _core.lu_bytes(code, 1, n, n))
    resident = (memory, code, 1, n, n, 0, 1)
    run = partial(_core.dense, place, code, SKIP, resident=resident, method=method_of(algorithm))
    times = []
    for _ in range(repeats + 1):
        memory.upload(a)
        start = time.perf_counter()
        run(a=a, loaded=True)
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times[1:])), median_ms(lambda: run(b=b, x=x), 0.02), x


def print_vendor(dtypes: list[str], sizes: list[int], repeats: int) -> None:
    print(f"Aims: {FACTOR_TARGET}× from n = 2048, and {SOLVE_TARGET}× at 16384.")
    print(
        "| n (times in ms) | Our LU | getrf | Speed-up | Our solve | getrs | Speed-up |\n|---"
        + "|--:" * 6
        + "|"
    )
    for dtype in dtypes:
        for n in sizes:
            a, b = uniform((n, n), dtype), uniform((n,), dtype)
            ours, theirs = (measure(a, b, name, repeats) for name in ("auto", "cusolver"))
            error_of = checker(a, b)
            if not all(error_of(x) <= MOST_BACKWARD_ERROR for x in (ours[2], theirs[2])):
                raise SystemExit(f"a wrong answer at n = {n}, {dtype}")
            pairs = zip(ours[:2], theirs[:2], strict=True)
            cells = " | ".join(f"{own:.2f} | {vendor:.2f} | {vendor / own:.2f}×" for own, vendor in pairs)
            print(f"| {n}, {dtype} | {cells} |", flush=True)
            time.sleep(0.15)  # for the BLAS threads of the check to stop spinning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["peers", "vendor"])
    parser.add_argument("--seconds", type=float, default=0.1)
    parser.add_argument("--sizes", type=int, nargs="+", default=[256, 512, 1024, 2048, 4096, 8192, 16384])
    parser.add_argument("--dtypes", nargs="+", default=["float64"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"Device: {cs.devices()[0].name}.")
    if options.only != "vendor":
        print_peers(options.seconds)
    if options.only != "peers":
        print_vendor(options.dtypes, options.sizes, options.repeats)


if __name__ == "__main__":
    main()
