import opgen as og


@og.define
def cost_volume(op: og.Op) -> None:
    """How well each feature matches its shifted fellows in another image, as in FlowNet."""
    a, b = op.input("a", "n c h w"), op.input("b", "n c h w")
    reach = op.attr("reach", 3, check=og.ge(0), sample=og.le(2))
    dy, dx = (op.axis(name, size=2 * reach + 1) - reach for name in "rs")
    shifted = b.at(h=op.axis("h") + dy, w=op.axis("w") + dx, fill=0)
    op.output("out", og.mean(a * shifted, "c"), "n (r s) h w")
