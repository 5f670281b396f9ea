"""Measures what a solve costs besides its time: starting up, peak memory, and a refusal. Needs a GPU."""

from __future__ import annotations

import argparse
import importlib.util
import resource
import statistics
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np

import cusolvepy as cs
from dense import uniform

MIB = 2**20
PROBLEM = "import numpy as np; a = np.eye(512) + 1; b = np.ones(512)\n"
FIRST_SOLVES = {
    "cusolvepy": "import cusolvepy; cusolvepy.solve(a, b, device='cuda')",
    "cupy": "import cupy; cupy.linalg.solve(cupy.asarray(a), cupy.asarray(b)).get()",
}


def start_up_seconds(code: str) -> float:
    """From before the first import, NumPy's included, to the first result."""
    timed = f"import time; start = time.perf_counter()\n{PROBLEM}{code}\nprint(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", timed], check=True, capture_output=True).stdout)


def peak_memory(n: int) -> None:
    """Everything beyond an empty CUDA context counts: handles, kernels, buffers and the matrix."""
    a, b = uniform((n, n), "float64"), uniform((n,), "float64")
    lowest = empty = cs.memory_info("cuda").free
    host_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    tracemalloc.start()
    solving = threading.Thread(target=cs.solve, args=(a, b), kwargs={"device": "cuda"})
    solving.start()
    while solving.is_alive():
        lowest = min(lowest, cs.memory_info("cuda").free)
        time.sleep(0.001)
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - host_before
    print(f"n = {n}, a matrix of {a.nbytes / MIB:,.0f} MiB")
    print(f"  peak device memory: {(empty - lowest) / MIB:,.0f} MiB (aim: {1.1 * a.nbytes / MIB + 256:,.0f})")
    print(f"  growth of the process, with the libraries' code: {host / MIB:,.0f} MiB")
    print(f"  peak of Python's and NumPy's allocations: {tracemalloc.get_traced_memory()[1] / MIB:,.1f} MiB")


def refusal() -> None:
    """Of a matrix that no device holds, which takes no memory on the host."""
    n = 3_000_000
    a, b, start = np.broadcast_to(1.0, (n, n)), np.ones(n), time.perf_counter()
    try:
        cs.solve(a, b, device="cuda")
    except MemoryError as error:
        print(f"n = {n} is refused after {1e3 * (time.perf_counter() - start):.1f} ms: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-n", type=int, default=16384, help="the order of the matrix whose memory is measured"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of each start-up")
    options = parser.parse_args()
    for name, code in FIRST_SOLVES.items():
        if importlib.util.find_spec(name):
            seconds = statistics.median(start_up_seconds(code) for _ in range(options.repeats))
            print(f"import and first solve, {name}: {seconds:.2f} s", flush=True)
    peak_memory(options.n)
    refusal()
    print(f"Device: {cs.devices()[0].name}")


if __name__ == "__main__":
    main()
