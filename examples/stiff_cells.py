"""Linearly implicit Euler steps for the chemistry of a million cells, each a stiff system of eight species.

In a few cells a branching reaction makes the step's matrix singular. `on_singular="nan"` marks just those,
and they take two half steps. SciPy, which must be 1.16 or newer to take stacks, would raise for the whole
stack, so it is told which they are.
"""

import argparse
from collections.abc import Callable

import numpy as np
import scipy.linalg
from stopwatch import Array, Stopwatch

import cusolvepy as cs

SPECIES, STEP = 8, 1 / 64
DIAGONAL = np.arange(SPECIES)


def linearized(y: Array, rates: Array, h: float) -> tuple[Array, Array]:
    """I - hJ and hf. Species 0 multiplies itself, each later one is made from pairs of the one before, and
    half of the last returns to species 1."""
    flow, slope = rates * y**2, 2 * rates * y
    flow[:, 0], slope[:, 0] = rates[:, 0] * y[:, 0], rates[:, 0]
    signs = np.where(DIAGONAL == 0, 1, -1)
    f, matrices = signs * flow, np.zeros((len(y), SPECIES, SPECIES))
    f[:, 1:] += flow[:, :-1]
    f[:, 1] += flow[:, -1] / 2
    matrices[:, DIAGONAL, DIAGONAL] = 1 - h * signs * slope
    matrices[:, DIAGONAL[1:], DIAGONAL[:-1]] = -h * slope[:, :-1]
    matrices[:, 1, -1] = -h * slope[:, -1] / 2
    return matrices, h * f


def advance(y: Array, rates: Array, h: float, solve: Callable[[Array, Array], Array]) -> tuple[Array, int]:
    """The cells one step later, and how many needed shorter steps."""
    after = y + solve(*linearized(y, rates, h))
    failed = np.isnan(after).any(axis=1)
    if failed.any():
        halfway = advance(y[failed], rates[failed], h / 2, solve)[0]
        after[failed] = advance(halfway, rates[failed], h / 2, solve)[0]
    return after, int(failed.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=4)
    options = parser.parse_args()
    rng, watch = np.random.default_rng(0), Stopwatch()
    rates = 10 ** rng.uniform(0, 6, (options.cells, SPECIES))
    rates[:, 0] = rng.uniform(0, 10, options.cells)
    rates[rng.choice(options.cells, 5, replace=False), 0] = 1 / STEP
    ours = scipys = rng.uniform(0.5, 1, rates.shape)

    def by_cusolvepy(a: Array, b: Array) -> Array:
        with watch.timing("cusolvepy"):
            return cs.solve(a, b, vector=True, on_singular="nan")

    def by_scipy(a: Array, b: Array) -> Array:
        singular = a[:, 0, 0] == 0
        a[singular] = np.eye(SPECIES)
        with watch.timing("SciPy"):
            x = scipy.linalg.solve(a, b[..., None], assume_a="general")[..., 0]
        x[singular] = np.nan
        return x

    for step in range(options.steps):
        ours, retried = advance(ours, rates, STEP, by_cusolvepy)
        scipys = advance(scipys, rates, STEP, by_scipy)[0]
        print(f"step {step + 1}: {retried} of {options.cells:,} cells took half steps")
    watch.report("the default device", ours, scipys, 1e-11)


if __name__ == "__main__":
    main()
