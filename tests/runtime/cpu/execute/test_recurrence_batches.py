"""Large recurrences, whose batch is turned into the lanes: whole, or a few members at a time."""

import functools
import tracemalloc

import numpy as np
import pytest
import torch
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal
from torch_cases import soft_dtw

import generated as ops
import opgen as og

compiled = functools.cache(og.compile)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def cell(op, drive, decay=0.9):
    before = op.axis("t") - 1
    return og.recur("b t", lambda h: og.tanh(decay * h.at(t=before, fill=0) + drive))


def torch_cell(drive, decay=0.9):
    states = [torch.zeros(len(drive))]
    for column in drive.T:
        states.append(torch.tanh(decay * states[-1] + column))
    return torch.stack(states[1:], 1)


@og.define
def leaky_cell(op):
    op.output("out", cell(op, op.input("x", "b t")), "b t")


@og.define
def shared_decay(op):
    op.output("out", cell(op, op.input("x", "b t"), op.input("decay", "")), "b t")


@og.define
def next_member(op):
    x = op.input("x", "b t")
    op.output("out", cell(op, x.at(b=op.axis("b") + 1, fill=0)), "b t")


@og.define
def centred(op):
    states = cell(op, op.input("x", "b t"))
    op.output("out", states - og.mean(states, "b"), "b t")


def assert_agrees(operator, reference, *arrays, atol=1e-4):
    out, pullback = ops.vjp(operator, *arrays)
    g = normal(*out.shape, seed=9, dtype=out.dtype)
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arrays]
    expected = reference(*leaves)
    expected.backward(torch.tensor(g, dtype=torch.float64))
    assert_allclose(out, expected.detach(), 1e-5, atol / 10)
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_allclose(gradient, leaf.grad, 1e-4, atol)


# Too few members to share out; whole vectors; a last member alone; and many vectors for each task.
@pytest.mark.parametrize("shape", [(37, 1000), (256, 300), (257, 203), (20_011, 19)])
def test_a_recurrence_across_a_transposed_batch(shape):
    for at_end in (True, False):
        assert_agrees(compiled(leaky_cell), torch_cell, between_guard_pages(normal(*shape), at_end))


def test_half_precision_is_turned_too():
    x = normal(277, 203, dtype=np.float16)
    assert_allclose(compiled(leaky_cell)(x), torch_cell(torch.tensor(x).double()), 0, 1e-3)


def test_a_view_goes_into_a_destination():
    x = normal(554, 300)[::-2, 7:210]
    out = between_guard_pages(np.full(x.shape, np.nan, np.float32), at_end=True)
    compiled(leaky_cell)(x, out=out)
    assert_allclose(out, torch_cell(torch.tensor(x.astype(float))), 0, 1e-5)


@pytest.mark.parametrize(
    ("operator", "reference", "more"),
    [
        (shared_decay, torch_cell, [np.array(0.5, np.float32)]),
        (next_member, lambda x: torch_cell(torch.cat([x[1:], 0 * x[:1]])), []),
        (centred, lambda x: torch_cell(x) - torch_cell(x).mean(0), []),
    ],
)
def test_members_that_depend_on_each_other(operator, reference, more):
    assert_agrees(compiled(operator), reference, normal(277, 203), *more)


def test_a_table_of_two_axes_has_the_same_bits_on_any_threads(any_threads):
    x, y = normal(259, 13, 3), normal(259, 11, 3, seed=1)
    assert_agrees(ops.soft_dtw, soft_dtw, x, y)
    gradients = []
    for threads in (1, 3):
        ops.set_num_threads(threads)
        out, pullback = ops.vjp(ops.soft_dtw, x, y)
        gradients.append(pullback(out).x_grad)
    assert_array_equal(*gradients)


def test_temporaries_of_the_whole_batch_are_not_allocated():
    x = normal(1024, 32, 2)
    out, pullback = ops.vjp(ops.soft_dtw, x, x[::-1].copy())
    pullback(out)
    pullback(out)
    tracemalloc.start()
    try:
        pullback(out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * x.nbytes
