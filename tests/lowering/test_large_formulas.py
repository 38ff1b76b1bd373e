"""A formula may be far deeper than Python's stack, up to a stated limit."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial

import generated as ops
import opgen as og


def test_a_formula_of_2000_operations_runs():
    coefficients = 1 / np.arange(1, 1002)

    @og.define
    def series(op):
        x, total = op.input("x"), coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        op.output("out", total)

    x, reference = np.linspace(-1, 1, 9), Polynomial(coefficients)
    y, pullback = ops.vjp(og.compile(series), x)
    np.testing.assert_allclose(y, reference(x))
    np.testing.assert_allclose(pullback(np.ones(9)).x_grad, reference.deriv()(x))


def test_an_endless_formula_is_refused():
    @og.define
    def endless(op):
        x = op.input("x")
        while True:
            x = og.sin(x)

    with pytest.raises(og.DeclarationError, match="more than 10,000 operations"):
        og.compile(endless)
