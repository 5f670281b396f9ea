"""Dense lstsq: its kernels, its shapes and results, and its manners."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, random, transposed
from faults import interrupted_in, sweep
from figures import assert_at_most

import cusolvepy as cs
from cusolvepy._dense.least_squares import factored


def widened(array):
    return array.astype(np.result_type(array, float))


def assert_backward_stable(a, x, b):
    """A fit by the estimate of Karlson and Waldén, and a shortest solution by its residual and its length."""
    eps, (rows, cols) = np.finfo(x.dtype).eps, a.shape[-2:]
    a, x, b = map(widened, (a, x, b))
    left, values, right = np.linalg.svd(a, full_matrices=False)
    values, r = values[..., None], b - a @ x
    length, largest = np.linalg.norm(x, axis=-2, keepdims=True), values[..., :1, :]
    weights = values / np.hypot(values * length, np.linalg.norm(r, axis=-2, keepdims=True))
    error = np.linalg.norm(weights * (transposed(left, 2) @ r), axis=-2, keepdims=True) / largest
    assert_at_most("backward error of lstsq", error.max(), 10 * eps)
    if rows < cols:
        excess = np.linalg.norm(x - transposed(right, 2) @ (right @ x), axis=-2, keepdims=True) / length
        assert_at_most("null part of lstsq", (excess * values[..., -1:, :] / largest).max(), 10 * eps)


def check_random(rng, device, dtype, shape, columns):
    a, b = random(rng, shape, dtype), random(rng, (*shape[:-1], columns), dtype)
    x, residues, rank, _ = cs.lstsq(a, b, device=device)
    assert x.dtype == dtype
    assert np.all(rank == min(shape[-2:]))
    assert_backward_stable(a, x, b)
    if shape[-2] > shape[-1]:
        squares = (abs(b - widened(a) @ x) ** 2).sum(axis=-2)
        assert np.all(abs(residues - squares) <= 100 * np.finfo(dtype).eps * (abs(b) ** 2).sum(axis=-2))


# Half a panel, a panel with and without b, a tile, and the columns that go with a tile.
@pytest.mark.parametrize("n", [1, 16, 17, 31, 32, 33, 64, 65, 128, 129, 159, 160, 257])
def test_columns_on_both_sides_of_every_boundary(device, dtype, rng, n):
    check_random(rng, device, dtype, (n + 20, n), 1)
    check_random(rng, device, dtype, (n, n + 20), 1)


# A warp, the sums of one thread, a block in each field, and teams.
@pytest.mark.parametrize("m", [32, 33, 64, 65, 256, 257, 512, 513, 1025, 2049, 9000])
def test_rows_on_both_sides_of_every_boundary(device, dtype, rng, m):
    check_random(rng, device, dtype, (m, 20), 2)
    check_random(rng, device, dtype, (3, 5, m), 1)


@pytest.mark.parametrize(
    ("shape", "columns"),
    [((40, 40), 3), ((9, 4), 28), ((9, 4), 29), ((150, 70), 200), ((300, 7, 3), 2), ((5, 600, 40), 1)],
)
def test_many_columns_and_items(device, dtype, rng, shape, columns):
    check_random(rng, device, dtype, shape, columns)
    check_random(rng, device, dtype, (*shape[:-2], shape[-1], shape[-2]), columns)


@pytest.mark.parametrize("shape", [(50, 40), (40, 50), (2, 9, 4)])
@pytest.mark.parametrize("columns", [4096, 4097, 8200])
def test_right_hand_sides_in_strips(rng, dtype, shape, columns):
    check_random(rng, "cpu", dtype, shape, columns)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "columns"), [((40, 33), 140_001), ((3, 40, 33), 70_001)])
def test_work_arrays_that_are_cleared_and_copied_in_pieces(rng, shape, columns):
    for _ in range(2):  # the second call's arrays are not new, and so not zero
        check_random(rng, "cpu", np.dtype(float), shape, columns)


@pytest.mark.parametrize(
    "shape",
    [
        (32768, 3),
        (32769, 3),
        (65536, 3),
        (65537, 35),
        (64, 1500, 3),
        (65, 1500, 3),
        (70000, 4, 2),
        (17000, 1100),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", "dD")
def test_the_largest_teams_and_several_slabs(cuda, rng, kind, shape):
    if np.prod(shape) < 10**7:
        check_random(rng, cuda, np.dtype(kind), shape, 1)
    else:
        a, x = random(rng, shape, kind), random(rng, shape[1], kind)
        assert_close(cs.lstsq(a, a @ x, device=cuda)[0], x)


@pytest.mark.parametrize("shape", [(700_000, 7), (7, 700_000), (8000, 260), (8000, 20, 8)], ids=str)
def test_what_is_larger_than_the_device_streams_through_it(small_strict, rng, shape):
    a, b = random(rng, shape), random(rng, (*shape[:-1], 1))
    small_strict.uploaded = 0
    x = cs.lstsq(a, b, device="cuda")[0]
    gram = transposed(a, 1) @ a if shape[-2] > shape[-1] else a @ a.T
    right = (
        np.linalg.solve(gram, transposed(a, 1) @ b)
        if shape[-2] > shape[-1]
        else a.T @ np.linalg.solve(gram, b)
    )
    assert_close(x, right, 1000)
    assert a.nbytes > small_strict.capacity / 4
    if shape[-2] > shape[-1]:
        assert small_strict.uploaded < 1.01 * (a.nbytes + b.nbytes)


def test_a_triangle_too_large_for_the_device_is_a_memory_error(small_strict):
    with pytest.raises(MemoryError, match="bytes"):
        cs.lstsq(np.broadcast_to(1.0, (3000, 3000)), np.ones(3000), device="cuda")


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (80, 40)], ids=str)
def test_a_stack_shares_its_launches(strict, rng, monkeypatch, shape):
    monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", "2")  # an upload is cut up among the threads
    cs.free_memory()

    def launches(count):
        strict.launches = 0
        cs.lstsq(random(rng, (count, *shape)), np.ones(shape[0]), device="cuda")
        return strict.launches

    assert launches(200) <= launches(2) + 10


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((7, 3), (7,)),
        ((7, 3), (7, 2)),
        ((3, 7), (3,)),
        ((4, 4), (4, 2)),
        ((7, 3), (2, 7, 2)),
        ((2, 7, 3), (7,)),
        ((2, 1, 7, 3), (3, 7, 2)),
        ((1, 3, 3, 7), (2, 1, 3, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("kinds", "driver"),
    [("dd", None), ("FF", None), ("fd", "gelss"), ("fF", None), ("dF", "gelsy"), ("Df", None)],
)
def test_results_are_scipys(device, rng, a_shape, b_shape, kinds, driver):
    a, b = random(rng, a_shape, kinds[0]), random(rng, b_shape, kinds[1])
    found, dtype = cs.lstsq(a, b, lapack_driver=driver, device=device), np.result_type(a, b)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    for index in np.ndindex(stack):
        own_a, own_b = (np.broadcast_to(own, stack + own.shape[-2:])[index].astype(dtype) for own in (a, b))
        x, residues, rank, s = scipy.linalg.lstsq(own_a, own_b, lapack_driver=driver)
        assert_close(found[0][index], x, 1000)
        assert_close(found[1][index], np.asarray(residues, dtype), 1000)
        assert np.asarray(found[2])[index] == rank
        if s is None:
            assert found[3] is None
        else:
            assert_close(found[3][index], s)
    assert found[0].flags.c_contiguous


def test_any_layout_gives_the_same_bits(device, rng):
    a, b = random(rng, (50, 40)), random(rng, (50, 2))
    right, before = cs.lstsq(a, b, device=device)[0], a.copy()
    for own in (
        np.asfortranarray(a),
        a[::-1].copy()[::-1],
        a.repeat(2, 1)[:, ::2],
        a.astype(">f8"),
        a.tolist(),
    ):
        np.testing.assert_array_equal(cs.lstsq(own, b, None, True, True, device=device)[0], right)
    np.testing.assert_array_equal(a, before)


def test_nothing_to_solve(device):
    x, residues, rank, s = cs.lstsq(np.eye(3, 2), np.ones((3, 0)), device=device)
    assert (x.shape, residues.shape, rank, s.tolist()) == ((2, 0), (0,), 2, [1, 1])
    assert [own.shape for own in cs.lstsq(np.ones((0, 3, 2)), np.ones(3), device=device)] == [
        (0, 2),
        (0,),
        (0,),
        (0, 2),
    ]
    x, residues, rank, s = cs.lstsq(np.ones((2, 4, 0)), np.ones(4), device=device)
    assert (x.shape, residues.tolist(), rank.tolist(), s.shape) == ((2, 0), [4, 4], [0, 0], (2, 0))


def test_bad_arguments():
    a = np.eye(3, 2)
    for b in (1.0, np.ones(2), np.ones((2, 3))):
        with pytest.raises(ValueError, match=r"b must broadcast with it as \(3,\)"):
            cs.lstsq(a, b)
    with pytest.raises(ValueError, match="Shape mismatch"):
        cs.lstsq([a, a], np.ones((3, 3, 1)))
    with pytest.raises(ValueError, match="cond must be a number"):
        cs.lstsq(a, np.ones(3), np.nan)
    with pytest.raises(ValueError, match="neither side may exceed"):
        cs.lstsq(np.broadcast_to(1.0, (2**31, 1)), np.ones(1))
    with pytest.raises(ValueError, match="too many right-hand sides"):
        cs.lstsq(a, np.broadcast_to(1.0, (3, 2**31)))


def test_costly_singular_values_wait_until_they_are_used(device, rng, monkeypatch):
    a = random(rng, (300, 200))
    right, calls, svd = scipy.linalg.svdvals(a), [], np.linalg.svd
    monkeypatch.setattr(np.linalg, "svd", lambda *args, **options: calls.append(1) or svd(*args, **options))
    *_, s = cs.lstsq(a, a[:, 0], device=device)
    assert (s.shape, s.dtype, s.ndim, len(s), calls) == ((200,), float, 1, 200, [])
    for values in (
        s,
        s[:],
        s + 0,
        1 * s,
        np.ones(200) * s,
        np.sqrt(s * s),
        list(s),
        s.copy(),
        pickle.loads(pickle.dumps(s)),
    ):
        assert_close(values, right)
    assert np.isclose(s.max() / np.min(s), np.linalg.cond(a))
    assert (s > 0).all()
    assert repr(s).startswith("array(")
    assert len(calls) == 1
    assert type(cs.lstsq(a[:, :128], a[:, 0], device=device)[3]) is np.ndarray


@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (3, 9, 4), (400, 140)], ids=str)
@pytest.mark.parametrize("kinds", ["dd", "FF", "dD"])
def test_gpu_arrays(library, rng, shape, kinds):
    a, b = random(rng, shape, kinds[0]), random(rng, (*shape[:-1], 2), kinds[1])
    x, residues, rank, s = cs.lstsq(library.up(a), library.up(b))
    right = cs.lstsq(a, b, device="cpu")
    assert_close(library.down(x), right[0])
    assert_close(library.down(residues), right[1])
    assert np.all((library.down(rank) if len(shape) > 2 else rank) == right[2])
    assert_close(library.down(s.compute() if shape[-1] > 128 else s), right[3])


@pytest.mark.parametrize("shape", [(2, 30, 8), (2, 8, 30)], ids=str)
@pytest.mark.parametrize("trouble", ["none", "rank", "range"])
def test_the_kept_triangle_solves_again(device, dtype, rng, shape, trouble):
    a = random(rng, shape, dtype)
    if trouble == "rank":
        a[1, 0], a[1, :, 0] = 0, 0
    scale = 2.0 ** -(np.finfo(dtype).maxexp * 3 // 4) if trouble == "range" else 1
    inverse, kept = np.linalg.pinv(widened(a)), factored(a, np.ones(shape[1], dtype), device=device)[1]
    for adjoint in (False, True):
        c = random(rng, (2, shape[1 + adjoint], 3), dtype)
        assert_close(
            kept.solve(c * scale, adjoint) / scale, (transposed(inverse, 2 * adjoint) @ c).astype(dtype)
        )


@pytest.mark.threads
def test_threads_get_the_same_bits(device, rng):
    a, b = random(rng, (1500, 70)), random(rng, 1500)
    with ThreadPoolExecutor(4) as pool:
        assert len({x.tobytes() for x in pool.map(lambda _: cs.lstsq(a, b, device=device)[0], range(8))}) == 1


@pytest.mark.parametrize("trouble", ["none", "wide", "rank", "condition"])
def test_every_fault_is_survived(small_strict, rng, trouble):
    a = random(rng, (34, 36) if trouble == "wide" else (6, 3))
    if trouble in ("rank", "condition"):
        a[:, 2] = a[:, 1] + (trouble == "condition") * 1e-7 * a[:, 2]
    b = random(rng, len(a))
    right = cs.lstsq(a, b, device="cuda")[0]
    assert (
        sweep(small_strict, lambda: cs.lstsq(a, b, device="cuda")[0], lambda x: assert_close(x, right)) > 30
    )


@pytest.mark.slow
def test_ctrl_c_ends_a_call_with_many_right_hand_sides():
    b = np.broadcast_to(1.0, (200, 1_000_000))
    interrupted_in(lambda: cs.lstsq(np.eye(200, 150), b, device="cpu"), within=1)


def test_ctrl_c_ends_a_long_call(device, backend, rng):
    """It would take minutes, for a matrix that takes no memory."""
    if backend == "strict":
        pytest.skip("it runs a GPU's worth of queued work at the CPU's pace")
    a = np.broadcast_to(random(rng, 1000), (10**9, 1000))
    check_random(rng, device, np.dtype(float), (9, 4), 1)
    interrupted_in(lambda: cs.lstsq(a, a[:, 0], device=device))
    check_random(rng, device, np.dtype(float), (9, 4), 1)
