"""Times cusolvepy.lstsq, with default arguments, beside CuPy and PyTorch. Every answer is checked.

The target is for the first three cases, from NumPy arrays to a NumPy array.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
import torch
from peers import Array, release_memory

import cusolvepy as cs
from dense import median_ms, uniform

TARGET = 2.5
CASES = [(10**6, 64), (10**5, 1000), (16384, 4096)]
OTHERS = [(1000, 10**5), (10**6, 4), (2000, 200), (10**5, 16, 4), (1000, 256, 64)]
MOST_ERROR = 1e-10

SOLVERS: dict[str, tuple[Callable[[Array], Any], Callable[[Any, Any], Any], Callable[[Any], Array]]] = {
    "cusolvepy": (cupy.asarray, lambda a, b: cs.lstsq(a, b)[0], cupy.asnumpy),
    "PyTorch": (
        lambda host: torch.from_numpy(host).cuda(),
        lambda a, b: torch.linalg.lstsq(a, b).solution,
        lambda x: x.cpu().numpy(),
    ),
    "CuPy": (cupy.asarray, lambda a, b: cupy.linalg.lstsq(a, b, rcond=None)[0], cupy.asnumpy),
}


def error_of(a: Array, b: Array, x: Array) -> float:
    """How far the residual is from orthogonal to the columns."""
    return float(abs(a.swapaxes(-1, -2) @ (b - a @ x)).max() / abs(a.swapaxes(-1, -2) @ b).max())


def measure(name: str, a: Array, b: Array, seconds: float) -> tuple[float, float]:
    """From the host, and on the device."""
    up, solve, down = SOLVERS[name]

    def from_host() -> Array:
        return down(solve(a, b) if name == "cusolvepy" else solve(up(a), up(b)))

    resident = up(a), up(b)
    for x in (from_host(), down(solve(*resident))):
        if not error_of(a, b, x) <= MOST_ERROR:
            raise SystemExit(f"{name} is wrong for the shape {a.shape}")
    time.sleep(0.15)  # for the BLAS threads of the check to stop spinning
    return median_ms(from_host, seconds), median_ms(
        lambda: (solve(*resident), torch.cuda.synchronize()), seconds
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument("--peers", nargs="+", choices=["PyTorch", "CuPy"], default=["PyTorch", "CuPy"])
    parser.add_argument("--all", action="store_true", help="wide, narrow and small matrices, and stacks too")
    options = parser.parse_args()
    names, ratios = ["cusolvepy", *options.peers], []
    print(f"{cs.devices()[0].name}: milliseconds from the host (with the input on the device)\n")
    print(f"| Shape | {' | '.join(names)} | Speed-up |\n|{'---|' * (len(names) + 2)}")
    for shape in CASES + OTHERS * options.all:
        a, b = uniform(shape, "float64"), uniform((*shape[:-1], 1), "float64")
        times = {}
        for name in names:
            if name != "CuPy" or len(shape) == 2:  # it takes no stacks
                times[name] = measure(name, a, b, options.seconds)
                release_memory(name)
        ratios.append(
            min((times[name][0] for name in options.peers if name in times), default=np.nan)
            / times["cusolvepy"][0]
        )
        cells = ["{:.1f} ({:.1f})".format(*times[name]) if name in times else "" for name in names]
        print(
            f"| {' × '.join(f'{n:,}' for n in shape)} | {' | '.join(cells)} | {ratios[-1]:.1f} |", flush=True
        )
    mean = statistics.geometric_mean(ratios[: len(CASES)])
    print(f"\nGeometric mean of the first three: {mean:.2f}, target {TARGET}")


if __name__ == "__main__":
    main()
