import math

import opgen as og


@og.define(order=2, autocast="promote")
def gelu(op: og.Op) -> None:
    """Gaussian error linear unit (Hendrycks and Gimpel 2016, arXiv:1606.08415)."""
    x = op.input("x", doc="Input.")
    approximate = op.attr(
        "approximate",
        "none",
        check=og.one_of("none", "tanh"),
        doc="The exact form, or the tanh one.",
    )

    # The usual 1 + erf and 1 + tanh cancel to zero in the lower tail; erfc and sigmoid do not.
    exact = 0.5 * og.erfc(x * -math.sqrt(0.5))
    fitted = og.sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    op.output("out", x * og.where(approximate == "tanh", fitted, exact), doc="Activation.")
