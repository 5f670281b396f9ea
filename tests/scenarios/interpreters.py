"""Two isolated subinterpreters, each with its own handles. The main one never loads NumPy for them."""

import os
import sys
import threading

from scenario import BACKEND, run

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SETUP = f"""
import sys
sys.path[:] = {sys.path!r}
from array import array
import cusolvepy as cs
from cusolvepy import cusolver
from cusolvepy.cusolver import DeviceBuffer

real = {BACKEND == "cuda"}
if not real:
    from backends import Strict
    Strict({os.environ["STRICT_FOLDER"]!r}).install()
handle = cusolver.cusolverDnCreate()

def solve():
    a, b = DeviceBuffer.from_host(array("d", [0, 2, 4, 1])), DeviceBuffer.from_host(array("d", [8, 4]))
    pivots, info = DeviceBuffer.from_host(array("i", [1, 2])), DeviceBuffer.empty(1, "i")
    work = DeviceBuffer.empty(cusolver.cusolverDnDgetrf_bufferSize(handle, 2, 2, a, 2), "d")
    cusolver.cusolverDnDgetrf(handle, 2, 2, a, 2, work, pivots, info)
    cusolver.cusolverDnDgetrs(handle, 0, 2, 1, a, 2, pivots, b, 2, info)
    x = array("d", [0, 0])
    b.copy_to(x)
    assert list(x) == ([1, 2] if real else [8, 4]), x  # the strict backend computes nothing here
"""

NO_NUMPY = """
for name in ("solve", "sparse"):
    try:
        getattr(cs, name)
    except ImportError as error:
        assert "subinterpreter" in str(error), error
    else:
        raise AssertionError("no ImportError")
"""


def execute(interpreter, code):
    failure = interpreters.run_string(interpreter, code)
    assert failure is None, failure


def two_interpreters(strict):
    first, second = interpreters.create(), interpreters.create()
    for interpreter in (first, second):
        execute(interpreter, SETUP)
    finished = []
    workers = [
        threading.Thread(target=lambda i=i: finished.append(execute(i, "for _ in range(20): solve()")))
        for i in (first, second)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(finished) == 2
    assert not strict or strict.handles == 2
    interpreters.destroy(first)
    assert not strict or strict.handles == 1
    execute(second, "solve()")
    import numpy  # noqa: F401  (having it here must not fool the other)

    execute(second, NO_NUMPY)
    interpreters.destroy(second)
    assert not strict or not any(strict.live().values())


run(globals())
