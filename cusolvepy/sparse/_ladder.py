"""What follows when the judge refuses an answer, or a matrix: other factorizations, for one matrix at a time.

Corrections are the first rung, and belong to the native solve. The later ones are all in double precision.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from cusolvepy._arrays import Array, widened
from cusolvepy._gpu.array import on_host
from cusolvepy._trouble import Indices, warn_ill_conditioned
from cusolvepy.sparse._factors import TOLERATED_ERROR, Factors, Mode, Solution

_MOST_NAMED = 5


def _merit(verdicts: Array) -> Array:
    """Lower is better."""
    merit: Array = np.minimum(verdicts["error"], 1) + verdicts["backward_error"]
    return np.where(np.isnan(merit), np.inf, merit)


class Ladder:
    """Each rung is made when it is first needed, and kept. One that would be of no use is None."""

    def __init__(self, rungs: Sequence[Callable[[], Factors | None]], eps: float) -> None:
        """`eps` is that of the caller's data."""
        self._makers, self._eps = rungs, eps
        self._made: dict[int, Factors | None] = {}

    @property
    def nbytes(self) -> int:
        return sum(factors.nbytes for factors in list(self._made.values()) if factors)

    def keep(self, number: int, factors: Factors | None) -> None:
        """Takes a rung that was made elsewhere."""
        self._made[number] = factors

    def forget(self, factors: Factors) -> None:
        """Leaves out the rung that has become the first to be tried."""
        self._made = {number: None if own is factors else own for number, own in self._made.items()}

    def rung(self, number: int) -> Factors | None:
        if number not in self._made:
            self._made.setdefault(number, self._makers[number]())
        return self._made[number]

    def climb(self, mode: Mode, b: Array, found: Solution, *, rounded: bool = False) -> Solution:
        """Improves the poor columns of `found`, in place. Both are on the host, and wide."""
        for number in range(len(self._makers)):
            poor = np.flatnonzero(found.is_poor(self._eps))
            if not poor.size:
                break
            try:
                factors = self.rung(number)
            except MemoryError:
                if (found.verdicts["error"] <= TOLERATED_ERROR).all():
                    break  # only small unknowns are at stake, which is worth a warning and no more
                raise
            if factors is None:
                continue
            new = factors.apply(mode, b[:, poor], rounded=rounded)
            better = ~new.is_poor(self._eps) | (_merit(new.verdicts) <= _merit(found.verdicts[poor]))
            found.x[:, poor[better]], found.verdicts[poor[better]] = new.x[:, better], new.verdicts[better]
            if factors.is_last_word and found.is_stable(self._eps).all():
                break
        return found


def wide_copy(array: Array) -> Array:
    return on_host(array).astype(widened(array.dtype))


def settle(stack: Solution, item: int, found: Solution, residual: Callable[[Array], Array] | None) -> None:
    """Puts a wide solution on the host in its place in the stack. `residual` gives the norms for an x."""
    with np.errstate(all="ignore"):
        x = found.x.astype(stack.x.dtype)
        found.verdicts["error"][~np.isfinite(x).all(axis=0)] = np.nan
        if residual:
            found.verdicts["residual_norm"] = residual(x)
    stack.x[item], stack.verdicts[item] = x, found.verdicts


def locate(chosen: Array, stacked: bool) -> tuple[str, Indices]:
    """Words for the chosen items, to follow a noun, and their indices."""
    if not stacked:
        return "", ()
    items = np.flatnonzero(chosen)
    names = ", ".join(map(str, items[:_MOST_NAMED])) + (", ..." if items.size > _MOST_NAMED else "")
    return f" at {'indices' if items.size > 1 else 'index'} {names}", (items,)


def warn_if_poor(solution: Solution, eps: float, stacked: bool, excused: Array) -> None:
    """`excused` marks the items that have a warning of their own, which leaves only overflow to tell."""
    errors = solution.verdicts["error"]
    poor = solution.is_poor(eps) & (np.isnan(errors) | ~excused[:, None])
    if not poor.any():
        return
    worst = errors[poor].max()
    if np.isnan(worst):
        cause = "it overflowed"
    elif worst > TOLERATED_ERROR:
        cause = "errors as small as the rounding of the data could spoil it"
    else:
        backward = solution.verdicts["backward_error"][poor].max()
        cause = f"its small unknowns leave a componentwise backward error of {backward:.1e}"
    where, indices = locate(poor.any(axis=1), stacked)
    warn_ill_conditioned(f"the solution{where} may not be accurate: {cause}", indices)
