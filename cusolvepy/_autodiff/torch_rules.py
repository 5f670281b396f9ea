"""The calls that PyTorch can differentiate, and what becomes of tensors in the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cusolvepy._autodiff import torch_dense, torch_sparse
from cusolvepy._autodiff.torch_calls import Call, is_tracked, is_transforming, plainly, result_tensor
from cusolvepy._autodiff.torch_forms import Source
from cusolvepy._factor_object import FactorObject
from cusolvepy.sparse._held import HeldFactors
from cusolvepy.sparse._objects import LstsqResult

_ON_CPU = Source()  # of dense factors whose results are tensors, and nothing more


def follows(value: Any) -> bool:
    """All but plain tensors on a GPU, which every call takes and gives back as they are."""
    if isinstance(value, Tensor):
        return not value.is_cuda or is_tracked(value) or is_transforming() or torch.compiler.is_compiling()
    return isinstance(value, Source)


def _inputs(call: Call) -> Iterator[Any]:
    for given in call.arguments.values():
        value = given[0] if isinstance(given, tuple | list) and len(given) == 2 else given
        source = getattr(value, "_source", None)
        yield from (source.values, source.damp) if isinstance(source, Source) else (value,)


def _as_tensors(result: Any) -> Any:
    """What would be the library's own on a GPU."""
    if isinstance(result, LstsqResult):
        return result._replace(x=_as_tensors(result.x))
    if isinstance(result, tuple):
        parts = [
            part if at == 2 and len(result) == 4 else _as_tensors(part) for at, part in enumerate(result)
        ]  # lstsq's rank
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if isinstance(result, FactorObject) and not isinstance(result, HeldFactors):
        result._source = _ON_CPU
    return result_tensor(result) if isinstance(result, np.ndarray | np.generic) else result


def _constant(call: Call) -> Any:
    """The plain call. Its result is of the kind of b, or of the first argument where there is no b."""
    name, model = next(iter(call.arguments)), call.arguments.get("b", call.first)
    is_pair = isinstance(call.first, tuple | list) and name in ("lu_and_piv", "c_and_lower")
    result = call.run(**{name: plainly(lambda *parts: parts, *call.first)} if is_pair else {})
    is_dense_factor = isinstance(model, FactorObject) and not isinstance(model, HeldFactors)
    return _as_tensors(result) if isinstance(model, Tensor) or is_dense_factor else result


def _refuse(call: Call) -> Any:
    if torch.is_grad_enabled() or any(
        is_tracked(value) and not value.requires_grad for value in _inputs(call)
    ):
        name = call.plain.__name__.replace("_as_pair", "unpacking the factors")
        raise ValueError(
            f"{name} has no gradient, but its input requires a gradient: detach that, or use torch.no_grad()"
        )
    return _constant(call)


def _rule(tracked: Callable[[Call], Any]) -> Callable[..., Any]:
    def rule(plain: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(rule)(plain, *args, **options)
        call = Call(plain, args, options)
        return tracked(call) if any(map(is_tracked, _inputs(call))) else _constant(call)

    return rule


_TRACKED: dict[tuple[str, ...], Callable[[Call], Any]] = {
    ("solve",): torch_dense.solve,
    ("inv",): torch_dense.inv,
    ("det",): torch_dense.det,
    ("slogdet",): torch_dense.slogdet,
    ("lstsq",): torch_dense.lstsq,
    ("lu_factor", "cho_factor"): torch_dense.factor,
    ("lu_solve", "cho_solve"): torch_dense.pair_solve,
    ("LU.solve", "Cholesky.solve"): torch_dense.held_solve,
    ("LU.inv", "Cholesky.inv"): torch_dense.held_inv,
    ("LU.slogdet", "Cholesky.slogdet"): torch_dense.held_slogdet,
    ("LU.item", "Cholesky.item"): torch_dense.held_item,
    ("sparse.spsolve",): torch_sparse.spsolve,
    ("sparse.lstsq",): torch_sparse.lstsq,
    ("sparse.analyze",): Call.run,
    ("sparse.factor", "sparse.factorized", "sparse.Analysis.factor"): torch_sparse.factor,
    ("sparse.cho_factor", "sparse.ldl_factor", "sparse.lu_factor", "sparse.qr_factor"): torch_sparse.factor,
    ("sparse.Factors.refactor",): torch_sparse.refactor,
    ("sparse.Factors.solve",): torch_sparse.held_solve,
    ("sparse.Factors.slogdet",): torch_sparse.held_slogdet,
    ("sparse.QR.lstsq",): torch_sparse.held_lstsq,
    ("*",): _refuse,
}
RULES = {name: _rule(tracked) for names, tracked in _TRACKED.items() for name in names}
