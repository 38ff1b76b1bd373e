import opgen as og


@og.define(autocast="promote")
def grid_sample(op: og.Op) -> None:
    """Bilinear samples of an image at points (x, y) from -1 to 1, with zeros outside it."""
    image, grid = op.input("image", "n c h w"), op.input("grid", "n i j xy")
    op.axis("xy", size=2)

    def neighbours(axis: str, coordinate: og.Formula) -> list[tuple[og.Formula, og.Formula]]:
        place = ((coordinate + 1) * op.size(axis) - 1) / 2
        first, part = og.cast(og.floor(place), int), place - og.floor(place)
        return [(first, 1 - part), (first + 1, part)]

    rows, columns = neighbours("h", grid.at(xy=1)), neighbours("w", grid.at(xy=0))
    corners = (a * b * image.at(h=y, w=x, fill=0) for y, a in rows for x, b in columns)
    op.output("out", sum(corners), "n c i j")
