import opgen as og


@og.define(order=2, autocast="promote")
def sort(op: og.Op) -> None:
    """Values in order along a dimension. NaN is the largest, and ties keep their order."""
    x = op.input("x", "*pre k *post", doc="Input.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to sort."))
    descending = op.attr("descending", False, doc="Put the largest first.")
    op.output("values", og.sort(x, "k", descending=descending), doc="The sorted values.")
    op.output("indices", og.argsort(x, "k", descending=descending), doc="Where each was in x.")
