import opgen as og


@og.define(autocast="promote")
def rotary_embedding(op: og.Op) -> None:
    """Rotate pairs of features by given angles (Su et al. 2021, arXiv:2104.09864).

    Each feature in the first half of the last dimension pairs with its match in the second half.
    """
    x = op.input("x", "*rest (half h)", doc="Queries or keys.")
    cos = op.input("cos", "*#rest h", doc="Cosine of each pair's angle.")
    sin = op.input("sin", "*#rest h", doc="Sine of each pair's angle.")
    half = op.axis("half", size=2)

    partner = x.at(half=1 - half)
    rotated = x * cos + (2 * half - 1) * partner * sin
    op.output("out", rotated, "*rest (half h)", doc="Rotated features.")
