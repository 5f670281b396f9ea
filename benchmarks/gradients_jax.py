"""Times a compiled JAX step, which factors, solves and takes the gradient, beside the plain calls in it.

    python benchmarks/gradients_jax.py [NAME...]

A step should take at most 1.2 times as long as one `refactor` and two solves. JAX chooses the device.
"""

from __future__ import annotations

import argparse
import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from grids import load
from jax.experimental.sparse import BCSR
from sparse_reuse import median_seconds

from cusolvepy import memory_info, sparse

Calls = dict[str, Callable[[], object]]
MOST_RATIO = 1.2


def prepare(name: str) -> Calls:
    """Each call has run once, and each step has been checked."""
    a = load(name)
    rng = np.random.default_rng(0)
    values, b, weights = map(jnp.asarray, (a.data, *rng.standard_normal((2, a.shape[0]))))
    analysis, matrix = sparse.analyze(a, method="auto"), BCSR.from_scipy_sparse(a)
    factors = analysis.factor(values)

    def plain() -> tuple[Any, Any]:
        factors.refactor(values)
        return factors.solve(b), factors.solve(weights, "T")

    def by_refactor(values: Any, b: Any, weights: Any, traced: Any) -> Any:
        traced.refactor(values)
        return weights @ traced.solve(b)

    def by_spsolve(values: Any, b: Any, weights: Any, indices: Any, indptr: Any) -> Any:
        return weights @ sparse.spsolve(BCSR((values, indices, indptr), shape=a.shape), b)

    def step(loss: Callable[..., Any], *others: Any, **options: Any) -> Callable[[], Any]:
        compiled = jax.jit(jax.value_and_grad(loss, (0, 1)), **options)
        return lambda: jax.block_until_ready(compiled(values, b, weights, *others))

    steps = {
        "refactor": step(by_refactor, analysis.factor(values), static_argnums=3),
        "spsolve": step(by_spsolve, matrix.indices, matrix.indptr),
    }
    (x, adjoint), entries = map(np.asarray, plain()), a.tocoo()
    expected = -adjoint[entries.row] * x[entries.col]
    for label, call in steps.items():
        error = abs(np.asarray(call()[1][0]) - expected).max() / abs(expected).max()
        if not error < 1e-9:
            raise SystemExit(f"{name}: the gradient by {label} is off by {error:.1e}")
    return {"plain": plain, **steps}


def report(name: str, calls: Calls, budget: float) -> bool:
    times = {label: median_seconds(call, budget) for label, call in calls.items()}
    plain = times.pop("plain")
    cells = [f"by {label} {1e3 * time:.3g} ms ({time / plain:.2f} times)" for label, time in times.items()]
    print(f"{name:12} refactor and two solves {1e3 * plain:.3g} ms; a step", ", ".join(cells), flush=True)
    return max(times.values()) <= MOST_RATIO * plain


def _bytes_in_use() -> dict[str, int]:
    gc.collect()
    device = jax.devices()[0]
    return {
        "the process": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        "cusolvepy": sum(memory_info("cpu" if device.platform == "cpu" else "cuda")[2:]),
        "JAX": (device.memory_stats() or {}).get("bytes_in_use", 0),
    }


def train(name: str, steps: int, compiled: bool = True) -> None:
    """Fits the diagonal to a solution by gradient descent, and says how the memory grew after a few steps."""
    a = load(name)
    analysis, b, entries = sparse.analyze(a, method="auto"), jnp.ones(a.shape[0]), a.tocoo()
    values, diagonal = jnp.asarray(a.data), jnp.asarray(entries.row == entries.col)
    wanted = analysis.factor(values + diagonal).solve(b)

    def loss(shifts: Any) -> Any:
        return jnp.sum((analysis.factor(values + diagonal * jnp.exp(shifts)).solve(b) - wanted) ** 2)

    def step(shifts: Any) -> Any:
        return shifts - 0.1 * jax.grad(loss)(shifts)

    run, shifts, before = jax.jit(step) if compiled else step, jnp.ones(a.nnz), dict[str, int]()
    for number in range(-20, steps):
        before = before if number else _bytes_in_use()
        shifts = run(shifts).block_until_ready()
    growth = ", ".join(f"{own} {(size - before[own]) / 1e6:+.2f} MB" for own, size in _bytes_in_use().items())
    print(f"{name}, over {steps} training steps: {growth}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["lap2d_1000", "conv3d_40"])
    parser.add_argument("--budget", type=float, default=1, help="seconds for each figure")
    parser.add_argument("--steps", type=int, default=1000, help="of training, over which memory is watched")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print("Device:", jax.devices()[0].device_kind)
    met = [report(name, prepare(name), options.budget) for name in options.names]
    print(f"{sum(met)} of {len(met)} within {MOST_RATIO} times")
    train("lap2d_100", options.steps)


if __name__ == "__main__":
    main()
