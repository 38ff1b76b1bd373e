"""What `og.where` hides reaches no result and no gradient, also through a matrix product."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


@og.define
def masked_product(op):
    x, y = op.input("x", "m k"), op.input("y", "k n")
    left, right = op.input("left", "m k", dtype=bool), op.input("right", "k n", dtype=bool)
    op.output("out", og.sum(og.where(left & right, x * y, 0), "k"), "m n")


@og.define
def causal_mix(op):
    w, v, gain = op.input("w", "t s"), op.input("v", "s e"), op.input("gain", "t", default=1)
    shown = op.axis("s") <= op.axis("t") - op.attr("lag", 0)
    op.output("out", og.sum(og.where(shown, w * v * gain, 0), "s"), "t e")


@og.define
def kept_scores(op):
    x, y, keep = op.input("x", "t d"), op.input("y", "s d"), op.input("keep", "t s", dtype=bool)
    op.output("out", og.where(keep, og.sum(x * y, "d"), 0), "t s")


@og.define
def masked_filter(op):
    x, w, use = op.input("x", "t"), op.input("w", "o r"), op.input("use", "o r", dtype=bool)
    window = x.at(t=op.axis("t") + op.axis("r"), fill=0)
    op.output("out", og.sum(og.where(use, window * w, 0), "r"), "o t")


@og.define
def restarting(op):
    x, goes_on, t = op.input("x", "t"), op.input("goes_on", "t", dtype=bool), op.axis("t")
    state = og.recur("t", lambda h: og.where(goes_on, 2 * h.at(t=t - 1, fill=0), 0) + x)
    op.output("out", state)


@pytest.fixture(scope="module")
def own():
    return og.compile([masked_product, causal_mix, kept_scores, masked_filter, restarting])


def spoilt(rng, shape, dtype, count=3):
    """Whole numbers, zeros among them, and a few that are not finite."""
    values = rng.integers(-3, 4, shape).astype(dtype)
    values.flat[rng.integers(values.size, size=count)] = np.resize([np.inf, np.nan, -np.inf], count)
    return values


@np.errstate(invalid="ignore")
def term_by_term(x, y, left, right):
    return np.where(left[:, :, None] & right, x[:, :, None] * y, 0).sum(1)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(3, 3, 1), (7, 20, 33), (1, 3000, 40), (300, 1500, 3), (50, 600, 70), (9, 40_000, 17)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_with_masks_on_both_sides(own, m, k, n, dtype):
    rng = np.random.default_rng(k)
    x, y = spoilt(rng, (m, k), dtype), spoilt(rng, (k, n), dtype)
    left, right = rng.random((m, k)) < 0.6, rng.random((k, n)) < 0.6
    assert_array_equal(own.masked_product(x, y, left, right), term_by_term(x, y, left, right))


def test_a_zero_that_is_shown_still_meets_an_infinity(own):
    x, y = np.float32([[0, 1], [-0.0, 1], [5, 1]]), np.float32([[np.inf], [2]])
    left = np.array([[True, True], [True, True], [False, True]])
    assert_array_equal(own.masked_product(x, y, left, y != 0), [[np.nan], [np.nan], [2]])


@pytest.mark.parametrize("size", [3, 1500])
def test_a_causal_sum(own, size):
    v = np.ones((size, 1 if size == 3 else 40), np.float32)
    v[-1] = np.inf
    out = own.causal_mix(np.ones((size, size), np.float32), v)
    assert_array_equal(out[:, 0], [*range(1, size), np.inf])


def test_a_factor_outside_the_sum_is_hidden_with_all_its_terms(own):
    ones = np.ones((3, 3), np.float32)
    out = own.causal_mix(ones, ones, np.float32([np.nan, 1, 1]), lag=1)
    assert_array_equal(out[:, 0], [0, 1, 2])


@pytest.mark.parametrize("size", [4, 200])
def test_the_gradient_of_masked_scores(own, size):
    x, y, keep = np.ones((size, 20), "f4"), np.ones((size, 20), "f4"), np.tri(size, dtype=bool)
    y[-1] = np.nan
    x_grad = own.vjp(own.kept_scores, x, y, keep)[1](np.ones((size, size), "f4")).x_grad
    assert_array_equal(x_grad[:, 0], [*range(1, size), np.nan])


@pytest.mark.parametrize("filters", [2, 20])
def test_a_masked_window(own, filters):
    x, use = np.ones(40_000, "f4"), np.resize([True, False], (filters, 2))
    x[7] = np.nan
    assert_array_equal(own.masked_filter(x, np.ones(use.shape, "f4"), use)[-1], x)


def test_a_gradient_does_not_cross_a_restart(own):
    pullback = own.vjp(own.restarting, np.ones(4, "f4"), np.array([True, True, False, True]))[1]
    assert_array_equal(pullback(np.float32([1, 1, 1, np.nan])).x_grad, [3, 1, np.nan, np.nan])


@pytest.mark.parametrize(("queries", "keys", "filled"), [(1, 2, 1), (1, 700, 300), (300, 400, 310)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_over_an_unfilled_cache(queries, keys, filled, is_causal):
    rng = np.random.default_rng(0)
    q, k, v, g = (rng.normal(size=(4, n, 32)).astype("f4") for n in (queries, keys, keys, queries))
    leaves = [torch.tensor(each, requires_grad=True) for each in (q, k[:, :filled], v[:, :filled])]
    expected = F.scaled_dot_product_attention(*leaves, is_causal=is_causal)
    expected.backward(torch.tensor(g))
    k[:, filled:] = v[:, filled:] = np.nan
    mask = np.where(np.arange(keys) < filled, 0, -np.inf).astype("f4")[None]
    out, pullback = ops.vjp(ops.attention, q, k, v, mask, is_causal=is_causal)
    assert_allclose(out, expected.detach(), atol=1e-5)
    for gradient, leaf in zip(pullback(g), leaves, strict=False):
        assert_allclose(gradient[:, : leaf.shape[1]], leaf.grad, atol=1e-4)
        assert not gradient[:, leaf.shape[1] :].any()


def test_dropout_of_infinity():
    full = ops.forward(ops.dropout, np.full(64, np.inf, "f4"), fix_seed=True)
    assert_array_equal(full.out, np.where(full.mask, np.inf, 0))
    assert 0 < full.mask.sum() < 64


def test_padding_takes_no_gradient_from_a_maximum():
    out, pullback = ops.vjp(ops.max_pool2d, np.full((1, 2, 2), -np.inf, "f4"), size=2, padding=1)
    assert_array_equal(pullback(np.ones_like(out)).x_grad, np.ones((1, 2, 2)))


def test_a_boolean_mask_means_what_it_does_in_pytorch():
    rng = np.random.default_rng(0)
    q, k, v = rng.normal(size=(3, 2, 9, 4)).astype("f4")
    mask = rng.random((9, 9)) < 0.5
    tensors = [*map(torch.tensor, (q, k, v, mask))]
    expected = F.scaled_dot_product_attention(*tensors)
    assert_allclose(ops.attention(q, k, v, mask), expected, atol=1e-5)
    assert_allclose(ops.attention(q, k, v, np.asfortranarray(mask)), expected, atol=1e-5)
    assert_allclose(ops.torch.attention(*tensors), expected, atol=1e-5)
    with pytest.raises(TypeError, match="mask must hold booleans or floats"):
        ops.attention(q, k, v, mask.astype(int))


@og.define
def gated_mix(op):
    u, w, v = op.input("u", "t s"), op.input("w", "t s"), op.input("v", "s d")
    shown = op.input("shown", "t s", dtype=bool)
    op.output("out", og.sum(u * og.where(shown, w * v, 0), "s"), "t d")


def test_a_factor_beside_a_choice_is_not_hidden_by_it():
    u, ones = np.float32([[1, np.nan], [1, 1]]), np.ones((2, 2), np.float32)
    out = og.compile(gated_mix)(u, ones, np.float32([[1, 1], [np.inf, 1]]), np.eye(2, 2) > [0, 1])
    assert_array_equal(out, [[np.nan, np.nan], [0, 0]])


def test_a_choice_that_a_gradient_is_made_from_stays_whole_in_a_product():
    @og.define
    def root_of_product(op):
        x, w = op.input("x", "n k"), op.input("w", "k m")
        total = og.sum(w * og.where(op.axis("m") < 1, w * x, 0), "k")
        op.output("out", og.log(total + og.sum(total, "m")), "n m")

    x, w = np.array([[1.0, 2], [3, 4]]), np.array([[1.0, 5], [2, 6]])
    _, pullback = ops.vjp(og.compile(root_of_product), x, w)
    totals = x @ w[:, 0] ** 2
    expected = np.stack([4 * w[:, 0] * (x / totals[:, None]).sum(0), [0, 0]], 1)
    np.testing.assert_allclose(pullback(np.ones((2, 2))).w_grad, expected)
