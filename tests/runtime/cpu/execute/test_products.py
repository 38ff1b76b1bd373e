"""Matrix products in every layout, and the tiles that one thread takes through several steps."""

import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og

# On each side of a tile's rows, a vector, a panel, a strip and a block.
SIZES = st.sampled_from([1, 2, 5, 6, 7, 15, 16, 17, 33, 48, 49, 64, 65, 100, 129, 257, 513, 700])


def whole_numbers(*shape, dtype=np.float32, seed=0):
    """Their sums of products are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def exactly(pattern, *operands):
    return np.einsum(pattern, *(each.astype(float) for each in operands), optimize=True)


def on_its_side(matrix):
    return np.ascontiguousarray(matrix.swapaxes(-1, -2)).swapaxes(-1, -2)


@settings(max_examples=120)
@given(SIZES, SIZES, SIZES, st.sampled_from(["float32", "float64"]), st.booleans(), st.booleans())
def test_a_product_and_its_gradients_are_exact(m, k, n, dtype, turn_x, turn_y):
    x, y = whole_numbers(m, k, dtype=dtype), whole_numbers(k, n, dtype=dtype, seed=1)
    g = whole_numbers(m, n, dtype=dtype, seed=2)
    out, pullback = ops.vjp(
        ops.matmul, on_its_side(x) if turn_x else x, on_its_side(y) if turn_y else y
    )
    assert_array_equal(out, exactly("mk,kn->mn", x, y))
    assert_array_equal(pullback(g).x_grad, exactly("mn,kn->mk", g, y))
    assert_array_equal(pullback(g).y_grad, exactly("mk,mn->kn", x, g))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 1, 20, 40), (5, 40, 70)),
        ((2, 3, 4, 9, 17), (2, 1, 4, 17, 33)),
        ((30, 20), (300, 20, 16)),
    ],
)
def test_batches_that_broadcast(left, right):
    leaves = [torch.tensor(whole_numbers(*shape), requires_grad=True) for shape in (left, right)]
    expected = leaves[0] @ leaves[1]
    g = whole_numbers(*expected.shape, seed=1)
    expected.backward(torch.tensor(g))
    out, pullback = ops.vjp(ops.matmul, *(leaf.detach().numpy() for leaf in leaves))
    assert_array_equal(out, expected.detach())
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_array_equal(gradient, leaf.grad)


@og.define
def interleaved(op):
    """No two of its summed or batched axes merge."""
    x, y = op.input("x", "p a m q b k"), op.input("y", "b q k a p n")
    op.output("out", og.sum(x * y, "p", "q", "k"), "a m b n")


def test_axes_that_do_not_merge():
    x, y = whole_numbers(2, 3, 13, 4, 2, 19), whole_numbers(2, 4, 19, 3, 2, 37, seed=1)
    assert_array_equal(og.compile(interleaved)(x, y), exactly("pamqbk,bqkapn->ambn", x, y))


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (7, 3, 17), (13, 70, 65), (100, 520, 131), (2, 901, 777)]
)
def test_products_stay_inside_their_arrays(m, k, n, at_end):
    plain = whole_numbers(m, k), whole_numbers(k, n, seed=1), whole_numbers(m, n, seed=2)
    x, y, g = (between_guard_pages(each, at_end) for each in plain)
    gradients = ops.matmul_grad(x, y, g)
    assert_array_equal(gradients.x_grad, exactly("mn,kn->mk", g, y))
    assert_array_equal(gradients.y_grad, exactly("mk,mn->kn", x, g))
    assert_array_equal(ops.matmul(x, y, out=g), exactly("mk,kn->mn", x, y))


def test_a_nan_or_infinity_reaches_only_its_own_row_and_column():
    x, y = np.ones((13, 40), np.float32), np.ones((40, 70), np.float32)
    x[12, 39], y[0, 69] = np.nan, np.inf
    expected = np.full((13, 70), 40.0)
    expected[:, 69], expected[12] = np.inf, np.nan
    assert_array_equal(ops.matmul(x, y, out=np.full((13, 70), np.nan, np.float32)), expected)


@pytest.mark.parametrize(
    ("image", "filters", "attrs"),
    [
        ((5, 32, 45, 47), (40, 32, 3, 3), {"padding": 1}),
        ((1, 16, 301, 70), (33, 16, 3, 3), {"dilation": 2}),
        ((7, 3, 131, 129), (48, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((3, 64, 50, 50), (96, 32, 3, 1), {"groups": 2}),
        ((6, 100, 41, 40), (35, 100, 1, 1), {}),
        ((6, 100, 41, 40), (35, 100, 1, 1), {"padding": 1}),
        ((6, 100, 81, 80), (35, 100, 1, 1), {"stride": 2}),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_convolutions_in_tiles(image, filters, attrs, dtype):
    shapes = [image, filters, filters[:1]]
    inputs = [whole_numbers(*shape, dtype=dtype, seed=n) for n, shape in enumerate(shapes)]
    leaves = [torch.tensor(each, requires_grad=True) for each in inputs]
    expected = F.conv2d(*leaves, **attrs)
    g = whole_numbers(*expected.shape, dtype=dtype, seed=3)
    expected.backward(torch.tensor(g))
    out, pullback = ops.vjp(ops.conv2d, *inputs, **attrs)
    assert_array_equal(out, expected.detach())
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_array_equal(gradient, leaf.grad)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys"),
    [
        ((2, 5, 300, 32), (2, 5, 333, 32)),
        ((37, 70, 48), (37, 70, 48)),
        ((3, 4, 400, 32), (3, 1, 257, 32)),
    ],
)
def test_attention_in_tiles(queries, keys, is_causal):
    rng = np.random.default_rng(0)
    *inputs, g = (rng.standard_normal(s, np.float32) for s in (queries, keys, keys, queries))
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in inputs]
    expected = F.scaled_dot_product_attention(*leaves, is_causal=is_causal)
    expected.backward(torch.tensor(g))
    out, pullback = ops.vjp(ops.attention, *inputs, is_causal=is_causal)
    assert_allclose(out, expected.detach(), atol=2e-5)
    for gradient, leaf in zip(pullback(g), leaves, strict=False):
        assert_allclose(gradient, leaf.grad, atol=1e-4)


def test_callers_on_several_threads_do_not_share_scratch_memory():
    images = [whole_numbers(4, 32, 40, 40, seed=seed) for seed in range(4)]
    filters, results = whole_numbers(32, 32, 3, 3), {}

    def convolve(number):
        results[number] = [ops.conv2d(images[number], filters) for _ in range(20)]

    callers = [threading.Thread(target=convolve, args=(number,)) for number in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    for number, image in enumerate(images):
        expected = F.conv2d(torch.tensor(image), torch.tensor(filters)).numpy()
        assert all(np.array_equal(each, expected) for each in results[number])


@og.define
def filtered(op):
    x, taps = op.input("x", "c t"), op.input("taps", "o c r")
    place = op.attr("start", 0) + op.attr("step", 1) * op.axis("i", size=op.attr("length", 1))
    op.output("out", og.sum(x.at(t=place + op.axis("r"), fill=0) * taps, "c", "r"), "o i")


@pytest.mark.parametrize(
    ("start", "step", "length", "width"),
    [
        (0, 1, 40, 1),
        (1, 1, 40, 1),
        (39, -1, 40, 1),
        (0, 2, 40, 1),
        (0, 0, 40, 1),
        (0, 2, 20, 2),
        (0, 1, 1, 40),
    ],
)
def test_windows_as_large_as_their_source(start, step, length, width):
    x, taps = whole_numbers(5, 40), whole_numbers(7, 5, width, seed=1)
    places = start + step * np.arange(length) + np.arange(width)[:, None]
    expected = exactly("cri,ocr->oi", np.pad(x, [(0, 0), (0, 50)])[:, places], taps)
    attrs = {"start": start, "step": step, "length": length}
    assert_array_equal(og.compile(filtered)(x, taps, **attrs), expected)


@pytest.mark.parametrize(
    ("image", "filters", "attrs"),
    [
        ((3, 24, 15, 17), (24, 1, 3, 3), {"padding": 1, "groups": 24}),
        ((2, 8, 41, 70), (16, 1, 3, 3), {"padding": 2, "stride": 2, "groups": 8}),
        ((5, 61, 50), (3, 5, 4, 5), {"padding": (0, 3), "stride": (1, 3), "dilation": 2}),
    ],
)
def test_few_filters_for_each_group(image, filters, attrs):
    arrays = [
        whole_numbers(*shape, seed=n) for n, shape in enumerate([image, filters, filters[:1]])
    ]
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arrays]
    out, pullback = ops.vjp(ops.conv2d, between_guard_pages(arrays[0], True), *arrays[1:], **attrs)
    expected, g = F.conv2d(*leaves, **attrs), whole_numbers(*out.shape, seed=7)
    expected.backward(torch.tensor(g))
    assert_array_equal(out, expected.detach())
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_array_equal(gradient, leaf.grad)
