import opgen as og


@og.define(autocast="first")
def gated_block(op: og.Op) -> None:
    """SiLU, a product, a residual and an RMS norm, as between the products of a Llama layer."""
    gate, x, residual = (op.input(name, "*rows d") for name in ("gate", "x", "residual"))
    y = og.stock.add(og.stock.multiply(og.stock.silu(gate), x), residual)
    scale = op.input("scale", "d")
    op.output("out", og.stock.rms_norm("rows d, d -> rows d", y, scale), "*rows d")
