"""Positions that wrap, clamp or reflect are right at the edges, where plain accesses end."""

import functools
import itertools

import numpy as np
import pytest
from arrays import assert_agrees_with_pytorch, normal, whole_numbers
from numpy.testing import assert_array_equal

import opgen as og

RULES = {
    "wrap": lambda i, n, xp: i % n,
    "clamp": lambda i, n, xp: xp.clip(i, 0, n - 1),
    "reflect": lambda i, n, xp: xp.minimum(abs(i), n - 1),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_length_and_shift(rule):
    @og.define
    def shifted(op):
        x, shift = op.input("x", "r k"), op.attr("shift", 1)
        op.output("out", x.at(k=RULES[rule](op.axis("k") + shift, op.size("k"), og)), "r k")

    ops = og.compile([shifted])
    for length in (1, 2, 31, 32, 33, 100, 1000):
        x, incoming = whole_numbers(3, length, largest=99), whole_numbers(3, length, seed=1)
        for shift in (-2 * length - 1, -length, -40, -1, 0, 1, 40, length, 3 * length + 2):
            places, expected = RULES[rule](np.arange(length) + shift, length, np), np.zeros_like(x)
            np.add.at(expected, (slice(None), places), incoming)
            out, pullback = ops.vjp(ops.shifted, x, shift=shift)
            assert_array_equal(out, x[:, places])
            assert_array_equal(pullback(incoming).x_grad, expected)


@og.define
def rolling_logsumexp(op):
    x, window = op.input("x", "*b t"), op.attr("window", 2)
    r, i = op.axis("r", size=window), op.axis("i", size=op.size("t") - window + 1)
    op.output("out", og.logsumexp(x.at(t=i + r), "r"), "*b i")


def test_the_gradient_of_every_tiny_window():
    function = og.compile(rolling_logsumexp)
    for rows, length, window in itertools.product((1, 2), range(1, 6), range(1, 6)):
        if window <= length:
            reference = functools.partial(lambda n, x: x.unfold(1, n, 1).logsumexp(2), window)
            assert_agrees_with_pytorch(function, reference, normal(rows, length), window=window)
