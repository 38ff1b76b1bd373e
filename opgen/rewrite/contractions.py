"""Find the sums that are matrix products, and bring them to the form sum(left * right).

A term that a `where` hides must add nothing, even beside a NaN or an infinity. So the condition
becomes a mark on one factor: -0.0 where it hides, which is no other element's value. A product
that comes out NaN is done again without the marked terms.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.ir import guards
from opgen.ir.build import all_of, count, product, reduce, replace
from opgen.ir.functions import apply, where
from opgen.ir.nodes import TRUE, Axes, Node, axes_of, const

_MOST_FACTORS = 16
_DEEPEST_SUM = 8
_HIDDEN = const(-0.0)


def is_contraction(node: Node) -> bool:
    if not node.reduces("sum") or node.dtype is not float or node.states:
        return False
    if not node.args[0].calls("mul"):
        return False
    left, right = node.args[0].args
    return node.bound <= left.axes & right.axes and _cross(left.axes, right.axes)


def _marked(shown: Node, factor: Node) -> Node:
    return (
        factor
        if shown is TRUE
        else where(shown, where(apply("eq", factor, 0), 0.0, factor), _HIDDEN)
    )


class Mark(NamedTuple):
    shown: Node
    factor: Node


def mark_of(operand: Node) -> Mark | None:
    """What is behind an operand of a product, if it marks hidden terms."""
    if not operand.calls("where") or _HIDDEN not in operand.args[1:]:
        return None
    shown, then, otherwise = operand.args
    shown, then = (~shown, otherwise) if then is _HIDDEN else (shown, then)
    return Mark(shown, then.args[2] if then.calls("where") else then)


def _cross(left: Axes, right: Axes) -> bool:
    return not (left <= right or right <= left)


@dataclass
class _Product:
    """Where all `conditions` hold it is `factors` over `divisors`; elsewhere it is zero.

    But an `exposed` choice stands beside other factors, which its zero does not hide.
    """

    factors: list[Node] = field(default_factory=list)
    divisors: list[Node] = field(default_factory=list)
    conditions: list[Node] = field(default_factory=list)
    negative: bool = False
    exposed: list[Node] = field(default_factory=list)

    @property
    def parts(self) -> list[Node]:
        return [*self.factors, *self.divisors, *self.conditions]

    def take(self, axes: Axes) -> _Product:
        """Remove and return the parts that have no other axes than these."""
        taken = _Product()
        for name in ("factors", "divisors", "conditions"):
            parts = getattr(self, name)
            setattr(taken, name, [part for part in parts if part.axes <= axes])
            setattr(self, name, [part for part in parts if not part.axes <= axes])
        return taken

    @property
    def value(self) -> Node:
        value = product(self.factors)
        for divisor in self.divisors:
            value = value / divisor
        return guards.masked(all_of(self.conditions), -value if self.negative else value)


def _is_joint(node: Node) -> bool:
    """Whether it joins conditions that could belong to different factors."""
    return node.calls("and") and all(each.axes != node.axes for each in node.args)


def _factorised(term: Node) -> _Product | None:
    """Open the products that span all of a term's axes."""
    found, pending, beside = _Product(), [term], set[Node]()
    while pending:
        node = pending.pop()
        if node.axes != term.axes and not _is_joint(node):
            (found.conditions if node.dtype is bool else found.factors).append(node)
        elif len(pending) + len(found.parts) > _MOST_FACTORS:
            return None
        elif node.calls("mul", "and"):
            pending += node.args[::-1]
        elif node.calls("neg"):
            found.negative ^= True
            pending += node.args
        elif node.calls("div") and node.args[1].axes != term.axes:
            found.divisors.append(node.args[1])
            pending.append(node.args[0])
        elif node.calls("where") and node.args[2].equals(0):
            pending += node.args[:2]
        elif node.calls("where") and node.args[1].equals(0):
            pending += [~node.args[0], node.args[2]]
        else:
            return None
        is_product = node.calls("mul", "div") and not any(each.uniform for each in node.args)
        if node in beside and node.calls("where"):
            found.exposed += [node] * (node not in found.parts)
        elif is_product or node in beside:
            beside.update(node.args)
    return None if found.exposed[1:] else found


def _contracted(whole: _Product, over: Axes) -> Node | None:
    """The sum of a product, with at least one step of it as a contraction."""
    outside = whole.take(axes_of(whole.parts) - over)
    outside.negative, whole.negative = whole.negative, False
    # An infinite factor of no terms gives zero.
    has_terms = guards.anywhere(all_of(whole.conditions), over) & (count(over) > 0)
    spans = list(dict.fromkeys(part.axes for part in whole.parts))
    widest = [axes for axes in spans if not any(axes < other for other in spans)]
    total = _pair(whole, over, *widest) if len(widest) == 2 else _in_steps(whole, over)
    if total is None:
        return None
    if outside.factors or outside.divisors:
        outside.conditions.append(has_terms)
    outside.factors.append(total)
    return outside.value


def _pair(whole: _Product, over: Axes, left_axes: Axes, right_axes: Axes) -> Node | None:
    shared = over & left_axes & right_axes
    if not shared or not _cross(left_axes - over, right_axes - over):
        return None
    first, second = (
        _operand(whole.take(axes), over & axes - shared) for axes in (left_axes, right_axes)
    )
    return reduce("sum", first * second, shared)


def _operand(side: _Product, own: Axes) -> Node:
    """One side of a product, summed over the axes that the other lacks."""
    shown = all_of(side.conditions)
    if not own:
        side.conditions = []
    return _marked(guards.anywhere(shown, own), reduce("sum", side.value * 1.0, own))


def _in_steps(whole: _Product, over: Axes) -> Node | None:
    """Three or more factors: first sum an axis that only some of them have."""
    if whole.conditions or whole.divisors:
        return None
    for axis in sorted(over):
        inner = [factor for factor in whole.factors if axis in factor.axes]
        rest = [factor for factor in whole.factors if axis not in factor.axes]
        early = over - axes_of(rest)
        if rest and (partial := _contracted(_Product(inner), early)):
            later = _Product([partial, *rest])
            plain = reduce("sum", later.value, over - early)
            return _contracted(later, over - early) or plain
    return None


def as_contractions(term: Node, over: Axes, depth: int = 0) -> Node | None:
    """The sum of `term` over some of its axes as matrix products, if it is that."""
    if term.dtype is not float or term.states or not over <= term.axes:
        return None
    if whole := _factorised(term):
        # Zero times a factor that is not finite is NaN.
        # The other parts stay whole, even if they were made from the same choice.
        parts = {each: each for each in (*whole.parts, *(~c for c in whole.conditions))}
        zeros = replace(term, parts | dict.fromkeys(whole.exposed, const(0.0)))
        spoilt = where(all_of(whole.conditions), 0.0, zeros)
        total = _contracted(whole, over)
        if total is None or not whole.exposed:
            return total
        return where(count(over) > 0, total + reduce("sum", spoilt, over & spoilt.axes), 0.0)
    chooses = term.calls("where") and term.args[0].axes.isdisjoint(over)
    if depth < _DEEPEST_SUM and (chooses or term.calls("add", "sub")):
        sides = [as_contractions(side, over, depth + 1) for side in term.args[-2:]]
        if sides[0] and sides[1]:
            first, second = sides[0], sides[1]
            return (
                where(term.args[0], first, second)
                if chooses
                else apply(term.function, first, second)
            )
    return None
