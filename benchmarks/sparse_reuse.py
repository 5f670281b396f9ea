"""Times factors that are used over and over, ours and cuDSS's alike, and plots the ratios."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.typing import NDArray

from cusolvepy import sparse

# The first two go from the host to the host, and the others from the GPU to the GPU.
PHASES = ("refactor", "solve", "GPU refactor", "GPU solve", "64 solves")
ONE_SHOT = "one shot"
Row = dict[str, float]


def median_seconds(call: Callable[[], object], budget: float) -> float:
    call()
    times: list[float] = []
    while len(times) < (3 if sum(times) < 1 else 1) or (len(times) < 500 and sum(times) < budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def summarize(title: str, ratios: list[float]) -> None:
    print(f"{title}: geometric mean {np.exp(np.mean(np.log(ratios))):.2f}, least {min(ratios):.2f}")


def backward_error(a: Any, x: NDArray[Any], b: NDArray[Any]) -> float:
    """For a b in the range of the matrix."""
    return float(abs(b - a @ x).max() / (scipy.sparse.linalg.norm(a, np.inf) * abs(x).max() + abs(b).max()))


def require_accurate(name: str, error: float) -> None:
    if not error <= 1e-14:
        raise SystemExit(f"{name}: our backward error is {error:.1e}")


def _time_phases(factors: Any, given: Any, a: Any, x: NDArray[Any], budget: float) -> Row:
    """`given` is what `factors` reads of `a`. "error" is the backward error of the last of 64 solutions."""
    import cupy
    import cupyx.scipy.sparse

    b, values = a @ x, cupy.asarray(given.data)
    exact = cupy.random.default_rng(0).standard_normal((x.size, 64)).astype(a.dtype)
    on_gpu, many = cupy.asarray(b), cupy.asfortranarray(cupyx.scipy.sparse.csr_matrix(a) @ exact)
    calls = [(factors.refactor, given), (factors.solve, b), (factors.refactor, values)]
    calls += (factors.solve, on_gpu), (factors.solve, many)
    row = {
        phase: median_seconds(lambda: call(argument), budget)  # noqa: B023
        for phase, (call, argument) in zip(PHASES, calls, strict=True)
    }
    return row | {"error": backward_error(a, factors.solve(many)[:, -1].get(), many[:, -1].get())}


def kind_of(a: Any, method: str) -> str:
    """What cuDSS is told of a matrix that we factor by that method."""
    if a.shape[0] > a.shape[1] or method == "cholesky":
        return "definite"
    return "general" if method == "qr" or (a != a.T).nnz else "symmetric"


def beside_cudss(
    name: str, a: Any, factor: Callable[..., Any], budget: float, *, one_shot: bool = False
) -> Row:
    """cuDSS's times over ours. For a tall matrix it gets the normal equations, whose forming is not timed."""
    import sparse_cudss

    x = np.random.default_rng(0).standard_normal(a.shape[1])
    with factor(a, device="cuda") as factors:
        ours, method = _time_phases(factors, a, a, x, budget), factors.method
        ours["entries"], held = factors.nnz, factors.nbytes
    require_accurate(name, ours["error"])
    kind = kind_of(a, method)
    square = sp.csr_array(a.conj().T @ a) if a.shape[0] > a.shape[1] else a
    given, b = sparse_cudss.as_given(square, kind), a @ x
    with sparse_cudss.Factors(given, kind) as peer:
        theirs = _time_phases(peer, given, square, x, budget) | {"entries": peer.nnz}
    if one_shot:
        ours[ONE_SHOT] = median_seconds(lambda: sparse.spsolve(a, b, device="cuda"), budget)
        theirs[ONE_SHOT] = median_seconds(lambda: sparse_cudss.solve(given, kind, b), budget)
    phases = (ONE_SHOT, *PHASES) if one_shot else PHASES
    cells = [f"{phase} {1e3 * theirs[phase]:.4g} / {1e3 * ours[phase]:.4g}" for phase in phases]
    cells += [f"{key} {theirs[key]:.1e} / {ours[key]:.1e}" for key in ("error", "entries")]
    print(f"{name:16}", "  ".join(cells), f" ours by {method}, in {held / 1e6:.0f} MB", flush=True)
    return {key: theirs[key] / ours[key] for key in (*phases, "entries")}


def plot(ratios: dict[str, Row], card: str, path: str) -> None:
    import matplotlib.pyplot as plt

    phases = [key for key in next(iter(ratios.values())) if key != "entries"]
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
