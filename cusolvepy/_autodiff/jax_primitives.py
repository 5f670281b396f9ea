"""A solve as a JAX primitive, with its rules for compiling, differentiating and mapping.

Its operands are b, of shape (items, rows, columns); the values, with one item for each matrix; a ticket for
each item, by which solves share their factors; and whatever else describes the pattern. It is linear in b,
and its derivatives are solves under the same tickets, so that those of any order need no new factors.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from cusolvepy._arguments import as_array
from cusolvepy._arrays import Array, DType, working_dtype
from cusolvepy._autodiff.jax_buffers import Runner, run_compiled, run_now
from cusolvepy._autodiff.jax_shelf import Pass, Shelf
from cusolvepy._gpu.array import DeviceArray, home_of, on_host

# A ticket is a serial number, in two digits that float32 holds exactly, and the item's place in its stack.
_DIGIT = 2**24
_serials = itertools.count(1)


class Matrices(ABC):
    """What one call knows of its matrices, all but their values. With `lenient`, a NaN in b is no error."""

    def __init__(self, shape: tuple[int, int], lenient: bool) -> None:
        self.shape, self.lenient, self.shelf = shape, lenient, Shelf()

    @abstractmethod
    def multiply(self, values: Any, x: Any, transposed: bool, *pattern: Any) -> Any:
        """A x or Aᵀx, in JAX's own operations."""

    @abstractmethod
    def factor(self, values: Array, *pattern: Array) -> Any:
        """A factor object, or None if `solve` is to do without."""

    @abstractmethod
    def solve(self, factors: Any, values: Array, b: Array, step: Step, *pattern: Array) -> Array:
        """`factors` is None too for a solve with no ticket."""

    def __call__(self, step: Step, b: Array, values: Array, serial: Array, *pattern: Array) -> Array:
        """Being callable also makes JAX's caches hold this weakly, and so let the factors go."""
        factors, digits = None, on_host(serial[:2]).tolist()
        if digits[0] < 0:  # the program discards the results of blank items, so any other matrix serves them
            if not (marks := on_host(serial[2:]) != 0).any():
                shape = len(b), self.shape[not step.transposed], b.shape[2]
                return np.asarray(np.zeros(shape, b.dtype), like=home_of(b))
            values = values[np.where(marks, np.arange(len(marks)), marks.argmax())]
        elif any(digits):
            home = home_of(b)
            ticket = *digits, len(values), home and home.place
            factors = self.shelf.take(
                ticket, partial(self.factor, values, *pattern), step.during, step.claims
            )
        return self.solve(factors, values, b, step, *pattern)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.shape}"


class Step(NamedTuple):
    """One solve, with A or Aᵀ. See `Shelf.take` for the rest."""

    transposed: bool
    during: Pass = Pass.FORWARD
    claims: int = 0


def _define(primitive: Primitive, run: Callable[..., Any]) -> None:
    primitive.def_impl(partial(run, run_now))
    for platform in ("cpu", "cuda"):
        lowering = mlir.lower_fun(partial(run, partial(run_compiled, platform)), multiple_results=False)
        mlir.register_lowering(primitive, lowering, platform)


def _merged(array: Any, axis: int | None, size: int) -> Any:
    """The mapped axis and the items as one."""
    array = batching.bdim_at_front(array, axis, size)
    return array.reshape(size * array.shape[1], *array.shape[2:])


# Tickets.


@partial(jax.jit, static_argnums=1)
def _numbered(serial: Any, items: int) -> Any:
    return jnp.column_stack(
        [jnp.tile(serial.astype(np.int32), (items, 1)), jnp.arange(items, dtype=np.int32)]
    )


@jax.jit
def _serial_of(tickets: Any) -> Any:
    """Zeros unless the tickets are as they were issued: a program may reorder or mix what it saves.

    It is -1 if some are blank, as are the values that a mapped `cond` saves for a branch that is not taken.
    A mark for each item that is not blank follows the two digits.
    """
    if not tickets.size:
        return jnp.zeros(2, np.float32)
    serial, marks = tickets[0, :2], tickets[:, :2].any(axis=1)
    serial = jnp.where((tickets == _numbered(serial, len(tickets))).all(), serial, 0)
    return jnp.concatenate([jnp.where(marks.all(), serial, -1), marks], dtype=np.float32)


def _issue(run: Runner, values: Any) -> Any:
    def draw(values: Array) -> Array:
        return np.asarray(divmod(next(_serials), _DIGIT), np.float32, like=home_of(values))

    return _numbered(run(draw, jax.ShapeDtypeStruct((2,), np.float32), values), len(values))


