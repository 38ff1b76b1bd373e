"""The smallest operators on which random formulas have shown a fault of the compiler."""

import opgen as og


def test_a_branch_that_one_kernel_never_takes():
    @og.define
    def choice(op):
        x, v = op.input("x", "a"), op.input("v", "n")
        chosen = og.where(op.attr("flag", True), x, v)
        op.output("out", abs(chosen), "a n")
        op.output("other", chosen, "a n")

    og.check(choice)
