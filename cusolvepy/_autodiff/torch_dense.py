"""The dense calls, on tensors that are tracked."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cusolvepy._arguments import as_array, place_for
from cusolvepy._arrays import Array, parse_trans, readable, real_dtype, working_dtype
from cusolvepy._autodiff import torch_solves
from cusolvepy._autodiff.torch_calls import (
    Call,
    as_tensor,
    needs_derivative,
    plainly,
    refusing_gradient,
    result_tensor,
    untracked,
)
from cusolvepy._autodiff.torch_forms import DENSE, Gram, Source, banded
from cusolvepy._autodiff.torch_inverses import Determinant, inverse
from cusolvepy._autodiff.torch_solves import Factored
from cusolvepy._dense import functions, least_squares
from cusolvepy._dense.cholesky import Cholesky
from cusolvepy._dense.cost import gpu_is_faster
from cusolvepy._dense.lu import LU
from cusolvepy._dense.options import band_of, method_of, spares_lu
from cusolvepy._dense.qr.singular_values import SingularValues
from cusolvepy._dense.system import distinct_matrices
from cusolvepy._gpu.array import home_of, on_host


def _is_sound(factors: LU | Cholesky) -> bool:
    found = factors._findings
    return not any(
        map(len, (found.nonfinite, found.singular, found.extreme, found.grown, found.ill_conditioned))
    )


def _sound_factors(
    a: Any, b: Any, device: str | None, algorithm: str = "auto", definite: bool = False
) -> LU | Cholesky | None:
    """In the precision of both, or None if any matrix needs a closer look than its factors allow."""
    matrices = distinct_matrices(as_array(a, "a"))
    dtype = working_dtype(matrices.dtype)
    if b is not None:
        dtype = np.promote_types(dtype, real_dtype(working_dtype(as_array(b, "b").dtype)))
    place, matrices = place_for(home_of(matrices), device, gpu_is_faster(matrices)), readable(matrices, dtype)
    if definite and _is_sound(cholesky := Cholesky._factor(place, matrices, dtype, True)):
        return cholesky
    factors = LU._factor(place, matrices, dtype, method_of(algorithm))
    if not _is_sound(factors):
        return None
    factors._keep_originals(matrices)
    return factors


class _OneCall(Factored):
    """For `solve`. Triangles, which need no factors, and matrices in trouble take the whole call again."""

    def __init__(self, shape: tuple[int, ...], call: Call) -> None:
        self.shape, self._options = shape, call.options("on_singular", "algorithm", "device")
        self._factors: LU | Cholesky | None = None
        self._definite, self._triangle, self._transposed = False, None, bool(call["transposed"])
        if spares_lu(assume_a := call["assume_a"]) and call["algorithm"] == "auto":
            self._definite = assume_a.startswith("pos")
            self._triangle = None if self._definite else assume_a

    def first(self, check_finite: bool, values: Tensor, b: Tensor) -> Any:
        if not self._triangle:
            options = self._options["device"], self._options["algorithm"], self._definite
            self._factors = _sound_factors(untracked(values), untracked(b), *options)
        return self.solve(values, b, False, check_finite)

    def solve(self, values: Tensor, b: Tensor, adjoint: bool, check_finite: bool = False) -> Any:
        if self._factors is not None:
            options = {"check_finite": check_finite, "on_singular": self._options["on_singular"]}
            return self._factors.solve(untracked(b), 2 * adjoint, **options)
        a = values.mT if self._transposed else values  # as the caller gave it, with its own triangle
        options = {"assume_a": self._triangle, "transposed": adjoint != self._transposed, **self._options}
        return functions.solve(
            untracked(a.conj() if adjoint else a), untracked(b), check_finite=check_finite, **options
        )


class _Again(Factored):
    """Factors that a function solves with: of values and b, which are untracked, and of `adjoint`."""

    def __init__(
        self, shape: tuple[int, ...], solve: Callable[[Any, Any, bool], Any], deficient: Any = False
    ) -> None:
        self.shape, self._solve, self._deficient = tuple(shape), solve, np.asarray(deficient)

    def solve(self, values: Any, b: Tensor, adjoint: bool) -> Any:
        return self._solve(untracked(values), untracked(b), adjoint)

    def deficient(self) -> Array:
        return self._deficient


def _square(value: Any, name: str = "a", *, promote: bool = False) -> Tensor:
    a = as_tensor(value, name)
    if promote and a.ndim < 2 and a.numel() == 1:
        a = a.reshape(1, 1)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(
            f"{name} must be square, or a stack of such matrices, but has shape {tuple(a.shape)}"
        )
    return a


def _sides(call: Call, a: Tensor) -> Tensor:
    b = as_tensor(call["b"], "b")
    if a.device != b.device:
        raise ValueError(f"the matrix is on {a.device} and b is on {b.device}: move them to one device")
    return b.reshape(1) if b.ndim == 0 and a.shape[-2] == 1 else b


def solve(call: Call) -> Tensor:
    a = banded(_square(call["a"], promote=True), band_of(call["assume_a"], call["lower"], False))
    a, b = a.mT if call["transposed"] else a, _sides(call, a)
    factored = _OneCall(tuple(a.shape), call)
    first = partial(factored.first, call["check_finite"])
    if a.shape[-1] == 1 and b.ndim == 1 and len(b) != 1 and not call["vector"]:
        return torch_solves.solve(factored, a, b[None], first)[..., 0, :]
    return torch_solves.solve(factored, a, b, first, vector=call["vector"])


def inv(call: Call) -> Tensor:
    a = banded(_square(call["a"]), band_of(call["assume_a"], call["lower"], False))
    return inverse(lambda whole: call.run(a=whole, assume_a=None), a)


def _determinant(compute: Callable[[Tensor], Any], invert: Callable[[Tensor], Any]) -> Determinant:
    return Determinant(compute, lambda a: inverse(invert, a).mH)


class _KeptForInverse:
    """The factors that gave a determinant, for the inverse that is its gradient."""

    def __init__(self, device: str | None) -> None:
        self._device, self._factors = device, list[LU | Cholesky]()

    def slogdet(self, a: Tensor) -> Any:
        factors = _sound_factors(untracked(a), None, self._device)
        if factors is None or factors.shape != a.shape:
            return functions.slogdet(untracked(a), device=self._device)
        self._factors.append(factors)
        return factors.slogdet()

    def inv(self, a: Tensor) -> Any:
        if self._factors:
            return self._factors[0].inv()
        return functions.inv(untracked(a), check_finite=False, device=self._device)


def slogdet(call: Call) -> Any:
    kept = _KeptForInverse(call["device"])
    return _determinant(kept.slogdet, kept.inv).slogdet(_square(call["a"]))


def det(call: Call) -> Tensor:
    return _determinant(lambda a: call.run(a=a), _KeptForInverse(call["device"]).inv).det(_square(call["a"]))


def factor(call: Call) -> Any:
    """`lu_factor` and `cho_factor`. The values are copied, since the caller may go on to change them."""
    factors = call.run()
    source = Source(call["a"].clone().reshape(factors.shape))
    if "lower" in call.arguments:
        source = replace(source, whole=partial(banded, band=band_of("hermitian", call["lower"], False)))
    factors._source = source
    return factors


def _kept(factors: Any) -> tuple[Any, Tensor | None]:
    """A copy that shares the factors and outlives their `close`, and the matrices that they are of."""
    twin = copy.copy(factors)
    source, twin._source = twin._source, None
    return twin, source and source.entries()


def held_solve(call: Call) -> Tensor:
    (twin, a), b = _kept(call.first), as_tensor(call["b"], "b")
    trans, on_singular = parse_trans(call["trans"]), call["on_singular"]

    def solve_with(_: Any, sides: Any, adjoint: bool, check_finite: bool = False) -> Any:
        return twin.solve(untracked(sides), 2 * adjoint, check_finite=check_finite, on_singular=on_singular)

    if twin.shape[-1] != twin.shape[-2]:
        raise ValueError(f"a solve needs a square matrix, but these factors have shape {twin.shape}")
    b = b.to(a.device) if a is not None and not isinstance(call["b"], Tensor) and not b.is_cuda else b
    first = partial(solve_with, adjoint=trans != 0, check_finite=call["check_finite"])
    return torch_solves.solve(_Again(twin.shape, solve_with), a, b, first, trans=trans, vector=call["vector"])


def held_inv(call: Call) -> Tensor:
    twin, a = _kept(call.first)
    assert a is not None
    return inverse(lambda _: call.run(self=twin), a)


def held_slogdet(call: Call) -> Any:
    twin, a = _kept(call.first)
    assert a is not None
    return _determinant(lambda _: twin.slogdet(), lambda _: twin.inv()).slogdet(a)


def held_item(call: Call) -> Any:
    source, part, index = call.first._source, call.run(), call["index"]
    values = source.values if isinstance(index, tuple) else source.values.reshape(-1, *part.shape)
    part._source = replace(source, values=values[index])
    return part


def _on_one_side(factors: Tensor, lower: Any) -> tuple[Tensor, bool]:
    """SciPy gives a stack of Cholesky factors a flag for each item."""
    flags = np.asarray(plainly(lambda given: on_host(as_array(given, "lower")), lower), bool)
    if flags.ndim and flags.shape != factors.shape[:-2]:
        raise ValueError(f"c has shape {tuple(factors.shape)}, so lower cannot have shape {flags.shape}")
    if flags.all() or not flags.any():
        return factors, bool(flags.all())
    return factors.where(torch.tensor(flags[..., None, None], device=factors.device), factors.mH), True


def pair_solve(call: Call) -> Any:
    """`lu_solve` and `cho_solve`, which hand a factor object to its own `solve`."""
    name, pair = next(iter(call.arguments.items()))
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        return call.plain(**call.arguments)
    is_lu = "trans" in call.arguments
    if is_lu and needs_derivative(pair[0]):
        raise ValueError("lu requires a gradient, which a pair cannot have: pass what lu_factor returned")
    factors = _square(pair[0], "lu" if is_lu else "c")
    second, options = copy.deepcopy(pair[1]), call.options("on_singular", "device")
    if not is_lu:
        factors, second = _on_one_side(factors, second)

    def solve_with(values: Any, sides: Any, adjoint: bool, check_finite: bool = False) -> Any:
        direction = {"trans": 2 * adjoint} if is_lu else {}
        given = untracked(values), untracked(second)
        return call.plain(
            **{name: given}, b=untracked(sides), check_finite=check_finite, **direction, **options
        )

    factored, trans = _Again(factors.shape, solve_with), parse_trans(call.arguments.get("trans", 0))
    factored.form = DENSE if is_lu else Gram(second)
    first = partial(solve_with, adjoint=trans != 0, check_finite=call["check_finite"])
    return torch_solves.solve(
        factored, factors, _sides(call, factors), first, trans=trans, vector=call["vector"]
    )


class _MarkedValues(SingularValues):
    """Singular values that are marked, once they are computed, as having no gradient."""

    def __init__(self, plain: SingularValues, mark: Callable[[Tensor], Tensor]) -> None:
        self.shape, self.dtype, self._plain, self._mark = plain.shape, plain.dtype, plain, mark

    def compute(self) -> Any:
        return self._mark(result_tensor(self._plain.compute()))


def lstsq(call: Call) -> tuple[Any, ...]:
    a = as_tensor(call["a"], "a")
    b, options = _sides(call, a), call.options("cond", "check_finite", "lapack_driver", "device")

    def fit(a: Any, b: Any) -> Any:
        (x, residues, rank, s), kept = least_squares.factored(a, b, **options)
        deficient = on_host(as_array(rank, "rank")) < min(a.shape[-2:])
        rank, s = (result_tensor(one) if isinstance(one, Tensor | np.ndarray) else one for one in (rank, s))
        factored = _Again(a.shape, lambda _, sides, adjoint: kept.solve(sides, adjoint), deficient)
        return factored, result_tensor(x), result_tensor(residues), rank, s

    factored, x, residues, rank, s = plainly(fit, a, b)
    x = torch_solves.solve(factored, a, b, x)
    if residues.numel():
        residues = torch_solves.residual_size(residues, DENSE, a, x, b, vector=False, squared=True)
    mark = partial(refusing_gradient, name="the singular values", source=a)
    if isinstance(s, SingularValues):
        return x, residues, rank, _MarkedValues(s, mark)
    return x, residues, rank, None if s is None else mark(s)
