"""solve and inv: accuracy, layouts, dtypes and broadcasting."""

import inspect

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from checks import assert_close, assert_solves, backward_error, random, well_conditioned
from figures import assert_below

import cusolvepy as cs


@pytest.mark.parametrize("name", ["solve", "lu_factor", "lu_solve", "lu", "inv", "det"])
def test_signatures_begin_with_scipys(name):
    theirs = list(inspect.signature(getattr(scipy.linalg, name)).parameters.values())
    ours = inspect.signature(getattr(cs, name)).parameters
    for position, parameter in enumerate(theirs):
        assert ours[parameter.name].kind == parameter.kind
        if parameter.kind != parameter.KEYWORD_ONLY:
            assert list(ours)[position] == parameter.name
        if parameter.name != "assume_a":  # "gen" before SciPy 1.15, which means the same here
            assert ours[parameter.name].default == parameter.default


@pytest.mark.parametrize("n", [1, 2, 3, 31, 32, 33, 100, 257])
def test_one_system(device, dtype, rng, n):
    a = random(rng, (n, n), dtype)
    for shape in ((n,), (n, 1), (n, 5)):
        b = random(rng, shape, dtype)
        x = cs.solve(a, b, device=device)
        assert x.dtype == dtype
        assert_solves(a, x, b)


@pytest.mark.slow
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("algorithm", ["auto", "cusolver"])
def test_matrix_of_many_transfer_chunks(device, rng, order, algorithm):
    a, b = (
        np.asarray(random(rng, (1531, 1531)), order=order),
        np.asarray(random(rng, (1531, 300)), order=order),
    )
    assert_solves(a, cs.solve(a, b, algorithm=algorithm, device=device), b)


@pytest.mark.parametrize(
    ("count", "n"), [(1, 5), (2, 1), (7, 3), (300, 4), (40, 17), (9, 33), (3, 130), (2, 300)]
)
def test_stack(device, dtype, rng, count, n):
    a, b = well_conditioned(rng, (count, n, n), dtype), random(rng, (count, n, 2), dtype)
    assert_solves(a, cs.solve(a, b, device=device), b)


def unaligned(array):
    room = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    assert not room.flags.aligned
    return room


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=-1)[::2][..., ::3],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "inside a larger array": lambda x: np.stack([x + 1, x, x - 1], axis=-1)[..., 1],
    "read-only": read_only,
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shapes", [((37, 37), (37,)), ((37, 37), (37, 3)), ((2, 3, 6, 6), (2, 3, 6, 2))])
def test_layout_does_not_matter(device, dtype, rng, layout, shapes):
    a, b = well_conditioned(rng, shapes[0], dtype), random(rng, shapes[1], dtype)
    odd_a, odd_b = LAYOUTS[layout](a), LAYOUTS[layout](b)
    x = cs.solve(odd_a, odd_b, overwrite_a=True, overwrite_b=True, device=device)
    np.testing.assert_array_equal(x, cs.solve(a, b, device=device), strict=True)
    np.testing.assert_array_equal(odd_a, a)
    np.testing.assert_array_equal(odd_b, b)


@pytest.mark.parametrize("window", [np.s_[..., 1:132], np.s_[::-1, ::-1, 3:134]], ids=["ahead", "back"])
def test_long_rows_with_gaps_between_them(gpu, dtype, rng, window):
    a, b = unaligned(random(rng, (3, 131, 135), dtype))[window], random(rng, 131, dtype)
    np.testing.assert_array_equal(cs.solve(a, b, device=gpu), cs.solve(a.copy(), b, device=gpu), strict=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_lists_scalars_and_matrix_class(device):
    assert_close(cs.solve([[2, 0], [1, 4]], [2, 9], device=device), [1.0, 2.0])
    x = cs.solve(np.matrix([[2.0, 0], [1, 4]]), np.matrix([[2.0], [9]]), device=device)
    assert type(x) is np.ndarray
    assert_close(x, [[1.0], [2.0]])
    assert_close(cs.solve(2, 3, device=device), [1.5])
    assert_close(cs.solve([[2]], [1, 2, 3], device=device), [0.5, 1, 1.5])


def test_broadcast_rows_and_columns(device, rng):
    a, b = well_conditioned(rng, (6, 6)), np.broadcast_to(2.0, (6, 4))
    assert_solves(a, cs.solve(a, b, device=device), b)
    with pytest.raises(cs.SingularMatrixError):
        cs.solve(np.broadcast_to(np.arange(1.0, 7), (6, 6)), b, device=device)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ("dD", "D"),
        ("fF", "F"),
        ("fD", "D"),
        ("dF", "D"),
        ("Fd", "D"),
        ("Ff", "F"),
        ("fd", "d"),
        ("df", "d"),
        ("FD", "D"),
        ("ee", "f"),
        ("eF", "F"),
        ("ll", "d"),
        ("bf", "d"),
        ("??", "d"),
        ("Hd", "d"),
    ],
)
@pytest.mark.parametrize("shapes", [((5, 5), (5,)), ((5, 5), (5, 3)), ((4, 5, 5), (2, 1, 5, 3))])
def test_promotion(device, rng, kinds, expected, shapes):
    def sample(shape, kind):
        return random(rng, shape, kind) if kind in "efdFD" else rng.integers(1, 9, shape).astype(kind)

    a = np.triu(sample(shapes[0], kinds[0]), 1) + np.eye(5, dtype=kinds[0])
    b = sample(shapes[1], kinds[1])
    x = cs.solve(a, b, device=device)
    assert x.dtype == expected
    assert_solves(a.astype(expected), x, b.astype(expected))


