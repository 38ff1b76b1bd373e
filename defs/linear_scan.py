import opgen as og


@og.define(autocast="promote")
def linear_scan(op: og.Op) -> None:
    """The recurrence h[t] = a[t] * h[t - 1] + x[t] along the last dimension."""
    a = op.input("a", "*#batch #t", sample=og.ge(-1) & og.le(1), doc="Decay of the state.")
    x = op.input("x", "*batch t", doc="Added at each step.")
    initial = op.input("initial", "*#batch", default=0, doc="The state before the first step.")
    h = og.recur("*batch t", lambda h: a * h.at(t=op.axis("t") - 1, fill=initial) + x)
    op.output("out", h, "*batch t", doc="The state after each step.")
