import opgen as og


@og.define
def chamfer(op: og.Op) -> None:
    """The mean squared distance from each point to the nearest of the other cloud, both ways."""
    x, y = op.input("x", "*batch n d"), op.input("y", "*batch m d")
    gap = og.sum((x - y) ** 2, "d")
    op.output("out", og.mean(og.min(gap, "m"), "n") + og.mean(og.min(gap, "n"), "m"), "*batch")
