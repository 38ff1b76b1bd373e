"""The table of scalar functions. Adding a function to the language is adding a row."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from opgen.ir.nodes import FALSE, TRUE, Const, Node, Term, as_node, axes_of, const
from opgen.runtime.spec import scalars


class Only(NamedTuple):
    """A gradient that exists only where a condition holds; elsewhere it is never evaluated."""

    condition: Node
    gradient: Node


# float: takes and gives floats. number: keeps integers. compare: numbers to bool.
# logic: bool to bool. Any other signature is handled by name in `_typed`.
Signature = Literal["float", "number", "compare", "logic", "special"]


@dataclass(frozen=True)
class Function:
    """`{0}`, `{1}` in the forms are the operands. A `public` function is `og.<name>`.

    `derivative(g, y, *operands)` gives the gradient of each operand from the gradient `g` of
    the result `y`. `cost` is a rough count of vector instructions.
    """

    name: str
    signature: Signature
    arity: int
    numpy: str
    latex: str
    derivative: Callable[..., tuple[Node | Only | None, ...]] | None = None
    cost: int = 1
    public: bool = False


@dataclass(eq=False, repr=False)
class Map(Node):
    function: str
    needs_data = False

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return apply(self.function, *args)


def apply(name: str, *terms: Term) -> Node:
    """A table function of some operands, converted to its types and simplified."""
    operands, dtype = _typed(FUNCTIONS[name], [as_node(term) for term in terms])
    values = [operand.value for operand in operands if isinstance(operand, Const)]
    if len(values) == len(operands):
        with np.errstate(all="ignore"):
            return const(dtype(numpy_form(name)(*values)))
    simpler = _simplified(name, operands)
    return simpler or Map(tuple(operands), dtype, axes_of(operands), name)


Node.apply = apply


def where(condition: Term, then: Term, otherwise: Term) -> Node:
    return apply("where", condition, then, otherwise)


def cast(node: Node, dtype: type) -> Node:
    if node.dtype is dtype:
        return node
    return apply("ne", node, 0) if dtype is bool else apply(f"to_{dtype.__name__}", node)


def zero(dtype: type) -> Node:
    return const(dtype(0))


@cache
def numpy_form(name: str) -> Callable[..., Any]:
    body = FUNCTIONS[name].numpy.format(*(f"x[{number}]" for number in range(5)))
    return eval(f"lambda *x: {body}", {"np": np, "scalars": scalars})  # type: ignore[no-any-return]


def _widest(operands: list[Node]) -> type:
    return max((operand.dtype for operand in operands), key=[bool, int, float, str].index)


def _typed(function: Function, operands: list[Node]) -> tuple[list[Node], type]:
    name, signature = function.name, function.signature
    if name == "where":
        dtype = _widest(operands[1:])
        return [cast(operands[0], bool), *(cast(each, dtype) for each in operands[1:])], dtype
    if signature == "special":
        results = {"to_int": int, "integers": int, "stop_grad": operands[0].dtype}
        return operands, results.get(name, float)
    common = {"float": float, "logic": bool}.get(signature) or _widest(operands)
    if common is bool and signature == "number":
        common = int
    return [cast(each, common) for each in operands], bool if signature == "compare" else common


_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "power": 1}


def _simplified(name: str, operands: list[Node]) -> Node | None:
    """Rules that hold for every value, NaN and infinity included."""
    a, b = operands[0], operands[-1]
    if name == "where":
        then = operands[1]
        if isinstance(a, Const) or then is b:
            return then if a is TRUE else b
        if a.calls("not"):
            return where(a.args[0], b, then)
        if then.calls("where") and then.args[0] is a:
            return where(a, then.args[1], b)
        if b.calls("where") and b.args[0] is a:
            return where(a, then, b.args[2])
    elif name in ("and", "or"):
        neutral, absorbing = (TRUE, FALSE) if name == "and" else (FALSE, TRUE)
        if absorbing in (a, b) or any(
            x.calls("not") and x.args[0] is y for x, y in [(a, b), (b, a)]
        ):
            return absorbing
        if neutral in (a, b) or a is b:
            return b if a is neutral else a
    elif name in ("neg", "not") and a.calls(name):
        return a.args[0]
    elif name in ("add", "sub") and b.calls("neg"):
        return apply("sub" if name == "add" else "add", a, b.args[0])
    elif name in _NEUTRAL and b.equals(_NEUTRAL[name]):
        return a
    elif (name == "add" and a.equals(0)) or (name == "mul" and a.equals(1)):
        return b
    elif name in ("mul", "div") and (a.calls("neg") or b.calls("neg")):
        return -(apply(name, -a, b) if a.calls("neg") else apply(name, a, -b))
    elif name == "power" and b.equals(0):
        return const(1.0)
    elif name in ("floor", "ceil", "round") and a.dtype is int:
        return a
    return None


def _first_wins(g: Node, beats: Node, first: Node) -> tuple[Only, Only]:
    wins = beats | apply("isnan", first)
    return Only(wins, g), Only(~wins, g)


def _clip_gradient(g: Node, _: Node, x: Node, low: Node, high: Node) -> tuple[Only, ...]:
    above = (x > high) | (low > high)
    return Only(~(above | (x < low)), g), Only((x < low) & ~above, g), Only(above, g)


def _power_gradient(g: Node, y: Node, a: Node, b: Node) -> tuple[Only, Only]:
    flat_in_b = apply("eq", a, 0) & (b >= 0)
    # The next lower power of a large base may underflow, though its product with g does not.
    by_base = g * (b * y) / a if isinstance(b, Const) and b.number < 0 else g * (b * a ** (b - 1))
    return Only(apply("ne", b, 0), by_base), Only(~flat_in_b, g * y * _log(a))


def _slope(name: str, x: Node, from_result: Node) -> Node:
    """`from_result` is cheap, but cancels far out. In a gate, the gate's own value swamps that."""
    return from_result if x.calls("saturating") else apply(f"{name}_slope", x)


