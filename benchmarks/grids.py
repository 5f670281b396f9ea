"""Model problems on regular grids and on random meshes."""

from functools import reduce

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def _along_each_axis(operator: sp.dia_array, dimensions: int) -> list[sp.csr_array]:
    side = operator.shape[1]
    terms = []
    for axis in range(dimensions):
        before, after = sp.eye_array(side**axis), sp.eye_array(side ** (dimensions - 1 - axis))
        terms.append(sp.csr_array(sp.kron(sp.kron(before, operator, format="csr"), after, format="csr")))
    return terms


def convection(side: int, dimensions: int) -> sp.csr_array:
    """The Kronecker sum of the tridiagonal (-1.2, 2.2, -1.0): square and not symmetric."""
    line = sp.diags_array([-1.2, 2.2, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return reduce(lambda a, b: a + b, _along_each_axis(line, dimensions))


def gradient(side: int, dimensions: int) -> sp.csr_array:
    """The first differences along each axis, stacked on 0.1 I: tall, with full column rank."""
    line = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    blocks = [*_along_each_axis(line, dimensions), 0.1 * sp.eye_array(side**dimensions, format="csr")]
    return sp.csr_array(sp.vstack(blocks, format="csr"))


def grid(name: str) -> sp.csr_array:
    """The problem with a name such as conv2d_1000 or grad3d_40, which ends in the points a side."""
    kind, side = name.split("_")
    return {"conv": convection, "grad": gradient}[kind[:4]](int(side), int(kind[4]))


def mesh(points: int, dimensions: int = 2, seed: int = 0) -> sp.csr_array:
    """The graph Laplacian, plus I, of the Delaunay mesh of random points in the unit cube."""
    cells = Delaunay(np.random.default_rng(seed).random((points, dimensions))).simplices
    corners = dimensions + 1
    ends = np.repeat(cells, corners, axis=1).ravel(), np.tile(cells, corners).ravel()
    links = sp.csr_array((np.ones(ends[0].size), ends), shape=(points, points))
    links.data[:] = -1.0
    return sp.csr_array(links + sp.diags_array(np.diff(links.indptr) + 1.0))


def shuffled(matrix: sp.csr_array, seed: int = 0) -> sp.csr_array:
    """The matrix with its rows and its columns in independent random orders."""
    rng = np.random.default_rng(seed)
    result = sp.csr_array(matrix[rng.permutation(matrix.shape[0])][:, rng.permutation(matrix.shape[1])])
    result.sort_indices()
    return result
