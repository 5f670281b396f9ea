"""The dense functions, with SciPy's signatures. The `overwrite_*` flags are accepted; inputs never change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cusolvepy import _core
from cusolvepy._arguments import as_array, common_home, place_for, require_device
from cusolvepy._arrays import CODES, Array, parse_trans, readable, real_dtype, working_dtype
from cusolvepy._autodiff import differentiable
from cusolvepy._dense import factor_rescue, quick, rescue
from cusolvepy._dense.cost import gpu_is_faster
from cusolvepy._dense.determinants import room_for_determinants, split_slogdet
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.lu import LU
from cusolvepy._dense.options import SCREEN, SKIP, Band, band_of, check_on_singular, method_of, spares_lu
from cusolvepy._dense.pairs import checked_pivots, room_for_pair, row_order
from cusolvepy._dense.structured import solve_structured
from cusolvepy._dense.system import System, as_matrices, as_sides, distinct_matrices, fill_nan, flat
from cusolvepy._gpu.array import home_of, on_host
from cusolvepy._gpu.exchange import deliver
from cusolvepy._results import SlogdetResult

_TRY_LSTSQ = ": lstsq gives the least-squares solution of a tall system, and the shortest of a wide one"


def _solve(
    a: Array,
    b: Array | None,
    band: Band | None,
    structured: bool,
    check_finite: bool,
    vector: bool,
    on_singular: str,
    method: int,
    device: str | None,
) -> Array:
    with_nan = check_on_singular(on_singular)
    matrices = a if b is None or a.ndim == 2 else distinct_matrices(a)
    distinct = matrices.shape[:-2]
    home = common_home(a=a, b=b)
    system = System(a.shape, distinct, a.dtype, b, vector, home)
    place = place_for(home, device, gpu_is_faster(matrices, system.x.size))
    if not system.x.size:
        return system.result
    matrices = flat(readable(matrices, system.dtype))
    records = solve_structured(place, matrices, band, system) if band and structured else None
    if records is None:
        records = _core.dense(place, CODES[system.dtype], SCREEN, matrices, system.b, system.x, method, band)
    if not len(records):
        return system.finish()
    findings = Findings(records, system.dtype, distinct, a.shape[:-2])
    if check_finite and not with_nan:
        findings.require_finite()
    findings = rescue.solve_again(place, matrices, band, system, findings)
    if not with_nan:
        return system.finish_or_raise(findings, check_finite)
    return system.finish_with_nan(
        findings, findings.mask(findings.nonfinite, findings.singular, findings.ill_conditioned)
    )


@differentiable("solve")
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    vector: bool = False,
    on_singular: str = "raise",
    algorithm: str = "auto",
    device: str | None = None,
) -> Array:
    """Solves `a @ x = b` by LU with partial pivoting, as `scipy.linalg.solve` does. Stacks broadcast.

    Parameters
    ----------
    a : (..., n, n) array_like
    b : (n,) or (..., n, k) array_like
    lower, assume_a
        Say which entries of `a` are read. "pos" tries Cholesky, and takes LU where that fails. A triangular
        or diagonal matrix is not factored. All others get LU.
    check_finite
        Raise ValueError for infs and NaNs. Without it, they give NaN in the result.
    transposed
        Solve with the transpose of `a`, not its adjoint.
    vector
        Read `b` as a stack of vectors, of shape (..., n).
    on_singular : {"raise", "nan"}
        "nan" quietly fills with NaN the items that have a zero pivot, non-finite input, or rcond < eps even
        after row and column scaling.
    algorithm : {"auto", "cusolver"}
        "cusolver" forces the vendor's getrf and getrs, whatever `assume_a` says.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        The default is CUSOLVEPY_DEVICE, or else "auto". Arrays on a GPU stay there, and give their own kind.

    Raises
    ------
    SingularMatrixError
        If a pivot is exactly zero. Where rcond < eps even after scaling, a `scipy.linalg.LinAlgWarning` is
        issued instead.
    """
    method = method_of(algorithm)
    if on_singular == "raise" and not method and (how := quick.reading(assume_a, lower, transposed)):
        x: Array | None = quick.attempt(_core.quick_solve, device, (a, b), vector, *how)
        if x is not None:
            return x
    matrices = as_matrices(a, promote=True, hint=_TRY_LSTSQ)
    band = band_of(assume_a, lower, transposed)
    if transposed:
        matrices = matrices.swapaxes(-1, -2)
    options = (spares_lu(assume_a) and algorithm == "auto", check_finite, vector, on_singular, method, device)
    sides = as_sides(b, matrices.shape[-1])
    if matrices.shape[-1] == 1 and sides.ndim == 1 and len(sides) != 1 and not vector:
        # SciPy divides each entry of such a b by the one coefficient.
        return deliver(_solve(matrices, sides[None], band, *options)[..., 0, :])
    return deliver(_solve(matrices, sides, band, *options))


@differentiable("inv")
def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
    on_singular: str = "raise",
    device: str | None = None,
) -> Array:
    """The inverse of each matrix, as `scipy.linalg.inv` gives it. See `solve` for the rest."""
    method = method_of("auto")
    if on_singular == "raise" and not method and (how := quick.reading(assume_a, lower, False)):
        inverse: Array | None = quick.attempt(_core.quick_inverse, device, (a,), *how)
        if inverse is not None:
            return inverse
    band = band_of(assume_a, lower, False)
    options = (spares_lu(assume_a), check_finite, False, on_singular, method, device)
    return deliver(_solve(as_matrices(a), None, band, *options))


@differentiable("lu_factor")
def lu_factor(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    algorithm: str = "auto",
    device: str | None = None,
) -> LU:
    """Factors a matrix or a stack, and keeps the factors on the device.

    The `LU` unpacks to the `(lu, piv)` of `scipy.linalg.lu_factor`. A zero pivot or rcond < eps is a
    `scipy.linalg.LinAlgWarning`. See `solve` for the arguments.
    """
    matrices = as_matrices(a, square=False, promote=True)
    dtype, method = working_dtype(matrices.dtype), method_of(algorithm)
    place = place_for(home_of(matrices), device, gpu_is_faster(matrices))
    factors = LU._factor(place, readable(matrices, dtype), dtype, method)
    findings = factors._findings
    try:
        if check_finite:
            findings.require_finite()
        findings.warn_of_zero_pivots()
        findings.warn_of_conditioning()
        findings.warn_of_growth()
        factors._keep_originals(readable(matrices, dtype))
    except BaseException:
        factors.close()
        raise
    return factors


@differentiable("lu_solve")
def lu_solve(
    lu_and_piv: LU | Sequence[ArrayLike],
    b: ArrayLike,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    vector: bool = False,
    on_singular: str = "raise",
    device: str | None = None,
) -> Array:
    """Solves with an `LU`, on its own device, or with SciPy's `(lu, piv)`, on `device`.

    `trans` is 0 or "N" for A, 1 or "T" for its transpose, and 2, "H" or "C" for its adjoint. See `solve` for
    the rest.
    """
    if isinstance(lu_and_piv, LU):
        require_device(device, lu_and_piv.device, "the factors are")
        return lu_and_piv.solve(b, trans, vector=vector, check_finite=check_finite, on_singular=on_singular)
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise TypeError("lu_and_piv must be what lu_factor returned, or a pair (lu, piv)")
    factors = as_matrices(lu_and_piv[0], "lu")
    pivots = flat(checked_pivots(on_host(as_array(lu_and_piv[1], "piv")), factors.shape))
    options = (parse_trans(trans), check_finite, vector, check_on_singular(on_singular), device)
    return deliver(_solve_with_pair(factors, pivots, as_sides(b, factors.shape[-1]), *options))


def _solve_with_pair(
    factors: Array,
    pivots: Array,
    b: Array,
    operation: int,
    check_finite: bool,
    vector: bool,
    with_nan: bool,
    device: str | None,
) -> Array:
    stack, home = factors.shape[:-2], common_home(lu=factors, b=b)
    system = System(factors.shape, stack, factors.dtype, b, vector, home)
    place = place_for(home, device, gpu_is_faster(factors, system.x.size, factored=True))
    if not system.x.size:
        return system.result
    factors = flat(readable(factors, system.dtype))
    code = CODES[system.dtype]
    records = _core.dense(place, code, SCREEN, factors, system.b, system.x, trans=operation, pivots=pivots)
    if not records:
        return system.finish()
    n = factors.shape[-1]
    factors, pivots = factors.reshape(-1, n, n), pivots.reshape(-1, n, 1)
    findings = factor_rescue.with_growth(factors, Findings(records, factors.dtype, stack))
    if len(again := findings.out_of_range()):
        own = on_host(factors[again["item"]]), pivots[again["item"]]
        again = factor_rescue.solve_in_range(place, again, *own, system, operation)
        findings = findings.revised(records=again)
    if not with_nan:
        return system.finish_or_raise(findings, check_finite, "lu")
    verdict = factor_rescue.FactorVerdict(place, factors, pivots[..., 0] - 1, findings)
    findings.warn_of_growth(verdict.hopeless)
    verdict.warn_if_swamped(system, operation)
    return system.finish_with_nan(findings, verdict.hopeless)


def _factor_into(a: Array, check_finite: bool, device: str | None, **outputs: Array) -> Array:
    """Factors for the sake of `outputs`, and marks the matrices that are not finite."""
    dtype = working_dtype(a.dtype)
    place = place_for(home_of(a), device, gpu_is_faster(a))
    records = b""
    views: dict[str, Any] = {name: flat(out) for name, out in outputs.items()}
    if a.size:
        records = _core.dense(
            place, CODES[dtype], SKIP, flat(readable(a, dtype)), method=method_of("auto"), **views
        )
    if not records:
        return np.zeros((), bool)
    findings = Findings(records, dtype, a.shape[:-2])
    if check_finite:
        findings.require_finite()
    if len(findings.extreme):
        again = factor_rescue.Refactored.of(place, a.reshape(-1, *a.shape[-2:]), findings)
        findings = again.findings
        if "factors_out" in views:
            factors, findings = again.factors()
            mended = {"factors_out": factors, "pivots_out": again.pivots}
        else:
            mended = {"determinants_out": again.determinants(views["determinants_out"].shape[-2] == 2)}
        for name, view in views.items():
            (view if view.ndim == 3 else view[None])[again.items] = mended[name]
    findings.warn_of_conditioning()  # which here can only be a pivot that no scaling brings into range
    findings.warn_of_growth()
    return findings.mask(findings.nonfinite)


@differentiable("lu")
def lu(
    a: ArrayLike,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
    *,
    device: str | None = None,
) -> tuple[Array, ...]:
    """`(p, l, u)` with `a = p @ l @ u`, as `scipy.linalg.lu` gives them.

    With `permute_l` it is `(p @ l, u)`. With `p_indices`, p is a vector and `a = l[p] @ u`.
    """
    matrices = as_matrices(a, square=False)
    dtype, home = working_dtype(matrices.dtype), home_of(matrices)
    factors, pivots = room_for_pair(matrices.shape, dtype, home)
    nonfinite = _factor_into(matrices, check_finite, device, factors_out=factors, pivots_out=pivots)
    fill_nan(factors, nonfinite)
    rows, steps = matrices.shape[-2], pivots.shape[-2]
    lower, upper = np.tril(factors[..., :steps], -1), np.triu(factors[..., :steps, :])
    del factors
    lower.T[np.diag_indices(steps)] = 1
    order = row_order(pivots[..., 0] - 1, rows)
    positions = np.indices(order.shape, sparse=True)
    if permute_l:
        return deliver(lower[*positions[:-1], order]), deliver(upper)
    if p_indices:
        p = np.asarray(order, like=home)
    else:
        p = np.zeros((*order.shape, rows), real_dtype(dtype), like=home)
        p[*positions, order] = 1
    return deliver(p), deliver(lower), deliver(upper)


def _determinants(a: Array, logarithm: bool, check_finite: bool, device: str | None) -> Array:
    out = room_for_determinants(a.shape, working_dtype(a.dtype), logarithm, home_of(a))
    fill_nan(out, _factor_into(a, check_finite, device, determinants_out=out))
    return out


@differentiable("det")
def det(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True, *, device: str | None = None
) -> Any:
    """The determinant of each matrix, in double precision, as `scipy.linalg.det` gives it."""
    if (determinants := quick.attempt(_core.quick_determinant, device, (a,), False)) is not None:
        return determinants
    return deliver(_determinants(as_matrices(a), False, check_finite, device)[..., 0, 0][()])


@differentiable("slogdet")
def slogdet(a: ArrayLike, *, device: str | None = None) -> SlogdetResult:
    """`(sign, logabsdet)` of each determinant, as from `numpy.linalg.slogdet`; NaN for non-finite input."""
    if pair := quick.attempt(_core.quick_determinant, device, (a,), True):
        return SlogdetResult(*pair)
    matrices = as_matrices(a)
    return split_slogdet(_determinants(matrices, True, False, device), working_dtype(matrices.dtype))
