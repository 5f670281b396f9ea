"""An interior-point method for a nonconvex control problem, which corrects the inertia of its KKT matrix.

Bounded heat sources u steer a plate's temperature y into either of two wells, at -1 and 1:

    minimize Σ (y² - 1)²/4 - tilt·y + COST u²/2    subject to    L y = u,  -1 < u < 1

A Newton step descends if the KKT matrix has as many negative eigenvalues as there are constraints. Until it
has, the Hessian is shifted and the matrix refactored (Wächter and Biegler, Math. Program. 106, 2006). SuperLU
gives no inertia, so SciPy only solves the systems that were accepted, and each step is compared.
"""

import argparse

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from stopwatch import Array, Stopwatch

import cusolvepy as cs

COST, DIFFUSION = 0.05, 0.002
BARRIERS = 1e-1, 1e-2, 1e-3, 1e-5
MOST_STEPS = 50  # for one barrier


class Plate:
    """The variables x are y and then u."""

    def __init__(self, side: int) -> None:
        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        self.n, places = side**2, np.arange(1, side + 1) / (side + 1)
        laplacian = DIFFUSION * (side + 1) ** 2 * sp.kronsum(line, line)
        self.constraints = sp.hstack([laplacian, -sp.eye_array(self.n)], format="coo")
        self.tilt = 0.3 * np.outer(np.sin(2 * np.pi * places), places).ravel()

    def objective(self, x: Array, barrier: float) -> float:
        y, u = np.split(x, 2)
        return float(
            np.mean((y**2 - 1) ** 2 / 4 - self.tilt * y + COST * u**2 / 2 - barrier * np.log1p(-u * u))
        )

    def gradient(self, x: Array, barrier: float) -> Array:
        y, u = np.split(x, 2)
        return np.concatenate([y**3 - y - self.tilt, COST * u + 2 * barrier * u / (1 - u**2)])

    def kkt(self, x: Array, duals: Array, shift: float) -> "sp.coo_array[np.float64]":
        """The lower triangle of [H + shift I, Cᵀ; C, 0]. Its entries always come in the same order."""
        (y, u), C, diagonal = np.split(x, 2), self.constraints, np.arange(x.size)
        hessian = np.r_[3 * y**2 - 1, COST + (duals / slacks(u)).sum(axis=0)]
        places = np.r_[diagonal, x.size + C.row], np.r_[diagonal, C.col]
        return sp.coo_array((np.r_[hessian + shift, C.data], places), shape=(3 * self.n, 3 * self.n))


def slacks(u: Array) -> Array:
    return np.array([1 + u, 1 - u])


def longest_step(positive: Array, change: Array) -> float:
    """Up to 1, and leaving a hundredth of every entry."""
    return float(0.99 / max((-change / positive).max(), 0.99))


class Newton:
    """Keeps the factors, and each step beside SciPy's."""

    def __init__(self, plate: Plate, x: Array, duals: Array) -> None:
        self.plate, self.watch, self.shift, self.corrections = plate, Stopwatch(), 0.0, 0
        self.ours: list[Array] = []
        self.scipys: list[Array] = []
        lower = plate.kkt(x, duals, 0)
        with self.watch.timing("cusolvepy"):
            self.factors = cs.sparse.ldl_factor(lower, triangle="lower")

    def descends(self, values: Array) -> bool:
        with self.watch.timing("cusolvepy"):
            self.factors.refactor(values)
            try:
                return bool(self.factors.inertia.negative == self.plate.n)
            except np.linalg.LinAlgError:  # singular, which a shift cures too
                return False

    def step(self, x: Array, duals: Array, gradient: Array) -> Array:
        shift = 0.0
        while not self.descends((lower := self.plate.kkt(x, duals, shift)).data):
            shift = 2 * shift or self.shift / 4 or 0.25
            self.corrections += 1
        self.shift = shift
        b, whole = -np.r_[gradient, self.plate.constraints @ x], sp.csc_array(lower + sp.tril(lower, -1).T)
        with self.watch.timing("cusolvepy"):
            self.ours.append(self.factors.solve(b))
        with self.watch.timing("SciPy"):
            self.scipys.append(splu(whole).solve(b))
        return self.ours[-1][: x.size]


def minimize(plate: Plate, newton: Newton, x: Array, duals: Array, barrier: float) -> None:
    """Moves x and the bounds' duals, in place. x stays feasible, so the objective can judge each step."""
    for _ in range(MOST_STEPS):
        gradient = plate.gradient(x, barrier)
        step = newton.step(x, duals, gradient)
        slope = gradient @ step / plate.n
        if not newton.shift and -slope < barrier / 100:
            return
        room, change = slacks(x[plate.n :]), np.outer([1, -1], step[plate.n :])
        length, before = longest_step(room, change), plate.objective(x, barrier)
        while plate.objective(x + length * step, barrier) > before + 1e-4 * length * slope:
            length /= 2
        dual_step = (barrier - duals * change) / room - duals
        x += length * step
        duals += longest_step(duals, dual_step) * dual_step
    raise SystemExit("the iteration did not converge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=120, help="points along one side of the plate")
    plate = Plate(parser.parse_args().side)
    x, duals = np.zeros(2 * plate.n), np.full((2, plate.n), BARRIERS[0])
    newton = Newton(plate, x, duals)
    with newton.factors as factors:
        print(factors)
        for barrier in BARRIERS:
            minimize(plate, newton, x, duals, barrier)
            print(
                f"barrier {barrier:.0e}: objective {plate.objective(x, 0):.5f} after {len(newton.ours)} steps"
            )
        print(f"inertia corrections: {newton.corrections}, and at the minimum {factors.inertia}")
    newton.watch.report(factors.device, np.array(newton.ours), np.array(newton.scipys), 1e-8)


if __name__ == "__main__":
    main()
