"""What _core found wrong with each matrix, as data, and the one place where that becomes an error."""

from __future__ import annotations

import math

import numpy as np

from cusolvepy import _core
from cusolvepy._arrays import Array, DType
from cusolvepy._trouble import Indices, SingularMatrixError, warn_ill_conditioned

# cs_finding in src/dense/dense.h.
_RECORD = np.dtype(
    [
        ("item", "i8"),
        ("info", "i8"),
        ("nonfinite_a", "i8"),
        ("nonfinite_b", "i8"),
        ("nonfinite_x", "i8"),
        ("extreme", "i8"),
        ("suspect", "i8"),
        ("norm", "f8"),
        ("rcond", "f8"),
        ("growth", "f8"),
    ]
)
_MOST_NAMED = 5


def _merged(records: Array) -> Array:
    """One record for each item. A matrix with many right-hand sides has one for each band of them."""
    items, first, places = np.unique(records["item"], return_index=True, return_inverse=True)
    merged = records[first]
    for field in ("nonfinite_b", "nonfinite_x") if items.size < len(records) else ():
        merged[field] = np.bincount(places, records[field]) > 0
    return merged


def locate(marked: Array, stack: tuple[int, ...]) -> tuple[str, Indices]:
    """Names the matrices of a mask that broadcasts to the stack, and gives their indices."""
    if not stack:
        return "the matrix", ()
    indices = np.nonzero(np.broadcast_to(marked, stack))
    count = len(indices[0])
    places = zip(*(axis[:_MOST_NAMED].tolist() for axis in indices), strict=True)
    names = ", ".join(str(place[0] if len(place) == 1 else place) for place in places)
    if count == 1:
        return f"the matrix at index {names}", indices
    return (
        f"each of {count} matrices (at indices {names}{', ...' if count > _MOST_NAMED else ''})",
        indices,
    )


