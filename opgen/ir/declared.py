"""The output of an operator inside another, which keeps its declared gradients."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from opgen.ir.build import replace
from opgen.ir.nodes import Axes, Node, walk


@dataclass(eq=False, repr=False)
class Parameter(Node):
    """In a gradient rule: the operand of this number, or for 0 the gradient that comes in."""

    number: int


@dataclass(eq=False, repr=False)
class WithGradient(Node):
    """Its operands are the value, a formula to derive the other gradients from, and the inputs.

    `rules` has the gradient of some inputs, as formulas of parameters. They are no operands, so a
    walk over the value meets nothing that only its gradient needs.
    """

    rules: tuple[tuple[Parameter, Node], ...]
    is_surrogate: bool

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return WithGradient(tuple(args), self.dtype, self.axes, self.rules, self.is_surrogate)

    def applied(self, rule: Node, incoming: Node) -> Node:
        values = [incoming, *self.args[1:]]
        return replace(rule, {each: values[each.number] for each in parameters_of(rule)})

    def mixed_by(self, rule: Node) -> Axes:
        """The axes along which a rule combines or moves elements of the incoming gradient."""
        flowing: set[Node] = {each for each in parameters_of(rule) if not each.number}
        mixed = self.axes - rule.axes
        for node in walk([rule]):
            if not flowing.isdisjoint(node.args):
                flowing.add(node)
                mixed = mixed.union(node.over, node.keys, node.axes if node.own_states else ())
        return mixed


def parameters_of(rule: Node) -> list[Parameter]:
    return [node for node in walk([rule]) if isinstance(node, Parameter)]


def walk_with_rules(roots: Iterable[Node]) -> Iterator[Node]:
    def operands(node: Node) -> Sequence[Node]:
        rules = node.rules if isinstance(node, WithGradient) else ()
        return [*node.args, *(each for pair in rules for each in pair)]

    return walk(roots, operands)


def is_only_for_gradients(node: Node) -> bool:
    """Whether its value is that of its first operand."""
    return isinstance(node, WithGradient) or node.calls("stop_grad", "surrogate")
