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


SCALAR_FUNCTIONS = {name: _scalar(name) for name, row in functions.FUNCTIONS.items() if row.public}


def cast(value: Operand, dtype: type) -> Formula:
    """Convert to `int` (rounding towards zero), `float` or `bool`."""
    formula = as_formula(value)
    if not is_element_type(dtype) or formula.node.dtype is str:
        raise DeclarationError(f"cannot cast to {dtype!r}", "Cast a number to int, float or bool.")
    return Formula.of(functions.cast(formula.node, dtype), formula)
