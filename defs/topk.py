import opgen as og


@og.define(order=2, autocast="promote")
def topk(op: og.Op) -> None:
    """The k largest values along a dimension. NaN is the largest, and the first wins a tie."""
    x = op.input("x", "*pre n *post", doc="Input.")
    op.axis("j", size=op.attr("k", type=int, check=og.ge(0), doc="How many values to take."))
    op.locate("n", at=op.attr("axis", -1, doc="The dimension to take them from."))
    largest = op.attr("largest", True, doc="If false, take the smallest.")
    values, indices = og.topk(x, "n", "j", largest=largest)
    op.output("values", values, "*pre j *post", doc="The values, from the most extreme on.")
    op.output("indices", indices, "*pre j *post", doc="Where each was in x.")
