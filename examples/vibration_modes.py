"""The lowest vibration modes of a steel block, clamped at one end and then free, by shift-invert.

Both use the shift 0. The free block's stiffness matrix is singular, with six rigid motions, so its factors
are made with on_singular="warn". SuperLU makes no such promise, and gets a shift below the spectrum.
"""

import argparse
import itertools
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgWarning
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from stopwatch import Array, Stopwatch

import cusolvepy as cs

YOUNG, POISSON, DENSITY = 210e9, 0.3, 7850.0
SIDES = np.array([0.5, 0.3, 0.2])  # in metres
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
MODES, RIGID = 6, 6


def element(sides: Array) -> tuple[Array, Array]:
    """The stiffness and the mass of a trilinear hexahedron, by Gauss's rule with eight points."""
    shear, lame = YOUNG / (2 + 2 * POISSON), YOUNG * POISSON / ((1 + POISSON) * (1 - 2 * POISSON))
    signs, weight = 2 * CORNERS - 1, sides.prod() / 8
    hats = (1 + signs[:, None] * signs / np.sqrt(3)) / 2  # by point, corner and axis
    shapes = hats.prod(axis=2)
    slopes = shapes[..., None] / hats * signs / sides
    pairs = weight * np.einsum("pai,pbj->aibj", slopes, slopes)
    stiffness = (lame * pairs + shear * pairs.swapaxes(1, 3)).reshape(24, 24)
    stiffness += shear * np.kron(np.einsum("aibi->ab", pairs), np.eye(3))
    return stiffness, DENSITY * weight * np.kron(shapes.T @ shapes, np.eye(3))


def assemble(cells: Array) -> tuple[Any, Any]:
    """K and M, with three unknowns a node. The nodes of the face x = 0 come first."""
    origins = np.indices(tuple(cells)).reshape(3, -1, 1)
    nodes = np.ravel_multi_index(tuple(origins + CORNERS.T[:, None]), tuple(cells + 1))
    unknowns = (3 * nodes[..., None] + np.arange(3)).reshape(-1, 24)
    places = np.repeat(unknowns, 24, axis=1).ravel(), np.tile(unknowns, 24).ravel()
    K, M = (sp.csr_array((np.tile(part.ravel(), len(nodes)), places)) for part in element(SIDES / cells))
    M.eliminate_zeros()
    return K, M


def frequencies(K: Any, M: Any, rigid: int, shift: float, inverse: Any) -> Array:
    """Of the elastic modes, in hertz. `inverse` applies that of K - shift M."""
    start = np.random.default_rng(0).standard_normal(K.shape[0])
    values = eigsh(K, rigid + MODES, M, sigma=shift, OPinv=inverse, v0=start, return_eigenvectors=False)
    return np.asarray(np.sqrt(np.sort(values)[rigid:]) / (2 * np.pi))


def by_cusolvepy(K: Any, M: Any, rigid: int) -> tuple[Array, str]:
    with warnings.catch_warnings():
        if rigid:
            warnings.simplefilter("ignore", LinAlgWarning)
        factors = cs.sparse.cho_factor(K, on_singular="warn" if rigid else "raise")
    with factors:
        return frequencies(K, M, rigid, 0, factors.aslinearoperator()), factors.device


def by_scipy(K: Any, M: Any, rigid: int) -> Array:
    shift = -((2 * np.pi * 100) ** 2) if rigid else 0
    shifted = sp.csc_array(K - shift * M)
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return frequencies(K, M, rigid, shift, LinearOperator(K.shape, factors.solve, dtype=float))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=25, help="along the longest side")
    cells = np.rint(parser.parse_args().cells * SIDES / SIDES.max()).clip(1).astype(int)
    (K, M), face = assemble(cells), 3 * (cells[1:] + 1).prod()
    bodies = {"clamped": (K[face:, face:], M[face:, face:], 0), "free": (K, M, RIGID)}
    watch, ours, scipys = Stopwatch(), [], []
    for name, body in bodies.items():
        with watch.timing("cusolvepy"):
            hertz, device = by_cusolvepy(*body)
        with watch.timing("SciPy"):
            scipys.append(by_scipy(*body))
        ours.append(hertz)
        print(f"{name}, {body[0].shape[0]:,} unknowns:", *(f"{value:.0f}" for value in hertz), "Hz")
    watch.report(device, np.array(ours), np.array(scipys), 1e-8)


if __name__ == "__main__":
    main()
