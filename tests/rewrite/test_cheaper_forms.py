"""Steps that kernels take in place of the plain ones, and that must give the plain results."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from opgen.runtime.spec import scalars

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


@og.define
def logistic_pair(op):
    x = op.input("x")
    op.output("loss", og.softplus(x))
    op.output("chance", og.sigmoid(x))


@og.define
def tempered(op):
    a, b, heat = op.input("a"), op.input("b"), op.attr("heat", 1.0)
    op.output("below", og.exp((a - og.maximum(a, b)) / heat))
    op.output("above", og.exp(heat * (og.minimum(b, a) - a)))
    op.output("plain", og.exp(b - og.maximum(og.maximum(a, 0), b)))


@og.define
def shifted_gain(op):
    x, gain = op.input("x", "n k"), op.input("gain", "n k", default=1)
    op.output("out", x * gain + gain.at(k=op.axis("k") + 1, fill=0), "n k")
    op.output("total", og.sum(gain, "k") + og.sum(x, "k"), "n")


@pytest.fixture(scope="module")
def own():
    return og.compile([ranged, shares, direction, logistic_pair, tempered, shifted_gain])


@pytest.mark.parametrize("offset", [0, 2**32 - 70, 2**32, 2**40 + 5])
@pytest.mark.parametrize(("start", "width"), [(0.0, 1.0), (0.125, -3.0), (0.0, 2.0**-120)])
@pytest.mark.parametrize("size", [150, 2**18])
def test_draws_from_a_range_at_any_position(own, size, start, width, offset):
    run, x = own.ranged._operator.run, np.zeros(size, np.float32)
    drawn = run([x], [start, width], key=7, offset=offset)["out"]
    expected = start + width * scalars.uniform(7, 0, offset + np.arange(size))
    assert_allclose(drawn, expected, 0, abs(width) * 2.0**-21)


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


@each_type
def test_a_softplus_and_a_sigmoid_share_an_exponential(own, dtype):
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e30]
    x = np.concatenate([np.linspace(-80, 80, 2**15), edges]).astype(dtype)
    (loss, chance), pullback = own.vjp(own.logistic_pair, x)
    exact, error = torch.tensor(x).double(), 4 * np.finfo(dtype).eps
    assert_allclose(loss, F.softplus(exact, threshold=100), error)
    assert_allclose(chance, exact.sigmoid(), error)
    for _ in range(2):
        assert_allclose(pullback(np.ones_like(x), None).x_grad, exact.sigmoid(), error)


@pytest.mark.parametrize("heat", [1.0, 0.25, -1.0, -0.25, 0.0, np.nan])
def test_an_exponential_of_the_gap_to_an_extreme_at_any_scale(own, heat):
    values = np.array([-np.inf, -200, -50, -1, 0, 1, 50, 200, np.inf, np.nan], np.float32)
    a, b = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        gaps = (a - np.maximum(a, b)) / heat, heat * (np.minimum(a, b) - a)
        expected = np.exp([*gaps, b - np.maximum(np.maximum(a, 0), b)])
    assert_allclose(own.tempered(a, b, heat=heat), expected, 1e-6, 1e-44)


@pytest.mark.parametrize("length", [1024, 1001])
def test_an_absent_factor_of_one_is_still_summed_and_shifted(own, length):
    x = np.random.default_rng(0).integers(-9, 9, (512, length)).astype(np.float32)
    out, total = own.shifted_gain(x)
    assert_array_equal(out, x + (np.arange(length) < length - 1))
    assert_array_equal(total, x.sum(1) + length)


@pytest.mark.parametrize("size", [31, 32, 1000, 2**18, 2**18 + 32])
def test_a_mask_has_the_bytes_of_its_own_elements(size):
    results = ops.forward(ops.dropout, np.ones(size, np.float32), p=0.5)
    assert_array_equal(results.mask.view(np.uint8), results.out != 0)


@each_type
@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_at_any_place_reaches_its_own_maximum(axis, dtype):
    x = np.random.default_rng(0).standard_normal((200, 200)).astype(dtype)
    x[np.arange(0, 200, 3), np.arange(0, 200, 3)] = np.nan
    x[1, 4] = x[4, 1] = np.inf
    out, pullback = ops.vjp(ops.reduce_max, x, axis=axis)
    assert_array_equal(out, x.max(axis))
    assert_array_equal(pullback(np.ones_like(out)).x_grad.argmax(axis), x.argmax(axis))
