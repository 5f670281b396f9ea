"""The low-level layer. Its numbers need a real GPU; its checks run on the strict backend too."""

import array
import ctypes
import gc
import pickle
import types

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from checks import assert_close, assert_solves, random, transposed, well_conditioned
from hypothesis import given, settings
from hypothesis import strategies as st

import cusolvepy as cs
from cusolvepy import cusolver
from cusolvepy.cusolver import DeviceBuffer

LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}


def routine(pattern, dtype):
    return getattr(cusolver, pattern.format(LETTERS[np.dtype(dtype).char]))


def fetched(buffer, shape=None):
    host = np.empty(shape or len(buffer), buffer.dtype)
    buffer.copy_to(host)
    return host


def up(values, dtype=np.float64):
    return DeviceBuffer.from_host(np.array(values, dtype))


def getrf_arguments(a, handle=None):
    (m, n), handle = a.shape, handle or cusolver.cusolverDnCreate()
    size = routine("cusolverDn{}getrf_bufferSize", a.dtype)(handle, m, n, None, m)
    return {
        "handle": handle,
        "m": m,
        "n": n,
        "a": DeviceBuffer.from_host(a),
        "lda": m,
        "workspace": DeviceBuffer.empty(size, a.dtype),
        "devIpiv": up(np.arange(min(m, n)) + 1, "i"),
        "devInfo": up([-7], "i"),
    }


def getrs_arguments(factored, b, trans=0):
    shared = {name: factored[name] for name in ("handle", "n", "a", "lda", "devIpiv", "devInfo")}
    return {**shared, "trans": trans, "nrhs": b.shape[1], "b": DeviceBuffer.from_host(b), "ldb": len(b)}


def csr_arguments(a, b, base=0):
    descriptor = cusolver.cusparseCreateMatDescr()
    cusolver.cusparseSetMatIndexBase(descriptor, base)
    return {
        "handle": cusolver.cusolverSpCreate(),
        "m": len(b),
        "nnz": a.nnz,
        "descr": descriptor,
        "val": DeviceBuffer.from_host(a.data),
        "rowptr": up(a.indptr + base, "i"),
        "colind": up(a.indices + base, "i"),
        "b": DeviceBuffer.from_host(b),
        "tol": 1e-6,
        "reorder": 0,
        "x": DeviceBuffer.empty(len(b), b.dtype),
    }


@pytest.mark.parametrize(("trans", "code"), [(0, 0), ("t", 1), (ctypes.c_int(2), 2), (b"C", 2)])
def test_lu_solves(cuda, dtype, rng, trans, code):
    a, b = well_conditioned(rng, (30, 30), dtype), random(rng, (30, 2), dtype)
    factoring = getrf_arguments(a)
    routine("cusolverDn{}getrf", dtype)(*factoring.values())
    assert fetched(factoring["devInfo"]) == 0
    np.testing.assert_array_equal(fetched(factoring["devIpiv"]) - 1, scipy.linalg.lu_factor(a)[1])
    solving = getrs_arguments(factoring, b, trans)
    routine("cusolverDn{}getrs", dtype)(**solving)
    assert_solves(transposed(a, code), fetched(solving["b"], b.shape), b)


def test_zero_pivot_is_reported_in_info(cuda):
    arguments = getrf_arguments(np.array([[1.0, 2], [2, 4], [3, 6]]) * [1, 0])
    cusolver.cusolverDnDgetrf(**arguments)
    assert fetched(arguments["devInfo"]) == 2


@pytest.mark.parametrize("base", [0, 1])
def test_csrlsvqr_solves(cuda, dtype, base):
    a = sp.csr_array(np.diag([1, 2, 3, 4]).astype(dtype))
    arguments = csr_arguments(a, np.ones(4, dtype), base)
    assert routine("cusolverSp{}csrlsvqr", dtype)(*arguments.values()) == -1
    assert_close(fetched(arguments["x"]), 1 / a.diagonal())
    assert routine("cusolverSp{}csrlsvqr", dtype)(**{**arguments, "val": up([1, 2, 0, 4], dtype)}) == 2


