import math

import opgen as og


def windows(op: og.Op, fill: float) -> og.Formula:
    """The input's windows: i and j choose one, and r and s run over it."""
    x = op.input("x", "*n c h w", doc="Images, channels first; one image needs no batch.")
    size = op.attr("size", type=tuple[int, int], check=og.ge(1), doc="Size of a window.")
    stride = op.attr(
        "stride",
        None,
        type=tuple[int, int],
        check=og.ge(1),
        doc="Step between windows; None is `size`.",
    )
    padding = op.attr("padding", (0, 0), check=og.ge(0), doc="Margin added on each side.")
    op.require(x.rank <= 4, "x must have 3 or 4 dimensions")

    def window(d: int, image: str, tap: str, result: str) -> og.Formula:
        step = og.where(stride.given, stride[d], size[d])
        slack = op.size(image) + 2 * padding[d] - size[d]
        op.require(padding[d] < size[d], "padding must be less than size")
        op.require((slack >= 0) & (op.size(image) > 0), "a window must fit inside the padded image")
        start = op.axis(result, size=slack // step + 1) * step - padding[d]
        return start + op.axis(tap, size=size[d])

    return x.at(h=window(0, "h", "r", "i"), w=window(1, "w", "s", "j"), fill=fill)


@og.define(autocast="promote")
def max_pool2d(op: og.Op) -> None:
    """Maximum of each window. The first maximum gets the gradient."""
    op.output("out", og.max(windows(op, -math.inf), "r", "s"), "*n c i j", doc="Pooled images.")


@og.define(autocast="promote")
def avg_pool2d(op: og.Op) -> None:
    """Mean of each window, in which padding counts as zeros."""
    op.output("out", og.mean(windows(op, 0), "r", "s"), "*n c i j", doc="Pooled images.")
