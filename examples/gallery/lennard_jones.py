import opgen as og


@og.define
def lennard_jones(op: og.Op) -> None:
    """The force on each particle from all the others, in the Lennard-Jones potential."""
    x = op.input("x", "i d")
    epsilon, sigma = op.attr("epsilon", 1.0), op.attr("sigma", 1.0, check=og.gt(0))
    i, j = op.axis("i"), op.axis("j", size=op.size("i"))
    apart = x - x.at(i=j)
    inverse = 1 / og.sum(apart**2, "d")
    sixth = (sigma**2 * inverse) ** 3
    push = 24 * epsilon * (2 * sixth - 1) * sixth * inverse
    op.output("out", og.sum(og.where(i != j, push * apart, 0), "j"), "i d")
