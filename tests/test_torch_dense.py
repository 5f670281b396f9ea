"""PyTorch's gradients through the dense calls."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.linalg import LinAlgWarning
from torch_checks import FIXTURES, Tensors, assert_agree, check, gradients, torch

import cusolvepy as cs
from cusolvepy._dense.lu import LU

place, make, real = FIXTURES


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((4, 4), (4,)), ((4, 4), (3, 4, 2)), ((2, 3, 3), (3,)), ((2, 1, 3, 3), (2, 1, 4, 3, 2))],
)
def test_solve(make, a_shape, b_shape):
    a, b = make.regular(*a_shape), make.random(*b_shape)
    assert_agree(cs.solve, torch.linalg.solve, a, b)
    check(cs.solve, a, b)


@pytest.mark.parametrize(
    "options",
    [
        {"transposed": True},
        {"vector": True},
        {"assume_a": "sym", "lower": True},
        {"assume_a": "her", "transposed": True},
        {"assume_a": "pos", "lower": True},
        {"assume_a": "upper triangular", "transposed": True},
        {"assume_a": "lower triangular"},
        {"assume_a": "tridiagonal"},
    ],
    ids=str,
)
def test_solve_reads_what_its_options_name(make, options):
    a, b = (
        make.of(make.array(2, 4, 4) + 12 * np.eye(4)),
        make.random(*(2, 4) if "vector" in options else (4, 2)),
    )
    plain = cs.solve(a.numpy(force=True), b.numpy(force=True), **options)
    np.testing.assert_allclose(cs.solve(a, b, **options).numpy(force=True), plain, rtol=1e-12)
    check(lambda a, b: cs.solve(a, b, **options), a, b)


def test_inverse_and_determinants(make):
    a = make.regular(2, 3, 3)
    for ours, theirs in [(cs.inv, torch.linalg.inv), (cs.det, torch.linalg.det)]:
        assert_agree(ours, theirs, a)
        check(ours, a)
    assert_agree(lambda a: tuple(cs.slogdet(a)), lambda a: tuple(torch.linalg.slogdet(a)), a)
    check(cs.slogdet, a)
    check(lambda a: cs.inv(a, assume_a="sym"), a)


@pytest.mark.parametrize("trans", "NTH")
def test_lu_factors(make, trans):
    a, b = make.regular(2, 3, 3), make.random(2, 1, 3, 2)
    op = {"N": lambda a: a, "T": lambda a: a.mT, "H": lambda a: a.mH}[trans]

    def ours(a, b):
        return cs.lu_solve(cs.lu_factor(a), b, trans)

    assert_agree(ours, lambda a, b: torch.linalg.solve(op(a), b), a, b)
    check(ours, a, b)
    pair = tuple(cs.lu_factor(a.detach()))
    assert_agree(lambda b: cs.lu_solve(pair, b, trans), lambda b: torch.linalg.solve(op(a), b), b)


def test_what_else_an_lu_gives(make):
    def results(a):
        with cs.lu_factor(a) as f:
            return f.inv(), *f.slogdet(), f.item(3).inv(), f.item((0, -1)).slogdet()[1]

    check(results, make.regular(2, 2, 3, 3))


@pytest.mark.parametrize("lower", [False, True])
def test_cholesky(make, lower):
    a, b = make.definite(2, 3, 3), make.random(3, 2)

    def results(a, b):
        with cs.cho_factor(a, lower) as f:
            return cs.cho_solve(f, b), f.inv(), f.slogdet()[1]

    torch.testing.assert_close(results(a, b)[0], torch.linalg.solve(a, b))
    check(results, a, b)
    c = torch.linalg.cholesky(a, upper=not lower).detach().requires_grad_()
    assert_agree(lambda b: cs.cho_solve((c, lower), b), lambda b: torch.linalg.solve(a, b), b)
    check(
        lambda c, b: cs.cho_solve(
            (c - 1j * c.imag * torch.eye(3, device=c.device) if c.is_complex() else c, lower), b
        ),
        c,
        b,
    )


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((5, 3), (5,)), ((2, 3, 5), (3, 2)), ((4, 3), (2, 4, 2)), ((3, 3), (3,))]
)
def test_lstsq(make, a_shape, b_shape):
    a, b = make.regular(*a_shape), make.random(*b_shape)
    assert_agree(lambda a, b: cs.lstsq(a, b)[0], lambda a, b: torch.linalg.pinv(a) @ b, a, b)
    check(lambda a, b: cs.lstsq(a, b)[:2], a, b, forward=False)


def test_lstsq_of_deficient_rank(real):
    a, b = real.of(real.array(5, 2) @ real.array(2, 3)), real.random(5)
    with pytest.raises(cs.SingularMatrixError, match=r"rank is not full.*no gradient"):
        cs.lstsq(a, b, 1e-10)[0].sum().backward()
    assert_agree(lambda b: cs.lstsq(a.detach(), b, 1e-10)[0], lambda b: torch.linalg.pinv(a, 1e-10) @ b, b)
    for rows in 5, 200:  # which have their singular values at once, and on first use
        with pytest.raises(ValueError, match="no gradient for the singular values"):
            cs.lstsq(real.random(rows, rows - 2), real.random(rows), device=real.device)[3].sum().backward()


@pytest.mark.parametrize("a_type", ["bfloat16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("b_type", ["float32", "complex128"])
def test_types_promote_and_gradients_keep_their_own(real, a_type, b_type):
    a, b = real.regular(4, 4).to(getattr(torch, a_type)), real.random(4).to(getattr(torch, b_type))
    common = torch.promote_types(a.dtype, b.dtype)
    tolerance = 1e-2 if a_type == "bfloat16" else 1e-5
    assert_agree(
        cs.solve, lambda a, b: torch.linalg.solve(a.to(common), b.to(common)), a, b, tolerance=tolerance
    )


def test_constants_of_other_kinds(rng):
    make = Tensors("cpu", float, rng)
    a, b = make.regular(3, 3), make.random(3)
    host = a.detach().numpy().copy()
    x = cs.solve(host, b)
    host[:] = 0
    torch.testing.assert_close(gradients(x, b), gradients(torch.linalg.solve(a, b), b))
    assert_agree(
        lambda a: cs.solve(a, [1, 2, 3]), lambda a: torch.linalg.solve(a, make.constant([1.0, 2, 3])), a
    )


def test_cpu_tensors_on_any_device(device, rng):
    make = Tensors("cpu", complex, rng)
    assert_agree(
        lambda a, b: cs.solve(a, b, device=device), torch.linalg.solve, make.regular(2, 5, 5), make.random(5)
    )


def test_tensors_give_tensors_with_no_gradient_too(real):
    a, b = real.regular(3, 3), real.random(3)
    with torch.no_grad():
        results = [cs.solve(a, b), cs.lu(a)[1], *cs.lu_factor(a)]
    a, b = a.detach(), b.detach()
    f = cs.lu_factor(a)
    results += [cs.solve(a, b), cs.det(a), *cs.slogdet(a), f.solve(b), f.inv(), cs.lu_solve(tuple(f), b)]
    for result in results:
        assert (type(result), result.device, result.requires_grad) == (torch.Tensor, a.device, False)


def test_shapes_at_the_edge(real):
    for a_shape, b_shape in [((0, 0), (0,)), ((0, 2, 2), (2, 1)), ((2, 2), (0, 2, 1)), ((2, 2), (2, 0))]:
        assert_agree(cs.solve, torch.linalg.solve, real.regular(*a_shape), real.random(*b_shape))
    assert_agree(cs.solve, lambda a, b: b / a, real.random(), real.random(3))
    assert_agree(cs.solve, torch.linalg.solve, real.regular(3, 3).expand(2, 3, 3), real.random(2, 3, 1))
    with pytest.raises(ValueError, match="vector=True"):
        cs.solve(real.regular(2, 3, 3), real.random(2, 3))
    with pytest.raises(ValueError, match="square"):
        cs.solve(real.regular(2, 3), real.random(2))


def test_one_factorization_serves_every_derivative(real, monkeypatch):
    made, factor = [], LU._factor
    monkeypatch.setattr(LU, "_factor", lambda *arguments: made.append(1) or factor(*arguments))
    a, b = real.regular(5, 5), real.random(5)
    wanted = gradients(torch.linalg.solve(a, b), a)
    x = cs.solve(a, b)
    monkeypatch.setattr(cs._dense.functions, "solve", None)
    torch.autograd.grad(x.sum(), a, create_graph=True)[0].sum().backward(retain_graph=True)
    torch.testing.assert_close(gradients(x, a), wanted)
    assert len(made) == 1
    with pytest.raises(RuntimeError, match="second time"):
        gradients(x, a)


def test_factors_outlive_close_and_changes_to_their_matrix(real):
    a, b = real.regular(4, 4), real.random(4)
    wanted, scaled = gradients(torch.linalg.solve(2 * a, b), (a, b)), a + a
    with cs.lu_factor(scaled) as f:
        scaled *= 3
        results = f.solve(b), copy.copy(f).solve(b)
    for x in results:
        torch.testing.assert_close(gradients(x, (a, b)), wanted)


def test_a_matrix_in_trouble_is_treated_as_in_any_solve(real):
    b = real.random(2)
    with pytest.raises(cs.SingularMatrixError):
        cs.solve(real.of(np.ones((2, 2))), b)
    with pytest.raises(ValueError, match="infs or NaNs"):
        cs.solve(real.regular(2, 2), b * math.inf)
    with pytest.warns(LinAlgWarning):
        cs.solve(real.of([[1, 1], [1, 1 + 2**-52]]), b)
    scaled = real.of([[1e-150, 2e-150], [3.0, 1]])
    check(lambda b: cs.solve(scaled.detach(), b * real.constant([1e-150, 1])), b)
    stack = real.of([np.eye(2), np.ones((2, 2))])
    cs.solve(stack, b, on_singular="nan")[0].sum().backward()
    assert stack.grad.isnan().all(-1).all(-1).tolist() == [False, True]
    for determinant in cs.det(stack), cs.slogdet(stack)[1]:
        with pytest.raises(cs.SingularMatrixError, match="gradient needs the inverse") as caught:
            determinant.sum().backward()
        assert caught.value.indices[0].tolist() == [1]


def test_a_gradient_that_overflowed_is_passed_on(real):
    a, b = real.regular(3, 3), real.random(3)
    (cs.solve(a, b) * math.inf).sum().backward()
    assert not a.grad.isfinite().any()


def test_no_call_drops_a_gradient(real):
    a, b = real.definite(3, 3), real.random(3)
    pair = tuple(cs.lu_factor(a.detach()))
    calls = [
        lambda: cs.lu(a),
        lambda: tuple(cs.lu_factor(a)),
        lambda: cs.lu_solve((pair[0].clone().requires_grad_(), pair[1]), b),
        torch.no_grad()(lambda: torch.func.jvp(lambda lu: cs.lu_solve((lu, pair[1]), b), pair[:1], pair[:1])),
        lambda: cs.cholesky(a),
        lambda: tuple(cs.cho_factor(a)),
        lambda: torch.func.jvp(cs.lu, (a.detach(),), (a.detach(),)),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="requires a gradient"):
            call()


def test_function_transforms(real):
    func = torch.func
    a, b = real.regular(2, 3, 3).detach(), real.random(2, 3).detach()
    transforms = [
        lambda solve: func.jacrev(solve, (0, 1))(a[0], b[0]),
        lambda solve: func.jacfwd(solve, (0, 1))(a[0], b[0]),
        lambda solve: func.hessian(lambda a: solve(a, b[0]).sin().sum())(a[0]),
        lambda solve: func.vmap(solve, (None, 1))(a[0], b.T),
        lambda solve: func.vmap(lambda a: func.vmap(lambda b: solve(a, b))(b))(a),
        lambda solve: func.vmap(func.grad(lambda a, b: solve(a, b).sin().sum()))(a, b),
        lambda solve: func.grad(lambda scale: (scale * solve(a[0], b[0])).sum())(b[1]),
    ]
    for transform in transforms:
        torch.testing.assert_close(transform(cs.solve), transform(lambda a, b: a.inverse() @ b))
    torch.testing.assert_close(func.vmap(func.grad(lambda a: cs.slogdet(a)[1]))(a), a.inverse().mT)
    torch.testing.assert_close(
        func.jacrev(lambda a: cs.lu_factor(a).solve(b[0]))(a[0]), transforms[0](cs.solve)[0]
    )
    with pytest.raises(NotImplementedError, match="jacrev"):
        torch.autograd.functional.jacobian(cs.solve, (a[0], b[0]), vectorize=True)
    with pytest.raises(ValueError, match="whole stack"):
        func.vmap(lambda a: cs.lu_factor(a).solve(b[0]))(a)


def test_threads_get_the_same_bits(real):
    a, b = real.regular(40, 40), real.random(40, 3)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: gradients(cs.solve(a, b), (a, b)), range(8))
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)
