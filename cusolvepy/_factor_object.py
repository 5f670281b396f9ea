"""What all factor objects have in common."""

from __future__ import annotations

import os
import threading
import weakref
from abc import ABC, abstractmethod
from typing import Any, Self

from cusolvepy._arrays import DType
from cusolvepy._display import shape_text
from cusolvepy._runtime.devices import Place, name_of


class Lock:
    """A reentrant lock that a forked child finds free, though its holder stayed in the parent."""

    def __init__(self) -> None:
        self._own = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._own.acquire()

    def __exit__(self, *details: object) -> None:
        self._own.release()

    def renew_unless_ours(self) -> None:
        if self._own.acquire(blocking=False):
            self._own.release()
        else:
            self._own = threading.RLock()


def _free_locks() -> None:
    for lock in _locks:
        lock.renew_unless_ours()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_free_locks)


class FactorObject(ABC):
    _place: Place
    _shape: tuple[int, ...]
    _dtype: DType
    _source: Any = None  # see _autodiff

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def __copy__(self) -> Self: ...

    @abstractmethod
    def _require_open(self) -> None: ...

    @abstractmethod
    def _state_text(self) -> str:
        """The memory held, or why there is none."""

    @property
    def device(self) -> str:
        """Where the factors are: "cpu" or "cuda:N"."""
        return name_of(self._place)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        facts = f"of shape {self._shape}, {self._dtype}, on {self.device}, {self._state_text()}"
        return f"<{type(self).__name__} {facts}>"

    def _facts(self) -> dict[str, str]:
        return {
            "Device": self.device,
            "Shape": shape_text(self._shape),
            "Type": self._dtype.name,
            "Memory": self._state_text(),
        }
