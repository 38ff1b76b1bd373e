import opgen as og


@og.define
def spiking_neuron(op: og.Op) -> None:
    """Leaky integrate-and-fire neurons. A spike takes the gradient of a steep sigmoid."""
    current = op.input("current", "t *cells")
    decay, threshold = op.attr("decay", 0.9), op.attr("threshold", 1.0)
    t = op.axis("t")

    def spike(v: og.Formula) -> og.Formula:
        return og.surrogate(og.where(v > threshold, 1.0, 0.0), og.sigmoid(4 * (v - threshold)))

    def step(v: og.Formula) -> og.Formula:
        before = v.at(t=t - 1, fill=0)
        return decay * before * (1 - spike(before)) + current

    op.output("out", spike(og.recur("t *cells", step)), "t *cells")
