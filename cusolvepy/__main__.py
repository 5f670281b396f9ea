"""`python -m cusolvepy`: prints the configuration, then tests every device. Exits with 1 on a failure."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import cusolvepy as cs

# A sound solve of these systems leaves a backward error below 2 eps.
_MOST_EPS = 16


def _backward_error(solver: Callable[..., Any], shape: tuple[int, ...], dtype: str, device: str) -> float:
    """In units of eps."""
    rng = np.random.default_rng(0)
    a = (rng.uniform(-1, 1, shape) + np.eye(shape[-1]) * shape[-1] ** 0.5 * 2).astype(dtype)
    if a.dtype.kind == "c":
        a *= np.exp(1j * rng.uniform(0, 6, shape[-1]))
    b = rng.uniform(-1, 1, (*shape[:-1], 1)).astype(dtype)
    x = solver(a if solver is cs.solve else scipy.sparse.csr_array(a), b, device=device).reshape(b.shape)
    scale = abs(a).sum(axis=-1).max() * abs(x).max() + abs(b).max()
    return float(abs(b - a @ x).max() / scale / np.finfo(dtype).eps)


def _self_test(device: str) -> bool:
    checks: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
        "dense": (cs.solve, (400, 400)),
        "stack": (cs.solve, (100, 8, 8)),
    }
    if device != "cpu":
        checks["csrlsvqr"] = (cs.sparse.csrlsvqr, (30, 30))
    passed = True
    for title, (solver, shape) in checks.items():
        try:
            worst = np.max([_backward_error(solver, shape, dtype, device) for dtype in "fdFD"])
            verdict = f"{'ok' if worst <= _MOST_EPS else 'FAILED'}, backward error {worst:.2f} eps"
        except Exception as error:
            verdict = f"FAILED: {type(error).__name__}: {error}"
        print(f"  {device} {title}: {verdict}")
        passed &= verdict.startswith("ok")
    return passed


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cusolvepy", description=__doc__)
    parser.add_argument("--require-cuda", action="store_true", help="also exit with 1 if no GPU can be used")
    required = parser.parse_args().require_cuda
    cs.show_config()
    gpus = [found.device for found in cs.devices()]
    print("Self-test")
    outcomes = [_self_test(device) for device in ("cpu", *gpus)]
    if not gpus:
        print("  no GPU was tested")
    return 0 if all(outcomes) and (gpus or not required) else 1


if __name__ == "__main__":
    sys.exit(_main())
