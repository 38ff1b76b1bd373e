import opgen as og


@og.define
def adamw(op: og.Op) -> None:
    """One step of AdamW (Loshchilov and Hutter 2019). Pass `out=(param, m, v)` to work in place."""
    param, slope = op.input("param", "*n"), op.input("slope", "*n")
    m, v = op.input("m", "*n"), op.input("v", "*n", sample=og.gt(0))
    step, rate = op.attr("step", type=int, check=og.ge(1)), op.attr("rate", 1e-3)
    beta1 = op.attr("beta1", 0.9, check=og.ge(0) & og.lt(1))
    beta2 = op.attr("beta2", 0.999, check=og.ge(0) & og.lt(1))
    epsilon, decay = op.attr("epsilon", 1e-8, check=og.gt(0)), op.attr("decay", 0.01)
    m, v = beta1 * m + (1 - beta1) * slope, beta2 * v + (1 - beta2) * slope**2
    change = m / (1 - beta1**step) / (og.sqrt(v / (1 - beta2**step)) + epsilon)
    op.output("new_param", param * (1 - rate * decay) - rate * change, "*n")
    op.output("new_m", m, "*n")
    op.output("new_v", v, "*n")
