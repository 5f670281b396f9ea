"""Times `solve` on CuPy arrays beside `cupy.linalg.solve`, from device input to a finished device result."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy

import cusolvepy as cs
from dense import MOST_BACKWARD_ERROR, checker, median_ms, uniform


def finished(solve: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    x = solve(a, b)
    cupy.cuda.runtime.deviceSynchronize()
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[256, 1024, 4096, 16384])
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    print(f"Device: {cs.devices()[0].name}. Aim: 1× at n = 4096 and 16384.")
    print("| n (times in ms) | cusolvepy | CuPy | Speed-up |\n|---|--:|--:|--:|")
    for n in options.sizes:
        a, b = uniform((n, n), "float64"), uniform((n,), "float64")
        given = cupy.asarray(a), cupy.asarray(b)
        calls = [partial(finished, solve, *given) for solve in (cs.solve, cupy.linalg.solve)]
        solutions = [call().get() for call in calls]
        ours, theirs = (median_ms(call, options.seconds) for call in calls)
        if not all(error <= MOST_BACKWARD_ERROR for error in map(checker(a, b), solutions)):
            raise SystemExit(f"a wrong answer at n = {n}")
        print(f"| {n} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
