import opgen as og


@og.define(autocast="lower")
def lstm(op: og.Op) -> None:
    """One LSTM layer, with the weights laid out as PyTorch has them."""
    x, bias = op.input("x", "t b i"), op.input("bias", "(4 h)")
    w_ih, w_hh = op.input("w_ih", "(4 h) i"), op.input("w_hh", "(4 h) j")
    h0, c0 = op.input("h0", "b h", default=0), op.input("c0", "b h", default=0)
    t, j = op.axis("t"), op.axis("j", size=op.size("h"))
    drive = og.sum(x * w_ih, "i") + bias

    def step(h: og.Formula, c: og.Formula) -> tuple[og.Formula, og.Formula]:
        z = drive + og.sum(h.at(t=t - 1, fill=h0).at(h=j) * w_hh, "j")
        i, f, g, o = (z.at(**{"4": gate}) for gate in range(4))
        cell = og.sigmoid(f) * c.at(t=t - 1, fill=c0) + og.sigmoid(i) * og.tanh(g)
        return og.sigmoid(o) * og.tanh(cell), cell

    h, c = og.recur(("t b h", "t b h"), step)
    op.output("out", h, "t b h")
    op.output("cell", c.at(t=op.size("t") - 1, fill=c0), "b h")
