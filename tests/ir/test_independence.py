"""Which axes of a declaration may be cut into blocks, and which outputs are then summed."""

import pytest

import opgen as og
from opgen.ir.independence import independence


def summed_over_k(formula, pattern="n"):
    """None if k cannot be cut, and else the outputs that are summed over its blocks."""

    @og.define
    def subject(op):
        x, b = op.input("x", "n k"), op.input("b", "n")
        op.output("out", formula(op, x, b), pattern)

    return independence(subject._operator()).summed.get("k")


@pytest.mark.parametrize(
    "formula",
    [
        lambda op, x, b: og.sum(og.exp(x) + b, "k"),
        lambda op, x, b: b * og.sum(x, "k") - og.sum(x * x, "k") / b,
        lambda op, x, b: og.where(b > 0, og.sum(x, "k"), 0),
        lambda op, x, b: og.sum(x, "k").at(n=op.axis("n") - 1, fill=0),
    ],
)
def test_an_output_that_is_linear_in_a_sum_is_summed(formula):
    assert summed_over_k(formula) == ("out",)


@pytest.mark.parametrize(
    "formula",
    [
        lambda op, x, b: og.sum(x, "k") + b,
        lambda op, x, b: og.sum(x, "k") * og.sum(x * x, "k"),
        lambda op, x, b: b / og.sum(x, "k"),
        lambda op, x, b: og.exp(og.sum(x, "k")),
        lambda op, x, b: og.where(b > 0, og.sum(x, "k"), 1),
        lambda op, x, b: og.where(og.sum(x, "k") > 0, og.sum(x, "k"), 0),
        lambda op, x, b: og.sum(x, "k").at(n=op.axis("n") - 1, fill=1),
        lambda op, x, b: og.sum(x * og.sum(x, "k"), "k"),
        lambda op, x, b: og.mean(x, "k"),
        lambda op, x, b: og.max(x, "k"),
        lambda op, x, b: og.argmax(x, "k"),
        lambda op, x, b: x.at(k=0),
    ],
)
def test_any_other_reduction_needs_the_whole_axis(formula):
    assert summed_over_k(formula) is None


@pytest.mark.parametrize(
    "formula",
    [
        lambda op, x, b: x + op.axis("k"),
        lambda op, x, b: x / op.size("k"),
        lambda op, x, b: x - og.sum(x, "k"),
        lambda op, x, b: og.sum(x, "k") * op.uniform(like=x),
        lambda op, x, b: x.at(k=op.axis("k") + 1, fill=0),
        lambda op, x, b: og.recur("n k", lambda h: h.at(k=op.axis("k") - 1, fill=0) + x),
        lambda op, x, b: op.require(op.size("k") > 2, "k is short") or x,
        # One offset cannot serve draws that count their positions differently.
        lambda op, x, b: op.uniform(like=x) + op.uniform(like=b),
    ],
)
def test_an_element_that_knows_of_its_place_or_its_row_needs_the_whole_axis(formula):
    assert summed_over_k(formula, "n k") is None


@pytest.mark.parametrize(
    "formula",
    [
        lambda op, x, b: x * b + op.axis("n"),
        lambda op, x, b: x - og.max(x, "n"),
        lambda op, x, b: x * op.uniform(like=x) + op.uniform(like=x),
        lambda op, x, b: og.recur("n k", lambda h: h.at(n=op.axis("n") - 1, fill=0) * b + x),
    ],
)
def test_an_axis_that_is_only_mapped_over_is_free(formula):
    assert summed_over_k(formula, "n k") == ()
