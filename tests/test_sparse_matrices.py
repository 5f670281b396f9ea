"""Sparse solves on the public test matrices that CUSOLVEPY_MATRICES names, against their index and NumPy."""

import csv
import functools
import os
from pathlib import Path

import numpy as np
import pytest
from checks import random
from figures import assert_at_most
from sparse_checks import DOUBLE_EPS, assert_backward_stable, assert_stationary, relative_error
from square_checks import assert_meets_each_equation

import cusolvepy as cs
from cusolvepy import sparse

pytestmark = pytest.mark.slow

# The GFLOP that each backend is given. The strict one repeats the CPU's arithmetic.
MOST_GFLOP = {"cpu": 10, "strict": 0.5, "cuda": np.inf}
DENSE_ELEMENTS = 2_000_000


def read_index():
    path = Path(os.environ.get("CUSOLVEPY_MATRICES", ""), "INDEX.tsv")
    if not path.is_file():
        return {}
    return {row["name"]: row for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t")}


INDEX = read_index()


def shape_of(name):
    return int(INDEX[name]["rows"]), int(INDEX[name]["cols"])


def rank_of(name):
    """Where the index has none it is full, but for the 13 redundant constraints of Netlib's dfl001."""
    return int(INDEX[name]["rank"] or min(shape_of(name)) - 13 * (name == "lp_dfl001"))


def is_deficient(name):
    return rank_of(name) < min(shape_of(name))


def fits_densely(name):
    return np.prod(shape_of(name)) <= DENSE_ELEMENTS


SQUARE = [name for name in INDEX if len(set(shape_of(name))) == 1]


@pytest.fixture
def matrix(real_matrix, name, backend):
    if float(INDEX[name]["gflop"]) > MOST_GFLOP[backend]:
        pytest.skip(f"too much work for the {backend} backend")
    return real_matrix(name) * 1.0


@pytest.mark.parametrize("name", SQUARE)
def test_square_systems(device, matrix, name, rng):
    n = matrix.shape[0]
    b = np.column_stack([random(rng, n, matrix.dtype), matrix @ rng.standard_normal(n)])
    with sparse.qr_factor(matrix, device=device) as qr:
        if is_deficient(name):
            with pytest.raises(cs.SingularMatrixError):
                qr.solve(b)
        else:
            assert_backward_stable(matrix, qr.solve(b), b)
            assert_backward_stable(matrix.conj().T, qr.solve(b, "H"), b)
        assert qr.rank == rank_of(name)


@pytest.mark.parametrize("name", SQUARE)
def test_square_systems_by_elimination(device, matrix, name, rng):
    n = matrix.shape[0]
    b = np.column_stack([random(rng, n, matrix.dtype), matrix @ rng.standard_normal(n)])
    with sparse.factor(matrix, device=device) as factors:
        if is_deficient(name):
            with pytest.raises(cs.SingularMatrixError):
                factors.solve(b)
        else:
            assert_meets_each_equation(matrix, factors.solve(b), b)
            assert_meets_each_equation(matrix.conj().T, factors.solve(b, "H"), b)
        assert factors.method != "qr"


@pytest.mark.parametrize("name", [name for name in INDEX if name not in SQUARE])
def test_least_squares(device, matrix, name, rng):
    b = random(rng, matrix.shape[0])
    x, residual_norm, rank = sparse.lstsq(matrix, b, device=device)
    assert_stationary(matrix, x, b)
    assert residual_norm == pytest.approx(np.linalg.norm(b - matrix @ x), abs=1e-9)
    assert rank == rank_of(name)
    if fits_densely(name) and not is_deficient(name):
        expected, _, _, values = np.linalg.lstsq(matrix.toarray(), b)
        condition = values[0] / values[-1]
        sensitivity = condition * (1 + condition * residual_norm / (values[0] * np.linalg.norm(expected)))
        assert_at_most("error in x", relative_error(x, expected), 10 * DOUBLE_EPS * sensitivity)


@pytest.mark.parametrize("name", [name for name in INDEX if float(INDEX[name]["cond2"] or "inf") < 1500])
def test_single_precision(device, matrix, name, rng):
    a = matrix.astype(np.complex64 if matrix.dtype.kind == "c" else np.float32)
    b = random(rng, a.shape[0], a.dtype)
    x, _, rank = sparse.lstsq(a, b, device=device)
    assert (x.dtype, rank) == (a.dtype, min(a.shape))
    (assert_backward_stable if name in SQUARE else assert_stationary)(a, x, b)


@pytest.mark.parametrize("name", [name for name in INDEX if name not in SQUARE])
def test_basic_solutions_of_the_wide_form(device, matrix, name, rng):
    a = matrix if matrix.shape[0] < matrix.shape[1] else matrix.T
    b = np.column_stack([random(rng, a.shape[0]), a @ random(rng, a.shape[1])])
    best = sparse.lstsq(a, b, device=device)
    for column, least in zip(b.T, best.residual_norm, strict=True):
        x, residual_norm, rank = sparse.lstsq(a, column, min_norm=False, device=device)
        assert_stationary(a, x, column)
        assert rank == best.rank == rank_of(name)
        found = [residual_norm, np.linalg.norm(column - a @ x)]
        assert found == pytest.approx([least] * 2, abs=1e-10 * np.linalg.norm(column))


@functools.cache
def pseudoinverse(read, name):
    return np.linalg.pinv(read(name).toarray(), 1e-11)


@pytest.mark.parametrize("name", [name for name in INDEX if is_deficient(name) and fits_densely(name)])
@pytest.mark.parametrize("transpose", [False, True])
def test_rank_deficient_matrices_under_many_orderings(
    device, backend, real_matrix, matrix, name, transpose, rng
):
    a, inverse = matrix, pseudoinverse(real_matrix, name)
    if transpose:
        a, inverse = a.T, inverse.T
    b = random(rng, a.shape[0])
    expected = inverse @ b
    least = np.linalg.norm(b - a @ expected)
    shuffles = [rng.permutation(min(a.shape)) for _ in range(1 if backend == "strict" else 10)]
    for ordering in ["auto", "amd", "nd", "natural", *shuffles]:
        with sparse.qr_factor(a, ordering=ordering, device=device) as qr:
            for min_norm in (False, True):
                x, residual_norm, rank = qr.lstsq(b, min_norm=min_norm)
                assert rank == rank_of(name)
                for found in (residual_norm, np.linalg.norm(b - a @ x)):
                    assert_at_most("error in the residual norm", abs(found / least - 1), 1e-10)
        assert_at_most("error in the shortest x", relative_error(x, expected), 1e-8)


def test_stored_fill_is_close_to_colamds(real_matrix):
    ratios = [
        sparse.analyze(real_matrix(name), ordering="amd").nnz_r / int(row["nnz_r_colamd"])
        for name, row in INDEX.items()
    ]
    assert_at_most("geometric mean", np.exp(np.mean(np.log(ratios))), 1.15)
    assert_at_most("worst", max(ratios), 1.5)
