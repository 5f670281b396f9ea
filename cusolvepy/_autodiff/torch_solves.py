"""x = K b and x = Kᴴ b as operations of autograd, where K is an inverse or a damped pseudo-inverse.

Each derivative is made of the same operations, with the same factors, so there are derivatives of any order.
Those of the pseudo-inverse follow Golub and Pereyra, SINUM 10(2), 1973.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cusolvepy._arrays import Array
from cusolvepy._autodiff.torch_calls import Operation, is_recording, result_tensor
from cusolvepy._autodiff.torch_forms import DENSE, Form
from cusolvepy._trouble import SingularMatrixError


class Factored(ABC):
    """Factors that nothing can change or close. Their methods take tensors that are no longer tracked."""

    shape: tuple[int, ...]  # of the stack of matrices
    form: Form = DENSE
    damping: Array | None = None  # as the factors hold it: None where it is all zero

    @abstractmethod
    def solve(self, values: Any, b: Tensor, adjoint: bool) -> Any:
        """K b or Kᴴ b, for b of shape (*stack, length, k)."""

    def deficient(self) -> Array:
        """Marks the items of a least-squares problem whose rank is not full."""
        return np.zeros((), bool)


@dataclass(frozen=True)
class _Job:
    factored: Factored
    adjoint: bool
    first: Callable[[Any, Tensor], Any] | None = None  # the caller's own solve, with its options


def release(ctx: Any) -> None:
    """Lets the factors go with the saved tensors, rather than with the last result that is kept."""
    if not torch._C._autograd._get_current_graph_task_keep_graph():
        del ctx.job


def like(gradient: Tensor, tensor: Tensor) -> Tensor:
    return gradient if tensor.is_complex() else gradient.real


def _solve_past_nan(job: _Job, values: Any, b: Tensor) -> Tensor:
    """A gradient that is not finite is passed on, since loss scaling looks for it afterwards."""
    try:
        return result_tensor(job.factored.solve(values, b, job.adjoint))
    except ValueError:
        finite = b.isfinite().all(-2, keepdim=True)
        if finite.all():
            raise
    return result_tensor(job.factored.solve(values, b.where(finite, 0), job.adjoint)).where(finite, math.nan)


def _require_full_rank(factored: Factored) -> None:
    if (deficient := factored.deficient()).any():
        raise SingularMatrixError(
            "the rank is not full, so the solution jumps as the matrix changes and has no gradient in it: "
            "add damping, or detach the matrix",
            np.nonzero(deficient) if deficient.ndim else (),
        )


class _PseudoInverse:
    """The gradients of A and of the damping D, where x = K b has the gradient g, and y = Kᴴ g.

    With N = AᴴA + D², they need z = N⁻¹g and the residual r = b - Ax.
    """

    def __init__(self, factored: Factored, values: Tensor, damp: Tensor | None) -> None:
        self._factored, self._form, self._values, self._damp = factored, factored.form, values, damp
        self._is_wide = factored.shape[-2] < factored.shape[-1]

    def _solve(self, b: Tensor, adjoint: bool = False) -> Tensor:
        return solve_again(self._factored, self._values, self._damp, b, adjoint)

    def _times(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return self._form.product(self._values, x, adjoint)

    def _rounds(self, damping: Array, eps: float) -> int:
        """Dividing by D² magnifies rounding by ‖A‖² / D², and each correction takes away a factor of eps."""
        largest = float(self._values.detach().abs().max()) if self._values.numel() else 0
        least = damping.min(where=damping > 0, initial=math.inf)
        return math.ceil(2 * (math.log(least) - math.log(largest)) / math.log(eps)) if least < largest else 1

    def _damped(
        self, damp: Tensor, damping: Array, x: Tensor, y: Tensor, r: Tensor, d2z: Tensor
    ) -> tuple[Tensor, Tensor]:
        """z, which meets D²z = g - Aᴴy and Az = y, and a wide A's small r, which meets Aᴴr = D²x."""
        limits, squares = torch.finfo(x.dtype), damp * damp
        positive = squares > limits.tiny
        z = (d2z / squares.where(positive, 1)).where(positive, 0)
        for _ in range(self._rounds(damping, limits.eps)):
            z = z + self._solve(y - self._times(z))
            if self._is_wide:
                r = r + self._solve(squares * x - self._times(r, True), True)
        return z, r

    def gradients(
        self, b: Tensor, x: Tensor, g: Tensor, y: Tensor, of_damp: bool
    ) -> tuple[Tensor, Tensor | None]:
        values, form, damping = self._values, self._form, self._factored.damping
        damp = None if self._damp is None else self._damp.to(x.real.dtype)
        gradient, r, d2z = form.pull(values, -y, x), b - self._times(x), g - self._times(y, True)
        bare = np.ones((), bool) if damping is None else ~damping.any(axis=-1)
        if self._is_wide and bare.any():  # the limit of r zᴴ, as the damping vanishes
            chosen = torch.as_tensor(bare[..., None, None], device=x.device)
            gradient = gradient + form.pull(values, self._solve(x, True) * chosen, d2z)
            if damp is not None and of_damp and damp.shape[-2] > 1:
                raise ValueError(
                    "a wide matrix has no gradient in a damping of each column where all of it is zero, "
                    "since the solution jumps there"
                )
            if damp is None:
                return gradient, None
        if damp is None or damping is None:
            z = self._solve(y)
        else:
            z, r = self._damped(damp, damping, x, y, r, d2z)
        gradient = gradient + form.pull(values, r, z)
        if damp is None or not of_damp:
            return gradient, None
        if self._is_wide and damp.shape[-2] == 1 and not bare.any():  # where the sum of z̄x would cancel
            return gradient, -2 * (y.conj() * r).real.sum_to_size(damp.shape) / damp
        return gradient, -2 * damp * (z.conj() * x).real.sum_to_size(damp.shape)


