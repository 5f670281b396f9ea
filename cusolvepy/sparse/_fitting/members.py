"""The public members of the factor objects that speak of the matrix, rather than solve with it."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cusolvepy._arrays import Array, parse_trans, real_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._gpu.selection import Selection
from cusolvepy._results import SlogdetResult
from cusolvepy.sparse._analysis import Analyzed
from cusolvepy.sparse._elimination import invariants
from cusolvepy.sparse._elimination.problem import EliminationProblem
from cusolvepy.sparse._fitting import covariance, dependence, determinants, triangles
from cusolvepy.sparse._fitting.kept import kept
from cusolvepy.sparse._fitting.recurrence import Wanted
from cusolvepy.sparse._fitting.square_inverse import inverse_entries
from cusolvepy.sparse._held import HeldFactors, P
from cusolvepy.sparse._problem import Problem
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._structure import Structure, padded


class Inertia(NamedTuple):
    """How many eigenvalues have each sign: ints, or arrays for a stack."""

    positive: Any
    negative: Any
    zero: Any


def _beside_values(problem: Problem, results: Array) -> Array:
    """From one row for each item to the shape of the stack, and to the GPU if the values came from there."""
    if home_of(problem.data) and not home_of(results):
        results = np.asarray(results, like=home_of(problem.data))
    return results.reshape(*problem.stack, results.shape[-1])


def _one_or_all(problem: Problem, results: list[Any]) -> Any:
    return results if problem.stack else results[0]


def _plain_order(structure: Structure) -> Selection | None:
    """From the canonical entries, and a zero after them, to a plain array. None where they are one."""
    first = structure.first or structure.pattern
    slots, count = first.slots(), structure.pattern.indices.size
    if slots is None:
        raise ValueError(
            "values=True needs a matrix that was COO, or CSR or CSC with sorted indices and no duplicates: "
            "SciPy may reorder the data of any other"
        )
    entries = np.append(np.flatnonzero(structure.pattern.holds(first)), count)[slots]
    return None if np.array_equal(entries, np.arange(count)) else Selection(entries.size, entries)


class _SquareMembers(HeldFactors[P]):
    @property
    @abstractmethod
    def analysis(self) -> Analyzed: ...

    @abstractmethod
    def _eliminated(self, problem: P) -> EliminationProblem: ...

    def _current_with_structure(self) -> tuple[P, Structure]:
        with self._lock:
            return self._current(), self.analysis._structure

    def _inverse(self, problem: P, wanted: Wanted) -> Array:
        return _beside_values(problem, inverse_entries(self._eliminated(problem).square(), wanted))

    def _inverse_on_pattern(self, transposed: bool) -> Array:
        """In the order of the canonical pattern's entries."""
        problem, structure = self._current_with_structure()
        return self._inverse(problem, Wanted(structure.pattern.shape[0], structure.pattern, transposed))

    def _invertible(self) -> tuple[P, Structure]:
        problem, structure = self._current_with_structure()
        if problem.square() is None:
            raise ValueError(
                "an inverse needs a square matrix, factored with no damp and no tol: covariance_diagonal "
                "serves least squares"
            )
        return problem, structure

    @differentiable("sparse.Factors.inv_diagonal")
    def inv_diagonal(self) -> Array:
        """The diagonal of A⁻¹, of shape (n,) or for a stack (k, n), at the cost of a few factorizations.

        It is on the GPU if the values were. It is never a perturbed matrix's, which may take further
        factorizations or solves, or raise `LinAlgError`. A singular A raises `SingularMatrixError`, or gives
        NaN with `on_singular="nan"`. A `QR` runs an elimination for it, and must be square with no `damp` or
        `tol`.
        """
        problem, structure = self._invertible()
        return deliver(self._inverse(problem, Wanted(structure.pattern.shape[0])))

    @differentiable("sparse.Factors.selected_inv")
    def selected_inv(self, trans: str | int = "N", *, values: bool = False) -> Any:
        """op(A)⁻¹ on the stored pattern of A, as a CSR array, or for a stack a list of them.

        With `values=True` it is a plain array in the order of `A.data`, as `refactor` takes one, and is on
        the GPU if the values were. `trans="T"` gives the gradient of log det A. See `inv_diagonal`.
        """
        (problem, structure), code = self._invertible(), parse_trans(trans)
        pattern, site = structure.pattern, self._site
        order = kept(site, structure, "plain", lambda: _plain_order(structure)) if values else None
        found = self._inverse(problem, Wanted(pattern.shape[0], pattern, code != 0))
        found = found.conj() if code == 2 else found
        if values:
            return deliver(order.apply(padded(found), site.tables) if order else found)
        indptr = pattern.indptr.astype(sp.get_index_dtype(maxval=pattern.indices.size))
        matrices = [
            sp.csr_array((own, pattern.indices, indptr), shape=pattern.shape, copy=True)
            for own in np.atleast_2d(on_host(found))
        ]
        return _one_or_all(problem, matrices)

    @differentiable("sparse.Factors.slogdet")
    def slogdet(self) -> SlogdetResult:
        """The sign and the natural logarithm of each determinant, as `numpy.linalg.slogdet` gives them.

        They are those of a square A itself, without any damping, and never a perturbed matrix's. That may
        take further factorizations, or raise `LinAlgError`. A matrix whose zeros alone make it singular gives
        (0, -inf). Any other singular one raises `SingularMatrixError`, or gives NaN with `on_singular="nan"`.
        """
        problem = self._eliminated(self._current())
        signs, logarithms = (part.reshape(problem.stack) for part in invariants.slogdet(problem.square()))
        return SlogdetResult(
            signs.astype(problem.dtype)[()], logarithms.astype(real_dtype(problem.dtype))[()]
        )


