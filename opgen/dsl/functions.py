"""The scalar functions of the language, which users reach as `og.<name>`."""

from __future__ import annotations

from collections.abc import Callable

from opgen.dsl.formula import Formula, Operand, as_formula, call
from opgen.dsl.op import is_element_type
from opgen.errors import DeclarationError
from opgen.ir import functions

_OPERAND_NAMES = {
    "where": ("condition", "then", "otherwise"),
    "clip": ("x", "low", "high"),
    "atan2": ("y", "x"),
    "surrogate": ("value", "proxy"),
}


def _scalar(name: str) -> Callable[..., Formula]:
    arity = functions.FUNCTIONS[name].arity
    usage = f"{name}({', '.join(_OPERAND_NAMES.get(name, 'ab')[:arity])})"

    def function(*operands: Operand) -> Formula:
        if len(operands) != arity:
            cause = f"og.{name} takes {arity} operand{'s' * (arity > 1)}, not {len(operands)}"
            raise DeclarationError(cause, f"Write og.{usage}.")
        return call(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{usage}, element by element."
    return function


_unary: Callable[[str], Callable[[Operand], Formula]] = _scalar
_binary: Callable[[str], Callable[[Operand, Operand], Formula]] = _scalar
_ternary: Callable[[str], Callable[[Operand, Operand, Operand], Formula]] = _scalar

# Each public row of the table is written out, so that editors and type checkers see it.
abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atan2 = _binary("atan2")
atanh = _unary("atanh")
ceil = _unary("ceil")
clip = _ternary("clip")
cos = _unary("cos")
cosh = _unary("cosh")
digamma = _unary("digamma")
erf = _unary("erf")
erfc = _unary("erfc")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
floor = _unary("floor")
hypot = _binary("hypot")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
lgamma = _unary("lgamma")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
logaddexp = _binary("logaddexp")
maximum = _binary("maximum")
minimum = _binary("minimum")
power = _binary("power")
relu = _unary("relu")
round = _unary("round")
rsqrt = _unary("rsqrt")
sigmoid = _unary("sigmoid")
sign = _unary("sign")
sin = _unary("sin")
sinh = _unary("sinh")
softplus = _unary("softplus")
sqrt = _unary("sqrt")
stop_grad = _unary("stop_grad")
surrogate = _binary("surrogate")
tan = _unary("tan")
tanh = _unary("tanh")
where = _ternary("where")


SCALAR_FUNCTIONS = {name for name, row in functions.FUNCTIONS.items() if row.public}


def cast(value: Operand, dtype: type) -> Formula:
    """Convert to `int` (rounding towards zero), `float` or `bool`."""
    formula = as_formula(value)
    if not is_element_type(dtype) or formula.node.dtype is str:
        raise DeclarationError(f"cannot cast to {dtype!r}", "Cast a number to int, float or bool.")
    return Formula.of(functions.cast(formula.node, dtype), formula)
