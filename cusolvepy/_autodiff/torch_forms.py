"""The ways in which a tensor of values makes a stack of matrices.

Vectors are the columns of a tensor of shape (*stack, length, k). All of this can itself be differentiated.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cusolvepy._dense.options import Band

_BLOCK_ELEMENTS = 1 << 24  # of entries times columns, that are gathered at once


class Form(ABC):
    axes = 2  # that the values of one matrix have

    @abstractmethod
    def pull(self, values: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """The gradient of the values, where that of the matrix is u vᴴ."""

    @abstractmethod
    def push(self, values: Tensor, change: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
        """dA x or dAᴴ x, for a `change` of the values."""

    def product(self, values: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
        """A x or Aᴴ x, for a form that is linear."""
        return self.push(values, values, x, adjoint)


class Dense(Form):
    def pull(self, values: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return u * v.mH if u.shape[-1] == 1 else u @ v.mH

    def push(self, values: Tensor, change: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
        return (change.mH if adjoint else change).to(x.dtype) @ x


DENSE = Dense()


@dataclass(frozen=True)
class Gram(Form):
    """The values hold a Cholesky factor in one triangle."""

    lower: bool

    def _factor(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return (values if self.lower else values.mH).tril().to(dtype)

    def pull(self, values: Tensor, u: Tensor, v: Tensor) -> Tensor:
        factor = self._factor(values, u.dtype)
        gradient = (u @ (v.mH @ factor) + v @ (u.mH @ factor)).tril()
        return gradient if self.lower else gradient.mH

    def push(self, values: Tensor, change: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
        factor, step = self._factor(values, x.dtype), self._factor(change, x.dtype)
        return step @ (factor.mH @ x) + factor @ (step.mH @ x)


def banded(a: Tensor, band: Band | None) -> Tensor:
    """The whole matrices, of which only the band is read."""
    if band is None:
        return a
    below, above, mirror = band
    if not mirror:
        return a.triu(-min(below, a.shape[-1])).tril(min(above, a.shape[-1]))
    half, diagonal = a.tril(-1) if below else a.triu(1), a.diagonal(0, -2, -1)
    if mirror == 1:
        return half + half.mT + diagonal.diag_embed()
    return half + half.mH + diagonal.real.diag_embed()


# On each device, the way to gather and to scatter whose sums have the same bits in every run.
def _gathered(x: Tensor, places: Tensor) -> Tensor:
    if x.is_cuda and x.requires_grad and torch.is_grad_enabled():
        return x[..., places, :]
    return x.index_select(-2, places)


def _scattered(terms: Tensor, places: Tensor, length: int) -> Tensor:
    terms = terms.movedim(-2, 0)
    sums = terms.new_zeros((length, *terms.shape[1:]))
    sums = sums.index_put((places,), terms, True) if terms.is_cuda else sums.index_add(0, places, terms)
    return sums.movedim(0, -2)


@dataclass(frozen=True, eq=False)
class Pattern(Form):
    """Each value adds to the entry in its row and column."""

    shape: tuple[int, int]
    rows: Tensor
    cols: Tensor
    axes = 1

    def width(self, values: Tensor) -> int:
        """The columns to work on at once."""
        return max(_BLOCK_ELEMENTS // max(values.numel(), 1), 1)

    def pull(self, values: Tensor, u: Tensor, v: Tensor) -> Tensor:
        rows, cols, width = self.rows.to(u.device), self.cols.to(u.device), self.width(values)

        def part(left: Tensor, right: Tensor) -> Tensor:
            terms = _gathered(left, rows) * _gathered(right.conj(), cols)
            return terms.squeeze(-1) if terms.shape[-1] == 1 else terms.sum(-1)

        if u.shape[-1] <= width:
            return part(u, v)
        return functools.reduce(torch.add, map(part, u.split(width, -1), v.split(width, -1)))

    def push(self, values: Tensor, change: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
        rows, cols = self.rows.to(x.device), self.cols.to(x.device)
        if adjoint:
            rows, cols, change = cols, rows, change.conj()
        blocks = (change[..., None] * _gathered(part, cols) for part in x.split(self.width(values), -1))
        return torch.cat([_scattered(terms, rows, self.shape[adjoint]) for terms in blocks], -1)


@dataclass(frozen=True, eq=False)
class Source:
    """What factors were made from. `values` is None where nothing is to be differentiated.

    `whole` makes the values of `form` from the caller's. It runs anew for each result, so that the backward
    pass of one frees nothing that another needs.
    """

    values: Tensor | None = None
    form: Form = DENSE
    whole: Callable[[Tensor], Tensor] = lambda values: values
    damp: Tensor | None = None

    def entries(self) -> Tensor | None:
        return None if self.values is None else self.whole(self.values)
