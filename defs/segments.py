import opgen as og


def rows_and_ids(op: og.Op) -> tuple[og.Formula, og.Formula]:
    x = op.input("x", "n *rest", doc="Rows.")
    ids = op.input("ids", "n", dtype=int, doc="The segment of each row.")
    op.axis("s", size=op.attr("num_segments", type=int, check=og.ge(0), doc="Number of segments."))
    return x, ids


@og.define(autocast="promote")
def segment_sum(op: og.Op) -> None:
    """Sum the rows that share an id, in any order. An id out of range raises IndexError."""
    x, ids = rows_and_ids(op)
    op.output("out", og.scatter_add(x, "n", s=ids), "s *rest", doc="Sum of each segment.")


@og.define(order=2, autocast="promote")
def segment_max(op: og.Op) -> None:
    """Maximum of the rows that share an id; -inf if none has it. The first gets the gradient."""
    x, ids = rows_and_ids(op)
    op.output("out", og.scatter_max(x, "n", s=ids), "s *rest", doc="Maximum of each segment.")


@og.define(order=2, autocast="promote")
def segment_softmax(op: og.Op) -> None:
    """Softmax among the rows that share an id, as over the edges into a node of a graph."""
    x, ids = rows_and_ids(op)
    e = og.exp(x - og.stop_grad(og.scatter_max(x, "n", s=ids)).at(s=ids))
    op.output("out", e / og.scatter_add(e, "n", s=ids).at(s=ids), "n *rest", doc="Probabilities.")
