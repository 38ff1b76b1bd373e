import opgen as og


@og.define(order=2)
def periodic_stencil(op: og.Op) -> None:
    """One step of the heat equation in a box that wraps around."""
    u, rate = op.input("u", "x y z"), op.attr("rate", 0.1)
    around = sum(
        u.at(**{axis: (op.axis(axis) + side) % op.size(axis)}) for axis in "xyz" for side in (-1, 1)
    )
    op.output("out", u + rate * (around - 6 * u), "x y z")
