import opgen as og


@og.define
def ssim(op: og.Op) -> None:
    """Structural similarity (Wang et al. 2004) of images from 0 to 1, in a Gaussian window."""
    x, y = op.input("x", "*batch h w"), op.input("y", "*batch h w")
    width = op.attr("width", 11, check=og.ge(1), sample=og.le(3))
    sigma = op.attr("sigma", 1.5, check=og.gt(0), sample=og.ge(0.5))
    r = op.axis("r", size=width)
    i, j = (op.axis(new, size=op.size(old) - width + 1) for new, old in ("ih", "jw"))
    window = og.softmax(-(((r - (width - 1) / 2) / sigma) ** 2) / 2, "r")

    def blur(image: og.Formula) -> og.Formula:
        across = og.sum(image.at(w=j + r) * window, "r")
        return og.sum(across.at(h=i + r) * window, "r")

    mx, my = blur(x), blur(y)
    spread, shared = blur(x * x + y * y) - mx * mx - my * my, blur(x * y) - mx * my
    luminance = (2 * mx * my + 0.01**2) / (mx * mx + my * my + 0.01**2)
    op.output("out", luminance * (2 * shared + 0.03**2) / (spread + 0.03**2), "*batch i j")