def test_arguments_reach_the_vendor_in_order(strict, dtype):
    factoring = getrf_arguments(np.ones((5, 5), dtype))
    routine("cusolverDn{}getrf", dtype)(**{**factoring, "m": ctypes.c_int(4), "n": np.int64(3)})
    solving = getrs_arguments(factoring, np.ones((6, 2), dtype), "H")
    routine("cusolverDn{}getrs", dtype)(**{**solving, "a": ctypes.c_void_p(solving["a"].ptr)})
    strict.singularity = 1
    sparse = csr_arguments(sp.csr_array(np.eye(2, dtype=dtype)), np.ones(2, dtype), 1)
    assert routine("cusolverSp{}csrlsvqr", dtype)(**{**sparse, "tol": ctypes.c_double(0), "reorder": 3}) == 1
    assert strict.calls() == [
        f"getrf {dtype} m=4 n=3 lda=5",
        "await_stream 1",  # a bare address may have been written in the default stream
        f"getrs {dtype} trans=2 n=5 nrhs=2 lda=5 ldb=6",
        f"csrlsvqr {dtype} m=2 nnz=2 base=1 reorder=3 rowptr=1,2,3 colind=1,2",
    ]


def test_empty_problems_succeed(gpu):
    arguments = getrf_arguments(np.eye(2))
    cusolver.cusolverDnDgetrf(**{**arguments, "n": 0, "a": None, "workspace": 0})
    assert fetched(arguments["devInfo"]) == 0


def closed(resource):
    with resource:
        return resource


def foreign(buffer, **changes):
    """Another library's array, over our memory."""
    interface = {"shape": (len(buffer),), "typestr": np.dtype(buffer.dtype).str, "data": (buffer.ptr, False)}
    return types.SimpleNamespace(
        owner=buffer, __cuda_array_interface__={**interface, "version": 3, **changes}
    )


HOST = np.ones(100_000)
DENSE_MISTAKES = [
    ("handle", lambda good: cusolver.cusolverSpCreate(), TypeError, "handle must come from cusolverDnCreate"),
    ("handle", lambda good: 12345, TypeError, "handle must come from"),
    ("handle", lambda good: closed(cusolver.cusolverDnCreate()), ValueError, "handle has been destroyed"),
    ("a", lambda good: np.eye(4), TypeError, "a must be in device memory"),
    ("a", lambda good: HOST.ctypes.data, ValueError, "a: .* is not device memory"),
    ("a", lambda good: HOST.ctypes.data_as(ctypes.c_void_p), ValueError, "a: .* is not device memory"),
    ("a", lambda good: 8, ValueError, "a: .* is not device memory"),
    ("a", lambda good: None, ValueError, "a is a null pointer"),
    ("a", lambda good: good["a"].ptr + 4, ValueError, "a: .* is not aligned"),
    ("a", lambda good: up(np.ones(15)), ValueError, "a is too small: it holds 15 .* 16 are needed"),
    ("a", lambda good: up(np.ones(32), "f"), TypeError, "a must hold float64, not float32"),
    ("a", lambda good: closed(up(np.ones(16))), ValueError, "a has been closed"),
    ("a", lambda good: foreign(good["a"], shape=(4, 4)), ValueError, "a must be .* Fortran-ordered"),
    ("a", lambda good: foreign(good["a"], shape=(8,), strides=(16,)), ValueError, "a must be a contiguous"),
    ("a", lambda good: foreign(good["a"], typestr="<f2"), TypeError, "a holds"),
    ("a", lambda good: foreign(good["a"], stream=1000), ValueError, "a: .* is not a CUDA stream"),
    ("lda", lambda good: 3, ValueError, "lda must be at least 4"),
    ("n", lambda good: -1, ValueError, "n must not be negative"),
    ("n", lambda good: 2**31, ValueError, "n is 2147483648"),
    ("n", lambda good: 4.0, TypeError, "n must be an integer"),
    ("devIpiv", lambda good: up([1, 2, 3, 4], np.int64), TypeError, "devIpiv must hold int32, not int64"),
    ("devIpiv", lambda good: up([1, 2, 3], "i"), ValueError, "devIpiv is too small"),
    ("devIpiv", lambda good: good["a"].ptr, ValueError, "a and devIpiv overlap"),
    ("devInfo", lambda good: ctypes.byref(ctypes.c_int()), TypeError, "devInfo must be in device memory"),
    ("devInfo", lambda good: ctypes.c_int(5), TypeError, "devInfo must be in device memory"),
    (
        "devInfo",
        lambda good: foreign(good["devInfo"], data=(good["devInfo"].ptr, True)),
        ValueError,
        "read-only",
    ),
]
GETRF_MISTAKES = [
    ("workspace", lambda good: up([]), ValueError, "workspace is too small"),
    ("a", lambda good: up([1, np.nan] + [0] * 14), ValueError, "a must not contain infs or NaNs"),
]
GETRS_MISTAKES = [
    ("devIpiv", lambda good: up([0, 1, 2, 3], "i"), ValueError, r"devIpiv\[0\] is 0"),
    ("devIpiv", lambda good: up([1, 2, 3, 10**9], "i"), ValueError, r"devIpiv\[3\]"),
    ("trans", lambda good: 3, ValueError, "trans must be"),
    ("nrhs", lambda good: 2, ValueError, "b is too small"),
    ("ldb", lambda good: 0, ValueError, "ldb must be at least 4"),
]


