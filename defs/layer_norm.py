import opgen as og


def normalise_rows(op: og.Op, centre: bool) -> None:
    x = op.input("x", "*rows *k", doc="Input.")
    scale = op.input("scale", "*k", default=1, doc="Multiplies the normalised values.")
    bias = op.input("bias", "*k", default=0, doc="Added last.")
    axis = op.attr("axis", -1, doc="The first of the dimensions that are normalised.")
    epsilon = op.attr("epsilon", 1e-5, check=og.ge(0), sample=og.gt(0), doc="Added under the root.")
    op.require(axis < x.rank, "axis must be less than the rank of x")
    op.locate("k", at=axis)

    z = x - og.mean(x, "k") if centre else x
    normalised = z * og.rsqrt(og.mean(z * z, "k") + epsilon)
    op.output("out", normalised * scale + bias, "*rows *k", doc="Normalised input.")


@og.define(order=2, autocast="first")
def layer_norm(op: og.Op) -> None:
    """Give each row mean 0 and variance 1 (Ba et al. 2016, arXiv:1607.06450)."""
    normalise_rows(op, centre=True)


@og.define(order=2, autocast="first")
def rms_norm(op: og.Op) -> None:
    """Divide each row by its root mean square (Zhang and Sennrich 2019, arXiv:1910.07467)."""
    normalise_rows(op, centre=False)
