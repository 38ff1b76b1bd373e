import opgen as og


@og.define(order=2)
def haversine(op: og.Op) -> None:
    """The distance along a sphere between points whose latitude and longitude are in radians."""
    lat1, lon1, lat2, lon2 = (op.input(name) for name in ("lat1", "lon1", "lat2", "lon2"))
    radius = op.attr("radius", 6371.0, check=og.gt(0))
    across = og.cos(lat1) * og.cos(lat2) * og.sin((lon2 - lon1) / 2) ** 2
    chord = og.sqrt(og.clip(og.sin((lat2 - lat1) / 2) ** 2 + across, 0, 1))
    op.output("out", 2 * radius * og.asin(chord))