@pytest.mark.parametrize(
    ("name", "argument", "make", "error", "text"),
    [("getrf", *case) for case in DENSE_MISTAKES + GETRF_MISTAKES]
    + [("getrs", *case) for case in DENSE_MISTAKES + GETRS_MISTAKES],
)
def test_dense_mistake_is_named_and_the_next_call_works(gpu, name, argument, make, error, text):
    good = getrf_arguments(np.eye(4))
    if name == "getrs":
        good = getrs_arguments(good, np.ones((4, 1)))
    call = getattr(cusolver, f"cusolverDnD{name}")
    with pytest.raises(error, match=text):
        call(**{**good, argument: make(good)})
    call(**good)


def test_scikit_cudas_spellings(strict):
    class Allocation:
        def __init__(self, buffer):
            self.buffer = buffer

        def __int__(self):
            return self.buffer.ptr

    class Pooled(Allocation):
        __index__ = Allocation.__int__

        def __len__(self):
            return self.buffer.nbytes

    given = getrs_arguments(getrf_arguments(np.eye(3)), np.ones((3, 2)))
    given.update(a=Allocation(given["a"]), B=Pooled(given.pop("b")))
    cusolver.cusolverDnDgetrs(**given)
    assert strict.calls()[-1] == "getrs float64 trans=0 n=3 nrhs=2 lda=3 ldb=3"
    with pytest.raises(TypeError, match="either b or B"):
        cusolver.cusolverDnDgetrs(**given, b=given["B"])


def test_check_status_raises_the_class_of_each_number():
    assert cusolver.cusolverCheckStatus(0) is None
    assert cusolver.CUSOLVER_EXCEPTIONS[3] is cusolver.CUSOLVER_STATUS_INVALID_VALUE
    assert cusolver.CUSOLVER_EXCEPTIONS[11] is cusolver.CUSOLVER_STATUS_INVALID_LICENSE
    for status, kind in [*cusolver.CUSOLVER_EXCEPTIONS.items(), (99, cusolver.CUSOLVER_ERROR)]:
        with pytest.raises(kind, match=f"status {status}"):
            cusolver.cusolverCheckStatus(status)


def test_bare_address_is_checked_against_its_allocation(gpu):
    good = getrf_arguments(np.eye(4))
    with pytest.raises(ValueError, match="a is too small"):
        cusolver.cusolverDnDgetrf(**{**good, "a": good["a"].ptr, "lda": 10**8})


def test_buffer_of_another_gpu(strict):
    good = getrf_arguments(np.eye(4))
    with pytest.raises(ValueError, match="a is on cuda:1, but the handle is on cuda:0"):
        cusolver.cusolverDnDgetrf(**{**good, "a": DeviceBuffer.from_host(np.eye(4), device="cuda:1")})


@pytest.mark.parametrize(
    ("argument", "make", "error", "text"),
    [
        (
            "handle",
            cusolver.cusparseCreate,
            TypeError,
            "handle must come from cusolverSpCreate.*cusparseCreate",
        ),
        ("descr", lambda: (ctypes.c_int * 4)(), TypeError, "descr must come from cusparseCreateMatDescr"),
        ("descr", lambda: closed(cusolver.cusparseCreateMatDescr()), ValueError, "descr has been destroyed"),
        ("rowptr", lambda: up([1, 3, 4, 5], "i"), ValueError, r"rowptr\[0\] is 1, but the index base"),
        ("rowptr", lambda: up([0, 9, 3, 4], "i"), ValueError, "rowptr decreases"),
        ("rowptr", lambda: up([0, 2, 3, 9], "i"), ValueError, "rowptr counts 9 entries, but nnz is 4"),
        ("rowptr", lambda: up([0, 2, 3, 4], np.int64), TypeError, "rowptr must hold int32"),
        ("colind", lambda: up([0, 3, 1, 2], "i"), ValueError, r"colind\[1\] is 3"),
        ("colind", lambda: up([-1, 1, 1, 2], "i"), ValueError, r"colind\[0\] is -1"),
        ("colind", lambda: up([1, 0, 1, 2], "i"), ValueError, "colind is not sorted in row 0"),
        ("colind", lambda: up([0, 0, 1, 2], "i"), ValueError, "colind repeats a column in row 0"),
        ("val", lambda: up([1, 1, np.inf, 1]), ValueError, "val must not contain"),
        ("x", lambda: np.empty(3), TypeError, "x must be in device memory"),
        ("nnz", lambda: 0, ValueError, "nnz must be positive"),
        ("reorder", lambda: 4, ValueError, "reorder"),
        ("tol", lambda: "small", TypeError, "tol"),
    ],
)
def test_sparse_mistake_is_named_and_the_next_call_works(gpu, argument, make, error, text):
    good = csr_arguments(sp.csr_array([[1.0, 1, 0], [0, 1, 0], [0, 0, 1]]), np.ones(3))
    with pytest.raises(error, match=text):
        cusolver.cusolverSpDcsrlsvqr(**{**good, argument: make()})
    assert cusolver.cusolverSpDcsrlsvqr(**good) == -1


