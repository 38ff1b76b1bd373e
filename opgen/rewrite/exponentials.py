"""Logarithms and quotients of sums of exponentials, shifted by their peak so as not to overflow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from opgen.ir import build
from opgen.ir.build import Reduce, Scatter
from opgen.ir.combiners import MAX, MIN
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Axes, Const, Node, const, walk
from opgen.ir.ranges import masked_like

_MOST_TERMS = 64


def logsumexp(value: Node, over: Axes) -> Node:
    shift = _shift(build.reduce("max", value, over))
    others = _less_one(value - shift, over)
    # Where every term is -inf, the gradient would otherwise be 0 / 0.
    return where(apply("eq", others, -1), -math.inf, apply("log1p", others) + shift)


def log_softmax(value: Node, over: Axes) -> Node:
    """An infinite value takes all the probability. The peak's 1 would swamp the other terms."""
    peak = apply("stop_grad", build.reduce("max", value, over))
    peaks = where(apply("eq", value, peak), 1.0, 0.0)
    others = build.reduce("sum", apply("exp", value - peak) - peaks, over)
    total = where(apply("eq", peak, math.inf), 0.0, others) + (build.reduce("sum", peaks, over) - 1)
    return where(apply("eq", value, math.inf), 0.0, value - peak) - apply("log1p", total)


def logarithm(node: Node) -> Node | None:
    """The logarithm of a sum or mean of exponentials, or of an exponential over such a sum."""
    if not node.calls("div"):
        logs = _logs_of_terms(node)
        return reduce(_add_logs, logs) if logs else None
    top, bottom = node.args
    if bottom.uniform and _is_sum(top) and (value := _unshifted_exponent(top.args[0])):
        shift = _shift(build.reduce("max", value, top.bound))
        return apply("log", _sum(apply("exp", value - shift), top.bound, value) / bottom) + shift
    if not (exponent := _exponent(top)):
        return None
    if _is_sum(bottom) and (gap := _exponent(bottom.args[0])):
        if _is_gap_to_own_peak(gap, bottom.bound):
            return exponent - apply("log1p", _less_one(gap, bottom.bound))
        return exponent - apply("log", bottom)
    return exponent - apply("log", bottom) if bottom.calls("add") else None


def quotient(top: Node, bottom: Node) -> Node | None:
    """An exponential over a sum of them."""
    if not (exponent := _exponent(top)):
        return None
    if _is_sum(bottom) and (value := _unshifted_exponent(bottom.args[0])):
        shift = _shift(build.reduce("max", value, bottom.bound))
        total = _sum(apply("exp", value - shift), bottom.bound, value)
        return apply("exp", exponent - shift) / total
    if not (bottom.calls("add") and (logs := _logs_of_terms(bottom))):
        return None
    if len(logs) == 2 and exponent in logs:
        other = logs[logs[0] is exponent]
        return apply("sigmoid", exponent - other)
    shift = _shift(reduce(partial(apply, "maximum"), logs))
    return apply("exp", exponent - shift) / sum(apply("exp", each - shift) for each in logs)


def _shift(peak: Node) -> Node:
    peak = apply("stop_grad", peak)
    return where(apply("abs", peak) < math.inf, peak, 0)


def _less_one(gap: Node, over: Axes) -> Node:
    """sum(exp(gap)) - 1. The peak's own term, which is 1, would swallow small ones in the sum."""
    peaks = where(apply("eq", gap, 0), 1.0, 0.0)
    value = gap.args[0] if gap.calls("sub") else gap
    return _sum(apply("exp", gap) - peaks, over, value) + (_sum(peaks, over, value) - 1)


def _sum(term: Node, over: Axes, exponent: Node) -> Node:
    """It stays ragged if the exponent is."""
    return build.reduce("sum", masked_like(exponent, -math.inf, term), over)


def _add_logs(a: Node, b: Node) -> Node:
    if a.equals(0) or b.equals(0):
        return apply("softplus", a + b)
    return apply("logaddexp", a, b)


def _is_sum(node: Node) -> bool:
    return node.reduces("sum")


def _is_extreme(node: Node) -> bool:
    return isinstance(node, Reduce | Scatter) and node.combiner in (MAX, MIN)


def _exponent(term: Node) -> Node | None:
    """The logarithm of an exponential, which a `where` may mask."""
    if not term.calls("where"):
        return term.args[0] if term.calls("exp") else None
    condition, *sides = term.args
    then, otherwise = (
        const(-math.inf) if side.equals(0) else side.args[0] if side.calls("exp") else None
        for side in sides
    )
    return then and otherwise and where(condition, then, otherwise)


def _unshifted_exponent(term: Node) -> Node | None:
    """One that subtracts an extreme was made safe by its author, and a second shift only costs."""

    def scaled(node: Node) -> Sequence[Node]:
        return node.args if node.calls("mul", "div", "neg", "where") else ()

    if not (exponent := _exponent(term)):
        return None
    gaps = (node for node in walk([exponent], scaled) if node.calls("sub"))
    return None if any(_extremes(gap.args) for gap in gaps) else exponent


def _extremes(shifts: Iterable[Node]) -> list[Node]:
    def inside(node: Node) -> Sequence[Node]:
        return node.args[-2:] if node.calls("stop_grad", "where") else ()

    return [
        node
        for node in walk(shifts, inside)
        if node.calls("maximum", "minimum") or _is_extreme(node)
    ]


def _is_gap_to_own_peak(gap: Node, over: Axes) -> bool:
    return gap.calls("sub") and build.reduce("max", gap.args[0], over) in _extremes(gap.args[1:])


def _logs_of_terms(total: Node) -> list[Node]:
    """One for each term, if all are exponentials, sums of those, or positive constants."""
    logs: list[Node] = []
    pending = [total]
    while pending and len(logs) < _MOST_TERMS:
        term = pending.pop()
        if term.calls("add"):
            pending += term.args[::-1]
        elif isinstance(term, Const) and term.number > 0:
            logs.append(const(math.log(term.number)))
        elif value := _unshifted_exponent(term.args[0] if _is_sum(term) else term):
            logs.append(logsumexp(value, term.bound) if _is_sum(term) else value)
        else:
            return []
    return [] if pending else logs
