"""Times small dense calls on the CPU, with default arguments, beside NumPy's. Every answer is checked."""

from __future__ import annotations

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import cusolvepy as cs
from dense import uniform

TARGET = 1.3  # the most that solve may take, in units of NumPy's time
CALLS = ("solve", "inv", "det", "slogdet")
CALLS_A_ROUND = 50


def least_microseconds(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The calls take turns, so that a busy moment costs them alike."""
    times = [[timeit.timeit(call, number=CALLS_A_ROUND) for call in calls] for _ in range(rounds)]
    return [1e6 * min(own) / CALLS_A_ROUND for own in zip(*times, strict=True)]


def row(n: int, dtype: str, rounds: int) -> str:
    a, b = uniform((n, n), dtype), uniform((n,), dtype)
    tolerance, cells = n * np.linalg.cond(a) * np.finfo(dtype).eps, []
    for name in CALLS:
        arguments = (a, b) if name == "solve" else (a,)
        calls = [partial(getattr(module, name), *arguments) for module in (cs, np.linalg)]
        found, expected = (np.asarray(call()) for call in calls)
        if not abs(found - expected).max() <= tolerance * abs(expected).max():
            raise SystemExit(f"a wrong answer from {name} at n = {n}, {dtype}")
        ours, theirs = least_microseconds([*calls], rounds)
        missed = name == "solve" and ours > TARGET * theirs
        cells.append(f"{ours:.1f} / {theirs:.1f}" + f" (misses {TARGET}×)" * missed)
    return f"| {n}, {dtype} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 10, 20, 50])
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32", "complex128", "complex64"])
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    print(f"| n (ours / NumPy's, in µs) | {' | '.join(CALLS)} |\n|---" + "|--:" * len(CALLS) + "|")
    for dtype in options.dtypes:
        for n in options.sizes:
            print(row(n, dtype, options.rounds), flush=True)


if __name__ == "__main__":
    main()
