import opgen as og


@og.define(order=2)
def fake_quantize(op: og.Op) -> None:
    """Round to the values that an affine integer quantisation can hold.

    The gradient passes straight through the rounding, and is zero where a value was clipped.
    """
    x = op.input("x", doc="Input.")
    scale = op.attr("scale", type=float, check=og.gt(0), doc="Distance between two levels.")
    zero_point = op.attr("zero_point", 0, doc="The level that stands for 0.")
    lowest = op.attr("quant_min", -128, doc="Lowest level.")
    highest = op.attr("quant_max", 127, doc="Highest level.")
    op.require(
        (lowest <= zero_point) & (zero_point <= highest),
        "zero_point must lie between quant_min and quant_max",
    )

    steps = og.round(x * (1 / scale))
    clipped = og.clip(steps, lowest - zero_point, highest - zero_point)
    out = op.output("out", clipped * scale, doc="Nearest representable value.")
    op.grad(x, og.where(clipped == steps, out.grad, 0), surrogate=True)
