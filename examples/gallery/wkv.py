import opgen as og


@og.define
def wkv(op: og.Op) -> None:
    """RWKV's decaying mean of values, weighted by exp(key) (Peng et al. 2023, arXiv:2305.13048)."""
    key, value = op.input("key", "b t c"), op.input("value", "b t c")
    decay, bonus = op.input("decay", "c", sample=og.gt(0)), op.input("bonus", "c")
    t = op.axis("t")

    def past(term: og.Formula) -> og.Formula:
        total = og.recur("b t c", lambda h: og.exp(-decay) * h.at(t=t - 1, fill=0) + term)
        return total.at(t=t - 1, fill=0)

    weight, now = og.exp(key), og.exp(key + bonus)
    op.output("out", (past(weight * value) + now * value) / (past(weight) + now), "b t c")
