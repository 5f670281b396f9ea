"""Against exact arithmetic: right and quiet where the data determine the answer, and never silently wrong."""

import warnings

import exact
import numpy as np
import pytest

import cusolvepy as cs
from cusolvepy import sparse

PROBLEMS = {"cpu": 150, "strict": 20, "cuda": 150}  # of each kind and dtype
WRONG = 1e-3
# The data determine an answer that their rounding moves by no more than this.
DETERMINED = {np.dtype("f"): 1e-4, np.dtype("d"): 1e-6}


def lstsq(problem, device):
    x, _, rank = sparse.lstsq(problem.a, problem.b, damp=problem.damp, device=device)
    return x, rank


def for_regular(solve):
    return lambda problem, device: (solve(problem.a, problem.b, device=device), len(problem.a))


CALLS = {
    **{kind: (kind, lstsq) for kind in exact.KINDS},
    "spsolve": ("square", for_regular(sparse.spsolve)),
    "solve": ("square", for_regular(cs.solve)),
}


def is_in_range(right, dtype):
    sizes = abs(right.astype(float))[right != 0]
    return ((np.finfo(dtype).tiny <= sizes) & (sizes <= np.finfo(dtype).max / 4)).all()


def outcome(call, problem, device):
    """The solution and the rank, or nothing if there was a warning or an error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = call(problem, device)
        except cs.SingularMatrixError:
            return None
    return None if caught else found


@pytest.mark.parametrize("name", CALLS)
def test_problems_in_wild_units(device, backend, dtype, name):
    (kind, call), parts, determined = CALLS[name], 1 + (dtype.kind == "c"), 0
    for seed in range(PROBLEMS[backend]):
        rng = np.random.default_rng([seed, exact.KINDS.index(kind)])
        problem = exact.draw(rng, kind, dtype, 7 if parts == 1 else 4)
        a, b = problem.exact()
        right, rank = exact.shortest(a, b), len(exact.reduce_rows(a)[1]) // parts
        if not is_in_range(right, dtype) or (call is not lstsq and rank < len(problem.a)):
            continue
        found = outcome(call, problem, device)
        errors = problem.error(found[0], right) if found else None
        if found and found[1] == rank and (errors <= WRONG).all():
            determined += 1
            continue
        sensitivity = problem.sensitivity(right, rng).max()
        assert sensitivity > DETERMINED[np.finfo(dtype).dtype], (
            f"seed {seed}: {found}, with errors of {errors}"
        )
        assert not found or errors[0] <= WRONG, f"seed {seed} is silently wrong"
    assert determined >= 0.85 * PROBLEMS[backend]
