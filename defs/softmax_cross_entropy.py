import opgen as og


@og.define
def softmax_cross_entropy(op: og.Op) -> None:
    """Negative log-probability of each sample's class. A label out of range raises IndexError."""
    logits = op.input(
        "logits", "*n c *rest", doc="Classes are dimension 1, or a vector's only one."
    )
    labels = op.input("labels", "*n *rest", dtype=int, doc="The class of each sample.")
    ignore_index = op.attr("ignore_index", -100, doc="This label gives no loss and no gradient.")
    op.locate("c", at=og.where(logits.rank >= 2, 1, 0))

    peak = og.stop_grad(og.max(logits, "c"))
    loss = og.log(og.sum(og.exp(logits - peak), "c")) + (peak - logits.at(c=labels))
    op.output("out", og.where(labels == ignore_index, 0, loss), "*n *rest", doc="Losses.")
