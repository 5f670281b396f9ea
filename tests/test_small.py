"""The fused operation on small systems, on both sides of each order at which its kernel or route changes."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from checks import (
    assert_close,
    assert_factors_as_well_as_lapack,
    assert_solves,
    random,
    transposed,
    well_conditioned,
)
from faults import sweep
from gpu_arrays import KnownArray

import cusolvepy as cs
from cusolvepy import _core
from cusolvepy._arrays import CODES
from cusolvepy._dense.findings import Findings
from cusolvepy._dense.options import SCREEN
from cusolvepy._runtime import devices

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")

ORDERS = [1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 48, 49, 64, 65, 97]
# One for each kernel but that of the largest orders.
FEW_ORDERS = [3, 7, 13, 27, 70]


def assert_each_factored(a, factors):
    for item, lu, pivots in zip(a, *factors, strict=True):
        assert_factors_as_well_as_lapack(item, (lu, pivots))


@pytest.mark.parametrize("n", ORDERS)
def test_every_kernel(device, dtype, rng, n):
    count = 11 if n <= 32 else 3
    a, b = random(rng, (count, n, n), dtype), random(rng, (count, n, 5), dtype)
    assert_solves(a, cs.solve(a, b, device=device), b)
    factors = cs.lu_factor(a, device=device)
    assert_each_factored(a, factors)
    for trans in range(3):
        assert_solves(transposed(a, trans), factors.solve(b[..., :2], trans), b[..., :2])


@pytest.mark.parametrize(
    ("count", "n"),
    [(1, 192), (1, 193), (1, 320), (1, 321), (2, 321), (8, 512), (9, 513)]
    + [pytest.param(*case, marks=pytest.mark.slow) for case in [(20, 1024), (32, 1024), (32, 1025)]],
)
def test_middle_orders(cuda, dtype, rng, count, n):
    a, b = random(rng, (count, n, n), dtype), random(rng, (count, n, 1), dtype)
    assert_solves(a, cs.solve(a, b, device=cuda), b)
    factors = cs.lu_factor(a, device=cuda)
    assert_each_factored(a[:2], [part[:2] for part in factors])
    assert_solves(transposed(a, 2), factors.solve(b, 2), b)
    b = random(rng, (count, n, 20), dtype)
    assert_solves(transposed(a, 1), factors.solve(b, 1), b)


@pytest.mark.parametrize(
    ("count", "n", "columns"),
    [
        (2, 50, 2),
        (2, 50, 3),
        (2, 65, 8),
        (2, 65, 9),
        (2, 8, 256),
        (2, 8, 257),
        (2, 40, 49),
        (1, 130, 252),
        (1, 130, 253),
    ],
)
def test_both_sides_of_the_most_columns(device, dtype, rng, count, n, columns):
    a, b = random(rng, (count, n, n), dtype), random(rng, (count, n, columns), dtype)
    assert_solves(a, cs.solve(a, b, device=device), b)
    factors = cs.lu_factor(a, device=device)
    for trans in (0, 2):
        assert_solves(transposed(a, trans), factors.solve(b, trans), b)
    b[-1, -1, -1] = np.inf
    with pytest.raises(ValueError, match="b must not"):
        cs.solve(a, b, device=device)


@pytest.mark.parametrize("n", [*FEW_ORDERS, 10, 11, 64])
def test_inverses_determinants_and_estimates(device, dtype, rng, n):
    a = well_conditioned(rng, (3, n, n), dtype)
    wide = a.astype(np.result_type(dtype, "d"))
    assert_close(cs.inv(a, device=device), np.linalg.inv(a))
    assert_close((cs.det(a, device=device) / scipy.linalg.det(wide)).astype(dtype), np.ones(3, dtype))
    ratios = cs.lu_factor(a, device=device).rcond() * np.linalg.cond(wide, 1).real
    assert np.all((ratios > 0.999) & (ratios < 3))


@pytest.mark.parametrize("n", FEW_ORDERS)
def test_given_and_stored_factors(device, dtype, rng, n):
    a, b = well_conditioned(rng, (3, n, n), dtype), random(rng, (3, n, 1), dtype)
    factors = cs.lu_factor(a, device=device)
    stored = pickle.loads(pickle.dumps(factors))
    np.testing.assert_array_equal(stored.rcond(), factors.rcond())
    for trans in range(3):
        x = factors.solve(b, trans)
        np.testing.assert_array_equal(stored.solve(b, trans), x)
        np.testing.assert_array_equal(cs.lu_solve(tuple(factors), b, trans, device=device), x)


@pytest.mark.parametrize("n", FEW_ORDERS)
def test_ties_zero_pivots_and_last_bits(device, dtype, rng, n):
    """Eliminating in a graph's incidence matrix gives only 0 and ±1, so nothing is rounded."""
    nodes = np.eye(n, dtype=dtype)
    a = nodes[rng.integers(n, size=(9, n))] - nodes[rng.integers(n, size=(9, n))]
    factors = cs.lu_factor(a, device=device)
    getrf = scipy.linalg.get_lapack_funcs("getrf", (a,))
    for ours, lapacks in zip((*factors, factors.info), zip(*map(getrf, a), strict=True), strict=True):
        np.testing.assert_array_equal(ours, lapacks)
    sizes = 1 + np.finfo(dtype).eps * rng.permutation(n)
    a[0, :, 0] = sizes * rng.choice([-1, 1], n)
    assert cs.lu_factor(a[0], device=device)[1][0] == sizes.argmax()


