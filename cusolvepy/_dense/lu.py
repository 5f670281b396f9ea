"""LU factors that stay on their device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy._arguments import as_array, require_reachable
from cusolvepy._arrays import Array, DType, parse_trans, readable, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._dense import factor_rescue, quick, rescue
from cusolvepy._dense.determinants import room_for_determinants, split_slogdet
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import SCREEN, SKIP, check_on_singular, method_of
from cusolvepy._dense.pairs import checked_pivots, room_for_pair
from cusolvepy._dense.qr.stable import StableSolver
from cusolvepy._dense.resident import ResidentFactors
from cusolvepy._dense.system import System, fill_nan, flat
from cusolvepy._display import card
from cusolvepy._gpu.array import Home, home_of, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._pickling import opened, sealed
from cusolvepy._results import SlogdetResult
from cusolvepy._runtime.devices import Place, choose


@Sequence.register
class LU(ResidentFactors):
    """The LU factors of a matrix or a stack, held on the device that made them. `lu_factor` makes one.

    It is a context manager that threads may share, and a sequence of two, SciPy's `(lu, piv)`.
    """

    __module__ = "cusolvepy"
    _KIND = 0

    _stable: StableSolver | None = None  # for the items whose factors grew
    _verdict: factor_rescue.FactorVerdict | None = None

    def __init__(self) -> None:
        raise TypeError("an LU comes from cusolvepy.lu_factor")

    @classmethod
    def _factor(cls, place: Place, a: Array, dtype: DType, method: int, **given: Array) -> Self:
        """With `pivots` and `norms` given, `a` holds factors."""
        self = cls._allocate(place, home_of(a), a.shape, dtype, method)
        check = SCREEN if a.shape[-1] == a.shape[-2] else SKIP
        try:
            self._findings = Findings(self._run(dtype, check, a=flat(a), **given), dtype, a.shape[:-2])
            if len(self._findings.extreme) and not given:
                self._mend(a.reshape(-1, *a.shape[-2:]))
        except BaseException:
            self.close()  # a traceback kept by a notebook must not keep the memory
            raise
        return self

    def _mend(self, a: Array) -> None:
        """Replaces the factors that near an end of the range. Their solves go on being treated with care."""
        again = factor_rescue.Refactored.of(self._place, a, self._findings)
        factors, findings = again.factors()
        extreme = self._findings.extreme
        norms = np.minimum(extreme["norm"], np.finfo(float).max).reshape(-1, 1, 1, 1)
        for item, lu, pivots, norm in zip(again.items.tolist(), factors, again.pivots, norms, strict=True):
            with self._sharing(self._shape[-2:], item, findings) as one:
                one._run(self._dtype, a=lu, pivots=pivots, norms=norm)
        records = findings.among(extreme)
        records["extreme"] = (records["rcond"] > 0) & np.isfinite(records["growth"])
        self._findings = findings.revised(records=records)

    def _keep_originals(self, a: Array) -> None:
        """Solves by QR the matrices whose factors grew, as a whole or in rows that bad units made light."""
        findings, n = self._findings, a.shape[-1]
        if not len(findings.records) or a.shape[-2] != n:
            return
        a, items = a.reshape(-1, n, n), findings.grown["item"]
        suspects = findings.suspect[findings.suspect["rcond"] >= np.finfo(self._dtype).eps]
        if len(suspects := rescue.uneven(a, suspects, None)["item"]):
            matrices = rescue.matrices_of(a, suspects, None, self._dtype)
            factors, pivots = self._pair_of(suspects)
            items = np.union1d(items, suspects[factor_rescue.rows_grew(matrices, factors, pivots)])
        items = np.setdiff1d(items, findings.singular["item"])
        if items.size:
            self._stable = StableSolver(self._place, items, rescue.matrices_of(a, items, None, self._dtype))

    def _pair_of(self, items: Array) -> tuple[Array, Array]:
        """The factors of some square items on the host, with pivots as columns counted from 1."""
        n, (factors, pivots) = self._shape[-1], self._download(self._home)
        return on_host(factors.reshape(-1, n, n)[items]), pivots.reshape(-1, n, 1)[items] + 1

    @property
    def info(self) -> Any:
        """LAPACK's code for each matrix: 0, or the first pivot that is exactly zero, counted from 1."""
        self._require_open()
        codes = self._findings.spread(self._findings.singular, "info", 0, np.int32)
        return codes if codes.ndim else int(codes)

    @differentiable("LU.solve")
    def solve(
        self,
        b: ArrayLike,
        trans: int | str = "N",
        *,
        vector: bool = False,
        check_finite: bool = True,
        on_singular: str = "raise",
    ) -> Array:
        """Solves A x = b, or with Aᵀ for `trans="T"` or Aᴴ for `"H"`. See `solve` for the rest."""
        self._require_square("a solve")
        operation = parse_trans(trans)
        x: Array | None = quick.solve_with(self, b, vector, operation) if on_singular == "raise" else None
        if x is not None:
            return x
        sides = as_array(b, "b")
        require_reachable(sides, "b", self._place)
        system = System(self._shape, self._shape[:-2], self._dtype, sides, vector, home_of(sides))
        return deliver(self._solve(system, operation, check_finite, on_singular))

    @differentiable("LU.inv")
    def inv(self, *, on_singular: str = "raise") -> Array:
        """The inverse of each matrix."""
        self._require_square("an inverse")
        system = System(self._shape, self._shape[:-2], self._dtype, None, False, self._home)
        return deliver(self._solve(system, 0, False, on_singular))

    def _solve(self, system: System, trans: int, check_finite: bool, on_singular: str) -> Array:
        with_nan = check_on_singular(on_singular)
        if not system.x.size:
            return system.result
        known = self._findings
        if not with_nan:
            known.require_pivots()
        records = self._run(system.dtype, b=system.b, x=system.x, trans=trans)
        if not records and not len(known.records):
            return system.finish()
        findings = known.with_solve(Findings(records, self._dtype, known.distinct))
        if check_finite and not with_nan:
            findings.require_finite("lu")
        stable = self._stable
        again = findings.out_of_range()
        if len(again := again[~np.isin(again["item"], stable.items)] if stable else again):
            again = factor_rescue.solve_in_range(
                self._place, again, *self._pair_of(again["item"]), system, trans
            )
            findings = findings.revised(records=again)
        if stable:
            findings = stable.solve(system, findings, trans)
        if not with_nan:
            return system.finish_or_raise(findings, check_finite, "lu")
        verdict = self._judge()
        looked_again = findings.mask(known.extreme, known.grown if stable else known.grown[:0])
        hopeless = np.where(
            looked_again, findings.mask(findings.ill_conditioned, findings.singular), verdict.hopeless
        )
        findings.warn_of_growth(hopeless)
        verdict.warn_if_swamped(system, trans)
        return system.finish_with_nan(findings, hopeless)

    def _judge(self) -> factor_rescue.FactorVerdict:
        with self._lock:
            if self._verdict is None:
                n, needed = self._shape[-1], len(self._findings.ill_conditioned)
                factors, pivots = self._download(self._home) if needed else (np.empty(0), np.empty(0))
                pair = (factors.reshape(-1, n, n), pivots.reshape(-1, n))
                self._verdict = factor_rescue.FactorVerdict(self._place, *pair, self._findings)
            return self._verdict

    @differentiable("LU.slogdet")
    def slogdet(self) -> SlogdetResult:
        """The sign and the natural logarithm of each determinant, as `numpy.linalg.slogdet` gives them."""
        self._require_square("a determinant")
        out = room_for_determinants(self._shape, self._dtype, True, self._home)
        self._run(self._dtype, determinants_out=flat(out))
        fill_nan(out, self._findings.mask(self._findings.nonfinite))
        return split_slogdet(out, self._dtype)

    @differentiable("LU.item")
    def item(self, index: int | tuple[int, ...]) -> LU:
        """The `LU` of one matrix of a stack, by flat position or by a tuple.

        It shares the stack's memory, which is freed when all that share it are closed.
        """
        position = self._position(index)
        part = self._sharing(self._shape[-2:], position, self._findings.of_item(position))
        part._stable = self._stable.of_item(position) if self._stable else None
        return part

    def _download(self, home: Home | None) -> tuple[Array, Array]:
        factors, pivots = room_for_pair(self._shape, self._dtype, home)
        self._run(self._dtype, factors_out=flat(factors), pivots_out=flat(pivots))
        fill_nan(factors, self._findings.mask(self._findings.nonfinite))
        pivots -= 1
        return factors, pivots[..., 0]

    @differentiable("LU._as_pair")
    def _as_pair(self) -> tuple[Array, Array]:
        with self._lock:
            self._require_open()
            pair = self._pair
            if pair is None:
                factors, pivots = self._download(self._home)
                pair = self._pair = deliver(factors), deliver(np.asarray(pivots, like=self._home))
        return pair

    def close(self) -> None:
        """Frees the factors, once any solve that is using them has ended. It may be called again."""
        super().close()
        self._stable = None

    def __getstate__(self) -> dict[str, Any]:
        factors, pivots = self._download(None)
        norms = np.zeros(self._shape[:-2])
        self._run(self._dtype, norms_out=norms.reshape(-1, 1, 1))
        algorithm = "auto" if self._method >= 0 else "cusolver"
        return sealed(lu=factors, piv=pivots, norm=norms, algorithm=algorithm, on_gpu=self.device != "cpu")

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = opened(state, self)
        factors, method = fields["lu"], method_of(fields["algorithm"])
        dtype, pivots = working_dtype(factors.dtype), checked_pivots(fields["piv"], factors.shape)
        given = {"pivots": flat(pivots), "norms": np.asarray(fields["norm"], float).reshape(-1, 1, 1)}
        place = choose(None, fields["on_gpu"])
        vars(self).update(vars(self._factor(place, readable(factors, dtype), dtype, method, **given)))

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._stable = self._stable
        return twin

    def _repr_html_(self) -> str:
        facts = self._facts()
        if self._shape[-1] == self._shape[-2]:  # pivots say nothing sure of a rectangular matrix
            facts["Rank"] = self._findings.summary()
        return card("LU", facts)