def _logaddexp_gradient(g: Node, _: Node, a: Node, b: Node) -> tuple[Node, Node]:
    # Equal infinities would otherwise give NaN.
    gap = where(apply("eq", a, b) & apply("eq", apply("abs", a), math.inf), 0, a - b)
    return g * apply("sigmoid", gap), g * apply("sigmoid", -gap)


def _log(x: Node) -> Node:
    return apply("log", x)


def _bell(x: Node) -> Node:
    return 2 / math.sqrt(math.pi) * apply("exp", -(x * x))


def _hypot_gradient(g: Node, _: Node, a: Node, b: Node) -> tuple[Node, Node]:
    return g * apply("hypot_slope", a, b), g * apply("hypot_slope", b, a)


def _atan2_gradient(g: Node, _: Node, a: Node, b: Node) -> tuple[Node, Node]:
    return g * apply("atan2_slope", a, b), -(g * apply("atan2_slope", b, a))


def _atan2_slope_gradient(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    other = apply("atan2_slope", b, a)
    return -2 * (g * y * other), g * (other - y) * (other + y)


def _asin_slope(x: Node) -> Node:
    return apply("rsqrt", apply("one_minus_square", x))


def _named(
    name: str,
    derivative: Callable[..., tuple[Node | Only | None, ...]] | None = None,
    cost: int = 1,
    *,
    signature: Signature = "float",
    arity: int = 1,
    numpy: str = "",
    latex: str = "",
    public: bool = True,
) -> Function:
    """A row for a function that is written as a call in both forms."""
    operands = ", ".join(f"{{{number}}}" for number in range(arity))
    call = f"{name}({operands})"
    latex = latex or rf"\mathrm{{{{{name}}}}}\left({operands}\right)"
    return Function(name, signature, arity, numpy or f"np.{call}", latex, derivative, cost, public)


def _infix(
    name: str,
    signature: Signature,
    symbol: str,
    latex: str,
    derivative: Callable[..., tuple[Node | None, ...]] | None = None,
) -> Function:
    form = f"{{0}} {symbol} {{1}}"
    return Function(name, signature, 2, form, f"{{0}} {latex} {{1}}", derivative)


_WITHIN = "((({1}) <= ({0})) & (({0}) < ({2})))"

# fmt: off
_ROWS = [
    _infix("add", "number", "+", "+", lambda g, y, a, b: (g, g)),
    _infix("sub", "number", "-", "-", lambda g, y, a, b: (g, -g)),
    _infix("mul", "number", "*", r"\cdot", lambda g, y, a, b: (g * b, g * a)),
    Function("neg", "number", 1, "-{0}", "-{0}", lambda g, y, x: (-g,)),
    Function("div", "float", 2, "np.divide({0}, {1})", r"\frac{{{0}}}{{{1}}}",
             lambda g, y, a, b: (g / b, -(g * y / b)), cost=4),
    _named("floor_divide", None, 30, signature="number", arity=2, public=False,
           latex=r"\left\lfloor \frac{{{0}}}{{{1}}} \right\rfloor"),
    _named("remainder", lambda g, y, a, b: (g, -(g * apply("floor_divide", a, b))), 30,
           signature="number", arity=2, public=False,
           latex=r"\mathrm{{mod}}\left({0}, {1}\right)"),
    _named("power", _power_gradient, 60, arity=2, latex="{{{0}}}^{{{1}}}"),
    _infix("lt", "compare", "<", r"\lt"),
    _infix("le", "compare", "<=", r"\le"),
    _infix("gt", "compare", ">", r"\gt"),
    _infix("ge", "compare", ">=", r"\ge"),
    _infix("eq", "compare", "==", "="),
    _infix("ne", "compare", "!=", r"\ne"),
    *(_named(name, signature="compare") for name in ("isnan", "isinf", "isfinite")),
    _infix("and", "logic", "&", r"\land"),
    _infix("or", "logic", "|", r"\lor"),
    _infix("xor", "logic", "^", r"\oplus"),
    Function("not", "logic", 1, "np.logical_not({0})", r"\lnot {0}"),
    _named("where", lambda g, y, c, a, b: (None, Only(c, g), Only(~c, g)), signature="special",
           arity=3, numpy="np.where({0}, {1}, {2})[()]"),
    _named("to_float", signature="special", numpy="np.float64({0})", public=False, latex="{0}"),
    _named("to_int", signature="special", numpy="scalars.to_int({0})", public=False,
           latex=r"\mathrm{{int}}\left({0}\right)"),
    _named("stop_grad", signature="special", numpy="({0})",
           latex=r"\mathrm{{const}}\left({0}\right)"),
    _named("surrogate", lambda g, y, value, proxy: (None, g), 0, arity=2, numpy="({0})"),
    _named("within", None, 2, signature="compare", arity=3, public=False, numpy=_WITHIN,
           latex=r"{1} \le {0} \lt {2}"),
    # Operands: the key, the number of the draw within its operator, and the element's position.
    _named("uniform", None, 12, signature="special", arity=3, public=False,
           numpy="scalars.uniform({0}, {1}, {2})", latex=r"\mathcal{{U}}_{{{1}}}(0, 1)"),
    _named("integers", None, 70, signature="special", arity=4, public=False,
           numpy="scalars.integers({0}, {1}, {2}, {3})",
           latex=r"\mathcal{{U}}_{{{1}}}\left(0, \ldots, {3} - 1\right)"),
    _named("abs", lambda g, y, x: (g * apply("sign", x),), signature="number",
           latex=r"\left\lvert {0} \right\rvert"),
    _named("sign", None, 3, signature="number"),
    _named("floor", signature="number", latex=r"\left\lfloor {0} \right\rfloor"),
    _named("ceil", signature="number", latex=r"\left\lceil {0} \right\rceil"),
    _named("round", signature="number"),
    _named("maximum", lambda g, y, a, b: _first_wins(g, a >= b, a), 3, signature="number",
           arity=2, latex=r"\max\left({0}, {1}\right)"),
    _named("minimum", lambda g, y, a, b: _first_wins(g, a <= b, a), 3, signature="number",
           arity=2, latex=r"\min\left({0}, {1}\right)"),
    _named("clip", _clip_gradient, 6, signature="number", arity=3),
    _named("relu", lambda g, y, x: (Only(~(y <= 0), g),), signature="number",
           numpy="np.maximum({0}, 0)"),
    _named("sqrt", lambda g, y, x: (g / (2 * y),), 6, latex=r"\sqrt{{{0}}}"),
    _named("rsqrt", lambda g, y, x: (g * (-0.5 * y) / x,), 10, numpy="(1 / np.sqrt({0}))",
           latex=r"\frac{{1}}{{\sqrt{{{0}}}}}"),
    _named("exp", lambda g, y, x: (g * y,), 14),
    _named("expm1", lambda g, y, x: (g * apply("exp", x),), 18),
    _named("log", lambda g, y, x: (g / x,), 20),
    _named("log1p", lambda g, y, x: (g / (1 + x),), 24),
    _named("exp2", lambda g, y, x: (g * (math.log(2) * y),), 18),
    _named("log2", lambda g, y, x: (g * math.log2(math.e) / x,), 28,
           latex=r"\log_2\left({0}\right)"),
    _named("log10", lambda g, y, x: (g * math.log10(math.e) / x,), 28,
           latex=r"\log_{{10}}\left({0}\right)"),
    _named("logaddexp", _logaddexp_gradient, 40, arity=2),
    _named("sin", lambda g, y, x: (g * apply("cos", x),), 20),
    _named("cos", lambda g, y, x: (-(g * apply("sin", x)),), 20),
    _named("tan", lambda g, y, x: (g * (1 + y * y),), 44),
    _named("asin", lambda g, y, x: (g * _asin_slope(x),), 36, numpy="np.arcsin({0})"),
    _named("acos", lambda g, y, x: (-(g * _asin_slope(x)),), 36, numpy="np.arccos({0})"),
    _named("atan", lambda g, y, x: (g * apply("atan2_slope", x, 1),), 26, numpy="np.arctan({0})"),
    _named("atan2", _atan2_gradient, 30, arity=2, numpy="np.arctan2({0}, {1})"),
    _named("hypot", _hypot_gradient, 10, arity=2),
    _named("sinh", lambda g, y, x: (g * apply("cosh", x),), 28),
    _named("cosh", lambda g, y, x: (g * apply("sinh", x),), 22),
    _named("asinh", lambda g, y, x: (g / apply("hypot", x, 1),), 42, numpy="np.arcsinh({0})"),
    _named("acosh", lambda g, y, x: (g * apply("rsqrt", x - 1) * apply("rsqrt", x + 1),), 38,
           numpy="np.arccosh({0})"),
    _named("atanh", lambda g, y, x: (g / apply("one_minus_square", x),), 32,
           numpy="np.arctanh({0})"),
    _named("tanh", lambda g, y, x: (g * _slope("tanh", x, 1 - y * y),), 20),
    _named("erf", lambda g, y, x: (g * _bell(x),), 24, numpy="scalars.erf({0})"),
    _named("erfc", lambda g, y, x: (-(g * _bell(x)),), 40, numpy="scalars.erfc({0})"),
    _named("lgamma", lambda g, y, x: (g * apply("digamma", x),), 60, numpy="scalars.lgamma({0})"),
    _named("digamma", lambda g, y, x: (g * apply("trigamma", x),), 60,
           numpy="scalars.polygamma(0, {0})", latex=r"\psi\left({0}\right)"),
    _named("trigamma", lambda g, y, x: (g * apply("tetragamma", x),), 40, public=False,
           numpy="scalars.polygamma(1, {0})", latex=r"\psi'\left({0}\right)"),
    _named("tetragamma", None, 48, public=False,
           numpy="scalars.polygamma(2, {0})", latex=r"\psi''\left({0}\right)"),
    # The derivatives of these three would cancel or overflow if they were taken step by step.
    _named("one_minus_square", lambda g, y, x: (g * (-2 * x),), 3, public=False,
           numpy="((1 - {0}) * (1 + {0}))", latex=r"\left(1 - \left({0}\right)^2\right)"),
    _named("hypot_slope",  # the sine of atan2(a, b)
           lambda g, y, a, b: _atan2_gradient(g * apply("hypot_slope", b, a), y, a, b), 16, arity=2,
           public=False, numpy="scalars.hypot_slope({0}, {1})",
           latex=r"\mathrm{{hypot}}'\left({0}, {1}\right)"),
    _named("atan2_slope", _atan2_slope_gradient, 8, arity=2, public=False,
           numpy="scalars.atan2_slope({0}, {1})",
           latex=r"\mathrm{{atan2}}'\left({0}, {1}\right)"),
    _named("sigmoid", lambda g, y, x: (g * _slope("sigmoid", x, y * (1 - y)),), 20,
           numpy="np.exp(-np.logaddexp(0, np.negative({0})))"),
    _named("softplus", lambda g, y, x: (g * apply("sigmoid", x),), 36,
           numpy="np.logaddexp(0, {0})"),
]
# fmt: on
_FLAT = 1000  # beyond it, the slope of every gate is 0 in float64
# Stable and cheaper forms that only the compiler writes.
INTERNAL = {
    row.name: replace(row, public=False)
    for row in [
        _named(
            "sigmoid_slope",
            lambda g, y, x: (-(g * (y * apply("tanh", 0.5 * x))),),
            20,
            numpy="scalars.sigmoid_slope({0})",
            latex=r"\mathrm{{sigmoid}}'\left({0}\right)",
        ),
        _named(
            "tanh_slope",
            lambda g, y, x: (g * (-2 * y * apply("tanh", x)),),
            20,
            numpy="(4 * scalars.sigmoid_slope(2 * {0}))",
            latex=r"\mathrm{{tanh}}'\left({0}\right)",
        ),
        # A product in which a gate of 0 wins over infinity, and the argument of such a gate.
        _named(
            "gated",
            lambda g, y, x, gate: (g * gate, g * x),
            2,
            arity=2,
            numpy="np.where({1} == 0, 0.0, {0} * {1})",
        ),
        _named(
            "saturating",
            lambda g, y, x: (Only(~(apply("abs", x) > _FLAT), g),),
            0,
            numpy="({0})",
        ),
        Function("itself", "float", 1, "({0})", "{0}", cost=0),
        _named(
            "uniform_from",
            cost=12,
            signature="special",
            arity=5,
            numpy="({3} + {4} * scalars.uniform({0}, {1}, {2}))",
        ),
        _named("exp_nonpositive", cost=12, numpy="np.exp({0})"),
        # Their second operand is exp(-|x|).
        _named("softplus_from", cost=20, arity=2, numpy="np.logaddexp(0, {0})"),
        _named("sigmoid_from", cost=8, arity=2, numpy="np.where({0} < 0, {1}, 1) / (1 + {1})"),
        _named("exp_of_gap", cost=12, signature="special", arity=2, numpy="np.exp({0})"),
        _named(
            "reaches", cost=2, signature="compare", arity=2, numpy="({0} == {1}) | np.isnan({0})"
        ),
        # Its last operand is the work of all rows so far, by which tasks share them.
        _named("within_weighed", cost=2, signature="compare", arity=4, numpy=_WITHIN),
        # Whether a term is the first extreme of the search around it, which alone can tell.
        *(_named(f"leads_{how}", signature="compare") for how in ("max", "min")),
    ]
}
FUNCTIONS = {row.name: row for row in _ROWS} | INTERNAL