def _map_issue(operands: Sequence[Any], axes: Sequence[int]) -> tuple[Any, int]:
    values = jnp.moveaxis(operands[0], axes[0], 0)
    tickets = issue(_merged(values, 0, len(values)))
    return tickets.reshape(*values.shape[:2], tickets.shape[1]), 0


_issue_p = Primitive("cusolvepy_ticket")
_define(_issue_p, _issue)
_issue_p.def_abstract_eval(lambda values: _like(values, (values.shape[0], 3), np.dtype(np.int32)))
ad.defjvp(_issue_p, None)
batching.primitive_batchers[_issue_p] = _map_issue


def issue(values: Any) -> Any:
    """New tickets, each time that the program comes here with new values."""
    return _issue_p.bind(values) if values.size else np.empty((len(values), 0), np.int32)


def _whole(sharding: Any) -> Any:
    return sharding.update(spec=jax.sharding.PartitionSpec())


def _like(aval: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    return aval.update(shape=shape, dtype=dtype, weak_type=False, sharding=_whole(aval.sharding))


# The solve.


def _solution_like(b: Any, *others: Any, matrices: Matrices, step: Step) -> Any:
    return _like(b, (b.shape[0], matrices.shape[not step.transposed], b.shape[2]), b.dtype)


@jax.jit
def _without_nan(b: Any) -> tuple[Any, Any]:
    finite = jnp.isfinite(b).all(axis=1, keepdims=True)
    return jnp.where(finite, b, 0), finite


@jax.jit
def _with_nan(x: Any, finite: Any) -> Any:
    return jnp.where(finite, x, complex(math.nan, math.nan) if x.dtype.kind == "c" else math.nan)


def _run(
    run: Runner, b: Any, values: Any, tickets: Any, *pattern: Any, matrices: Matrices, step: Step
) -> Any:
    x = jax.ShapeDtypeStruct((len(b), matrices.shape[not step.transposed], b.shape[2]), b.dtype)
    if not b.size or not x.size:
        return jnp.zeros(x.shape, x.dtype)
    solve = partial(run, partial(matrices, step), x)
    if step.during is Pass.FORWARD and not matrices.lenient:
        return solve(b, values, _serial_of(tickets), *pattern)
    b, finite = _without_nan(b)  # by column, since those may be unrelated members of a batch
    return _with_nan(solve(b, values, _serial_of(tickets), *pattern), finite)


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, matrices: Matrices, step: Step) -> Any:
    """For x = M⁺b with M of full rank (Golub and Pereyra, SINUM 10(2), 1973)."""
    (b, values, tickets, *pattern), (db, dvalues, *_) = primals, tangents
    if not tickets.size:
        tickets = issue(values)
    rows, cols = matrices.shape[:: -1 if step.transposed else 1]
    moves = type(dvalues) is not ad.Zero

    def solve(b: Any, step: Step) -> Any:
        return _solve_p.bind(b, values, tickets, *pattern, matrices=matrices, step=step)

    def times(values: Any, x: Any, adjoint: bool = False) -> Any:
        product = matrices.multiply(values, x.conj() if adjoint else x, step.transposed != adjoint, *pattern)
        return (product.conj() if adjoint else product).astype(b.dtype)

    tangent = Step(step.transposed, Pass.TANGENT, -1)
    adjoint = tangent._replace(transposed=not step.transposed)
    x = solve(b, step._replace(claims=step.claims + 1 + (moves and rows != cols)))
    if not moves:
        change = solve(ad.instantiate_zeros(db), tangent)
        if not values.size:
            # Only the forward solve can tell that a factor object has changed, so XLA must not drop it.
            change = change * jnp.where(jnp.isnan(x).any(axis=1, keepdims=True), math.nan, 1).astype(x.dtype)
        return x, change
    change = -times(dvalues, x) if type(db) is ad.Zero else db - times(dvalues, x)
    if rows == cols:
        return x, solve(change, tangent)
    if rows > cols:
        turned = times(dvalues, b - times(values, x), adjoint=True)
        return x, solve(change + solve(turned.conj(), adjoint).conj(), tangent)
    turned = times(dvalues, solve(x.conj(), adjoint).conj(), adjoint=True)
    return x, turned + solve(change - times(values, turned), tangent)


def _transpose(cotangent: Any, b: Any, *others: Any, matrices: Matrices, step: Step) -> list[Any]:
    if any(map(ad.is_undefined_primal, others)):
        raise TypeError("a solve is linear in b alone, so it cannot be transposed with respect to the matrix")
    if type(cotangent) is ad.Zero:
        return [None] * (1 + len(others))
    back = Step(not step.transposed, Pass.BACKWARD, step.claims)
    return [_solve_p.bind(cotangent, *others, matrices=matrices, step=back), *[None] * len(others)]


