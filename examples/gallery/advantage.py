import opgen as og


@og.define
def advantage(op: og.Op) -> None:
    """Generalised advantage estimation (Schulman et al. 2015, arXiv:1506.02438)."""
    reward, value = op.input("reward", "t b"), op.input("value", "t b")
    goes_on = op.input("goes_on", "t b", grad=False, doc="0 where an episode ends, and else 1.")
    gamma, trace, t = op.attr("gamma", 0.99), op.attr("trace", 0.95), op.axis("t")
    error = reward + gamma * goes_on * value.at(t=t + 1, fill=0) - value
    total = og.recur("t b", lambda a: error + gamma * trace * goes_on * a.at(t=t + 1, fill=0))
    op.output("out", total, "t b")
