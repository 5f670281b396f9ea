"""PyTorch's gradients through the sparse calls."""

import gc
import math
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from faults import holdings
from torch_checks import FIXTURES, Matrix, Tensors, assert_agree, check, gradients, torch

import cusolvepy as cs
from cusolvepy import sparse

place, make, real = FIXTURES


def damped_solution(a, b, damp):
    below = torch.diag_embed(damp * a.real.new_ones(a.shape[-1])).to(a.dtype)
    both = torch.cat([a.expand(*below.shape[:-2], *a.shape[-2:]) if below.ndim > a.ndim else a, below], -2)
    return torch.linalg.pinv(both)[..., : a.shape[-2]] @ b


@pytest.mark.parametrize(
    ("layout", "kind"), [("csr", float), ("csc", float), ("coo", float), ("coo", complex)]
)
def test_spsolve(place, rng, layout, kind):
    make = Tensors(place, kind, rng)
    A, b = Matrix(make, 5), make.random(5, 2)

    def ours(values, b):
        return sparse.spsolve(getattr(A, layout)(values), b)

    assert_agree(ours, lambda values, b: torch.linalg.solve(A.dense(values), b), A.values, b)
    check(ours, A.values, b, forward=False)


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_leaf_gets_a_gradient_on_its_pattern(real, layout):
    A, b = Matrix(real, 5), real.random(5, 1)
    leaf = getattr(A, layout)(A.values.detach()).requires_grad_()
    x = sparse.spsolve(leaf, b)
    (found,), (wanted,) = gradients(x, leaf), gradients(torch.linalg.solve(A.dense(A.values), b), A.values)
    assert (x.shape, found.layout) == ((5,), leaf.layout)
    torch.testing.assert_close(found.to_dense(), A.dense(wanted))


def test_a_csr_tensor_follows_the_parameter_that_it_was_made_of(real):
    A, b = Matrix(real, 4), real.random(4)
    matrix = A.csr(A.values)
    for _ in range(2):
        assert_agree(
            lambda _: sparse.spsolve(matrix, b), lambda v: torch.linalg.solve(A.dense(v), b), A.values
        )
        A.values.detach().add_(1)


def test_each_refactor_has_the_pattern_of_its_own_tensor(real):
    A, B, b = Matrix(real, 6), Matrix(real, 6), real.random(6)
    f = sparse.factor(A.csr(A.values))
    for M, layout in (A, "csr"), (A, "csc"), (A, "csc"), (B, "csr"), (A, "csr"), (B, "csr"):
        f.refactor(getattr(M, layout)(M.values))
        wanted = gradients(torch.linalg.solve(M.dense(M.values), b), M.values)
        torch.testing.assert_close(gradients(f.solve(b), M.values), wanted)


def test_higher_derivatives_are_right_or_refused(real):
    A, b = Matrix(real, 4), real.random(4)

    def derivative(solve, order):
        result = solve(A.values).square().sum()
        for left in reversed(range(order)):
            result = torch.autograd.grad(result, A.values, create_graph=left > 0)[0].square().sum()
        return result

    for make, order, is_highest in [
        (A.csr, 3, False),
        (A.coo, 2, True),
        (lambda v: A.coo(v) + A.coo(v), 1, True),
    ]:
        scale = make(A.values.detach()).to_dense()[0, 0] / A.values.detach()[0]
        ours, theirs = (
            lambda v, make=make: sparse.spsolve(make(v), b),
            lambda v, scale=scale: torch.linalg.solve(scale * A.dense(v), b),
        )
        torch.testing.assert_close(derivative(ours, order), derivative(theirs, order), rtol=1e-9, atol=0)
        if is_highest:
            with pytest.raises(NotImplementedError, match="higher derivatives"):
                derivative(ours, order + 1)


def test_operators_of_tracked_factors_give_numpy_arrays(real):
    A = Matrix(real, 4)
    for f in sparse.factor(A.csr(A.values)), cs.lu_factor(A.dense(A.values)):
        np.testing.assert_allclose(f.aslinearoperator() @ (A.host @ np.ones(4)), 1)


