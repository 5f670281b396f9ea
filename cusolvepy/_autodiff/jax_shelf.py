"""Factors that wait between the solves of a JAX program, above all from its forward to its backward pass.

XLA passes only arrays and never says when one dies, so nothing in a program can own factors. It carries the
values and a ticket instead. The factors lie here under that ticket, and are made again if they have gone. So
what is kept decides the speed and the memory, and never the result.
"""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from cusolvepy._factor_object import Lock
from cusolvepy._runtime.devices import CACHES, memory_info

_FIRST_DEPTH = 32
_SHARE_OF_DEVICE = 1 / 8  # as for the pool


class Pass(enum.Enum):
    FORWARD = enum.auto()
    TANGENT = enum.auto()
    BACKWARD = enum.auto()


@dataclass
class _Entry:
    factors: Any
    claims: int = 0  # the solves that are still to come, as far as is known


class Shelf:
    """Those of one call in a program, which a loop may run many times before any gradient is due.

    A backward pass may never come, so at most `_depth` wait. That grows when one comes and finds too few.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._depth, self._has_gone_back, self._lock = _FIRST_DEPTH, False, Lock()
        _shelves.add(self)

    def take(self, ticket: Hashable, make: Callable[[], Any], during: Pass, claims: int) -> Any:
        """The factors for one solve, which announces so many `claims` on them, or settles one with -1."""
        with self._lock:
            entry = self._entries.get(ticket)
            if entry is None:
                self._make_room(during)
            self._has_gone_back |= during is Pass.BACKWARD
        entry = entry or _Entry(_made(make))
        with self._lock:
            entry.claims += claims
            if ticket not in self._entries:
                self._entries[ticket] = entry
                self._trim(entry.factors)
        return entry.factors

    def _make_room(self, during: Pass) -> None:
        self._depth += during is Pass.BACKWARD
        is_next_step = self._has_gone_back and during is Pass.FORWARD
        self._has_gone_back = False
        self._entries = {
            ticket: entry for ticket, entry in self._entries.items() if entry.claims > 0 and not is_next_step
        }

    def _trim(self, newest: Any) -> None:
        """The oldest go, since a backward pass starts from the newest."""
        most = self._depth
        if len(self._entries) > 1 and newest and newest.nbytes:
            most = min(most, int(memory_info(newest.device).total * _SHARE_OF_DEVICE) // newest.nbytes)
        while len(self._entries) > max(most, 1):
            del self._entries[next(iter(self._entries))]

    def clear(self) -> None:
        with self._lock:
            self._entries = {}


def _made(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except MemoryError:
        _clear_all()
    return make()


def _clear_all() -> None:
    for shelf in list(_shelves):
        shelf.clear()


_shelves: weakref.WeakSet[Shelf] = weakref.WeakSet()
CACHES.append(_clear_all)
