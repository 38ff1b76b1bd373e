import opgen as og


@og.define(order=2, autocast="promote")
def sequence_pool(op: og.Op) -> None:
    """Reduce each sequence of a LoDTensor to one row."""
    x = op.input("x", "n *rest", doc="The rows of all sequences.")
    offsets = op.input(
        "offsets", "p", dtype=int, offsets_of=x, doc="Where the sequences start and end."
    )
    how = op.attr(
        "pool_type", "average", check=og.one_of("sum", "average", "max"), doc="How to reduce."
    )
    pad = op.attr("pad_value", 0.0, doc="The result for an empty sequence.")
    s = op.axis("s", size=op.size("p") - 1)
    start, stop = offsets.at(p=s), offsets.at(p=s + 1)
    op.require(start <= stop, "offsets must not decrease")

    total = og.sum(x, "n", start=start, stop=stop) / og.where(how == "sum", 1, stop - start)
    pooled = og.where(how == "max", og.max(x, "n", start=start, stop=stop), total)
    op.output("out", og.where(start < stop, pooled, pad), "s *rest", doc="A row for each sequence.")
