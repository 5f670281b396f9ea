"""DLPack and __cuda_array_interface__: layouts, streams, lifetimes, traffic, and arrays that lie."""

import ctypes
import gc
import pickle

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
import scipy.sparse as sp
from checks import assert_close, assert_solves, grid_laplacian, random, well_conditioned
from faults import sweep
from gpu_arrays import (
    LEGACY_STREAM,
    DLPackArray,
    InterfaceArray,
    KnownArray,
    OldDLPackArray,
    UnsignedStridesArray,
    tensor_in,
    write_late,
)
from hypothesis import given
from hypothesis import strategies as st

import cusolvepy as cs
from cusolvepy._gpu.layout import Layout

up, down = DLPackArray.up, DLPackArray.down


@st.composite
def views(draw, shape):
    """A function that gives equal values with other strides."""
    order = draw(st.permutations(range(len(shape))))
    steps = tuple(slice(None, None, draw(st.sampled_from([1, 1, 2, -1, -3]))) for _ in shape)

    def restride(values):
        room = np.empty([shape[k] * abs(steps[k].step) for k in order], values.dtype)
        view = room.transpose(np.argsort(order))[steps]
        view[...] = values
        return view

    return restride


@given(st.data())
def test_any_strides_and_stacks(strict, data):
    rng = np.random.default_rng(0)
    stacks = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3)).input_shapes
    n, columns = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 3))
    a = well_conditioned(rng, (*stacks[0], n, n), data.draw(st.sampled_from("fdFD")))
    b = random(rng, (*stacks[1], n, columns), data.draw(st.sampled_from("fdFD")))
    kind = data.draw(
        st.sampled_from([DLPackArray, OldDLPackArray, UnsignedStridesArray, InterfaceArray, KnownArray])
    )
    given = [kind.up(data.draw(views(array.shape))(array)) for array in (a, b)]
    assert_close(kind.down(cs.solve(*given)), cs.solve(a, b, device="cpu"))
    for lent, array in zip(given, (a, b), strict=True):
        np.testing.assert_array_equal(lent.values, array)


@given(st.data())
def test_layouts_agree_with_numpy(data):
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=4, max_side=4))
    array = data.draw(views(shape))(np.zeros(shape))

    def addresses(layout):
        return layout.address + np.tensordot(layout.strides, np.indices(layout.shape), 1)

    def layout_of(view):
        return Layout(view.ctypes.data, view.shape, view.strides)

    key = data.draw(hnp.basic_indices(shape, min_dims=1, allow_newaxis=True))
    found = layout_of(array).indexed(key if isinstance(key, tuple) else (key,))
    np.testing.assert_array_equal(addresses(found), addresses(layout_of(array[key])), strict=True)
    cut = data.draw(st.sampled_from([k for k in range(1, array.size + 1) if array.size % k == 0]))
    reshaped = array.reshape(cut, 1, -1)
    found = layout_of(array).reshaped(reshaped.shape, 8)
    assert (found is not None) == np.shares_memory(array, reshaped)
    if found:
        np.testing.assert_array_equal(addresses(found), addresses(layout_of(reshaped)))


def test_a_broadcast_matrix_is_factored_once(strict, rng):
    a, b = np.broadcast_to(well_conditioned(rng, (4, 4)), (50, 4, 4)), random(rng, (50, 4, 1))
    strict.factored = 0
    assert_solves(a, down(cs.solve(up(a), up(b))), b)
    assert strict.factored == 1


@pytest.mark.parametrize("kind", ["u2", "u4", "u8", "f2", "bfloat16"])
def test_other_element_types(strict, kind):
    if kind[0] == "u":
        values = np.array([0, 1, np.iinfo(kind).max], kind)
    else:
        values = np.arange(2**16, dtype="u2")
        wide = values.view("f2") if kind == "f2" else (values.astype("u4") << 16).view("f4")
        values = values[np.isfinite(wide)].view("f2")
    b = up(values[None])
    if kind == "bfloat16":
        b.type_code, values = 4, wide[np.isfinite(wide)]
    np.testing.assert_array_equal(down(cs.solve(up(np.ones((1, 1), "f")), b))[0], values.astype(float))


def test_no_matrix_crosses_the_link(strict, rng):
    a, b, A = well_conditioned(rng, (400, 400)), random(rng, (400, 400)), grid_laplacian(40, 1.0)
    given, values, c = (up(a), up(b)), up(A.data), up(random(rng, (1600, 4)))
    factors = cs.sparse.analyze(A).factor(values)
    for call in (
        lambda: cs.solve(*given),
        lambda: cs.inv(given[0]),
        lambda: cs.lu_factor(given[0]).solve(given[1]),
        lambda: cs.lu_solve(tuple(cs.lu_factor(given[0])), given[1]),
        lambda: cs.lu(given[0]),
        lambda: factors.refactor(values),
        lambda: factors.solve(c),
    ):
        strict.uploaded = strict.downloaded = 0
        call()
        assert strict.uploaded + strict.downloaded < min(a.nbytes, A.data.nbytes, c.values.nbytes) / 2


