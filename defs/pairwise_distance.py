import opgen as og


@og.define
def pairwise_distance(op: og.Op) -> None:
    """Euclidean distance from each row of x to each row of y. Equal rows give no gradient."""
    x = op.input("x", "*#batch n d", doc="Points.")
    y = op.input("y", "*#batch m d", doc="Other points.")
    squared = og.sum((x - y) ** 2, "d")
    op.output("out", og.where(squared == 0, 0, og.sqrt(squared)), "*batch n m", doc="Distances.")
