import opgen as og


@og.define(order=2)
def smooth_l1_loss(op: og.Op) -> None:
    """Smooth L1 distance between a prediction and its target, summed per sample."""
    x = op.input("x", "n *rest", doc="Prediction.")
    y = op.input("y", "n *rest", doc="Target.")
    w_in = op.input("inside_weight", "n *rest", default=1, grad=False, doc="Scales x - y.")
    w_out = op.input("outside_weight", "n *rest", default=1, grad=False, doc="Scales the loss.")
    sigma = op.attr("sigma", 3.0, doc="The loss is quadratic below 1 / sigma**2.")
    op.require(x.rank >= 2, "x needs a sample axis and at least one more")
    op.require(w_in.given == w_out.given, "pass both weights or neither")

    s = sigma**2
    diff = op.output("diff", (x - y) * w_in, "n *rest", intermediate=True, doc="Weighted error.")
    near = abs(diff) < 1 / s
    loss = og.where(near, (sigma * diff) ** 2 / 2, abs(diff) - 1 / (2 * s))
    out = op.output("out", og.sum(w_out * loss, "rest"), "n 1", doc="Loss of each sample.")

    dx = out.grad * w_in * w_out * og.where(near, sigma * (sigma * diff), og.sign(diff))
    op.grad(x, dx)
    op.grad(y, -dx)
