import math

import opgen as og


def logits_along_k(op: og.Op) -> og.Formula:
    x = op.input("x", "*pre k *post", doc="Logits; -inf masks one out.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to normalise."))
    return x


@og.define(order=2, autocast="promote")
def softmax(op: og.Op) -> None:
    """Probabilities in proportion to exp(x). A row that is all -inf gives NaN."""
    op.output("out", og.softmax(logits_along_k(op), "k"), doc="Probabilities.")


@og.define(order=2, autocast="promote")
def log_softmax(op: og.Op) -> None:
    """Logarithm of softmax, accurate also where the probability rounds to 0 or to 1."""
    x = logits_along_k(op)
    out = op.output("out", og.log_softmax(x, "k"), doc="Log-probabilities.")
    op.grad(x, out.grad - og.exp(out) * og.sum(out.grad, "k"))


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
    peaks = og.where(logits == peak, 1.0, 0.0)  # left out of the sum, which a 1 would swamp
    others = og.where(peak == math.inf, 0, og.sum(og.exp(logits - peak) - peaks, "k"))
    spread = og.log1p(others + (og.sum(peaks, "k") - 1))
    op.output("spread", spread, "*n *rest", intermediate=True, doc="Loss of the likeliest class.")
    ignored = labels == ignore_index
    chosen = logits.at(k=labels)
    loss = spread + og.where(chosen == math.inf, 0, peak - chosen)
    out = op.output("out", og.where(ignored, 0, loss), "*n *rest", doc="Losses.")

    e = og.exp(logits - peak)  # NaN at an infinite peak, where its limit is 1
    error = og.where(e < 1, e, 1) * og.exp(-spread) - (op.axis("k") == labels)
    op.grad(logits, og.where(ignored, 0, out.grad * error))
