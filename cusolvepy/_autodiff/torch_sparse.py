"""The sparse calls, on tensors that are tracked."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cusolvepy._arguments import as_array
from cusolvepy._arrays import Array, parse_trans
from cusolvepy._autodiff import torch_solves
from cusolvepy._autodiff.torch_calls import Call, as_tensor, plainly, result_tensor, untracked
from cusolvepy._autodiff.torch_forms import Pattern, Source
from cusolvepy._autodiff.torch_inverses import Determinant, selected_inverse
from cusolvepy._autodiff.torch_patterns import (
    completed,
    conjugates_mirror,
    pattern_on,
    positions_in,
    source_of,
)
from cusolvepy._autodiff.torch_solves import Factored, solve_again
from cusolvepy._gpu.exchange import deliver
from cusolvepy.sparse._foreign import GPUIndices
from cusolvepy.sparse._formats import is_sparse, read_stored
from cusolvepy.sparse._functions import factors_for_lstsq, factors_for_spsolve
from cusolvepy.sparse._objects import LstsqResult


def _dense(b: Any) -> Tensor:
    if is_sparse(b):
        raise TypeError("gradients need a dense b: convert it, or detach the other arguments")
    return as_tensor(b, "b")


class _Kept(Factored):
    """A copy of a factor object, which shares the factors and outlives a `refactor` or `close`."""

    def __init__(self, factors: Any) -> None:
        self.twin = copy.copy(factors)
        self.source: Source = self.twin._source or Source()
        self.twin._source = None
        self.shape, self.damping = self.twin.shape, getattr(self.twin, "_damp", None)
        self.ranks: Any = None  # once `lstsq` has found them

    def take_source(self, device: torch.device, whole: bool = False) -> tuple[Tensor | None, Tensor | None]:
        """The values and the damping. The copy of the values need not live until the backward pass here."""
        source, self.source = self.source, Source()
        if whole or source.values is not None or source.damp is not None:
            source = completed(source, self.twin, device)
        self.form = source.form
        return source.entries(), source.damp

    def sides(self, b: Any) -> Tensor:
        """Beside the values, unless it is a tensor already."""
        sides, values = _dense(b), self.source.values
        return sides if values is None or isinstance(b, Tensor) or sides.is_cuda else sides.to(values.device)

    def solve(self, values: Any, b: Tensor, adjoint: bool) -> Any:
        min_norm = None if self.ranks is None else True
        return deliver(self.twin._current().solve(untracked(b), trans=2 * adjoint, min_norm=min_norm).x)

    def deficient(self) -> Array:
        if self.ranks is None:  # `solve` serves a full rank only
            return super().deficient()
        damped = self.damping is not None and self.damping.any(axis=-1)
        return np.asarray(self.ranks < np.where(damped, self.shape[-1], min(self.shape[-2:])))


def _solve(factors: Any, b: Any, trans: int = 0, vector: bool = False) -> Tensor:
    kept = _Kept(factors)
    sides = kept.sides(b)
    values, damp = kept.take_source(sides.device)
    first = partial(kept.solve, adjoint=trans != 0)
    return torch_solves.solve(kept, values, sides, first, damp=damp, trans=trans, vector=vector)


def _lstsq(factors: Any, b: Any, vector: bool = False) -> LstsqResult:
    """x is always the shortest solution, since no other is a smooth function of A."""
    kept = _Kept(factors)
    sides = kept.sides(b)

    def fit(plain: Any) -> tuple[Tensor, Tensor, Any]:
        x, norms, ranks = kept.twin.lstsq(plain, vector=vector)
        return result_tensor(x), result_tensor(norms), ranks

    known, norms, kept.ranks = plainly(fit, sides)
    values, damp = kept.take_source(sides.device, whole=True)
    assert values is not None
    x = torch_solves.solve(kept, values, sides, known, damp=damp, vector=vector)
    norms = torch_solves.residual_size(norms, kept.form, values, x, sides, vector=vector, squared=False)
    return LstsqResult(x, norms, kept.ranks)


def held_solve(call: Call) -> Tensor:
    return _solve(call.first, call["b"], parse_trans(call["trans"]), call["vector"])


def held_lstsq(call: Call) -> LstsqResult:
    return _lstsq(call.first, call["b"], call["vector"])


def _selected(twin: Any, form: Pattern, values: Tensor) -> Tensor:
    """A⁻ᴴ at the entries of `form`."""
    transposed = twin._inverse_on_pattern(transposed=True)
    entries = as_tensor(transposed, "the inverse").to(values.device).conj()
    whole, conjugates = (
        pattern_on(values.device, twin.analysis._structure.pattern)[0],
        conjugates_mirror(twin),
    )
    count = len(form.rows) if conjugates is None else len(form.rows) // 2
    own = entries[..., positions_in(whole, form.rows[:count], form.cols[:count])]
    return (
        own if conjugates is None else torch.cat([own, own.conj() if conjugates else own], -1)
    ).resolve_conj()


def held_slogdet(call: Call) -> Any:
    kept = _Kept(call.first)
    if kept.source.values is None:  # only the damping is tracked, which a determinant refuses
        return call.run()
    values = kept.take_source(kept.source.values.device)[0]
    form, n = kept.form, kept.shape[-1]
    assert values is not None

    def adjoint_inverse(values: Tensor) -> Tensor:
        if isinstance(form, Pattern):
            return selected_inverse(kept, partial(_selected, kept.twin, form), values)
        units = torch.eye(n, dtype=values.dtype, device=values.device).expand(kept.shape)
        return solve_again(kept, values, None, units, True)

    return Determinant(lambda _: kept.twin.slogdet(), adjoint_inverse, form.axes).slogdet(values)


def _run_with_values(call: Call, name: str) -> tuple[Any, GPUIndices | None]:
    """The plain call's result, and the analysis's copy of the indices of a sparse tensor on a GPU."""
    given = call[name]
    if not (isinstance(given, Tensor) and is_sparse(given)):
        return call.run(), None
    stored = plainly(read_stored, given)
    return call.run(**{name: stored}), getattr(stored.inner, "kept", None)


def factor(call: Call) -> Any:
    """Any call that makes factors from A or from `values`. `factorized` gives a method of them."""
    name = "A" if "A" in call.arguments else "values"
    result, kept = _run_with_values(call, name)
    factors = getattr(result, "__self__", result)
    factors._source = source_of(factors, call[name], call.arguments.get("damp"), kept)
    return result


def refactor(call: Call) -> None:
    factors, damp = call.first, call.arguments.get("damp")
    with factors._lock:
        if damp is None and factors._source:
            damp = factors._source.damp
        kept = _run_with_values(call, "values")[1]
        factors._source = source_of(factors, call["values"], damp, kept)


def _factors_for(make: Callable[..., Any], call: Call, *names: str) -> tuple[Any, Any]:
    """Factors whose dtype and device b has had a say in, and b."""
    A, b, damp = call["A"], call["b"], call.arguments.get("damp")
    sides = _dense(b)
    shape, dtype, device = sides.shape, sides.dtype, sides.device

    def job(A: Any, *options: Any) -> Any:
        stand_in = torch.zeros((), dtype=dtype, device=device).expand(shape)
        return make(A, as_array(untracked(stand_in), "b"), *options)

    factors = plainly(job, A, *call.options(*names).values())
    factors._source = source_of(factors, A, damp)
    return factors, sides if isinstance(b, Tensor) else b


def spsolve(call: Call) -> Tensor:
    names = "method", "ordering", "on_singular", "device"
    factors, b = _factors_for(lambda *arguments: factors_for_spsolve(*arguments)[0], call, *names)
    with factors:
        x = _solve(factors, b)
    return x.squeeze(1) if x.ndim == 2 else x


def lstsq(call: Call) -> LstsqResult:
    factors, b = _factors_for(factors_for_lstsq, call, "damp", "tol", "ordering", "device")
    with factors:
        return _lstsq(factors, b)