@pytest.mark.parametrize("kind", [np.longdouble, np.clongdouble, object, "U3", "M8[s]"])
def test_unsupported_dtypes(kind):
    with pytest.raises(TypeError, match="not supported"):
        cs.solve(np.eye(2).astype(int).astype(kind), np.ones(2), device="cpu")


@pytest.mark.parametrize(
    ("a_stack", "b_shape"),
    [
        ((2,), (4,)),
        ((), (3, 4, 2)),
        ((3,), (4, 2)),
        ((3, 1), (2, 4, 5)),
        ((1, 3), (2, 1, 4, 1)),
        ((2, 1, 3), (5, 3, 4, 2)),
    ],
)
@pytest.mark.parametrize("b_kind", "dD")
def test_stacks_broadcast_as_in_numpy(device, rng, a_stack, b_shape, b_kind):
    a, b = well_conditioned(rng, (*a_stack, 4, 4)), random(rng, b_shape, b_kind)
    x = cs.solve(a, b, device=device)
    assert x.flags.c_contiguous
    assert_close(x, np.linalg.solve(a, b))
    assert_close(cs.lu_factor(a, device=device).solve(b), x)


def test_only_a_1d_b_is_a_vector(device, rng):
    a, b = well_conditioned(rng, (2, 2, 2)), random(rng, (2, 2))
    assert_close(cs.solve(a, b, device=device), np.linalg.solve(a, b))
    assert_close(cs.solve(a, b, vector=True, device=device), np.linalg.solve(a, b[..., None])[..., 0])
    assert_close(cs.solve(a[0], b, vector=True, device=device), np.linalg.solve(a[0], b.T).T)
    with pytest.raises(ValueError, match="vector=True"):
        cs.solve(np.ones((5, 3, 3)), np.ones((5, 3)), device=device)


def test_each_distinct_matrix_is_factored_once(strict, rng):
    a, b = well_conditioned(rng, (3, 1, 4, 4)), random(rng, (3, 50, 4, 2))
    for matrices, distinct in ((a, 3), (np.broadcast_to(a, (3, 50, 4, 4)), 3), (a[0, 0], 1)):
        strict.factored = 0
        assert_solves(matrices, cs.solve(matrices, b, device="cuda"), b)
        assert strict.factored == distinct


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((0, 0), (0,)),
        ((0, 0), (0, 3)),
        ((3, 3), (3, 0)),
        ((0, 3, 3), (3,)),
        ((0, 3, 3), (0, 3, 2)),
        ((3, 3), (0, 3, 1)),
        ((2, 0, 0), (2, 0, 4)),
    ],
)
def test_empty(device, a_shape, b_shape):
    a, b = np.ones(a_shape, "f") + np.eye(a_shape[-1], dtype="f"), np.ones(b_shape, "F")
    expected = np.linalg.solve(a, b)
    assert_close(cs.solve(a, b, device=device), expected)
    assert_close(cs.lu_solve(cs.lu_factor(a, device=device), b), expected)
    assert_close(cs.inv(a, device=device), np.linalg.inv(a))


@pytest.mark.slow
def test_more_systems_than_a_grid_axis(device, rng):
    a, b = well_conditioned(rng, (65_537, 2, 2)), random(rng, (65_537, 2, 1))
    assert_solves(a, cs.solve(a, b, device=device), b)


@pytest.mark.slow
@pytest.mark.parametrize("stack", [(), (2,)])
def test_more_columns_than_a_grid_axis(device, rng, stack):
    a, b = well_conditioned(rng, (*stack, 2, 2)), random(rng, (*stack, 2, 524_281))
    assert_solves(a, cs.solve(a, b, device=device), b)


@pytest.mark.slow
def test_bands_of_columns(device, backend, rng, request):
    if backend == "strict":
        request.getfixturevalue("small_strict")
    a, b = well_conditioned(rng, (2, 40, 40)), random(rng, (2, 40, 430_000 if backend == "cuda" else 30_000))
    assert_solves(a, cs.solve(a, b, device=device), b)
    assert_solves(a, cs.lu_factor(a, device=device).solve(b), b)
    a[1, :, 3] = 0
    with pytest.raises(cs.SingularMatrixError, match="index 1"):
        cs.solve(a, b, device=device)


