import opgen as og


@og.define(autocast="promote")
def argmax(op: og.Op) -> None:
    """Position of the first maximum along a dimension. NaN counts as the largest value."""
    x = op.input("x", "*pre k *post", doc="Input.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to search."))
    keepdims = op.attr("keepdims", False, doc="Keep that dimension, with size 1.")
    shape = og.where(keepdims, "*pre k *post", "*pre *post")
    op.output("out", og.argmax(x, "k"), shape, doc="Positions.")
