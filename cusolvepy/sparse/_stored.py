"""What an `Analysis` holds, to and from the plain arrays that it pickles."""

from __future__ import annotations

from typing import Any

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy.sparse._arguments import read_choice
from cusolvepy.sparse._elimination.engine import Kind, Lift, Recipe
from cusolvepy.sparse._elimination.strategy import Request, Strategy, make_filler, make_square
from cusolvepy.sparse._elimination.symmetry import Closure
from cusolvepy.sparse._factors import MOST_EXPONENT, Exponents
from cusolvepy.sparse._input import from_pattern
from cusolvepy.sparse._structure import Structure


def _elimination_fields(strategy: Strategy) -> dict[str, Any]:
    lead = strategy.lead
    return {
        **strategy.request._asdict(),
        "united": isinstance(strategy.filler, Closure),
        "kind": lead.kind.name.lower(),
        "matched": lead.tree.matched,
        "transposes": lead.transposes,
        "exponents": lead.exponents and np.array(lead.exponents),
        "lift": lead.lift.name.lower(),
    }


def _integers(given: Any, shape: tuple[int, ...], least: int, most: int, name: str) -> Array:
    array = np.asarray(given)
    if array.shape != shape or array.dtype.kind not in "iu" or ((array < least) | (array > most)).any():
        raise ValueError(f"the stored {name} do not fit the stored pattern")
    return np.ascontiguousarray(array, np.int32)


def _strategy_from(structure: Structure, order: Array, fields: dict[str, Any]) -> Strategy:
    hermitian = fields["hermitian"] if fields["method"] == "ldl" else None
    request = Request.read(fields["method"], fields["triangle"], hermitian, float(fields["tolerance"]))
    kind = Kind[read_choice("kind", fields["kind"], ("cholesky", "ldl", "lu")).upper()]
    lift = Lift[read_choice("lift", fields["lift"], ("usual", "fine", "coarse")).upper()]
    n, matched, exponents = structure.pattern.shape[0], fields["matched"], fields["exponents"]
    if structure.pattern.shape != (n, n):
        raise ValueError(f"the stored pattern, of shape {structure.pattern.shape}, is not square")
    filler = make_filler(structure.pattern, request, fields["united"])
    square = make_square(structure, filler)
    if kind is not Kind.LU and square.survey(np.zeros(square.indices.size), 0).unpaired:
        raise ValueError("the stored pattern is not symmetric")
    if matched is not None:
        matched = _integers(matched, (n,), 0, n - 1, "matched rows")
        if np.bincount(matched).max(initial=0) > 1:
            raise ValueError("the stored matched rows are not a permutation")
    if exponents is not None:
        exponents = Exponents(*_integers(exponents, (2, n), -MOST_EXPONENT, MOST_EXPONENT, "exponents"))
    tree = square.tree(kind is not Kind.LU, matched, order)
    return Strategy(request, filler, square, Recipe(kind, tree, bool(fields["transposes"]), exponents, lift))


def fields_of(structure: Structure, strategy: Strategy | None) -> dict[str, Any]:
    pattern, first = structure.pattern, structure.first
    slots = (first or pattern).slots()
    if first is not None and slots is not None:
        slots[slots >= 0] = np.flatnonzero(pattern.holds(first))[slots[slots >= 0]]
    return {
        "shape": pattern.shape,
        "indptr": pattern.indptr,
        "indices": pattern.indices,
        "permutation": (strategy.lead.tree if strategy else structure.tree).elimination_order(),
        "ordering": structure.ordering,
        "slots": slots,
        "dense": structure.dense,
        "elimination": strategy and _elimination_fields(strategy),
    }


def analysis_from(fields: dict[str, Any]) -> tuple[Structure, Strategy | None]:
    pattern = from_pattern(fields["shape"], fields["indptr"], fields["indices"])
    first = None if fields["slots"] is None else pattern.with_slots(fields["slots"])
    if first is not None and first.indices.size == pattern.indices.size:
        pattern, first = first, None
    order, elimination = np.asarray(fields["permutation"]), fields["elimination"]
    structure = Structure(
        pattern,
        fields["ordering"],
        dense=fields["dense"],
        first=first,
        elimination_order=None if elimination else order,
    )
    return structure, _strategy_from(structure, order, elimination) if elimination else None
