"""GPU arrays give what host arrays give, as their own kind."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from checks import assert_close, assert_solves, grid_laplacian, random, transposed, well_conditioned

import cusolvepy as cs


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((7, 7), (7,)),
        ((7, 7), (7, 3)),
        ((150, 150), (150, 2)),
        ((4, 7, 7), (7,)),
        ((7, 7), (2, 3, 7, 2)),
        ((2, 1, 5, 5), (3, 5, 2)),
        ((2, 1, 3, 1, 4, 4), (2, 3, 3, 2, 4, 2)),
    ],
)
def test_solve(library, rng, dtype, a_shape, b_shape):
    a, b = well_conditioned(rng, a_shape, dtype), random(rng, b_shape, dtype)
    given = library.up(a), library.up(b)
    assert_solves(a, library.down(cs.solve(*given)), b)
    assert_solves(transposed(a, 1), library.down(cs.solve(*given, transposed=True)), b)


@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [("f4", "f8"), ("f8", "c16"), ("f4", "c16"), ("c8", "f8"), ("f2", "f2"), ("f8", "?"), ("i1", "u1")]
    + [(kind, kind) for kind in ("i2", "i4", "i8")],
)
@pytest.mark.parametrize("b_shape", [(5,), (2, 5, 3)])
def test_promotion(library, rng, a_type, b_type, b_shape):
    a = (10 * well_conditioned(rng, (5, 5))).astype(a_type)
    b = (3 + 9 * random(rng, b_shape, complex if b_type[0] == "c" else float).clip(-0.3)).astype(b_type)
    assert_close(library.down(cs.solve(library.up(a), library.up(b))), cs.solve(a, b, device="cpu"))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((0, 0), (0,)), ((3, 3), (3, 0)), ((0, 3, 3), (3,)), ((), ()), ((1, 1), (4,))]
)
def test_empty_and_scalar_systems(library, a_shape, b_shape):
    a, b = np.full(a_shape, 2.0), np.ones(b_shape)
    assert_close(library.down(cs.solve(library.up(a), library.up(b))), cs.solve(a, b, device="cpu"))


@pytest.mark.parametrize("shape", [(6, 6), (2, 3, 4, 4), (0, 0), (0, 3, 3)])
def test_inverse_and_determinants(library, rng, dtype, shape):
    a = well_conditioned(rng, shape, dtype)
    given = library.up(a)
    assert_close(library.down(cs.inv(given)), np.linalg.inv(a))
    assert_close(library.down(cs.det(given)), cs.det(a, device="cpu"), 100 * np.finfo(dtype).eps / 2**-52)
    with cs.lu_factor(given) as factors:
        assert_close(library.down(factors.inv()), np.linalg.inv(a))
        for found in (cs.slogdet(given), factors.slogdet()):
            for part, expected in zip(found, np.linalg.slogdet(a), strict=True):
                assert_close(library.down(part), expected)


@pytest.mark.parametrize("shape", [(5, 5), (6, 3), (2, 3, 6), (2, 2, 4, 4), (0, 3)])
@pytest.mark.parametrize("options", [{}, {"permute_l": True}, {"p_indices": True}], ids=str)
def test_lu(library, rng, dtype, shape, options):
    a = random(rng, shape, dtype)
    from_host = cs.lu(a, **options, device="cuda")  # not the CPU, whose pivots for a complex stack may differ
    for part, expected in zip(cs.lu(library.up(a), **options), from_host, strict=True):
        np.testing.assert_array_equal(library.down(part), expected, strict=True)


def test_factors_take_either_kind_of_b(library, rng):
    a, b = well_conditioned(rng, (3, 8, 8), complex), random(rng, (8, 2), complex)
    for given in (a, library.up(a)):
        with cs.lu_factor(given, device="cuda") as factors:
            assert_solves(transposed(a, 2), library.down(factors.solve(library.up(b), "H")), b)
            assert_solves(a[1], library.down(cs.lu_solve(factors.item(1), library.up(b))), b)
            assert_solves(a, factors.solve(b), b)
            assert factors.info.tolist() == [0, 0, 0]


def test_the_pair_stays_on_the_gpu(library, rng):
    a, b = well_conditioned(rng, (9, 9)), random(rng, 9)
    lu, piv = cs.lu_factor(library.up(a))
    expected = scipy.linalg.lu_factor(a)
    assert_close(library.down(lu), expected[0])
    np.testing.assert_array_equal(library.down(piv), expected[1], strict=True)
    for pivots in (library.up(expected[1]), expected[1]):
        assert_solves(a, library.down(cs.lu_solve((library.up(expected[0]), pivots), library.up(b))), b)
    assert_solves(a, library.down(cs.lu_solve((lu, piv), library.up(b))), b)


def test_verdicts(library, rng):
    a, b = well_conditioned(rng, (6, 5, 5)), random(rng, (6, 5))
    a[1, 2] = 0
    a[2] *= 2.0 ** np.arange(0, 100, 20)  # ill-conditioned only in its units
    with pytest.raises(cs.SingularMatrixError) as error:
        cs.solve(library.up(a), library.up(b), vector=True)
    assert error.value.indices[0].tolist() == [1]
    a[3, 0, 0], b[4, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match="index 3"):
        cs.solve(library.up(a), library.up(b), vector=True)
    with pytest.warns(scipy.linalg.LinAlgWarning):
        factors = cs.lu_factor(library.up(a), check_finite=False)
    options = {"vector": True, "on_singular": "nan"}
    for result in (
        cs.solve(library.up(a), library.up(b), **options),
        factors.solve(library.up(b), **options),
        cs.lu_solve(tuple(factors), library.up(b), **options),
    ):
        x = library.down(result)
        assert np.isnan(x[[1, 3, 4]]).all()
        np.testing.assert_allclose(x[[0, 2, 5]], np.linalg.solve(a[[0, 2, 5]], b[[0, 2, 5], :, None])[..., 0])


def test_a_nan_in_one_matrix_spreads_through_its_results(library):
    a = library.up(np.array([[1, np.nan], [0, 1]]))
    assert np.isnan(library.down(cs.solve(a, library.up(np.ones(2)), check_finite=False))).all()
    assert np.isnan(library.down(cs.slogdet(a).logabsdet))
    np.testing.assert_array_equal(library.down(cs.lu(a, check_finite=False)[2]), [[np.nan] * 2, [0, np.nan]])


def full_rank(rng, rows, cols, dtype=np.float64):
    dense = random(rng, (rows, cols), dtype) * (rng.random((rows, cols)) < 0.2) + 2 * np.eye(rows, cols)
    return sp.csr_array(dense.astype(dtype))


@pytest.mark.parametrize("b_shape", [(25,), (25, 1), (25, 3), (25, 0)])
@pytest.mark.parametrize("b_type", [np.float32, np.complex128])
def test_spsolve(library, rng, dtype, b_shape, b_type):
    A, b = full_rank(rng, 25, 25, dtype), random(rng, b_shape, b_type)
    assert_close(library.down(cs.sparse.spsolve(A, library.up(b))), cs.sparse.spsolve(A, b, device="cpu"))


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
@pytest.mark.parametrize("damp", [None, 0.5, "varied"])
def test_lstsq(library, rng, dtype, shape, damp):
    A, b = full_rank(rng, *shape, dtype), random(rng, (shape[0], 2), dtype)
    damp = rng.uniform(0.5, 2, shape[1]) if damp == "varied" else damp
    expected = cs.sparse.lstsq(A, b, damp=damp, device="cpu")
    options = {"damp": library.up(damp) if np.ndim(damp) else damp}
    stored = cs.sparse.analyze(A).factor(library.up(A.data), **options)
    for found in (cs.sparse.lstsq(A, library.up(b), **options), stored.lstsq(library.up(b))):
        assert_close(library.down(found.x), expected.x)
        np.testing.assert_allclose(
            found.residual_norm, expected.residual_norm, atol=100 * np.finfo(dtype).eps
        )
        assert found.rank == expected.rank
    c = random(rng, shape[1], dtype)
    reference = cs.sparse.qr_factor(A, damp=damp, device="cpu")
    for trans in "TH":
        assert_close(library.down(stored.solve(library.up(c), trans)), reference.solve(c, trans))


def test_lstsq_of_deficient_rank(library, rng):
    A, b = grid_laplacian(5), random(rng, 25)
    factors = cs.sparse.analyze(A).factor(library.up(A.data))
    x, _, rank = factors.lstsq(library.up(b))
    assert_close(library.down(x), np.linalg.lstsq(A.toarray(), b, 1e-12)[0], 1e4)
    assert rank == 24
    with pytest.raises(cs.SingularMatrixError):
        factors.solve(library.up(b))


def test_a_basic_solution_from_slack_columns(library, rng):
    A, b = sp.hstack([full_rank(rng, 6, 9), 3 * sp.eye_array(6)]).tocsr(), random(rng, (6, 2))
    x = library.down(cs.sparse.lstsq(A, library.up(b), min_norm=False).x)
    assert_close(A @ x, b)
    assert np.count_nonzero(x) == b.size


def test_a_basic_solution_where_only_some_rows_have_slack(library, rng):
    A, b = sp.csr_array(np.hstack([random(rng, (8, 12)), np.eye(8, 4)])), random(rng, (8, 2))
    x = library.down(cs.sparse.lstsq(A, library.up(b), min_norm=False).x)
    assert_close(A @ x, b)
    assert_close(x[:12], np.linalg.lstsq(A.toarray()[4:, :12], b[4:])[0])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "repeated"])
def test_values_in_the_order_of_the_data(library, rng, form):
    A, b = full_rank(rng, 14, 14).asformat("coo" if form == "repeated" else form), random(rng, 14)
    if form == "repeated":
        twice = rng.permutation(np.r_[: A.nnz, : A.nnz : 3])
        A = sp.coo_array((A.data[twice], (A.row[twice], A.col[twice])), A.shape)
    values = A.data * rng.uniform(1, 1.5, (3, A.data.size))
    dense = []
    for item in values:
        A.data = item
        dense.append(A.toarray())
    factors = cs.sparse.analyze(A).factor(library.up(values))
    assert_solves(np.array(dense), library.down(factors.solve(library.up(b))), b)
    factors.refactor(sp.csr_array(np.ones((14, 14)) + np.eye(14)))  # the pattern grows
    factors.refactor(library.up(values[1]))
    assert_solves(dense[1], factors.solve(b), b)


def test_dense_values(library, rng):
    a, b = full_rank(rng, 9, 9).toarray(), random(rng, 9)
    factors = cs.sparse.analyze(a).factor(library.up(2 * a))
    assert factors.device.startswith("cuda")
    assert_solves(2 * a, library.down(factors.solve(library.up(b))), b)


def test_sparse_input_is_checked(library, rng):
    A = full_rank(rng, 8, 8)
    with pytest.raises(ValueError, match="b must not contain"):
        cs.sparse.spsolve(A, library.up(np.r_[np.ones(7), np.inf]))
    with pytest.raises(ValueError, match="values must not contain"):
        cs.sparse.analyze(A).factor(library.up(np.r_[A.data[1:], np.nan]))
    with pytest.raises(ValueError, match="stored entries"):
        cs.sparse.analyze(A).factor(library.up(A.data[1:]))
    with pytest.raises(TypeError, match="A is on a GPU"):
        cs.sparse.spsolve(library.up(A.toarray()), np.ones(8))


def test_mixed_devices(library, rng, monkeypatch):
    A, b = full_rank(rng, 4, 4), np.ones(4)
    a = A.toarray()
    with pytest.raises(ValueError, match="a is on cuda:0 and b is on the host"):
        cs.solve(library.up(a), b)
    with pytest.raises(ValueError, match="lu is on the host and b is on cuda:0"):
        cs.lu_solve(scipy.linalg.lu_factor(a), library.up(b))
    with pytest.raises(ValueError, match="cannot run on device='cpu'"):
        cs.inv(library.up(a), device="cpu")
    for factors in (cs.lu_factor(a, device="cpu"), cs.sparse.qr_factor(A, device="cpu")):
        with pytest.raises(ValueError, match='factors are on cpu: move b, or factor with device="cuda:0"'):
            factors.solve(library.up(b))
    with pytest.raises(ValueError, match="values is on cuda:0"):
        factors.refactor(library.up(A.data))
    assert_solves(a, factors.solve(b), b)
    monkeypatch.setenv("CUSOLVEPY_DEVICE", "cpu")  # only a default
    assert_solves(a, library.down(cs.solve(library.up(a), library.up(b))), b)
