import math

import opgen as og


@og.define
def ctc_loss(op: og.Op) -> None:
    """Connectionist temporal classification (Graves et al. 2006). Class 0 is the blank."""
    log_probs, labels = op.input("log_probs", "t b c"), op.input("labels", "b l", dtype=int)
    frames, count = op.input("frames", "b", dtype=int), op.input("count", "b", dtype=int)
    op.require((frames >= 1) & (frames <= op.size("t")), "frames must be from 1 to the input's")
    op.require((count >= 0) & (count <= op.size("l")), "count must be from 0 to the labels'")
    t, s = op.axis("t"), op.axis("s", size=2 * op.size("l") + 1)
    symbol = og.where((s % 2 == 1) & (s < 2 * count), labels.at(l=s // 2, fill=0), 0)
    may_skip, emitted = symbol != symbol.at(s=s - 2, fill=0), log_probs.at(c=symbol)

    def step(alpha: og.Formula) -> og.Formula:
        stay, move, skip = (alpha.at(t=t - 1, s=s - n, fill=-math.inf) for n in range(3))
        paths = og.logaddexp(og.logaddexp(stay, move), og.where(may_skip, skip, -math.inf))
        return emitted + og.where(t == 0, og.where(s < 2, 0, -math.inf), paths)

    alpha = og.recur("b t s", step)
    ends = (alpha.at(t=frames - 1, s=2 * count - n, fill=-math.inf) for n in range(2))
    op.output("out", -og.logaddexp(*ends), "b")
