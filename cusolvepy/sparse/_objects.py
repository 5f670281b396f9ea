"""The public objects: the analysis of a pattern, and the factorizations."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cusolvepy._arguments import place_for
from cusolvepy._arrays import Array, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._display import card
from cusolvepy._gpu.array import on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._pickling import opened, sealed
from cusolvepy._runtime.devices import choose
from cusolvepy.sparse._analysis import Analyzed, fill_facts, site_at, site_for
from cusolvepy.sparse._arguments import read_damp, read_on_singular, read_tol, read_values, require_finite
from cusolvepy.sparse._elimination.problem import EliminationProblem
from cusolvepy.sparse._engine import Site
from cusolvepy.sparse._fitting.members import GramMembers, Inertia, InverseMembers, TriangleMembers
from cusolvepy.sparse._formats import home_of_values
from cusolvepy.sparse._qr_problem import QRProblem
from cusolvepy.sparse._structure import stacked_for


class LstsqResult(NamedTuple):
    """`residual_norm` is ‖b - Ax‖₂ for each column of b, without the damping term."""

    x: NDArray[Any]
    residual_norm: Any
    rank: Any


class Analysis(Analyzed):
    """The ordering and the fronts of a pattern, from `analyze`. It holds no values.

    Its figures are those of the factorization that is tried first.
    """

    @differentiable("sparse.Analysis.factor")
    def factor(
        self,
        values: Any,
        *,
        damp: ArrayLike | None = None,
        tol: float | None = None,
        on_singular: str = "raise",
        device: str | None = None,
    ) -> Any:
        """Factors a sparse matrix within the pattern, an array ordered as `A.data`, or a stack (k, nnz).

        The result is a `QR`, `Cholesky`, `LDL` or `LU`, or for the method "auto" a `Factorization`. `damp`
        and `tol` are for QR alone. See `factor` for `on_singular`.
        """
        if self._strategy and (damp is not None or tol is not None):
            raise ValueError('damp and tol need an analysis with method="qr"')
        damping, tolerance, leniency = (
            read_damp(damp, self.shape[1]),
            read_tol(tol),
            read_on_singular(on_singular),
        )
        values = read_values(values)
        home = home_of_values(values)
        site = home and site_at(place_for(home, device, True))
        data = self._structure.read(values, reanalyze=False, site=site)[1]
        site = site or site_for(self, data, device, None, damping)
        if self._strategy:
            return eliminate(self, site, data, leniency)
        return QR(self, site, data, damping, tolerance, leniency)


def _loaded(fields: dict[str, Any]) -> tuple[Analysis, Site, Array]:
    analysis, values = fields["analysis"], require_finite(np.array(fields["values"]), "values")
    if values.ndim > 2 or values.shape[-1:] != analysis._structure.pattern.indices.shape:
        raise ValueError(f"the stored values, of shape {values.shape}, do not fit the stored pattern")
    return (
        analysis,
        site_at(choose(None, fields["on_gpu"])),
        values.astype(working_dtype(values.dtype), copy=False),
    )


def _sealed(factors: QR | Factorization, **options: Any) -> dict[str, Any]:
    values, on_gpu = on_host(factors._current().data), factors.device != "cpu"
    return sealed(
        analysis=factors.analysis, values=values, on_singular=factors._on_singular, on_gpu=on_gpu, **options
    )


class QR(GramMembers):
    """A sparse QR factorization, or a stack of them, from `qr_factor` or `Analysis.factor`.

    The factors stay on the device until `close`. Threads may share the object.
    """

    def __init__(
        self,
        analysis: Analysis,
        site: Site,
        data: Array,
        damp: Array | None,
        tol: float | None,
        on_singular: str,
    ) -> None:
        self._start(site, on_singular)
        self._tol = tol
        self._factor(analysis, data, damp)

    def _factor(self, analysis: Analysis, data: Array, damp: Array | None) -> None:
        data = stacked_for(data, damp)
        rows, cols = analysis.shape
        if self._on_singular != "raise" and (rows != cols or damp is not None or self._tol is not None):
            raise ValueError(
                "on_singular needs a square matrix with no damp and no tol: lstsq serves any rank"
            )
        self._vacate(data, analysis.shape)
        self._analysis, self._damp = analysis, damp
        self._install(QRProblem(analysis._structure, self._site, data, damp, self._tol, self._on_singular))

    @property
    def analysis(self) -> Analysis:
        return self._analysis

    @property
    def method(self) -> str:
        return "qr"

    @property
    def nnz(self) -> int:
        """The entries of R that are stored for one matrix."""
        return self._current().tree.nnz_r

    @property
    def rank(self) -> Any:
        """The numerical rank: an int, or an array for a stack. With damping, that of A over diag(damp)."""
        ranks = self._current().ranks(warn=True)
        return ranks if ranks.ndim else int(ranks)

    @differentiable("sparse.QR.lstsq")
    def lstsq(self, b: Any, *, min_norm: bool = True, vector: bool = False) -> LstsqResult:
        """The least-squares solution for any rank: the shortest one, or else a cheaper one."""
        problem = self._current()
        x, residual_norm = problem.solve(b, vector=vector, min_norm=bool(min_norm))
        ranks = problem.ranks(warn=False, like=x.dtype)
        return LstsqResult(deliver(x), residual_norm, ranks if ranks.ndim else int(ranks))

    @differentiable("sparse.Factors.refactor")
    def refactor(self, values: Any, *, damp: ArrayLike | None = None, reanalyze: bool = True) -> None:
        """Factors new values, given as to `Analysis.factor`. The damping stays unless `damp` is given.

        Entries outside the pattern lead to an analysis of the union, or with `reanalyze=False` to an error.
        """
        with self._lock:
            self._require_open()
            analysis = self._analysis
            damping = self._damp if damp is None else read_damp(damp, analysis.shape[1])
            structure, data = analysis._structure.read(values, reanalyze=reanalyze, site=self._site)
            self._factor(analysis._grown(structure, data), data, damping)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return _sealed(self, damp=self._damp, tol=self._tol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = opened(state, self)
        analysis, site, values = _loaded(fields)
        damp, tol = read_damp(fields["damp"], analysis.shape[1]), read_tol(fields["tol"])
        QR.__init__(self, analysis, site, values, damp, tol, read_on_singular(fields["on_singular"]))

    def _repr_html_(self) -> str:
        problem = self._problem
        if problem is None:
            return card("QR", self._facts())
        ranks = np.unique(problem.ranks(warn=False))
        facts, tree = self._facts(), problem.tree  # after the rank, which may take memory
        facts["Rank"] = " to ".join(f"{rank:,}" for rank in (ranks[[0, -1]] if ranks.size > 1 else ranks))
        return card("QR", facts | fill_facts(tree.indices.size, tree.nnz_r, "qr"), tree.picture())


class Factorization(InverseMembers):
    """The factors of a square matrix or a stack of them, from `factor`. A `refactor` may change the method.

    Factors that prove inaccurate are replaced by those of another plan, precision or method, and last by QR.
    They stay on the device until `close`. Threads may share the object.
    """

    def __init__(self, analysis: Analysis, site: Site, data: Array, on_singular: str) -> None:
        self._start(site, on_singular)
        self._factor(analysis, data)

    def _factor(self, analysis: Analysis, data: Array) -> None:
        strategy = analysis._strategy
        if strategy is None:
            raise ValueError(f"a {type(self).__name__} cannot be made from the analysis for a QR")
        self._vacate(data, analysis.shape)
        self._analysis = analysis
        problem = EliminationProblem(strategy, self._site, data, self._on_singular)
        if problem.strategy is not strategy:
            self._analysis = Analysis(analysis._structure, problem.strategy)
        self._install(problem)

    @property
    def analysis(self) -> Analysis:
        """With the plan that the next `refactor` tries first."""
        return self._analysis

    @property
    def method(self) -> str:
        """What serves now: "cholesky", "ldl", "lu" or "qr". For a stack, the last that any item needs."""
        return self._current().square().last_resort()[0]

    @property
    def nnz(self) -> int:
        """The entries that `method` stores for one matrix, with the padding of merged fronts."""
        return self._current().square().last_resort()[1]

    @differentiable("sparse.Factors.refactor")
    def refactor(self, values: Any, *, reanalyze: bool = True) -> None:
        """Factors new values, given as to `Analysis.factor`, first by the plan that served the last ones.

        Entries outside the pattern lead to an analysis of the union, or with `reanalyze=False` to an error.
        Values that lack a symmetry or definiteness that is needed leave no factors until the next call.
        """
        with self._lock:
            self._require_open()
            structure, data = self._analysis._structure.read(values, reanalyze=reanalyze, site=self._site)
            self._factor(self._analysis._grown(structure, data), data)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return _sealed(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = opened(state, self)
        Factorization.__init__(self, *_loaded(fields), read_on_singular(fields["on_singular"]))

    def _repr_html_(self) -> str:
        problem, analysis = self._problem, self._analysis
        if problem is None:
            return card(type(self).__name__, self._facts())
        method, stored = problem.square().last_resort()
        facts = self._facts() | {"Method": method} | fill_facts(problem.data.shape[-1], stored, method)
        return card(type(self).__name__, facts, analysis._tree.picture())


class Cholesky(Factorization, TriangleMembers):
    """A = L Lᴴ for a Hermitian positive definite A, from `cho_factor`. `refactor` demands that too."""


class LDL(Factorization):
    """A = L D Lᴴ for a Hermitian A, or L D Lᵀ for a complex symmetric one, from `ldl_factor`."""


class LU(Factorization):
    """A = L U for any square A, from `lu_factor`."""


def eliminate(analysis: Analysis, site: Site, data: Array, on_singular: str) -> Factorization:
    """Of the class that the analysis was asked for."""
    method = analysis._strategy.request.method if analysis._strategy else "auto"
    kinds: dict[str, type[Factorization]] = {"cholesky": Cholesky, "ldl": LDL, "lu": LU}
    return kinds.get(method, Factorization)(analysis, site, data, on_singular)


for _public in (LstsqResult, Inertia, Analysis, QR, Factorization, Cholesky, LDL, LU):
    _public.__module__ = "cusolvepy.sparse"  # which pickles record
