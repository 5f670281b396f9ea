"""What is particular to CuPy, PyTorch and JAX."""

import numpy as np
import pytest
from checks import assert_close, assert_solves, grid_laplacian, random, well_conditioned

import cusolvepy as cs


def test_cupy_still_writing(peer, rng):
    cupy, (a, b) = peer("cupy").module, (well_conditioned(rng, (300, 300)), random(rng, 300))
    source, sides, late = cupy.asarray(a), cupy.asarray(b), cupy.full(a.shape, np.nan)
    dawdle = cupy.RawKernel(
        'extern "C" __global__ void dawdle() { for (int i = 0; i < 500; i++) __nanosleep(1000000); }',
        "dawdle",
    )
    cs.solve(source, sides)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        dawdle((1,), (1,), ())
        late[...] = source
        assert not stream.done
        assert_solves(a, cs.solve(late, sides).get(), b)


def test_torch_still_writing(peer, rng):
    library, (a, b) = peer("torch"), (well_conditioned(rng, (300, 300)), random(rng, 300))
    torch, source, sides, late = library.module, library.up(a), library.up(b), library.up(a * np.nan)
    cs.solve(source, sides)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        late.copy_(source)
        assert not stream.query()
        assert_solves(a, library.down(cs.solve(late, sides)), b)


def test_jax_still_writing(peer, rng):
    library, (a, b) = peer("jax"), (well_conditioned(rng, (4000, 4000)), random(rng, 4000))
    late, doubling, sides = library.up(a), library.up(2 * np.eye(4000)), library.up(b)
    cs.solve(late @ doubling, sides)
    for _ in range(40):  # no buffer that JAX recycles holds the last product
        late = late @ doubling
    assert not late.is_ready()
    assert_solves(2.0**40 * a, library.down(cs.solve(late, sides)), b)


def test_what_torch_does_lazily(peer, rng):
    library, a = peer("torch"), well_conditioned(rng, (5, 5), complex)
    assert_close(library.down(cs.inv(library.up(a).mH)), np.linalg.inv(a.conj().T))
    assert_close(library.down(cs.inv(library.up(1j * a).conj().imag)), np.linalg.inv(-a.real))
    with pytest.raises(ValueError, match="requires a gradient"):
        cs.inv(library.up(a).requires_grad_())


def test_csrlsvqr_gives_the_kind_of_b(peer, rng):
    library, A, b = peer("cupy"), grid_laplacian(2, 1.0), random(rng, 4)
    assert_solves(A.toarray(), library.down(cs.sparse.csrlsvqr(A, library.up(b))), b)


def test_cupys_views(peer, rng, dtype):
    library, a, b = peer("cupy"), well_conditioned(rng, (3, 6, 6), dtype), random(rng, (12, 4), dtype)
    views = np.s_[::-2, ::-1, ::-1], np.s_[::-2, 1::2]
    x = cs.solve(library.up(a)[views[0]], library.up(b)[views[1]])
    assert_solves(a[views[0]], library.down(x), b[views[1]])


def test_jax_arrays_that_have_no_values(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    a = jax.device_put(2 * np.eye(2, dtype="f"), jax.devices("cpu")[0])
    assert cs.det(a) == 4
    for transform in (jax.grad, jax.jit, jax.vmap):
        with pytest.raises(TypeError, match="a is being traced by JAX"):
            transform(cs.det)(a)
    a.delete()
    with pytest.raises(ValueError, match="a has been deleted"):
        cs.det(a)
