import opgen as og


@og.define(autocast="lower")
def matmul(op: og.Op) -> None:
    """Matrix product over the last two dimensions; those before them broadcast."""
    x = op.input("x", "*#batch m k", doc="Left matrices.")
    y = op.input("y", "*#batch k n", doc="Right matrices.")
    op.output("out", og.sum(x * y, "k"), "*batch m n", doc="Products.")
