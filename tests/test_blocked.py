"""Our own blocked LU and narrow solve. Forced small tiles run the whole schedule on every backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from checks import (
    assert_close,
    assert_factors_as_well_as_lapack,
    assert_solves,
    backward_error,
    lapack_solve,
    random,
    transposed,
    well_conditioned,
)
from faults import sweep
from figures import assert_at_most

import cusolvepy as cs
from cusolvepy._dense import options

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")


@pytest.fixture
def force_tile(monkeypatch):
    """A slab is then three tiles."""
    return lambda width: monkeypatch.setitem(options._METHODS, "auto", width)


def assert_solves_as_well_as_lapack(a, x, b):
    bound = max(3 * backward_error(a, lapack_solve(a, b), b), 2 * np.finfo(a.dtype).eps)
    assert_at_most("backward error", backward_error(a, x, b), bound)


SMALL = [(n, n) for n in (1, 2, 3, 5, 15, 16, 17, 33, 47, 48, 49, 97, 200)]
SMALL += [(60, 1), (1, 60), (150, 31), (31, 150), (48, 49), (49, 48), (16, 200), (100, 130)]


@pytest.mark.parametrize("shape", SMALL)
@pytest.mark.parametrize("tile", [3, 16, 80])
def test_small_tiles(device, dtype, rng, force_tile, tile, shape):
    force_tile(tile)
    a = random(rng, shape, dtype)
    assert_factors_as_well_as_lapack(a, cs.lu_factor(a, device=device))


def test_forcing_takes_the_blocked_path_and_a_gpu_without_clusters_does_not(strict, rng, force_tile):
    a = random(rng, (60, 60))
    vendors = cs.lu_factor(a, algorithm="cusolver", device="cuda")[0]
    force_tile(8)
    assert not np.array_equal(cs.lu_factor(a, device="cuda")[0], vendors)
    np.testing.assert_array_equal(cs.lu_factor(a, device="cuda:1")[0], vendors)


@pytest.mark.parametrize(
    ("shape", "ours"),
    [
        ((192, 192), False),
        ((193, 193), True),
        ((2, 452, 452), False),
        ((2, 453, 453), True),
        ((200, 95), False),
        ((200, 96), True),
        ((2, 520, 511), False),
        ((2, 520, 512), True),
    ],
)
def test_which_shapes_take_the_blocked_path(strict, rng, shape, ours):
    a = random(rng, shape)
    default, vendors = (cs.lu_factor(a, algorithm=name, device="cuda")[0] for name in ("auto", "cusolver"))
    assert np.array_equal(default, vendors) != ours
    assert_close(default, vendors, 10_000)


@pytest.mark.parametrize("shape", [(140, 140), (40, 140)])
def test_any_legal_order_gives_the_same_bits(strict, rng, force_tile, shape):
    force_tile(2)  # which also makes more tiles than there are events
    a = random(rng, shape)
    expected = cs.lu_factor(a, device="cpu")[0]
    for strict.seed in range(25):
        np.testing.assert_array_equal(cs.lu_factor(a, device="cuda")[0], expected)


def test_stacks_structures_and_layouts(device, rng, force_tile):
    force_tile(8)
    a, b = well_conditioned(rng, (3, 70, 70)), random(rng, (3, 70, 2))
    x = cs.solve(a, b, device=device)
    assert_solves(a, x, b)
    np.testing.assert_array_equal(cs.solve(np.asfortranarray(a), b, device=device), x)
    assert_solves(a.astype("f"), cs.solve(a.astype("f"), b, device=device), b)
    symmetric = np.triu(a[0]) + np.triu(a[0], 1).T
    assert_solves(symmetric, cs.solve(a[0], b[0], assume_a="sym", device=device), b[0])
    assert_close(cs.det(a, device=device), np.linalg.det(a), 1000)


@pytest.mark.parametrize("column", [0, 7, 31, 32, 48, 99])
def test_zero_pivots_give_lapacks_info(device, dtype, rng, force_tile, column):
    force_tile(48)
    a = random(rng, (100, 100), dtype)
    a[:, [column, -1]] = 0
    factors = cs.lu_factor(a, device=device)
    assert factors.info == column + 1
    assert_factors_as_well_as_lapack(a, factors)


def test_ties_are_broken_as_lapack_breaks_them(device, rng, force_tile):
    force_tile(64)
    a = scipy.linalg.hadamard(512, float)[rng.permutation(512)[:400], :4]
    np.testing.assert_array_equal(cs.lu_factor(a, device=device)[1], scipy.linalg.lu_factor(a)[1])


@pytest.mark.parametrize("rows", [300, 1500, 5000])
def test_ties_in_every_column(device, dtype, rng, force_tile, rows):
    """Eliminating in a graph's incidence matrix gives only 0 and ±1, so nothing is rounded."""
    force_tile(128)
    nodes = np.eye(100, dtype=dtype)
    a = nodes[rng.integers(100, size=rows)] - nodes[rng.integers(100, size=rows)]
    for ours, lapacks in zip(cs.lu_factor(a, device=device), scipy.linalg.lu_factor(a), strict=True):
        np.testing.assert_array_equal(ours, lapacks)


@pytest.mark.parametrize("rows", [20, 300, 1500, 5000])
def test_the_last_bit_decides_a_pivot(device, dtype, rng, force_tile, rows):
    force_tile(16)
    sizes = 1 + np.finfo(dtype).eps * rng.permutation(rows)
    a = (sizes * rng.choice([-1, 1], rows)).astype(dtype)[:, None]
    assert cs.lu_factor(a, device=device)[1][0] == sizes.argmax()


