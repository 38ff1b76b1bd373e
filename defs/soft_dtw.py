import math

import opgen as og


@og.define
def soft_dtw(op: og.Op) -> None:
    """Soft dynamic time warping (Cuturi and Blondel 2017, arXiv:1703.01541).

    A smooth minimum, over all alignments of two sequences, of their summed squared distances.
    """
    x = op.input("x", "b n d", doc="Sequences.")
    y = op.input("y", "b m d", doc="The sequences to align them with.")
    gamma = op.attr(
        "gamma", 1.0, check=og.gt(0), sample=og.ge(0.1), doc="Smoothing of the minimum."
    )
    op.require((op.size("n") > 0) & (op.size("m") > 0), "the sequences must not be empty")
    i, j = op.axis("n"), op.axis("m")
    cost = og.sum((x - y) ** 2, "d")

    def step(table: og.Formula) -> og.Formula:
        up, left = table.at(n=i - 1, fill=math.inf), table.at(m=j - 1, fill=math.inf)
        corner = table.at(n=i - 1, m=j - 1, fill=og.where(i + j == 0, 0, math.inf))
        best = og.stop_grad(og.minimum(og.minimum(up, left), corner))
        a, b, c = (og.exp((best - path) / gamma) for path in (up, left, corner))
        return og.where(best == math.inf, cost + best, cost + best - gamma * og.log(a + b + c))

    table = op.output(
        "table", og.recur("b n m", step), "b n m", intermediate=True, doc="Cost of all prefixes."
    )
    op.output(
        "out", table.at(n=op.size("n") - 1, m=op.size("m") - 1), "b", doc="Cost of each pair."
    )
