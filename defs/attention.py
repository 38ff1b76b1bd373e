import math

import opgen as og


@og.define(autocast="lower")
def attention(op: og.Op) -> None:
    """Scaled dot-product attention (Vaswani et al. 2017, arXiv:1706.03762).

    A query whose keys are all masked out gives zeros. A hidden key and its value may hold
    anything, even NaN.
    """
    query = op.input("query", "*#batch t d", doc="Queries; heads are a batch dimension.")
    key = op.input("key", "*#batch s d", doc="Keys.")
    value = op.input("value", "*#batch s e", doc="Values.")
    mask = op.input(
        "mask",
        "*#batch #t #s",
        default=0,
        booleans=(-math.inf, 0),
        doc="Added to the scores; -inf or False hides a key.",
    )
    is_causal = op.attr("is_causal", False, doc="Hide from query t the keys after position t.")
    scale = op.attr("scale", None, type=float, doc="Multiplies the scores; None is 1 / sqrt(d).")

    factor = og.where(scale.given, scale, og.rsqrt(og.maximum(op.size("d"), 1)))
    shown = (mask != -math.inf) & (~is_causal | (op.axis("s") <= op.axis("t")))
    score = og.where(shown, og.sum(query * key, "d") * factor + mask, -math.inf)
    peak = og.stop_grad(og.max(score, "s"))
    weight = og.exp(score - og.where(peak == -math.inf, 0, peak))
    total = og.sum(weight, "s")
    mixed = og.sum(og.where(shown, weight * value, 0), "s") / og.where(total == 0, 1, total)
    op.output("out", mixed, "*batch t e", doc="Weighted mean of the values for each query.")
