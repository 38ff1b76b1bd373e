import opgen as og


@og.define(autocast="promote")
def embedding(op: og.Op) -> None:
    """Rows of a table. An id outside it raises IndexError."""
    ids = op.input("ids", "*batch", dtype=int, doc="Row numbers.")
    weight = op.input("weight", "v d", doc="The table.")
    op.output("out", weight.at(v=ids), "*batch d", doc="A row for each id.")


@og.define(autocast="promote")
def gather(op: og.Op) -> None:
    """Pick elements along one dimension. An index outside it raises IndexError."""
    x = op.input("x", "*pre k *post", doc="Source.")
    index = op.input("index", "*pre j *post", dtype=int, doc="Positions along that dimension.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to pick along."))
    op.output("out", x.at(k=index), "*pre j *post", doc="An element for each index.")
