"""What is particular to CuPy, PyTorch and JAX."""

import numpy as np
import pytest
from checks import assert_close, assert_solves, grid_laplacian, random, well_conditioned
from sparse_checks import relative_error, scattered, shortest

import cusolvepy as cs


def dawdle(library, milliseconds):
    """For about so long, in the library's current stream."""
    if library.module.__name__ == "torch":
        library.module.cuda._sleep(2 * 10**6 * milliseconds)
    else:
        code = 'extern "C" __global__ void dawdle(int n) { while (n--) __nanosleep(1000000); }'
        library.module.RawKernel(code, "dawdle")((1,), (1,), (np.int32(milliseconds),))


def test_cupy_still_writing(peer, rng):
    library, (a, b) = peer("cupy"), (well_conditioned(rng, (300, 300)), random(rng, 300))
    cupy, source, sides, late = library.module, library.up(a), library.up(b), library.up(a * np.nan)
    cs.solve(source, sides)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        dawdle(library, 500)
        late[...] = source
        assert not stream.done
        assert_solves(a, cs.solve(late, sides).get(), b)


def test_torch_still_writing(peer, rng):
    library, (a, b) = peer("torch"), (well_conditioned(rng, (300, 300)), random(rng, 300))
    torch, source, sides, late = library.module, library.up(a), library.up(b), library.up(a * np.nan)
    cs.solve(source, sides)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        dawdle(library, 500)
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


def side_stream(library):
    """A context in which the library works apart from the default stream."""
    cuda = library.module.cuda
    return (
        cuda.stream(cuda.Stream()) if library.module.__name__ == "torch" else cuda.Stream(non_blocking=True)
    )


@pytest.mark.parametrize("columns", [(), (5,)], ids=["vector", "matrix"])
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_sparse_calls_keep_their_turn_in_a_side_stream(peer, rng, name, columns):
    library, A, b = peer(name), scattered(rng, 300, 200), random(rng, (300, *columns))
    expected = shortest(A, b)
    with cs.sparse.qr_factor(2 * A, device="cuda") as qr, side_stream(library):
        values, sides = library.up(A.data), library.up(b)
        late_values, late_sides = library.up(A.data * np.nan), library.up(b * np.nan)
        dawdle(library, 100)
        late_values[...] = values
        qr.refactor(late_values)
        dawdle(library, 100)
        late_sides[...] = sides
        assert relative_error(library.down(qr.solve(late_sides)), expected) < 1e-14

        # The library lends memory again while its stream has yet to write there for the last owner.
        for solve in (qr.solve, lambda sides: qr.lstsq(sides).x):
            spoilt, dropped = library.up(expected * np.nan), library.up(expected * 0)
            dawdle(library, 100)
            dropped[...] = spoilt
            del dropped
            assert relative_error(library.down(solve(sides)), expected) < 1e-14


@pytest.mark.parametrize("stack", [(), (2, 3)], ids=["short", "long"])
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_dense_result_outlasts_the_last_owner_of_its_memory(peer, rng, name, stack):
    library, a = peer(name), well_conditioned(rng, (*stack, 20, 20))
    with side_stream(library):
        given, spoilt, dropped = library.up(a), library.up(a * np.nan), library.up(a * 0)
        dawdle(library, 100)
        dropped[...] = spoilt
        del dropped
        assert_close(library.down(cs.inv(given)), np.linalg.inv(a))


def test_each_jax_result_has_a_buffer_of_its_own(peer):
    library = peer("jax")
    jax, given = library.module, [library.up(scale * np.eye(2)) for scale in (1.0, 2.0, 4.0)]
    results = [(cs.inv(a), cs.det(a)) for a in given[:2]]
    with jax.disable_jit():
        results.append((cs.inv(given[2]), cs.det(given[2])))
    assert [(float(x[1, 1]), float(det)) for x, det in results] == [(1, 1), (0.5, 4), (0.25, 16)]
    assert jax.jit(lambda y: y * cs.det(given[1]))(2.0) == 8  # of an array that is not being traced
    single = library.up(3 * np.eye(2, dtype="f"))
    with jax.enable_x64(False):
        narrowed = library.down(cs.det(single))
    assert (narrowed.dtype, narrowed) == (np.float32, 9)


def test_what_torch_does_lazily(peer, rng):
    library, a = peer("torch"), well_conditioned(rng, (5, 5), complex)
    assert_close(library.down(cs.inv(library.up(a).mH)), np.linalg.inv(a.conj().T))
    assert_close(library.down(cs.inv(library.up(1j * a).conj().imag)), np.linalg.inv(-a.real))
    assert cs.inv(library.up(a).requires_grad_()).requires_grad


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
