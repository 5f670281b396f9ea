"""A fixed choice along the last axis, made over and over, of arrays on the host or a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array
from cusolvepy._gpu.array import DeviceArray
from cusolvepy._gpu.conversion import Tables


@dataclass(frozen=True, eq=False)
class Selection:
    """Takes `count` values, and then sums the runs of them that begin at `first`, if that is given."""

    count: int
    source: Array | None = None  # None for the first values, in their order
    first: Array | None = None

    def apply(self, values: Array, kept: KeptTables | None = None) -> Array:
        """A new array in C order."""
        if isinstance(values, DeviceArray) and (self.source is not None or self.first is not None):
            return values.take(*self._tables_for(values, {} if kept is None else kept.setdefault(self, {})))
        if values.ndim == 1 and isinstance(values, np.ndarray):
            result = np.empty(self.count, values.dtype)
            _core.gather(result, np.ascontiguousarray(values), self.source)
        elif self.source is None:
            result = values[..., : self.count].copy()
        else:
            result = np.take(values, self.source, axis=-1)
        if self.first is None:
            return result
        with np.errstate(all="ignore"):  # whoever uses the values checks that they are finite
            return np.ascontiguousarray(np.add.reduceat(result, self.first, axis=-1))

    def _tables_for(self, values: DeviceArray, by_stride: dict[int, Tables]) -> tuple[int, Tables]:
        stride, home = values.strides[-1], values.home
        if stride not in by_stride:
            source = np.arange(self.count) if self.source is None else self.source.astype(np.int64)
            runs = None if self.first is None else home.asarray(np.append(self.first, self.count), np.int64)
            by_stride[stride] = Tables(source=home.asarray(source * stride), runs=runs)
        return self.count if self.first is None else self.first.size, by_stride[stride]


# The tables of selections on one GPU, by the stride of the values.
KeptTables = WeakKeyDictionary[Selection, dict[int, Tables]]
