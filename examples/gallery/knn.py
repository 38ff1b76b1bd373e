import opgen as og


@og.define
def knn(op: og.Op) -> None:
    """The k nearest points to each query, nearest first. It never holds all the pairs."""
    queries, points = op.input("queries", "n d"), op.input("points", "m d")
    op.axis("j", size=op.attr("k", type=int, check=og.ge(0)))
    squared, indices = og.topk(og.sum((queries - points) ** 2, "d"), "m", "j", largest=False)
    op.output("squared_distances", squared, "n j")
    op.output("indices", indices, "n j")
