import opgen as og


@og.define
def selective_scan(op: og.Op) -> None:
    """The state space layer of Mamba (Gu and Dao 2023, arXiv:2312.00752)."""
    u, delta = op.input("u", "b t d"), op.input("delta", "b t d", sample=og.gt(0))
    a = op.input("a", "d n", sample=og.lt(0))
    into, out_of = op.input("into", "b t n"), op.input("out_of", "b t n")
    skip = op.input("skip", "d", default=0)
    t = op.axis("t")
    h = og.recur("b t d n", lambda h: og.exp(delta * a) * h.at(t=t - 1, fill=0) + delta * into * u)
    op.output("out", og.sum(h * out_of, "n") + skip * u, "b t d")
