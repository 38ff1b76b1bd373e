import opgen as og


@og.define(order=2, autocast="promote")
def dropout(op: og.Op) -> None:
    """Zero each element with probability p, and scale the others to keep the mean."""
    x = op.input("x", doc="Input.")
    p = op.attr("p", 0.5, check=og.ge(0) & og.le(1), doc="Probability of dropping an element.")
    is_test = op.attr("is_test", False, inference=True, doc="Return x as it is.")
    fix_seed = op.attr("fix_seed", False, extra=True, doc="Draw from `seed`, not afresh.")
    seed = op.attr("seed", 0, extra=True, doc="The seed, if it is fixed.")

    kept = og.where(is_test, True, op.uniform(like=x, seed=seed, fixed=fix_seed) >= p)
    mask = op.output("mask", kept, intermediate=True, extra=True, doc="Which elements were kept.")
    scale = og.where(is_test | (p == 1), 1, 1 / (1 - p))
    op.output("out", og.where(mask, x * scale, 0), doc="Thinned input.")
