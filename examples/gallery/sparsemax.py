import opgen as og


@og.define(order=2)
def sparsemax(op: og.Op) -> None:
    """The nearest probabilities to x (Martins and Astudillo 2016, arXiv:1602.02068)."""
    x = op.input("x", "*rows k")
    z = x - og.stop_grad(og.max(x, "k"))
    totals = og.cumsum(og.sort(z, "k", descending=True), "k")
    threshold = og.max((totals - 1) / (op.axis("k") + 1), "k")
    op.output("out", og.relu(z - threshold), "*rows k")
