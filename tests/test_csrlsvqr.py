"""sparse.csrlsvqr. The strict backend shows what reaches the vendor, and solves densely in its place."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from checks import assert_close, backward_error, grid_laplacian, random
from figures import assert_below
from scipy.linalg import LinAlgWarning

import cusolvepy as cs
from cusolvepy.sparse import csrlsvqr


def sample(rng, n=60, dtype=np.float64):
    """Well conditioned, with a zero diagonal almost everywhere."""
    dense = random(rng, (n, n), dtype) * (rng.random((n, n)) < 4 / n)
    return sp.csr_array((dense + 3 * np.eye(n)[rng.permutation(n)]).astype(dtype))


def untidy():
    """[[2, 0, 1], [0, 3, 0], [0, 5, 4]], unsorted, with duplicates, a stored zero and 64-bit indices."""
    arrays = (np.array([1.0, 0.5, 1.5, 3, 0, 4, 5]), np.array([2, 0, 0, 1, 0, 2, 1]), np.array([0, 3, 5, 7]))
    return sp.csr_array(arrays, shape=(3, 3))


@pytest.mark.parametrize("reorder", range(4))
def test_solves(gpu, dtype, rng, reorder):
    a = sample(rng, dtype=dtype)
    for shape in ((60,), (60, 2)):
        b = random(rng, shape, dtype)
        x = csrlsvqr(a, b, reorder=reorder)
        assert (x.shape, x.dtype) == (shape, dtype)
        assert backward_error(a, x, b) <= 8 * np.finfo(dtype).eps


@pytest.mark.slow
@pytest.mark.parametrize("name", ["west0479", "gemat11", "sherman5", "young1c"])
def test_real_matrices(cuda, real_matrix, rng, name):
    a = real_matrix(name)
    b = a @ rng.standard_normal(a.shape[0])
    assert_below("backward error", backward_error(a, csrlsvqr(a, b, device=cuda), b), 1e-14)


@pytest.mark.parametrize("reorder", [0, 1])
def test_untidy_input_is_solved_and_left_alone(gpu, reorder):
    a = untidy()
    kept = copy.deepcopy(a)
    assert_close(csrlsvqr(a, [5, 6, 22], reorder=reorder), [1.0, 2.0, 3.0])
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(a, name), getattr(kept, name), strict=True)


def test_vendor_sees_a_canonical_copy(strict):
    csrlsvqr(untidy(), np.ones(3, "F"), reorder=2)
    assert set(strict.calls()) == {
        f"csrlsvqr complex128 m=3 nnz=6 base=0 reorder=2 rowptr=0,2,4,6 colind={columns}"
        for columns in ("0,2,0,1,1,2", "0,1,1,2,0,2")  # the estimate solves with the adjoint too
    }


@pytest.mark.parametrize("name", ["csr", "csc", "coo", "lil", "dia", "bsr", "dok", "dense"])
def test_every_format(gpu, rng, name):
    a, b = sample(rng, 12), random(rng, 12)
    a = (a @ a)[:, rng.permutation(12)]
    expected = csrlsvqr(a.sorted_indices(), b)
    for given in [a.toarray()] if name == "dense" else [a.asformat(name), sp.csr_matrix(a).asformat(name)]:
        assert_close(csrlsvqr(given, b), expected)


def test_promotion(gpu):
    a = sp.csr_array(np.array([[2, 0], [1, 4]]))
    assert_close(csrlsvqr(a, [2j, 8 + 1j]), [1j, 2])
    assert_close(csrlsvqr(a.astype("f"), np.array([2, 9], "e")), np.array([1, 2], "f"))
    assert_close(csrlsvqr(a, [0, 0]), [0.0, 0.0])


@pytest.mark.parametrize("sign", [1, -1])
def test_overall_scale_changes_nothing(gpu, dtype, rng, sign):
    a, b = sample(rng, dtype=dtype), random(rng, 60, dtype)
    scale = 2.0 ** (sign * (80 if dtype.char in "fF" else 600))
    assert_close(csrlsvqr(a * dtype.type(scale), b * scale), csrlsvqr(a, b))
    assert_close(csrlsvqr(a * dtype.type(1e-12), b * 1e-12, tol=1e-10), csrlsvqr(a, b))


@pytest.mark.parametrize("side", ["rows", "columns"])
@pytest.mark.parametrize("pattern", ["random", "grid"])
def test_bad_units_are_not_singularity(gpu, rng, side, pattern):
    a = sample(rng, 400) if pattern == "random" else grid_laplacian(20, 1.0)
    x, units = random(rng, 400), 10.0 ** rng.uniform(-12, 12, 400)
    if side == "rows":
        found = csrlsvqr(sp.diags_array(units) @ a, units * (a @ x))
    else:
        found = csrlsvqr(a @ sp.diags_array(units), a @ x) * units
    assert abs(found - x).max() < 1e-8


def equal_columns(rng):
    dense = sample(rng, 200).toarray() + np.eye(200)
    dense[:, 7] = dense[:, 6]
    dense[:, 5] += ~dense.any(axis=1)
    return sp.csr_array(dense)


@pytest.mark.parametrize(
    "make", [equal_columns, lambda rng: grid_laplacian(3), lambda rng: grid_laplacian(30)]
)
@pytest.mark.parametrize("tol", [None, 0])
def test_singular_whatever_b_is(gpu, dtype, rng, make, tol):
    a = make(rng).astype(dtype)
    for b in (random(rng, a.shape[0], dtype), a @ random(rng, a.shape[0], dtype)):
        with pytest.raises(cs.SingularMatrixError):
            csrlsvqr(a, b, tol=tol)


def test_nearly_singular_warns(gpu):
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        csrlsvqr(sp.csr_array([[1, 1], [1, 1 + 2e-14]]), [1, 1])


def test_vendors_column_number_is_not_passed_on(strict, rng):
    strict.singularity = 143
    with pytest.raises(cs.SingularMatrixError) as caught:
        csrlsvqr(sample(rng, 200), np.ones(200))
    assert "143" not in str(caught.value)


def test_the_error_names_a_column_in_the_callers_numbering(gpu, rng):
    with pytest.raises(cs.SingularMatrixError, match=r"column [67] depends"):
        csrlsvqr(equal_columns(rng), np.ones(200))


def test_a_good_answer_is_not_corrected(strict, rng):
    csrlsvqr(sample(rng), random(rng, (60, 3)))
    assert len(strict.calls()) == 2 + 3  # the estimate, and the columns


@pytest.mark.parametrize(
    ("dense", "text"),
    [([[1, 1], [0, 0]], "row 1"), ([[0, 1], [0, 1]], "column 0"), (np.zeros((2, 2)), "column 0")],
)
def test_empty_row_or_column(gpu, dense, text):
    with pytest.raises(cs.SingularMatrixError, match=text):
        csrlsvqr(sp.csr_array(dense), np.ones(2))


def test_empty_problems(gpu):
    assert csrlsvqr(sp.csr_array((0, 0)), np.ones(0)).shape == (0,)
    assert csrlsvqr(sp.eye_array(3), np.ones((3, 0))).shape == (3, 0)


def broken(array, position, value):
    a = sp.csr_array(np.array([[1.0, 2], [3, 4]]))
    getattr(a, array)[position] = value
    return a


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"A": broken("indices", 1, 2)}, "ind"),
        ({"A": broken("indices", 1, -1)}, "ind"),
        ({"A": broken("indptr", 1, 5)}, "indptr"),
        ({"A": broken("indptr", 2, 9)}, "indptr"),
        ({"A": broken("data", 2, np.nan)}, "A must not"),
        ({"b": [1, complex(0, np.inf)]}, "b must not"),
        ({"A": sp.eye_array(2, 3)}, "square"),
        ({"b": np.ones(3)}, "b must have"),
        ({"reorder": 4}, "reorder"),
        ({"tol": -1}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"device": "cpu"}, "only on a GPU"),
    ],
)
def test_bad_input_is_named(gpu, arguments, text):
    with pytest.raises(ValueError, match=text):
        csrlsvqr(**{"A": sp.eye_array(2), "b": np.ones(2), **arguments})


def test_cache_is_trimmed_when_the_vendor_runs_out(strict):
    cs.lu_factor(np.eye(300), device="cuda").close()
    strict.vendor_status = 2
    assert csrlsvqr(sp.eye_array(2), [1, 2]).tolist() == [1, 2]
    assert cs.memory_info("cuda").cached < 300 * 300 * 8


def test_a_malformed_sparse_b_is_refused(gpu):
    b = sp.csr_array(np.ones((2, 1)))
    b.indices[1] = 10**9
    with pytest.raises(ValueError, match="out of range"):
        csrlsvqr(sp.eye_array(2), b, device=gpu)