def _map(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> tuple[Any, int]:
    """Mapped matrices become a longer stack, and right-hand sides that share theirs become more columns."""
    if any(axis is not None for axis in axes[3:]):
        raise ValueError("vmap needs the matrices to share their indices: map over their data alone")
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)
    b = batching.bdim_at_front(operands[0], axes[0], size)
    _, items, rows, columns = b.shape
    if axes[1] is None and axes[2] is None:
        b = jnp.moveaxis(b, 0, 3).reshape(items, rows, columns * size)
        x = _solve_p.bind(b, *operands[1:], **params)
        return x.reshape(items, x.shape[1], columns, size), 3
    stacks = (_merged(operand, axis, size) for operand, axis in zip(operands[:3], axes, strict=False))
    x = _solve_p.bind(*stacks, *operands[3:], **params)
    return x.reshape(size, items, *x.shape[1:]), 0


_solve_p = Primitive("cusolvepy_solve")
_define(_solve_p, _run)
_solve_p.def_abstract_eval(_solution_like)
ad.primitive_jvps[_solve_p] = _differentiate
ad.primitive_transposes[_solve_p] = _transpose
batching.primitive_batchers[_solve_p] = _map


def floating(*dtypes: Any) -> DType:
    """What arrays of these dtypes are solved in, narrowed as JAX's settings ask."""
    known = (np.dtype(np.float32 if dtype == jnp.bfloat16 else dtype) for dtype in dtypes)
    narrowed: DType = jax.dtypes.canonicalize_dtype(working_dtype(*known))
    return narrowed


def _varying(*arrays: Any) -> set[Any]:
    return {axis for array in arrays for axis in jax.typeof(array).manual_axis_type.varying}


class Stack(NamedTuple):
    """Matrices as the operands of a solve. `shape` is that of their stack, which `values` has flattened."""

    matrices: Matrices
    shape: tuple[int, ...]
    dtype: DType
    values: Any = None  # None for matrices that are factored already
    tickets: Any = None  # None if they serve one solve
    pattern: tuple[Any, ...] = ()

    def solve(self, b: Any, trans: int, vector: bool) -> Any:
        """With NumPy's broadcasting. Right-hand sides that share a matrix become its columns."""
        vector, rows = vector or b.ndim == 1, self.matrices.shape[trans != 0]
        sides = b[..., None] if vector else b
        if b.ndim == 0 or sides.shape[-2] != rows:
            fits = not vector and b.shape[-1:] == (rows,)
            hint = ": pass vector=True for a stack of vectors" if fits else ""
            raise ValueError(f"b has shape {b.shape}, but the system has {rows} equations{hint}")
        try:
            whole = np.broadcast_shapes(self.shape, sides.shape[:-2])
        except ValueError:
            raise ValueError(
                f"b of shape {b.shape} does not broadcast against a stack of {self.shape}"
            ) from None
        sides = jnp.broadcast_to(sides, (*whole, *sides.shape[-2:])).astype(floating(self.dtype, b.dtype))
        lengths = (1,) * (len(whole) - len(self.shape)) + self.shape
        shared = [axis for axis, length in enumerate(lengths) if length == 1]
        own, last = len(whole) - len(shared), range(-len(shared), 0)
        sides = jnp.moveaxis(sides, shared, last)
        columns = sides.shape[own + 1 :]
        x = self._solve(sides.reshape(math.prod(self.shape), rows, math.prod(columns)), trans)
        x = jnp.moveaxis(x.reshape(*sides.shape[:own], x.shape[1], *columns), last, shared)
        return x[..., 0] if vector else x

    def _solve(self, b: Any, trans: int) -> Any:
        given = self.values, self.tickets
        operands = [np.empty((len(b), 0), np.int32) if part is None else part for part in given]
        # Within shard_map, x takes its type from b, and differs from device to device wherever A does.
        if axes := _varying(*operands, *self.pattern) - _varying(b):
            b = jax.lax.pcast(b, tuple(axes), to="varying")
        step = Step(trans != 0)
        x = _solve_p.bind(
            b.conj() if trans == 2 else b, *operands, *self.pattern, matrices=self.matrices, step=step
        )
        return x.conj() if trans == 2 else x


def as_jax(value: Any, name: str) -> Any:
    """An argument beside a traced one. A solve needs all of it on each device."""
    if isinstance(value, jax.Array):
        sharding = jax.typeof(value).sharding
        return jax.sharding.reshard(value, _whole(sharding)) if any(sharding.spec) else value
    array = as_array(value, name)
    working_dtype(array.dtype)  # which refuses what is not numbers
    if isinstance(array, DeviceArray):
        raise TypeError(f"{name} is another library's GPU array: convert it with jax.numpy.from_dlpack")
    return jnp.asarray(np.array(array, array.dtype.newbyteorder("=")))
