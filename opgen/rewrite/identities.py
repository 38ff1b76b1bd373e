"""Cheaper forms of scalar formulas that keep their accuracy. Every operator gets them."""

from __future__ import annotations

import math
from collections.abc import Callable

from opgen.ir.build import Reduce
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Const, Node, walk

# Past this, 1 - tanh(softplus(x)) and 1 - sigmoid(x) are below float64's resolution.
_SATURATED = 40.0
_DEEPEST_CHOICE = 3

_POWERS: dict[float, Callable[[Node], Node]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    0.5: lambda x: apply("sqrt", x),
    -0.5: lambda x: apply("rsqrt", x),
    -1: lambda x: 1 / x,
    -2: lambda x: (1 / x) * (1 / x),
}


def _power(base: Node, exponent: Node) -> Node | None:
    if isinstance(exponent, Const):
        return _POWERS[exponent.number](base) if exponent.number in _POWERS else None
    if not exponent.uniform:
        return None
    general = where(apply("eq", exponent, 1), base, base**exponent)
    return where(apply("eq", exponent, 2), base * base, general)


def _division(dividend: Node, divisor: Node) -> Node | None:
    """Only a power of two has an exact reciprocal."""
    if not isinstance(divisor, Const) or not 2**-100 < abs(divisor.number) < 2**100:
        return None
    return dividend * (1 / divisor.number) if abs(math.frexp(divisor.number)[0]) == 0.5 else None


def _of_softplus(
    value: Node,
    general: Callable[[Node], Node],
    from_exp: Callable[[Node], Node],
    depth: int = 0,
) -> Node | None:
    """A function of softplus(x) in terms of exp(x), also where a `where` stands between them."""
    if value.calls("softplus"):
        (x,) = value.args
        return where(x > _SATURATED, 1.0, from_exp(apply("exp", x)))
    if not value.calls("where") or depth == _DEEPEST_CHOICE:
        return None
    condition, *sides = value.args
    cheaper = [_of_softplus(side, general, from_exp, depth + 1) for side in sides]
    if not any(cheaper):
        return None
    then, otherwise = (new or general(old) for new, old in zip(cheaper, sides, strict=True))
    return where(condition, then, otherwise)


def _tanh(value: Node) -> Node | None:
    return _of_softplus(
        value, lambda side: apply("tanh", side), lambda e: e * (e + 2) / (e * (e + 2) + 2)
    )


def _expm1(value: Node) -> Node | None:
    if not value.calls("neg"):
        return None
    rise = _of_softplus(-value, lambda side: -apply("expm1", -side), lambda e: e / (1 + e))
    return rise and -rise


def _is_peak_of(term: Node, peak: Node) -> bool:
    return peak.reduces("max") and peak.args[0] is term


def _is_among(term: Node, extreme: Node, how: str) -> bool:
    return term in walk([extreme], lambda node: node.args if node.calls(how) else ())


def _is_gap_to_extreme(value: Node) -> bool:
    """Whether it is a - maximum(a, b) or minimum(a, b) - a, for any number of terms."""
    if not value.calls("sub"):
        return False
    low, high = value.args
    return _is_among(low, high, "maximum") or _is_among(high, low, "minimum")


def _exp(value: Node) -> Node | None:
    size = -value
    if size.calls("abs") or (size.calls("mul") and size.args[0] is size.args[1]):
        return apply("exp_nonpositive", value)
    if _is_gap_to_extreme(value):
        return apply("exp_nonpositive", value)
    if value.calls("div", "mul"):
        gap, scale = value.args[:: -1 if value.calls("mul") and value.args[0].uniform else 1]
        is_scaled_gap = scale.uniform and _is_gap_to_extreme(gap)
        return apply("exp_of_gap", value, scale <= 0) if is_scaled_gap else None
    if not value.calls("sub"):
        return None
    term, shift = value.args
    for peak in [shift, *shift.args[1:]] if shift.calls("where") else [shift]:
        if _is_peak_of(term, peak):
            if peak is shift:
                return apply("exp_nonpositive", value)
            return apply("exp_of_gap", value, peak > shift)
    return None


def _draw_from_range(a: Node, b: Node) -> Node | None:
    start, product = (a, b) if a.uniform else (b, a)
    if not (start.uniform and product.calls("mul")):
        return None
    width, draw = sorted(product.args, key=lambda factor: not factor.uniform)
    is_range = width.uniform and draw.calls("uniform")
    return apply("uniform_from", *draw.args, start, width) if is_range else None


def is_share(node: Node) -> bool:
    """Whether it is exp(x - max(x)) over its sum: at most 1, over at least 1, unless NaN."""
    if not (node.calls("div") and node.args[0].calls("exp_nonpositive")):
        return False
    term, total = node.args
    if not (term.args[0].calls("sub") and isinstance(total, Reduce) and total.args[0] is term):
        return False
    value, peak = term.args[0].args
    return _is_peak_of(value, peak) and total.reduces("sum") and total.over == peak.over


def _flagged_comparison(a: Node, b: Node) -> Node | None:
    """A flag that turns a threshold off can move it to infinity instead."""
    flag, test = (a, b) if a.uniform else (b, a)
    if not (flag.uniform and test.calls("gt", "lt")):
        return None
    value, limit = test.args
    if not limit.uniform or limit.dtype is not float:
        return None
    return apply(
        test.function, value, where(flag, limit, math.inf if test.calls("gt") else -math.inf)
    )


def _search_for_extreme(a: Node, b: Node) -> Node | None:
    """A term can be NaN only where its max or min is."""
    nan, equal = (a, b) if a.calls("isnan") else (b, a)
    if not (nan.calls("isnan") and equal.calls("eq")):
        return None
    term, extreme = equal.args
    is_extreme = extreme.reduces("max", "min")
    is_own = is_extreme and extreme.args[0] is term is nan.args[0]
    return apply("reaches", term, extreme) if is_own else None


# For each function: its cheaper form for these operands, if there is one.
IDENTITIES: dict[str, Callable[..., Node | None]] = {
    "saturating": lambda x: x,
    "add": _draw_from_range,
    "power": _power,
    "div": _division,
    "tanh": _tanh,
    "exp": _exp,
    "expm1": _expm1,
    "and": _flagged_comparison,
    "or": _search_for_extreme,
}
