"""Positions that wrap, clamp or reflect are right at the edges, where plain accesses end."""

import numpy as np
import pytest
from arrays import whole_numbers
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