@pytest.mark.parametrize(
    ("kind", "named", "stream"),
    [
        (DLPackArray, {}, LEGACY_STREAM),
        (InterfaceArray, {}, LEGACY_STREAM),
        (InterfaceArray, {"stream": 2}, 2),
        (InterfaceArray, {"stream": id(int)}, id(int)),  # any readable address
    ],
    ids=["dlpack", "unnamed", "per-thread", "created"],
)
def test_the_lenders_stream_is_waited_for(strict, rng, kind, named, stream):
    a = well_conditioned(rng, (6, 6))
    given = kind.up(a)
    given.extra = named
    write_late(strict, stream, given.values, a)
    assert_close(kind.down(cs.inv(given)), np.linalg.inv(a))


def test_an_array_that_names_no_stream_is_awaited_in_the_default_one(strict):
    given = InterfaceArray.up(np.eye(2))
    given.extra = {"stream": None}
    cs.lu_factor(given)
    assert strict.calls() == ["await_stream 1"]


def test_a_stream_is_waited_for_once(strict):
    cs.lu_factor(InterfaceArray.up(np.eye(2)))
    assert strict.calls() == [f"await_stream {LEGACY_STREAM}"]


def test_the_librarys_copy_of_the_result_is_waited_for(strict):
    class Unhurried(DLPackArray):
        @classmethod
        def asarray(cls, array, copy):
            result = super().asarray(array, copy)
            write_late(strict, LEGACY_STREAM, result.values, array.values)
            return result

    np.testing.assert_array_equal(Unhurried.down(cs.inv(Unhurried.up(2 * np.eye(2)))), np.eye(2) / 2)


def test_a_result_lasts_as_long_as_its_borrower(strict):
    gc.collect()
    used = cs.memory_info("cuda").used
    result = cs.inv(InterfaceArray.up(2 * np.eye(3)))
    result.__dlpack__()  # a capsule that nobody takes
    with pytest.raises(BufferError, match="its own GPU only"):
        result.__dlpack__(dl_device=(1, 0))
    assert (result.shape, result.dtype, "cuda:0" in repr(result)) == ((3, 3), np.float64, True)
    borrower = DLPackArray.from_dlpack(result)
    del result
    cs.inv(InterfaceArray.up(np.eye(3)))
    np.testing.assert_array_equal(borrower.values, np.eye(3) / 2)
    cs.free_memory()
    del borrower
    assert cs.memory_info("cuda")[2:] == (used, 0)  # another library's stream may still be reading it


def test_a_result_for_any_library_is_copied_only_on_request(strict):
    for result in cs.lu_factor(InterfaceArray.up(np.array([[0, 1.0], [2, 0]]))):
        lent, copied = (DLPackArray.from_dlpack(result, copy).values for copy in (False, True))
        np.testing.assert_array_equal(lent, copied, strict=True)
        assert np.shares_memory(lent, DLPackArray.from_dlpack(result).values)
        assert not np.shares_memory(lent, copied)
        for fetch in (np.asarray, pickle.dumps):
            with pytest.raises(TypeError, match="on a GPU: pass it to"):
                fetch(result)


@pytest.mark.parametrize("version", [None, (0, 8), (1, 0), (1, 3), (2, 0)])
@pytest.mark.parametrize("copy", [None, True])
def test_a_capsule_has_the_newest_form_that_the_borrower_knows(strict, version, copy):
    result = cs.inv(InterfaceArray.up(2 * np.eye(3)))
    used, versioned = cs.memory_info("cuda").used, version is not None and version >= (1, 0)
    capsule = result.__dlpack__(max_version=version, copy=copy)
    tensor = tensor_in(capsule, versioned)  # which checks the capsule's name
    assert (tensor.shape[:2], tensor.strides[:2]) == ([3, 3], [3, 1])
    if versioned:
        header = (ctypes.c_uint32 * 8).from_address(ctypes.addressof(tensor) - 32)
        assert (header[:2], header[6]) == ([1, 0], 2 if copy else 0)  # the version, and the flag of a copy
    del capsule
    assert cs.memory_info("cuda").used == used
    np.testing.assert_array_equal(OldDLPackArray.from_dlpack(result).values, np.eye(3) / 2)


