import math

import opgen as og


@og.define
def sigmoid_focal_loss(op: og.Op) -> None:
    """Binary cross-entropy that discounts easy elements (Lin et al. 2017, arXiv:1708.02002)."""
    logits = op.input("logits", "*dims", doc="Predictions, before the sigmoid.")
    targets = op.input("targets", "*dims", sample=og.ge(0) & og.le(1), doc="From 0 to 1.")
    alpha = op.attr("alpha", 0.25, check=og.le(1), doc="Weight of positives; below 0, no weights.")
    gamma = op.attr("gamma", 2.0, sample=og.ge(0), doc="How strongly easy elements are discounted.")

    # Seen from the class that the logit speaks against, nothing cancels in either tail.
    z = og.where(logits < 0, logits, -logits)
    target = og.where(logits < 0, targets, 1 - targets)
    finite = og.where(z == -math.inf, -1000, z)  # for the terms that have reached 0 by then
    p = og.sigmoid(finite)
    entropy = og.softplus(finite) - target * og.where(target == 0, finite, z)
    error = target + (1 - 2 * target) * p
    # The slope of a power below 1 would overflow as the error vanishes.
    error = og.where(gamma < 1, og.where(1 / error == math.inf, 0, error), error)
    balance = og.where(alpha >= 0, alpha * targets + (1 - alpha) * (1 - targets), 1)
    op.output("out", balance * error**gamma * entropy, "*dims", doc="Loss of each element.")
