import opgen as og


@og.define
def biquad(op: og.Op) -> None:
    """A second-order filter. `a` has the two feedback coefficients that follow the leading 1."""
    x, b = op.input("x", "*batch t"), op.input("b", "k")
    a = op.input("a", "m", sample=og.gt(-0.5) & og.lt(0.5))
    t, k, m = op.axis("t"), op.axis("k", size=3), op.axis("m", size=2)
    fed = og.sum(b * x.at(t=t - k, fill=0), "k")
    y = og.recur("*batch t", lambda y: fed - og.sum(a * y.at(t=t - 1 - m, fill=0), "m"))
    op.output("out", y, "*batch t")
