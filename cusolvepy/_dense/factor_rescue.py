"""Trouble with LU factors themselves: the ends of the floating-point range, hidden growth, and bad units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import CODES, Array, DType, widened
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import ESTIMATE, SKIP
from cusolvepy._dense.pairs import room_for_pair, row_order
from cusolvepy._dense.rescue import LEAST_GAIN
from cusolvepy._dense.system import System
from cusolvepy._gpu.array import on_host
from cusolvepy._runtime.devices import Place
from cusolvepy._scaling import balance, peak_exponents, scaled, times


def _of_upper(exponents: Array, rows: int) -> Array:
    """Exponents by column, for U alone."""
    return np.where(np.tri(rows, exponents.shape[-1], -1, dtype=bool), 0, exponents)


class Refactored(NamedTuple):
    """The extreme items of a stack, factored with their columns times 2^-`exponents`: no pivot moves."""

    findings: Findings  # of the whole stack
    items: Array
    scaled_factors: Array
    pivots: Array  # as columns, counted from 1
    exponents: Array

    @classmethod
    def of(cls, place: Place, a: Array, findings: Findings) -> Refactored:
        """`a` has one axis of items."""
        items, dtype = findings.extreme["item"], findings.dtype
        matrices = on_host(a[items]).astype(dtype, copy=False)
        # Well above 1, so that pivots far below their column's peak are in range too.
        exponents = peak_exponents(matrices, 1) - np.finfo(dtype).maxexp // 4
        factors, pivots = room_for_pair(matrices.shape, dtype, None)
        found = _core.dense(
            place, CODES[dtype], SKIP, scaled(matrices, -exponents), factors_out=factors, pivots_out=pivots
        )
        records = Findings(found, dtype, items.shape).records
        records["item"] = items[records["item"]]
        records["rcond"][records["extreme"] != 0], records["extreme"] = 0, 0
        return cls(findings.revised(items, records), items, factors, pivots, exponents)

    def factors(self) -> tuple[Array, Findings]:
        """In the caller's units, where U may overflow."""
        factors = scaled(self.scaled_factors, _of_upper(self.exponents, self.scaled_factors.shape[1]))
        lost = self.items[~np.isfinite(factors).all(axis=(1, 2))]
        records = self.findings.records[np.isin(self.findings.records["item"], lost)]
        records["growth"] = np.inf
        return factors, self.findings.revised(records=records)

    def determinants(self, logarithm: bool) -> Array:
        """As cs_determinant_args has them."""
        diagonal = np.einsum("kii->ki", self.scaled_factors).astype(widened(self.scaled_factors.dtype))
        fractions, powers = np.frexp(abs(diagonal))
        exchanged = self.pivots[..., 0] != np.arange(1, diagonal.shape[1] + 1)
        sign = np.where(exchanged, -np.sign(diagonal), np.sign(diagonal)).prod(axis=1) + 0.0
        with np.errstate(divide="ignore"):
            logs = np.log2(fractions).sum(axis=1)
        power = (powers + self.exponents[:, 0]).sum(axis=1)
        if logarithm:
            return np.stack([sign, (logs + power) * np.log(2)], axis=1)[..., None]
        whole = np.floor(np.where(sign == 0, 0, logs)).astype(int)
        return scaled(sign * np.exp2(logs - whole), np.clip(whole + power, -4096, 4096))[:, None, None]


def solve_in_range(
    place: Place, records: Array, factors: Array, pivots: Array, system: System, trans: int
) -> Array:
    """Solves anew with U's columns and b brought to unit size, and gives the records that now stand.

    The factors are those of the records' items, on the host, with pivots as columns counted from 1.
    """
    n, items = factors.shape[-1], records["item"]
    exponents = peak_exponents(np.triu(factors), 1)
    by_row, b = -exponents.swapaxes(1, 2), system.sides_of(items, n)
    before, after = (by_row, 0) if trans else (0, by_row)
    shifts = peak_exponents(np.nan_to_num(b, posinf=0, neginf=0), 1, before)
    y, in_range = np.empty(b.shape, system.dtype), scaled(factors, -_of_upper(exponents, n))
    found = _core.dense(
        place,
        CODES[system.dtype],
        ESTIMATE,
        in_range,
        scaled(b, before - shifts),
        y,
        trans=trans,
        pivots=pivots,
    )
    system.solutions(n)[items] = x = scaled(y, after + shifts)
    fresh, records = Findings(found, factors.dtype, items.shape).records, records.copy()
    records["rcond"] = np.where(
        records["extreme"], fresh["rcond"] * (fresh["extreme"] == 0), records["rcond"]
    )
    records["nonfinite_x"], records["extreme"] = ~np.isfinite(x).all(axis=(1, 2)), 0
    return records


