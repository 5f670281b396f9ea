"""Sparse input of every kind becomes the same checked CSR copy, or a ValueError that names the fault."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from faults import sweep
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cusolvepy import _core
from cusolvepy.sparse import spsolve
from cusolvepy.sparse._input import canonical

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def dense(result, data=None):
    data = result.data if data is None else data
    return sp.csr_array((data, result.indices, result.indptr), shape=result.shape).toarray()


def assert_canonical(result, expected):
    assert (result.indptr.dtype, result.indices.dtype) == (np.int64, np.int32)
    assert result.data.dtype.isnative
    assert all(a.flags.c_contiguous and a.flags.aligned for a in (result.indptr, result.indices, result.data))
    rows = np.repeat(np.arange(result.shape[0]), np.diff(result.indptr))
    assert np.all(np.diff(rows * result.shape[1] + result.indices) > 0)
    assert result.data.shape == result.indices.shape
    assert_array_equal(dense(result), expected)


def unchecked(kind, shape, **arrays):
    """A matrix whose arrays SciPy has never seen."""
    matrix = getattr(sp, f"{kind}_array")(shape)
    for name, array in arrays.items():
        setattr(matrix, name, array if name == "coords" else np.asarray(array))
    return matrix


def untidy(kind, shape=(9, 7), stored=80, seed=0):
    """Unsorted, with duplicates and stored zeros. The values are integers, so their sums are exact."""
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(shape[0], size=stored), rng.integers(shape[1], size=stored)
    data = rng.integers(-3, 4, stored).astype(float)
    if kind == "coo":
        return sp.coo_array((data, (rows, cols)), shape=shape)
    outer, inner, side = (rows, cols, shape[0]) if kind == "csr" else (cols, rows, shape[1])
    order = np.argsort(outer, kind="stable")
    indptr = np.searchsorted(outer[order], np.arange(side + 1))
    return unchecked(kind, shape, indptr=indptr, indices=inner[order], data=data[order])


@pytest.mark.parametrize("flavour", ["array", "matrix"])
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("shape", [(6, 6), (4, 10), (10, 4), (1, 1), (0, 3), (3, 0), (0, 0)])
def test_every_format_gives_the_same_matrix(kind, flavour, shape):
    rng = np.random.default_rng(1)
    expected = (rng.random(shape) + 1j) * (rng.random(shape) < 0.4)
    matrix = getattr(sp, f"{kind}_{flavour}")(sp.coo_array(expected))
    before = pickle.dumps(matrix)
    assert_canonical(canonical(matrix), expected)
    assert pickle.dumps(matrix) == before


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
@pytest.mark.parametrize(("shape", "stored"), [((9, 7), 80), ((2, 300), 900), ((900, 1100), 400_000)])
def test_untidy_input_is_sorted_and_summed_in_a_copy(kind, shape, stored):
    matrix = untidy(kind, shape, stored)
    before = pickle.dumps(matrix)
    result = canonical(matrix)
    assert pickle.dumps(matrix) == before
    assert_canonical(result, matrix.toarray())
    assert result.data.size == copy.deepcopy(matrix).tocoo().tocsr().nnz
    assert np.any(result.data == 0)


def test_canonical_input_is_still_copied():
    matrix = sp.random_array((700, 600), density=0.6, format="csr", rng=2)
    matrix.indptr = matrix.indptr.astype(np.int64)
    result = canonical(matrix)
    assert_canonical(result, matrix.toarray())
    for name in ("indptr", "indices", "data"):
        assert not np.shares_memory(getattr(result, name), getattr(matrix, name))


@pytest.mark.parametrize("layout", [">i4", ">i8", "i2", "u1", "u8", "strided", "unaligned", "read-only"])
def test_arrays_may_have_any_layout(layout):
    def disguise(array, dtype):
        if layout == "strided":
            return np.repeat(array, 2)[::2]
        if layout in ("unaligned", "read-only"):
            skip = int(layout == "unaligned")
            return np.frombuffer(bytes(skip) + array.tobytes(), array.dtype, offset=skip)
        return array.astype(dtype)

    matrix = untidy("csr")
    expected = matrix.toarray()
    matrix.indptr, matrix.indices = disguise(matrix.indptr, layout), disguise(matrix.indices, layout)
    matrix.data = disguise(matrix.data, ">f8")
    assert_canonical(canonical(matrix), expected)


def test_blocks_and_diagonals_keep_their_stored_zeros():
    blocks = unchecked(
        "bsr", (4, 6), indptr=[0, 3, 3], indices=[1, 0, 1], data=np.arange(18).reshape(3, 2, 3)
    )
    blocks.data[1, 0, 0] = 0
    assert_canonical(canonical(blocks), blocks.toarray())
    assert canonical(blocks).data.size == 12
    for width in (2, 4, 6):
        diagonals = sp.dia_array((np.arange(4.0 * width).reshape(4, width), [0, -2, 1, 9]), shape=(5, 4))
        assert_canonical(canonical(diagonals), diagonals.toarray())
        assert canonical(diagonals).data[0] == 0


def test_spare_room_after_the_last_row_is_ignored():
    matrix = unchecked("csr", (2, 2), indptr=[0, 1, 2], indices=[1, 0, 99], data=[1.0, 2.0, 3.0])
    assert_canonical(canonical(matrix), [[0, 1], [2, 0]])
    assert_array_equal(canonical(matrix).arrange([[4, 5, 6]]), [[4, 5]])


def test_dense_input_keeps_its_nonzeros():
    result = canonical([[0, np.nan, 2], [0, 0, 0], [3, 0, 0]])
    assert_canonical(result, [[0, np.nan, 2], [0, 0, 0], [3, 0, 0]])
    assert result.data.size == 3


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [("?", None, "f8"), ("i1", None, "f8"), ("f4", None, "f4"), ("f4", "f8", "f8"), ("c8", "f8", "c16")],
)
def test_values_are_promoted_before_they_are_summed(own, other, expected):
    data = np.full(2, 100).astype(own)
    result = canonical(sp.coo_array((data, ([0, 0], [0, 0]))), other)
    assert result.data.dtype == expected
    assert_array_equal(result.data, [2 * data[0].item()])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            {"indices": [0, 4, 1]},
            "column index 4 of stored entry 1 is out of range: the matrix has 4 columns",
        ),
        ({"indices": [0, 2, -1]}, "column index -1 of stored entry 2 is negative"),
        ({"indices": [2**32, 2, 1]}, "column index 4294967296 .* out of range"),
        ({"indices": [0.0, 2.0, 1.0]}, "indices must hold integers"),
        ({"indices": [[0, 2, 1]]}, "indices must be one-dimensional"),
        ({"indptr": [0, 3, 2]}, "indptr decreases from 3 to 2 at position 2"),
        ({"indptr": [0, 2, 4]}, "indptr ends at 4, past the 3 stored entries"),
        ({"indptr": [1, 2, 3]}, "indptr starts at 1"),
        ({"indptr": [0, 3]}, "indptr has length 2, but 2 rows need 3"),
        ({"indptr": []}, "indptr has length 0"),
        ({"data": [1.0, 2.0]}, r"data has shape \(2,\), but there are 3 indices"),
    ],
)
@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_malformed_compressed_input_is_named(kind, fault, message):
    arrays = {"indptr": [0, 2, 3], "indices": [0, 2, 1], "data": [1.0, 2.0, 3.0]} | fault
    if kind == "csc":
        message = "row".join(part.replace("row", "column") for part in message.split("column"))
    with pytest.raises(ValueError, match=message):
        canonical(unchecked(kind, (2, 4) if kind == "csr" else (4, 2), **arrays))


def list_of_lists(rows, data):
    matrix = sp.lil_array((1, 2))
    matrix.rows[0], matrix.data[0] = rows, data
    return matrix


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: unchecked("coo", (2, 2), coords=([2], [0]), data=[1.0]), "row index 2 .* out of range"),
        (lambda: unchecked("coo", (2, 2), coords=([0], [-1]), data=[1.0]), "column index -1 .* negative"),
        (lambda: unchecked("coo", (2, 2), coords=([0, 1], [0]), data=[1.0]), "2 row indices but 1 column"),
        (
            lambda: unchecked("bsr", (2, 2), indptr=[0, 1], indices=[1], data=np.ones((1, 2, 2))),
            "out of range",
        ),
        (
            lambda: unchecked("bsr", (2, 2), indptr=[0, 2], indices=[0], data=np.ones((1, 2, 2))),
            "indptr ends",
        ),
        (lambda: unchecked("bsr", (3, 2), indptr=[0, 1], indices=[0], data=np.ones((1, 2, 2))), "tile"),
        (lambda: unchecked("dia", (2, 2), offsets=[0, 1], data=np.ones((1, 2))), "2 offsets"),
        (lambda: list_of_lists([0, 1], [1.0]), "matching lengths"),
        (lambda: list_of_lists([2], [1.0]), "column index 2 .* out of range"),
        (lambda: sp.coo_array((1, 2**31)), "too large"),
        (lambda: sp.coo_array((2**30, 2**30)), "too large"),
        (lambda: sp.coo_array(np.ones(3)), "two-dimensional"),
        (lambda: np.ones((2, 2, 2)), "two-dimensional"),
    ],
)
def test_malformed_input_of_other_formats_is_named(make, message):
    matrix = make()
    with pytest.raises(ValueError, match=message):
        canonical(matrix)


def test_the_first_of_many_faults_is_named():
    matrix = sp.eye_array(400_000, format="csr")
    matrix.indices[32_000:] = -1
    with pytest.raises(ValueError, match="stored entry 32000 "):
        canonical(matrix)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(["csr", "csc"]), st.sampled_from([np.int32, np.int64]))
def test_damaged_compressed_input_is_refused_exactly_when_it_is_invalid(data, kind, index_dtype):
    shape = data.draw(st.tuples(st.integers(1, 5), st.integers(1, 5)))
    matrix = untidy(kind, shape, data.draw(st.integers(0, 12)), data.draw(st.integers(0, 99)))
    arrays = {"indptr": list(matrix.indptr), "indices": list(matrix.indices), "data": list(matrix.data)}
    limits = np.iinfo(index_dtype)
    values = st.integers(-2, 13) | st.sampled_from([limits.min, limits.max])
    for _ in range(data.draw(st.integers(0, 2))):
        victim = arrays[data.draw(st.sampled_from(sorted(arrays)))]
        at = data.draw(st.integers(0, len(victim)))
        victim[at : at + 1] = data.draw(st.lists(values, max_size=1) | st.tuples(values))
    indptr, indices = np.array(arrays["indptr"], index_dtype), np.array(arrays["indices"], index_dtype)
    matrix = unchecked(kind, shape, indptr=indptr, indices=indices, data=np.clip(arrays["data"], -9.0, 9.0))
    outer, inner = shape if kind == "csr" else shape[::-1]
    if (
        len(indptr) == outer + 1
        and arrays["indptr"] == sorted(arrays["indptr"])
        and 0 == indptr[0] <= indptr[-1] <= len(indices) == len(matrix.data)
        and all(0 <= index < inner for index in indices[: indptr[-1]])
    ):
        assert_canonical(canonical(matrix), matrix.toarray())
    else:
        with pytest.raises(ValueError, match=r"indptr|index|indices"):
            canonical(matrix)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_plain_values_follow_the_order_of_the_callers_data(kind):
    matrix = untidy("coo").asformat(kind)
    result = canonical(matrix)
    stack = np.random.default_rng(3).integers(9, size=(3, matrix.data.size))
    arranged = result.arrange(stack)
    assert arranged.dtype == np.float64
    for values, item in zip(stack, arranged, strict=True):
        matrix.data = values
        assert_array_equal(dense(result, item), matrix.toarray())
        assert_array_equal(result.arrange(values), item)
    with pytest.raises(ValueError, match=f"has {matrix.data.size} stored entries"):
        result.arrange(stack[:, 1:])


@pytest.mark.parametrize("matrix", [untidy("csr"), untidy("csc"), sp.eye_array(3), np.eye(3)])
def test_plain_values_are_refused_where_their_order_is_in_doubt(matrix):
    result = canonical(matrix)
    with pytest.raises(ValueError, match="Pass a sparse matrix"):
        result.arrange(result.data)


def test_sparse_values_fit_the_pattern_or_widen_it():
    pattern = canonical([[1, 2, 0], [0, 3, 0]])
    assert_array_equal(pattern.embed(canonical([[4, 5, 0], [0, 6, 0]])), [4, 5, 6])
    assert_array_equal(pattern.embed(canonical([[0, 5j, 0], [0, 0, 0]])), [0, 5j, 0])
    assert_array_equal(pattern.embed(canonical(np.zeros((2, 3)))), [0, 0, 0])
    for outside in ([[7, 0, 0], [8, 0, 0]], [[7, 0, 0], [0, 0, 8]]):
        assert pattern.embed(canonical(outside)) is None
        union = pattern.union(canonical(outside))
        assert_canonical(union, outside)
        assert union.data.size == 4
    with pytest.raises(ValueError, match="shape"):
        pattern.embed(canonical(np.ones((3, 2))))


@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_any_allocation_may_fail(kind, strict):
    matrix = untidy(kind)
    assert (
        sweep(strict, lambda: canonical(matrix), lambda result: assert_canonical(result, matrix.toarray()))
        > 0
    )


def test_the_extension_rechecks_the_arrays_it_is_given():
    with pytest.raises(ValueError, match="no value 2 among 2"):
        _core.gather(np.empty(1), np.ones(2), np.array([2]))
    with pytest.raises(ValueError, match="3 values are needed"):
        _core.gather(np.empty(3), np.ones(2), None)
    indptr, indices, spare = np.array([0, 2]), np.array([0, 1], np.int32), np.empty(2, np.int64)
    with pytest.raises(ValueError, match="indices must have room for 2"):
        _core.canonical_pattern(0, (1, 2), indptr, indices, spare, indices[:1].copy(), spare, spare)


def test_arrays_of_the_sparse_package_are_taken(device):
    class Lender:
        def to_scipy_sparse(self):
            return sp.coo_array([[2.0, 0], [2, 4]])

    assert spsolve(Lender(), [2, 10], device=device) == pytest.approx([1, 2])
    assert spsolve(Lender(), Lender(), device=device).toarray() == pytest.approx(np.eye(2))
