import opgen as og


@og.define
def bilateral(op: og.Op) -> None:
    """A blur that stops at edges (Tomasi and Manduchi 1998). The border repeats."""
    image = op.input("image", "*batch h w")
    reach = op.attr("reach", 2, check=og.ge(0), sample=og.le(2))
    space, tone = (
        op.attr(name, 1.0, check=og.gt(0), sample=og.ge(1)) for name in ("space", "tone")
    )
    dy, dx = (op.axis(name, size=2 * reach + 1) - reach for name in "rs")
    y, x = (og.clip(op.axis(a) + d, 0, op.size(a) - 1) for a, d in [("h", dy), ("w", dx)])
    near = image.at(h=y, w=x)
    weight = og.exp(-(dy**2 + dx**2) / (2 * space**2) - (near - image) ** 2 / (2 * tone**2))
    op.output("out", og.sum(weight * near, "r", "s") / og.sum(weight, "r", "s"), "*batch h w")