def test_only_sound_csr_reaches_the_vendor(gpu):
    good = csr_arguments(sp.csr_array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]]), np.ones(3))
    junk = st.integers(-1, 6) | st.sampled_from([-(2**31), 2**31 - 1])

    @settings(max_examples=150)
    @given(st.dictionaries(st.integers(0, 8), junk, min_size=1, max_size=3))
    def check(damage):
        numbers = [damage.get(place, value) for place, value in enumerate([0, 2, 4, 5, 0, 1, 1, 2, 2])]
        starts, columns = numbers[:4], numbers[4:]
        rows = [columns[first:end] for first, end in zip(starts, starts[1:], strict=False)]  # noqa: RUF007
        sound = starts == sorted(starts) and (starts[0], starts[3]) == (0, 5)
        sound = sound and all(row == sorted(set(row) & {0, 1, 2}) for row in rows)
        arguments = {**good, "rowptr": up(starts, "i"), "colind": up(columns, "i")}
        if sound:
            assert -1 <= cusolver.cusolverSpDcsrlsvqr(**arguments) < 3
        else:
            with pytest.raises(ValueError, match=r"rowptr|colind"):
                cusolver.cusolverSpDcsrlsvqr(**arguments)

    check()


@pytest.mark.parametrize(
    ("status", "kinds"),
    [
        (7, (cusolver.CUSOLVER_STATUS_INTERNAL_ERROR,)),
        (2, (cusolver.CUSOLVER_STATUS_ALLOC_FAILED, MemoryError)),
    ],
)
def test_vendor_status_becomes_its_class(strict, status, kinds):
    handle = cusolver.cusolverDnCreate()
    strict.vendor_status = status
    with pytest.raises(cusolver.CUSOLVER_ERROR) as caught:
        cusolver.cusolverDnDgetrf_bufferSize(handle, 2, 2, None, 2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert all(isinstance(error, kind) for kind in (*kinds, cs.CUDAError, RuntimeError))
    assert (error.status, error.name, error.function) == (status, kinds[0].__name__, "buffer_size")


@pytest.mark.parametrize("prefix", ["cusolverDn{}", "cusolverSp{}", "cusparse{}", "cusparse{}MatDescr"])
def test_handles_free_themselves_or_are_destroyed_once(gpu, backend, request, prefix):
    create, destroy = (getattr(cusolver, prefix.format(verb)) for verb in ("Create", "Destroy"))
    handle = create()
    destroy(handle)
    with pytest.raises(ValueError, match="has been destroyed"):
        destroy(handle)
    if backend == "strict":
        strict = request.getfixturevalue("strict")
        gc.collect()
        before, handle = strict.handles, create()
        assert strict.handles == before + 1
        del handle
        assert strict.handles == before


def test_streams(gpu):
    handle = cusolver.cusolverDnCreate()
    assert cusolver.cusolverDnGetStream(handle) == 0
    cusolver.cusolverDnSetStream(handle, 2)
    for junk in (1000, 12345, -1, DeviceBuffer.empty(1, "d").ptr):
        with pytest.raises(ValueError, match="stream"):
            cusolver.cusolverDnSetStream(handle, junk)
    assert cusolver.cusolverDnGetStream(handle) == 2
    cusolver.cusolverDnDgetrf(**getrf_arguments(np.eye(3), handle))
    cusolver.cusolverDnSetStream(handle, None)
    assert cusolver.cusolverDnGetStream(handle) == 0


def test_buffers_are_column_major_whatever_the_strides(gpu, dtype, rng):
    matrix = random(rng, (8, 15), dtype)
    for view in (matrix, matrix.T, matrix[::-2, ::3]):
        with DeviceBuffer.from_host(view) as buffer:
            assert (len(buffer), buffer.dtype, buffer.nbytes, buffer.device) == (
                view.size,
                dtype,
                view.nbytes,
                "cuda:0",
            )
            np.testing.assert_array_equal(fetched(buffer), view.ravel("F"))
            target = np.zeros((view.shape[0], view.shape[1] * 2), dtype)
            buffer.copy_to(target[:, ::-2])
        np.testing.assert_array_equal(target[:, ::-2], view)
        assert not target[:, ::2].any()


def test_buffers_need_only_the_buffer_protocol(gpu):
    for source in (
        array.array("d", [1, 2]),
        (ctypes.c_float * 2)(1, 2),
        memoryview(array.array("i", [1, 2])),
    ):
        assert fetched(DeviceBuffer.from_host(source)).tolist() == [1, 2]
    spellings = ("d", "float64", float, np.float64, np.dtype("d"))
    assert {DeviceBuffer.empty(0, kind).dtype for kind in spellings} == {"float64"}


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda buffer: buffer.copy_to(np.empty(3)), ValueError, "4 elements"),
        (lambda buffer: buffer.copy_to(np.empty(4, "f")), TypeError, "float64"),
        (lambda buffer: buffer.copy_to(np.broadcast_to(1.0, 4)), ValueError, "read-only"),
        (lambda buffer: closed(buffer).copy_to(np.empty(4)), ValueError, "closed"),
        (lambda buffer: buffer.from_host([1.0]), TypeError, "buffer must be an array"),
        (lambda buffer: buffer.from_host(np.ones(2, ">f8")), TypeError, "byte order"),
        (lambda buffer: buffer.from_host(np.ones((2, 2, 2))), ValueError, "two axes"),
        (lambda buffer: buffer.empty(-1, "d"), ValueError, "count"),
        (lambda buffer: buffer.empty(1, np.float16), TypeError, "dtype"),
        (lambda buffer: buffer.empty(2**45, "d"), MemoryError, r"281474976710656 bytes needed, \d+ free"),
    ],
)
def test_buffer_mistakes(gpu, use, error, text):
    with pytest.raises(error, match=text):
        use(up([1, 2, 3, 4]))


