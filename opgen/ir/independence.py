"""Along which axes a call can be cut into blocks that are computed apart."""

from __future__ import annotations

from enum import Enum, auto

from opgen.ir.build import Gather, Reduce, Scatter, flat_position
from opgen.ir.combiners import SUM
from opgen.ir.nodes import (
    RANDOM_OFFSET,
    Node,
    Position,
    Rank,
    Size,
    base_axis,
    position,
    size,
    walk,
)
from opgen.ir.operator import Bind, Declare, Operator, Require
from opgen.ir.ordering import Sorting
from opgen.runtime.spec.independence import Independence
from opgen.runtime.spec.patterns import parse


class _Part(Enum):
    """What a node is when it is evaluated on one block of an axis."""

    WHOLE = auto()  # the true value, which lacks the axis
    SLICE = auto()  # that block of the true value
    TERM = auto()  # one term of the true value, which is the sum over the blocks
    WRONG = auto()


_EXACT = (_Part.WHOLE, _Part.SLICE)
_DRAWS = ("uniform", "integers")


def independence(op: Operator) -> Independence:
    exact = [part for check in op.index_checks for part in (check.index, check.reached)]
    for rule in op.shape_rules:
        if isinstance(rule, Require | Declare):
            exact.append(rule.condition if isinstance(rule, Require) else rule.size)
        elif isinstance(rule, Bind):
            exact += [each.place for each in rule.located]
    exact += [tensor.pattern for tensor in op.outputs]
    order = list(walk([*op.formulas.values(), *exact]))
    drawn = _drawn_axes(order)
    summed = {}
    for axis in _candidates(op):
        parts: dict[Node, _Part] = {}
        for node in order:
            parts[node] = _part(node, axis, parts, drawn)
        terms = [t for t in op.outputs if parts[op.formulas[t.name]] is _Part.TERM]
        if (
            all(parts[node] in _EXACT for node in exact)
            and all(parts[formula] is not _Part.WRONG for formula in op.formulas.values())
            and all(axis not in tensor.axes for tensor in terms)
        ):
            summed[axis] = tuple(tensor.name for tensor in terms)
    reads_rank = any(isinstance(node, Rank) for node in walk(op.formulas.values()))
    return Independence(summed, drawn, reads_rank)


def _candidates(op: Operator) -> list[str]:
    """The axes that have dimensions of their own, of a size that the inputs choose."""
    fixed = {rule.axis for rule in op.shape_rules if isinstance(rule, Declare)}
    fixed |= {base_axis(check.axis) for check in op.index_checks if check.axis}
    for tensor in (*op.inputs, *op.outputs):
        items = [item for pattern in parse(tensor.spec.pattern) for item in pattern]
        fixed |= {axis for item in items if item.group for axis in item.axes}
    return [axis for axis in op.axis_order if axis not in fixed]


def _drawn_axes(order: list[Node]) -> tuple[str, ...]:
    """The axes by which all random draws count their position, if one offset serves them all."""
    places = {node.args[2] for node in order if node.calls(*_DRAWS)}
    if len(places) != 1:
        return ()
    axes = [node.axis for node in walk(places) if isinstance(node, Position)]
    plain = all(axis == base_axis(axis) for axis in axes)
    return tuple(axes) if plain and places == {flat_position(axes) + RANDOM_OFFSET} else ()


def _part(node: Node, axis: str, parts: dict[Node, _Part], drawn: tuple[str, ...]) -> _Part:
    args = [parts[arg] for arg in node.args]
    exact = _Part.SLICE if axis in node.axes else _Part.WHOLE
    if any(other != axis and base_axis(other) == axis for other in node.axes | node.bound):
        return _Part.WRONG
    if isinstance(node, Position | Size):
        return _Part.WRONG if node in (position(axis), size(axis)) else _Part.WHOLE
    # The offset of a block makes up for its positions, which are a draw's third operand.
    is_drawn = node.calls(*_DRAWS) and drawn and all(p in _EXACT for p in args[:2] + args[3:])
    if _tests_for_emptiness(node) or is_drawn:
        return exact
    if _Part.WRONG in args or (isinstance(node, Gather | Scatter) and axis in node.indices):
        return _Part.WRONG
    if isinstance(node, Sorting) and axis == node.to:
        return _Part.WRONG
    if axis in node.bound:
        adds = isinstance(node, Reduce | Scatter) and node.combiner is SUM
        return _Part.TERM if adds and _Part.TERM not in args else _Part.WRONG
    if _Part.TERM not in args:
        return exact
    return _Part.TERM if axis not in node.axes and _is_linear(node, args) else _Part.WRONG


def _tests_for_emptiness(node: Node) -> bool:
    """Blocks are not empty, so they agree with the whole on this."""
    return (
        node.calls("gt", "eq", "ne") and isinstance(node.args[0], Size) and node.args[1].equals(0)
    )


def _is_linear(node: Node, args: list[_Part]) -> bool:
    terms = [p is _Part.TERM or arg.equals(0) for arg, p in zip(node.args, args, strict=True)]
    if node.calls("add", "sub", "neg", "stop_grad", "to_float"):
        return all(terms)
    if node.calls("where"):
        return args[0] is _Part.WHOLE and all(terms[1:])
    if node.calls("mul"):
        return _Part.WHOLE in args
    adds = isinstance(node, Reduce | Scatter) and node.combiner is SUM
    return (adds or node.calls("div") or isinstance(node, Gather)) and _Part.TERM not in args[1:]
