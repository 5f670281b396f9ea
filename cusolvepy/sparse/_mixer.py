"""The small dense algebra that brings dense rows back, for a stack. `src/sparse/qr/border.h` has the setting.

The panel W has the rows L for live columns and K for dead ones. J is 1 for a dense row and -1 for a lift.
Given the vector a between the sweeps and the dense rows' right-hand sides f, their residuals y and the
revived part of z = R x solve

    [ J + W_Lᴴ W_L   W_Kᴴ ] [  y  ]   [ f - W_Lᴴ a_L ]
    [      W_K        0   ] [ z_K ] = [     -a_K     ],     and then z_L = a_L + W_L y.

Forming that would square the panel's condition. So y = Z t, where [W_L; I] Z has orthonormal columns, and the
revived rows of W_K Z are factored by QR. All is in double precision, with one matrix for each item.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cusolvepy._arrays import Array, DType, adjoint, widened

_MOST_TURNS = 4  # each gains half the digits of the panel's dtype
_MOST_CONDITION = 64  # of a Gram matrix that is inverted as it stands
_MOST_CHOICES = 4  # the items of a stack revive so many columns in all, for each dense row


class Basis(NamedTuple):
    """Z is `whole`. The panel on the device, times `last`, is W_L Z, and `gram` is that product's."""

    whole: Array
    last: Array
    gram: Array


def orthonormalize(turn: Callable[[Array | None], Array], dtype: DType) -> Basis:
    """`turn` multiplies the panel and gives its Gram matrix (Stathopoulos and Wu, SISC 23(6), 2002)."""
    gram, turns = turn(None), 0
    taken = np.broadcast_to(np.eye(gram.shape[-1], dtype=widened(dtype)), gram.shape)
    while True:
        gram = np.where(np.isfinite(gram).all(axis=(1, 2), keepdims=True), gram, 0).astype(taken.dtype)
        both = gram + adjoint(taken) @ taken
        norms = np.sqrt(both.diagonal(0, 1, 2).real.clip(np.finfo(float).tiny))[..., None]
        values, vectors = np.linalg.eigh(both / norms / adjoint(norms))
        last = vectors / norms / np.sqrt(values.clip(np.finfo(dtype).eps * values.shape[1]))[:, None]
        if turns == _MOST_TURNS or (_MOST_CONDITION * values[:, 0] >= values[:, -1]).all():
            return Basis(taken @ last, last, adjoint(last) @ gram @ last)
        last = last.astype(dtype)
        taken, gram, turns = taken @ last, turn(last), turns + 1


class Revival(NamedTuple):
    """For one item: the `chosen` dead columns, whose rows of W_K Z are the adjoint of `q` times `r`."""

    chosen: Array
    q: Array
    r: Array
    left: Array  # of each dead column, in the whole matrix


def revive(rows: Array, left: Array, most: int, tol: float) -> Revival:
    """`rows` are those of W_K Z, and `left` is what the factorization dropped of each of those columns."""
    rows = rows if np.isfinite(rows).all() else np.zeros_like(rows)
    q, r, order = scipy.linalg.qr(adjoint(rows), mode="economic", pivoting=True, check_finite=False)
    pivots = abs(r.diagonal())[:most]
    count = int(np.cumprod(pivots > max(tol, np.finfo(float).tiny ** 0.25)).sum())
    chosen, others = order[:count], order[count:]
    shares = np.linalg.solve(r[:count, :count], r[:count, count:])
    left = left.copy()
    left[others] += left[chosen] @ abs(shares) + np.linalg.norm(r[count:, count:], axis=0)
    left[chosen] = pivots[:count]
    return Revival(chosen, q[:, :count], r[:count, :count], left)


def commonest(chosen: list[Array], dense_rows: int) -> Array:
    """The sorted union of the items' choices, or as much of it as keeps the mixer small."""
    union, counts = np.unique(np.concatenate([np.empty(0, np.intp), *chosen]), return_counts=True)
    return np.sort(union[np.argsort(-counts, kind="stable")[: _MOST_CHOICES * dense_rows]])


class Mixer:
    """`matrix` takes (Pᴴa, a_K, f) to (s, -z_K, y), where P is the panel on the device and z_L = a_L + P s.

    `revivals` is by item, and its choices are places among the `count` columns that any item revives.
    """

    def __init__(self, basis: Basis, dense_rows: int, revivals: dict[int, Revival], count: int) -> None:
        items, width, _ = basis.whole.shape
        dense, lifts, side = basis.whole[:, :dense_rows], basis.whole[:, dense_rows:], width + count
        self.logdet = -2 * np.linalg.slogdet(basis.whole)[1]  # of the Gram matrix over that of R
        self._revived = np.zeros((items, side))
        system = np.tile(np.eye(side, dtype=dense.dtype), (items, 1, 1))
        system[:, :width, :width] = basis.gram + adjoint(dense) @ dense - adjoint(lifts) @ lifts
        self.columns = np.zeros_like(system)
        self.columns[:, :width, :width] = basis.last
        for item, (chosen, q, r, _) in revivals.items():
            own = width + chosen
            system[item, :width, own], system[item, own, :width], system[item, own, own] = q.T, adjoint(q), 0
            self.columns[item][np.ix_(own, own)] = np.linalg.inv(r)
            self._revived[item, own] = 1
            self.logdet[item] += 2 * np.log(abs(r.diagonal())).sum()

        values, vectors = np.linalg.eigh(np.nan_to_num(system, posinf=0, neginf=0))
        values = np.copysign(abs(values).clip(np.finfo(float).eps), values)
        self.logdet += np.log(abs(values)).sum(axis=1)
        self.inverse = vectors / values[:, None] @ adjoint(vectors)
        outer = np.concatenate([-self.columns, np.pad(dense, ((0, 0), (0, 0), (0, count)))], axis=1)
        self.matrix = outer @ self.inverse @ adjoint(outer)
        self.matrix[:, :width] *= -1
        self._width = width

    def variance_shift(self, spread: Array) -> Array:
        """The diagonal of the inverse Gram matrix less that of R's. `spread` is from cs_border_spread."""
        signs = np.where(np.arange(spread.shape[-1]) < self._width, 1, -1)
        turned = (spread * signs) @ self.columns
        taken = (turned @ self.inverse * turned.conj()).real + abs(spread) ** 2 * self._revived[:, None]
        return np.asarray(-taken.sum(axis=-1))
