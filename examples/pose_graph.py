"""Levenberg-Marquardt on the pose graph of a robot that sweeps a floor, lane by lane.

The Jacobian's pattern never changes, so it is analysed once, and each iteration refactors a plain array of
values with new damping. SciPy has no sparse QR, so it solves the normal equations.
"""

import argparse
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
from stopwatch import Array, Stopwatch

import cusolvepy as cs

NOISE = np.array([0.02, 0.02, 0.005])  # of a measured x, y and heading


def seen_from(origins: Array, targets: Array) -> Array:
    """Poses are rows of x, y and heading."""
    offsets = (targets[:, :2] - origins[:, :2]) @ [1, 1j] * np.exp(-1j * origins[:, 2])
    return np.column_stack([offsets.real, offsets.imag, targets[:, 2] - origins[:, 2]])


class Graph:
    """Odometry joins successive poses, and half of the poses recognize one in the lane before."""

    def __init__(self, lanes: int) -> None:
        rng = np.random.default_rng(0)
        lane, along = np.divmod(np.arange(lanes**2), lanes)
        self.truth = np.column_stack([np.where(lane % 2, lanes - 1 - along, along), lane, np.pi * (lane % 2)])
        closing = np.flatnonzero((lane > 0) & (rng.random(lane.size) < 0.5))
        self.origins = np.r_[np.arange(lane.size - 1), closing - 2 * along[closing] - 1]
        self.targets = np.r_[np.arange(1, lane.size), closing]
        self.measured = seen_from(self.truth[self.origins], self.truth[self.targets])
        self.measured += NOISE * rng.standard_normal(self.measured.shape)

    def dead_reckoning(self) -> Array:
        odometry = self.measured[: len(self.truth) - 1]
        headings = np.r_[0, np.cumsum(odometry[:, 2])]
        places = np.r_[0, np.cumsum(odometry[:, :2] @ [1, 1j] * np.exp(1j * headings[:-1]))]
        return np.column_stack([places.real, places.imag, headings])

    def residuals(self, poses: Array) -> Array:
        """In units of the noise. The last three pin the first pose to the origin."""
        errors = seen_from(poses[self.origins], poses[self.targets]) - self.measured
        return np.asarray(np.vstack([errors, poses[:1]]) / NOISE).ravel()

    def jacobian(self, poses: Array) -> "sp.coo_array[np.float64]":
        x, y, _ = seen_from(poses[self.origins], poses[self.targets]).T
        c, s, one = np.cos(poses[self.origins, 2]), np.sin(poses[self.origins, 2]), np.ones(x.size)
        i, j, edges = 3 * self.origins, 3 * self.targets, 3 * np.arange(x.size)
        derivatives = [
            (0, (i, i + 1, i + 2, j, j + 1), (-c, -s, y, c, s)),
            (1, (i, i + 1, i + 2, j, j + 1), (s, -c, -x, -s, c)),
            (2, (i + 2, j + 2), (-one, one)),
        ]
        rows = [np.tile(edges + axis, len(places)) for axis, places, _ in derivatives]
        cols = [np.concatenate(places) for _, places, _ in derivatives]
        values = [np.concatenate(entries) / NOISE[axis] for axis, _, entries in derivatives]
        positions = np.r_[*rows, 3 * x.size + np.arange(3)], np.r_[*cols, 0:3]
        return sp.coo_array((np.r_[*values, 1 / NOISE], positions))


def minimize(
    graph: Graph, step: Callable[["sp.coo_array[np.float64]", Array, float], Array]
) -> tuple[Array, int]:
    """`step(J, r, damp)` minimizes ‖J x + r‖² + ‖damp x‖². Returns the poses and the number of steps."""
    poses, damp = graph.dead_reckoning(), 1.0
    for count in range(1, 100):
        residuals = graph.residuals(poses)
        change = step(graph.jacobian(poses), residuals, damp).reshape(poses.shape)
        if abs(change).max() < 1e-6:
            return poses + change, count
        if np.linalg.norm(graph.residuals(poses + change)) < np.linalg.norm(residuals):
            poses, damp = poses + change, damp / 3
        else:
            damp *= 4
    raise SystemExit("the iteration did not converge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanes", type=int, default=150)
    graph, watch = Graph(parser.parse_args().lanes), Stopwatch()
    first = graph.jacobian(graph.dead_reckoning())
    with watch.timing("cusolvepy"):
        qr = cs.sparse.qr_factor(first, damp=1.0)

    def by_cusolvepy(jacobian: "sp.coo_array[np.float64]", residuals: Array, damp: float) -> Array:
        with watch.timing("cusolvepy"):
            qr.refactor(jacobian.data, damp=damp)
            return qr.solve(-residuals)

    def by_scipy(jacobian: "sp.coo_array[np.float64]", residuals: Array, damp: float) -> Array:
        with watch.timing("SciPy"):
            normal = sp.csc_array(jacobian.T @ jacobian + damp**2 * sp.eye_array(jacobian.shape[1]))
            options = {"SymmetricMode": True}
            factors = scipy.sparse.linalg.splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
            return np.asarray(factors.solve(-(jacobian.T @ residuals)))

    with qr:
        print(qr)
        poses, steps = minimize(graph, by_cusolvepy)
    before, after = (
        np.hypot(*(found - graph.truth)[:, :2].T).max() for found in (graph.dead_reckoning(), poses)
    )
    print(f"{steps} steps brought the worst position error from {before:.2f} to {after:.2f}")
    watch.report(qr.device, poses, minimize(graph, by_scipy)[0], 1e-6)


if __name__ == "__main__":
    main()