@pytest.mark.parametrize("n", FEW_ORDERS)
def test_trouble_stays_in_its_item(device, dtype, rng, n):
    a, b = well_conditioned(rng, (9, n, n), dtype), random(rng, (9, n, 1), dtype)
    expected = cs.solve(a, b, device=device)
    a[1, -1, 0], a[3, :, 1], a[8, 0, -1], b[6, -1] = np.nan, 0, np.inf, np.nan
    a[4, 0] = a[4, 1] + a[4, 2]
    expected[[1, 3, 4, 6, 8]] = np.nan
    np.testing.assert_array_equal(cs.solve(a, b, on_singular="nan", device=device), expected)


def test_trouble_is_found_anywhere_in_a_long_stack(device):
    a, singular = np.tile(np.eye(2), (20_001, 1, 1)), [0, 39, 40, 2100, 4300, 9000, 20_000]
    a[singular] = 1
    with pytest.raises(cs.SingularMatrixError) as error:
        cs.inv(a, device=device)
    assert error.value.indices[0].tolist() == singular


@pytest.mark.parametrize("n", [6, 40])
def test_only_uneven_rows_or_columns_make_a_rough_matrix_suspect(device, rng, n):
    a = np.tile(well_conditioned(rng, (n, n), "f"), (4, 1, 1))
    a[0, 0] = a[0, 1] + 1e-6 * a[0, 0]
    a[1, 2] *= 1e-6
    a[3, :, 2] *= 1e-6
    place = devices.cpu() if device == "cpu" else devices.gpu()
    records = _core.dense(place, CODES[a.dtype], SCREEN, a, None, np.empty_like(a))
    assert Findings(records, a.dtype, (4,)).suspect["item"].tolist() == [1, 3]


@pytest.mark.parametrize("n", [6, 40, 200])
@pytest.mark.parametrize("algorithm", ["auto", "cusolver"])
def test_the_single_precision_screen_parts_good_from_hopeless(device, rng, n, algorithm):
    """One singular value is small, and is spread over all the rows and columns."""
    for rcond in np.finfo("f").eps * np.array([1000, 30, 4, 1 / 8, 1 / 30]):
        u, v = (np.linalg.qr(rng.standard_normal((n, n)))[0] for _ in range(2))
        scale = np.linalg.norm(u @ v, 1) * np.linalg.norm(np.outer(v[0], u[:, 0]), 1)
        a = ((u * np.r_[rcond * scale, np.ones(n - 1)]) @ v).astype("f")
        estimate = cs.lu_factor(a, algorithm=algorithm, device=device).rcond()
        x = cs.solve(a, np.ones(n, "f"), on_singular="nan", algorithm=algorithm, device=device)
        assert np.isnan(x).all() == (estimate < np.finfo("f").eps)


LAYOUTS = {
    "transposed": lambda a: a.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    "items last": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "gaps": lambda a: a.repeat(2, axis=-1)[..., ::2],
}


@pytest.mark.parametrize("n", [6, 40])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_changes_no_bit(library, rng, layout, n):
    a, b = random(rng, (5, n, n)), random(rng, (5, n, 2))
    expected = cs.solve(a, b, device="cuda")
    laid = LAYOUTS[layout](a), LAYOUTS[layout](b)
    np.testing.assert_array_equal(cs.solve(*laid, device="cuda"), expected)
    np.testing.assert_array_equal(library.down(cs.solve(*map(library.up, laid))), expected)


@pytest.mark.parametrize("shape", [(64, 64), (256, 256), (500, 4, 4), (3, 100, 100)], ids=str)
@pytest.mark.parametrize("dtype", "fd")
def test_gpu_arrays_take_one_launch_and_one_wait(strict, dtype, rng, shape):
    a, b = well_conditioned(rng, shape, dtype), random(rng, (*shape[:-1], 1), dtype)
    up = KnownArray.up(a), KnownArray.up(b)
    for call in (lambda: cs.solve(*up), lambda: cs.det(up[0])):
        before = np.array([strict.launches, strict.waits, strict.uploaded, strict.downloaded])
        call()
        assert list([strict.launches, strict.waits, strict.uploaded, strict.downloaded] - before) == [
            1,
            1,
            0,
            0,
        ]


@pytest.mark.parametrize("n", [40, 41])
def test_a_gpu_with_little_shared_memory(strict, rng, n):
    a, b = random(rng, (4, n, n)), random(rng, (4, n, 1))
    assert_solves(a, cs.solve(a, b, device="cuda:1"), b)


@pytest.mark.parametrize("columns", [1, 70])
def test_faults(strict, rng, columns):
    a, b = well_conditioned(rng, (2, 33, 33)), random(rng, (2, 33, columns))
    assert sweep(strict, lambda: cs.solve(a, b, device="cuda"), lambda x: assert_solves(a, x, b)) > 20


@pytest.mark.slow
def test_threads_share_a_kernel_at_different_orders(cuda, rng):
    """A long stack also gives each block several items."""
    stacks = [random(rng, (2000 if n < 100 else 300, n, n)) for n in (40, 200, 260, 330)]

    def solved(index):
        a = stacks[index % 4]
        return cs.solve(a, np.ones(a.shape[-1]), device=cuda)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(solved, range(16)))
    for index, a in enumerate(stacks):
        assert_solves(a, results[index][..., None], np.ones((a.shape[-1], 1)))
        assert len({x.tobytes() for x in results[index::4]}) == 1
