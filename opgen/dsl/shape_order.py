"""Put an operator's shape rules in an order where each knows all that it needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from opgen.errors import DeclarationError
from opgen.ir.nodes import Node, Size, walk
from opgen.ir.operator import Bind, Declare, Divide, Locate, Location, Require, ShapeRule, Tensor
from opgen.runtime.spec.patterns import Item, Pattern, parse

Statement: TypeAlias = Require | Declare | Locate

_UNBOUND = "where its runs end", "Say where an axis starts: op.locate(axis, at=...)."
_UNDIVIDED = "how to split a dimension", "Give one size: op.axis(name, size=...)."


class _Resolver:
    """Plays through shape inference with no numbers, tracking only what is known."""

    def __init__(self, inputs: Mapping[str, Tensor], statements: list[Statement]) -> None:
        self.patterns = {name: parse(tensor.spec.pattern) for name, tensor in inputs.items()}
        self.optional = {name for name, tensor in inputs.items() if tensor.spec.optional}
        self.locates = {rule.axis: rule for rule in statements if isinstance(rule, Locate)}
        self.pending = [rule for rule in statements if not isinstance(rule, Locate)]
        self.unbound = sorted(inputs, key=self.optional.__contains__)
        self.undivided = [name for name in self.unbound if any(i.group for i in self._items(name))]
        self.used_locates: set[str] = set()
        self.exact: set[str] = set()  # axes with a size that no later input can change
        self.seen: set[str] = set()  # axes of inputs that may broadcast or be absent

    def next_rule(self) -> ShapeRule | None:
        """Requirements come first, because they keep the other rules from meeting nonsense."""
        for rule in sorted(self.pending, key=lambda rule: isinstance(rule, Declare)):
            if self._computable(rule.condition if isinstance(rule, Require) else rule.size):
                self.pending.remove(rule)
                if isinstance(rule, Declare):
                    self.exact.add(rule.axis)
                return rule
        sure = self._bind(trust_broadcasts=False) or self._divide()
        # A run that may broadcast tells the rank of its match only when nothing surer is left.
        return sure or self._bind(trust_broadcasts=True)

    def _items(self, name: str) -> list[Item]:
        return [item for pattern in self.patterns[name] for item in pattern]

    def _settled(self, axis: str) -> bool:
        waiting = (item for name in self.unbound for item in self._items(name) if not item.group)
        return axis in self.exact or (
            axis in self.seen and all(axis not in i.axes for i in waiting)
        )

    def _computable(self, node: Node) -> bool:
        axes = (each.name for each in walk([node]) if isinstance(each, Size))
        return all(self._settled(axis) and not self._awaits_division(axis) for axis in axes)

    def _awaits_division(self, axis: str) -> bool:
        """Whether a split dimension will tell its size, which an absent input would leave at 1."""
        bound = (name for name in self.undivided if name not in self.unbound)
        groups = (item.axes for name in bound for item in self._items(name) if item.group)
        return any(set(group) - self.exact == {axis} for group in groups)

    def _cut(self, pattern: Pattern, trust_broadcasts: bool) -> list[Locate] | None:
        """The locates that it takes to tell a pattern's runs apart, or None if nothing can."""
        runs = [item for item in pattern if item.run]
        if len(runs) < 2:
            return []

        def known(item: Item) -> bool:
            axis = item.axes[0]
            if trust_broadcasts:
                return axis in self.exact or axis in self.seen
            return axis in self.exact and not item.broadcasts

        placed = [
            self.locates[item.axes[0]]
            for item in pattern
            if item.axes and not item.group and item.axes[0] in self.locates
        ]
        if not all(self._computable(rule.place) for rule in placed):
            return None
        scattered = {rule.axis for rule in placed if rule.scattered}
        unknown = 0
        for item in pattern:
            if item.axes and not item.group and item.axes[0] in self.locates.keys() - scattered:
                unknown = 0
            unknown += item.run and not known(item) and item.axes[0] not in scattered
            if unknown > 1:
                return None
        return placed

    def _bind(self, trust_broadcasts: bool) -> Bind | None:
        for name in self.unbound:
            cuts = [self._cut(pattern, trust_broadcasts) for pattern in self.patterns[name]]
            if None in cuts:
                continue
            located = tuple(dict.fromkeys(rule for cut in cuts for rule in cut or ()))
            self.used_locates.update(rule.axis for rule in located)
            self.unbound.remove(name)
            for item in self._items(name):
                if not item.group:
                    certain = not item.broadcasts and name not in self.optional
                    (self.exact if certain else self.seen).update(item.axes)
            return Bind(name, located)
        return None

    def _divide(self) -> Divide | None:
        for name in self.undivided:
            groups = [item.axes for item in self._items(name) if item.group]
            known = {axis for group in groups for axis in group if self._settled(axis)}
            if name not in self.unbound and all(len(set(g) - known) < 2 for g in groups):
                self.undivided.remove(name)
                learned = self.seen if name in self.optional else self.exact
                learned.update(axis for group in groups for axis in group)
                return Divide(name)
        return None


def order_shape_rules(
    inputs: Mapping[str, Tensor],
    statements: Mapping[Statement, Location],
    locations: Mapping[str, Location],
) -> tuple[ShapeRule, ...]:
    resolver = _Resolver(inputs, list(statements))
    rules = tuple(iter(resolver.next_rule, None))
    for axis, rule in resolver.locates.items():
        if not any(axis in tensor.axes for tensor in inputs.values()):
            cause = f"unknown axis {axis!r}: no input's pattern has it"
            raise DeclarationError(cause, "Locate an axis of an input.", statements[rule])
    unresolved = [(name, _UNBOUND) for name in resolver.unbound]
    unresolved += [(name, _UNDIVIDED) for name in resolver.undivided]
    for name, (missing, fix) in unresolved:
        pattern = inputs[name].spec.pattern
        cause = f"cannot resolve {name}'s pattern {pattern!r}: nothing says {missing}"
        raise DeclarationError(cause, fix, locations[name])
    for waiting in resolver.pending:
        fix = "Compute sizes from attrs and from axes that inputs have."
        raise DeclarationError("this needs a size that depends on itself", fix, statements[waiting])
    for axis, rule in resolver.locates.items():
        if axis not in resolver.used_locates:
            cause = f"op.locate has no effect, as no pattern has {axis} beside two runs"
            fix = f'Give the input a pattern such as "*pre {axis} *post".'
            raise DeclarationError(cause, fix, statements[rule])
    return rules
