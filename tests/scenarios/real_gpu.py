"""What only a real GPU can show: life beside other CUDA libraries, and the limits of the hardware."""

import ctypes
import faulthandler
import os
import resource
import select
import signal
import subprocess
import sys
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scenario import check_solve, raises, run, system

import cusolvepy as cs
from cusolvepy.cusolver import DeviceBuffer

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
MIB = 2**20


def driver():
    return ctypes.CDLL("libcuda.so.1")


def current_context():
    context = ctypes.c_void_p()
    driver().cuCtxGetCurrent(ctypes.byref(context))
    return context.value


def use_us():
    import scipy.sparse

    before = current_context()
    check_solve(700)
    a = system(20)[0]
    check_solve(20, solver=lambda b: cs.sparse.csrlsvqr(scipy.sparse.csr_array(a), b))
    cs.free_memory()
    assert current_context() == before


def peers_first():
    import cupy
    import jax.numpy as jnp
    import torch

    a, b = system(20)
    side = torch.cuda.Stream()
    with cupy.cuda.Stream() as stream, torch.cuda.stream(side):
        for _ in range(2):
            check_solve(20, solver=lambda b: cupy.linalg.solve(cupy.asarray(a), cupy.asarray(b)).get())
            on_gpu = [torch.asarray(array, device="cuda") for array in (a, b)]
            assert np.allclose(torch.linalg.solve(*on_gpu).cpu(), np.linalg.solve(a, b))
            assert np.allclose(jnp.linalg.solve(a, b), np.linalg.solve(a, b), atol=1e-5)
            use_us()
            assert (cupy.cuda.get_current_stream(), cupy.cuda.Device().id) == (stream, 0)
            assert (torch.cuda.current_stream(), torch.cuda.current_device()) == (side, 0)


def peers_second():
    factors = cs.lu_factor(system(50)[0], device="cuda")
    use_us()
    peers_first()
    check_solve(solver=factors.solve)


def reset_by_another_runtime():
    import cupy

    factors = cs.lu_factor(system(50)[0], device="cuda")
    cupy.cuda.runtime.free(0)
    runtime = ctypes.CDLL(f"libcudart.so.{cupy.cuda.runtime.runtimeGetVersion() // 1000}")
    assert runtime.cudaDeviceReset() == 0
    raises(cs.CUDAError, "reset", lambda: check_solve(solver=factors.solve))
    use_us()


def private_context():
    """PyCUDA's autoinit makes a context of its own, and hands out bare addresses that it is still writing."""
    from test_cusolver import getrf_arguments

    cuda, context, size = driver(), ctypes.c_void_p(), ctypes.c_size_t
    a = np.array([[4.0, 2], [1, 3]], order="F")
    host, staged, matrix, slow = ctypes.c_void_p(a.ctypes.data), *(ctypes.c_uint64() for _ in range(3))
    assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    for address, length in ((staged, 32), (matrix, 32), (slow, 1024 * MIB)):
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), size(length)) == 0
    assert cuda.cuMemcpyHtoD_v2(staged, host, size(32)) == 0
    arguments = {**getrf_arguments(a), "a": matrix.value}
    for delay in (0, 400):
        for _ in range(delay):
            assert cuda.cuMemsetD8Async(slow, 0, size(1024 * MIB), None) == 0
        assert cuda.cuMemcpyDtoDAsync_v2(matrix, staged, size(32), None) == 0
        cs.cusolver.cusolverDnDgetrf(**arguments)
        assert current_context() == context.value
        assert cuda.cuMemcpyDtoH_v2(host, matrix, size(32)) == 0
        assert a.tolist() == [[4, 2], [0.25, 2.5]]


def keep_busy(milliseconds, blocks=1, threads=1):
    """In CuPy's current stream."""
    import cupy

    code = 'extern "C" __global__ void f(int n) { while (n--) __nanosleep(1000000); }'
    cupy.RawKernel(code, "f")((blocks,), (threads,), (np.int32(milliseconds),))


def occupy_the_gpu():
    """Fills every multiprocessor until its input ends, as it does at the latest with its parent."""
    import cupy

    while not select.select([sys.stdin], [], [], 0)[0]:
        keep_busy(50, blocks=512, threads=1024)
        print("busy", flush=True)
        cupy.cuda.Stream.null.synchronize()


