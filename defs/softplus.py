import opgen as og


@og.define(order=2, autocast="promote")
def softplus(op: og.Op) -> None:
    """Smooth rectifier, log(1 + exp(beta * x)) / beta."""
    x = op.input("x", doc="Input.")
    beta = op.attr("beta", 1.0, sample=og.ge(0.25), doc="Sharpness of the bend.")
    threshold = op.attr("threshold", 20.0, doc="The result is x where beta * x is above it.")

    z = beta * x
    op.output("out", og.where(z > threshold, x, og.softplus(z) / beta), doc="Activation.")
