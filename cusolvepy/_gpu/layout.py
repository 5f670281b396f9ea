"""Where the elements of a strided array lie. This is arithmetic on addresses, which touches no memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

Shape = tuple[int, ...]


class Axis(NamedTuple):
    """An axis of several arrays of one shape, with the stride of each."""

    length: int
    strides: Shape


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order."""
    result: list[Axis] = []
    for axis in axes:
        if result and result[-1].strides == tuple(stride * axis.length for stride in axis.strides):
            result[-1] = Axis(result[-1].length * axis.length, axis.strides)
        elif axis.length != 1:
            result.append(axis)
    return result


class Layout(NamedTuple):
    """Strides count bytes."""

    address: int
    shape: Shape
    strides: Shape

    @classmethod
    def packed(cls, address: int, shape: Shape, itemsize: int) -> Layout:
        strides: Shape = ()
        for length in reversed(shape):
            strides, itemsize = (itemsize, *strides), itemsize * length
        return cls(address, shape, strides)

    def is_packed(self, itemsize: int) -> bool:
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length != 1 and stride != itemsize:
                return 0 in self.shape
            itemsize *= length
        return True

    def _runs(self) -> list[Axis]:
        return merged([Axis(n, (stride,)) for n, stride in zip(self.shape, self.strides, strict=True)])

    def is_aligned(self, itemsize: int) -> bool:
        steps = [stride for length, stride in zip(self.shape, self.strides, strict=True) if length != 1]
        return 0 in self.shape or math.gcd(self.address, *steps) % itemsize == 0

    def span(self, itemsize: int) -> tuple[int, int]:
        """The lowest address, and the bytes from there to the end of the highest element."""
        if 0 in self.shape:
            return self.address, 0
        start, size = self.address, itemsize
        for length, stride in zip(self.shape, self.strides, strict=True):
            start, size = start + (length - 1) * min(stride, 0), size + (length - 1) * abs(stride)
        return start, size

    def transposed(self, axes: Sequence[int]) -> Layout:
        return Layout(self.address, tuple(self.shape[k] for k in axes), tuple(self.strides[k] for k in axes))

    def broadcast(self, shape: Shape) -> Layout:
        added = len(shape) - len(self.shape)
        if added < 0 or any(own not in (1, n) for own, n in zip(self.shape, shape[added:], strict=True)):
            raise ValueError(f"shape {self.shape} does not broadcast to {shape}")
        strides = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return Layout(self.address, shape, (0,) * added + tuple(strides))

    def reshaped(self, shape: Shape, itemsize: int) -> Layout | None:
        """None where the new shape needs a copy."""
        if self.is_packed(itemsize):
            return Layout.packed(self.address, shape, itemsize)
        runs, strides, left, stride = self._runs(), [], 1, 0
        for length in reversed(shape):
            if left == 1 and length != 1:
                left, (stride,) = runs.pop()
            if left % length:
                return None
            strides.append(stride)
            left, stride = left // length, stride * length
        return Layout(self.address, shape, tuple(reversed(strides)))

    def indexed(self, key: tuple[Any, ...]) -> Layout:
        """By integers, slices, None and at most one Ellipsis."""
        named = sum(part is not None and part is not ... for part in key)
        gap = key.index(...) if ... in key else len(key)
        parts = (*key[:gap], *[slice(None)] * (len(self.shape) - named), *key[gap + 1 :])
        address, axes, old = self.address, [], zip(self.shape, self.strides, strict=True)
        for part in parts:
            length, stride = (1, 0) if part is None else next(old)
            chosen = range(length)[slice(None) if part is None else part]
            if isinstance(chosen, range):
                axes.append((len(chosen), stride * chosen.step))
            address += stride * (chosen.start if isinstance(chosen, range) else chosen)
        return Layout(address, tuple(n for n, _ in axes), tuple(stride for _, stride in axes))
