import opgen as og


@og.define(order=2, autocast="first")
def group_norm(op: og.Op) -> None:
    """Normalise each group of a sample's channels (Wu and He 2018, arXiv:1803.08494)."""
    x = op.input("x", "n (g c) *rest", doc="Samples, channels, then any further dimensions.")
    scale = op.input("scale", "(g c)", default=1, doc="Multiplies each channel.")
    bias = op.input("bias", "(g c)", default=0, doc="Added to each channel.")
    groups = op.attr("num_groups", type=int, check=og.ge(1), doc="Must divide the channels.")
    epsilon = op.attr(
        "epsilon", 1e-5, check=og.ge(0), sample=og.gt(0), doc="Added to the variance."
    )
    op.axis("g", size=groups)

    z = x - og.mean(x, "c", "rest")
    normalised = z * og.rsqrt(og.mean(z * z, "c", "rest") + epsilon)
    op.output("out", normalised * scale + bias, "n (g c) *rest", doc="Normalised input.")
