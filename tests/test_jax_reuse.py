"""What a JAX program keeps between its solves, and what it lets go."""

import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from checks import random, well_conditioned
from faults import sweep
from gpu_arrays import InterfaceArray
from jax_checks import CompiledError, assert_same, densified, jax, jnp
from sparse_checks import convection
from test_environment import succeeds

import cusolvepy as cs
from cusolvepy import _core
from cusolvepy._autodiff import jax_buffers, jax_shelf

A = convection(3)
B = np.arange(9.0)


def make_loss(**options):
    analysis = cs.sparse.analyze(A, method="lu")
    return lambda values: analysis.factor(values, **options).solve(B).sum()


def reference(values):
    return jnp.linalg.solve(densified(A, values), B).sum()


def held(device):
    gc.collect()
    return _core.live_allocations(), cs.memory_info("cpu" if device.platform == "cpu" else "cuda").used


def test_a_dense_gradient_factors_once(rng, jax_device, monkeypatch):
    made, factor = [], cs.LU._factor
    monkeypatch.setattr(cs.LU, "_factor", lambda *given: made.append(1) or factor(*given))
    a, before = well_conditioned(rng, (9, 9)), held(jax_device)[1]
    jax.jit(cs.solve)(a, B).block_until_ready()
    assert (len(made), held(jax_device)[1]) == (0, before)
    jax.jit(jax.hessian(lambda a: cs.solve(a, B)[0]))(a).block_until_ready()
    assert len(made) == 1


def test_a_loop_keeps_each_of_its_factors_for_the_way_back(jax_device, native_work):
    steps, loss = jax_shelf._FIRST_DEPTH + 3, make_loss()

    def looped(loss):
        return jax.jit(
            jax.grad(lambda values: jax.lax.map(lambda k: loss(values * k), 1.0 + np.arange(steps)).sum())
        )

    step, expected = looped(loss), looped(reference)(A.data)
    for again in (3, 0):
        native_work.clear()
        assert_same(step(A.data), expected)
        assert native_work == {"factorizations": steps + again, "columns": 2 * steps}


def test_one_factorization_serves_a_loop_of_solves(jax_device, native_work):
    analysis = cs.sparse.analyze(A, method="lu")

    def march(values):
        factors = analysis.factor(values)
        return jax.lax.fori_loop(0, 5, lambda _, x: factors.solve(x), B).sum()

    native_work.clear()
    jax.jit(jax.grad(march))(A.data).block_until_ready()
    assert native_work == {"factorizations": 1, "columns": 10}


def test_pullbacks_outlive_their_factors_and_can_be_reordered(jax_device, native_work):
    values = jnp.asarray(A.data * np.array([[1], [2], [3]]))
    expected = jax.jit(jax.vmap(jax.grad(reference)))(values)
    loss = make_loss()
    pulls = jax.jit(jax.vmap(lambda values: jax.vjp(loss, values)[1]))(values)
    pull_all = jax.jit(jax.vmap(lambda pull: pull(1.0)[0]))
    assert_same(pull_all(pulls), expected)
    assert native_work["factorizations"] == 1
    for chosen in (np.s_[::-1], np.s_[:2]):
        assert_same(pull_all(jax.tree.map(lambda leaf: leaf[chosen], pulls)), expected[chosen])  # noqa: B023
    cs.free_memory()
    assert_same(pull_all(pulls), expected)
    assert native_work["factorizations"] == 4


STEPS = {
    "compiled": (lambda loss: jax.jit(jax.grad(loss)), 1000),
    "recomputed": (lambda loss: jax.jit(jax.value_and_grad(jax.checkpoint(loss))), 50),
    "never pulled back": (lambda loss: jax.jit(lambda values: jax.vjp(loss, values)[0]), 50),
    "at once": (jax.grad, 20),
}


@pytest.mark.parametrize("how", STEPS)
def test_memory_stays_flat(jax_device, how):
    cs.free_memory()
    make, count = STEPS[how]
    empty, step, values = held(jax_device)[1], make(make_loss()), jnp.asarray(A.data)
    for _ in range(2 + jax_shelf._FIRST_DEPTH * (how == "never pulled back")):
        jax.block_until_ready(step(values))
    before = held(jax_device)
    for _ in range(count if jax_device.platform == "cpu" else min(count, 100)):  # workers share the GPU
        jax.block_until_ready(step(values))
    assert held(jax_device) == before
    cs.free_memory()
    assert held(jax_device)[1] == empty


