"""Copy the formulas of one operator into another that calls it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from opgen.dsl.index_checks import Checked, checked
from opgen.dsl.op import Op
from opgen.dsl.recurrences import require_order
from opgen.dsl.signatures import look_up
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError
from opgen.ir import build, nodes
from opgen.ir.build import Gather, Reduce, Scatter
from opgen.ir.declared import Parameter, WithGradient, walk_with_rules
from opgen.ir.nodes import Node, Position, Size, State, base_axis, walk
from opgen.ir.ordering import Ordering, Sorting
from opgen.ir.ranges import range_of
from opgen.ir.recurrences import Recur


def indexed_axes(roots: Iterable[Node]) -> set[str]:
    """Those that are looked up, written to, sorted or bounded."""
    found: set[str] = set()
    for node in walk_with_rules(roots):
        found.update(node.keys, node.over if isinstance(node, Ordering) else ())
        found.update([node.to] if isinstance(node, Sorting) else ())
        found.update([node.axis] if isinstance(node, Checked) else ())
        found.update([ragged.axis] if (ragged := range_of(node)) else ())
    return set(map(base_axis, found))


def refuse_in_step(callee: str, operands: Iterable[Node], own: Iterable[Node] = ()) -> None:
    if frozenset().union(*(each.states for each in operands)).difference(own):
        raise DeclarationError(
            f"{callee} scatters, sorts or recurs, so a step cannot pass its state to it",
            "Apply it to what og.recur returns.",
        )


class Translator:
    """`constants` stand for attrs, ranks and `.given`. `axes` gives the caller's for each axis."""

    def __init__(
        self,
        op: Op,
        callee: str,
        constants: Mapping[Node, Node],
        axes: Callable[[str], tuple[str, ...]],
        names: Mapping[Node, str],
    ) -> None:
        self._op, self._callee, self._constants = op, callee, constants
        self._axes, self._names = axes, names
        # Each call has draws and states of its own.
        self._identities: dict[object, int] = defaultdict(op._new_identity)

    def __call__(self, root: Node, tensors: Mapping[Node, Node]) -> Node:
        new = {**self._constants, **tensors}
        for node in walk([root]):
            if node not in new:
                note_operation()
                new[node] = self._translated(node, [new[arg] for arg in node.args])
                if node in self._names and new[node].args:
                    self._op._record.suggested_names.setdefault(new[node], self._names[node])
        return new[root]

    def all_axes(self, axes: Iterable[str]) -> frozenset[str]:
        return frozenset(each for axis in axes for each in self._axes(axis))

    def _one_axis(self, axis: str) -> str:
        (found,) = self._axes(axis)
        return found

    def _translated(self, node: Node, args: Sequence[Node]) -> Node:
        if isinstance(node, Scatter | Ordering | Recur):
            refuse_in_step(self._callee, args, args[: len(node.own_states)])
        places = {
            self._one_axis(key): index for key, index in zip(node.keys, args[1:], strict=False)
        }
        match node:
            case Size():
                return build.count(self._axes(node.name))
            case Position():
                return build.flat_position(self._axes(node.axis))
            case State():
                identity = self._identities[node.identity]
                return nodes.state(identity, node.dtype, self.all_axes(node.axes))
            case Parameter():
                return Parameter((), node.dtype, self.all_axes(node.axes), node.number)
            case Checked():
                return checked(args[0], self._one_axis(node.axis), node.description, node.is_bound)
            case Reduce():
                return build.reduce(node.combiner.name, args[0], self.all_axes(node.over))
            case Gather():
                return look_up(args[0], places)
            case Scatter():
                return build.scatter(args[0], self.all_axes(node.over), places, node.combiner)
            case Ordering():
                return node.renamed(args, self._one_axis)
            case Recur():
                require_order(recurrence := node.rebuilt(args))
                return recurrence
            case WithGradient():
                rules = tuple((self(input, {}), self(rule, {})) for input, rule in node.rules)
                axes = self.all_axes(node.axes)
                return WithGradient(tuple(args), node.dtype, axes, rules, node.is_surrogate)  # type: ignore[arg-type]
        if node.calls("uniform", "integers"):
            args = [args[0], nodes.const(self._identities[node.args[1]]), *args[2:]]
        return build.with_args(node, args)
