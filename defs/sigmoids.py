import opgen as og


@og.define(order=2, autocast="promote")
def sigmoid(op: og.Op) -> None:
    """Logistic function."""
    x = op.input("x", doc="Input.")
    op.output("out", og.sigmoid(x), doc="Activation.")


@og.define(order=2, autocast="promote")
def tanh(op: og.Op) -> None:
    """Hyperbolic tangent."""
    x = op.input("x", doc="Input.")
    op.output("out", og.tanh(x), doc="Activation.")


@og.define(order=2, autocast="promote")
def silu(op: og.Op) -> None:
    """Sigmoid linear unit, also called swish."""
    x = op.input("x", doc="Input.")
    op.output("out", x * og.sigmoid(x), doc="Activation.")
