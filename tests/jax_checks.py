"""What the tests of JAX's transformations share. Importing it skips a module where JAX is missing."""

import numpy as np
import pytest
from checks import random

jax = pytest.importorskip("jax")
jax.config.update("jax_enable_x64", True)

from jax.experimental.sparse import BCOO, BCSR  # noqa: E402, F401
from jax.test_util import check_grads  # noqa: E402, F401

jnp = jax.numpy
# What JAX makes of an exception in compiled code depends on how it dispatched the call.
CompiledError = jax.errors.JaxRuntimeError, ValueError


def derivatives(function, *arguments):
    """The value, a tangent and the cotangents, in directions that depend on the shapes alone."""
    rng = np.random.default_rng(0)
    value, tangent = jax.jvp(function, arguments, tuple(random(rng, x.shape, x.dtype) for x in arguments))
    return value, tangent, *jax.vjp(function, *arguments)[1](random(rng, value.shape, value.dtype))


def assert_same(actual, expected, eps=200):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert abs(ours - theirs).max(initial=0) <= eps * np.finfo(ours.dtype).eps * abs(theirs).max(
            initial=0
        )


def assert_same_derivatives(ours, theirs, *arguments, eps=200):
    """In one compiled program, since compiling is what takes the time."""
    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda *given: (derivatives(ours, *given), derivatives(theirs, *given)))
        assert_same(*both(*arguments), eps)


def densified(a, values):
    """The SciPy matrix with other values, as a dense array of JAX's."""
    entries = a.tocoo()
    return (
        jnp.zeros((*values.shape[:-1], *a.shape), values.dtype).at[..., entries.row, entries.col].add(values)
    )
