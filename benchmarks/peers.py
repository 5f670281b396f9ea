"""Dense solves from NumPy arrays to a NumPy array, in each library that is installed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Solver = Callable[[Array, Array], Array]

GPU_PEERS = ("CuPy", "PyTorch", "JAX")


def _cusolvepy() -> Solver:
    import cusolvepy

    return cusolvepy.solve


def _numpy() -> Solver:
    return np.linalg.solve


def _cupy() -> Solver:
    import cupy

    return lambda a, b: cupy.linalg.solve(cupy.asarray(a), cupy.asarray(b)).get()


def _pytorch() -> Solver:
    import torch

    return lambda a, b: (
        torch.linalg.solve(torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()).cpu().numpy()
    )


def _jax() -> Solver:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.devices("gpu")
    solve = jax.jit(jax.numpy.linalg.solve)
    return lambda a, b: np.asarray(solve(a, b))


LOADERS: dict[str, Callable[[], Solver]] = {
    "cusolvepy": _cusolvepy,
    "CuPy": _cupy,
    "PyTorch": _pytorch,
    "JAX": _jax,
    "NumPy": _numpy,
}


def load(names: list[str]) -> dict[str, Solver]:
    """The solvers that work here. Says why the others do not."""
    solvers = {}
    for name in names:
        try:
            solver = LOADERS[name]()
            solver(np.eye(2), np.ones(2))
        except Exception as error:
            print(f"{name} is left out: {type(error).__name__}: {str(error).splitlines()[0]}")
        else:
            solvers[name] = solver
    return solvers


def release_memory(name: str) -> None:
    """Empties a library's cache, so that the next one has the whole GPU."""
    if name == "cusolvepy":
        __import__("cusolvepy").free_memory()
    elif name == "CuPy":
        __import__("cupy").get_default_memory_pool().free_all_blocks()
    elif name == "PyTorch":
        __import__("torch").cuda.empty_cache()
