"""The handles of the low-level layer."""

from __future__ import annotations

from typing import ClassVar, NoReturn, Self

from cusolvepy import _core
from cusolvepy._runtime import devices


class _Handle:
    """Belongs to the GPU that was current when it was made. It frees itself, and is a context manager."""

    _KIND: ClassVar[int]
    _MAKER: ClassVar[str]

    def __init__(self, *, device: str | None = None) -> None:
        self._native = _core.Handle(devices.choose_gpu(device or "cuda", self._MAKER), self._KIND)

    @classmethod
    def _of(cls, value: object, name: str) -> Self:
        if not isinstance(value, cls):
            given = f"one from {value._MAKER}()" if isinstance(value, _Handle) else type(value).__name__
            raise TypeError(f"{name} must come from {cls._MAKER}(), not {given}")
        if value._native.closed:
            raise ValueError(f"{name} has been destroyed")
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._native.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a handle cannot be pickled or copied: call {self._MAKER}() again")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{', destroyed' * self._native.closed}>"


class CusolverDnHandle(_Handle):
    """What `cusolverDnCreate` returns."""

    __module__ = "cusolvepy.cusolver"
    _KIND, _MAKER = 0, "cusolverDnCreate"
    _stream: tuple[int, object] = (0, None)  # the address, and the object that keeps it alive


class CusolverSpHandle(_Handle):
    """What `cusolverSpCreate` returns."""

    __module__ = "cusolvepy.cusolver"
    _KIND, _MAKER = 1, "cusolverSpCreate"


class CusparseHandle(_Handle):
    """What `cusparseCreate` returns."""

    __module__ = "cusolvepy.cusolver"
    _KIND, _MAKER = 2, "cusparseCreate"


class CusparseMatDescr(_Handle):
    """What `cusparseCreateMatDescr` returns."""

    __module__ = "cusolvepy.cusolver"
    _KIND, _MAKER = 3, "cusparseCreateMatDescr"
