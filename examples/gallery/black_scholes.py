import math

import opgen as og


@og.define(order=2)
def black_scholes(op: og.Op) -> None:
    """The price of a European call. Its gradients are the Greeks."""
    names = "spot", "strike", "years", "volatility"
    spot, strike, years, volatility = (op.input(name, sample=og.gt(0)) for name in names)
    rate, spread = op.attr("rate", 0.02), volatility * og.sqrt(years)
    d = (og.log(spot / strike) + rate * years) / spread + spread / 2
    above, paid = (og.erfc(-each / math.sqrt(2)) / 2 for each in (d, d - spread))
    op.output("out", spot * above - strike * og.exp(-rate * years) * paid)
