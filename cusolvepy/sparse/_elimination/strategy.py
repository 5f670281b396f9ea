"""Which factorization a square matrix gets first, from its symmetry and its diagonal."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy._arrays import Array
from cusolvepy._gpu.selection import KeptTables
from cusolvepy._trouble import Indices, NotPositiveDefiniteError
from cusolvepy.sparse._arguments import read_choice, require_square
from cusolvepy.sparse._elimination.engine import Kind, Recipe, SquareTree
from cusolvepy.sparse._elimination.symmetry import Closure, Reflection, Survey, name_asymmetry, rounding_of
from cusolvepy.sparse._engine import Tree
from cusolvepy.sparse._entries import Entries
from cusolvepy.sparse._factors import Exponents
from cusolvepy.sparse._input import Canonical
from cusolvepy.sparse._structure import Structure

METHODS = ("auto", "cholesky", "ldl", "lu", "qr")
# "auto" leaves a matrix to LU if more of its entries than this lack a mirror image, however small they are.
_MOST_UNPAIRED = 1 / 8


class Request(NamedTuple):
    """What the caller asked for. `tolerance` is the least asymmetry to allow, whatever the dtype."""

    method: str
    triangle: str | None = None
    hermitian: bool | None = None
    tolerance: float = 0

    @classmethod
    def read(
        cls, method: str, triangle: str | None = None, hermitian: bool | None = None, tolerance: float = 0
    ) -> Request:
        read_choice("method", method, METHODS)
        if read_choice("triangle", triangle, (None, "lower", "upper")) and method not in ("cholesky", "ldl"):
            raise ValueError(f'triangle needs the method "cholesky" or "ldl", not {method!r}')
        if hermitian is not None and (triangle is None or method != "ldl"):
            raise ValueError('hermitian says how to mirror a triangle, so it needs one, and the method "ldl"')
        hermitian = True if triangle and method == "cholesky" else hermitian
        return cls(method, triangle, None if hermitian is None else bool(hermitian), tolerance)

    def tolerance_for(self, values: Array) -> float:
        return max(self.tolerance, rounding_of(values.dtype))

    def admits(self, survey: Survey) -> bool:
        return {"cholesky": survey.is_hermitian, "ldl": survey.is_mirrored}.get(self.method, True)


def symmetrized(exponents: Exponents) -> Exponents:
    """One scale for both sides, as good for a symmetric matrix (Duff and Pralet, SIMAX 27(2), 2005)."""
    mean = (exponents.rows + exponents.columns) // 2
    return Exponents(mean, mean)


def not_definite(column: int, where: str = "", indices: Indices = ()) -> NotPositiveDefiniteError:
    first = ", in the first" if indices and indices[0].size > 1 else ""
    message = f"the matrix{where} is not positive definite: column {column} has no positive pivot{first}"
    advice = 'ldl_factor serves an indefinite matrix, and on_singular="warn" a semidefinite one'
    return NotPositiveDefiniteError(f"{message}. {advice}", indices, column)


class Square:
    """The pattern that is factored. It keeps its trees, and of those with a matching the last."""

    def __init__(self, indptr: Array, indices: Array, ordering: str | ArrayLike) -> None:
        self.indptr, self.indices, self.ordering, self.n = indptr, indices, ordering, indptr.size - 1
        self._trees: dict[tuple[bool, bool], SquareTree] = {}

    def survey(self, values: Array, tolerance: float) -> Survey:
        return Survey.of(self.indptr, self.indices, values, tolerance)

    def entries(self, values: Array) -> Entries:
        return Entries.of(self.n, self.indptr, self.indices, values)

    def tree(self, symmetric: bool, matched: Array | None = None, order: Array | None = None) -> SquareTree:
        """With the elimination `order` of an earlier tree, it is that tree again."""
        if matched is not None and np.array_equal(matched, np.arange(self.n)):
            matched = None
        key = symmetric, matched is None
        tree = self._trees.get(key)
        if tree is None or not (matched is None or np.array_equal(matched, np.asarray(tree.matched))):
            ordering = self.ordering if order is None else order
            tree = self._trees[key] = SquareTree(self.indptr, self.indices, ordering, symmetric, matched)
        return tree

    @cached_property
    def qr_tree(self) -> Tree:
        return Tree(self.n, self.indptr, self.indices, self.ordering)

    def first_recipe(self, kind: Kind, values: Array, survey: Survey) -> Recipe:
        """Only a zero on the diagonal earns a matching (Duff and Koster, SIMAX 22(4), 2001)."""
        symmetric, transposes = kind is not Kind.LU, kind is Kind.LDL and survey.transposes
        if kind is Kind.CHOLESKY or survey.zero < 0:
            return Recipe(kind, self.tree(symmetric), transposes)
        matched, exponents = self.entries(values).heaviest_matching()
        exponents = symmetrized(exponents) if symmetric and exponents else exponents
        return Recipe(kind, self.tree(symmetric, matched), transposes, exponents)

    def refuse_asymmetry(self, method: str, values: Array, survey: Survey, where: str = "") -> ValueError:
        wanted, entry = "symmetric", survey.unhermitian
        if values.dtype.kind == "c" and method == "cholesky":
            wanted = "Hermitian"
        elif values.dtype.kind == "c":  # the symmetry that held the longer is the one that was meant
            wanted, entry = "Hermitian or symmetric", max(entry, survey.unsymmetric)
        cause = name_asymmetry(self.indptr, self.indices, values, entry)
        return ValueError(
            f"the matrix{where} is not {wanted}: {cause}. lu_factor serves that case, and "
            'cho_factor and ldl_factor take one half with triangle="lower" or "upper"'
        )


class Strategy(NamedTuple):
    """`lead` is the recipe that new values try first. `filler` takes those to the pattern of `square`."""

    request: Request
    filler: Closure | Reflection | None
    square: Square
    lead: Recipe

    def whole(self, data: Array, kept: KeptTables | None) -> Array:
        return data if self.filler is None else self.filler.whole(data, kept)


def make_filler(pattern: Canonical, request: Request, unites: bool) -> Closure | Reflection | None:
    if request.triangle:
        return Reflection(pattern, request.triangle, request.hermitian)
    return Closure(pattern) if unites else None


def make_square(structure: Structure, filler: Closure | Reflection | None) -> Square:
    whole = filler or structure.pattern
    return Square(whole.indptr, whole.indices, structure.ordering)


def _kind_for(method: str, survey: Survey, entries: int) -> Kind:
    if method != "auto":
        return Kind[method.upper()]
    if not survey.is_mirrored or survey.unpaired > _MOST_UNPAIRED * entries:
        return Kind.LU
    return Kind.CHOLESKY if survey.is_hermitian and survey.not_positive < 0 else Kind.LDL


class Sample:
    """One set of values on the host, looked over before anything is ordered."""

    def __init__(self, structure: Structure, data: Array, request: Request) -> None:
        require_square(structure.pattern.shape)
        self._structure, self._request = structure, request
        self._filler = make_filler(structure.pattern, request, unites=False)
        self._square = make_square(structure, self._filler)
        self.values = self._filler.whole(data) if self._filler else data
        self.survey = self._square.survey(self.values, request.tolerance_for(data))

    def require_fit(self, on_singular: str) -> None:
        """Refuses what the method is sure to."""
        method = self._request.method
        if not self._request.admits(self.survey):
            raise self._square.refuse_asymmetry(method, self.values, self.survey)
        if method == "cholesky" and on_singular == "raise" and self.survey.not_positive >= 0:
            raise not_definite(self.survey.not_positive)

    def strategy(self) -> Strategy:
        filler, square, values, survey = self._filler, self._square, self.values, self.survey
        kind = _kind_for(self._request.method, survey, values.size)
        if kind is not Kind.LU and (survey if survey.is_mirrored else square.survey(values, np.inf)).unpaired:
            filler = Closure(self._structure.pattern)
            square, values = make_square(self._structure, filler), filler.whole(values)
        return Strategy(self._request, filler, square, square.first_recipe(kind, values, survey))
