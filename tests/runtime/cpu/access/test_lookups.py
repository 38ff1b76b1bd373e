"""Lookups with an index for each element, which read their indices straight from the input."""

import numpy as np
import pytest
from guard_pages import between_guard_pages
from numpy.testing import assert_array_equal

import generated as ops
import opgen as og


@og.define
def picked(op):
    x, index = op.input("x", "b k"), op.input("index", "b j", dtype=int)
    op.output("out", x.at(k=index, fill=-1), "b j")


@og.define
def followed(op):
    """The second lookup's positions come from the first, not from memory."""
    links, index = op.input("links", "b k", dtype=int), op.input("index", "b j", dtype=int)
    op.output("out", links.at(k=links.at(k=index)), "b j")


def integers(below, *shape, seed=0):
    return np.random.default_rng(seed).integers(below, size=shape)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("columns", [1, 63, 64, 200])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rows_of_any_length_stay_within_their_arrays(dtype, columns, at_end):
    x, index = integers(9, 5, 77).astype(dtype), integers(77, 5, columns)
    x, index = (between_guard_pages(each, at_end) for each in (x, index))
    assert_array_equal(ops.gather(x, index), np.take_along_axis(x, index, 1))
    g, expected = integers(5, 5, columns).astype(dtype), np.zeros_like(x)
    np.add.at(expected, (np.arange(5)[:, None], index), g)
    assert_array_equal(ops.gather_grad(x, index, g).x_grad, expected)


@pytest.mark.parametrize("stray", [-1, 50, 2**32, -(2**63)])
def test_one_stray_lane_gets_the_fill_and_no_gradient(stray):
    x = between_guard_pages(integers(9, 128, 50).astype(np.float32), at_end=True)
    index = integers(50, 128, 128)
    expected, counts = np.take_along_axis(x, index, 1), np.zeros_like(x)
    np.add.at(counts, (np.arange(128)[:, None], index), 1 - np.eye(128))
    np.fill_diagonal(index, stray)
    np.fill_diagonal(expected, -1)
    out, pullback = ops.vjp(og.compile(picked), x, index)
    assert_array_equal(out, expected)
    assert_array_equal(pullback(np.ones_like(out)).x_grad, counts)


@pytest.mark.parametrize("axis", [0, 1])
def test_views_of_the_table_and_of_the_indices(axis):
    wide, index = integers(99, 600, 640).astype(np.float32), integers(300, 600, 640, seed=1)
    for x in (wide[::2, :320], wide[:300, ::2], np.broadcast_to(wide[:300, :1], (300, 320))):
        for own in (index[::2, 320:], np.broadcast_to(index[:300, :1], (300, 320))):
            assert_array_equal(ops.gather(x, own, axis=axis), np.take_along_axis(x, own, axis))


def test_positions_that_are_themselves_looked_up():
    links, index = integers(90, 7, 90), integers(90, 7, 300, seed=1)
    expected = np.take_along_axis(links, np.take_along_axis(links, index, 1), 1)
    assert_array_equal(og.compile(followed)(links, index), expected)


@pytest.mark.parametrize("rows", [3, 8, 100])
def test_a_lookup_along_an_axis_of_size_one(rows):
    logits, labels = np.arange(rows, dtype=np.float32)[:, None], np.zeros(rows, int)
    assert_array_equal(ops.softmax_cross_entropy(logits, labels), np.zeros(rows))
    assert_array_equal(ops.gather(logits, labels[:, None]), logits)
