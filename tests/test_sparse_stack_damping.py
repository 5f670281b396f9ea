"""Stacks whose items each have their own damping, and stacks of dense matrices."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from checks import random
from sparse_checks import in_eps, of_rank, relative_error, scattered, shortest

from cusolvepy import sparse

SCALES = np.array([1, 2, 0.5])


def assert_each_is_right(x, a, b, damp, scales=SCALES):
    damp = np.broadcast_to(damp, (len(scales), a.shape[1]))
    right = np.array([shortest(scale * a, b, own) for scale, own in zip(scales, damp, strict=True)])
    assert relative_error(x, right) <= in_eps(1e-13, a.dtype)


def stack_of(a):
    return np.outer(SCALES, a.data).astype(a.dtype)


@pytest.mark.parametrize("shape", [(40, 25), (25, 25), (25, 40)])
@pytest.mark.parametrize("spread", [None, 3, 1e4])
def test_each_item_has_its_own_damping(device, dtype, rng, shape, spread):
    a, b, c = scattered(rng, *shape, dtype), random(rng, shape[0], dtype), random(rng, shape[1], dtype)
    damp = np.array([[0.3], [1], [10]]) * (np.geomspace(1, spread, shape[1]) if spread else 1)
    with sparse.analyze(a).factor(stack_of(a), damp=damp, device=device) as qr:
        x = qr.solve(b)
        assert_each_is_right(x, a, b, damp)
        assert qr.rank.tolist() == [shape[1]] * 3
        assert relative_error(qr.solve(c, "H") @ b.conj(), x.conj() @ c) <= in_eps(1e-13, dtype)
        qr.refactor(stack_of(a), damp=damp[::-1])
        qr.refactor(stack_of(a))
        assert_each_is_right(pickle.loads(pickle.dumps(qr)).solve(b), a, b, damp[::-1])


@pytest.mark.parametrize("shape", [(40, 25), (25, 40)])
def test_an_undamped_item_has_the_rank_of_its_matrix(device, rng, shape):
    a, b, damp = of_rank(rng, *shape, 20).tocoo(), random(rng, shape[0]), [[0.5], [0], [2]]
    found = sparse.analyze(a).factor(stack_of(a), damp=damp, device=device).lstsq(b)
    assert found.rank.tolist() == [shape[1], 20, shape[1]]
    assert_each_is_right(found.x, a, b, damp)


def test_one_matrix_or_one_damping_serves_a_whole_stack(device, rng):
    a, b, damp = scattered(rng, 40, 25), random(rng, 40), [[0], [1], [10]]
    assert_each_is_right(sparse.lstsq(a, b, damp=damp, device=device).x, a, b, damp, np.ones(3))
    assert_each_is_right(sparse.analyze(a).factor(stack_of(a), damp=[[2]], device=device).solve(b), a, b, 2)


def test_a_damping_that_does_not_fit_the_stack_loses_nothing(rng):
    a, b = scattered(rng, 40, 25), random(rng, 40)
    qr = sparse.analyze(a).factor(stack_of(a), damp=SCALES[:, None])
    with pytest.raises(ValueError, match="damp is for a stack of 2 matrices, but there are 3"):
        qr.refactor(stack_of(a), damp=[[1], [2]])
    with pytest.raises(ValueError, match="damp is for a stack of 3 matrices, but there are 2"):
        qr.refactor(stack_of(a)[:2])
    with pytest.raises(ValueError, match=r"\(k, 1\) or \(k, 25\)"):
        qr.refactor(stack_of(a), damp=SCALES)
    assert_each_is_right(qr.solve(b), a, b, SCALES[:, None])


@pytest.mark.parametrize(("method", "rows"), [("qr", 12), ("lu", 8)])
def test_a_stack_of_dense_matrices(device, dtype, rng, method, rows):
    first, b = scattered(rng, rows, 8, dtype).toarray(), random(rng, rows, dtype)
    stack = np.multiply.outer(SCALES, first).astype(dtype)
    analysis = sparse.analyze(first, method=method)
    factors = analysis.factor(stack, device=device)
    assert_each_is_right(factors.solve(b), sp.csr_array(first), b, 0)

    stack[1] += (first == 0) / 10
    with pytest.raises(ValueError, match="outside the pattern"):
        analysis.factor(stack)
    for wrong in (stack[..., 1:], stack[0, 1:], stack[None], first.ravel()):
        with pytest.raises(ValueError, match=rf"dense matrices must have shape \(k, {rows}, 8\)"):
            analysis.factor(wrong)
    factors.refactor(stack)
    assert relative_error(factors.solve(b), np.linalg.pinv(stack) @ b) <= in_eps(1e-13, dtype)
