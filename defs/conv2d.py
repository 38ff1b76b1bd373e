import opgen as og


@og.define(autocast="lower")
def conv2d(op: og.Op) -> None:
    """Two-dimensional convolution, which as usual in networks does not flip its filters."""
    x = op.input("x", "*n (g c) h w", doc="Images, channels first; one image needs no batch.")
    weight = op.input("weight", "(g o) c r s", doc="A filter for each output channel.")
    bias = op.input("bias", "(g o)", default=0, doc="Added to each output channel.")
    stride = op.attr("stride", (1, 1), check=og.ge(1), doc="Step between windows.")
    padding = op.attr("padding", (0, 0), check=og.ge(0), doc="Zeros added on each side.")
    dilation = op.attr("dilation", (1, 1), check=og.ge(1), doc="Step between a filter's taps.")
    groups = op.attr("groups", 1, check=og.ge(1), doc="Groups of channels that do not mix.")
    op.require(x.rank <= 4, "x must have 3 or 4 dimensions")
    op.axis("g", size=groups)

    def window(d: int, image: str, tap: str, result: str) -> og.Formula:
        slack = op.size(image) + 2 * padding[d] - dilation[d] * (op.size(tap) - 1) - 1
        op.require(op.size(tap) > 0, "the filters must not be empty")
        op.require(slack >= 0, "the filters must fit inside the padded image")
        start = op.axis(result, size=slack // stride[d] + 1) * stride[d] - padding[d]
        return start + op.axis(tap) * dilation[d]

    patches = x.at(h=window(0, "h", "r", "i"), w=window(1, "w", "s", "j"), fill=0)
    features = og.sum(patches * weight, "c", "r", "s") + bias
    op.output("out", features, "*n (g o) i j", doc="Feature maps.")
