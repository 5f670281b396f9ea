"""Running our code on JAX's arrays where they lie, at once or from within a compiled program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from cusolvepy._arguments import as_array
from cusolvepy._arrays import Array
from cusolvepy._gpu.array import DeviceArray, Home
from cusolvepy._gpu.exchange import deliver
from cusolvepy._gpu.layout import Layout
from cusolvepy._gpu.libraries import Library

# From arrays on the host or on a GPU to one in the same place.
Work = Callable[..., Array]
Runner = Callable[..., Any]

# Public calls on arrays of this library give our own arrays back.
_OURS = Library(lambda lent: lent._array)


def _in_library(array: Any, library: Library) -> Any:
    if not isinstance(array, DeviceArray):
        return array
    return DeviceArray(Home(array.home.place, library), array.owner, array.layout, array.dtype)


def run_now(work: Work, result: jax.ShapeDtypeStruct, first: Any, *others: Any) -> Any:
    """On the device of the first operand that is committed to one. Exceptions keep their classes."""
    operands = [jax.numpy.asarray(operand) for operand in (first, *others)]
    leader = next((operand for operand in operands if operand.committed), operands[0])
    device = min(leader.devices(), key=lambda device: device.id)
    arrays = [as_array(jax.device_put(operand, device), "an operand") for operand in operands]
    found = work(*(_in_library(array, _OURS) for array in arrays)).astype(result.dtype, copy=False)
    if isinstance(arrays[0], DeviceArray):
        found = deliver(_in_library(found, arrays[0].home.library))
    if leader.committed:
        return jax.device_put(found, device)
    with jax.default_device(device):
        return jax.numpy.asarray(found)


def _on_cpu(context: Any, buffers: Sequence[Any]) -> list[Any]:
    return [np.asarray(buffer) for buffer in buffers]


def _on_gpu(context: Any, buffers: Sequence[Any]) -> list[Any]:
    """Once XLA's stream has done with them. The first, which is never empty, tells the device of all."""
    first = {**buffers[0].__cuda_array_interface__, "stream": context.stream}
    home = Home(as_array(SimpleNamespace(__cuda_array_interface__=first), "x").home.place, _OURS)

    def view(buffer: Any) -> DeviceArray:
        address, dtype = buffer.__cuda_array_interface__["data"][0] or 0, buffer.dtype
        return DeviceArray(home, buffer, Layout.packed(address, tuple(buffer.shape), dtype.itemsize), dtype)

    return [view(buffer) for buffer in buffers]


def run_compiled(platform: str, work: Work, result: jax.ShapeDtypeStruct, *operands: Any) -> Any:
    """Whenever the program comes here. Of an exception, only the text gets out."""
    views = _on_cpu if platform == "cpu" else _on_gpu

    def callback(context: Any, *buffers: Any) -> None:
        out, *arrays = views(context, buffers)
        out[...] = work(*arrays)

    return buffer_callback(callback, result)(*operands)
