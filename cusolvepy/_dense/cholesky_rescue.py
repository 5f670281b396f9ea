"""A second look at the Cholesky factors in trouble, with their matrices scaled to a diagonal near 1.

Such scaling by powers of two changes no rounding error, unless something underflowed. So the accuracy of a
solve follows the condition of the scaled matrix (van der Sluis, Numer. Math. 14, 1969), and bad units alone
are no cause for a warning.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, Array
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import ESTIMATE, band_of
from cusolvepy._dense.rescue import LEAST_GAIN, matrices_of, uneven
from cusolvepy._dense.structured import CHOLESKY
from cusolvepy._runtime.devices import Place
from cusolvepy._scaling import peak_exponents, scaled

_TRIANGLE = band_of("lower triangular", False, False)


def no_exchanges(factors: Array) -> Array:
    """Pivots, which tell _core that it is given factors. `factors` has at most one axis of items."""
    return np.broadcast_to(np.int32(1), (*factors.shape[:-1], 1))


def _judged(place: Place, balanced: Array, findings: Findings, before: Array, **stages: Any) -> Findings:
    """With the verdicts on the `balanced` items in place of those `before`, where scaling gained."""
    found = _core.dense(place, CODES[balanced.dtype], ESTIMATE, balanced, kind=CHOLESKY, **stages)
    after, records = Findings(found, balanced.dtype, balanced.shape[:1]).records, before.copy()
    after["rcond"][after["extreme"] != 0] = 0
    gains = (before["extreme"] != 0) | (after["rcond"] >= LEAST_GAIN * before["rcond"])
    for field in ("info", "rcond"):
        records[field][gains] = after[field][gains]
    records["extreme"] = records["growth"] = 0
    return findings.revised(records=records)


def judge_factors(place: Place, factors: Array, findings: Findings) -> Findings:
    """For lower factors whose matrices are unknown."""
    before = findings.among(findings.ill_conditioned, findings.extreme)
    if not len(before):
        return findings
    own = matrices_of(factors.reshape(-1, *factors.shape[-2:]), before["item"], _TRIANGLE, findings.dtype)
    balanced = scaled(own, -peak_exponents(own, 2))
    return _judged(place, balanced, findings, before, pivots=no_exchanges(balanced))


def factor_again(place: Place, a: Array, findings: Findings) -> tuple[Findings, Array]:
    """The findings that stand, and on the host new factors for the items that were `extreme`."""
    n = a.shape[-1]
    a = a.reshape(-1, n, n)
    before = findings.among(uneven(a, findings.ill_conditioned, _TRIANGLE), findings.extreme)
    if not len(before):
        return findings, np.empty((0, n, n), findings.dtype)
    own = matrices_of(a, before["item"], _TRIANGLE, findings.dtype)
    exponents = np.frexp(own.diagonal(0, 1, 2).real)[1][:, :, None] // 2
    balanced, factors = scaled(own, -exponents - exponents.swapaxes(1, 2)), own
    findings, extreme = (
        _judged(place, balanced, findings, before, factors_out=factors),
        before["extreme"] != 0,
    )
    return findings, scaled(factors[extreme], exponents[extreme])
