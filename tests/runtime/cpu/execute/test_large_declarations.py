"""Declarations from outside the gallery, at the odd and large sizes where schedules change."""

import functools
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import assert_agrees_with_pytorch, normal, normal64
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from opgen.project.explaining import explanation
from opgen.runtime.cpu import threads

compiled = functools.cache(og.compile)


@og.define
def two_taps_back(op):
    x, t = op.input("x", "t c"), op.axis("t")

    def step(h):
        return og.tanh(0.5 * h.at(t=t - 1, fill=0) - 0.3 * h.at(t=t - 2, fill=1) + x)

    op.output("out", og.recur("t c", step), "t c")


def torch_two_taps_back(x):
    states = [torch.tanh(x[0] - 0.3)]
    states.append(torch.tanh(0.5 * states[0] - 0.3 + x[1]))
    for row in x[2:]:
        states.append(torch.tanh(0.5 * states[-1] - 0.3 * states[-2] + row))
    return torch.stack(states)


@og.define
def discounted(op):
    x, rate, t = op.input("x", "t c"), op.input("rate", "c"), op.axis("t")
    op.output("out", og.recur("t c", lambda h: og.sigmoid(rate) * h.at(t=t + 1, fill=0) + x), "t c")


def torch_discounted(x, rate):
    totals = [0]
    for row in x.flip(0):
        totals.append(rate.sigmoid() * totals[-1] + row)
    return torch.stack(totals[:0:-1])


@og.define
def blurred(op):
    x, w = op.input("x", "y x"), op.input("w", "r")
    j = op.axis("j", size=op.size("x") - op.size("r") + 1)
    op.output("out", og.tanh(og.sum(w * x.at(x=j + op.axis("r")), "r")), "y j")


@og.define
def edges(op):
    u, x, y = op.input("u", "y x"), op.axis("x"), op.axis("y")
    sides = u.at(x=x - 3, fill=2) * u.at(x=x + 5, y=y - 1, fill=-1) + u.at(x=(x + 2) % op.size("x"))
    op.output("out", og.where((x != y) & (x <= 2 * y), sides, u), "y x")


def torch_edges(u):
    y, x = torch.arange(len(u))[:, None], torch.arange(u.shape[1])
    left, right = F.pad(u, (3, -3), value=2), F.pad(u, (-5, 5, 1, -1), value=-1)
    return torch.where((x != y) & (x <= 2 * y), left * right + u.roll(-2, 1), u)


@og.define
def gravity(op):
    x, y, mass = op.input("x", "i d"), op.input("y", "j d"), op.input("mass", "j")
    pull = mass * (og.sum((y - x) ** 2, "d") + 0.1) ** -1.5
    op.output("out", og.sum(pull * (y - x), "j"), "i d")


def torch_gravity(x, y, mass):
    apart = y - x[:, None]
    return ((mass * ((apart**2).sum(-1) + 0.1) ** -1.5)[..., None] * apart).sum(1)


@og.define
def both_extremes(op):
    x, y = op.input("x", "i d"), op.input("y", "j d")
    affinity = og.exp(-og.sum(og.abs(x - y), "d"))
    op.output("out", og.max(affinity, "j") + og.mean(og.max(affinity, "i"), "j"), "i")


def torch_both_extremes(x, y):
    affinity = (-torch.cdist(x, y, p=1)).exp()
    return affinity.amax(1) + affinity.amax(0).mean()


@og.define
def table_lookup(op):
    table, x = op.input("table", "c k"), op.input("x", "n")
    place = og.sigmoid(x) * (op.size("k") - 1)
    low = og.floor(place)
    below = og.cast(low, int)
    share = place - low
    op.output("out", table.at(k=below) * (1 - share) + table.at(k=below + 1, fill=0) * share, "c n")


def torch_table_lookup(table, x):
    place = x.sigmoid() * (table.shape[1] - 1)
    below = place.floor().long()
    return torch.lerp(table[:, below], table[:, below + 1], place - below)


