import opgen as og


@og.define(order=2, autocast="promote")
def mish(op: og.Op) -> None:
    """Mish activation, x * tanh(softplus(x)) (Misra 2019, arXiv:1908.08681)."""
    x = op.input("x", doc="Input.")
    threshold = op.attr(
        "threshold",
        20.0,
        sample=og.ge(20),
        doc="Beyond it softplus is taken as x, or as exp(x); 0 or less turns that off.",
    )

    shortcuts, e = threshold > 0, og.exp(x)
    lower_part = og.where(shortcuts & (x < -threshold), e, og.softplus(x))
    sp = og.where(shortcuts & (x > threshold), x, lower_part)
    t = og.tanh(sp)
    out = op.output("out", x * t, doc="Activation.")
    near = og.clip(x, -1000, 1000)  # further out its term is 0, which infinity would spoil
    op.grad(x, out.grad * (t + (near - near * (t * t)) * -og.expm1(-sp)))
