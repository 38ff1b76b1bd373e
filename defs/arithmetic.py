import opgen as og


@og.define(order=2, autocast="promote")
def add(op: og.Op) -> None:
    """Sum of x and y, which broadcast as in NumPy."""
    x, y = op.input("x", doc="First term."), op.input("y", doc="Second term.")
    op.output("out", x + y, doc="Sum.")


@og.define(order=2, autocast="promote")
def subtract(op: og.Op) -> None:
    """Difference of x and y, which broadcast as in NumPy."""
    x, y = op.input("x", doc="First term."), op.input("y", doc="Taken from x.")
    op.output("out", x - y, doc="Difference.")


@og.define(order=2, autocast="promote")
def multiply(op: og.Op) -> None:
    """Product of x and y, which broadcast as in NumPy."""
    x, y = op.input("x", doc="First factor."), op.input("y", doc="Second factor.")
    op.output("out", x * y, doc="Product.")


@og.define(order=2, autocast="promote")
def divide(op: og.Op) -> None:
    """Quotient of x and y, which broadcast as in NumPy."""
    x, y = op.input("x", doc="Dividend."), op.input("y", doc="Divisor.")
    op.output("out", x / y, doc="Quotient.")


@og.define(order=2, autocast="promote")
def power(op: og.Op) -> None:
    """x to the power of y, which broadcast as in NumPy."""
    x, y = op.input("x", sample=og.gt(0), doc="Base."), op.input("y", doc="Exponent.")
    op.output("out", x**y, doc="Power.")


@og.define(order=2, autocast="promote")
def maximum(op: og.Op) -> None:
    """The larger of x and y, or NaN if either is. At a tie x gets the whole gradient."""
    x, y = op.input("x", doc="First value."), op.input("y", doc="Second value.")
    op.output("out", og.maximum(x, y), doc="Larger value.")


@og.define(order=2, autocast="promote")
def minimum(op: og.Op) -> None:
    """The smaller of x and y, or NaN if either is. At a tie x gets the whole gradient."""
    x, y = op.input("x", doc="First value."), op.input("y", doc="Second value.")
    op.output("out", og.minimum(x, y), doc="Smaller value.")
