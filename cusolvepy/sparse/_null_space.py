"""Taking the null space out of a vector, orthogonally in the caller's units.

There are two ways. Damping filters it out with one more factorization, however large it is, but only if the
units are alike. A basis serves any units, and costs what it holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from cusolvepy._arrays import Array, gaussian
from cusolvepy._scaling import scaled as times_power
from cusolvepy.sparse._border import factor_qr
from cusolvepy.sparse._engine import Tree
from cusolvepy.sparse._entries import Entries, column_norms
from cusolvepy.sparse._factors import DOUBLE_EPS, TOLERATED_ERROR, Factors, Mode
from cusolvepy.sparse._split import Split

_FEW_DEAD = 8  # their basis costs less than a factorization
_LARGE_BASIS = 100  # entries for each column, from which a few digits are given up to save the time
_MOST_FINE = 2**22  # entries of a basis that keeps its noise, and so may be dense
_ROUNDING = 16  # eps, of a vector's largest entry: a residual that cannot be bettered
_CORRECTED_NOISE = DOUBLE_EPS**1.5  # of that entry: doubled residuals get far smaller ones than eps right
# Factors with a least singular value above this may leave a solve uncorrected, with errors of κ² eps.
_WELL_CONDITIONED = 0.1
_LONG_VECTOR = 100  # one that is so much longer than its entry for its dead column costs two digits


class NullSpace:
    """`dead` marks the columns that a solution is to leave out before it is projected.

    The null space is `exact` if it is that of a matrix whose entries are each within rounding of M's, and
    `sure` if it is exact or the units cannot magnify its errors.
    """

    factors: Factors
    dead: Array
    exact: bool
    sure: bool

    def __init__(self, split: Split) -> None:
        self.split = split
        columns = split.scaled.exponents.columns
        with np.errstate(over="ignore"):
            self._units = np.ldexp(1.0, columns - (columns.max() + columns.min()) // 2)
            self._spread = float(self._units.max() / self._units.min())

    def project(self, vectors: Array) -> Array:
        raise NotImplementedError


class _Filter(NullSpace):
    """λ²(MᴴM + λ²)⁻¹ keeps the null space and shrinks the rest, if λ lies between their singular values."""

    def __init__(self, split: Split) -> None:
        super().__init__(split)
        dropped = column_norms(split.left_out(split.dead)).max() / np.sqrt(np.count_nonzero(split.dead))
        self._overlap = 4 * max(dropped, DOUBLE_EPS) * self._spread / split.smallest
        self.is_sharp = self._overlap <= split.scaled.matrix.eps**0.5
        self.dead, self.exact = split.dead, False
        self.sure = self.is_sharp or self._overlap <= TOLERATED_ERROR

    def prepare(self) -> NullSpace:
        scaled = self.split.scaled
        self._damp = self._units * (self.split.smallest * self._overlap**0.5 / self._units.max())
        self.factors = scaled.factor(np.zeros_like(self.dead), np.hypot(scaled.damp, self._damp))
        return self

    def _keep(self, vectors: Array) -> Array:
        damp = self._damp[:, None]
        return np.asarray(-damp * self.factors.apply(Mode.GRAM, damp * vectors, scaled=True).x)

    def project(self, vectors: Array) -> Array:
        for _ in range(2):  # each repetition, here and within, squares an error
            vectors = vectors - self._keep(self._keep(vectors))
        return vectors


def _without_noise(basis: Any, own: Array, least: Array) -> Any:
    """Drops the entries of each vector that are within its `least`, but for its `own`."""
    vector = np.repeat(np.arange(own.size), np.diff(basis.indptr))
    basis.data[(abs(basis.data) <= least[vector]) & (basis.indices != own[vector])] = 0
    basis.eliminate_zeros()
    return basis


def _peaks(basis: Any, sizes: Array) -> Array:
    """For each vector, the entry with the largest size."""
    vector = np.repeat(np.arange(basis.shape[1]), np.diff(basis.indptr))
    entries = np.flatnonzero(sizes == np.maximum.reduceat(sizes, basis.indptr[:-1])[vector])
    return np.asarray(entries[np.unique(vector[entries], return_index=True)[1]])


class _Basis(NullSpace):
    """One sparse vector for each dead column, with a QR of their own.

    An entry that should be zero comes out as rounding error, which a light column's units could blow up. So
    such entries are dropped, and the lightest columns are made the dead ones (as in Hough and Vavasis, SIMAX
    18(2), 1997). The vectors are then far from parallel in the caller's units too.
    """

    def __init__(self, split: Split, most_noise: float = 1) -> None:
        super().__init__(split)
        self._noise, self._most_noise = 0.0, min(most_noise, split.scaled.matrix.eps**0.5)
        self._basis, self._own = self._find()
        self.is_long = bool(
            abs(self._basis.data).max() > _LONG_VECTOR or split.smallest * _LONG_VECTOR**2 < 1
        )

    def _noise_in(self, vectors: Array) -> Array:
        """What counts as zero in each. Data in single precision may still be exactly dependent."""
        scaled, peak = self.split.scaled, abs(vectors).max(axis=0)
        missed = np.clip(64 * abs(scaled.sparse @ vectors).max(axis=0) / peak, DOUBLE_EPS, scaled.matrix.eps)
        noise = np.minimum(8 * missed / min(self.split.smallest, 1), self._most_noise)
        self._noise = max(self._noise, float(noise.max()))
        return np.asarray(noise * peak)

    def _corrected(self, vectors: Array) -> Array:
        """Null vectors with no more noise than `_noise_in` expects, where the units would magnify it."""
        needed = self.split.smallest > _WELL_CONDITIONED and self._spread > _LONG_VECTOR
        return self.split.completed(vectors) if needed else vectors

    def _share_a_solve(self, group: Array) -> tuple[Any, Array]:
        """The vectors of those dead columns that have an island to themselves, and the columns."""
        scaled, size = self.split.scaled, self.split.dead.size
        weights = np.zeros((size, 1))
        weights[group] = 1 + abs(gaussian(group.size, 1)) % 1
        vector = self._corrected(self.split.completed(weights))
        support = np.flatnonzero((abs(vector) > self._noise_in(vector)) | (weights > 0))
        labels = scaled.islands(support)
        homes = labels[np.searchsorted(support, group)]
        alone = np.bincount(homes)[homes] == 1
        owner = np.full(labels.max() + 1, -1)
        owner[homes[alone]] = np.arange(np.count_nonzero(alone))
        rows, vectors, own = support[owner[labels] >= 0], owner[labels][owner[labels] >= 0], group[alone]
        values = vector[rows, 0] / weights[own[vectors], 0]
        return sp.csc_array((values, (rows, vectors)), shape=(size, own.size)), own

    def _find(self) -> tuple[Any, Array]:
        """Vectors that lie apart share a solve. Those that met another try again in smaller groups."""
        order = self.split.scaled.matrix.tree.for_damping().order
        pending, groups, found = order[self.split.dead[order]], 1, []
        while pending.size > _FEW_DEAD * groups:
            found += [self._share_a_solve(pending[k::groups]) for k in range(groups)]
            pending = pending[~np.isin(pending, np.concatenate([own for _, own in found]))]
            groups *= 4
        parts = [part for part, _ in found] + list(self._one_by_one(pending, self._noise_in))
        return sp.hstack(parts, format="csc"), np.concatenate([*(own for _, own in found), pending])

    def _one_by_one(self, dead: Array, noise_in: Callable[[Array], Array]) -> Iterator[Any]:
        done = 0
        for vectors in map(self._corrected, self.split.null_blocks(dead)):
            own = dead[done : (done := done + vectors.shape[1])]
            yield _without_noise(sp.csc_array(vectors), own, noise_in(vectors))

    def _sharpened(self) -> tuple[Any, Array]:
        """Vectors that have lost more than noise are made again, and keep all but their last digits."""
        scaled, basis, own = self.split.scaled, self._basis, self._own
        missed = abs(scaled.sparse @ basis).max(axis=0).toarray().ravel()
        blunt = missed > _ROUNDING * scaled.matrix.eps * abs(basis).max(axis=0).toarray().ravel()

        def last_digits(vectors: Array) -> Array:
            return np.asarray(scaled.matrix.eps * abs(vectors).max(axis=0))

        parts = [basis[:, np.flatnonzero(~blunt)], *self._one_by_one(own[blunt], last_digits)]
        return sp.hstack(parts, format="coo"), np.r_[own[~blunt], own[blunt]]

    def as_found(self) -> Any:
        """In the caller's units, and in the order of the split's dead columns, where each vector is 1."""
        (basis, dead), columns = self._sharpened(), self.split.scaled.exponents.columns
        own = dead[basis.col]
        values = np.where(basis.row == own, 1, times_power(basis.data, columns[basis.row] - columns[own]))
        places = basis.row, np.searchsorted(np.sort(dead), own)
        return sp.csc_array((values, places), shape=basis.shape)

    def _exchange(self) -> bool:
        """Gives vectors a lighter dead column, at once where they do not meet. False if none needs one."""
        basis, own = self._basis, self._own
        sizes = abs(basis.data) * self._units[basis.indices]
        peaks = _peaks(basis, sizes)
        chosen = np.flatnonzero(sizes[peaks] > _LONG_VECTOR * self._units[own])
        if not chosen.size:
            return False
        chosen = chosen[np.argsort(-sizes[peaks[chosen]], kind="stable")]
        _, first = np.unique(basis.indices[peaks[chosen]], return_index=True)
        chosen, by_rows = chosen[np.sort(first)], basis.tocsr()
        meetings = by_rows[basis.indices[peaks[chosen]]][:, chosen].tocoo()
        chosen = np.delete(chosen, np.maximum(meetings.row, meetings.col)[meetings.row != meetings.col])

        own[chosen] = basis.indices[peaks[chosen]]
        others = sp.diags_array(1.0 - np.isin(np.arange(own.size), chosen))
        pivots = basis[:, chosen] @ sp.diags_array(1 / basis.data[peaks[chosen]])
        shares = sp.eye_array(own.size, format="csr")[chosen] - by_rows[own[chosen]] @ others
        terms = sp.csc_array(abs(basis) @ others + abs(pivots) @ abs(shares))
        least = self._noise * np.maximum.reduceat(terms.data, terms.indptr[:-1])
        self._basis = _without_noise(sp.csc_array(basis @ others + pivots @ shares), own, least)
        return True

    def prepare(self) -> _Basis:
        while self._exchange():
            pass
        scaled, basis = self.split.scaled, self._basis
        missed, terms = abs(scaled.sparse @ basis), abs(scaled.sparse) @ abs(basis)
        self.exact, self.is_tight = (
            not ((missed - allowed * terms).data > 0).any()
            for allowed in (scaled.matrix.eps ** (2 / 3), _ROUNDING * scaled.matrix.eps)
        )
        self.is_magnified = self._noise * self._spread > TOLERATED_ERROR
        # Data that are dependent only to single precision may keep a third of their digits.
        rounded = self._noise ** (1 / 3) if scaled.matrix.eps > DOUBLE_EPS else 0
        self.sure = self.exact or self._noise * self._spread <= max(TOLERATED_ERROR, rounded)
        self.dead = np.isin(np.arange(basis.shape[0]), self._own)
        self._basis = sp.diags_array(self._units) @ basis
        entries = Entries.of_sparse(self._basis)
        tree = Tree(entries.cols, entries.indptr, entries.indices, "auto")
        self.factors = factor_qr(tree, scaled.matrix.site, entries.values[None])
        return self

    def project(self, vectors: Array) -> Array:
        return np.asarray(vectors - self._basis @ self.factors.apply(Mode.LEAST_SQUARES, vectors).x)


def _basis_is_large(split: Split) -> bool:
    """Going by a sample of its vectors."""
    dead = np.flatnonzero(split.dead)
    sizes = abs(next(split.null_blocks(dead[:: dead.size // _FEW_DEAD])))
    return bool((sizes > DOUBLE_EPS**0.5).sum(axis=0).mean() * dead.size > _LARGE_BASIS * sizes.shape[0])


def null_vectors(split: Split) -> Any:
    """A sparse basis whose rows for the dead columns, of which there are some, are the identity."""
    return _Basis(split).as_found() if split.rank else sp.eye_array(split.dead.size, format="csc")


def null_space_of(split: Split) -> NullSpace:
    """For a split with both live and dead columns."""
    if np.count_nonzero(split.dead) > _FEW_DEAD:
        damping = _Filter(split)
        if damping.is_sharp or (damping.sure and _basis_is_large(split)):
            return damping.prepare()
    basis = _Basis(split)
    if basis.is_long and (better := split.rechosen()) is not split:
        basis = _Basis(better)
    basis.prepare()
    # Entries that were taken for noise may be true, and count in the caller's units.
    affordable = np.count_nonzero(split.dead) <= max(_FEW_DEAD, _MOST_FINE // split.dead.size)
    if basis.is_magnified and not basis.is_tight and affordable:
        for noise in (split.scaled.matrix.eps, _CORRECTED_NOISE):
            finer = _Basis(basis.split, noise).prepare()
            if finer.is_tight or finer.exact > basis.exact:
                return finer
    return basis
