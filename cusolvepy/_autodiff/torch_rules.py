"""The calls that PyTorch can differentiate, and what becomes of tensors in the others."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

from cusolvepy._autodiff.torch_calls import (
    Call,
    is_tracked,
    is_transforming,
    needs_derivative,
    plainly,
    result_tensor,
)
from cusolvepy._autodiff.torch_forms import Source
from cusolvepy._factor_object import FactorObject

_ON_CPU = Source()  # of dense factors whose results are tensors, and nothing more


def follows(value: Any) -> bool:
    """All but plain tensors on a GPU, which every call takes and gives back as they are."""
    if isinstance(value, Tensor):
        return not value.is_cuda or is_tracked(value) or is_transforming()
    return isinstance(value, Source)


def _inputs(call: Call) -> Iterator[Any]:
    for given in call.arguments.values():
        value = given[0] if isinstance(given, tuple | list) and len(given) == 2 else given
        source = getattr(value, "_source", None)
        yield from (source.values, source.damp) if isinstance(source, Source) else (value,)


def _is_dense_factor(value: Any) -> bool:
    return isinstance(value, FactorObject) and not hasattr(value, "analysis")


def _as_tensors(result: Any) -> Any:
    """What would be the library's own on a GPU."""
    if hasattr(result, "residual_norm"):
        return result._replace(x=_as_tensors(result.x))
    if isinstance(result, tuple):
        parts = map(_as_tensors, result)
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if _is_dense_factor(result):
        result._source = _ON_CPU
    is_numbers = isinstance(result, np.ndarray | np.inexact) and result.dtype != bool  # unlike `lower`
    return result_tensor(result) if is_numbers else result


def _constant(call: Call) -> Any:
    """The plain call. Its result is of the kind of b, or of the first argument where there is no b."""
    name, model = next(iter(call.arguments)), call.arguments.get("b", call.first)
    is_pair = isinstance(call.first, tuple | list) and name in ("lu_and_piv", "c_and_lower")
    result = call.run(**{name: plainly(lambda *parts: parts, *call.first)} if is_pair else {})
    return _as_tensors(result) if isinstance(model, Tensor) or _is_dense_factor(model) else result


def _refuse(call: Call) -> Any:
    if any(map(needs_derivative, _inputs(call))):
        name = call.plain.__name__.replace("_as_pair", "unpacking the factors")
        raise ValueError(
            f"{name} has no gradient, but its input requires a gradient: detach that, or use torch.no_grad()"
        )
    return _constant(call)


def _rule(tracked: Callable[[Call], Any]) -> Callable[..., Any]:
    def rule(plain: Callable[..., Any], *args: Any, **options: Any) -> Any:
        call = Call(plain, args, options)
        return tracked(call) if any(map(is_tracked, _inputs(call))) else _constant(call)

    return rule


def _in(kind: str, function: str) -> Callable[[Call], Any]:
    """It is imported on first use, so that dense calls do not wait for SciPy's sparse module."""
    load = functools.cache(lambda: getattr(importlib.import_module(f"{__package__}.torch_{kind}"), function))
    return lambda call: load()(call)


_SPARSE_FACTORS = (
    "factor",
    "cho_factor",
    "ldl_factor",
    "lu_factor",
    "qr_factor",
    "factorized",
    "Analysis.factor",
)
_TRACKED = {
    **{name: _in("dense", name) for name in ("solve", "inv", "det", "slogdet", "lstsq")},
    **dict.fromkeys(("lu_factor", "cho_factor"), _in("dense", "factor")),
    **dict.fromkeys(("lu_solve", "cho_solve"), _in("dense", "pair_solve")),
    **{
        f"{kind}.{name}": _in("dense", f"held_{name}")
        for kind in ("LU", "Cholesky")
        for name in ("solve", "inv", "slogdet", "item")
    },
    **{f"sparse.{name}": _in("sparse", "factor") for name in _SPARSE_FACTORS},
    "sparse.spsolve": _in("sparse", "spsolve"),
    "sparse.lstsq": _in("sparse", "lstsq"),
    "sparse.analyze": Call.run,
    "sparse.Factors.refactor": _in("sparse", "refactor"),
    "sparse.Factors.solve": _in("sparse", "held_solve"),
    "sparse.Factors.slogdet": _in("sparse", "held_slogdet"),
    "sparse.QR.lstsq": _in("sparse", "held_lstsq"),
    "*": _refuse,
}
RULES = {name: _rule(tracked) for name, tracked in _TRACKED.items()}