def another_process_keeps_the_gpu_busy():
    """Tasks wait for each other inside a kernel, which now loses the GPU at any point."""
    import scipy.sparse
    from checks import random
    from sparse_checks import assert_stationary, convection, factor_with_or_without_q

    tall = scipy.sparse.vstack([convection(200), scipy.sparse.eye_array(200**2)])
    problems = [factor_with_or_without_q(tall, with_q, device="cuda") for with_q in (False, True)]
    b = random(np.random.default_rng(0), (problems[0][0].shape[0], 9))

    def solutions():
        for a, qr in problems:
            qr.refactor(a)
            yield np.column_stack([qr.solve(b[:, 0]), qr.solve(b)])

    alone = list(solutions())
    for (a, _), x in zip(problems, alone, strict=True):
        assert_stationary(a, x, np.column_stack([b[:, 0], b]))
    faulthandler.dump_traceback_later(90, exit=True)
    command = [sys.executable, __file__, "cuda", "occupy_the_gpu"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        assert other.stdout.readline() == "busy\n"
        for _ in range(5):
            assert np.array_equal(list(solutions()), alone)
        assert other.poll() is None
        other.communicate()
    assert other.returncode == 0
    faulthandler.cancel_dump_traceback_later()


def arrays_that_name_no_stream():
    """PyCUDA's and Numba's streams are blocking ones."""
    import cupy

    a = cupy.eye(3)
    silent = types.SimpleNamespace(__cuda_array_interface__={**a.__cuda_array_interface__, "stream": None})
    streams = (cupy.cuda.Stream.null, cupy.cuda.Stream.null, cupy.cuda.Stream(), cupy.cuda.Stream.ptds)
    for turn, stream in enumerate(streams, 1):
        with stream:
            keep_busy(200)
            a *= 2
        assert cs.lu_factor(silent).solve(np.ones(3)).tolist() == [2.0**-turn] * 3, stream


def another_threads_graph_capture():
    import torch

    graph, total = torch.cuda.CUDAGraph(), torch.ones(1, device="cuda")
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        total *= 3
        pool.submit(check_solve, 700).result()  # which starts our side of CUDA too
        pool.submit(
            check_solve, 40, solver=lambda b: cs.sparse.spsolve(system(40)[0], b, device="cuda")
        ).result()
    graph.replay()
    assert total.item() == 3


def every_route_keeps_its_digits():
    from checks import assert_solves, random

    rng = np.random.default_rng(0)
    for kind in "fFd":
        for shape in ((1500, 1500), (90, 90), (40, 300, 300), (500, 20, 20)):
            a, b = random(rng, shape, kind), random(rng, (shape[-1], 300), kind)
            for algorithm in ("auto", "cusolver"):
                print(kind, shape, algorithm)
                with warnings.catch_warnings(action="ignore"):  # some of a random stack are ill-conditioned
                    assert_solves(a, cs.solve(a, b, algorithm=algorithm, device="cuda"), b)


def fatal_error():
    import cupy

    check_solve()
    cupy.RawKernel('extern "C" __global__ void f(int *p) { *p = 1; }', "f")((1,), (1,), (np.uint64(8),))
    raises(cupy.cuda.runtime.CUDARuntimeError, "Illegal", cupy.cuda.runtime.deviceSynchronize)
    for _ in range(2):
        raises(cs.CUDAError, "restart the process", check_solve)
    check_solve(device="cpu")


def metis_leaves_the_process_alone():
    from checks import grid_laplacian

    libc, a = ctypes.CDLL(None), grid_laplacian(20, 1.0)

    def handlers():
        states = [ctypes.create_string_buffer(152) for _ in range(2)]
        for number, state in zip((signal.SIGTERM, signal.SIGABRT), states, strict=True):
            assert libc.sigaction(number, None, state) == 0
        return [(state.raw[:8], state.raw[136:140]) for state in states]  # the handler and the flags

    for number in (signal.SIGTERM, signal.SIGABRT):
        signal.signal(number, print)
    with ThreadPoolExecutor(4) as pool:
        cs.sparse.csrlsvqr(a, np.ones(400))
        libc.srand(5)
        expected, before = libc.rand(), handlers()
        libc.srand(5)
        solutions = list(pool.map(lambda _: cs.sparse.csrlsvqr(a, np.ones(400), reorder=3), range(8)))
    assert np.allclose(solutions, 1)
    assert (libc.rand(), handlers()) == (expected, before)


def waiting_is_idle():
    buffer = DeviceBuffer.from_host(np.ones(1))
    keep_busy(1000)
    wall, busy = time.monotonic(), time.process_time()
    buffer.copy_to(np.ones(1))
    wall, busy = time.monotonic() - wall, time.process_time() - busy
    print(f"waited {wall:.3f} s, busy for {busy / wall:.1%} of it")
    assert wall > 0.3
    assert busy < 0.2 * wall


def nearly_full():
    a, b = system(32, (160_000,))
    for warm in (False, True):
        cs.free_memory()
        if warm:
            check_solve()
        hogs = [DeviceBuffer.empty((cs.memory_info().free - 1100 * MIB) // 8, "d")]
        if warm:
            x = cs.solve(a, b, device="cuda")  # more than is free
            assert abs(a[::999] @ x[::999, :, None] - b[:, None]).max() < 1e-12
            cs.free_memory()
        for size in (16 * MIB, 2 * MIB, MIB // 8):
            try:
                while True:
                    hogs.append(DeviceBuffer.empty(size // 8, "d"))
            except MemoryError:
                pass
        raises(MemoryError, "bytes needed", lambda: check_solve(600))
        raises(MemoryError, "free", check_solve)
        del hogs
        check_solve(600)


def resident_bytes():
    with open("/proc/self/statm") as numbers:
        return int(numbers.read().split()[1]) * resource.getpagesize()


def quick_matrix(n):
    """Random and of full rank, without paying for n² random numbers on one core."""
    a = np.empty((n, n))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda i: np.random.default_rng(i).random(out=a[i : i + 256]), range(0, n, 256)))
    return a


def check_large(a, x, b):
    error = abs(b - a @ x).max() / ((a @ np.ones(len(a))).max() * abs(x).max() + abs(b).max())
    print(f"n = {len(a)}: backward error {error:.3g}")
    assert error < 1e-13


def memory_is_flat():
    for n, solves in ((1024, 10_000), (16_384, 25)):
        a, b = quick_matrix(n), np.ones(n)
        for _ in range(3):
            cs.solve(a, b, device="cuda")
        before = resident_bytes(), cs.memory_info()
        for _ in range(solves):
            x = cs.solve(a, b, device="cuda")
        growth, after = resident_bytes() - before[0], cs.memory_info()
        print(f"{solves} solves at n = {n}: host {growth:+} bytes, device {before[1].free - after.free:+}")
        assert growth < 2 * MIB
        assert after == before[1]
        check_large(a, x, b)


def more_than_2_to_the_31_entries():
    a, b = quick_matrix(50_000), np.arange(50_000.0)
    for algorithm in ("auto", "cusolver"):
        check_large(a, cs.solve(a, b, algorithm=algorithm, device="cuda"), b)


run(globals())
