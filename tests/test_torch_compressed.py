"""What PyTorch's CSR and CSC tensors see of the gradients that pass round their constructor."""

import gc
import weakref

import numpy as np
import pytest
from torch_checks import FIXTURES, Matrix, torch

from cusolvepy import sparse

place, make, real = FIXTURES
pytestmark = pytest.mark.parametrize("layout", ["csr", "csc"])


class Both:
    """A sparse tensor and a dense one of the same values, and the same loss of each."""

    def __init__(self, real, layout, multiplies=False):
        self.a, b = Matrix(real, 5), real.constant(real.array(5, 2))
        self.values = self.a.values
        self.matrix, self.dense = getattr(self.a, layout)(self.values), self.a.dense(self.values)

        def loss(matrix, solve):
            total = solve(matrix, solve(matrix, b)).sum() + solve(matrix, b).square().sum()
            return total + (matrix @ b).square().sum() / 1e3 if multiplies else total

        self.ours = lambda: loss(self.matrix, sparse.spsolve)
        self.theirs = lambda: loss(self.dense, torch.linalg.solve)

    def on_pattern(self, gradient):
        return gradient.to_dense()[self.a.rows, self.a.cols]


@pytest.mark.parametrize("multiplies", [False, True])
@pytest.mark.parametrize("with_values", [False, True])
def test_the_gradient_of_the_tensor_itself(real, layout, multiplies, with_values):
    both = Both(real, layout, multiplies)
    (wanted,) = torch.autograd.grad(both.theirs(), both.values)
    found = torch.autograd.grad(both.ours(), [both.matrix, both.values][: 1 + with_values])
    torch.testing.assert_close([both.on_pattern(found[0]), *found[1:]], [wanted] * len(found))


def test_a_gradient_that_is_retained_after_the_solve(real, layout):
    both = Both(real, layout, multiplies=True)  # PyTorch retains only a gradient that is dense
    (wanted,), loss = torch.autograd.grad(both.theirs(), both.values), both.ours()
    both.matrix.retain_grad()
    loss.backward()
    torch.testing.assert_close([both.on_pattern(both.matrix.grad), both.values.grad], [wanted] * 2)


@pytest.mark.parametrize("is_early", [False, True])
def test_a_hook_is_heeded(real, layout, is_early):
    both = Both(real, layout)
    loss = None if is_early else both.ours()
    both.matrix.register_hook(lambda gradient: gradient * 2)
    losses = both.ours() if is_early else loss, 2 * both.theirs()
    torch.testing.assert_close(*(torch.autograd.grad(one, both.values) for one in losses))


@pytest.mark.parametrize("fails", [False, True])
def test_one_backward_pass_leaves_nothing_for_the_next(real, layout, fails):
    both = Both(real, layout)
    if fails:
        with both.matrix.register_hook(lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
            both.ours().backward()
    else:
        torch.autograd.grad(both.ours(), both.matrix)
    (found,) = torch.autograd.grad(both.matrix.values().sum(), both.values)
    torch.testing.assert_close(found, torch.ones_like(found))


def test_higher_derivatives_beside_another_use(real, layout):
    both = Both(real, layout, multiplies=True)

    def second(loss, **options):
        (first,) = torch.autograd.grad(loss, both.values, create_graph=True)
        return torch.autograd.grad(first.square().sum(), both.values, **options)

    with pytest.raises(NotImplementedError, match="higher derivatives"):
        second(both.ours(), create_graph=True)
    torch.testing.assert_close(second(both.ours()), second(both.theirs()))


def test_a_derivative_of_the_gradient_of_the_tensor(real, layout):
    both = Both(real, layout)

    def second(loss, matrix):
        (first,) = torch.autograd.grad(loss, matrix, create_graph=True)
        return torch.autograd.grad(both.on_pattern(first).square().sum(), both.values)

    torch.testing.assert_close(second(both.ours(), both.matrix), second(both.theirs(), both.dense))


def test_a_spent_tensor_still_solves_but_gives_no_part_of_a_gradient(real, layout):
    both = Both(real, layout, multiplies=True)
    both.ours().backward()
    with torch.no_grad():
        torch.testing.assert_close(both.ours(), both.theirs())
    torch.testing.assert_close(both.ours(), both.theirs())
    if layout == "csr":  # of a parameter, which solves reach without it
        with pytest.raises(RuntimeError, match="make it again"):
            torch.autograd.grad(both.ours(), both.matrix)
    else:
        (found,) = torch.autograd.grad(both.ours(), both.matrix)
        torch.testing.assert_close((both.on_pattern(found),), torch.autograd.grad(both.theirs(), both.values))


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_values_go_with_their_tensor(real, layout, create_graph):
    both = Both(real, layout)
    torch.autograd.grad(both.ours(), both.matrix, create_graph=create_graph)
    values = weakref.ref(both.values)
    del both
    gc.collect()
    assert values() is None


def test_a_large_tensor_is_never_made_dense(real, layout):
    n = 200_000
    lines, values = torch.arange(n + 1, device=real.device), real.of(np.full(n, 2.0))
    A = getattr(torch, f"sparse_{layout}_tensor")(lines, lines[:-1], values, (n, n), check_invariants=True)
    x = np.ones(n)
    for _ in range(2):
        x = sparse.spsolve(A, x, ordering="natural", device=real.device)
    of_matrix, of_values = torch.autograd.grad(x.sum(), (A, values))
    torch.testing.assert_close([of_matrix.values(), of_values], [torch.full_like(values, -0.25)] * 2)
