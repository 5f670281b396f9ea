"""Failing each host allocation and each backend call of a public call in turn, and interrupting one."""

import gc
import itertools
import math
import os
import signal
import threading
import time

import pytest

import cusolvepy as cs
from cusolvepy import _core


def holdings(strict):
    cs.free_memory()
    return {"host blocks": _core.live_allocations(), **strict.live()}


def sweep(strict, call, check):
    """`call()` must return what satisfies `check`, or raise the documented error, and leak nothing.

    After an error it must work. Every attempt starts with no context and an empty cache, so making those is
    swept too. Returns how many faults were injected.
    """

    def fail_call(nth):
        return strict.module.swap("countdown", nth)

    check(call())
    gc.collect()
    before, injected = holdings(strict), 0
    for arm, allowed in ((_core.fail_allocation, MemoryError), (fail_call, (MemoryError, cs.CUDAError))):
        for nth in itertools.count(1):
            arm(nth)
            try:
                result, failed = call(), False
            except allowed:
                result, failed = None, True
            finally:
                unspent = arm(0)
            assert not (failed and unspent), "the call failed though nothing was injected"
            check(call() if failed else result)
            del result
            if holdings(strict) != before:
                gc.collect()
                assert holdings(strict) == before, f"fault {nth} leaked"
            strict.check()
            if unspent:
                break
            injected += 1
    return injected


def interrupted_in(call, after=0.1, within=math.inf):
    """The name of the function that a Ctrl-C ends. Both times are in seconds."""
    sent = []
    timer = threading.Timer(
        after, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        assert time.monotonic() - sent[0] < within
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    return caught.traceback[-1].name
