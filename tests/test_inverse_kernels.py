"""The native selected inversion and the readers of a triangular factor, on fronts of chosen shapes."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from faults import sweep
from figures import assert_at_most
from sparse_checks import widen
from test_square_kernels import (
    AMD,
    SHAPES,
    Analysis,
    Factored,
    arrow,
    draw_values,
    grid,
    method,  # noqa: F401
    small_blocks,
    strip,
    two_children,
)

from cusolvepy import _core
from cusolvepy._runtime import devices
from cusolvepy.sparse._elimination.engine import Eliminated, Kind, Recipe, SquareTree
from cusolvepy.sparse._engine import QRFactors, Site, Tree
from cusolvepy.sparse._factors import Mode


def select(factors, rows, cols, seed=1):
    """The entries for each item, and which of them are reached."""
    reached = np.empty(rows.size, np.int32)
    plan = _core.InversePlan(factors.native, rows.astype(np.int32), cols.astype(np.int32), reached)
    out = np.full((factors.smallest.size, rows.size, 1), np.nan, factors.dtype)
    plan.invert(factors.native, out, seed)
    return out[..., 0], reached == 1


def check_all_entries(factors, inverse, promised, seed=1):
    """Every entry is right or is said to be out of reach, which the `promised` ones are not."""
    found, reached = select(factors, *np.indices(promised.shape).reshape(2, -1), seed)
    found, reached = found.reshape(inverse.shape), reached.reshape(promised.shape)
    assert reached[promised].all()
    error = abs(found - inverse * reached).max() / abs(inverse).max()
    assert_at_most("error in the inverse, in eps", error / np.finfo(factors.dtype).eps, 50)
    return found


def invert_and_check(rng, analysis, dtype, device, items=1, seed=1):
    a = draw_values(rng, analysis, dtype, items)[0]
    found = check_all_entries(
        Factored(analysis, a, device), np.linalg.inv(widen(a)), analysis.pattern.T, seed
    )
    if analysis.kind != "lu":
        assert (found == (found.mT if analysis.kind == "symmetric" else found.conj().mT)).all()


@pytest.mark.parametrize(("pivots", "passed"), [SHAPES[k] for k in (0, 3, 5, 8, 9, 11, 13)])
def test_fronts_around_the_edges_of_bands_and_tiles(gpu, method, rng, pivots, passed):  # noqa: F811
    kind, dtype = method
    invert_and_check(rng, Analysis(two_children(rng, pivots, passed), kind), dtype, gpu)


@pytest.mark.parametrize("pattern", [grid, arrow, small_blocks, strip])
@pytest.mark.parametrize(("kind", "code"), [("cholesky", "d"), ("ldl", "F"), ("symmetric", "D"), ("lu", "f")])
def test_stacks_on_whole_trees(device, rng, pattern, kind, code):
    invert_and_check(rng, Analysis(pattern(), kind, AMD), np.dtype(code), device, items=2, seed=0.7)


def test_singletons_of_lu_leave_zeros(device, rng):
    pattern = np.tri(150, dtype=bool)
    pattern[:40], pattern[40:, :40] = np.tri(150, dtype=bool).T[:40], False
    pattern[80:, 80:] = True
    analysis = Analysis(pattern, "lu")
    assert analysis.singletons == 80
    invert_and_check(rng, analysis, np.dtype(complex), device)


def tall_factors(rng, dtype, device, items=2):
    """With columns of very different sizes."""
    pattern = sp.csr_array(sp.vstack([grid_laplacian(14), sp.eye_array(196)]))
    a = np.stack([pattern.toarray()] * items) / 8 + np.eye(392, 196, -196)
    a = (a * (1 + random(rng, a.shape, dtype) / 8)).astype(dtype)
    scales = np.exp2(rng.integers(-20, 20, 196)).astype(a.real.dtype)
    tree = Tree(196, pattern.indptr, pattern.indices, "nd")
    values = (a * scales)[:, *pattern.nonzero()].copy()
    return tree, QRFactors(tree, Site(devices.choose(device, False)), values), widen(a), scales


def test_r_gives_the_inverse_of_the_gram_matrix(device, dtype, rng):
    _, factors, a, scales = tall_factors(rng, dtype, device)
    gram = a.conj().mT @ a
    rows, cols = gram[0].nonzero()
    found, reached = select(factors, rows, cols)
    assert reached.all()
    error = abs(found * scales[rows] * scales[cols] - np.linalg.inv(gram)[:, rows, cols]).max()
    assert_at_most("error in the inverse, in eps", error / np.finfo(dtype).eps, 50)


def read_r(tree, factors):
    """Dense and unscaled."""
    items, n = factors.smallest.size, tree.shape[1]
    diagonal, exponents = np.empty((items, n, 1), factors.dtype), np.empty((items, n, 1), np.int32)
    indptr, indices = np.empty(n + 1, np.int64), np.empty(tree.nnz_r, np.int32)
    values = np.empty((items, tree.nnz_r, 1), factors.dtype)
    factors.native.read_diagonal(diagonal, exponents)
    factors.native.read_triangle(indptr, indices, values)
    r = np.stack([sp.csr_array((item[:, 0], indices, indptr), (n, n)).toarray() for item in values])
    assert (np.diagonal(r, 0, 1, 2) == diagonal[..., 0]).all()
    return r * np.exp2(-exponents.mT.astype(float))


def test_r_is_read_and_solved_with(device, dtype, rng):
    tree, factors, a, scales = tall_factors(rng, dtype, device)
    r, a, scales = read_r(tree, factors), a[..., tree.order], scales[tree.order]
    eps = np.finfo(dtype).eps
    assert not np.tril(r, -1).any()
    assert_at_most(
        "RᴴR - AᴴA, in eps", abs((r / scales).conj().mT @ (r / scales) - a.conj().mT @ a).max() / eps, 50
    )
    for adjoint, columns in ((False, 1), (True, 2), (False, 70), (True, 9)):
        triangle, b = r.conj().mT if adjoint else r, random(rng, (2, 196, columns), dtype)
        x = np.empty_like(b)
        factors.native.solve_triangle(b, x, adjoint)
        error = abs(triangle @ x - b) / (abs(triangle) @ abs(x))
        assert_at_most("backward error, in eps", error.max() / eps, 20)
    b[1, 5, 3] = np.inf
    with pytest.raises(ValueError, match="infs or NaNs"):
        factors.native.solve_triangle(b, x, True)


@pytest.mark.parametrize("kind", [Kind.CHOLESKY, Kind.LU])
def test_a_tree_whose_workspace_is_used_again(device, rng, kind):
    n, a = 300**2, sp.csr_array(grid_laplacian(300) + sp.eye_array(300**2))
    tree = SquareTree(a.indptr.astype(np.int64), a.indices.astype(np.int32), "nd", kind is not Kind.LU, None)
    factors = Eliminated(Recipe(kind, tree), Site(devices.choose(device, False)), a.data[None], 0)
    found = select(factors, np.repeat(np.arange(n), np.diff(a.indptr)), a.indices)[0][0]
    ones = np.add.reduceat(found * a.data, a.indptr[:-1])  # the diagonal of A⁻¹A
    assert_at_most("error in A⁻¹A", abs(ones - 1).max(), 1e-14)
    unit = np.zeros((n, 1))
    unit[n // 3] = 1
    row = slice(*a.indptr[n // 3 :][:2])
    assert np.allclose(found[row], factors.apply(Mode.LEAST_SQUARES, unit).x[a.indices[row], 0], 1e-13, 0)


def test_what_does_not_fit_is_refused(rng):
    (_, factors, *_), (_, others, *_) = (tall_factors(rng, np.float64, "cpu") for _ in range(2))
    with pytest.raises(ValueError, match=r"no entry \(196, 0\)"):
        select(factors, np.array([196]), np.array([0]))
    plan = _core.InversePlan(factors.native, *np.zeros((3, 1), np.int32))
    with pytest.raises(ValueError, match="the plan does not fit"):
        plan.invert(others.native, np.empty((2, 1, 1)))
    with pytest.raises(ValueError, match="out does not fit"):
        plan.invert(factors.native, np.empty((2, 2, 1)))


def test_every_fault_is_survived(strict, rng):
    tree, factors, *_ = tall_factors(rng, np.float64, "cuda")

    def call():
        x = np.empty((2, 196, 1))
        factors.native.solve_triangle(np.ones_like(x), x, True)
        return select(factors, np.arange(196), np.arange(196))[0], read_r(tree, factors), x

    expected = call()
    assert sweep(strict, call, lambda found: np.testing.assert_equal(found, expected)) > 50
