"""What the tests of PyTorch's gradients share. Without PyTorch, importing this skips them."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # more only spin, on matrices as small as these

with warnings.catch_warnings(
    action="ignore"
):  # what PyTorch says once about its own sparse tensors and tracing
    torch.sparse_csr_tensor([0, 1], [0], [1.0])
    torch.func.jvp(torch.sin, (torch.ones(1),), (torch.ones(1),))


class Tensors:
    """Makes tensors of one dtype on one device."""

    def __init__(self, device, dtype, rng):
        self.device, self.dtype, self.rng = device, np.dtype(dtype), rng

    def array(self, *shape):
        parts = self.rng.standard_normal((2, *shape))
        return np.asarray(parts[0] + 1j * parts[1] if self.dtype.kind == "c" else parts[0], self.dtype)

    def constant(self, array):
        return torch.tensor(np.array(array), device=self.device)

    def of(self, array):
        return self.constant(array).requires_grad_()

    def random(self, *shape):
        return self.of(self.array(*shape))

    def regular(self, *shape):
        return self.of(self.array(*shape) + 4 * np.eye(*shape[-2:], dtype=self.dtype))

    def definite(self, *shape):
        half = self.array(*shape)
        return self.of(half @ half.conj().swapaxes(-1, -2) + np.eye(shape[-1], dtype=self.dtype))


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda":
        request.getfixturevalue("peer")("torch")
    torch.manual_seed(0)
    return request.param


@pytest.fixture(params=[float, complex], ids=["real", "complex"])
def make(request, place, rng):
    return Tensors(place, request.param, rng)


@pytest.fixture
def real(place, rng):
    return Tensors(place, float, rng)


FIXTURES = place, make, real


def check(function, *inputs, forward=True):
    """First and second derivatives, against finite differences."""
    options = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=forward, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_undefined_grad=False, **options)


def gradients(outputs, inputs):
    """Of a fixed real function of the outputs."""
    parts = outputs if isinstance(outputs, tuple) else (outputs,)
    return torch.autograd.grad(sum((part + 1).abs().square().sum() for part in parts), inputs)


def assert_agree(ours, theirs, *inputs, tolerance=1e-9):
    """The two functions have the same results and gradients."""
    found, wanted = ours(*inputs), theirs(*inputs)
    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(found, wanted, **close)
    torch.testing.assert_close(gradients(found, inputs), gradients(wanted, inputs), **close)


class Matrix:
    """A random pattern with a strong diagonal, and values for it."""

    def __init__(self, make, rows, cols=None, symmetric=False):
        shape = rows, cols or rows
        dense = make.array(*shape) * (make.rng.random(shape) < 0.4)
        dense = dense + dense.conj().T if symmetric else dense
        self.host, self.shape = sp.csr_array(dense + 9 * np.eye(*shape)), shape
        self.indptr, self.cols = (
            make.constant(self.host.indptr).long(),
            make.constant(self.host.indices).long(),
        )
        self.rows, self.values = make.constant(self.host.tocoo().row).long(), make.of(self.host.data)

    def dense(self, values):
        matrices = values.new_zeros((*values.shape[:-1], *self.shape))
        matrices[..., self.rows, self.cols] = values
        return matrices

    def csr(self, values):
        if values.is_complex():
            return self.coo(values)  # the only complex layout whose constructor PyTorch differentiates
        return torch.sparse_csr_tensor(self.indptr, self.cols, values, self.shape, check_invariants=True)

    def csc(self, values):
        order = torch.argsort(self.cols, stable=True)
        starts = torch.searchsorted(self.cols[order], torch.arange(self.shape[1] + 1, device=order.device))
        return torch.sparse_csc_tensor(
            starts, self.rows[order], values[order], self.shape, check_invariants=True
        )

    def coo(self, values):
        """Out of order, and with each entry in two parts."""
        places = torch.stack([self.rows, self.cols])
        parts = torch.cat([values.flip(0) / 4, values * 3 / 4])
        return torch.sparse_coo_tensor(
            torch.cat([places.flip(1), places], 1), parts, self.shape, check_invariants=True
        )
