"""Sorting, ranges, scattered extremes and the small reductions at their edges."""

import numpy as np
import pytest
import torch
from arrays import assert_agrees_with_pytorch, normal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og

SPECIAL = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0])
VALUES = st.lists(SPECIAL | st.floats(width=32), max_size=150).map(lambda v: np.array(v, "f"))


@og.define(order=2)
def small(op):
    x = op.input("x", "n k")
    op.output("product", og.prod(x, "k"), "n")
    op.output("some", og.any(x > 0, "k"), "n")
    op.output("every", og.all(x > 0, "k"), "n")


@og.define(order=2)
def spans(op):
    x, start = op.input("x", "k"), op.input("start", "n", dtype=int)
    bounds = {"start": start, "stop": op.input("stop", "n", dtype=int)}
    for name in ("sum", "prod", "mean", "max", "min", "logsumexp", "argmax", "argmin"):
        op.output(name, getattr(og, name)(x, "k", **bounds), "n")


@og.define
def place(op):
    edges, x = op.input("edges", "v"), op.input("x", "*n")
    op.output("out", og.searchsorted(edges, "v", x, side=op.attr("side", "left")), "*n")


@og.define(order=2)
def lowest(op):
    x, ids = op.input("x", "e"), op.input("ids", "e", dtype=int)
    op.axis("s", size=3)
    op.output("out", og.scatter_min(x, "e", s=ids), "s")


@og.define
def prefix(op):
    x, lengths = op.input("x", "b t"), op.input("lengths", "b", dtype=int)
    op.require(lengths >= 1, "a sequence is empty")
    op.output("out", og.mean(x, "t", stop=lengths), "b")


@og.define
def gated(op):
    x = op.input("x", "n (2 h)")
    op.output("out", x.at(**{"2": 0}) * og.sigmoid(x.at(**{"2": 1})), "n h")


@og.define
def streak(op):
    x, t = op.input("x", "t"), op.axis("t")

    def step(count, total):
        count = og.where(total.at(t=t - 1, fill=0) > 1, 0, count.at(t=t - 1, fill=0)) + 1
        return count, og.where(count > 1, total.at(t=t - 1, fill=0), 0) + x

    count, total = og.recur(("t", "t"), step, dtype=(int, float))
    op.output("count", count, "t")
    op.output("total", total, "t")


DECLARED = [small, spans, place, lowest, prefix, gated, streak]


@pytest.fixture(scope="module")
def ours():
    return og.compile(DECLARED)


@given(VALUES, st.booleans(), st.floats(0, 1))
def test_sorting_is_stable_with_nan_as_the_largest(x, descending, share):
    values, indices = torch.tensor(x).sort(descending=descending, stable=True)
    k = int(share * len(x))
    for found, count in [
        (ops.sort(x, descending=descending), len(x)),
        (ops.topk(x, k=k, largest=descending), k),
    ]:
        assert_array_equal(found.indices, indices[:count])
        assert_array_equal(found.values, values[:count])


def test_more_than_there_are_is_refused():
    with pytest.raises(ValueError, match="cannot pick more"):
        ops.topk(np.ones(3), k=4)


@given(edges=VALUES, x=VALUES, side=st.sampled_from(["left", "right"]))
def test_searching_is_numpys(ours, edges, x, side):
    edges = np.sort(edges)
    assert_array_equal(ours.place(edges, x, side=side), np.searchsorted(edges, x, side))


def test_small_reductions_over_nothing_and_over_zeros(ours):
    assert [each.tolist() for each in ours.small(np.ones((1, 0)))] == [[1], [False], [True]]
    x = np.array([[2.0, 3, 4], [2, 0, 4], [0, 0, 4]])
    found, pullback = ops.vjp(ours.small, x)
    assert [each.tolist() for each in found] == [[24, 0, 0], [True] * 3, [True, False, False]]
    assert pullback(np.ones(3)).x_grad.tolist() == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]


def test_ranges_hide_what_is_outside_them(ours):
    x = np.array([np.nan, 2, 5, 5, 1, np.inf])
    found, pullback = ops.vjp(ours.spans, x, [1, 3, 4], [5, 3, 2])
    full = [13, 50, 3.25, 5, 1, np.log(np.exp(x[1:5]).sum()), 2, 4]
    empty = [0, 1, np.nan, -np.inf, np.inf, -np.inf, -1, -1]
    assert_allclose(np.transpose(found), [full, empty, empty])
    ones = np.ones(3)
    assert pullback(ones, None, None, ones, None, None).x_grad.tolist() == [0, 1, 2, 1, 1, 0]


@pytest.mark.parametrize(("start", "stop"), [(-1, 2), (0, 4), (2**62, 0)])
def test_a_bound_outside_the_axis_raises(ours, start, stop):
    with pytest.raises(IndexError, match="spans: "):
        ours.spans(np.ones(3), [start], [stop])


def test_a_scattered_extreme_keeps_nan_and_favours_the_first(ours):
    out, pullback = ops.vjp(ours.lowest, np.array([1.0, np.nan, 1, 0, 2]), [0, 2, 0, 2, 0])
    assert_array_equal(out, [1, np.inf, np.nan])
    assert pullback(np.array([1.0, 2, 3])).x_grad.tolist() == [1, 3, 0, 0, 0]
    with pytest.raises(IndexError, match="lowest: "):
        ours.lowest([1.0], [3])


@pytest.mark.parametrize("columns", [(), (40,)])
def test_a_scattered_maximum_is_the_same_on_any_threads(any_threads, columns):
    x, ids = np.round(normal(100_000, *columns)), np.random.default_rng(0).integers(0, 999, 100_000)
    expected = np.full((1000, *columns), -np.inf, "f")
    np.maximum.at(expected, ids, x)
    gradients = []
    for count in (1, 2):
        ops.set_num_threads(count)
        out, pullback = ops.vjp(ops.segment_max, x, ids, num_segments=1000)
        assert_array_equal(out, expected)
        gradients.append(pullback(np.ones_like(out)).x_grad)
    assert_array_equal(*gradients)
    assert gradients[0].sum() == expected[:999].size


def test_a_requirement_on_data(ours):
    assert ours.prefix([[1.0, 3, np.nan]], [2]) == 2
    with pytest.raises(ValueError, match="prefix: a sequence is empty"):
        ours.prefix(np.ones((2, 3)), [2, 0])


def test_a_number_in_a_split_dimension(ours):
    assert_agrees_with_pytorch(ours.gated, torch.nn.functional.glu, normal(3, 38))
    with pytest.raises(ValueError, match=r"\(3, 5\)"):
        ours.gated(normal(3, 5))


def test_states_of_different_types(ours):
    (count, total), pullback = ops.vjp(ours.streak, np.full(5, 0.5))
    assert (count.tolist(), total.tolist()) == ([1, 2, 3, 1, 2], [0.5, 1, 1.5, 0.5, 1])
    assert pullback(np.ones(5)).x_grad.tolist() == [3, 2, 1, 2, 1]


@pytest.mark.slow
@pytest.mark.parametrize("declaration", DECLARED, ids=lambda each: each.name)
def test_check_passes(declaration):
    og.check(declaration)
