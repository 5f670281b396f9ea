"""The public objects: the analysis of a pattern, and a factorization."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cusolvepy import _core
from cusolvepy._arguments import place_for
from cusolvepy._arrays import CODES, Array, parse_trans, working_dtype
from cusolvepy._display import card, shape_text, size_text
from cusolvepy._factor_object import FactorObject, Lock
from cusolvepy._gpu.array import Home, home_of, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._pickling import opened, sealed
from cusolvepy._runtime.devices import Place, choose
from cusolvepy.sparse._arguments import read_damp, read_tol, require_finite
from cusolvepy.sparse._engine import Site, Tree
from cusolvepy.sparse._problem import Problem
from cusolvepy.sparse._stored import fields_of, structure_from
from cusolvepy.sparse._structure import Form, Structure

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

# Seconds, fitted to the public test matrices on an H200 and 16 Xeon cores; an entry is one of Q or R.
# benchmarks/sparse.py --break-even measures both sides.
_CPU_PER_FLOP, _CPU_PER_ENTRY, _CPU_PER_ENTRY_SOLVED = 3e-11, 1.2e-8, 3e-9
_GPU_FIXED, _GPU_PER_TICK = 1e-3, 1.2e-5


def _gpu_is_faster(form: Form, data: Array, solves: int) -> bool:
    tree, plan = form.tree, form.tree.usable_plan(form.damp is not None)
    per_entry = _CPU_PER_ENTRY + _CPU_PER_ENTRY_SOLVED * solves
    one = _CPU_PER_FLOP * plan.flops + per_entry * (plan.q_entries + tree.nnz_r)
    cpu = one * (len(data) if data.ndim == 2 else 1) * (3 if data.dtype.kind == "c" else 1)
    return cpu > _GPU_FIXED + _GPU_PER_TICK * plan.ticks


def _fill(tree: Tree) -> dict[str, str]:
    entries = tree.indices.size
    ratio = f", {tree.nnz_r / entries:.1f} times A's" if entries else ""
    return {"Entries in A": f"{entries:,}", "Fill": f"{tree.nnz_r:,} entries in R{ratio}"}


class LstsqResult(NamedTuple):
    """`residual_norm` is ‖b - Ax‖₂ for each column of b, without the damping term."""

    x: NDArray[Any]
    residual_norm: Any
    rank: Any


LstsqResult.__module__ = "cusolvepy.sparse"  # which pickles record


class Analysis:
    """The ordering and the fronts of a pattern, from `analyze`. It holds no values and nothing on a GPU."""

    __module__ = "cusolvepy.sparse"

    def __init__(self, structure: Structure) -> None:
        self._structure = structure

    @property
    def shape(self) -> tuple[int, int]:
        return self._structure.pattern.shape

    @property
    def nnz_r(self) -> int:
        """The entries of R that are stored, with the padding of merged fronts."""
        return self._structure.tree.nnz_r

    @property
    def flops(self) -> float:
        """The real arithmetic of a factorization. A complex one takes four times as much."""
        return self._structure.tree.usable_plan(False).flops

    @property
    def permutation(self) -> NDArray[np.int32]:
        """The p for which `A[:, p]` is factored, or `A[p]` for a wide A. Read-only."""
        return self._structure.tree.order

    def memory(self, dtype: DTypeLike = np.float64) -> int:
        """The peak bytes of device memory to factor one matrix of full rank and solve for one vector."""
        plan = self._structure.tree.usable_plan(False)
        return plan.native.memory(CODES[working_dtype(np.dtype(dtype))])

    def factor(
        self,
        values: Any,
        *,
        damp: ArrayLike | None = None,
        tol: float | None = None,
        device: str | None = None,
    ) -> QR:
        """Factors a sparse matrix within the pattern, an array ordered as `A.data`, or a stack (k, nnz)."""
        data = self._structure.read(values, reanalyze=False)[1]
        return QR(self, data, read_damp(damp, self.shape[1]), read_tol(tol), device, home_of(data))

    def __getstate__(self) -> dict[str, Any]:
        return sealed(**fields_of(self._structure))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._structure = structure_from(opened(state, self))

    def __repr__(self) -> str:
        return f"<Analysis of shape {self.shape}, {self.nnz_r:,} entries in R>"

    def _repr_html_(self) -> str:
        tree = self._structure.tree
        facts = {"Shape": shape_text(self.shape), **_fill(tree), "Work": f"{self.flops:.2g} flops"}
        facts["Memory"] = f"{size_text(self.memory())} to factor in float64"
        return card("Analysis", facts, tree.picture())


class QR(FactorObject):
    """A sparse QR factorization, or a stack of them, from `qr_factor` or `Analysis.factor`.

    The factors stay on the device until `close`. Threads may share the object.
    """

    __module__ = "cusolvepy.sparse"

    def __init__(
        self,
        analysis: Analysis,
        data: Array,
        damp: Array | None,
        tol: float | None,
        device: str | None,
        home: Home | None,
        solves: int = 1,
    ) -> None:
        place = place_for(home, device, _gpu_is_faster(analysis._structure.form(damp), data, solves))
        self._start(place, analysis, data, damp, tol)

    def _start(
        self, place: Place, analysis: Analysis, data: Array, damp: Array | None, tol: float | None
    ) -> None:
        self._place = place[0], _core.visit(place)  # the current device may change
        self._tol, self._closed = tol, False
        self._lock = Lock()
        self._site = Site(self._place)
        self._factor(analysis, data, damp)

    def _factor(self, analysis: Analysis, data: Array, damp: Array | None) -> None:
        self._problem: Problem | None = None  # its memory serves the new factors
        self._analysis, self._damp = analysis, damp
        self._shape, self._dtype = (*data.shape[:-1], *analysis.shape), data.dtype
        self._problem = Problem(analysis._structure, self._site, data, damp, self._tol)

    def _require_open(self) -> None:
        if self._closed:
            raise ValueError("the QR factorization is closed")

    def _current(self) -> Problem:
        with self._lock:
            self._require_open()
            if self._problem is None:
                raise ValueError("the last refactor failed, so there are no factors: call refactor again")
            return self._problem

    @property
    def analysis(self) -> Analysis:
        return self._analysis

    @property
    def nbytes(self) -> int:
        """The memory held on the device."""
        problem = self._problem
        return 0 if problem is None else problem.nbytes

    @property
    def rank(self) -> Any:
        """The numerical rank: an int, or an array for a stack. With damping, that of A over diag(damp)."""
        ranks = self._current().ranks(warn=True)
        return ranks if ranks.ndim else int(ranks)

    def solve(self, b: Any, trans: str | int = "N", *, vector: bool = False) -> NDArray[Any]:
        """The solution, the least-squares solution or the shortest solution, as the shape of op(A) asks.

        Raises `SingularMatrixError` where the rank is not full.
        """
        return deliver(self._current().solve(b, trans=parse_trans(trans), vector=vector).x)

    def lstsq(self, b: Any, *, min_norm: bool = True, vector: bool = False) -> LstsqResult:
        """The least-squares solution for any rank: the shortest one, or else a cheaper one."""
        problem = self._current()
        x, residual_norm = problem.solve(b, vector=vector, min_norm=bool(min_norm))
        ranks = problem.ranks(warn=False, like=x.dtype)
        return LstsqResult(deliver(x), residual_norm, ranks if ranks.ndim else int(ranks))

    def refactor(self, values: Any, *, damp: ArrayLike | None = None, reanalyze: bool = True) -> None:
        """Factors new values, given as to `Analysis.factor`. The damping stays unless `damp` is given.

        Entries outside the pattern lead to an analysis of the union, or with `reanalyze=False` to an error.
        """
        with self._lock:
            self._require_open()
            analysis = self._analysis
            damping = self._damp if damp is None else read_damp(damp, analysis.shape[1])
            structure, data = analysis._structure.read(values, reanalyze=reanalyze, site=self._site)
            self._factor(analysis if structure is analysis._structure else Analysis(structure), data, damping)

    def aslinearoperator(self) -> LinearOperator[Any]:
        """`solve` as a SciPy operator: the inverse, or the pseudo-inverse. It follows later refactors."""
        from cusolvepy._operator import Inverse

        self._require_open()
        return Inverse(self)

    def close(self) -> None:
        """Frees the factors, once the solves that are running have ended."""
        with self._lock:
            self._closed, self._problem, self._site = True, None, Site(self._place)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            values = on_host(self._current().data)
            options = {"damp": self._damp, "tol": self._tol, "on_gpu": self.device != "cpu"}
            return sealed(analysis=self._analysis, values=values, **options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = opened(state, self)
        analysis, values = fields["analysis"], require_finite(np.array(fields["values"]), "values")
        damp, tol = read_damp(fields["damp"], analysis.shape[1]), read_tol(fields["tol"])
        if values.shape[-1:] != analysis._structure.pattern.indices.shape:
            raise ValueError(f"the stored values, of shape {values.shape}, do not fit the stored pattern")
        values = values.astype(working_dtype(values.dtype), copy=False)
        self._start(choose(None, fields["on_gpu"]), analysis, values, damp, tol)

    def __copy__(self) -> Self:
        """Factors never change, so a copy shares them until either is refactored or closed."""
        twin = object.__new__(type(self))
        with self._lock:
            self._require_open()
            vars(twin).update(vars(self), _lock=Lock())
        return twin

    def _state_text(self) -> str:
        if self._problem is None:
            return "closed" if self._closed else "no factors"
        return size_text(self.nbytes)

    def _repr_html_(self) -> str:
        problem = self._problem
        if problem is None:
            return card("QR", self._facts())
        ranks = np.unique(problem.ranks(warn=False))
        facts = self._facts()  # after the rank, which may take memory
        facts["Rank"] = " to ".join(f"{rank:,}" for rank in (ranks[[0, -1]] if ranks.size > 1 else ranks))
        return card("QR", facts | _fill(problem.tree), problem.tree.picture())