def test_factors_do_not_depend_on_the_callers_array(strict, rng):
    A, b = grid_laplacian(3), random(rng, 9)
    a, values = up(A.toarray() + np.eye(9)), up(A.data)
    dense, sparse = cs.lu_factor(a), cs.sparse.analyze(A).factor(values)
    a.values[...] = values.values[...] = np.nan
    assert_solves(A.toarray() + np.eye(9), dense.solve(b), b)
    assert sparse.rank == 8


@pytest.mark.parametrize("kind", [DLPackArray, InterfaceArray, KnownArray])
def test_arrays_stay_on_their_gpu(strict, kind):
    a, b = 2 * np.eye(2), np.ones(2)
    x = cs.solve(kind.up(a, 1), kind.up(b, 1), device="cuda")
    assert (x.__dlpack_device__(), kind.down(x).tolist()) == ((2, 1), [0.5, 0.5])
    assert cs.sparse.spsolve(a, kind.up(b, 1)).__dlpack_device__() == (2, 1)
    with pytest.raises(ValueError, match="a is on cuda:1 and b is on cuda:0"):
        cs.solve(kind.up(a, 1), kind.up(b))
    with pytest.raises(ValueError, match="on cuda:1, so the call cannot run on device='cuda:0'"):
        cs.det(kind.up(a, 1), device="cuda:0")
    with pytest.raises(ValueError, match="b is on cuda:0, but the factors are on cuda:1"):
        cs.lu_factor(kind.up(a, 1)).solve(kind.up(b))


def test_the_result_is_of_the_kind_of_b(strict):
    assert down(cs.solve(InterfaceArray.up(np.eye(1)), up(np.ones(1)))) == 1


@pytest.mark.parametrize(
    ("lie", "error", "text"),
    [
        ({"data": (np.ones(64).ctypes.data, False)}, ValueError, "is not device memory"),
        ({"data": (0, False)}, ValueError, "is not device memory"),
        ({"shape": (2**20, 2**20)}, ValueError, "is not device memory"),
        ({"strides": (-(2**30), 8)}, ValueError, "is not device memory"),
        ({"strides": (2**70, 8)}, ValueError, "outside any memory"),
        ({"strides": (8,)}, ValueError, "claims the shape"),
        ({"shape": (-2, -2)}, ValueError, "claims the shape"),
        ({"strides": (12, 4)}, ValueError, "not aligned"),
        ({"typestr": ">f8"}, TypeError, "not supported"),
        ({"typestr": "<f16"}, TypeError, "not supported"),
        ({"mask": object()}, ValueError, "has a mask"),
        ({"stream": 12345}, ValueError, "not a CUDA stream"),
    ],
)
def test_a_false_interface(strict, lie, error, text):
    given = InterfaceArray.up(np.eye(2))
    given.extra = lie
    with pytest.raises(error, match=f"^a\\b.*{text}"):
        cs.inv(given)
    given.extra = None
    np.testing.assert_array_equal(given.down(cs.inv(given)), np.eye(2))


def test_arrays_that_dlpack_cannot_give(strict):
    given = up(np.eye(2))
    given.type_code = 8  # an 8-bit float
    with pytest.raises(TypeError, match="convert it to float32"):
        cs.inv(given)
    given.__dlpack__ = lambda **options: None
    with pytest.raises(TypeError, match=r"a cannot be read .* no unused DLPack capsule"):
        cs.inv(given)
    given.requires_grad = True
    with pytest.raises(ValueError, match=r"a requires a gradient.* a\.detach\(\)"):
        cs.inv(given)


A = sp.coo_array(grid_laplacian(2, 1.0))
GRADED = np.stack([A.toarray() * 2.0 ** np.arange(0, 120, 30), A.toarray()])
CALLS = {
    "solve": lambda up: cs.solve(up(GRADED), up(np.ones((3, 1, 4, 1), "F")), on_singular="nan"),
    "lu": lambda up: cs.lu(up(A.toarray().astype(int)))[1],
    "lu_solve": lambda up: cs.lu_solve(tuple(cs.lu_factor(up(A.toarray()))), up(np.ones(4))),
    "sparse": lambda up: cs.sparse.analyze(A).factor(up(A.data)).solve(up(np.ones(4))),
}


@pytest.mark.parametrize("kind", [DLPackArray, InterfaceArray, KnownArray])
@pytest.mark.parametrize("name", CALLS)
def test_faults(strict, kind, name):
    expected = CALLS[name](np.asarray)
    assert sweep(strict, lambda: kind.down(CALLS[name](kind.up)), lambda x: assert_close(x, expected)) > 0
