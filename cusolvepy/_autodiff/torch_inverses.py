"""Inverses and determinants as operations of autograd. The gradient of log det A is A⁻ᴴ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cusolvepy._autodiff.torch_calls import Operation, result_tensor
from cusolvepy._autodiff.torch_forms import Pattern
from cusolvepy._autodiff.torch_solves import Factored, like, release, solve_again
from cusolvepy._results import SlogdetResult
from cusolvepy._trouble import SingularMatrixError

Compute = Callable[[Tensor], Any]  # a plain call, from values that are no longer tracked


class _Inverse(Operation):
    @staticmethod
    def forward(compute: Compute, a: Tensor) -> Tensor:
        return result_tensor(compute(a.detach()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(output)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[None, Tensor]:
        adjoint = ctx.saved_tensors[0].mH
        return None, -(adjoint @ g @ adjoint)

    @staticmethod
    def jvp(ctx: Any, _: None, change: Tensor) -> Tensor:
        x: Tensor = ctx.saved_tensors[0]
        return -(x @ change.to(x.dtype) @ x)

    @staticmethod
    def vmap(info: Any, axes: Any, compute: Compute, a: Tensor) -> tuple[Tensor, int]:
        return inverse(compute, a.movedim(axes[1], 0)), 0


def inverse(compute: Compute, a: Tensor) -> Tensor:
    x: Tensor = _Inverse.apply(compute, a)
    return x


def _selected_change(factored: Factored, values: Tensor, change: Tensor) -> Tensor:
    """-A⁻ᴴ dAᴴ A⁻ᴴ on the pattern, which takes two solves for each column of A."""
    form, n = factored.form, factored.shape[-1]
    assert isinstance(form, Pattern)
    lines, total = torch.arange(n, device=change.device), torch.zeros_like(change)
    for columns in lines.split(form.width(values)):
        units = (lines[:, None] == columns).to(change.dtype).expand(*factored.shape[:-1], -1)
        part = form.push(values, change, solve_again(factored, values, None, units, True), True)
        total = total - form.pull(values, solve_again(factored, values, None, part, True), units)
    return total


class _Selected(Operation):
    """A⁻ᴴ on the pattern. Its derivative is a self-adjoint map, and so serves both modes."""

    @staticmethod
    def forward(job: Factored, compute: Compute, values: Tensor) -> Tensor:
        return result_tensor(compute(values.detach()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.job, _, values = inputs
        ctx.save_for_backward(values)
        ctx.save_for_forward(values)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[None, None, Tensor]:
        (values,) = ctx.saved_tensors
        gradient = _selected_change(ctx.job, values, g)
        release(ctx)
        return None, None, gradient

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _selected_change(ctx.job, ctx.saved_tensors[0], tangents[-1])

    generate_vmap_rule = True


def selected_inverse(factored: Factored, compute: Compute, values: Tensor) -> Tensor:
    entries: Tensor = _Selected.apply(factored, compute, values)
    return entries


@dataclass(frozen=True)
class Determinant:
    """`compute` gives the sign and the logarithm, or else the determinant, of each matrix.

    `adjoint_inverse` gives A⁻ᴴ in the shape of the values, and can be differentiated.
    """

    compute: Compute
    adjoint_inverse: Callable[[Tensor], Tensor]
    axes: int = 2

    def gradient(self, values: Tensor) -> Tensor:
        try:
            return self.adjoint_inverse(values)
        except SingularMatrixError as error:
            message = f"the determinant's gradient needs the inverse, but {error}"
            raise SingularMatrixError(message, error.indices) from None

    def slogdet(self, values: Tensor) -> SlogdetResult:
        return SlogdetResult(*_Determinant.apply(self, values))

    def det(self, values: Tensor) -> Tensor:
        determinants: Tensor = _Determinant.apply(self, values)[0]
        return determinants


class _Determinant(Operation):
    @staticmethod
    def forward(job: Determinant, values: Tensor) -> tuple[Tensor, ...]:
        found = job.compute(values.detach())
        return tuple(
            result_tensor(part).to(values.device)
            for part in (found if isinstance(found, tuple) else (found,))
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.job, values = inputs
        ctx.is_logarithm = len(output) == 2
        ctx.save_for_backward(values, output[0])
        ctx.save_for_forward(values, output[0])

    @staticmethod
    def backward(ctx: Any, g: Tensor, of_logarithm: Tensor | None = None) -> tuple[None, Tensor]:
        values, result = ctx.saved_tensors
        weight = g * result.conj()
        if of_logarithm is not None:
            weight = of_logarithm + 1j * weight.imag if values.is_complex() else of_logarithm
        gradient = weight[(..., *[None] * ctx.job.axes)] * ctx.job.gradient(values)
        release(ctx)
        return None, like(gradient, values)

    @staticmethod
    def jvp(ctx: Any, _: None, change: Tensor) -> tuple[Tensor, ...]:
        values, result = ctx.saved_tensors
        trace = (ctx.job.gradient(values).conj() * change).flatten(-ctx.job.axes).sum(-1)
        if not ctx.is_logarithm:
            return (trace * result,)
        return 1j * trace.imag * result if values.is_complex() else torch.zeros_like(
            result
        ), trace.real.clone()

    @staticmethod
    def vmap(info: Any, axes: Any, job: Determinant, values: Tensor) -> tuple[Any, int]:
        return _Determinant.apply(job, values.movedim(axes[1], 0)), 0
