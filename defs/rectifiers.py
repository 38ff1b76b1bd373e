import opgen as og


@og.define(order=2, autocast="promote")
def relu(op: og.Op) -> None:
    """Rectified linear unit. NaN passes through, and the slope at 0 is 0."""
    x = op.input("x", doc="Input.")
    op.output("out", og.relu(x), doc="Activation.")


@og.define(order=2, autocast="promote")
def leaky_relu(op: og.Op) -> None:
    """Rectifier that scales negative values."""
    x = op.input("x", doc="Input.")
    slope = op.attr("negative_slope", 0.01, doc="Slope at 0 and below.")
    op.output("out", og.where(x > 0, x, slope * x), doc="Activation.")


@og.define(order=2, autocast="lower")
def prelu(op: og.Op) -> None:
    """Rectifier with a learned slope for each channel (He et al. 2015, arXiv:1502.01852)."""
    x = op.input("x", "*n *c *rest", doc="Input. Channels are dimension 1, or a vector's only one.")
    weight = op.input("weight", "*#c", doc="Slope at 0 and below: one, or one for each channel.")
    op.locate("c", at=og.where(x.rank >= 2, 1, 0))
    op.locate("rest", at=og.minimum(x.rank, 2))
    op.output("out", og.where(x > 0, x, weight * x), "*n *c *rest", doc="Activation.")


@og.define(order=2, autocast="promote")
def elu(op: og.Op) -> None:
    """Exponential linear unit (Clevert et al. 2015, arXiv:1511.07289)."""
    x = op.input("x", doc="Input.")
    alpha = op.attr("alpha", 1.0, doc="The result tends to -alpha as x falls.")
    op.output("out", og.where(x > 0, x, alpha * og.expm1(x)), doc="Activation.")
