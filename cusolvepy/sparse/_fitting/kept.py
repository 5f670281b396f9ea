"""What these calls make once and use again: tables for a plan, and other factors of the same values."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from cusolvepy.sparse._engine import Site

T = TypeVar("T")

_kept: WeakKeyDictionary[Site, WeakKeyDictionary[Any, dict[Hashable, Any]]] = WeakKeyDictionary()


def kept(site: Site, source: object, name: Hashable, make: Callable[[], T]) -> T:
    """What `make` gave, for as long as both the site and the source live. It must refer to neither."""
    own = _kept.setdefault(site, WeakKeyDictionary()).setdefault(source, {})
    found: T = own[name] if name in own else own.setdefault(name, make())
    return found


def kept_bytes(site: Site) -> int:
    """Of the parts that have an `nbytes`, which is what they hold on the device."""
    sources = list(_kept.get(site, {}).values())
    return sum(getattr(part, "nbytes", 0) for own in sources for part in list(own.values()))
