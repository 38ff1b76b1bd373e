import opgen as og


@og.define(order=2)
def csr_product(op: og.Op) -> None:
    """A sparse matrix, in SciPy's compressed rows, times a dense vector or matrix."""
    values, columns = op.input("values", "e"), op.input("columns", "e", dtype=int)
    offsets, x = op.input("offsets", "p", dtype=int), op.input("x", "n *rest")
    i = op.axis("i", size=op.size("p") - 1)
    row = og.sum(values * x.at(n=columns), "e", start=offsets.at(p=i), stop=offsets.at(p=i + 1))
    op.output("out", row, "i *rest")
