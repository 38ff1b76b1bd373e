import opgen as og


@og.define(autocast="lower")
def gru(op: og.Op) -> None:
    """One GRU layer without biases, with the weights laid out as PyTorch has them."""
    x, w_ih, w_hh = op.input("x", "t b i"), op.input("w_ih", "(g h) i"), op.input("w_hh", "(g h) j")
    t, j = op.axis("t"), op.axis("j", size=op.size("h"))
    op.axis("g", size=3)
    drive = og.sum(x * w_ih, "i")

    def step(h: og.Formula) -> og.Formula:
        before = h.at(t=t - 1, fill=0)
        fed = og.sum(before.at(h=j) * w_hh, "j")
        reset, keep = (og.sigmoid(drive.at(g=gate) + fed.at(g=gate)) for gate in range(2))
        return keep * before + (1 - keep) * og.tanh(drive.at(g=2) + reset * fed.at(g=2))

    op.output("out", og.recur("t b h", step), "t b h")
