"""Between tensors that PyTorch tracks and the plain arrays that the rest of the package takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from cusolvepy._arguments import as_array
from cusolvepy._arrays import working_dtype
from cusolvepy._gpu.array import DeviceArray

is_transforming: Callable[[], bool] = torch._C._are_functorch_transforms_active  # in a call of torch.func's


def _has_tangent(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and forward_ad.unpack_dual(tensor).tangent is not None


def is_tracked(value: object) -> bool:
    """Whether it carries a derivative of either mode, or is an argument of a transform of `torch.func`."""
    if not isinstance(value, Tensor):
        return False
    if value.requires_grad or torch._C._functorch.is_functorch_wrapped_tensor(value):
        return True
    return _has_tangent(value)


def needs_derivative(value: Any) -> bool:
    """`torch.no_grad()` turns off the reverse mode only."""
    if not is_tracked(value):
        return False
    return bool(torch.is_grad_enabled() or not value.requires_grad or _has_tangent(value))


def untracked(value: Any) -> Any:
    """The same memory, in a form that no rule follows: NumPy's array, or a detached tensor on a GPU."""
    if not isinstance(value, Tensor):
        return value
    tensor = value.detach()
    if tensor.is_cuda or tensor.layout is not torch.strided:
        return tensor
    if not tensor.is_cpu:
        raise ValueError(f"a tensor on {tensor.device} cannot be used: move it to the CPU or a CUDA device")
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def result_tensor(result: Any) -> Tensor:
    """What a plain call gave, without a copy. It is not a view, so the caller may change it in place."""
    return result.detach() if isinstance(result, Tensor) else torch.from_numpy(np.asarray(result))


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor as it is, and a copy of any other dense array, on its own device."""
    if isinstance(value, Tensor) and value.layout is torch.strided:
        return value
    return plainly(lambda: _copied(as_array(value, name)))


def _copied(array: Any) -> Tensor:
    dtype = working_dtype(array.dtype)
    if not isinstance(array, DeviceArray):
        return torch.from_numpy(np.array(array, dtype))
    tensor = torch.empty(array.shape, dtype=getattr(torch, dtype.name), device=array.home.place[1])
    as_array(tensor, "the copy")[...] = array
    return tensor


def is_recording() -> bool:
    """Whether anything may take a derivative of what is computed now."""
    return torch.is_grad_enabled() or is_transforming() or forward_ad._current_level >= 0


class Operation(torch.autograd.Function):
    def __init_subclass__(cls) -> None:
        """`apply` would otherwise work out the signature of `forward` on every call."""
        cls.forward.__signature__ = inspect.signature(lambda *args: None)


class _Plainly(Operation):
    """The transforms of `torch.func` show a tensor's memory only to the `forward` of a function."""

    @staticmethod
    def forward(job: Callable[..., None], *tensors: Tensor) -> Tensor:
        job(*tensors)
        return torch.zeros((), dtype=torch.bool)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> None:
        return None

    @staticmethod
    def vmap(*arguments: Any) -> NoReturn:
        raise ValueError("vmap cannot map this call over this argument: pass the whole stack at once instead")


def plainly(job: Callable[..., Any], *values: Any) -> Any:
    """`job` of the `untracked` values, out of sight of any transform."""
    if not is_transforming():
        return job(*map(untracked, values))
    results = []
    _Plainly.apply(lambda *seen: results.append(job(*map(untracked, seen))), *values)
    return results.pop()


class _Parameters:
    """`Signature.bind` takes as long as a small solve, so it is left to word the errors."""

    def __init__(self, plain: Callable[..., Any]) -> None:
        self._signature = inspect.signature(plain)
        parameters = self._signature.parameters.values()
        self._defaults = {one.name: one.default for one in parameters}
        self._positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
        self._required = {one.name for one in parameters if one.default is one.empty}

    def bind(self, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._positional, args, strict=False), **options)
        if (
            len(given) != len(args) + len(options)
            or not self._required <= given.keys() <= self._defaults.keys()
        ):
            self._signature.bind(*args, **options)
        return self._defaults | given


_parameters = functools.cache(_Parameters)


class _Final(Operation):
    @staticmethod
    def forward(name: str, result: Tensor, source: Tensor) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.what = inputs[0]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, g: Tensor | None) -> tuple[None, None, None]:
        if g is not None:
            raise ValueError(f"cusolvepy has no gradient for {ctx.what}: detach that result")
        return None, None, None


def refusing_gradient(result: Tensor, name: str, source: Tensor) -> Tensor:
    """A `result` that depends on `source`, and says so if a gradient is sent through it."""
    return _Final.apply(name, result, source) if source.requires_grad else result


def last_order(values: Tensor) -> Tensor:
    """For values that came through PyTorch's sparse operations, which silently drop higher derivatives."""

    def refuse_graph(gradient: Tensor | None) -> None:
        if gradient is not None and gradient.requires_grad:
            raise NotImplementedError(
                "higher derivatives do not pass through PyTorch's sparse operations: make A with one call of "
                "sparse_csr_tensor, or pass its values to Analysis.factor"
            )

    if values.requires_grad:
        values.register_hook(refuse_graph)
    return values


class Call:
    """A public call with its arguments, all by name."""

    def __init__(self, plain: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.plain, self.arguments = plain, _parameters(plain).bind(args, options)
        self.first = next(iter(self.arguments.values()))

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def options(self, *names: str) -> dict[str, Any]:
        """Those of the named arguments that the call has."""
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def run(self, /, **changes: Any) -> Any:
        """The plain call, with untracked arguments."""
        given = self.arguments | changes
        return plainly(lambda *values: self.plain(**dict(zip(given, values, strict=True))), *given.values())
