"""The smallest operators on which random formulas have shown a fault of the compiler."""

import numpy as np

import opgen as og


def test_a_branch_that_one_kernel_never_takes():
    @og.define
    def choice(op):
        x, v = op.input("x", "a"), op.input("v", "n")
        chosen = og.where(op.attr("flag", True), x, v)
        op.output("out", abs(chosen), "a n")
        op.output("other", chosen, "a n")

    og.check(choice)


def test_a_branch_that_the_gradient_of_a_long_sum_never_takes():
    @og.define
    def energy(op):
        x, y = op.input("x", "a b"), op.input("y", "b c")
        op.output("out", og.sum(og.where(op.attr("flag", True), x, y) ** 2, "b"), "a c")

    ops, x, y = og.compile([energy]), np.ones((7, 1030), "f"), np.ones((1030, 7), "f")
    gradients = ops.vjp(ops.energy, x, y)[1](np.ones((7, 7), "f"))
    np.testing.assert_array_equal(gradients.x_grad, 14 * x)
    np.testing.assert_array_equal(gradients.y_grad, 0 * y)
