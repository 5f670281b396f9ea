"""Dense lstsq where QR alone is not enough: deficient ranks, light rows, bad conditioning and the range."""

import warnings

import exact
import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, faint_pivots, random, weighted_growth
from scipy.linalg import LinAlgWarning

import cusolvepy as cs


def of_rank(rng, shape, rank, dtype):
    return random(rng, (*shape[:-1], rank), dtype) @ random(rng, (*shape[:-2], rank, shape[-1]), dtype)


def with_values(rng, rows, values, dtype=np.float64):
    left, right = (np.linalg.qr(random(rng, (n, len(values)), dtype))[0] for n in (rows, len(values)))
    return (left * values) @ right


def exactly(a, b):
    return exact.shortest(exact.rational(a), exact.rational(b)).astype(float)


@pytest.mark.parametrize(
    ("shape", "rank"),
    [((9, 5), 3), ((5, 9), 3), ((6, 6), 1), ((2000, 40), 30), ((400, 200), 197), ((200, 300), 60)],
    ids=str,
)
def test_deficient_matrices_get_scipys_shortest_solution(device, dtype, rng, shape, rank):
    a, b = of_rank(rng, shape, rank, dtype), random(rng, (shape[0], 2), dtype)
    x, residues, found, s = cs.lstsq(a, b, device=device)
    right = scipy.linalg.lstsq(a.astype(np.result_type(a, float)), b, 100 * np.finfo(dtype).eps)
    assert found == right[2] == rank
    assert_close(x, right[0].astype(dtype), 100 * right[3][0] / right[3][rank - 1])
    assert_close(s, right[3].astype(s.dtype))
    assert np.isnan(residues).all()


def test_a_large_deficient_matrix_pays_for_no_svd(device, rng, monkeypatch):
    orders, svd = [], np.linalg.svd
    monkeypatch.setattr(
        np.linalg, "svd", lambda a, **options: orders.append(a.shape[-1]) or svd(a, **options)
    )
    a = random(rng, (500, 300))
    a[:, 7], a[:, 200] = a[:, 250], 0
    x, _, rank, _ = cs.lstsq(a, a[:, 7], device=device)
    assert rank == 298
    assert_close(x, np.isin(np.arange(300), [7, 250]) / 2)
    assert max(orders) < 30


