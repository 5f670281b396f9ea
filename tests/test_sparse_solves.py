"""The ways through a sparse solve: with Q and without, for any number of columns, and for a bad b."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from figures import assert_at_most
from sparse_checks import (
    assert_backward_stable,
    assert_stationary,
    convection,
    factor_with_or_without_q,
    in_eps,
    relative_error,
    scattered,
    shortest,
)

from cusolvepy import sparse


@pytest.mark.parametrize("kind", ["square", "tall", "wide"])
def test_q_is_kept_only_while_the_conditioning_needs_it(device, dtype, rng, kind):
    """`close` is near the least that does without Q. A and A x are exact in every dtype."""
    easy, close, hard = (1, 2.0**-6, 2.0**-10) if dtype.char in "fF" else (1, 2.0**-15, 2.0**-24)

    def shifted(shift):
        a = grid_laplacian(14, shift) * (1 + 1j if dtype.kind == "c" else 1)
        return sp.block_array({"square": [[a]], "tall": [[a], [a]], "wide": [[a, a]]}[kind]).astype(dtype)

    right = np.tile(rng.integers(-8, 9, 196), 2 if kind == "wide" else 1).astype(dtype)
    sizes = []
    with sparse.qr_factor(shifted(easy), device=device) as qr:
        for shift in (easy, hard, close, hard, easy):
            a, other = shifted(shift), random(rng, qr.shape[0], dtype)
            qr.refactor(a)
            x = qr.solve(a @ right)
            assert_backward_stable(a, x, a @ right)
            condition = (8 + shift) / shift
            assert_at_most("error in x", relative_error(x, right), 4 * np.finfo(dtype).eps * condition)
            assert_stationary(a, qr.solve(other), other)
            sizes.append(qr.nbytes)
    assert sizes[0] == sizes[2] == sizes[4] < sizes[1] == sizes[3]


def test_one_hard_item_keeps_q_for_its_stack(device, rng):
    easy, hard, b = grid_laplacian(14, 1.0), grid_laplacian(14, 2.0**-24), random(rng, 196)
    analysis, sizes = sparse.analyze(easy), []
    for items in ((easy, easy), (easy, hard), (hard, easy), (hard, hard)):
        with analysis.factor([a.data for a in items], device=device) as qr:
            sizes.append(qr.nbytes)
            for a, x in zip(items, qr.solve(b), strict=True):
                assert_backward_stable(a, x, b)
    assert sizes[0] < sizes[1] == sizes[2] == sizes[3]


def wide_fronts(rng, dtype):
    """Two fronts of over 70 columns, which the grid joins."""
    rows = sp.block_diag([sp.coo_array(random(rng, (5, 72), dtype) / 4) for _ in range(2)])
    return sp.vstack([convection(12, dtype), sp.eye_array(144, dtype=dtype), rows])


def many_children(rng, dtype):
    """One column meets 200 others that share nothing else, and one row has 130 entries."""
    leaves = sp.block_diag([sp.coo_array(random(rng, (2, 1), dtype) + 1) for _ in range(200)])
    beside = sp.vstack([sp.eye_array(129), random(rng, (1, 129), dtype) / 4])
    hub = random(rng, (530, 1), dtype) / 4
    return sp.hstack([sp.block_diag([leaves, beside]), hub]).astype(dtype)


@pytest.mark.parametrize("with_q", [False, True])
@pytest.mark.parametrize("make", [wide_fronts, many_children])
def test_each_of_many_columns_is_solved_as_if_alone(device, dtype, rng, native_work, make, with_q):
    """The counts lie on both sides of the groups that the sweeps and the reflections serve."""
    a, bound = make(rng, dtype), in_eps(1e-14, dtype)
    with factor_with_or_without_q(a, with_q, device=device)[1] as qr:
        native_work.clear()
        for trans, op in (("N", a), ("H", a.conj().T)):
            b = random(rng, (op.shape[0], 65), dtype) * 2.0 ** rng.integers(-9, 9, 65).astype(dtype)
            b = np.pad(b, ((0, 2), (0, 0)))
            alone = np.transpose([qr.solve(column, trans) for column in b.T])
            assert relative_error(alone[: op.shape[1]], shortest(op, b[: op.shape[0]])) <= bound
            for count in (1, 3, 4, 9, 33, 65):
                x, expected = qr.solve(b[:, -count:], trans), alone[:, -count:]
                assert (x.shape, x.dtype) == (expected.shape, dtype)
                errors = np.linalg.norm(x - expected, axis=0) / np.linalg.norm(expected, axis=0)
                assert errors.max() <= bound, (trans, count)
    assert native_work["factorizations"] == 0  # so no later rung has made up for a wrong sweep


def assert_bad_sides_are_refused(qr, a, rng, up, down):
    """The last row of a tall A is empty, so that what b has there reaches no unknown."""
    kinds = [np.nan, np.inf, -np.inf] if a.dtype.kind == "f" else [np.nan, complex(1, np.inf)]
    for columns, call in itertools.product([(), (5,)], [qr.solve, lambda b: qr.lstsq(b).x]):
        b = random(rng, (a.shape[0], *columns), a.dtype)
        expected = down(call(up(b)))
        assert relative_error(expected, shortest(a, b)) <= in_eps(1e-14, a.dtype)
        for value, place in itertools.product(kinds, [0, -1]):
            bad = b.copy()
            bad.flat[place] = value
            with pytest.raises(ValueError, match="b must not contain"):
                call(up(bad))
        assert np.array_equal(down(call(up(b))), expected)


def of_shape(rng, shape, dtype):
    a = scattered(rng, *shape, dtype)
    return sp.vstack([a, sp.csr_array((int(shape[0] > shape[1]), shape[1]), dtype=dtype)], format="csr")


@pytest.mark.parametrize("shape", [(40, 40), (60, 35), (35, 60)], ids=str)
def test_a_b_that_is_not_finite_is_refused(device, dtype, rng, shape):
    a = of_shape(rng, shape, dtype)
    with sparse.qr_factor(a, device=device) as qr:
        assert_bad_sides_are_refused(qr, a, rng, np.asarray, np.asarray)


@pytest.mark.parametrize(("shape", "kind"), [((40, 40), "d"), ((60, 35), "f"), ((35, 60), "D")], ids=str)
def test_a_gpu_b_that_is_not_finite_is_refused(library, rng, shape, kind):
    a = of_shape(rng, shape, kind)
    with sparse.qr_factor(a, device="cuda") as qr:
        assert_bad_sides_are_refused(qr, a, rng, library.up, library.down)


@pytest.mark.parametrize("case", ["with Q", "damped tall", "damped wide", "deficient", "no columns", "stack"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_no_other_kind_of_problem_lets_such_a_b_through(device, rng, case, value):
    tall = of_shape(rng, (30, 20), np.float64)
    a = {
        "with Q": grid_laplacian(4, 2.0**-24),
        "damped wide": tall.T.tocsr(),
        "deficient": grid_laplacian(4),
        "no columns": sp.csr_array((3, 0)),
    }.get(case, tall)
    values, damp = [a.data, 2 * a.data] if case == "stack" else a, 0.5 if "damped" in case else None
    with sparse.analyze(a).factor(values, damp=damp, device=device) as qr:
        for call, rows in (
            (qr.solve, a.shape[0]),
            (qr.lstsq, a.shape[0]),
            (lambda b: qr.solve(b, "T"), a.shape[1]),
        ):
            for row in range(rows):
                with pytest.raises(ValueError, match="b must not contain"):
                    call(np.where(np.arange(rows) == row, value, 1))
