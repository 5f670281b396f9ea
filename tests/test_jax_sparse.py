"""Sparse solves under JAX's transformations."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from checks import random, transposed
from jax_checks import (
    BCOO,
    BCSR,
    CompiledError,
    assert_same,
    assert_same_derivatives,
    check_grads,
    densified,
    jax,
    jnp,
)
from sparse_checks import convection, scattered
from square_checks import chain, definite

import cusolvepy as cs
from cusolvepy import sparse
from cusolvepy._autodiff import jax_patterns

pytestmark = pytest.mark.usefixtures("jax_device")
real_and_complex = pytest.mark.parametrize("kind", [float, complex])


def by_analysis(a, *options, factoring=None, **analysing):
    analysis = sparse.analyze(a, **analysing)
    return lambda values, b: analysis.factor(values, **factoring or {}).solve(b, *options)


def factored_on(jax_device):
    return sparse.factor(A, device="cpu" if jax_device.platform == "cpu" else "cuda")


def by_jax(a, trans=0):
    return lambda values, b: jnp.linalg.solve(transposed(densified(a, values), trans), b)


@real_and_complex
def test_gradients(rng, kind):
    a = convection(3, kind)
    check_grads(jax.jit(by_analysis(a, method="lu")), (a.data, random(rng, 9, kind)), order=2)


@real_and_complex
def test_gradients_of_spsolve(rng, kind):
    a = convection(3, kind)
    solve = jax.jit(lambda values, b: sparse.spsolve(BCSR((values, a.indices, a.indptr), shape=a.shape), b))
    check_grads(solve, (a.data, random(rng, (9, 2), kind)), order=1)


@real_and_complex
@pytest.mark.parametrize("shape", [(7, 4), (4, 7)], ids=["tall", "wide"])
def test_gradients_of_least_squares(rng, kind, shape):
    a = scattered(rng, *shape, kind)
    check_grads(jax.jit(by_analysis(a)), (a.data, random(rng, shape[0], kind)), order=1)


@pytest.mark.parametrize(
    ("method", "triangle", "hermitian", "kind"),
    [
        ("cholesky", "lower", None, float),
        ("ldl", "upper", False, complex),
        ("cholesky", "upper", None, complex),
    ],
)
def test_gradients_reach_both_halves_through_a_triangle(rng, method, triangle, hermitian, kind):
    a = definite(rng, 6, kind).tocoo()
    solve = by_analysis(a, "T", method=method, triangle=triangle, hermitian=hermitian)

    def on_real_diagonal(values, b):
        return solve(jnp.where(a.row == a.col, values.real, values), b)

    check_grads(jax.jit(on_real_diagonal), (a.data, random(rng, 6, kind)), order=1)


@pytest.mark.parametrize(
    ("method", "trans", "kinds"),
    [("cholesky", 0, "ff"), ("ldl", 1, "FF"), ("auto", 2, "Dd"), ("qr", 1, "dD"), ("lu", 0, "fd")],
)
def test_methods_dtypes_and_stacks(rng, method, trans, kinds):
    a = definite(rng, 6, kinds[0]).tocsc()
    values, b = np.stack([a.data, 2 * a.data]), random(rng, (3, 1, 6, 2), kinds[1])
    assert_same_derivatives(by_analysis(a, trans, method=method), by_jax(a, trans), values, b, eps=1000)


def test_mapping_and_hessians(rng):
    a = convection(2)
    values, b = a.data * rng.uniform(1, 1.2, (3, a.nnz)), random(rng, (3, 4))

    def mapped(solve, values, b):
        each = (
            jax.vmap(solve, axes)(values if axes[0] == 0 else values[0], b) for axes in ((0, 0), (None, 0))
        )
        return *each, jax.vmap(jax.hessian(lambda values: solve(values, b[0])[0]))(values)

    both = jax.jit(
        lambda *given: [mapped(solve, *given) for solve in (by_analysis(a, method="lu"), by_jax(a))]
    )
    assert_same(*both(values, b))


def test_matrices_as_arguments(rng, native_work):
    """With duplicates and padding. Two patterns of one size share a compiled function."""
    jax_patterns._by_pattern.cache_clear()
    indices = np.array([[0, 0], [2, 2], [1, 1], [0, 1], [1, 1], [3, 3]])
    values, b = np.array([2.0, 3, 1, 1, 4, 9]), random(rng, 3)
    first, second = (BCOO((values, own), shape=(3, 3)) for own in (indices, indices[:, ::-1]))

    def gradient(solve, A):
        return jax.grad(lambda values: solve(BCOO((values, A.indices), shape=A.shape), b)[0])(A.data)

    both = jax.jit(
        lambda A: [
            gradient(solve, A) for solve in (sparse.spsolve, lambda A, b: jnp.linalg.solve(A.todense(), b))
        ]
    )
    for A in (first, second, first, second):
        assert_same(*both(A))
    assert native_work == {"analyses": 2, "factorizations": 4, "columns": 8}


def test_an_analysis_of_a_padded_matrix(rng):
    indices, values = np.array([[1, 1], [2, 2], [0, 0], [0, 1], [1, 1]]), np.array([2.0, 9, 3, 1, 4])

    def by_jax(values, b):
        return jnp.linalg.solve(BCOO((values, indices), shape=(2, 2)).todense(), b)

    ours = by_analysis(BCOO((values, indices), shape=(2, 2)), method="lu")
    assert_same_derivatives(ours, by_jax, values, random(rng, 2))


def test_the_functions_that_factor(rng):
    a, b = definite(rng, 5), random(rng, 5)
    makers = sparse.factor, sparse.cho_factor, sparse.lu_factor, sparse.qr_factor

    @jax.jit
    def solutions(A, b):
        with sparse.ldl_factor(A, triangle="lower", ordering=np.arange(5)) as factors:
            assert (factors.shape, factors.dtype) == ((5, 5), float)
            first = factors.solve(b)
        return first, sparse.factorized(A)(b), sparse.spsolve(a, b), *(make(A).solve(b) for make in makers)

    assert_same(solutions(BCSR.from_scipy_sparse(a), b), [np.linalg.solve(a.toarray(), b)] * 7)


@pytest.mark.parametrize("compile", [jax.jit, lambda function: function], ids=["compiled", "at once"])
def test_refactor(rng, native_work, compile):
    a, b = convection(3), jnp.asarray(random(rng, 9))
    factors = sparse.analyze(a, method="lu").factor(jnp.asarray(a.data))

    def loss(values):
        factors.refactor(values)
        return factors.solve(b).sum()

    native_work.clear()
    step, inverse, entries = compile(jax.grad(loss)), np.linalg.inv(a.toarray()), a.tocoo()
    for scale in (1, 2):
        expected = -inverse.sum(axis=0)[entries.row] * (inverse @ b)[entries.col] / scale**2
        assert_same(step(jnp.asarray(scale * a.data)), expected)
    assert native_work == {"factorizations": 2, "columns": 4}
    with pytest.raises(ValueError, match="transformation that has ended"):
        factors.solve(b)
    factors.refactor(jnp.asarray(a.data))
    assert_same(factors.solve(b), inverse @ b)


def test_factors_from_outside(rng):
    a, b = convection(3), random(rng, 9)
    factors = sparse.analyze(a, method="lu").factor(jnp.asarray(a.data))
    solve = jax.jit(lambda b: factors.solve(b, "T"))
    x, pull = jax.vjp(solve, b)
    assert_same(x, np.linalg.solve(a.T.toarray(), b))
    factors.refactor(jnp.asarray(2 * a.data))
    assert_same(pull(b), (np.linalg.solve(a.toarray(), b),))
    with pytest.raises(CompiledError, match="traced before its factor object was refactored"):
        solve(b).block_until_ready()


def test_singular_matrices():
    a, b = chain(4).tocsr(), np.ones(4)
    free = a.data - np.isin(np.arange(a.nnz), [0, a.nnz - 1])
    solve = jax.jit(by_analysis(a, method="auto"))
    with pytest.raises(CompiledError, match="SingularMatrixError: the matrix is singular"):
        solve(free, b).block_until_ready()
    assert_same(solve(a.data, b), np.array([2.0, 3, 3, 2]))

    lenient = by_analysis(a, method="auto", factoring={"on_singular": "nan"})
    step = jax.jit(jax.vmap(jax.value_and_grad(lambda values: lenient(values, lenient(values, b)).sum())))
    for part in step(np.stack([a.data, free, a.data * np.nan])):
        assert np.isfinite(part[0]).all()
        assert np.isnan(part[1:]).all()


A = sp.csr_array(np.array([[2.0, 1], [1, 2]]))
INDICES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def matrix(values, shape=(2, 2)):
    return BCOO((values, INDICES), shape=shape)


def refactored(values):
    factors = sparse.factor(A)
    factors.refactor(values)
    return factors


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda v: sparse.analyze(A).factor(v[:3]), ValueError, "has 4 stored entries"),
        (lambda v: sparse.analyze(A).factor(v[None, None]), ValueError, r"must have shape \(nnz,\)"),
        (lambda v: sparse.analyze(A.tolil()).factor(v), ValueError, "plain array of values needs"),
        (lambda v: sparse.analyze(A).factor(matrix(v)), TypeError, "must be a plain array"),
        (lambda v: sparse.analyze(A).factor(v, damp=1), TypeError, "with damp"),
        (lambda v: sparse.analyze(A).factor(A.data, damp=v[0]), TypeError, "with damp"),
        (lambda v: sparse.analyze(A).factor(v).solve(v), ValueError, "has 2 equations"),
        (lambda v: sparse.analyze(A).factor(v).rank, AttributeError, "JAX traces"),
        (lambda v: sparse.ldl_factor(matrix(1j * v), triangle="lower"), ValueError, "needs hermitian="),
        (lambda v: sparse.spsolve(matrix(v, (3, 2)), v[:3]), ValueError, "must be square"),
        (lambda v: sparse.spsolve(matrix(v), v), ValueError, "b has shape"),
        (lambda v: sparse.spsolve(v.reshape(2, 2), v[:2]), TypeError, "A is being traced by JAX"),
        (lambda v: sparse.factor(v.reshape(2, 2)), TypeError, "A is being traced by JAX"),
        (lambda v: sparse.analyze(matrix(v)), TypeError, "traced by JAX"),
        (lambda v: sparse.lstsq(matrix(v), np.ones(2)), TypeError, "traced by JAX"),
        (lambda v: sparse.lstsq(A, v[:2]), TypeError, "b is being traced by JAX"),
        (lambda v: sparse.qr_factor(A).lstsq(v[:2]), TypeError, "b is being traced by JAX"),
        (lambda v: sparse.cho_factor(A).solve_L(v[:2]), TypeError, "b is being traced by JAX"),
        (lambda v: sparse.csrlsvqr(matrix(v), np.ones(2)), TypeError, "traced by JAX"),
        (lambda v: refactored(v).slogdet(), TypeError, "JAX traces"),
        (lambda v: refactored(v).inv_diagonal(), TypeError, "JAX traces"),
        (lambda v: pickle.dumps(refactored(v)), TypeError, "JAX traces"),
        (
            lambda v: jax.vmap(lambda i: sparse.spsolve(BCOO((v, i), shape=(2, 2)), v[:2]))(INDICES[None]),
            ValueError,
            "share their indices",
        ),
    ],
)
def test_refusals(call, error, text):
    with pytest.raises(error, match=text):
        jax.eval_shape(call, A.data)


@pytest.mark.parametrize("later", [jax.grad, lambda total: lambda b: jax.jvp(total, (b,), (b,))[1]])
def test_a_derivative_that_needs_no_x_notices_a_refactor(jax_device, later):
    factors, b = factored_on(jax_device), np.ones(2)
    slope = jax.jit(later(lambda b: factors.solve(b).sum()))
    assert_same(slope(b).sum(), np.array(2 / 3))
    factors.refactor(2 * A)
    with pytest.raises(CompiledError, match="traced before its factor object was refactored"):
        slope(b).block_until_ready()


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_mapped_branch_that_is_not_taken_is_not_singular(is_dense):
    def slopes(solve):
        def total(values, is_taken):
            return jax.lax.cond(is_taken, lambda own: solve(own, np.ones(2)).sum(), jnp.sum, values)

        return jax.jit(jax.vmap(jax.grad(total)))

    dense, stack = lambda values, b: cs.solve(densified(A, values), b), A.data * np.arange(1, 4)[:, None]
    ours, theirs = slopes(dense if is_dense else by_analysis(A, method="lu")), slopes(by_jax(A))
    for taken in np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 1]], bool):
        assert_same(ours(stack, taken), theirs(stack, taken))


@pytest.mark.parametrize("kind", [BCOO, BCSR])
def test_a_constant_matrix_is_read_while_tracing(kind):
    constant, b = kind.from_scipy_sparse(A), jnp.ones(2)

    def solutions(values, traced):
        factors = sparse.factor(constant)
        factors.refactor(constant)
        analysis = sparse.analyze(constant, method="lu")
        return factors.solve(traced), analysis.factor(values).solve(b), sparse.spsolve(constant, b)

    assert_same(jax.jit(solutions)(A.data, b), [np.full(2, 1 / 3)] * 3)


def test_a_refactor_is_noticed_after_the_factors_are_closed(jax_device):
    with factored_on(jax_device) as factors:
        solve = jax.jit(factors.solve)
        assert_same(solve(np.ones(2)), np.full(2, 1 / 3))
        factors.refactor(2 * A)
    with pytest.raises(CompiledError, match="traced before its factor object was refactored"):
        solve(np.ones(2)).block_until_ready()
