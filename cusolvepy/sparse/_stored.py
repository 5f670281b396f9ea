"""A `Structure` to and from the plain arrays that an `Analysis` pickles."""

from __future__ import annotations

from typing import Any

import numpy as np

from cusolvepy.sparse._input import from_pattern
from cusolvepy.sparse._structure import Structure


def fields_of(structure: Structure) -> dict[str, Any]:
    pattern, first = structure.pattern, structure.first
    slots = (first or pattern).slots()
    if first is not None and slots is not None:
        slots[slots >= 0] = np.flatnonzero(pattern.holds(first))[slots[slots >= 0]]
    return {
        "shape": pattern.shape,
        "indptr": pattern.indptr,
        "indices": pattern.indices,
        "permutation": structure.tree.elimination_order(),
        "ordering": structure.ordering,
        "slots": slots,
        "dense": structure.dense,
    }


def structure_from(fields: dict[str, Any]) -> Structure:
    pattern = from_pattern(fields["shape"], fields["indptr"], fields["indices"])
    first = None if fields["slots"] is None else pattern.with_slots(fields["slots"])
    if first is not None and first.indices.size == pattern.indices.size:
        pattern, first = first, None
    return Structure(
        pattern,
        fields["ordering"],
        dense=fields["dense"],
        first=first,
        elimination_order=np.asarray(fields["permutation"]),
    )