class _Solve(Operation):
    """b is (*stack, length, k). `damp` is real, and broadcasts against x."""

    @staticmethod
    def forward(job: _Job, values: Tensor | None, damp: Tensor | None, b: Tensor) -> Tensor:
        values, b = None if values is None else values.detach(), b.detach()
        return result_tensor(job.first(values, b)) if job.first else _solve_past_nan(job, values, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, values, damp, b = inputs
        rows, cols = job.factored.shape[-2:]
        ctx.job, ctx.is_complex = _Job(job.factored, job.adjoint), b.is_complex()
        ctx.is_inverse = rows == cols and damp is None
        ctx.set_materialize_grads(False)
        saved = values, damp, None if ctx.is_inverse else b, output
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, g: Tensor | None) -> tuple[Tensor | None, ...]:
        values, damp, b, x = ctx.saved_tensors
        factored, adjoint, (_, of_values, of_damp, _) = (
            ctx.job.factored,
            ctx.job.adjoint,
            ctx.needs_input_grad,
        )
        if g is None:
            return None, None, None, None
        if of_values or of_damp:
            _require_full_rank(factored)
        y = solve_again(factored, values, damp, g, not adjoint)
        gradient = damp_gradient = None
        if ctx.is_inverse and of_values:
            gradient = factored.form.pull(values, *((-x, y) if adjoint else (-y, x)))
        elif of_values or of_damp:
            # ⟨g, Kᴴb⟩ and ⟨b, Kg⟩ have one real part, so the adjoint only exchanges the vectors' roles.
            vectors = (g, y, b.to(x.dtype), x) if adjoint else (b, x, g, y)
            gradient, damp_gradient = _PseudoInverse(factored, values, damp).gradients(*vectors, of_damp)
        release(ctx)
        gradient = like(gradient, values) if gradient is not None and of_values else None
        return None, gradient, damp_gradient, y if ctx.is_complex else y.real

    @staticmethod
    def jvp(ctx: Any, _: None, of_values: Any, of_damp: Any, of_b: Any) -> Tensor:
        (values, damp, _, x), factored, adjoint = ctx.saved_tensors, ctx.job.factored, ctx.job.adjoint
        if of_values is None and of_damp is None:
            return solve_again(factored, values, damp, of_b, adjoint)
        if not ctx.is_inverse:
            raise NotImplementedError("least squares has forward derivatives in b alone: use reverse mode")
        _require_full_rank(factored)
        change = factored.form.push(values, of_values, x, adjoint)
        return solve_again(factored, values, damp, -change if of_b is None else of_b - change, adjoint)

    @staticmethod
    def vmap(info: Any, axes: Any, job: _Job, values: Any, damp: Any, b: Tensor) -> tuple[Tensor, int]:
        """Right-hand sides become further columns, and matrices a further axis of the stack."""
        if axes[1] is not None:
            sides = b.expand(info.batch_size, *b.shape) if axes[3] is None else b.movedim(axes[3], 0)
            return _Solve.apply(job, values.movedim(axes[1], 0), damp, sides), 0
        sides = b.movedim(axes[3], -1)
        x = _Solve.apply(job, values, damp, sides.flatten(-2))
        return x.unflatten(-1, sides.shape[-2:]), x.ndim


def solve_again(
    factored: Factored, values: Tensor | None, damp: Tensor | None, b: Tensor, adjoint: bool
) -> Tensor:
    if torch._C._functorch.is_legacy_batchedtensor(b):
        raise NotImplementedError(
            "a solve cannot take `vectorize` or `is_grads_batched`: use torch.func.jacrev"
        )
    x: Tensor = (_Solve.apply if is_recording() else _Solve.forward)(_Job(factored, adjoint), values, damp, b)
    return x


def _batch_of(shape: tuple[int, ...], rows: int, b: Tensor, vector: bool) -> tuple[int, ...]:
    axes = 1 if vector else 2
    try:
        if b.ndim >= axes and b.shape[-axes] == rows:
            return np.broadcast_shapes(shape[:-2], b.shape[:-axes]) if b.ndim > axes else shape[:-2]
    except ValueError:
        pass
    wanted = f"(..., {rows})" if vector else f"({rows},) or (..., {rows}, k)"
    hint = "" if vector or b.shape[-1:] != (rows,) else ": pass vector=True for a stack of vectors"
    raise ValueError(
        f"b has shape {tuple(b.shape)}, but must broadcast as {wanted} with a matrix of shape {shape}{hint}"
    )


