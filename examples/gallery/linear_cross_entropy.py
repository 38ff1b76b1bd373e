import opgen as og


@og.define
def linear_cross_entropy(op: og.Op) -> None:
    """The loss of a language model's last layer, which never holds all the logits."""
    x, w = op.input("x", "n d"), op.input("w", "v d")
    labels = op.input("labels", "n", dtype=int)
    logits = og.sum(x * w, "d")
    op.output("out", og.logsumexp(logits, "v") - og.sum(x * w.at(v=labels), "d"), "n")
