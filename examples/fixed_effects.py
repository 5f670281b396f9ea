"""A regression of wages on two covariates, with an effect for each of 20,000 workers and each of 40 years.

With an intercept, the effects are determined only once each set sums to zero. Those two rows are dense, and
`qr_factor` sets them aside by itself. Every coefficient gets its standard error. The check eliminates the
workers by hand, which this design allows and most do not.
"""

import argparse
import time
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag
from stopwatch import Array

import cusolvepy as cs

YEARS, SLOPES, NOISE = 40, np.array([0.08, -0.3]), 0.25


class Panel:
    """Each worker is seen 2 to 18 times. The coefficients are the intercept, workers, years and slopes."""

    def __init__(self, workers: int) -> None:
        rng = np.random.default_rng(0)
        worker = np.repeat(np.arange(workers), rng.integers(2, 19, workers))
        self.workers = sp.eye_array(workers, format="csr")[worker]
        self.years = sp.eye_array(YEARS, format="csr")[rng.integers(YEARS, size=worker.size)]
        effects = [part - part.mean() for part in (rng.standard_normal(workers), rng.random(YEARS))]
        self.covariates = rng.standard_normal((worker.size, SLOPES.size)) + effects[0][worker, None]
        parts: list[Any] = [np.ones((worker.size, 1)), self.workers, self.years, self.covariates]
        self.design = sp.hstack([sp.csr_array(part) for part in parts], format="csr")
        self.truth = np.r_[2.5, *effects, SLOPES]
        self.wages = self.design @ self.truth + NOISE * rng.standard_normal(worker.size)

    def sums_to_zero(self) -> "sp.csr_array[np.float64]":
        counts = [1, self.workers.shape[1], YEARS, SLOPES.size]
        return sp.csr_array(np.repeat(np.eye(4)[1:3], counts, axis=1))


def fit(panel: Panel) -> tuple[Array, Array, Array]:
    """The coefficients, their standard errors, and their variances for errors of unit variance."""
    rows, cols = panel.design.shape
    with cs.sparse.qr_factor(sp.vstack([panel.design, panel.sums_to_zero()])) as qr:
        print(qr)
        x, residual_norm, rank = qr.lstsq(np.r_[panel.wages, 0, 0])
        # The constraints are exact, so the share of the variance that errors in them would cause comes off.
        by_constraints = qr.solve(np.eye(rows + 2, 2, -rows))
        variances = qr.covariance_diagonal() - (by_constraints**2).sum(axis=1)
    if rank < cols:
        raise SystemExit(f"the rank is {rank}, not {cols}")
    return x, residual_norm * np.sqrt(variances / (rows - cols + 2)), variances


def variances_by_hand(panel: Panel) -> Array:
    """Each worker gets a level of their own, and the years' effects are combinations that sum to zero."""
    basis = block_diag(np.eye(YEARS, YEARS - 1) - np.eye(YEARS, YEARS - 1, -1), np.eye(SLOPES.size))
    others = np.c_[panel.years.toarray(), panel.covariates] @ basis
    counts: Array = panel.workers.sum(axis=0)
    means = panel.workers.T @ others / counts[:, None]
    within = others - panel.workers @ means
    weights = np.vstack([means.mean(axis=0), means - means.mean(axis=0), basis])
    of_mean = (1 / counts).sum() / counts.size**2
    own = np.r_[of_mean, of_mean + (1 - 2 / counts.size) / counts, np.zeros(basis.shape[0])]
    return np.asarray(own + (weights @ np.linalg.inv(within.T @ within) * weights).sum(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=20_000)
    panel, start = Panel(parser.parse_args().workers), time.perf_counter()
    x, errors, variances = fit(panel)
    print(f"{x.size:,} coefficients and their standard errors in {time.perf_counter() - start:.2f} s")
    for k in range(-SLOPES.size, 0):
        print(f"slope {x[k]:.4f} ± {errors[k]:.4f}, in truth {panel.truth[k]}")
    covered = np.mean(abs(x - panel.truth) <= 1.96 * errors)
    difference = abs(variances / variances_by_hand(panel) - 1).max()
    print(f"The share of 95% intervals that hold the truth is {covered:.3f}")
    print(f"The variances differ by {difference:.1e} from those found by hand")
    if not (difference <= 1e-9 and abs(covered - 0.95) <= 4 * np.sqrt(0.95 * 0.05 / x.size)):
        raise SystemExit("which is wrong")


if __name__ == "__main__":
    main()
