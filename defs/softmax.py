import opgen as og


def shifted_logits(op: og.Op) -> og.Formula:
    """The input less its largest value along k, so that its exponential cannot overflow."""
    x = op.input("x", "*pre k *post", doc="Logits; -inf masks one out.")
    op.locate("k", at=op.attr("axis", -1, doc="The dimension to normalise."))
    return x - og.stop_grad(og.max(x, "k"))


@og.define
def softmax(op: og.Op) -> None:
    """Probabilities in proportion to exp(x). A row that is all -inf gives NaN."""
    e = og.exp(shifted_logits(op))
    op.output("out", e / og.sum(e, "k"), "*pre k *post", doc="Probabilities.")


@og.define
def log_softmax(op: og.Op) -> None:
    """Logarithm of softmax, accurate also where the probability underflows."""
    z = shifted_logits(op)
    op.output("out", z - og.log(og.sum(og.exp(z), "k")), "*pre k *post", doc="Log-probabilities.")