@pytest.mark.parametrize(("method", "trans"), [("lu", "N"), ("lu", "T"), ("auto", "H"), ("qr", "T")])
def test_factors_of_a_stack(make, method, trans):
    A, b = Matrix(make, 5), make.random(3, 1, 5, 2)
    analysis, values = sparse.analyze(A.host, method=method), make.of([A.host.data, A.host.data + 1])
    op = {"N": lambda a: a, "T": lambda a: a.mT, "H": lambda a: a.mH}[trans]

    def ours(values, b):
        return analysis.factor(values).solve(b, trans)

    assert_agree(ours, lambda values, b: torch.linalg.solve(op(A.dense(values)), b), values, b)
    check(ours, values, b)


@pytest.mark.parametrize("method", ["lu", "qr"])
def test_slogdet(make, method):
    A = Matrix(make, 5)
    analysis, values = sparse.analyze(A.host, method=method), make.of([A.host.data, -A.host.data + 1])

    def ours(values):
        return tuple(analysis.factor(values).slogdet())

    assert_agree(ours, lambda values: tuple(torch.linalg.slogdet(A.dense(values))), values)
    check(ours, values)
    check(lambda values: sparse.factor(A.coo(values), method=method).slogdet(), A.values, forward=False)


@pytest.mark.parametrize(
    ("method", "triangle", "hermitian"),
    [("cholesky", "lower", None), ("ldl", "upper", False), ("cholesky", None, None)],
)
def test_symmetric_factors(make, method, triangle, hermitian):
    A, b = Matrix(make, 5, symmetric=True), make.random(5)
    analysis = sparse.analyze(A.host, method=method, triangle=triangle, hermitian=hermitian)

    def ours(values, b):
        dense = A.dense(values)
        dense = dense if hermitian is False else (dense + dense.mH) / 2
        with analysis.factor(dense[A.rows, A.cols]) as f:
            return f.solve(b), f.slogdet()[1]

    check(ours, A.values, b)
    if triangle:
        unread = A.rows < A.cols if triangle == "lower" else A.rows > A.cols
        (gradient,) = gradients(analysis.factor(A.values).solve(b), A.values)
        assert ((gradient == 0) == unread).all()


@pytest.mark.parametrize("shape", [(6, 4), (4, 4), (3, 5)], ids=str)
@pytest.mark.parametrize("damping", [None, (), "columns", (2, 1)], ids=str)
def test_least_squares(make, shape, damping):
    A, b = Matrix(make, *shape), make.random(shape[0], 2)
    analysis, inputs = sparse.analyze(A.host), [A.values, b]
    if damping is not None:
        inputs.append(make.of(1 + make.rng.random(shape[1] if damping == "columns" else damping)))

    def ours(values, b, damp=None):
        x, norms, _ = analysis.factor(values, damp=damp).lstsq(b)
        return x if damp is None and shape[0] <= shape[1] else (x, norms)

    def theirs(values, b, damp=None):
        a = A.dense(values)
        x = torch.linalg.pinv(a) @ b if damp is None else damped_solution(a, b, damp)
        return x if damp is None and shape[0] <= shape[1] else (x, (b - a @ x).norm(dim=-2))

    assert_agree(ours, theirs, *inputs)
    if damping in (None, "columns"):
        check(ours, *inputs, forward=False)


@pytest.mark.parametrize("shape", [(6, 4), (3, 5)], ids=str)
def test_lstsq_and_the_adjoint_of_a_pseudo_inverse(make, shape):
    A, damp = Matrix(make, *shape), make.of(0.7)
    analysis, b, c = sparse.analyze(A.host), make.random(shape[0]), make.random(shape[1])
    check(
        lambda values, b, damp: sparse.lstsq(A.csr(values), b, damp=damp, min_norm=False)[:2],
        A.values,
        b,
        damp,
        forward=False,
    )
    check(lambda values, c: analysis.factor(values).solve(c, "T"), A.values, c, forward=False)
    check(lambda values, c: analysis.factor(values, damp=2).solve(c, "H"), A.values, c, forward=False)
    check(lambda damp: sparse.lstsq(A.host, b.detach(), damp=damp)[:2], damp, forward=False)
    check(lambda b: sparse.lstsq(A.host, b, damp=0.5)[:2], b)


