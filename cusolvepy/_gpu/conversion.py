"""The backend's `convert` (src/backend/convert.h), which has three axes, for arrays of any number."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import FLOATING, DType
from cusolvepy._gpu.layout import Axis, Layout, merged
from cusolvepy._runtime.devices import Place

# What can be read, in the order of convert.h. bfloat16, which NumPy lacks, comes next.
_OTHERS = ("i4", "i8", "?", "i1", "i2", "u1", "u2", "u4", "u8", "f2")
FORMATS: dict[DType, int] = {kind: code for code, kind in enumerate((*FLOATING, *map(np.dtype, _OTHERS)))}
BFLOAT16 = len(FORMATS)
_DOUBLE = FORMATS[np.dtype(float)]
# The positions of a view's items, rows and columns among axes that are sorted fastest first.
_VIEW_AXES = (2, 0, 1)


class Tables(NamedTuple):
    """Byte offsets by position along the first axis, on the host or the device.

    With `runs`, each position sums a run of `source`.
    """

    to: Any = None
    source: Any = None
    runs: Any = None


class Conversion(NamedTuple):
    """The layouts have one shape. `memory` is what is read, if that is ours."""

    place: Place
    memory: _core.Memory | None
    to: Layout
    to_format: int
    source: Layout
    source_format: int
    weights: Layout | None = None
    conjugate: bool = False
    mark: bool = False
    tables: Tables | None = None

    def run(self) -> None:
        if 0 in self.to.shape:
            return
        layouts = [self.to, self.source, *([self.weights] if self.weights else [])]
        steps = zip(*(layout.strides for layout in layouts), strict=True)
        axes = [Axis(*axis) for axis in zip(self.to.shape, steps, strict=True)]
        kept = [axes.pop(0)] if self.tables else []
        axes = merged(sorted(axes, key=_pace, reverse=True))
        axes += [Axis(1, (0,) * len(layouts))] * 3
        axes.sort(key=lambda axis: -axis.length)
        inner, outer = kept + axes[: 3 - len(kept)], axes[3 - len(kept) :]
        # A table of destinations scatters the writes, so its axis goes last.
        scattered = bool(self.tables and self.tables.to is not None)
        order = sorted(range(3), key=lambda k: (inner[k].length == 1, scattered and k == 0, _pace(inner[k])))
        chosen = [order[k] for k in _VIEW_AXES]
        shape = tuple(inner[k].length for k in chosen)
        for position in itertools.product(*(range(axis.length) for axis in outer)):
            views = [
                (
                    layout.address
                    + sum(i * axis.strides[n] for i, axis in zip(position, outer, strict=True)),
                    _DOUBLE if n else self.to_format,
                    shape,
                    tuple(inner[k].strides[n] for k in chosen),
                )
                for n, layout in enumerate(layouts)
            ]
            _core.convert(
                self.place,
                self.memory,
                views[0],
                views[1],
                self.source_format,
                views[2] if self.weights else None,
                self.conjugate,
                self.mark,
                chosen.index(0),
                *(self.tables or Tables()),
            )


def _pace(axis: Axis) -> tuple[int, ...]:
    return tuple(map(abs, axis.strides))
