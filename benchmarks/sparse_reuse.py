"""Times factors that are used over and over, ours and cuDSS's alike, and plots the ratios."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cusolvepy import sparse

# The first two go from the host to the host, and the others from the GPU to the GPU.
PHASES = ("refactor", "solve", "GPU refactor", "GPU solve", "64 solves")
Row = dict[str, float]


def median_seconds(call: Callable[[], object], budget: float) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or (len(times) < 500 and sum(times) < budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _time_phases(factors: Any, given: Any, a: Any, x: NDArray[Any], budget: float) -> Row:
    """`given` is what `factors` reads of `a`. "error" is the worst relative error of the 64 solutions."""
    import cupy
    import cupyx.scipy.sparse

    b, values = a @ x, cupy.asarray(given.data)
    exact = cupy.random.default_rng(0).standard_normal((x.size, 64)).astype(a.dtype)
    on_gpu, many = cupy.asarray(b), cupy.asfortranarray(cupyx.scipy.sparse.csr_matrix(a) @ exact)
    calls = (factors.refactor, given), (factors.solve, b), (factors.refactor, values)
    calls += (factors.solve, on_gpu), (factors.solve, many)
    row = {
        phase: median_seconds(lambda: call(argument), budget)  # noqa: B023
        for phase, (call, argument) in zip(PHASES, calls, strict=True)
    }
    return row | {"error": float(abs(factors.solve(many) - exact).max() / abs(exact).max())}


def beside_cudss(name: str, a: Any, budget: float) -> Row:
    """For a tall matrix cuDSS gets the normal equations, whose forming is not timed."""
    import sparse_cudss

    x = np.random.default_rng(0).standard_normal(a.shape[1])
    with sparse.qr_factor(a, device="cuda") as qr:
        ours, held = _time_phases(qr, a, a, x, budget), qr.nbytes
    kind = "definite" if a.shape[0] > a.shape[1] else "general"
    square = sp.csr_array(a.conj().T @ a) if kind == "definite" else a
    with sparse_cudss.Factors(given := sparse_cudss.as_given(square, kind), kind) as factors:
        theirs = _time_phases(factors, given, square, x, budget)
    cells = [f"{phase} {1e3 * theirs[phase]:.3g} / {1e3 * ours[phase]:.3g}" for phase in PHASES]
    cells += [f"error {theirs['error']:.0e} / {ours['error']:.0e}", f"ours holds {held / 1e6:.0f} MB"]
    print(f"{name:16}", "  ".join(cells), flush=True)
    return {phase: theirs[phase] / ours[phase] for phase in PHASES}


def plot(ratios: dict[str, Row], card: str, path: str) -> None:
    import matplotlib.pyplot as plt

    phases = list(next(iter(ratios.values())))
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.16 * len(phases) * len(ratios)), layout="constrained")
    height = 0.85 / len(phases)
    for k, phase in enumerate(phases):
        values = np.array([row[phase] for row in ratios.values()])
        bars = axes.barh(np.arange(len(ratios)) + k * height, values - 1, height, left=1, label=phase)
        axes.bar_label(bars, [f"{value:.2g}" for value in values], padding=2, fontsize=8)
    axes.set_yticks(np.arange(len(ratios)) + height * (len(phases) - 1) / 2, list(ratios))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"cuDSS's time over ours, on {card}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.invert_yaxis()
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)
