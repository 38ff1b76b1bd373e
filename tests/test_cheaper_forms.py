"""Steps that kernels take in place of the plain ones, and that must give the plain results."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from opgen.runtime import scalars

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@og.define
def ranged(op):
    x = op.input("x", "n")
    op.output("out", op.attr("start", 0.0) + op.attr("width", 1.0) * op.uniform(like=x), "n")
    op.output("other", x + 1, "n")


@og.define
def shares(op):
    x = op.input("x", "n k")
    e = og.exp(x - og.max(x, "k"))
    op.output("out", e / og.sum(e, "k"), "n k")
    op.output("terms", e, "n k")
    op.output("total", og.sum(e, "k"), "n")


@og.define
def direction(op):
    gap = op.input("x", "n k") - op.input("centre", "n")
    op.output("out", gap * og.rsqrt(og.sum(gap * gap, "k")), "n k")


@pytest.fixture(scope="module")
def own():
    return og.compile([ranged, shares, direction])


@pytest.mark.parametrize("offset", [0, 2**32 - 70, 2**32, 2**40 + 5])
@pytest.mark.parametrize(("start", "width"), [(0.0, 1.0), (0.125, -3.0), (0.0, 2.0**-120)])
def test_draws_from_a_range_at_any_position(own, start, width, offset):
    run, x = own.ranged._operator.run, np.zeros(150, np.float32)
    drawn = run([x], [start, width], key=7, offset=offset)["out"]
    expected = start + width * scalars.uniform(7, 0, offset + np.arange(150))
    assert_array_equal(drawn, expected.astype(np.float32))


@each_type
def test_shares_of_a_row_are_rounded_as_quotients(own, dtype):
    x = np.random.default_rng(0).uniform(-20, 20, (300, 333)).astype(dtype)
    x[0, 1:], x[1, 5], x[2], x[3, 7] = -np.inf, np.nan, -np.inf, np.inf
    out, terms, total = own.shares(x)
    assert out[0, 0] == 1
    assert_array_equal(out, terms / total[:, None])


def test_shares_that_are_nearly_subnormal():
    x = np.linspace([0] * 3, [-80, -95, -110], 300, axis=1, dtype=np.float32)
    expected = torch.tensor(x).double().softmax(-1)
    assert_allclose(ops.softmax(x), expected, 5e-7, 2 * np.finfo(np.float32).smallest_subnormal)


@each_type
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("width", [15, 16, 31, 32, 33, 63, 64, 65])
def test_a_window_that_hangs_over_by_one_lane_adds_within_its_row(width, stride, dtype):
    x = np.random.default_rng(0).standard_normal((8, 16, 9, width)).astype(dtype)
    out, pullback = ops.vjp(ops.max_pool2d, x, size=3, stride=stride, padding=1)
    g = between_guard_pages(np.round(4 * out), at_end=True)
    leaf = torch.tensor(x, requires_grad=True)
    F.max_pool2d(leaf, 3, stride, 1).backward(torch.tensor(g))
    assert_array_equal(pullback(g).x_grad, leaf.grad)


@pytest.mark.parametrize("length", [0, 2, 1000])
def test_a_gradient_whose_sum_is_split_around_other_sums(own, length):
    rng = np.random.default_rng(0)
    x, g, centre = rng.normal(size=(40, length)), rng.normal(size=(40, length)), rng.normal(size=40)
    leaf = torch.tensor(centre, requires_grad=True)
    F.normalize(torch.tensor(x) - leaf[:, None]).backward(torch.tensor(g))
    assert_allclose(ops.vjp(own.direction, x, centre)[1](g).centre_grad, leaf.grad, atol=1e-12)


@pytest.mark.parametrize("alpha", [1.0, -1.0, 0.5, 1.0 + 2.0**-20])
def test_a_long_call_follows_its_attr_to_one_and_away(alpha):
    x = np.random.default_rng(0).standard_normal(2**19, np.float32)
    assert_allclose(ops.elu(x, alpha=alpha), F.elu(torch.tensor(x).double(), alpha), 4e-7)
