"""What the workloads share: timing cusolvepy beside SciPy, and comparing their answers."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = {"cusolvepy": 0.0, "SciPy": 0.0}

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start

    def report(self, device: str, ours: Array, scipys: Array, tolerance: float) -> None:
        difference = abs(ours - scipys).max() / abs(scipys).max()
        print(f"cusolvepy on {device}: {self.seconds['cusolvepy']:.3f} s in the solver, start-up included")
        print(f"SciPy: {self.seconds['SciPy']:.3f} s in the solver")
        print(f"The answers differ by {difference:.1e}")
        if not difference <= tolerance:
            raise SystemExit(f"which is more than {tolerance:.0e}")
