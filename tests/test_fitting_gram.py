"""Variances, determinants, R and the null space from a QR."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from checks import assert_close, grid_laplacian, random
from faults import sweep
from fitting_checks import assert_gram, gram_reference, over_damping
from scipy.linalg import LinAlgWarning
from shortfalls import no_solves, with_and_without_solves  # noqa: F401
from sparse_checks import DOUBLE_EPS, of_rank, scattered, widen
from square_checks import with_values

import cusolvepy as cs
from cusolvepy import sparse
from cusolvepy.sparse import _dense_rows
from cusolvepy.sparse._engine import Tree
from cusolvepy.sparse._fitting import determinants


def assert_serves(qr, a, damp=None):
    assert_gram(qr.covariance_diagonal(), qr.logdet_gram(), a, damp)


def assert_is_root(r, p, a, damp=None):
    dense = over_damping(a, damp)[:, p]
    sizes = np.linalg.norm(dense, axis=0).clip(1e-300)
    assert (r.format, r.dtype, r.shape) == ("csr", a.dtype, (p.size, p.size))
    assert sp.tril(r, -1).nnz == 0
    assert (r.diagonal() == abs(r.diagonal())).all()
    root, dense = widen(r.toarray()) / sizes, dense / sizes
    assert abs(root.conj().T @ root - dense.conj().T @ dense).max() <= 100 * np.finfo(a.dtype).eps


def damping(rng, kind, n):
    return {"none": None, "even": rng.uniform(0.5, 2, n), "spread": 10 ** rng.uniform(-3, 2, n)}[kind]


@pytest.mark.parametrize(
    ("shape", "damped"),
    [
        ((120, 70), "none"),
        ((120, 70), "even"),
        ((70, 70), "none"),
        ((70, 70), "even"),
        ((30, 70), "even"),
        ((30, 70), "spread"),
    ],
)
@pytest.mark.usefixtures("no_solves")
def test_every_shape(device, dtype, rng, shape, damped):
    units = 2.0 ** rng.integers(-10, 10, shape[1]) if shape[0] >= shape[1] else np.ones(shape[1])
    a = sp.csr_array(scattered(rng, *shape, dtype) @ sp.diags_array(units)).astype(dtype)
    damp = damping(rng, damped, shape[1])
    qr = sparse.qr_factor(a, damp=damp, device=device)
    assert_serves(qr, a, damp)
    assert_is_root(qr.R, qr.permutation, a, damp)
    assert (qr.dependent_columns.shape, qr.null_space().shape) == ((0,), (shape[1], 0))


@pytest.mark.parametrize("shape", [(50, 30), (10, 30)])
def test_a_stack_with_a_damping_for_each_item(device, dtype, rng, shape):
    a = scattered(rng, *shape, dtype)
    values, damp = (a.data * rng.uniform(0.5, 2, (3, a.nnz))).astype(dtype), rng.uniform(0.1, 2, (3, 30))
    qr = sparse.analyze(a).factor(values, damp=damp, device=device)
    found = zip(qr.covariance_diagonal(), qr.logdet_gram(), qr.R, values, damp, strict=True)
    for variances, logarithm, r, row, own in found:
        assert_gram(variances, logarithm, with_values(a, row), own)
        assert_is_root(r, qr.permutation, with_values(a, row), own)


def test_an_item_whose_damping_alone_would_take_another_form(device, rng):
    """Only the second needs double precision, and only the first has a damping that is spread."""
    a = sp.csr_array(random(rng, (4, 12), np.float32))
    damp = np.array([2.0 ** np.arange(12), np.full(12, 2.0**-11)])
    qr = sparse.analyze(a).factor([a.data, a.data], damp=damp, device=device)
    for variances, logarithm, own in zip(qr.covariance_diagonal(), qr.logdet_gram(), damp, strict=True):
        assert_gram(variances, logarithm, a, own)


@pytest.mark.parametrize("shape", [(50, 30), (30, 30), (10, 30)])
def test_variances_of_gpu_values_stay_there(library, rng, shape):
    a, damp = scattered(rng, *shape, np.complex128), 0.5 if shape[0] < 30 else None
    qr = sparse.analyze(a).factor(library.up(a.data), damp=damp)
    assert_gram(library.down(qr.covariance_diagonal()), qr.logdet_gram(), a, damp)
    assert_is_root(qr.R, qr.permutation, a, damp)


def test_ridge_regression_with_far_more_columns_than_rows(device, rng):
    """The Gram matrix would be dense. Some columns are so heavy that the data alone fix them."""
    a = sp.csr_array(random(rng, (5, 3000)) * np.where(np.arange(3000) < 3, 1e6, 1))
    variances = sparse.qr_factor(a, damp=2.0, device=device).covariance_diagonal()
    heavy, light = a[:, :3].toarray(), a[:, 3:].toarray()
    noise = np.eye(5) + light @ light.T / 4
    expected = np.linalg.inv(4 * np.eye(3) + heavy.T @ np.linalg.solve(noise, heavy)).diagonal()
    np.testing.assert_allclose(variances[:3], expected, 1e-9)
    assert ((variances[3:] > 0.24) & (variances[3:] <= 0.25)).all()


def with_collinear_pair(rng, gap, dtype=np.float64):
    """Group effects and two covariates that nearly agree. Only those two are badly determined."""
    groups = sp.eye_array(60, format="csr")[np.arange(300) % 60]
    covariate = rng.standard_normal(300) + 3
    pair = np.c_[covariate, covariate + gap * rng.standard_normal(300)]
    return sp.hstack([groups, pair], format="csr").astype(dtype)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-8])
def test_small_variances_beside_huge_ones(device, rng, gap):
    a = with_collinear_pair(rng, gap)
    assert_serves(sparse.qr_factor(a, device=device), a)


@pytest.mark.parametrize("gap", [1e-1, 1e-3])
@pytest.mark.usefixtures("no_solves")
def test_single_precision_keeps_four_digits(device, rng, gap):
    a = with_collinear_pair(rng, gap, np.float32)
    assert_serves(sparse.qr_factor(a, device=device), a)


@pytest.mark.usefixtures("no_solves")
def test_an_error_where_the_recurrence_fails_and_solves_take_too_long(device, rng):
    qr = sparse.qr_factor(with_collinear_pair(rng, 1e-8), device=device)
    with pytest.raises(np.linalg.LinAlgError, match=r"covariance .* cannot be had: rounding .* too long"):
        qr.covariance_diagonal()


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("damp", [None, 1e-25])
def test_weights_of_any_size(device, rows, damp):
    a = sp.csr_array(np.array([[1, 1], [1e-20, 2e-20], [0, 0]])[:rows])
    (p, q), (s, t) = ([Fraction(value) for value in row] for row in a.toarray()[:2])
    extra = Fraction(damp or 0) ** 2
    first, last, across = p * p + s * s + extra, q * q + t * t + extra, p * q + s * t
    determinant = first * last - across**2
    qr = sparse.qr_factor(a, damp=damp, device=device)
    expected = [float(last / determinant), float(first / determinant)]
    np.testing.assert_allclose(qr.covariance_diagonal(), expected, 1e-12)
    assert qr.logdet_gram() == pytest.approx(np.log(float(determinant)), 1e-13)


def test_a_square_matrix_with_weighted_rows(device, rng):
    a, weights = scattered(rng, 30, 30), 2.0 ** rng.integers(-80, 80, 30)
    qr = sparse.qr_factor(sp.diags_array(weights) @ a, device=device)
    expected = ((np.linalg.inv(a.toarray()) / weights) ** 2).sum(axis=1)
    np.testing.assert_allclose(qr.covariance_diagonal(), expected, 1e-10)
    logarithm = 2 * (np.linalg.slogdet(a.toarray()).logabsdet + np.log(weights).sum())
    assert qr.logdet_gram() == pytest.approx(logarithm, 1e-13)


@pytest.mark.usefixtures("with_and_without_solves")
def test_singleton_columns(device, rng):
    a = sp.block_array(
        [[np.ones((1, 1)), random(rng, (1, 260))], [None, scattered(rng, 300, 260, per_row=1)]]
    )
    qr = sparse.qr_factor(a, device=device)
    assert qr.nnz < 260**2 / 4
    assert_serves(qr, a)
    assert_is_root(qr.R, qr.permutation, a)


def test_r_where_a_dense_row_is_a_singleton_and_a_column_is_empty(device, rng):
    n = 600
    rest = sp.eye_array(n, format="csr")[np.arange(2 * n) % (n - 2) + 2]
    a = sp.vstack([np.r_[0, random(rng, n - 1)][None], rest], format="csr")
    qr = sparse.qr_factor(a, device=device)
    assert qr.dependent_columns.tolist() == [0]
    assert_is_root(qr.R, qr.permutation, a)


def with_dense_rows(monkeypatch, dense, ridge):
    """The other rows leave a constant undetermined, or nearly so, or not at all."""
    monkeypatch.setattr(_dense_rows, "_LEAST_LENGTH", 32)
    steps = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(63, 64))
    return sp.vstack([steps, ridge * sp.eye_array(64), sp.csr_array(dense)], format="csr").astype(dense.dtype)


@pytest.mark.usefixtures("no_solves")
@pytest.mark.parametrize(("weight", "ridge"), [(1e9, 0), (1, 1e-5), (1, 3e-8), (1e4, 1e-7)])
def test_a_heavy_datum_or_a_slight_ridge_needs_no_solve_for_each_column(device, monkeypatch, weight, ridge):
    a = with_dense_rows(monkeypatch, np.full((1, 64), float(weight)), ridge)
    waves = np.cos(np.pi * np.outer(np.arange(64) + 0.5, np.arange(64)) / 64) ** 2
    eigenvalues = 4 * np.sin(np.pi * np.arange(64) / 128) ** 2 + ridge**2 + 64 * weight**2 * np.eye(64)[0]
    found = sparse.qr_factor(a, device=device).covariance_diagonal()
    np.testing.assert_allclose(found, waves / waves.sum(axis=0) @ (1 / eigenvalues), DOUBLE_EPS ** (2 / 3))


@pytest.mark.parametrize("weights", [(2.0**40, 2.0**40), (2.0**60, 1), (2.0**50, 4)])
@pytest.mark.parametrize("damp", [None, 0.5])
def test_the_determinant_under_heavy_rows_needs_no_fill(device, dtype, monkeypatch, weights, damp):
    """Both dense rows are eigenvectors of the other rows' Gram matrix."""
    phase = 1j if np.dtype(dtype).kind == "c" else 1
    dense = np.array([np.ones(64), np.resize([1, -1, -1, 1], 64)]) * np.array(weights)[:, None]
    a = with_dense_rows(monkeypatch, dense, 0) @ sp.diags_array(np.resize([1, phase], 64), dtype=dtype)
    eigenvalues = 4 * np.sin(np.pi * np.arange(64) / 128) ** 2 + (damp or 0) ** 2
    eigenvalues[[0, 32]] += 64 * np.square(weights)
    qr = sparse.qr_factor(a.astype(dtype), damp=damp, device=device)
    monkeypatch.setattr(determinants, "_despite_weights", None)
    monkeypatch.setattr(Tree, "whole", None)
    assert qr.logdet_gram() == pytest.approx(np.log(eigenvalues).sum(), 10 * float(np.finfo(dtype).eps))


