"""Times positive definite solves beside Cholesky in CuPy and PyTorch, from the host and on the device.

Each time is that of one factorization and one solve, to a finished result. Every answer is checked.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import cupy
import cupyx.scipy.linalg
import torch
from peers import Array

import cusolvepy as cs
from dense import MOST_BACKWARD_ERROR, checker, median_ms, uniform

DEVICE_TARGET, HOST_TARGET = 1, 5
Solver = Callable[[Any, Any], Any]


def _ours(a: Any, b: Any) -> Any:
    return cs.solve(a, b, assume_a="pos")


def _cupy(a: Any, b: Any) -> Any:
    low = cupy.linalg.cholesky(a)
    halfway = cupyx.scipy.linalg.solve_triangular(low, b, lower=True)
    return cupyx.scipy.linalg.solve_triangular(low, halfway, lower=True, trans="C")


def _pytorch(a: Any, b: Any) -> Any:
    return torch.cholesky_solve(b, torch.linalg.cholesky(a))


# By library: the solve, and the ways to the device and back.
LIBRARIES: dict[str, tuple[Solver, Callable[[Array], Any], Callable[[Any], Array]]] = {
    "cusolvepy": (_ours, cupy.asarray, cupy.asnumpy),
    "CuPy": (_cupy, cupy.asarray, cupy.asnumpy),
    "PyTorch": (_pytorch, lambda a: torch.from_numpy(a).cuda(), lambda x: x.cpu().numpy()),
}


def definite(shape: tuple[int, ...], dtype: str) -> Array:
    half = cupy.asarray(uniform(shape, dtype))
    a = half + half.swapaxes(-1, -2).conj() + 2 * shape[-1] ** 0.5 * cupy.eye(shape[-1], dtype=dtype)
    host: Array = a.get(order="C")
    return host


def calls(name: str, a: Array, b: Array) -> dict[str, Callable[[], Any]]:
    solve, up, down = LIBRARIES[name]
    given = up(a), up(b)

    def on_device() -> Any:
        x = solve(*given)
        cupy.cuda.runtime.deviceSynchronize()
        return x

    def from_host() -> Any:
        return solve(a, b) if name == "cusolvepy" else down(solve(up(a), up(b)))

    return {"device": on_device, "host": from_host}


def compare(case: str, dtype: str, seconds: float) -> None:
    """A case is an order, or a stack such as 1000x64."""
    lengths = tuple(map(int, case.split("x")))
    a, b = definite((*lengths, lengths[-1]), dtype), uniform((*lengths, 1), dtype)
    times: dict[str, list[float]] = {"device": [], "host": []}
    answers = []
    for name, (_, _, down) in LIBRARIES.items():
        for where, call in calls(name, a, b).items():
            answers.append(call() if where == "host" else down(call()))
            times[where].append(median_ms(call, seconds))
    if not all(error <= MOST_BACKWARD_ERROR for error in map(checker(a, b), answers)):
        raise SystemExit(f"a wrong answer for {case}, {dtype}")
    for where, (ours, *theirs) in times.items():
        cells = " | ".join(f"{ms:.2f}" for ms in (ours, *theirs))
        print(
            f"| {case.replace('x', ' × ')}, {dtype} | {where} | {cells} | {min(theirs) / ours:.2f}× |",
            flush=True,
        )
    time.sleep(0.15)  # for the BLAS threads of the check to stop spinning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["1024", "4096", "12000", "100000x16", "1000x256"])
    parser.add_argument("--dtypes", nargs="+", default=["float64"])
    parser.add_argument("--seconds", type=float, default=0.1)
    options = parser.parse_args()
    aims = f"{DEVICE_TARGET}× on the device and {HOST_TARGET}× from the host"
    print(f"Device: {cs.devices()[0].name}. Aims at n = 4096 and 12000: {aims}.")
    print(
        f"| n (times in ms) | Input on the | {' | '.join(LIBRARIES)} | Speed-up |\n|---|---"
        + "|--:" * 4
        + "|"
    )
    for dtype in options.dtypes:
        for case in options.cases:
            compare(case, dtype, options.seconds)


if __name__ == "__main__":
    main()