CASES = [
    (two_taps_back, torch_two_taps_back, [(403, 1031)], "in bands along t"),
    (discounted, torch_discounted, [(1202, 517), (517,)], "in bands along t"),
    (
        blurred,
        lambda x, w: F.conv1d(x[:, None], w[None, None])[:, 0].tanh(),
        [(1500, 203), (5,)],
        "the last vector overlaps",
    ),
    (edges, torch_edges, [(701, 1003)], "lanes along x"),
    (gravity, torch_gravity, [(1501, 3), (1213, 3), (1213,)], "in a series"),
    (both_extremes, torch_both_extremes, [(1501, 3), (1213, 3)], "min_of_affinity"),
    (table_lookup, torch_table_lookup, [(19, 301), (20_011,)], "table_grad"),
]
each_case = pytest.mark.parametrize(
    ("declaration", "reference", "shapes", "mechanism"), CASES, ids=[c[0].name for c in CASES]
)


@each_case
def test_values_and_gradients(declaration, reference, shapes, mechanism):
    assert mechanism in "\n".join(explanation(declaration, [",".join(map(str, s)) for s in shapes]))
    arrays = [between_guard_pages(normal64(*shape), True) for shape in shapes]
    assert_agrees_with_pytorch(compiled(declaration), reference, *arrays, rtol=1e-9, atol=1e-9)


@pytest.mark.slow
@each_case
def test_float32_is_the_same_on_any_number_of_threads(declaration, reference, shapes, mechanism):
    arrays, found = [normal(*shape, seed=n) for n, shape in enumerate(shapes)], []
    before = threads.state[threads.Word.LIMIT]
    try:
        for count in (1, 2, 5):
            threads.set_num_threads(count)
            out, pullback = ops.vjp(compiled(declaration), *arrays)
            found.append([out, *pullback(out)])
    finally:
        threads.set_num_threads(before)
    expected = reference(*(torch.tensor(each).double() for each in arrays)).numpy()
    assert_allclose(found[0][0], expected, atol=1e-4 * abs(expected).max())
    for first, *others in zip(*found, strict=True):
        for other in others:
            assert_array_equal(other, first)


@pytest.mark.parametrize("width", [1001, 1024])
def test_a_map_in_place_visits_no_element_twice(width):
    x, row = normal(700, width), normal(width, seed=1)
    expected = x + row
    assert ops.add(x, row, out=x) is x
    assert_array_equal(x, expected)


@pytest.mark.slow
def test_the_copies_of_a_shared_result_do_not_grow_with_the_work():
    x, mass = normal(30_000, 3), normal(30_000)
    out, pullback = ops.vjp(compiled(gravity), x, x, mass)
    pullback(out)
    tracemalloc.start()
    try:
        pullback(out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 * 2**20


@og.define
def nearest_allowed(op):
    x, y, allowed = op.input("x", "i"), op.input("y", "j"), op.input("allowed", "j", dtype=bool)
    op.output("out", og.min(og.where(allowed, (x - y) ** 2, np.inf), "j"), "i")


@pytest.mark.parametrize(
    ("y", "allowed", "out", "x_grad", "y_grad"),
    [
        ([0, 2, 2], [1, 1, 1], [1, 9], [2, 6], [-2, -6, 0]),  # a tie goes to the first
        ([0, 2, np.nan], [0, 1, 0], [1, 9], [-2, 6], [0, -4, 0]),
        ([0, 2], [0, 0], [np.inf] * 2, [0, 0], [0, 0]),
        ([0, np.nan], [1, 1], [np.nan] * 2, [np.nan] * 2, [0, np.nan]),
    ],
)
def test_an_extreme_over_pairs_has_the_slope_of_what_it_picks(y, allowed, out, x_grad, y_grad):
    arrays = np.array([1.0, 5.0]), np.array(y, float), np.array(allowed, bool)
    found, pullback = ops.vjp(compiled(nearest_allowed), *arrays)
    for pair in zip([found, *pullback(np.ones(2))], [out, x_grad, y_grad], strict=False):
        assert_array_equal(*pair)


@og.define
def ragged_lookup(op):
    ids, ends, x = (
        op.input("ids", "e", dtype=int),
        op.input("ends", "i", dtype=int),
        op.input("x", "n"),
    )
    start = ends.at(i=op.axis("i") - 1, fill=0)
    op.output("out", og.sum(x.at(n=ids), "e", start=start, stop=ends), "i")


def test_a_bad_id_counts_only_inside_some_range():
    ids, x = np.array([0, 2, 1, 7]), np.array([1.0, 10.0, 100.0])
    assert_array_equal(compiled(ragged_lookup)(ids, np.array([1, 3]), x), [1, 110])
    with pytest.raises(IndexError, match="7"):
        compiled(ragged_lookup)(ids, np.array([1, 4]), x)
