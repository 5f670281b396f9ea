"""The calls that JAX can differentiate."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

RULES: dict[str, Callable[..., Any]] = {}


def follows(value: Any) -> bool:
    return False