def with_growth(factors: Array, findings: Findings) -> Findings:
    """For a caller's own pair, where U's peak stood in for ‖A‖₁: the findings with its growth set apart.

    U's first row is a row of A. Only where that is far below the peak is the peak's column of A worked out.
    """
    n, eps = factors.shape[-1], float(np.finfo(findings.dtype).eps)
    records = findings.records[(findings.records["rcond"] < eps ** (2 / 3)) & (findings.records["info"] == 0)]
    records = records[np.isfinite(records["norm"]) & (records["extreme"] == 0)]
    if len(records):
        first_rows = abs(on_host(factors[:, 0][records["item"]])).max(axis=1)
        records = records[records["norm"] > np.maximum(_core.most_growth, n) * first_rows.astype(float)]
    if not len(records):
        return findings
    own = on_host(factors[records["item"]])
    upper = np.triu(own)
    column = np.take_along_axis(upper, abs(upper).max(axis=1).argmax(axis=1)[:, None, None], 2)[..., 0]
    column = column.astype(widened(own.dtype))
    norms = abs(column + times(np.tril(own, -1))(column)).sum(axis=1)
    growth = records["norm"] / np.maximum(norms, records["norm"] * eps)
    records["growth"], records["rcond"] = growth, records["rcond"] * np.maximum(growth, 1)
    return findings.revised(records=records)


def rows_grew(matrices: Array, factors: Array, pivots: Array) -> Array:
    """Marks the items with a row of |L||U| far above that of |A|. Pivots are columns counted from 1."""
    n, sizes = matrices.shape[-1], abs(factors)
    upper = np.triu(sizes).sum(axis=2, dtype=float)
    grown = np.take_along_axis(
        upper + times(np.tril(sizes, -1))(upper), row_order(pivots[..., 0] - 1, n), axis=1
    )
    return np.asarray(
        (grown > _core.most_growth * n * n * abs(matrices).sum(axis=2, dtype=float)).any(axis=1)
    )


def _still_hopeless(records: bytes, dtype: DType, before: Array) -> Array:
    after = Findings(records, dtype, before.shape)
    rcond = after.spread(after.records, "rcond", np.inf, float)
    good = (rcond >= np.finfo(dtype).eps) & (rcond >= LEAST_GAIN * before["rcond"])
    return np.asarray(~good | after.mask(after.nonfinite, after.unstable, after.extreme))


class FactorVerdict:
    """The second look that on_singular="nan" takes: is an item ill-conditioned only in its units?

    Pivots count from 0. The factors are exact for a matrix within a few eps of |L||U|, so that is what must
    be well conditioned once equilibrated.
    """

    def __init__(self, place: Place, factors: Array, pivots: Array, findings: Findings) -> None:
        suspects = findings.ill_conditioned
        factors, n, count = on_host(factors[suspects["item"]]), factors.shape[-1], len(suspects)
        self._findings = findings
        self.hopeless = findings.mask(findings.nonfinite, findings.singular)
        self._rescued = suspects
        if not count:
            return
        lower, upper = np.tril(abs(factors), -1) + np.eye(n, dtype=np.float32), np.triu(abs(factors))
        column_sums = times(upper.swapaxes(1, 2), lower.swapaxes(1, 2))
        rows, columns = balance(times(lower, upper), column_sums, (count, n))
        with np.errstate(all="ignore"):
            norms = scaled(column_sums(np.exp2(rows)), columns).max(axis=1).reshape(count, 1, 1)
        del lower, upper, column_sums
        exponents = rows[:, :, None] + np.where(
            np.tri(n, k=-1, dtype=bool), -rows[:, None, :], columns[:, None, :]
        )
        unmoved = np.broadcast_to(np.arange(1, n + 1, dtype=np.int32)[:, None], (count, n, 1))
        records = _core.dense(
            place, CODES[factors.dtype], ESTIMATE, scaled(factors, exponents), pivots=unmoved, norms=norms
        )
        lost = _still_hopeless(records, factors.dtype, suspects)
        self.hopeless.ravel()[suspects["item"]] = lost
        self._rescued = suspects[~lost]
        rows = np.take_along_axis(rows, row_order(pivots[suspects["item"]], n), axis=1)
        self._units = (columns[~lost], rows[~lost])

    def warn_if_swamped(self, system: System, trans: int) -> None:
        """A rescued solution is accurate in the scaled units. Its rounding errors may still swamp it in the
        caller's, where bad row units misled the pivoting."""
        if not len(self._rescued):
            return
        units = self._units[trans != 0][:, :, None]
        sizes = abs(on_host(system.solutions(units.shape[1])[self._rescued["item"]]))
        noise = scaled(sizes, units.max(axis=1, keepdims=True) - units).max(axis=1)
        swamped = (noise * np.sqrt(np.finfo(self._findings.dtype).eps) > sizes.max(axis=1)).any(axis=1)
        self._findings.warn_of_conditioning(self._rescued[swamped])
