"""Cholesky factors of dense matrices, with SciPy's signatures.

_core knows only lower triangles. The upper triangle of A is the lower one of Aᵀ, whose factor is Uᵀ.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import as_array, common_home, place_for, require_device, require_reachable
from cusolvepy._arrays import CODES, Array, DType, parse_trans, readable, real_dtype, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._dense import quick
from cusolvepy._dense.cholesky_rescue import factor_again, judge_factors, no_exchanges
from cusolvepy._dense.cost import gpu_is_faster
from cusolvepy._dense.determinants import room_for_determinants
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import SCREEN, SKIP, check_on_singular, method_of
from cusolvepy._dense.resident import ResidentFactors
from cusolvepy._dense.structured import CHOLESKY, as_lower
from cusolvepy._dense.system import System, as_matrices, as_sides, fill_nan, flat
from cusolvepy._display import card
from cusolvepy._gpu.array import Home, home_of, on_host
from cusolvepy._gpu.exchange import deliver, result_at
from cusolvepy._pickling import opened, sealed
from cusolvepy._results import SlogdetResult
from cusolvepy._runtime.devices import Place, choose
from cusolvepy._trouble import NotPositiveDefiniteError


def _require_definite(findings: Findings, hint: str = "") -> None:
    if len(failed := findings.singular):
        subject, indices = findings.locate(failed)
        column = int(failed["info"][failed["item"].argmin()]) - 1
        whose = "the first one's" if len(failed) > 1 else "its"
        raise NotPositiveDefiniteError(
            f"{subject} is not positive definite: {whose} leading minor of order {column + 1}, which ends in "
            f"column {column}, is not positive{hint if findings.stack else ''}",
            indices,
            column,
        )


def _finish(system: System, findings: Findings, check_finite: bool, with_nan: bool) -> Array:
    if not with_nan:
        return system.finish_or_raise(findings, check_finite, "c")
    hopeless = findings.mask(findings.nonfinite, findings.singular, findings.ill_conditioned)
    return system.finish_with_nan(findings, hopeless)


@Sequence.register
class Cholesky(ResidentFactors):
    """The Cholesky factor of a matrix or a stack, held on the device that made it. `cho_factor` makes one.

    It is a context manager that threads may share, and a sequence of two, SciPy's `(c, lower)`.
    """

    __module__ = "cusolvepy"
    _KIND = CHOLESKY

    _lower: bool

    def __init__(self) -> None:
        raise TypeError("a Cholesky comes from cusolvepy.cho_factor")

    @classmethod
    def _factor(cls, place: Place, a: Array, dtype: DType, lower: bool, norms: Array | None = None) -> Self:
        """With the `norms` of their matrices, `a` holds factors, and zeros beside them."""
        self = cls._allocate(place, home_of(a), a.shape, dtype, method_of("auto"))
        self._lower = lower
        try:
            triangles = as_lower(flat(readable(a, dtype)), lower)
            given = {} if norms is None else {"pivots": no_exchanges(triangles), "norms": norms}
            self._findings = Findings(self._run(dtype, SCREEN, a=triangles, **given), dtype, a.shape[:-2])
            if len(self._findings.records) and not given:
                self._mend(triangles)
        except BaseException:
            self.close()  # a traceback kept by a notebook must not keep the memory
            raise
        return self

    def _mend(self, a: Array) -> None:
        extreme = self._findings.extreme
        self._findings, factors = factor_again(self._place, a, self._findings)
        norms = np.minimum(extreme["norm"], np.finfo(float).max).reshape(-1, 1, 1, 1)
        for item, own, norm in zip(extreme["item"].tolist(), factors, norms, strict=True):
            with self._sharing(self._shape[-2:], item, self._findings) as one:
                one._run(self._dtype, a=own, pivots=no_exchanges(own), norms=norm)

    def _sharing(self, shape: tuple[int, ...], first: int, findings: Findings) -> Self:
        part = super()._sharing(shape, first, findings)
        part._lower = self._lower
        return part

    @property
    def lower(self) -> bool:
        """Whether the lower triangle was read, so that the pair holds L and not U = Lᴴ."""
        return self._lower

    @differentiable("Cholesky.solve")
    def solve(
        self,
        b: ArrayLike,
        trans: int | str = "N",
        *,
        vector: bool = False,
        check_finite: bool = True,
        on_singular: str = "raise",
    ) -> Array:
        """Solves A x = b, or with Aᵀ for `trans="T"`. "H" is the same as "N". See `solve` for the rest."""
        self._require_open()
        operation = int((parse_trans(trans) == 1) == self._lower)
        x: Array | None = quick.solve_with(self, b, vector, operation) if on_singular == "raise" else None
        if x is not None:
            return x
        sides = as_sides(b, self._shape[-1])
        require_reachable(sides, "b", self._place)
        system = System(self._shape, self._shape[:-2], self._dtype, sides, vector, home_of(sides))
        return deliver(self._solve(system, operation, check_finite, on_singular))

    @differentiable("Cholesky.inv")
    def inv(self, *, on_singular: str = "raise") -> Array:
        """The inverse of each matrix."""
        self._require_open()
        system = System(self._shape, self._shape[:-2], self._dtype, None, False, self._home)
        return deliver(self._solve(system, int(not self._lower), False, on_singular))

    def _solve(self, system: System, trans: int, check_finite: bool, on_singular: str) -> Array:
        with_nan, known = check_on_singular(on_singular), self._findings
        if not system.x.size:
            return system.result
        records = self._run(system.dtype, b=system.b, x=system.x, trans=trans)
        if not records and not len(known.records):
            return system.finish()
        findings = known.with_solve(Findings(records, self._dtype, known.distinct))
        return _finish(system, findings, check_finite, with_nan)

    @differentiable("Cholesky.slogdet")
    def slogdet(self) -> SlogdetResult:
        """The sign, which is 1, and the natural logarithm of each determinant."""
        self._require_open()
        out = room_for_determinants(self._shape, self._dtype, True, None)
        self._run(self._dtype, determinants_out=flat(out))
        fill_nan(out, self._findings.mask(self._findings.nonfinite))
        sign = np.asarray(out[..., 0, 0], self._dtype, like=self._home)
        logarithm = np.asarray(2 * out[..., 1, 0].real, real_dtype(self._dtype), like=self._home)
        return SlogdetResult(deliver(sign[()]), deliver(logarithm[()]))

    @differentiable("Cholesky.item")
    def item(self, index: int | tuple[int, ...]) -> Cholesky:
        """The `Cholesky` of one matrix of a stack, by flat position or by a tuple.

        It shares the stack's memory, which is freed when all that share it are closed.
        """
        position = self._position(index)
        return self._sharing(self._shape[-2:], position, self._findings.of_item(position))

    def _download(self, home: Home | None) -> Array:
        factors: Array = result_at(home, self._shape, self._dtype)
        self._run(self._dtype, factors_out=as_lower(flat(factors), self._lower))
        fill_nan(factors, self._findings.mask(self._findings.nonfinite))
        return factors

    @differentiable("Cholesky._as_pair")
    def _as_pair(self) -> tuple[Array, Any]:
        flags = np.full(self._shape[:-2], self._lower) if len(self._shape) > 2 else self._lower
        with self._lock:
            self._require_open()
            pair = self._pair = self._pair or (deliver(self._download(self._home)), flags)
        return pair

    def __getstate__(self) -> dict[str, Any]:
        findings, norms = self._findings, np.zeros(self._shape[:-2])
        self._run(self._dtype, norms_out=norms.reshape(-1, 1, 1))
        rcond = findings.spread(findings.ill_conditioned, "rcond", math.inf, float)
        return sealed(
            c=self._download(None), lower=self._lower, norm=norms, rcond=rcond, on_gpu=self.device != "cpu"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = opened(state, self)
        factors, norms = as_matrices(fields["c"], "c"), np.asarray(fields["norm"], float).reshape(-1, 1, 1)
        verdicts = np.asarray(fields["rcond"], float).reshape(math.prod(factors.shape[:-2]))
        place, dtype = choose(None, fields["on_gpu"]), working_dtype(factors.dtype)
        vars(self).update(vars(self._factor(place, factors, dtype, bool(fields["lower"]), norms)))
        records = self._findings.records  # the verdicts that needed the matrices come with the factors
        records["rcond"], records["extreme"] = verdicts[records["item"]], 0
        records["growth"] = 0
        self._findings = self._findings.revised()

    def _repr_html_(self) -> str:
        facts = {"Triangle": "lower" if self._lower else "upper", "Rank": self._findings.summary()}
        return card("Cholesky", self._facts() | facts)


@differentiable("cholesky")
def cholesky(
    a: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    on_singular: str = "raise",
    device: str | None = None,
) -> Array:
    """U with `a = Uᴴ @ U`, or with `lower` L with `a = L @ Lᴴ`, as `scipy.linalg.cholesky` gives them.

    Only that triangle of `a` is read, and checked for infs and NaNs. See `solve` for the other arguments.

    Raises
    ------
    NotPositiveDefiniteError
        Unless `on_singular` is "nan", which fills the factors of such matrices, and of those that are not
        finite, with NaN.
    """
    if on_singular == "raise" and not method_of("auto"):
        done: Array | None = quick.attempt(_core.quick_factor, device, (a,), CHOLESKY, not lower)
        if done is not None:
            return done
    matrices, with_nan = as_matrices(a, promote=True), check_on_singular(on_singular)
    dtype, home = working_dtype(matrices.dtype), home_of(matrices)
    place = place_for(home, device, gpu_is_faster(matrices))
    factors: Array = result_at(home, matrices.shape, dtype)
    if not factors.size:
        return deliver(factors)
    triangles, out = as_lower(flat(readable(matrices, dtype)), lower), as_lower(flat(factors), lower)
    options: dict[str, Any] = {"factors_out": out, "method": method_of("auto"), "kind": CHOLESKY}
    if records := _core.dense(place, CODES[dtype], SKIP, triangles, **options):
        findings = Findings(records, dtype, matrices.shape[:-2])
        if check_finite and not with_nan:
            findings.require_finite()
        if len(items := findings.extreme["item"]):
            findings, (out if out.ndim == 3 else out[None])[items] = factor_again(place, triangles, findings)
        if not with_nan:
            _require_definite(findings, '. on_singular="nan" factors the others')
        fill_nan(factors, findings.mask(findings.nonfinite, findings.singular))
    return deliver(factors)


@differentiable("cho_factor")
def cho_factor(
    a: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    device: str | None = None,
) -> Cholesky:
    """Factors a positive definite matrix or a stack, and keeps the factors on the device.

    The `Cholesky` unpacks to the `(c, lower)` of `scipy.linalg.cho_factor`. A matrix whose rcond is below eps
    even with a unit diagonal gives a `scipy.linalg.LinAlgWarning`. See `cholesky` for the rest.
    """
    matrices = as_matrices(a, promote=True)
    place = place_for(home_of(matrices), device, gpu_is_faster(matrices))
    factors = Cholesky._factor(place, matrices, working_dtype(matrices.dtype), bool(lower))
    try:
        if check_finite:
            factors._findings.require_finite()
        _require_definite(factors._findings)
        factors._findings.warn_of_conditioning()
    except BaseException:
        factors.close()
        raise
    return factors


def _on_one_side(factors: Array, lower: Any) -> tuple[Array, bool]:
    """SciPy gives a stack a flag for each item."""
    flags = np.asarray(on_host(as_array(lower, "lower")), bool)
    if flags.ndim and flags.shape != factors.shape[:-2]:
        raise ValueError(f"c has shape {factors.shape}, so lower cannot have shape {flags.shape}")
    if flags.all() or not flags.any():
        return factors, bool(flags.all())
    factors = factors.copy()
    factors[~flags] = factors[~flags].conj().swapaxes(-1, -2)
    return factors, True


@differentiable("cho_solve")
def cho_solve(
    c_and_lower: Cholesky | Sequence[Any],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    vector: bool = False,
    on_singular: str = "raise",
    device: str | None = None,
) -> Array:
    """Solves with a `Cholesky`, on its own device, or with SciPy's `(c, lower)`, on `device`.

    See `solve` for the rest.
    """
    if isinstance(c_and_lower, Cholesky):
        require_device(device, c_and_lower.device, "the factors are")
        return c_and_lower.solve(b, vector=vector, check_finite=check_finite, on_singular=on_singular)
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError("c_and_lower must be what cho_factor returned, or a pair (c, lower)")
    factors, lower = _on_one_side(as_matrices(c_and_lower[0], "c"), c_and_lower[1])
    sides, stack, with_nan = (
        as_sides(b, factors.shape[-1]),
        factors.shape[:-2],
        check_on_singular(on_singular),
    )
    home = common_home(c=factors, b=sides)
    system = System(factors.shape, stack, factors.dtype, sides, vector, home)
    place = place_for(home, device, gpu_is_faster(factors, system.x.size, factored=True))
    if not system.x.size:
        return deliver(system.result)
    factors = as_lower(flat(readable(factors, system.dtype)), lower)
    options: dict[str, Any] = {"trans": int(not lower), "pivots": no_exchanges(factors), "kind": CHOLESKY}
    records = _core.dense(place, CODES[system.dtype], SCREEN, factors, system.b, system.x, **options)
    if not records:
        return deliver(system.finish())
    findings = judge_factors(place, factors, Findings(records, factors.dtype, stack))
    return deliver(_finish(system, findings, check_finite, with_nan))
