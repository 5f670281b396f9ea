"""The `Source` of a sparse factorization: where each of the caller's values stands in the matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from cusolvepy._autodiff.torch_calls import as_tensor, is_tracked, last_order, plainly
from cusolvepy._autodiff.torch_compressed import pattern_of, values_of
from cusolvepy._autodiff.torch_forms import Pattern, Source, banded
from cusolvepy._dense.options import band_of
from cusolvepy.sparse._foreign import GPUIndices
from cusolvepy.sparse._formats import expand
from cusolvepy.sparse._input import Canonical

# By device, and by whether they are in the caller's order. They last as long as the analysis.
_patterns: WeakKeyDictionary[Canonical, dict[tuple[torch.device, bool], tuple[Pattern, Tensor | None]]] = (
    WeakKeyDictionary()
)
# Those of CSR and CSC tensors, by the copy of their indices that an analysis keeps.
_compressed: WeakKeyDictionary[GPUIndices, Pattern] = WeakKeyDictionary()


def _upload(matrix: Canonical, device: torch.device, as_given: bool) -> tuple[Pattern, Tensor | None]:
    rows, cols, used = expand(matrix.indptr), matrix.indices.astype(np.int64), None
    if as_given and (slots := matrix.slots()) is not None:
        rows, cols = np.append(rows, 0)[slots], np.append(cols, 0)[slots]
        used = torch.as_tensor(slots >= 0, device=device) if (slots < 0).any() else None
    return Pattern(
        matrix.shape, torch.as_tensor(rows, device=device), torch.as_tensor(cols, device=device)
    ), used


def pattern_on(
    device: torch.device, matrix: Canonical, *, as_given: bool = False
) -> tuple[Pattern, Tensor | None]:
    """With a mask of the values that count, if some are only padding."""
    known, key = _patterns.setdefault(matrix, {}), (device, as_given)
    if key not in known:
        with torch.inference_mode(False):
            known[key] = plainly(partial(_upload, matrix, device, as_given))
    return known[key]


def positions_in(whole: Pattern, rows: Tensor, cols: Tensor) -> Tensor:
    """Of those entries in a canonical pattern. One that is not there gets any position."""
    width = whole.shape[1]
    places = torch.searchsorted(whole.rows * width + whole.cols, rows * width + cols)
    return places.clamp(max=max(len(whole.rows) - 1, 0))


def _keep_graph_through(node: Any) -> None:
    """The constructor of a COO tensor detaches the gradient of its values, and so drops second derivatives.

    This hook gives it the same numbers, still attached.
    """
    if node.metadata.setdefault("cusolvepy", token := object()) is not token:
        return
    rows, cols = node._saved_result._indices()

    def attach(_: Any, gradients: tuple[Tensor | None]) -> tuple[Tensor] | None:
        (given,) = gradients
        if given is None or not given.requires_grad:
            return None
        if not given.is_sparse:  # another use of A, such as A @ x, made the sum of its gradients dense
            return (given[rows, cols],)
        given = given.coalesce()
        own = Pattern((given.shape[0], given.shape[1]), *given.indices())
        at = positions_in(own, rows, cols)
        return (last_order(given.values())[at].where((own.rows[at] == rows) & (own.cols[at] == cols), 0),)

    node.register_hook(attach)


def _from_sparse(matrix: Tensor, kept: GPUIndices | None) -> Source:
    shape = matrix.shape[0], matrix.shape[1]
    if matrix.layout in (torch.sparse_csr, torch.sparse_csc):
        known: Any = {} if kept is None or torch.is_inference_mode_enabled() else _compressed
        if kept not in known:
            known[kept] = pattern_of(matrix)
        return Source(values_of(matrix), known[kept])
    if not matrix.is_sparse:
        raise TypeError(f"a matrix that requires a gradient must be CSR, CSC or COO, not {matrix.layout}")
    entries, node = matrix.coalesce(), matrix.grad_fn
    while node is not None and node.name() == "CoalesceBackward0":
        node = node.next_functions[0][0]
    values = entries.values()
    if node is not None and node.name() == "SparseCooTensorWithDimsAndTensorsBackward0":
        _keep_graph_through(node)
    elif node is not None and not hasattr(node, "variable"):
        values = last_order(values)
    return Source(values, Pattern(shape, *entries.indices()))


def _mirrored(source: Source, lower: bool, conjugates: bool) -> Source:
    """Each value comes twice, for its entry and for the mirror image, and is zero where it is not read."""
    form = source.form
    if not isinstance(form, Pattern):
        return replace(
            source, whole=partial(banded, band=band_of("her" if conjugates else "sym", lower, False))
        )
    inside, diagonal = form.rows > form.cols if lower else form.rows < form.cols, form.rows == form.cols

    def whole(values: Tensor) -> Tensor:
        values = source.whole(values)
        half, middle = values.where(inside, 0), (values.real if conjugates else values).where(diagonal, 0)
        return torch.cat([half + middle, half.conj() if conjugates else half], -1)

    both = Pattern(form.shape, torch.cat([form.rows, form.cols]), torch.cat([form.cols, form.rows]))
    return replace(source, form=both, whole=whole)


def conjugates_mirror(factors: Any) -> bool | None:
    """Whether the triangle that was given is mirrored with conjugation, or None where A was given whole."""
    strategy = factors.analysis._strategy
    if strategy is None or not strategy.request.triangle:
        return None
    return factors.dtype.kind == "c" and bool(strategy.filler._conjugates(factors._current().data, None))


def _from_values(factors: Any, given: Tensor, kept: GPUIndices | None) -> Source:
    structure = factors.analysis._structure
    if given.layout is not torch.strided:
        return _from_sparse(given, kept)
    if given.ndim == 3 or (structure.dense and given.shape == structure.pattern.shape):
        return Source(given)
    form, used = pattern_on(given.device, structure.first or structure.pattern, as_given=True)
    return Source(given, form) if used is None else Source(given, form, lambda values: values.where(used, 0))


def source_of(factors: Any, given: Any, damp: Any, kept: GPUIndices | None = None) -> Source | None:
    """For new factors. What is tracked is copied, since the caller may go on to change it."""
    damp = damp.clone() if is_tracked(damp) else None
    if not is_tracked(given):
        return None if damp is None else Source(damp=damp)
    own = _from_values(factors, given, kept)
    assert own.values is not None
    source = Source(own.values.clone(), own.form, own.whole, damp)
    conjugates = conjugates_mirror(factors)
    if conjugates is None:
        return source
    return _mirrored(source, factors.analysis._strategy.request.triangle == "lower", conjugates)


def completed(source: Source, factors: Any, device: torch.device) -> Source:
    """With constants for the values and the damping of a QR, where they are not tracked."""
    if source.values is None:
        form = pattern_on(device, factors.analysis._structure.pattern)[0]
        source = replace(source, values=as_tensor(factors._current().data, "values"), form=form)
    if source.damp is None and getattr(factors, "_damp", None) is not None:
        source = replace(source, damp=as_tensor(factors._damp, "damp"))
    return source
