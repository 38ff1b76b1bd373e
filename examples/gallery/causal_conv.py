import opgen as og


@og.define
def causal_conv(op: og.Op) -> None:
    """A short filter for each channel that sees only the past, and then SiLU, as in Mamba."""
    x, w, bias = op.input("x", "b c t"), op.input("w", "c k"), op.input("bias", "c")
    earlier = op.axis("t") + op.axis("k") - (op.size("k") - 1)
    op.output("out", og.stock.silu(og.sum(x.at(t=earlier, fill=0) * w, "k") + bias), "b c t")
