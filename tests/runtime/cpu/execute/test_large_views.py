"""Large inputs in another order than C's, which are read in place or transposed by squares."""

import tracemalloc

import numpy as np
import pytest
import torch
from guard_pages import between_guard_pages
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops

VIEWS = {
    "transposed": ((301, 263), lambda x: x.T),
    "channels last": ((3, 23, 29, 37), lambda x: x.transpose(0, 3, 1, 2)),
    "fortran": ((41, 43, 47), lambda x: x.T),
    "part of a transpose": ((301, 400), lambda x: x[::-1, 7:270].T),
    "three long rows": ((30_011, 3), lambda x: x.T),
    "three long columns": ((3, 30_011), lambda x: x.T),
    "rows a page apart": ((67, 1024), lambda x: x.T),
    "just over a line": ((17, 4_111), lambda x: x.T),
    "every other": ((263, 601), lambda x: x[:, ::2]),
    "repeated": ((151, 263), lambda x: np.broadcast_to(x.T, (2, 263, 151))),
}


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", VIEWS)
def test_maps_and_reductions_stay_within_the_array(name, dtype):
    shape, view = VIEWS[name]
    for at_end in (True, False):
        x = view(between_guard_pages(normal(*shape, dtype=dtype), at_end))
        out = ops.relu(x)
        assert out.flags.c_contiguous
        assert_array_equal(out, np.maximum(x, 0))
        for axis in (0, -1, None):
            assert_allclose(ops.reduce_sum(x, axis=axis), x.sum(axis, float), 1e-4, 1e-3)


@pytest.mark.parametrize("name", ["transposed", "channels last", "three long columns"])
def test_gradients_of_a_view_from_a_view(name):
    shape, view = VIEWS[name]
    x, g = view(normal(*shape)), view(normal(*shape, seed=1))
    leaf = torch.tensor(x.astype(float), requires_grad=True)
    leaf.softmax(-1).backward(torch.tensor(g.astype(float)))
    assert_allclose(ops.vjp(ops.softmax, x)[1](g).x_grad, leaf.grad, 1e-3, 1e-6)


def test_positions_are_counted_in_c_order():
    x = normal(301, 263).T
    for axis in (0, 1):
        assert_array_equal(ops.argmax(x, axis=axis), x.argmax(axis))
    x = normal(3, 30_011).T
    dropped = []
    for each in (x, x.copy()):
        ops.seed(1)
        dropped.append(ops.dropout(each, p=0.5))
    assert_array_equal(*dropped)


def test_integers_keep_their_bits():
    x, index = normal(263, 301), np.random.default_rng(1).integers(301, size=(301, 263)).T
    assert_array_equal(ops.gather(x, index, axis=1), np.take_along_axis(x, index, 1))


def test_a_reduction_does_not_copy_a_transposed_input():
    x = normal(1000, 1000).T
    ops.reduce_max(x, axis=1)
    tracemalloc.start()
    out = ops.reduce_max(x, axis=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(out, x.max(1))
    assert peak < x.nbytes / 10


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(4)), st.permutations([5, 17, 16, 51]), st.integers(0, 3))
def test_any_order_of_dimensions(order, shape, flipped):
    x = np.flip(normal(*shape), flipped).transpose(order)
    assert_array_equal(ops.subtract(x, np.ones(x.shape, np.float32)), x - 1)