def test_the_determinant_under_redundant_heavy_rows(device, monkeypatch):
    a = with_dense_rows(monkeypatch, np.outer([1e8, 2e8], np.ones(64)), 0)
    monkeypatch.setattr(determinants, "_despite_weights", None)
    monkeypatch.setattr(Tree, "whole", None)
    assert sparse.qr_factor(a, device=device).logdet_gram() == pytest.approx(np.log(5e16 * 64**2), 1e-9)


@pytest.mark.parametrize("weight", [1e-3, 1, 1e4])
@pytest.mark.parametrize("ridge", [0, 1e-9, 0.1])
def test_dense_rows(device, dtype, rng, monkeypatch, weight, ridge):
    a = with_dense_rows(monkeypatch, weight * (1 + random(rng, (2, 64), dtype)), ridge)
    values = np.array([a.data, 2 * a.data])
    for damp in (None, 0.5):
        qr = sparse.analyze(a).factor(values, damp=damp, device=device)
        assert qr.nnz < 64**2 / 3
        assert_gram(qr.covariance_diagonal()[1], qr.logdet_gram()[1], 2 * a, damp)
    assert_is_root(qr.R[0], qr.permutation, a, damp)


def test_the_determinant_of_a_square_matrix(device, dtype, rng):
    a = scattered(rng, 40, 40, dtype)
    values = np.array([a.data, a.data * np.where(a.indices == 3, -2, 1).astype(dtype)])
    expected = np.linalg.slogdet([widen(with_values(a, row).toarray()) for row in values])
    sign, logarithm = sparse.analyze(a).factor(values, device=device).slogdet()
    assert_close(sign, expected.sign.astype(dtype))
    assert_close(logarithm, expected.logabsdet.astype(logarithm.dtype))
    assert sparse.qr_factor(a, damp=1, device=device).slogdet() == (sign[0], logarithm[0])
    with pytest.raises(ValueError, match="logdet_gram serves"):
        sparse.qr_factor(a[:, :30], device=device).slogdet()


