"""No wrong answer is silent: singular, ill-conditioned, badly scaled and non-finite dense input."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, assert_solves, random, well_conditioned
from scipy.linalg import LinAlgWarning

import cusolvepy as cs


@pytest.mark.parametrize("n", [2, 40, 700])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nonfinite_entry_is_never_swallowed(device, rng, n, poison):
    a, b = well_conditioned(rng, (n, n)), random(rng, n)
    a[1, 0] = poison
    for call in (lambda **k: cs.solve(a, b, **k), lambda **k: cs.inv(a, **k), lambda **k: cs.det(a, **k)):
        with pytest.raises(ValueError, match="a must not contain infs or NaNs"):
            call(device=device)
        assert np.isnan(call(check_finite=False, device=device)).all()
    for call in (cs.lu_factor, cs.lu):
        with pytest.raises(ValueError, match="infs or NaNs"):
            call(a, device=device)
    factors = cs.lu_factor(a, check_finite=False, device=device)
    results = (factors[0], factors.solve(b, check_finite=False), factors.rcond(), *factors.slogdet())
    assert all(np.isnan(result).all() for result in (*results, *cs.slogdet(a, device=device)))
    assert np.isnan(cs.lu(a, check_finite=False, device=device)[2][0]).all()


@pytest.mark.parametrize("kind", "FD")
@pytest.mark.parametrize("poison", [np.nan, -np.inf])
def test_nonfinite_imaginary_part(device, rng, kind, poison):
    a, b = well_conditioned(rng, (3, 5, 5), kind), random(rng, (5, 2), kind)
    bad_a, bad_b = a.copy(), b.copy()
    bad_a.imag[2, 4, 1] = bad_b.imag[3, 1] = poison
    with pytest.raises(ValueError, match="index 2"):
        cs.solve(bad_a, b, device=device)
    for matrix in (a, a.real):
        with pytest.raises(ValueError, match="b must not"):
            cs.solve(matrix, bad_b, device=device)
        with pytest.raises(ValueError, match="b must not"):
            cs.lu_factor(matrix, device=device).solve(bad_b)


def test_nan_spoils_only_its_own_item_or_column(device, rng):
    a, b = well_conditioned(rng, (4, 6, 6)), random(rng, (4, 6, 2))
    expected = np.linalg.solve(a, b)
    a[1, 1, 0] = b[2, 0, 1] = np.nan
    x = cs.solve(a, b, check_finite=False, device=device)
    assert np.isnan(x[1]).all()
    assert np.isnan(x[2, :, 1]).all()
    assert_close(x[[0, 3]], expected[[0, 3]])
    assert_close(x[2, :, 0], expected[2, :, 0])
    assert np.isnan(cs.solve(a, b, on_singular="nan", device=device)).all(axis=(1, 2)).tolist() == [
        0,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("matrix", [[[0]], [[0, 1], [0, 0]], [[1, 2, 3], [2, 4, 6], [1, 0, 1]]])
@pytest.mark.parametrize("stack", [(), (3,)])
def test_exactly_singular(device, dtype, matrix, stack):
    a = np.tile(np.array(matrix, dtype), (*stack, 1, 1))
    b = np.ones(len(matrix), dtype)
    with pytest.raises(cs.SingularMatrixError, match="singular"):
        cs.solve(a, b, device=device)
    with pytest.raises(np.linalg.LinAlgError):
        cs.inv(a, device=device)
    with pytest.warns(LinAlgWarning, match="exactly zero"):
        factors = cs.lu_factor(a, device=device)
    assert np.isfinite(factors[0]).all()
    assert np.all(factors.info == scipy.linalg.lapack.dgetrf(matrix)[2])
    assert np.all(factors.rcond() == 0)
    for call in (
        lambda: factors.solve(b),
        factors.inv,
        lambda: cs.lu_solve(tuple(factors), b, device=device),
    ):
        with pytest.raises(cs.SingularMatrixError):
            call()
    assert np.isnan(factors.solve(b, on_singular="nan")).all()
    assert np.all(cs.det(a, device=device) == 0)
    sign, logarithm = cs.slogdet(a, device=device)
    assert np.all(sign == 0)
    assert np.all(logarithm == -np.inf)
    p, lower, upper = cs.lu(a, device=device)
    assert_close(p @ lower @ upper, a)


def test_error_names_the_singular_item(device, rng):
    a = well_conditioned(rng, (5, 4, 4))
    a[3, :, 2] = 0
    with pytest.raises(cs.SingularMatrixError, match="at index 3 is singular: pivot 3") as caught:
        cs.solve(a, np.ones(4), device=device)
    assert [axis.tolist() for axis in caught.value.indices] == [[3]]
    assert pickle.loads(pickle.dumps(caught.value)).indices[0].tolist() == [3]
    with pytest.raises(cs.SingularMatrixError, match=r"\(0, 3\), \(1, 3\)") as caught:
        cs.solve(np.broadcast_to(a, (2, 5, 4, 4)), np.ones(4), device=device)
    assert [axis.tolist() for axis in caught.value.indices] == [[0, 1], [3, 3]]


@pytest.mark.slow
def test_trouble_is_located_across_batches(device, rng):
    a = well_conditioned(rng, (250_000, 8, 8))
    singular, doubtful = [0, 70_001, 249_999], [5, 200_000]
    a[doubtful] = scipy.linalg.hilbert(8) @ scipy.linalg.hilbert(8)
    a[[6, 100_000], :, 0] *= 1e-19  # only units
    with pytest.warns(LinAlgWarning) as caught:
        cs.solve(a, np.ones(8), device=device)
    assert caught[0].message.indices[0].tolist() == doubtful
    a[singular, 2] = 0
    with pytest.raises(cs.SingularMatrixError) as error:
        cs.solve(a, np.ones(8), device=device)
    assert error.value.indices[0].tolist() == singular


def test_ill_conditioning_warns_from_the_callers_line(device):
    a, b = scipy.linalg.hilbert(14), np.ones(14)
    calls = (
        lambda: cs.solve(a, b, device=device),
        lambda: cs.inv(a, device=device),
        lambda: cs.lu_factor(a, device=device),
        lambda: cs.lu_solve(scipy.linalg.lu_factor(a), b, device=device),
    )
    for call in calls:
        with pytest.warns(LinAlgWarning, match="ill-conditioned") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    a = scipy.linalg.hilbert(10)
    assert_solves(a, cs.solve(a, b[:10], device=device), b[:10])


def test_every_pair_of_nearly_equal_rows_is_noticed(device, rng):
    n = 24
    pairs = np.transpose(np.triu_indices(n, 1))
    a = random(rng, (len(pairs), n, n))
    for matrix, (i, j) in zip(a, pairs, strict=True):
        matrix[i, 0] = 0
        matrix[j] = matrix[i]
        matrix[j, 0] = 1e-18
    for matrix in a:  # one at a time, since a stack is looked at closely if any item raises doubt
        assert np.isnan(cs.solve(matrix, np.ones(n), on_singular="nan", device=device)).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [(30, 30), (200, 200), (20, 5, 5), (5, 40, 40)])
def test_overall_scale_changes_nothing(device, dtype, rng, sign, shape):
    exponent = sign * (80 if dtype.char in "fF" else 600)
    a, b = well_conditioned(rng, shape, dtype), random(rng, shape[-1], dtype)
    big = a * 2.0**exponent
    assert_solves(a, cs.solve(big, b * 2.0**exponent, device=device), b)
    assert_close(cs.lu_factor(big, device=device).rcond(), cs.lu_factor(a, device=device).rcond(), 1000)
    expected = np.linalg.slogdet(a)
    result = cs.slogdet(big, device=device)
    assert_close(result.sign, expected.sign, 1000)
    assert_close(result.logabsdet, expected.logabsdet + float(shape[-1] * exponent * np.log(2)))
    big[..., 0, 0] = big[..., 0, 1] = 0
    big[..., 0] = big[..., 1]
    big[..., 0, 0] = np.finfo(dtype).eps / 100 * 2.0**exponent
    assert np.isnan(cs.solve(big, b * 2.0**exponent, on_singular="nan", device=device)).all()


@pytest.mark.parametrize("kind", "fd")
def test_rate_matrices_are_marked_and_good_ones_are_not(device, rng, kind):
    a = well_conditioned(rng, (3000, 4, 4), kind)
    singular = rng.permutation(3000) < 1000
    rates = (rng.random((1000, 4, 4)) * (1 - np.eye(4))).astype(kind)
    a[singular] = rates - rates.sum(axis=1)[:, None, :] * np.eye(4, dtype=kind)
    b = random(rng, (3000, 4), kind)
    with pytest.warns(LinAlgWarning):
        factors = cs.lu_factor(a, device=device)
    assert 0 < np.count_nonzero(factors.info) < 500
    solutions = (
        cs.solve(a, b, vector=True, on_singular="nan", device=device),
        factors.solve(b, vector=True, on_singular="nan"),
        (cs.inv(a, on_singular="nan", device=device) @ b[..., None])[..., 0],
    )
    for x in solutions:
        assert np.isnan(x[singular]).all()
        assert_close(x[~singular], np.linalg.solve(a[~singular], b[~singular, :, None])[..., 0])


@pytest.mark.parametrize("kind", "dD")
def test_bad_units_alone_are_not_hopeless(device, rng, kind):
    a, x = well_conditioned(rng, (50, 6, 6), kind), random(rng, (50, 6, 1), kind)
    rows, columns = 2.0 ** rng.integers(-60, 60, (2, 50, 6, 1))
    b = rows * (a @ x)
    scaled = rows * a * columns.swapaxes(1, 2)
    assert_close(cs.solve(scaled, b, on_singular="nan", device=device) * columns, x, 1000)
    inverse = cs.inv(scaled, on_singular="nan", device=device)
    assert_close(columns * inverse * rows.swapaxes(1, 2), np.linalg.inv(a), 1000)
    with pytest.warns(LinAlgWarning):
        factors = cs.lu_factor(a * columns.swapaxes(1, 2), device=device)
    assert_close(factors.solve(a @ x, on_singular="nan") * columns, x, 1000)
    assert_close(cs.lu_solve(tuple(factors), a @ x, on_singular="nan", device=device) * columns, x, 1000)


def test_rescue_reads_only_the_assumed_entries(device):
    a = np.array([[1e-30, 2e-15], [np.nan, 1]])
    x = cs.solve(a, [5e-15, 4], assume_a="sym", on_singular="nan", device=device)
    assert_close(x * [1e-15, 1], [1.0, 2.0])


def test_factors_spoilt_by_bad_row_units_are_not_silent(device):
    a, b = np.array([[2, 2e20], [1, 1]]), np.array([2e20, 2])
    assert_close(cs.solve(a, b, on_singular="nan", device=device), [1.0, 1.0])
    with pytest.warns(LinAlgWarning):
        factors = cs.lu_factor(a, device=device)
    with pytest.warns(LinAlgWarning, match="may not be accurate"):
        factors.solve(b, on_singular="nan")  # they give (0, 1)


def test_single_precision_factors_are_judged_in_single_precision(device):
    pair = scipy.linalg.lu_factor(scipy.linalg.hilbert(8).astype("f"))
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        cs.lu_solve(pair, np.ones(8), device=device)


@pytest.mark.parametrize("n", [5, 40])
def test_column_units_do_not_disturb_the_pivoting(device, dtype, rng, n):
    a = well_conditioned(rng, (20, n, n), dtype)
    limit = 90 if dtype.char in "fF" else 700
    units = (2.0 ** rng.integers(-limit, limit, (20, 1, n))).astype(a.real.dtype)
    p, lower, upper = cs.lu(a * units, device=device)
    assert_close(p @ lower @ (upper / units), a, 20)