@pytest.mark.parametrize("shape", [(6, 4), (3, 5)], ids=str)
@pytest.mark.parametrize("size", [0, 1e-6, 1e-12, 1e-40])
def test_slight_damping_costs_no_accuracy(real, shape, size):
    A, b, damp = Matrix(real, *shape), real.random(shape[0]), real.of(float(size))

    def exact(values, b, damp):
        """The smaller Gram matrix is well conditioned."""
        a, shift = A.dense(values), damp**2 * real.constant(np.eye(min(shape)))
        if shape[0] > shape[1]:
            return torch.linalg.solve(a.T @ a + shift, a.T @ b)
        return a.T @ torch.linalg.solve(a @ a.T + shift, b)

    inputs = A.values, b, damp
    found = gradients(sparse.lstsq(A.csr(A.values), b, damp=damp).x, inputs)
    for one, wanted in zip(found, gradients(exact(*inputs), inputs), strict=True):
        assert (one - wanted).norm() <= 1e-12 * wanted.norm()


def test_damping_of_some_columns_only(real):
    A, b, damp = Matrix(real, 3, 5), real.random(3), real.of([0, 0, 0.0, 1, 2])
    inputs = A.values, b, damp
    assert_agree(
        lambda values, b, damp: sparse.lstsq(A.csr(values), b, damp=damp).x,
        lambda values, b, damp: damped_solution(A.dense(values), b, damp),
        *inputs,
    )
    with pytest.raises(ValueError, match="jumps there"):
        sparse.lstsq(A.host, b, damp=0 * damp).x.sum().backward()


def test_a_deficient_rank_has_a_gradient_in_b_alone(real):
    A, b = Matrix(real, 6, 4), real.random(6)
    values = A.values * (A.cols != 2)
    x, _, rank = sparse.analyze(A.host).factor(torch.stack([A.values, values])).lstsq(b)
    assert rank.tolist() == [4, 3]
    with pytest.raises(cs.SingularMatrixError, match=r"rank is not full.*no gradient") as caught:
        x.sum().backward()
    assert caught.value.indices[0].tolist() == [1]
    values = values.detach()
    assert_agree(
        lambda b: sparse.lstsq(A.csr(values), b).x, lambda b: torch.linalg.pinv(A.dense(values)) @ b, b
    )
    check(lambda values: sparse.lstsq(A.csr(values), b, damp=0.5).x, values.requires_grad_(), forward=False)


def test_singular_matrices(real):
    A, b = Matrix(real, 4), real.random(4)
    analysis, values = sparse.analyze(A.host, method="lu"), torch.stack([A.values, A.values * (A.cols != 2)])
    with pytest.raises(cs.SingularMatrixError):
        analysis.factor(values).solve(b)
    (gradient,) = gradients(analysis.factor(values, on_singular="nan").solve(b), values)
    assert gradient.isnan().all(1).tolist() == [False, True]
    with pytest.raises(cs.SingularMatrixError, match="gradient needs the inverse"):
        analysis.factor(values).slogdet()[1].sum().backward()


def test_a_dense_matrix_gets_a_gradient_at_its_zeros_too(rng):
    make = Tensors("cpu", complex, rng)
    a, b = make.of(Matrix(make, 4).host.toarray()), make.random(4)
    assert_agree(sparse.spsolve, torch.linalg.solve, a, b)
    assert_agree(lambda a: sparse.factor(a).slogdet()[1], lambda a: torch.linalg.slogdet(a)[1], a)
    check(lambda a: sparse.ldl_factor(a, triangle="lower", hermitian=False).solve(b), a)


