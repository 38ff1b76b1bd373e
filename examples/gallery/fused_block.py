import opgen as og


@og.define(autocast="first")
def fused_block(op: og.Op) -> None:
    """Bias, GELU, dropout, residual and layer norm, in one pass over memory."""
    x, residual = op.input("x", "*rows d"), op.input("residual", "*rows d")
    bias, scale, shift = op.input("bias", "d"), op.input("scale", "d"), op.input("shift", "d")
    y = og.stock.dropout(og.stock.gelu(x + bias), p=op.attr("p", 0.1)) + residual
    op.output("out", og.stock.layer_norm("rows d, d, d -> rows d", y, scale, shift), "*rows d")