class InverseMembers(_SquareMembers[EliminationProblem]):
    def _eliminated(self, problem: EliminationProblem) -> EliminationProblem:
        return problem

    @property
    def inertia(self) -> Inertia:
        """`(positive, negative, zero)`, the counts of a Hermitian A's eigenvalues.

        They are never a perturbed matrix's. Where rounding would decide them, that is a
        `SingularMatrixError`, so `zero` is 0. Any other reason why they cannot be had is a `LinAlgError`.
        """
        problem = self._current()
        negative = invariants.negative_eigenvalues(problem.square())
        counts = self._shape[-1] - negative, negative, 0 * negative
        return Inertia(*(counts if problem.stack else (int(count[0]) for count in counts)))


class TriangleMembers(HeldFactors[EliminationProblem]):
    @property
    def permutation(self) -> NDArray[np.int32]:
        """The p for which L Lᴴ = `A[p][:, p]`. Read-only."""
        return self._current().square().lead.tree.order

    @property
    @differentiable("sparse.Factors.L")
    def L(self) -> Any:
        """The lower triangular factor in A's units, as a new CSC array, or for a stack a list of them."""
        problem = self._current()
        return _one_or_all(problem, triangles.lower_factors(problem))

    @differentiable("sparse.Factors.solve_L")
    def solve_L(self, b: Any, trans: str | int = "N", *, vector: bool = False) -> Any:
        """The dense x with op(L) x = b, for a b as in `solve`. Neither is permuted.

        For a normal z, `x[p] = solve_L(z, "H")` has the covariance A⁻¹, and `solve_L(y[p])` whitens a y whose
        covariance is A.
        """
        problem = triangles.HalfProblem(self._current())
        return deliver(problem.solve(b, trans=parse_trans(trans), vector=vector).x)


class GramMembers(_SquareMembers[QRProblem]):
    def _eliminated(self, problem: QRProblem) -> EliminationProblem:
        rows, cols = problem.structure.pattern.shape
        if rows != cols:
            raise ValueError(f"A must be square, not of shape {(rows, cols)}: logdet_gram serves that case")
        return determinants.eliminated(problem, self._on_singular)

    @property
    def permutation(self) -> NDArray[np.int32]:
        """The order of the columns of `R`, which damping may change. Read-only."""
        return triangles.tree_of_r(self._current())[0].order

    @property
    @differentiable("sparse.Factors.R")
    def R(self) -> Any:
        """The upper triangular R whose RᴴR is `G[p][:, p]`, where G = AᴴA + damp² and p is `permutation`.

        It is a new CSR array in A's units, or for a stack a list of them, with no negative number on its
        diagonal. It has the fill of any dense rows, and raises `MemoryError` where that does not fit.
        """
        problem = self._current()
        return _one_or_all(problem, triangles.upper_factors(problem))

    @differentiable("sparse.Factors.covariance_diagonal")
    def covariance_diagonal(self) -> Array:
        """The diagonal of (AᴴA + damp²)⁻¹, of shape (n,) or for a stack (k, n): the variances of a fit whose
        errors have unit variance.

        It is real, and is on the GPU if the values were. A rank that is not full raises
        `SingularMatrixError`, which names the dependent columns.
        """
        problem = self._current()
        skipped = dependence.require_full_rank(problem, "there is no covariance", self._on_singular)
        return deliver(_beside_values(problem, covariance.covariance_diagonal(problem, skipped)))

    @differentiable("sparse.Factors.logdet_gram")
    def logdet_gram(self) -> Any:
        """The natural logarithm of det(AᴴA + damp²): a number, or an array for a stack.

        A rank that is not full raises `SingularMatrixError`, which names the dependent columns.
        """
        problem = self._current()
        skipped = dependence.require_full_rank(problem, "the Gram matrix is singular", self._on_singular)
        logarithms = determinants.logdet_gram(problem, skipped)
        return logarithms.astype(real_dtype(problem.dtype)).reshape(problem.stack)[()]

    @property
    def dependent_columns(self) -> Any:
        """The n - `rank` columns that depend on the others, ascending, or for a stack a list of such arrays.

        Without them A has the same range and full rank. Other choices may do as well.
        """
        problem = self._current()
        return _one_or_all(problem, dependence.dependent_columns(problem))

    @differentiable("sparse.Factors.null_space")
    def null_space(self) -> Any:
        """A sparse basis N with A N = 0, as a CSC array of shape (n, n - `rank`), or for a stack a list.

        It is not orthogonal: `N[dependent_columns]` is the identity, so each vector says how one of those
        columns is made from the independent ones. With damping, it is that of A over diag(damp).
        """
        problem = self._current()
        return _one_or_all(problem, dependence.null_spaces(problem))
