import opgen as og


@og.define
def topk_routing(op: og.Op) -> None:
    """Choose k experts for each token, with weights that add up to 1."""
    logits = op.input("logits", "*tokens e")
    op.axis("j", size=op.attr("k", 2, check=og.ge(1)))
    best, experts = og.topk(logits, "e", "j")
    op.output("weights", og.softmax(best, "j"), "*tokens j")
    op.output("experts", experts, "*tokens j")