@pytest.mark.parametrize("place", [(1, 0), (0, 99), (99, 50)])
def test_nan_in_any_slab_is_found(device, rng, force_tile, place):
    force_tile(8)
    a = random(rng, (100, 100))
    a[place] = np.nan
    with pytest.raises(ValueError, match="infs or NaNs"):
        cs.solve(a, np.ones(100), device=device)
    assert np.isnan(cs.solve(a, np.ones(100), check_finite=False, device=device)).all()


def test_subnormal_pivots(cuda, rng, force_tile):
    force_tile(32)
    a = well_conditioned(rng, (150, 150))
    x = cs.solve(a * 2.0**-1030, a.sum(axis=1) * 2.0**-1030, device=cuda)
    assert abs(x - 1).max() < 1e-9  # the input keeps 44 bits


def test_faults(strict, rng, force_tile):
    force_tile(4)
    a, b = well_conditioned(rng, (26, 26)), random(rng, 26)
    assert sweep(strict, lambda: cs.solve(a, b, device="cuda"), lambda x: assert_solves(a, x, b)) > 100


@pytest.mark.parametrize("n", [192, 193, 224, 300, 1025])
@pytest.mark.parametrize("trans", range(3))
def test_narrow_solves(gpu, dtype, rng, n, trans):
    a = random(rng, (n, n), dtype)
    factors = cs.lu_factor(a, algorithm="auto" if n < 1000 else "cusolver", device=gpu)
    for columns in (1, 4, 5):
        b = random(rng, (n, columns), dtype)
        x = cs.lu_solve(tuple(factors), b, trans, device=gpu)
        assert_solves(transposed(a, trans), x, b)


def test_narrow_solve_takes_any_pivots_and_any_nan(gpu, rng):
    n = 1100
    lu, piv, b = random(rng, (n, n)) / n + np.eye(n), rng.integers(0, n, n), random(rng, n)
    piv[:200] = np.arange(200)
    for trans in (0, 1):
        assert_close(cs.lu_solve((lu, piv), b, trans, device=gpu), scipy.linalg.lu_solve((lu, piv), b, trans))
    b[:] = np.array(-1).view("d")  # the bits by which the kernels mark what is pending
    assert np.isnan(cs.lu_solve((lu, piv), b, check_finite=False, device=gpu)).all()


KINDS = {
    "random": lambda rng, n: 1,
    "graded": lambda rng, n: np.outer(np.logspace(0, -8, n), np.logspace(0, -8, n)),
    "badly scaled": lambda rng, n: np.outer(10 ** rng.uniform(-6, 6, n), 10 ** rng.uniform(-6, 6, n)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [192, 193, 256, 320, 321, 511, 513, 1023, 1024, 1025, 2049])
def test_default_tiles(cuda, dtype, rng, kind, n):
    a, b = (random(rng, (n, n), dtype) * KINDS[kind](rng, n)).astype(dtype), random(rng, (n, 3), dtype)
    assert_solves_as_well_as_lapack(a, cs.solve(a, b, device=cuda), b)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stack", [(), (2,)], ids=str)
# Where pairs leave the fused kernel, where slabs widen, and where tiles widen.
@pytest.mark.parametrize("n", [452, 453, 511, 512, 4103, 4104, 8191, 8192, 8193])
def test_large_default_tiles(cuda, rng, kind, stack, n):
    a, b = random(rng, (*stack, n, n)) * KINDS[kind](rng, n), random(rng, (n, 1))
    assert_solves_as_well_as_lapack(a, cs.solve(a, b, device=cuda), b)


@pytest.mark.parametrize("name", ["qc324", "west0479", "young1c", "orsirr_1", "mhd1280b", "nnc1374"])
@pytest.mark.parametrize("tile", [0, 48])  # 0 is the default
def test_real_matrices(device, real_matrix, rng, force_tile, tile, name):
    force_tile(tile)
    a = real_matrix(name).toarray()
    b = random(rng, (len(a), 3), a.dtype)
    assert_solves_as_well_as_lapack(a, cs.solve(a, b, device=device), b)


@pytest.mark.parametrize(
    "shape", [(140, 140), (1025, 70), (4097, 70), (8193, 36), (16_385, 20), (32_769, 12), (270, 800)], ids=str
)
def test_every_kernel_variant(cuda, dtype, rng, force_tile, shape):
    """Few enough columns for racecheck, but several strips at each number of rows to a thread."""
    force_tile(260)
    a = random(rng, shape, dtype)
    assert_factors_as_well_as_lapack(a, cs.lu_factor(a, device=cuda))


@pytest.mark.parametrize(
    "rows", [2**power + more for power in (9, 10, 12, 13, 14, 15, 16) for more in (0, 1)]
)
def test_tall_panels(cuda, dtype, rng, force_tile, rows):
    force_tile(128)
    a = random(rng, (rows, 134), dtype)
    assert_factors_as_well_as_lapack(a, cs.lu_factor(a, device=cuda))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(3000, 700), (700, 3000)])
def test_large_rectangles(cuda, dtype, rng, shape):
    a = random(rng, shape, dtype)
    assert_factors_as_well_as_lapack(a, cs.lu_factor(a, device=cuda))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [511, 512])
def test_stacks_of_rectangles(cuda, rng, steps):
    a = random(rng, (2, 600, steps))
    lu, pivots = cs.lu_factor(a, device=cuda)
    for item in range(2):
        assert_factors_as_well_as_lapack(a[item], (lu[item], pivots[item]))


@pytest.mark.slow
def test_eight_threads_neither_hang_nor_differ(cuda, rng):
    a, b = random(rng, (2500, 2500)), random(rng, 2500)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: cs.solve(a, b, device=cuda).tobytes(), range(32)))) == 1
