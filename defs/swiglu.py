import opgen as og


@og.define(order=2, autocast="promote")
def swiglu(op: og.Op) -> None:
    """Gated linear unit, silu(gate) * value (Shazeer 2020, arXiv:2002.05202)."""
    x = op.input("x", "*rest (part h)", doc="The gate; without y, the gate and then the value.")
    y = op.input("y", "*rest h", optional=True, doc="The value, if it is an array of its own.")
    op.axis("part", size=og.where(y.given, 1, 2))

    gate, value = x.at(part=0), og.where(y.given, y, x.at(part=1))
    op.output("out", gate * og.sigmoid(gate) * value, "*rest h", doc="Gated value.")
