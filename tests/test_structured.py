"""The solves that `assume_a` spares an LU."""

import numpy as np
import pytest
from checks import assert_close, assert_solves, definite, random, transposed
from faults import sweep
from scipy.linalg import LinAlgWarning
from test_cholesky import only

import cusolvepy as cs

# By name: the options, and the entries that are read.
STRUCTURES = {
    "upper definite": ({"assume_a": "pos"}, np.triu),
    "lower definite": ({"assume_a": "positive definite", "lower": True}, np.tril),
    "upper": ({"assume_a": "upper triangular"}, np.triu),
    "lower": ({"assume_a": "lower triangular"}, np.tril),
    "diagonal": ({"assume_a": "diagonal"}, lambda a: np.triu(np.tril(a))),
}
every_structure = pytest.mark.parametrize("name", STRUCTURES)


def structured(rng, name, shape, dtype=np.float64):
    """The matrices that are meant, what is passed for them, and the options."""
    options, keep = STRUCTURES[name]
    a = definite(rng, shape, dtype)
    if "definite" not in name:
        a = keep(a) * (-1j if a.dtype.kind == "c" else -1)
    return a, np.where(keep(np.ones(shape, bool)), a, np.nan), options


@every_structure
@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (150, 150), (2, 3, 40, 40)])
def test_solves_and_inverses(device, dtype, rng, shape, name):
    a, given, options = structured(rng, name, shape, dtype)
    for columns in (1, 5):
        b = random(rng, (shape[-1], columns), dtype)
        for flip in (0, 1):
            x = cs.solve(given, b, transposed=bool(flip), device=device, **options)
            assert_solves(transposed(a, flip), x, b)
    assert_close(cs.inv(given, device=device, **options), np.linalg.inv(a))


@every_structure
def test_no_lu_is_made_and_half_the_matrix_stays_behind(strict, rng, name):
    (a, given, options), b = structured(rng, name, (600, 600)), random(rng, (600,), complex)
    factored, uploaded = strict.factored, strict.uploaded
    assert_solves(a, cs.solve(given, b, device="cuda", **options), b)
    assert strict.factored == factored
    assert strict.uploaded - uploaded < 0.57 * a.nbytes


@every_structure
def test_mixed_units_need_no_lu(strict, rng, name):
    (a, given, options), b = structured(rng, name, (40, 40)), random(rng, (40,))
    units, factored = np.exp2(np.arange(40) // 2), strict.factored
    x = cs.solve(given * np.outer(units, units), b * units, device="cuda", **options)
    assert_solves(a, x * units, b)
    assert strict.factored == factored


@every_structure
def test_gpu_arrays(library, rng, name):
    (a, given, options), b = structured(rng, name, (3, 40, 40), complex), random(rng, (3, 40, 2), complex)
    a[1], given[1] = -a[1], -given[1]
    assert_solves(a, library.down(cs.solve(library.up(given), library.up(b), **options)), b)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("indefinite", [(), (1,), (0, 2), (0, 1, 2)])
def test_lu_takes_what_is_not_definite(device, dtype, rng, indefinite, lower):
    a, b = definite(rng, (3, 70, 70), dtype), random(rng, (3, 70, 2), dtype)
    a[indefinite, 60, 60] *= -1
    given, options = only(a, lower), {"lower": lower, "assume_a": "pos", "device": device}
    assert_solves(a, cs.solve(given, b, **options), b)
    assert_solves(a[1], cs.solve(given[1], b[1], **options), b[1])
    assert_close(cs.inv(given, **options), np.linalg.inv(a))


@every_structure
@pytest.mark.parametrize("n", [5, 70])
def test_trouble_is_named(device, rng, name, n):
    (a, given, options), b = structured(rng, name, (4, n, n)), random(rng, (n, 1))
    given[1] *= -1
    given[2, 3] = given[2, :, 3] = 0
    with pytest.raises(cs.SingularMatrixError, match="at index 2 is singular"):
        cs.solve(given, b, device=device, **options)
    given[3, 1, 1] = np.inf
    with pytest.raises(ValueError, match="infs or NaNs, but the matrix at index 3"):
        cs.solve(given, b, device=device, **options)
    with pytest.raises(ValueError, match="b must not contain"):
        cs.solve(given[0], b * np.nan, device=device, **options)
    x = cs.solve(given, b, on_singular="nan", device=device, **options)
    assert_solves(a[:2] * [[[1]], [[-1]]], x[:2], b)
    assert np.isnan(x[2:]).all()


@every_structure
@pytest.mark.parametrize("exponent", [-1060, -600, 600, 1015])
def test_scale_costs_no_digit(device, rng, name, exponent):
    a, given, options = structured(rng, name, (70, 70), complex)
    a, given, b = np.rint(64 * a), np.rint(64 * given), np.rint(64 * random(rng, (70,)))
    scale = 2.0 ** min(exponent, 1023 - int(np.log2(abs(a).max())))
    assert_solves(a, cs.solve(given * scale, b * scale, device=device, **options), b)


def test_units_are_no_cause_for_a_warning_but_near_dependence_is(device, rng):
    a, b, units = definite(rng, (70, 70)), random(rng, (70,)), np.exp2(rng.integers(-60, 60, 70))
    x = cs.solve(a * np.outer(units, units), b * units, assume_a="pos", device=device)
    assert_solves(a, x * units, b)
    np.testing.assert_array_equal(cs.solve(np.diag(units), b, assume_a="diagonal", device=device), b / units)
    a = np.eye(70)
    a[:2, :2] = [[1, 1], [1, 1 + 2.0**-52]]
    with pytest.warns(LinAlgWarning, match="Ill-conditioned"):
        cs.solve(a, b, assume_a="pos", device=device)


@pytest.mark.parametrize("name", ["upper definite", "upper"])
def test_very_many_columns(small_strict, rng, name):
    (a, given, options), b = structured(rng, name, (70, 70)), random(rng, (70, 9000))
    assert_solves(a, cs.solve(given, b, device="cuda", **options), b)


def test_faults(strict, rng):
    a, b = definite(rng, (2, 70, 70)), random(rng, (70, 1))
    a[1] *= -1
    assert sweep(
        strict, lambda: cs.solve(a, b, assume_a="pos", device="cuda"), lambda x: assert_solves(a, x, b)
    )
