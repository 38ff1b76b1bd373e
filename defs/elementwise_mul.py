import opgen as og


@og.define(order=2, autocast="promote")
def elementwise_mul(op: og.Op) -> None:
    """Product of x and a y that lines up with some of its dimensions."""
    x = op.input("x", "*pre *mid *post", doc="First factor.")
    y = op.input("y", "*#mid", doc="Second factor; a dimension of size 1 is repeated.")
    axis = op.attr(
        "axis", -1, check=og.ge(-1), doc="The dimension of x where y starts; -1 aligns their ends."
    )
    op.require(x.rank >= y.rank, "y must not have more dimensions than x")
    op.locate("mid", at=og.where(axis == -1, x.rank - y.rank, axis))

    out = op.output("out", x * y, "*pre *mid *post", doc="Product.")
    op.grad(x, out.grad * y)
    op.grad(y, out.grad * x)
