"""Times solves with their PyTorch gradients on a GPU, counts what crosses the link, and watches memory.

A sparse step is set against one refactor and two solves with no gradient, and a dense one against PyTorch's.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from grids import load
from sparse_reuse import backward_error, require_accurate

import cusolvepy as cs

MOST_SPARSE_RATIO, LEAST_DENSE_SPEED_UP = 1.2, 1.5


def milliseconds(budget: float, *calls: Callable[[], object]) -> list[float]:
    """The median of each call. They take turns, so that a drift in the machine's speed falls on all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or np.sum(rounds) < budget:
        rounds.append([])
        for call in calls:
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            rounds[-1].append(time.perf_counter() - start)
    return list(1e3 * np.median(rounds[1:], axis=0))


def bytes_crossing(call: Callable[[], object]) -> int:
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
    ) as profile:
        call()
        torch.cuda.synchronize()
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        profile.export_chrome_trace(trace.name)
        events = json.loads(Path(trace.name).read_text())["traceEvents"]
    return sum(
        event["args"]["bytes"] for event in events if event["name"].startswith(("Memcpy HtoD", "Memcpy DtoH"))
    )


class SparseCase:
    def __init__(self, name: str) -> None:
        self.name, self.a = name, load(name)
        self.values = torch.tensor(self.a.data, device="cuda", requires_grad=True)
        self.pattern = [torch.tensor(part, device="cuda") for part in (self.a.indptr, self.a.indices)]
        self.b, self.weights = torch.randn(2, self.a.shape[0], dtype=torch.float64, device="cuda")
        self.b = self.b.clone().requires_grad_()
        self.factors = cs.sparse.factor(self.csr().detach())

    def csr(self) -> Any:
        return torch.sparse_csr_tensor(*self.pattern, self.values, self.a.shape, check_invariants=False)

    def plain(self) -> None:
        self.factors.refactor(self.values.detach())
        self.factors.solve(self.b.detach())
        self.factors.solve(self.weights, "H")

    def step(self, as_csr: bool = False) -> tuple[Any, ...]:
        self.factors.refactor(self.csr() if as_csr else self.values)
        x: Any = self.factors.solve(self.b)
        return x, *torch.autograd.grad(x, (self.values, self.b), self.weights)

    def check(self) -> None:
        x, of_values, of_b = (part.numpy(force=True) for part in self.step())
        require_accurate(self.name, backward_error(self.a, x, self.b.numpy(force=True)))
        require_accurate(self.name, backward_error(self.a.T, of_b, self.weights.numpy(force=True)))
        entries = self.a.tocoo()
        np.testing.assert_allclose(of_values, -of_b[entries.row] * x[entries.col], rtol=1e-14)

    def report(self, budget: float) -> bool:
        """The bound is for plain values. The time of a CSR tensor includes PyTorch's, to make it."""
        steps: dict[str, Callable[[], object]] = {
            "values": self.step,
            "a CSR tensor": partial(self.step, True),
        }
        plain, *times = milliseconds(budget, self.plain, *steps.values())
        met = times[0] <= MOST_SPARSE_RATIO * plain
        for (given, step), own in zip(steps.items(), times, strict=True):
            crossing = bytes_crossing(step)
            print(
                f"{self.name} as {given}: {own:.2f} ms, {own / plain:.2f} times {plain:.2f} ms; "
                f"{crossing:,} bytes cross the link",
                flush=True,
            )
            met &= crossing < self.b.nbytes / 10
        return met


def dense_case(n: int, budget: float) -> bool:
    a, b, weights = (torch.randn(shape, dtype=torch.float64, device="cuda") for shape in [(n, n), (n,), (n,)])
    inputs = a.requires_grad_(), b.requires_grad_()

    def step(solve: Callable[..., Any]) -> Any:
        return torch.autograd.grad(solve(a, b), inputs, weights)

    for own, peer in zip(step(cs.solve), step(torch.linalg.solve), strict=True):
        torch.testing.assert_close(own, peer, rtol=0, atol=1e-7 * float(peer.abs().max()))
    ours, theirs = milliseconds(budget, partial(step, cs.solve), partial(step, torch.linalg.solve))
    print(
        f"dense n = {n}: {ours:.2f} ms, {theirs / ours:.2f} times as fast as PyTorch's {theirs:.2f} ms",
        flush=True,
    )
    return theirs >= LEAST_DENSE_SPEED_UP * ours


def memory_in_use() -> tuple[int, int]:
    """The resident bytes of this process, and those taken on the GPU."""
    free, total = torch.cuda.mem_get_info()
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1]), total - free


def training(steps: int) -> bool:
    """Each step has a sparse solve and a dense one."""
    case, readings = SparseCase("lap2d_100"), []
    a = (torch.randn(300, 300, dtype=torch.float64, device="cuda")).requires_grad_()
    scale = torch.zeros((), dtype=torch.float64, device="cuda", requires_grad=True)
    optimizer = torch.optim.Adam([scale, a], lr=1e-4)
    for step in range(-20, steps):
        optimizer.zero_grad()
        case.factors.refactor(case.values * scale.exp())
        x: Any = cs.solve(a, case.factors.solve(case.b)[:300])
        x.square().sum().backward()
        optimizer.step()
        if step in (0, steps - 1):
            readings.append(memory_in_use())
    host, device = np.subtract(readings[-1], readings[0]) / 2**20
    print(
        f"{steps} training steps: the host grew by {host:.2f} MiB, and the GPU by {device:.2f} MiB",
        flush=True,
    )
    return bool(max(host, device) <= 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["lap2d_1000", "conv3d_40"])
    parser.add_argument("--dense", type=int, default=4096, help="the order of the dense matrix")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--budget", type=float, default=1, help="seconds for each timing")
    options, met = parser.parse_args(), []
    for name in options.cases:
        case = SparseCase(name)
        case.check()
        met.append(case.report(options.budget))
    met += dense_case(options.dense, options.budget), training(options.steps)
    if not all(met):
        raise SystemExit("a figure above is outside its bound")


if __name__ == "__main__":
    main()
