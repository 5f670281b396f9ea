"""Dense solves under JAX's transformations."""

from functools import partial

import numpy as np
import pytest
from checks import random, well_conditioned
from jax_checks import CompiledError, assert_same, assert_same_derivatives, check_grads, jax, jnp

import cusolvepy as cs

pytestmark = pytest.mark.usefixtures("jax_device")
SINGULAR = {"exactly": np.ones((3, 3)), "to rounding": np.arange(1, 10).reshape(3, 3) / 10}


@pytest.mark.parametrize("kind", [float, complex])
def test_gradients(rng, kind):
    a, b = well_conditioned(rng, (2, 4, 4), kind), random(rng, (4, 3), kind)
    check_grads(jax.jit(cs.solve), (a, b), order=2)


def test_every_dtype(rng, dtype, jax_device):
    a, b = well_conditioned(rng, (5, 5), dtype), random(rng, 5, dtype)
    assert_same_derivatives(cs.solve, jnp.linalg.solve, a, b)
    assert jax.jit(cs.solve)(a, b).device == jax_device


def test_without_compiling(rng, jax_device):
    a, b = jnp.asarray(well_conditioned(rng, (5, 5))), random(rng, 5)
    gradient = jax.grad(lambda a: cs.solve(a, b).sum())(a)
    assert gradient.device == jax_device
    assert_same(gradient, -np.outer(np.linalg.solve(a.T, np.ones(5)), np.linalg.solve(a, b)))
    with pytest.raises(cs.SingularMatrixError):
        jax.grad(lambda a: cs.solve(a, b).sum())(0 * a)


def test_shapes_dtypes_and_options_are_those_of_the_plain_call(rng):
    a, z = well_conditioned(rng, (2, 1, 3, 3)), random(rng, (3, 3), complex) + 4 * np.eye(3)
    cases = [
        (a, random(rng, (4, 1, 5, 3, 2), complex), {"transposed": True}),
        (a.astype("f"), random(rng, (2, 4, 3)), {"vector": True, "algorithm": "cusolver"}),
        (np.diag([1, 2, 4]), np.ones(3, bool), {}),
        (np.array(2.0), np.arange(3.0), {}),
        (np.array([2.0]), np.array(3.0), {}),
        (np.zeros((0, 3, 3)), np.ones(3), {}),
        (np.zeros((0, 0)), np.ones((0, 2)), {}),
        *((z, z[0], {"assume_a": kind}) for kind in ("diagonal", "tridiagonal", "upper triangular", "sym")),
        *((z, z[0], {"assume_a": kind, "lower": True, "transposed": True}) for kind in ("her", "pos")),
    ]
    found = jax.jit(
        lambda given: [cs.solve(*pair, **case[2]) for pair, case in zip(given, cases, strict=True)]
    )
    assert_same(found([case[:2] for case in cases]), [cs.solve(a, b, **options) for a, b, options in cases])


def test_gradients_reach_the_entries_that_are_read(rng):
    a, b = random(rng, (3, 3), complex) + 4 * np.eye(3), random(rng, 3)
    check_grads(jax.jit(partial(cs.solve, assume_a="her", lower=True, transposed=True)), (a, b), order=1)


@pytest.mark.parametrize("assume_a", ["pos", "lower triangular"])
def test_structure_spares_the_lu(rng, monkeypatch, assume_a):
    a, b = random(rng, (3, 3), complex) + 4 * np.eye(3), random(rng, 3)
    monkeypatch.delattr(cs.LU, "_factor")
    check_grads(jax.jit(partial(cs.solve, assume_a=assume_a)), (a, b), order=1, modes=["rev"])


def test_mapping(rng):
    a, b = well_conditioned(rng, (2, 3, 4, 4)), random(rng, (2, 4, 3))

    def mapped(solve, a, b):
        both = jax.vmap(jax.vmap(solve, (0, 1)))(a, b)
        sides = jax.vmap(jax.vmap(solve, (0, None)), (None, 1), 1)(a[0], b[0])
        inner = jax.vmap(jax.grad(lambda a: solve(a, b[0])[0, 0] ** 2))(a[1])
        return jnp.concatenate([both.ravel(), sides.ravel(), inner.ravel()])

    assert_same_derivatives(partial(mapped, cs.solve), partial(mapped, jnp.linalg.solve), a, b)


@pytest.mark.parametrize("how", SINGULAR)
def test_a_singular_matrix_raises(how):
    solve, b = jax.jit(cs.solve), np.ones(3)
    for call in (solve, jax.jit(jax.grad(lambda a, b: cs.solve(a, b).sum()))):
        with pytest.raises(CompiledError, match="SingularMatrixError: the matrix is singular"):
            call(SINGULAR[how], b).block_until_ready()
    assert_same(solve(2 * np.eye(3), b), b / 2)