def test_values_in_the_order_of_a_coo_matrix_whose_pattern_grew(real):
    A, b = Matrix(real, 5), real.random(5)
    given = A.coo(A.values.detach()).cpu()
    f = sparse.factor(
        sp.coo_array((given._values().numpy(), tuple(given._indices().numpy()))), device=real.device
    )
    for grown in False, True:
        if grown:
            f.refactor(sp.csr_array(np.ones((5, 5)) + np.eye(5)))

        def ours(values, b):
            f.refactor(torch.cat([values.flip(0) / 4, values * 3 / 4]))
            return f.solve(b), f.slogdet()[1]

        assert_agree(
            ours, lambda v, b: (torch.linalg.solve(A.dense(v), b), A.dense(v).slogdet()[1]), A.values, b
        )


def test_the_backward_pass_has_the_factors_of_its_own_forward_pass(real, native_work):
    A, b = Matrix(real, 6), real.random(6)
    wanted = gradients(
        torch.linalg.solve(A.dense(A.values), torch.linalg.solve(A.dense(A.values + 1), b)), (A.values, b)
    )
    values = A.values + 1
    with sparse.analyze(A.host, method="lu").factor(values) as f:
        values *= 0
        x = f.solve(b)
        f.refactor(A.values)
        x = f.solve(x)
        f.refactor(A.host * 3)
        assert not f.solve(b.detach()).requires_grad
    native_work.clear()
    torch.testing.assert_close(gradients(x, (A.values, b)), wanted)
    assert native_work == {"columns": 2}


def test_tracked_damping_stays_through_a_refactor(real):
    A, b = Matrix(real, 5, 3), real.random(5).detach()

    def ours(damp):
        f = sparse.qr_factor(A.host * 2, damp=damp, device=real.device)
        f.refactor(A.host)
        return f.solve(b)

    assert_agree(ours, lambda damp: damped_solution(A.dense(A.values), b, damp), real.of(0.5))


def test_the_backward_pass_lets_go_of_the_factors(real):
    A = Matrix(real, 5)
    gc.disable()
    try:
        with sparse.factor(A.csr(A.values)) as f:
            factors, loss = weakref.ref(f._current()), f.solve(np.ones(5)).sum()
        loss.backward(retain_graph=True)
        assert factors() is not None
        loss.backward()
        assert factors() is None
    finally:
        gc.enable()


def test_a_gradient_that_overflowed_is_passed_on(real):
    A, b = Matrix(real, 4), real.random(4, 2)
    (sparse.factorized(A.csr(A.values))(b) * real.constant([1, math.inf])).sum().backward()
    assert b.grad.isfinite().all(0).tolist() == [True, False]
    assert A.values.grad.isnan().all()


@pytest.mark.parametrize(
    ("own", "other"), [("float32", "float32"), ("float32", "complex128"), ("complex64", "float64")]
)
def test_types_promote(real, own, other):
    A = Matrix(real, 5, 4)
    values, b = A.values.to(getattr(torch, own)), real.random(5).to(getattr(torch, other))
    common = torch.promote_types(values.dtype, b.dtype)
    assert_agree(
        lambda values, b: sparse.lstsq(A.csr(values), b, damp=0.5).x,
        lambda values, b: damped_solution(A.dense(values).to(common), b.to(common), 0.5),
        values,
        b,
        tolerance=1e-5,
    )


def test_cpu_tensors_on_any_device(device, rng):
    make = Tensors("cpu", float, rng)
    A, b = Matrix(make, 5), make.random(5)

    def ours(values, b):
        with sparse.factor(A.csr(values), device=device) as f:
            return f.solve(b), f.slogdet()[1]

    assert_agree(ours, lambda v, b: (torch.linalg.solve(A.dense(v), b), A.dense(v).slogdet()[1]), A.values, b)