@pytest.mark.slow
def test_inverse_in_bands(device, backend, rng):
    n = 6000 if backend == "cuda" else 1500
    a, probe = well_conditioned(rng, (n, n), "f"), random(rng, n, "f")
    assert backward_error(a, cs.inv(a, device=device) @ probe, probe) <= 4 * np.finfo("f").eps


def test_inverse(device, dtype, rng):
    for shape in ((1, 1), (70, 70), (2, 3, 5, 5)):
        a = well_conditioned(rng, shape, dtype)
        assert_close(cs.inv(a, device=device), np.linalg.inv(a))


def mirrored(triangle, conjugate):
    strict_part = triangle - np.diag(np.diag(triangle))
    diagonal = np.diag(triangle).real if conjugate else np.diag(triangle)
    return strict_part + (strict_part.conj() if conjugate else strict_part).T + np.diag(diagonal)


STRUCTURES = {
    "gen": lambda a, lower: a,
    "banded": lambda a, lower: a,
    "diagonal": lambda a, lower: np.diag(np.diag(a)),
    "tridiagonal": lambda a, lower: np.triu(np.tril(a, 1), -1),
    "upper triangular": lambda a, lower: np.triu(a),
    "lower triangular": lambda a, lower: np.tril(a),
    "sym": lambda a, lower: mirrored(np.tril(a) if lower else np.triu(a), False),
    "her": lambda a, lower: mirrored(np.tril(a) if lower else np.triu(a), True),
    "pos": lambda a, lower: mirrored(np.tril(a) if lower else np.triu(a), True),
}


@pytest.mark.parametrize("assume_a", STRUCTURES)
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_assume_a_says_what_is_read(device, rng, assume_a, lower, transposed):
    a, b = random(rng, (7, 7), "D") - 4 * np.eye(7), random(rng, 7, "D")
    meant = STRUCTURES[assume_a](a, lower)
    a[~np.isclose(meant.real, a.real, rtol=1e-15)] = np.nan
    options = {"assume_a": assume_a, "lower": lower, "device": device}
    assert_solves(meant.T if transposed else meant, cs.solve(a, b, transposed=transposed, **options), b)
    assert_close(cs.inv(a, **options), np.linalg.inv(meant))


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"a": np.ones((2, 3))}, ValueError, "square"),
        ({"a": np.ones((3, 2)), "b": np.ones(3)}, ValueError, "lstsq gives"),
        ({"a": np.ones(2)}, ValueError, "matrix"),
        ({"b": np.ones(3)}, ValueError, r"\(3,\)"),
        ({"b": 1.0}, ValueError, "b must"),
        ({"a": np.ones((3, 2, 2)), "b": np.ones((4, 2, 1))}, ValueError, "broadcast"),
        ({"a": scipy.sparse.eye_array(2)}, TypeError, "cusolvepy.sparse"),
        ({"b": np.ma.masked_equal([1.0, 2.0], 1)}, ValueError, "masked"),
        ({"a": [np.ma.masked_equal([[1.0, 7], [0, 1]], 7)] * 2}, ValueError, "masked"),
        ({"a": ([np.ma.masked_equal([1.0, 7], 7), [0, 1]],)}, ValueError, "masked"),
        ({"a": np.broadcast_to(np.int8(1), (2**31, 2**31))}, ValueError, "neither side may exceed"),
        ({"assume_a": "spd"}, ValueError, "assume_a"),
        ({"on_singular": "ignore"}, ValueError, "on_singular"),
        ({"algorithm": "qr"}, ValueError, "algorithm"),
        ({"device": "gpu"}, ValueError, "device"),
        ({"device": "cuda:-1"}, ValueError, "device"),
        ({"device": 0}, TypeError, "device"),
    ],
)
def test_bad_arguments_are_named(arguments, error, text):
    with pytest.raises(error, match=text):
        cs.solve(**{"a": np.eye(2), "b": np.ones(2), **arguments})


def test_results_repeat_bit_for_bit(device, rng):
    for shape in ((300, 300), (500, 9, 9)):
        a, b = random(rng, shape), random(rng, (*shape[:-1], 2))
        np.testing.assert_array_equal(cs.solve(a, b, device=device), cs.solve(a, b, device=device))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("name", ["west0479", "gemat11", "sherman5", "young1c"])
def test_real_matrices(device, backend, real_matrix, rng, name):
    a = real_matrix(name).toarray()
    b = a @ rng.standard_normal(len(a))
    x = cs.solve(a, b, device=device)
    assert_below("backward error", backward_error(a, x, b), 1e-14)
    if backend == "cuda":  # the others are LAPACK
        assert_solves(a, x, b)
