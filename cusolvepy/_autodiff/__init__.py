"""Hands a public call to the rules of PyTorch or JAX when an argument is one that the library follows.

A library's rules are a module here, imported when one of its arrays first appears, with two names:

- `follows(value)` says whether this array, of that library, needs the rules.
- `RULES` has, by the name of each call, a function of the plain call and then of its arguments. The one
  named "*", if there is one, serves all other calls.

A call with no rule runs plainly, where `as_array` refuses whatever would lose a derivative. A factor object
that a rule made has a `_source`, whose class belongs to that library's modules here, and so is followed too.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_PLAIN = frozenset((np.ndarray, str, bool, int, float, type(None)))
_PREFIXES = {
    "torch_rules": ("torch.", f"{__name__}.torch_"),
    "jax_rules": ("jax.", "jaxlib.", f"{__name__}.jax_"),
}


@functools.lru_cache(maxsize=256)
def _rules_of(kind: type) -> Any:
    for name, prefixes in _PREFIXES.items():
        if any(f"{base.__module__}.".startswith(prefixes) for base in kind.__mro__):
            return importlib.import_module(f"{__name__}.{name}")
    return None


def _rule_for(name: str, values: Iterable[Any]) -> Callable[..., Any] | None:
    for given in values:
        kind = type(given)
        if kind in _PLAIN:
            continue
        if (kind is tuple or kind is list) and len(given) == 2:  # SciPy's pairs, such as (c, lower)
            given = given[0]
        value: Any = getattr(given, "_source", given)
        rules = _rules_of(value.__class__)
        if rules and rules.follows(value) and (rule := rules.RULES.get(name) or rules.RULES.get("*")):
            return cast(Callable[..., Any], rule)
    return None


def differentiable(name: str) -> Callable[[F], F]:
    """Decorates a public function or method, which the rules know by `name`."""
    loaded = sys.modules

    def decorate(plain: F) -> F:
        @functools.wraps(plain)
        def call(*args: Any, **options: Any) -> Any:
            if "torch._dynamo" in loaded and loaded["torch"].compiler.is_dynamo_compiling():
                return loaded["torch"].compiler.disable(call)(*args, **options)  # it would trace our NumPy
            if ("torch" in loaded or "jax" in loaded) and (
                rule := _rule_for(name, (*args, *options.values()) if options else args)
            ):
                return rule(plain, *args, **options)
            return plain(*args, **options)

        return cast(F, call)

    return decorate
