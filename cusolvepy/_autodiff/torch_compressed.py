"""The values of a CSR or CSC tensor, whose constructor makes the matrix dense in its backward pass.

The gradient goes both straight to the constructor's argument and to the matrix, where the caller may ask for
it. The constructor then takes the second copy back, and has nothing to do unless the matrix has other uses.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from cusolvepy._autodiff.torch_calls import Operation, last_order
from cusolvepy._autodiff.torch_forms import Pattern

# One fork serves all calls on a matrix, or PyTorch would add their copies and the sum would be made dense.
_forks = WeakIdKeyDictionary()


def _indices_of(matrix: Tensor) -> tuple[Tensor, Tensor]:
    if matrix.layout is torch.sparse_csr:
        return matrix.crow_indices(), matrix.col_indices()
    return matrix.ccol_indices(), matrix.row_indices()


def pattern_of(matrix: Tensor) -> Pattern:
    starts, inner = _indices_of(matrix)
    inner = inner.to(torch.int64, copy=True)
    outer = torch.repeat_interleave(starts.diff().long(), output_size=len(inner))
    rows, cols = (outer, inner) if matrix.layout is torch.sparse_csr else (inner, outer)
    return Pattern((matrix.shape[0], matrix.shape[1]), rows, cols)


def _take_back(constructor: Any, copy: Tensor, gradient: Tensor) -> None:
    """Within the backward pass that is running. `copy` is `gradient` as a sparse tensor."""
    task = torch._C._current_graph_task_id()

    def skip(arrived: tuple[Tensor | None]) -> tuple[None] | None:
        return (None,) if arrived[0] is copy else None

    def subtract(passed: tuple[Tensor | None], arrived: tuple[Tensor]) -> tuple[Tensor] | None:
        if passed[0] is None or torch._C._current_graph_task_id() != task:
            return None
        # These are the numbers that were passed, of which PyTorch has no derivative.
        pattern = pattern_of(copy)
        return (last_order(arrived[0].to_dense()[pattern.rows, pattern.cols]) - gradient,)

    for handle in constructor.register_prehook(skip), constructor.register_hook(subtract):
        torch.autograd.Variable._execution_engine.queue_callback(handle.remove)


class _Fork(Operation):
    @staticmethod
    def forward(values: Tensor, matrix: Tensor) -> Tensor:
        return values.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.matrix, ctx.constructor = inputs[1].detach(), inputs[1].grad_fn

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        matrix = ctx.matrix
        options = {"layout": matrix.layout, "device": matrix.device, "check_invariants": False}
        copy = torch.sparse_compressed_tensor(
            *_indices_of(matrix), gradient.contiguous(), matrix.shape, **options
        )
        _take_back(ctx.constructor, copy, gradient)
        return gradient, copy


def _refuse_gradient(gradient: Tensor | None) -> None:
    raise RuntimeError(
        "this sparse tensor has been through a backward pass, or its values have changed, so only solves "
        "have gradients through it: make it again from its values"
    )


def _past_constructor(matrix: Tensor) -> Tensor | None:
    """Stands for the constructor's argument, if that can be had."""
    with suppress(RuntimeError):  # its backward pass has run, or can no longer run
        given = matrix.grad_fn._saved_values
        if matrix not in _forks:
            _forks[matrix] = _Fork.apply(given, matrix)
        return _forks[matrix]
    # A parameter shares its memory with the matrix, through any number of steps.
    parameter = getattr(matrix.grad_fn.next_functions[0][0], "variable", None)
    hooks = set((matrix._backward_hooks or {}).values())
    if parameter is None or matrix.retains_grad or hooks - {_refuse_gradient}:
        return None
    if not hooks:
        matrix.register_hook(_refuse_gradient)
    return parameter


def values_of(matrix: Tensor) -> Tensor:
    node, values = matrix.grad_fn, matrix.values()
    if torch.is_grad_enabled() and node is not None and node.name() == "SparseCompressedTensorBackward0":
        given = _past_constructor(matrix)
        if given is not None and (given.data_ptr(), given.shape) == (values.data_ptr(), values.shape):
            return given
    return last_order(values)