@pytest.mark.parametrize("rows", [300, 2048, 30_000])
def test_constant_columns_whose_rounding_errors_add_up(device, rng, rows):
    pairs = 1 + rng.random((100_000 // rows, 1, 2))
    x, _, rank, _ = cs.lstsq(np.broadcast_to(pairs, (len(pairs), rows, 2)), np.ones(rows), device=device)
    assert (rank == 1).all()
    assert_close(x, pairs[:, 0] / (pairs**2).sum(axis=2), 1000)


def test_a_trap_of_dummy_variables_in_mixed_units(device, dtype, rng):
    groups = rng.integers(4, size=20_000)[:, None] == np.arange(4)
    a = np.c_[np.ones(len(groups)), groups, 1e9 * random(rng, len(groups))].astype(dtype)
    right = np.array([2, -1, 0, 1, 2, 1e-9], dtype)  # whose first entry is the sum of the next four
    x, _, rank, _ = cs.lstsq(a, a @ right, device=device)
    assert rank == 5
    assert_close(x * a.max(axis=0), right * a.max(axis=0))


@pytest.mark.parametrize("n", [8, 200])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("cond", [0.5, 1e-3, 1e-9])
def test_cond_means_what_it_does_in_scipy(device, rng, n, wide, cond):
    a = with_values(rng, n + 10, np.r_[np.linspace(1, 0.21, n - 3), 1e-2, 1e-6, 1e-7], complex)
    a[:, 0] *= 1e-5
    a = a.T if wide else a
    b = random(rng, len(a), complex)
    (x, _, rank, _), right = cs.lstsq(a, b, cond, device=device), scipy.linalg.lstsq(a, b, cond)
    assert rank == right[2]
    assert_close(x, right[0], 1000 / right[3][rank - 1])


def test_each_item_has_its_own_trouble(library, rng):
    a = random(rng, (7, 6, 3))
    a[1, :, 2], a[2], a[4, :, 1], a[6] = a[1, :, 0], 0, a[4, :, 0] + 1e-9 * a[4, :, 1], a[6] * 2.0**-700
    a[5, 1:] *= 1e-30
    for own in (a, a.swapaxes(1, 2)):
        b = random(rng, (*own.shape[:2], 1))
        x, _, rank, _ = cs.lstsq(library.up(own), library.up(b))
        assert library.down(rank).tolist() == [3, 2, 0, 3, 3, 3, 3]
        for item, found in enumerate(library.down(x)):
            assert_close(found[:, 0], exactly(own[item], b[item]), 1000)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("digits", [6, 10, 13])
def test_ill_conditioned_problems_are_corrected_to_full_accuracy(device, rng, digits, wide):
    a = with_values(rng, 70, np.logspace(0, -digits, 6))
    a = a.T if wide else a
    b = random(rng, len(a))
    assert_close(cs.lstsq(a, b, device=device)[0], exactly(a, b), 1e4 if digits < 13 else 1e10)


def test_a_b_with_nothing_to_fit_is_no_trouble(device, rng):
    a = random(rng, (40, 5)) * np.logspace(0, 8, 5)
    b = np.linalg.qr(a, "complete")[0][:, -1]
    x, residue, _, _ = cs.lstsq(a, b, device=device)
    assert abs(a @ x).max() < 1e-15
    assert_close(residue, 1.0)


def test_light_rows_count(device, dtype):
    light = 2.0 ** -(np.finfo(dtype).maxexp // 2)
    a = np.array([[1, 1], [1, 1], [light, 2 * light], [0, 0]], dtype)
    x, residues, rank, _ = cs.lstsq(a, np.array([3, 5, 7 * light, 1], dtype), device=device)
    assert_close(x, np.array([1, 3], dtype))
    assert (rank, round(float(residues.real), 5)) == (2, 3)
    assert cs.lstsq(a, np.ones(4, dtype), np.finfo(dtype).eps * 8, device=device)[2] == 1


def test_one_light_row_among_many(device, dtype, rng):
    a, x = random(rng, (20_000, 4), dtype), np.arange(4).astype(dtype)
    a[:, 3], a[777] = a[:, 2], a[777] * 1e-25
    assert_close(cs.lstsq(a, a @ x, device=device)[0], x)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("seed", [148, 155, 230, 309, 464, 608, 921, 961, 1104, 1500, 1656, 2434, 2871])
def test_digits_that_only_the_zeros_of_a_preserve(device, seed, wide):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((12, 10)) * (rng.random((12, 10)) < 0.2)
    np.fill_diagonal(a, 1e-7 * rng.standard_normal(10))
    a, b = a * 10 ** rng.uniform(-8, 8, (12, 1)), rng.standard_normal(12)
    a, b = (a.T, b[:10]) if wide else (a, b)
    assert_close(cs.lstsq(a, b, device=device)[0], exactly(a, b), 1e5)


@pytest.mark.parametrize("seed", range(4))
def test_single_precision_data_that_are_exactly_dependent(device, seed):
    a, b = (part.astype(np.float32) for part in weighted_growth(seed, (9, 6), 1e-7, 12))
    a = np.c_[a, a[:, 0]]
    assert_close(cs.lstsq(a, b, device=device)[0], exactly(a, b).astype(np.float32))


def assert_right_or_says_so(a, b, device):
    with warnings.catch_warnings(record=True, action="always") as caught:
        x = cs.lstsq(a, b, device=device)[0]
    if caught:
        assert "rounding" in str(caught[0].message)
    else:
        assert_close(x, exactly(a, b), 1e10)


@pytest.mark.parametrize("seed", [0, 4, 22, 25, 35])
def test_a_sensitive_weighted_fit_is_right_or_says_so(device, seed):
    assert_right_or_says_so(*weighted_growth(seed, (20, 16), 1e-12, 14), device)


@pytest.mark.parametrize("seed", [244, 337, 822, 1483, 1935, 9503, 9916, 10665])
def test_an_error_that_two_shadows_miss_is_not_silent(device, seed):
    """They come out small by chance, or seem to account for an entry that is a few times the rounding."""
    rng = np.random.default_rng([seed, 1])
    n = rng.integers(6, 15)
    assert_right_or_says_so(*weighted_growth(seed, (n + 4, n), 10 ** rng.uniform(-13, -8), 14), device)


@pytest.mark.parametrize("seed", [1613, 4182, 6442, 7703, 8850])
def test_faint_pivots_and_a_repeated_equation_are_right_or_say_so(device, seed):
    assert_right_or_says_so(*faint_pivots(seed), device)


@pytest.mark.parametrize("seed", [126, 161, 609, 8534])
def test_a_repeated_equation_changes_nothing_where_two_methods_agree(device, seed):
    a, b = faint_pivots(seed)
    assert_close(cs.lstsq(a, b, device=device)[0], cs.lstsq(a[:-1], b[:-1], device="cpu")[0], 1e5)


def test_uneven_columns_do_not_magnify_the_error_of_a_null_vector(device):
    rng, shape = np.random.default_rng(12070), (33, 32)
    a = rng.standard_normal(shape) * ((rng.random(shape) < 1 / 16) | np.eye(*shape, dtype=bool))
    a, b = (a * 10 ** rng.uniform(-6, 0, shape))[:, [*range(32), 0]], rng.standard_normal(33)
    assert_close(cs.lstsq(a, b, device=device)[0], exactly(a, b), 1e5)


def test_the_shortest_solution_is_so_in_the_callers_units(device):
    for a in ([[1, 1024]], [[1, 1024], [2, 2048], [0, 0]]):
        assert_close(cs.lstsq(a, np.array(a)[:, 0], device=device)[0], np.array([1, 1024]) / (1 + 1024**2))


@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (3, 40, 35)], ids=str)
@pytest.mark.parametrize(("of_a", "of_b"), [(1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)])
@pytest.mark.parametrize("deficient", [False, True])
def test_the_ends_of_the_range(device, dtype, rng, shape, of_a, of_b, deficient):
    unit = 2.0 ** (600 if dtype.char in "dD" else 80)
    a = of_rank(rng, shape, 3, dtype) if deficient else random(rng, shape, dtype)
    b = random(rng, (*shape[:-1], 2), dtype)
    for cond in (None, 1e-5):
        right = cs.lstsq(a, b, cond, device=device)
        x, _, rank, s = cs.lstsq(a * unit**of_a, b * unit**of_b, cond, device=device)
        assert_close(x * unit ** (of_a - of_b), right[0], 1000)
        assert_close(s / unit**of_a, right[3])
        assert np.all(rank == right[2])


def test_columns_at_opposite_ends_of_the_range(device, rng):
    a, b, units = random(rng, (600, 3)), random(rng, 600), 2.0 ** np.array([-600, 0, 600])
    right = cs.lstsq(a, b, device=device)
    for own in (units, np.minimum(units, 1)):
        x, residues, rank, _ = cs.lstsq(a * own, b, device=device)
        assert_close(x * own, right[0])
        assert_close(residues, right[1])
        assert rank == 3
    assert cs.lstsq(a * units, b, 1e-12, device=device)[2] == 1


@pytest.mark.parametrize("shape", [(3, 700, 40), (3, 4, 9)], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_data_that_are_not_finite(device, dtype, rng, shape, value):
    a, b = random(rng, shape, dtype), random(rng, (*shape[:-1], 2), dtype)
    right, value = cs.lstsq(a, b, device=device)[0], complex(0, value) if dtype.kind == "c" else value
    for place in ((0, 0), (-1, -1), (1, 0)):
        bad_a, bad_b = a.copy(), b.copy()
        bad_a[1][place], bad_b[2][place] = value, value
        with pytest.raises(ValueError, match="a must not contain infs or NaNs, but the matrix at index 1"):
            cs.lstsq(bad_a, b, device=device)
        with pytest.raises(ValueError, match="b must not contain"):
            cs.lstsq(a, bad_b, device=device)
        x, _, _, s = cs.lstsq(bad_a, bad_b, check_finite=False, device=device)
        lost = np.zeros(x.shape, bool)
        lost[1], lost[2, :, place[1]] = True, True
        assert np.array_equal(np.isnan(x), lost)
        assert_close(x[~lost], right[~lost])
        assert np.isnan(s).all(axis=1).tolist() == [False, True, False]


def test_a_rank_in_doubt_is_not_silent(device, dtype):
    a = np.array([np.eye(2), [[1, 1], [1, 1 + 32 * np.finfo(dtype).eps]]], dtype)
    with pytest.warns(LinAlgWarning, match="rank of the matrix at index 1") as caught:
        cs.lstsq(a, np.ones(2, dtype), device=device)
    assert caught[0].message.indices[0].tolist() == [1]
    assert cs.lstsq(a, np.ones(2, dtype), 1e-4, device=device)[2].tolist() == [2, 1]


@pytest.mark.parametrize(("rows", "stretch"), [(200, 1), (30, 1), (30, 1.3)])
def test_singular_values_that_trail_off_do_not_spoil_the_fit(library, dtype, rng, rows, stretch):
    t, noise = np.linspace(0, 1, rows), 0.01 * random(rng, rows, dtype)
    b = (1 + t * t + noise).astype(dtype)
    for columns in (46, 66):
        a = np.vander(stretch * t, columns).astype(dtype)
        with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
            x = library.down(cs.lstsq(library.up(a), library.up(b))[0])
        rival = scipy.linalg.lstsq(a, b, 10 * np.finfo(dtype).eps)[0]
        misfit, scipys = (np.linalg.norm(a @ own.astype(complex) - b) for own in (x, rival))
        assert misfit <= max(np.linalg.norm(noise), 1.1 * scipys)  # the first is the parabola's own


def test_an_overflow_is_not_silent(device, dtype):
    big = np.finfo(dtype).max / 2
    with pytest.warns(LinAlgWarning, match="overflowed"):
        cs.lstsq(np.full((2, 1), 0.125, dtype), np.full(2, big, dtype), device=device)


@pytest.mark.parametrize("kind", ["square", "tall", "wide", "deficient"])
def test_problems_in_wild_units(device, backend, dtype, kind):
    """Right and quiet where the data determine the answer, and never silently wrong."""
    parts = 1 + (dtype.kind == "c")
    for seed in range({"cpu": 25, "strict": 3, "cuda": 100}[backend]):
        rng = np.random.default_rng([seed, exact.KINDS.index(kind)])
        problem = exact.draw(rng, kind, dtype, 7 if parts == 1 else 4)
        a, b = problem.exact()
        right, rank = exact.shortest(a, b), len(exact.reduce_rows(a)[1]) // parts
        sizes = abs(right.astype(float))[right != 0]
        if not ((np.finfo(dtype).tiny <= sizes) & (sizes <= np.finfo(dtype).max / 4)).all():
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            x, _, found, _ = cs.lstsq(problem.a, problem.b, device=device)
        errors = problem.error(x, right)
        if caught or found != rank or not (errors <= 1e-3).all():
            determined = problem.sensitivity(right, rng).max() <= (1e-6 if dtype.char in "dD" else 1e-4)
            assert not determined, f"seed {seed} has errors of {errors}"
            assert caught or errors[0] <= 1e-3, f"seed {seed} is silently wrong"


@pytest.mark.parametrize(("cond", "rank", "last"), [(1e-80, 2, 1e70), (1e-65, 1, 0), (1e-10, 1, 0)])
@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_a_tiny_cond_is_honoured(device, shape, cond, rank, last):
    a = np.eye(*shape) * np.array([1, 1e-70, 0])[: shape[1]]
    x, _, found, _ = cs.lstsq(a, np.ones(len(a)), cond, device=device)
    assert found == rank
    assert np.allclose(x[:2], [1, last], 1e-15, 0)


def test_b_is_checked_where_there_are_no_unknowns():
    with pytest.raises(ValueError, match="b must not contain"):
        cs.lstsq(np.zeros((3, 0)), [1, np.nan, 1])
