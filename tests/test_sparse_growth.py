"""The work on a hard matrix, counted in factorizations and solves, does not grow with its size."""

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_checks import convection, relative_error

from cusolvepy import sparse


def band(n):
    return sp.diags_array([1.0, 4, -2], offsets=[-2, 0, 1], shape=(2 * n, n), format="csc")


def each_column_twice(n):
    return sp.hstack([band(n), band(n)]), n


def one_column_many_times(n):
    """Its rows are dense at either size."""
    return band(n)[:, np.r_[:n, np.full(400 + n // 2, 3)]], n


def copies_in_other_units(n):
    return sp.hstack([band(n), 2.0**40 * band(n)]), n


def sums_of_neighbours_in_other_units(n):
    units = sp.diags_array(2.0 ** (np.arange(n - 1) * 7 % 21 - 10))
    return sp.hstack([band(n), (band(n)[:, 1:] + band(n)[:, :-1]) @ units]), n


def blocks_that_hide_a_null_vector(n):
    block = sp.diags_array([1.0, -8], offsets=[0, 1], shape=(26, 25)) @ sp.eye_array(25)
    return sp.kron(sp.eye_array(n // 25), block), n // 25 * 24


def grid_with_repeated_columns(n):
    grid = convection(int(n**0.5))
    return grid[:, np.r_[:4, : grid.shape[1] - 4]], grid.shape[1] - 4


@pytest.mark.parametrize(
    "make",
    [
        each_column_twice,
        one_column_many_times,
        copies_in_other_units,
        sums_of_neighbours_in_other_units,
        blocks_that_hide_a_null_vector,
        grid_with_repeated_columns,
    ],
)
def test_deficient_matrices(device, rng, native_work, make):
    work = []
    for n in (400, 6400):
        a, rank = make(n)
        right = a.T @ rng.standard_normal(a.shape[0])  # which makes it the shortest
        native_work.clear()
        x, _, found = sparse.lstsq(a, a @ right, device=device)
        assert found == rank
        assert relative_error(x, right) < 1e-10
        work.append(dict(native_work))
    assert work[1]["factorizations"] <= work[0]["factorizations"] + 1
    assert work[1]["columns"] <= 2 * work[0]["columns"]


def test_a_shuffled_grid_in_mixed_units(device, rng, native_work):
    """SciPy's matching takes exponential time on these."""
    units = 10 ** rng.uniform(-14, 14, 8100)
    a = sp.csr_array(convection(90) @ sp.diags_array(units))[rng.permutation(8100)]
    assert relative_error(sparse.spsolve(a, a @ (1 / units), device=device) * units, np.ones(8100)) < 1e-11
    assert native_work["factorizations"] <= 2