def test_nan_where_it_is_asked_for():
    a, b = np.stack([2 * np.eye(3), *SINGULAR.values(), np.diag([1, np.inf, 1])]), np.ones(3)
    step = jax.value_and_grad(lambda a: cs.solve(a, b, on_singular="nan").sum())
    values, gradients = map(np.asarray, jax.jit(jax.vmap(step))(a))
    assert_same((values[0], gradients[0]), (1.5, np.full((3, 3), -0.25)))
    assert np.isnan(values[1:]).all()
    assert np.isnan(gradients[1:]).all()


def test_a_badly_scaled_matrix_is_not_singular(rng):
    a, units = well_conditioned(rng, (4, 4)), 1e30 ** np.arange(4)

    def scaled(a, b):
        return cs.solve(units[:, None] * a, units * b)

    assert_same_derivatives(scaled, jnp.linalg.solve, a, random(rng, 4))


def test_input_that_is_not_finite():
    a, b = np.eye(2), np.array([[1, 2], [np.nan, 3]])
    for name, given in (("a", (b, a)), ("b", (a, b))):
        with pytest.raises(CompiledError, match=f"{name} must not contain infs or NaNs"):
            jax.jit(cs.solve)(*given).block_until_ready()
    unchecked = jax.jit(jax.vmap(partial(cs.solve, check_finite=False), (None, 0)))
    np.testing.assert_array_equal(unchecked(a, b), [[1, 2], [np.nan, np.nan]])
    pulled = jax.jit(lambda b: jax.vjp(partial(cs.solve, a), a)[1](b)[0])(b)
    np.testing.assert_array_equal(pulled, [[np.nan, 2], [np.nan, 3]])


def test_factors_from_outside(rng, jax_device):
    a, b = well_conditioned(rng, (2, 2, 3, 3), complex), random(rng, (3, 2))
    with cs.lu_factor(jnp.asarray(a)) as factors:
        x, pull = jax.vjp(jax.jit(lambda b: cs.lu_solve(factors, b, "H")), b)
    assert_same(x, np.linalg.solve(a.conj().swapaxes(-1, -2), b))
    assert_same(pull(x), (np.linalg.solve(a.conj(), x).real.sum(axis=(0, 1)),))


def test_cholesky_factors_from_outside(rng):
    a, b = jnp.array([[2, 1j], [-1j, 3]]), random(rng, 2, complex)
    assert_same_derivatives(partial(cs.cho_solve, cs.cho_factor(a)), partial(jnp.linalg.solve, a), b)


def test_single_precision_by_default():
    with jax.enable_x64(False):
        x = jax.jit(lambda b: cs.solve(np.diag([2, 4]), b))(jnp.ones(2, jnp.bfloat16))
    assert_same(x, np.float32([0.5, 0.25]))


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "text"),
    [
        ((2, 3), (2,), {}, ValueError, "a must be square"),
        ((3, 3), (2,), {}, ValueError, "has 3 equations"),
        ((4, 3, 3), (4, 3), {}, ValueError, "pass vector=True"),
        ((4, 3, 3), (2, 3, 1), {}, ValueError, "does not broadcast"),
        ((3, 3), (3,), {"on_singular": "warn"}, ValueError, "on_singular must be"),
        ((3, 3), (3,), {"assume_a": "round"}, ValueError, "assume_a must be"),
        ((3, 3), (3,), {"colour": 1}, TypeError, "colour"),
    ],
)
def test_bad_arguments_are_refused_while_tracing(a, b, options, error, text):
    with pytest.raises(error, match=text):
        jax.eval_shape(partial(cs.solve, **options), np.ones(a), np.ones(b))


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "lu", "lu_factor", "cholesky", "cho_factor"])
def test_other_calls_refuse(name):
    with pytest.raises(TypeError, match="a is being traced by JAX"):
        jax.eval_shape(getattr(cs, name), np.eye(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: cs.lstsq(a, b),
        lambda a, b: cs.lu_solve((a, np.arange(2)), b),
        lambda a, b: cs.cho_solve((a, True), b),
    ],
    ids=["lstsq", "lu_solve", "cho_solve"],
)
def test_other_solves_refuse(call):
    a, b = np.eye(2), np.ones(2)
    for partly, traced in ((partial(call, a), b), (partial(call, b=b), a)):
        with pytest.raises(TypeError, match="is being traced by JAX"):
            jax.eval_shape(partly, traced)