def test_factors_go_with_their_program(jax_device):
    before, step = held(jax_device)[1], jax.jit(jax.grad(make_loss()))
    step(A.data).block_until_ready()
    assert held(jax_device)[1] > before
    del step
    assert held(jax_device)[1] == before


def test_threads_share_a_program(jax_device):
    step = jax.jit(jax.grad(make_loss()))
    first = np.asarray(step(A.data))
    with ThreadPoolExecutor(3) as pool:
        for k, gradient in enumerate(
            pool.map(lambda k: step(jax.device_put(2.0**k * A.data, jax_device)), range(30))
        ):
            assert np.array_equal(gradient, first / 4.0**k)


@pytest.mark.process
def test_each_device_solves_its_own_shard():
    succeeds("""
        import jax, numpy as np, cusolvepy as cs

        jax.config.update("jax_num_cpu_devices", 2)
        a, b = np.float32([np.eye(3), 2 * np.eye(3)]), np.ones(3, "f")
        jax.set_mesh(jax.make_mesh((2,), ("items",), devices=jax.devices("cpu")))
        sharded = jax.shard_map(cs.solve, in_specs=(jax.P("items"), jax.P()), out_specs=jax.P("items"))
        for solve in (sharded, cs.solve):
            step = jax.jit(jax.grad(lambda a, b: solve(a, b).sum(), (0, 1)))
            by_a, by_b = map(np.asarray, step(jax.device_put(a, jax.P("items")), b))
            assert (by_a.T == [-1, -0.25]).all() and (by_b == 1.5).all()
    """)


def test_faults(strict):
    with jax.default_device(jax.devices("cpu")[0]):
        step, expected = jax.jit(jax.grad(make_loss(device="cuda"))), jax.jit(jax.grad(reference))(A.data)

        def call():
            try:
                return np.asarray(step(A.data))
            except CompiledError as error:
                for kind in (MemoryError, cs.CUDAError):
                    if f"{kind.__name__}: " in str(error):
                        raise kind from None
                raise

        assert sweep(strict, call, lambda gradient: assert_same(gradient, expected)) > 20


def test_nothing_but_tickets_crosses_the_link(strict, rng, monkeypatch):
    """The callbacks for a GPU, given buffers in the strict backend's memory."""
    moved = []

    def on_strict(callback, result):
        def through_the_host(context, out, *buffers):
            lent = [InterfaceArray.up(np.asarray(buffer)) for buffer in (out, *buffers)]
            for array in lent:
                array.shape, array.dtype = array.values.shape, array.values.dtype
            before = strict.uploaded + strict.downloaded
            callback(SimpleNamespace(stream=1), *lent)
            moved.append(strict.uploaded + strict.downloaded - before)
            np.asarray(out)[...] = lent[0].values

        return buffer_callback(through_the_host, result)

    buffer_callback = jax_buffers.buffer_callback
    monkeypatch.setattr(jax_buffers, "buffer_callback", on_strict)
    monkeypatch.setattr(jax_buffers, "_on_cpu", jax_buffers._on_gpu)
    a = convection(40)
    analysis, b, dense = cs.sparse.analyze(a, method="lu"), random(rng, 1600), well_conditioned(rng, (99, 99))

    def loss(values, dense):
        return analysis.factor(values).solve(b).sum() + cs.solve(dense, b[:99]).sum()

    with jax.default_device(jax.devices("cpu")[0]):
        step = jax.jit(jax.grad(loss, (0, 1)))
        jax.block_until_ready(step(a.data, dense))
        moved.clear()
        gradients = jax.block_until_ready(step(a.data, dense))
    adjoint, entries = cs.sparse.spsolve(a.T, np.ones(1600)), a.tocoo()
    assert_same(gradients[0], -adjoint[entries.row] * cs.sparse.spsolve(a, b)[entries.col])
    assert len(moved) == 6
    assert 0 < sum(moved) < b.nbytes / 4