def _stacked(tensor: Tensor, stack: tuple[int, ...], axes: int) -> Tensor:
    return tensor if tensor.shape[:-axes] == stack else tensor.expand(*stack, *tensor.shape[-axes:])


class _Folding:
    """Items of b that share a matrix become further columns, so that no gradient is formed for each."""

    def __init__(self, stack: tuple[int, ...], batch: tuple[int, ...], width: int) -> None:
        lengths = (1,) * (len(batch) - len(stack)) + stack
        self._stack, self._batch = stack, batch
        self._shared = [axis for axis, length in enumerate(lengths) if length == 1]
        self._last = list(range(-len(self._shared), 0))
        self._own = [length for length in stack if length != 1]
        self._columns = width, *(batch[axis] for axis in self._shared)

    def fold(self, b: Tensor) -> Tensor:
        sides = _stacked(b, self._batch, 2)
        if self._batch == self._stack:
            return sides
        return sides.movedim(self._shared, self._last).reshape(
            *self._stack, b.shape[-2], math.prod(self._columns)
        )

    def unfold(self, x: Tensor) -> Tensor:
        if self._batch == self._stack:
            return x
        return x.reshape(*self._own, x.shape[-2], *self._columns).movedim(self._last, self._shared)


def solve(
    factored: Factored,
    values: Tensor | None,
    b: Tensor,
    first: Callable[[Any, Tensor], Any] | Tensor,
    *,
    damp: Tensor | None = None,
    trans: int = 0,
    vector: bool = False,
) -> Tensor:
    """For the caller's b. `first` solves with K, or with Kᴴ for any `trans`, or else is K b already."""
    stack, vector = factored.shape[:-2], vector or b.ndim == 1
    batch = _batch_of(factored.shape, factored.shape[-1 if trans else -2], b, vector)
    sides = b.unsqueeze(-1) if vector else b
    folding = _Folding(stack, batch, sides.shape[-1])
    if isinstance(first, Tensor):
        job = _Job(factored, False, lambda values, b: folding.fold(first[..., None] if vector else first))
    else:
        job = _Job(factored, trans != 0, first)
    if values is not None:
        values = _stacked(values.to(b.device), stack, factored.form.axes)
    if damp is not None:
        damp = damp.to(b.device).reshape(*(damp.shape or (1,)), 1)
    x = folding.unfold(_Solve.apply(job, values, damp, folding.fold(sides.conj() if trans == 1 else sides)))
    x = x.conj().resolve_conj() if trans == 1 else x
    return x.squeeze(-1) if vector else x


class _ResidualSize(Operation):
    """‖b - Ax‖ for each column, or its square, whose value is known. Only a derivative costs anything."""

    @staticmethod
    def forward(job: tuple[Form, bool], size: Tensor, values: Tensor, x: Tensor, b: Tensor) -> Tensor:
        return size.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        (ctx.form, ctx.is_squared), _, *tensors = inputs
        ctx.save_for_backward(*tensors, output)
        ctx.save_for_forward(*tensors, output)

    @staticmethod
    def _slope(ctx: Any, values: Tensor, x: Tensor, b: Tensor, size: Tensor) -> Tensor:
        """The gradient in the residual, which for a norm of zero is taken as zero."""
        r: Tensor = b - ctx.form.product(values, x)
        return 2 * r if ctx.is_squared else r / size.where(size > 0, math.inf)[..., None, :]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        values, x, b, size = ctx.saved_tensors  # which a checkpoint gives only once
        w = _ResidualSize._slope(ctx, values, x, b, size) * g.real[..., None, :]
        gradient = like(ctx.form.pull(values, -w, x), values) if ctx.needs_input_grad[2] else None
        return None, None, gradient, -ctx.form.product(values, w, True), like(w, b)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        (values, x, b, size), (of_values, of_x, of_b) = ctx.saved_tensors, tangents[2:]
        change = of_b - ctx.form.product(values, of_x) - ctx.form.product(of_values, x)
        terms: Tensor = _ResidualSize._slope(ctx, values, x, b, size).conj() * change
        return terms.real.sum(-2).to(size.dtype)

    generate_vmap_rule = True


def residual_size(
    size: Tensor, form: Form, values: Tensor, x: Tensor, b: Tensor, *, vector: bool, squared: bool
) -> Tensor:
    """`size` as a function of the others."""
    if vector or b.ndim == 1:
        parts = size[..., None], form, values, x[..., None], b[..., None]
        return residual_size(*parts, vector=False, squared=squared).squeeze(-1)
    result: Tensor = _ResidualSize.apply((form, squared), size.to(x.device), values.to(x.device), x, b)
    return result
