"""Scans of many rows."""

import numpy as np
import pytest
from guard_pages import between_guard_pages
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


@og.define
def later_differences(op):
    x = op.input("x", "n t")
    t = op.axis("t")
    term = x.at(t=t + 40, fill=0) - x.at(t=t - 3, fill=0)
    op.output("out", og.recur("n t", lambda h: h.at(t=t + 1, fill=0) + term), "n t")


@og.define
def skewed_sum(op):
    x = op.input("x", "n t")
    t = op.axis("t")
    term = x.at(t=t + op.axis("n"), fill=0)
    op.output("out", og.recur("n t", lambda h: h.at(t=t - 1, fill=0) + term), "n t")


@og.define
def restarting_sum(op):
    x = op.input("x", "n t")
    t = op.axis("t")
    total = og.recur("n t", lambda h: og.where(x < 0, 7, h.at(t=t - 1, fill=0) + x))
    op.output("out", total, "n t")


@pytest.fixture(scope="module")
def own():
    return og.compile([later_differences, skewed_sum, restarting_sum])


def whole_numbers(*shape, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def stepped(a, x, initial=0.0):
    a, h, steps = np.broadcast_to(a, x.shape), np.float64(initial), []
    for t in range(x.shape[-1]):
        h = a[..., t].astype(np.float64) * h + x[..., t]
        steps.append(h)
    return np.stack(steps, -1)


@settings(max_examples=30)
@given(rows=st.integers(64, 90), length=st.integers(32, 200), at_end=st.booleans())
def test_ragged_sizes_touch_nothing_outside_the_arrays(rows, length, at_end):
    x = between_guard_pages(whole_numbers(rows, length), at_end)
    out = between_guard_pages(np.zeros_like(x), at_end)
    assert_array_equal(ops.cumsum(x, axis=-1, out=out), np.cumsum(x, -1))
    gradient = ops.vjp(ops.cumsum, x, axis=-1)[1](x)[0]
    assert_array_equal(gradient, np.cumsum(x[:, ::-1], -1)[:, ::-1])


@pytest.mark.parametrize("length", [32, 33, 95, 1024])
@pytest.mark.parametrize("decay", ["each", "row", "step"])
def test_a_linear_scan_and_its_gradients(length, decay):
    rng, shape = np.random.default_rng(length), (3, 37, length)
    a = rng.uniform(-1, 1, {"each": shape, "row": (37, 1), "step": (length,)}[decay])
    a, x, initial = (
        each.astype(np.float32) for each in (a, rng.normal(size=shape), rng.normal(size=37))
    )
    a, g = between_guard_pages(a, True), whole_numbers(*shape)
    out, pullback = ops.vjp(ops.linear_scan, a, x, initial)
    assert_allclose(out, stepped(a, x, initial), rtol=1e-6, atol=1e-6)
    wide = ops.vjp(ops.linear_scan, *(each.astype(np.float64) for each in (a, x, initial)))[1]
    for ours, exact in zip(pullback(g), wide(g.astype(np.float64)), strict=True):
        assert_allclose(ours, exact, atol=1e-5 * abs(exact).max())


def test_totals_stay_in_float64_and_bad_values_in_their_row():
    x = np.ones((70, 100), np.float32)
    x[:, 0], x[:, 50] = 2.0**30, -(2.0**30)
    x[3, 60], x[69, 31], x[69, 32] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = np.cumsum(x, -1, np.float64).astype(np.float32)
    assert_array_equal(ops.cumsum(x, axis=-1), expected)


def test_in_place_and_on_views_whose_rows_overlap():
    x = whole_numbers(75, 77)
    windows = sliding_window_view(whole_numbers(70, 40), (35, 32))[::5, ::4]
    for view in x[:, 5:], x[::-1], windows:
        assert_array_equal(ops.cumsum(view, axis=-1), np.cumsum(view, -1))
    expected = np.cumsum(x, -1)
    assert_array_equal(ops.cumsum(x, axis=-1, out=x), expected)


def test_shifted_reads_and_restarts(own):
    x = whole_numbers(403, 1001)
    padded = np.pad(x, ((0, 0), (3, 403)))
    terms = padded[:, 43:1044] - padded[:, :1001]
    assert_array_equal(own.later_differences(x), np.cumsum(terms[:, ::-1], -1)[:, ::-1])
    skewed = np.stack([row[3 + n :][:1001] for n, row in enumerate(padded)])
    assert_array_equal(own.skewed_sum(x), np.cumsum(skewed, -1))
    assert_array_equal(own.restarting_sum(x), stepped(x >= 0, np.where(x < 0, 7, x)))
