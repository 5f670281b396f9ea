"""Threads, forks, exits, signals and resets."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scenario import BACKEND, DEVICE, check_solve, prepare, raises, run, system

import cusolvepy as cs

KEPT = []


def threads():
    a, b = system(120)
    large, stack = system(400), system(6, (3000,))
    expected = [cs.solve(*problem, device=DEVICE) for problem in (large, stack)]
    shared, doomed = cs.lu_factor(a, device=DEVICE), cs.lu_factor(a, device=DEVICE)
    together = threading.Barrier(8)

    def work(number):
        together.wait()
        for turn in range(6):
            np.testing.assert_array_equal(
                cs.solve(*(large, stack)[turn % 2], device=DEVICE), expected[turn % 2]
            )
            check_solve(120, solver=shared.solve)
            assert shared[1] is shared[1]
            if number == 0 and turn == 3:
                doomed.close()
                cs.free_memory()
            try:
                check_solve(120, solver=doomed.solve)
            except ValueError as error:
                if "closed" not in str(error):
                    raise

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    raises(ValueError, "closed", lambda: doomed.solve(b))


def threads_share_a_handle():
    from test_cusolver import fetched, getrf_arguments

    a = system(100)[0]
    handle = cs.cusolver.cusolverDnCreate()

    def work(number):
        results = []
        try:
            for turn in range(10):
                arguments = getrf_arguments(a, handle)
                cs.cusolver.cusolverDnDgetrf(**arguments)
                results.append(fetched(arguments["a"]).tobytes())
                if number == 0 and turn == 5:
                    cs.cusolver.cusolverDnDestroy(handle)
        except ValueError as error:
            if "destroyed" not in str(error):
                raise
        return results

    with ThreadPoolExecutor(8) as pool:
        assert len({result for results in pool.map(work, range(8)) for result in results}) == 1


def in_child(work):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking beside threads
        child = os.fork()
    if child == 0:
        signal.alarm(100)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        sys.exit(0)  # through the usual clean-up, which must free nothing of the parent's
    assert os.waitpid(child, 0)[1] == 0


def fork_before_use():
    check_solve(8, "auto")
    in_child(check_solve)
    check_solve()


def fork_after_use():
    a, b = system(50)
    stack = system(5, (20_000,))
    on_gpu, on_cpu = cs.lu_factor(a, device="cuda"), cs.lu_factor(a, device="cpu")
    handle = cs.cusolver.cusolverDnCreate()
    expected = cs.solve(*stack, device="cpu")  # leaves idle worker threads behind
    check_solve(600, "auto")

    def child():
        raises(cs.CUDAUnavailableError, "spawn", lambda: check_solve(device="cuda"))
        raises(cs.CUDAUnavailableError, "spawn", lambda: on_gpu.solve(b))
        raises(
            cs.CUDAUnavailableError,
            "spawn",
            lambda: cs.cusolver.cusolverDnDgetrf_bufferSize(handle, 1, 1, 0, 1),
        )
        on_gpu.close()
        cs.free_memory()
        check_solve(solver=on_cpu.solve)
        np.testing.assert_array_equal(cs.solve(*stack, device="cpu"), expected)
        with warnings.catch_warnings(record=True, action="always") as caught:
            check_solve(600, "auto")
        assert [warning.category for warning in caught] == [cs.CPUFallbackWarning]

    in_child(child)
    check_solve(solver=on_gpu.solve)


def fork_while_locked():
    a = system(50)[0]
    dense, qr = cs.lu_factor(a, device="cpu"), cs.sparse.qr_factor(a, device="cpu")
    held, forked = threading.Event(), threading.Event()

    def hold():
        with dense._lock, qr._lock:
            held.set()
            forked.wait()

    def child():
        check_solve(solver=lambda b: cs.lu_solve(tuple(dense), b, device="cpu"))
        qr.refactor(a)
        check_solve(solver=qr.solve)

    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    in_child(child)
    forked.set()


def exit_with_live_objects():
    KEPT.extend([cs.lu_factor(system(50)[0], device=DEVICE), KEPT])
    if DEVICE == "cuda":
        KEPT.extend([cs.cusolver.cusolverDnCreate(), cs.cusolver.cusparseCreateMatDescr()])
        KEPT.append(cs.cusolver.DeviceBuffer.empty(10, "d"))
    atexit.register(check_solve)


def exit_during_a_solve():
    problems = [system(2000 if BACKEND == "cuda" else 700), system(8, (100_000,))]
    started = threading.Semaphore(0)

    def forever(problem):
        while True:
            cs.solve(*problem, device=DEVICE)
            started.release()

    for problem in problems:
        threading.Thread(target=forever, args=(problem,), daemon=True).start()
    for _ in range(4):
        started.acquire()


def import_again():
    old = cs.lu_factor(system(50)[0], device=DEVICE)
    for _ in range(2):
        for name in [name for name in sys.modules if name.startswith(("cusolvepy", "backends"))]:
            del sys.modules[name]
        gc.collect()
        prepare()
        check_solve()
        check_solve(solver=old.solve)


def interrupt(strict):
    if strict:
        strict.capacity = 2**27  # which keeps steps small, since it drains them at the CPU's pace
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    n, count = (512, 100_000) if BACKEND == "cuda" else (150, 500_000)
    factors = np.broadcast_to(np.eye(n), (count, n, n))  # many seconds of work, in no memory
    cs.det(factors[:300], device=DEVICE)
    for _ in range(2):
        sent = []

        def press(sent=sent):
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        check_solve()
        threading.Timer(0.7, press).start()
        raises(KeyboardInterrupt, "", lambda: cs.det(factors, device=DEVICE))
        assert time.monotonic() - sent[0] < 1
    check_solve()
    assert cs.memory_info(DEVICE).used == 0


def reset(strict):
    a, b = system(50)
    factors, buffer = cs.lu_factor(a, device="cuda"), cs.cusolver.DeviceBuffer.from_host(a)
    handle = cs.cusolver.cusolverDnCreate()
    for _ in range(2):
        check_solve(600)
        if strict:
            strict.module.reset()
        else:
            import ctypes

            driver = ctypes.CDLL("libcuda.so.1")
            assert driver.cuDevicePrimaryCtxReset_v2(0) == 0  # which is what cudaDeviceReset does
        check_solve(600)
    query = cs.cusolver.cusolverDnDgetrf_bufferSize
    raises(cs.CUDAError, "reset", lambda: factors.solve(b))
    raises(cs.CUDAError, "reset", lambda: buffer.copy_to(a))
    raises(cs.CUDAError, "reset", lambda: query(handle, 50, 50, None, 50))
    raises(cs.CUDAError, "reset", lambda: query(cs.cusolver.cusolverDnCreate(), 50, 50, buffer, 50))
    fresh = cs.lu_factor(a, device="cuda")
    factors.close()
    buffer.close()
    cs.cusolver.cusolverDnDestroy(handle)
    cs.free_memory()
    check_solve(solver=fresh.solve)


def thread_limits():
    def threads_started():
        cs.free_memory()
        before = len(os.listdir("/proc/self/task"))
        cs.solve(*problem, device=DEVICE)
        return len(os.listdir("/proc/self/task")) - before

    problem, cores = system(4, (100_000,)), os.sched_getaffinity(0)
    os.environ["CUSOLVEPY_NUM_THREADS"] = "1"
    cs.solve(*problem, device=DEVICE)
    assert threads_started() == 0
    os.environ["CUSOLVEPY_NUM_THREADS"] = "2"
    assert threads_started() == min(len(cores), 2) - 1
    os.sched_setaffinity(0, [min(cores)])
    assert threads_started() <= 0


run(globals())
