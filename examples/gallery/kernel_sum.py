import opgen as og


@og.define
def kernel_sum(op: og.Op) -> None:
    """A weighted sum of Gaussians around some points, at other points."""
    x, y, weight = op.input("x", "i d"), op.input("y", "j d"), op.input("weight", "j")
    width = op.attr("width", 1.0, check=og.gt(0), sample=og.ge(0.5))
    op.output("out", og.sum(og.exp(-og.sum((x - y) ** 2, "d") / (2 * width**2)) * weight, "j"), "i")
