"""What every sparse factor object is: values on a device, which a `refactor` replaces under a lock."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import scipy.sparse as sp
from numpy.typing import ArrayLike

from cusolvepy._arrays import Array, parse_trans
from cusolvepy._autodiff import differentiable
from cusolvepy._display import size_text
from cusolvepy._factor_object import FactorObject, Lock
from cusolvepy._gpu.exchange import deliver
from cusolvepy.sparse._condition import estimate_rcond
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._fitting.kept import kept_bytes
from cusolvepy.sparse._formats import as_scipy, is_sparse
from cusolvepy.sparse._problem import Problem
from cusolvepy.sparse._sparse_sides import in_kind, solve_sparse

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

P = TypeVar("P", bound=Problem)


class HeldFactors(FactorObject, Generic[P]):
    _problem: P | None

    def _start(self, site: Site, on_singular: str) -> None:
        self._place, self._site, self._on_singular = site.place, site, on_singular
        self._closed, self._lock = False, Lock()
        self._refactors = [0]  # a count that a compiled function can watch after the object has gone

    def _vacate(self, data: Array, shape: tuple[int, int]) -> None:
        """Before new values are factored, so that the old factors' memory serves them."""
        self._problem = self._source = None
        self._refactors[0] += 1
        self._shape, self._dtype = (*data.shape[:-1], *shape), data.dtype

    def _install(self, problem: P) -> None:
        self._problem = problem
        if self._on_singular == "warn" and (solver := problem.square()):
            solver.warn_of_conditioning()

    def _require_open(self) -> None:
        if self._closed:
            raise ValueError(f"the {type(self).__name__} factorization is closed")

    def _current(self) -> P:
        with self._lock:
            self._require_open()
            if self._problem is None and self._source is not None:
                raise TypeError("these factors are of values that JAX traces, and can only solve")
            if self._problem is None:
                raise ValueError("the last refactor failed, so there are no factors: call refactor again")
            return self._problem

    @property
    @abstractmethod
    def method(self) -> str: ...

    @property
    def nbytes(self) -> int:
        """The memory held on the device."""
        problem = self._problem
        return 0 if problem is None else problem.nbytes + kept_bytes(self._site)

    @overload
    def solve(self, b: sp.sparray | sp.spmatrix, trans: str | int = ..., *, vector: bool = ...) -> Any: ...
    @overload
    def solve(self, b: ArrayLike, trans: str | int = ..., *, vector: bool = ...) -> Array: ...
    @overload
    def solve(self, b: object, trans: str | int = ..., *, vector: bool = ...) -> Any: ...
    @differentiable("sparse.Factors.solve")
    def solve(self, b: Any, trans: str | int = "N", *, vector: bool = False) -> Any:
        """The x with op(A) x = b, where `trans` is "N", "T" or "H". With a `QR` of another shape it is the
        least-squares solution or the shortest solution, as the shape of op(A) asks.

        b is a vector only when it is 1-D, and `vector=True` reads it as a stack of vectors. A sparse b gives
        a sparse x, for one square matrix with no `damp` or `tol`. Raises `SingularMatrixError` where the rank
        is not full, unless the factors were made with another `on_singular`.
        """
        problem, code, b = self._current(), parse_trans(trans), as_scipy(b)
        solver = problem.square() if is_sparse(b) and not problem.stack else None
        if solver is None or (vector and b.ndim > 1) or b.ndim > 2:
            return deliver(problem.solve(b, trans=code, vector=vector).x)
        problem.require_rows(b, code)
        matrix = solver.entries(0).sparse()
        if code:
            matrix = (matrix.conj() if code == 2 else matrix).T.tocsr()
        is_regular = not solver.is_singular()[0]
        x = solve_sparse(lambda sides: problem.solve(sides, trans=code).x, b, matrix, is_regular)
        return in_kind(x, b)

    def rcond(self) -> Any:
        """An estimate of 1 / (‖A‖₁‖A⁻¹‖₁) for each square matrix, and 0 for a singular one.

        It is in the caller's units, so it can be tiny for a matrix that is only badly scaled. It costs a few
        solves, and is seldom over three times too large.
        """
        problem = self._current()
        solver = problem.square()
        if solver is None:
            raise ValueError("a condition number needs a square matrix, factored with no damp and no tol")
        return estimate_rcond(solver, self._shape[-1]).reshape(problem.stack)[()]

    def aslinearoperator(self) -> LinearOperator[Any]:
        """`solve` as a SciPy operator: the inverse, or the pseudo-inverse. It follows later refactors."""
        from cusolvepy._operator import Inverse

        self._require_open()
        return Inverse(self)

    def close(self) -> None:
        """Frees the factors, once the solves that are running have ended."""
        with self._lock:
            self._closed, self._problem, self._site = True, None, Site(self._place)
            self._source = None

    def __copy__(self) -> Self:
        """Factors never change, so a copy shares them until either is refactored or closed."""
        twin = object.__new__(type(self))
        with self._lock:
            self._require_open()
            vars(twin).update(vars(self), _lock=Lock(), _refactors=[0])
        return twin

    def _state_text(self) -> str:
        if self._problem is None:
            return "closed" if self._closed else "no factors"
        return size_text(self.nbytes)
