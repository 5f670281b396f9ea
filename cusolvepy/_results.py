"""The results that dense and sparse calls share."""

from __future__ import annotations

from typing import NamedTuple

from cusolvepy._arrays import Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


SlogdetResult.__module__ = "cusolvepy"  # which pickles record
