import opgen as og


def shifted_logits(op: og.Op) -> og.Formula:
    """The input less its largest value along k, so that its exponential cannot overflow."""
    x = op.input("x", "*pre k *post", doc="Logits; -inf masks one out.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to normalise."))
    return x - og.stop_grad(og.max(x, "k"))


@og.define(order=2)
def softmax(op: og.Op) -> None:
    """Probabilities in proportion to exp(x). A row that is all -inf gives NaN."""
    e = og.exp(shifted_logits(op))
    op.output("out", e / og.sum(e, "k"), "*pre k *post", doc="Probabilities.")


@og.define(order=2)
def log_softmax(op: og.Op) -> None:
    """Logarithm of softmax, accurate also where the probability rounds to 0 or to 1."""
    z = shifted_logits(op)
    op.output("out", z - og.logsumexp(z, "k"), "*pre k *post", doc="Log-probabilities.")


@og.define
def softmax_cross_entropy(op: og.Op) -> None:
    """Negative log-probability of each sample's class. A label out of range raises IndexError."""
    logits = op.input(
        "logits", "*n k *rest", doc="Classes are dimension 1, or a vector's only one."
    )
    labels = op.input("labels", "*n *rest", dtype=int, doc="The class of each sample.")
    ignore_index = op.attr("ignore_index", -100, doc="This label gives no loss and no gradient.")
    op.locate("k", at=og.where(logits.rank >= 2, 1, 0))

    peak = og.stop_grad(og.max(logits, "k"))
    loss = og.logsumexp(logits - peak, "k") + (peak - logits.at(k=labels))
    op.output("out", og.where(labels == ignore_index, 0, loss), "*n *rest", doc="Losses.")
