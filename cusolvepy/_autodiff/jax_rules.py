"""The calls that JAX can trace. Their rules load on first use, since plain JAX arrays need none."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import jax


def _rule(module: str, name: str) -> Callable[..., Any]:
    def rule(*args: Any, **options: Any) -> Any:
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)(*args, **options)

    return rule


_FACTORING = ("factor", "cho_factor", "ldl_factor", "lu_factor", "qr_factor")
RULES = {
    "solve": _rule("jax_dense", "solve"),
    **dict.fromkeys(("LU.solve", "Cholesky.solve"), _rule("jax_dense", "solve_with")),
    "sparse.spsolve": _rule("jax_sparse", "spsolve"),
    "sparse.factorized": _rule("jax_sparse", "factorized"),
    **{f"sparse.{name}": _rule("jax_sparse", "factor") for name in _FACTORING},
    "sparse.Analysis.factor": _rule("jax_sparse", "factor_values"),
    "sparse.Factors.refactor": _rule("jax_sparse", "refactor"),
    "sparse.Factors.solve": _rule("jax_sparse", "solve_with"),
}


def is_traced(value: Any) -> bool:
    """For an array, or a sparse matrix of JAX's."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value, _is_list))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def follows(value: Any) -> bool:
    return type(value).__module__.startswith(f"{__package__}.") or is_traced(value)
