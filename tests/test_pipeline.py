"""Stacks of several steps, in which uploads, launches and downloads overlap."""

import pickle

import numpy as np
import pytest
from checks import assert_close, random, well_conditioned

import cusolvepy as cs

N = 16


def assert_every_call_keeps_items_apart(rng, count):
    """The items repeat with a prime period, so that a misplaced one shows and the references stay cheap."""
    which = np.arange(count) % 101
    a, b = well_conditioned(rng, (101, N, N)), random(rng, (101, N, 2))
    stack, sides, x = a[which], b[which], np.linalg.solve(a, b)
    assert_close(cs.solve(stack, sides, device="cuda"), x[which])
    assert_close(cs.inv(stack, device="cuda"), np.linalg.inv(a)[which])
    assert_close(cs.slogdet(stack, device="cuda").logabsdet, np.linalg.slogdet(a).logabsdet[which])
    with cs.lu_factor(stack, device="cuda") as factors:
        pair, stored = tuple(factors), pickle.dumps(factors)
    assert_close(cs.lu_solve(pair, sides, device="cuda"), x[which])
    with pickle.loads(stored) as loaded:
        assert_close(loaded.solve(sides), x[which])
        assert_close(loaded.rcond(), cs.lu_factor(a, device="cuda").rcond()[which])
    singular = [3, count // 2, count - 1]
    stack[singular, 2] = 0
    with pytest.raises(cs.SingularMatrixError) as error:
        cs.solve(stack, sides, device="cuda")
    assert error.value.indices[0].tolist() == singular


@pytest.mark.threads
@pytest.mark.parametrize("count", [1200, 2000, 4000])  # two, three and more steps than slots
def test_on_a_small_device(small_strict, rng, count):
    assert_every_call_keeps_items_apart(rng, count)


@pytest.mark.slow
@pytest.mark.parametrize("count", [130_000, 260_000])
def test_on_a_gpu(cuda, rng, count):
    assert_every_call_keeps_items_apart(rng, count)
