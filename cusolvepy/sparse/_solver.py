"""A stack of matrices M in one dtype: which factorization serves each item, and what to raise or warn."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import structural_rank

from cusolvepy._arrays import Array
from cusolvepy._device_array import home_of, on_host
from cusolvepy._devices import Place
from cusolvepy._findings import Indices, SingularMatrixError, warn_ill_conditioned
from cusolvepy.sparse._engine import Factors, Mode, Solution, Tree
from cusolvepy.sparse._rank import DOUBT, Revealed, column_norms

# In units of eps. The first two bound the least singular value of a scaled square matrix.
SINGULAR, ILL_CONDITIONED, BACKWARD_ERROR = 4, 100, 45
# One sweep fails on rows and columns in units of 1e±12, and so do ten.
_EQUILIBRATION_SWEEPS = 100
_MOST_NAMED = 5


def tolerance(tol: float | None, shape: tuple[int, int], eps: float) -> float:
    """The caller's `tol`, or the default."""
    return min(20 * sum(shape) * eps, eps ** (2 / 3)) if tol is None else tol


class Solver:
    """Factors as if the rank were full, and looks harder only at the items where that is in question.

    What it computes later is kept, and never changes what an earlier call would return.
    """

    def __init__(
        self,
        tree: Tree,
        place: Place,
        values: Array,
        damp: Array | None,
        tol: float | None,
        resident: object,
        stacked: bool,
    ) -> None:
        self.tree, self.values = tree, values
        self._place, self._damp, self._stacked = place, damp, stacked
        self._eps = float(np.finfo(values.dtype).eps)
        rows, cols = tree.shape
        self._tol = tolerance(tol, tree.shape, self._eps)
        # Scaling the rows leaves the solution alone only where there is no residual.
        self._square = rows == cols and damp is None and tol is None
        self._critical = ILL_CONDITIONED * self._eps if self._square else self._tol
        self._revealed: dict[int, Revealed] = {}
        self._equilibrated: Factors | None = None
        self.factors: Factors | None = None
        self._smallest = np.zeros(len(values))
        if len(values) and not tree.plan(damp is not None).deficient:
            self._factor(resident)

    def _factor(self, resident: object) -> None:
        sweeps, critical = int(self._square), self._critical
        self.factors = Factors(
            self.tree,
            self._place,
            self.values,
            self._damp,
            sweeps=sweeps,
            critical=critical,
            resident=resident,
        )
        self._smallest = self.factors.smallest
        if not self._square:
            if (self._smallest <= critical).all():
                self.factors = None
            return
        suspects = np.flatnonzero(self._smallest <= critical)
        hopeless = [item for item in suspects.tolist() if self._is_structurally_singular(item)]
        if len(hopeless) < suspects.size:
            self.factors = None  # so that the two are not held at once
            self.factors = self._equilibrate()
            self._smallest = self.factors.smallest
        self._smallest[hopeless] = 0

    def _is_structurally_singular(self, item: int) -> bool:
        pattern = self.tree.matrix(on_host(self.values[item]) != 0).copy()
        pattern.eliminate_zeros()
        if pattern.nnz < 2**31:  # SciPy's graph routines take no wider indices
            pattern.indices, pattern.indptr = (
                pattern.indices.astype(np.int32),
                pattern.indptr.astype(np.int32),
            )
        return bool(structural_rank(pattern) < self.tree.shape[1])

    def _equilibrate(self) -> Factors:
        if self._equilibrated is None:
            self._equilibrated = Factors(
                self.tree, self._place, self.values, sweeps=_EQUILIBRATION_SWEEPS, critical=self._critical
            )
        return self._equilibrated

    @property
    def nbytes(self) -> int:
        parts = {self.factors, self._equilibrated, *list(self._revealed.values())}
        return sum(part.nbytes for part in parts if part is not None)

    def _reveal(self, chosen: Array) -> dict[int, Revealed]:
        items = np.flatnonzero(chosen).tolist()
        for item in items:
            if item not in self._revealed:
                self._revealed[item] = Revealed(
                    self.tree.for_damping(), self._place, on_host(self.values[item]), self._damp, self._tol
                )
        return {item: self._revealed[item] for item in items}

    def _about(self, chosen: Array, message: str) -> tuple[str, Indices]:
        """The arguments of an error or a warning that concerns the chosen items."""
        if not self._stacked:
            return message, ()
        items = np.flatnonzero(chosen)
        names = ", ".join(map(str, items[:_MOST_NAMED])) + (", ..." if items.size > _MOST_NAMED else "")
        return f"at {'indices' if items.size > 1 else 'index'} {names}, {message}", (items,)

    def _warn_of_doubt(self, revealed: dict[int, Revealed]) -> None:
        limit = self._critical if self._square else max(DOUBT * self._tol, ILL_CONDITIONED * self._eps)
        doubtful = self._smallest <= limit
        for item, one in revealed.items():
            doubtful[item] = one.doubtful or (self._square and self._smallest[item] > SINGULAR * self._eps)
        if doubtful.any():
            cause = f"after scaling, a singular value is neither clearly above nor below {self._tol:.1e}"
            warn_ill_conditioned(*self._about(doubtful, f"the rank is in doubt: {cause}"))

    def ranks(self, *, warn: bool) -> Array:
        revealed = self._reveal(self._smallest <= self._critical)
        if warn:
            self._warn_of_doubt(revealed)
        ranks = np.full(len(self.values), self.tree.shape[1])
        ranks[list(revealed)] = [one.rank for one in revealed.values()]
        return ranks

    def least_kept(self) -> float:
        """About the least singular value that counts towards any item's rank, or 0 where that is in doubt."""
        kept = self._smallest.copy()
        for item, one in self._reveal(kept <= self._critical).items():
            kept[item] = 0 if one.doubtful else one.smallest
        return float(kept.min())

    def _apply(self, mode: Mode, b: Array, trusted: Array) -> Solution:
        """Solves for every item, and warns of the trusted ones whose equations are not met."""
        if self.factors is None or not trusted.any():
            x = np.empty(
                (len(b), self.tree.shape[mode != Mode.SHORTEST], b.shape[2]), b.dtype, like=home_of(b)
            )
            return Solution(x, *np.zeros((2, len(b), b.shape[2])))
        consistent = self._damp is None and (
            mode == Mode.SHORTEST or self.tree.shape[0] == self.tree.shape[1]
        )
        limit = BACKWARD_ERROR * self._eps if consistent else np.inf
        result = self.factors.apply(mode, b)
        poor = ~(result.backward_error <= limit) & trusted[:, None]
        if poor.any() and self._square and self.factors is not self._equilibrated:
            second = self._equilibrate().apply(mode, b)
            better = poor & (second.backward_error < np.nan_to_num(result.backward_error, nan=np.inf))
            result.x.swapaxes(1, 2)[better] = second.x.swapaxes(1, 2)[better]
            for own, other in zip(result[1:], second[1:], strict=True):
                np.copyto(own, other, where=better)
            poor &= ~(result.backward_error <= limit)
        if poor.any():
            worst = result.backward_error[poor].max()
            cause = "it overflowed" if np.isnan(worst) else f"its backward error is {worst:.1e}"
            warn_ill_conditioned(*self._about(poor.any(axis=1), f"the solution is not accurate: {cause}"))
        return result

    def solve(self, mode: Mode, b: Array) -> Array:
        """For matrices of full rank."""
        if not self._square:
            deficient = self.ranks(warn=False) < self.tree.shape[1]
            if deficient.any():
                raise SingularMatrixError(
                    *self._about(deficient, "the rank is not full: lstsq serves that case")
                )
            return self.least_squares(mode, b, min_norm=False)[0]
        singular = self._smallest <= SINGULAR * self._eps
        if singular.any():
            raise SingularMatrixError(
                *self._about(singular, "the matrix is singular: lstsq serves that case")
            )
        weak = self._smallest <= self._critical
        if weak.any():
            cause = f"after scaling, its least singular value is about {self._smallest.min():.1e}"
            warn_ill_conditioned(*self._about(weak, f"the matrix is ill-conditioned: {cause}"))
        return self._apply(mode, b, ~singular).x

    def least_squares(self, mode: Mode, b: Array, *, min_norm: bool) -> tuple[Array, Array]:
        """x and the norms of the residuals, for any rank."""
        trusted = self._smallest > self._critical
        revealed = self._reveal(~trusted)
        x, _, norms = self._apply(mode, b, trusted)
        lost = np.zeros(len(b), bool)
        for item, one in revealed.items():
            given = on_host(b[item])
            with np.errstate(all="ignore"):
                x[item] = found = one.solve(mode, given, min_norm).astype(b.dtype, copy=False)
                norms[item] = column_norms(given - one.product(mode, found))
            lost[item] = not np.isfinite(found).all() or (one.skewed and (min_norm or mode == Mode.SHORTEST))
        if lost.any():
            cause = "it overflowed, or the null space is too ill-conditioned to take out"
            warn_ill_conditioned(*self._about(lost, f"the solution may not be accurate: {cause}"))
        self._warn_of_doubt(revealed)
        return x, norms
