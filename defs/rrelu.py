import opgen as og


@og.define(order=2, autocast="promote")
def rrelu(op: og.Op) -> None:
    """Randomised leaky ReLU (Xu et al. 2015, arXiv:1505.00853).

    A negative element is scaled by its own draw from [lower, upper], or by their mean when testing.
    """
    x = op.input("x", doc="Input.")
    lower = op.attr("lower", 1 / 8, check=og.ge(0) & og.lt(1), doc="Smallest slope.")
    upper = op.attr("upper", 1 / 3, check=og.gt(0) & og.le(1), doc="Largest slope.")
    is_test = op.attr("is_test", False, inference=True, doc="Use the mean slope.")
    fix_seed = op.attr("fix_seed", False, extra=True, doc="Draw from `seed`, not afresh.")
    seed = op.attr("seed", 0, extra=True, doc="The seed, if it is fixed.")
    op.require(lower <= upper, "lower must not exceed upper")

    drawn = lower + (upper - lower) * op.uniform(like=x, seed=seed, fixed=fix_seed)
    slope = og.where(x < 0, og.where(is_test, (lower + upper) / 2, drawn), 1)
    noise = op.output("noise", slope, intermediate=True, extra=True, doc="Slope of each element.")
    out = op.output("out", x * noise, doc="Activation.")
    op.grad(x, out.grad * noise)