class Findings:
    """Items count through the `distinct` matrices, which broadcast to the caller's `stack`."""

    def __init__(
        self,
        records: bytes | Array,
        dtype: DType,
        distinct: tuple[int, ...],
        stack: tuple[int, ...] | None = None,
    ) -> None:
        own = np.frombuffer(records, _RECORD) if isinstance(records, bytes) else records
        self.records = own = _merged(own) if len(own) > 1 else own.copy()
        self.dtype = dtype
        self.distinct = distinct
        self.stack = distinct if stack is None else stack
        if not len(own):
            self.nonfinite = self.singular = self.extreme = self.grown = own
            self.ill_conditioned = self.suspect = self.overflowed = self.unstable = own
            return
        eps = float(np.finfo(dtype).eps)
        finite = own["nonfinite_a"] == 0
        pivoted, ranged = finite & (own["info"] == 0), own["extreme"] == 0
        grown = finite & (own["growth"] > _core.most_growth)
        self.nonfinite = own[~finite]
        self.singular = own[finite & ~pivoted]
        self.extreme = own[finite & ~ranged]
        self.grown = own[grown]
        self.ill_conditioned = own[pivoted & ranged & (own["rcond"] < eps)]
        self.suspect = own[pivoted & ranged & (own["suspect"] != 0)]
        self.overflowed = own[pivoted & (own["nonfinite_x"] > own["nonfinite_b"])]
        # Growth that costs half the digits, or with the condition number two thirds.
        tolerated = np.minimum(own["rcond"] * eps ** (-2 / 3), eps**-0.5)
        self.unstable = own[pivoted & grown & (own["growth"] > tolerated)]

    def revised(self, cleared: Array | tuple[()] = (), records: Array | None = None) -> Findings:
        """With nothing but b wrong in the `cleared` items, and with `records` in place of their own."""
        own = self.records.copy()
        chosen = np.isin(own["item"], cleared)
        for field in ("info", "nonfinite_x", "extreme", "suspect", "growth"):
            own[field][chosen] = 0
        own["rcond"][chosen] = math.inf
        if records is not None:
            own = np.concatenate([own[~np.isin(own["item"], records["item"])], records])
        return Findings(own, self.dtype, self.distinct, self.stack)

    def with_solve(self, solve: Findings) -> Findings:
        """These findings of some factors, with what a solve with them found of b and x."""
        return Findings(np.concatenate([self.records, solve.records]), self.dtype, self.distinct, self.stack)

    def among(self, *groups: Array) -> Array:
        """The records of the items in any of the groups."""
        return np.asarray(self.records[self.mask(*groups).ravel()[self.records["item"]]])

    def out_of_range(self) -> Array:
        """The records of the items whose solves may have left the range on the way."""
        records = self.among(self.extreme, self.overflowed)
        return np.asarray(records[records["info"] == 0])

    def of_item(self, item: int) -> Findings:
        records = self.records[self.records["item"] == item]
        records["item"] = 0
        return Findings(records, self.dtype, ())

    def spread(self, records: Array, field: str, rest: float, dtype: DType | type) -> Array:
        """One field for every distinct matrix, with `rest` for those that have no record."""
        values: Array = np.full(math.prod(self.distinct), rest, dtype)
        values[records["item"]] = records[field]
        return values.reshape(self.distinct)

    def mask(self, *groups: Array) -> Array:
        marked = np.zeros(math.prod(self.distinct), bool)
        for records in groups:
            marked[records["item"]] = True
        return marked.reshape(self.distinct)

    def locate(self, records: Array) -> tuple[str, Indices]:
        return locate(self.mask(records), self.stack)

    def summary(self) -> str:
        groups = {
            "not finite": self.nonfinite,
            "singular": self.singular,
            "ill-conditioned": self.ill_conditioned,
        }
        counts = {name: np.count_nonzero(self.mask(records)) for name, records in groups.items()}
        found = [f"{count:,} {name}" if self.stack else name for name, count in counts.items() if count]
        return ", ".join(found) or "full"

    def require_finite(self, name: str = "a") -> None:
        if len(self.nonfinite):
            where = f", but {self.locate(self.nonfinite)[0]} does" if self.stack else ""
            raise ValueError(f"{name} must not contain infs or NaNs{where}")
        if self.records["nonfinite_b"].any():
            raise ValueError("b must not contain infs or NaNs")

    def _singularity(self) -> tuple[str, Indices]:
        subject, indices = self.locate(self.singular)
        if len(self.singular) > 1:
            return f"{subject} is singular: a pivot is exactly zero", indices
        info = self.singular["info"][0]
        return f"{subject} is singular: pivot {info}, that of column {info - 1}, is exactly zero", indices

    def require_pivots(self) -> None:
        if len(self.singular):
            message, indices = self._singularity()
            hint = '. on_singular="nan" solves the others' if self.stack else ""
            raise SingularMatrixError(message + hint, indices)

    def warn_of_zero_pivots(self) -> None:
        if len(self.singular):
            warn_ill_conditioned(*self._singularity())

    def warn_of_conditioning(self, records: Array | None = None) -> None:
        records = self.ill_conditioned if records is None else records
        if len(records):
            subject, indices = self.locate(records)
            rcond = records["rcond"].min()
            cause = (
                f"rcond = {rcond:.3g}" if rcond else "or one scaled to the limit of the floating-point range"
            )
            message = f"{subject} is so ill-conditioned that the result may not be accurate"
            warn_ill_conditioned(f"Ill-conditioned matrix ({cause}): {message}", indices)

    def warn_of_overflow(self, excused: Array) -> None:
        """`excused` marks the distinct matrices that have a warning of their own, or no result."""
        records = self.overflowed[~excused.ravel()[self.overflowed["item"]]]
        if len(records):
            subject, indices = self.locate(records)
            warn_ill_conditioned(f"the solution for {subject} overflowed", indices)

    def warn_of_growth(self, excused: Array | None = None) -> None:
        """`excused` marks the distinct matrices whose results are being thrown away."""
        records = self.unstable if excused is None else self.unstable[~excused.ravel()[self.unstable["item"]]]
        if len(records):
            subject, indices = self.locate(records)
            growth = records["growth"].max()
            message = f"the LU factors of {subject} grew {growth:.3g} times: the result may not be accurate"
            warn_ill_conditioned(message, indices)
