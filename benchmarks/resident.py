"""Times our LU and narrow solve beside cuSOLVER's getrf and getrs, with the matrix already on the GPU.

Both sides run through the same job, so both pay for scanning the matrix and its factors. Every answer is
checked.
"""

from __future__ import annotations

import argparse
import time
from functools import partial

import numpy as np
from peers import Array

import cusolvepy as cs
from cusolvepy import _core
from cusolvepy._arrays import CODES
from cusolvepy._dense.options import SKIP, method_of
from cusolvepy._runtime import devices
from dense import MOST_BACKWARD_ERROR, checker, median_ms, uniform

FACTOR_TARGET, SOLVE_TARGET = 1.4, 2.0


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[256, 512, 1024, 2048, 4096, 8192, 16384])
    parser.add_argument("--dtypes", nargs="+", default=["float64"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(
        f"Device: {cs.devices()[0].name}. Aims: {FACTOR_TARGET}× from n = 2048, and {SOLVE_TARGET}× at 16384."
    )
    print(
        "| n (times in ms) | Our LU | getrf | Speed-up | Our solve | getrs | Speed-up |\n|---"
        + "|--:" * 6
        + "|"
    )
    for dtype in options.dtypes:
        for n in options.sizes:
            a, b = uniform((n, n), dtype), uniform((n,), dtype)
            ours, theirs = (measure(a, b, name, options.repeats) for name in ("auto", "cusolver"))
            error_of = checker(a, b)
            if not all(error_of(x) <= MOST_BACKWARD_ERROR for x in (ours[2], theirs[2])):
                raise SystemExit(f"a wrong answer at n = {n}, {dtype}")
            pairs = zip(ours[:2], theirs[:2], strict=True)
            cells = " | ".join(f"{own:.2f} | {vendor:.2f} | {vendor / own:.2f}×" for own, vendor in pairs)
            print(f"| {n}, {dtype} | {cells} |", flush=True)
            time.sleep(0.15)  # for the BLAS threads of the check to stop spinning


if __name__ == "__main__":
    main()
