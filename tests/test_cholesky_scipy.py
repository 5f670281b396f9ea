"""SciPy's own tests of cholesky, cho_factor and cho_solve, run against ours.

Two differences of docs/migrating.md apply: inputs are never overwritten, and errors are worded otherwise.
"""

from functools import partial
from types import SimpleNamespace

import pytest
from scipy_suite import their_tests

import cusolvepy as cs

theirs, their_stacks = their_tests("test_decomp_cholesky"), their_tests("test_batch")

WORDING = {
    "Expected a square matrix": "must be (square|a matrix)",
    "Expected a square matrix or batch": "must be (square|a matrix)",
    "Internal potrf return info": "not positive definite",
}


@pytest.fixture(autouse=True)
def ours(device, monkeypatch):
    calls = {
        name: partial(getattr(cs, name), device=device) for name in ("cholesky", "cho_factor", "cho_solve")
    }
    for name, call in calls.items():
        call.__name__ = name
        monkeypatch.setattr(theirs, name, call)
    monkeypatch.setattr(their_stacks, "linalg", SimpleNamespace(**calls))
    reworded = SimpleNamespace(raises=lambda kind, match: pytest.raises(kind, match=WORDING[match]))
    monkeypatch.setattr(theirs, "pytest", reworded)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("option", [{}, {"overwrite_a": False}])
def test_inputs_are_kept(option, order):
    """Their other cases demand that the input be overwritten."""
    for kind in (int, float):
        theirs.TestCholesky().test_overwrite_args(option, kind, order)
        theirs.TestChoFactor().test_overwrite_args(option, kind, order, True)


class TestCholesky(theirs.TestCholesky):
    test_overwrite_args = test_overwrite_cleaning = None
    test_int_overflow = None  # it needs 35 GB


class TestChoFactor(theirs.TestChoFactor):
    test_overwrite_args = None


class TestOverwrite(theirs.TestOverwrite):
    test_cholesky_banded = test_cho_solve_banded = None


class TestStacks:
    batch_test = their_stacks.TestBatch.batch_test
    test_cho_solve = their_stacks.TestBatch.test_cho_solve

    @pytest.mark.parametrize(("name", "results"), [("cholesky", 1), ("cho_factor", 2)])
    def test_factors(self, name, results, dtype):
        call = getattr(their_stacks.linalg, name)
        their_stacks.TestBatch.test_ldl_cholesky(self, (call, results), dtype)
