"""C++ expressions with the parentheses they need, and names that never collide."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from opgen.codegen.expressions import Expression, Namer, applied
from opgen.ir.nodes import LARGEST_INT

TYPES = {float: "real", int: "i64", bool: "bool"}
_ARITHMETIC = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
}
_WRAPPING = {"add": "plus", "sub": "minus", "mul": "times", "neg": "negated"}
_TESTS = {
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "xor": "!=",
    "and": "&&", "or": "||",
}  # fmt: skip
_TEST, _SIGNED = 4, 10  # how tightly they bind, as `Expression` counts


class Names:
    """Each ends in an underscore, as no keyword, macro or name of the headers does."""

    def __init__(self) -> None:
        self._namer = Namer()

    def fresh(self, wish: str | None) -> str:
        return self._namer.fresh(re.sub(r"[^A-Za-z0-9]+", "_", wish or "")) + "_"


def constant(value: float | str) -> Expression:
    if isinstance(value, bool):
        return Expression(str(value).lower())
    if isinstance(value, int):
        return Expression(
            "LOWEST" if value < -LARGEST_INT else f"{value}LL", _SIGNED + (value >= 0)
        )
    assert isinstance(value, float)
    if math.isinf(value):
        return Expression("-" * (value < 0) + "infinity()", _SIGNED + (value > 0))
    return Expression("not_a_number()" if math.isnan(value) else f"real({value!r})")


def call(function: str, dtype: type, operands: Sequence[Expression]) -> Expression:
    if function in _TESTS:
        left, right = (each.tighter_than(_TEST) for each in operands)
        return Expression(f"{left} {_TESTS[function]} {right}", _TEST)
    if function == "not":
        return applied("!{0}", operands)
    if function in _ARITHMETIC and dtype is float:
        return applied(_ARITHMETIC[function], operands)
    return Expression(f"{_WRAPPING.get(function, function)}({', '.join(o.text for o in operands)})")