@pytest.mark.slow
def test_cupy_arrays_still_being_written(peer, rng):
    cupy = peer("cupy").module
    a, b = well_conditioned(rng, (500, 500)), random(rng, (500, 1))
    factoring, source = getrf_arguments(a), cupy.asarray(a, order="F")
    delay = cupy.RawKernel(
        'extern "C" __global__ void f() { for (int i = 0; i < 200; i++) __nanosleep(1000000); }', "f"
    )
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        factoring["a"] = cupy.full_like(source, np.nan)
        delay((1,), (1,), ())
        factoring["a"][...] = source
        cusolver.cusolverDnDgetrf(**factoring)
    cusolver.cusolverDnSetStream(factoring["handle"], stream)
    assert cusolver.cusolverDnGetStream(factoring["handle"]) == stream.ptr
    x = cupy.asarray(b)
    cusolver.cusolverDnDgetrs(**{**getrs_arguments(factoring, b), "b": x.data.ptr})
    assert_solves(a, x.get(), b)


@pytest.mark.slow
def test_pytorch_tensors_still_being_written(peer, rng):
    torch = peer("torch").module
    a = well_conditioned(rng, (50, 50))
    source = torch.asarray(a.T.copy(), device="cuda").T
    tensor = torch.full_like(source, np.nan)
    arguments = {**getrf_arguments(a), "a": tensor}
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        tensor.copy_(source)
        cusolver.cusolverDnDgetrf(**arguments)
    assert_close(tensor.cpu().numpy(), scipy.linalg.lu_factor(a)[0])
    with pytest.raises(ValueError, match=r"a cannot be read.*grad"):
        cusolver.cusolverDnDgetrf(**{**arguments, "a": tensor.requires_grad_()})


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("order", "CF")
def test_a_buffer_fills_entries_that_lie_far_apart(gpu, rng, order, step):
    """They are written in pieces."""
    whole, values = np.zeros((7, 5 * 10**6), np.float32), random(rng, (7, 5), np.float32)
    target = whole[::step, :: step * 10**6]
    if order == "F":
        target, values = target.T, values.T
    DeviceBuffer.from_host(values).copy_to(target)
    assert np.array_equal(target, values)
    assert np.count_nonzero(whole) == values.size
