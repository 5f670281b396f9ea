"""Seeded Hypothesis tests over shapes, strides and dtypes."""

import numpy as np
from checks import assert_solves, random, transposed, well_conditioned
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import cusolvepy as cs


def rearranged(data, array):
    """The same values, with the axes in any order in memory, reversed or with gaps, at any offset."""
    order = data.draw(st.permutations(range(array.ndim)))
    steps = [data.draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in order]
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    offset = data.draw(st.sampled_from([0, 0, 3]))
    room = np.full(int(np.prod(shape)) * array.itemsize + offset, 255, np.uint8)[offset:].view(array.dtype)
    view = room.reshape(shape)[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = array
    return view


@settings(max_examples=200)
@given(
    data=st.data(),
    stacks=mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3),
    n=st.integers(1, 40),
    columns=st.none() | st.integers(1, 4),
    kinds=st.tuples(*[st.sampled_from("fdFD")] * 2),
    trans=st.integers(0, 2),
)
def test_any_system_is_solved_by_any_route(device, data, stacks, n, columns, kinds, trans):
    rng = np.random.default_rng(n)
    a = well_conditioned(rng, (*stacks.input_shapes[0], n, n), kinds[0])
    b = random(rng, (*stacks.input_shapes[1], n, columns or 1), kinds[1])
    odd_a, odd_b = rearranged(data, a), rearranged(data, b if columns else b[..., 0])
    vector = columns is None

    x = cs.solve(odd_a, odd_b, transposed=trans == 1, vector=vector, device=device)
    assert x.dtype == np.result_type(a, b)
    assert_solves(transposed(a, trans % 2), x[..., None] if vector else x, b)

    factors = cs.lu_factor(odd_a.astype(x.dtype, copy=False), device=device)
    pair = (rearranged(data, factors[0]), rearranged(data, factors[1]))
    for source in (factors, pair):
        x = cs.lu_solve(source, odd_b, trans, vector=vector, device=device)
        assert_solves(transposed(a, trans), x[..., None] if vector else x, b)
    np.testing.assert_array_equal(odd_a, a)
    np.testing.assert_array_equal(odd_b, b if columns else b[..., 0])
