"""Small least-squares problems in wild units, and their solutions in exact rational arithmetic."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

KINDS = ("square", "tall", "wide", "damped", "deficient")


def rational(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array, float).astype(object))


def reduce_rows(a):
    """The reduced row echelon form without its zero rows, and its pivot columns."""
    a, pivots = a.copy(), []
    for col in range(a.shape[1]):
        row = len(pivots)
        below = row + np.flatnonzero(a[row:, col])
        if below.size:
            a[[row, below[0]]] = a[[below[0], row]]
            a[row] = a[row] / a[row, col]
            for other in np.flatnonzero(a[:, col]):
                a[other] = a[other] - a[other, col] * a[row] if other != row else a[row]
            pivots.append(col)
    return a[: len(pivots)], pivots


def divide(a, b):
    return reduce_rows(np.column_stack([a, b]))[0][:, len(a) :]


def shortest(a, b):
    """The shortest least-squares solution, from a = c r with both of full rank."""
    r, pivots = reduce_rows(a)
    if not pivots:
        return rational(np.zeros(a.shape[1]))
    c = a[:, pivots]
    basic = divide(c.T @ c, c.T @ b)
    return (basic if len(pivots) == a.shape[1] else r.T @ divide(r @ r.T, basic))[:, 0]


def as_real(a):
    """The real matrix or vector that does what a complex one does."""
    return np.r_[a.real, a.imag] if a.ndim == 1 else np.block([[a.real, -a.imag], [a.imag, a.real]])


class Problem(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    damp: np.ndarray | None
    units: np.ndarray  # of the columns

    def exact(self):
        """A with its damping rows, and b, as real rational arrays."""
        a, b = self.a, self.b
        if self.damp is not None:
            a, b = np.vstack([a, np.diag(self.damp)]), np.r_[b, 0 * self.damp]
        return (rational(as_real(part) if self.a.dtype.kind == "c" else part) for part in (a, b))

    def error(self, x, right):
        """Relative, in the caller's units and in those that make the columns alike."""
        units = np.resize(self.units, right.size)
        x = as_real(x) if x.dtype.kind == "c" else x
        with np.errstate(invalid="ignore"):
            missed, right = abs(x - right.astype(float)), abs(right.astype(float))
            return np.array([(w * missed).max() / max((w * right).max(), 1e-300) for w in (1, units)])

    def sensitivity(self, right, rng):
        """The errors that rounding the data could cause, with the rank kept. A rounded b is in the range of a
        consistent problem no longer, and the same goes for its rounded A."""
        a, b = self.exact()
        eps, worst = Fraction(float(np.finfo(self.a.dtype).eps)), np.zeros(2)

        def shaken(values):
            return values * (1 + eps * rational(rng.integers(-64, 65, values.shape) / 64))

        for _ in range(4):
            down, across = rng.permutation(len(a)), rng.permutation(a.shape[1])
            rows, cols = down[reduce_rows(a[down].T)[1]], across[reduce_rows(a[:, across])[1]]
            near = shaken(a)
            if 0 < rows.size < min(a.shape):
                near = near[:, cols] @ divide(near[np.ix_(rows, cols)], near[rows])
            moved = (shortest(near, shaken(b)) - right).astype(float)
            worst = np.maximum(worst, self.error(right.astype(float) + moved, right))
        return worst


def _sparse(rng, shape, dtype, whole):
    def draw():
        return rng.integers(-4, 5, shape) if whole else rng.standard_normal(shape)

    values = draw() + 1j * draw() if dtype.kind == "c" else draw()
    values = values * (rng.random(shape) < rng.choice([0.25, 0.5, 1]))
    short = min(shape)
    values[rng.permutation(shape[0])[:short], rng.permutation(shape[1])[:short]] += rng.choice([-5, 5], short)
    return values


def draw(rng, kind, dtype, most=7):
    """Rows, columns, both or neither are in units of up to 1e±12."""
    short, extra = rng.integers(2, most), rng.integers(1, 5)
    shape = {"square": (short, short), "tall": (short + extra, short), "wide": (short, short + extra)}.get(
        kind, tuple(rng.integers(2, most + 2, 2))
    )
    # Only powers of two keep a dependency exact.
    exact = kind == "deficient" or rng.random() < 0.3
    if kind == "deficient":
        rank = rng.integers(1, min(shape))
        plain = _sparse(rng, (shape[0], rank), dtype, True) @ _sparse(rng, (rank, shape[1]), dtype, True)
    else:
        plain = _sparse(rng, shape, dtype, exact)

    def units(count):
        digits = rng.choice([0, 3, 6, 12, 12])
        logs = digits * (rng.uniform(-1, 1, count) if rng.random() < 0.7 else rng.integers(-1, 2, count))
        return 2.0 ** np.round(logs * np.log2(10)) if exact else 10.0**logs

    rows, columns = units(shape[0]), units(shape[1])
    noise = rng.standard_normal(shape[0])
    fit = (
        plain @ rng.integers(-4, 5, shape[1]) if rng.random() < 0.3 else plain @ rng.standard_normal(shape[1])
    )
    b = [rows * fit, rows * (fit + noise), noise, rows * noise * (rng.random(shape[0]) < 0.4)][
        rng.integers(4)
    ]
    damp = None
    if kind == "damped":
        damp = (
            10 ** rng.uniform(-9, 3)
            * [np.ones(shape[1]), columns, rng.uniform(1, 9, shape[1])][rng.integers(3)]
        )
        damp = damp.astype(np.finfo(dtype).dtype).astype(float)
    return Problem((rows[:, None] * plain * columns).astype(dtype), b.astype(dtype), damp, columns)
