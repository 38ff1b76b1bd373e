import opgen as og


@og.define
def box_iou(op: og.Op) -> None:
    """Intersection over union of all pairs of boxes, each given as (x1, y1, x2, y2)."""
    first, second = op.input("first", "n k"), op.input("second", "m k")
    op.axis("k", size=4)
    a, b = ([box.at(k=side) for side in range(4)] for box in (first, second))
    width, height = (og.minimum(a[n + 2], b[n + 2]) - og.maximum(a[n], b[n]) for n in range(2))
    shared = og.relu(width) * og.relu(height)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    op.output("out", shared / (areas - shared), "n m")