def test_function_transforms(real):
    A, b = Matrix(real, 4), real.random(3, 4).detach()
    analysis, values = sparse.analyze(A.host, method="lu"), A.values.detach()

    def ours(values):
        f = analysis.factor(values)
        return f.solve(b[0]).sin().sum() + f.slogdet()[1]

    def theirs(values):
        return (A.dense(values).inverse() @ b[0]).sin().sum() + A.dense(values).slogdet()[1]

    torch.testing.assert_close(torch.func.hessian(ours)(values), torch.func.hessian(theirs)(values))
    found = torch.func.vmap(lambda b: sparse.spsolve(A.host, b))(b)
    torch.testing.assert_close(found, torch.linalg.solve(A.dense(values), b.T).T)


def test_no_call_drops_a_gradient(real):
    A, b = Matrix(real, 4, symmetric=True), real.random(4)
    f = sparse.cho_factor(A.csr(A.values))
    for call in lambda: sparse.csrlsvqr(A.host, b), f.inv_diagonal, f.selected_inv, lambda: f.L:
        with pytest.raises(ValueError, match="requires a gradient"):
            call()
    with torch.no_grad():
        assert f.inv_diagonal().shape == (4,)
    for call in lambda: f.solve(sp.eye_array(4)), lambda: sparse.spsolve(A.host, A.csr(A.values)):
        with pytest.raises(TypeError, match="dense b"):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The .grad attribute")  # which PyTorch hides, unless it is an error
def test_checkpoints_compilation_and_inference(real):
    from torch.utils.checkpoint import checkpoint

    A, b = Matrix(real, 4), real.random(4)
    analysis = sparse.analyze(A.host, method="lu")

    def ours(values, b):
        return cs.solve(A.dense(values), analysis.factor(values).solve(2 * b))

    def theirs(values, b):
        return torch.linalg.solve(A.dense(values) @ A.dense(values), 2 * b)

    with torch.inference_mode():
        torch.testing.assert_close(ours(A.values, b), theirs(A.values, b))
    assert_agree(lambda *inputs: checkpoint(ours, *inputs, use_reentrant=False), theirs, A.values, b)
    assert_agree(torch.compile(ours, backend="eager"), theirs, A.values, b)


def test_training_keeps_nothing_from_step_to_step(strict, rng):
    make = Tensors("cpu", float, rng)
    A, a, held = Matrix(make, 6), make.regular(6, 6), []
    f = sparse.factor(A.host, device="cuda")
    gc.disable()
    try:
        for _ in range(6):
            f.refactor(A.values)
            loss = cs.solve(a, f.solve(np.ones(6)), device="cuda").sum() + f.slogdet()[1]
            loss.backward()
            held.append((loss, holdings(strict)))
    finally:
        gc.enable()
    assert held[-1][1] == held[1][1]


def test_second_derivatives_where_a_coo_tensor_is_also_multiplied(real):
    a, b = Matrix(real, 5), real.constant(real.array(5, 1))

    def second(build, solve):
        matrix = build(a.values)
        loss = solve(matrix, b).square().sum() + (matrix @ b).sum()
        (first,) = torch.autograd.grad(loss, a.values, create_graph=True)
        return torch.autograd.grad(first.square().sum(), a.values)

    torch.testing.assert_close(second(a.coo, sparse.spsolve), second(a.dense, torch.linalg.solve))


@pytest.mark.parametrize("is_dense", [False, True])
def test_the_size_of_a_residual_within_a_checkpoint(real, is_dense):
    from torch.utils.checkpoint import checkpoint

    a, b = Matrix(real, 7, 3), real.constant(real.array(7))

    def size(values):
        return (cs.lstsq(a.dense(values), b) if is_dense else sparse.lstsq(a.coo(values), b))[1].sum()

    sizes = checkpoint(size, a.values, use_reentrant=False), size(a.values)
    torch.testing.assert_close(*(torch.autograd.grad(one, a.values) for one in sizes))