def assert_spans_the_null_space(basis, dependent, a, rank):
    n, dense = a.shape[1], widen(a.toarray())
    assert (basis.format, basis.dtype, basis.shape) == ("csc", a.dtype, (n, n - rank))
    assert (np.diff(dependent) > 0).all()
    np.testing.assert_array_equal(basis.toarray()[dependent], np.eye(n - rank))
    sizes = np.linalg.norm(dense, axis=0).clip(1e-300)
    missed = abs(dense @ basis.toarray()).max(axis=0) / (sizes @ abs(basis.toarray()))
    assert missed.max() <= 100 * np.finfo(a.dtype).eps
    assert np.linalg.matrix_rank(np.delete(dense / sizes, dependent, axis=1)) == rank


@pytest.mark.parametrize(
    ("shape", "rank"), [((80, 50), 47), ((80, 50), 20), ((50, 50), 45), ((30, 50), 30), ((30, 50), 22)]
)
def test_the_null_space(device, dtype, rng, shape, rank):
    a = of_rank(rng, *shape, rank, dtype)
    qr = sparse.qr_factor(a, device=device)
    dependent = qr.dependent_columns
    assert_spans_the_null_space(qr.null_space(), dependent, a, rank)
    assert_is_root(qr.R, qr.permutation, a)
    if shape[0] >= shape[1]:
        assert not qr.lstsq(np.ones(shape[0], dtype), min_norm=False).x[dependent].any()
    for call in (qr.covariance_diagonal, qr.logdet_gram):
        with pytest.raises(cs.SingularMatrixError, match=f"columns {dependent[0]}, {dependent[1]}, .*depend"):
            call()


