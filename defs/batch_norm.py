import opgen as og


@og.define(order=2, autocast="first")
def batch_norm(op: og.Op) -> None:
    """Normalise each channel over the batch (Ioffe and Szegedy 2015, arXiv:1502.03167).

    The running statistics are not changed in place: their new values are returned.
    """
    x = op.input("x", "n c *rest", doc="Samples, channels, then any further dimensions.")
    old_mean = op.input("running_mean", "c", grad=False, doc="Mean so far.")
    old_var = op.input("running_var", "c", grad=False, sample=og.gt(0), doc="Variance so far.")
    scale = op.input("scale", "c", default=1, doc="Multiplies each channel.")
    bias = op.input("bias", "c", default=0, doc="Added to each channel.")
    is_test = op.attr("is_test", False, inference=True, doc="Use and keep the running statistics.")
    momentum = op.attr("momentum", 0.1, doc="Weight of this batch in the new statistics.")
    epsilon = op.attr(
        "epsilon", 1e-5, check=og.ge(0), sample=og.gt(0), doc="Added to the variance."
    )
    count = op.size("n") * op.size("rest")
    op.require(is_test | (count != 1), "training needs more than one value for each channel")

    frozen = is_test | (count == 0)
    mean = og.where(frozen, old_mean, og.mean(x, "n", "rest"))
    z = x - mean
    var = og.where(frozen, old_var, og.mean(z * z, "n", "rest"))
    op.output("out", z * og.rsqrt(var + epsilon) * scale + bias, "n c *rest", doc="Normalised x.")

    for name, old, new in [("mean", old_mean, mean), ("var", old_var, var * count / (count - 1))]:
        updated = og.where(frozen, old, (1 - momentum) * old + momentum * new)
        op.output(f"new_{name}", updated, "c", grad=False, doc=f"The next running_{name}.")
