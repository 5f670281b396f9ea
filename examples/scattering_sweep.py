"""The echo of a kite-shaped obstacle, by boundary elements, over frequency and direction.

Each frequency gives one dense complex128 matrix. Its factors stay on the device while the incident waves come
one at a time, as they do when the next direction depends on the last echo.
"""

import argparse

import numpy as np
import scipy.linalg
from scipy.special import j0, j1, y0, y1
from stopwatch import Array, Stopwatch

import cusolvepy as cs


class Kite:
    """A sound-soft boundary in n elements. Points and normals are complex numbers."""

    def __init__(self, n: int) -> None:
        t = 2 * np.pi * np.arange(n) / n
        self.points = np.cos(t) + 0.65 * np.cos(2 * t) + 1.5j * np.sin(t)
        velocity = -np.sin(t) - 1.3 * np.sin(2 * t) + 1.5j * np.cos(t)
        acceleration = -np.cos(t) - 2.6 * np.cos(2 * t) - 1.5j * np.sin(t)
        self.lengths = abs(velocity) * 2 * np.pi / n
        self.normals = -1j * velocity / abs(velocity)
        self.curvatures = (velocity.conj() * acceleration).imag / abs(velocity) ** 3

    def matrix(self, k: float) -> Array:
        """The combined-field operator ½ + D - ikS, which has no false resonance, by the trapezoidal rule."""
        gaps = self.points[:, None] - self.points
        np.fill_diagonal(gaps, 1)
        kr, cosines = k * abs(gaps), (gaps * self.normals.conj()).real / abs(gaps)
        a: Array = k / 4 * (1j * cosines * (j1(kr) + 1j * y1(kr)) + j0(kr) + 1j * y0(kr))
        # On the diagonal, D has a limit, and S takes the weight that corrects for its logarithm.
        logarithm = np.log(k * self.lengths / (4 * np.pi)) + np.euler_gamma
        np.fill_diagonal(a, k / 4 * (1 + 2j / np.pi * logarithm) - self.curvatures / (4 * np.pi))
        a *= self.lengths
        a[np.diag_indices_from(a)] += 0.5
        return a

    def wave(self, k: float, direction: complex) -> Array:
        return np.asarray(np.exp(1j * k * (self.points * direction.conjugate()).real))

    def far_field(self, k: float, density: Array, direction: complex) -> complex:
        """Scaled so that a point source at the origin gives 1."""
        slant = 1 + (self.normals * direction.conjugate()).real
        return complex(-1j * k * (slant * self.wave(k, -direction) * self.lengths) @ density)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=3000)
    parser.add_argument("--frequencies", type=int, default=4)
    parser.add_argument("--directions", type=int, default=180)
    options = parser.parse_args()
    kite, watch, ours, scipys = Kite(options.elements), Stopwatch(), [], []

    for k in np.linspace(0.5, 1, options.frequencies) * options.elements / 60:
        a = kite.matrix(k)
        with watch.timing("cusolvepy"):
            factors = cs.lu_factor(a)
        with watch.timing("SciPy"):
            pair = scipy.linalg.lu_factor(a)
        with factors:
            for direction in np.exp(2j * np.pi * np.arange(options.directions) / options.directions):
                b = -kite.wave(k, direction)
                with watch.timing("cusolvepy"):
                    density = factors.solve(b)
                with watch.timing("SciPy"):
                    reference = scipy.linalg.lu_solve(pair, b, check_finite=False)
                ours.append(kite.far_field(k, density, -direction))
                scipys.append(kite.far_field(k, reference, -direction))
            # The field of a source inside the obstacle is known, which checks the discretization.
            kr = k * abs(kite.points)
            error = abs(kite.far_field(k, factors.solve((1j * j0(kr) - y0(kr)) / 4), 1j) - 1)
        loudest = max(map(abs, ours[-options.directions :]))
        print(f"k = {k:5.1f}: loudest echo {loudest:6.2f}, discretization error {error:.1e}")
    watch.report(factors.device, np.array(ours), np.array(scipys), 1e-11)


if __name__ == "__main__":
    main()
