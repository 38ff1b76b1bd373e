import opgen as og


@og.define(autocast="promote")
def cumsum(op: og.Op) -> None:
    """Running sum along a dimension."""
    x = op.input("x", "*pre k *post", doc="Input.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to sum along."))
    op.output("out", og.cumsum(x, "k"), doc="Sum of each element and those before it.")
