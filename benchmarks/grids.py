"""Model problems on regular grids and on random meshes, and public matrices by name."""

import os
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.spatial import Delaunay

FOLDER = Path(os.environ.get("CUSOLVEPY_MATRICES", "."))


def _along_each_axis(operator: sp.dia_array, dimensions: int) -> list[sp.csr_array]:
    side = operator.shape[1]
    terms = []
    for axis in range(dimensions):
        before, after = sp.eye_array(side**axis), sp.eye_array(side ** (dimensions - 1 - axis))
        terms.append(sp.csr_array(sp.kron(sp.kron(before, operator, format="csr"), after, format="csr")))
    return terms


def _tridiagonal(side: int, *bands: float) -> sp.dia_array:
    return sp.diags_array(list(bands), offsets=[-1, 0, 1], shape=(side, side), dtype=float)


def laplacian(side: int, dimensions: int) -> sp.csr_array:
    return reduce(add, _along_each_axis(_tridiagonal(side, -1, 2, -1), dimensions))


def convection(side: int, dimensions: int) -> sp.csr_array:
    """Square and not symmetric."""
    return reduce(add, _along_each_axis(_tridiagonal(side, -1.2, 2.2, -1), dimensions))


def helmholtz(side: int, dimensions: int) -> sp.csr_array:
    """Complex symmetric and indefinite."""
    return sp.csr_array(
        laplacian(side, dimensions) - sp.diags_array(np.full(side**dimensions, 0.39 + 0.004j))
    )


def saddle_point(side: int, dimensions: int) -> sp.csr_array:
    """The optimality conditions of a control problem, with a zero block."""
    eye = sp.eye_array(side**dimensions)
    constraints = sp.hstack([laplacian(side, dimensions), -eye])
    cost = sp.block_diag([eye, 0.01 * eye])
    parts: Any = [[cost, constraints.T], [constraints, None]]
    return sp.csr_array(sp.block_array(parts))


def blocks(side: int, dimensions: int) -> sp.csr_array:
    """Positive definite, with three unknowns at each point, which meets all the points around it."""
    lines: list[Any] = [_tridiagonal(side, 1, 1, 1)] * dimensions
    around = reduce(partial(sp.kron, format="csr"), lines)
    nodes = 3**dimensions * sp.eye_array(side**dimensions) - around
    return sp.csr_array(sp.kron(nodes, np.eye(3) + 0.2, format="csr"))


def gradient(side: int, dimensions: int) -> sp.csr_array:
    """The first differences along each axis, stacked on 0.1 I: tall, with full column rank."""
    line = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    blocks = [*_along_each_axis(line, dimensions), 0.1 * sp.eye_array(side**dimensions, format="csr")]
    return sp.csr_array(sp.vstack(blocks, format="csr"))


def grid(name: str) -> sp.csr_array:
    """The problem with a name such as conv2d_1000 or grad3d_40, which ends in the points a side."""
    kind, side = name.split("_")
    makers = {"lap": laplacian, "conv": convection, "helm": helmholtz, "kkt": saddle_point}
    return (makers | {"block": blocks, "grad": gradient})[kind[:-2]](int(side), int(kind[-2]))


def load(name: str) -> sp.csr_array:
    """A matrix from the folder that CUSOLVEPY_MATRICES names, or else a grid."""
    path = FOLDER / f"{name}.mtx.gz"
    return sp.csr_array(scipy.io.mmread(path, spmatrix=False)) * 1.0 if path.exists() else grid(name)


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