def test_a_null_space_in_mixed_units_is_sparse(device, rng):
    units = 2.0 ** rng.integers(-60, 60, 180)
    a = sp.csr_array(sp.block_diag([grid_laplacian(3)] * 20) @ sp.diags_array(units))
    basis = sparse.qr_factor(a, device=device).null_space().tocoo()
    assert np.bincount(basis.col).tolist() == [9] * 20
    constants = (basis.data * units[basis.row]).reshape(20, 9)
    np.testing.assert_allclose(constants / constants[:, :1], 1, 1e-13)


@pytest.mark.parametrize("ratio", [2, 0.5])
def test_a_wide_matrix_keeps_columns_that_are_well_conditioned(device, ratio):
    """Its null vector is geometric, and the column at the small end is a poor one to leave out."""
    a = sp.diags_array([1.0, -ratio], offsets=[0, 1], shape=(24, 25))
    qr = sparse.qr_factor(a, device=device)
    assert np.linalg.cond(np.delete(a.toarray(), qr.dependent_columns, 1)) < 100
    assert abs(qr.null_space()).max() < 10


def test_each_item_has_its_own_null_space(device):
    a = grid_laplacian(4, 1.0)
    analysis, values = sparse.analyze(a), [a.data, grid_laplacian(4).data, 0 * a.data]
    qr = analysis.factor(values, device=device)
    assert [columns.size for columns in qr.dependent_columns] == [0, 1, 16]
    bases = qr.null_space()
    assert_close(bases[1].toarray(), np.ones((16, 1)))
    assert_close(bases[2].toarray(), np.eye(16))
    with pytest.raises(
        cs.SingularMatrixError, match=r"indices 1, 2.*column \d+ depends.*in the first"
    ) as caught:
        qr.covariance_diagonal()
    assert caught.value.indices[0].tolist() == [1, 2]
    qr = analysis.factor(values, on_singular="nan", device=device)
    variances, logarithms = qr.covariance_diagonal(), qr.logdet_gram()
    assert_gram(variances[0], logarithms[0], a)
    assert np.isnan(np.c_[variances, logarithms][1:]).all()


