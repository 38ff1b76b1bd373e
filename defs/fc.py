import opgen as og


@og.define(order=2, autocast="lower")
def fc(op: og.Op) -> None:
    """Fully connected layer, with an optional bias and activation."""
    x = op.input("input", "*m *k", doc="Rows, then the dimensions that are flattened.")
    w = op.input("w", "(k) n", doc="Weights.")
    bias = op.input("bias", ("n", "1 n"), default=0, doc="Added to each row.")
    row_dims = op.attr("in_num_col_dims", 1, check=og.ge(1), doc="How many dimensions are rows.")
    activation = op.attr("activation_type", "", check=og.one_of("", "relu"), doc="Activation.")
    op.require(row_dims < x.rank, "in_num_col_dims must be less than the rank of input")
    op.locate("k", at=row_dims)

    rectify = activation == "relu"
    z = og.sum(x * w, "k") + bias
    out = op.output("out", og.where(rectify, og.relu(z), z), "*m n", doc="Result.")

    dz = og.where(rectify, og.where(out <= 0, 0, out.grad), out.grad)
    op.grad(x, dz * w)
    op.grad(w, dz * x)
    op.grad(bias, dz)
