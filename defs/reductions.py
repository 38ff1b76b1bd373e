from collections.abc import Callable

import opgen as og


def reduction(op: og.Op, reduce: Callable[[og.Formula, str], og.Formula]) -> None:
    x = op.input("x", "*rest *k", doc="Input.")
    axis = op.attr("axis", None, type=og.Axes, doc="The dimensions to reduce; None is all.")
    keepdims = op.attr("keepdims", False, doc="Keep the reduced dimensions, with size 1.")
    op.locate("k", dims=axis)
    op.output("out", reduce(x, "k"), og.where(keepdims, "*rest *k", "*rest"), doc="Result.")


@og.define(autocast="promote")
def reduce_sum(op: og.Op) -> None:
    """Sum over some dimensions."""
    reduction(op, og.sum)


@og.define(autocast="promote")
def reduce_mean(op: og.Op) -> None:
    """Mean over some dimensions; NaN if they are empty."""
    reduction(op, og.mean)


@og.define(autocast="promote")
def reduce_max(op: og.Op) -> None:
    """Maximum over some dimensions; -inf if they are empty. The first one gets the gradient."""
    reduction(op, og.max)


@og.define(autocast="promote")
def logsumexp(op: og.Op) -> None:
    """log(sum(exp(x))) over some dimensions, without overflow; -inf if they are empty."""
    reduction(op, og.logsumexp)