def test_damping_leaves_only_the_undamped_null_space(device):
    a = sp.block_diag([grid_laplacian(3)] * 2, format="csr")
    qr = sparse.qr_factor(a, damp=np.eye(18)[0], device=device)
    assert_close(qr.null_space().toarray()[:, 0], np.repeat([0.0, 1], 9))


def test_overflow_is_told(device):
    qr = sparse.qr_factor(sp.csr_array([[1e-200, 0], [0, 2], [0, 0]]), device=device)
    with pytest.warns(LinAlgWarning, match="covariance may not be accurate: it overflowed"):
        assert qr.covariance_diagonal().tolist() == [np.inf, 0.25]
    assert qr.logdet_gram() == pytest.approx(2 * np.log(2e-200))


def test_empty_matrices(device):
    qr = sparse.qr_factor(sp.csr_array((3, 0)), device=device)
    assert (qr.covariance_diagonal().shape, qr.logdet_gram(), qr.R.shape) == ((0,), 0, (0, 0))
    qr = sparse.qr_factor(sp.csr_array((0, 3)), device=device)
    assert (qr.dependent_columns.tolist(), qr.null_space().nnz, qr.R.nnz) == ([0, 1, 2], 3, 0)
    qr.refactor(np.ones(0), damp=2)
    assert (qr.covariance_diagonal().tolist(), qr.logdet_gram()) == ([0.25] * 3, pytest.approx(np.log(64)))
    qr = sparse.analyze(sp.eye_array(3, format="csr")).factor(np.ones((0, 3)), device=device)
    assert (qr.covariance_diagonal().shape, qr.logdet_gram().shape, qr.R, qr.null_space()) == (
        (0, 3),
        (0,),
        [],
        [],
    )
    assert qr.slogdet().sign.shape == (0,)


def fault_cases():
    tall = scattered(np.random.default_rng(0), 7, 4)
    variances, logarithm, _ = gram_reference(tall)
    weighted = sp.csr_array([[1, 1], [1e-20, 2e-20], [0, 0]])
    bordered = sp.csr_array(np.vstack([np.eye(24)[1:], np.ones((2, 24))]))
    return {
        "variances": (tall, lambda qr: qr.covariance_diagonal(), variances),
        "solves": (weighted, lambda qr: qr.covariance_diagonal(), [1e40, 1e40]),
        "dense row": (bordered, lambda qr: qr.covariance_diagonal(), gram_reference(bordered)[0]),
        "determinant": (tall, lambda qr: [qr.logdet_gram(), 2 * np.log(qr.R.diagonal()).sum()], logarithm),
        "null space": (sp.csr_array([[1.0, -1], [2, -2], [0, 0]]), lambda qr: qr.null_space().toarray(), 1),
    }


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case == "solves")) for case in fault_cases()]
)
def test_every_fault_is_survived(strict, monkeypatch, case, where):
    monkeypatch.setattr(_dense_rows, "_LEAST_LENGTH", 16)
    a, call, expected = fault_cases()[case]
    analysis = sparse.analyze(a)

    def check(found):
        np.testing.assert_allclose(found, expected, 1e-13)

    assert sweep(strict, lambda: call(analysis.factor(a, device=where)), check) > 10


@pytest.mark.parametrize("name", ["ash958", "illc1033"])
def test_the_variances_of_real_matrices(device, real_matrix, name):
    a = real_matrix(name).astype(float)
    assert_serves(sparse.qr_factor(a, device=device), a)


@pytest.mark.parametrize(("name", "rank"), [("Ragusa16", 18), ("Maragal_2", 171), ("lp_e226", 223)])
def test_the_null_spaces_of_real_matrices(device, real_matrix, name, rank):
    a = real_matrix(name).astype(float)
    qr = sparse.qr_factor(a, device=device)
    assert_spans_the_null_space(qr.null_space(), qr.dependent_columns, a, rank)
